//! Describing the Python arguments of a host call as the graph's data.

use anyshape_graph::Literal;
use anyshape_graph::call::{Argument, Form, Operand, Part};
use anyshape_runtime::HostArray;
use anyshape_types::DType;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyBytes, PyComplex, PyFloat, PyInt, PyList, PyRange, PySlice, PyString, PyTuple, PyType,
};

use super::Array;
use crate::invoke::Invoke;
use crate::{Object, dtype};

/// A larger constant array stays a live object, and is not copied into the graph.
const MOST_CONSTANT_BYTES: usize = 1 << 12;

/// The modules whose classes are named. Any other class is a live object.
const MODULES: [&str; 4] = ["builtins", "numpy", "numpy.exceptions", "numpy.linalg"];

/// Marks the place of an operand among the arguments that the tracer gives to `Builder.call`.
#[pyclass(frozen, name = "Operand", module = "anyshape._core")]
pub struct PyOperand(Operand);

#[pymethods]
impl PyOperand {
    #[new]
    fn new(position: usize, form: &str, part: Option<&str>) -> PyResult<Self> {
        let unknown = |name: &str| PyValueError::new_err(format!("unknown name {name:?}"));
        let form = match form {
            "array" => Form::Array,
            "scalar" => Form::Scalar,
            "number" => Form::Number,
            other => return Err(unknown(other)),
        };
        let find =
            |name| Part::ALL.into_iter().find(|p| p.name() == name).ok_or_else(|| unknown(name));
        Ok(Self(Operand { position, form, part: part.map(find).transpose()? }))
    }
}

/// Marks the place of an object that each call fetches for itself, or with `None` of them all.
#[pyclass(frozen, module = "anyshape._core")]
pub struct Fetched(Option<isize>);

#[pymethods]
impl Fetched {
    #[new]
    fn new(position: Option<isize>) -> Self {
        Self(position)
    }
}

/// Turns Python values into [`Argument`]s, and keeps the objects that those only refer to.
pub struct Describer<'a, 'py> {
    /// The graph's live objects.
    pub objects: &'a mut Vec<Py<PyAny>>,
    /// The classes that have been met, with their names.
    pub classes: Vec<(String, Object<'py>)>,
}

impl<'py> Describer<'_, 'py> {
    /// Only a value of exactly a known type becomes data, since a subclass may behave otherwise.
    pub fn describe(&mut self, value: &Object<'py>, depth: usize) -> PyResult<Argument> {
        if depth > Argument::MAX_DEPTH {
            return Err(PyValueError::new_err("an argument is nested too deeply"));
        }
        let mut item = |item: Object<'py>| self.describe(&item, depth + 1);
        Ok(if let Ok(operand) = value.cast_exact::<PyOperand>() {
            Argument::Operand(operand.get().0)
        } else if let Ok(fetched) = value.cast_exact::<Fetched>() {
            fetched.get().0.map_or(Argument::AllFetched, Argument::Fetched)
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            Argument::Tuple(tuple.iter().map(item).collect::<PyResult<_>>()?)
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            Argument::List(list.iter().map(item).collect::<PyResult<_>>()?)
        } else if value.is_exact_instance_of::<PySlice>() {
            let [start, stop, step] =
                ["start", "stop", "step"].map(|end| item(value.getattr(end)?));
            Argument::Slice(Box::new([start?, stop?, step?]))
        } else if let Some(constant) = python_constant(value)? {
            constant
        } else if let Some(constant) = numpy_constant(value)? {
            constant
        } else if let Some(name) = class_name(value) {
            self.classes.push((name.clone(), value.clone()));
            Argument::Class(name.into())
        } else {
            self.live_object(value)?
        })
    }

    fn live_object(&mut self, value: &Object<'py>) -> PyResult<Argument> {
        let position = self.objects.iter().position(|known| known.is(value)).unwrap_or_else(|| {
            self.objects.push(value.clone().unbind());
            self.objects.len() - 1
        });
        let class = value.cast::<PyType>().map_or_else(|_| value.get_type(), Bound::clone);
        Ok(Argument::Object(position, class.qualname()?.to_string_lossy().into()))
    }
}

fn python_constant(value: &Object<'_>) -> PyResult<Option<Argument>> {
    let py = value.py();
    Ok(Some(if value.is_none() {
        Argument::None
    } else if value.is(py.Ellipsis()) {
        Argument::Ellipsis
    } else if let Ok(truth) = value.cast_exact::<PyBool>() {
        Argument::Bool(truth.is_true())
    } else if value.is_exact_instance_of::<PyInt>() {
        match value.extract() {
            Ok(small) => Argument::Int(small),
            Err(_) => Argument::BigInt(
                value.invoke_method("__format__", ("#x",))?.extract::<&str>()?.into(),
            ),
        }
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        Argument::Float(float.value().to_bits())
    } else if let Ok(complex) = value.cast_exact::<PyComplex>() {
        Argument::Complex([complex.real(), complex.imag()].map(f64::to_bits))
    } else if let Ok(text) = value.cast_exact::<PyString>() {
        // A lone surrogate has no UTF-8.
        return Ok(text.to_str().ok().map(|text| Argument::Str(text.into())));
    } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
        Argument::Bytes(bytes.as_bytes().into())
    } else if value.is_exact_instance_of::<PyRange>() {
        let part = |name| value.getattr(name).ok()?.extract().ok();
        let parts = || Some(Argument::Range([part("start")?, part("stop")?, part("step")?]));
        return Ok(parts());
    } else {
        return Ok(None);
    }))
}

/// A dtype, a scalar or a small array. Its dtype must be the very one that a [`DType`] gives back,
/// which `longlong` and a dtype with metadata are not.
fn numpy_constant(value: &Object<'_>) -> PyResult<Option<Argument>> {
    let literal = || -> PyResult<_> {
        Ok(Literal::new(value.invoke_method("tobytes", ())?.cast::<PyBytes>()?.as_bytes()))
    };
    let array = value.cast_exact::<PyUntypedArray>().ok();
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != DType::BFloat16) {
        let descr = dtype::to_descr(value.py(), dtype)?;
        if value.is(&descr) {
            return Ok(Some(Argument::DType(dtype)));
        } else if value.get_type().is(descr.typeobj()) {
            return Ok(Some(Argument::Scalar(dtype, literal()?)));
        } else if let Some(array) = array.filter(|array| array.dtype().is(&descr)) {
            let is_small = array.len() <= MOST_CONSTANT_BYTES / dtype.itemsize();
            let Some(plain) = Array::new(value).filter(|_| is_small && array.is_c_contiguous())
            else {
                return Ok(None);
            };
            return Ok(Some(Argument::Array(dtype, plain.header().dims.into(), literal()?)));
        }
    }
    Ok(None)
}

/// The qualified name of a class that can be found again by it.
fn class_name(value: &Object<'_>) -> Option<String> {
    let class = value.cast_exact::<PyType>().ok()?;
    let (module, name) = (class.module().ok()?, class.qualname().ok()?);
    let module = MODULES.into_iter().find(|known| module == *known)?;
    let found = value.py().import(module).ok()?.getattr(&name).ok()?;
    found.is(value).then(|| format!("{module}.{name}"))
}

//! Running a host call from its data.
//!
//! A call is linked once: its function is looked up, and every argument that holds no operand is
//! made. A run fills in the rest and calls through a *call site*, which is the Python function
//! `lambda function, arguments: function(*arguments)` moved to the user's file and line. Its frame
//! is what makes a warning or a traceback point there.

use std::sync::Arc;

use anyshape_graph::call::{Argument, Form, Operand, Part};
use anyshape_graph::layout::Layout;
use anyshape_graph::{HostCall, Literal, Returns};
use anyshape_runtime::HostArray;
use anyshape_types::DType;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyDict, PyInt, PyList, PyRange, PySlice, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;

use super::Array;
use crate::invoke::{self, Invoke};
use crate::{Object, dtype};

/// An [`Argument`] whose constants have been made.
enum Linked {
    Constant(Py<PyAny>),
    Operand(Operand),
    Fetched(isize),
    AllFetched,
    Tuple(Vec<Self>),
    List(Vec<Self>),
    Slice(Vec<Self>),
}

/// What one run of a host call fills its template with.
#[derive(Clone, Copy, Default)]
pub struct Given<'a, 'py> {
    pub operands: &'a [Array<'py>],
    /// The objects of the present call. Only a graph with effects has them.
    pub fetched: Option<&'a Bound<'py, PyList>>,
}

/// What the names and positions in a call's data refer to.
pub struct Linker<'a, 'py> {
    pub py: Python<'py>,
    /// Gives the function or the class that has a qualified name.
    pub lookup: &'a dyn Fn(&str) -> PyResult<Object<'py>>,
    /// The graph's live objects.
    pub objects: &'a [Py<PyAny>],
}

impl<'py> Linker<'_, 'py> {
    pub fn link(&self, data: Arc<HostCall>, site: Py<PyAny>) -> PyResult<LinkedCall> {
        let function = (self.lookup)(data.callee())?;
        let names: Vec<_> =
            data.keywords.iter().map(|(name, _)| PyString::intern(self.py, name)).collect();
        let entry = match names.is_empty() {
            true => function.clone(),
            false => invoke::with_keywords(&function, &names)?,
        };
        let values = data.arguments.iter().chain(data.keywords.iter().map(|(_, value)| value));
        let values = values.map(|value| self.argument(value)).collect::<PyResult<_>>()?;
        Ok(LinkedCall { data, function: function.unbind(), entry: entry.unbind(), site, values })
    }

    fn argument(&self, argument: &Argument) -> PyResult<Linked> {
        let py = self.py;
        let items = argument.items().iter().map(|item| self.argument(item));
        let items = items.collect::<PyResult<Vec<_>>>()?;
        let is_constant = items.iter().all(|item| matches!(item, Linked::Constant(_)));
        let constant = match argument {
            Argument::Operand(operand) => return Ok(Linked::Operand(*operand)),
            Argument::Fetched(position) => return Ok(Linked::Fetched(*position)),
            Argument::AllFetched => return Ok(Linked::AllFetched),
            Argument::List(_) => return Ok(Linked::List(items)),
            Argument::Tuple(_) if !is_constant => return Ok(Linked::Tuple(items)),
            Argument::Slice(_) if !is_constant => return Ok(Linked::Slice(items)),
            Argument::Tuple(_) => Linked::Tuple(items).build(py, Given::default()),
            Argument::Slice(_) => Linked::Slice(items).build(py, Given::default()),
            Argument::None => Ok(py.None().into_bound(py)),
            Argument::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
            Argument::Bool(value) => value.into_bound_py_any(py),
            Argument::Int(value) => value.into_bound_py_any(py),
            Argument::BigInt(digits) => py.get_type::<PyInt>().invoke((&**digits, 16)),
            Argument::Float(bits) => f64::from_bits(*bits).into_bound_py_any(py),
            Argument::Complex(parts) => {
                let [real, imaginary] = parts.map(f64::from_bits);
                Ok(PyComplex::from_doubles(py, real, imaginary).into_any())
            }
            Argument::Str(text) => text.into_bound_py_any(py),
            Argument::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            &Argument::Range([start, stop, step]) => {
                py.get_type::<PyRange>().invoke((start, stop, step))
            }
            Argument::DType(dtype) => dtype::to_descr(py, *dtype).map(Bound::into_any),
            Argument::Scalar(dtype, value) => array_of(py, *dtype, &[], value)?.to_scalar(),
            Argument::Array(dtype, dims, values) => {
                Ok(array_of(py, *dtype, dims, values)?.as_any().clone())
            }
            Argument::Class(name) => (self.lookup)(name),
            Argument::Object(position, name) => match self.objects.get(*position) {
                Some(object) => Ok(object.bind(py).clone()),
                None => Err(PyValueError::new_err(format!("text cannot hold the live `{name}`"))),
            },
        };
        Ok(Linked::Constant(constant?.unbind()))
    }
}

fn array_of<'py>(
    py: Python<'py>,
    dtype: DType,
    dims: &[usize],
    values: &Literal,
) -> PyResult<Array<'py>> {
    let layout = Layout::row_major(dims.into(), dtype.itemsize())
        .filter(|layout| layout.len() * dtype.itemsize() == values.size())
        .ok_or_else(|| PyValueError::new_err("a constant's sizes do not match its elements"))?;
    let array = Array::allocate(py, dtype, &layout)?;
    // SAFETY: the array is new and dense, and has just this many bytes.
    unsafe { array.header().data.copy_from_nonoverlapping(values.as_ptr(), values.size()) };
    Ok(array)
}

impl Linked {
    #[inline]
    fn build<'py>(&self, py: Python<'py>, given: Given<'_, 'py>) -> PyResult<Object<'py>> {
        let fetched =
            || given.fetched.ok_or_else(|| PyValueError::new_err("an effect needs live objects"));
        match self {
            Self::Fetched(position) => fetched()?.as_any().get_item(position),
            Self::AllFetched => Ok(fetched()?.clone().into_any()),
            Self::Constant(value) => Ok(value.bind(py).clone()),
            Self::Operand(operand) => given_as(&given.operands[operand.position], operand),
            Self::Tuple(items) => tuple_of(py, items, given).map(Bound::into_any),
            Self::List(items) => Ok(tuple_of(py, items, given)?.to_list().into_any()),
            Self::Slice(parts) => py.get_type::<PySlice>().invoke(tuple_of(py, parts, given)?),
        }
    }

    /// The same with `operand(position, form, part)` for each operand, and `None` for what only a
    /// call can fetch.
    fn filled<'py>(&self, operand: &Object<'py>) -> PyResult<Object<'py>> {
        let py = operand.py();
        let all = |items: &[Self]| {
            let items = items.iter().map(|item| item.filled(operand));
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)
        };
        match self {
            Self::Fetched(_) | Self::AllFetched => Ok(py.None().into_bound(py)),
            Self::Constant(value) => Ok(value.bind(py).clone()),
            Self::Operand(Operand { position, form, part }) => {
                let form = match form {
                    Form::Array => "array",
                    Form::Scalar => "scalar",
                    Form::Number => "number",
                };
                operand.invoke((position, form, part.map(Part::name)))
            }
            Self::Tuple(items) => all(items).map(Bound::into_any),
            Self::List(items) => Ok(all(items)?.to_list().into_any()),
            Self::Slice(parts) => py.get_type::<PySlice>().invoke(all(parts)?),
        }
    }

    fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        match self {
            Self::Constant(value) => visit.call(value),
            Self::Operand(_) | Self::Fetched(_) | Self::AllFetched => Ok(()),
            Self::Tuple(items) | Self::List(items) | Self::Slice(items) => {
                items.iter().try_for_each(|item| item.traverse(visit))
            }
        }
    }
}

fn tuple_of<'py>(
    py: Python<'py>,
    items: &[Linked],
    given: Given<'_, 'py>,
) -> PyResult<Bound<'py, PyTuple>> {
    let mut values = SmallVec::<[_; 8]>::new();
    for item in items {
        values.push(item.build(py, given)?);
    }
    PyTuple::new(py, values)
}

fn given_as<'py>(array: &Array<'py>, operand: &Operand) -> PyResult<Object<'py>> {
    let whole = match operand.form {
        Form::Array => array.as_any().clone(),
        Form::Scalar => array.to_scalar()?,
        Form::Number => array.to_number()?,
    };
    match operand.part {
        None => Ok(whole),
        Some(Part::Real) => whole.getattr(intern!(whole.py(), "real")),
        Some(Part::Imag) => whole.getattr(intern!(whole.py(), "imag")),
    }
}

/// A host call that is ready to run. The fallback calls it with the node's operands.
#[pyclass(frozen, name = "HostCall", module = "anyshape._core")]
pub struct LinkedCall {
    pub(super) data: Arc<HostCall>,
    function: Py<PyAny>,
    /// The function, in a form that takes all of `values` by position.
    entry: Py<PyAny>,
    site: Py<PyAny>,
    /// The positional arguments, and then the keyword ones.
    values: Vec<Linked>,
}

impl LinkedCall {
    /// The results of one run. They may share memory with anything.
    pub fn run<'py>(&self, py: Python<'py>, given: Given<'_, 'py>) -> PyResult<Vec<Array<'py>>> {
        let call = [self.entry.bind(py).clone(), tuple_of(py, &self.values, given)?.into_any()];
        let returned = invoke::call(self.site.bind(py), &call, None)?;
        let as_array =
            |value: &Object<'py>| Array::converted(value)?.ok_or_else(|| self.misdeclared());
        match self.data.returns {
            Returns::Nothing => Ok(Vec::new()),
            Returns::Value => Ok(vec![as_array(&returned)?]),
            Returns::Items(count) => {
                returned.try_iter()?.take(count).map(|item| as_array(&item?)).collect()
            }
        }
    }

    #[cold]
    pub fn misdeclared(&self) -> PyErr {
        PyRuntimeError::new_err(format!("{} did not return plain arrays", self.data.short_name()))
    }
}

#[pymethods]
impl LinkedCall {
    fn callee(&self) -> (&str, &Py<PyAny>) {
        (self.data.callee(), &self.function)
    }

    fn summary(&self) -> (&str, usize, bool) {
        (&self.data.function, self.data.returns.count(), self.data.is_effect)
    }

    fn arguments<'py>(
        &self,
        operand: &Object<'py>,
    ) -> PyResult<(Vec<Object<'py>>, Bound<'py, PyDict>)> {
        let values = self.values.iter().map(|value| value.filled(operand));
        let mut positional = values.collect::<PyResult<Vec<_>>>()?;
        let (named, keywords) =
            (positional.split_off(self.data.arguments.len()), PyDict::new(operand.py()));
        for ((name, _), value) in self.data.keywords.iter().zip(named) {
            keywords.set_item(&**name, value)?;
        }
        Ok((positional, keywords))
    }

    #[pyo3(signature = (*operands, fetched=None))]
    fn __call__<'py>(
        &self,
        operands: &Bound<'py, PyTuple>,
        fetched: Option<&Bound<'py, PyList>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let arrays: Option<Vec<_>> = operands.as_slice().iter().map(Array::new).collect();
        let arrays = arrays.filter(|arrays| self.data.takes(arrays.len())).ok_or_else(|| {
            PyTypeError::new_err("a host call takes one plain array for each operand of its node")
        })?;
        let results = self.run(operands.py(), Given { operands: &arrays, fetched })?;
        PyList::new(operands.py(), results.iter().map(Array::as_any))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.site)?;
        visit.call(&self.entry)?;
        self.values.iter().try_for_each(|value| value.traverse(&visit))
    }
}

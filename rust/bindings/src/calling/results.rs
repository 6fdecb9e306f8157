//! Following a recipe: making Python objects from the graph's values, and storing or returning them.
//!
//! Each part makes one object, perhaps out of earlier ones, and the last is the result. So an
//! object that the function returned twice is one object here too. The tracer's `effects/recipe.py`
//! has an example.

use anyshape_runtime::Argument;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit, ffi};
use smallvec::SmallVec;

use crate::Object;
use crate::host::{Array, scalars};
use crate::invoke;

pub struct Part {
    kind: Kind,
    /// The output, the slot, or the earlier parts that it is made of.
    sources: SmallVec<[usize; 4]>,
    object: Py<PyAny>,
}

#[derive(Clone, Copy)]
enum Kind {
    Array,
    /// An output as a NumPy scalar.
    Scalar,
    /// An output as a Python number.
    Number,
    /// An object that the call has read.
    Slot,
    /// An object of an earlier batch, by its position among those that batches make.
    Earlier,
    /// The object of an earlier part of this batch.
    Again,
    Constant,
    Tuple,
    List,
    /// Keys and values in turn.
    Dict,
    /// The object, called with the sources.
    Call,
    /// The first source, called with the items of the second.
    Apply,
    /// A store of the third source, in the first and under the second.
    SetItem,
    SetAttribute,
}

impl Kind {
    /// `output` as an array, a scalar or a number.
    #[inline]
    fn make<'py>(self, py: Python<'py>, output: &Argument<Array<'py>>) -> PyResult<Object<'py>> {
        let scalar = match (self, output) {
            (Self::Array, Argument::Array(array)) => return Ok(array.as_any().clone()),
            (Self::Scalar, Argument::Array(array)) => return array.to_scalar(),
            (_, Argument::Array(array)) => return array.to_number(),
            (Self::Number, Argument::Int(value)) => return value.into_bound_py_any(py),
            (Self::Number, Argument::Float(value)) => return value.into_bound_py_any(py),
            (_, &Argument::Int(value)) => scalars::int64(py, value)?,
            (_, &Argument::Float(value)) => scalars::float64(py, value)?,
        };
        match self {
            Self::Array => Ok(Array::converted(&scalar)?.ok_or_else(lost)?.as_any().clone()),
            _ => Ok(scalar),
        }
    }
}

impl FromPyObject<'_, '_> for Part {
    type Error = PyErr;

    fn extract(part: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, sources, object): (Bound<'_, PyString>, Vec<usize>, Py<PyAny>) =
            part.extract()?;
        let kind = match name.to_str()? {
            "array" => Kind::Array,
            "scalar" => Kind::Scalar,
            "number" => Kind::Number,
            "slot" => Kind::Slot,
            "constant" => Kind::Constant,
            "tuple" => Kind::Tuple,
            "list" => Kind::List,
            "dict" => Kind::Dict,
            "call" => Kind::Call,
            "earlier" => Kind::Earlier,
            "again" => Kind::Again,
            "apply" => Kind::Apply,
            "set_item" => Kind::SetItem,
            "set_attribute" => Kind::SetAttribute,
            name => return Err(PyValueError::new_err(format!("unknown part {name:?}"))),
        };
        Ok(Self { kind, sources: sources.into(), object })
    }
}

pub fn traverse(parts: &[Part], visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
    parts.iter().try_for_each(|part| visit.call(&part.object))
}

/// Where a recipe finds the objects that it does not make.
#[derive(Clone, Copy)]
pub enum Objects<'a, 'py> {
    /// What the guards have fetched.
    Slots(&'a [Option<Object<'py>>]),
    /// The same, and from the end backwards what batches have made.
    Listed(&'a Bound<'py, PyList>),
}

/// Follows the last batch of a recipe, whose last part is the result.
#[inline]
pub fn assemble<'py>(
    py: Python<'py>,
    parts: &[Part],
    outputs: &[Argument<Array<'py>>],
    objects: Objects<'_, 'py>,
) -> PyResult<Object<'py>> {
    let mut made = Made::new();
    follow(py, parts, outputs, objects, &mut made)?;
    made.pop().ok_or_else(lost)
}

type Made<'py> = SmallVec<[Object<'py>; 16]>;

fn place_of(objects: &Bound<'_, PyList>, made: usize) -> usize {
    objects.len().wrapping_sub(made + 1)
}

#[cold]
fn lost() -> PyErr {
    PyRuntimeError::new_err("a part of the result is missing")
}

#[inline]
fn follow<'py>(
    py: Python<'py>,
    parts: &[Part],
    outputs: &[Argument<Array<'py>>],
    objects: Objects<'_, 'py>,
    made: &mut Made<'py>,
) -> PyResult<()> {
    for Part { kind, sources, object } in parts {
        let output = || outputs.get(sources[0]).ok_or_else(lost);
        let item = |position: usize| &made[sources[position]];
        let items = || sources.iter().map(|&part| &made[part]);
        let part = match (kind, objects) {
            (Kind::Array | Kind::Scalar | Kind::Number, _) => kind.make(py, output()?)?,
            (Kind::Slot, Objects::Slots(slots)) => slots[sources[0]].clone().ok_or_else(lost)?,
            (Kind::Slot, Objects::Listed(list)) => list.get_item(sources[0])?,
            (Kind::Earlier, Objects::Slots(_)) => return Err(lost()),
            (Kind::Earlier, Objects::Listed(list)) => list.get_item(place_of(list, sources[0]))?,
            (Kind::Again, _) => item(0).clone(),
            (Kind::Constant, _) => object.bind(py).clone(),
            (Kind::Tuple, _) => PyTuple::new(py, items())?.into_any(),
            (Kind::List, _) => PyList::new(py, items())?.into_any(),
            (Kind::Dict, _) => {
                let dict = PyDict::new(py);
                sources
                    .chunks_exact(2)
                    .try_for_each(|pair| dict.set_item(&made[pair[0]], &made[pair[1]]))?;
                dict.into_any()
            }
            (Kind::Call, _) => {
                let arguments: SmallVec<[_; 4]> = items().cloned().collect();
                invoke::call(object.bind(py), &arguments, None)?
            }
            (Kind::Apply, _) => invoke::call(item(0), item(1).cast::<PyTuple>()?.as_slice(), None)?,
            (Kind::SetItem, _) => item(0).set_item(item(1), item(2)).map(|()| item(2).clone())?,
            (Kind::SetAttribute, _) => {
                let [owner, name, value] = [0, 1, 2].map(|position| item(position).as_ptr());
                // SAFETY: all three are live. The trace has run any `__setattr__` of the class's.
                if unsafe { ffi::PyObject_GenericSetAttr(owner, name, value) } < 0 {
                    return Err(PyErr::fetch(py));
                }
                item(2).clone()
            }
        };
        made.push(part);
    }
    Ok(())
}

/// A batch before the last, which a plan runs as a host call.
#[pyclass(frozen, module = "anyshape._core")]
pub struct Batch {
    parts: Vec<Part>,
    /// The parts that are needed later, each with its position among those that batches make.
    kept: Vec<(usize, usize)>,
}

#[pymethods]
impl Batch {
    #[new]
    fn new(parts: Vec<Part>, kept: Vec<(usize, usize)>) -> Self {
        Self { parts, kept }
    }

    #[pyo3(signature = (objects, *operands))]
    fn __call__<'py>(
        &self,
        objects: &Bound<'py, PyList>,
        operands: &Bound<'py, PyTuple>,
    ) -> PyResult<Object<'py>> {
        let arrays: Option<SmallVec<[_; 8]>> =
            operands.as_slice().iter().map(|x| Array::new(x).map(Argument::Array)).collect();
        let (arrays, mut made) = (arrays.ok_or_else(lost)?, Made::new());
        follow(objects.py(), &self.parts, &arrays, Objects::Listed(objects), &mut made)?;
        for &(part, position) in &self.kept {
            objects.set_item(place_of(objects, position), made.get(part).ok_or_else(lost)?)?;
        }
        made.pop().ok_or_else(lost)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        traverse(&self.parts, &visit)
    }
}

//! Putting a call's result together from the graph's outputs.
//!
//! Each part makes one object, perhaps out of earlier ones, and the last is the result. So an
//! object that the function returned twice is one object here too.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;

use crate::Object;
use crate::host::Array;
use crate::invoke::Invoke;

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
    Constant,
    Tuple,
    List,
    /// Keys and values in turn.
    Dict,
    /// The object, called with the sources.
    Call,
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
            name => return Err(PyValueError::new_err(format!("unknown part {name:?}"))),
        };
        Ok(Self { kind, sources: sources.into(), object })
    }
}

pub fn traverse(parts: &[Part], visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
    parts.iter().try_for_each(|part| visit.call(&part.object))
}

#[inline]
pub fn assemble<'py>(
    py: Python<'py>,
    parts: &[Part],
    outputs: &[Array<'py>],
    slots: &[Option<Object<'py>>],
) -> PyResult<Object<'py>> {
    let lost = || PyRuntimeError::new_err("a part of the result is missing");
    let mut made: SmallVec<[Object<'py>; 4]> = SmallVec::new();
    for Part { kind, sources, object } in parts {
        let output = || outputs.get(sources[0]).ok_or_else(lost);
        let items = || sources.iter().map(|&part| &made[part]);
        let part = match kind {
            Kind::Array => output()?.as_any().clone(),
            Kind::Scalar => output()?.to_scalar()?,
            Kind::Number => output()?.as_any().invoke_method(intern!(py, "item"), ())?,
            Kind::Slot => slots[sources[0]].clone().ok_or_else(lost)?,
            Kind::Constant => object.bind(py).clone(),
            Kind::Tuple => PyTuple::new(py, items())?.into_any(),
            Kind::List => PyList::new(py, items())?.into_any(),
            Kind::Call => object.bind(py).invoke(PyTuple::new(py, items())?)?,
            Kind::Dict => {
                let dict = PyDict::new(py);
                sources
                    .chunks_exact(2)
                    .try_for_each(|pair| dict.set_item(&made[pair[0]], &made[pair[1]]))?;
                dict.into_any()
            }
        };
        made.push(part);
    }
    made.pop().ok_or_else(lost)
}

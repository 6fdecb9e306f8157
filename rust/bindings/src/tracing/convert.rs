//! The tracer's spellings of the builder's arguments and errors.

use anyshape_graph::layout::LayoutQuery;
use anyshape_graph::{BuildError, Dims, Order, Subscript};
use anyshape_types::{Comparison, DType, IntOp, SymError, SymInt};
use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dtype;
use crate::types::PySymInt;

create_exception!(anyshape._core, Rejected, PyException, "NumPy or Python would raise here.");
create_exception!(anyshape._core, Untraceable, PyException, "No graph can stand for this.");
create_exception!(anyshape._core, DependsOnData, Untraceable, "Only a host call will know a size.");
create_exception!(
    anyshape._core,
    TooComplex,
    Untraceable,
    "A size's expression has grown too big."
);
create_exception!(anyshape._core, TooLong, Untraceable, "The graph has too many nodes.");

pub fn raise(error: impl Into<BuildError>) -> PyErr {
    let error = error.into();
    let new_err = match error {
        BuildError::Rejected(_) => Rejected::new_err,
        BuildError::DependsOnData => DependsOnData::new_err,
        BuildError::Arithmetic(SymError::TooComplex) => TooComplex::new_err,
        BuildError::TooLong => TooLong::new_err,
        _ => Untraceable::new_err,
    };
    new_err(error.to_string())
}

/// The thing called `name` in the table that `find` searches.
pub fn named<T>(name: &str, find: impl FnOnce(&str) -> Option<T>) -> PyResult<T> {
    find(name).ok_or_else(|| PyValueError::new_err(format!("unknown name {name:?}")))
}

fn in_table<T: Copy>(name: &str, table: &[(&str, T)]) -> PyResult<T> {
    named(name, |name| table.iter().find(|entry| entry.0 == name).map(|entry| entry.1))
}

pub fn order(name: &str) -> PyResult<Order> {
    in_table(name, &[("C", Order::C), ("F", Order::F), ("A", Order::A), ("K", Order::K)])
}

pub fn comparison(name: &str) -> PyResult<Comparison> {
    named(name, |name| Comparison::ALL.into_iter().find(|each| each.name() == name))
}

/// Each operation on sizes, by its name in Python's `operator` or `builtins`.
pub const INT_OPS: [(&str, IntOp); 7] = [
    ("add", IntOp::Add),
    ("sub", IntOp::Sub),
    ("mul", IntOp::Mul),
    ("floordiv", IntOp::FloorDiv),
    ("mod", IntOp::Mod),
    ("min", IntOp::Min),
    ("max", IntOp::Max),
];

pub fn int_op(name: &str) -> PyResult<IntOp> {
    in_table(name, &INT_OPS)
}

/// An `int` where it is known, and else a `SymInt`.
pub struct Size(pub SymInt);

impl FromPyObject<'_, '_> for Size {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.cast::<PySymInt>() {
            Ok(size) => Ok(Self(size.get().0.clone())),
            Err(_) => Ok(Self(object.extract::<i64>()?.into())),
        }
    }
}

impl<'py> IntoPyObject<'py> for Size {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(match self.0.as_const() {
            Some(value) => value.into_pyobject(py)?.into_any(),
            None => Bound::new(py, PySymInt(self.0))?.into_any(),
        })
    }
}

pub fn dims(sizes: Vec<Size>) -> Dims {
    sizes.into_iter().map(|size| size.0).collect()
}

pub fn sizes<'py>(py: Python<'py>, dims: &[SymInt]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, dims.iter().cloned().map(Size))
}

pub struct Dtype(pub DType);

impl FromPyObject<'_, '_> for Dtype {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        dtype::from_python(&object).map(Self)
    }
}

/// `None`, a size, or a tuple of a slice's three parts.
pub fn subscript(item: &Bound<'_, PyAny>) -> PyResult<Subscript> {
    if item.is_none() {
        return Ok(Subscript::NewAxis);
    }
    if !item.is_instance_of::<PyTuple>() {
        return Ok(Subscript::At(item.extract::<Size>()?.0));
    }
    let [start, stop, step] =
        item.extract::<[Option<Size>; 3]>()?.map(|part| part.map(|size| size.0));
    Ok(Subscript::Slice(start, stop, step))
}

/// `"C"`, `"F"`, or the sizes of a reshape.
pub fn query(query: &Bound<'_, PyAny>) -> PyResult<LayoutQuery> {
    match query.extract::<&str>() {
        Ok("C") => Ok(LayoutQuery::RowMajor),
        Ok("F") => Ok(LayoutQuery::ColumnMajor),
        _ => Ok(LayoutQuery::Reshapes(dims(query.extract()?))),
    }
}

//! Reading integers and sequences from Python, and the sequence protocol of our lists.
//!
//! Invariant: no more of a sequence is read than could be valid, so `range(10**9)` fails at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use anyshape_types::{Error, MAX_RANK};
use numpy::PyArray1;
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFrozenSet, PySet, PyString, PyTuple};

use super::OrRaise;
use crate::Object;
use crate::invoke::Invoke;

pub fn wrong_type(object: &Object<'_>, what: &str, expected: &str) -> PyErr {
    match object.get_type().name() {
        Ok(found) => PyTypeError::new_err(format!("{what} must be {expected}, not {found}")),
        Err(error) => error,
    }
}

/// Anything with `__index__` but a bool. `what` names it in an error, as in "a size".
pub fn integer(object: &Object<'_>, what: &str) -> PyResult<i64> {
    let py = object.py();
    match object.extract::<i64>() {
        Ok(_) if object.is_instance_of::<PyBool>() => Err(wrong_type(object, what, "an integer")),
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            Err(wrong_type(object, what, "an integer"))
        }
        Err(error) if error.is_instance_of::<PyOverflowError>(py) => {
            Err(PyValueError::new_err(format!("{what} must fit in 64 bits")))
        }
        result => result,
    }
}

/// An integer that is not negative.
pub fn count(object: &Object<'_>, what: &str) -> PyResult<usize> {
    let value = integer(object, what)?;
    let negative = |_| PyValueError::new_err(format!("{what} cannot be negative, but got {value}"));
    value.try_into().map_err(negative)
}

pub fn rank(object: &Object<'_>) -> PyResult<Option<usize>> {
    optional(object, |rank| count(rank, "a rank"))
}

/// A position in a list, which may count from the end.
pub fn index(object: &Object<'_>) -> PyResult<i64> {
    integer(object, "an index").map_err(|error| match error {
        error if error.is_instance_of::<PyValueError>(object.py()) => {
            PyIndexError::new_err("the index is out of range")
        }
        error => error,
    })
}

pub fn optional<'py, T>(
    object: &Object<'py>,
    read: impl FnOnce(&Object<'py>) -> PyResult<T>,
) -> PyResult<Option<T>> {
    if object.is_none() { Ok(None) } else { read(object).map(Some) }
}

/// The items of an ordered collection, of which there may be at most `limit`.
pub fn items<'py>(object: &Object<'py>, what: &str, limit: usize) -> PyResult<Vec<Object<'py>>> {
    let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
    let is_unordered = object.is_instance_of::<PySet>()
        || object.is_instance_of::<PyFrozenSet>()
        || object.is_instance_of::<PyDict>();
    let iterator = match object.try_iter() {
        Ok(iterator) if !is_text && !is_unordered => iterator,
        Err(error) if !error.is_instance_of::<PyTypeError>(object.py()) => return Err(error),
        _ => return Err(wrong_type(object, what, "a sequence")),
    };
    let mut items = Vec::new();
    for item in iterator {
        if items.len() == limit {
            return Err(PyValueError::new_err(format!("{what} may have at most {limit} entries")));
        }
        items.push(item?);
    }
    Ok(items)
}

/// A sequence with one entry for each dimension.
pub fn per_dim<'py, T>(
    object: &Object<'py>,
    what: &str,
    read: impl Fn(&Object<'py>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    items(object, what, MAX_RANK)?.iter().map(read).collect()
}

pub fn sizes(object: &Object<'_>) -> PyResult<Vec<i64>> {
    per_dim(object, "sizes", |size| integer(size, "a size"))
}

pub fn strides(object: &Object<'_>) -> PyResult<Vec<i64>> {
    per_dim(object, "strides", |stride| integer(stride, "a stride"))
}

/// The length or the entries of a list that must have them.
pub fn ranked<T>(known: Option<T>) -> PyResult<T> {
    known.ok_or(Error::Unranked).or_raise()
}

/// The `__eq__` method of a list, beside another class: it equals the tuple of its entries.
pub fn equals_tuple<'py>(
    entries: Option<Vec<impl IntoPyObject<'py>>>,
    other: &Object<'py>,
) -> PyResult<Py<PyAny>> {
    let entries = entries.filter(|_| other.is_instance_of::<PyTuple>());
    let verdict = entries.map(|entries| PyTuple::new(other.py(), entries)?.eq(other));
    Ok(equality(other.py(), verdict.transpose()?))
}

/// The `__hash__` method that agrees with [`equals_tuple`].
pub fn hash_as_tuple<'py>(
    py: Python<'py>,
    entries: Option<Vec<impl IntoPyObject<'py>>>,
) -> PyResult<isize> {
    entries.map_or(Ok(0), |entries| PyTuple::new(py, entries)?.hash())
}

/// The `__array__` method of a list of integers that may not all be known.
pub fn to_array<'py>(
    py: Python<'py>,
    entries: Option<Vec<i64>>,
    dtype: Option<&Object<'py>>,
    copy: Option<bool>,
) -> PyResult<Object<'py>> {
    let entries = entries
        .ok_or_else(|| PyValueError::new_err("an array needs every entry to be a known number"))?;
    if copy == Some(false) {
        return Err(PyValueError::new_err("an array of these entries has to be a copy"));
    }
    let array = PyArray1::from_slice(py, &entries).into_any();
    dtype.map_or(Ok(array.clone()), |dtype| array.invoke_method("astype", (dtype,)))
}

pub fn hash_of(value: &impl Hash) -> isize {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value) as isize
}

/// The result of `__eq__`, where `None` leaves the question to the other side.
pub fn equality(py: Python<'_>, equal: Option<bool>) -> Py<PyAny> {
    equal.map_or_else(
        || py.NotImplemented(),
        |equal| PyBool::new(py, equal).to_owned().into_any().unbind(),
    )
}

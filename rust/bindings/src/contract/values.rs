//! Where a contract reads its values: from a real call, or from the proxies of a trace.

use std::fmt;

use anyshape_types::contract::{self, SizeOracle};
use anyshape_types::{Comparison, IntOp, SymError, SymInt};
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use smallvec::SmallVec;

use super::expectation::ArrayPattern;
use super::signature::Call;
use crate::Object;
use crate::dtype;
use crate::header::Header;
use crate::invoke::Invoke;
use crate::tracing::Size;
use crate::types::{PyDimNames, WithNames};

const ERRORS: &str = "anyshape._base.contracts.errors";

/// What a contract needs to know of an array.
pub struct Array<'py, S> {
    pub has_allowed_dtype: bool,
    pub sizes: SmallVec<[S; 6]>,
    pub names: Option<Bound<'py, PyDimNames>>,
}

/// Reads the values of a call, and compares their sizes.
pub trait ValueSource<'py>: SizeOracle<Error = PyErr> {
    /// Whether the call is real, so that comparing sizes is free. In a trace it may add a guard.
    const IS_REAL: bool;

    fn is_instance(&self, value: &Object<'py>, classes: &Object<'py>) -> PyResult<bool>;

    /// The function that gives the type of a value.
    fn type_of(&self, py: Python<'py>) -> PyResult<Object<'py>>;

    /// `None` if `value` lacks a shape or a dtype.
    fn array(
        &self,
        value: &Object<'py>,
        pattern: &ArrayPattern,
    ) -> PyResult<Option<Array<'py, Self::Size>>>;

    /// The type of `value`, for a message.
    fn describe(&self, value: &Object<'py>) -> PyResult<Object<'py>>;
}

/// Whether the dtype of some library is allowed. All have it print as a name, perhaps a dotted one.
fn allows(pattern: &ArrayPattern, dtype: &Object<'_>) -> PyResult<bool> {
    if let Some(known) = dtype.cast::<PyArrayDescr>().ok().and_then(dtype::from_descr) {
        return Ok(pattern.types.allows(known));
    }
    if let Some(test) = &pattern.test {
        return test.bind(dtype.py()).invoke((dtype,))?.is_truthy();
    }
    let name = dtype.getattr_opt(intern!(dtype.py(), "name"))?;
    let name =
        name.filter(|name| name.is_instance_of::<PyString>()).as_ref().unwrap_or(dtype).str()?;
    Ok(pattern.types.allows_name(name.to_str()?.rsplit('.').next().unwrap_or_default()))
}

pub struct Real<'a, 'py>(pub Call<'a, 'py>);

impl SizeOracle for Real<'_, '_> {
    type Size = i64;
    type Error = PyErr;

    #[inline]
    fn holds(&self, a: &i64, comparison: Comparison, b: &i64) -> PyResult<bool> {
        Ok(comparison.holds(a, b))
    }

    fn argument(&self, text: &str) -> PyResult<i64> {
        let value = self.0.formula(text, |held| Ok(held.clone()))?;
        value.extract().or_else(|_: PyErr| {
            let errors = value.py().import(ERRORS)?;
            Err(PyErr::from_value(errors.invoke_method("no_size", (text, value))?))
        })
    }
}

impl<'py> ValueSource<'py> for Real<'_, 'py> {
    const IS_REAL: bool = true;

    #[inline]
    fn is_instance(&self, value: &Object<'py>, classes: &Object<'py>) -> PyResult<bool> {
        value.is_instance(classes)
    }

    fn type_of(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Ok(py.get_type::<PyType>().into_any())
    }

    #[inline]
    fn array(
        &self,
        value: &Object<'py>,
        pattern: &ArrayPattern,
    ) -> PyResult<Option<Array<'py, i64>>> {
        if let Ok(array) = value.cast::<PyUntypedArray>()
            && let Header { dtype: Some(dtype), sizes, .. } = Header::of(array)
        {
            let (has_allowed_dtype, sizes) =
                (pattern.types.allows(dtype), SmallVec::from_slice(sizes));
            return Ok(Some(Array { has_allowed_dtype, sizes, names: None }));
        }
        let Ok(named) = value.cast::<WithNames>() else { return by_attributes(value, pattern) };
        let names = Some(named.get().names.bind(value.py()).clone());
        Ok(self.array(WithNames::strip(value), pattern)?.map(|array| Array { names, ..array }))
    }

    fn describe(&self, value: &Object<'py>) -> PyResult<Object<'py>> {
        value.py().import(ERRORS)?.invoke_method("describe", (value,))
    }
}

fn by_attributes<'py>(
    value: &Object<'py>,
    pattern: &ArrayPattern,
) -> PyResult<Option<Array<'py, i64>>> {
    let py = value.py();
    let shape = value.getattr_opt(intern!(py, "shape"))?;
    let dtype = value.getattr_opt(intern!(py, "dtype"))?;
    let Some((shape, dtype)) = shape.zip(dtype) else { return Ok(None) };
    // A class such as `np.ndarray` has both attributes, and a lazy array may not know its sizes.
    let sizes =
        shape.try_iter().and_then(|sizes| sizes.map(|size| size?.extract::<i64>()).collect());
    let Ok(sizes) = sizes else { return Ok(None) };
    Ok(Some(Array { has_allowed_dtype: allows(pattern, &dtype)?, sizes, names: None }))
}

/// A size in a trace. It prints as its value in the traced call, if it has one.
#[derive(Clone, PartialEq)]
pub struct TracedSize(SymInt, Option<i64>);

impl From<i64> for TracedSize {
    fn from(value: i64) -> Self {
        Self(value.into(), Some(value))
    }
}

impl From<(Size, Option<i64>)> for TracedSize {
    fn from((size, example): (Size, Option<i64>)) -> Self {
        Self(size.0, example)
    }
}

impl fmt::Display for TracedSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(_, Some(example)) => example.fmt(f),
            Self(size, None) => size.fmt(f),
        }
    }
}

impl contract::Size for TracedSize {
    fn apply(op: IntOp, a: &Self, b: &Self) -> Result<Self, SymError> {
        let example = a.1.zip(b.1).and_then(|(a, b)| op.eval(a, b).ok());
        Ok(Self(SymInt::apply(op, &a.0, &b.0)?, example))
    }
}

/// Asks every question of an `anyshape._tracer.sandbox.contracts.Tracer`.
pub struct Traced<'a, 'py>(pub Call<'a, 'py>, pub Object<'py>);

impl SizeOracle for Traced<'_, '_> {
    type Size = TracedSize;
    type Error = PyErr;

    fn holds(&self, a: &TracedSize, comparison: Comparison, b: &TracedSize) -> PyResult<bool> {
        let question = (Size(a.0.clone()), comparison.name(), Size(b.0.clone()));
        self.1.invoke_method("holds", question)?.is_truthy()
    }

    fn argument(&self, text: &str) -> PyResult<TracedSize> {
        let value = self.0.formula(text, |held| self.1.invoke_method("admit", (held, text)))?;
        Ok(self.1.invoke_method("size", (value, text))?.extract::<(Size, Option<i64>)>()?.into())
    }
}

impl<'py> ValueSource<'py> for Traced<'_, 'py> {
    const IS_REAL: bool = false;

    fn is_instance(&self, value: &Object<'py>, classes: &Object<'py>) -> PyResult<bool> {
        self.1.invoke_method("is_instance", (value, classes))?.is_truthy()
    }

    fn type_of(&self, _: Python<'py>) -> PyResult<Object<'py>> {
        self.1.getattr("type_of")
    }

    fn array(
        &self,
        value: &Object<'py>,
        pattern: &ArrayPattern,
    ) -> PyResult<Option<Array<'py, TracedSize>>> {
        type Facts<'py> = (Object<'py>, Vec<(Size, Option<i64>)>, Option<Bound<'py, PyDimNames>>);
        let facts: Option<Facts<'_>> = self.1.invoke_method("array", (value,))?.extract()?;
        let Some((dtype, sizes, names)) = facts else { return Ok(None) };
        let sizes = sizes.into_iter().map(TracedSize::from).collect();
        Ok(Some(Array { has_allowed_dtype: allows(pattern, &dtype)?, sizes, names }))
    }

    fn describe(&self, value: &Object<'py>) -> PyResult<Object<'py>> {
        self.1.invoke_method("describe", (value,))
    }
}

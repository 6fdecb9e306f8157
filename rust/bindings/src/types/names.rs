//! `Dimname` and `NamedTensorMeta`. Wherever a name is expected, a str or `None` will do.

use anyshape_types::{Dimname, NamedTensorMeta};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyString};

use super::{OrRaise, convert, pickle};
use crate::Object;

/// The name of a dimension, or the wildcard of one that has none.
#[pyclass(frozen, module = "anyshape", name = "Dimname")]
pub struct PyDimname(Dimname);

pub fn read_name(object: &Object<'_>) -> PyResult<Dimname> {
    match (object.cast::<PyDimname>(), object.cast::<PyString>()) {
        (Ok(name), _) => Ok(name.get().0.clone()),
        (_, Ok(text)) => text.to_string_lossy().parse().or_raise(),
        _ if object.is_none() => Ok(Dimname::WILDCARD),
        _ => Err(convert::wrong_type(object, "a name", "a str, None or a Dimname")),
    }
}

pub fn read_names(object: &Object<'_>) -> PyResult<Vec<Dimname>> {
    convert::per_dim(object, "names", read_name)
}

#[pymethods]
impl PyDimname {
    #[new]
    fn new(name: &Object<'_>) -> PyResult<Self> {
        read_name(name).map(Self)
    }

    #[staticmethod]
    fn from_symbol(text: &Bound<'_, PyString>) -> PyResult<Self> {
        Self::new(text)
    }

    #[staticmethod]
    fn wildcard() -> Self {
        Self(Dimname::WILDCARD)
    }

    #[staticmethod]
    fn is_valid_name(text: &Bound<'_, PyString>) -> bool {
        Dimname::is_valid_name(&text.to_string_lossy())
    }

    #[staticmethod]
    fn unify_from_right(names: &Object<'_>, other: &Object<'_>) -> PyResult<Vec<Self>> {
        let unified = Dimname::unify_from_right(&read_names(names)?, &read_names(other)?);
        Ok(unified.or_raise()?.into_iter().map(Self).collect())
    }

    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    fn is_wildcard(&self) -> bool {
        self.0.is_wildcard()
    }

    fn is_basic(&self) -> bool {
        !self.0.is_wildcard()
    }

    fn unify(&self, other: &Object<'_>) -> PyResult<Option<Self>> {
        Ok(self.0.unify(&read_name(other)?).cloned().map(Self))
    }

    fn matches(&self, other: &Object<'_>) -> PyResult<bool> {
        Ok(self.0.matches(&read_name(other)?))
    }

    fn __eq__(&self, other: &Object<'_>) -> Py<PyAny> {
        let equal = match (other.cast::<Self>(), other.cast::<PyString>()) {
            (Ok(other), _) => Some(other.get().0 == self.0),
            (_, Ok(text)) => Some(self.name().is_some_and(|name| *text == *name)),
            _ => other.is_none().then(|| self.is_wildcard()),
        };
        convert::equality(other.py(), equal)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.name().into_pyobject(py)?.hash()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Dimname({})", self.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, None, (self.name(),))
    }
}

/// One name for each dimension of a tensor. At least one is no wildcard, and none repeats.
#[pyclass(eq, sequence, module = "anyshape", name = "NamedTensorMeta")]
#[derive(PartialEq)]
pub struct PyNamedTensorMeta(pub NamedTensorMeta);

impl PyNamedTensorMeta {
    fn plain_names(&self) -> Vec<Option<&str>> {
        self.0.names().iter().map(Dimname::name).collect()
    }
}

#[pymethods]
impl PyNamedTensorMeta {
    #[new]
    fn new(names: &Object<'_>) -> PyResult<Self> {
        NamedTensorMeta::new(read_names(names)?).map(Self).or_raise()
    }

    fn names(&self) -> Vec<PyDimname> {
        self.0.names().iter().cloned().map(PyDimname).collect()
    }

    fn set_names(this: &Bound<'_, Self>, names: &Object<'_>) -> PyResult<()> {
        // Reading the names may run Python code that looks at this object.
        let names = read_names(names)?;
        this.try_borrow_mut()?.0.set_names(names).or_raise()
    }

    fn slow_dim(&self) -> usize {
        self.0.slow_dim()
    }

    fn check_invariants(&self) -> PyResult<()> {
        self.0.check_invariants().or_raise()
    }

    #[pyo3(name = "clone")]
    fn duplicate(&self) -> Self {
        Self(self.0.clone())
    }

    fn __len__(&self) -> usize {
        self.slow_dim()
    }

    fn __getitem__<'py>(&self, index: &Object<'py>) -> PyResult<Object<'py>> {
        self.names().into_pyobject(index.py())?.get_item(index)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.names().into_pyobject(py)?.try_iter()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("NamedTensorMeta({})", self.plain_names().into_pyobject(py)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, None, (self.plain_names(),))
    }
}

//! `SymInt`. Wherever one is expected, an integer, a `ShapeSymbol` or some notation will do.

use std::collections::HashMap;

use anyshape_types::{Comparison, Condition, Constraints, Error, IntOp, SymInt, Symbol};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyMapping, PyString};

use super::shape::PyShapeSymbol;
use super::{OrRaise, convert, pickle};
use crate::Object;

/// The most assumptions that one question may bring.
const MAX_ASSUMPTIONS: usize = 10_000;

/// An integer expression over sizes, such as `2*n+1`, in normal form.
#[pyclass(frozen, module = "anyshape", name = "SymInt")]
pub struct PySymInt(pub SymInt);

/// The value of a `SymInt`, a `ShapeSymbol` or an integer; `None` for anything else.
fn operand(object: &Object<'_>) -> PyResult<Option<SymInt>> {
    if let Ok(value) = object.cast::<PySymInt>() {
        return Ok(Some(value.get().0.clone()));
    } else if let Ok(size) = object.cast::<PyShapeSymbol>() {
        return Ok(Some(size.get().0.value().clone()));
    }
    match object.extract::<i64>() {
        Err(error) if error.is_instance_of::<PyTypeError>(object.py()) => Ok(None),
        value => Ok(Some(value?.into())),
    }
}

/// As `operand`, and reads notation too. `what` names the object in an error.
pub fn read(object: &Object<'_>, what: &str) -> PyResult<SymInt> {
    if let Ok(text) = object.cast::<PyString>() {
        return text.to_str()?.parse().or_raise();
    }
    match operand(object) {
        Ok(None) => Err(convert::wrong_type(object, what, "an integer, a str or a SymInt")),
        Ok(Some(value)) if !object.is_instance_of::<PyBool>() => Ok(value),
        _ => convert::integer(object, what).map(SymInt::from),
    }
}

/// `__eq__` and `__hash__` agree among `SymInt`, `ShapeSymbol` and `int`.
pub fn equals(value: &SymInt, other: &Object<'_>) -> Py<PyAny> {
    convert::equality(other.py(), operand(other).ok().flatten().map(|other| other == *value))
}

pub fn hash(py: Python<'_>, value: &SymInt) -> PyResult<isize> {
    value.as_const().map_or(Ok(convert::hash_of(value)), |value| value.into_pyobject(py)?.hash())
}

/// The value of a constant, for `__index__`.
pub fn to_index(value: &SymInt) -> PyResult<i64> {
    value.as_const().ok_or_else(|| PyTypeError::new_err(format!("`{value}` is not a constant")))
}

/// A Python literal that `read` turns into the value.
pub fn literal(value: &SymInt) -> String {
    if value.as_const().is_some() { value.to_string() } else { format!("'{value}'") }
}

fn arithmetic(op: IntOp, a: &Object<'_>, b: &Object<'_>) -> PyResult<Py<PyAny>> {
    let py = a.py();
    match operand(a)?.zip(operand(b)?) {
        Some((a, b)) => PySymInt(SymInt::apply(op, &a, &b).or_raise()?).into_py_any(py),
        None => Ok(py.NotImplemented()),
    }
}

fn read_values(values: &Object<'_>) -> PyResult<HashMap<Symbol, SymInt>> {
    let mapping = values.cast::<PyMapping>();
    let mapping = mapping.map_err(|_| convert::wrong_type(values, "values", "a mapping"))?;
    let entry = |item: Object<'_>| {
        let (key, value): (Object<'_>, Object<'_>) = item.extract()?;
        let (key, value) = (read(&key, "a key")?, read(&value, "a value")?);
        let Some(symbol) = key.as_symbol() else {
            return Err(PyValueError::new_err(format!("`{key}` is not a symbol")));
        };
        if symbol.is_size() && value.bounds().upper().is_some_and(|upper| upper < 0) {
            return Err(Error::NegativeSize(value)).or_raise();
        }
        Ok((symbol.clone(), value))
    };
    mapping.items()?.iter().map(entry).collect()
}

fn read_assumptions(assuming: Option<&Object<'_>>) -> PyResult<Constraints> {
    let mut constraints = Constraints::default();
    let Some(assuming) = assuming else { return Ok(constraints) };
    let items = match assuming.is_instance_of::<PyString>() {
        true => vec![assuming.clone()],
        false => convert::items(assuming, "assuming", MAX_ASSUMPTIONS)?,
    };
    for item in items {
        let text = item.cast::<PyString>();
        let text = text.map_err(|_| convert::wrong_type(&item, "an assumption", "a str"))?;
        constraints.assume(text.to_str()?.parse().or_raise()?).or_raise()?;
    }
    Ok(constraints)
}

#[pymethods]
impl PySymInt {
    #[new]
    fn new(value: &Object<'_>) -> PyResult<Self> {
        match value.is_exact_instance_of::<PyInt>() {
            true => Ok(Self(value.extract::<i64>()?.into())),
            false => read(value, "value").map(Self),
        }
    }

    #[staticmethod]
    fn new_symbol() -> Self {
        Self(Symbol::fresh().into())
    }

    fn maybe_as_int(&self) -> Option<i64> {
        self.0.as_const()
    }

    fn is_symbolic(&self) -> bool {
        self.0.as_const().is_none()
    }

    fn symbols(&self) -> Vec<Self> {
        self.0.symbols().into_iter().map(|symbol| Self(symbol.into())).collect()
    }

    fn min(&self, other: &Object<'_>) -> PyResult<Self> {
        self.0.minimum(&read(other, "other")?).map(Self).or_raise()
    }

    fn max(&self, other: &Object<'_>) -> PyResult<Self> {
        self.0.maximum(&read(other, "other")?).map(Self).or_raise()
    }

    fn substitute(&self, values: &Object<'_>) -> PyResult<Self> {
        let values = read_values(values)?;
        self.0.substitute(&|symbol| values.get(symbol).cloned()).map(Self).or_raise()
    }

    fn evaluate(&self, values: &Object<'_>) -> PyResult<i64> {
        let values = read_values(values)?;
        values.values().try_for_each(|value| to_index(value).map(drop))?;
        self.0.evaluate(&|symbol| values.get(symbol)?.as_const()).or_raise()
    }

    #[pyo3(signature = (*, assuming = None))]
    fn bounds(&self, assuming: Option<&Object<'_>>) -> PyResult<(Option<i64>, Option<i64>)> {
        let bounds = read_assumptions(assuming)?.bounds(&self.0);
        Ok((bounds.lower(), bounds.upper()))
    }

    #[pyo3(signature = (*, assuming = None))]
    fn simplify(&self, assuming: Option<&Object<'_>>) -> PyResult<Self> {
        Ok(Self(read_assumptions(assuming)?.simplify(&self.0)))
    }

    #[pyo3(signature = (comparison, other, *, assuming = None))]
    fn prove(
        &self,
        comparison: &str,
        other: &Object<'_>,
        assuming: Option<&Object<'_>>,
    ) -> PyResult<Option<bool>> {
        let Some(comparison) = Comparison::ALL.into_iter().find(|c| c.sign() == comparison) else {
            let known = Comparison::ALL.map(Comparison::sign).join(" ");
            return Err(PyValueError::new_err(format!("{comparison:?} is not one of {known}")));
        };
        let condition = Condition::new(&self.0, comparison, &read(other, "other")?).or_raise()?;
        Ok(read_assumptions(assuming)?.prove(&condition))
    }

    fn __add__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Add, this, other)
    }

    fn __radd__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Add, other, this)
    }

    fn __sub__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Sub, this, other)
    }

    fn __rsub__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Sub, other, this)
    }

    fn __mul__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Mul, this, other)
    }

    fn __rmul__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Mul, other, this)
    }

    fn __floordiv__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::FloorDiv, this, other)
    }

    fn __rfloordiv__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::FloorDiv, other, this)
    }

    fn __mod__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Mod, this, other)
    }

    fn __rmod__(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<Py<PyAny>> {
        arithmetic(IntOp::Mod, other, this)
    }

    fn __neg__(&self) -> PyResult<Self> {
        self.0.checked_neg().map(Self).or_raise()
    }

    fn __index__(&self) -> PyResult<i64> {
        to_index(&self.0)
    }

    fn __bool__(&self) -> PyResult<bool> {
        Ok(to_index(&self.0)? != 0)
    }

    fn __eq__(&self, other: &Object<'_>) -> Py<PyAny> {
        equals(&self.0, other)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        hash(py, &self.0)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("SymInt({})", literal(&self.0))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, Some("_restore"), (pickle::to_postfix(&self.0),))
    }

    #[staticmethod]
    fn _restore(steps: Vec<pickle::Token>) -> PyResult<Self> {
        pickle::from_postfix(steps).map(Self)
    }
}

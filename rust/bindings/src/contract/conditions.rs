//! Conditions on sizes for `verify`: those that a trace relied on, and sizes that satisfy them.

use std::collections::BTreeMap;

use anyshape_types::{Condition, Solution, Symbol, Values};
use pyo3::prelude::*;

use crate::types::OrRaise;

#[pyclass(frozen, eq, hash, module = "anyshape._core", name = "Condition")]
#[derive(PartialEq, Hash)]
pub struct PyCondition(pub Condition);

#[pymethods]
impl PyCondition {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        text.parse().map(Self).or_raise()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn symbols(&self) -> Vec<String> {
        self.0.expr().symbols().iter().map(ToString::to_string).collect()
    }

    fn negated(&self) -> PyResult<Self> {
        self.0.negated().map(Self).or_raise()
    }
}

/// A sequence of conditions.
pub struct Conditions(pub Vec<Condition>);

impl FromPyObject<'_, '_> for Conditions {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let conditions: Vec<Bound<'_, PyCondition>> = object.extract()?;
        Ok(Self(conditions.iter().map(|each| each.get().0.clone()).collect()))
    }
}

/// A dict that gives the sizes of some names.
pub struct Examples(pub Values);

impl FromPyObject<'_, '_> for Examples {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let sizes: BTreeMap<String, i64> = object.extract()?;
        Ok(Self(sizes.into_iter().map(|(name, size)| (Symbol::named(&name), size)).collect()))
    }
}

#[pyfunction]
pub fn solve(conditions: Conditions, start: Examples) -> (bool, Option<BTreeMap<String, i64>>) {
    match anyshape_types::solve(&conditions.0, &start.0) {
        Solution::Found(values) => {
            (true, Some(values.into_iter().map(|(symbol, n)| (symbol.to_string(), n)).collect()))
        }
        Solution::Impossible => (true, None),
        Solution::Unknown => (false, None),
    }
}

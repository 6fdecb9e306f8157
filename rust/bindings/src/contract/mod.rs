//! Contracts: the annotations of a function, compiled once and held against each of its calls.
//!
//! A call that passes runs no Python frame of ours. `_core.pyi` has the docs.

mod checked;
mod conditions;
mod expectation;
mod inspection;
mod signature;
mod values;

pub use checked::Checked;
pub use conditions::{Conditions, Examples, PyCondition};
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<checked::Checked>()?;
    module.add_class::<expectation::ArrayPattern>()?;
    module.add_class::<signature::Contract>()?;
    module.add_class::<PyCondition>()?;
    module.add_function(wrap_pyfunction!(conditions::solve, module)?)
}

//! The path of a call: from Python's arguments, through the guards, to a plan, and back.
//!
//! A call that finds its plan runs no Python frame.

mod account;
mod attributes;
mod callees;
mod dispatcher;
mod lists;
mod reads;
mod results;
mod specialization;
mod splits;
mod vectorcall;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<account::Account>()?;
    module.add_class::<specialization::Specialization>()?;
    module.add_class::<results::Batch>()?;
    module.add_class::<dispatcher::Dispatcher>()?;
    module.add_class::<splits::Site>()?;
    module.add_class::<splits::Splitter>()?;
    module.add_function(wrap_pyfunction!(lists::holds_only, module)?)?;
    module.add_function(wrap_pyfunction!(reads::replayed, module)?)?;
    module.add_function(wrap_pyfunction!(reads::is_readable, module)?)
}

/// One call of a user's function.
#[derive(Clone, Copy)]
struct Call<'a, 'py> {
    function: &'a Bound<'py, PyAny>,
    args: &'a [Bound<'py, PyAny>],
    kwargs: Option<&'a Bound<'py, PyDict>>,
}

impl<'a, 'py> Call<'a, 'py> {
    fn new(
        function: &'a Bound<'py, PyAny>,
        args: &'a Bound<'py, PyTuple>,
        kwargs: &'a Bound<'py, PyDict>,
    ) -> Self {
        Self { function, args: args.as_slice(), kwargs: Some(kwargs) }
    }
}

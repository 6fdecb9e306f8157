//! The extension module `anyshape._core`: the only crate that knows Python.

use pyo3::prelude::*;

mod calling;
mod contract;
mod dtype;
mod header;
mod host;
mod invoke;
mod masks;
mod saving;
mod stacks;
mod tracing;
mod types;

type Object<'py> = Bound<'py, PyAny>;

// Caches are consistent because only a thread that holds the GIL touches them.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(invoke::check_stack, module)?)?;
    types::register(module)?;
    host::register(module)?;
    masks::register(module)?;
    stacks::register(module)?;
    tracing::register(module)?;
    saving::register(module)?;
    contract::register(module)?;
    calling::register(module)
}

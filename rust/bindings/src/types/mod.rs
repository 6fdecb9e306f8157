//! The Python face of the `types` crate. These classes convert, call and convert back; their
//! documentation is in `_core.pyi`.

mod arrays;
mod convert;
mod device;
mod dlpack;
mod named;
mod names;
mod pickle;
mod raise;
mod shape;
mod sym_int;
mod tensor_type;
mod trace_state;
mod varying;

use anyshape_types::Symbol;
use pyo3::prelude::*;

pub use named::{PyDimNames, WithNames};
pub use raise::OrRaise;
pub use sym_int::PySymInt;
pub use tensor_type::PyTensorType;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PySymInt>()?;
    module.add_class::<PyTensorType>()?;
    module.add_class::<device::PyDevice>()?;
    module.add_class::<PyDimNames>()?;
    module.add_class::<WithNames>()?;
    module.add_class::<names::PyDimname>()?;
    module.add_class::<names::PyNamedTensorMeta>()?;
    module.add_class::<shape::PyShapeSymbol>()?;
    module.add_class::<shape::PySymbolicShape>()?;
    module.add_class::<trace_state::PyTraceState>()?;
    module.add_class::<varying::PyLongVaryingShape>()?;
    module.add_class::<varying::PyStride>()?;
    module.add_class::<varying::PyStrideVaryingShape>()?;
    module.add_function(wrap_pyfunction!(dlpack::read_dlpack, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;

    crate::invoke::in_each_child(wrap_pyfunction!(after_fork, module.py())?)
}

/// Keeps forked workers from making equal fresh symbols.
#[pyfunction]
fn after_fork() {
    Symbol::renew_origin();
}

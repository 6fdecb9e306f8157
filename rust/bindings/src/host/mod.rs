//! NumPy as the runtime's [`Host`]: arrays, host calls, the GIL and warnings.

mod array;
mod errstate;
mod filters;
mod functions;
mod loops;
mod recycling;
mod settings;

use anyshape_graph::layout::Layout;
use anyshape_graph::{HostCall, Origin};
use anyshape_runtime::{Host, HostArray};
use anyshape_types::DType;
pub use array::Array;
pub use errstate::{caller_warnings, scipy_reports_errors};
pub use functions::Functions;
pub use loops::NumPyLoops;
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::invoke::Invoke;
pub use settings::{kernels, register};

/// The host of one call.
pub struct NumPy<'a, 'py> {
    /// An object with a method `warn(message, file, line)`.
    pub reporter: &'a Bound<'py, PyAny>,
    pub functions: &'a Functions,
}

// SAFETY: `allocate` makes a new array, and `call` copies each result that is not free to write.
unsafe impl<'py> Host for NumPy<'_, 'py> {
    type Array = Array<'py>;
    type Error = PyErr;

    fn allocate(&self, dtype: DType, layout: &Layout) -> PyResult<Array<'py>> {
        let py = self.reporter.py();
        if layout.len().saturating_mul(dtype.itemsize()) < recycling::FEWEST_BYTES {
            return Array::allocate(py, dtype, layout);
        }
        recycling::recycled(py, || Array::allocate(py, dtype, layout))
    }

    fn allocate_zeroed(&self, dtype: DType, layout: &Layout) -> PyResult<Array<'py>> {
        Array::zeros(self.reporter.py(), dtype, layout)
    }

    unsafe fn view(&self, owner: &Array<'py>, layout: &Layout) -> PyResult<Array<'py>> {
        // SAFETY: the contracts are the same.
        unsafe { owner.view(layout) }
    }

    fn call(&self, call: &HostCall, arguments: &[Array<'py>]) -> PyResult<Vec<Array<'py>>> {
        let py = self.reporter.py();
        let broken =
            || PyRuntimeError::new_err(format!("{} did not return plain arrays", call.name));
        let function = self.functions.of(call).ok_or_else(broken)?;
        let returned =
            function.bind(py).invoke(PyTuple::new(py, arguments.iter().map(Array::as_any))?)?;
        let mut results: Vec<Array<'py>> = Vec::new();
        for result in returned.cast::<PyTuple>()? {
            let array = Array::new(&result).ok_or_else(broken)?;
            let shared = |other: &Array<'py>| {
                array.header().may_overlap(&other.header()) || other.as_any().is(&result)
            };
            let is_free = array.header().is_free_to_write()
                && array.header().is_aligned()
                && !arguments.iter().chain(&results).any(shared);
            results.push(if is_free {
                array
            } else {
                Array::new(&result.invoke_method(intern!(py, "copy"), ("K",))?)
                    .ok_or_else(broken)?
            });
        }
        Ok(results)
    }

    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> PyResult<()> {
        let py = self.reporter.py();
        py.detach(work);
        // An interruption leaves its exception on this thread, as does a borrowed loop that fails.
        PyErr::take(py).map_or(Ok(()), Err)
    }

    fn check_interruption(&self) -> PyResult<()> {
        self.reporter.py().check_signals()
    }

    fn is_interrupted() -> bool {
        let is_raised = |py: Python<'_>| {
            PyErr::occurred(py) || py.check_signals().map_err(|error| error.restore(py)).is_err()
        };
        Python::try_attach(is_raised).unwrap_or(false)
    }

    fn warn(&self, message: &str, origin: &Origin) -> PyResult<()> {
        let warn = intern!(self.reporter.py(), "warn");
        self.reporter.invoke_method(warn, (message, &*origin.file, origin.line)).map(drop)
    }

    fn warnings_may_raise(&self) -> bool {
        filters::runtime_warnings_may_raise(self.reporter.py())
    }

    fn is_warning(&self, error: &PyErr) -> bool {
        error.is_instance_of::<PyRuntimeWarning>(self.reporter.py())
    }
}

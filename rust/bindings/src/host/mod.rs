//! NumPy as the runtime's [`Host`]: arrays, host calls, the GIL and warnings.

mod array;
mod call;
mod draws;
mod errstate;
mod filters;
mod functions;
mod loops;
mod recycling;
pub mod scalars;
mod settings;
mod template;

use std::cell::Cell;

use anyshape_graph::call::Form;
use anyshape_graph::layout::Layout;
use anyshape_graph::{HostCall, Origin};
use anyshape_runtime::{GeneratorId, Host, HostArray, Loan};
use anyshape_types::DType;
pub use array::Array;
use call::Given;
pub use call::{LinkedCall, Linker};
use draws::Loans;
pub use errstate::{caller_warnings, scipy_reports_errors};
pub use functions::Functions;
pub use loops::NumPyLoops;
use pyo3::exceptions::{PyRuntimeWarning, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyList;
use pyo3::{IntoPyObjectExt, ffi, intern};
pub use settings::{kernels, register};
pub use template::{Describer, Fetched, PyOperand};

use crate::invoke::Invoke;

/// The host of one call.
pub struct NumPy<'a, 'py> {
    /// An object with a method `warn(message, file, line)`.
    pub reporter: &'a Bound<'py, PyAny>,
    pub functions: &'a Functions,
    /// What the call has fetched for its guards and made in its effects, if it has effects.
    pub fetched: Option<&'a Bound<'py, PyList>>,
    /// Set when one of the plan's own warnings is raised as an error.
    pub has_warning_raised: Cell<bool>,
    /// This thread's state, while a loop has given up the GIL.
    pub thread: Cell<*mut ffi::PyThreadState>,
    /// The generators that a loop has borrowed.
    pub loans: Loans<'py>,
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
        let (py, call) = (self.reporter.py(), self.functions.of(call)?.get());
        let mut results = call.run(py, Given { operands: arguments, fetched: self.fetched })?;
        for position in 0..results.len() {
            let (result, header) = (results[position].as_any(), results[position].header());
            let shared = |other: &Array<'py>| {
                header.may_overlap(&other.header()) || other.as_any().is(result)
            };
            let is_free = header.is_free_to_write()
                && header.is_aligned()
                && !arguments.iter().chain(&results[..position]).any(shared);
            if !is_free {
                let copy = result.invoke_method(intern!(py, "copy"), ("K",))?;
                results[position] = Array::new(&copy).ok_or_else(|| call.misdeclared())?;
            }
        }
        Ok(results)
    }

    fn append(&self, list: isize, (dtype, element): (DType, [u64; 2]), form: Form) -> PyResult<()> {
        let py = self.reporter.py();
        let number = match (form, dtype) {
            (Form::Number, DType::Float64) => f64::from_bits(element[0]).into_bound_py_any(py)?,
            (Form::Number, DType::Int64) => (element[0] as i64).into_bound_py_any(py)?,
            (Form::Number, _) => {
                scalars::from_element(py, dtype, element)?.invoke_method(intern!(py, "item"), ())?
            }
            _ => scalars::from_element(py, dtype, element)?,
        };
        let fetched =
            self.fetched.ok_or_else(|| PyValueError::new_err("an effect needs live objects"))?;
        let items = fetched.get_item(list.rem_euclid(fetched.len().max(1) as isize) as usize)?;
        match items.cast_exact::<PyList>() {
            Ok(items) => items.append(number),
            Err(_) => items.invoke_method(intern!(py, "append"), (number,)).map(drop),
        }
    }

    fn lend(&self, generator: GeneratorId) -> Option<Loan> {
        let object = self.fetched?.as_any().get_item(generator.position).ok()?;
        self.loans.lend(object, generator.class)
    }

    fn take_back(&self) {
        self.loans.end();
    }

    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> PyResult<()> {
        let py = self.reporter.py();
        py.detach(work);
        // An interruption leaves its exception on this thread, as does a borrowed loop that fails.
        PyErr::take(py).map_or(Ok(()), Err)
    }

    unsafe fn unlock(&self) {
        // SAFETY: the GIL is held, and by the contract nothing needs it until `relock`.
        self.thread.set(unsafe { ffi::PyEval_SaveThread() });
    }

    unsafe fn relock(&self) {
        // SAFETY: by the contract, `unlock` has saved this thread's state.
        unsafe { ffi::PyEval_RestoreThread(self.thread.get()) };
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
        let shown = self.reporter.invoke_method(warn, (message, &*origin.file, origin.line));
        shown.map(drop).inspect_err(|error| self.has_warning_raised.set(self.is_warning(error)))
    }

    fn warnings_may_raise(&self) -> bool {
        filters::runtime_warnings_may_raise(self.reporter.py())
    }

    fn is_warning(&self, error: &PyErr) -> bool {
        error.is_instance_of::<PyRuntimeWarning>(self.reporter.py())
    }
}

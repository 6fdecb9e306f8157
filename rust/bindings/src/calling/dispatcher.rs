//! The callable that `jit` returns, as far as a call that has been seen before needs it.
//!
//! The Python subclass supplies the rest: `_trace` for a new kind of call, and `_refuse` for one
//! that cannot be compiled.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::Call;
use super::case::{Case, Outcome, count};
use super::vectorcall::{self, Entry};
use crate::Object;

#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Dispatcher {
    #[pyo3(get, name = "_function")]
    function: Py<PyAny>,
    #[pyo3(get, name = "_cases")]
    cases: Py<PyList>,
    #[pyo3(get, name = "_strict")]
    strict: bool,
    /// The position of the case that served the last call, which is tried first.
    last: AtomicUsize,
    is_tracing: AtomicBool,
    eager_calls: AtomicU64,
    entry: Entry,
}

impl Dispatcher {
    pub(super) fn dispatch<'py>(
        this: &Bound<'py, Self>,
        args: &[Object<'py>],
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, dispatcher) = (this.py(), this.get());
        let call = Call { function: dispatcher.function.bind(py), args, kwargs };
        let positional = || PyTuple::new(py, args);
        let keywords = || kwargs.cloned().unwrap_or_else(|| PyDict::new(py));
        let mut known = dispatcher.search(call)?;
        if known.is_none() && dispatcher.is_tracing.load(Relaxed) {
            this.call_method1(intern!(py, "_trace"), (positional()?, keywords()))?;
            known = dispatcher.search(call)?;
        }
        let (case, refusal) = match known {
            Some((_, Outcome::Done(result))) => return Ok(result),
            Some((case, Outcome::Refused(reason, raises))) => (Some(case), Some((reason, raises))),
            known => (known.map(|(case, _)| case), None),
        };
        if dispatcher.strict || refusal.is_some() {
            this.call_method1(intern!(py, "_refuse"), (case, refusal, positional()?, keywords()))?;
        }
        count(&dispatcher.eager_calls);
        vectorcall::call(call.function, args, kwargs)
    }

    /// The first case that knows `call`, and what it made of it.
    #[inline]
    fn search<'py>(
        &self,
        call: Call<'_, 'py>,
    ) -> PyResult<Option<(Bound<'py, Case>, Outcome<'py>)>> {
        let (cases, last) = (self.cases.bind(call.function.py()), self.last.load(Relaxed));
        for position in (last..cases.len()).chain(0..last.min(cases.len())) {
            let case = cases.get_item(position)?.cast_into::<Case>()?;
            let outcome = Case::attempt(&case, call)?;
            if !matches!(outcome, Outcome::Miss) {
                self.last.store(position, Relaxed);
                return Ok(Some((case, outcome)));
            }
        }
        Ok(None)
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(py: Python<'_>, function: Py<PyAny>, strict: bool) -> Self {
        let (cases, is_tracing) = (PyList::empty(py).unbind(), AtomicBool::new(true));
        Self {
            function,
            cases,
            strict,
            last: AtomicUsize::new(0),
            is_tracing,
            eager_calls: AtomicU64::new(0),
            entry: Entry::NEW,
        }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        Self::dispatch(this, args.as_slice(), kwargs)
    }

    fn _use_vectorcall(this: &Bound<'_, Self>) {
        this.get().entry.announce(this);
    }

    #[getter]
    fn _eager_calls(&self) -> u64 {
        self.eager_calls.load(Relaxed)
    }

    fn _add_case(&self, case: &Bound<'_, Case>, position: usize) -> PyResult<bool> {
        let cases = self.cases.bind(case.py());
        if cases.len() != position {
            return Ok(false);
        }
        cases.append(case).map(|()| true)
    }

    fn _stop_tracing(&self) {
        self.is_tracing.store(false, Relaxed);
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.cases)
    }
}

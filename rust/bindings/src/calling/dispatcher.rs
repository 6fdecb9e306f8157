//! The callable that `jit` returns, as far as a call that has been seen before needs it.
//!
//! The Python subclass supplies the rest: `_trace` for a new kind of call, and `_refuse` for one
//! that cannot be compiled. Unless it is strict, it searches and traces only as far as its
//! [`Account`] allows. A call that no plan takes runs as Python, split if the function has been.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi, intern};

use super::Call;
use super::account::Account;
use super::specialization::{Outcome, Specialization, count};
use super::splits::{Site, unless_too_deep};
use super::vectorcall::Entry;
use crate::Object;
use crate::invoke::{self, Invoke, check_stack};

#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Dispatcher {
    #[pyo3(get, name = "_function")]
    function: Py<PyAny>,
    #[pyo3(get, name = "_specializations")]
    specializations: Py<PyList>,
    #[pyo3(get, name = "_strict")]
    strict: bool,
    #[pyo3(get, name = "_budget")]
    account: Py<Account>,
    /// The position of the specialization that served the last call, which is tried first.
    last: AtomicUsize,
    is_tracing: AtomicBool,
    /// The way into the function's split form.
    split: OnceLock<Py<Site>>,
    /// Whether a trace of the present call has raised, so that the function is expected to.
    expects_error: AtomicBool,
    abandoned_in_a_row: AtomicU64,
    unguarded_calls: AtomicU64,
    eager_calls: AtomicU64,
    split_calls: AtomicU64,
    entry: Entry,
}

/// The specialization that knows a call, and what it made of it.
type Known<'py> = Option<(Bound<'py, Specialization>, Outcome<'py>)>;

impl Dispatcher {
    pub(super) fn dispatch<'py>(
        this: &Bound<'py, Self>,
        args: &[Object<'py>],
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let dispatcher = this.get();
        let call = Call { function: dispatcher.function.bind(this.py()), args, kwargs };
        // SAFETY: this may be called at any time.
        let is_shutting_down = unsafe { ffi::Py_IsInitialized() } == 0;
        // The modules that plans and traces rely on may have been emptied by then.
        if (dispatcher.strict || !is_shutting_down)
            && !dispatcher.skips_guards()
            && let Some(result) = Self::run_compiled(this, call)?
        {
            return Ok(result);
        }
        check_stack()?;
        let expects_error = dispatcher.expects_error.load(Relaxed);
        dispatcher.expects_error.store(false, Relaxed);
        let (result, is_split) = match dispatcher.split.get() {
            Some(site) if !is_shutting_down => Site::call(site.bind(this.py()), call),
            _ => (invoke::call(call.function, args, kwargs), false),
        };
        count(if is_split { &dispatcher.split_calls } else { &dispatcher.eager_calls });
        if expects_error && result.is_ok() {
            unless_too_deep(
                this.py(),
                this.invoke_method(intern!(this.py(), "_did_not_raise"), ()),
            )?;
        }
        result
    }

    /// Whether to go straight to the split form, which is right for any call. If nothing but failed
    /// traces has been found for long, their guards are only sampled.
    fn skips_guards(&self) -> bool {
        const LONG: u64 = 64;
        const SAMPLED: u64 = 16;
        let streak = self.abandoned_in_a_row.load(Relaxed);
        if streak < LONG || self.split.get().is_none() || streak.is_multiple_of(SAMPLED) {
            return false;
        }
        count(&self.abandoned_in_a_row);
        count(&self.unguarded_calls);
        true
    }

    pub(super) fn account(&self) -> &Account {
        self.account.get()
    }

    pub(super) fn is_tracing(&self) -> bool {
        self.is_tracing.load(Relaxed)
    }

    /// The result, if a plan gives it. Its large frame is gone before the function runs as Python.
    #[inline(never)]
    pub(super) fn run_compiled<'py>(
        this: &Bound<'py, Self>,
        call: Call<'_, 'py>,
    ) -> PyResult<Option<Object<'py>>> {
        let (dispatcher, mut wasted) = (this.get(), 0);
        let mut known = None;
        if let Some(specialization) =
            dispatcher.specialization(this.py(), dispatcher.last.load(Relaxed))
            && specialization.get().is_compiled()
        {
            match Specialization::attempt(&specialization, call, dispatcher.strict)? {
                Outcome::Done(result) => {
                    dispatcher.account.get().earn(specialization.get().income);
                    return Ok(Some(result));
                }
                Outcome::Miss(cost) => wasted = cost,
                outcome => known = Some((specialization, outcome)),
            }
        }
        Self::look_further(this, call, known, wasted)
    }

    /// Goes on from a call that the last plan to run has not taken. `wasted` is what trying it cost.
    #[inline(never)]
    fn look_further<'py>(
        this: &Bound<'py, Self>,
        call: Call<'_, 'py>,
        mut known: Known<'py>,
        mut wasted: i64,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, dispatcher) = (this.py(), this.get());
        let account = dispatcher.account.get();
        let positional = || PyTuple::new(py, call.args);
        let keywords = || call.kwargs.cloned().unwrap_or_else(|| PyDict::new(py));
        let is_searched = known.is_none() && (dispatcher.strict || account.can_search());
        if is_searched {
            known = dispatcher.search(call, usize::from(wasted > 0), &mut wasted)?;
        }
        let income = known.as_ref().map_or_else(
            || account.income_of(call),
            |(specialization, _)| specialization.get().income,
        );
        account.earn(income);
        account.note_search(wasted, income);
        if is_searched
            && known.is_none()
            && dispatcher.is_tracing.load(Relaxed)
            && (dispatcher.strict || account.can_trace())
        {
            check_stack()?;
            match this
                .invoke_method(intern!(py, "_trace"), (call.function, positional()?, keywords()))
            {
                // The function itself needs fewer frames than the tracer does.
                Err(error)
                    if !dispatcher.strict && error.is_instance_of::<PyRecursionError>(py) => {}
                traced => known = traced.and_then(|_| dispatcher.search(call, 0, &mut wasted))?,
            }
        }
        match known {
            Some((_, Outcome::Abandoned(_))) => count(&dispatcher.abandoned_in_a_row),
            _ => dispatcher.abandoned_in_a_row.store(0, Relaxed),
        }
        let (specialization, refusal) = match known {
            Some((_, Outcome::Done(result))) => return Ok(Some(result)),
            Some((_, Outcome::Resumed(result))) => {
                count(&dispatcher.split_calls);
                return Ok(Some(result));
            }
            Some((specialization, Outcome::Refused(reason, raises))) => {
                (Some(specialization), Some((reason, raises)))
            }
            known => (known.map(|(specialization, _)| specialization), None),
        };
        if dispatcher.strict || refusal.is_some() {
            this.invoke_method(
                intern!(py, "_refuse"),
                (specialization, refusal, positional()?, keywords()),
            )?;
        }
        Ok(None)
    }

    fn specialization<'py>(
        &self,
        py: Python<'py>,
        position: usize,
    ) -> Option<Bound<'py, Specialization>> {
        let specializations = self.specializations.bind(py);
        (position < specializations.len())
            .then(|| specializations.get_item(position).ok()?.cast_into().ok())?
    }

    /// Tries the specializations in turn, from the last one that served and leaving out the first `skipped`.
    fn search<'py>(
        &self,
        call: Call<'_, 'py>,
        skipped: usize,
        wasted: &mut i64,
    ) -> PyResult<Known<'py>> {
        let py = call.function.py();
        let (count, last) = (self.specializations.bind(py).len(), self.last.load(Relaxed));
        for position in (last..count).chain(0..last).skip(skipped) {
            let Some(specialization) = self.specialization(py, position) else { break };
            let outcome = Specialization::attempt(&specialization, call, self.strict)?;
            if let Outcome::Miss(cost) | Outcome::Abandoned(cost) = outcome {
                *wasted += cost;
            }
            if !matches!(outcome, Outcome::Miss(_)) {
                self.last.store(position, Relaxed);
                return Ok(Some((specialization, outcome)));
            }
        }
        Ok(None)
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(py: Python<'_>, function: Py<PyAny>, strict: bool, account: Py<Account>) -> Self {
        let (specializations, is_tracing) = (PyList::empty(py).unbind(), AtomicBool::new(true));
        Self {
            function,
            specializations,
            strict,
            account,
            last: AtomicUsize::new(0),
            is_tracing,
            split: OnceLock::new(),
            expects_error: AtomicBool::new(false),
            abandoned_in_a_row: AtomicU64::new(0),
            unguarded_calls: AtomicU64::new(0),
            eager_calls: AtomicU64::new(0),
            split_calls: AtomicU64::new(0),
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

    #[getter]
    fn _split_calls(&self) -> u64 {
        self.split_calls.load(Relaxed)
    }

    #[getter]
    fn _unguarded_calls(&self) -> u64 {
        self.unguarded_calls.load(Relaxed)
    }

    #[getter]
    fn _site(&self) -> Option<&Py<Site>> {
        self.split.get()
    }

    fn _split_at(&self, site: Py<Site>) {
        // Another thread may have been first.
        let _ = self.split.set(site);
    }

    fn _expect_error(&self) {
        self.expects_error.store(true, Relaxed);
    }

    fn _add_specialization(
        &self,
        specialization: &Bound<'_, Specialization>,
        position: usize,
    ) -> PyResult<bool> {
        let specializations = self.specializations.bind(specialization.py());
        if specializations.len() != position {
            return Ok(false);
        }
        specializations.append(specialization).map(|()| true)
    }

    fn _stop_tracing(&self) {
        self.is_tracing.store(false, Relaxed);
    }

    fn _resume_tracing(&self) {
        self.is_tracing.store(true, Relaxed);
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(&self.account)?;
        visit.call(self.split.get())?;
        visit.call(&self.specializations)
    }
}

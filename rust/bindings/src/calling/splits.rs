//! What the code of a split function calls as it runs: a [`Site`] for each run of statements, loop
//! or call, and the [`Splitter`] that they share.
//!
//! Each site keeps a credit of what plans have saved through it, less what it has cost. When that
//! runs out it asks to be switched off, so no site slows its function down for long. Amounts are
//! nanoseconds as estimated from counts. The Python subclasses decide all else.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::Call;
use super::account::{Account, add};
use super::callees;
use super::dispatcher::Dispatcher;
use super::specialization::count;
use crate::Object;
use crate::invoke::{self, Invoke};

/// What it costs to try a run in vain.
const ATTEMPT: i64 = 250;
/// What it costs to look for the split form of a callee.
const CALL: i64 = 100;
/// What it costs to go through a loop's sites, even if they are all off.
const TURN: i64 = 80;
const FIRST_CREDIT: i64 = 64 * ATTEMPT;
const MOST_CREDIT: i64 = 64 * FIRST_CREDIT;
/// Sites that are off get another chance after this many calls, and each time that doubles.
const FIRST_REVIVAL: u64 = 256;
/// The mark of a site that is not being measured.
const NO_MARK: i64 = i64::MIN;

thread_local! {
    /// Whether the innermost split call on this thread has run a plan.
    static HAS_RUN_A_PLAN: Cell<bool> = const { Cell::new(false) };
}

/// `None` in place of a `RecursionError`. The function itself needs fewer frames than we do.
pub(super) fn unless_too_deep<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<Option<T>> {
    match result {
        Err(error) if error.is_instance_of::<PyRecursionError>(py) => Ok(None),
        result => result.map(Some),
    }
}

/// The split forms of one compiled function and of the functions that it calls.
#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Splitter {
    /// By the id of a function's code: its new code and closure and what those add to a call, or
    /// `None` if it is to be left alone.
    #[pyo3(get, name = "_forms")]
    forms: Py<PyDict>,
    account: Py<Account>,
    /// What plans have saved so far.
    saved: AtomicI64,
    calls: AtomicU64,
}

impl Splitter {
    /// The split form of `callee`, if it has one.
    fn resolve<'py>(
        this: &Bound<'py, Self>,
        callee: &Object<'py>,
    ) -> PyResult<Option<Object<'py>>> {
        let py = this.py();
        callees::with_function(callee, &|function, code| {
            let form = match this.get().forms.bind(py).get_item(code.as_ptr().addr())? {
                None => {
                    unless_too_deep(py, this.invoke_method(intern!(py, "_split"), (function,)))?
                }
                known => known,
            };
            let Some(form) = form.filter(|form| !form.is_none()) else { return Ok(None) };
            let (code, cells, cost): (Object<'_>, Bound<'_, PyTuple>, i64) = form.extract()?;
            add(&this.get().saved, -cost);
            callees::rebuilt(function, &code, cells).map(Some)
        })
    }
}

#[pymethods]
impl Splitter {
    #[new]
    fn new(py: Python<'_>, account: Py<Account>) -> Self {
        let forms = PyDict::new(py).unbind();
        Self { forms, account, saved: AtomicI64::new(0), calls: AtomicU64::new(0) }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.account)?;
        visit.call(&self.forms)
    }
}

/// The outlined code of a run, and the dispatcher that holds its plans.
type Segment = (Py<PyAny>, Py<Dispatcher>);

#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Site {
    #[pyo3(get, name = "_splitter")]
    splitter: Py<Splitter>,
    segment: OnceLock<Segment>,
    credit: AtomicI64,
    /// What plans had saved when the present turn or call began.
    mark: AtomicI64,
}

impl Site {
    fn settle(this: &Bound<'_, Self>, change: i64) -> PyResult<()> {
        let credit = &this.get().credit;
        credit.store(credit.load(Relaxed).saturating_add(change).min(MOST_CREDIT), Relaxed);
        if credit.load(Relaxed) < 0 {
            // The sites around this one should not pay for a cost that is now over.
            add(&this.get().splitter.get().saved, FIRST_CREDIT);
            unless_too_deep(this.py(), this.invoke_method(intern!(this.py(), "_stop"), ()))?;
        }
        Ok(())
    }

    fn saved(&self) -> i64 {
        self.splitter.get().saved.load(Relaxed)
    }

    /// Credits what has been saved since the mark, less `cost`, and sets the next mark.
    fn settle_mark(this: &Bound<'_, Self>, next: i64, cost: i64) -> PyResult<()> {
        let (site, mark) = (this.get(), this.get().mark.load(Relaxed));
        site.mark.store(next, Relaxed);
        Self::settle(
            this,
            if mark == NO_MARK { 0 } else { site.saved().saturating_sub(mark) } - cost,
        )
    }

    /// Makes a call of the compiled function itself, and says whether a plan had a part in it.
    pub(super) fn call<'py>(
        this: &Bound<'py, Self>,
        call: Call<'_, 'py>,
    ) -> (PyResult<Object<'py>>, bool) {
        let outer = HAS_RUN_A_PLAN.replace(false);
        let result = Self::call_split(this, call);
        (result, HAS_RUN_A_PLAN.replace(outer))
    }

    fn call_split<'py>(this: &Bound<'py, Self>, call: Call<'_, 'py>) -> PyResult<Object<'py>> {
        let (py, site) = (this.py(), this.get());
        let splitter = site.splitter.bind(py);
        count(&splitter.get().calls);
        let calls = splitter.get().calls.load(Relaxed);
        if calls >= FIRST_REVIVAL && calls.is_power_of_two() {
            unless_too_deep(py, splitter.invoke_method(intern!(py, "_revive"), ()))?;
        }
        let (is_on, before) = (site.credit.load(Relaxed) >= 0, site.saved());
        let Some(form) =
            is_on.then(|| Splitter::resolve(splitter, call.function)).transpose()?.flatten()
        else {
            return invoke::call(call.function, call.args, call.kwargs);
        };
        let result = invoke::call(&form, call.args, call.kwargs)?;
        Self::settle(this, site.saved() - before).map(|()| result)
    }

    fn segment<'a>(this: &'a Bound<'_, Self>) -> PyResult<Option<&'a Segment>> {
        let segment = &this.get().segment;
        if segment.get().is_none()
            && let Some(opened) =
                unless_too_deep(this.py(), this.invoke_method(intern!(this.py(), "_open"), ()))?
        {
            // Another thread may have been first.
            let _ = segment.set(opened.extract()?);
        }
        Ok(segment.get())
    }
}

#[pymethods]
impl Site {
    #[new]
    fn new(splitter: Py<Splitter>) -> Self {
        let (credit, mark) = (AtomicI64::new(FIRST_CREDIT), AtomicI64::new(NO_MARK));
        Self { splitter, segment: OnceLock::new(), credit, mark }
    }

    #[pyo3(signature = (function, /, *inputs))]
    fn run<'py>(
        this: &Bound<'py, Self>,
        function: &Object<'py>,
        inputs: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Object<'py>>> {
        let py = this.py();
        let Some((code, dispatcher)) = Self::segment(this)? else {
            return Self::settle(this, -MOST_CREDIT).map(|()| None);
        };
        // The function is new, and has the caller's globals and cells. Guards read them through it.
        function.setattr(intern!(py, "__code__"), code)?;
        let call = Call { function, args: inputs.as_slice(), kwargs: None };
        let outputs = Dispatcher::run_compiled(dispatcher.bind(py), call);
        if let Ok(None) = outputs {
            let cost = if dispatcher.get().is_tracing() { ATTEMPT } else { MOST_CREDIT + 1 };
            return Self::settle(this, -cost).map(|()| None);
        }
        HAS_RUN_A_PLAN.set(true);
        // A run of one small operation saves less than its plan costs, so this may be negative.
        let saving = dispatcher.get().account().income_of(call).min(MOST_CREDIT);
        let splitter = this.get().splitter.get();
        add(&splitter.saved, saving);
        splitter.account.get().earn(saving.max(0) / 4);
        Self::settle(this, saving)?;
        outputs
    }

    fn turn(this: &Bound<'_, Self>) -> PyResult<()> {
        Self::settle_mark(this, this.get().saved(), TURN)
    }

    fn enter<'py>(&self, callee: Object<'py>) -> PyResult<Object<'py>> {
        if self.mark.load(Relaxed) == NO_MARK {
            self.mark.store(self.saved(), Relaxed);
        }
        Ok(Splitter::resolve(self.splitter.bind(callee.py()), &callee)?.unwrap_or(callee))
    }

    fn leave(this: &Bound<'_, Self>) -> PyResult<()> {
        Self::settle_mark(this, NO_MARK, CALL)
    }

    fn _miss(this: &Bound<'_, Self>) -> PyResult<()> {
        Self::settle(this, -4 * ATTEMPT)
    }

    fn _renew(&self) {
        self.credit.fetch_max(FIRST_CREDIT, Relaxed);
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.segment.get().map(|(_, dispatcher)| dispatcher))?;
        visit.call(&self.splitter)
    }
}

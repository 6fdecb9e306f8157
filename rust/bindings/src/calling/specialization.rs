//! What one trace has left: which calls are like the traced one, and what to do for them.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use anyshape_graph::{Graph, Op, Origin};
use anyshape_runtime::{
    Argument, ArgumentSpec, CompileError, GraphExecutor, Host, Mismatch, Results, RunError, Scalars,
};
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::Call;
use super::reads::{self, Found, GuardStep};
use super::results::{self, Objects, Part};
use crate::Object;
use crate::host::{
    Array, Functions, NumPy, NumPyLoops, caller_warnings, kernels, scipy_reports_errors,
};
use crate::invoke::Invoke;
use crate::tracing::{PyIr, Size};

const WARNING_IS_AN_ERROR: &str = "a warning is an error, and an argument is written";

#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Specialization {
    steps: Vec<GuardStep>,
    course: Course,
    functions: Functions,
    runs_scipys_loops: bool,
    /// If the plan has effects or exits, after which a call cannot be run again: how many objects
    /// those make. The first is the function that finishes the call after an exit.
    made: Option<usize>,
    /// Whether it writes to the caller's arrays or objects, and a step of its own may warn.
    warns_and_writes: bool,
    /// What each call that it knows adds to the budget.
    pub(super) income: i64,
    calls: AtomicU64,
    /// How many calls Python has finished after a side exit, and the guard of the last one.
    exits: AtomicU64,
    last_exit: Mutex<Option<Origin>>,
}

enum Course {
    Compiled(GraphExecutor, Vec<Part>),
    /// The trace was abandoned, and the graph is only its guards.
    Abandoned(Arc<Graph>, ArgumentSpec),
}

pub(super) enum Outcome<'py> {
    Done(Object<'py>),
    /// The plan has taken a side exit, and Python has finished the call with this result.
    Resumed(Object<'py>),
    /// The call is not like the traced one. Finding that out took about so many nanoseconds.
    Miss(i64),
    /// It is, and so would be abandoned too.
    Abandoned(i64),
    /// It is, but only NumPy can run it, for this reason. The flag says that NumPy will raise.
    Refused(String, bool),
}

/// Adds one. The GIL orders the threads, so there is no need for a locked instruction.
pub(super) fn count(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

impl Specialization {
    fn graph_and_spec(&self) -> (&Arc<Graph>, &ArgumentSpec) {
        match &self.course {
            Course::Compiled(executor, _) => (executor.graph(), executor.spec()),
            Course::Abandoned(graph, spec) => (graph, spec),
        }
    }

    /// Roughly how many nanoseconds the reads and the graph's own guards take together.
    fn cost_of_all_guards(&self, found: &Found<'_>) -> i64 {
        let (graph, _) = self.graph_and_spec();
        found.cost() + 6 * (graph.prologue.len() + graph.premises.len()) as i64
    }

    pub(super) fn is_compiled(&self) -> bool {
        matches!(self.course, Course::Compiled(..))
    }

    #[inline]
    pub(super) fn attempt<'py>(
        this: &Bound<'py, Self>,
        call: Call<'_, 'py>,
        is_strict: bool,
    ) -> PyResult<Outcome<'py>> {
        let (py, specialization, mut found) = (this.py(), this.get(), Found::default());
        if reads::replay(&specialization.steps, call, &mut found)?.is_some() {
            return Ok(Outcome::Miss(found.cost()));
        }
        let admits =
            |spec: &ArgumentSpec| spec.admit(&found.inputs, &mut Scalars::default()).is_ok();
        let (executor, parts) = match &specialization.course {
            Course::Compiled(executor, parts) => (executor, parts),
            Course::Abandoned(_, spec) if admits(spec) => {
                count(&specialization.calls);
                return Ok(Outcome::Abandoned(this.get().cost_of_all_guards(&found)));
            }
            Course::Abandoned(..) => {
                return Ok(Outcome::Miss(this.get().cost_of_all_guards(&found)));
            }
        };
        let Some(warnings) = caller_warnings(py)? else {
            return Ok(Outcome::Refused(
                "`np.errstate` asks for more than a warning".into(),
                false,
            ));
        };
        if specialization.runs_scipys_loops && scipy_reports_errors(py)? {
            let reason = "`scipy.special.errstate` asks for warnings or errors";
            return Ok(Outcome::Refused(reason.into(), false));
        }
        let fetched = specialization.made.map(|made| found.listed(py, made)).transpose()?;
        let host = NumPy {
            reporter: this.as_any(),
            functions: &specialization.functions,
            fetched: fetched.as_ref(),
            has_warning_raised: Cell::new(false),
            thread: Cell::default(),
            loans: Default::default(),
        };
        // Fused work finds a warning late, when the writes around it are no longer in order.
        if fetched.is_some()
            && specialization.warns_and_writes
            && !is_strict
            && host.warnings_may_raise()
        {
            return Ok(Outcome::Refused(WARNING_IS_AN_ERROR.into(), false));
        }
        let mut outputs = Results::new();
        let mut ran = executor.run_into(&host, &found.inputs, warnings, &mut outputs);
        if host.has_warning_raised.get()
            && specialization.warns_and_writes
            && fetched.is_none()
            && host.warnings_may_raise()
        {
            // Nothing has been stored yet, and the runtime has restored any array.
            ran = Err(RunError::Undone);
        }
        if let (Err(RunError::Exited(origin)), Some(fetched)) = (&ran, &fetched) {
            return Self::resume(this, fetched, origin);
        }
        if !matches!(ran, Err(RunError::Mismatch(_) | RunError::TooBig | RunError::Undone)) {
            count(&specialization.calls);
        }
        let objects = fetched.as_ref().map_or(Objects::Slots(&found.slots), Objects::Listed);
        match ran {
            Ok(()) => results::assemble(py, parts, &outputs, objects).map(Outcome::Done),
            Err(error) => Self::failure(this, error, &found),
        }
    }

    /// Has Python finish a call from the guard at `origin`. To raise is no failure of the plan's.
    #[cold]
    fn resume<'py>(
        this: &Bound<'py, Self>,
        fetched: &Bound<'py, PyList>,
        origin: &Origin,
    ) -> PyResult<Outcome<'py>> {
        let Self { calls, exits, last_exit, .. } = this.get();
        // A graph from a file or from text has no Python to go on with.
        let result = fetched.as_any().get_item(-1).and_then(|rest| match rest.is_none() {
            true => this.invoke_method("stop", (origin.place(),)),
            false => rest.invoke(()),
        });
        let result = result.inspect_err(|_| count(calls))?;
        count(exits);
        *last_exit.lock().unwrap_or_else(PoisonError::into_inner) = Some(origin.clone());
        Ok(Outcome::Resumed(result))
    }

    #[cold]
    fn failure<'py>(
        this: &Bound<'py, Self>,
        error: RunError<PyErr>,
        found: &Found<'py>,
    ) -> PyResult<Outcome<'py>> {
        let array = |input: usize| found.inputs[input].array().map(|array| array.as_any().as_ptr());
        let (graph, spec) = this.get().graph_and_spec();
        match error {
            // One array under two names is traced as one.
            RunError::Mismatch(Mismatch::Overlap(a, b)) if a != b && array(a) == array(b) => {
                Ok(Outcome::Miss(this.get().cost_of_all_guards(found)))
            }
            RunError::Mismatch(mismatch @ (Mismatch::Overlap(..) | Mismatch::ReadOnly(_))) => {
                let (reason, _) = spec.describe(graph, mismatch, &Scalars::default());
                Ok(Outcome::Refused(reason, matches!(mismatch, Mismatch::ReadOnly(_))))
            }
            RunError::Mismatch(_) => Ok(Outcome::Miss(this.get().cost_of_all_guards(found))),
            RunError::TooBig => {
                Ok(Outcome::Refused("a size or an int does not fit in 64 bits".into(), true))
            }
            RunError::OutOfMemory(bytes) => Err(PyMemoryError::new_err(format!(
                "cannot allocate {bytes} bytes for a temporary array"
            ))),
            RunError::BadIndex { index, axis, size, origin } => {
                let words =
                    format!("index {index} is out of bounds for axis {axis} with size {size}");
                let place = origin.place();
                let error =
                    this.invoke_method("raised_at", (PyIndexError::new_err(words), place))?;
                Err(PyErr::from_value(error))
            }
            RunError::Undone => Ok(Outcome::Refused(WARNING_IS_AN_ERROR.into(), true)),
            RunError::OutOfBounds(origin) => Err(PyRuntimeError::new_err(format!(
                "the graph reaches outside an array at {origin}. If it is as it was traced, \
                 anyshape has a bug"
            ))),
            RunError::Exited(_) => unreachable!("a plan that can exit has a list of objects"),
            RunError::Misdeclared(name) => Err(PyRuntimeError::new_err(format!(
                "{name} returned other types than anyshape expects"
            ))),
            RunError::Host(error) => Err(error),
        }
    }

    /// Checks every guard. Fails with the position of a step, or with the words and the line of a
    /// guard of the graph's.
    fn admit<'py>(
        &self,
        call: Call<'_, 'py>,
    ) -> PyResult<Result<(Found<'py>, Scalars), Object<'py>>> {
        let (py, mut found, mut scalars) =
            (call.function.py(), Found::default(), Scalars::default());
        if let Some(position) = reads::replay(&self.steps, call, &mut found)? {
            let subject = found.slots.get(self.steps[position].slot).cloned().flatten();
            return (position, subject).into_bound_py_any(py).map(Err);
        }
        let admitted = match &self.course {
            Course::Compiled(executor, _) => executor.admit(&found.inputs, &mut scalars),
            Course::Abandoned(_, spec) => spec.admit(&found.inputs, &mut scalars),
        };
        let Err(mismatch) = admitted else { return Ok(Ok((found, scalars))) };
        let (graph, spec) = self.graph_and_spec();
        let (words, origin) = spec.describe(graph, mismatch, &scalars);
        (words, origin.map(Origin::place)).into_bound_py_any(py).map(Err)
    }
}

#[pymethods]
impl Specialization {
    #[new]
    fn new(
        py: Python<'_>,
        ir: &PyIr,
        steps: Vec<GuardStep>,
        parts: Option<Vec<Part>>,
        income: i64,
        writes: bool,
        made: usize,
    ) -> PyResult<Self> {
        let graph = ir.0.clone();
        let has = |is_wanted: fn(&Op) -> bool| {
            graph.with_bodies().iter().any(|each| each.nodes.iter().any(|(_, n)| is_wanted(&n.op)))
        };
        let runs_scipys_loops = has(|op| matches!(op, Op::Map(f) if f.module() == "scipy.special"));
        let made = has(|op| op.is_effect_call() || op.is_control()).then_some(made);
        let course = match parts {
            Some(parts) => {
                NumPyLoops::lend(py, |loops| GraphExecutor::new(graph, kernels(), loops))?
                    .map(|executor| Course::Compiled(executor, parts))
            }
            None => ArgumentSpec::new(&graph).map(|spec| Course::Abandoned(graph, spec)),
        };
        let course =
            course.map_err(|error: CompileError| PyValueError::new_err(error.to_string()))?;
        let functions = ir.1.clone_ref(py);
        let warns_and_writes = writes
            && matches!(&course, Course::Compiled(executor, _) if executor.plan().can_warn());
        Ok(Self {
            steps,
            course,
            functions,
            runs_scipys_loops,
            made,
            warns_and_writes,
            income,
            calls: AtomicU64::new(0),
            exits: AtomicU64::new(0),
            last_exit: Mutex::default(),
        })
    }

    #[getter]
    fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    #[getter]
    fn exits(&self) -> u64 {
        self.exits.load(Relaxed)
    }

    #[getter]
    fn last_exit(&self) -> Option<(String, u32, String)> {
        let origin = self.last_exit.lock().unwrap_or_else(PoisonError::into_inner);
        origin
            .as_ref()
            .map(Origin::place)
            .map(|(file, line, name)| (file.into(), line, name.into()))
    }

    fn optimized(&self, py: Python<'_>) -> Option<PyIr> {
        let Course::Compiled(executor, _) = &self.course else { return None };
        Some(PyIr(executor.plan().graph().clone(), self.functions.clone_ref(py)))
    }

    fn programs(&self) -> Vec<String> {
        let Course::Compiled(executor, _) = &self.course else { return Vec::new() };
        executor.plan().describe()
    }

    fn scheduled(&self) -> (u64, u64) {
        let Course::Compiled(executor, _) = &self.course else { return (0, 0) };
        executor.plan().scheduled()
    }

    fn inputs<'py>(
        &self,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Vec<Object<'py>>>> {
        let object = |input: &Argument<Array<'py>>| match input {
            Argument::Array(array) => Ok(array.as_any().clone()),
            Argument::Int(value) => value.into_bound_py_any(function.py()),
            Argument::Float(value) => value.into_bound_py_any(function.py()),
        };
        let admitted = self.admit(Call::new(function, args, kwargs))?.ok();
        admitted.map(|(found, _)| found.inputs.iter().map(object).collect()).transpose()
    }

    fn mismatch<'py>(
        &self,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Object<'py>>> {
        Ok(self.admit(Call::new(function, args, kwargs))?.err())
    }

    fn run<'py>(
        this: &Bound<'py, Self>,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Option<(Object<'py>,)>> {
        Ok(match Self::attempt(this, Call::new(function, args, kwargs), true)? {
            Outcome::Done(result) | Outcome::Resumed(result) => Some((result,)),
            Outcome::Miss(_) | Outcome::Abandoned(_) | Outcome::Refused(..) => None,
        })
    }

    fn interpret<'py>(
        &self,
        interpreter: &Object<'py>,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Option<(Object<'py>,)>> {
        let admitted = self.admit(Call::new(function, args, kwargs))?;
        let (Course::Compiled(executor, parts), Ok((found, scalars))) = (&self.course, admitted)
        else {
            return Ok(None);
        };
        let arrays: Vec<_> =
            found.inputs.iter().map(|input| input.array().map(Array::as_any)).collect();
        let symbols = executor
            .spec()
            .symbol_values(&scalars)
            .map(|(symbol, value)| (Size(symbol.clone().into()), value));
        let (symbols, fetched) =
            (symbols.collect::<Vec<_>>(), found.listed(function.py(), self.made.unwrap_or(0))?);
        let outputs = interpreter.invoke((arrays, symbols, scalars.floats.to_vec(), &fetched))?;
        if outputs.is_none() {
            return Ok(Some((fetched.as_any().get_item(-1)?.invoke(())?,)));
        }
        let outputs: Option<Vec<_>> = outputs
            .extract::<Vec<Object<'py>>>()?
            .iter()
            .map(|x| Array::new(x).map(Argument::Array))
            .collect();
        let outputs = outputs
            .ok_or_else(|| PyTypeError::new_err("the interpreter must return plain arrays"))?;
        Ok(Some((results::assemble(function.py(), parts, &outputs, Objects::Listed(&fetched))?,)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        reads::traverse(&self.steps, &visit)?;
        self.functions.traverse(&visit)?;
        match &self.course {
            Course::Compiled(_, parts) => results::traverse(parts, &visit),
            Course::Abandoned(..) => Ok(()),
        }
    }
}

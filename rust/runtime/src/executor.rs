//! A graph, the calls that it is right for, and the plan that runs them.

use std::sync::Arc;

use anyshape_graph::{Graph, Origin, VerifyError, passes, verify};
use anyshape_kernels::Kernels;
use anyshape_kernels::fp::Flags;
use anyshape_types::Symbol;

use crate::control::is_all_elements;
use crate::schedule::ScheduleError;
use crate::{
    Argument, ArgumentSpec, ControlPlan, ExecutionPlan, Host, HostArray, Loops, Mismatch, Outputs,
    Results, Scalars,
};

/// Why a graph has no plan.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// It breaks a rule of the IR.
    #[error(transparent)]
    Invalid(#[from] VerifyError),
    /// An array input has no dtype or no rank, or two inputs define one symbol.
    #[error("each input needs a dtype, a rank and symbols of its own")]
    Untyped,
    /// No input gives the value of this symbol.
    #[error("no input has a size that is `{0}` alone, so a call cannot tell its value")]
    Undefined(Symbol),
    /// Neither we nor the host have a loop for this node.
    #[error("there is no loop for {0}")]
    NoLoop(String),
}

/// Why a call gave no results.
#[derive(Debug)]
pub enum RunError<E> {
    /// The graph is not right for these arguments. Nothing has happened.
    Mismatch(Mismatch),
    /// A size is beyond the range of addresses. Nothing has happened.
    TooBig,
    /// The allocator refused this many bytes.
    OutOfMemory(usize),
    /// An array of indices holds one that is out of bounds.
    BadIndex {
        /// That index.
        index: i64,
        /// The axis that it is for.
        axis: usize,
        /// The size of that axis.
        size: usize,
        /// The user's line.
        origin: Origin,
    },
    /// The node from this line reaches outside an array, so the graph was built wrongly. The step
    /// has not run.
    OutOfBounds(Origin),
    /// A warning was raised as an error, and the writes to arguments have been taken back. Only a
    /// run of one operation at a time can tell which of them come before it.
    Undone,
    /// The guard from this line has failed, and its snapshot has left the rest of the call to the
    /// host.
    Exited(Origin),
    /// The host call of this name returned other types than it declared.
    Misdeclared(String),
    /// The host raised.
    Host(E),
}

/// Runs one graph at any sizes and strides that its guards allow.
pub struct GraphExecutor {
    graph: Arc<Graph>,
    spec: ArgumentSpec,
    plan: Plan,
}

/// How one graph runs, at any sizes and strides.
pub enum Plan {
    /// For a graph with work on whole arrays, and no control flow.
    Flat(Box<ExecutionPlan>),
    /// For any other.
    Control(Box<ControlPlan>),
}

impl Plan {
    /// The graph after optimisation.
    pub fn graph(&self) -> &Arc<Graph> {
        match self {
            Self::Flat(plan) => plan.graph(),
            Self::Control(plan) => &plan.graph,
        }
    }

    /// Whether a step of its own, as opposed to a host call, may give a warning.
    pub fn can_warn(&self) -> bool {
        match self {
            Self::Flat(plan) => plan.can_warn(),
            Self::Control(plan) => plan.can_warn(),
        }
    }

    /// How many schedules, and how many loop nests, its calls have needed.
    pub fn scheduled(&self) -> (u64, u64) {
        match self {
            Self::Flat(plan) => (plan.made().schedules(), plan.made().nests()),
            Self::Control(plan) => plan.scheduled(),
        }
    }

    /// The steps, one to a line, of each way of fusing that calls have needed, the newest first.
    pub fn describe(&self) -> Vec<String> {
        match self {
            Self::Flat(plan) => plan.describe(),
            Self::Control(plan) => vec![plan.describe()],
        }
    }
}

impl GraphExecutor {
    /// Optimises `graph`, and finds a loop for each of its nodes among `kernels` and `loops`.
    pub fn new(
        graph: Arc<Graph>,
        kernels: Kernels,
        loops: &dyn Loops,
    ) -> Result<Self, CompileError> {
        let needs_registers = |graph: &Graph| graph.has_control_flow() || is_all_elements(graph);
        Self::with_plan(graph, (kernels, loops), needs_registers)
    }

    /// The same for a flat graph that [`run_flat`](Self::run_flat) is to run.
    pub(crate) fn flat(
        graph: Arc<Graph>,
        kernels: Kernels,
        loops: &dyn Loops,
    ) -> Result<Self, CompileError> {
        Self::with_plan(graph, (kernels, loops), |_| false)
    }

    fn with_plan(
        graph: Arc<Graph>,
        (kernels, loops): (Kernels, &dyn Loops),
        needs_registers: fn(&Graph) -> bool,
    ) -> Result<Self, CompileError> {
        verify(&graph)?;
        let spec = ArgumentSpec::new(&graph)?;
        let optimized = passes::optimize(Graph::clone(&graph));
        let symbols = spec.symbols.clone();
        let plan = match needs_registers(&optimized) {
            true => Plan::Control(ControlPlan::new(optimized, symbols, kernels, loops)?.into()),
            false => Plan::Flat(ExecutionPlan::new(optimized, symbols, kernels, loops)?.into()),
        };
        Ok(Self { graph, spec, plan })
    }

    /// The graph as it was given.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// What a call must satisfy.
    pub fn spec(&self) -> &ArgumentSpec {
        &self.spec
    }

    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Checks every guard, those on strides too, and runs nothing.
    pub fn admit<A: HostArray>(
        &self,
        arguments: &[Argument<A>],
        scalars: &mut Scalars,
    ) -> Result<(), Mismatch> {
        self.spec.admit(arguments, scalars)?;
        let plan = match &self.plan {
            Plan::Flat(plan) => plan,
            Plan::Control(plan) => return plan.check_layouts(arguments, scalars),
        };
        match plan.schedule_for(arguments, scalars, &mut || false) {
            Ok(schedule) => plan.keep_schedule(schedule),
            Err(ScheduleError::Mismatch(mismatch)) => return Err(mismatch),
            Err(
                ScheduleError::TooBig | ScheduleError::OutOfBounds(_) | ScheduleError::Interrupted,
            ) => {}
        }
        Ok(())
    }

    /// Runs the plan if its guards hold. The floating-point flags in `warnings` become warnings.
    pub fn run<H: Host>(
        &self,
        host: &H,
        arguments: &[Argument<H::Array>],
        warnings: Flags,
    ) -> Result<Outputs<H::Array>, RunError<H::Error>> {
        let mut results = Results::new();
        self.run_into(host, arguments, warnings, &mut results)?;
        results.into_iter().map(|result| result.into_array(host).map_err(RunError::Host)).collect()
    }

    /// The same, but it fills the empty `results`, and makes no array for a number that it has in a register.
    pub fn run_into<H: Host>(
        &self,
        host: &H,
        arguments: &[Argument<H::Array>],
        warnings: Flags,
        results: &mut Results<H::Array>,
    ) -> Result<(), RunError<H::Error>> {
        let mut scalars = Scalars::default();
        self.spec.admit(arguments, &mut scalars).map_err(RunError::Mismatch)?;
        match &self.plan {
            Plan::Flat(plan) => plan.run(host, (arguments, &mut scalars), warnings, |array| {
                results.push(Argument::Array(array));
            }),
            Plan::Control(plan) => plan.run(host, (arguments, &scalars), warnings, results),
        }
    }

    /// The same for a graph that is known to be flat. A piece's host cannot be given to a control
    /// plan, which would wrap it in another, and so on without end.
    pub(crate) fn run_flat<H: Host>(
        &self,
        host: &H,
        arguments: &[Argument<H::Array>],
        warnings: Flags,
    ) -> Result<Outputs<H::Array>, RunError<H::Error>> {
        let Plan::Flat(plan) = &self.plan else { unreachable!("a piece is flat") };
        let mut scalars = Scalars::default();
        self.spec.admit(arguments, &mut scalars).map_err(RunError::Mismatch)?;
        let mut outputs = Outputs::new();
        plan.run(host, (arguments, &mut scalars), warnings, |array| outputs.push(array))?;
        Ok(outputs)
    }
}

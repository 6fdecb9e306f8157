//! An optimised graph with all that can be known of it before any size is.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{FloatId, Graph, InputKind, NodeId, Number, Op, PerNode};
use anyshape_kernels::Kernels;
use anyshape_kernels::fp::Flags;
use anyshape_types::{SymError, Symbol};

use crate::formula::{SizeFormula, Symbols};
use crate::program::Program;
use crate::routine::{self, Routine};
use crate::schedule::Schedule;
use crate::{CompileError, Loops};

/// The most programs, and the most idle schedules, that a plan keeps. The oldest goes first.
const KEPT: usize = 8;
/// A schedule is about as big as its graph, so a plan keeps them for only this many nodes in all.
const KEPT_NODES: usize = 100_000;

/// How one graph runs, at any sizes and strides.
pub struct ExecutionPlan {
    pub(crate) graph: Arc<Graph>,
    pub(crate) kernels: Kernels,
    pub(crate) routines: PerNode<Routine>,
    /// The spec's symbols, and then those that host calls define.
    pub(crate) symbols: Symbols,
    /// The ints that sizes or strides depend on. The others can change under one schedule.
    pub(crate) shaping_ints: Vec<usize>,
    /// Which node is each array input.
    pub(crate) inputs: Vec<(usize, NodeId)>,
    /// What becomes known at the start of each stage.
    pub(crate) arrivals: Vec<Arrivals>,
    pub(crate) notices: Vec<SizeFormula>,
    /// The flags that some node reports whatever the caller's setting.
    pub(crate) always_watched: Flags,
    programs: Mutex<Vec<Arc<Program>>>,
    #[expect(clippy::vec_box, reason = "a schedule is taken out and put back on every call")]
    idle: Mutex<Vec<Box<Schedule>>>,
}

/// What a call comes to know from its arguments, or from the host call that ended the last stage.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// The nodes of that host call's results.
    pub results: Vec<NodeId>,
    /// The nodes whose layouts can now be worked out.
    pub layouts: Vec<NodeId>,
    pub numbers: Vec<(NodeId, Source)>,
}

pub(crate) enum Source {
    Int(SizeFormula),
    Float(FloatId),
}

/// These locks are taken only while the host's is held, so a fork never finds one locked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ExecutionPlan {
    pub(crate) fn new(
        graph: Graph,
        symbols: Symbols,
        kernels: Kernels,
        loops: &dyn Loops,
    ) -> Result<Self, CompileError> {
        let warns = graph.origins.iter().fold(0, |bits, origin| bits | origin.error_state.warn);
        let mut plan = Self {
            routines: routine::choose(&graph, kernels, loops)?,
            graph: Arc::new(graph),
            kernels,
            symbols,
            shaping_ints: Vec::new(),
            inputs: Vec::new(),
            arrivals: vec![Arrivals::default()],
            notices: Vec::new(),
            always_watched: Flags::from_bits(warns),
            programs: Mutex::default(),
            idle: Mutex::default(),
        };
        plan.sort_into_stages().map_err(CompileError::Undefined)?;
        Ok(plan)
    }

    /// Finds the stage from which each node's sizes and strides are known.
    fn sort_into_stages(&mut self) -> Result<(), Symbol> {
        let graph = self.graph.clone();
        let mut symbol_stages = vec![0; self.symbols.len()];
        let mut is_shaping = vec![false; self.symbols.len()];
        let mut stages: PerNode<usize> = PerNode::default();
        for (id, node) in graph.nodes.iter() {
            if let Op::Call(_) = node.op {
                self.arrivals.push(Arrivals::default());
            }
            let newest = self.arrivals.len() - 1;
            if matches!(node.op, Op::Call(_) | Op::Result(_)) && !node.op.is_write() {
                node.dims()
                    .iter()
                    .filter_map(|dim| dim.as_symbol())
                    .for_each(|symbol| _ = self.symbols.define(symbol));
                symbol_stages.resize(self.symbols.len(), newest);
                self.arrivals[newest].results.push(id);
                stages.push(newest);
                continue;
            }
            let mut stage = node.operands.iter().map(|&operand| stages[operand]).max().unwrap_or(0);
            for symbol in node.symbols() {
                let number = self.symbols.number(&symbol).ok_or(symbol)?;
                stage = stage.max(symbol_stages[number]);
                if let Some(is_shaping) = is_shaping.get_mut(number) {
                    *is_shaping |= !matches!(node.op, Op::Number(_));
                }
            }
            stages.push(stage);
            let arrivals = &mut self.arrivals[stage];
            match &node.op {
                Op::Input(position) => self.inputs.push((*position, id)),
                Op::Number(Number::Int(value)) => {
                    arrivals.numbers.push((id, Source::Int(self.symbols.compile(value)?)))
                }
                Op::Number(Number::Float(float)) => {
                    arrivals.numbers.push((id, Source::Float(*float)))
                }
                _ => arrivals.layouts.push(id),
            }
        }
        // The sizes of the inputs that are read tell schedules apart already.
        for &(position, _) in &self.inputs {
            let InputKind::Array(ty) = &graph.inputs[position].kind else { continue };
            let symbols = ty
                .dims()
                .into_iter()
                .flatten()
                .filter_map(|dim| self.symbols.number(dim.as_symbol()?));
            symbols.for_each(|number| is_shaping[number] = false);
        }
        self.shaping_ints = (0..is_shaping.len()).filter(|&number| is_shaping[number]).collect();
        let notices =
            graph.notices.iter().map(|notice| self.symbols.compile(notice.condition.expr()));
        self.notices = notices.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The graph after optimisation.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// The program that suits these sizes.
    pub(crate) fn program(&self, sizes: &impl Evaluate) -> Result<Arc<Program>, SymError> {
        let mut programs = lock(&self.programs);
        if let Some(program) = programs.iter().find(|program| program.answers.hold_for(sizes)) {
            return Ok(program.clone());
        }
        let program = Arc::new(Program::new(&self.graph, &self.routines, sizes)?);
        programs.truncate(KEPT - 1);
        programs.insert(0, program.clone());
        Ok(program)
    }

    /// The programs that calls have needed so far, the newest first.
    pub(crate) fn programs(&self) -> Vec<Arc<Program>> {
        lock(&self.programs).clone()
    }

    /// Takes the idle schedule for `key`, or else one to make over. A call has it to itself.
    pub(crate) fn take_schedule(&self, key: &[isize]) -> Box<Schedule> {
        let mut idle = lock(&self.idle);
        match idle.iter().rposition(|schedule| schedule.is_ready(0, key)) {
            Some(position) if position + 1 == idle.len() => idle.swap_remove(position),
            Some(position) => idle.remove(position),
            None if idle.len() >= self.kept_schedules() => idle.remove(0),
            None => Box::new(Schedule::new(self)),
        }
    }

    pub(crate) fn keep_schedule(&self, schedule: Box<Schedule>) {
        let mut idle = lock(&self.idle);
        if idle.len() >= self.kept_schedules() {
            idle.remove(0);
        }
        idle.push(schedule);
    }

    fn kept_schedules(&self) -> usize {
        if self.graph.nodes.len() * KEPT <= KEPT_NODES {
            KEPT
        } else {
            (KEPT_NODES / self.graph.nodes.len()).max(1)
        }
    }
}

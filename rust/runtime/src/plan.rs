//! An optimised graph, with everything about it that does not depend on the sizes of a call: a loop
//! for each node, the stages, and the caches of programs and schedules.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyshape_graph::{FloatId, Graph, InputKind, Node, NodeId, Number, Op, PerNode, View};
use anyshape_kernels::Kernels;
use anyshape_kernels::fp::Flags;
use anyshape_types::{SymInt, Symbol};
use rustc_hash::FxHashSet;

use crate::formula::{SizeFormula, Symbols};
use crate::program::Program;
use crate::routine::{self, Routine};
use crate::schedule::{Schedule, ScheduleError};
use crate::schedule_cache::ScheduleCache;
use crate::{CompileError, Loops};

/// The most programs that a plan keeps. The oldest goes first.
const KEPT: usize = 8;

/// How one graph runs, at any sizes and strides.
pub struct ExecutionPlan {
    can_warn: bool,
    pub(crate) graph: Arc<Graph>,
    pub(crate) kernels: Kernels,
    pub(crate) routines: PerNode<Routine>,
    /// The spec's symbols, and then those that host calls define.
    pub(crate) symbols: Symbols,
    /// One for each symbol.
    pub(crate) symbol_info: Vec<SymbolInfo>,
    /// The ints that layouts depend on. A schedule needs no update when the others change.
    pub(crate) shaping_ints: Vec<usize>,
    /// Which node is each array input.
    pub(crate) inputs: Vec<(usize, NodeId)>,
    /// What becomes known at the start of each stage.
    pub(crate) stage_inputs: Vec<StageInputs>,
    pub(crate) size_warnings: Vec<SizeFormula>,
    /// The flags that some node reports whatever the caller's setting.
    pub(crate) always_watched: Flags,
    /// Whether it both writes to an argument and can warn.
    pub(crate) warns_and_writes: bool,
    /// Whether each output is also an earlier one.
    pub(crate) repeated_outputs: Vec<bool>,
    pub(crate) made: SchedulingCounts,
    programs: Mutex<Vec<Arc<Program>>>,
    cache: Mutex<ScheduleCache>,
}

/// What a schedule needs to know of a symbol.
#[derive(Clone, Copy)]
pub(crate) struct SymbolInfo {
    /// The stage from which its value is known.
    pub stage: usize,
    /// Whether it is expected to change extents from call to call: an int that bounds a slice, or
    /// a size that depends on data.
    pub is_dynamic: bool,
}

/// How much scheduling a plan's calls have needed so far.
#[derive(Debug, Default)]
pub struct SchedulingCounts {
    schedules: AtomicU64,
    nests: AtomicU64,
}

impl SchedulingCounts {
    /// The number of schedules.
    pub fn schedules(&self) -> u64 {
        self.schedules.load(Relaxed)
    }

    /// The number of loop nests that were planned for their steps.
    pub fn nests(&self) -> u64 {
        self.nests.load(Relaxed)
    }

    pub(crate) fn count_schedule(&self) {
        self.schedules.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_nests(&self, count: usize) {
        self.nests.fetch_add(count as u64, Relaxed);
    }
}

/// What a call comes to know from its arguments, or from the host call that ended the last stage.
#[derive(Default)]
pub(crate) struct StageInputs {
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
        let has = |is_wanted: fn(&Op) -> bool| graph.nodes.iter().any(|(_, n)| is_wanted(&n.op));
        let can_warn = !graph.size_warnings.is_empty() || has(Op::may_warn);
        let mut seen = FxHashSet::default();
        // A piece of a graph with control flow is given sizes that depend on data.
        let given = |x: &Symbol| SymbolInfo { stage: 0, is_dynamic: x.is_data_dependent() };
        let mut plan = Self {
            can_warn,
            warns_and_writes: can_warn && has(|op| matches!(op, Op::Store(_))),
            repeated_outputs: graph.outputs.iter().map(|&output| !seen.insert(output)).collect(),
            cache: ScheduleCache::new(graph.nodes.len()).into(),
            symbol_info: symbols.iter().map(given).collect(),
            made: SchedulingCounts::default(),
            routines: routine::choose(&graph, kernels, loops)?,
            graph: Arc::new(graph),
            kernels,
            symbols,
            shaping_ints: Vec::new(),
            inputs: Vec::new(),
            stage_inputs: vec![StageInputs::default()],
            size_warnings: Vec::new(),
            always_watched: Flags::from_bits(warns),
            programs: Mutex::default(),
        };
        plan.sort_into_stages().map_err(CompileError::Undefined)?;
        Ok(plan)
    }

    /// Finds the stage from which each node's sizes and strides are known.
    fn sort_into_stages(&mut self) -> Result<(), Symbol> {
        let graph = self.graph.clone();
        let mut is_shaping = vec![false; self.symbols.len()];
        let mut stages: PerNode<usize> = PerNode::default();
        for (id, node) in graph.nodes.iter() {
            if let Op::Call(_) = node.op {
                self.stage_inputs.push(StageInputs::default());
            }
            let newest = self.stage_inputs.len() - 1;
            if matches!(node.op, Op::Call(_) | Op::Result(_)) && !node.op.is_write() {
                node.dims()
                    .iter()
                    .filter_map(|dim| dim.as_symbol())
                    .for_each(|symbol| _ = self.symbols.define(symbol));
                self.symbol_info
                    .resize(self.symbols.len(), SymbolInfo { stage: newest, is_dynamic: true });
                self.stage_inputs[newest].results.push(id);
                stages.push(newest);
                continue;
            }
            let mut stage = node.operands.iter().map(|&operand| stages[operand]).max().unwrap_or(0);
            for symbol in node.symbols() {
                let number = self.symbols.number(&symbol).ok_or(symbol)?;
                stage = stage.max(self.symbol_info[number].stage);
                if let Some(is_shaping) = is_shaping.get_mut(number) {
                    *is_shaping |= !matches!(node.op, Op::Number(_));
                }
            }
            for number in slice_bounds(&graph, node).iter().filter_map(|s| self.symbols.number(s)) {
                self.symbol_info[number].is_dynamic = true;
            }
            stages.push(stage);
            let stage_inputs = &mut self.stage_inputs[stage];
            match &node.op {
                Op::Input(position) => self.inputs.push((*position, id)),
                Op::Number(Number::Int(value)) => {
                    stage_inputs.numbers.push((id, Source::Int(self.symbols.compile(value)?)))
                }
                Op::Number(Number::Float(float)) => {
                    stage_inputs.numbers.push((id, Source::Float(*float)))
                }
                _ => stage_inputs.layouts.push(id),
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
        let size_warnings = graph
            .size_warnings
            .iter()
            .map(|size_warning| self.symbols.compile(size_warning.condition.expr()));
        self.size_warnings = size_warnings.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The graph after optimisation.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// Whether a step of its own, as opposed to a host call, may give a warning.
    pub fn can_warn(&self) -> bool {
        self.can_warn
    }

    /// How much scheduling its calls have needed.
    pub fn made(&self) -> &SchedulingCounts {
        &self.made
    }

    pub(crate) fn is_input(&self, node: NodeId) -> bool {
        matches!(self.graph.nodes[node].op, Op::Input(_))
    }

    /// The program that suits these values of the symbols.
    fn program(&self, symbols: &[i64]) -> Result<Arc<Program>, ScheduleError> {
        let (mut programs, sizes) = (lock(&self.programs), &self.symbols.with(symbols));
        if let Some(program) = programs.iter().find(|program| program.answers.hold_for(sizes)) {
            return Ok(program.clone());
        }
        let program = Arc::new(Program::new(self, sizes).map_err(|_| ScheduleError::TooBig)?);
        programs.truncate(KEPT - 1);
        programs.insert(0, program.clone());
        Ok(program)
    }

    /// The programs that calls have needed so far, the newest first.
    pub(crate) fn programs(&self) -> Vec<Arc<Program>> {
        lock(&self.programs).clone()
    }

    /// Takes the schedule that needs least work for `key`, whose first numbers are `layouts`, and
    /// says whether it needs none. A call has it to itself.
    #[inline]
    pub(crate) fn take_schedule(
        &self,
        (key, layouts): (&[isize], &[isize]),
        symbols: &[i64],
    ) -> Result<(Box<Schedule>, bool), ScheduleError> {
        let mut cache = lock(&self.cache);
        if let Some(schedule) = cache.take_ready(key) {
            return Ok((schedule, true));
        }
        let suits = |schedule: &Schedule| {
            schedule.is_ready(0, key)
                || schedule.program.answers.hold_for(&self.symbols.with(symbols))
        };
        if let Some(schedule) = cache.take(layouts, suits) {
            let is_ready = schedule.is_ready(0, key);
            return Ok((schedule, is_ready));
        }
        let program = self.program(symbols)?;
        let other = cache.repurpose(layouts, &program);
        Ok((other.unwrap_or_else(|| Schedule::new(self, program).into()), false))
    }

    #[inline]
    pub(crate) fn keep_schedule(&self, schedule: Box<Schedule>) {
        lock(&self.cache).keep(schedule);
    }
}

/// The ints on which the length of a slice that `node` reads or writes depends.
fn slice_bounds(graph: &Graph, node: &Node) -> Vec<Symbol> {
    let mut bounds = Vec::new();
    let mut visit = |view: &View, source: &[SymInt], dims: &[SymInt]| {
        let View::Index(map) = view else { return };
        let lengths =
            map.0.iter().zip(source).filter_map(|(at, size)| Some((&dims[at.axis?], size)));
        let cut = lengths.filter(|(length, size)| length != size);
        bounds.extend(cut.flat_map(|(length, _)| length.symbols()).filter(|s| !s.is_size()));
    };
    match &node.op {
        Op::View(view) => visit(view, graph.nodes[node.operands[0]].dims(), node.dims()),
        other => {
            let path = other.path().unwrap_or_default();
            let sources =
                std::iter::once(node.dims()).chain(path.iter().map(|(_, dims)| &dims[..]));
            path.iter().zip(sources).for_each(|((view, dims), source)| visit(view, source, dims));
        }
    }
    bounds
}

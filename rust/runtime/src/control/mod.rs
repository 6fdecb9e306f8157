//! Running graphs that have loops, branches and side exits.
//!
//! Such a graph is [lowered](lower) once to a register program. Numbers, symbols and the sizes and
//! strides of arrays live in registers, so work on single elements is a few instructions. Each run
//! of operations on whole arrays is cut out as a flat graph, a [piece](piece), and is fused like any
//! other. The program asks a call's [`Frame`] for those, and for host calls and warnings.

mod cut;
mod elements;
mod explain;
mod frame;
mod generators;
mod heap;
mod kernel;
mod lower;
mod piece;
mod session;
mod small;
mod step;
mod turns;
mod versions;

use std::sync::{Arc, OnceLock};

use anyshape_graph::layout::{self, Layout};
use anyshape_graph::{Graph, Op, PerNode};
use anyshape_kernels::Kernels;
use anyshape_kernels::fp::Flags;
use anyshape_native::{Options, Program};
use elements::Brief;
pub use elements::is_all_elements;
use frame::Frame;
use lower::{Line, Lowered};
use piece::{Piece, Toolkit};
use step::{Step, Stop, Table};

use crate::formula::Symbols;
use crate::{Argument, CompileError, Host, HostArray, Loops, Mismatch, Results, RunError, Scalars};

/// How one graph with control flow runs, at any sizes and strides.
pub struct ControlPlan {
    pub(crate) graph: Arc<Graph>,
    symbols: Symbols,
    program: Program,
    steps: Vec<Step>,
    /// What each tag of an exit stands for.
    stops: Vec<Stop>,
    pieces: Vec<Piece>,
    /// The constant arrays that the program reads in place.
    tables: Vec<Table>,
    toolkit: Toolkit,
    outline: Vec<(usize, Line)>,
    /// Whether the environment forbade machine code when the plan was made.
    is_interpreted: bool,
    /// Whether a call first tries to do without a frame.
    is_brief: bool,
    /// The symbols that it takes to have these values, and others that are sizes of small arrays.
    fixed: Vec<(usize, i64)>,
    small_sizes: Vec<usize>,
    /// The same graph for the small sizes that were first seen, and for those that have recurred.
    versions: [OnceLock<Option<Box<Self>>>; 2],
}

impl ControlPlan {
    pub(crate) fn new(
        graph: Graph,
        symbols: Symbols,
        kernels: Kernels,
        loops: &dyn Loops,
    ) -> Result<Self, CompileError> {
        let toolkit = Toolkit::new(&graph, kernels, loops)?;
        let is_interpreted = std::env::var_os("ANYSHAPE_NATIVE").is_some_and(|value| value == "0");
        Self::lowered(graph.into(), symbols, (toolkit, is_interpreted), Vec::new())
    }

    fn lowered(
        graph: Arc<Graph>,
        symbols: Symbols,
        (toolkit, is_interpreted): (Toolkit, bool),
        fixed: Vec<(usize, i64)>,
    ) -> Result<Self, CompileError> {
        let Lowered { program, steps, stops, cuts, tables, outline, small_sizes } =
            lower::lower(&graph, &symbols, &toolkit, &fixed)?;
        let pieces = cuts.into_iter().map(|cut| Piece::new(cut, &toolkit));
        let pieces = pieces.collect::<Result<_, _>>()?;
        let repeats = |step: &Step| matches!(step, Step::Return { outputs, .. } if outputs.iter().any(|x| x.1.is_some()));
        let is_brief = is_all_elements(&graph) && !steps.iter().any(repeats);
        Ok(Self {
            graph,
            symbols,
            program,
            steps,
            stops,
            pieces,
            tables,
            toolkit,
            outline,
            is_interpreted,
            is_brief,
            fixed,
            small_sizes,
            versions: Default::default(),
        })
    }

    pub(crate) fn can_warn(&self) -> bool {
        let mut pieces = self.pieces.iter();
        pieces.any(|piece| piece.executor.plan().can_warn())
            || self.steps.iter().any(|step| matches!(step, Step::Replay(..) | Step::Warn(..)))
    }

    pub(crate) fn scheduled(&self) -> (u64, u64) {
        let counts = self.pieces.iter().map(|piece| piece.executor.plan().scheduled());
        counts.fold((0, 0), |sum, each| (sum.0 + each.0, sum.1 + each.1))
    }

    /// Checks the guards on strides, from the layouts that NumPy would give the values.
    pub(crate) fn check_layouts<A: HostArray>(
        &self,
        arguments: &[Argument<A>],
        scalars: &Scalars,
    ) -> Result<(), Mismatch> {
        let (guards, nodes) = (&self.graph.layout_guards, &self.graph.nodes);
        let Some(last) = guards.iter().map(|guard| guard.value).max() else { return Ok(()) };
        let mut is_needed = PerNode::filled(last.index() + 1, false);
        guards.iter().for_each(|guard| is_needed[guard.value] = true);
        for (id, node) in nodes.iter().take(last.index() + 1).rev() {
            if is_needed[id] {
                node.operands.iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let sizes = self.symbols.with(&scalars.symbols);
        let mut layouts: PerNode<Option<Layout>> = PerNode::default();
        for (id, node) in nodes.iter().take(last.index() + 1) {
            let operand = |id| {
                (layouts[id].as_ref().expect("it has been checked"), nodes[id].dtype().itemsize())
            };
            let layout = match node.op {
                _ if !is_needed[id] => None,
                Op::Input(position) => arguments[position].array().map(|x| x.header().layout()),
                _ if node.dims().is_empty() => Some(Layout::default()),
                _ if node.operands.iter().any(|&operand| layouts[operand].is_none()) => None,
                _ => layout::infer(node, operand, &sizes),
            };
            layouts.push(layout);
        }
        let broken = guards.iter().position(|guard| {
            let (layout, itemsize) = (&layouts[guard.value], nodes[guard.value].dtype().itemsize());
            layout.as_ref().and_then(|x| x.answers(&guard.query, itemsize, &sizes))
                != Some(guard.holds)
        });
        broken.map_or(Ok(()), |position| Err(Mismatch::Layout(position)))
    }

    /// Runs on arguments that the graph's spec has admitted into `scalars`.
    #[inline(never)]
    pub(crate) fn run<H: Host>(
        &self,
        host: &H,
        (arguments, scalars): (&[Argument<H::Array>], &Scalars),
        warnings: Flags,
        results: &mut Results<H::Array>,
    ) -> Result<(), RunError<H::Error>> {
        if !self.graph.layout_guards.is_empty() {
            self.check_layouts(arguments, scalars).map_err(RunError::Mismatch)?;
        }
        // An underflow leaves no trace in a result, so only a replay can find it.
        let takes_every_alarm = !(warnings & Flags::UNDERFLOW).is_empty();
        let options = Options { takes_every_alarm, is_interpreted: self.is_interpreted };
        if self.is_brief {
            let (steps, given, arrays) =
                (&self.steps[..], (arguments, scalars), Default::default());
            let mut brief = Brief { host, steps, given, warnings, arrays, results };
            // SAFETY: as below, and no array is freed until the end.
            if unsafe { self.program.run(&mut brief, options) }.is_ok() {
                return Ok(());
            }
            brief.results.clear();
        }
        let plan = self.version(&scalars.symbols);
        let mut frame = Frame::new(plan, host, (arguments, scalars), warnings, results);
        // SAFETY: the lowering checks each index against the sizes that a step has given for the
        // array, and each store against its flags. The heap keeps the memory of every live owner.
        let ran = unsafe { plan.program.run(&mut frame, options) };
        frame.finish(ran)
    }
}

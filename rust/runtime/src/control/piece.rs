//! Pieces: runs of operations on whole arrays, each a flat graph with a fused plan of its own.
//!
//! A flat plan takes its inputs for separate memory, and finds its warnings only after its writes.
//! Where either matters, because two inputs overlap or a warning is an error, the piece runs one
//! node at a time instead.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use anyshape_graph::layout::Layout;
use anyshape_graph::{Graph, HostCall, Node, NodeId, Op, Order, Origin, PerNode};
use anyshape_kernels::Kernels;
use anyshape_kernels::fp::Flags;
use anyshape_types::{DType, SymInt};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cut::{Cut, Cutter, Uses, is_lazy};
use super::heap::{Heap, fill};
use super::session::Session;
use super::small::MatrixFunction;
use super::step::{Descriptor, WRITABLE};
use crate::{
    Argument, BorrowedLoop, CompileError, Draw, GraphExecutor, Host, HostArray, Loops, Mismatch,
    Outputs, RunError, routine,
};

/// The owner of a scalar that is lent to a piece as an array of rank 0.
pub const LENT: u64 = u64::MAX;

type LoopKey = (&'static str, &'static str, Vec<DType>);

/// The loops of all the nodes of a graph, kept so that more can be compiled while it runs.
#[derive(Clone)]
pub struct Toolkit {
    pub kernels: Kernels,
    borrowed: FxHashMap<LoopKey, BorrowedLoop>,
    /// The host calls in regions that need no host, by their addresses.
    draws: FxHashMap<usize, Draw>,
}

impl Toolkit {
    pub fn new(graph: &Graph, kernels: Kernels, loops: &dyn Loops) -> Result<Self, CompileError> {
        struct Recorder<'a>(&'a dyn Loops, RefCell<FxHashMap<LoopKey, BorrowedLoop>>);
        impl Loops for Recorder<'_> {
            fn borrow(
                &self,
                module: &'static str,
                name: &'static str,
                dtypes: &[DType],
            ) -> Option<BorrowedLoop> {
                let found = self.0.borrow(module, name, dtypes)?;
                self.1.borrow_mut().insert((module, name, dtypes.into()), found);
                Some(found)
            }
        }
        let recorder = Recorder(loops, RefCell::default());
        for each in graph.with_bodies() {
            routine::choose(each, kernels, &recorder)?;
            each.nodes.iter().for_each(|(_, node)| _ = MatrixFunction::of(each, node, &recorder));
        }
        let inner = graph.with_bodies().into_iter().skip(1).flat_map(|body| body.nodes.iter());
        let draws = inner.filter_map(|(_, node)| match &node.op {
            Op::Call(call) => Some((Arc::as_ptr(call).addr(), loops.draw(call)?)),
            _ => None,
        });
        Ok(Self { kernels, borrowed: recorder.1.into_inner(), draws: draws.collect() })
    }

    pub fn draw_of(&self, call: &Arc<HostCall>) -> Option<Draw> {
        self.draws.get(&Arc::as_ptr(call).addr()).copied()
    }
}

impl Loops for Toolkit {
    fn borrow(
        &self,
        module: &'static str,
        name: &'static str,
        dtypes: &[DType],
    ) -> Option<BorrowedLoop> {
        self.borrowed.get(&(module, name, dtypes.into())).copied()
    }
}

pub struct Piece {
    pub executor: GraphExecutor,
    /// If it writes: the lines that it has only after its last write.
    lines_after_writes: Option<Vec<Origin>>,
    node_by_node: OnceLock<NodeByNode>,
}

/// A piece's graph with each node cut out alone.
struct NodeByNode {
    graph: Graph,
    uses: Uses,
    nodes: Vec<(NodeId, Cut, Piece)>,
}

impl Piece {
    pub fn new(graph: Graph, toolkit: &Toolkit) -> Result<Self, CompileError> {
        let last_write = graph.nodes.iter().rfind(|(_, node)| node.op.is_write());
        let lines_after_writes = last_write.map(|(write, _)| {
            let is_earlier = |origin: &Origin| {
                let mut earlier = graph.nodes.iter().take(write.index() + 1);
                earlier.any(|(id, node)| {
                    !is_lazy(&node.op) && graph.origin(id).place() == origin.place()
                })
            };
            graph.origins.iter().filter(|origin| !is_earlier(origin)).cloned().collect()
        });
        let executor = GraphExecutor::flat(Arc::new(graph), toolkit.kernels, toolkit)?;
        Ok(Self { executor, lines_after_writes, node_by_node: OnceLock::new() })
    }

    /// The line of its last node.
    fn origin(&self) -> Origin {
        let graph = self.executor.graph();
        graph.origin(NodeId::new(graph.nodes.len() - 1)).clone()
    }

    /// Its steps, as they were last fused.
    pub fn describe(&self) -> String {
        let newest = self.executor.plan().describe().into_iter().next();
        newest.unwrap_or_else(|| format!("array operations that have not run  # {}", self.origin()))
    }

    fn node_by_node(&self, toolkit: &Toolkit) -> NodeByNode {
        // What is written may overlap its place, so it is copied first.
        let whole = self.executor.graph();
        let mut graph = Graph { nodes: PerNode::default(), ..Graph::clone(whole) };
        let mut renamed = PerNode::default();
        for (_, node) in whole.nodes.iter() {
            let operands = node.operands.iter().map(|&operand| renamed[operand]).collect();
            let mut node = Node { operands, ..node.clone() };
            for value in node.operands.iter_mut().skip(1).filter(|_| node.op.path().is_some()) {
                let (op, operands) = (Op::Cast(Order::K), [*value][..].into());
                *value = graph.nodes.push(Node { op, operands, ..graph.nodes[*value].clone() });
            }
            renamed.push(graph.nodes.push(node));
        }
        graph.outputs.iter_mut().for_each(|output| *output = renamed[*output]);
        let uses = Uses::new(&graph);
        let alone = |(id, _): (NodeId, _)| {
            let cutter = Cutter::new((&graph, &uses), &SymInt::clone, &|_, _| false);
            let mut cut = cutter.cut(&[id], 0);
            let piece = Piece::new(std::mem::take(&mut cut.graph), toolkit);
            (id, cut, piece.expect("each node of a piece has a loop"))
        };
        let nodes = graph.nodes.iter().filter(|(_, node)| !is_lazy(&node.op)).map(alone).collect();
        NodeByNode { graph, uses, nodes }
    }
}

/// The host that pieces run under. Its arrays are descriptors.
pub struct PieceHost<'a, 'h, H: Host> {
    pub session: &'a Session<'h, H>,
    pub heap: &'a RefCell<Heap<H::Array>>,
    pub toolkit: &'a Toolkit,
    /// The flags that the caller wants to hear of.
    pub warnings: Flags,
    /// Whether the real host may be given what is allocated.
    pub is_seen: bool,
    /// Whether a warning must fail, so that the present piece is taken back.
    pub refuses_warnings: Cell<bool>,
    /// Set once there has been work that may have taken long.
    pub has_detached: Cell<bool>,
}

/// Why a piece's host has failed.
pub enum Fault<E> {
    Run(RunError<E>),
    /// There is a warning, and it may be an error.
    Warning,
}

type Ran<H> = Result<Outputs<Descriptor>, RunError<<H as Host>::Error>>;

impl<H: Host> PieceHost<'_, '_, H> {
    /// Runs `piece`. The `live` owners are needed after it.
    #[inline]
    pub fn run(&self, piece: &Piece, arguments: &[Argument<Descriptor>], live: &[u64]) -> Ran<H> {
        let may_refuse = piece.lines_after_writes.is_some() && piece.executor.plan().can_warn();
        self.refuses_warnings.set(may_refuse && self.session.host().warnings_may_raise());
        let outputs = match piece.executor.run_flat(self, arguments, self.warnings) {
            Ok(outputs) => outputs,
            Err(
                RunError::Mismatch(Mismatch::Overlap(..))
                | RunError::Undone
                | RunError::Host(Fault::Warning),
            ) => return self.run_node_by_node(piece, arguments, live),
            Err(error) => return Err(failure(piece, error)),
        };
        if let Some(lines) = &piece.lines_after_writes {
            self.session.flush_until(lines).map_err(RunError::Host)?;
        }
        Ok(outputs)
    }

    #[cold]
    fn run_node_by_node(
        &self,
        piece: &Piece,
        arguments: &[Argument<Descriptor>],
        live: &[u64],
    ) -> Ran<H> {
        let NodeByNode { graph, uses, nodes } =
            piece.node_by_node.get_or_init(|| piece.node_by_node(self.toolkit));
        self.refuses_warnings.set(false);
        let input = |(id, node): (NodeId, &Node)| match node.op {
            Op::Input(position) => Some((id, arguments[position].array()?.clone())),
            _ => None,
        };
        let mut values: FxHashMap<_, _> = graph.nodes.iter().filter_map(input).collect();
        let symbols = &piece.executor.spec().symbols;
        for (id, cut, alone) in nodes {
            values.retain(|&root, _| uses.last[root] >= id.index());
            let mut owners: Vec<_> =
                values.values().map(|x| x.owner).chain(live.iter().copied()).collect();
            owners.sort_unstable();
            self.heap.borrow_mut().keep_only(&owners, || ());
            if alone.lines_after_writes.is_some() {
                self.session.flush().map_err(RunError::Host)?;
            }
            let int = |symbol| symbols.number(symbol).map(|position| &arguments[position]);
            let ints = cut.symbols.iter().filter_map(int).cloned();
            let arrays = cut.inputs.iter().map(|root| Argument::Array(values[root].clone()));
            let arguments: SmallVec<[_; 8]> = ints.chain(arrays).collect();
            let outputs = alone.executor.run_flat(self, &arguments, self.warnings);
            let outputs = outputs.map_err(|error| failure(alone, error))?;
            values.extend(cut.outputs.iter().copied().zip(outputs));
        }
        Ok(graph.outputs.iter().map(|&output| values[&uses.root[output]].clone()).collect())
    }

    /// A new array, as the arrays of the present step are made.
    #[inline]
    pub fn make(
        &self,
        ty: (DType, &Layout),
        is_zeroed: bool,
    ) -> Result<Descriptor, RunError<H::Error>> {
        let mut heap = self.heap.borrow_mut();
        match self.is_seen {
            true => heap.allocate(self.session.host(), ty, is_zeroed),
            false => heap.allocate_own(ty, is_zeroed),
        }
    }
}

/// The error of the whole call, which may have had effects, and so can no longer miss.
#[cold]
fn failure<E>(piece: &Piece, error: RunError<Fault<E>>) -> RunError<E> {
    match error {
        RunError::Host(Fault::Run(error)) => error,
        RunError::TooBig => RunError::OutOfMemory(usize::MAX),
        RunError::OutOfMemory(bytes) => RunError::OutOfMemory(bytes),
        RunError::BadIndex { index, axis, size, origin } => {
            RunError::BadIndex { index, axis, size, origin }
        }
        RunError::OutOfBounds(origin) => RunError::OutOfBounds(origin),
        RunError::Mismatch(Mismatch::Mode) => {
            RunError::Misdeclared("a function that has changed the rounding mode".into())
        }
        _ => RunError::OutOfBounds(piece.origin()),
    }
}

// SAFETY: the heap gives new memory, and there is no host call.
unsafe impl<H: Host> Host for PieceHost<'_, '_, H> {
    type Array = Descriptor;
    type Error = Fault<H::Error>;

    #[inline]
    fn allocate(&self, dtype: DType, layout: &Layout) -> Result<Descriptor, Self::Error> {
        self.make((dtype, layout), false).map_err(Fault::Run)
    }

    fn allocate_zeroed(&self, dtype: DType, layout: &Layout) -> Result<Descriptor, Self::Error> {
        self.make((dtype, layout), true).map_err(Fault::Run)
    }

    unsafe fn view(&self, owner: &Descriptor, layout: &Layout) -> Result<Descriptor, Self::Error> {
        let mut view = owner.clone();
        if owner.owner == LENT {
            view = self.allocate(owner.dtype, &Layout::default())?;
            // SAFETY: what is lent is a whole element, and the array is new.
            unsafe { fill(&view.header(), owner.data.cast::<[u64; 2]>().read()) };
        }
        let (data, flags) = (view.data.wrapping_offset(layout.offset), view.flags & WRITABLE);
        Ok(Descriptor {
            data,
            flags,
            dims: layout.dims.clone(),
            strides: layout.strides.clone(),
            ..view
        })
    }

    fn call(&self, _: &HostCall, _: &[Descriptor]) -> Result<Vec<Descriptor>, Self::Error> {
        unreachable!("a host call is a step of its own")
    }

    fn detach(&self, work: &mut (dyn FnMut() + Send)) -> Result<(), Self::Error> {
        self.has_detached.set(true);
        self.session.host().detach(work).map_err(|error| Fault::Run(RunError::Host(error)))
    }

    fn is_interrupted() -> bool {
        H::is_interrupted()
    }

    fn check_interruption(&self) -> Result<(), Self::Error> {
        self.session.host().check_interruption().map_err(|error| Fault::Run(RunError::Host(error)))
    }

    fn warn(&self, message: &str, origin: &Origin) -> Result<(), Self::Error> {
        if self.refuses_warnings.get() {
            return Err(Fault::Warning);
        }
        self.session.hold(message.into(), origin);
        Ok(())
    }

    fn warnings_may_raise(&self) -> bool {
        self.refuses_warnings.get()
    }

    fn is_warning(&self, error: &Self::Error) -> bool {
        matches!(error, Fault::Warning)
    }
}

//! Fusion: deciding which values exist in memory, and in which loop nest each node is computed.
//!
//! Nodes are placed from last to first, so all of a node's uses are known when it is placed. It is
//! computed inside its users if that repeats little work. Otherwise it is written to memory: by its
//! first user, by a neighbouring group of the same shape, or by a group of its own. Index views are
//! never placed: they change the indices at which their source is wanted.
//!
//! Invariant: a node only ever moves later, and never past a write to memory that it reads. All the
//! versions of an array can therefore share one buffer. A gather, which may raise, is computed in
//! full, and moves past nothing that the caller could notice. Nothing moves past an effect, so a
//! warning comes before a later `print`, and a clock times the work before it.
//!
//! For a softmax over short rows, all of these become one group, and only `%7` is stored:
//!
//! ```text
//! %1 = reduce.maximum %x over (1)    complete within a tile, so its users can run in the same tile
//! %2 = %1[i0]                        a view: no work, only the indices at which %1 is read
//! %3 = subtract %x, %2
//! %4 = exp %3
//! %5 = reduce.add %4 over (1)
//! %6 = %5[i0]
//! %7 = divide %4, %6
//! ```

mod group;
mod inline;
mod materialize;
mod oracle;
mod place;
mod pressure;
mod products;
mod reads;
mod recompute;
mod zeros;

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{Graph, IndexMap, NodeId, PerNode};
use anyshape_types::SymError;
pub use group::{Group, Member};
pub use oracle::Answers;
use oracle::Oracle;
use place::place_nodes;
use pressure::MemoryPressure;
pub use reads::reads;
use recompute::RecomputeCost;
pub use recompute::{CORRELATE_COST, GATHER_COST, moving_axes};
use rustc_hash::FxHashSet;
use zeros::Zeros;

/// The most elements of a value that is taken to stay in cache.
const CACHED: usize = 1 << 18;
/// A position after every node.
const END: NodeId = NodeId::new(u32::MAX as usize);

/// The outcome of fusion.
pub struct Fusion {
    /// Each has a position of its own.
    pub groups: Vec<Group>,
    /// The nodes that are steps by themselves, from last to first: large products, reshapes and calls.
    pub unfused: Vec<NodeId>,
    /// The buffers that must hold zeros when they are allocated.
    pub zeroed: FxHashSet<NodeId>,
    /// The scatters to memory that the caller can see.
    pub exposed_scatters: FxHashSet<NodeId>,
    pub answers: Answers,
}

/// A group reads a value at these indices.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Use {
    group: usize,
    at: IndexMap,
}

/// What is known of the nodes that have been placed so far.
struct Fuser<'a, 'b> {
    graph: &'a Graph,
    /// Whether each node is a step by itself.
    is_step: PerNode<bool>,
    costs: PerNode<RecomputeCost>,
    allocations: PerNode<NodeId>,
    oracle: &'a mut Oracle<'b>,
    pressure: MemoryPressure,
    zeros: Zeros,
    zeroed: FxHashSet<NodeId>,
    groups: Vec<Group>,
    /// The positions that groups have.
    positions: FxHashSet<NodeId>,
    uses: PerNode<Vec<Use>>,
    known_uses: FxHashSet<(NodeId, Use)>,
    /// The position before which each value must be in memory, if it must.
    needed_by: PerNode<Option<NodeId>>,
    /// For each allocation, the position of the first write to it that has been placed.
    next_write: PerNode<NodeId>,
    /// The position of the first host call, or write to the caller's memory, that has been placed.
    next_effect: NodeId,
    /// The position of the first effect that has been placed.
    next_barrier: NodeId,
    /// The allocations that the caller can see: inputs, and what effects have been given.
    exposed: FxHashSet<NodeId>,
}

/// Fuses `graph` as suits a call with these `sizes`.
pub fn fuse(graph: &Graph, sizes: &impl Evaluate) -> Result<Fusion, SymError> {
    let mut oracle = Oracle { sizes: &|size| sizes.value(size), answers: Answers::default() };
    let mut fusion = place_nodes(graph, &mut oracle, false)?;
    if fusion.is_none() {
        fusion = place_nodes(graph, &mut oracle, true)?;
    }
    Ok(Fusion {
        answers: oracle.answers,
        ..fusion.expect("an attempt that saves memory never gives up")
    })
}

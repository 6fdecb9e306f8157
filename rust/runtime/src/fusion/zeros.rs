//! Arrays of zeros that are better asked of the allocator than filled.
//!
//! The system clears a page when it is first touched, so `np.zeros` costs nothing for the pages
//! that stay untouched. An array that is about to be written all over is quicker filled in memory
//! that has been used before.

use anyshape_graph::{Dims, Graph, NodeId, Op, PerNode};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::group::RESIDENT_ROW;
use super::oracle::Oracle;
use super::reads::written_dims;

/// The sizes of each part of an array that is written, and how often.
pub type Windows = Vec<(Dims, usize)>;

/// The updates that fill new memory with zeros, each with the later writes to that memory.
pub struct Zeros(FxHashMap<NodeId, Windows>);

/// Whether every bit of every element of `value` is 0.
fn is_zero(graph: &Graph, value: NodeId) -> bool {
    let node = &graph.nodes[value];
    match &node.op {
        Op::Constant(literal) => {
            node.dims().is_empty() && literal.to_bytes().iter().all(|&byte| byte == 0)
        }
        Op::Cast(_) => is_zero(graph, node.operands[0]),
        _ => false,
    }
}

impl Zeros {
    pub fn new(graph: &Graph, allocations: &PerNode<NodeId>) -> Self {
        let mut by_allocation = FxHashMap::<NodeId, (NodeId, IndexMap<Dims, usize>)>::default();
        for (id, node) in graph.nodes.iter() {
            let Some(path) = node.op.path() else { continue };
            if let Some((_, windows)) = by_allocation.get_mut(&allocations[id]) {
                let dims = written_dims(graph, id).unwrap_or(node.dims()).into();
                *windows.entry(dims).or_default() += 1;
            } else if path.is_empty()
                && matches!(node.op, Op::Update(_))
                && matches!(graph.nodes[node.operands[0]].op, Op::Empty(_))
                && is_zero(graph, node.operands[1])
            {
                by_allocation.insert(allocations[id], (id, IndexMap::new()));
            }
        }
        let fills = by_allocation.into_values();
        Self(fills.map(|(fill, windows)| (fill, windows.into_iter().collect())).collect())
    }

    /// Whether `node` is such a fill of a large array, most of which no later update writes.
    pub fn stays_untouched(
        &mut self,
        graph: &Graph,
        node: NodeId,
        oracle: &mut Oracle<'_>,
    ) -> bool {
        let dims = graph.nodes[node].dims();
        self.0.remove(&node).is_some_and(|windows| {
            !oracle.is_within(dims.into(), RESIDENT_ROW) && oracle.is_sparse(windows, dims.into())
        })
    }
}

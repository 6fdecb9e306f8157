//! Memory pressure: temporaries that fusion keeps alive past their last use in the source.
//!
//! Deferring a node into a later group keeps its operands in memory until that group runs. Take an
//! unrolled loop of `total += step(u)`. Fusing all the additions into one group would keep every
//! turn's `step(u)` alive until the end, where NumPy holds one at a time.
//!
//! So each position in the graph has a weight for the *overdue* temporaries that are alive there.
//! If one reaches the hard limit, fusion starts again in a mode that saves memory, and then defers
//! no node past a position that is at the soft limit.

use anyshape_graph::{Graph, NodeId, Op, PerNode};

use super::group::RESIDENT_ROW;
use super::oracle::Oracle;
use super::{CACHED, END};

/// Once fusion saves memory, no node is deferred past a position of this weight.
const SOFT_LIMIT: u8 = 32;
/// The weight that makes fusion start again. It is also the limit for deferring a node that is
/// larger than its operands, since storing that would cost more.
const HARD_LIMIT: u8 = 4 * SOFT_LIMIT;
const LIMITS: [u8; 2] = [SOFT_LIMIT, HARD_LIMIT];
/// The weight of a temporary with more than so many elements. A smaller one weighs nothing.
const WEIGHTS: [(usize, u8); 3] = [(CACHED, SOFT_LIMIT), (RESIDENT_ROW, SOFT_LIMIT / 2), (1024, 1)];

pub struct MemoryPressure {
    /// For each allocation, the last node to use it as the program was written.
    last_use: PerNode<NodeId>,
    /// For each value, the position of the last step so far that reads it from memory.
    last_read: PerNode<NodeId>,
    weights: PerNode<u8>,
    /// The first position that has reached each limit.
    first_at_limit: [NodeId; 2],
    pub saves_memory: bool,
}

impl MemoryPressure {
    pub fn new(graph: &Graph, allocations: &PerNode<NodeId>, saves_memory: bool) -> Self {
        let mut last_use: PerNode<NodeId> = PerNode::default();
        for (id, node) in graph.nodes.iter() {
            let is_lasting = matches!(node.op, Op::Input(_) | Op::Constant(_) | Op::Number(_));
            last_use.push(if is_lasting { END } else { id });
            for allocation in node.data_operands().iter().map(|&operand| allocations[operand]) {
                last_use[allocation] = last_use[allocation].max(id);
            }
        }
        graph.outputs.iter().for_each(|&output| last_use[allocations[output]] = END);
        let count = graph.nodes.len();
        let (last_read, weights) =
            (PerNode::filled(count, NodeId::new(0)), PerNode::filled(count, 0));
        Self { last_use, last_read, weights, first_at_limit: [END; 2], saves_memory }
    }

    pub fn is_too_high(&self) -> bool {
        self.first_at_limit[1] != END
    }

    pub fn note_read(&mut self, value: NodeId, position: NodeId) {
        self.last_read[value] = self.last_read[value].max(position);
    }

    /// Whether `node` may be deferred until `position`. `expands` says that it is larger than the
    /// arrays that it is computed from.
    pub fn can_wait(
        &self,
        (graph, allocations): (&Graph, &PerNode<NodeId>),
        (node, expands): (NodeId, bool),
        position: NodeId,
    ) -> bool {
        if !self.saves_memory || position <= self.first_at_limit[usize::from(expands)] {
            return true;
        }
        let node = &graph.nodes[node];
        let operands = node.data_operands().iter().map(|&operand| allocations[operand]);
        let mut held = operands.filter(|&allocation| self.last_use[allocation] < position);
        // Keeping the one operand alive costs no more than storing a result that is as large.
        held.next().is_none_or(|first| {
            let array = &graph.nodes[first];
            matches!(node.op, Op::Map(_) | Op::Cast(_))
                && held.all(|other| other == first)
                && array.dims() == node.dims()
                && array.dtype().itemsize() <= node.dtype().itemsize()
        })
    }

    /// Counts `value`, whose reads are all known, and which the step at `birth` puts in memory.
    pub fn add(
        &mut self,
        graph: &Graph,
        (value, allocation): (NodeId, NodeId),
        birth: NodeId,
        oracle: &mut Oracle<'_>,
    ) {
        let end = self.last_read[value].min(self.first_at_limit[1]).index().min(self.weights.len());
        let overdue = birth.max(self.last_use[allocation]).index() + 1..end;
        if overdue.is_empty() {
            return;
        }
        let dims = graph.nodes[allocation].dims();
        let class = WEIGHTS.iter().find(|(elements, _)| !oracle.is_within(dims.into(), *elements));
        let Some(&(_, weight)) = class else { return };
        for position in overdue.map(NodeId::new) {
            self.weights[position] += weight;
            for (first, limit) in self.first_at_limit.iter_mut().zip(LIMITS) {
                if self.weights[position] >= limit {
                    *first = position.min(*first);
                }
            }
            if self.first_at_limit[1] == position {
                break;
            }
        }
    }
}

//! The temporaries that fusion keeps alive after the program has done with them.
//!
//! Putting a node off keeps its operands in memory until it runs. In `total += step(u)` every
//! addition could wait for the last, and each turn's `step(u)` would wait with it. So such overdue
//! temporaries are counted at each position. A few are harmless. Once they pile up, fusion starts
//! over in a thrifty way, and puts no node off past a position that has its fill.

use anyshape_graph::{Graph, NodeId, Op, PerNode};

use super::group::{Oracle, RESIDENT_ROW};
use super::{CACHED, END};

/// What the overdue temporaries at one position may weigh.
const FULL: u8 = 32;
/// What shows that they pile up. It is also the limit for a node that outgrows its operands.
const PILE: u8 = 4 * FULL;
const LIMITS: [u8; 2] = [FULL, PILE];
/// The weight of one with more than so many elements. A smaller one weighs nothing.
const WEIGHTS: [(usize, u8); 3] = [(CACHED, FULL), (RESIDENT_ROW, FULL / 2), (1024, 1)];

pub struct Backlog {
    /// For each allocation, the last node to use it as the program was written.
    last_use: PerNode<NodeId>,
    /// For each value, the position of the last step so far that reads it from memory.
    last_read: PerNode<NodeId>,
    weights: PerNode<u8>,
    /// The first position that has reached each limit.
    horizons: [NodeId; 2],
    pub is_thrifty: bool,
}

impl Backlog {
    pub fn new(graph: &Graph, allocations: &PerNode<NodeId>, is_thrifty: bool) -> Self {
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
        Self { last_use, last_read, weights, horizons: [END; 2], is_thrifty }
    }

    pub fn has_piled_up(&self) -> bool {
        self.horizons[1] != END
    }

    pub fn note_read(&mut self, value: NodeId, position: NodeId) {
        self.last_read[value] = self.last_read[value].max(position);
    }

    /// Whether `node` may be put off until `position`. `expands` says that it outgrows the arrays
    /// that it is made of.
    pub fn can_wait(
        &self,
        (graph, allocations): (&Graph, &PerNode<NodeId>),
        (node, expands): (NodeId, bool),
        position: NodeId,
    ) -> bool {
        if !self.is_thrifty || position <= self.horizons[usize::from(expands)] {
            return true;
        }
        let node = &graph.nodes[node];
        let operands = node.data_operands().iter().map(|&operand| allocations[operand]);
        let mut held = operands.filter(|&allocation| self.last_use[allocation] < position);
        // One array may wait in the place of another that is no smaller.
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
        let end = self.last_read[value].min(self.horizons[1]).index().min(self.weights.len());
        let overdue = birth.max(self.last_use[allocation]).index() + 1..end;
        if overdue.is_empty() {
            return;
        }
        let dims = graph.nodes[allocation].dims();
        let class = WEIGHTS.iter().find(|(elements, _)| !oracle.is_within(dims.into(), *elements));
        let Some(&(_, weight)) = class else { return };
        for position in overdue.map(NodeId::new) {
            self.weights[position] += weight;
            for (horizon, limit) in self.horizons.iter_mut().zip(LIMITS) {
                if self.weights[position] >= limit {
                    *horizon = position.min(*horizon);
                }
            }
            if self.horizons[1] == position {
                break;
            }
        }
    }
}

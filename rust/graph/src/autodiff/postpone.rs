//! Ordering a graph so that its forward and backward passes can share their loops.
//!
//! A sum over the first axis, as over a batch, is complete only when its loop has ended. Whatever
//! reads it therefore stands between the nodes before it and those after, although the backward
//! pass seldom needs it: the cotangent of a mean does not depend on the mean.

use crate::{Graph, Node, NodeId, Op, PerNode};

/// Moves the readers of such sums past all that does not wait for them, but past no write or call.
pub(super) fn postpone(mut graph: Graph) -> Graph {
    let old = std::mem::take(&mut graph.nodes);
    // A node's turn is the number of barriers before it, and then of the sums that it waits for.
    let (mut turns, mut barriers) = (PerNode::<(usize, usize)>::default(), 0);
    for (_, node) in old.iter() {
        let is_barrier = node.op.is_write() || node.op.has_effect();
        barriers += usize::from(is_barrier);
        let ready = |&operand: &NodeId| {
            let is_total = matches!(old[operand].op, Op::Reduce(_, axes) if axes.contains(0));
            (turns[operand].0, turns[operand].1 + usize::from(is_total))
        };
        turns.push(node.operands.iter().map(ready).fold((barriers, 0), Ord::max));
    }
    let mut order: Vec<NodeId> = old.iter().map(|(id, _)| id).collect();
    order.sort_by_key(|&id| turns[id]);
    let mut renamed = PerNode::filled(old.len(), NodeId::default());
    for id in order {
        let operands = old[id].operands.iter().map(|&operand| renamed[operand]).collect();
        renamed[id] = graph.nodes.push(Node { operands, ..old[id].clone() });
    }
    graph.follow(|value| Some(renamed[value]));
    graph
}

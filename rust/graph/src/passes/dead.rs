//! Dead code elimination.

use super::{dead_in_regions, rewrite};
use crate::{Graph, Op, PerNode};

/// Drops the nodes on which no output, effect or guard depends.
pub fn remove_dead_code(graph: Graph) -> Graph {
    if graph.has_control_flow() {
        return dead_in_regions::remove(&graph);
    }
    let mut live = PerNode::filled(graph.nodes.len(), false);
    let guarded = graph.layout_guards.iter().map(|guard| guard.value);
    for value in graph.outputs.iter().copied().chain(guarded) {
        live[value] = true;
    }
    for (id, node) in graph.nodes.iter().rev() {
        // A further result may define a size that is used although the result is not.
        live[id] |= node.op.has_effect() || matches!(node.op, Op::Result(_));
        if live[id] {
            node.operands.iter().for_each(|&operand| live[operand] = true);
        }
    }
    rewrite(graph, |id, node, nodes| live[id].then(|| nodes.push(node)))
}

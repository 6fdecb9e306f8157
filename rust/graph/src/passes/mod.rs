//! Rewrites that keep a graph's answers, its effects, and the layout and identity of its outputs.
//!
//! Each takes time linear in the number of nodes. Fusion is not here: it depends on the sizes of
//! a call, and belongs to the runtime.

mod common;
mod dead;
mod dead_in_regions;
mod fold;
#[cfg(test)]
mod tests;

pub use common::merge_common_subexpressions;
pub use dead::remove_dead_code;
pub use fold::fold_constants;

use crate::{Graph, Node, NodeId, PerNode};

/// Runs every pass that is right for `graph`. With [control flow](crate::region), any write may
/// change any array, so no value is folded or merged with another.
pub fn optimize(graph: Graph) -> Graph {
    let passes: &[fn(Graph) -> Graph] = match graph.has_control_flow() {
        true => &[remove_dead_code],
        false => &[fold_constants, merge_common_subexpressions, remove_dead_code],
    };
    passes.iter().fold(graph, |graph, pass| {
        let graph = pass(graph);
        debug_assert_eq!(crate::verify(&graph), Ok(()), "{graph}");
        graph
    })
}

/// Rebuilds a graph node by node. `rule` is given each node, with its operands already renamed,
/// and the new nodes so far. It returns the value to use in the node's place, if any is needed.
fn rewrite(
    mut graph: Graph,
    mut rule: impl FnMut(NodeId, Node, &mut PerNode<Node>) -> Option<NodeId>,
) -> Graph {
    let old = std::mem::take(&mut graph.nodes);
    let mut renamed: PerNode<Option<NodeId>> = PerNode::default();
    for (id, node) in old.iter() {
        let operands: Option<_> = node.operands.iter().map(|&operand| renamed[operand]).collect();
        let node = operands.map(|operands| Node { operands, ..node.clone() });
        renamed.push(node.and_then(|node| rule(id, node, &mut graph.nodes)));
    }
    graph.follow(|value| renamed[value]);
    graph
}

/// For each node, whether it is memory of its own that is written or returned. Such a node cannot
/// stand for another with equal contents, nor be replaced by one.
fn has_identity(graph: &Graph) -> PerNode<bool> {
    let allocations = graph.allocations();
    let mut marks = PerNode::filled(graph.nodes.len(), false);
    let writes = graph.nodes.iter().filter(|(_, node)| node.op.is_write()).map(|(id, _)| id);
    for value in writes.chain(graph.outputs.iter().copied()) {
        marks[allocations[value]] = true;
    }
    marks
}

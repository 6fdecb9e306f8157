//! Common subexpression elimination.

use rustc_hash::FxHashMap;

use super::{has_identity, rewrite};
use crate::{Dims, Graph, Op, View};

/// Replaces each node by an earlier one that computes the same thing.
pub fn merge_common_subexpressions(graph: Graph) -> Graph {
    let (has_identity, allocations) = (has_identity(&graph), graph.allocations());
    let error_states: Vec<_> = graph.origins.iter().map(|origin| origin.error_state).collect();
    let mut seen = FxHashMap::default();
    rewrite(graph, |id, node, nodes| {
        // A reshape may be a copy, and then it is memory of its own.
        let owner = if node.op == Op::View(View::Reshape) { allocations[id] } else { id };
        // Equal gathers can merge: if the first raises, the second is never reached.
        let is_repeatable = !node.op.has_effect() || matches!(node.op, Op::Gather(_));
        if has_identity[owner] || !is_repeatable || node.op.is_write() {
            return Some(nodes.push(node));
        }
        // Equal nodes under different `errstate`s give different warnings.
        let context = (node.dtype(), Dims::from(node.dims()), error_states[node.origin.index()]);
        let key = (node.op.clone(), node.operands.clone(), context);
        Some(*seen.entry(key).or_insert_with(|| nodes.push(node)))
    })
}

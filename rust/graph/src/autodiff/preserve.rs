//! Copying what the backward pass reads of a version that a write replaces.
//!
//! All the versions of an array share one buffer, so such a read must be served by a copy that is
//! taken just before the write. Only the window that is read is copied.

use std::sync::Arc;

use anyshape_types::TensorType;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::emit::without_repeats;
use crate::{Axes, AxisIndex, Dims, Graph, IndexMap, Node, NodeId, Op, Order, PerNode, View};

/// Whether `op` reads the elements of its operands.
fn reads(op: &Op) -> bool {
    !matches!(op, Op::Empty(_) | Op::Result(_) | Op::Store(_) | Op::View(View::Index(_)))
}

/// For each write, the values that it replaces and that are read later.
fn late_reads(nodes: &PerNode<Node>) -> FxHashMap<NodeId, Vec<NodeId>> {
    let mut versions: PerNode<NodeId> = PerNode::default();
    let mut writers: FxHashMap<NodeId, NodeId> = FxHashMap::default();
    let mut late: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
    for (id, node) in nodes.iter() {
        let mut reads_a_copy = false;
        for &operand in node.operands.iter().filter(|_| reads(&node.op)) {
            if let Some(&writer) = writers.get(&versions[operand]) {
                late.entry(writer).or_default().push(operand);
                reads_a_copy = true;
            }
        }
        if node.op.is_write() {
            writers.insert(node.operands[0], id);
        }
        let is_view = matches!(node.op, Op::View(_) | Op::Store(_)) && !reads_a_copy;
        versions.push(if is_view { versions[node.operands[0]] } else { id });
    }
    late
}

/// The copy of a value, which lacks the axes that the value only repeats along.
#[derive(Clone, Copy)]
struct Preserved {
    node: NodeId,
    repeats: Axes,
}

/// `graph` with no read of a version that has been replaced.
pub(super) fn preserve(mut graph: Graph) -> crate::error::Result<Graph> {
    for node in graph.nodes.values_mut() {
        let bodies = match &mut node.op {
            Op::For(body) | Op::While(body) => std::slice::from_mut(body),
            Op::If(arms) => &mut Arc::make_mut(arms)[..],
            _ => continue,
        };
        for body in bodies {
            let inner = Arc::make_mut(&mut body.0);
            *inner = preserve(std::mem::take(inner))?;
        }
    }
    let mut late = late_reads(&graph.nodes);
    if late.is_empty() {
        return Ok(graph);
    }
    let old = std::mem::take(&mut graph.nodes);
    let nodes = &mut graph.nodes;
    let mut renamed: PerNode<NodeId> = PerNode::default();
    let mut copies: FxHashMap<NodeId, Preserved> = FxHashMap::default();
    for (id, node) in old.iter() {
        let mut operand = |&operand: &NodeId| match copies.get(&operand).filter(|_| reads(&node.op))
        {
            Some(copy) => {
                let dims = Dims::from(old[operand].dims());
                let kept = (Axes::all(dims.len()) - copy.repeats).iter().map(AxisIndex::along);
                derive(nodes, copy.node, Op::View(View::Index(kept.collect())), dims)
            }
            None => renamed[operand],
        };
        let operands = node.operands.iter().map(&mut operand).collect();
        for value in late.remove(&id).unwrap_or_default() {
            if copies.contains_key(&value) {
                continue;
            }
            // The view may be younger than the write, so it is made again.
            let (mut source, mut map) = (value, IndexMap::identity(old[value].dims().len()));
            while let Op::View(View::Index(inner)) = &old[source].op {
                (source, map) = (old[source].operands[0], inner.through(&map)?);
            }
            let (repeats, map, dims) = without_repeats(&map, &old[value].dims().into());
            let window = derive(nodes, renamed[source], Op::View(View::Index(map)), dims.clone());
            let node = derive(nodes, window, Op::Cast(Order::K), dims);
            copies.insert(value, Preserved { node, repeats });
        }
        renamed.push(nodes.push(Node { operands, ..node.clone() }));
    }
    graph.follow(|value| Some(renamed[value]));
    Ok(graph)
}

/// Adds `op` of `source`, unless it is a view of all of it.
fn derive(nodes: &mut PerNode<Node>, source: NodeId, op: Op, dims: Dims) -> NodeId {
    let from = &nodes[source];
    if matches!(&op, Op::View(View::Index(map)) if map.is_identity() && from.dims() == &dims[..]) {
        return source;
    }
    let (ty, origin) = (TensorType::array(from.dtype(), dims), from.origin);
    nodes.push(Node { op, operands: smallvec![source], ty, origin })
}

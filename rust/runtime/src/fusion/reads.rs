//! What a node reads and writes, element by element.

use anyshape_graph::{Graph, IndexMap, NodeId, Op, View};
use anyshape_types::{SymError, SymInt};

use super::group::Member;
use super::products;

/// The value that `node` at `at` is an element of, and where: index views are looked through.
pub(super) fn source(
    graph: &Graph,
    mut node: NodeId,
    at: &IndexMap,
) -> Result<(NodeId, IndexMap), SymError> {
    let is_stretched = graph.nodes[node].dims().is_empty();
    let mut at = if is_stretched { IndexMap::default() } else { at.clone() };
    while let Op::View(View::Index(map)) = &graph.nodes[node].op {
        (node, at) = (graph.nodes[node].operands[0], map.through(&at)?);
    }
    Ok((node, at))
}

/// The operands that a member reads element by element. The base of a write is not among them,
/// nor is a table.
pub(super) fn element_operands(graph: &Graph, node: NodeId) -> &[NodeId] {
    let node = &graph.nodes[node];
    &node.operands[usize::from(node.op.is_write()) + node.tables().len()..]
}

/// What `member` reads element by element: each value, and where.
pub fn reads<'a>(
    graph: &'a Graph,
    member: &'a Member,
) -> impl Iterator<Item = Result<(NodeId, IndexMap), SymError>> + 'a {
    element_operands(graph, member.node).iter().enumerate().map(|(position, &operand)| match graph
        .nodes[member.node]
        .op
    {
        Op::Matmul => source(graph, operand, &products::factor_at(&member.operands_at, position)),
        _ => source(graph, operand, &member.operands_at),
    })
}

/// The sizes of what `node` writes, if it is a write of only a part of its base.
pub(super) fn written_dims(graph: &Graph, node: NodeId) -> Option<&[SymInt]> {
    match &graph.nodes[node].op {
        Op::Update(path) => path.last().map(|(_, dims)| &dims[..]),
        Op::Scatter(_) => Some(graph.nodes[graph.nodes[node].operands[2]].dims()),
        _ => None,
    }
}

/// Whether `op` computes elements, and is no host call.
pub(super) fn is_work(op: &Op) -> bool {
    use Op::{Call, Constant, Empty, Input, Number, Result, Store, View};
    !matches!(
        op,
        Input(_) | Constant(_) | Number(_) | Empty(_) | View(_) | Store(_) | Result(_) | Call(_)
    )
}

//! A graph as a drawing in Graphviz's language, with a box around each fused group.

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{Graph, NodeId, Op, PerNode};
use anyshape_types::{SymError, SymInt, list};

use crate::fusion::fuse;

/// Fusion depends on sizes, and a graph has none. It is drawn as it fuses at moderate ones.
struct Moderate;

impl Evaluate for Moderate {
    fn value(&self, size: &SymInt) -> Option<i64> {
        Some(size.as_const().unwrap_or(64))
    }
}

/// `text` as a string in which Graphviz finds no escape, entity or markup.
fn quoted(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", text.replace('\n', "\\n").replace(char::is_control, " "))
}

/// The drawing of `graph`. A value that several groups compute is drawn in the first.
pub fn to_dot(graph: &Graph) -> Result<String, SymError> {
    let groups = fuse(graph, &Moderate)?.groups;
    let mut group_of = PerNode::filled(graph.nodes.len(), None);
    for (number, group) in groups.iter().enumerate() {
        group.members.iter().for_each(|member| group_of[member.node] = Some(number));
    }
    let mut clusters = vec![String::new(); groups.len()];
    let mut text = String::from("digraph {\n  node [shape=box, fontname=monospace]\n");
    let mut edges = String::new();
    let is_drawn = |id: NodeId| graph.is_named(id) || matches!(graph.nodes[id].op, Op::Input(_));
    for (id, node) in
        graph.nodes.iter().filter(|&(id, _)| is_drawn(id) || graph.outputs.contains(&id))
    {
        let label = if graph.is_named(id) {
            format!("{id} = {}\n{}", graph.node_text(node), node.ty)
        } else {
            format!("{}\n{}", graph.operand_text(id), node.ty)
        };
        let outline = if graph.outputs.contains(&id) { ", peripheries=2" } else { "" };
        *group_of[id].map_or(&mut text, |group| &mut clusters[group]) +=
            &format!("  n{} [label={}{outline}]\n", id.index(), quoted(&label));
        for operand in node.operands.iter().filter(|&&operand| is_drawn(operand)) {
            edges += &format!("  n{} -> n{}\n", operand.index(), id.index());
        }
    }
    for (number, (group, nodes)) in groups.iter().zip(clusters).rev().enumerate() {
        let label = quoted(&format!("fused over [{}]", list(&group.extents)));
        text +=
            &format!("  subgraph cluster{number} {{\n  label={label} style=rounded\n{nodes}  }}\n");
    }
    Ok(text + &edges + "}\n")
}

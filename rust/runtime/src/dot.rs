//! A graph as a drawing in Graphviz's language, with a box around each fused group and each body.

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
    let mut drawing = Drawing::default();
    let nodes = drawing.draw(graph, "n", graph.has_control_flow())?;
    Ok(format!("digraph {{\n  node [shape=box, fontname=monospace]\n{nodes}{}}}\n", drawing.edges))
}

#[derive(Default)]
struct Drawing {
    /// They come last, since an edge inside a cluster would draw both of its ends there.
    edges: String,
    clusters: usize,
}

/// Whether a value has a box. A scalar is written in the boxes that use it.
fn is_drawn(graph: &Graph, id: NodeId) -> bool {
    graph.is_named(id) || matches!(graph.nodes[id].op, Op::Input(_)) || graph.outputs.contains(&id)
}

impl Drawing {
    fn cluster(&mut self, label: &str, style: &str, nodes: &str) -> String {
        self.clusters += 1;
        let (number, label) = (self.clusters - 1, quoted(label));
        format!("  subgraph cluster{number} {{\n  label={label} style={style}\n{nodes}  }}\n")
    }

    /// The boxes of the top level or of a body, whose names start with `prefix`. Fusion works on
    /// flat graphs, so none is shown where there is control flow.
    fn draw(&mut self, graph: &Graph, prefix: &str, is_control: bool) -> Result<String, SymError> {
        let groups = if is_control { Vec::new() } else { fuse(graph, &Moderate)?.groups };
        let mut group_of = PerNode::filled(graph.nodes.len(), None);
        for (number, group) in groups.iter().enumerate() {
            group.members.iter().for_each(|member| group_of[member.node] = Some(number));
        }
        let (mut text, mut clusters) = (String::new(), vec![String::new(); groups.len()]);
        for (id, node) in graph.nodes.iter().filter(|&(id, _)| is_drawn(graph, id)) {
            let label = match node.op {
                Op::Guard(_) => graph.node_text(node),
                Op::Snapshot(_) => format!("{id} = {}", graph.node_text(node)),
                _ if graph.is_named(id) => format!("{id} = {}\n{}", graph.node_text(node), node.ty),
                _ => format!("{}\n{}", graph.operand_text(id), node.ty),
            };
            let outline = if graph.outputs.contains(&id) { ", peripheries=2" } else { "" };
            *group_of[id].map_or(&mut text, |group| &mut clusters[group]) +=
                &format!("  {prefix}{} [label={}{outline}]\n", id.index(), quoted(&label));
            // The other operands of a region lead to the inputs of its bodies.
            let own = match node.op {
                Op::For(_) | Op::If(_) => &node.operands[..1],
                Op::While(_) => &[],
                _ => &node.operands[..],
            };
            for operand in own.iter().filter(|&&operand| is_drawn(graph, operand)) {
                self.edges += &format!("  {prefix}{} -> {prefix}{}\n", operand.index(), id.index());
            }
            text += &self.draw_bodies(graph, prefix, id)?;
        }
        for (group, nodes) in groups.iter().zip(clusters).rev() {
            let label = format!("fused over [{}]", list(&group.extents));
            text += &self.cluster(&label, "rounded", &nodes);
        }
        Ok(text)
    }

    /// A cluster for each body of the node `id`, with dashed edges into it and out to the node.
    fn draw_bodies(&mut self, graph: &Graph, prefix: &str, id: NodeId) -> Result<String, SymError> {
        let (node, mut text) = (&graph.nodes[id], String::new());
        for (position, (body, first)) in node.op.bound_bodies().enumerate() {
            let region = format!("{prefix}{}", id.index());
            let inner = format!("{region}_{position}_");
            let nodes = self.draw(body, &inner, true)?;
            let part = if let Op::If(_) = node.op { ["then", "else"][position] } else { "body" };
            text += &self.cluster(&format!("{part} of {id}"), "dashed", &nodes);
            let mut edge = |from, to| self.edges += &format!("  {from} -> {to} [style=dashed]\n");
            for (input, each) in body.nodes.iter() {
                let Op::Input(position) = each.op else { continue };
                let operand = node.operands[first + position];
                if is_drawn(graph, operand) {
                    edge(
                        format!("{prefix}{}", operand.index()),
                        format!("{inner}{}", input.index()),
                    );
                }
            }
            for output in &body.outputs {
                edge(format!("{inner}{}", output.index()), region.clone());
            }
        }
        Ok(text)
    }
}

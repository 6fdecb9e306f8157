//! A plan's steps in words. The text is for people, and may change.

use anyshape_graph::{Graph, NodeId, Op};

use crate::ExecutionPlan;
use crate::fused::{Formula, Fused, Place};
use crate::program::{Program, Work};

/// Unrolled loops make long plans, of which only this many steps, and ops of a step, are shown.
const SHOWN: usize = 24;

fn abridged(mut items: Vec<String>, separator: &str) -> String {
    if items.len() > SHOWN {
        let rest = items.split_off(SHOWN).len();
        items.push(format!("... and {rest} more"));
    }
    items.join(separator)
}

fn fused_text(graph: &Graph, fused: &Fused) -> (String, NodeId) {
    let computed = fused.values.iter().filter(|value| !matches!(value.formula, Formula::Load(_)));
    let mut nodes: Vec<NodeId> = computed.flat_map(|value| value.nodes.iter().copied()).collect();
    nodes.sort_unstable();
    let name = |&node: &NodeId| match &graph.nodes[node].op {
        Op::Reduce(reduction, _) if reduction.finds_position() => reduction.name().to_string(),
        Op::Reduce(reduction, _) => format!("{}.reduce", reduction.name()),
        op => op.name().to_string(),
    };
    let ops = if nodes.is_empty() {
        "copy".into()
    } else {
        abridged(nodes.iter().map(name).collect(), ", ")
    };
    let written = fused.places.iter().filter_map(|place| match place {
        Place::Written(node, _) => Some(*node),
        _ => None,
    });
    let written: Vec<NodeId> = written.collect();
    let extents: Vec<_> = fused.extents.iter().map(ToString::to_string).collect();
    let results = abridged(written.iter().map(ToString::to_string).collect(), ", ");
    (format!("fused over [{}]: {ops} -> {results}", extents.join(", ")), written[written.len() - 1])
}

fn program_text(graph: &Graph, program: &Program) -> String {
    let single =
        |node: NodeId| (format!("{} -> {node}", graph.node_text(&graph.nodes[node])), node);
    let steps = program.stages.iter().flat_map(|stage| {
        let steps = stage.steps.iter().map(|step| match &step.work {
            Work::Fused(fused) => fused_text(graph, fused),
            Work::Matmul(node) | Work::Reshape(node) => single(*node),
        });
        steps.chain(stage.call.map(single))
    });
    abridged(steps.map(|(text, node)| format!("{text}  # {}", graph.origin(node))).collect(), "\n")
}

impl ExecutionPlan {
    /// The steps, one to a line, of each way of fusing that calls have needed, the newest first.
    /// There are several where reductions have been both short enough to stay in cache and not.
    pub fn describe(&self) -> Vec<String> {
        self.programs().iter().map(|program| program_text(&self.graph, program)).collect()
    }
}

//! A plan's steps, and the guards that a call has failed, in words. The text is for people, and may
//! change.

use anyshape_graph::{Graph, NodeId, Op, Origin, OriginId};
use anyshape_types::{Condition, Symbol, list};

use crate::fused::{Formula, Fused, Place};
use crate::program::{Program, Work};
use crate::{ArgumentSpec, ExecutionPlan, Mismatch, Scalars};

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
        Op::Scan(reduction, _) => format!("{}.accumulate", reduction.name()),
        Op::Scatter(scatter) => {
            scatter.combine.map_or("scatter".into(), |combine| format!("{}.at", combine.name()))
        }
        op => op.name().to_string(),
    };
    let ops = if nodes.is_empty() {
        "copy".into()
    } else {
        abridged(nodes.iter().map(name).collect(), ", ")
    };
    let written = fused.writes.iter().copied().chain(fused.targets());
    let written = written.filter_map(|(_, place)| match fused.places[place] {
        Place::Written(node, _) | Place::Target(node, ..) => Some(node),
        _ => None,
    });
    let written: Vec<NodeId> = written.collect();
    let extents = list(&fused.extents);
    if written.is_empty() {
        return (format!("fused over [{extents}]: check of indices"), nodes[nodes.len() - 1]);
    }
    let results = abridged(written.iter().map(ToString::to_string).collect(), ", ");
    (format!("fused over [{extents}]: {ops} -> {results}"), written[written.len() - 1])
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

impl ArgumentSpec {
    /// What `graph` demanded of the call that came as far as `scalars`, and the line that did.
    pub fn describe<'a>(
        &self,
        graph: &'a Graph,
        mismatch: Mismatch,
        scalars: &Scalars,
    ) -> (String, Option<&'a Origin>) {
        let name = |input: usize| &graph.inputs[input].name;
        let origin = |id: OriginId| Some(&graph.origins[id.index()]);
        let assumed = |guard| format!("it was assumed that {guard}");
        match mismatch {
            Mismatch::Count => (format!("{} arguments were expected", graph.inputs.len()), None),
            Mismatch::Type(input) => (format!("`{}` was expected", graph.inputs[input]), None),
            Mismatch::Mode => ("the rounding or flush-to-zero mode has changed".into(), None),
            Mismatch::Statement(id) => (
                assumed(graph.statement_guard_text(id).unwrap_or_default()),
                origin(graph.prologue[id.index()].1),
            ),
            Mismatch::Condition => {
                let value =
                    |symbol: &Symbol| scalars.symbols.get(self.symbols.number(symbol)?).copied();
                let is_broken =
                    |(premise, _): &&(Condition, _)| premise.evaluate(&value) != Ok(true);
                let Some((premise, line)) = graph.premises.iter().find(is_broken) else {
                    return ("a size overflows".into(), None);
                };
                let values = premise
                    .expr()
                    .symbols()
                    .into_iter()
                    .filter_map(|s| Some(format!("{s} is {}", value(&s)?)));
                (format!("{}, and {}", assumed(premise.to_string()), list(values)), origin(*line))
            }
            Mismatch::Layout(position) => (assumed(graph.layout_guard_text(position)), None),
            Mismatch::ReadOnly(input) => {
                (format!("`{}` is written, and is read-only", name(input)), None)
            }
            Mismatch::Overlap(a, b) if a == b => {
                (format!("`{}` is written, and its elements overlap", name(a)), None)
            }
            Mismatch::Overlap(a, b) => {
                (format!("`{}` is written, and overlaps `{}`", name(a), name(b)), None)
            }
        }
    }
}

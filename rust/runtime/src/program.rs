//! A graph as a list of steps, with the lifetime of each buffer.
//!
//! Host calls cut the list into stages. What a call returns is known only once it has run, so each
//! stage is scheduled, and its results allocated, when the one before it is done.

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{Graph, NodeId, Op, PerNode, View};
use anyshape_types::SymError;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::ExecutionPlan;
use crate::fused::{Fused, Place};
use crate::fusion::{Answers, Fusion, fuse};
use crate::rules::Rules;

/// One way of fusing a plan.
pub struct Program {
    /// The sizes for which this program is the one to choose.
    pub answers: Answers,
    pub stages: Vec<Stage>,
    pub rules: Rules,
    /// The buffers that must hold zeros when they are allocated.
    pub zeroed: FxHashSet<NodeId>,
}

/// Steps that run without the host, and then at most one host call.
#[derive(Default)]
pub struct Stage {
    /// The host's buffers that are first touched in this stage.
    pub allocates: Vec<NodeId>,
    pub steps: Vec<Step>,
    /// The host call that ends the stage. The last has none.
    pub call: Option<NodeId>,
    /// The host's buffers that are last touched in this stage, or by that call.
    pub releases: Vec<NodeId>,
}

/// A fused group, a large matrix product or a reshape, with its scratch buffers.
pub struct Step {
    pub work: Work,
    /// The scratch buffers that this step is the first to touch.
    pub allocates: SmallVec<[NodeId; 2]>,
    /// Those that it is the last to touch.
    pub releases: SmallVec<[NodeId; 2]>,
}

pub enum Work {
    Fused(Box<Fused>),
    Matmul(NodeId),
    /// Copies, if the strides of the call allow no view.
    Reshape(NodeId),
}

impl Work {
    /// The values whose memory it touches.
    pub fn touches(&self, graph: &Graph) -> Vec<NodeId> {
        match self {
            Self::Fused(fused) => {
                let memory = fused.places.iter().filter_map(|place| match place {
                    Place::Read(node, _) | Place::Written(node, _) => Some(*node),
                    Place::Table(node, ..) | Place::Target(node, ..) => Some(*node),
                    Place::Index(_) | Place::Position(_) => None,
                });
                memory.collect()
            }
            Self::Matmul(node) | Self::Reshape(node) => with_operands(graph, *node),
        }
    }
}

fn with_operands(graph: &Graph, node: NodeId) -> Vec<NodeId> {
    graph.nodes[node].operands.iter().copied().chain([node]).collect()
}

/// A step of a stage. With no step, it is the end of the stage.
#[derive(Clone, Copy)]
struct ProgramPoint {
    stage: usize,
    step: Option<usize>,
}

#[derive(Clone, Copy)]
struct Lifetime {
    first: ProgramPoint,
    last: ProgramPoint,
    /// Whether the host sees the buffer, and so must own it.
    is_exported: bool,
}

impl Program {
    pub fn new(plan: &ExecutionPlan, sizes: &impl Evaluate) -> Result<Self, SymError> {
        let graph = &*plan.graph;
        let Fusion { groups, unfused, zeroed, exposed_scatters, answers } = fuse(graph, sizes)?;
        let mut ordered = Vec::new();
        for group in groups {
            let mut add =
                |fused: Fused| ordered.push((group.position, Some(Work::Fused(fused.into()))));
            let is_exposed = |node: NodeId| exposed_scatters.contains(&node);
            if group.members.iter().any(|member| is_exposed(member.node)) {
                add(Fused::lower(plan, &group)?.into_checks(is_exposed));
            }
            add(Fused::lower(plan, &group)?);
        }
        ordered.extend(unfused.into_iter().map(|node| match graph.nodes[node].op {
            Op::Matmul => (node, Some(Work::Matmul(node))),
            Op::View(View::Reshape) => (node, Some(Work::Reshape(node))),
            _ => (node, None),
        }));
        ordered.sort_by_key(|(position, _)| *position);

        let mut stages = vec![Stage::default()];
        for (position, work) in ordered {
            let stage = stages.last_mut().expect("there is always a stage");
            if let Some(work) = work {
                stage.steps.push(Step {
                    work,
                    allocates: SmallVec::new(),
                    releases: SmallVec::new(),
                });
            } else {
                stage.call = Some(position);
                stages.push(Stage::default());
            }
        }
        let mut program = Self { answers, rules: Rules::new(plan, &stages), stages, zeroed };
        program.plan_buffers(graph);
        Ok(program)
    }

    fn plan_buffers(&mut self, graph: &Graph) {
        // Whether a reshape copies depends on the call. So it has a buffer of its own, and also
        // keeps its source alive.
        let is_reshape = |id: NodeId| graph.nodes[id].op == Op::View(View::Reshape);
        let mut nearest: PerNode<NodeId> = PerNode::default();
        for (id, node) in graph.nodes.iter() {
            nearest.push(if node.op.shares_memory() && !is_reshape(id) {
                nearest[node.operands[0]]
            } else {
                id
            });
        }
        let source =
            |&buffer: &NodeId| is_reshape(buffer).then(|| nearest[graph.nodes[buffer].operands[0]]);

        let mut lives: PerNode<Option<Lifetime>> = PerNode::filled(graph.nodes.len(), None);
        let mut touch = |values: Vec<NodeId>, now: ProgramPoint| {
            for buffer in values
                .into_iter()
                .flat_map(|value| std::iter::successors(Some(nearest[value]), source))
            {
                let life = lives[buffer].get_or_insert(Lifetime {
                    first: now,
                    last: now,
                    is_exported: false,
                });
                life.last = now;
                life.is_exported |= now.step.is_none();
            }
        };
        for (stage, Stage { steps, call, .. }) in self.stages.iter().enumerate() {
            for (step, Step { work, .. }) in steps.iter().enumerate() {
                touch(work.touches(graph), ProgramPoint { stage, step: Some(step) });
            }
            let seen_by_host =
                call.map_or_else(|| graph.outputs.clone(), |call| with_operands(graph, call));
            touch(seen_by_host, ProgramPoint { stage, step: None });
        }

        for (buffer, life) in lives.iter() {
            let Some(Lifetime { first, last, is_exported }) = *life else { continue };
            match (&graph.nodes[buffer].op, first.step.zip(last.step).filter(|_| !is_exported)) {
                (Op::Input(_), _) | (Op::Constant(_) | Op::Number(_), Some(_)) => {}
                (Op::Call(_) | Op::Result(_), _) => self.stages[last.stage].releases.push(buffer),
                (_, Some((first_step, last_step))) => {
                    self.stages[first.stage].steps[first_step].allocates.push(buffer);
                    self.stages[last.stage].steps[last_step].releases.push(buffer);
                }
                (_, None) => {
                    self.stages[first.stage].allocates.push(buffer);
                    self.stages[last.stage].releases.push(buffer);
                }
            }
        }
    }
}

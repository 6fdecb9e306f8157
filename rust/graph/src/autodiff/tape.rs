//! The stretch of a graph that one call of a differentiated function has added.

use std::ops::Range;

use anyshape_types::{DTypeKind, SymInt};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{GradError, Obstacle};
use crate::error::Result;
use crate::{Builder, FloatId, FloatOp, NodeId, Number, Op, OriginId, Statement};

/// What a builder knows of the tapes on it.
#[derive(Debug, Default)]
pub(crate) struct Tapes {
    /// How many are recording. What is added now may be differentiated only if one is.
    pub open: usize,
    /// Whether any has been swept.
    pub is_swept: bool,
    /// The values through which no derivative passes.
    pub stopped: FxHashSet<NodeId>,
}

/// What a gradient is taken with respect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Parameter {
    Array(NodeId),
    Float(FloatId),
}

/// The nodes and the statements of one call, and its parameters among them.
///
/// A parameter is an alias of its own for the argument. What the function reaches in another way,
/// as a second argument or through a closure, is therefore a constant even if it is the same array.
#[derive(Clone, Debug)]
pub struct Tape {
    nodes: Range<usize>,
    /// Those that a sweep visits, which leaves out the nodes of inner bodies.
    pub(super) ids: Vec<NodeId>,
    /// The values that depend on a parameter, once it is marked.
    live: FxHashSet<NodeId>,
    /// Whether it is one body of a function with control flow, whose live values the host has found.
    pub(super) is_body: bool,
    pub(super) statements: Range<usize>,
    pub(super) parameters: IndexSet<Parameter, FxBuildHasher>,
    /// The floats that depend on a parameter.
    pub(super) live_floats: FxHashSet<FloatId>,
}

impl Tape {
    /// Starts to record what is added to `builder`.
    pub fn open(builder: &mut Builder) -> Self {
        builder.tapes.open += 1;
        let (node, statement) = (builder.graph.nodes.len(), builder.graph.prologue.len());
        Self {
            nodes: node..node,
            ids: Vec::new(),
            live: FxHashSet::default(),
            is_body: false,
            statements: statement..statement,
            parameters: IndexSet::default(),
            live_floats: FxHashSet::default(),
        }
    }

    /// A closed tape of the nodes `ids`. Of those and of `parameters`, the `live` ones are swept.
    pub fn over(ids: Vec<NodeId>, parameters: &[NodeId], live: &[NodeId]) -> Self {
        Self {
            nodes: 0..0,
            ids,
            live: live.iter().chain(parameters).copied().collect(),
            is_body: true,
            statements: 0..0,
            parameters: parameters.iter().copied().map(Parameter::Array).collect(),
            live_floats: FxHashSet::default(),
        }
    }

    /// Whether any tape is recording.
    pub fn is_any_open(builder: &Builder) -> bool {
        builder.tapes.open > 0
    }

    /// Lets no derivative pass through `value`.
    pub fn stop(builder: &mut Builder, value: NodeId) {
        builder.tapes.stopped.insert(value);
    }

    /// Whether `value` has been [stopped](Self::stop).
    pub fn is_stopped(builder: &Builder, value: NodeId) -> bool {
        builder.tapes.stopped.contains(&value)
    }

    /// Whether it has no loop or branch.
    pub fn is_straight(&self, builder: &Builder) -> bool {
        self.ids.iter().all(|&id| builder.nodes()[id].op.bodies().is_empty())
    }

    /// The next parameter, which is a view of all of `x`.
    pub fn watch(&mut self, builder: &mut Builder, x: NodeId) -> Result<NodeId> {
        let alias = builder.alias(x)?;
        self.parameters.insert(Parameter::Array(alias));
        Ok(alias)
    }

    /// The next parameter, which is equal to the float `x`.
    pub fn watch_float(&mut self, builder: &mut Builder, x: FloatId) -> Result<FloatId> {
        let same = FloatOp::from_name("max").expect("it is in the table");
        let alias = builder.float_apply(same, x, x)?;
        self.parameters.insert(Parameter::Float(alias));
        self.live_floats.insert(alias);
        Ok(alias)
    }

    /// Stops recording, and checks that the call has had no effect and has hidden nothing.
    pub fn close(&mut self, builder: &mut Builder) -> super::Result<()> {
        builder.tapes.open -= 1;
        let graph = &builder.graph;
        (self.nodes.end, self.statements.end) = (graph.nodes.len(), graph.prologue.len());
        let refuse = |obstacle, origin: OriginId| {
            Err(GradError::At(obstacle, graph.origins[origin.index()].clone()))
        };
        // A chain of versions that starts outside has a first write, whose base is from outside.
        let all = self.nodes.clone().map(NodeId::new);
        self.ids = all.clone().filter(|&id| builder.owns(id) || builder.is_fixed(id)).collect();
        for node in all.map(|id| &graph.nodes[id]).filter(|node| node.op.is_write()) {
            let base = node.operands[0];
            if !self.nodes.contains(&base.index()) || builder.is_fixed(base) {
                return refuse(Obstacle::Write, node.origin);
            }
        }
        for index in self.statements.clone() {
            let is_live = |float| self.live_floats.contains(float);
            match &graph.prologue[index] {
                (Statement::Apply(_, operands), _) if operands.iter().any(is_live) => {
                    self.live_floats.insert(FloatId::new(index));
                }
                (Statement::Pin(float, _), origin) if is_live(float) => {
                    return refuse(Obstacle::Escape, *origin);
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn is_parameter(&self, node: NodeId) -> bool {
        self.parameters.contains(&Parameter::Array(node))
    }

    /// Whether `node` depends on a parameter, once the tape is marked.
    pub(super) fn requires_grad(&self, node: NodeId) -> bool {
        self.live.contains(&node)
    }

    /// Whether `node` depends on a parameter and is none, once the tape is marked.
    pub(super) fn is_intermediate(&self, node: NodeId) -> bool {
        self.requires_grad(node) && !self.is_parameter(node)
    }

    pub(super) fn array_parameters(&self) -> impl Iterator<Item = NodeId> {
        self.parameters.iter().filter_map(|parameter| match parameter {
            Parameter::Array(node) => Some(*node),
            Parameter::Float(_) => None,
        })
    }

    /// The sizes that a sweep of the marked tape must meet, in order: `None` where one is static.
    pub(super) fn sizes(&self, builder: &Builder) -> Vec<Option<SymInt>> {
        let visited = self.ids.iter().rev().copied().filter(|&id| self.is_intermediate(id));
        let sizes = visited.chain(self.array_parameters()).flat_map(|id| builder.dims(id));
        sizes.map(|size| size.as_const().is_none().then_some(size)).collect()
    }

    /// Sets `requires_grad` on the values that depend on a parameter, and clears it on the others.
    pub(super) fn mark(&mut self, builder: &mut Builder) {
        for &id in &self.ids {
            let node = &builder.graph.nodes[id];
            let any = |operands: &[NodeId]| operands.iter().any(|x| self.live.contains(x));
            let depends = match &node.op {
                _ if self.is_body => self.live.contains(&id),
                _ if builder.tapes.stopped.contains(&id) => false,
                Op::Number(Number::Float(float)) => self.live_floats.contains(float),
                // The first result may be an integer where this one is not.
                Op::Result(_) => any(&builder.graph.nodes[node.operands[0]].operands),
                Op::View(_) if self.is_parameter(id) => true,
                _ => any(node.data_operands()),
            };
            let varies = matches!(node.dtype().kind(), DTypeKind::Float | DTypeKind::Complex);
            let flag = (depends && varies).then_some(true);
            self.live.extend(flag.map(|_| id));
            if node.ty.fields().requires_grad != flag {
                builder.graph.nodes[id].ty = node.ty.with_requires_grad(flag);
            }
        }
    }
}

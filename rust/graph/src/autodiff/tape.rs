//! The stretch of a graph that one call of a differentiated function has added.

use std::ops::Range;

use anyshape_types::DTypeKind;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{GradError, Obstacle};
use crate::error::Result;
use crate::{Builder, FloatId, FloatOp, IndexMap, NodeId, Number, Op, OriginId, Statement, View};

/// What a builder knows of the tapes on it.
#[derive(Debug, Default)]
pub(crate) struct Tapes {
    /// How many are recording. What is added now may be differentiated only if one is.
    pub open: usize,
    /// Whether any has been swept.
    pub is_swept: bool,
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
    pub(super) nodes: Range<usize>,
    pub(super) statements: Range<usize>,
    pub(super) parameters: IndexSet<Parameter, FxBuildHasher>,
    /// The floats that depend on a parameter.
    pub(super) live_floats: FxHashSet<FloatId>,
    /// Whether it was opened while another tape was recording.
    pub(super) is_nested: bool,
}

impl Tape {
    /// Starts to record what is added to `builder`.
    pub fn open(builder: &mut Builder) -> Self {
        builder.tapes.open += 1;
        let (node, statement) = (builder.graph.nodes.len(), builder.graph.prologue.len());
        Self {
            nodes: node..node,
            statements: statement..statement,
            parameters: IndexSet::default(),
            live_floats: FxHashSet::default(),
            is_nested: builder.tapes.open > 1,
        }
    }

    /// The next parameter, which is a view of all of `x`.
    pub fn watch(&mut self, builder: &mut Builder, x: NodeId) -> Result<NodeId> {
        let dims = builder.dims(x);
        let whole = Op::View(View::Index(IndexMap::identity(dims.len())));
        let alias = builder.push(whole, &[x], builder.dtype(x), dims)?;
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
        for node in self.ids().map(|id| &graph.nodes[id]).filter(|node| node.op.is_write()) {
            let base = node.operands[0];
            if !self.holds(base) || matches!(graph.nodes[base].op, Op::Input(_)) {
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

    pub(super) fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        self.nodes.clone().map(NodeId::new)
    }

    pub(super) fn holds(&self, node: NodeId) -> bool {
        self.nodes.contains(&node.index())
    }

    pub(super) fn is_parameter(&self, node: NodeId) -> bool {
        self.parameters.contains(&Parameter::Array(node))
    }

    /// Whether `node` depends on a parameter. Its type says so, once the tape is marked.
    pub(super) fn requires_grad(&self, builder: &Builder, node: NodeId) -> bool {
        self.holds(node) && builder.graph.nodes[node].ty.fields().requires_grad == Some(true)
    }

    /// Sets `requires_grad` on the values that depend on a parameter, and clears it on the others.
    pub(super) fn mark(&self, builder: &mut Builder) {
        for id in self.ids() {
            let node = &builder.graph.nodes[id];
            let any = |operands: &[NodeId]| {
                operands.iter().any(|&operand| self.requires_grad(builder, operand))
            };
            let depends = match &node.op {
                Op::Number(Number::Float(float)) => self.live_floats.contains(float),
                // The first result may be an integer where this one is not.
                Op::Result(_) => any(&builder.graph.nodes[node.operands[0]].operands),
                Op::View(_) if self.is_parameter(id) => true,
                _ => any(node.data_operands()),
            };
            let varies = matches!(node.dtype().kind(), DTypeKind::Float | DTypeKind::Complex);
            let flag = (depends && varies).then_some(true);
            if node.ty.fields().requires_grad != flag {
                builder.graph.nodes[id].ty = node.ty.with_requires_grad(flag);
            }
        }
    }
}

//! Building a graph: the type rule of each op, applied as the node is added.
//!
//! The caller chooses dtypes, as NumPy does. The builder works out sizes, makes broadcasting
//! explicit, and records in [`Sizes`] whatever it had to assume.
//!
//! ```
//! use anyshape_graph::{Builder, Ufunc};
//! use anyshape_types::DType::Float64;
//!
//! let mut builder = Builder::default();
//! let x = builder.declared_input("x", Float64, ["n".parse()?].into_iter().collect())?;
//! let y = builder.declared_input("y", Float64, ["m".parse()?].into_iter().collect())?;
//! let sum = builder.map(Ufunc::from_name("add").unwrap(), &[x, y], Float64)?;
//! builder.output(sum);
//! assert_eq!(builder.finish()?.guard_texts(), ["m == n"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compute;
mod floats;
mod outline;
mod regions;
mod repeats;
mod replay;
mod sizes;
mod unknowns;
mod views;
mod work;

use anyshape_types::{
    Comparison, Condition, DType, NamedTensorMeta, SymInt, Symbol, TensorFields, TensorType,
};
use outline::Outliner;
use regions::Drafts;
pub use regions::{BodyId, Carried};
pub use replay::{Point, Region};
use rustc_hash::{FxHashMap, FxHashSet};
pub use sizes::{Pin, Sizes};
use unknowns::ForStrides;
pub use views::Subscript;
pub(crate) use views::volume;
pub use work::Work;

use crate::autodiff::{self, Tapes};
use crate::error::{BuildError, Result};
use crate::layout::{self, Evaluate, Layout, LayoutQuery};
use crate::{
    Axes, Dims, ErrorState, Graph, Input, InputKind, LayoutGuard, Node, NodeId, Op, Origin,
    OriginId, PerNode, SizeWarning,
};

/// The sizes and strides of an array in the traced call.
pub type Example = Layout;

/// A graph under construction.
#[derive(Debug)]
pub struct Builder {
    pub(crate) graph: Graph,
    pub(crate) sizes: Sizes,
    pub(crate) tapes: Tapes,
    drafts: Drafts,
    /// The names of the symbols so far.
    names: FxHashSet<String>,
    /// The value of each statement of the prologue in the traced call.
    float_examples: Vec<Option<f64>>,
    /// The layouts of the first nodes in the traced call. The rest are worked out when asked for.
    layouts: PerNode<Option<Layout>>,
    input_examples: FxHashMap<usize, Example>,
    /// Whether an input with no example is taken to be row-major.
    assumes_row_major: bool,
}

impl Default for Builder {
    fn default() -> Self {
        let mut graph = Graph::default();
        graph.origins.insert(Origin::default());
        Self {
            graph,
            sizes: Sizes::default(),
            tapes: Tapes::default(),
            drafts: Drafts::default(),
            names: FxHashSet::default(),
            float_examples: Vec::new(),
            layouts: PerNode::default(),
            input_examples: FxHashMap::default(),
            assumes_row_major: false,
        }
    }
}

impl Builder {
    /// The most nodes, and the most statements, that a graph may have.
    pub const NODE_LIMIT: usize = 200_000;

    /// The nodes so far.
    pub fn nodes(&self) -> &PerNode<Node> {
        &self.graph.nodes
    }

    /// What is known of the symbols.
    pub fn sizes(&mut self) -> &mut Sizes {
        &mut self.sizes
    }

    /// The sizes of `value`, in their simplest form.
    pub fn dims(&self, value: NodeId) -> Dims {
        self.graph.nodes[value].dims().iter().map(|dim| self.sizes.simplify(dim)).collect()
    }

    /// The dtype of `value`.
    pub fn dtype(&self, value: NodeId) -> DType {
        self.graph.nodes[value].dtype()
    }

    /// Where `value` came from.
    pub fn origin_of(&self, value: NodeId) -> &Origin {
        self.graph.origin(value)
    }

    /// The place at which `value`, or what it was computed from, came to have its sizes.
    pub fn shaped_at(&self, value: NodeId) -> &Origin {
        let (nodes, dims) = (&self.graph.nodes, self.dims(value));
        let alike =
            |&id: &NodeId| nodes[id].operands.iter().copied().find(|&x| self.dims(x) == dims);
        self.origin_of(std::iter::successors(Some(value), alike).last().unwrap_or(value))
    }

    /// Whether two values are computed alike, and so are equal. It looks only a few steps back.
    pub fn is_same(&self, a: NodeId, b: NodeId) -> bool {
        self.is_same_within(a, b, 6)
    }

    fn is_same_within(&self, a: NodeId, b: NodeId, steps: u8) -> bool {
        let (left, right) = (&self.graph.nodes[a], &self.graph.nodes[b]);
        let is_pure = !(matches!(left.op, Op::Empty(_)) || left.op.defines_sizes());
        let mut operands = left.operands.iter().zip(&right.operands);
        a == b
            || steps > 0
                && is_pure
                && (&left.op, left.dtype()) == (&right.op, right.dtype())
                && self.dims(a) == self.dims(b)
                && operands.all(|(&a, &b)| self.is_same_within(a, b, steps - 1))
    }

    /// Registers a place in the user's source.
    pub fn origin(&mut self, origin: Origin) -> OriginId {
        OriginId::new(self.graph.origins.insert_full(origin).0)
    }

    /// What has been pinned so far, each with the line that needed it.
    pub fn pins(&self) -> impl Iterator<Item = (&Pin, &Origin)> {
        self.sizes.pins().iter().map(|pin| (pin, &self.graph.origins[pin.origin.index()]))
    }

    /// Says where the nodes that follow come from.
    pub fn set_origin(&mut self, origin: OriginId) {
        self.sizes.origin = origin;
    }

    /// Credits the nodes that follow to the line `origin`, with no floating-point warnings.
    pub fn silence(&mut self, origin: OriginId) {
        let error_state = ErrorState { ignore: 0b1111, warn: 0 };
        self.sizes.origin =
            self.origin(Origin { error_state, ..self.graph.origins[origin.index()].clone() });
    }

    /// A name for a symbol that no other has, as close to `wanted` as can be.
    fn unique_name(&mut self, wanted: &str) -> String {
        let words = wanted.split(|c: char| !c.is_ascii_alphanumeric()).filter(|s| !s.is_empty());
        let mut name = words.collect::<Vec<_>>().join("_");
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert(0, 'n');
        }
        if self.names.contains(&name) {
            name = format!("{name}_v{}", self.names.len());
        }
        if self.names.insert(name.clone()) { name } else { self.unique_name(&format!("{name}v")) }
    }

    /// Adds an array input, with a new symbol for each size unless they are `fixed`.
    pub fn array_input(
        &mut self,
        name: &str,
        dtype: DType,
        example: Example,
        fixed: bool,
    ) -> Result<NodeId> {
        let mut dims: Dims = example.dims.iter().map(|&size| (size as i64).into()).collect();
        for (axis, &size) in example.dims.iter().enumerate().filter(|_| !fixed) {
            let symbol = Symbol::named(&self.unique_name(&format!("{name} {axis}")));
            self.sizes.set_example(symbol.clone(), size as i64);
            dims[axis] = symbol.into();
        }
        self.input_examples.insert(self.graph.inputs.len(), example);
        self.declared_input(name, dtype, dims)
    }

    /// Adds an array input of which there is no example.
    pub fn declared_input(&mut self, name: &str, dtype: DType, dims: Dims) -> Result<NodeId> {
        dims.iter().for_each(|dim| self.reserve(dim));
        let position =
            self.add_input(name, InputKind::Array(TensorType::array(dtype, dims.clone())));
        self.push(Op::Input(position), &[], dtype, dims)
    }

    /// Adds a Python int as an input.
    pub fn int_input(&mut self, name: &str, example: impl Into<Option<i64>>) -> SymInt {
        let symbol = Symbol::integer(&self.unique_name(name));
        if let Some(example) = example.into() {
            self.sizes.set_example(symbol.clone(), example);
        }
        self.add_input(name, InputKind::Int(symbol.clone()));
        symbol.into()
    }

    fn add_input(&mut self, name: &str, kind: InputKind) -> usize {
        self.graph.inputs.push(Input { name: name.into(), kind });
        self.graph.inputs.len() - 1
    }

    pub(crate) fn push(
        &mut self,
        op: Op,
        operands: &[NodeId],
        dtype: DType,
        dims: Dims,
    ) -> Result<NodeId> {
        if self.graph.nodes.len() >= Self::NODE_LIMIT {
            return Err(BuildError::TooLong);
        }
        if dims.len() > Axes::LIMIT {
            let why = format!("an array cannot have {} dimensions", dims.len());
            return Err(BuildError::Rejected(why));
        }
        self.adopt(&op, &dims);
        let ty = TensorType::array(dtype, dims);
        Ok(self.graph.nodes.push(Node {
            op,
            operands: operands.iter().map(|&operand| self.drafts.resolved(operand)).collect(),
            ty,
            origin: self.sizes.origin,
        }))
    }

    /// The answer to `query` about `value` in the traced call, if it is known. It is not recorded:
    /// call [`guard_layout`](Self::guard_layout) once the answer turns out to matter.
    pub fn example_answer(&mut self, value: NodeId, query: &LayoutQuery) -> Option<bool> {
        let (nodes, sizes) = (&self.graph.nodes, ForStrides(&self.sizes, self.assumes_row_major));
        for index in self.layouts.len()..=value.index() {
            let node = &nodes[NodeId::new(index)];
            let known = |&id: &NodeId| self.layouts[id].is_some();
            let operand = |id: NodeId| {
                (self.layouts[id].as_ref().expect("checked"), nodes[id].dtype().itemsize())
            };
            let layout = match node.op {
                Op::Input(position) => self.input_examples.remove(&position).or_else(|| {
                    let dims = sizes.dims(node.dims()).filter(|_| self.assumes_row_major)?;
                    Layout::row_major(dims, node.dtype().itemsize())
                }),
                _ if node.operands.iter().all(known) => layout::infer(node, operand, &sizes),
                _ => None,
            };
            self.layouts.push(layout);
        }
        self.layouts[value].as_ref()?.answers(query, nodes[value].dtype().itemsize(), &sizes)
    }

    /// Holds later calls to the traced call's answer to `query`.
    pub fn guard_layout(&mut self, value: NodeId, query: LayoutQuery) -> Result<bool> {
        let holds = self.example_answer(value, &query).ok_or_else(|| {
            BuildError::Untraceable("the answer depends on strides that are not known yet".into())
        })?;
        self.graph.layout_guards.push(LayoutGuard { value, query, holds });
        Ok(holds)
    }

    /// Warns with `message` on the calls in which `count` is not positive.
    pub fn warn_unless_positive(&mut self, count: &SymInt, message: &str) -> Result<()> {
        if self.sizes.is_left_to_exits(count) {
            // Python gives the warning.
            return self.sizes.demand((count, Comparison::Gt, &SymInt::ZERO));
        }
        if self.sizes.prove(count, Comparison::Gt, &SymInt::ZERO) != Some(true) {
            let condition = Condition::new(count, Comparison::Le, &SymInt::ZERO)?;
            self.graph.size_warnings.push(SizeWarning {
                condition,
                message: message.into(),
                origin: self.sizes.origin,
            });
        }
        Ok(())
    }

    /// Has `value` printed with these names, unless it has some already.
    pub fn name_dims(&mut self, value: NodeId, names: &NamedTensorMeta) {
        self.graph.names.entry(value).or_insert_with(|| names.clone());
    }

    /// Adds an output, and returns its position.
    pub fn output(&mut self, value: NodeId) -> usize {
        self.graph.outputs.push(value);
        self.graph.outputs.len() - 1
    }

    /// The finished graph, with every size in the simplest form that the whole trace allows.
    pub fn finish(mut self) -> Result<Graph> {
        self.place_conditions();
        let Self { mut graph, mut sizes, tapes, drafts, .. } = self;
        sizes.forget_exits();
        // A row of a batch has no strides of its own to check.
        let is_placed = |value| drafts.owners[drafts.resolved(value)] == 0;
        let was_retracted =
            |value| drafts.all.get(drafts.owners[value]).is_some_and(|x| x.is_scratch);
        graph.layout_guards.retain(|guard| is_placed(guard.value) || !was_retracted(guard.value));
        if drafts.all.len() > 1 || !drafts.all[0].guards.is_empty() || graph.has_control_flow() {
            graph = Outliner::new(&graph, &drafts, 0).top_level()?;
        }
        simplify_sizes(&mut graph, &sizes);
        (graph.constraints, graph.premises) = (sizes.constraints, sizes.premises);
        if tapes.is_swept || !drafts.forwarded.is_empty() {
            autodiff::settle(graph)
        } else {
            Ok(graph)
        }
    }

    /// What is left of a trace that was abandoned: a graph that does nothing, and that accepts the
    /// calls which would be abandoned in the same way.
    pub fn abandon(mut self) -> Graph {
        self.sizes.forget_exits();
        let Graph { inputs, prologue, origins, .. } = self.graph;
        let Sizes { constraints, premises, .. } = self.sizes;
        Graph { inputs, constraints, premises, prologue, origins, ..Graph::default() }
    }
}

/// Puts the sizes of all nodes in the simplest form that `sizes` allows.
fn simplify_sizes(graph: &mut Graph, sizes: &Sizes) {
    let mut simplest = FxHashMap::default();
    let mut simplify = |size: &mut SymInt| {
        if size.as_const().is_none() {
            *size = simplest.entry(size.clone()).or_insert_with(|| sizes.simplify(size)).clone();
        }
    };
    for node in graph.nodes.values_mut() {
        node.op.visit_sizes(&mut simplify);
        let mut dims = Dims::from(node.dims());
        dims.iter_mut().for_each(&mut simplify);
        if dims[..] != *node.dims() {
            let &TensorFields { requires_grad, undefined, .. } = node.ty.fields();
            let ty = TensorType::array(node.dtype(), dims);
            node.ty = ty.with_requires_grad(requires_grad).with_undefined(undefined);
        }
    }
}

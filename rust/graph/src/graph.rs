//! A graph: what it takes, what it assumes, its nodes, and what it gives.

use std::sync::Arc;

use anyshape_types::{Condition, Constraints, DType, NamedTensorMeta, SymInt, Symbol, TensorType};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::layout::LayoutQuery;
use crate::{NodeId, Op, OriginId, PerNode, Statement};

/// A pure program over arrays of symbolic sizes. [`verify`](crate::verify) lists what always holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// What a call must give, in order.
    pub inputs: Vec<Input>,
    /// What the inputs' sizes and ints must satisfy.
    pub constraints: Constraints,
    /// The same as the trace came to assume it, with the line of each assumption.
    pub premises: Vec<(Condition, OriginId)>,
    /// Python's arithmetic on the inputs, and what it must come to.
    pub prologue: Vec<(Statement, OriginId)>,
    /// What the inputs' strides must lead to.
    pub layout_guards: Vec<LayoutGuard>,
    /// The operations, each after its operands.
    pub nodes: PerNode<Node>,
    /// What a call returns, in order.
    pub outputs: Vec<NodeId>,
    /// Warnings that NumPy gives at some sizes.
    pub size_warnings: Vec<SizeWarning>,
    /// The names of some values' dimensions. The trace checked them; only printing reads them.
    pub names: FxHashMap<NodeId, NamedTensorMeta>,
    /// The places that nodes came from.
    pub origins: IndexSet<Origin>,
}

impl Graph {
    /// Where `node` came from.
    pub fn origin(&self, node: NodeId) -> &Origin {
        &self.origins[self.nodes[node].origin.index()]
    }

    /// For each node, the one whose memory it stands in: itself, unless it is a view or a version.
    pub fn allocations(&self) -> PerNode<NodeId> {
        let mut allocations = PerNode::default();
        for (id, node) in self.nodes.iter() {
            allocations.push(if node.op.shares_memory() {
                allocations[node.operands[0]]
            } else {
                id
            });
        }
        allocations
    }

    /// Points all but the nodes at each value's new id, once the nodes have been rebuilt.
    pub(crate) fn follow(&mut self, renamed: impl Fn(NodeId) -> Option<NodeId>) {
        let guarded = self.layout_guards.iter_mut().map(|guard| &mut guard.value);
        for value in self.outputs.iter_mut().chain(guarded) {
            *value = renamed(*value).expect("no pass drops an output or a guarded value");
        }
        let named = std::mem::take(&mut self.names).into_iter();
        self.names = named.filter_map(|(value, names)| Some((renamed(value)?, names))).collect();
    }

    /// The positions of the inputs that a call changes, in ascending order.
    pub fn written_inputs(&self) -> Vec<usize> {
        let stored = |(_, node): (_, &Node)| match node.op {
            Op::Store(input) => Some(input),
            _ => None,
        };
        let inputs: std::collections::BTreeSet<_> = self.nodes.iter().filter_map(stored).collect();
        inputs.into_iter().collect()
    }
}

/// One operation, and the value that it makes.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// What from.
    pub operands: SmallVec<[NodeId; 4]>,
    /// The type of the value, whose dtype and rank are known.
    pub ty: TensorType,
    /// The user's line.
    pub origin: OriginId,
}

impl Node {
    /// The dtype of the value.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.ty.scalar_type().expect("the builder gives every node a dtype")
    }

    /// The sizes of the value.
    pub fn dims(&self) -> &[SymInt] {
        self.ty.dims().expect("the builder gives every node a rank")
    }

    /// The symbols in the value's sizes and in the op's attributes, perhaps with repeats.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols: Vec<_> = self.dims().iter().flat_map(SymInt::symbols).collect();
        self.op.clone().visit_sizes(&mut |size| symbols.extend(size.symbols()));
        if let Op::Guard(test) = &self.op {
            symbols.extend(test.symbols());
        }
        symbols
    }

    /// The symbols that it defines, unless an input or an earlier node has.
    pub fn defined_symbols(&self) -> impl Iterator<Item = &Symbol> {
        let item = if let Op::Item(symbol) = &self.op { Some(symbol) } else { None };
        let dims = if self.op.defines_sizes() { self.dims() } else { &[] };
        dims.iter().filter_map(SymInt::as_symbol).filter(|symbol| symbol.is_size()).chain(item)
    }

    /// The operands that it looks elements up in, so that any result may need any part of them.
    pub fn tables(&self) -> &[NodeId] {
        match self.op {
            Op::Gather(_) | Op::Roll(_) => &self.operands[..1],
            Op::Correlate(_) => &self.operands,
            _ => &[],
        }
    }

    /// The operands whose elements are read. The others only lend their order in memory.
    pub fn data_operands(&self) -> &[NodeId] {
        match &self.op {
            Op::Empty(_) => &[],
            Op::Update(path) if path.is_empty() => &self.operands[1..],
            _ => &self.operands,
        }
    }
}

/// One thing that a call gives to a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    /// The user's name for it.
    pub name: Arc<str>,
    /// What it must be.
    pub kind: InputKind,
}

/// What an input must be.
#[derive(Clone, Debug, PartialEq)]
pub enum InputKind {
    /// An array of this type. The first size that is a given symbol defines that symbol.
    Array(TensorType),
    /// A Python int, which defines this symbol.
    Int(Symbol),
    /// A Python float.
    Float,
}

/// A guard on a value's strides, on which the sharing of memory, and so the answer, depends.
#[derive(Clone, Debug, PartialEq)]
pub struct LayoutGuard {
    /// The value, which depends on no host call.
    pub value: NodeId,
    /// The question.
    pub query: LayoutQuery,
    /// The answer that the trace was given.
    pub holds: bool,
}

/// A `RuntimeWarning` that depends on sizes alone, such as that for the mean of nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct SizeWarning {
    /// When it is given.
    pub condition: Condition,
    /// NumPy's words.
    pub message: Arc<str>,
    /// The user's line.
    pub origin: OriginId,
}

/// A line of the user's source, and the floating-point error handling in force there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The file's name.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
    /// The function's name.
    pub function: Arc<str>,
    /// What `np.errstate` blocks inside the traced code have set.
    pub error_state: ErrorState,
    /// What NumPy calls the step in a warning, where that is not the name of the node's op.
    pub step: Option<Arc<str>>,
}

impl Origin {
    /// The file, the line and the function.
    pub fn place(&self) -> (&str, u32, &str) {
        (&self.file, self.line, &self.function)
    }
}

/// Sets of floating-point flags, with NumPy's bits. A flag in neither follows the caller's setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ErrorState {
    /// Flags that are never reported.
    pub ignore: u8,
    /// Flags that always are.
    pub warn: u8,
}

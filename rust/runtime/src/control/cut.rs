//! Cutting some nodes out of a graph, as a flat graph of their own.
//!
//! Index views and constants are made again inside the cut, so that fusion sees through them. So
//! each of its inputs is the *root* of some operands: the memory that they are views or versions of.

use anyshape_graph::{
    Dims, Graph, Input, InputKind, Node, NodeId, Number, Op, Order, Origin, OriginId, PerNode, View,
};
use anyshape_types::{SymInt, Symbol, TensorType};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// Who uses whose memory in one graph.
pub struct Uses {
    /// For each node, the one that it is a version of, or else itself.
    pub original: PerNode<NodeId>,
    /// The same, through index views too.
    pub root: PerNode<NodeId>,
    /// For each root, the position of the last node that needs it, which is past the end for an output.
    pub last: PerNode<usize>,
}

/// Whether a node is worked out where it is used, and not where it stands.
pub fn is_lazy(op: &Op) -> bool {
    matches!(op, Op::View(View::Index(_)) | Op::Store(_) | Op::Number(_) | Op::Snapshot(_))
        || matches!(op, Op::Constant(_) | Op::Input(_))
}

/// The values that `node` reads or writes. Those of a guard include its snapshot's.
pub fn needs<'a>(graph: &'a Graph, node: &'a Node) -> impl Iterator<Item = NodeId> + 'a {
    let snapshot = matches!(node.op, Op::Guard(_)).then(|| &graph.nodes[node.operands[0]]);
    node.operands.iter().chain(snapshot.into_iter().flat_map(|x| &x.operands)).copied()
}

impl Uses {
    pub fn new(graph: &Graph) -> Self {
        let (mut original, mut root) = (PerNode::default(), PerNode::default());
        let mut last = PerNode::filled(graph.nodes.len(), 0);
        for (id, node) in graph.nodes.iter() {
            let is_version = node.op.is_write() || matches!(node.op, Op::Store(_));
            original.push(if is_version { original[node.operands[0]] } else { id });
            let is_view = matches!(node.op, Op::View(View::Index(_)));
            root.push(if is_version || is_view { root[node.operands[0]] } else { id });
            if !is_lazy(&node.op) {
                needs(graph, node).for_each(|operand| last[root[operand]] = id.index());
            }
        }
        graph.outputs.iter().for_each(|&output| last[root[output]] = usize::MAX);
        Self { original, root, last }
    }
}

/// A flat graph. Its inputs are `symbols` and then `inputs`.
pub struct Cut {
    pub graph: Graph,
    pub symbols: Vec<Symbol>,
    /// The roots that it takes and those that it gives, as nodes of the graph that it is cut from.
    pub inputs: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
}

pub struct Cutter<'a> {
    source: &'a Graph,
    uses: &'a Uses,
    simplify: &'a dyn Fn(&SymInt) -> SymInt,
    /// Whether two roots from outside are known to be one array.
    is_same: &'a dyn Fn(NodeId, NodeId) -> bool,
    graph: Graph,
    inputs: Vec<NodeId>,
    /// The first node of the cut for each root, and the newest version of each of those.
    first: FxHashMap<NodeId, NodeId>,
    newest: FxHashMap<NodeId, NodeId>,
    unstored: IndexSet<NodeId>,
}

impl<'a> Cutter<'a> {
    pub fn new(
        (source, uses): (&'a Graph, &'a Uses),
        simplify: &'a dyn Fn(&SymInt) -> SymInt,
        is_same: &'a dyn Fn(NodeId, NodeId) -> bool,
    ) -> Self {
        let (graph, inputs, first, newest, unstored) = Default::default();
        Self { source, uses, simplify, is_same, graph, inputs, first, newest, unstored }
    }

    /// The cut of `members`, which are in order. It gives those that are needed from `end` on.
    pub fn cut(mut self, members: &[NodeId], end: usize) -> Cut {
        self.graph.origins.insert(Origin::default());
        members.iter().for_each(|&member| self.add(member));
        self.store();
        let is_output = |&id: &NodeId| self.uses.root[id] == id && self.uses.last[id] >= end;
        let outputs: Vec<_> = members.iter().copied().filter(is_output).collect();
        self.graph.outputs = outputs.iter().map(|&output| self.value(output)).collect();

        let symbols = self.graph.nodes.iter().flat_map(|(_, node)| node.symbols());
        let symbols: Vec<_> = symbols.collect::<IndexSet<_>>().into_iter().collect();
        let int =
            |x: &Symbol| Input { name: x.to_string().into(), kind: InputKind::Int(x.clone()) };
        self.graph.inputs.splice(..0, symbols.iter().map(int));
        for node in self.graph.nodes.values_mut() {
            if let Op::Input(position) | Op::Store(position) = &mut node.op {
                *position += symbols.len();
            }
        }
        Cut { graph: self.graph, symbols, inputs: self.inputs, outputs }
    }

    fn dims(&self, like: NodeId) -> Dims {
        self.source.nodes[like].dims().iter().map(self.simplify).collect()
    }

    /// Adds a node that has the type and the line of `like`.
    fn push(&mut self, mut op: Op, operands: &[NodeId], like: NodeId) -> NodeId {
        op.visit_sizes(&mut |size| *size = (self.simplify)(size));
        let ty = TensorType::array(self.source.nodes[like].dtype(), self.dims(like));
        let origin = self.graph.origins.insert_full(self.source.origin(like).clone()).0;
        let origin = OriginId::new(origin);
        self.graph.nodes.push(Node { op, operands: operands.into(), ty, origin })
    }

    fn add(&mut self, id: NodeId) {
        let node = &self.source.nodes[id];
        if node.op.may_raise() {
            self.store();
        }
        if let Some(path) = node.op.path() {
            // The base may be a view, and a flat graph writes only through its root.
            let (mut path, mut base) = (path.to_vec(), self.uses.original[node.operands[0]]);
            while base != self.uses.root[base] {
                let view = &self.source.nodes[base];
                let Op::View(step) = &view.op else { unreachable!("it is no root or version") };
                path.insert(0, (step.clone(), view.dims().into()));
                base = self.uses.original[view.operands[0]];
            }
            let operands = [base].into_iter().chain(node.operands[1..].iter().copied());
            let operands: Vec<_> = operands.map(|operand| self.value(operand)).collect();
            let mut op = node.op.clone();
            *op.path_mut().expect("it has a path") = path.into();
            let (first, version) = (self.first[&base], self.push(op, &operands, base));
            self.graph.nodes[version].origin =
                OriginId::new(self.graph.origins.insert_full(self.source.origin(id).clone()).0);
            self.newest.insert(first, version);
            if let Op::Input(_) = self.graph.nodes[first].op {
                self.unstored.insert(first);
            }
            return;
        }
        let added = if let Op::Constant(_) = node.op {
            // It is a member because it needs memory of its own.
            let constant = self.push(node.op.clone(), &[], id);
            self.push(Op::Cast(Order::C), &[constant], id)
        } else {
            let operands: Vec<_> =
                node.operands.iter().map(|&operand| self.value(operand)).collect();
            self.push(node.op.clone(), &operands, id)
        };
        self.first.insert(id, added);
    }

    fn store(&mut self) {
        for input in std::mem::take(&mut self.unstored) {
            let (version, Op::Input(position)) = (self.newest[&input], &self.graph.nodes[input].op)
            else {
                continue;
            };
            let (op, operands) = (Op::Store(*position), [version][..].into());
            self.graph.nodes.push(Node { op, operands, ..self.graph.nodes[version].clone() });
        }
    }

    /// What `id` now holds, as a node of the cut.
    fn value(&mut self, id: NodeId) -> NodeId {
        let id = self.uses.original[id];
        let node = &self.source.nodes[id];
        if let Op::View(View::Index(_)) = node.op {
            let source = self.value(node.operands[0]);
            return self.push(node.op.clone(), &[source], id);
        }
        let first = self.first.get(&id).copied().unwrap_or_else(|| self.outer(id));
        self.first.insert(id, first);
        self.newest.get(&first).copied().unwrap_or(first)
    }

    /// The node for a root that is no member.
    fn outer(&mut self, id: NodeId) -> NodeId {
        let node = &self.source.nodes[id];
        let is_known = match &node.op {
            Op::Constant(_) => true,
            Op::Number(Number::Int(value)) => value.as_const().is_some(),
            _ => false,
        };
        // One that has been given memory may have been written since.
        if is_known && !(self.is_same)(id, id) {
            return self.push(node.op.clone(), &[], id);
        }
        let is_twin =
            |&&other: &&NodeId| (self.is_same)(id, other) && self.dims(id) == self.dims(other);
        if let Some(twin) = self.inputs.iter().find(is_twin) {
            return self.first[twin];
        }
        let input = self.push(Op::Input(self.inputs.len()), &[], id);
        let name = match node.op {
            Op::Input(position) => self.source.inputs[position].name.clone(),
            _ => format!("v{}", id.index()).into(),
        };
        let kind = InputKind::Array(self.graph.nodes[input].ty.clone());
        self.graph.inputs.push(Input { name, kind });
        self.inputs.push(id);
        input
    }
}

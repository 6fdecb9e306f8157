//! Dead code elimination in a graph with [control flow](crate::region).
//!
//! What is needed spreads from the outputs and the effects: into a body through a result, out of it
//! through an input, and around a loop through a carried value. So a value that only feeds itself
//! is never reached.
//!
//! Versions do not say who sees a write, since arrays may share memory at run time. A write to
//! memory that its own body has made is needed if that memory is. Any other write is an effect.

use std::sync::Arc;

use anyshape_types::{DType, SymInt, Symbol, TensorType};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Body, Dims, Graph, InputKind, Literal, Node, NodeId, Op, OriginId, PerNode};

/// Drops the nodes, captures, results and carried values that nothing needs.
pub(super) fn remove(graph: &Graph) -> Graph {
    let mut liveness = Liveness::default();
    liveness.add_scope(graph, None);
    liveness.enter(0);
    let guarded = graph.layout_guards.iter().map(|guard| &guard.value);
    graph.outputs.iter().chain(guarded).for_each(|&id| liveness.need(0, Part::Value(id)));
    for warning in &graph.size_warnings {
        liveness.need_symbols(0, warning.condition.expr().symbols());
    }
    liveness.spread();
    // A flat graph has another meaning and stricter rules, so one op of control flow must stay.
    let control = || graph.nodes.iter().filter(|(_, node)| node.op.is_control());
    if !control().any(|(id, node)| liveness.has(0, Part::running(id, node))) {
        control().take(1).for_each(|(id, node)| liveness.need(0, Part::running(id, node)));
        liveness.spread();
    }
    liveness.rebuild(0, &(0..graph.outputs.len()).collect::<Vec<_>>())
}

/// A part of a body that may be needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    /// A node's value. That of a region is its first result.
    Value(NodeId),
    /// The running of a region, whichever of its results are used.
    Region(NodeId),
    Input(usize),
}

impl Part {
    fn running(id: NodeId, node: &Node) -> Self {
        if node.op.bodies().is_empty() { Self::Value(id) } else { Self::Region(id) }
    }
}

/// Where a body is: the scope around it, its region there, and the operand for its first input.
#[derive(Clone, Copy)]
struct Site {
    scope: usize,
    region: NodeId,
    first: usize,
}

/// The top level or a body.
struct Scope<'a> {
    graph: &'a Graph,
    site: Option<Site>,
    /// The scopes of each region's bodies.
    bodies: FxHashMap<NodeId, Vec<usize>>,
    definitions: FxHashMap<Symbol, Part>,
    /// The writes to each allocation that this body makes.
    writes: FxHashMap<NodeId, Vec<NodeId>>,
    /// What must run whenever this body does.
    effects: Vec<Part>,
}

#[derive(Default)]
struct Liveness<'a> {
    scopes: Vec<Scope<'a>>,
    needed: FxHashSet<(usize, Part)>,
    /// What is needed, and has not been followed yet.
    pending: Vec<(usize, Part)>,
}

fn result_id(region: NodeId, position: usize) -> NodeId {
    NodeId::new(region.index() + position)
}

fn input_sizes(graph: &Graph, position: usize) -> &[SymInt] {
    match &graph.inputs[position].kind {
        InputKind::Array(ty) => ty.dims().unwrap_or_default(),
        _ => &[],
    }
}

/// The part of `graph` that defines each symbol. An int comes before an array of that size.
fn definitions(graph: &Graph) -> FxHashMap<Symbol, Part> {
    let inputs = || graph.inputs.iter().enumerate();
    let ints = inputs().filter_map(|(position, input)| match &input.kind {
        InputKind::Int(symbol) => Some((symbol, Part::Input(position))),
        _ => None,
    });
    let sizes = inputs().flat_map(|(position, _)| {
        let symbols = input_sizes(graph, position).iter().filter_map(SymInt::as_symbol);
        symbols.map(move |symbol| (symbol, Part::Input(position)))
    });
    let nodes = graph.nodes.iter();
    let nodes = nodes.flat_map(|(id, x)| x.defined_symbols().map(move |s| (s, Part::Value(id))));
    let mut first = FxHashMap::default();
    for (symbol, part) in ints.chain(sizes).chain(nodes) {
        first.entry(symbol.clone()).or_insert(part);
    }
    first
}

impl<'a> Liveness<'a> {
    /// Adds the scope of `graph` and those of the bodies in it, and returns its position.
    fn add_scope(&mut self, graph: &'a Graph, site: Option<Site>) -> usize {
        let (scope, allocations) = (self.scopes.len(), graph.allocations());
        let (bodies, writes, effects) = Default::default();
        let definitions = definitions(graph);
        self.scopes.push(Scope { graph, site, bodies, definitions, writes, effects });
        for (id, node) in graph.nodes.iter() {
            let has_effect = if node.op.bodies().is_empty() {
                node.op.has_effect()
            } else {
                let site = |first| Some(Site { scope, region: id, first });
                let bodies = node.op.bound_bodies().map(|(x, at)| self.add_scope(x, site(at)));
                let bodies: Vec<_> = bodies.collect();
                let has_effect = bodies.iter().any(|&body| !self.scopes[body].effects.is_empty());
                self.scopes[scope].bodies.insert(id, bodies);
                // A `While` may never end.
                has_effect || matches!(node.op, Op::While(_))
            };
            // What an input, a call or a region gives may be anyone's memory.
            let is_own = !graph.nodes[allocations[id]].op.defines_sizes();
            if has_effect || node.op.is_write() && !is_own {
                self.scopes[scope].effects.push(Part::running(id, node));
            } else if node.op.is_write() {
                self.scopes[scope].writes.entry(allocations[id]).or_default().push(id);
            }
        }
        scope
    }

    fn has(&self, scope: usize, part: Part) -> bool {
        self.needed.contains(&(scope, part))
    }

    fn need(&mut self, scope: usize, part: Part) {
        if self.needed.insert((scope, part)) {
            self.pending.push((scope, part));
        }
    }

    fn need_symbols(&mut self, scope: usize, symbols: impl IntoIterator<Item = Symbol>) {
        for symbol in symbols {
            // Those of the prologue are always there.
            if let Some(&part) = self.scopes[scope].definitions.get(&symbol) {
                self.need(scope, part);
            }
        }
    }

    /// Notes that a body runs.
    fn enter(&mut self, scope: usize) {
        let Scope { graph, ref effects, .. } = self.scopes[scope];
        effects.clone().into_iter().for_each(|effect| self.need(scope, effect));
        self.need_symbols(scope, graph.constraints.conditions().flat_map(|x| x.expr().symbols()));
    }

    fn spread(&mut self) {
        while let Some((scope, part)) = self.pending.pop() {
            match part {
                Part::Value(id) => self.follow_value(scope, id),
                Part::Region(id) => self.follow_region(scope, id),
                Part::Input(position) => self.follow_input(scope, position),
            }
        }
    }

    fn follow_value(&mut self, scope: usize, id: NodeId) {
        let nodes = &self.scopes[scope].graph.nodes;
        let node = &nodes[id];
        self.need_symbols(scope, node.symbols());
        let (source, position) = match node.op {
            Op::Input(position) => return self.need(scope, Part::Input(position)),
            Op::Result(position) => (node.operands[0], position),
            _ => (id, 0),
        };
        let Some(bodies) = self.scopes[scope].bodies.get(&source).cloned() else {
            let writes = self.scopes[scope].writes.remove(&id).unwrap_or_default();
            let results = (1..node.op.result_count()).map(|position| result_id(id, position));
            let others = node.operands.iter().copied().chain(writes).chain(results);
            return others.for_each(|other| self.need(scope, Part::Value(other)));
        };
        self.need(scope, Part::Region(source));
        for body in bodies {
            self.need(body, Part::Value(self.scopes[body].graph.outputs[position]));
            if let Some(input) =
                position.checked_sub(1).and_then(|k| nodes[source].op.carried().nth(k))
            {
                self.need(body, Part::Input(input));
            }
        }
    }

    fn follow_region(&mut self, scope: usize, id: NodeId) {
        let node = &self.scopes[scope].graph.nodes[id];
        let bodies = self.scopes[scope].bodies[&id].clone();
        // Whether to run the first arm, or another turn.
        let test = if matches!(node.op, Op::If(_)) { node.operands[0] } else { id };
        self.need(scope, Part::Value(test));
        if matches!(node.op, Op::For(_)) {
            self.need(bodies[0], Part::Input(0));
        }
        bodies.into_iter().for_each(|body| self.enter(body));
    }

    fn follow_input(&mut self, body: usize, position: usize) {
        let Scope { graph, site: Some(Site { scope, region, first }), .. } = self.scopes[body]
        else {
            return;
        };
        self.need_symbols(body, input_sizes(graph, position).iter().flat_map(SymInt::symbols));
        let node = &self.scopes[scope].graph.nodes[region];
        self.need(scope, Part::Value(node.operands[first + position]));
        let carried = node.op.carried();
        if carried.contains(&position) {
            self.need(scope, Part::Value(result_id(region, position - carried.start + 1)));
        }
    }

    /// The positions of the inputs that stay. All do at the top level.
    fn kept_inputs(&self, scope: usize) -> impl Iterator<Item = usize> {
        let all = 0..self.scopes[scope].graph.inputs.len();
        all.filter(move |&position| scope == 0 || self.has(scope, Part::Input(position)))
    }

    /// What is needed of a body, with the outputs at these positions.
    fn rebuild(&self, scope: usize, outputs: &[usize]) -> Graph {
        let old = self.scopes[scope].graph;
        let inputs: Vec<_> = self.kept_inputs(scope).collect();
        let renamed = PerNode::filled(old.nodes.len(), None);
        let mut new = Rebuilt { old, inputs: &inputs, nodes: PerNode::default(), renamed };
        for (id, node) in old.nodes.iter() {
            if self.has(scope, Part::Region(id)) {
                self.rebuild_region(scope, id, &mut new);
            } else if self.has(scope, Part::Value(id)) && !matches!(node.op, Op::Number(_)) {
                new.value(id);
            }
        }
        let outputs: Vec<_> = outputs.iter().map(|&position| old.outputs[position]).collect();
        let guarded = old.layout_guards.iter().map(|guard| &guard.value);
        outputs.iter().chain(guarded).for_each(|&id| _ = new.value(id));
        let Rebuilt { nodes, renamed, .. } = new;
        let inputs = inputs.iter().map(|&position| old.inputs[position].clone()).collect();
        let mut graph = Graph { inputs, nodes, outputs, ..old.clone() };
        graph.follow(|value| renamed[value]);
        graph
    }

    fn rebuild_region(&self, scope: usize, id: NodeId, new: &mut Rebuilt<'_>) {
        let (nodes, scopes) = (&self.scopes[scope].graph.nodes, &self.scopes[scope].bodies[&id]);
        let node = &nodes[id];
        let is_kept = |&position: &usize| self.has(scope, Part::Value(result_id(id, position)));
        let kept: Vec<_> = (0..node.op.result_count()).filter(is_kept).collect();
        let body = |position: usize| {
            let mut graph = self.rebuild(scopes[position], &kept);
            if kept.is_empty() {
                graph.outputs.push(graph.nodes.push(placeholder()));
            }
            Body(Arc::new(graph))
        };
        let (op, mut operands) = match node.op {
            Op::For(_) => (Op::For(body(0)), Vec::new()),
            Op::While(_) => (Op::While(body(0)), Vec::new()),
            _ => (Op::If(Arc::new([body(0), body(1)])), vec![node.operands[0]]),
        };
        for (&body, (_, first)) in scopes.iter().zip(node.op.bound_bodies()) {
            operands.extend(self.kept_inputs(body).map(|position| node.operands[first + position]));
        }
        let operands = operands.into_iter().map(|operand| new.value(operand)).collect();
        let ty = kept.first().map_or(placeholder().ty, |&k| nodes[result_id(id, k)].ty.clone());
        let region = new.nodes.push(Node { op, operands, ty, origin: node.origin });
        for (position, old) in kept.into_iter().map(|k| result_id(id, k)).enumerate() {
            let (op, operands) = (Op::Result(position), [region][..].into());
            let result = Node { op, operands, ..nodes[old].clone() };
            new.renamed[old] = Some(if position == 0 { region } else { new.nodes.push(result) });
        }
    }
}

/// What an arm gives when none of its results is used, since every node has a value.
fn placeholder() -> Node {
    let (op, ty) = (Op::Constant(Literal::new(&[1])), TensorType::array(DType::Bool, Dims::new()));
    Node { op, operands: Default::default(), ty, origin: OriginId::default() }
}

/// The nodes of one body that have been copied so far.
struct Rebuilt<'a> {
    old: &'a Graph,
    /// The old positions of the inputs that stay.
    inputs: &'a [usize],
    nodes: PerNode<Node>,
    renamed: PerNode<Option<NodeId>>,
}

impl Rebuilt<'_> {
    /// The new id of a node. A number is copied only here, just before its first use, which is
    /// where the plain text puts it.
    fn value(&mut self, id: NodeId) -> NodeId {
        if let Some(known) = self.renamed[id] {
            return known;
        }
        let mut node = self.old.nodes[id].clone();
        node.operands.iter_mut().for_each(|operand| *operand = self.value(*operand));
        if let Op::Input(position) = &mut node.op {
            *position = self.inputs.partition_point(|kept| kept < position);
        }
        *self.renamed[id].insert(self.nodes.push(node))
    }
}

//! Making a closed graph of the nodes that one body owns.
//!
//! A value from an enclosing body becomes an input. Constants and index views are made again
//! instead, so that a view follows its base when a loop carries that.

use anyshape_types::{SymInt, Symbol, TensorType};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::regions::{BodyId, Drafts, FLOATING, Guard};
use crate::error::{BuildError, Result};
use crate::{Graph, Input, InputKind, Node, NodeId, Number, Op, OriginId, PerNode, View};

pub(super) struct Outliner<'a> {
    whole: &'a Graph,
    drafts: &'a Drafts,
    body: BodyId,
    nodes: PerNode<Node>,
    renamed: FxHashMap<NodeId, NodeId>,
    /// The outer values that have become inputs.
    captured: Vec<NodeId>,
}

impl<'a> Outliner<'a> {
    pub fn new(whole: &'a Graph, drafts: &'a Drafts, body: BodyId) -> Self {
        let (nodes, renamed) = (PerNode::default(), FxHashMap::default());
        Self { whole, drafts, body, nodes, renamed, captured: Vec::new() }
    }

    /// The top level, with no node of any body.
    pub fn top_level(mut self) -> Result<Graph> {
        self.add_own_nodes()?;
        let guarded = self.whole.layout_guards.iter().map(|guard| guard.value);
        for value in self.whole.outputs.iter().copied().chain(guarded) {
            self.value(value)?;
        }
        let mut graph = Graph { nodes: self.nodes, ..self.whole.clone() };
        graph.follow(|value| self.renamed.get(&value).copied());
        Ok(graph)
    }

    /// The body, and the symbols and the values that it captures, in the order of its inputs.
    pub fn body(
        mut self,
        parameters: &[NodeId],
        outputs: &[NodeId],
    ) -> Result<(Graph, Vec<Symbol>, Vec<NodeId>)> {
        let (whole, draft) = (self.whole, &self.drafts.all[self.body]);
        parameters.iter().for_each(|&parameter| _ = self.input(parameter));
        self.add_own_nodes()?;
        let outputs = outputs.iter().map(|&output| self.value(output)).collect::<Result<_>>()?;
        let symbols = self.free_symbols();

        let int = |symbol: &Symbol| Input {
            name: symbol.to_string().into(),
            kind: InputKind::Int(symbol.clone()),
        };
        let mut graph = Graph { outputs, ..Graph::default() };
        graph.inputs.extend(draft.index.iter().map(int));
        for (position, value) in self.captured.iter().enumerate() {
            if position == parameters.len() {
                graph.inputs.extend(symbols.iter().map(int));
            }
            let node = &mut self.nodes[self.renamed[value]];
            node.op = Op::Input(graph.inputs.len());
            let name = match whole.nodes[*value].op {
                Op::Input(outer) if outer < whole.inputs.len() => whole.inputs[outer].name.clone(),
                _ => format!("v{position}").into(),
            };
            graph.inputs.push(Input { name, kind: InputKind::Array(node.ty.clone()) });
        }
        if self.captured.len() == parameters.len() {
            graph.inputs.extend(symbols.iter().map(int));
        }
        draft.given.iter().try_for_each(|given| graph.constraints.restore(given.clone()))?;
        graph.origins.insert(whole.origins[0].clone());
        for node in self.nodes.values_mut() {
            let origin = whole.origins[node.origin.index()].clone();
            node.origin = OriginId::new(graph.origins.insert_full(origin).0);
        }
        graph.nodes = self.nodes;
        Ok((graph, symbols, self.captured.split_off(parameters.len())))
    }

    /// The symbols that the body uses, and that an enclosing one has defined.
    fn free_symbols(&self) -> Vec<Symbol> {
        let (draft, mut outer) = (&self.drafts.all[self.body], FxHashSet::default());
        for (id, node) in self.whole.nodes.iter().take(draft.first) {
            if self.encloses(self.drafts.owners[id]) && node.op.defines_sizes() {
                outer.extend(node.dims().iter().filter_map(SymInt::as_symbol));
            }
        }
        let mut own: FxHashSet<_> = draft.index.iter().cloned().collect();
        for (id, node) in self.whole.nodes.iter().skip(draft.first) {
            match &node.op {
                _ if self.drafts.owners[id] != self.body => {}
                Op::Item(symbol) => _ = own.insert(symbol.clone()),
                op if op.defines_sizes() => {
                    let sizes = node.dims().iter().filter_map(SymInt::as_symbol);
                    let is_new = |size: &&Symbol| size.is_data_dependent() && !outer.contains(size);
                    own.extend(sizes.filter(is_new).cloned());
                }
                _ => {}
            }
        }
        let given = draft.given.iter().flat_map(|condition| condition.expr().symbols());
        let used = self.nodes.iter().flat_map(|(_, node)| node.symbols()).chain(given);
        used.filter(|symbol| !own.contains(symbol)).collect::<IndexSet<_>>().into_iter().collect()
    }

    fn encloses(&self, other: BodyId) -> bool {
        let parent = |&body: &BodyId| (body != 0).then(|| self.drafts.all[body].parent);
        std::iter::successors(parent(&self.body), parent).any(|body| body == other)
    }

    fn add_own_nodes(&mut self) -> Result<()> {
        let draft = &self.drafts.all[self.body];
        let mut guards: Vec<_> = draft.guards.iter().collect();
        guards.sort_by_key(|guard| guard.position);
        let mut guards = guards.into_iter().peekable();
        for (id, node) in self.whole.nodes.iter().skip(draft.first) {
            while let Some(guard) = guards.next_if(|guard| guard.position <= id.index()) {
                self.guard(guard)?;
            }
            // A number is placed where it is used, and so after the guards on its symbols.
            if self.drafts.owners[id] == self.body && !matches!(node.op, Op::Number(_)) {
                self.value(id)?;
            }
        }
        guards.try_for_each(|guard| self.guard(guard))
    }

    fn guard(&mut self, guard: &Guard) -> Result<()> {
        let why = "a check that may fail has no statement from which Python could go on";
        let snapshot = guard.snapshot.ok_or_else(|| BuildError::Untraceable(why.into()))?;
        let operands = [snapshot].into_iter().chain(guard.operand).map(|id| self.value(id));
        let (operands, ty) =
            (operands.collect::<Result<_>>()?, self.whole.nodes[snapshot].ty.clone());
        self.nodes.push(Node {
            op: Op::Guard(guard.test.clone()),
            operands,
            ty,
            origin: guard.origin,
        });
        Ok(())
    }

    /// Adds an input for `value`. Its position is set once all are known.
    fn input(&mut self, value: NodeId) -> NodeId {
        let outer = &self.whole.nodes[value];
        let ty = TensorType::array(outer.dtype(), outer.dims().iter().cloned());
        let node = Node { op: Op::Input(0), operands: [][..].into(), ty, origin: outer.origin };
        self.captured.push(value);
        let input = self.nodes.push(node);
        self.renamed.insert(value, input);
        input
    }

    /// What `value` is called in the new graph, to which it is added if it is not there yet.
    fn value(&mut self, value: NodeId) -> Result<NodeId> {
        if let Some(&known) = self.renamed.get(&value) {
            return Ok(known);
        }
        let (node, owner) = (&self.whole.nodes[value], self.drafts.owners[value]);
        let is_made_again = match &node.op {
            Op::Constant(_) | Op::View(View::Index(_)) => true,
            Op::Number(Number::Int(size)) => {
                owner != 0 || size.as_const().is_some() || size.as_symbol().is_some()
            }
            _ => owner == FLOATING,
        };
        if owner != self.body && !is_made_again {
            let why = "a value is used outside the loop or the branch that has made it";
            return match self.encloses(owner) {
                true => Ok(self.input(value)),
                false => Err(BuildError::Untraceable(why.into())),
            };
        }
        let operands = node.operands.iter().map(|&id| self.value(id)).collect::<Result<_>>()?;
        let added = self.nodes.push(Node { operands, ..node.clone() });
        self.renamed.insert(value, added);
        Ok(added)
    }
}

//! Making a closed graph of the nodes that one body owns.
//!
//! A value from an enclosing body becomes an input. Constants and index views are made again
//! instead, so that a view follows its base when a loop carries that.

use anyshape_types::{Symbol, TensorType};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::regions::{BodyId, Drafts, FLOATING, Guard};
use crate::error::{BuildError, Result};
use crate::{Graph, Input, InputKind, Node, NodeId, Number, Op, OriginId, PerNode, View};

pub(super) struct Outliner<'a> {
    whole: &'a Graph,
    drafts: &'a Drafts,
    body: BodyId,
    nodes: PerNode<Node>,
    renamed: FxHashMap<NodeId, NodeId>,
    /// What is carried, and then what is captured.
    inputs: Vec<ArrayInput>,
}

/// A value of the whole graph, and the input's node that stands for it in the body.
struct ArrayInput {
    outside: NodeId,
    inside: NodeId,
}

fn int_input(symbol: &Symbol) -> Input {
    Input { name: symbol.to_string().into(), kind: InputKind::Int(symbol.clone()) }
}

impl<'a> Outliner<'a> {
    pub fn new(whole: &'a Graph, drafts: &'a Drafts, body: BodyId) -> Self {
        let (nodes, renamed) = (PerNode::default(), FxHashMap::default());
        Self { whole, drafts, body, nodes, renamed, inputs: Vec::new() }
    }

    /// The top level, with no node of any body.
    pub fn top_level(mut self) -> Result<Graph> {
        self.add_own_nodes()?;
        let guarded = self.whole.layout_guards.iter().map(|guard| guard.value);
        for value in self.whole.outputs.iter().copied().chain(guarded) {
            self.value(value)?;
        }
        let mut graph = Graph { nodes: self.nodes, ..self.whole.clone() };
        graph.follow(|value| self.renamed.get(&self.drafts.resolved(value)).copied());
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

        let mut graph = Graph { outputs, ..Graph::default() };
        let mut carried = std::mem::take(&mut self.inputs);
        let captured = carried.split_off(parameters.len());
        graph.inputs.extend(draft.index.iter().map(int_input));
        self.declare(&carried, &mut graph.inputs);
        graph.inputs.extend(symbols.iter().map(int_input));
        self.declare(&captured, &mut graph.inputs);
        draft.given.iter().try_for_each(|given| graph.constraints.restore(given.clone()))?;
        graph.origins.insert(whole.origins[0].clone());
        for node in self.nodes.values_mut() {
            let origin = whole.origins[node.origin.index()].clone();
            node.origin = OriginId::new(graph.origins.insert_full(origin).0);
        }
        let is_own = |id: &NodeId| self.drafts.owners[*id] == self.body && !parameters.contains(id);
        let own = self.renamed.iter().filter(|(old, _)| is_own(old));
        graph
            .names
            .extend(own.filter_map(|(old, &new)| Some((new, whole.names.get(old)?.clone()))));
        graph.nodes = self.nodes;
        Ok((graph, symbols, captured.into_iter().map(|input| input.outside).collect()))
    }

    /// Gives each of `arrays` the next position among `inputs`.
    fn declare(&mut self, arrays: &[ArrayInput], inputs: &mut Vec<Input>) {
        for array in arrays {
            let name = match self.whole.nodes[array.outside].op {
                Op::Input(position) => self.whole.inputs.get(position).map(|x| x.name.clone()),
                _ => None,
            };
            let name = name.unwrap_or_else(|| format!("v{}", inputs.len()).into());
            let node = &mut self.nodes[array.inside];
            node.op = Op::Input(inputs.len());
            inputs.push(Input { name, kind: InputKind::Array(node.ty.clone()) });
        }
    }

    /// The symbols that the body uses, and that an enclosing one has defined.
    fn free_symbols(&self) -> Vec<Symbol> {
        let draft = &self.drafts.all[self.body];
        let given = draft.given.iter().flat_map(|condition| condition.expr().symbols());
        let used = self.nodes.iter().flat_map(|(_, node)| node.symbols()).chain(given);
        let free: IndexSet<_> = used.filter(|symbol| !draft.defined.contains_key(symbol)).collect();
        free.into_iter().collect()
    }

    fn add_own_nodes(&mut self) -> Result<()> {
        let draft = &self.drafts.all[self.body];
        let mut guards: Vec<_> = draft.guards.iter().collect();
        guards.sort_by_key(|guard| guard.position);
        let mut guards = guards.into_iter().peekable();
        for id in (draft.first..self.whole.nodes.len()).map(NodeId::new) {
            while let Some(guard) = guards.next_if(|guard| guard.position <= id.index()) {
                self.guard(guard)?;
            }
            // A number is placed where it is used, and so after the guards on its symbols.
            let is_number = matches!(self.whole.nodes[id].op, Op::Number(_));
            if self.drafts.owners[id] == self.body && !is_number {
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
        let inside = self.nodes.push(node);
        self.inputs.push(ArrayInput { outside: value, inside });
        self.renamed.insert(value, inside);
        inside
    }

    /// What `value` is called in the new graph, to which it is added if it is not there yet.
    fn value(&mut self, value: NodeId) -> Result<NodeId> {
        let value = self.drafts.resolved(value);
        if let Some(&known) = self.renamed.get(&value) {
            return Ok(known);
        }
        let (node, owner) = (&self.whole.nodes[value], self.drafts.owners[value]);
        let is_made_again = match &node.op {
            Op::Constant(_) | Op::View(View::Index(_)) => true,
            // Any other expression of the call's sizes is worked out once, at the top level.
            Op::Number(Number::Int(size)) => {
                owner != 0 || size.as_const().is_some() || size.as_symbol().is_some()
            }
            _ => owner == FLOATING,
        };
        if owner != self.body && !is_made_again {
            let why = "a value is used outside the loop or the branch that has made it";
            return match self.drafts.outwards(self.body).any(|body| body == owner) {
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

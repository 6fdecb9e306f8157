//! Taking nodes back, to add them again in another form.
//!
//! `vmap`, `jvp` and the reverse of a loop trace a function as usual, [retract](Builder::retract)
//! what that has added, and *replay* it node by node. A replay uses the same symbols. That is sound
//! because no body holds both a node and its copy.

use anyshape_types::{Constraints, DType, Symbol};

use super::outline::Outliner;
use super::regions::{BodyId, Draft, FLOATING, Guard};
use super::{Builder, simplify_sizes};
use crate::error::Result;
use crate::region::Test;
use crate::{Dims, Graph, NodeId, Number, Op, autodiff};

/// A point in the present body, back to which nodes and guards can be retracted.
#[derive(Debug)]
pub struct Point {
    /// How many nodes there were.
    pub nodes: usize,
    guards: usize,
    given: usize,
    premises: usize,
    /// What was known, if a side exit may add to that.
    known: Option<Constraints>,
}

/// A region in terms of the nodes of the whole graph.
#[derive(Clone, Debug)]
pub struct Region {
    /// The count of a `For`, or the test of an `If`.
    pub head: Option<NodeId>,
    /// What a loop's carried values are before it.
    pub initial: Vec<NodeId>,
    /// What its body calls them.
    pub parameters: Vec<NodeId>,
    /// Each body, with its outputs.
    pub bodies: Vec<(BodyId, Vec<NodeId>)>,
}

impl Builder {
    /// The present point.
    pub fn point(&mut self) -> Point {
        self.place_conditions();
        let draft = &self.drafts.all[self.drafts.current];
        Point {
            nodes: self.graph.nodes.len(),
            guards: draft.guards.len(),
            given: draft.given.len(),
            premises: self.sizes.premises.len(),
            known: self.sizes.may_exit().then(|| self.sizes.constraints.clone()),
        }
    }

    /// Whether `node` has one value throughout a call, so that no replay needs to copy it.
    pub fn is_fixed(&self, node: NodeId) -> bool {
        match &self.graph.nodes[node].op {
            Op::Input(position) => *position < self.graph.inputs.len(),
            Op::Constant(_) | Op::Number(Number::Float(_)) => true,
            Op::Number(Number::Int(size)) => !self.sizes.depends_on_data(size),
            _ => false,
        }
    }

    /// Whether `node` is the present body's own.
    pub(crate) fn owns(&self, node: NodeId) -> bool {
        self.drafts.owners[node] == self.drafts.current
    }

    /// Moves all that the present body has gained since `point` to a body that no region takes.
    pub fn retract(&mut self, point: &Point) -> Result<BodyId> {
        self.place_conditions();
        let (home, body) = (self.drafts.current, self.drafts.all.len());
        let mut draft = Draft::scratch(home, point.nodes, self.sizes.constraints.clone());
        draft.guards = self.drafts.all[home].guards.split_off(point.guards);
        for id in (point.nodes..self.graph.nodes.len()).map(NodeId::new) {
            if self.owns(id) && !self.is_fixed(id) {
                self.drafts.owners[id] = body;
            }
        }
        let defined = &mut self.drafts.all[home].defined;
        draft.defined = defined.extract_if(|_, first| *first >= point.nodes).collect();
        self.drafts.all.push(draft);
        // What the guards have made sure of is learnt again as they are replayed.
        self.drafts.all[home].given.truncate(point.given);
        if let Some(known) = &point.known {
            self.sizes.unlearn(known.clone(), point.premises)?;
        }
        Ok(body)
    }

    /// A retracted `body` as a graph of its own, with the symbols and the values that it takes.
    pub fn detach(
        &self,
        body: BodyId,
        outputs: &[NodeId],
    ) -> Result<(Graph, Vec<Symbol>, Vec<NodeId>)> {
        let mut whole = self.graph.clone();
        simplify_sizes(&mut whole, &self.sizes);
        let outliner = Outliner::new(&whole, &self.drafts, body);
        let (graph, symbols, values) = outliner.body(&[], outputs)?;
        Ok((autodiff::settle(graph)?, symbols, values))
    }

    /// Has `new` stand in wherever the tracer still names the retracted node `old`.
    pub fn forward(&mut self, old: NodeId, new: NodeId) {
        if old != new {
            self.drafts.forwarded.insert(old, new);
        }
    }

    /// The node that `node` has become.
    pub fn resolved(&self, node: NodeId) -> NodeId {
        self.drafts.resolved(node)
    }

    /// The nodes of a body, in order, other than those that are [fixed](Self::is_fixed).
    pub fn nodes_of(&self, body: BodyId) -> Vec<NodeId> {
        let all = (self.drafts.all[body].first..self.graph.nodes.len()).map(NodeId::new);
        all.filter(|&id| self.drafts.owners[id] == body && !self.is_fixed(id)).collect()
    }

    /// For each guard of a body: the node that it goes before, and the bool that it tests.
    pub fn guards_of(&self, body: BodyId) -> impl Iterator<Item = (usize, Option<NodeId>)> {
        self.drafts.all[body].guards.iter().map(|guard| (guard.position, guard.operand))
    }

    /// The symbols that one of those guards tests.
    pub fn guard_symbols(&self, body: BodyId, position: usize) -> Vec<Symbol> {
        self.drafts.all[body].guards[position].test.symbols()
    }

    /// The index of a body, if it has one, and all the symbols that it defines.
    pub fn symbols_of(&self, body: BodyId) -> (Option<&Symbol>, Vec<&Symbol>) {
        let draft = &self.drafts.all[body];
        let mut defined: Vec<_> = draft.defined.keys().collect();
        defined.sort_by_cached_key(ToString::to_string);
        (draft.index.as_ref(), defined)
    }

    /// The parts of the region `node`.
    pub fn region(&self, node: NodeId) -> Option<&Region> {
        self.drafts.regions.get(&node)
    }

    /// Enters a new body, for a replay of `model`. It has the same index, and the same is given.
    pub fn open_twin(&mut self, model: BodyId) -> Result<BodyId> {
        let body = self.open_body(true);
        let Draft { index, given, .. } = &self.drafts.all[model];
        let (index, given, draft) = (index.clone(), given.clone(), &mut self.drafts.all[body]);
        draft.defined.extend(index.iter().map(|index| (index.clone(), draft.first)));
        (draft.index, draft.given) = (index, given.clone());
        given.into_iter().try_for_each(|condition| self.sizes.learn(condition))?;
        Ok(body)
    }

    /// Enters a new body, which runs after `model` has, so that all holds that did at its end.
    pub fn open_after(&mut self, model: BodyId) -> BodyId {
        let (parent, first) = (self.drafts.current, self.graph.nodes.len());
        let mut draft = Draft::scratch(parent, first, self.drafts.all[model].known.clone());
        draft.is_scratch = self.drafts.all[parent].is_scratch;
        self.drafts.all.push(draft);
        self.enter_body(self.drafts.all.len() - 1);
        self.drafts.current
    }

    /// Guards the equalities that the present body has from its `model`, since sizes are simplified
    /// by those, and the runtime knows only what the graph states.
    pub fn restate(&mut self, model: BodyId) {
        let defined = &self.drafts.all[model].defined;
        for condition in self.sizes.own_equalities(|symbol| defined.contains_key(symbol)) {
            self.add_guard(Test::Holds(condition), None);
        }
    }

    /// The body to which nodes are being added.
    pub fn present_body(&self) -> BodyId {
        self.drafts.current
    }

    /// Has each [`copy`](Self::copy) from here on give no warning, or ends that.
    pub fn silence_copies(&mut self, is_silent: bool) {
        self.drafts.silences_copies = is_silent;
    }

    /// Says that no region will take the present body, so that it may use the nodes of any other.
    pub fn make_scratch(&mut self) {
        self.drafts.all[self.drafts.current].is_scratch = true;
    }

    /// Makes the host `call` the snapshot of every guard from here on, or ends that.
    pub fn set_exit(&mut self, call: Option<NodeId>) {
        self.place_conditions();
        if let Some(call) = call
            && let Op::Call(data) = &self.graph.nodes[call].op
        {
            self.graph.nodes[call].op = Op::Snapshot(data.clone());
            self.drafts.owners[call] = FLOATING;
        }
        self.drafts.exit = call;
    }

    /// Adds the operation of `node` again, on other `operands`.
    pub fn copy(&mut self, node: NodeId, operands: &[NodeId]) -> Result<NodeId> {
        let old = &self.graph.nodes[node];
        let (op, dtype, dims) = (old.op.clone(), old.dtype(), old.dims().into());
        match self.drafts.silences_copies {
            true => self.silence(old.origin),
            false => self.set_origin(old.origin),
        }
        let new = self.push(op, operands, dtype, dims)?;
        if self.tapes.stopped.contains(&node) {
            self.tapes.stopped.insert(new);
        }
        Ok(new)
    }

    /// Adds a guard of `body` again, on another `operand`.
    pub fn copy_guard(
        &mut self,
        body: BodyId,
        position: usize,
        operand: Option<NodeId>,
    ) -> Result<()> {
        let Guard { test, origin, .. } = &self.drafts.all[body].guards[position];
        let test = test.clone();
        self.set_origin(*origin);
        if let Test::Holds(condition) = &test {
            self.sizes.learn(condition.clone())?;
        }
        self.add_guard(test, operand);
        Ok(())
    }

    /// Defines `symbol`, which another body has made, as the `int64` scalar `value`.
    pub fn define(&mut self, symbol: Symbol, value: NodeId) -> Result<NodeId> {
        self.push(Op::Item(symbol), &[value], DType::Int64, Dims::new())
    }
}

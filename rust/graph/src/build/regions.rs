//! Building regions and side exits.
//!
//! While a graph is built, the nodes of all bodies are in one list, so a body uses an outer value
//! just by its id. Each node has an *owner*. [`Outliner`] makes a closed graph of a body's nodes when
//! its region is added, and of the top level's at the end. A body that no region takes is dropped.
//!
//! ```text
//! let body = builder.open_body(false);
//! let index = builder.loop_index("i");
//! let total = builder.parameter(Float64, dims)?;
//! builder.start_body();
//! ...
//! builder.leave_body();
//! builder.add_loop(body, Some(count), &carried, go_on)?;
//! ```

use std::sync::Arc;

use anyshape_types::{Comparison, Condition, Constraints, DType, SymInt, Symbol};
use rustc_hash::FxHashMap;

use super::Builder;
use super::outline::Outliner;
use super::replay::Region;
use super::sizes::Mark;
use crate::error::{BuildError, Result};
use crate::region::Test;
use crate::{Dims, FloatOp, NodeId, Number, Op, Origin, OriginId, PerNode, Statement};

/// A body under construction, by its position. The top level is 0.
pub type BodyId = usize;

/// The owner of a node that is placed only where something uses it.
pub(super) const FLOATING: BodyId = usize::MAX;

/// A guard, which becomes a node once it has a snapshot.
#[derive(Debug)]
pub(super) struct Guard {
    pub test: Test,
    pub operand: Option<NodeId>,
    /// The node that it goes before.
    pub position: usize,
    pub origin: OriginId,
    pub snapshot: Option<NodeId>,
    /// Whether it has been moved to the start of its body.
    pub is_at_start: bool,
}

#[derive(Debug, Default)]
pub(super) struct Draft {
    parent: BodyId,
    /// How many nodes there were when it was opened.
    pub first: usize,
    /// How many nodes, and how many run-time symbols, there were once its parameters were made.
    nodes_at_start: usize,
    symbols_at_start: usize,
    pub index: Option<Symbol>,
    /// The run-time symbols that it defines. It captures any other.
    /// Each comes with how many nodes there were by then.
    pub defined: FxHashMap<Symbol, usize>,
    /// What holds by construction.
    pub given: Vec<Condition>,
    pub guards: Vec<Guard>,
    /// All that is known inside it, while the builder is elsewhere.
    pub known: Constraints,
    /// Whether no region will take it, nor any body around it.
    pub is_scratch: bool,
    is_in_arm: bool,
    /// What the plan had assumed before it, and the length of the prologue then.
    mark: Option<(Mark, usize)>,
}

impl Draft {
    pub fn scratch(parent: BodyId, first: usize, known: Constraints) -> Self {
        Self { parent, first, known, is_scratch: true, is_in_arm: true, ..Self::default() }
    }
}

#[derive(Debug)]
pub(super) struct Drafts {
    pub all: Vec<Draft>,
    pub current: BodyId,
    pub owners: PerNode<BodyId>,
    /// How many nodes there were after the last write or effect.
    pub last_change: usize,
    pub regions: FxHashMap<NodeId, Region>,
    /// What stands in for each retracted node.
    pub forwarded: FxHashMap<NodeId, NodeId>,
    /// The snapshot that all new guards take, while a function is being transformed.
    pub exit: Option<NodeId>,
    pub silences_copies: bool,
}

impl Default for Drafts {
    fn default() -> Self {
        let (owners, regions, forwarded) = Default::default();
        let all = vec![Draft::default()];
        Self {
            all,
            current: 0,
            owners,
            last_change: 0,
            regions,
            forwarded,
            exit: None,
            silences_copies: false,
        }
    }
}

impl Drafts {
    /// `body`, and then each body around it.
    pub fn outwards(&self, body: BodyId) -> impl Iterator<Item = BodyId> {
        std::iter::successors(Some(body), |&body| (body != 0).then(|| self.all[body].parent))
    }

    /// Has the present body define `symbol`, unless one around it has.
    fn define(&mut self, symbol: &Symbol) {
        if !self.outwards(self.current).any(|body| self.all[body].defined.contains_key(symbol)) {
            self.all[self.current].defined.insert(symbol.clone(), self.owners.len());
        }
    }

    pub fn resolved(&self, mut node: NodeId) -> NodeId {
        while let Some(&new) = self.forwarded.get(&node) {
            node = new;
        }
        node
    }
}

/// A value that passes from each turn of a loop to the next.
pub struct Carried {
    /// Its value before the loop.
    pub initial: NodeId,
    /// What the body calls it: a [parameter](Builder::parameter), or `initial` itself.
    pub inside: NodeId,
    /// Its value after a turn.
    pub next: NodeId,
    /// Its sizes after the loop.
    pub dims: Dims,
}

impl Builder {
    /// Lets conditions that only a run can test be guarded by side exits.
    pub fn allow_exits(&mut self) {
        self.sizes.allow_exits();
    }

    /// In a proof: for each side exit on sizes, what is known there, then its test, and its line.
    pub fn demands(&self) -> impl Iterator<Item = (&[Condition], &Origin)> {
        let origins = &self.graph.origins;
        self.sizes.demands.iter().map(|(known, origin)| (&known[..], &origins[origin.index()]))
    }

    /// Notes who owns the node that is about to be added, and the sizes that it defines.
    pub(super) fn adopt(&mut self, op: &Op, dims: &[SymInt]) {
        self.place_conditions();
        if op.defines_sizes() {
            let symbols = dims.iter().filter_map(SymInt::as_symbol);
            symbols.filter(|x| x.is_data_dependent()).for_each(|x| self.drafts.define(x));
        }
        if let Op::Item(symbol) = op {
            self.drafts.define(symbol);
        }
        let is_of_the_call = match op {
            Op::Input(_) | Op::Number(Number::Float(_)) => true,
            Op::Number(Number::Int(value)) => !self.sizes.depends_on_data(value),
            _ => false,
        };
        self.drafts.owners.push(if is_of_the_call { 0 } else { self.drafts.current });
        if op.is_write() || op.is_effect_call() || !op.bodies().is_empty() {
            self.drafts.last_change = self.drafts.owners.len();
        }
    }

    /// Makes guards of what has been assumed since the last node.
    pub(super) fn place_conditions(&mut self) {
        for condition in std::mem::take(&mut self.sizes.unplaced) {
            self.add_guard(Test::Holds(condition), None);
        }
    }

    pub(super) fn add_guard(&mut self, test: Test, operand: Option<NodeId>) {
        let (snapshot, operand) = (self.drafts.exit, operand.map(|x| self.drafts.resolved(x)));
        let draft = &mut self.drafts.all[self.drafts.current];
        let is_known_at_start =
            |size: &SymInt| self.sizes.is_among_first(size, draft.symbols_at_start);
        let is_at_start = self.drafts.current != 0
            && snapshot.is_none()
            && match &test {
                Test::True => false,
                Test::Holds(condition) => is_known_at_start(condition.expr()),
                Test::Fits(size) => is_known_at_start(size),
            };
        if operand.is_none() && draft.guards.iter().rev().take(32).any(|guard| guard.test == test) {
            return;
        }
        let position = if is_at_start { draft.nodes_at_start } else { self.graph.nodes.len() };
        let origin = self.sizes.origin;
        draft.guards.push(Guard { test, operand, position, origin, snapshot, is_at_start });
    }

    /// Exits unless the bool `value` is true.
    pub fn guard(&mut self, value: NodeId) {
        self.place_conditions();
        self.add_guard(Test::True, Some(value));
    }

    /// Exits unless 64 bits hold `size`.
    pub fn guard_fits(&mut self, size: &SymInt) {
        self.place_conditions();
        if size.as_symbol().is_none() && self.sizes.depends_on_data(size) {
            self.add_guard(Test::Fits(size.clone()), None);
        }
    }

    /// Whether a guard of the present body has no snapshot yet: one at its start, or another.
    pub fn needs_snapshot(&mut self, is_at_start: bool) -> bool {
        self.place_conditions();
        let guards = &self.drafts.all[self.drafts.current].guards;
        guards.iter().any(|guard| guard.snapshot.is_none() && guard.is_at_start == is_at_start)
    }

    /// Whether there has been a write, an effect or a region since there were `count` nodes.
    pub fn has_changed_since(&self, count: usize) -> bool {
        self.drafts.last_change > count
    }

    /// Gives those guards the snapshot that the host `call` is, which was taken at `count` nodes.
    pub fn attach_snapshot(&mut self, call: NodeId, count: usize, is_at_start: bool) -> Result<()> {
        if let Op::Call(data) = &self.graph.nodes[call].op {
            self.graph.nodes[call].op = Op::Snapshot(data.clone());
            self.drafts.owners[call] = FLOATING;
        }
        let (body, nodes) = (self.drafts.current, &self.graph.nodes);
        let is_seen = |id: NodeId| {
            let sources =
                |&id: &NodeId| nodes[id].op.shares_memory().then(|| nodes[id].operands[0]);
            let allocation = std::iter::successors(Some(id), sources).last().unwrap_or(id);
            let is_callers = matches!(nodes[allocation].op, Op::Input(_));
            nodes[id].op.is_effect_call()
                || !nodes[id].op.bodies().is_empty()
                || nodes[id].op.is_write() && (is_callers || allocation.index() < count)
        };
        let mut last = count;
        for guard in &mut self.drafts.all[body].guards {
            if guard.snapshot.is_none() && guard.is_at_start == is_at_start {
                (guard.snapshot, last) = (Some(call), last.max(guard.position));
            }
        }
        let mut between =
            (count..last).map(NodeId::new).filter(|&id| self.drafts.owners[id] == body);
        if !is_at_start && between.any(is_seen) {
            let why = "a check that may fail follows a write in the same statement";
            return Err(BuildError::Untraceable(why.into()));
        }
        Ok(())
    }

    /// A Python int that is the `int64` scalar `value`.
    pub fn item(&mut self, value: NodeId, name: &str) -> Result<SymInt> {
        if let Op::Number(Number::Int(size)) = &self.graph.nodes[value].op {
            return Ok(size.clone());
        }
        let symbol = self.run_time_int(name);
        self.push(Op::Item(symbol.clone()), &[value], DType::Int64, Dims::new())?;
        Ok(symbol.into())
    }

    fn run_time_int(&mut self, name: &str) -> Symbol {
        let symbol = Symbol::integer(&self.unique_name(name));
        self.sizes.define_at_run_time(symbol.clone());
        self.drafts.define(&symbol);
        symbol
    }

    /// A function of Python's on `float64` scalars, which is NaN where it has no finite answer.
    pub fn math(&mut self, op: FloatOp, operands: &[NodeId]) -> Result<NodeId> {
        self.push(Op::Math(op), operands, DType::Float64, Dims::new())
    }

    /// The `complex128` scalar that has these `float64` parts.
    pub fn complex(&mut self, real: NodeId, imaginary: NodeId) -> Result<NodeId> {
        self.push(Op::Complex, &[real, imaginary], DType::Complex128, Dims::new())
    }

    /// Enters a new body, inside the present one.
    pub fn open_body(&mut self, is_arm: bool) -> BodyId {
        let (parent, first) = (self.drafts.current, self.graph.nodes.len());
        let is_in_arm = is_arm || self.drafts.all[parent].is_in_arm;
        let known = self.sizes.constraints.clone();
        let mark = (!is_arm).then(|| (self.sizes.mark(), self.graph.prologue.len()));
        let is_scratch = self.drafts.all[parent].is_scratch;
        let draft = Draft { parent, first, known, is_in_arm, is_scratch, mark, ..Draft::default() };
        self.drafts.all.push(draft);
        self.enter_body(self.drafts.all.len() - 1);
        self.drafts.current
    }

    /// Goes back into a body of the present one, to add to it.
    pub fn enter_body(&mut self, body: BodyId) {
        self.place_conditions();
        let draft = &mut self.drafts.all[body];
        self.sizes.enter(std::mem::take(&mut draft.known));
        (self.drafts.current, self.sizes.is_in_arm) = (body, draft.is_in_arm);
    }

    /// Goes out to the body around the present one.
    pub fn leave_body(&mut self) {
        self.place_conditions();
        let draft = &mut self.drafts.all[self.drafts.current];
        (draft.known, self.drafts.current) = (self.sizes.leave(), draft.parent);
        self.sizes.is_in_arm = self.drafts.all[self.drafts.current].is_in_arm;
    }

    /// Drops a try at a loop's body, which has just been left, and the guards that it gave the plan.
    pub fn discard_body(&mut self, body: BodyId) -> Result<()> {
        let Some((mark, statements)) = self.drafts.all[body].mark.take() else { return Ok(()) };
        for (statement, _) in &mut self.graph.prologue[statements..] {
            if let Statement::Compare(..) = statement {
                *statement = Statement::Constant(0.0);
            }
        }
        self.sizes.rewind(mark)
    }

    /// The number of the turn, in the body of a `For`.
    pub fn loop_index(&mut self, name: &str) -> SymInt {
        let symbol = self.run_time_int(name);
        self.drafts.all[self.drafts.current].index = Some(symbol.clone());
        symbol.into()
    }

    /// A value that a loop will carry.
    pub fn parameter(&mut self, dtype: DType, dims: Dims) -> Result<NodeId> {
        // No input has this position, so it has no example and no layout.
        let parameter = self.push(Op::Input(usize::MAX), &[], dtype, dims)?;
        self.drafts.owners[parameter] = self.drafts.current;
        Ok(parameter)
    }

    /// Notes something that holds wherever the present body runs.
    pub fn given(&mut self, a: &SymInt, comparison: Comparison, b: &SymInt) -> Result<()> {
        let condition = Condition::new(a, comparison, b)?;
        self.sizes.learn(condition.clone())?;
        self.drafts.all[self.drafts.current].given.push(condition);
        Ok(())
    }

    /// Says that all the parameters of the present body have been made.
    pub fn start_body(&mut self) {
        let draft = &mut self.drafts.all[self.drafts.current];
        draft.nodes_at_start = self.graph.nodes.len();
        draft.symbols_at_start = self.sizes.run_time_symbols();
    }

    /// Adds a `For` of `count` turns, or else a `While`. Returns `go_on`, and then what is carried.
    pub fn add_loop(
        &mut self,
        body: BodyId,
        count: Option<NodeId>,
        carried: &[Carried],
        go_on: NodeId,
    ) -> Result<Vec<NodeId>> {
        let all = |part: fn(&Carried) -> NodeId| -> Vec<_> {
            carried.iter().map(|each| self.resolved(part(each))).collect()
        };
        let (initial, parameters) = (all(|x| x.initial), all(|x| x.inside));
        let outputs = [vec![self.resolved(go_on)], all(|x| x.next)].concat();
        let (closed, captured) = self.close(body, &parameters, &outputs)?;
        let operands = [count.as_slice(), &initial, &captured].concat();
        let op = if count.is_some() { Op::For(closed) } else { Op::While(closed) };
        let types = carried.iter().map(|each| (self.dtype(each.initial), each.dims.clone()));
        let types = [(DType::Bool, Dims::new())].into_iter().chain(types).collect();
        let region = Region { head: count, initial, parameters, bodies: vec![(body, outputs)] };
        self.add_region(op, &operands, types, region)
    }

    /// Adds an `If`, given each arm's outputs and the sizes of the results. There is at least one.
    pub fn add_branch(
        &mut self,
        test: NodeId,
        [(then, given), (otherwise, others)]: [(BodyId, Vec<NodeId>); 2],
        dims: Vec<Dims>,
    ) -> Result<Vec<NodeId>> {
        let (first, second) =
            (self.close(then, &[], &given)?, self.close(otherwise, &[], &others)?);
        let operands = [vec![test], first.1, second.1].concat();
        let types = given.iter().map(|&output| self.dtype(output)).zip(dims).collect();
        let bodies = vec![(then, given), (otherwise, others)];
        let region = Region { head: Some(test), initial: vec![], parameters: vec![], bodies };
        self.add_region(Op::If(Arc::new([first.0, second.0])), &operands, types, region)
    }

    fn add_region(
        &mut self,
        op: Op,
        operands: &[NodeId],
        types: Vec<(DType, Dims)>,
        mut region: Region,
    ) -> Result<Vec<NodeId>> {
        let outputs = region.bodies.iter_mut().flat_map(|(_, outputs)| outputs);
        outputs.chain(&mut region.head).for_each(|value| *value = self.resolved(*value));
        let results = self.push_with_results(op, operands, types)?;
        self.drafts.regions.insert(results[0], region);
        Ok(results)
    }

    /// The closed form of a body that has been left, and the operands for what it captures.
    fn close(
        &mut self,
        body: BodyId,
        parameters: &[NodeId],
        outputs: &[NodeId],
    ) -> Result<(crate::Body, Vec<NodeId>)> {
        if self.drafts.all[body].is_scratch {
            return Ok((crate::Body(Arc::default()), Vec::new()));
        }
        let outliner = Outliner::new(&self.graph, &self.drafts, body);
        let (graph, symbols, values) = outliner.body(parameters, outputs)?;
        let ints = symbols.into_iter().map(|symbol| self.number(Number::Int(symbol.into())));
        let ints: Vec<_> = ints.collect::<Result<_>>()?;
        Ok((crate::Body(Arc::new(graph)), [ints, values].concat()))
    }
}

//! The rules of a graph with control flow.
//!
//! A body relies on what the guards around it have made sure of, and does not restate that. So two
//! sizes are told apart only if no constraint or guard, anywhere in the graph, mentions them.

use anyshape_types::{DType, SymInt, Symbol};
use rustc_hash::FxHashSet;

use super::{Verdict, VerifyError, at, check_node, check_outputs, ensure, is_plain, is_scalar};
use crate::region::Test;
use crate::{Graph, InputKind, Node, NodeId, Number, Op, Statement};

pub(super) fn verify(graph: &Graph) -> Result<(), VerifyError> {
    let mut guarded = FxHashSet::default();
    for each in graph.with_bodies() {
        guarded.extend(each.constraints.conditions().flat_map(|given| given.expr().symbols()));
        let guards = each.nodes.iter().filter(|(_, x)| matches!(x.op, Op::Guard(Test::Holds(_))));
        guarded.extend(guards.flat_map(|(_, guard)| guard.symbols()));
    }
    Scope::new(graph, None, &guarded).check()
}

/// The top level or a body, as far as it has been checked.
struct Scope<'a> {
    graph: &'a Graph,
    outer: Option<&'a Scope<'a>>,
    defined: FxHashSet<Symbol>,
    guarded: &'a FxHashSet<Symbol>,
}

impl<'a> Scope<'a> {
    fn new(graph: &'a Graph, outer: Option<&'a Self>, guarded: &'a FxHashSet<Symbol>) -> Self {
        let mut defined = FxHashSet::default();
        for input in &graph.inputs {
            match &input.kind {
                InputKind::Int(symbol) => _ = defined.insert(symbol.clone()),
                InputKind::Array(ty) => {
                    let lone = ty.dims().unwrap_or_default().iter().filter_map(SymInt::as_symbol);
                    defined.extend(lone.filter(|symbol| symbol.is_size()).cloned());
                }
                InputKind::Float => {}
            }
        }
        defined.extend(graph.prologue.iter().filter_map(|(statement, _)| match statement {
            Statement::Truncate(_, symbol) => Some(symbol.clone()),
            _ => None,
        }));
        Self { graph, outer, defined, guarded }
    }

    /// Whether this body, or one around it, has defined `symbol`.
    fn is_taken(&self, symbol: &Symbol) -> bool {
        self.defined.contains(symbol) || self.outer.is_some_and(|outer| outer.is_taken(symbol))
    }

    fn may_equal(&self, a: &SymInt, b: &SymInt) -> bool {
        // A symbol that is not defined yet will stand for whatever size is there.
        let is_open = |size: &SymInt| match size.as_symbol() {
            Some(symbol) => self.guarded.contains(symbol) || !self.is_taken(symbol),
            None => !is_plain(size),
        };
        a == b || is_open(a) || is_open(b)
    }

    fn check(&mut self) -> Result<(), VerifyError> {
        for (id, node) in self.graph.nodes.iter() {
            check_node(self.graph, id, &|a, b| self.may_equal(a, b)).map_err(at(id))?;
            self.check_uses(node).map_err(at(id))?;
            if !node.op.bodies().is_empty() {
                self.check_region(id, node)?;
            }
            self.define(node).map_err(at(id))?;
        }
        check_outputs(self.graph)?;
        let unusable = self.graph.outputs.iter().find(|&&output| !self.is_value(output));
        unusable.map_or(Ok(()), |&id| Err(at(id)("a snapshot or a guard is used as a value")))
    }

    fn is_value(&self, id: NodeId) -> bool {
        !matches!(self.graph.nodes[id].op, Op::Snapshot(_) | Op::Guard(_))
    }

    fn check_uses(&self, node: &Node) -> Verdict {
        let (graph, mut values) = (self.graph, &node.operands[..]);
        match node.op {
            Op::Guard(_) => {
                let has_snapshot = matches!(graph.nodes[values[0]].op, Op::Snapshot(_));
                ensure(has_snapshot, "the first operand of a guard is not a snapshot")?;
                values = &values[1..];
            }
            Op::Store(position) => {
                ensure(self.outer.is_none(), "a store is in a body")?;
                let kind = graph.inputs.get(position).map(|input| &input.kind);
                ensure(matches!(kind, Some(InputKind::Array(_))), "no such array input")?;
            }
            Op::Number(Number::Float(float)) => {
                ensure(float.index() < graph.prologue.len(), "no such float")?;
            }
            _ => {}
        }
        let are_values = values.iter().all(|&operand| self.is_value(operand));
        ensure(are_values, "a snapshot or a guard is used as a value")
    }

    fn define(&mut self, node: &Node) -> Verdict {
        if let Op::Item(symbol) = &node.op {
            ensure(!self.is_taken(symbol), "a symbol is defined twice")?;
        }
        self.defined.extend(node.defined_symbols().cloned());
        let is_closed = node.symbols().iter().all(|symbol| self.defined.contains(symbol));
        ensure(is_closed, "a symbol is used before an input or a node defines it")
    }

    fn check_region(&self, id: NodeId, node: &Node) -> Result<(), VerifyError> {
        let last = node.op.bound_bodies().last().map(|(body, first)| first + body.inputs.len());
        let is_paired = last == Some(node.operands.len());
        ensure(is_paired, "the operands are not as many as the inputs").map_err(at(id))?;
        for (position, (body, first)) in node.op.bound_bodies().enumerate() {
            self.check_inputs(node, body, first).map_err(at(id))?;
            let mut scope = Scope::new(body, Some(self), self.guarded);
            scope.check().map_err(|mut error| {
                error.within.push((id, position));
                error
            })?;
            scope.check_closed().and_then(|()| self.check_results(id, body)).map_err(at(id))?;
        }
        Ok(())
    }

    /// Checks all of a body but its nodes.
    fn check_closed(&self) -> Verdict {
        let Graph { inputs, constraints, prologue, layout_guards, size_warnings, .. } = self.graph;
        let is_bare = prologue.is_empty() && layout_guards.is_empty() && size_warnings.is_empty();
        ensure(is_bare, "a body has a prologue, a layout guard or a size warning")?;
        let sizes = inputs.iter().flat_map(|input| match &input.kind {
            InputKind::Array(ty) => ty.dims().unwrap_or_default(),
            _ => &[],
        });
        let given = constraints.conditions().flat_map(|given| given.expr().symbols());
        let is_closed =
            sizes.flat_map(SymInt::symbols).chain(given).all(|x| self.defined.contains(&x));
        ensure(is_closed, "a body uses a symbol that it does not capture")
    }

    fn check_inputs(&self, node: &Node, body: &Graph, first: usize) -> Verdict {
        let kinds = body.inputs.iter().map(|input| &input.kind);
        let has_index = matches!(kinds.clone().next(), Some(InputKind::Int(_)));
        ensure(has_index || !matches!(node.op, Op::For(_)), "the body has no index")?;
        ensure(node.op.carried().end <= body.inputs.len(), "a carried value has no input")?;
        for (position, (kind, &operand)) in kinds.zip(&node.operands[first..]).enumerate() {
            let operand = &self.graph.nodes[operand];
            self.check_passed(operand, kind)?;
            // A symbol has one value in all the bodies that are running.
            if let InputKind::Int(symbol) = kind
                && self.is_taken(symbol)
            {
                let is_same = match &operand.op {
                    Op::Number(Number::Int(value)) => self.may_equal(value, &symbol.clone().into()),
                    _ => self.guarded.contains(symbol),
                };
                let is_captured = position >= node.op.carried().end;
                ensure(is_same && is_captured, "a symbol is defined twice")?;
            }
        }
        Ok(())
    }

    fn check_results(&self, id: NodeId, body: &Graph) -> Verdict {
        let node = &self.graph.nodes[id];
        let count = node.op.result_count();
        ensure(count > 0 && count == body.outputs.len(), "a body has too few or too many outputs")?;
        let results = || (0..count).map(|k| &self.graph.nodes[NodeId::new(id.index() + k)]);
        let outputs = || body.outputs.iter().map(|&output| &body.nodes[output]);
        if !matches!(node.op, Op::If(_)) {
            ensure(is_scalar(node, DType::Bool), "the test is not a bool of rank 0")?;
        }
        for (position, result) in node.op.carried().zip(results().skip(1)) {
            self.check_passed(result, &body.inputs[position].kind)?;
            self.check_same(result, self.graph.nodes[node.operands[position]].dims())?;
        }
        for (output, result) in outputs().zip(results()) {
            ensure(output.dtype() == result.dtype(), "dtypes differ")?;
            ensure(output.dims().len() == result.dims().len(), "ranks differ")?;
        }
        // A body that was not traced to its end always exits, and its outputs are only placeholders.
        let always_exits = body.nodes.iter().any(|(_, guard)| {
            guard.op == Op::Guard(Test::True)
                && matches!(body.nodes[guard.operands[1]].op, Op::Constant(_))
        });
        if always_exits {
            return Ok(());
        }
        outputs().zip(results()).try_for_each(|(x, result)| self.check_same(x, result.dims()))?;
        let mut next = outputs().skip(1).zip(node.op.carried());
        next.try_for_each(|(x, position)| self.check_passed(x, &body.inputs[position].kind))
    }

    /// Checks that `value` can stand for an input of this `kind`.
    fn check_passed(&self, value: &Node, kind: &InputKind) -> Verdict {
        match kind {
            InputKind::Int(_) => ensure(is_scalar(value, DType::Int64), "an int is not an int64"),
            InputKind::Array(ty) => {
                ensure(ty.scalar_type() == Some(value.dtype()), "dtypes differ")?;
                self.check_same(value, ty.dims().ok_or("ranks differ")?)
            }
            InputKind::Float => Err("a body takes a Python float"),
        }
    }

    fn check_same(&self, value: &Node, dims: &[SymInt]) -> Verdict {
        ensure(value.dims().len() == dims.len(), "ranks differ")?;
        ensure(value.dims().iter().zip(dims).all(|(a, b)| self.may_equal(a, b)), "sizes differ")
    }
}

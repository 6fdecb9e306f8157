//! Loops and branches.

use anyshape_graph::{Graph, InputKind, NodeId, Number, Op};
use anyshape_native::{Guess, Reg};
use anyshape_types::{Comparison, Condition, Constraints, DType, SymInt};

use super::value::{Scalar, Value, flatten};
use super::{Body, Line, Result, Scope, invalid};

/// What a body is given: a value, and the expression that it is if it is an int.
type Given<'a> = (Value, Option<&'a SymInt>);

impl<'a> Body<'a> {
    fn given(&mut self, ids: &[NodeId]) -> Result<Vec<Given<'a>>> {
        let graph = self.graph;
        let expression = |&id: &NodeId| match &graph.nodes[id].op {
            Op::Number(Number::Int(size)) => Some(size),
            _ => None,
        };
        Ok(self.passed(ids)?.into_iter().zip(ids.iter().map(expression)).collect())
    }

    /// Lowers a body of the region `id` into the block that is open, and gives its outputs.
    fn inner(&mut self, id: NodeId, graph: &Graph, given: Vec<Given<'_>>) -> Result<Vec<Value>> {
        if given.len() != graph.inputs.len() {
            return Err(invalid(id, "a body is not given its inputs"));
        }
        let mut scope = Scope { depth: self.scope.depth + 1, ..self.scope.clone() };
        scope.is_in_loop |= !matches!(self.graph.nodes[id].op, Op::If(_));
        for (input, (value, expression)) in graph.inputs.iter().zip(&given) {
            let InputKind::Int(symbol) = &input.kind else { continue };
            let Value::Scalar(Scalar { dtype: DType::Int64, parts }) = value else {
                return Err(invalid(id, "an int is given something else"));
            };
            let is_equal = |size: &SymInt| {
                let equal = Condition::new(size, Comparison::Eq, &symbol.clone().into());
                equal.is_ok_and(|equal| self.scope.known.prove(&equal) == Some(true))
            };
            if !scope.symbols.contains_key(symbol) {
                scope.symbols.insert(symbol.clone(), parts[0]);
            } else if !expression.is_some_and(is_equal) {
                // The name means something else outside, so nothing that is known there holds.
                scope.known = Constraints::default();
                scope.symbols.insert(symbol.clone(), parts[0]);
            }
        }
        graph.constraints.conditions().for_each(|condition| scope.learn(condition));
        let exit = self.fault(id);
        Body::lower(self.shared, self.toolkit, (graph, scope), |body| {
            let dims = graph.inputs.iter().map(|input| match &input.kind {
                InputKind::Array(ty) => ty.dims(),
                _ => None,
            });
            let arrays: Vec<_> = given.into_iter().map(|(value, _)| value).zip(dims).collect();
            arrays
                .iter()
                .for_each(|(value, dims)| body.define_sizes(value, dims.unwrap_or_default()));
            let declare = |(value, dims): (_, Option<_>)| {
                dims.map(|x| body.declare(value, x, exit)).transpose()
            };
            let inputs: Vec<_> = arrays.into_iter().map(declare).collect::<Result<_>>()?;
            body.nodes(&inputs)?;
            body.passed(&graph.outputs)
        })
    }

    /// Notes that each of `these` may be the same one of `those`, whose type it must have.
    fn unify(&mut self, id: NodeId, these: &[Value], those: &[Value]) -> Result<()> {
        if !these.iter().map(Value::shape).eq(those.iter().map(Value::shape)) {
            return Err(invalid(id, "a body gives values of other types"));
        }
        for pair in these.iter().zip(those) {
            if let (Value::Array(a), Value::Array(b)) = pair {
                self.shared.classes.join(a.class, b.class);
            }
        }
        Ok(())
    }

    /// The results of a branch.
    pub(super) fn branch(
        &mut self,
        id: NodeId,
        arms: &[anyshape_graph::Body; 2],
    ) -> Result<Vec<Value>> {
        let operands = &self.graph.nodes[id].operands;
        let test = self.scalar(operands[0])?.parts[0];
        let (first, second) = operands[1..]
            .split_at_checked(arms[0].inputs.len())
            .ok_or_else(|| invalid(id, "a body is not given its inputs"))?;
        let given = [self.given(first)?, self.given(second)?];
        if let Some(truth) = self.b().value(test) {
            let side = usize::from(truth == 0);
            self.note("if, which always goes one way", id);
            return self.inner(id, &arms[side], given[side].clone());
        }
        let (mut blocks, mut outputs) = (Vec::new(), Vec::new());
        for ((arm, given), truth) in arms.iter().zip(given).zip([true, false]) {
            self.note(if truth { "if" } else { "else" }, id);
            let lines = self.shared.outline.len();
            self.b().open_arm(test, truth);
            let values = self.inner(id, arm, given)?;
            blocks.push(self.b().close_arm(flatten(&values)));
            outputs.push(values);
            if !truth && self.shared.outline.len() == lines {
                self.shared.outline.pop();
            }
        }
        self.unify(id, &outputs[0], &outputs[1])?;
        let Ok(blocks) = blocks.try_into() else { unreachable!("there are two arms") };
        let mut registers = self.b().branch(test, blocks).into_iter();
        Ok(outputs[0].iter().map(|value| value.with(&mut registers)).collect())
    }

    /// The results of a loop.
    pub(super) fn repeat(&mut self, id: NodeId, graph: &Graph) -> Result<Vec<Value>> {
        let node = &self.graph.nodes[id];
        let is_counted = matches!(node.op, Op::For(_));
        let count = is_counted.then(|| self.scalar(node.operands[0])).transpose()?;
        let count: Option<Reg> = count.map(|count| count.parts[0]);
        let mut initial = self.given(&node.operands[usize::from(is_counted)..])?;
        let carried = graph.outputs.len().checked_sub(1).filter(|&count| count <= initial.len());
        let captured =
            initial.split_off(carried.ok_or_else(|| invalid(id, "it carries too much"))?);
        // The region's own value is carried too: whether the last turn said to go on.
        let went_on = Value::from(Scalar::new(DType::Bool, self.b().integer(1)));
        let initial: Vec<_> =
            [went_on].into_iter().chain(initial.into_iter().map(|x| x.0)).collect();
        let (key, before) = (std::ptr::from_ref(graph), flatten(&initial));
        let known = self.shared.guesses.remove(&key).filter(|known| known.len() == before.len());
        let mut guesses = known.unwrap_or_else(|| initial.iter().flat_map(first_guesses).collect());
        let line =
            Line::Loop(if is_counted { "for" } else { "while" }, self.graph.origin(id).clone());
        self.shared.outline.push((self.scope.depth, line));
        let (cuts, lines) = (self.shared.cuts.len(), self.shared.outline.len());
        loop {
            let (index, variables) = self.b().open_loop(count, &before, &mut guesses);
            let mut variables = variables.into_iter();
            let inside: Vec<_> = initial.iter().map(|value| value.with(&mut variables)).collect();
            let accesses = self.shared.accesses.len();
            let turn = is_counted.then(|| Scalar::new(DType::Int64, index).into());
            let own = turn.into_iter().chain(inside.into_iter().skip(1)).map(|value| (value, None));
            let next = self.inner(id, graph, own.chain(captured.iter().cloned()).collect())?;
            self.unify(id, &initial, &next)?;
            let next = flatten(&next);
            if is_counted {
                let given: Vec<_> = initial.iter().chain(captured.iter().map(|x| &x.0)).collect();
                self.declare_turns(index, &given, accesses);
            }
            if let Some(after) = self.b().close_loop((lines - 1, next[0]), &next, &mut guesses) {
                self.shared.guesses.insert(key, guesses);
                let mut after = after.into_iter();
                return Ok(initial.iter().map(|value| value.with(&mut after)).collect());
            }
            self.shared.cuts.truncate(cuts);
            self.shared.outline.truncate(lines);
        }
    }
}

/// An array is most often written in place, and an int most often counts.
fn first_guesses(value: &Value) -> Vec<Guess> {
    let guess = match value {
        Value::Array(_) => Guess::Unchanged,
        Value::Scalar(Scalar { dtype: DType::Bool, .. }) => Guess::Within((0, 1)),
        Value::Scalar(_) => Guess::Within((0, i64::MAX)),
    };
    vec![guess; value.registers().len()]
}

//! The sweep: one visit to each value that requires a gradient, from the last to the first.

use anyshape_types::{DType, SymInt};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::adjoint::Adjoint;
use super::emit::{Emitted, Emitter};
use super::expr::logical_and;
use super::refine::Refinements;
use super::tape::Parameter;
use super::windows::{first_writes, next_writes};
use super::{Gaps, GradError, Obstacle, Result, Tape, ufunc_of};
use crate::{
    BuildError, Builder, Dims, FloatId, NodeId, Number, Op, OriginId, Statement, TraceState,
};

/// A backward pass under construction.
///
/// The graph does not know what a host call computes, and the host may have a better derivative for
/// some other value than that of its nodes. So [`advance`](Self::advance) stops at each such value
/// that matters, and leaves it to the host to pass the cotangents on.
#[derive(Debug)]
pub struct Backward {
    pub(super) tape: Tape,
    /// How many of the tape's nodes are still to be visited.
    cursor: usize,
    /// The sizes of each value that requires a gradient, in the order of the visits, and a slot for
    /// the gradient of each parameter. One that stays empty is known to be zero.
    state: TraceState<NodeId>,
    pub(super) adjoints: FxHashMap<NodeId, Adjoint>,
    /// A `Number` for each float that has been met, under which its cotangent is kept.
    floats: FxHashMap<FloatId, NodeId>,
    pub(super) first_writes: FxHashSet<NodeId>,
    pub(super) next_writes: FxHashMap<NodeId, NodeId>,
    pub(super) refinements: Option<Refinements>,
    emitted: Emitted,
    /// The line that asked for the gradient.
    caller: OriginId,
}

impl Backward {
    /// Starts a sweep over a closed tape.
    pub fn new(tape: &Tape, builder: &mut Builder) -> Self {
        let mut tape = tape.clone();
        tape.mark(builder);
        builder.tapes.is_swept = true;
        let visited = tape.ids.iter().rev().filter(|&&id| tape.requires_grad(id));
        let sizes = visited.flat_map(|&id| builder.dims(id));
        let sizes = sizes.map(|size| size.as_const().is_none().then_some(size)).collect();
        Self {
            cursor: tape.ids.len(),
            state: TraceState::new(sizes, tape.parameters.len()),
            adjoints: FxHashMap::default(),
            floats: FxHashMap::default(),
            first_writes: first_writes(&tape, builder),
            next_writes: next_writes(&tape, builder),
            refinements: None,
            emitted: Emitted::new(builder),
            caller: builder.sizes.origin,
            tape,
        }
    }

    /// Whether `value` depends on a parameter.
    pub fn requires_grad(&self, builder: &Builder, value: NodeId) -> bool {
        match builder.nodes()[value].op {
            Op::Number(Number::Float(float)) if self.tape.live_floats.contains(&float) => true,
            _ => self.tape.requires_grad(value),
        }
    }

    /// Whether `value` has been given a cotangent that has not been passed on.
    pub fn has_cotangent(&self, value: NodeId) -> bool {
        self.adjoints.contains_key(&value)
    }

    /// The adjoint of `value`, which is about to be given a term with these gaps.
    pub(super) fn adjoint<'a>(
        &'a mut self,
        builder: &'a mut Builder,
        mut value: NodeId,
        gaps: Gaps,
    ) -> (&'a mut Adjoint, Emitter<'a>) {
        if let Op::Number(Number::Float(float)) = builder.nodes()[value].op
            && !self.tape.is_body
        {
            value = *self.floats.entry(float).or_insert(value);
        }
        let adjoint = self.adjoints.entry(value).or_default();
        adjoint.meet(gaps);
        (adjoint, Emitter { builder, emitted: &mut self.emitted })
    }

    pub(super) fn emitter<'a>(&'a mut self, builder: &'a mut Builder) -> Emitter<'a> {
        Emitter { builder, emitted: &mut self.emitted }
    }

    /// Adds `term`, which has the sizes of `value` or rank 0, to the cotangent of `value`.
    pub fn add(
        &mut self,
        builder: &mut Builder,
        value: NodeId,
        term: NodeId,
        gaps: Gaps,
    ) -> Result<()> {
        self.add_masked(builder, value, (term, gaps), None)
    }

    /// The same, where the bool `mask` says of which elements the term takes no notice.
    pub fn add_masked(
        &mut self,
        builder: &mut Builder,
        value: NodeId,
        (term, gaps): (NodeId, Gaps),
        mask: Option<NodeId>,
    ) -> Result<()> {
        if !self.requires_grad(builder, value) {
            return Ok(());
        }
        let term = builder.converted(term, builder.dtype(value))?;
        let earlier = self.adjoints.get(&value).map(|adjoint| adjoint.mask);
        let (adjoint, mut emitter) = self.adjoint(builder, value, gaps);
        adjoint.mask = match (earlier, mask) {
            (Some(Some(a)), Some(b)) if a != b => Some(emitter.eval(logical_and(a, b), a)?),
            (Some(None), _) => None,
            _ => mask,
        };
        Ok(adjoint.add(&mut emitter, term)?)
    }

    /// Takes the cotangent of a value at which the sweep has stopped, if it has one.
    pub fn take(&mut self, builder: &mut Builder, value: NodeId) -> Result<Option<(NodeId, Gaps)>> {
        let Some(mut adjoint) = self.adjoints.remove(&value) else { return Ok(None) };
        let (dims, mut emitter) = (builder.dims(value), self.emitter(builder));
        let cotangent = adjoint.value(&mut emitter, value)?;
        Ok(Some((emitter.full(cotangent, &dims)?, adjoint.gaps())))
    }

    /// Takes the cotangent of `value` so far, as memory to write to and [`repay`](Self::repay).
    pub fn borrow(&mut self, builder: &mut Builder, value: NodeId) -> Result<(NodeId, Gaps)> {
        let adjoint = self.adjoints.entry(value).or_default();
        let buffer = adjoint.gather(&mut Emitter { builder, emitted: &mut self.emitted }, value)?;
        (adjoint.buffer, adjoint.mask) = (None, None);
        Ok((buffer, adjoint.gaps()))
    }

    /// Adds to the cotangent of `value` what was borrowed from it, or from its next version.
    pub fn repay(
        &mut self,
        builder: &mut Builder,
        value: NodeId,
        buffer: NodeId,
        gaps: Gaps,
    ) -> Result<()> {
        if !self.requires_grad(builder, value) {
            return Ok(());
        }
        let (adjoint, mut emitter) = self.adjoint(builder, value, gaps);
        Ok(adjoint.add_buffer(&mut emitter, buffer)?)
    }

    /// Sweeps back to the next host call, region or noted value that has a cotangent, and returns it.
    pub fn advance(
        &mut self,
        builder: &mut Builder,
        is_noted: impl Fn(NodeId) -> bool,
    ) -> Result<Option<NodeId>> {
        self.survey(builder, &is_noted);
        let mut has_later_result = false;
        while self.cursor > 0 {
            self.cursor -= 1;
            let id = self.tape.ids[self.cursor];
            let dims = self.next_dims(builder, id)?;
            let (node, is_reached) = (&builder.nodes()[id], self.has_cotangent(id));
            let is_the_hosts = matches!(node.op, Op::Call(_)) || !node.op.bodies().is_empty();
            match node.op {
                Op::Result(_) => has_later_result |= is_reached,
                _ if is_the_hosts && (is_reached || has_later_result) => {
                    builder.silence(node.origin);
                    return Ok(Some(id));
                }
                Op::Number(_) => {}
                _ if is_reached && !self.tape.is_parameter(id) => {
                    builder.silence(node.origin);
                    if is_noted(id) {
                        return Ok(Some(id));
                    }
                    self.visit(builder, id, &dims)?;
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The sizes of the cotangent of `id`, if it can have one.
    fn next_dims(&mut self, builder: &Builder, id: NodeId) -> Result<Dims> {
        let count = if self.tape.requires_grad(id) { usize::MAX } else { 0 };
        let next = |size: &SymInt| {
            let listed = self.state.next_sym_size().map_err(BuildError::from)?;
            Ok(builder.sizes.simplify(listed.as_ref().unwrap_or(size)))
        };
        builder.nodes()[id].dims().iter().take(count).map(next).collect()
    }

    /// Sweeps Python's arithmetic on floats, with the rules of the ufuncs.
    fn sweep_floats(&mut self, builder: &mut Builder) -> Result<()> {
        for float in self.tape.statements.clone().rev().map(FloatId::new) {
            let (Statement::Apply(op, operands), origin) = builder.graph.prologue[float.index()]
            else {
                continue;
            };
            let is_parameter = self.tape.parameters.contains(&Parameter::Float(float));
            let Some(&result) = self.floats.get(&float).filter(|_| !is_parameter) else { continue };
            let Some(g) = self.take(builder, result)? else { continue };
            builder.silence(origin);
            let ufunc = ufunc_of(op)
                .ok_or_else(|| obstacle(builder, Obstacle::NoDerivative(op.name(), None)))?;
            let operands = operands[..op.arity()].iter().map(|&operand| {
                match builder.graph.prologue[operand.index()].0 {
                    Statement::Constant(value) => {
                        self.emitter(builder).constant(value, DType::Float64)
                    }
                    _ => builder.number(Number::Float(operand)),
                }
            });
            let operands: SmallVec<[_; 2]> = operands.collect::<std::result::Result<_, _>>()?;
            self.map(builder, ufunc, (&operands, result), (g, None), &Dims::new())?;
        }
        Ok(())
    }

    /// The gradient of each parameter, in memory of its own.
    pub fn finish(&mut self, builder: &mut Builder) -> Result<Vec<NodeId>> {
        self.sweep_floats(builder)?;
        builder.set_origin(self.caller);
        self.state.debug_asserts().map_err(BuildError::from)?;
        let (mut values, mut buffers) = (Vec::new(), FxHashSet::default());
        for (position, parameter) in self.tape.parameters.clone().into_iter().enumerate() {
            let value = match parameter {
                Parameter::Array(value) => value,
                Parameter::Float(float) if self.floats.contains_key(&float) => self.floats[&float],
                Parameter::Float(float) => builder.number(Number::Float(float))?,
            };
            if let Some(mut adjoint) = self.adjoints.remove(&value) {
                self.state.outputs[position] =
                    Some(adjoint.value(&mut self.emitter(builder), value)?);
                buffers.extend(adjoint.buffer);
            }
            values.push(value);
        }
        let mut taken = FxHashSet::default();
        let outputs = std::mem::take(&mut self.state.outputs).into_iter().zip(values);
        let owned = |(output, value): (Option<NodeId>, _)| match output {
            // A region copies its scalars, and a buffer that has come into a body is the sweep's own.
            Some(x) if self.tape.is_body && builder.nodes()[value].dims().is_empty() => Ok(x),
            Some(x) if self.tape.is_body && buffers.contains(&x) && taken.insert(x) => Ok(x),
            None if self.tape.is_body && builder.nodes()[value].dims().is_empty() => {
                let dtype = builder.dtype(value);
                Ok(self.emitter(builder).constant(0.0, dtype)?)
            }
            _ => self.owned(builder, output, value, &mut taken),
        };
        outputs.map(owned).collect()
    }

    /// `gradient`, or a copy of it if it is not all of an array that nothing else stands for.
    fn owned(
        &mut self,
        builder: &mut Builder,
        gradient: Option<NodeId>,
        parameter: NodeId,
        taken: &mut FxHashSet<NodeId>,
    ) -> Result<NodeId> {
        let Some(gradient) = gradient else {
            let zeros = self.emitter(builder).filled_like(parameter, None)?;
            let node = &mut builder.graph.nodes[zeros];
            node.ty = node.ty.with_undefined(Some(true));
            return Ok(zeros);
        };
        let node = &builder.nodes()[gradient];
        let is_new = self.emitted.holds(gradient)
            && (node.op.is_write() || matches!(node.op, Op::Map(_) | Op::Reduce(..) | Op::Matmul))
            && node.dims().len() == builder.nodes()[parameter].dims().len();
        if is_new && taken.insert(gradient) {
            return Ok(gradient);
        }
        Ok(self.emitter(builder).filled_like(parameter, Some(gradient))?)
    }
}

/// An error at the line whose nodes are being differentiated.
pub(super) fn obstacle(builder: &Builder, obstacle: Obstacle) -> GradError {
    GradError::At(obstacle, builder.graph.origins[builder.sizes.origin.index()].clone())
}

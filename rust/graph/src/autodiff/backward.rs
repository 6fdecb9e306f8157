//! The sweep: one visit to each value that requires a gradient, from the last to the first.

use anyshape_types::{DType, DTypeKind, SymInt};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::adjoint::Adjoint;
use super::emit::{Emitted, Emitter};
use super::tape::Parameter;
use super::windows::first_writes;
use super::{Gaps, GradError, Obstacle, Result, Tape, elementwise};
use crate::{
    BuildError, Builder, Dims, ErrorState, FloatId, NodeId, Number, Op, Origin, OriginId,
    Statement, TraceState,
};

/// A backward pass under construction.
///
/// The graph does not know what a host call computes, and the host may have a better derivative for
/// some other value than that of its nodes. So [`advance`](Self::advance) stops at each such value
/// that matters, and leaves it to the host to pass the cotangents on.
#[derive(Debug)]
pub struct Backward {
    tape: Tape,
    /// The nodes below this are still to be visited.
    cursor: usize,
    /// The sizes of the value at the cursor, if the host may have left its cotangent to the sweep.
    paused: Option<Dims>,
    /// The sizes of each value that requires a gradient, in the order of the visits, and a slot for
    /// the gradient of each parameter. One that stays empty is known to be zero.
    state: TraceState<NodeId>,
    pub(super) adjoints: FxHashMap<NodeId, Adjoint>,
    /// A `Number` for each float that has been met, under which its cotangent is kept.
    floats: FxHashMap<FloatId, NodeId>,
    pub(super) first_writes: FxHashSet<NodeId>,
    emitted: Emitted,
    /// The line that asked for the gradient.
    caller: OriginId,
}

impl Backward {
    /// Starts a sweep over a closed tape.
    pub fn new(tape: &Tape, builder: &mut Builder) -> Self {
        tape.mark(builder);
        builder.tapes.is_swept = true;
        let visited = tape.ids().rev().filter(|&id| tape.requires_grad(builder, id));
        let sizes = visited.flat_map(|id| builder.dims(id));
        let sizes = sizes.map(|size| size.as_const().is_none().then_some(size)).collect();
        Self {
            tape: tape.clone(),
            cursor: tape.nodes.end,
            paused: None,
            state: TraceState::new(sizes, tape.parameters.len()),
            adjoints: FxHashMap::default(),
            floats: FxHashMap::default(),
            first_writes: first_writes(tape, builder),
            emitted: Emitted::new(builder),
            caller: builder.sizes.origin,
        }
    }

    /// Whether `value` depends on a parameter.
    pub fn requires_grad(&self, builder: &Builder, value: NodeId) -> bool {
        match builder.nodes()[value].op {
            Op::Number(Number::Float(float)) => self.tape.live_floats.contains(&float),
            _ => self.tape.requires_grad(builder, value),
        }
    }

    /// Whether another tape holds the forward pass too, so that it may differentiate this sweep.
    pub fn is_differentiated(&self) -> bool {
        self.tape.is_nested
    }

    /// The adjoint of `value`, which is about to be given a term with these gaps.
    pub(super) fn adjoint<'a>(
        &'a mut self,
        builder: &'a mut Builder,
        mut value: NodeId,
        gaps: Gaps,
    ) -> (&'a mut Adjoint, Emitter<'a>) {
        if let Op::Number(Number::Float(float)) = builder.nodes()[value].op {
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
        if !self.requires_grad(builder, value) {
            return Ok(());
        }
        let term = builder.converted(term, builder.dtype(value))?;
        let (adjoint, mut emitter) = self.adjoint(builder, value, gaps);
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
        adjoint.buffer = None;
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

    /// Sweeps back to the next host call or noted value that has a cotangent, and returns it.
    ///
    /// A cotangent that a noted value still has at the next call is passed on by its own node.
    pub fn advance(
        &mut self,
        builder: &mut Builder,
        is_noted: impl Fn(NodeId) -> bool,
    ) -> Result<Option<NodeId>> {
        let last = NodeId::new(self.cursor);
        if let Some(dims) = self.paused.take().filter(|_| self.adjoints.contains_key(&last)) {
            silence(builder, builder.nodes()[last].origin);
            self.visit(builder, last, &dims)?;
        }
        let mut has_later_result = false;
        while self.cursor > self.tape.nodes.start {
            self.cursor -= 1;
            let id = NodeId::new(self.cursor);
            let dims = self.next_dims(builder, id)?;
            let (node, is_reached) = (&builder.nodes()[id], self.adjoints.contains_key(&id));
            if is_reached && node.dtype().kind() == DTypeKind::Complex {
                return Err(GradError::At(Obstacle::Complex, builder.graph.origin(id).clone()));
            }
            match node.op {
                Op::Result(_) => has_later_result |= is_reached,
                Op::Call(_) | Op::Scatter(_) if is_reached || has_later_result => {
                    silence(builder, node.origin);
                    return Ok(Some(id));
                }
                Op::Number(_) => {}
                _ if is_reached && !self.tape.is_parameter(id) => {
                    silence(builder, node.origin);
                    if is_noted(id) {
                        self.paused = Some(dims);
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
        let count = if self.tape.requires_grad(builder, id) { usize::MAX } else { 0 };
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
            silence(builder, origin);
            let ufunc = elementwise::ufunc_of(op)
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
            self.map(builder, ufunc, (&operands, result), g, &Dims::new())?;
        }
        Ok(())
    }

    /// The gradient of each parameter, in memory of its own.
    pub fn finish(&mut self, builder: &mut Builder) -> Result<Vec<NodeId>> {
        self.sweep_floats(builder)?;
        builder.set_origin(self.caller);
        self.state.debug_asserts().map_err(BuildError::from)?;
        let mut values = Vec::new();
        for (position, parameter) in self.tape.parameters.clone().into_iter().enumerate() {
            let value = match parameter {
                Parameter::Array(value) => value,
                Parameter::Float(float) if self.floats.contains_key(&float) => self.floats[&float],
                Parameter::Float(float) => builder.number(Number::Float(float))?,
            };
            if let Some(mut adjoint) = self.adjoints.remove(&value) {
                self.state.outputs[position] =
                    Some(adjoint.value(&mut self.emitter(builder), value)?);
            }
            values.push(value);
        }
        let mut taken = FxHashSet::default();
        let outputs = std::mem::take(&mut self.state.outputs).into_iter().zip(values);
        outputs.map(|(output, value)| self.owned(builder, output, value, &mut taken)).collect()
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

/// Credits the nodes that follow to the line `origin`, with no floating-point warnings: a slope is
/// also computed where it is not used.
fn silence(builder: &mut Builder, origin: OriginId) {
    let error_state = ErrorState { ignore: 0b1111, warn: 0 };
    let silent =
        builder.origin(Origin { error_state, ..builder.graph.origins[origin.index()].clone() });
    builder.set_origin(silent);
}

/// An error at the line whose nodes are being differentiated.
pub(super) fn obstacle(builder: &Builder, obstacle: Obstacle) -> GradError {
    GradError::At(obstacle, builder.graph.origins[builder.sizes.origin.index()].clone())
}

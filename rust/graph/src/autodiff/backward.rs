//! The sweep: one visit to each value that requires a gradient, from the last to the first.
//!
//! There are two walks, which meet in a [`TraceState`]. The first lists the sizes that the forward
//! pass gave its values. The sweep then reads them back, and holds to them each cotangent that the
//! rules have made. So a rule that gives other sizes is refused, and so is a sweep that leaves sizes
//! unread.

use anyshape_types::{Comparison, DType, SymInt, list};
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
    /// The sizes of the values in the order of the visits, and then those of the parameters. Its
    /// outputs are the parameters' gradients, and one that stays empty is known to be zero.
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
        Self {
            cursor: tape.ids.len(),
            state: TraceState::new(tape.sizes(builder), tape.parameters.len()),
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
            let mut dims = Dims::new();
            if self.tape.is_intermediate(id) {
                dims = self.next_dims(builder, id)?;
                self.require_sizes(builder, id, &dims)?;
            }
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

    /// The next sizes of the list, which are those of `id`.
    fn next_dims(&mut self, builder: &Builder, id: NodeId) -> Result<Dims> {
        let next = |size: &SymInt| {
            let listed = self.state.next_sym_size().map_err(BuildError::from)?;
            Ok(builder.sizes.simplify(listed.as_ref().unwrap_or(size)))
        };
        builder.nodes()[id].dims().iter().map(next).collect()
    }

    /// Checks that the cotangent of `id`, to which nothing more will be added, has the sizes `dims`.
    fn require_sizes(&self, builder: &Builder, id: NodeId, dims: &Dims) -> Result<()> {
        let Some(adjoint) = self.adjoints.get(&id) else { return Ok(()) };
        for term in adjoint.dense.into_iter().chain(adjoint.buffer) {
            let found = builder.nodes()[term].dims();
            let fits = found.len() == dims.len()
                && found.iter().zip(dims).all(|(a, b)| may_be_equal(builder, a, b));
            if !(fits || found.is_empty()) {
                let obstacle = Obstacle::Sizes { found: list(found), wanted: list(dims) };
                return Err(GradError::At(obstacle, builder.origin_of(id).clone()));
            }
        }
        Ok(())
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

    /// Gives each parameter's cotangent to its slot, and returns the parameters as values.
    fn fill_outputs(&mut self, builder: &mut Builder) -> Result<Vec<NodeId>> {
        let arrays: Vec<_> = self.tape.array_parameters().collect();
        let dims = arrays.iter().map(|&id| self.next_dims(builder, id));
        let dims = dims.collect::<Result<Vec<_>>>()?;
        self.state.debug_asserts().map_err(BuildError::from)?;
        arrays
            .iter()
            .zip(&dims)
            .try_for_each(|(&id, dims)| self.require_sizes(builder, id, dims))?;
        let mut values = Vec::new();
        for (slot, &parameter) in self.state.outputs.iter_mut().zip(&self.tape.parameters) {
            let value = match parameter {
                Parameter::Array(value) => value,
                Parameter::Float(float) if self.floats.contains_key(&float) => self.floats[&float],
                Parameter::Float(float) => builder.number(Number::Float(float))?,
            };
            if let Some(adjoint) = self.adjoints.get_mut(&value) {
                let mut emitter = Emitter { builder, emitted: &mut self.emitted };
                *slot = Some(adjoint.value(&mut emitter, value)?);
            }
            values.push(value);
        }
        Ok(values)
    }

    /// The gradient of each parameter, in memory of its own.
    pub fn finish(&mut self, builder: &mut Builder) -> Result<Vec<NodeId>> {
        self.sweep_floats(builder)?;
        builder.set_origin(self.caller);
        let values = self.fill_outputs(builder)?;
        let buffers: FxHashSet<_> =
            values.iter().filter_map(|value| self.adjoints.remove(value)?.buffer).collect();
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

/// Whether two sizes are not seen to differ. The prover may fail on equal expressions, and a region
/// has symbols of its own for the sizes that it carries, so those get the benefit of the doubt.
fn may_be_equal(builder: &Builder, a: &SymInt, b: &SymInt) -> bool {
    let is_plain = |size: &SymInt| {
        (size.as_const().is_some() || size.as_symbol().is_some())
            && !builder.sizes.depends_on_data(size)
    };
    builder.sizes.prove(a, Comparison::Eq, b).unwrap_or_else(|| !(is_plain(a) && is_plain(b)))
}

/// An error at the line whose nodes are being differentiated.
pub(super) fn obstacle(builder: &Builder, obstacle: Obstacle) -> GradError {
    GradError::At(obstacle, builder.graph.origins[builder.sizes.origin.index()].clone())
}

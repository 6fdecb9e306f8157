//! The sweep: one visit to each value that requires a gradient, from the last to the first.

use anyshape_types::{Comparison, DType, DTypeKind, SymInt};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::adjoint::{Adjoint, Path};
use super::elementwise::{self, Partial};
use super::emit::{Emitted, Emitter, without_repeats};
use super::tape::Parameter;
use super::writes::{first_writes, written_through};
use super::{Gaps, GradError, Obstacle, Tape};
use crate::{
    Axes, AxisIndex, BuildError, Builder, Dims, ErrorState, FloatId, IndexMap, NodeId, Number, Op,
    Origin, OriginId, Statement, TraceState, Ufunc, View,
};

type Result<T> = std::result::Result<T, GradError>;

/// A backward pass under construction.
///
/// The graph does not know what a host call computes, so [`advance`](Self::advance) stops at each
/// one that matters, and leaves it to the host to pass the cotangents on.
#[derive(Debug)]
pub struct Backward {
    tape: Tape,
    /// The first node of the sweep's own.
    start: usize,
    /// The nodes below this are still to be visited.
    cursor: usize,
    /// The sizes of each value that requires a gradient, in the order of the visits, and a slot for
    /// the gradient of each parameter. One that stays empty is known to be zero.
    state: TraceState<NodeId>,
    adjoints: FxHashMap<NodeId, Adjoint>,
    /// A `Number` for each float that has been met, under which its cotangent is kept.
    floats: FxHashMap<FloatId, NodeId>,
    first_writes: FxHashSet<NodeId>,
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
            start: builder.nodes().len(),
            cursor: tape.nodes.end,
            state: TraceState::new(sizes, tape.parameters.len()),
            adjoints: FxHashMap::default(),
            floats: FxHashMap::default(),
            first_writes: first_writes(tape, builder),
            emitted: Emitted::default(),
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

    /// The adjoint of `value`, which is about to be given a term with these gaps.
    fn adjoint<'a>(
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

    fn emitter<'a>(&'a mut self, builder: &'a mut Builder) -> Emitter<'a> {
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

    /// Takes the cotangent of a result of a host call, if it has one.
    pub fn take(&mut self, builder: &mut Builder, value: NodeId) -> Result<Option<(NodeId, Gaps)>> {
        let Some(mut adjoint) = self.adjoints.remove(&value) else { return Ok(None) };
        let (dims, mut emitter) = (builder.dims(value), self.emitter(builder));
        let cotangent = adjoint.value(&mut emitter, value)?;
        Ok(Some((emitter.full(cotangent, &dims)?, adjoint.gaps())))
    }

    /// Takes the cotangent of `value` so far, as memory to write to and then to [`repay`](Self::repay).
    pub fn borrow(&mut self, builder: &mut Builder, value: NodeId) -> Result<(NodeId, Gaps)> {
        let adjoint = self.adjoints.entry(value).or_default();
        let buffer = adjoint.gather(&mut Emitter { builder, emitted: &mut self.emitted }, value)?;
        adjoint.buffer = None;
        Ok((buffer, adjoint.gaps()))
    }

    /// Adds to the cotangent of `value` a version of what was borrowed from it, or from its next version.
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

    /// Sweeps back to the next host call that has a cotangent and returns it, or else to the start.
    pub fn advance(&mut self, builder: &mut Builder) -> Result<Option<NodeId>> {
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
                Op::Call(_) if is_reached || has_later_result => {
                    silence(builder, node.origin);
                    return Ok(Some(id));
                }
                Op::Number(_) => {}
                _ if is_reached && !self.tape.is_parameter(id) => {
                    silence(builder, node.origin);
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

    /// Passes the cotangent of `id`, whose sizes are `dims`, on to its operands.
    fn visit(&mut self, builder: &mut Builder, id: NodeId, dims: &Dims) -> Result<()> {
        let (node, mut adjoint) =
            (builder.nodes()[id].clone(), self.adjoints.remove(&id).unwrap_or_default());
        let (first, gaps) = (node.operands[0], adjoint.gaps());
        if let Some(source) = copied(builder, id) {
            return self.hand_over(builder, adjoint, source, &[]);
        }
        if adjoint.dense.or(adjoint.buffer).is_none()
            && let Some((version, path)) = written_through(builder, id)
        {
            return self.hand_over(builder, adjoint, version, &path);
        }
        let g = adjoint.value(&mut self.emitter(builder), id)?;
        match &node.op {
            Op::Map(ufunc) => self.map(builder, *ufunc, (&node.operands, id), (g, gaps), dims),
            Op::Cast(_) | Op::Store(_) => self.add(builder, first, g, gaps),
            Op::Reduce(reduction, axes) => {
                let mut emitter = self.emitter(builder);
                let (term, gaps) = emitter.unfold((*reduction, *axes), [first, id], (g, gaps))?;
                self.add(builder, first, term, gaps)
            }
            Op::View(View::Index(map)) => self.scatter(builder, (first, map, dims), g, gaps),
            Op::View(View::Reshape) => {
                let back = [(View::Reshape, builder.dims(first))];
                let term = self.emitter(builder).window(g, &back)?;
                self.add(builder, first, term, gaps)
            }
            Op::Update(path) => self.update(builder, (id, path, dims), adjoint, g),
            Op::Matmul => self.matmul(builder, [first, node.operands[1]], (g, gaps), dims),
            Op::Input(_) | Op::Constant(_) | Op::Iota | Op::Empty(_) => {
                unreachable!("it depends on no parameter")
            }
            Op::Number(_) | Op::Call(_) | Op::Result(_) => unreachable!("it is not visited"),
        }
    }

    /// Adds the terms of `adjoint` to those of `source`, without summing its windows.
    fn hand_over(
        &mut self,
        builder: &mut Builder,
        adjoint: Adjoint,
        source: NodeId,
        prefix: &[(View, Dims)],
    ) -> Result<()> {
        let (sum, mut emitter) = self.adjoint(builder, source, adjoint.gaps());
        for term in adjoint.dense.into_iter().chain(adjoint.buffer) {
            sum.add(&mut emitter, term)?;
        }
        for (path, term) in adjoint.windows {
            sum.add_window(&mut emitter, [prefix, &path].concat().into(), term)?;
        }
        Ok(())
    }

    /// Adds `term`, of sizes `dims`, to the cotangent of an operand that has those sizes or rank 0.
    fn add_stretched(
        &mut self,
        builder: &mut Builder,
        operand: NodeId,
        (mut term, gaps): (NodeId, Gaps),
        dims: &Dims,
    ) -> Result<()> {
        if builder.nodes()[operand].dims().is_empty() {
            term = self.emitter(builder).total(term, Axes::all(dims.len()), dims)?;
        }
        self.add(builder, operand, term, gaps)
    }

    fn map(
        &mut self,
        builder: &mut Builder,
        ufunc: Ufunc,
        (operands, result): (&[NodeId], NodeId),
        (g, gaps): (NodeId, Gaps),
        dims: &Dims,
    ) -> Result<()> {
        let dtype = builder.dtype(result);
        let mut variables = SmallVec::<[NodeId; 5]>::from_slice(&[g, result]);
        for &operand in operands {
            let kind = builder.dtype(operand).kind();
            if kind == DTypeKind::Complex && self.requires_grad(builder, operand) {
                return Err(obstacle(builder, Obstacle::Complex));
            }
            let is_test = kind == DTypeKind::Bool;
            variables.push(if is_test { operand } else { builder.converted(operand, dtype)? });
        }
        let partials = elementwise::partials(ufunc)
            .ok_or_else(|| obstacle(builder, Obstacle::NoDerivative(ufunc.name(), None)))?;
        for (position, (partial, &operand)) in partials.iter().zip(operands).enumerate() {
            let formula = match partial {
                _ if !self.requires_grad(builder, operand) => continue,
                Partial::Formula(formula) => formula,
                Partial::Flat => continue,
                Partial::Missing => {
                    let why = Obstacle::NoDerivative(ufunc.name(), Some(position + 1));
                    return Err(obstacle(builder, why));
                }
            };
            let mut emitter = self.emitter(builder);
            let mut term = emitter.emit(formula, &variables, dtype)?;
            if gaps != Gaps::None {
                term = emitter.without_gaps(term, g)?;
            }
            self.add_stretched(builder, operand, (term, gaps.max(elementwise::gaps(ufunc))), dims)?;
        }
        Ok(())
    }

    /// Adds `g`, the cotangent of the view of sizes `dims` that `map` picks, to that of `source`.
    fn scatter(
        &mut self,
        builder: &mut Builder,
        (source, map, dims): (NodeId, &IndexMap, &Dims),
        g: NodeId,
        gaps: Gaps,
    ) -> Result<()> {
        let (repeats, map, sizes) = without_repeats(map, dims);
        let term = self.emitter(builder).total(g, repeats, dims)?;
        let whole = builder.dims(source);
        if let Some(inverse) = inverse(builder, &map, &sizes, &whole) {
            let term = self.emitter(builder).view(term, inverse, whole)?;
            return self.add(builder, source, term, gaps);
        }
        let (adjoint, mut emitter) = self.adjoint(builder, source, gaps.max(Gaps::Unused));
        Ok(adjoint.add_window(&mut emitter, [(View::Index(map), sizes)].into(), term)?)
    }

    fn update(
        &mut self,
        builder: &mut Builder,
        (id, path, dims): (NodeId, &Path, &Dims),
        mut adjoint: Adjoint,
        g: NodeId,
    ) -> Result<()> {
        let (base, value) = (builder.nodes()[id].operands[0], builder.nodes()[id].operands[1]);
        if self.requires_grad(builder, value) {
            let term = (self.emitter(builder).window(g, path)?, adjoint.gaps());
            self.add_stretched(builder, value, term, path.last().map_or(dims, |(_, dims)| dims))?;
        }
        if path.is_empty() || !self.requires_grad(builder, base) {
            return Ok(());
        }
        if self.first_writes.contains(&id) {
            return match adjoint.buffer {
                Some(buffer) => self.repay(builder, base, buffer, adjoint.gaps()),
                None => self.add(builder, base, g, adjoint.gaps()),
            };
        }
        let (dtype, mut emitter) = (builder.dtype(id), self.emitter(builder));
        let (buffer, zero) = (adjoint.gather(&mut emitter, id)?, emitter.constant(0.0, dtype)?);
        let buffer = emitter.write(buffer, path.clone(), zero)?;
        self.repay(builder, base, buffer, Gaps::Discarded)
    }

    fn matmul(
        &mut self,
        builder: &mut Builder,
        operands: [NodeId; 2],
        (g, gaps): (NodeId, Gaps),
        dims: &Dims,
    ) -> Result<()> {
        let g = self.emitter(builder).full(g, dims)?;
        for (side, operand) in operands.into_iter().enumerate() {
            if !self.requires_grad(builder, operand) {
                continue;
            }
            let mut emitter = self.emitter(builder);
            let shared = emitter.shared_matrix(operand);
            let term = emitter.unmultiply((operands, side), (g, gaps), shared.is_some())?;
            match shared {
                Some((source, map, dims)) => {
                    self.scatter(builder, (source, &map, &dims), term, gaps)?
                }
                None => self.add(builder, operand, term, gaps)?,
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
        let is_new = gradient.index() >= self.start
            && (node.op.is_write() || matches!(node.op, Op::Map(_) | Op::Reduce(..) | Op::Matmul))
            && node.dims().len() == builder.nodes()[parameter].dims().len();
        if is_new && taken.insert(gradient) {
            return Ok(gradient);
        }
        Ok(self.emitter(builder).filled_like(parameter, Some(gradient))?)
    }
}

/// The value that `id` is an exact copy or alias of.
fn copied(builder: &Builder, id: NodeId) -> Option<NodeId> {
    let node = &builder.nodes()[id];
    let copies = match &node.op {
        Op::Cast(_) => true,
        Op::Update(path) => path.is_empty(),
        Op::View(View::Index(map)) => map.is_identity(),
        _ => false,
    };
    let is_like = |&source: &NodeId| {
        builder.dtype(source) == node.dtype() && builder.dims(source) == builder.dims(id)
    };
    node.operands.last().copied().filter(|source| copies && is_like(source))
}

/// The map back from a view of sizes `dims` to its source, if it holds each element just once.
fn inverse(builder: &Builder, map: &IndexMap, dims: &Dims, source: &Dims) -> Option<IndexMap> {
    let same = |a, b| builder.sizes.prove(a, Comparison::Eq, b) == Some(true);
    let mut back: SmallVec<[Option<AxisIndex>; 4]> = SmallVec::from_elem(None, dims.len());
    for (position, (index, size)) in map.0.iter().zip(source).enumerate() {
        let Some(axis) = index.axis else {
            same(size, &SymInt::ONE).then_some(())?;
            continue;
        };
        // A window as long as its source starts at one end, so its map is its own inverse.
        let is_whole = matches!(index.step.as_const(), Some(1 | -1)) && same(&dims[axis], size);
        let entry = AxisIndex { axis: Some(position), ..index.clone() };
        (is_whole && back[axis].replace(entry).is_none()).then_some(())?;
    }
    back.into_iter().collect()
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
fn obstacle(builder: &Builder, obstacle: Obstacle) -> GradError {
    GradError::At(obstacle, builder.graph.origins[builder.sizes.origin.index()].clone())
}

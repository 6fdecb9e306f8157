//! The derivative of each op: how a node passes its cotangent on to its operands.

use anyshape_types::{Comparison, DTypeKind, SymInt};
use smallvec::SmallVec;

use super::adjoint::{Adjoint, Path};
use super::backward::obstacle;
use super::elementwise::{self, Partial};
use super::emit::without_repeats;
use super::windows::written_through;
use super::{Backward, Gaps, Obstacle, Result};
use crate::{Axes, AxisIndex, Builder, Dims, IndexMap, NodeId, Op, Ufunc, View};

impl Backward {
    /// Passes the cotangent of `id`, whose sizes are `dims`, on to its operands.
    pub(super) fn visit(&mut self, builder: &mut Builder, id: NodeId, dims: &Dims) -> Result<()> {
        let (node, mut adjoint) =
            (builder.nodes()[id].clone(), self.adjoints.remove(&id).unwrap_or_default());
        let (first, gaps) = (node.operands[0], adjoint.gaps());
        // Windows are summed as late as can be, where they may find a buffer to share.
        if adjoint.buffer.is_none() {
            if let Some(source) = copied(builder, id) {
                return self.hand_over(builder, adjoint, source, &[]);
            }
            if let (None, Some((version, path))) = (adjoint.dense, written_through(builder, id)) {
                return self.hand_over(builder, adjoint, version, &path);
            }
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
            Op::Roll(_) if self.emitter(builder).is_uniform(g) => self.add(builder, first, g, gaps),
            Op::Roll(shifts) => {
                let back =
                    shifts.iter().map(|(axis, by)| Ok((*axis, SymInt::ZERO.checked_sub(by)?)));
                let term = builder.roll(g, back.collect::<crate::error::Result<_>>()?)?;
                self.add(builder, first, term, gaps)
            }
            Op::Update(path) => self.update(builder, (id, path, dims), adjoint, g),
            Op::Matmul => self.matmul(builder, [first, node.operands[1]], (g, gaps), dims),
            Op::Input(_) | Op::Constant(_) | Op::Iota | Op::Empty(_) => {
                unreachable!("it depends on no parameter")
            }
            Op::Scan(..) => Err(obstacle(builder, Obstacle::NoDerivative("accumulate", None))),
            Op::Correlate(_) => Err(obstacle(builder, Obstacle::NoDerivative("correlate", None))),
            Op::Gather(_) => Err(obstacle(builder, Obstacle::NoDerivative("gather", None))),
            _ => unreachable!(
                "numbers and host calls are not visited, and a tape has no control flow"
            ),
        }
    }

    /// Adds the terms of `adjoint`, which has no buffer, to those of `source`.
    fn hand_over(
        &mut self,
        builder: &mut Builder,
        adjoint: Adjoint,
        source: NodeId,
        prefix: &[(View, Dims)],
    ) -> Result<()> {
        let (sum, mut emitter) = self.adjoint(builder, source, adjoint.gaps());
        if let Some(term) = adjoint.dense {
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

    pub(super) fn map(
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
        let gaps = if picks_by_data(builder, map, dims) { Gaps::Discarded } else { gaps };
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

/// Whether a view of sizes `dims` is a row at an index that comes from an array. As with a mask,
/// the other rows may be missing data.
fn picks_by_data(builder: &Builder, map: &IndexMap, dims: &Dims) -> bool {
    let is_single = |index: &AxisIndex| index.axis.is_none_or(|axis| dims[axis] == SymInt::ONE);
    map.0.iter().any(|index| is_single(index) && builder.sizes.depends_on_data(&index.start))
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

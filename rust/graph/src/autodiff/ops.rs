//! The derivative of each op: how a node passes its cotangent on to its operands.

use anyshape_types::{Comparison, DType, DTypeKind, SymInt};
use smallvec::SmallVec;

use super::adjoint::{Adjoint, Path};
use super::backward::obstacle;
use super::emit::{Emitter, without_repeats};
use super::expr::{Expr, equal, isinf, less, logical_and};
use super::fixed::nearby;
use super::shares::{either, is_steep};
use super::windows::written_through;
use super::{Backward, Gaps, Obstacle, Result, elementwise, ufunc_of};
use crate::{Axes, AxisIndex, Builder, Dims, IndexMap, NodeId, Op, Order, Reduction, Ufunc, View};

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
            if let (None, Some((version, path))) =
                (adjoint.dense, written_through(builder, id, &self.next_writes))
            {
                return self.hand_over(builder, adjoint, version, &path);
            }
        }
        if let Op::Scatter(scatter) = &node.op {
            return self.unscatter(builder, (id, scatter), adjoint);
        }
        let mask = adjoint.exact_mask(&mut self.emitter(builder), id)?;
        let g = adjoint.value(&mut self.emitter(builder), id)?;
        match &node.op {
            Op::Map(ufunc) => {
                self.map(builder, *ufunc, (&node.operands, id), ((g, gaps), mask), dims)
            }
            Op::Math(op) => {
                let why = Obstacle::NoDerivative(op.name(), None);
                let ufunc = ufunc_of(*op).ok_or_else(|| obstacle(builder, why))?;
                self.map(builder, ufunc, (&node.operands, id), ((g, gaps), mask), dims)
            }
            Op::Complex => {
                let imag = Ufunc::from_name("imag").expect("it is in the table");
                let part = builder.push(Op::Map(imag), &[g], DType::Float64, Dims::new())?;
                let part = self.emitter(builder).eval(-Expr::from(part), part)?;
                self.add(builder, node.operands[1], part, gaps)?;
                self.add(builder, first, g, gaps)
            }
            Op::Cast(_) | Op::Store(_) => self.add_masked(builder, first, (g, gaps), mask),
            Op::Reduce(by @ (Reduction::Max | Reduction::Min), _)
                if node.dtype().kind() == DTypeKind::Complex =>
            {
                Err(obstacle(builder, Obstacle::Complex(by.name())))
            }
            Op::Reduce(reduction, axes) => {
                let (whole, mut emitter) = (builder.dims(first), self.emitter(builder));
                let term = emitter.unfold((*reduction, *axes), [first, id], (g, gaps))?;
                let mut mask = mask.map(|mask| emitter.spread(mask, *axes, &whole)).transpose()?;
                if matches!(reduction, Reduction::Max | Reduction::Min) {
                    let y = emitter.spread(id, *axes, &whole)?;
                    let beaten = if *reduction == Reduction::Max { [first, y] } else { [y, first] };
                    let (g, loses) =
                        (emitter.spread(g, *axes, &whole)?, less(beaten[0], beaten[1]));
                    mask = emitter.widened((g, gaps), mask, Some(loses), y)?;
                }
                self.add_masked(builder, first, term, mask)
            }
            Op::View(View::Index(map)) => {
                self.scatter(builder, (first, map, dims), (g, gaps), mask)
            }
            Op::Gather(axes) => self.ungather(builder, (&node, *axes), g),
            Op::Scan(Reduction::Sum, axis) => {
                let g = self.emitter(builder).full(g, dims)?;
                let term = self.emitter(builder).sums_from_the_end(g, *axis)?;
                self.add(builder, first, term, gaps)
            }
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
            _ => unreachable!("numbers, host calls and regions are not visited"),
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
        if let Some(term) = adjoint.dense {
            self.add_masked(builder, source, (term, adjoint.gaps()), adjoint.mask)?;
        }
        if adjoint.windows.is_empty() {
            return Ok(());
        }
        let (sum, mut emitter) = self.adjoint(builder, source, adjoint.gaps());
        for (path, term) in adjoint.windows {
            sum.add_window(&mut emitter, [prefix, &path].concat().into(), term)?;
        }
        Ok(())
    }

    /// Adds `term`, of sizes `dims`, to the cotangent of an operand that has those sizes or rank 0.
    pub(super) fn add_stretched(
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
        ((g, gaps), mask): ((NodeId, Gaps), Option<NodeId>),
        dims: &Dims,
    ) -> Result<()> {
        let wanted: SmallVec<[_; 3]> =
            operands.iter().copied().filter(|&x| self.requires_grad(builder, x)).collect();
        for position in (0..operands.len()).filter(|&at| wanted.contains(&operands[at])) {
            let share = self.refined_share(builder, ufunc, (operands, result), position, g)?;
            let Some((operand, mut term)) = share else { continue };
            let mut live = nearby(builder, operands[position]);
            live.retain(|x| self.requires_grad(builder, *x));
            let mut emitter = self.emitter(builder);
            let place = (operands, position);
            if let Some(fixed) = emitter.fixed_operand(ufunc, place, &|x| live.contains(&x))? {
                term = emitter.cleared(term, fixed)?;
            } else if ufunc.name() == "multiply"
                && let factor = operands[1 - position]
                && emitter.follows(factor, 2, &|op| op.name().starts_with("log"))
            {
                term = emitter.cleared(term, logical_and(isinf(factor), equal(g, 0.0)))?;
            }
            match mask {
                Some(mask) if is_steep(ufunc) => term = emitter.cleared(term, mask.into())?,
                _ if gaps != Gaps::None => term = emitter.without_gaps(term, g)?,
                _ => {}
            }
            let own = emitter.ignored(ufunc, (operands, position), |x| !wanted.contains(&x));
            let is_known = own.is_some() || elementwise::gaps(ufunc) == Gaps::None;
            let mask = emitter.widened((g, gaps), mask, own, operand)?.filter(|_| is_known);
            let term = (term, gaps.max(elementwise::gaps(ufunc)));
            if builder.nodes()[operand].dims().len() == dims.len() {
                self.add_masked(builder, operand, term, mask)?;
            } else {
                self.add_stretched(builder, operand, term, dims)?;
            }
        }
        Ok(())
    }

    /// Adds `g`, the cotangent of the view of sizes `dims` that `map` picks, to that of `source`.
    fn scatter(
        &mut self,
        builder: &mut Builder,
        (source, map, dims): (NodeId, &IndexMap, &Dims),
        (g, gaps): (NodeId, Gaps),
        mask: Option<NodeId>,
    ) -> Result<()> {
        let had_gaps = gaps != Gaps::None || mask.is_some();
        let gaps = if picks_by_data(builder, map, dims) { Gaps::Discarded } else { gaps };
        let (repeats, map, sizes) = without_repeats(map, dims);
        let term = self.emitter(builder).total(g, repeats, dims)?;
        let whole = builder.dims(source);
        if let Some(inverse) = inverse(builder, &map, &sizes, &whole) {
            let mut emitter = self.emitter(builder);
            let mask = mask.map(|mask| match repeats.is_empty() || emitter.is_uniform(mask) {
                true => emitter.view(mask, inverse.clone(), whole.clone()),
                false => {
                    let all = emitter.builder.reduce(Reduction::All, mask, repeats)?;
                    emitter.view(all, inverse.clone(), whole.clone())
                }
            });
            let term = emitter.view(term, inverse, whole)?;
            return self.add_masked(builder, source, (term, gaps), mask.transpose()?);
        }
        let had_gaps = had_gaps || self.adjoints.get(&source).is_some_and(|x| x.has_inner_gaps);
        let (adjoint, mut emitter) = self.adjoint(builder, source, gaps.max(Gaps::Unused));
        adjoint.has_inner_gaps = had_gaps;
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
            let mut term = (self.emitter(builder).window(g, path)?, adjoint.gaps());
            if self.tape.is_body && !path.is_empty() && self.requires_grad(builder, base) {
                // A region may write to the buffer before the term is read.
                term.0 = builder.cast(term.0, builder.dtype(id), Order::K)?;
            }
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
                    self.scatter(builder, (source, &map, &dims), (term, gaps), None)?
                }
                None => self.add(builder, operand, term, gaps)?,
            }
        }
        Ok(())
    }
}

impl Emitter<'_> {
    /// The mask of an operand `like` this, given that of the result and where the operand is ignored.
    fn widened(
        &mut self,
        (g, gaps): (NodeId, Gaps),
        mask: Option<NodeId>,
        ignored: Option<Expr>,
        like: NodeId,
    ) -> crate::error::Result<Option<NodeId>> {
        // Gaps that have no mask are where the cotangent is 0, as far as can be told.
        let guess = mask.is_none() && gaps != Gaps::None;
        let guess = guess.then(|| self.eval(equal(g, 0.0), g)).transpose()?;
        let parts = mask.or(guess).map(Expr::from).into_iter().chain(ignored);
        parts.reduce(either).map(|mask| self.eval(mask, like)).transpose()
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

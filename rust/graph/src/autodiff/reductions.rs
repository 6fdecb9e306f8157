//! The derivative of each reduction.

use anyshape_types::{Comparison, DTypeKind, SymInt};

use super::Gaps;
use super::emit::Emitter;
use super::expr::{Expr, absolute, equal, greater, isfinite, isnan, less, logical_or, select};
use crate::build::volume;
use crate::error::Result;
use crate::{Axes, AxisIndex, Dims, NodeId, Reduction};

impl Emitter<'_> {
    /// The cotangent of `x`, and its gaps, where `y` is `x` with `axes` folded and has cotangent `g`.
    pub fn unfold(
        &mut self,
        (reduction, axes): (Reduction, Axes),
        [x, y]: [NodeId; 2],
        (g, gaps): (NodeId, Gaps),
    ) -> Result<(NodeId, Gaps)> {
        let dims = self.builder.dims(x);
        match reduction {
            Reduction::Sum => Ok((self.spread(g, axes, &dims)?, gaps)),
            Reduction::Max | Reduction::Min => {
                let y = self.spread(y, axes, &dims)?;
                let loses = if reduction == Reduction::Max { less(x, y) } else { greater(x, y) };
                let wins = self.eval(select(loses.clone(), 0.0, 1.0), x)?;
                let ties = self.total(wins, axes, &dims)?;
                let share = self.eval(Expr::from(g) / ties, x)?;
                let share = self.spread(share, axes, &dims)?;
                Ok((self.eval(select(loses, 0.0, share), x)?, gaps.max(Gaps::Unused)))
            }
            Reduction::Prod => {
                let (g, others) = (self.spread(g, axes, &dims)?, self.others(x, axes, &dims)?);
                let share = self.eval(Expr::from(g) * others, x)?;
                Ok((if gaps == Gaps::None { share } else { self.without_gaps(share, g)? }, gaps))
            }
            Reduction::All | Reduction::Any | Reduction::ArgMax | Reduction::ArgMin => {
                unreachable!("only floats require a gradient")
            }
        }
    }

    /// For each element of `x`, the product of the others along `axes`.
    ///
    /// The least factor is set apart and never divided out. Otherwise the slopes would underflow
    /// with the product, and a factor near 0 would swamp the second derivatives.
    pub fn others(&mut self, x: NodeId, axes: Axes, dims: &Dims) -> Result<Expr> {
        let Some(is_least) = self.is_least(x, axes, dims)? else {
            return self.divided_out(x, axes, dims);
        };
        let rest = self.eval(select(is_least.clone(), 1.0, x), x)?;
        let least =
            self.folded(Reduction::Sum, select(is_least.clone(), x, 0.0), (x, axes, dims))?;
        let others = self.divided_out(rest, axes, dims)? * select(is_least, 1.0, least);
        // Without its least factor, a product may overflow.
        let whole = self.folded(Reduction::Prod, x.into(), (x, axes, dims))?;
        let is_usable = logical_or(isfinite(others.clone()), isnan(whole.clone() / x));
        Ok(select(is_usable, others, whole / x))
    }

    /// `terms`, which are like `x`, folded along `axes` and repeated along them again.
    fn folded(
        &mut self,
        reduction: Reduction,
        terms: Expr,
        (x, axes, dims): (NodeId, Axes, &Dims),
    ) -> Result<Expr> {
        let terms = self.eval(terms, x)?;
        let folded = self.builder.reduce(reduction, terms, axes)?;
        Ok(self.spread(folded, axes, dims)?.into())
    }

    /// Which element along `axes` is the first of least magnitude, if there is sure to be one.
    fn is_least(&mut self, x: NodeId, axes: Axes, dims: &Dims) -> Result<Option<Expr>> {
        let sizes: Dims = axes.iter().map(|axis| dims[axis].clone()).collect();
        let mut has_one = !sizes.is_empty() && self.builder.dtype(x).kind() == DTypeKind::Float;
        for size in &sizes {
            has_one = has_one
                && !self.builder.sizes.depends_on_data(size)
                && self.builder.sizes.expect(size, Comparison::Gt, &SymInt::ZERO)?;
        }
        if !has_one {
            return Ok(None);
        }
        let magnitudes = self.eval(absolute(x), x)?;
        let first = self.builder.reduce(Reduction::ArgMin, magnitudes, axes)?;
        let places = self.builder.iota(volume(sizes.iter())?)?;
        let places = if sizes.len() > 1 { self.builder.reshape(places, sizes)? } else { places };
        let places =
            self.view(places, axes.iter().map(AxisIndex::along).collect(), dims.clone())?;
        Ok(Some(equal(places, self.spread(first, axes, dims)?)))
    }

    /// The product along `axes`, over each element of `x`.
    ///
    /// Zeros cannot be divided out, so they are set apart. The product of one zero is written as
    /// their sum, which has the right derivative.
    fn divided_out(&mut self, x: NodeId, axes: Axes, dims: &Dims) -> Result<Expr> {
        let mut fold = |reduction, zero: Expr, nonzero: Expr| -> Result<_> {
            let term = select(equal(x, 0.0), zero, nonzero);
            Ok((self.folded(reduction, term.clone(), (x, axes, dims))?, term))
        };
        let (product, factor) = fold(Reduction::Prod, 1.0.into(), x.into())?;
        let (count, is_zero) = fold(Reduction::Sum, 1.0.into(), 0.0.into())?;
        let (sum, zero) = fold(Reduction::Sum, x.into(), 0.0.into())?;
        let zeros = count - is_zero;
        let rest = select(equal(zeros.clone(), 1.0), sum - zero, 0.0);
        Ok(product / factor * select(equal(zeros, 0.0), 1.0, rest))
    }
}

//! The derivative of each reduction.

use super::Gaps;
use super::emit::Emitter;
use super::expr::{Expr, equal, greater, less, select};
use crate::error::Result;
use crate::{Axes, Dims, NodeId, Reduction};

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
    /// Zeros cannot be divided out, so they are set apart. The product of one zero is written as
    /// their sum, which has the right derivative.
    pub fn others(&mut self, x: NodeId, axes: Axes, dims: &Dims) -> Result<Expr> {
        let mut fold = |reduction, zero: Expr, nonzero: Expr| -> Result<_> {
            let term = self.eval(select(equal(x, 0.0), zero, nonzero), x)?;
            let folded = self.builder.reduce(reduction, term, axes)?;
            Ok((Expr::from(self.spread(folded, axes, dims)?), term))
        };
        let (product, factor) = fold(Reduction::Prod, 1.0.into(), x.into())?;
        let (count, is_zero) = fold(Reduction::Sum, 1.0.into(), 0.0.into())?;
        let (sum, zero) = fold(Reduction::Sum, x.into(), 0.0.into())?;
        let zeros = count - is_zero;
        let rest = select(equal(zeros.clone(), 1.0), sum - zero, 0.0);
        Ok(product / factor * select(equal(zeros, 0.0), 1.0, rest))
    }
}

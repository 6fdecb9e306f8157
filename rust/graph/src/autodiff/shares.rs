//! Applying the rule of a ufunc, in either mode.
//!
//! The Jacobian of an elementwise function is diagonal, so one formula turns the cotangent of its
//! result into a *share* for an operand, and the tangent of that operand into a share for the result.

use anyshape_types::{DType, DTypeKind};
use smallvec::SmallVec;

use super::backward::obstacle;
use super::elementwise::{self, Partial};
use super::emit::Emitter;
use super::expr::{Expr, equal, greater, less};
use super::{Obstacle, Result, complex};
use crate::{NodeId, Ufunc};

/// Whether the slope of `ufunc` can be infinite at finite operands.
pub(super) fn is_steep(ufunc: Ufunc) -> bool {
    const STEEP: &str = "sqrt cbrt power float_power divide reciprocal log log2 log10 log1p \
        arcsin arccos arccosh arctanh arctan2 logit entr xlogy xlog1py rel_entr kl_div";
    STEEP.split_ascii_whitespace().any(|name| name == ufunc.name())
}

impl Emitter<'_> {
    /// `g` times the slope of `result` in its operand at `position`, unless that slope is zero.
    pub fn share(
        &mut self,
        ufunc: Ufunc,
        (operands, result): (&[NodeId], NodeId),
        position: usize,
        g: NodeId,
    ) -> Result<Option<NodeId>> {
        let dtypes = operands.iter().map(|&operand| self.builder.dtype(operand));
        let complex = dtypes.clone().find(|dtype| dtype.kind() == DTypeKind::Complex);
        let dtype = complex.unwrap_or(self.builder.dtype(result));
        let partials = match complex {
            Some(_) => complex::partials(ufunc, self.minus_i(dtype)?.into()),
            None => elementwise::partials(ufunc),
        };
        let formula = match partials.map(|mut all| all.swap_remove(position)) {
            Some(Partial::Formula(formula)) => formula,
            Some(Partial::Flat) => return Ok(None),
            missing => {
                let why = match (missing, complex) {
                    (None, Some(_)) => Obstacle::Complex(ufunc.name()),
                    (missing, _) => {
                        Obstacle::NoDerivative(ufunc.name(), missing.map(|_| position + 1))
                    }
                };
                return Err(obstacle(self.builder, why));
            }
        };
        let mut variables = SmallVec::<[NodeId; 5]>::new();
        for &value in [g, result].iter().chain(operands) {
            let is_test = self.builder.dtype(value) == DType::Bool;
            variables.push(if is_test { value } else { self.builder.converted(value, dtype)? });
        }
        Ok(Some(self.emit(&formula, &variables, dtype)?))
    }

    fn minus_i(&mut self, dtype: DType) -> crate::error::Result<NodeId> {
        let bytes = [0f64.to_ne_bytes(), (-1f64).to_ne_bytes()].concat();
        let wide = self.builder.constant(DType::Complex128, &[], &bytes)?;
        self.builder.converted(wide, dtype)
    }

    /// Where `ufunc` takes no notice of its operand at `position`, if it ever does that.
    ///
    /// A factor of 0 hides the other only if it `is_constant`: `x * x` depends on `x` at 0 too.
    pub fn ignored(
        &self,
        ufunc: Ufunc,
        (operands, position): (&[NodeId], usize),
        is_constant: impl Fn(NodeId) -> bool,
    ) -> Option<Expr> {
        let (own, other) = (operands[position], *operands.get(usize::from(position == 0))?);
        match (ufunc.name(), position) {
            ("where", 1) => Some(Expr::Apply("logical_not", vec![other.into()])),
            ("where", 2) => Some(other.into()),
            ("maximum", _) => Some(less(own, other)),
            ("minimum", _) => Some(greater(own, other)),
            ("clip", 0) => Some(either(less(own, other), greater(own, operands[2]))),
            ("multiply", _) | ("divide", 1) => {
                let may_be_zero = self.known(other).is_none_or(|factor| factor == 0.0);
                (may_be_zero && is_constant(other)).then(|| equal(other, 0.0))
            }
            _ => None,
        }
    }
}

pub(super) fn either(a: Expr, b: Expr) -> Expr {
    Expr::Apply("logical_or", vec![a, b])
}

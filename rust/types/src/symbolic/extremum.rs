//! The normal form of `min` and `max`.
//!
//! There is one atom for both, since `min(a, b) = -max(-a, -b)`, and whatever its operands share is
//! moved outside it. So the lengths of `x[1:]` and `x[:-1]`, which Python's clamping makes
//! `n - min(n, 1)` and `max(n - 1, 0)`, are one expression.
//!
//! Invariant: the operands of an atom are sorted and have no common factor. One is 0, and the
//! others have a positive leading coefficient. None is known to exceed another, or has a maximum as
//! a term.

use std::sync::Arc;

use super::facts::Facts;
use super::polynomial::{Atom, gcd};
use super::{SymError, SymInt};

/// The most operands of one maximum, which are compared in pairs.
const MAX_OPERANDS: usize = 64;

/// An expression seen as `rest + scale * max(operands)`.
pub(super) struct Extremum<'a> {
    pub scale: i64,
    operands: &'a Arc<[SymInt]>,
    rest: SymInt,
}

impl Extremum<'_> {
    /// The expression is the greatest of these if `scale` is positive, and else the least.
    pub fn cases(&self) -> Result<Vec<SymInt>, SymError> {
        self.operands.iter().map(|operand| self.rest.add_scaled(self.scale, operand)).collect()
    }
}

impl SymInt {
    /// The position, coefficient and operands of each term that is a maximum and nothing else.
    pub(super) fn maxima(&self) -> impl Iterator<Item = (usize, i64, &Arc<[Self]>)> {
        self.terms().iter().enumerate().filter_map(|(position, term)| match term.lone_atom()? {
            Atom::Max(operands) => Some((position, term.coefficient, operands)),
            _ => None,
        })
    }

    /// Singles out one of its maxima, a subtracted one if there is any.
    pub(super) fn extremum(&self) -> Option<Extremum<'_>> {
        let (position, scale, operands) = self.maxima().min_by_key(|(_, scale, _)| *scale)?;
        Some(Extremum { scale, operands, rest: self.without_term(position).ok()? })
    }
}

impl Facts {
    pub fn minimum(&self, a: &SymInt, b: &SymInt) -> Result<SymInt, SymError> {
        self.maximum(&[a.checked_neg()?, b.checked_neg()?])?.checked_neg()
    }

    /// The greatest of one or more values.
    pub fn maximum(&self, operands: &[SymInt]) -> Result<SymInt, SymError> {
        let mut operands = self.undominated(operands.to_vec())?;
        let mut outside = SymInt::ZERO;
        while operands.len() > 1 {
            let Some((.., inner)) = operands.iter().flat_map(SymInt::maxima).next() else { break };
            let (shared, flattened) = flatten(&operands, inner)?;
            outside = outside.checked_add(&shared)?;
            operands = self.undominated(flattened)?;
        }
        outside.checked_add(&normal_maximum(&operands)?)
    }

    /// Drops each operand that cannot exceed another.
    fn undominated(&self, mut operands: Vec<SymInt>) -> Result<Vec<SymInt>, SymError> {
        if operands.len() > MAX_OPERANDS {
            return Err(SymError::TooComplex);
        }
        let covers =
            |a: &SymInt, b: &SymInt| a.checked_sub(b).is_ok_and(|gap| self.at_least(&gap, 0));
        for position in (0..operands.len()).rev() {
            let operand = &operands[position];
            let mut others = operands.iter().enumerate().filter(|(other, _)| *other != position);
            if others.any(|(_, other)| covers(other, operand)) {
                operands.swap_remove(position);
            }
        }
        Ok(operands)
    }
}

/// Removes the term `max(inner)` from every operand. Returns the multiple of it that goes outside,
/// chosen to leave no negative one within, and the operands with the rest spread over them.
fn flatten(operands: &[SymInt], inner: &Arc<[SymInt]>) -> Result<(SymInt, Vec<SymInt>), SymError> {
    let atom = Atom::Max(inner.clone()).into_expr()?;
    let scale_in = |operand: &SymInt| {
        operand.maxima().find(|(.., found)| *found == inner).map_or(0, |(_, scale, _)| scale)
    };
    let shared = operands.iter().map(scale_in).min().unwrap_or(0);
    let mut flattened = Vec::new();
    for operand in operands {
        let rest = operand.add_scaled(-scale_in(operand), &atom)?;
        match scale_in(operand).checked_sub(shared).ok_or(SymError::Overflow)? {
            0 => flattened.push(rest),
            scale => flattened.extend(Extremum { scale, operands: inner, rest }.cases()?),
        }
    }
    Ok((atom.scaled(shared)?, flattened))
}

/// Writes the maximum of flat, distinct operands as `pivot + g * max(0, ...)`.
fn normal_maximum(operands: &[SymInt]) -> Result<SymInt, SymError> {
    let mut pivot = &operands[0];
    if operands.len() == 1 {
        return Ok(pivot.clone());
    }
    for operand in &operands[1..] {
        if operand.checked_sub(pivot)?.leading_coefficient() < 0 {
            pivot = operand;
        }
    }
    let mut gaps: Vec<_> =
        operands.iter().map(|operand| operand.checked_sub(pivot)).collect::<Result<_, _>>()?;
    let content = gaps.iter().fold(0, |g, gap| gcd(g, gap.content()));
    let g = gaps.iter().fold(content.max(1), |g, gap| gcd(g, gap.constant()));
    for gap in &mut gaps {
        *gap = gap.map_coefficients(|c| c / g, gap.constant() / g)?;
    }
    gaps.sort_unstable();
    pivot.add_scaled(g, &Atom::Max(gaps.into()).into_expr()?)
}

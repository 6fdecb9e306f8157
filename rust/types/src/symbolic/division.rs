//! The normal form of `//` and `%`.
//!
//! Invariant: in an atom with a constant divisor, the divisor is above 1 and shares no factor with
//! all of the dividend's coefficients, and the dividend's constant lies below it.

use super::facts::Facts;
use super::polynomial::{Atom, Term, gcd};
use super::{IntOp, SymError, SymInt};

impl Facts {
    pub fn floor_div(&self, a: &SymInt, b: &SymInt) -> Result<SymInt, SymError> {
        match (a.as_const(), b.as_const()) {
            (_, Some(0)) => Err(SymError::DivisionByZero),
            (Some(a), Some(b)) => IntOp::FloorDiv.eval(a, b).map(SymInt::from),
            (_, Some(..0)) => self.floor_div(&a.checked_neg()?, &b.checked_neg()?),
            (_, Some(divisor)) => self.div_by_positive(a, divisor),
            _ => match self.evident_quotient(a, b) {
                Some(quotient) => Ok(quotient),
                None => Atom::FloorDiv([a.clone(), b.clone()]).into_expr(),
            },
        }
    }

    pub fn floor_mod(&self, a: &SymInt, b: &SymInt) -> Result<SymInt, SymError> {
        match (a.as_const(), b.as_const()) {
            (_, Some(0)) => Err(SymError::DivisionByZero),
            (Some(a), Some(b)) => IntOp::Mod.eval(a, b).map(SymInt::from),
            (_, Some(..0)) => self.floor_mod(&a.checked_neg()?, &b.checked_neg()?)?.checked_neg(),
            (_, Some(divisor)) => self.mod_by_positive(a, divisor),
            _ => match self.evident_quotient(a, b) {
                Some(quotient) => a.checked_sub(&quotient.checked_mul(b)?),
                None => Atom::Mod([a.clone(), b.clone()]).into_expr(),
            },
        }
    }

    fn div_by_positive(&self, a: &SymInt, d: i64) -> Result<SymInt, SymError> {
        // (d*whole + rest) // d = whole + rest // d
        let constant = a.constant();
        let whole =
            a.map_coefficients(|c| if c % d == 0 { c / d } else { 0 }, constant.div_euclid(d))?;
        let rest =
            a.map_coefficients(|c| if c % d == 0 { 0 } else { c }, constant.rem_euclid(d))?;
        whole.checked_add(&self.div_reduced(rest, d)?)
    }

    fn div_reduced(&self, a: SymInt, d: i64) -> Result<SymInt, SymError> {
        if let Some(quotient) = self.constant_quotient(&a, d) {
            return Ok(quotient.into());
        }
        // a // d = -((d - 1 - a) // d)
        if a.leading_coefficient() < 0 {
            return self.div_by_positive(&SymInt::from(d - 1).checked_sub(&a)?, d)?.checked_neg();
        }
        // (g*x + c) // (g*e) = (x + c // g) // e
        let g = gcd(d, a.content());
        if g > 1 {
            return self.div_by_positive(&a.map_coefficients(|c| c / g, a.constant() / g)?, d / g);
        }
        // (x // e + c) // d = (x + c*e) // (e*d)
        if let [term @ Term { coefficient: 1, .. }] = a.terms()
            && let Some(Atom::FloorDiv([x, e])) = term.lone_atom()
            && let Some(both) = e.as_const().and_then(|e| e.checked_mul(d))
        {
            return self.div_by_positive(&x.add_scaled(a.constant(), e)?, both);
        }
        Atom::FloorDiv([a, d.into()]).into_expr()
    }

    fn mod_by_positive(&self, a: &SymInt, d: i64) -> Result<SymInt, SymError> {
        let reduced = a.map_coefficients(|c| c.rem_euclid(d), a.constant().rem_euclid(d))?;
        for dividend in [&reduced, a] {
            if let Some(quotient) = self.constant_quotient(dividend, d) {
                return dividend.add_scaled(-d, &quotient.into());
            }
        }
        // (g*x + c) % (g*e) = g * ((x + c // g) % e) + c % g
        let (g, c) = (gcd(d, reduced.content()), reduced.constant());
        if g > 1 {
            let inner = reduced.map_coefficients(|c| c / g, c / g)?;
            return self.mod_by_positive(&inner, d / g)?.scaled(g)?.offset(c % g);
        }
        Atom::Mod([reduced, d.into()]).into_expr()
    }

    fn constant_quotient(&self, a: &SymInt, d: i64) -> Option<i64> {
        self.bounds(a).floor_div(super::Bounds::exactly(d)).as_const()
    }

    /// `a // b` for a symbolic `b` that divides `a`, or exceeds it.
    fn evident_quotient(&self, a: &SymInt, b: &SymInt) -> Option<SymInt> {
        a.divide_exactly(b).or_else(|| {
            let gap = b.checked_sub(a).ok()?;
            (self.at_least(a, 0) && self.at_least(&gap, 1)).then_some(SymInt::ZERO)
        })
    }
}

impl SymInt {
    /// The polynomial that gives `self` when multiplied by `divisor`, found by long division.
    pub(super) fn divide_exactly(&self, divisor: &Self) -> Option<Self> {
        let Some(leading) = divisor.terms().first() else {
            let d = divisor.constant();
            let exact = self.content().checked_rem(d)? == 0 && self.constant().checked_rem(d)? == 0;
            return exact.then(|| self.map_coefficients(|c| c / d, self.constant() / d).ok())?;
        };
        let (mut quotient, mut remainder) = (Self::ZERO, self.clone());
        while remainder != Self::ZERO {
            let step = Self::from_terms(vec![remainder.terms().first()?.over(leading)?], 0).ok()?;
            remainder = remainder.checked_sub(&step.checked_mul(divisor).ok()?).ok()?;
            quotient = quotient.checked_add(&step).ok()?;
        }
        Some(quotient)
    }
}

impl Term {
    fn over(&self, divisor: &Self) -> Option<Self> {
        let mut quotient = self.with_coefficient(self.coefficient / divisor.coefficient);
        for atom in &divisor.factors {
            let position = quotient.factors.iter().position(|factor| factor == atom)?;
            quotient.factors.remove(position);
        }
        (self.coefficient % divisor.coefficient == 0).then_some(quotient)
    }
}

//! Bounds on an expression, given some facts. Every proof and every pruning rests on these.
//!
//! Adding up the bounds of the terms forgets how they are related, and sees nothing in `n - n//2`.
//! So the estimator also opens maxima into their cases and quotients into their dividends, for as
//! long as its fuel lasts. Invariant: running out loosens the answer and never falsifies it.

use super::bounds::INFINITY;
use super::facts::Facts;
use super::polynomial::{Atom, Term};
use super::{Bounds, SymError, SymInt};

/// The number of atoms that one question may visit in the expressions that it opens.
const FUEL: usize = 2048;

impl Facts {
    pub fn bounds(&self, expr: &SymInt) -> Bounds {
        if let Some(value) = expr.as_const() {
            return Bounds::exactly(value);
        }
        Estimator { facts: self, fuel: FUEL }.bounds(expr)
    }

    /// Whether `expr >= goal` is certain.
    pub fn at_least(&self, expr: &SymInt, goal: i64) -> bool {
        Estimator { facts: self, fuel: FUEL }.floor(expr, goal.into()) >= goal.into()
    }
}

struct Estimator<'a> {
    facts: &'a Facts,
    fuel: usize,
}

impl Estimator<'_> {
    fn bounds(&mut self, expr: &SymInt) -> Bounds {
        let plain = self.termwise(expr);
        let opens = |atom: &Atom| matches!(atom, Atom::Max(_) | Atom::FloorDiv(_));
        if self.fuel == 0 || !expr.terms().iter().flat_map(|term| &term.factors).any(opens) {
            return plain;
        }
        let low = self.opened_floor(expr, INFINITY).unwrap_or(-INFINITY);
        let negated = expr.checked_neg().and_then(|negated| self.opened_floor(&negated, INFINITY));
        plain.intersect(Bounds::new(low, -negated.unwrap_or(-INFINITY)))
    }

    /// A lower bound. The search stops once it reaches `goal`.
    fn floor(&mut self, expr: &SymInt, goal: i128) -> i128 {
        let low = self.termwise(expr).low;
        if low >= goal { low } else { low.max(self.opened_floor(expr, goal).unwrap_or(low)) }
    }

    fn termwise(&mut self, expr: &SymInt) -> Bounds {
        let mut sum = Bounds::exactly(0);
        for term in expr.terms() {
            sum = sum.add(self.product(&term.factors).scale(term.coefficient));
        }
        if !self.facts.is_empty() && expr.size() > 1 {
            let scale = expr.content() * expr.leading_coefficient().signum();
            let core = expr.terms().iter().map(|t| t.with_coefficient(t.coefficient / scale));
            sum = sum.intersect(self.facts.recorded(&core.collect::<Vec<_>>()).scale(scale));
        }
        sum.add(Bounds::exactly(expr.constant()))
    }

    fn product(&mut self, factors: &[Atom]) -> Bounds {
        let mut product = Bounds::exactly(1);
        for run in factors.chunk_by(|a, b| a == b) {
            let base = self.atom(&run[0]);
            let power = run[1..].iter().fold(base, |power, _| power.mul(base));
            let sign = if run.len() % 2 == 0 { Bounds::SIZE } else { Bounds::ANY };
            product = product.mul(power.intersect(sign));
        }
        product
    }

    fn atom(&mut self, atom: &Atom) -> Bounds {
        let inherent = match atom {
            Atom::Symbol(symbol) if symbol.is_size() => Bounds::SIZE,
            Atom::Symbol(_) => Bounds::ANY,
            Atom::FloorDiv([a, b]) => self.bounds(a).floor_div(self.bounds(b)),
            Atom::Mod([a, b]) => self.bounds(a).floor_mod(self.bounds(b)),
            Atom::Max(operands) => {
                let each = operands.iter().map(|operand| self.bounds(operand));
                each.reduce(Bounds::max).unwrap_or(Bounds::ANY)
            }
        };
        if self.facts.is_empty() {
            return inherent;
        }
        inherent.intersect(self.facts.recorded(&[atom.clone().into()]))
    }

    /// A lower bound from opening one atom, or minus infinity if none can be opened.
    fn opened_floor(&mut self, expr: &SymInt, goal: i128) -> Result<i128, SymError> {
        // A fixed cost for each opening keeps the recursion shallow.
        self.fuel = self.fuel.saturating_sub(expr.size() + 8);
        if self.fuel == 0 {
            return Ok(-INFINITY);
        }
        // Subtracted maxima go first: each of their cases may then pick its own best case below.
        for subtracted in [true, false] {
            for (position, term) in expr.terms().iter().enumerate() {
                if (term.coefficient < 0) == subtracted
                    && let Some((operands, weight)) = self.weighted_maximum(term)
                {
                    let (rest, weight) = (expr.without_term(position)?, weight?);
                    let mut best = if subtracted { INFINITY } else { -INFINITY };
                    for operand in operands {
                        let case = rest.checked_add(&weight.checked_mul(operand)?)?;
                        let low = self.floor(&case, goal);
                        best = if subtracted { best.min(low) } else { best.max(low) };
                        if if subtracted { best == -INFINITY } else { best >= goal } {
                            break;
                        }
                    }
                    return Ok(best);
                }
            }
        }
        self.floor_through_quotient(expr)
    }

    /// Sees `term` as `max(operands) * weight`, where the weight has the coefficient's sign.
    fn weighted_maximum<'t>(
        &mut self,
        term: &'t Term,
    ) -> Option<(&'t [SymInt], Result<SymInt, SymError>)> {
        // Maxima sort last among the factors.
        let (Atom::Max(operands), others) = term.factors.split_last()? else { return None };
        let weight = Term { factors: others.into(), coefficient: term.coefficient };
        (self.product(others).low >= 0).then(|| (&**operands, SymInt::from_terms(vec![weight], 0)))
    }

    /// Uses `d * (a // d) = a - a % d` on the first quotient by a constant.
    fn floor_through_quotient(&mut self, expr: &SymInt) -> Result<i128, SymError> {
        for (position, term) in expr.terms().iter().enumerate() {
            if let Some(Atom::FloorDiv([a, d])) = term.lone_atom()
                && let Some(d) = d.as_const()
            {
                let scaled = expr.without_term(position)?.scaled(d)?;
                let low = self.floor(&scaled.add_scaled(term.coefficient, a)?, INFINITY);
                let slack = self.remainder(a, d)?.scale(-term.coefficient);
                let total = Bounds::new(low, INFINITY).add(slack).lower();
                return Ok(total.map_or(-INFINITY, |low| -(-i128::from(low)).div_euclid(d.into())));
            }
        }
        Ok(-INFINITY)
    }

    /// Bounds on `a % d`: exact if the remainder of `a` without its constant is known.
    fn remainder(&self, a: &SymInt, d: i64) -> Result<Bounds, SymError> {
        let atom = Atom::Mod([a.map_coefficients(|c| c.rem_euclid(d), 0)?, d.into()]);
        let any = Bounds::new(0, (d - 1).into());
        Ok(match self.facts.recorded(&[atom.into()]).intersect(any).as_const() {
            Some(known) => {
                let shifted = (i128::from(known) + i128::from(a.constant())).rem_euclid(d.into());
                Bounds::new(shifted, shifted)
            }
            None => any,
        })
    }
}

//! What a graph assumes of its symbols, and what follows from that.
//!
//! Two records are kept. The *guards* hold each assumption that did not already follow, and only
//! ever tighten, so together they say exactly what was assumed. The *facts* hold the same knowledge
//! with each solved symbol replaced by its value, which is the form that proofs need.
//!
//! Invariant: a solved symbol occurs in no fact and in no symbol's value.

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::polynomial::Atom;
use super::{Bounds, Comparison, Condition, SymError, SymInt, Symbol};

/// The most cases into which one assumption is split.
const MAX_CASES: usize = 32;

/// A set of assumptions about symbols.
///
/// ```
/// use anyshape_types::{Constraints, SymInt};
///
/// let mut known = Constraints::default();
/// known.assume("n > 2".parse()?)?;
/// known.assume("m == n".parse()?)?;
/// assert_eq!(known.prove(&"m != 1".parse()?), Some(true));
/// assert_eq!(known.prove(&"m > 5".parse()?), None);
/// assert_eq!(known.simplify(&"max(n - 2, 0)".parse()?), "m - 2".parse::<SymInt>()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    guards: Facts,
    facts: Facts,
    solved: FxHashMap<Symbol, SymInt>,
}

/// Two sets are equal if they state the same conditions in the same order.
impl PartialEq for Constraints {
    fn eq(&self, other: &Self) -> bool {
        self.conditions().eq(other.conditions())
    }
}

impl Constraints {
    /// Adds an assumption.
    ///
    /// Fails with [`SymError::Contradiction`] if it is seen to be impossible. After any failure,
    /// some of what it implies may have been assumed.
    pub fn assume(&mut self, condition: Condition) -> Result<(), SymError> {
        let Some(condition) = self.undecided(&condition)? else { return Ok(()) };
        match self.without_maxima(&condition) {
            Some(parts) => parts.into_iter().try_for_each(|part| self.assume(part))?,
            None => _ = self.guards.record(&condition)?,
        }
        self.learn_consequences(condition)
    }

    /// Adds one of the [`conditions`](Self::conditions) of another set, exactly as it is stated.
    ///
    /// [`assume`](Self::assume) would restate it by the earlier ones, or drop it if it follows.
    pub fn restore(&mut self, condition: Condition) -> Result<(), SymError> {
        if condition.expr().as_const().is_none() {
            self.guards.record(&condition)?;
        }
        self.learn_consequences(condition)
    }

    fn learn_consequences(&mut self, condition: Condition) -> Result<(), SymError> {
        let symbols = condition.expr().symbols();
        self.learn(condition)?;
        // An equality that could not be solved, such as `n == (n+1)//2`, may have become simpler.
        let unsolved = self.facts.equalities_of(&symbols);
        unsolved.into_iter().try_for_each(|equality| self.learn(equality))
    }

    /// Whether the condition holds wherever the assumptions do; `None` if that is not known.
    pub fn prove(&self, condition: &Condition) -> Option<bool> {
        if let Some(value) = condition.expr().as_const() {
            return Some(condition.comparison().holds(value, 0));
        }
        self.decide(&self.restate(condition))
    }

    /// Rewrites an expression by the equalities and bounds assumed, keeping its value under them.
    ///
    /// Of two equal symbols, the one that sorts first stays.
    pub fn simplify(&self, expr: &SymInt) -> SymInt {
        if expr.as_const().is_some() || self.guards.is_empty() {
            return expr.clone();
        }
        // A value may itself have become simpler since its symbol was solved.
        let value_of = |symbol: &Symbol| {
            let value = self.solved.get(symbol)?;
            Some(self.facts.rewrite(value, &|_| None).unwrap_or_else(|_| value.clone()))
        };
        self.facts.rewrite(expr, &value_of).unwrap_or_else(|_| expr.clone())
    }

    /// An interval that holds every value of the expression under the assumptions.
    pub fn bounds(&self, expr: &SymInt) -> Bounds {
        self.facts.bounds(&self.simplify(expr))
    }

    /// A few conditions that all hold just when everything assumed does.
    ///
    /// They come in the order of the assumptions, so a divisor is checked before it is used.
    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.guards.conditions()
    }

    /// How many expressions with a product, a quotient or an extremum are constrained, apart from
    /// those that only give a symbol its value.
    pub fn count_nonlinear(&self) -> usize {
        self.facts.count_nonlinear()
    }

    fn restate(&self, condition: &Condition) -> Condition {
        let expr = self.simplify(condition.expr());
        Condition::new(&expr, condition.comparison(), &SymInt::ZERO)
            .unwrap_or_else(|_| condition.clone())
    }

    fn decide(&self, condition: &Condition) -> Option<bool> {
        let (expr, comparison) = (condition.expr(), condition.comparison());
        let Bounds { low, high } = self.facts.bounds(expr);
        let is_equality = matches!(comparison, Comparison::Eq | Comparison::Ne);
        if is_equality && low <= 0 && 0 <= high && low != high {
            return self.facts.excludes_zero(expr).then_some(comparison == Comparison::Ne);
        }
        let verdict = comparison.holds(low, 0);
        (verdict == comparison.holds(high, 0)).then_some(verdict)
    }

    /// Restates a condition that says something new; `None` if it already follows.
    fn undecided(&self, condition: &Condition) -> Result<Option<Condition>, SymError> {
        let condition = self.restate(condition);
        match self.decide(&condition) {
            Some(true) => return Ok(None),
            Some(false) => return Err(SymError::Contradiction),
            None => {}
        }
        // At the edge of what is possible, `!=` is a bound and a bound is `==`.
        let Bounds { low, high } = self.facts.bounds(condition.expr());
        let comparison = match condition.comparison() {
            Comparison::Ne if low == 0 => Comparison::Gt,
            Comparison::Ne if high == 0 => Comparison::Lt,
            Comparison::Le if low == 0 => Comparison::Eq,
            Comparison::Ge if high == 0 => Comparison::Eq,
            _ => return Ok(Some(condition)),
        };
        Condition::new(condition.expr(), comparison, &SymInt::ZERO).map(Some)
    }

    /// Adds a condition to the facts, and solves for a symbol wherever it then can.
    fn learn(&mut self, condition: Condition) -> Result<(), SymError> {
        let mut pending = vec![condition];
        while let Some(condition) = pending.pop() {
            let Some(condition) = self.undecided(&condition)? else { continue };
            let Some(zero) = self.facts.record(&condition)? else { continue };
            let Some((symbol, value)) = self.solve(&zero) else { continue };
            let replace = |other: &Symbol| (*other == symbol).then(|| value.clone());
            let affected = self.solved.iter().filter(|(_, old)| old.occurrences(&symbol) > 0);
            let updated: Result<Vec<_>, SymError> = affected
                .map(|(other, old)| Ok((other.clone(), old.substitute(&replace)?)))
                .collect();
            // A value that would grow too complex leaves the equality as a plain fact.
            let Ok(updated) = updated else { continue };
            pending.extend(self.facts.take_mentions(&symbol));
            if symbol.is_size() {
                pending.push(Condition::new(&value, Comparison::Ge, &SymInt::ZERO)?);
            }
            self.solved.extend(updated);
            self.solved.insert(symbol, value);
        }
        Ok(())
    }

    /// Solves `zero == 0` for the last symbol that occurs once, alone, with coefficient 1 or -1.
    fn solve(&self, zero: &SymInt) -> Option<(Symbol, SymInt)> {
        // It has a solved symbol only if restating it failed.
        if zero.symbols().iter().any(|symbol| self.solved.contains_key(symbol)) {
            return None;
        }
        zero.terms().iter().enumerate().rev().find_map(|(position, term)| {
            match term.lone_atom()? {
                Atom::Symbol(symbol)
                    if term.coefficient.abs() == 1 && zero.occurrences(symbol) == 1 =>
                {
                    let value = zero.without_term(position).ok()?.scaled(-term.coefficient).ok()?;
                    Some((symbol.clone(), value))
                }
                _ => None,
            }
        })
    }

    /// Conditions free of maxima that say the same as one with them, as `n >= 3` does for
    /// `max(n-2, 0) >= 1`. A loop over slices then tightens one guard rather than adding many.
    fn without_maxima(&self, condition: &Condition) -> Option<Vec<Condition>> {
        let expr = condition.expr();
        expr.maxima().next()?;
        let mut nonnegative = match condition.comparison() {
            Comparison::Ge => vec![expr.clone()],
            Comparison::Le => vec![expr.checked_neg().ok()?],
            Comparison::Eq => vec![expr.checked_neg().ok()?, expr.clone()],
            _ => return None,
        };
        let mut parts = Vec::new();
        for _ in 0..MAX_CASES {
            let Some(expr) = nonnegative.pop() else { return Some(parts) };
            if self.facts.at_least(&expr, 0) {
                continue;
            }
            let Some(extremum) = expr.extremum() else {
                parts.push(Condition::new(&expr, Comparison::Ge, &SymInt::ZERO).ok()?);
                continue;
            };
            // A minimum needs all of its cases. A maximum needs any, so only one may be possible.
            let mut cases = extremum.cases().ok()?;
            if extremum.scale > 0 {
                cases.retain(|case| self.facts.bounds(case).high >= 0);
                if cases.len() != 1 {
                    return None;
                }
            }
            nonnegative.extend(cases);
        }
        None
    }
}

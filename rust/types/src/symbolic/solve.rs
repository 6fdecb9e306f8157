//! Whether some conditions can hold together: values under which they do, or a proof that none
//! exist.
//!
//! Invariant: both answers are certain. Values are checked by evaluation, and a refutation covers
//! every case. When the fuel runs out the answer is `Unknown`.
//!
//! For example, `n >= 3` and `n % 2 == 0` give `n = 4`, while `n % 2 == 0` and `n % 4 == 1` are
//! refuted by trying each remainder. `verify` uses this to find a call that really fails.

use std::collections::BTreeMap;

use super::{Algebra, Comparison, Condition, Constraints, IntOp, SymError, SymInt, Symbol};

/// The most values that one search tries, and the most cases that one refutation opens.
const TRIES: usize = 4000;
const CASES: usize = 400;
/// The greatest divisor whose remainders are taken one by one.
const MAX_REMAINDERS: i64 = 16;
/// Small sizes make the best examples. 1 broadcasts and 0 is empty, so they come last.
const USUAL: [i64; 13] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 1, 0];

/// A value for each of some symbols.
pub type Values = BTreeMap<Symbol, i64>;

/// What [`solve`] has found out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Solution {
    /// Every condition holds for these values.
    Found(Values),
    /// No values satisfy them all.
    Impossible,
    /// Neither is shown.
    Unknown,
}

/// Looks for values that satisfy `conditions`, and that differ little from `start`.
pub fn solve(conditions: &[Condition], start: &Values) -> Solution {
    let conditions = connected_to_broken(conditions, start);
    let Some(known) = assumed(&conditions) else { return Solution::Impossible };
    let mut symbols: Vec<_> = conditions.iter().flat_map(|each| each.expr().symbols()).collect();
    symbols.sort_unstable();
    symbols.dedup();
    let mut search = Search { conditions: &conditions, start, values: Values::new(), fuel: TRIES };
    if symbols.iter().all(|symbol| start.contains_key(symbol)) && search.assign(&symbols, &known) {
        return Solution::Found(start.clone().into_iter().chain(search.values).collect());
    }
    if refute(&conditions, &mut { CASES }) { Solution::Impossible } else { Solution::Unknown }
}

fn holds(condition: &Condition, values: &Values) -> Result<bool, SymError> {
    condition.evaluate(&|symbol| values.get(symbol).copied())
}

/// The conditions that `values` break, and all that share a symbol with them, however indirectly.
fn connected_to_broken(conditions: &[Condition], values: &Values) -> Vec<Condition> {
    let symbols: Vec<_> = conditions.iter().map(|each| each.expr().symbols()).collect();
    let mut is_in: Vec<_> = conditions.iter().map(|each| holds(each, values) != Ok(true)).collect();
    let mut pending: Vec<_> = (0..conditions.len()).filter(|&at| is_in[at]).collect();
    while let Some(at) = pending.pop() {
        for other in 0..conditions.len() {
            if !is_in[other] && symbols[other].iter().any(|symbol| symbols[at].contains(symbol)) {
                is_in[other] = true;
                pending.push(other);
            }
        }
    }
    conditions.iter().zip(is_in).filter(|(_, is_in)| *is_in).map(|(c, _)| c.clone()).collect()
}

/// What follows from the conditions, or `None` if they are seen to contradict each other.
fn assumed(conditions: &[Condition]) -> Option<Constraints> {
    let mut known = Constraints::default();
    // Twice, since a later condition may be what an earlier one needed to be understood.
    let mut twice = conditions.iter().chain(conditions);
    twice.all(|each| known.assume(each.clone()) != Err(SymError::Contradiction)).then_some(known)
}

struct Search<'a> {
    conditions: &'a [Condition],
    start: &'a Values,
    values: Values,
    fuel: usize,
}

impl Search<'_> {
    /// Whether `symbols` could be given values that satisfy every condition.
    fn assign(&mut self, symbols: &[Symbol], known: &Constraints) -> bool {
        let Some((symbol, rest)) = symbols.split_first() else { return true };
        for value in self.candidates(symbol, known) {
            let Some(fuel) = self.fuel.checked_sub(1) else { break };
            self.fuel = fuel;
            self.values.insert(symbol.clone(), value);
            let is_open =
                |each| matches!(holds(each, &self.values), Ok(true) | Err(SymError::Unbound(_)));
            if !self.conditions.iter().all(is_open) {
                continue;
            }
            let mut known = known.clone();
            let choice = Condition::new(&symbol.clone().into(), Comparison::Eq, &value.into());
            let outcome = choice.and_then(|choice| known.assume(choice));
            if outcome != Err(SymError::Contradiction) && self.assign(rest, &known) {
                return true;
            }
        }
        self.values.remove(symbol);
        false
    }

    fn candidates(&self, symbol: &Symbol, known: &Constraints) -> Vec<i64> {
        let bounds = known.bounds(&symbol.clone().into());
        let (low, high) = (bounds.lower().unwrap_or(i64::MIN), bounds.upper().unwrap_or(i64::MAX));
        let mut constants = Constants(bounds.lower().into_iter().chain(bounds.upper()).collect());
        self.conditions.iter().for_each(|each| each.expr().fold(&mut constants));
        let near = constants.0.iter().flat_map(|n| [0, 1, -1, 2].map(|by| n.saturating_add(by)));
        let mut candidates = Vec::new();
        for value in self.start.get(symbol).copied().into_iter().chain(USUAL).chain(near) {
            if (low..=high).contains(&value) && !candidates.contains(&value) {
                candidates.push(value);
            }
        }
        candidates
    }
}

/// Collects the numbers in an expression, near which a condition on it is likely to change.
struct Constants(Vec<i64>);

impl Algebra for Constants {
    type Value = ();

    fn constant(&mut self, value: i64) {
        self.0.push(value.saturating_abs());
    }

    fn symbol(&mut self, _: &Symbol) {}

    fn binary(&mut self, _: IntOp, (): (), (): ()) {}
}

/// Whether the conditions contradict each other, in each case that they can be split into.
fn refute(conditions: &[Condition], fuel: &mut usize) -> bool {
    let Some(known) = assumed(conditions) else { return true };
    let Some(left) = fuel.checked_sub(1) else { return false };
    *fuel = left;
    let cases = cases(conditions, &known);
    cases.is_ok_and(|cases| !cases.is_empty() && cases.iter().all(|case| refute(case, fuel)))
}

/// Simpler sets of conditions, of which one has a solution if these do. Empty if there are none.
fn cases(conditions: &[Condition], known: &Constraints) -> Result<Vec<Vec<Condition>>, SymError> {
    let with = |a: &SymInt, b: &SymInt, comparisons: [Comparison; 2]| {
        let case = |how| Ok([&[Condition::new(a, how, b)?], conditions].concat());
        comparisons.into_iter().map(case).collect()
    };
    let mut splits = CaseSplits { known, extremum: None, multiple: None, division: None };
    conditions.iter().try_for_each(|each| each.expr().fold(&mut splits).map(drop))?;
    if let Some((a, b)) = splits.extremum {
        return with(&a, &b, [Comparison::Le, Comparison::Gt]);
    }
    // Replaces `n` by `divisor*n + remainder`, so that `n` now stands for the quotient.
    let divided = |symbol: &Symbol, divisor: &SymInt, remainder: i64| {
        let value = SymInt::from(symbol.clone()).checked_mul(divisor)?.offset(remainder)?;
        let value_of = |other: &Symbol| (other == symbol).then(|| value.clone());
        conditions.iter().map(|each| each.substitute(&value_of)).collect()
    };
    if let Some((symbol, divisor)) = splits.multiple {
        return Ok(vec![divided(&symbol, &divisor, 0)?]);
    }
    if let Some((symbol, divisor)) = splits.division {
        return (0..divisor).map(|rest| divided(&symbol, &divisor.into(), rest)).collect();
    }
    let gap = conditions.iter().filter(|each| each.comparison() == Comparison::Ne);
    match gap.map(Condition::expr).find(|gap| is_unordered(known, gap, &SymInt::ZERO)) {
        Some(gap) => with(gap, &SymInt::ZERO, [Comparison::Lt, Comparison::Gt]),
        None => Ok(Vec::new()),
    }
}

fn is_unordered(known: &Constraints, a: &SymInt, b: &SymInt) -> bool {
    let is_open = |how| Condition::new(a, how, b).is_ok_and(|c| known.prove(&c).is_none());
    is_open(Comparison::Le) && is_open(Comparison::Ge)
}

/// Finds the innermost places at which an expression follows different rules for different values.
struct CaseSplits<'a> {
    known: &'a Constraints,
    /// The operands of a `min` or a `max`.
    extremum: Option<(SymInt, SymInt)>,
    /// A symbol, and a positive divisor of it.
    multiple: Option<(Symbol, SymInt)>,
    /// A symbol, and a small number by which it is divided.
    division: Option<(Symbol, i64)>,
}

impl CaseSplits<'_> {
    /// `a`, if it is a symbol that is known to be a multiple of `b`.
    fn as_multiple(&self, a: &SymInt, b: &SymInt) -> Option<Symbol> {
        let symbol = a.as_symbol().filter(|symbol| !b.symbols().contains(symbol))?;
        let is_known = |a: &SymInt, how| {
            Condition::new(a, how, &SymInt::ZERO).is_ok_and(|c| self.known.prove(&c) == Some(true))
        };
        let remainder = SymInt::apply(IntOp::Mod, a, b).ok()?;
        (is_known(b, Comparison::Gt) && is_known(&remainder, Comparison::Eq))
            .then(|| symbol.clone())
    }
}

impl Algebra for CaseSplits<'_> {
    type Value = Result<SymInt, SymError>;

    fn constant(&mut self, value: i64) -> Self::Value {
        Ok(value.into())
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        Ok(symbol.clone().into())
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        let (a, b) = (a?, b?);
        if matches!(op, IntOp::FloorDiv | IntOp::Mod) && self.multiple.is_none() {
            self.multiple = self.as_multiple(&a, &b).map(|symbol| (symbol, b.clone()));
        }
        match (op, b.as_const()) {
            (IntOp::Min | IntOp::Max, _)
                if self.extremum.is_none() && is_unordered(self.known, &a, &b) =>
            {
                self.extremum = Some((a.clone(), b.clone()));
            }
            (IntOp::FloorDiv | IntOp::Mod, Some(divisor @ 2..=MAX_REMAINDERS))
                if self.division.is_none() =>
            {
                self.division = a.symbols().pop().map(|symbol| (symbol, divisor));
            }
            _ => {}
        }
        SymInt::apply(op, &a, &b)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::TestRunner;

    use super::*;

    fn check(conditions: &str) -> Solution {
        let conditions: Vec<Condition> =
            conditions.split(';').map(|c| c.parse().unwrap()).collect();
        let start =
            [("k", 2), ("m", 3), ("n", 4)].map(|(name, value)| (Symbol::named(name), value));
        let solution = solve(&conditions, &start.into());
        if let Solution::Found(values) = &solution {
            assert!(conditions.iter().all(|each| holds(each, values) == Ok(true)));
        }
        solution
    }

    #[test]
    fn finds_values_far_from_the_start() {
        for text in ["n == m + 1000", "min(n, 4096) != n", "n*m == 35; n > m", "n % 64 == 0; n > 0"]
        {
            assert!(matches!(check(text), Solution::Found(_)), "{text}");
        }
    }

    #[test]
    fn refutes_by_cases() {
        for text in [
            "n//2 + (n+1)//2 != n",
            "(n+2)//3 + (n+1)//3 + n//3 != n",
            "min(n, k) + max(n-k, 0) != n",
            "max(n-1, 0)*m != n*m - m; n >= 1",
            "k >= 1; n % k == 0; m*k*(n//k) != m*n",
            "n % 64 == 0; 64*m*(n//64) != m*n",
        ] {
            assert_eq!(check(text), Solution::Impossible, "{text}");
        }
    }

    #[test]
    fn refutes_nothing_that_small_values_satisfy() {
        let sizes = ["n", "m", "k+1", "n//2", "n%3", "n//(k+1)", "n%(k+1)", "m*(k+1)", "min(n,m)"];
        let sizes = [&sizes[..], &["max(n-k-2,0)", "(k+1)*(n//(k+1))", "0", "2"]].concat();
        let condition = (select(sizes.clone()), select(&Comparison::ALL[..]), select(sizes));
        let condition = condition.prop_map(|(a, how, b)| format!("{a} {how} {b}"));
        let cases = proptest::collection::vec(condition, 1..5);
        let is_sound = |texts: Vec<String>| {
            if check(&texts.join(";")) == Solution::Impossible {
                let conditions: Vec<Condition> = texts.iter().map(|c| c.parse().unwrap()).collect();
                for n in 0..512 {
                    let digits = [("k", n % 8), ("m", n / 8 % 8), ("n", n / 64)];
                    let values = digits.map(|(name, value)| (Symbol::named(name), value)).into();
                    prop_assert!(conditions.iter().any(|each| holds(each, &values) != Ok(true)));
                }
            }
            Ok(())
        };
        TestRunner::deterministic().run(&cases, is_sound).unwrap();
    }

    #[test]
    fn does_not_call_impossible_what_it_cannot_find() {
        assert_ne!(check("n*n == 1234321"), Solution::Impossible);
    }
}

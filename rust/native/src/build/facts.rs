//! Range analysis: linear inequalities between registers, and proofs from them.
//!
//! Invariant: a fact is true of the registers' real values wherever it is in scope. It comes from a
//! check that has passed, from the test of a branch or from the count of a loop, and a sum is taken
//! for exact only where it is known not to wrap. So a proof can stand in for a bounds check.
//!
//! To prove `n - i - p > 0` from `i < n - w` and `p < w`, the newest register `p` is replaced by its
//! bound `w - 1`, and then `i` by its own, until the ranges of what is left settle the matter.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Builder, Source};
use crate::op::{Int, Op};
use crate::program::Reg;

/// How many inequalities one proof may try.
const EFFORT: u32 = 96;
/// Limits within which no sum below overflows an `i128`.
const MOST_TERMS: usize = 64;
const MOST_COEFFICIENT: i128 = 1 << 31;
const MOST_CONSTANT: i128 = 1 << 90;

/// A sum of multiples of registers and a constant, in unbounded integers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    constant: i128,
    /// In ascending order of register, and with no coefficient of 0.
    terms: SmallVec<[(Reg, i64); 4]>,
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Self {
        Self { constant: constant.into(), terms: SmallVec::new() }
    }
}

impl From<Reg> for Linear {
    fn from(register: Reg) -> Self {
        Self { constant: 0, terms: smallvec![(register, 1)] }
    }
}

impl Linear {
    /// `self + scale * other`, unless its numbers grow too large.
    pub fn plus(&self, scale: i64, other: &Self) -> Option<Self> {
        let constant = other.constant.checked_mul(scale.into())?.checked_add(self.constant)?;
        let mut terms = self.terms.clone();
        for &(register, coefficient) in &other.terms {
            let at = terms.partition_point(|&(known, _)| known < register);
            if terms.get(at).is_none_or(|&(known, _)| known != register) {
                terms.insert(at, (register, 0));
            }
            let sum = i128::from(terms[at].1) + i128::from(scale) * i128::from(coefficient);
            terms[at].1 = (sum.abs() <= MOST_COEFFICIENT).then_some(sum as i64)?;
        }
        terms.retain(|&mut (_, coefficient)| coefficient != 0);
        let is_small = constant.abs() <= MOST_CONSTANT && terms.len() <= MOST_TERMS;
        is_small.then_some(Self { constant, terms })
    }

    /// `scale * self`, likewise.
    pub fn times(&self, scale: i64) -> Option<Self> {
        Self::default().plus(scale, self)
    }

    /// Its value, if it has no register.
    pub fn as_const(&self) -> Option<i64> {
        self.constant.try_into().ok().filter(|_| self.terms.is_empty())
    }

    /// The constant.
    pub fn constant(&self) -> i128 {
        self.constant
    }

    /// The registers, each with its coefficient.
    pub fn terms(&self) -> &[(Reg, i64)] {
        &self.terms
    }

    pub(super) fn offset(mut self, by: i64) -> Self {
        self.constant += i128::from(by);
        self
    }
}

/// A point in the history of [`Facts`].
pub(super) type Mark = usize;

enum Change {
    Truth(Reg),
    Form(Reg),
    Bound(Reg),
}

#[derive(Default)]
pub(super) struct Facts {
    truths: FxHashMap<Reg, bool>,
    /// The sum of older registers that a register equals.
    forms: FxHashMap<Reg, Linear>,
    /// Sums that are not negative, each under its newest register.
    bounds: FxHashMap<Reg, Vec<Linear>>,
    history: Vec<Change>,
}

impl Facts {
    pub fn mark(&self) -> Mark {
        self.history.len()
    }

    pub fn forget_since(&mut self, mark: Mark) {
        for change in self.history.drain(mark..) {
            match change {
                Change::Truth(register) => _ = self.truths.remove(&register),
                Change::Form(register) => _ = self.forms.remove(&register),
                Change::Bound(register) => _ = self.bounds.get_mut(&register).and_then(Vec::pop),
            }
        }
    }

    pub fn truth(&self, register: Reg) -> Option<bool> {
        self.truths.get(&register).copied()
    }

    pub fn has_form(&self, register: Reg) -> bool {
        self.forms.contains_key(&register)
    }

    pub fn set_form(&mut self, register: Reg, form: Linear) {
        if form.terms.iter().all(|&(older, _)| older < register) && !self.has_form(register) {
            self.forms.insert(register, form);
            self.history.push(Change::Form(register));
        }
    }
}

impl Builder {
    /// `register` as a sum of those that are no sums themselves.
    pub(super) fn form(&self, register: Reg) -> Linear {
        let known = || self.facts.forms.get(&register).cloned();
        self.value(register).map(Linear::from).or_else(known).unwrap_or_else(|| register.into())
    }

    /// `a - b`.
    pub(super) fn gap(&self, a: Reg, b: Reg) -> Option<Linear> {
        self.form(a).plus(-1, &self.form(b))
    }

    /// Whether `a <= b` is proved.
    pub(super) fn is_at_most(&self, a: Reg, b: Reg) -> bool {
        self.defs[a.index()].range.1 <= self.defs[b.index()].range.0 || self.proves(self.gap(b, a))
    }

    /// Whether `a < b` is proved.
    pub(super) fn is_less(&self, a: Reg, b: Reg) -> bool {
        self.defs[a.index()].range.1 < self.defs[b.index()].range.0
            || self.proves(self.gap(b, a).map(|gap| gap.offset(-1)))
    }

    /// Whether `-size <= index` is proved.
    pub(super) fn is_within_one_turn(&self, index: Reg, size: Reg) -> bool {
        self.proves(self.form(index).plus(1, &self.form(size)))
    }

    /// Whether `register` is proved to lie in this range.
    pub fn is_within(&self, register: Reg, (low, high): (i64, i64)) -> bool {
        let (least, most) = self.defs[register.index()].range;
        let form = || self.form(register);
        (least >= low || self.proves(form().plus(-1, &low.into())))
            && (most <= high || self.proves(Linear::from(high).plus(-1, &form())))
    }

    pub(super) fn is_natural(&self, register: Reg) -> bool {
        self.is_within(register, (0, i64::MAX))
    }

    /// Whether `sum` is proved not to be negative.
    pub(super) fn proves(&self, sum: Option<Linear>) -> bool {
        sum.is_some_and(|sum| self.search(&sum, &mut { EFFORT }))
    }

    /// The end of the range of `register` at which this multiple of it is least.
    fn worst(&self, (register, coefficient): (Reg, i64)) -> i64 {
        let (low, high) = self.defs[register.index()].range;
        if coefficient > 0 { low } else { high }
    }

    fn search(&self, sum: &Linear, effort: &mut u32) -> bool {
        let extreme = |sign: i64| {
            let term = |&(x, c): &(Reg, i64)| i128::from(c) * i128::from(self.worst((x, sign * c)));
            sum.constant + sum.terms.iter().map(term).sum::<i128>()
        };
        if extreme(1) >= 0 {
            return true;
        }
        let Some(&(newest, c)) = sum.terms.last().filter(|_| *effort > 0 && extreme(-1) >= 0)
        else {
            return false;
        };
        *effort -= 1;
        let mut follows = |sum: Option<Linear>| sum.is_some_and(|sum| self.search(&sum, effort));
        for bound in self.facts.bounds.get(&newest).into_iter().flatten().rev().take(8) {
            let d = bound.terms[bound.terms.len() - 1].1;
            if (d > 0) == (c > 0)
                && follows(sum.times(d.abs()).and_then(|x| x.plus(-c.abs(), bound)))
            {
                return true;
            }
        }
        let mut holds_at =
            |x: Linear| follows(sum.plus(-c, &newest.into()).and_then(|y| y.plus(c, &x)));
        let by_cases = match self.defs[newest.index()].source {
            Source::Pure(Op::Int(op @ (Int::Min | Int::Max)), [a, b, _])
                if (op == Int::Max) == (c > 0) =>
            {
                holds_at(self.form(a)) || holds_at(self.form(b))
            }
            Source::Pure(Op::Int(Int::Min | Int::Max), [a, b, _])
            | Source::Pure(Op::Select, [_, a, b]) => {
                holds_at(self.form(a)) && holds_at(self.form(b))
            }
            _ => false,
        };
        by_cases || holds_at(self.worst((newest, c)).into())
    }

    /// Notes that `sum` is not negative.
    pub(super) fn learn(&mut self, sum: Option<Linear>) {
        let Some(sum) = sum else { return };
        let Some(&(newest, c)) = sum.terms.last() else { return };
        // A maximum that is above its constant is its other operand, as the count of a loop is.
        if let Source::Pure(Op::Int(Int::Max), [a, b, _]) = self.defs[newest.index()].source
            && let Some(floor) = self.value(b)
            && sum.terms.len() == 1
            && c > 0
            && sum.constant + i128::from(c) * i128::from(floor) < 0
        {
            self.learn(sum.plus(-c, &newest.into()).and_then(|rest| rest.plus(c, &self.form(a))));
            self.learn(self.gap(a, newest));
        }
        let bounds = self.facts.bounds.entry(newest).or_default();
        if !bounds.contains(&sum) {
            bounds.push(sum);
            self.facts.history.push(Change::Bound(newest));
        }
    }

    /// Notes that `a < b`.
    pub(super) fn learn_less(&mut self, a: Reg, b: Reg) {
        self.learn(self.gap(b, a).map(|gap| gap.offset(-1)));
    }

    /// Notes that `index` picks the element at `position` of an axis of `size`.
    pub(super) fn learn_index(&mut self, index: Reg, size: Reg, position: Reg) {
        self.indices.insert(position, self.form(index));
        self.learn(Some(self.form(position)));
        self.learn_less(position, size);
        self.learn_less(index, size);
        self.learn(self.form(index).plus(1, &self.form(size)));
    }

    /// Simpler statements that together say that the bool `test` is `truth`.
    pub(super) fn parts(&self, test: Reg, truth: bool) -> Option<SmallVec<[(Reg, bool); 2]>> {
        let Source::Pure(Op::Int(op), [a, b, _]) = self.defs[test.index()].source else {
            return None;
        };
        match (op, truth) {
            _ if !(self.is_bool(a) && self.is_bool(b)) => None,
            (Int::And, true) | (Int::Or, false) => Some(smallvec![(a, truth), (b, truth)]),
            (Int::Xor, _) if self.value(b) == Some(1) => Some(smallvec![(a, !truth)]),
            _ => None,
        }
    }

    pub(super) fn is_bool(&self, register: Reg) -> bool {
        matches!(self.defs[register.index()].range, (0 | 1, 0 | 1))
    }

    /// If `register` is a choice of which only one side can have this `value`, that has been chosen.
    /// This is how the tests of `a and b` come to be known where their flag is.
    fn assume_equal(&mut self, register: Reg, value: i64) {
        let (Source::Joined([test, a, b]) | Source::Pure(Op::Select, [test, a, b])) =
            self.defs[register.index()].source
        else {
            return;
        };
        let may_be = |side: Reg| {
            let (least, most) = self.defs[side.index()].range;
            (least..=most).contains(&value)
        };
        let (truth, chosen) = match (may_be(a), may_be(b)) {
            (true, false) => (true, a),
            (false, true) => (false, b),
            _ => return,
        };
        self.assume(test, truth);
        match self.is_bool(chosen) {
            true => self.assume(chosen, value != 0),
            false => self.assume_equal(chosen, value),
        }
    }

    /// Takes it as given, for the rest of the present block, that the bool `test` is `truth`.
    pub fn assume(&mut self, test: Reg, truth: bool) {
        if self.value(test).is_some() || !self.is_bool(test) {
            return;
        }
        self.facts.truths.insert(test, truth);
        self.facts.history.push(Change::Truth(test));
        if let Some(parts) = self.parts(test, truth) {
            return parts.into_iter().for_each(|(part, truth)| self.assume(part, truth));
        }
        self.assume_equal(test, truth.into());
        let Source::Pure(Op::Int(op), [a, b, _]) = self.defs[test.index()].source else { return };
        if let ((Int::Eq, true) | (Int::Ne, false), Some(value)) = ((op, truth), self.value(b)) {
            self.assume_equal(a, value);
        }
        match (op, truth) {
            (Int::Lt, true) => self.learn_less(a, b),
            (Int::Le, false) => self.learn_less(b, a),
            (Int::Le, true) => self.learn(self.gap(b, a)),
            (Int::Lt, false) => self.learn(self.gap(a, b)),
            (Int::Eq, true) | (Int::Ne, false) => {
                self.learn(self.gap(a, b));
                self.learn(self.gap(b, a));
            }
            (Int::Eq, false) | (Int::Ne, true) if self.is_at_most(b, a) => self.learn_less(b, a),
            (Int::LtU | Int::LeU, true) if self.is_natural(b) => {
                self.learn(Some(self.form(a)));
                self.learn(self.gap(b, a).map(|gap| gap.offset(-i64::from(op == Int::LtU))));
            }
            _ => {}
        }
    }
}

//! What a trace knows of its symbols, and the one place where it learns more.
//!
//! Invariant: every answer given here is proved, or is recorded as a constraint. A graph is
//! therefore right for all sizes that satisfy its constraints, not only for the traced ones.
//!
//! For example, `if len(x) > 2` asks [`Sizes::decide`]. If the constraints do not settle it, the
//! size in the traced call does, and `x_0 >= 3` becomes a guard. A later `if len(x) > 1` is then
//! proved.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyshape_types::{
    Comparison, Condition, Constraints, SymError, SymInt, Symbol, Values, tuple_text,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::repeats::Repeats;
use crate::OriginId;
use crate::error::{BuildError, Result};
use crate::layout::Evaluate;

/// From this many nonlinear guards on, a source line that runs again reuses its earlier guard. See
/// [`Repeats`].
const SHARED_FROM: usize = 16;
/// Past this many nonlinear guards a plan fits few other sizes, so the symbols of each further one
/// are pinned.
const MOST_NONLINEAR: usize = 128;
/// The same for guards that only narrow the same few symbols, as in a recursion that halves a size.
const MOST_ON_OLD_SYMBOLS: usize = 40;
/// After this many ends of slices that may be negative, their signs are guarded.
const MOST_UNKNOWN_SIGNS: usize = 8;

/// A size or an int that the plan holds to one value.
#[derive(Clone, Debug)]
pub struct Pin {
    /// What is pinned.
    pub size: SymInt,
    /// Its value in the traced call.
    pub value: i64,
    /// The line that needed the value.
    pub origin: OriginId,
    /// What for.
    pub why: String,
}

/// The constraints of a trace, and the values that its symbols have in the traced call.
#[derive(Debug, Default)]
pub struct Sizes {
    pub(super) constraints: Constraints,
    pub(super) premises: Vec<(Condition, OriginId)>,
    pins: Vec<Pin>,
    repeats: Repeats,
    is_sharing: bool,
    unknown_signs: usize,
    /// The simplest forms of nonlinear sizes, which hold until the next assumption.
    simplest: Mutex<FxHashMap<SymInt, SymInt>>,
    effort: AtomicU64,
    /// The line that is being traced.
    pub(crate) origin: OriginId,
    examples: FxHashMap<Symbol, i64>,
    /// Whether a real call is being traced, and not declared types or one branch of a proof by
    /// `verify`.
    is_by_example: bool,
    data_dependent: FxHashSet<Symbol>,
}

impl Sizes {
    pub(super) fn set_example(&mut self, symbol: Symbol, value: i64) {
        self.examples.insert(symbol, value);
        self.is_by_example = true;
    }

    /// Starts from conditions that are given, and so are no premises, and from examples of them.
    pub fn suppose(&mut self, conditions: &[Condition], examples: Values) -> Result<()> {
        self.examples.extend(examples);
        self.simplest = Mutex::default();
        Ok(conditions.iter().try_for_each(|each| self.constraints.assume(each.clone()))?)
    }

    /// A new size that only a host call will know.
    pub fn data_dependent(&mut self) -> SymInt {
        let symbol = Symbol::named(&format!("_data{}", self.data_dependent.len()));
        self.data_dependent.insert(symbol.clone());
        symbol.into()
    }

    /// Whether `size` is unknown until a host call has run.
    pub fn depends_on_data(&self, size: &SymInt) -> bool {
        !self.data_dependent.is_empty()
            && size.symbols().into_iter().any(|symbol| self.data_dependent.contains(&symbol))
    }

    /// `size` in its simplest form under the constraints so far.
    pub fn simplify(&self, size: &SymInt) -> SymInt {
        if size.is_linear() {
            self.note_effort(size);
            return self.constraints.simplify(size);
        }
        let work_out = || {
            self.note_effort(size);
            self.constraints.simplify(size)
        };
        let mut simplest = self.simplest.lock().unwrap_or_else(PoisonError::into_inner);
        simplest.entry(size.clone()).or_insert_with(work_out).clone()
    }

    fn note_effort(&self, expr: &SymInt) {
        // Bounds on a nonlinear atom are found by opening it into cases.
        let weight = if expr.is_linear() { 1 } else { 64 };
        self.effort.fetch_add((weight * expr.size()) as u64, Relaxed);
    }

    /// A measure of the time that has gone into reasoning about sizes: about the atoms visited.
    pub fn effort(&self) -> u64 {
        // A guard on old symbols has each earlier fact about them worked out again, from the
        // others.
        self.effort.load(Relaxed) + 20 * (self.repeats.on_old_symbols() as u64).pow(3)
    }

    /// The outcome of a comparison, if the constraints so far settle it.
    pub fn prove(&self, a: &SymInt, comparison: Comparison, b: &SymInt) -> Option<bool> {
        match (a.as_const(), b.as_const()) {
            (Some(a), Some(b)) => Some(comparison.holds(a, b)),
            _ if a == b => Some(comparison.holds(0, 0)),
            _ => {
                let (a, b) = (self.simplify(a), self.simplify(b));
                let condition = Condition::new(&a, comparison, &b).ok()?;
                self.note_effort(condition.expr());
                self.constraints.prove(&condition)
            }
        }
    }

    /// The outcome of a comparison, which is recorded. A trace that has no example goes by
    /// `otherwise`.
    pub(super) fn settle(
        &mut self,
        (a, comparison, b): (&SymInt, Comparison, &SymInt),
        otherwise: Option<bool>,
    ) -> Result<bool> {
        if let Some(outcome) = self.prove(a, comparison, b) {
            return Ok(outcome);
        }
        let condition = Condition::new(a, comparison, b)?;
        if self.depends_on_data(condition.expr()) {
            return Err(BuildError::DependsOnData);
        }
        let outcome = match condition.evaluate(&|symbol| self.examples.get(symbol).copied()) {
            Err(SymError::Unbound(_)) => {
                let why = || format!("whether {condition} is not settled by the declared types");
                otherwise.ok_or_else(|| BuildError::Untraceable(why()))?
            }
            outcome => outcome?,
        };
        let premise = if outcome { condition } else { condition.negated()? };
        if self.is_by_example {
            self.limit_nonlinear_guards(&premise)?;
        }
        self.assume(premise)?;
        Ok(outcome)
    }

    fn assume(&mut self, premise: Condition) -> Result<()> {
        self.simplest = Mutex::default();
        self.constraints.assume(premise.clone())?;
        self.premises.push((premise, self.origin));
        Ok(())
    }

    /// Keeps the nonlinear guards few, by assuming something linear from which `premise` follows.
    fn limit_nonlinear_guards(&mut self, premise: &Condition) -> Result<()> {
        let expr = self.simplify(premise.expr());
        if expr.is_linear() {
            return Ok(());
        }
        let premise = Condition::new(&expr, premise.comparison(), &SymInt::ZERO)?;
        let count = self.constraints.count_nonlinear();
        self.is_sharing |= count >= SHARED_FROM;
        if self.is_sharing
            && let Some(pairs) =
                self.repeats.renaming(self.origin, &premise, &self.constraints, &self.examples)
        {
            return pairs.into_iter().try_for_each(|(new, old)| {
                self.assume(Condition::new(&new.into(), Comparison::Eq, &old.into())?)
            });
        }
        if count < MOST_NONLINEAR && self.repeats.on_old_symbols() < MOST_ON_OLD_SYMBOLS {
            self.repeats.note(self.origin, &premise);
            return Ok(());
        }
        let why = "too many guards hold products, quotients or bounds of slices";
        let known = expr.symbols().into_iter().filter(|symbol| self.examples.contains_key(symbol));
        let known: Vec<SymInt> = known.map(SymInt::from).collect();
        known.iter().try_for_each(|symbol| self.pin(symbol, why).map(drop))
    }

    /// Notes an end of a slice, and guards its sign if too many have been left open.
    ///
    /// An open sign spares a second trace, but makes every size that follows from the slice
    /// nonlinear. A model whose layers all slice a cache at one position cannot afford that.
    pub(super) fn note_end(&mut self, end: &SymInt) -> Result<()> {
        let question = (end, Comparison::Ge, &SymInt::ZERO);
        if self.is_by_example
            && self.value(end).is_some()
            && self.prove(question.0, question.1, question.2).is_none()
        {
            self.unknown_signs += 1;
            if self.unknown_signs > MOST_UNKNOWN_SIGNS {
                self.settle(question, None)?;
            }
        }
        Ok(())
    }

    /// The outcome of a comparison that the traced code branches on.
    pub fn decide(&mut self, a: &SymInt, comparison: Comparison, b: &SymInt) -> Result<bool> {
        self.settle((a, comparison, b), None)
    }

    /// The outcome of a comparison without which the traced code raises. With no example it is
    /// taken to hold.
    pub fn expect(&mut self, a: &SymInt, comparison: Comparison, b: &SymInt) -> Result<bool> {
        self.settle((a, comparison, b), Some(true))
    }

    /// As [`expect`](Self::expect), but a failure is an error with the message `why`.
    pub(super) fn require(
        &mut self,
        (a, comparison, b): (&SymInt, Comparison, &SymInt),
        why: impl FnOnce(&Self) -> String,
    ) -> Result<()> {
        if self.expect(a, comparison, b)? { Ok(()) } else { Err(BuildError::Rejected(why(self))) }
    }

    /// The value of `size` in the traced call, to which it is held from now on because `why`.
    pub fn pin(&mut self, size: &SymInt, why: &str) -> Result<i64> {
        let size = self.simplify(size);
        if self.depends_on_data(&size) {
            return Err(BuildError::DependsOnData);
        }
        let Some(value) = self.value(&size) else {
            let why = format!("the value of {size} is needed, and is not known while tracing");
            return Err(BuildError::Untraceable(why));
        };
        if self.prove(&size, Comparison::Eq, &value.into()).is_none() {
            self.decide(&size, Comparison::Eq, &value.into())?;
            self.pins.push(Pin { size, value, origin: self.origin, why: why.into() });
        }
        Ok(value)
    }

    /// What has been pinned so far.
    pub(super) fn pins(&self) -> &[Pin] {
        &self.pins
    }

    /// `size` for a message: its value in the traced call, if it has one.
    pub(super) fn show(&self, size: &SymInt) -> String {
        self.value(size).map_or_else(|| size.to_string(), |value| value.to_string())
    }

    /// `dims` for a message.
    pub(super) fn show_all(&self, dims: &[SymInt]) -> String {
        tuple_text(&dims.iter().map(|dim| self.show(dim)).collect::<Vec<_>>())
    }
}

impl Evaluate for Sizes {
    fn value(&self, size: &SymInt) -> Option<i64> {
        size.evaluate(&|symbol| self.examples.get(symbol).copied()).ok()
    }
}

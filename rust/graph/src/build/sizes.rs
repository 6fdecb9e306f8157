//! What a trace knows of its symbols, and the one place where it learns more.
//!
//! Invariant: every answer given here is proved, or is recorded as a constraint. A graph is
//! therefore right for all sizes that satisfy its constraints, not only for the traced ones.
//!
//! For example, `if len(x) > 2` asks [`Sizes::decide`]. If the constraints do not settle it, the
//! size in the traced call does, and `x_0 >= 3` becomes a guard. A later `if len(x) > 1` is then
//! proved.
//!
//! In a trace that can [exit](crate::region), a demand that only a run can test is assumed, and
//! guarded where it is made. So is one in a body, since the body may never run. Neither holds the
//! plan to anything.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use anyshape_types::{
    Comparison, Condition, Constraints, SymError, SymInt, Symbol, Values, tuple_text,
};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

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

/// What was known at one point of a trace.
#[derive(Debug)]
pub(super) struct Mark {
    known: Vec<Constraints>,
    premises: usize,
    demands: usize,
    pins: usize,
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
    /// Whether the graph is for calls, and is not one branch of a proof by `verify`.
    pub(super) is_for_calls: bool,
    /// The symbols that only a run can tell, in the order in which they were made.
    data_dependent: IndexSet<Symbol>,
    /// If the trace can exit: the part of `constraints` that the plan's own guards make sure of.
    of_plan: Option<Constraints>,
    /// What is known in each of the bodies around the present one.
    enclosing: Vec<Constraints>,
    pub(super) is_in_arm: bool,
    /// The demands that are still to get a guard.
    pub(super) unplaced: Vec<Condition>,
    /// In a proof: each demand that is left to an exit, after all that is known where it is made.
    pub(super) demands: Vec<(Vec<Condition>, OriginId)>,
}

impl Sizes {
    pub(super) fn set_example(&mut self, symbol: Symbol, value: i64) {
        self.examples.insert(symbol, value);
        self.is_for_calls = true;
    }

    /// Starts from conditions that are given, and so are no premises, and from examples of them.
    pub fn suppose(&mut self, conditions: &[Condition], examples: Values) -> Result<()> {
        self.examples.extend(examples);
        self.simplest = Mutex::default();
        Ok(conditions.iter().try_for_each(|each| self.constraints.assume(each.clone()))?)
    }

    /// A new size that only a host call will know.
    pub fn data_dependent(&mut self) -> SymInt {
        let symbol = Symbol::data_dependent(self.data_dependent.len());
        self.data_dependent.insert(symbol.clone());
        symbol.into()
    }

    pub(super) fn define_at_run_time(&mut self, symbol: Symbol) {
        self.data_dependent.insert(symbol);
    }

    pub(super) fn run_time_symbols(&self) -> usize {
        self.data_dependent.len()
    }

    /// Whether `size` needs no run-time symbol but the first `count`.
    pub(super) fn is_among_first(&self, size: &SymInt, count: usize) -> bool {
        let position = |symbol| self.data_dependent.get_index_of(symbol);
        size.symbols().iter().filter_map(position).all(|position| position < count)
    }

    pub(super) fn allow_exits(&mut self) {
        self.of_plan = Some(self.constraints.clone());
    }

    pub(super) fn may_exit(&self) -> bool {
        self.of_plan.is_some()
    }

    /// Keeps only what the plan's own guards make sure of.
    pub(super) fn forget_exits(&mut self) {
        if let Some(of_plan) = self.of_plan.take() {
            (self.constraints, self.simplest) = (of_plan, Mutex::default());
        }
    }

    pub(super) fn mark(&self) -> Mark {
        let known = self.of_plan.iter().chain(&self.enclosing).chain([&self.constraints]);
        Mark {
            known: known.cloned().collect(),
            premises: self.premises.len(),
            demands: self.demands.len(),
            pins: self.pins.len(),
        }
    }

    /// Drops the premises since `mark`, other than pins, whose values the tracer may have kept.
    pub(super) fn rewind(&mut self, mark: Mark) -> Result<()> {
        let known =
            self.of_plan.iter_mut().chain(&mut self.enclosing).chain([&mut self.constraints]);
        known.zip(mark.known).for_each(|(now, then)| *now = then);
        self.premises.truncate(mark.premises);
        self.demands.truncate(mark.demands);
        self.simplest = Mutex::default();
        for position in mark.pins..self.pins.len() {
            let Pin { size, value, .. } = &self.pins[position];
            self.assume(Condition::new(size, Comparison::Eq, &(*value).into())?)?;
        }
        Ok(())
    }

    /// Enters a body in which this much is `known`.
    pub(super) fn enter(&mut self, known: Constraints) {
        self.simplest = Mutex::default();
        self.enclosing.push(std::mem::replace(&mut self.constraints, known));
    }

    /// Leaves a body, and returns what is known in it.
    pub(super) fn leave(&mut self) -> Constraints {
        self.simplest = Mutex::default();
        std::mem::replace(&mut self.constraints, self.enclosing.pop().unwrap_or_default())
    }

    /// The equalities known in the present body that are about `own` symbols, or not known around it.
    pub(super) fn own_equalities(&self, is_own: impl Fn(&Symbol) -> bool) -> Vec<Condition> {
        let is_new =
            |x: &Condition| self.enclosing.last().is_some_and(|y| y.prove(x) != Some(true));
        let equalities = self.constraints.conditions().filter(|x| x.comparison() == Comparison::Eq);
        equalities.filter(|x| x.expr().symbols().iter().any(&is_own) || is_new(x)).collect()
    }

    /// Goes back to what was `known` at so many `premises`, but for those that have come since.
    pub(super) fn unlearn(&mut self, known: Constraints, premises: usize) -> Result<()> {
        (self.constraints, self.simplest) = (known, Mutex::default());
        let mut since = self.premises[premises..].iter();
        Ok(since.try_for_each(|(premise, _)| self.constraints.assume(premise.clone()))?)
    }

    /// Assumes `condition` in the present body alone.
    pub(super) fn learn(&mut self, condition: Condition) -> Result<()> {
        self.simplest = Mutex::default();
        Ok(self.constraints.assume(condition)?)
    }

    /// Whether a demand on `size` is guarded where it is made.
    pub(super) fn is_left_to_exits(&self, size: &SymInt) -> bool {
        self.may_skip() || self.may_exit() && self.depends_on_data(size)
    }

    /// Whether this is a body that a call may not run. A proof takes every body to run.
    fn may_skip(&self) -> bool {
        self.is_for_calls && !self.enclosing.is_empty()
    }

    /// Assumes a comparison from here on, and has the run exit where it does not hold.
    pub(super) fn demand(
        &mut self,
        (a, comparison, b): (&SymInt, Comparison, &SymInt),
    ) -> Result<()> {
        let condition = Condition::new(a, comparison, b)?;
        if self.prove(a, comparison, b) != Some(true) {
            if !self.is_for_calls {
                let known = self.constraints.conditions().chain([condition.clone()]);
                self.demands.push((known.collect(), self.origin));
            }
            let impossible = |_| BuildError::Rejected(format!("{condition} cannot hold"));
            self.learn(condition.clone()).map_err(impossible)?;
            self.unplaced.push(condition);
        }
        Ok(())
    }

    /// Whether two sizes in a body could agree, but do not broadcast in the traced call.
    pub(super) fn is_sure_to_clash(&self, a: &SymInt, b: &SymInt) -> bool {
        self.may_skip()
            && self.value(a).zip(self.value(b)).is_some_and(|(a, b)| a != b && a != 1 && b != 1)
            && self.prove(a, Comparison::Eq, b).is_none()
    }

    /// Whether `size` is unknown until the plan runs.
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
        let example = condition.evaluate(&|symbol| self.examples.get(symbol).copied());
        // A loop mostly runs, and sizes that are equal for the whole plan keep its types simple.
        let is_for_plan = example == Ok(false)
            || comparison == Comparison::Eq
                && !self.is_in_arm
                && (example.is_ok() || !self.depends_on_data(condition.expr()));
        if otherwise == Some(true) && !is_for_plan && self.is_left_to_exits(condition.expr()) {
            return self.demand((a, comparison, b)).map(|()| true);
        }
        if self.depends_on_data(condition.expr()) {
            return Err(BuildError::DependsOnData);
        }
        let outcome = match example {
            Err(SymError::Unbound(_)) => {
                let why = || format!("whether {condition} is not settled by the declared types");
                otherwise.ok_or_else(|| BuildError::Untraceable(why()))?
            }
            outcome => outcome?,
        };
        let premise = if outcome { condition } else { condition.negated()? };
        if self.is_for_calls {
            self.limit_nonlinear_guards(&premise)?;
        }
        self.assume(premise)?;
        Ok(outcome)
    }

    fn assume(&mut self, premise: Condition) -> Result<()> {
        self.simplest = Mutex::default();
        for known in self.of_plan.iter_mut().chain(&mut self.enclosing) {
            known.assume(premise.clone())?;
        }
        self.premises.push((premise.clone(), self.origin));
        Ok(self.constraints.assume(premise)?)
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
        if self.is_for_calls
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
        let fails =
            || self.value(a).zip(self.value(b)).is_some_and(|(a, b)| !comparison.holds(a, b));
        if self.may_skip() && fails() && self.prove(a, comparison, b).is_none() {
            return self.demand((a, comparison, b));
        }
        if self.expect(a, comparison, b)? { Ok(()) } else { Err(BuildError::Rejected(why(self))) }
    }

    /// The value of `size` in the traced call, to which it is held from now on because `why`.
    pub fn pin(&mut self, size: &SymInt, why: &str) -> Result<i64> {
        let size = self.simplify(size);
        if self.depends_on_data(&size) {
            return Err(BuildError::DependsOnData);
        }
        let usual = self.usual_value(&size);
        let Some(value) = self.value(&size).or(usual) else {
            let why = format!("the value of {size} is needed, and is not known while tracing");
            return Err(BuildError::Untraceable(why));
        };
        let proof = self.prove(&size, Comparison::Eq, &value.into());
        if proof == Some(false) {
            let why =
                format!("the value of {size} is needed in code that this call does not reach");
            return Err(BuildError::Untraceable(why));
        }
        if proof.is_none() {
            match usual {
                Some(_) => self.assume(Condition::new(&size, Comparison::Eq, &value.into())?)?,
                None => drop(self.decide(&size, Comparison::Eq, &value.into())?),
            }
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

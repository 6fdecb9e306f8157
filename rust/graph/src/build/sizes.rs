//! What a trace knows of its symbols, and the one place where it learns more.
//!
//! Invariant: every answer given here is proved, or is recorded as a constraint. A graph is
//! therefore right for all sizes that satisfy its constraints, not only for the traced ones.

use anyshape_types::{
    Comparison, Condition, Constraints, SymError, SymInt, Symbol, Values, tuple_text,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::OriginId;
use crate::error::{BuildError, Result};
use crate::layout::Evaluate;

/// Past this many nonlinear guards a plan fits few other sizes, and is quicker to trace for one.
const MOST_NONLINEAR: usize = 48;

/// The constraints of a trace, and the values that its symbols have in the traced call.
#[derive(Debug, Default)]
pub struct Sizes {
    pub(super) constraints: Constraints,
    pub(super) premises: Vec<(Condition, OriginId)>,
    /// The line that is being traced.
    pub(crate) origin: OriginId,
    examples: FxHashMap<Symbol, i64>,
    /// Whether a real call is being traced, and not declared types or a case of a proof.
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
        Ok(conditions.iter().try_for_each(|each| self.constraints.assume(each.clone()))?)
    }

    /// A new size that only a host call will know.
    pub fn data_dependent(&mut self) -> SymInt {
        let symbol = Symbol::named(&format!("_found{}", self.data_dependent.len()));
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
        if size.as_const().is_some() { size.clone() } else { self.constraints.simplify(size) }
    }

    /// The outcome of a comparison, if the constraints so far settle it.
    pub fn prove(&self, a: &SymInt, comparison: Comparison, b: &SymInt) -> Option<bool> {
        match (a.as_const(), b.as_const()) {
            (Some(a), Some(b)) => Some(comparison.holds(a, b)),
            _ if a == b => Some(comparison.holds(0, 0)),
            _ => self.constraints.prove(&Condition::new(a, comparison, b).ok()?),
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
        if self.is_by_example && self.constraints.count_nonlinear() > MOST_NONLINEAR {
            return Err(SymError::TooComplex.into());
        }
        let premise = if outcome { condition } else { condition.negated()? };
        self.constraints.assume(premise.clone())?;
        self.premises.push((premise, self.origin));
        Ok(outcome)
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

    /// The value of `size` in the traced call, to which it is held from now on.
    pub fn pin(&mut self, size: &SymInt) -> Result<i64> {
        let size = self.simplify(size);
        if self.depends_on_data(&size) {
            return Err(BuildError::DependsOnData);
        }
        let Some(value) = self.value(&size) else {
            let why = format!("the value of {size} is needed, and is not known while tracing");
            return Err(BuildError::Untraceable(why));
        };
        self.decide(&size, Comparison::Eq, &value.into())?;
        Ok(value)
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

//! A table of the values that expressions can take, and rewriting in its light.
//!
//! Facts are filed under an expression's *core*: its terms over their common factor, the first one
//! positive. So `n > 2`, `2*n <= 9` and `3 != n` all describe the one entry `n`.

use std::collections::{BTreeMap, BTreeSet};

use super::bounds::INFINITY;
use super::polynomial::{Atom, Term};
use super::{Bounds, Comparison, Condition, SymError, SymInt, Symbol};

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// Where in `entries` each core is.
    positions: BTreeMap<Vec<Term>, usize>,
    /// In the order in which they were first mentioned.
    entries: Vec<Entry>,
}

/// The values of one core: an interval less some points strictly within it.
#[derive(Clone, Debug)]
struct Entry {
    core: SymInt,
    bounds: Bounds,
    holes: BTreeSet<i128>,
}

impl Facts {
    /// Nothing is known but that sizes are not negative.
    pub const NONE: &Self = &Self { positions: BTreeMap::new(), entries: Vec::new() };

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn entry(&self, core: &[Term]) -> Option<&Entry> {
        self.positions.get(core).map(|&position| &self.entries[position])
    }

    /// What is recorded of the sum of `terms`.
    pub fn recorded(&self, terms: &[Term]) -> Bounds {
        self.entry(terms).map_or(Bounds::ANY, |entry| entry.bounds)
    }

    /// Whether the expression of a normalised condition is recorded not to be zero.
    pub fn excludes_zero(&self, expr: &SymInt) -> bool {
        let root = -i128::from(expr.constant());
        self.entry(expr.terms()).is_some_and(|entry| entry.holes.contains(&root))
    }

    /// Records a condition that is not constant. Returns `core - value` if it pins its core.
    pub fn record(&mut self, condition: &Condition) -> Result<Option<SymInt>, SymError> {
        let expr = condition.expr();
        let value = i128::from(expr.constant().checked_neg().ok_or(SymError::Overflow)?);
        let position = match self.positions.get(expr.terms()) {
            Some(&position) => position,
            None => {
                let core = expr.map_coefficients(|c| c, 0)?;
                self.positions.insert(expr.terms().to_vec(), self.entries.len());
                self.entries.push(Entry { core, bounds: Bounds::ANY, holes: BTreeSet::new() });
                self.entries.len() - 1
            }
        };
        let entry = &mut self.entries[position];
        entry.narrow(condition.comparison(), value)?;
        entry.bounds.as_const().map(|value| entry.core.checked_sub(&value.into())).transpose()
    }

    /// Conditions that together say just what was recorded.
    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.entries.iter().flat_map(Entry::conditions)
    }

    /// How many of the cores are more than a sum of multiples of symbols.
    pub fn count_nonlinear(&self) -> usize {
        self.entries.iter().filter(|entry| !entry.core.is_linear()).count()
    }

    /// The recorded equalities that mention any of `symbols`.
    pub fn equalities_of(&self, symbols: &[Symbol]) -> Vec<Condition> {
        let pinned = self.entries.iter().filter(|entry| entry.bounds.as_const().is_some());
        let mentions = |entry: &&Entry| symbols.iter().any(|s| entry.core.occurrences(s) > 0);
        pinned.filter(mentions).flat_map(Entry::conditions).collect()
    }

    /// Forgets all that mentions `symbol`, and returns it.
    pub fn take_mentions(&mut self, symbol: &Symbol) -> Vec<Condition> {
        let mut taken = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.core.occurrences(symbol) > 0) {
            taken.extend(entry.conditions());
            *entry = Entry { core: SymInt::ZERO, bounds: Bounds::ANY, holes: BTreeSet::new() };
        }
        self.positions.retain(|_, position| self.entries[*position].core != SymInt::ZERO);
        taken
    }

    /// Replaces symbols all at once, and normalises again with these facts.
    pub fn rewrite(
        &self,
        expr: &SymInt,
        value_of: &dyn Fn(&Symbol) -> Option<SymInt>,
    ) -> Result<SymInt, SymError> {
        let rewritten = expr.replace_atoms(&|atom| {
            if let Atom::Symbol(symbol) = atom {
                return Ok(value_of(symbol));
            }
            let operands = atom.operands().iter().map(|operand| self.rewrite(operand, value_of));
            let operands = operands.collect::<Result<Vec<_>, _>>()?;
            if self.is_empty() && operands == atom.operands() {
                return Ok(None);
            }
            let rebuilt = match atom {
                Atom::FloorDiv(_) => self.floor_div(&operands[0], &operands[1]),
                Atom::Mod(_) => self.floor_mod(&operands[0], &operands[1]),
                _ => self.maximum(&operands),
            }?;
            let pinned = self.recorded(rebuilt.terms()).add(Bounds::exactly(rebuilt.constant()));
            Ok(Some(pinned.as_const().map_or(rebuilt, SymInt::from)))
        })?;
        Ok(rewritten.unwrap_or_else(|| expr.clone()))
    }
}

impl Entry {
    fn narrow(&mut self, comparison: Comparison, value: i128) -> Result<(), SymError> {
        let (low, high) = match comparison {
            Comparison::Eq => (value, value),
            Comparison::Ne if value == self.bounds.low => (value + 1, INFINITY),
            Comparison::Ne if value == self.bounds.high => (-INFINITY, value - 1),
            Comparison::Ne => (-INFINITY, INFINITY),
            Comparison::Lt => (-INFINITY, value - 1),
            Comparison::Le => (-INFINITY, value),
            Comparison::Gt => (value + 1, INFINITY),
            Comparison::Ge => (value, INFINITY),
        };
        let mut bounds = self.bounds.intersect(Bounds { low, high });
        while self.holes.contains(&bounds.low) {
            bounds.low += 1;
        }
        while self.holes.contains(&bounds.high) {
            bounds.high -= 1;
        }
        if bounds.is_empty() {
            return Err(SymError::Contradiction);
        }
        if bounds.low.abs() == 1 << 63 || bounds.high.abs() == 1 << 63 {
            return Err(SymError::Overflow);
        }
        self.bounds = bounds;
        if comparison == Comparison::Ne {
            self.holes.insert(value);
        }
        while self.holes.first().is_some_and(|hole| *hole < bounds.low) {
            self.holes.pop_first();
        }
        while self.holes.last().is_some_and(|hole| *hole > bounds.high) {
            self.holes.pop_last();
        }
        Ok(())
    }

    fn conditions(&self) -> impl Iterator<Item = Condition> {
        let ends = match self.bounds.as_const() {
            Some(value) => [(Comparison::Eq, Some(value)), (Comparison::Eq, None)],
            None => [(Comparison::Ge, self.bounds.lower()), (Comparison::Le, self.bounds.upper())],
        };
        let holes = self.holes.iter().map(|&hole| (Comparison::Ne, hole.try_into().ok()));
        ends.into_iter().chain(holes).filter_map(|(comparison, value)| {
            let condition = Condition::new(&self.core, comparison, &SymInt::from(value?));
            Some(condition.expect("a recorded value can be negated"))
        })
    }
}

//! Sharing guards among the layers of a model.
//!
//! Each layer has weights of its own, and so symbols of its own. When a line has demanded
//! `a % 3 == 0` of one layer, and demands `b % 3 == 0` of a later one whose `b` equals `a` in the
//! traced call, it is enough to assume `b == a`. That only renames a symbol, so proofs stay quick.

use anyshape_types::{Condition, Constraints, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::OriginId;

/// The most renamings that are tried against one earlier guard.
const MOST_TRIES: usize = 16;

/// Pairs of a new symbol and the earlier one that it equals.
type Renaming = Vec<(Symbol, Symbol)>;

/// The nonlinear guards that each line has made.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    by_line: FxHashMap<OriginId, Vec<Condition>>,
    symbols: FxHashSet<Symbol>,
    on_old_symbols: usize,
}

impl Repeats {
    pub fn note(&mut self, line: OriginId, guard: &Condition) {
        self.by_line.entry(line).or_default().push(guard.clone());
        let known = self.symbols.len();
        self.symbols.extend(guard.expr().symbols());
        self.on_old_symbols += usize::from(self.symbols.len() == known);
    }

    /// How many guards have had no symbol that an earlier one did not.
    pub fn on_old_symbols(&self) -> usize {
        self.on_old_symbols
    }

    /// Equalities that hold of `examples`, and under which `guard` follows from what is `known`.
    pub fn renaming(
        &self,
        line: OriginId,
        guard: &Condition,
        known: &Constraints,
        examples: &FxHashMap<Symbol, i64>,
    ) -> Option<Renaming> {
        let symbols = guard.expr().symbols();
        let follows = |renaming: &Renaming| {
            let renamed = |symbol: &Symbol| {
                renaming.iter().find(|(new, _)| new == symbol).map(|(_, old)| old.clone().into())
            };
            !renaming.is_empty()
                && guard.substitute(&renamed).is_ok_and(|guard| known.prove(&guard) == Some(true))
        };
        let is_alike = |earlier: &&Condition| earlier.comparison() == guard.comparison();
        self.by_line.get(&line)?.iter().filter(is_alike).find_map(|earlier| {
            renamings(&symbols, &earlier.expr().symbols(), examples).into_iter().find(follows)
        })
    }
}

/// Ways to pair each symbol that only `new` has with one of `old` that has the same example.
fn renamings(new: &[Symbol], old: &[Symbol], examples: &FxHashMap<Symbol, i64>) -> Vec<Renaming> {
    let mut partners: Vec<_> = old.iter().collect();
    // A symbol of both guards, such as a position, most likely equals a weight's size by chance.
    partners.sort_by_key(|symbol| new.contains(symbol));
    let mut found = vec![Renaming::new()];
    for symbol in new.iter().filter(|symbol| !old.contains(symbol)) {
        let example = examples.get(symbol);
        let equals =
            partners.iter().filter(|old| example.is_some() && examples.get(old) == example);
        let longer = found.iter().flat_map(|pairs| {
            let mut equals: Vec<_> = equals.clone().collect();
            equals.sort_by_key(|old| pairs.iter().any(|(_, taken)| taken == **old));
            equals.into_iter().map(|&old| [&pairs[..], &[(symbol.clone(), old.clone())]].concat())
        });
        found = longer.take(MOST_TRIES).collect();
    }
    found
}

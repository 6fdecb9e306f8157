//! Sizes and numbers that a trace from types has no example of.
//!
//! Invariant: a made-up value only chooses what to assume. The assumption is then guarded like any
//! other, so a bad choice refuses a call and never changes an answer.
//!
//! For example, `x[:1]` has `min(n, 1)` rows. That is 1 at every sample, so `y - x[:1]` guards that
//! it is 1, and not that it is the length of `y`.

use anyshape_types::{SymInt, Symbol};
use rustc_hash::FxHashSet;

use super::{Builder, Sizes};
use crate::layout::{Evaluate, PerAxis};
use crate::{FloatId, InputKind, Statement};

/// The values to try for a size, and for an int. They differ in parity and in magnitude.
type Samples = [(i64, i64); 3];

/// Each int is a valid index, and slices with constant ends are not cut short.
const LARGE: Samples = [(10_000, 100), (10_001, 101), (20_000, 200)];
const POSITIVE: Samples = [(1, 1), (2, 2), (10_001, 101)];
/// The values at which strides are worked out. Most reshapes divide this size.
const FOR_STRIDES: (i64, i64) = (840, 2);

fn value_of(symbol: &Symbol, (size, int): (i64, i64)) -> i64 {
    if symbol.is_size() { size } else { int }
}

impl Sizes {
    /// The values of `size` as its unknown symbols vary, together and one at a time, over large
    /// values or over positive ones. There are none if it depends on data.
    pub fn samples(&self, size: &SymInt, are_large: bool) -> Vec<i64> {
        let (size, samples) = (self.simplify(size), if are_large { LARGE } else { POSITIVE });
        let mut values = Vec::new();
        for varied in size.symbols() {
            for (own, others) in samples.into_iter().flat_map(|a| samples.map(|b| (a, b))) {
                let made_up = |x: &Symbol| value_of(x, if *x == varied { own } else { others });
                values.extend(self.value_with(&size, made_up));
            }
        }
        values
    }

    /// The value that a size with no example has unless an array is small, as `min(n, 3)` has 3.
    pub(super) fn usual_value(&self, size: &SymInt) -> Option<i64> {
        if self.value(size).is_some() {
            return None;
        }
        let samples = self.samples(size, true);
        samples.first().copied().filter(|first| samples.iter().all(|value| value == first))
    }

    /// Whether `size` is to be broadcast against `other`, where one of them has no example.
    pub(super) fn is_meant_as_one(&self, size: &SymInt, other: &SymInt) -> bool {
        let is_open =
            self.is_for_calls && self.value(other).is_none() && !self.depends_on_data(other);
        self.usual_value(size).or(self.value(size).filter(|_| is_open)) == Some(1)
    }

    fn value_with(&self, size: &SymInt, made_up: impl Fn(&Symbol) -> i64) -> Option<i64> {
        let value = |x: &Symbol| self.value(&x.clone().into()).or_else(|| Some(made_up(x)));
        if self.depends_on_data(size) { None } else { size.evaluate(&value).ok() }
    }
}

/// The examples of sizes, or if the flag is set, made-up values for those that have none.
pub(super) struct ForStrides<'a>(pub(super) &'a Sizes, pub(super) bool);

impl Evaluate for ForStrides<'_> {
    fn value(&self, size: &SymInt) -> Option<i64> {
        let Self(sizes, may_make_up) = *self;
        if !may_make_up {
            return sizes.value(size);
        }
        sizes.value_with(&sizes.simplify(size), |symbol| value_of(symbol, FOR_STRIDES))
    }

    fn dims(&self, dims: &[SymInt]) -> Option<PerAxis<usize>> {
        // Made-up sizes need not agree, and an empty reshape of a full array has no strides.
        let least = i64::from(self.1);
        dims.iter().map(|dim| self.value(dim).filter(|&n| n >= least)?.try_into().ok()).collect()
    }
}

impl Builder {
    /// Says that the graph is for calls, of which there may be no example. If `is_row_major`, a
    /// question about strides is answered as if each declared input were row-major.
    pub fn declare(&mut self, is_row_major: bool) {
        self.sizes.is_for_calls = true;
        self.assumes_row_major = is_row_major;
    }

    /// Why `sizes` and `floats` have no example: the names of inputs, each with its axis if it is
    /// an array.
    pub fn unknowns(&self, sizes: &[SymInt], floats: &[FloatId]) -> Vec<(&str, Option<usize>)> {
        let lacks = |symbol: &Symbol| self.sizes.value(&symbol.clone().into()).is_none();
        let mut symbols: FxHashSet<Symbol> =
            sizes.iter().flat_map(SymInt::symbols).filter(lacks).collect();
        let mut floats: FxHashSet<FloatId> = floats.iter().copied().collect();
        let mut positions = FxHashSet::default();
        for (index, (statement, _)) in self.graph.prologue.iter().enumerate().rev() {
            match statement {
                Statement::Truncate(float, symbol) if symbols.contains(symbol) => {
                    floats.insert(*float);
                }
                _ if !floats.contains(&FloatId::new(index))
                    || self.float_examples[index].is_some() => {}
                Statement::Input(position) => positions.extend([*position]),
                Statement::FromInt(size) => {
                    symbols.extend(size.symbols().into_iter().filter(lacks))
                }
                Statement::Apply(_, operands) => floats.extend(operands),
                _ => {}
            }
        }
        let mut found = Vec::new();
        for (position, input) in self.graph.inputs.iter().enumerate() {
            match &input.kind {
                InputKind::Array(ty) => {
                    for (axis, dim) in ty.dims().unwrap_or_default().iter().enumerate() {
                        if dim.symbols().iter().filter(|x| symbols.remove(x)).count() > 0 {
                            found.push((&*input.name, Some(axis)));
                        }
                    }
                }
                InputKind::Int(symbol) if symbols.contains(symbol) => {
                    found.push((&*input.name, None));
                }
                InputKind::Float if positions.contains(&position) => {
                    found.push((&*input.name, None));
                }
                _ => {}
            }
        }
        found
    }

    /// Keeps later ints and sizes from taking the name of `size`, or of a part of it.
    pub fn reserve(&mut self, size: &SymInt) {
        self.names.extend(size.symbols().iter().map(Symbol::to_string));
    }
}

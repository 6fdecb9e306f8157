//! The sizes that the names of a contract have taken so far in one call.
//!
//! Invariant: matching only appends, and a later binding of a name hides an earlier one. To try an
//! alternative of a union and take it back is therefore to truncate.
//!
//! For example, matching `"n d"` against `(5, 3)` binds `n` and `d`. A later `"d+1"` is checked at
//! once, and a later `"k+1"` waits until some array binds `k`. A *run* is a name for several axes,
//! as `*batch` is.

use std::fmt::Display;
use std::slice;

use smallvec::SmallVec;

use super::{Entry, Marks, Problem, TypePattern};
use crate::{Algebra, Comparison, IntOp, SymError, Symbol};

/// A number, or a symbolic size. `==` compares the structure.
pub trait Size: Clone + PartialEq + Display + From<i64> {
    /// Applies `op` with Python's meaning.
    fn apply(op: IntOp, a: &Self, b: &Self) -> Result<Self, SymError>;
}

impl Size for i64 {
    fn apply(op: IntOp, a: &Self, b: &Self) -> Result<Self, SymError> {
        op.eval(*a, *b)
    }
}

/// Compares sizes for the matcher.
pub trait SizeOracle {
    /// The sizes that it compares.
    type Size: Size;
    /// Why it gave no answer.
    type Error;

    /// The outcome of a comparison. True means that the contract holds, so an oracle that cannot
    /// know may assume it.
    fn holds(&self, a: &Self::Size, how: Comparison, b: &Self::Size) -> Result<bool, Self::Error>;

    /// The value of an `{argument}`, which is given with its braces.
    fn argument(&self, text: &str) -> Result<Self::Size, Self::Error>;
}

/// The sizes of a name, and where it took them.
#[derive(Clone, Debug)]
pub struct Binding<'p, S> {
    /// The name.
    pub name: &'p Symbol,
    /// Those of the entry that bound it. If that broadcasts, a later one may stretch the sizes.
    pub marks: &'p Marks,
    /// One size, or those of a run.
    pub sizes: SmallVec<[S; 2]>,
    /// The caller's number for the array.
    pub source: usize,
    /// The first axis that the entry covered.
    pub axis: usize,
    /// [`Bindings::leaf`] as it was then.
    leaf: u64,
}

/// An axis whose formula has a name that is not settled yet.
#[derive(Clone, Debug)]
struct Pending<'p, S> {
    entry: Entry<'p>,
    size: S,
    source: usize,
    axis: usize,
}

/// A state to which [`Bindings`] can return.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint(usize, usize);

/// What the arrays of one call have bound.
#[derive(Clone, Debug)]
pub struct Bindings<'p, S> {
    bound: SmallVec<[Binding<'p, S>; 6]>,
    pending: Vec<Pending<'p, S>>,
    /// The caller's number for the leaf of a tree that is being matched. A `?name` is bound anew
    /// for each.
    pub leaf: u64,
}

impl<S> Default for Bindings<'_, S> {
    #[inline]
    fn default() -> Self {
        Self { bound: SmallVec::new(), pending: Vec::new(), leaf: 0 }
    }
}

type Verdict<'p, O> =
    Result<Option<Problem<'p, <O as SizeOracle>::Size>>, <O as SizeOracle>::Error>;

impl<'p, S: Size> Bindings<'p, S> {
    /// The present state.
    #[inline]
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.bound.len(), self.pending.len())
    }

    /// Forgets what has been matched since the checkpoint.
    pub fn restore(&mut self, Checkpoint(bound, pending): Checkpoint) {
        self.bound.truncate(bound);
        self.pending.truncate(pending);
    }

    /// The binding of each name, in the order in which they were made.
    pub fn iter(&self) -> impl Iterator<Item = &Binding<'p, S>> {
        self.bound.iter().filter(|&binding| {
            let newest = self.find(binding.name, binding.marks.is_run);
            newest.is_some_and(|newest| std::ptr::eq(newest, binding))
        })
    }

    /// `n` and `*n` are different names.
    #[inline]
    fn find(&self, name: &Symbol, is_run: bool) -> Option<&Binding<'p, S>> {
        let visible = |bound: &&Binding<'p, S>| !bound.marks.is_per_leaf || bound.leaf == self.leaf;
        let mut bound = self.bound.iter().rev().filter(visible);
        bound.find(|bound| bound.name == name && bound.marks.is_run == is_run)
    }

    /// Matches the sizes of the array numbered `source`, and returns the first problem.
    #[inline]
    pub fn fit<O: SizeOracle<Size = S>>(
        &mut self,
        pattern: &'p TypePattern,
        sizes: &[S],
        source: usize,
        oracle: &O,
    ) -> Verdict<'p, O> {
        let entries = match pattern.spread(sizes.len()) {
            Ok(entries) => entries,
            Err(problem) => return Ok(Some(problem)),
        };
        for (entry, covered) in entries {
            let (axis, sizes) = (covered.start, &sizes[covered]);
            let problem = match entry.name() {
                Some(name) => self.bind(name, entry, sizes, (source, axis), oracle)?,
                None if entry.marks.is_formula => {
                    let pending = Pending { entry, size: sizes[0].clone(), source, axis };
                    self.compare(pending, false, oracle)?
                }
                None => None,
            };
            if problem.is_some() {
                return Ok(problem);
            }
        }
        Ok(None)
    }

    /// Checks the formulas that were met before their names, and returns the first problem with the
    /// number of its array. One with a name that is still unbound goes on waiting.
    #[inline]
    pub fn settle<O: SizeOracle<Size = S>>(
        &mut self,
        oracle: &O,
    ) -> Result<Option<(usize, Problem<'p, S>)>, O::Error> {
        for pending in std::mem::take(&mut self.pending) {
            let source = pending.source;
            if let Some(problem) = self.compare(pending, true, oracle)? {
                return Ok(Some((source, problem)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn bind<O: SizeOracle<Size = S>>(
        &mut self,
        name: &'p Symbol,
        entry: Entry<'p>,
        sizes: &[S],
        (source, axis): (usize, usize),
        oracle: &O,
    ) -> Verdict<'p, O> {
        let (marks, mut merged) = (entry.marks, SmallVec::<[S; 2]>::new());
        if let Some(known) = self.find(name, marks.is_run) {
            // The usual case, in which there is nothing to merge or to ask.
            if !known.marks.broadcasts && *known.sizes == *sizes {
                return Ok(None);
            }
            let (old, new) = ((&*known.sizes, known.marks.broadcasts), (sizes, marks.broadcasts));
            if !merge(old, new, &mut merged, oracle)? {
                let (sizes, wanted) = (sizes.to_vec(), known.sizes.to_vec());
                return Ok(Some(Problem::Sizes { axis, entry, sizes, wanted }));
            }
            if !known.marks.broadcasts || (marks.broadcasts && merged == known.sizes) {
                return Ok(None);
            }
        } else {
            merged.extend(sizes.iter().cloned());
        }
        self.bound.push(Binding { name, marks, sizes: merged, source, axis, leaf: self.leaf });
        Ok(None)
    }

    /// Holds an axis to its formula, or sets it aside. A name that may yet stretch counts as bound
    /// only `at_last`.
    fn compare<O: SizeOracle<Size = S>>(
        &mut self,
        pending: Pending<'p, S>,
        at_last: bool,
        oracle: &O,
    ) -> Verdict<'p, O> {
        let Pending { entry, ref size, axis, .. } = pending;
        let Entry { size: formula, marks } = entry;
        let wanted = match formula.fold(&mut Evaluate { bindings: self, oracle, at_last }) {
            Ok(wanted) => wanted,
            Err(Stop::SizeOracle(error)) => return Err(error),
            Err(Stop::Undefined(why)) => {
                return Ok(Some(Problem::Undefined { size: formula, why }));
            }
            Err(Stop::Unbound) => {
                self.pending.push(pending);
                return Ok(None);
            }
        };
        let (old, new) = (slice::from_ref(&wanted), slice::from_ref(size));
        let fits = merge((old, false), (new, marks.broadcasts), &mut SmallVec::new(), oracle)?;
        Ok((!fits).then(|| Problem::Sizes { axis, entry, sizes: new.into(), wanted: old.into() }))
    }
}

/// Finds the sizes that two lists stand for, each with whether it may be broadcast.
#[inline]
fn merge<O: SizeOracle>(
    a: (&[O::Size], bool),
    b: (&[O::Size], bool),
    merged: &mut SmallVec<[O::Size; 2]>,
    oracle: &O,
) -> Result<bool, O::Error> {
    let ((long, long_stretches), (short, short_stretches)) =
        if a.0.len() >= b.0.len() { (a, b) } else { (b, a) };
    let (lead, rest) = long.split_at(long.len() - short.len());
    if !lead.is_empty() && !short_stretches {
        return Ok(false);
    }
    merged.extend(lead.iter().cloned());
    let (one, equal) = (O::Size::from(1), |a, b| oracle.holds(a, Comparison::Eq, b));
    for (x, y) in rest.iter().zip(short) {
        // A plain 1 is seen first, so that no oracle assumes that the other size is 1 as well.
        let size = if long_stretches && *x == one {
            y
        } else if (short_stretches && *y == one) || equal(x, y)? {
            x
        } else if long_stretches && equal(x, &one)? {
            y
        } else if short_stretches && equal(y, &one)? {
            x
        } else {
            return Ok(false);
        };
        merged.push(size.clone());
    }
    Ok(true)
}

/// Why a formula has no value.
enum Stop<E> {
    Unbound,
    Undefined(SymError),
    SizeOracle(E),
}

struct Evaluate<'a, 'p, O: SizeOracle> {
    bindings: &'a Bindings<'p, O::Size>,
    oracle: &'a O,
    at_last: bool,
}

impl<O: SizeOracle> Algebra for Evaluate<'_, '_, O> {
    type Value = Result<O::Size, Stop<O::Error>>;

    fn constant(&mut self, value: i64) -> Self::Value {
        Ok(value.into())
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        if !symbol.is_size() {
            return self
                .oracle
                .argument(symbol.name().unwrap_or_default())
                .map_err(Stop::SizeOracle);
        }
        let bound = self.bindings.find(symbol, false);
        let settled = bound.filter(|bound| self.at_last || !bound.marks.broadcasts);
        settled.map(|bound| bound.sizes[0].clone()).ok_or(Stop::Unbound)
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        let (a, b) = (a?, b?);
        let divides = matches!(op, IntOp::FloorDiv | IntOp::Mod);
        if divides && !self.oracle.holds(&b, Comparison::Ne, &0.into()).map_err(Stop::SizeOracle)? {
            return Err(Stop::Undefined(SymError::DivisionByZero));
        }
        Size::apply(op, &a, &b).map_err(Stop::Undefined)
    }
}

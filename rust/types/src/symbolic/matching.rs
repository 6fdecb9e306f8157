//! Matching sizes against a pattern of symbolic sizes, as `[5, 11]` matches `[n, 2*n+1]`.

use smallvec::SmallVec;

use super::polynomial::Atom;
use super::{Comparison, Condition, Constraints, SymError, SymInt, Symbol};

/// Whether some values of a pattern's symbols turn it into the given sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// They do.
    Yes,
    /// The size at this position is not what the pattern needs.
    No(usize),
    /// Nothing was seen to be wrong, but the pattern at this position could not be solved.
    Undecided(usize),
}

/// Matches `sizes` against a `pattern` of the same length.
///
/// A symbol takes its value from where it stands alone, or else from an entry of the form
/// `a*n + b` in which everything else is known. Symbols among the sizes are opaque values. What is
/// left unsolved does not fit if it is seen to be impossible, as `[n//2, n//2]` is for `[4, 3]`.
///
/// ```
/// use anyshape_types::{Fit, SymInt, fit};
///
/// let pattern: [SymInt; 2] = ["2*n+1".parse()?, "n".parse()?];
/// assert_eq!(fit(&pattern, &[11.into(), 5.into()]), Fit::Yes);
/// assert_eq!(fit(&pattern, &[12.into(), 5.into()]), Fit::No(0));
/// # Ok::<(), anyshape_types::ParseError>(())
/// ```
pub fn fit(pattern: &[SymInt], sizes: &[SymInt]) -> Fit {
    let mut bindings = Bindings::default();
    let mut open = SmallVec::<[usize; 8]>::new();
    for (position, (wanted, size)) in pattern.iter().zip(sizes).enumerate() {
        let agrees = match wanted.as_symbol() {
            Some(symbol) => bindings.bind(symbol, size),
            None if wanted.as_const().is_some() => wanted == size,
            None => {
                open.push(position);
                true
            }
        };
        if !agrees {
            return Fit::No(position);
        }
    }
    if open.is_empty() || pattern == sizes {
        return Fit::Yes;
    }
    while let Some(&first) = open.first() {
        let solve = |&position: &usize| bindings.solve(&pattern[position], &sizes[position]);
        match open.iter().map(solve).enumerate().find_map(|(i, agrees)| Some((i, agrees?))) {
            Some((index, true)) => drop(open.remove(index)),
            Some((index, false)) => return Fit::No(open[index]),
            None => {
                let impossible = bindings.first_impossible(&open, pattern, sizes);
                return impossible.map_or(Fit::Undecided(first), Fit::No);
            }
        }
    }
    Fit::Yes
}

#[derive(Default)]
struct Bindings<'a>(SmallVec<[(&'a Symbol, SymInt); 8]>);

impl<'a> Bindings<'a> {
    fn get(&self, symbol: &Symbol) -> Option<&SymInt> {
        self.0.iter().find(|(bound, _)| *bound == symbol).map(|(_, value)| value)
    }

    /// Gives the symbol this value, unless it has one. Returns whether it has this one now.
    fn bind(&mut self, symbol: &'a Symbol, value: &SymInt) -> bool {
        match self.get(symbol) {
            Some(earlier) => earlier == value,
            None => {
                self.0.push((symbol, value.clone()));
                true
            }
        }
    }

    /// The first of the `open` positions at which no values of the unbound symbols can give the
    /// sizes.
    #[cold]
    fn first_impossible(
        &self,
        open: &[usize],
        pattern: &[SymInt],
        sizes: &[SymInt],
    ) -> Option<usize> {
        // A symbol among the sizes would be taken for its namesake in the pattern.
        if sizes.iter().any(|size| size.as_const().is_none()) {
            return None;
        }
        let mut constraints = Constraints::default();
        let mut require = |position: usize| {
            let wanted = pattern[position].substitute(&|symbol| self.get(symbol).cloned())?;
            constraints.assume(Condition::new(&wanted, Comparison::Eq, &sizes[position])?)
        };
        open.iter().copied().find(|&at| matches!(require(at), Err(SymError::Contradiction)))
    }

    /// Whether `wanted` can equal `size`; `None` if too few of its symbols have values to say.
    fn solve(&mut self, wanted: &'a SymInt, size: &SymInt) -> Option<bool> {
        let value_of = |symbol: &Symbol| self.get(symbol).cloned();
        let mut unknown = wanted.symbols();
        unknown.retain(|symbol| self.get(symbol).is_none());
        let unknown = match &*unknown {
            [] => return Some(wanted.substitute(&value_of).is_ok_and(|value| value == *size)),
            [unknown] if wanted.occurrences(unknown) == 1 => unknown,
            _ => return None,
        };
        let mut factors = wanted.terms().iter().flat_map(|term| &term.factors);
        let symbol = factors.find_map(|atom| match atom {
            Atom::Symbol(symbol) if symbol == unknown => Some(symbol),
            _ => None,
        })?;
        // It is linear in the unknown, so two points give its slope.
        let at = |x: i64| wanted.substitute(&|symbol| value_of(symbol).or(Some(x.into())));
        let Ok(intercept) = at(0) else { return Some(false) };
        let slope = at(1).ok()?.checked_sub(&intercept).ok()?;
        if slope == SymInt::ZERO {
            return Some(intercept == *size);
        }
        let value = size.checked_sub(&intercept).ok()?.divide_exactly(&slope);
        let allowed = |value: &SymInt| !symbol.is_size() || value.bounds().low >= 0;
        Some(value.filter(allowed).is_some_and(|value| self.bind(symbol, &value)))
    }
}

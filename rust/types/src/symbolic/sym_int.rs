//! The public face of symbolic integers: arithmetic, substitution and bounds.

use super::facts::Facts;
use super::polynomial::{Atom, Repr};
use super::{Bounds, IntOp, SymError, Symbol};

/// An integer expression over [`Symbol`]s, such as `2*batch+1`.
///
/// It is always in normal form, so `==` and hashing are structural and cheap. Unequal expressions
/// may still agree at run time: ask [`Constraints::prove`](super::Constraints::prove). A constant
/// is held inline, and anything else is shared, so cloning never allocates.
///
/// ```
/// use anyshape_types::{SymInt, Symbol};
///
/// let n = SymInt::from(Symbol::named("n"));
/// let odd = n.checked_mul(&2.into())?.checked_add(&SymInt::ONE)?;
/// assert_eq!(odd.to_string(), "2*n+1");
/// assert_eq!(odd.floor_div(&2.into())?, n);
/// assert_eq!(odd.evaluate(&|_| Some(4))?, 9);
/// # Ok::<(), anyshape_types::SymError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymInt(pub(super) Repr);

impl From<i64> for SymInt {
    #[inline]
    fn from(value: i64) -> Self {
        Self(Repr::Const(value))
    }
}

impl SymInt {
    /// The constant 0.
    pub const ZERO: Self = Self(Repr::Const(0));
    /// The constant 1.
    pub const ONE: Self = Self(Repr::Const(1));
    /// The most symbols, divisions and maxima that an expression may hold, counting repeats.
    pub const MAX_SIZE: usize = 1024;
    /// The deepest that divisions and maxima may nest.
    pub const MAX_DEPTH: usize = 16;

    /// Its value, if it is a constant.
    #[inline]
    pub fn as_const(&self) -> Option<i64> {
        match self.0 {
            Repr::Const(value) => Some(value),
            Repr::Sum(_) => None,
        }
    }

    /// Its symbol, if it is nothing else.
    #[inline]
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match (self.terms(), self.constant()) {
            ([term], 0) if term.coefficient == 1 => match term.lone_atom()? {
                Atom::Symbol(symbol) => Some(symbol),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether it is a sum of multiples of symbols and a constant.
    pub fn is_linear(&self) -> bool {
        self.terms().iter().all(|term| matches!(term.lone_atom(), Some(Atom::Symbol(_))))
    }

    /// The symbols in it, sorted, once each.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        self.visit_symbols(&mut |symbol| symbols.push(symbol.clone()));
        symbols.sort_unstable();
        symbols.dedup();
        symbols
    }

    pub(super) fn occurrences(&self, wanted: &Symbol) -> usize {
        let mut count = 0;
        self.visit_symbols(&mut |symbol| count += usize::from(symbol == wanted));
        count
    }

    fn visit_symbols(&self, visit: &mut dyn FnMut(&Symbol)) {
        for atom in self.terms().iter().flat_map(|term| &term.factors) {
            match atom {
                Atom::Symbol(symbol) => visit(symbol),
                _ => atom.operands().iter().for_each(|operand| operand.visit_symbols(visit)),
            }
        }
    }

    /// Applies `op` and normalises the result.
    #[inline]
    pub fn apply(op: IntOp, a: &Self, b: &Self) -> Result<Self, SymError> {
        match (&a.0, &b.0) {
            (Repr::Const(a), Repr::Const(b)) => op.eval(*a, *b).map(Self::from),
            _ => Self::apply_symbolic(op, a, b),
        }
    }

    fn apply_symbolic(op: IntOp, a: &Self, b: &Self) -> Result<Self, SymError> {
        match (op, a.as_const(), b.as_const()) {
            (IntOp::Add | IntOp::Sub, _, Some(0)) | (IntOp::Mul | IntOp::FloorDiv, _, Some(1)) => {
                Ok(a.clone())
            }
            (IntOp::Add, Some(0), _) | (IntOp::Mul, Some(1), _) => Ok(b.clone()),
            (IntOp::Add, ..) => a.add_scaled(1, b),
            (IntOp::Sub, ..) => a.add_scaled(-1, b),
            (IntOp::Mul, ..) => a.product(b),
            (IntOp::FloorDiv, ..) => Facts::NONE.floor_div(a, b),
            (IntOp::Mod, ..) => Facts::NONE.floor_mod(a, b),
            (IntOp::Min, ..) => Facts::NONE.minimum(a, b),
            (IntOp::Max, ..) => Facts::NONE.maximum(&[a.clone(), b.clone()]),
        }
    }

    /// `self + other`
    #[inline]
    pub fn checked_add(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::Add, self, other)
    }

    /// `self - other`
    #[inline]
    pub fn checked_sub(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::Sub, self, other)
    }

    /// `self * other`
    #[inline]
    pub fn checked_mul(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::Mul, self, other)
    }

    /// `-self`
    #[inline]
    pub fn checked_neg(&self) -> Result<Self, SymError> {
        Self::ZERO.checked_sub(self)
    }

    /// Python's `self // other`. A symbolic divisor is taken not to be zero, so `a*b // b` is `a`.
    #[inline]
    pub fn floor_div(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::FloorDiv, self, other)
    }

    /// Python's `self % other`. A symbolic divisor is taken not to be zero, so `a*b % b` is 0.
    #[inline]
    pub fn floor_mod(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::Mod, self, other)
    }

    /// The lesser of the two values. (`Ord::min` compares the structure instead.)
    #[inline]
    pub fn minimum(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::Min, self, other)
    }

    /// The greater of the two values. (`Ord::max` compares the structure instead.)
    #[inline]
    pub fn maximum(&self, other: &Self) -> Result<Self, SymError> {
        Self::apply(IntOp::Max, self, other)
    }

    /// An interval that holds its every value. It need not be the tightest.
    pub fn bounds(&self) -> Bounds {
        Facts::NONE.bounds(self)
    }

    /// Replaces, all at once, each symbol for which `value_of` has an answer.
    ///
    /// The normal form relies on a size not being negative, so neither may its replacement be.
    pub fn substitute(
        &self,
        value_of: &impl Fn(&Symbol) -> Option<Self>,
    ) -> Result<Self, SymError> {
        Facts::NONE.rewrite(self, value_of)
    }
}

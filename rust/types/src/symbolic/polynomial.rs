//! The representation of a [`SymInt`]: a polynomial over atoms.
//!
//! Invariant: terms are sorted, like terms are merged and none is zero. Sums and products therefore
//! compare equal however they were bracketed or ordered. `division` and `extremum` own the normal
//! form of the atoms that they make.
//!
//! For example, `2*n*(m//2) + n + 3` has the constant 3 and two terms. The first is 2 times the
//! atoms `n` and `m//2`, and the second is 1 times the atom `n`.

use std::cmp::Ordering;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{IntOp, SymError, SymInt, Symbol};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Repr {
    Const(i64),
    Sum(Arc<Sum>),
}

/// At least one term, and a constant.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Sum {
    terms: Vec<Term>,
    constant: i64,
    size: usize,
    depth: usize,
}

/// A coefficient times a sorted product of atoms.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term {
    pub factors: SmallVec<[Atom; 1]>,
    pub coefficient: i64,
}

/// What addition and multiplication cannot see into.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Symbol(Symbol),
    FloorDiv([SymInt; 2]),
    Mod([SymInt; 2]),
    Max(Arc<[SymInt]>),
}

impl Atom {
    pub fn operands(&self) -> &[SymInt] {
        match self {
            Self::Symbol(_) => &[],
            Self::FloorDiv(operands) | Self::Mod(operands) => operands,
            Self::Max(operands) => operands,
        }
    }

    pub fn into_expr(self) -> Result<SymInt, SymError> {
        SymInt::from_terms(vec![self.into()], 0)
    }
}

impl From<Atom> for Term {
    fn from(atom: Atom) -> Self {
        Self { factors: smallvec![atom], coefficient: 1 }
    }
}

impl Term {
    /// Its factor, if it has only one.
    pub fn lone_atom(&self) -> Option<&Atom> {
        match &*self.factors {
            [atom] => Some(atom),
            _ => None,
        }
    }

    pub fn with_coefficient(&self, coefficient: i64) -> Self {
        Self { factors: self.factors.clone(), coefficient }
    }

    /// Highest degree first. Multiplying both sides by a term keeps this order.
    fn order(&self, other: &Self) -> Ordering {
        other.factors.len().cmp(&self.factors.len()).then_with(|| self.factors.cmp(&other.factors))
    }

    fn times(&self, other: &Self) -> Result<Self, SymError> {
        let mut product = self.with_coefficient(mul(self.coefficient, other.coefficient)?);
        product.factors.extend(other.factors.iter().cloned());
        product.factors.sort_unstable();
        Ok(product)
    }
}

impl From<Symbol> for SymInt {
    fn from(symbol: Symbol) -> Self {
        let terms = vec![Atom::Symbol(symbol).into()];
        Self(Repr::Sum(Arc::new(Sum { terms, constant: 0, size: 1, depth: 1 })))
    }
}

impl SymInt {
    /// Normalises a sum. A term with no factors adds to the constant.
    pub(super) fn from_terms(mut terms: Vec<Term>, mut constant: i64) -> Result<Self, SymError> {
        terms.sort_by(Term::order);
        while let Some(term) = terms.pop_if(|term| term.factors.is_empty()) {
            constant = add(constant, term.coefficient)?;
        }
        for next in 1..terms.len() {
            if terms[next - 1].factors == terms[next].factors {
                let earlier = std::mem::take(&mut terms[next - 1].coefficient);
                terms[next].coefficient = add(earlier, terms[next].coefficient)?;
            }
        }
        terms.retain(|term| term.coefficient != 0);
        if terms.is_empty() {
            return Ok(constant.into());
        }
        let (mut size, mut depth) = (0, 1);
        for atom in terms.iter().flat_map(|term| &term.factors) {
            size += 1;
            for operand in atom.operands() {
                size += operand.size();
                depth = depth.max(operand.depth() + 1);
            }
        }
        // Keeping `i64::MIN` out lets a coefficient be negated freely.
        if terms.iter().any(|term| term.coefficient == i64::MIN) {
            return Err(SymError::Overflow);
        }
        if size > Self::MAX_SIZE || depth > Self::MAX_DEPTH {
            return Err(SymError::TooComplex);
        }
        Ok(Self(Repr::Sum(Arc::new(Sum { terms, constant, size, depth }))))
    }

    pub(super) fn terms(&self) -> &[Term] {
        match &self.0 {
            Repr::Const(_) => &[],
            Repr::Sum(sum) => &sum.terms,
        }
    }

    pub(super) fn constant(&self) -> i64 {
        match &self.0 {
            Repr::Const(value) => *value,
            Repr::Sum(sum) => sum.constant,
        }
    }

    /// The number of atoms when written out, at any depth.
    pub fn size(&self) -> usize {
        match &self.0 {
            Repr::Const(_) => 0,
            Repr::Sum(sum) => sum.size,
        }
    }

    fn depth(&self) -> usize {
        match &self.0 {
            Repr::Const(_) => 0,
            Repr::Sum(sum) => sum.depth,
        }
    }

    /// The coefficient of the first term, or the constant if there is none.
    pub(super) fn leading_coefficient(&self) -> i64 {
        self.terms().first().map_or(self.constant(), |term| term.coefficient)
    }

    /// The greatest common divisor of the coefficients, the constant aside; 0 if there are none.
    pub(super) fn content(&self) -> i64 {
        self.terms().iter().fold(0, |divisor, term| gcd(divisor, term.coefficient))
    }

    /// Replaces each coefficient, and the constant.
    pub(super) fn map_coefficients(
        &self,
        map: impl Fn(i64) -> i64,
        constant: i64,
    ) -> Result<Self, SymError> {
        let terms = self.terms().iter().map(|term| term.with_coefficient(map(term.coefficient)));
        Self::from_terms(terms.collect(), constant)
    }

    /// `self` less its term at `position`.
    pub(super) fn without_term(&self, position: usize) -> Result<Self, SymError> {
        let mut terms = self.terms().to_vec();
        terms.remove(position);
        Self::from_terms(terms, self.constant())
    }

    /// `self + scale * other`.
    pub(super) fn add_scaled(&self, scale: i64, other: &Self) -> Result<Self, SymError> {
        let mut terms = Vec::with_capacity(self.terms().len() + other.terms().len());
        terms.extend_from_slice(self.terms());
        for term in other.terms() {
            terms.push(term.with_coefficient(mul(scale, term.coefficient)?));
        }
        let constant =
            i128::from(self.constant()) + i128::from(scale) * i128::from(other.constant());
        Self::from_terms(terms, constant.try_into().map_err(|_| SymError::Overflow)?)
    }

    pub(super) fn scaled(&self, scale: i64) -> Result<Self, SymError> {
        Self::ZERO.add_scaled(scale, self)
    }

    pub(super) fn offset(&self, by: i64) -> Result<Self, SymError> {
        self.add_scaled(by, &Self::ONE)
    }

    pub(super) fn product(&self, other: &Self) -> Result<Self, SymError> {
        if self.terms().len() * other.size() + self.size() * other.terms().len()
            > 8 * Self::MAX_SIZE
        {
            return Err(SymError::TooComplex);
        }
        let mut terms = Vec::new();
        for left in self.terms() {
            for right in other.terms() {
                terms.push(left.times(right)?);
            }
        }
        for (side, scale) in [(self, other.constant()), (other, self.constant())] {
            for term in side.terms() {
                terms.push(term.with_coefficient(mul(scale, term.coefficient)?));
            }
        }
        Self::from_terms(terms, mul(self.constant(), other.constant())?)
    }

    /// Replaces each outermost atom for which `replace` has an answer; `None` if it has none.
    pub(super) fn replace_atoms(
        &self,
        replace: &dyn Fn(&Atom) -> Result<Option<Self>, SymError>,
    ) -> Result<Option<Self>, SymError> {
        let mut sum: Option<(Vec<Term>, i64)> = None;
        for (position, term) in self.terms().iter().enumerate() {
            let mut kept = Term { factors: SmallVec::new(), coefficient: term.coefficient };
            let mut product = Self::ONE;
            for atom in &term.factors {
                match replace(atom)? {
                    Some(value) => product = product.checked_mul(&value)?,
                    None => kept.factors.push(atom.clone()),
                }
            }
            if sum.is_none() && kept.factors.len() == term.factors.len() {
                continue;
            }
            let (terms, constant) =
                sum.get_or_insert_with(|| (self.terms()[..position].to_vec(), self.constant()));
            let product = product.checked_mul(&Self::from_terms(vec![kept], 0)?)?;
            terms.extend_from_slice(product.terms());
            *constant = add(*constant, product.constant())?;
            if terms.len() > 8 * Self::MAX_SIZE {
                return Err(SymError::TooComplex);
            }
        }
        sum.map(|(terms, constant)| Self::from_terms(terms, constant)).transpose()
    }
}

/// The greatest common divisor of two numbers, of which `a` is positive or neither is `i64::MIN`.
pub(super) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a.wrapping_rem(b)) }
}

fn add(a: i64, b: i64) -> Result<i64, SymError> {
    IntOp::Add.eval(a, b)
}

fn mul(a: i64, b: i64) -> Result<i64, SymError> {
    IntOp::Mul.eval(a, b)
}

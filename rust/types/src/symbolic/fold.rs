//! Reading a [`SymInt`] as a tree of [`IntOp`]s: how it is evaluated, compiled and printed.

use std::fmt;

use super::polynomial::{Atom, Term};
use super::{IntOp, SymError, SymInt, Symbol};

/// A meaning for each part of an expression. See [`SymInt::fold`].
pub trait Algebra {
    /// What an expression becomes.
    type Value;

    /// The meaning of a number.
    fn constant(&mut self, value: i64) -> Self::Value;
    /// The meaning of a symbol.
    fn symbol(&mut self, symbol: &Symbol) -> Self::Value;
    /// The meaning of an operation, given those of its operands.
    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value;
}

impl SymInt {
    /// Builds a value from the leaves up, left operands first, following the printed form.
    pub fn fold<A: Algebra>(&self, algebra: &mut A) -> A::Value {
        if let Some((op, cases)) = self.as_plain_extremum() {
            return fold_operands(op, &cases, algebra);
        }
        // Start from something positive, to write `3-n` rather than `-n+3`.
        let constant = self.constant();
        let constant_first = constant > 0 && self.terms().iter().all(|term| term.coefficient < 0);
        let mut sum = constant_first.then(|| algebra.constant(constant));
        let with_sign = |sign| self.terms().iter().filter(move |t| t.coefficient.signum() == sign);
        for term in with_sign(1).chain(with_sign(-1)) {
            let scale = if sum.is_some() { term.coefficient.abs() } else { term.coefficient };
            let op = if term.coefficient < 0 { IntOp::Sub } else { IntOp::Add };
            let product = fold_term(term, scale, algebra);
            sum = Some(combine(sum, op, product, algebra));
        }
        let (op, constant) = match sum {
            Some(sum) if constant_first || constant == 0 => return sum,
            Some(_) if constant < 0 && constant != i64::MIN => (IntOp::Sub, -constant),
            _ => (IntOp::Add, constant),
        };
        let constant = algebra.constant(constant);
        combine(sum, op, constant, algebra)
    }

    /// Undoes the normal form of a lone extremum where that is no longer: `n-max(n-3, 0)` is
    /// better read as `min(n, 3)`.
    fn as_plain_extremum(&self) -> Option<(IntOp, Vec<Self>)> {
        let extremum = self.extremum().filter(|_| self.maxima().count() == 1)?;
        let mut cases = extremum.cases().ok()?;
        cases.sort_unstable();
        let op = if extremum.scale > 0 { IntOp::Max } else { IntOp::Min };
        (cases.iter().map(Self::size).sum::<usize>() < self.size()).then_some((op, cases))
    }

    /// Its value, given those of its symbols. A size must not be given a negative one.
    pub fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Result<i64, SymError> {
        match self.as_const() {
            Some(value) => Ok(value),
            None => self.fold(&mut Evaluate(value_of)),
        }
    }
}

fn combine<A: Algebra>(a: Option<A::Value>, op: IntOp, b: A::Value, algebra: &mut A) -> A::Value {
    match a {
        Some(a) => algebra.binary(op, a, b),
        None => b,
    }
}

fn fold_term<A: Algebra>(term: &Term, scale: i64, algebra: &mut A) -> A::Value {
    let mut product = (scale != 1).then(|| algebra.constant(scale));
    for atom in &term.factors {
        let factor = match atom {
            Atom::Symbol(symbol) => algebra.symbol(symbol),
            Atom::FloorDiv(operands) => fold_all(IntOp::FloorDiv, operands.iter(), algebra),
            Atom::Mod(operands) => fold_all(IntOp::Mod, operands.iter(), algebra),
            Atom::Max(operands) => fold_operands(IntOp::Max, operands, algebra),
        };
        product = Some(combine(product, IntOp::Mul, factor, algebra));
    }
    product.expect("a term has a factor")
}

/// Folds the sorted operands of an extremum, the constant last.
fn fold_operands<A: Algebra>(op: IntOp, operands: &[SymInt], algebra: &mut A) -> A::Value {
    let (constants, others) = operands.split_at(operands.partition_point(|x| x.size() == 0));
    fold_all(op, others.iter().chain(constants), algebra)
}

fn fold_all<'a, A: Algebra>(
    op: IntOp,
    operands: impl Iterator<Item = &'a SymInt>,
    algebra: &mut A,
) -> A::Value {
    let mut result = None;
    for operand in operands {
        let value = operand.fold(algebra);
        result = Some(combine(result, op, value, algebra));
    }
    result.expect("an atom has operands")
}

struct Evaluate<'a>(&'a dyn Fn(&Symbol) -> Option<i64>);

impl Algebra for Evaluate<'_> {
    type Value = Result<i64, SymError>;

    fn constant(&mut self, value: i64) -> Self::Value {
        Ok(value)
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        self.0(symbol).ok_or_else(|| SymError::Unbound(symbol.clone()))
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        op.eval(a?, b?)
    }
}

/// Writes Python: each value is some text and the outermost operation in it.
struct Print;

impl Algebra for Print {
    type Value = (String, Option<IntOp>);

    fn constant(&mut self, value: i64) -> Self::Value {
        (value.to_string(), None)
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        (symbol.to_string(), None)
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        use IntOp::{Add, FloorDiv, Max, Min, Mod, Mul, Sub};
        let factor = |(text, outermost): Self::Value| match outermost {
            None | Some(Min | Max) => text,
            Some(Mul) if op == Mul => text,
            Some(_) => format!("({text})"),
        };
        let text = match op {
            Add => a.0 + "+" + &b.0,
            Sub => a.0 + "-" + &b.0,
            Mul if a.0 == "-1" => format!("-{}", factor(b)),
            Mul => factor(a) + "*" + &factor(b),
            FloorDiv => factor(a) + "//" + &factor(b),
            Mod => factor(a) + "%" + &factor(b),
            Min | Max if a.1 == Some(op) => format!("{}, {})", &a.0[..a.0.len() - 1], b.0),
            Min => format!("min({}, {})", a.0, b.0),
            Max => format!("max({}, {})", a.0, b.0),
        };
        (text, Some(op))
    }
}

impl fmt::Display for SymInt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fold(&mut Print).0)
    }
}

impl fmt::Debug for SymInt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

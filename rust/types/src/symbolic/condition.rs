//! Comparisons of symbolic integers.
//!
//! Invariant: a condition compares an expression with zero by `==`, `!=`, `<=` or `>=`. The
//! coefficients have no common factor and the first is positive, so `2*n > 4` and `3 <= n` are
//! equal. A condition with no symbol is `0 == 0` or `0 != 0`.

use std::fmt;

use super::{IntOp, SymError, SymInt, Symbol};

/// One of the six comparison operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Comparison {
    /// Every comparison. None has a sign that starts with that of an earlier one.
    pub const ALL: [Self; 6] = [Self::Eq, Self::Ne, Self::Le, Self::Ge, Self::Lt, Self::Gt];

    /// Compares two values.
    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
        }
    }

    /// The operator as it is written.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }

    /// Its name in Python's `operator`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Eq => "eq",
            Self::Ne => "ne",
            Self::Lt => "lt",
            Self::Le => "le",
            Self::Gt => "gt",
            Self::Ge => "ge",
        }
    }

    /// The comparison that holds of two integers just when this one does not.
    fn opposite(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.sign())
    }
}

/// A statement about symbols, such as `n >= 3`, in normal form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    expr: SymInt,
    comparison: Comparison,
}

impl Condition {
    /// The condition `a <comparison> b`.
    pub fn new(a: &SymInt, comparison: Comparison, b: &SymInt) -> Result<Self, SymError> {
        if let (Some(a), Some(b)) = (a.as_const(), b.as_const()) {
            return Ok(Self::constant(comparison.holds(a, b)));
        }
        let gap = a.checked_sub(b)?;
        if let Some(gap) = gap.as_const() {
            return Ok(Self::constant(comparison.holds(gap, 0)));
        }
        let (gap, comparison) = match comparison {
            Comparison::Lt => (gap.offset(1)?, Comparison::Le),
            Comparison::Gt => (gap.offset(-1)?, Comparison::Ge),
            _ => (gap, comparison),
        };
        let scale = gap.content() * gap.leading_coefficient().signum();
        if scale == 1 {
            return Ok(Self { expr: gap, comparison });
        }
        let comparison = match comparison {
            Comparison::Le if scale < 0 => Comparison::Ge,
            Comparison::Ge if scale < 0 => Comparison::Le,
            same => same,
        };
        let quotient = IntOp::FloorDiv.eval(gap.constant(), scale)?;
        let constant = match comparison {
            _ if gap.constant() % scale == 0 => quotient,
            Comparison::Ge => quotient,
            Comparison::Le => quotient + 1,
            _ => return Ok(Self::constant(comparison == Comparison::Ne)),
        };
        Ok(Self { expr: gap.map_coefficients(|c| c / scale, constant)?, comparison })
    }

    fn constant(truth: bool) -> Self {
        Self { expr: SymInt::ZERO, comparison: if truth { Comparison::Eq } else { Comparison::Ne } }
    }

    /// The condition that holds just when this one does not.
    pub fn negated(&self) -> Result<Self, SymError> {
        Self::new(&self.expr, self.comparison.opposite(), &SymInt::ZERO)
    }

    /// Replaces symbols, as [`SymInt::substitute`] does.
    pub fn substitute(
        &self,
        value_of: &impl Fn(&Symbol) -> Option<SymInt>,
    ) -> Result<Self, SymError> {
        Self::new(&self.expr.substitute(value_of)?, self.comparison, &SymInt::ZERO)
    }

    /// What is compared with zero.
    pub fn expr(&self) -> &SymInt {
        &self.expr
    }

    /// How [`expr`](Self::expr) compares with zero.
    pub fn comparison(&self) -> Comparison {
        self.comparison
    }

    /// Whether it holds for these values of its symbols.
    pub fn evaluate(&self, value_of: &impl Fn(&Symbol) -> Option<i64>) -> Result<bool, SymError> {
        Ok(self.comparison.holds(self.expr.evaluate(value_of)?, 0))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = self.expr.map_coefficients(|c| c.max(0), 0).and_then(|added| {
            let subtracted = added.checked_sub(&self.expr)?;
            Ok((added, subtracted))
        });
        let (left, right) = sides.unwrap_or_else(|_| (self.expr.clone(), SymInt::ZERO));
        write!(f, "{left} {} {right}", self.comparison)
    }
}

//! The operations of symbolic integers, on plain numbers, and how they fail.

use super::{SymInt, Symbol};

/// Why symbolic arithmetic gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SymError {
    /// A coefficient or a value does not fit in an `i64`.
    #[error("integer overflow: the result does not fit in 64 bits")]
    Overflow,
    /// A divisor is zero.
    #[error("integer division or modulo by zero")]
    DivisionByZero,
    /// The result would pass [`SymInt::MAX_SIZE`] or [`SymInt::MAX_DEPTH`].
    #[error(
        "the expression is too complex: the limits are {} parts and {} levels",
        SymInt::MAX_SIZE,
        SymInt::MAX_DEPTH
    )]
    TooComplex,
    /// A symbol was given no value.
    #[error("the symbol `{0}` has no value")]
    Unbound(Symbol),
    /// An assumption cannot hold together with the earlier ones.
    #[error("the assumptions contradict each other")]
    Contradiction,
}

/// A binary operation on integers, with Python's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOp {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a // b`, rounded down.
    FloorDiv,
    /// `a % b`, with the sign of `b`.
    Mod,
    /// `min(a, b)`
    Min,
    /// `max(a, b)`
    Max,
}

impl IntOp {
    /// Applies the operation to two numbers.
    #[inline]
    pub fn eval(self, a: i64, b: i64) -> Result<i64, SymError> {
        // Rust rounds towards zero, which is one too high if the remainder opposes the divisor.
        let rounded_up = |remainder: i64| remainder != 0 && (remainder < 0) != (b < 0);
        let value = match self {
            Self::Add => a.checked_add(b),
            Self::Sub => a.checked_sub(b),
            Self::Mul => a.checked_mul(b),
            Self::FloorDiv | Self::Mod if b == 0 => return Err(SymError::DivisionByZero),
            Self::FloorDiv => a.checked_div(b).map(|q| q - i64::from(rounded_up(a % b))),
            Self::Mod => {
                let remainder = a.wrapping_rem(b);
                Some(if rounded_up(remainder) { remainder + b } else { remainder })
            }
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
        };
        match value {
            Some(value) => Ok(value),
            None => Err(SymError::Overflow),
        }
    }
}

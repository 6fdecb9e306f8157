//! Symbolic integers, and reasoning about them.
//!
//! Expressions mean what they would in Python: integers are unbounded and division rounds down.
//! A coefficient or a value that does not fit in an `i64` is an error, never a wrapped number.
//! Every rule keeps an expression's value wherever none of its divisors is zero.
//!
//! This module knows nothing of dtypes, graphs or Python.

mod bounds;
mod condition;
mod constraints;
mod division;
mod estimate;
mod extremum;
mod facts;
mod fold;
mod int_op;
mod matching;
mod polynomial;
mod solve;
mod sym_int;
mod symbol;

pub use bounds::Bounds;
pub use condition::{Comparison, Condition};
pub use constraints::Constraints;
pub use fold::Algebra;
pub use int_op::{IntOp, SymError};
pub use matching::{Fit, fit};
pub use solve::{Solution, Values, solve};
pub use sym_int::SymInt;
pub use symbol::Symbol;

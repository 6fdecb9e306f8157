//! Operations on small arrays inside loops. The program has worked out each operand's address and
//! strides, so there is nothing to schedule.

mod chain;
mod direct;
mod linalg;
mod sums;

pub use chain::Chain;
pub use direct::{ARENA_BYTES, Direct};
pub use linalg::MatrixFunction;
pub use sums::{MOST_IN_ORDER, Summing};

//! Reverse-mode differentiation, as a transform of the graph that is being built.
//!
//! A [`Tape`] marks off the nodes of one call of a function, and its parameters. A [`Backward`]
//! sweep visits those nodes from last to first, and appends ordinary nodes that compute the
//! cotangents. So a gradient can be differentiated again, and it fuses with the code around it.
//!
//! The sweep treats the graph as pure, and reads versions that a write has since replaced.
//! [`settle`] makes those reads legal once the graph is finished.

mod adjoint;
mod backward;
mod elementwise;
mod emit;
mod expr;
mod ops;
mod postpone;
mod preserve;
mod products;
mod reductions;
mod sums;
mod tape;
mod windows;

pub use adjoint::Gaps;
pub use backward::Backward;
pub use tape::Tape;
pub(crate) use tape::Tapes;

use crate::{BuildError, Graph, Origin};

type Result<T> = std::result::Result<T, GradError>;

/// Makes a finished graph that has backward passes valid, and orders it to fuse well.
pub(crate) fn settle(graph: Graph) -> crate::error::Result<Graph> {
    preserve::preserve(graph).map(postpone::postpone)
}

/// Why a function has no gradient.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GradError {
    /// This line of it cannot be differentiated.
    #[error("{0}")]
    At(Obstacle, Origin),
    /// A node of the backward pass could not be added.
    #[error(transparent)]
    Build(#[from] BuildError),
}

/// What a differentiated function cannot do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// The result depends on a parameter through an operand that this function has no rule for.
    #[error("`{0}` has no derivative{which}", which = .1.map_or(String::new(), |n| format!(" in its argument {n}")))]
    NoDerivative(&'static str, Option<usize>),
    /// The result depends on a parameter through a complex value.
    #[error("a complex value depends on a parameter, and only real ones have derivatives")]
    Complex,
    /// It writes to an argument, or to an array that it captures.
    #[error("it writes to an array that it did not make")]
    Write,
    /// A float that depends on a parameter was given to code that the trace does not see.
    #[error("a float that depends on a parameter is given to a function with no derivative")]
    Escape,
}

impl Obstacle {
    /// What the user can do about it, if anything is likely to be right.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Write => "write to a `.copy()` of it",
            Self::Escape => "use the function of that name in NumPy or `scipy.special`",
            Self::NoDerivative(..) | Self::Complex => "",
        }
    }
}

//! Differentiation, as a transform of the graph that is being built.
//!
//! In forward mode the host asks for the [`tangent`] of each node as it replays a function.
//!
//! In reverse mode a [`Tape`] marks off the nodes of one call of a function, and its parameters.
//! A [`Backward`] sweep visits those nodes from last to first, and appends ordinary nodes that
//! compute the cotangents. So a gradient can be differentiated again, and it fuses with the code
//! around it.
//!
//! The sweep treats the graph as pure, and reads versions that a write has since replaced.
//! [`settle`] makes those reads legal once the graph is finished.

mod adjoint;
mod backward;
mod complex;
mod composites;
mod elementwise;
mod emit;
mod expr;
mod fixed;
mod indexing;
mod ops;
mod overflow;
mod postpone;
mod preserve;
mod products;
mod reductions;
mod refine;
mod series;
mod shares;
mod sums;
mod tangent;
mod tape;
mod windows;

pub use adjoint::Gaps;
pub use backward::Backward;
pub use tangent::{filled_like, tangent};
pub use tape::Tape;
pub(crate) use tape::Tapes;

use crate::{BuildError, FloatOp, Graph, Origin, Ufunc};

type Result<T> = std::result::Result<T, GradError>;

/// Makes a finished graph that has backward passes valid, and orders it to fuse well.
pub(crate) fn settle(graph: Graph) -> crate::error::Result<Graph> {
    let graph = preserve::preserve(graph)?;
    Ok(if graph.has_control_flow() { graph } else { postpone::postpone(graph) })
}

/// The ufunc that computes what Python's `op` does.
pub(crate) fn ufunc_of(op: FloatOp) -> Option<Ufunc> {
    let name = op.name().strip_prefix('a').filter(|name| name.ends_with('h'));
    name.map_or(elementwise::ufunc_of(op), |name| Ufunc::from_name(&format!("arc{name}")))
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
    /// The same for a function that has a rule for real values alone.
    #[error("`{0}` has no derivative for complex values")]
    Complex(&'static str),
    /// It writes to an argument, or to an array that it captures.
    #[error("it writes to an array that it did not make")]
    Write,
    /// A float that depends on a parameter was given to code that the trace does not see.
    #[error("a float that depends on a parameter is given to a function with no derivative")]
    Escape,
    /// A rule has made a cotangent that does not have the sizes of its value.
    #[error("a derivative's rule gives the sizes [{found}] to a value of sizes [{wanted}]")]
    Sizes {
        /// Those of the cotangent.
        found: String,
        /// Those of the value.
        wanted: String,
    },
}

impl Obstacle {
    /// What the user can do about it, if anything is likely to be right.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Write => "write to a `.copy()` of it",
            Self::Escape => "use the function of that name in NumPy or `scipy.special`",
            Self::NoDerivative(..) | Self::Complex(_) | Self::Sizes { .. } => "",
        }
    }
}

//! Why a node could not be added to a graph.

use anyshape_types::SymError;

use crate::TraceStateError;

/// Why a node could not be added to a graph.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// NumPy or Python would raise an exception here.
    #[error("{0}")]
    Rejected(String),
    /// The operation is valid, but no graph can stand for it.
    #[error("{0}")]
    Untraceable(String),
    /// Arithmetic on sizes left the range that we compute in.
    #[error(transparent)]
    Arithmetic(#[from] SymError),
    /// The sizes that were listed are not those that were read.
    #[error(transparent)]
    Sizes(#[from] TraceStateError),
}

pub(crate) type Result<T> = std::result::Result<T, BuildError>;

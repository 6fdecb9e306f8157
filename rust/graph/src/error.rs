//! Why a node could not be added to a graph.

use anyshape_types::SymError;

use crate::{Builder, TraceStateError};

/// Why a node could not be added to a graph.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// NumPy or Python would raise an exception here.
    #[error("{0}")]
    Rejected(String),
    /// The operation is valid, but no graph can stand for it.
    #[error("{0}")]
    Untraceable(String),
    /// A size is needed that only a host call will know.
    #[error("it needs a size that depends on the contents of an array")]
    DependsOnData,
    /// The graph has as many nodes, or statements, as it may.
    #[error("the trace is past the limit of {} nodes", Builder::NODE_LIMIT)]
    TooLong,
    /// Arithmetic on sizes left the range that we compute in.
    #[error(transparent)]
    Arithmetic(#[from] SymError),
    /// The sizes that were listed are not those that were read.
    #[error(transparent)]
    Sizes(#[from] TraceStateError),
}

pub(crate) type Result<T> = std::result::Result<T, BuildError>;

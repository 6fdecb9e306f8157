//! What can go wrong, in the user's terms.

use anyshape_file::FileError;
use anyshape_graph::Origin;
use anyshape_runtime::RunError;

/// Why a model could not be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is no saved graph that this release can read.
    #[error("the file {0}")]
    File(#[from] FileError),
    /// The graph has operations that only NumPy or Python can do. These are all of them.
    #[error("the graph needs NumPy for {}", .0.join(", and for "))]
    NeedsNumPy(Vec<String>),
    /// The graph is not right for these inputs, or an output is of another type.
    #[error("{0}")]
    Mismatch(String),
    /// The function would have raised, or gone on in Python. Its earlier writes to inputs stay.
    #[error("{0}")]
    Stopped(String),
    /// An array is larger than the memory that can be had.
    #[error("an array is too large")]
    TooLarge,
}

impl Error {
    pub(crate) fn stopped(why: impl std::fmt::Display, at: &Origin) -> Self {
        Self::Stopped(format!("{why}, at {at}"))
    }
}

impl From<RunError<Self>> for Error {
    fn from(error: RunError<Self>) -> Self {
        match error {
            RunError::Host(error) => error,
            RunError::TooBig | RunError::OutOfMemory(_) => Self::TooLarge,
            RunError::BadIndex { index, axis, size, origin } => Self::stopped(
                format_args!("index {index} is out of bounds for axis {axis} with size {size}"),
                &origin,
            ),
            RunError::Exited(origin) => Self::stopped(
                "the graph has come to something that only the function can do: an error of its \
                 own, an index out of range, a division by zero, or a number that 64 bits cannot hold",
                &origin,
            ),
            RunError::OutOfBounds(origin) => Self::stopped("the graph leaves an array", &origin),
            RunError::Misdeclared(name) => Self::Stopped(format!("`{name}` has the wrong types")),
            RunError::Mismatch(_) | RunError::Undone => {
                Self::Mismatch("the graph does not fit this call".into())
            }
        }
    }
}

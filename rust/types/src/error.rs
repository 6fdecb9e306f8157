//! The ways in which a shape, a type or a list of names can be ill formed.

use crate::{Dimname, MemoryFormat, SymError, SymInt};

/// The most dimensions that a shape may have, as in NumPy.
pub const MAX_RANK: usize = 64;

/// Why a shape, a type or a list of names was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("a size cannot be negative, but got {0}")]
    NegativeSize(SymInt),
    #[error("the rank {0} is above the limit of {MAX_RANK}")]
    RankTooHigh(usize),
    #[error("the rank is {rank}, but the number of {what} is {found}")]
    RankMismatch { rank: usize, found: usize, what: &'static str },
    #[error("index {index} is out of range for rank {rank}")]
    IndexOutOfRange { index: i64, rank: usize },
    #[error("the rank is unknown")]
    Unranked,
    #[error("{0} needs every size to be static")]
    NeedsStaticSizes(&'static str),
    #[error("the stride index {index} is out of range for rank {rank}")]
    StrideIndexOutOfRange { index: usize, rank: usize },
    #[error("the stride index {0} is given twice")]
    RepeatedStrideIndex(usize),
    #[error("the memory format {} does not apply to rank {rank}", format.name())]
    WrongRankForFormat { format: MemoryFormat, rank: usize },
    #[error(
        "{0:?} is not a device: expected a kind such as cpu or cuda, and perhaps an index, as in cuda:0"
    )]
    InvalidDevice(String),
    #[error("{0:?} is not a valid name: use ASCII letters, digits and _, and start with no digit")]
    InvalidName(String),
    #[error("the name {0} is given twice")]
    RepeatedName(Dimname),
    #[error("at least one name must not be a wildcard")]
    OnlyWildcards,
    #[error("the names {0} and {1} are at the same position from the right, but differ")]
    NameClash(Dimname, Dimname),
    #[error("the name {0} is in both lists, but at different positions from the right")]
    MisalignedName(Dimname),
    #[error(transparent)]
    Symbolic(#[from] SymError),
}

pub(crate) fn check_rank(rank: usize) -> Result<usize, Error> {
    if rank <= MAX_RANK { Ok(rank) } else { Err(Error::RankTooHigh(rank)) }
}

pub(crate) fn check_same_rank(rank: usize, found: usize, what: &'static str) -> Result<(), Error> {
    if rank == found { Ok(()) } else { Err(Error::RankMismatch { rank, found, what }) }
}

pub(crate) fn check_sizes(sizes: &[i64]) -> Result<(), Error> {
    check_rank(sizes.len())?;
    sizes
        .iter()
        .find(|size| **size < 0)
        .map_or(Ok(()), |&size| Err(Error::NegativeSize(size.into())))
}

/// The entry at `index`, which counts from the end if it is negative.
pub(crate) fn entry_at<T>(entries: Option<&[T]>, index: i64) -> Result<&T, Error> {
    let entries = entries.ok_or(Error::Unranked)?;
    let rank = entries.len();
    let position = usize::try_from(if index < 0 { index + rank as i64 } else { index });
    position.ok().and_then(|at| entries.get(at)).ok_or(Error::IndexOutOfRange { index, rank })
}

//! Lists of which the length, or any entry, may be unknown.
//!
//! Invariant: an entry of which nothing is known is stored as `None`, so that equal knowledge
//! compares equal.

use std::fmt;

use crate::error::{Error, check_rank, entry_at};
use crate::notation::{list, or_else};

/// A value that may be only partly known.
pub trait Partial: Copy + PartialEq {
    /// What is true of both; `None` if nothing is.
    fn merge(self, other: Self) -> Option<Self> {
        (self == other).then_some(self)
    }

    /// Whether all of it is known.
    fn is_complete(self) -> bool {
        true
    }
}

impl Partial for i64 {}

/// The value, if both sides know it to be the same.
pub(crate) fn agree<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.filter(|a| Some(a) == b.as_ref())
}

/// What is known of one dimension, in a list that runs from the innermost to the outermost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stride {
    /// Which dimension it is.
    pub stride_index: Option<usize>,
    /// Whether it follows the dimension inside it with no gap.
    pub contiguous: Option<bool>,
    /// The step between its elements, counted in elements. It may be negative.
    pub stride: Option<i64>,
}

impl Partial for Stride {
    fn merge(self, other: Self) -> Option<Self> {
        let merged = Self {
            stride_index: agree(self.stride_index, other.stride_index),
            contiguous: agree(self.contiguous, other.contiguous),
            stride: agree(self.stride, other.stride),
        };
        (merged != Self::default()).then_some(merged)
    }

    fn is_complete(self) -> bool {
        self.stride_index.is_some() && self.contiguous.is_some() && self.stride.is_some()
    }
}

/// PyTorch's form: `{index:stride}`.
impl fmt::Display for Stride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}:{}}}", or_else(self.stride_index, "*"), or_else(self.stride, "*"))
    }
}

/// A list of sizes or of [`Stride`]s, any part of which may be unknown.
///
/// ```
/// use anyshape_types::VaryingShape;
///
/// let a = VaryingShape::new([Some(2), Some(3)])?;
/// let b = VaryingShape::new([Some(2), Some(4)])?;
/// assert_eq!(a.merge(&b).to_string(), "(2, *)");
/// # Ok::<(), anyshape_types::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VaryingShape<T>(pub(crate) Option<Vec<Option<T>>>);

impl<T> Default for VaryingShape<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Partial> VaryingShape<T> {
    /// A list of these entries. The default has an unknown length.
    pub fn new(entries: impl IntoIterator<Item = Option<T>>) -> Result<Self, Error> {
        let known = |entry: Option<T>| entry.and_then(|entry| entry.merge(entry));
        let entries: Vec<_> = entries.into_iter().map(known).collect();
        check_rank(entries.len())?;
        Ok(Self(Some(entries)))
    }

    /// A list of `rank` unknown entries.
    pub fn from_rank(rank: Option<usize>) -> Result<Self, Error> {
        Ok(Self(rank.map(check_rank).transpose()?.map(|rank| vec![None; rank])))
    }

    /// Its length.
    pub fn size(&self) -> Option<usize> {
        self.entries().map(<[_]>::len)
    }

    /// Its entries, which PyTorch calls `sizes`.
    pub fn entries(&self) -> Option<&[Option<T>]> {
        self.0.as_deref()
    }

    /// The entry at `index`, which counts from the end if it is negative.
    pub fn at(&self, index: i64) -> Result<Option<T>, Error> {
        entry_at(self.entries(), index).copied()
    }

    /// Its entries, if there is no unknown one.
    pub fn concrete_sizes(&self) -> Option<Vec<T>> {
        self.entries()?.iter().copied().collect()
    }

    /// Whether every part of every entry is known.
    pub fn is_complete(&self) -> bool {
        self.entries().is_some_and(|all| all.iter().all(|entry| entry.is_some_and(T::is_complete)))
    }

    /// What is true of both.
    pub fn merge(&self, other: &Self) -> Self {
        let both = self.entries().zip(other.entries()).filter(|(a, b)| a.len() == b.len());
        Self(both.map(|(a, b)| a.iter().zip(b).map(|(&a, &b)| a?.merge(b?)).collect()))
    }
}

/// PyTorch's form: `(2, *, 3)`, and `(*)` if the length is unknown.
impl<T: Partial + fmt::Display> fmt::Display for VaryingShape<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.entries().unwrap_or(&[None]);
        write!(f, "({})", list(entries.iter().map(|entry| or_else(*entry, "*"))))
    }
}

//! The names of an operation's result, given those of its operands.
//!
//! Invariant: no rule looks at a size, so a trace can apply them once for all sizes. Dimensions
//! pair up by position, as in NumPy; names only check that pairing and never reorder.

use std::fmt;
use std::iter::repeat_n;
use std::ops::{Deref, Range};

use super::{Dimname, NameError, NamedTensorMeta};
use crate::error::{Error, MAX_RANK, check_rank};
use crate::notation::tuple_text;

type Result<T> = std::result::Result<T, NameError>;

static WILDCARDS: [Dimname; MAX_RANK] = [Dimname::WILDCARD; MAX_RANK];

/// The names of any array: a [`NamedTensorMeta`], or else a wildcard for each dimension.
///
/// ```
/// use anyshape_types::{DimNames, DimRef};
///
/// let images = DimNames::new(vec!["N".parse()?, "H".parse()?, "W".parse()?])?;
/// let height = images.axis(&DimRef::Name("H".parse()?))?;
/// let rows = images.without(&[height]);
/// assert_eq!(rows.to_string(), "('N', 'W')");
/// assert!(images.broadcast(&rows).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DimNames {
    rank: usize,
    meta: Option<NamedTensorMeta>,
}

/// A way to point at a dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DimRef {
    /// The one with this name. The wildcard finds none.
    Name(Dimname),
    /// The one at this position, which counts from the end if it is negative.
    Position(i64),
}

impl DimNames {
    /// Checks that no name repeats.
    pub fn new(names: Vec<Dimname>) -> Result<Self> {
        let rank = names.len();
        match NamedTensorMeta::new(names) {
            Ok(meta) => Ok(Self { rank, meta: Some(meta) }),
            Err(Error::OnlyWildcards) => Self::unnamed(rank),
            Err(Error::RepeatedName(name)) => Err(NameError::Repeated(name)),
            Err(error) => Err(error.into()),
        }
    }

    /// A wildcard for each dimension.
    pub fn unnamed(rank: usize) -> Result<Self> {
        Ok(Self { rank: check_rank(rank)?, meta: None })
    }

    /// The names, unless all are wildcards.
    pub fn meta(&self) -> Option<&NamedTensorMeta> {
        self.meta.as_ref()
    }

    /// Checks that these can be the names of an array of this rank.
    pub fn check_rank(&self, rank: usize) -> Result<()> {
        match self.rank == rank {
            true => Ok(()),
            false => Err(NameError::Miscounted { rank, names: self.clone() }),
        }
    }

    pub(super) fn find(&self, name: &Dimname) -> Option<usize> {
        self.iter().position(|own| own == name).filter(|_| !name.is_wildcard())
    }

    /// The position of a dimension, counted from 0.
    pub fn axis(&self, dim: &DimRef) -> Result<usize> {
        match *dim {
            DimRef::Name(ref name) => self
                .find(name)
                .ok_or_else(|| NameError::Absent { name: name.clone(), names: self.clone() }),
            DimRef::Position(position) => {
                let axis = if position < 0 { position + self.rank as i64 } else { position };
                let axis = usize::try_from(axis).ok().filter(|&axis| axis < self.rank);
                axis.ok_or_else(|| NameError::OutOfRange { position, names: self.clone() })
            }
        }
    }

    /// The positions of some dimensions, of which none may be given twice.
    pub fn axes(&self, dims: &[DimRef]) -> Result<Vec<usize>> {
        let mut axes = Vec::with_capacity(dims.len());
        for dim in dims {
            let axis = self.axis(dim)?;
            if axes.contains(&axis) {
                return Err(NameError::RepeatedAxis { axis, names: self.clone() });
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// The positions of one or more dimensions that follow each other.
    pub fn run(&self, dims: &[DimRef]) -> Result<Range<usize>> {
        let axes = self.axes(dims)?;
        let run = axes.first().map(|&first| first..first + axes.len());
        run.filter(|run| run.clone().eq(axes))
            .ok_or_else(|| NameError::NotConsecutive(self.clone()))
    }

    /// After a transpose, or the like: each dimension is the old one at its source, or else new.
    pub fn moved(&self, sources: &[Option<usize>]) -> Result<Self> {
        let name = |source: &Option<usize>| match *source {
            Some(axis) => Ok(self[self.axis(&DimRef::Position(axis as i64))?].clone()),
            None => Ok(Dimname::WILDCARD),
        };
        Self::new(sources.iter().map(name).collect::<Result<_>>()?)
    }

    /// After a reduction or a squeeze of `axes`.
    pub fn without(&self, axes: &[usize]) -> Self {
        let kept = self.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        Self::new(kept.map(|(_, name)| name.clone()).collect()).expect("a part of valid names")
    }

    /// After the dimensions of `run` have been flattened or unflattened into `new` ones.
    pub fn spliced(&self, run: Range<usize>, new: &[Dimname]) -> Result<Self> {
        let sides = self.get(..run.start).zip(self.get(run.end..)).filter(|_| !run.is_empty());
        let (before, after) = sides.ok_or_else(|| NameError::NotConsecutive(self.clone()))?;
        Self::new([before, new, after].concat())
    }

    /// After a broadcast to `rank` dimensions, of which the new ones come first.
    pub fn padded(&self, rank: usize) -> Result<Self> {
        let new = repeat_n(Dimname::WILDCARD, check_rank(rank)?.saturating_sub(self.rank));
        Self::new(new.chain(self.iter().cloned()).collect())
    }

    /// Of an outer product: these dimensions, and then the other's.
    pub fn outer(&self, other: &Self) -> Result<Self> {
        Self::new([&self[..], &other[..]].concat())
    }

    pub(super) fn conflict(&self, other: &Self, cause: Error) -> NameError {
        NameError::Conflict { left: self.clone(), right: other.clone(), cause: cause.into() }
    }

    /// Of an operation element by element.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let names = Dimname::unify_from_right(self, other);
        Self::new(names.map_err(|cause| self.conflict(other, cause))?)
    }

    /// Of a concatenation: as a broadcast, but between equal ranks.
    pub fn joined(&self, other: &Self) -> Result<Self> {
        if self.rank != other.rank {
            return Err(NameError::DifferentRanks(self.clone(), other.clone()));
        }
        self.broadcast(other)
    }

    /// Of a matrix product. The contracted names are dropped, and never compared.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        if self.is_empty() || other.is_empty() {
            return Err(NameError::ScalarProduct);
        }
        let [(ours, left), (theirs, right)] =
            [self, other].map(|names| names.split_at(names.rank.saturating_sub(2)));
        let batch = Dimname::unify_from_right(ours, theirs);
        let batch = batch.map_err(|cause| self.conflict(other, cause))?;
        for (a, b) in ours.iter().rev().zip(theirs.iter().rev()) {
            let (name, facing) = if a.is_wildcard() { (b, self) } else { (a, other) };
            if a != b && facing.find(name).is_some() {
                return Err(self.conflict(other, Error::MisalignedName(name.clone())));
            }
        }
        Self::new([&batch, &left[..left.len() - 1], &right[1..]].concat())
    }
}

impl Deref for DimNames {
    type Target = [Dimname];

    fn deref(&self) -> &[Dimname] {
        self.meta().map_or(&WILDCARDS[..self.rank], NamedTensorMeta::names)
    }
}

/// As Python prints a tuple: `('N', None)`.
impl fmt::Display for DimNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&tuple_text(self))
    }
}

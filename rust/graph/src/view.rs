//! Views: arrays whose elements are those of another array, found by a rule.

use anyshape_types::{SymError, SymInt};
use smallvec::SmallVec;

/// The sizes of an array.
pub type Dims = SmallVec<[SymInt; 4]>;

/// The index along one axis of a view's source: `start + step * i`, where `i` runs along `axis`
/// of the view. With no `axis` it is `start` alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AxisIndex {
    /// The index of the view's first element. In an empty view it may lie outside the source.
    pub start: SymInt,
    /// How far the index moves for one step along `axis`.
    pub step: SymInt,
    /// The axis of the view that moves this index.
    pub axis: Option<usize>,
}

impl AxisIndex {
    /// Runs over the whole source axis, in step with `axis`.
    pub fn along(axis: usize) -> Self {
        Self { start: SymInt::ZERO, step: SymInt::ONE, axis: Some(axis) }
    }

    /// Stays at `index`.
    pub fn fixed(index: SymInt) -> Self {
        Self { start: index, step: SymInt::ZERO, axis: None }
    }

    /// The axis that this index equals, if it does.
    pub fn as_axis(&self) -> Option<usize> {
        self.axis.filter(|_| self.start == SymInt::ZERO && self.step == SymInt::ONE)
    }
}

/// An affine map from the indices of a view to those of its source, one entry per source axis.
///
/// Slices, integer indices, new axes, transposes, flips, diagonals and broadcasts all have this
/// form, and it is closed under composition. A view axis that no entry names is broadcast.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexMap(pub SmallVec<[AxisIndex; 2]>);

impl IndexMap {
    /// The map that changes nothing.
    pub fn identity(rank: usize) -> Self {
        (0..rank).map(AxisIndex::along).collect()
    }

    /// Whether each source index equals the view index at the same position.
    pub fn is_identity(&self) -> bool {
        self.0.iter().enumerate().all(|(axis, index)| index.as_axis() == Some(axis))
    }

    /// The map that first applies `outer`, whose source is this map's view, and then this map.
    pub fn through(&self, outer: &Self) -> Result<Self, SymError> {
        let compose = |inner: &AxisIndex| {
            let Some(axis) = inner.axis else { return Ok(inner.clone()) };
            let outer = &outer.0[axis];
            Ok(AxisIndex {
                start: inner.start.checked_add(&inner.step.checked_mul(&outer.start)?)?,
                step: inner.step.checked_mul(&outer.step)?,
                axis: outer.axis,
            })
        };
        self.0.iter().map(compose).collect()
    }

    /// Whether two views of one source, both of sizes `dims`, plainly have no element in common.
    pub fn is_apart_from(&self, other: &Self, dims: &[SymInt]) -> bool {
        let reach = |index: &AxisIndex| {
            let len = index.axis.map_or(Some(1), |axis| dims.get(axis)?.as_const())?;
            Some(i128::from(index.step.as_const()?) * i128::from(len - 1))
        };
        let apart = |(a, b): (&AxisIndex, &AxisIndex)| {
            let gap = i128::from(b.start.checked_sub(&a.start).ok()?.as_const()?);
            let (a, b) = (reach(a)?, reach(b)?);
            Some(a.max(0) < gap + b.min(0) || gap + b.max(0) < a.min(0))
        };
        self.0.iter().zip(&other.0).any(|pair| apart(pair) == Some(true))
    }

    /// Every size expression in the map.
    pub fn sizes_mut(&mut self) -> impl Iterator<Item = &mut SymInt> {
        self.0.iter_mut().flat_map(|index| [&mut index.start, &mut index.step])
    }
}

impl FromIterator<AxisIndex> for IndexMap {
    fn from_iter<I: IntoIterator<Item = AxisIndex>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

/// One way of seeing an array as another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// The elements that an index map picks.
    Index(IndexMap),
    /// The same elements in row-major order, under other sizes.
    Reshape,
}

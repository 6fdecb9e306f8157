//! The names of `array[key]`, for every kind of index that NumPy has.

use super::{DimNames, Dimname, NameError};

type Result<T> = std::result::Result<T, NameError>;

/// One item of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexPart {
    /// A slice, which keeps its dimension.
    Slice,
    /// `None`, which adds an unnamed dimension.
    NewAxis,
    /// `...`, which keeps the dimensions that no other part takes.
    Ellipsis,
    /// An array of positions with these names. An integer is one of rank 0.
    Positions(DimNames),
    /// An array of booleans with these names, which must fit the dimensions that it covers.
    Mask(DimNames),
}

impl IndexPart {
    /// How many dimensions it takes, where `...` takes `rest`.
    fn width(&self, rest: usize) -> usize {
        match self {
            Self::NewAxis => 0,
            Self::Slice | Self::Positions(_) => 1,
            Self::Ellipsis => rest,
            Self::Mask(names) => names.len(),
        }
    }
}

impl DimNames {
    /// After indexing with `key`.
    ///
    /// The dimensions that index arrays make take those arrays' names. A mask along one dimension
    /// picks from it as a slice does, and so keeps its name, as does a lone unnamed vector.
    pub fn indexed(&self, key: &[IndexPart]) -> Result<Self> {
        if key.iter().filter(|part| **part == IndexPart::Ellipsis).count() > 1 {
            return Err(NameError::TwoEllipsesInIndex);
        }
        let taken: usize = key.iter().map(|part| part.width(0)).sum();
        let rest = self.len().checked_sub(taken);
        let rest = rest.ok_or_else(|| NameError::TooManyIndices(self.clone()))?;
        let (mut names, mut remaining) = (Vec::new(), &self[..]);
        let mut picks = Vec::new();
        for (place, part) in key.iter().enumerate() {
            let covered = remaining.split_off(..part.width(rest)).expect("the widths were counted");
            let mut pick = |own, along| picks.push(Pick { place, axis: names.len(), own, along });
            match part {
                IndexPart::NewAxis => names.push(Dimname::WILDCARD),
                IndexPart::Slice | IndexPart::Ellipsis => names.extend_from_slice(covered),
                IndexPart::Positions(own) => pick(own.clone(), covered[0].clone()),
                IndexPart::Mask(own) => match &Self::new(covered.into())?.broadcast(own)?[..] {
                    [name] => pick(Self::unnamed(1)?, name.clone()),
                    _ => pick(Self::unnamed(1)?, Dimname::WILDCARD),
                },
            }
        }
        names.extend_from_slice(remaining);
        // NumPy puts the new dimensions where the picks were, or first if those are apart.
        let are_together = picks.windows(2).all(|pair| pair[0].place + 1 == pair[1].place);
        let axis = picks.first().filter(|_| are_together).map_or(0, |pick| pick.axis);
        names.splice(axis..axis, picked(&picks)?);
        Self::new(names)
    }
}

/// An integer, an array of them or a mask, in a key.
struct Pick {
    /// Its position in the key.
    place: usize,
    /// How many dimensions of the result the parts before it make, picks aside.
    axis: usize,
    /// The names of the positions that it stands for.
    own: DimNames,
    /// The name of the dimension that it picks from.
    along: Dimname,
}

fn picked(picks: &[Pick]) -> Result<Vec<Dimname>> {
    let arrays: Vec<_> = picks.iter().filter(|pick| !pick.own.is_empty()).collect();
    if let [only] = arrays[..]
        && only.own[..] == [Dimname::WILDCARD]
    {
        return Ok(vec![only.along.clone()]);
    }
    let all = arrays.iter().try_fold(DimNames::unnamed(0)?, |all, pick| all.broadcast(&pick.own));
    Ok(all?.to_vec())
}

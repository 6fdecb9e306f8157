//! Shapes whose rank may be unknown and whose sizes may be symbolic.

use std::fmt;

use crate::error::{Error, check_rank, entry_at};
use crate::notation::list;
use crate::{SymInt, Symbol, VaryingShape};

/// One size of a [`SymbolicShape`]: a [`SymInt`] that is not known to be negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShapeSymbol(SymInt);

impl ShapeSymbol {
    /// The size with this value.
    pub fn new(size: SymInt) -> Result<Self, Error> {
        match size.bounds().upper() {
            Some(..0) => Err(Error::NegativeSize(size)),
            _ => Ok(Self(size)),
        }
    }

    /// A size that is a plain number.
    pub fn from_static_size(size: i64) -> Result<Self, Error> {
        Self::new(size.into())
    }

    /// An unknown size that equals no other.
    pub fn new_symbol() -> Self {
        Self(Symbol::fresh().into())
    }

    /// Its value.
    pub fn value(&self) -> &SymInt {
        &self.0
    }

    /// Whether it is a plain number.
    pub fn is_static(&self) -> bool {
        self.static_size().is_some()
    }

    /// The plain number that it is.
    pub fn static_size(&self) -> Option<i64> {
        self.0.as_const()
    }

    /// The size itself if both are the same number, and otherwise a new symbol.
    pub fn merge(&self, other: &Self) -> Self {
        Self(merge_sizes(&self.0, &other.0))
    }
}

fn merge_sizes(a: &SymInt, b: &SymInt) -> SymInt {
    if a.as_const().is_some() && a == b { a.clone() } else { Symbol::fresh().into() }
}

/// A size as PyTorch prints it: a number, or `SS(-7)` for a symbol.
pub(crate) fn torch_size(size: &SymInt) -> String {
    match (size.as_const(), size.as_symbol().and_then(Symbol::fresh_id)) {
        (Some(size), _) => size.to_string(),
        (_, Some((serial, _))) => format!("SS(-{serial})"),
        _ => format!("SS({size})"),
    }
}

/// PyTorch's form: a number, or `SS(..)`.
impl fmt::Display for ShapeSymbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&torch_size(&self.0))
    }
}

/// The sizes of a tensor, if its rank is known. Symbols compare by identity.
///
/// ```
/// use anyshape_types::SymbolicShape;
///
/// let merged = SymbolicShape::from_sizes(&[2, 3])?.merge(&SymbolicShape::from_sizes(&[2, 4])?);
/// assert_eq!(merged.to_string(), "(2, *)");
/// assert_eq!(merged.symbolic_dims(), Some(vec![false, true]));
/// # Ok::<(), anyshape_types::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SymbolicShape(pub(crate) Option<Vec<SymInt>>);

impl SymbolicShape {
    /// A shape of unknown rank.
    pub fn unranked() -> Self {
        Self(None)
    }

    /// A shape of these sizes.
    pub fn from_symbols(sizes: impl IntoIterator<Item = ShapeSymbol>) -> Result<Self, Error> {
        let dims: Vec<_> = sizes.into_iter().map(|size| size.0).collect();
        check_rank(dims.len())?;
        Ok(Self(Some(dims)))
    }

    /// A shape of `rank` new symbols.
    pub fn from_rank(rank: Option<usize>) -> Result<Self, Error> {
        let Some(rank) = rank else { return Ok(Self::unranked()) };
        Self::from_symbols((0..check_rank(rank)?).map(|_| ShapeSymbol::new_symbol()))
    }

    /// A shape of plain numbers.
    pub fn from_sizes(sizes: &[i64]) -> Result<Self, Error> {
        Self::from_optional_sizes(&sizes.iter().copied().map(Some).collect::<Vec<_>>())
    }

    /// A shape with a new symbol for each `None`.
    pub fn from_optional_sizes(sizes: &[Option<i64>]) -> Result<Self, Error> {
        let sizes = sizes.iter().map(|size| match size {
            Some(size) => ShapeSymbol::from_static_size(*size),
            None => Ok(ShapeSymbol::new_symbol()),
        });
        Self::from_symbols(sizes.collect::<Result<Vec<_>, _>>()?)
    }

    /// The number of dimensions.
    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[_]>::len)
    }

    /// The sizes, as expressions.
    pub fn dims(&self) -> Option<&[SymInt]> {
        self.0.as_deref()
    }

    /// The sizes.
    pub fn sizes(&self) -> Option<Vec<ShapeSymbol>> {
        Some(self.dims()?.iter().cloned().map(ShapeSymbol).collect())
    }

    /// The sizes, with each symbolic one unknown.
    pub fn static_sizes(&self) -> VaryingShape<i64> {
        VaryingShape(self.dims().map(|dims| dims.iter().map(SymInt::as_const).collect()))
    }

    /// The size at `index`, which counts from the end if it is negative.
    pub fn at(&self, index: i64) -> Result<ShapeSymbol, Error> {
        entry_at(self.dims(), index).cloned().map(ShapeSymbol)
    }

    /// For each size, whether it is symbolic.
    pub fn symbolic_dims(&self) -> Option<Vec<bool>> {
        Some(self.dims()?.iter().map(|size| size.as_const().is_none()).collect())
    }

    /// Whether it is ranked and every size is a plain number.
    pub fn is_complete(&self) -> bool {
        self.dims().is_some_and(|dims| dims.iter().all(|size| size.as_const().is_some()))
    }

    /// Keeps the rank and the numbers on which both agree. Every other size is a new symbol.
    pub fn merge(&self, other: &Self) -> Self {
        let both = self.dims().zip(other.dims()).filter(|(a, b)| a.len() == b.len());
        Self(both.map(|(a, b)| a.iter().zip(b).map(|(a, b)| merge_sizes(a, b)).collect()))
    }

    /// The sizes in our notation: `[batch, 3]`, or `[...]` if the rank is unknown.
    pub fn notation(&self) -> String {
        format!("[{}]", self.dims().map_or_else(|| "...".into(), list))
    }
}

/// PyTorch's form: `(2, *, 3)`, and `(*)` if the rank is unknown.
impl fmt::Display for SymbolicShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.static_sizes().fmt(f)
    }
}

//! What an annotation asks of an array's dtype, rank and names.
//!
//! Invariant: a shape has at most one run, so the rank alone says which axes each entry covers.

use std::ops::Range;
use std::sync::Arc;

use super::Problem;
use crate::{DType, Dimname, SymInt, Symbol};

/// Some families of dtypes, each given by how its names start: `float`, `uint8`, or empty for all.
#[derive(Clone, Debug)]
pub struct DTypePattern {
    families: Vec<String>,
    /// The answer for each dtype of ours.
    known: [bool; DType::ALL.len()],
}

impl DTypePattern {
    /// The pattern of these families.
    pub fn new(families: Vec<String>) -> Self {
        let mut pattern = Self { families, known: Default::default() };
        pattern.known = DType::ALL.map(|dtype| pattern.allows_name(dtype.name()));
        pattern
    }

    /// The pattern that allows these of our dtypes, and knows of no others.
    pub fn of_dtypes(dtypes: &[DType]) -> Self {
        Self { families: Vec::new(), known: DType::ALL.map(|dtype| dtypes.contains(&dtype)) }
    }

    /// Whether the dtype is in one of the families.
    #[inline]
    pub fn allows(&self, dtype: DType) -> bool {
        self.known[dtype as usize]
    }

    /// The same, for a dtype that need not be one of ours, such as `float8_e5m2`.
    pub fn allows_name(&self, name: &str) -> bool {
        let is_width = |rest: &str| !rest.starts_with(char::is_alphabetic);
        let has = |family: &String| name.strip_prefix(family).is_some_and(is_width);
        self.families.iter().any(|family| family.is_empty() || has(family))
    }
}

/// What an entry of a shape says of its size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Nothing: `_` or `...`.
    Any,
    /// It is the same wherever this name is.
    Name(Symbol),
    /// It is this number, or this expression of names and `{arguments}`.
    Exactly(SymInt),
}

/// One entry of a shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    /// What its size must be.
    pub extent: Extent,
    /// What a named array must call it: the `rows` of `rows` or of `rows=4`.
    pub label: Option<Arc<str>>,
    /// Whether it stands for any number of axes.
    pub is_run: bool,
    /// Whether it may also be anything that broadcasts to its size.
    pub broadcasts: bool,
    /// Whether each leaf of a tree has a size of its own under this name.
    pub is_per_leaf: bool,
}

/// A shape such as `*batch #n 3`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShapePattern {
    axes: Vec<Axis>,
    has_run: bool,
}

impl ShapePattern {
    pub(crate) fn push(&mut self, axis: Axis) -> Result<(), &'static str> {
        if axis.is_run && std::mem::replace(&mut self.has_run, true) {
            return Err("a shape may have one `*name` or `...`, and there is a second");
        }
        self.axes.push(axis);
        Ok(())
    }

    /// Its entries.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// Each entry with the axes that it covers in an array of this rank.
    #[inline]
    pub(super) fn spread<S>(
        &self,
        rank: usize,
    ) -> Result<impl Iterator<Item = (&Axis, Range<usize>)>, Problem<'_, S>> {
        let wanted = self.axes.len() - usize::from(self.has_run);
        if rank < wanted || (rank > wanted && !self.has_run) {
            return Err(Problem::Rank { rank, wanted, or_more: self.has_run });
        }
        let mut end = 0;
        Ok(self.axes.iter().map(move |axis| {
            let start = end;
            end += if axis.is_run { rank - wanted } else { 1 };
            (axis, start..end)
        }))
    }

    /// The first axis of a named array whose name is not its label here. A wildcard fits any.
    pub fn misnamed<S>(&self, names: &[Dimname]) -> Option<Problem<'_, S>> {
        let mut single = self.spread::<S>(names.len()).ok()?.filter(|(axis, _)| !axis.is_run);
        single.find_map(|(axis, covered)| {
            let (wanted, name) = (axis.label.as_deref()?, names[covered.start].name()?);
            (wanted != name).then(|| Problem::Name {
                axis: covered.start,
                name: name.into(),
                wanted,
            })
        })
    }
}

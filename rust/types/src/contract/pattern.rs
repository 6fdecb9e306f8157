//! What an annotation asks of an array: a [`TensorType`], and the ways in which it may vary.
//!
//! `Float32[_, "n 3"]` is the type `float32[n, 3]` and no more. `Float[_, "*batch #n 3"]` is
//! `?[n, 3]`, with a family for the dtype, a run of axes in front, and a mark that `n` may be 1.
//!
//! Invariant: a shape has at most one run, so the rank alone says which axes each entry covers.

use std::ops::Range;
use std::sync::Arc;

use super::{Family, Problem};
use crate::{DType, Dimname, Error, ShapeSymbol, SymInt, Symbol, SymbolicShape, TensorType};

/// What is written around one size of a shape.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// What a named array must call it: the `rows` of `rows` or of `rows=4`.
    pub label: Option<Arc<str>>,
    /// Whether it is a number or an expression. Those bind no name, not even `n+0`.
    pub is_formula: bool,
    /// Whether it stands for any number of axes.
    pub is_run: bool,
    /// Whether it may also be anything that broadcasts to its size.
    pub broadcasts: bool,
    /// Whether each leaf of a tree has a size of its own under this name.
    pub is_per_leaf: bool,
}

/// One entry of a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'p> {
    /// A fresh symbol for `_` and `...`. An `{argument}` is an integer symbol, with its braces.
    pub size: &'p SymInt,
    /// What is written around it.
    pub marks: &'p Marks,
}

impl<'p> Entry<'p> {
    /// The name that it binds.
    #[inline]
    pub fn name(self) -> Option<&'p Symbol> {
        self.size.as_symbol().filter(|symbol| !self.marks.is_formula && symbol.name().is_some())
    }

    /// The number or the expression that it must equal.
    #[inline]
    pub fn formula(self) -> Option<&'p SymInt> {
        self.marks.is_formula.then_some(self.size)
    }

    /// Whether it means what its size would in a type.
    fn is_plain(self) -> bool {
        let Marks { is_run, broadcasts, is_per_leaf, .. } = *self.marks;
        !(is_run || broadcasts || is_per_leaf) && self.size.symbols().iter().all(Symbol::is_size)
    }
}

/// The types that an annotation allows.
#[derive(Clone, Debug)]
pub struct TypePattern {
    /// The type of an array whose run has no axes. A family of several dtypes leaves that unknown.
    core: TensorType,
    family: Family,
    /// The symbol of `*batch` or `...`.
    run: Option<SymInt>,
    /// One for each size of `core`, with that of the run in its place among them.
    marks: Vec<Marks>,
}

impl TypePattern {
    /// The pattern of any dtype with these entries, of which at most one is a run.
    pub(crate) fn new(entries: Vec<(SymInt, Marks)>) -> Self {
        let sizes = |is_run: bool| {
            entries.iter().filter(move |(_, x)| x.is_run == is_run).map(|(size, _)| size.clone())
        };
        let (shape, run) = (SymbolicShape(Some(sizes(false).collect())), sizes(true).next());
        Self {
            core: TensorType::get().with_symbolic_shapes(shape).expect("it has no strides"),
            family: Family::new(vec![String::new()]),
            run,
            marks: entries.into_iter().map(|(_, marks)| marks).collect(),
        }
    }

    /// Replaces the dtypes.
    pub fn with_family(self, family: Family) -> Self {
        Self { core: self.core.with_scalar_type(family.only()), family, ..self }
    }

    /// Whether an array may have this dtype.
    #[inline]
    pub fn allows(&self, dtype: DType) -> bool {
        self.core.scalar_type().map_or_else(|| self.family.has(dtype), |only| dtype == only)
    }

    /// The same, for a dtype that need not be one of ours, such as `float8_e5m2`.
    pub fn allows_name(&self, name: &str) -> bool {
        self.family.has_name(name)
    }

    /// The entries of its shape.
    #[inline]
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut sizes = self.core.dims().unwrap_or_default().iter();
        self.marks.iter().map_while(move |marks| {
            Some(Entry {
                size: if marks.is_run { self.run.as_ref() } else { sizes.next() }?,
                marks,
            })
        })
    }

    /// Whether [`tensor_type`](Self::tensor_type) says all that its shape does.
    pub fn has_plain_shape(&self) -> bool {
        self.entries().all(Entry::is_plain)
    }

    /// A type that every array which fits it has. What a type cannot say is left unknown.
    ///
    /// Each unknown size is a new symbol, so that two arrays with one annotation need not share it.
    pub fn tensor_type(&self) -> Result<TensorType, Error> {
        if self.run.is_some() {
            return self.core.with_symbolic_shapes(SymbolicShape::unranked());
        }
        let sizes = self.entries().map(|entry| {
            let is_known = entry.is_plain() && (entry.marks.is_formula || entry.name().is_some());
            if is_known {
                ShapeSymbol::new(entry.size.clone())
            } else {
                Ok(ShapeSymbol::new_symbol())
            }
        });
        let sizes: Vec<_> = sizes.collect::<Result<_, _>>()?;
        self.core.with_symbolic_shapes(SymbolicShape::from_symbols(sizes)?)
    }

    /// Each entry with the axes that it covers in an array of this rank.
    #[inline]
    pub(super) fn spread<S>(
        &self,
        rank: usize,
    ) -> Result<impl Iterator<Item = (Entry<'_>, Range<usize>)>, Problem<'_, S>> {
        let (wanted, or_more) = (self.core.dim().unwrap_or_default(), self.run.is_some());
        if rank < wanted || (rank > wanted && !or_more) {
            return Err(Problem::Rank { rank, wanted, or_more });
        }
        let mut end = 0;
        Ok(self.entries().map(move |entry| {
            let start = end;
            end += if entry.marks.is_run { rank - wanted } else { 1 };
            (entry, start..end)
        }))
    }

    /// The first axis of a named array whose name is not its label here. A wildcard fits any.
    pub fn misnamed<S>(&self, names: &[Dimname]) -> Option<Problem<'_, S>> {
        let mut single = self.spread::<S>(names.len()).ok()?.filter(|(x, _)| !x.marks.is_run);
        single.find_map(|(entry, covered)| {
            let (wanted, name) = (entry.marks.label.as_deref()?, names[covered.start].name()?);
            (wanted != name).then(|| Problem::Name {
                axis: covered.start,
                name: name.into(),
                wanted,
            })
        })
    }
}

//! The lattice of tensor types: equality, merging and subtyping, each field by field.

use std::fmt::Display;
use std::hash::{Hash, Hasher};

use super::text::{flag, stride_property};
use super::{TensorFields, TensorType};
use crate::notation::or_else;
use crate::varying::agree;
use crate::{Fit, Partial, Stride, SymInt, fit};

/// Why one type is not a subtype of another.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} is {found}, but must be {expected}")]
pub struct Mismatch {
    /// The first field that differs, such as `dtype` or `size 1`.
    pub field: String,
    /// What the would-be subtype has there.
    pub found: String,
    /// What the other type needs.
    pub expected: String,
}

impl Mismatch {
    fn new(
        field: impl Display,
        found: Option<impl Display>,
        expected: Option<impl Display>,
    ) -> Self {
        let (found, expected) = (or_else(found, "unknown"), or_else(expected, "unknown"));
        Self { field: field.to_string(), found, expected }
    }
}

/// Whether `found` knows all that `expected` does.
pub(super) fn refines<T: PartialEq>(found: Option<T>, expected: Option<T>) -> bool {
    expected.is_none() || found == expected
}

pub(super) fn refines_stride(found: Option<Stride>, expected: Option<Stride>) -> bool {
    found.zip(expected).and_then(|(found, expected)| found.merge(expected)) == expected
}

fn require<T: Copy + Display + PartialEq>(
    field: &str,
    found: Option<T>,
    expected: Option<T>,
) -> Result<(), Mismatch> {
    if refines(found, expected) { Ok(()) } else { Err(Mismatch::new(field, found, expected)) }
}

impl TensorType {
    /// The type that knows what both know.
    ///
    /// Sizes on which they do not agree become new symbols. Without `merge_sizes`, the sizes are
    /// those of `self`.
    pub fn merge(&self, other: &Self, merge_sizes: bool) -> Self {
        let (a, b) = (self.fields(), other.fields());
        Self::from_valid(TensorFields {
            scalar_type: agree(a.scalar_type, b.scalar_type),
            device: agree(a.device, b.device),
            sizes: if merge_sizes { a.sizes.merge(&b.sizes) } else { a.sizes.clone() },
            stride_properties: a.stride_properties.merge(&b.stride_properties),
            requires_grad: agree(a.requires_grad, b.requires_grad),
            undefined: agree(a.undefined, b.undefined),
        })
    }

    /// Whether `self` knows all that `other` does.
    ///
    /// That includes how sizes are related: `[2, 2]` and `[m, m]` are subtypes of `[n, n]`, and
    /// `[2, 3]` is not. Sizes that [`fit`] cannot decide make no subtype.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        self.is_subtype_of_ext(other).is_ok()
    }

    /// As [`is_subtype_of`](Self::is_subtype_of), with the reason why not.
    pub fn is_subtype_of_ext(&self, other: &Self) -> Result<(), Mismatch> {
        let (a, b) = (self.fields(), other.fields());
        require("dtype", a.scalar_type, b.scalar_type)?;
        require("device", a.device, b.device)?;
        require("rank", a.sizes.rank(), b.sizes.rank())?;
        if let Some((found, expected)) = a.sizes.dims().zip(b.sizes.dims())
            && let Fit::No(axis) | Fit::Undecided(axis) = fit(expected, found)
        {
            let expected = format!("{} to fit {}", expected[axis], b.sizes.notation());
            return Err(Mismatch::new(format!("size {axis}"), Some(&found[axis]), Some(expected)));
        }
        let (found, expected) = (&a.stride_properties, &b.stride_properties);
        require("the number of stride properties", found.size(), expected.size())?;
        let pairs = found.entries().unwrap_or(&[]).iter().zip(expected.entries().unwrap_or(&[]));
        if let Some((at, (&a, &b))) =
            pairs.enumerate().find(|(_, (a, b))| !refines_stride(**a, **b))
        {
            let field = format!("stride property {at}");
            return Err(Mismatch::new(field, a.map(stride_property), b.map(stride_property)));
        }
        require("requires_grad", a.requires_grad.map(flag), b.requires_grad.map(flag))?;
        require("undefined", a.undefined.map(flag), b.undefined.map(flag))
    }

    /// Whether they are the same in every way, symbols and the inferred mark included.
    pub fn is_identical(&self, other: &Self) -> bool {
        self.fields == other.fields && self.inferred == other.inferred
    }

    /// What `==` compares, but for the static sizes.
    fn key(&self) -> impl Eq + Hash {
        let TensorFields { scalar_type, device, requires_grad, undefined, .. } = *self.fields;
        (scalar_type, device, self.dim(), &self.fields.stride_properties, requires_grad, undefined)
    }

    fn static_dims(&self) -> impl Iterator<Item = Option<i64>> {
        self.dims().unwrap_or(&[]).iter().map(SymInt::as_const)
    }
}

impl PartialEq for TensorType {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key() && self.static_dims().eq(other.static_dims())
    }
}

impl Eq for TensorType {}

impl Hash for TensorType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
        self.static_dims().for_each(|size| size.hash(state));
    }
}

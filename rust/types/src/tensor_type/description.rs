//! Real tensors, seen through their headers: their types, and whether they have a given one.

use smallvec::SmallVec;

use super::relations::{refines, refines_stride};
use super::{TensorFields, TensorType};
use crate::layout::Layout;
use crate::{DType, Device, Error, Fit, SymInt, SymbolicShape, VaryingShape, fit};

/// The header of a real tensor: everything but its elements.
#[derive(Clone, Copy, Debug)]
pub struct TensorDescription<'a> {
    dtype: DType,
    layout: Layout<'a>,
    strided: bool,
    /// Where it is; the CPU at first.
    pub device: Device,
    /// Whether it asks for gradients; false at first.
    pub requires_grad: bool,
}

impl<'a> TensorDescription<'a> {
    /// A tensor whose strides count elements, as PyTorch's and DLPack's do.
    pub fn new(dtype: DType, sizes: &'a [i64], strides: &'a [i64]) -> Result<Self, Error> {
        Ok(Self::on_cpu(dtype, Layout::new(sizes, strides, 1)?))
    }

    /// A tensor whose strides count bytes, as NumPy's do.
    pub fn from_byte_strides(
        dtype: DType,
        sizes: &'a [i64],
        strides: &'a [i64],
    ) -> Result<Self, Error> {
        Ok(Self::on_cpu(dtype, Layout::new(sizes, strides, dtype.itemsize() as i64)?))
    }

    /// A tensor that has no strides, or does not tell them.
    pub fn without_strides(dtype: DType, sizes: &'a [i64]) -> Result<Self, Error> {
        Ok(Self { strided: false, ..Self::new(dtype, sizes, sizes)? })
    }

    fn on_cpu(dtype: DType, layout: Layout<'a>) -> Self {
        Self { dtype, layout, strided: true, device: Device::CPU, requires_grad: false }
    }

    fn dims(&self) -> impl Iterator<Item = SymInt> {
        self.layout.sizes.iter().map(|&size| size.into())
    }

    fn stride_properties(&self) -> impl Iterator<Item = Option<crate::Stride>> {
        let properties = self.layout.properties(self.layout.is_contiguous());
        properties.map(|property| self.strided.then_some(property))
    }
}

impl TensorType {
    /// The most exact type of a tensor.
    pub fn create(tensor: &TensorDescription<'_>) -> Self {
        Self::from_valid(TensorFields {
            scalar_type: Some(tensor.dtype),
            device: Some(tensor.device),
            sizes: SymbolicShape(Some(tensor.dims().collect())),
            stride_properties: VaryingShape(Some(tensor.stride_properties().collect())),
            requires_grad: Some(tensor.requires_grad),
            undefined: Some(false),
        })
    }

    /// Whether a tensor agrees with all that this type knows. `None` is the undefined tensor.
    ///
    /// Sizes are matched by [`fit`], and one that it cannot decide passes. A tensor requires
    /// gradients only while `grad_enabled`.
    pub fn match_tensor(&self, tensor: Option<&TensorDescription<'_>>, grad_enabled: bool) -> bool {
        let fields = self.fields();
        let Some(tensor) = tensor else { return refines(Some(true), fields.undefined) };
        let rank = tensor.layout.sizes.len();
        let sizes_fit = |pattern: &[SymInt]| {
            let sizes: SmallVec<[SymInt; 8]> = tensor.dims().collect();
            pattern.len() == rank && !matches!(fit(pattern, &sizes), Fit::No(_))
        };
        let strides_fit = |known: &[_]| {
            known.len() == rank
                && tensor.stride_properties().zip(known).all(|(a, &b)| refines_stride(a, b))
        };
        refines(Some(false), fields.undefined)
            && refines(Some(tensor.dtype), fields.scalar_type)
            && refines(Some(tensor.device), fields.device)
            && refines(Some(tensor.requires_grad && grad_enabled), fields.requires_grad)
            && fields.sizes.dims().is_none_or(sizes_fit)
            && fields.stride_properties.entries().is_none_or(strides_fit)
    }
}

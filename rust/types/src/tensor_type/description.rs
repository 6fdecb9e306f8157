//! Real tensors, seen through their headers: their types, and whether they have a given one.

use smallvec::SmallVec;

use super::relations::{refines, refines_stride};
use super::{TensorFields, TensorType};
use crate::layout::Layout;
use crate::{DType, Device, Error, Fit, Stride, SymInt, SymbolicShape, VaryingShape, fit};

/// The header of a real tensor: everything but its elements.
#[derive(Clone, Copy, Debug)]
pub struct TensorDescription<'a> {
    layout: Layout<'a>,
    strided: bool,
    /// The type of its elements; `None` for one that is no [`DType`], such as a string.
    pub dtype: Option<DType>,
    /// Where it is; the CPU at first, and `None` for a kind of device that has no name here.
    pub device: Option<Device>,
    /// Whether it asks for gradients; false at first.
    pub requires_grad: bool,
}

impl<'a> TensorDescription<'a> {
    /// A tensor whose strides count elements, as PyTorch's and DLPack's do.
    pub fn new(dtype: DType, sizes: &'a [i64], strides: &'a [i64]) -> Result<Self, Error> {
        Self::from_header(Some(dtype), sizes, Some(strides), 1)
    }

    /// A tensor with strides of which `unit` make one element: NumPy's unit is the item size.
    ///
    /// With no strides, or no positive unit, the stride properties are unknown.
    pub fn from_header(
        dtype: Option<DType>,
        sizes: &'a [i64],
        strides: Option<&'a [i64]>,
        unit: i64,
    ) -> Result<Self, Error> {
        Ok(Self {
            layout: Layout::new(sizes, strides.unwrap_or(sizes), unit.max(1))?,
            strided: strides.is_some() && unit > 0,
            dtype,
            device: Some(Device::CPU),
            requires_grad: false,
        })
    }

    fn dims(&self) -> impl Iterator<Item = SymInt> {
        self.layout.sizes.iter().map(|&size| size.into())
    }

    fn stride_properties(&self) -> impl Iterator<Item = Option<Stride>> {
        let properties = self.layout.properties(self.layout.is_contiguous());
        properties.map(|property| self.strided.then_some(property))
    }
}

impl TensorType {
    /// The most exact type of a tensor.
    pub fn create(tensor: &TensorDescription<'_>) -> Self {
        Self::from_valid(TensorFields {
            scalar_type: tensor.dtype,
            device: tensor.device,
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
            && refines(tensor.dtype, fields.scalar_type)
            && refines(tensor.device, fields.device)
            && refines(Some(tensor.requires_grad && grad_enabled), fields.requires_grad)
            && fields.sizes.dims().is_none_or(sizes_fit)
            && fields.stride_properties.entries().is_none_or(strides_fit)
    }
}

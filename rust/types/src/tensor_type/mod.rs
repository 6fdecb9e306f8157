//! What is known of a tensor: PyTorch's `c10::TensorType`.
//!
//! Invariant: where the sizes and the stride properties both have a rank, it is the same, and the
//! properties name each dimension at most once.

mod description;
mod relations;
mod text;

use std::sync::Arc;

pub use description::TensorDescription;
pub use relations::Mismatch;

use crate::error::{Error, check_same_rank};
use crate::layout::Layout;
use crate::{DType, Device, MemoryFormat, Stride, SymError, SymInt, SymbolicShape, VaryingShape};

/// The parts of a [`TensorType`], each of which may be unknown.
///
/// The default knows only that the tensor is defined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorFields {
    /// The type of the elements.
    pub scalar_type: Option<DType>,
    /// Where they are.
    pub device: Option<Device>,
    /// The sizes.
    pub sizes: SymbolicShape,
    /// What is known of each dimension's stride, from the innermost to the outermost.
    pub stride_properties: VaryingShape<Stride>,
    /// Whether gradients are recorded for it.
    pub requires_grad: Option<bool>,
    /// Whether it is PyTorch's undefined tensor, which stands for no tensor at all.
    pub undefined: Option<bool>,
}

impl Default for TensorFields {
    fn default() -> Self {
        Self {
            scalar_type: None,
            device: None,
            sizes: SymbolicShape::unranked(),
            stride_properties: VaryingShape::default(),
            requires_grad: None,
            undefined: Some(false),
        }
    }
}

/// An immutable, shared description of a set of tensors.
///
/// As in PyTorch, `==` and hashing take any symbolic size for any other. To tell `float32[n]` from
/// `float32[m]`, use [`is_identical`](Self::is_identical) or compare the [`dims`](Self::dims).
///
/// ```
/// use anyshape_types::{DType, TensorType};
///
/// let matrix = TensorType::get().with_scalar_type(Some(DType::Float32)).with_sizes(&[2, 3])?;
/// assert_eq!(matrix.to_string(), "float32[2, 3]{device=?, strides=[3, 1]}");
/// assert_eq!(matrix.torch_str(false), "Float(2, 3, strides=[3, 1])");
/// assert!(matrix.is_subtype_of(&matrix.dimensioned_only()));
/// # Ok::<(), anyshape_types::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorType {
    fields: Arc<TensorFields>,
    inferred: bool,
}

/// Constructors.
impl TensorType {
    /// The type with just these fields.
    pub fn new(fields: TensorFields) -> Result<Self, Error> {
        if let Some(properties) = fields.stride_properties.entries() {
            let rank = properties.len();
            check_same_rank(fields.sizes.rank().unwrap_or(rank), rank, "stride properties")?;
            let mut seen = 0_u64;
            for index in properties.iter().filter_map(|&entry| entry?.stride_index) {
                if index >= rank {
                    return Err(Error::StrideIndexOutOfRange { index, rank });
                } else if seen & (1 << index) != 0 {
                    return Err(Error::RepeatedStrideIndex(index));
                }
                seen |= 1 << index;
            }
        }
        Ok(Self::from_valid(fields))
    }

    fn from_valid(fields: TensorFields) -> Self {
        Self { fields: Arc::new(fields), inferred: false }
    }

    /// The type of every defined tensor.
    pub fn get() -> Self {
        Self::from_valid(TensorFields::default())
    }

    /// [`get`](Self::get), marked as assumed for want of an annotation.
    pub fn get_inferred() -> Self {
        Self { inferred: true, ..Self::get() }
    }

    /// An array on the CPU with these sizes, which the caller knows to be valid, and any strides.
    pub fn array(dtype: DType, dims: impl IntoIterator<Item = SymInt>) -> Self {
        Self::from_valid(TensorFields {
            scalar_type: Some(dtype),
            device: Some(Device::CPU),
            sizes: SymbolicShape(Some(dims.into_iter().collect())),
            ..TensorFields::default()
        })
    }

    /// A dense, row-major tensor.
    pub fn create_contiguous(dtype: DType, device: Device, sizes: &[i64]) -> Result<Self, Error> {
        Self::get().with_scalar_type(Some(dtype)).with_device(Some(device)).with_sizes(sizes)
    }

    /// A number held as a tensor on the CPU: of rank 0, or of any rank if the dtype is unknown.
    pub fn from_number_type(dtype: Option<DType>) -> Self {
        let scalar = TensorFields {
            sizes: SymbolicShape(dtype.map(|_| Vec::new())),
            stride_properties: VaryingShape(dtype.map(|_| Vec::new())),
            ..TensorFields::default()
        };
        Self::from_valid(TensorFields { scalar_type: dtype, device: Some(Device::CPU), ..scalar })
    }
}

/// Readers.
impl TensorType {
    /// All of its fields.
    pub fn fields(&self) -> &TensorFields {
        &self.fields
    }

    /// The type of the elements.
    pub fn scalar_type(&self) -> Option<DType> {
        self.fields.scalar_type
    }

    /// The sizes, as expressions.
    pub fn dims(&self) -> Option<&[SymInt]> {
        self.fields.sizes.dims()
    }

    /// The rank.
    pub fn dim(&self) -> Option<usize> {
        self.fields.sizes.rank()
    }

    /// The sizes, with each symbolic one unknown.
    pub fn sizes(&self) -> VaryingShape<i64> {
        self.fields.sizes.static_sizes()
    }

    /// The stride of each dimension, in elements.
    pub fn strides(&self) -> VaryingShape<i64> {
        VaryingShape(self.fields.stride_properties.entries().map(|properties| {
            let mut strides = vec![None; properties.len()];
            for property in properties.iter().flatten() {
                if let Some(index) = property.stride_index {
                    strides[index] = property.stride;
                }
            }
            strides
        }))
    }

    /// The number of elements, if every size is static.
    pub fn numel(&self) -> Result<Option<i64>, Error> {
        let Some(sizes) = self.sizes().concrete_sizes() else { return Ok(None) };
        let start = i64::from(!sizes.contains(&0));
        Ok(Some(sizes.into_iter().try_fold(start, i64::checked_mul).ok_or(SymError::Overflow)?))
    }

    /// Whether it requires gradients, or is not known not to.
    pub fn may_require_grad(&self) -> bool {
        self.fields.requires_grad.unwrap_or(true)
    }

    /// Whether the dtype, the device, the sizes and the stride properties are all known.
    pub fn is_complete(&self) -> bool {
        let TensorFields { scalar_type, device, sizes, stride_properties, .. } = self.fields();
        scalar_type.is_some()
            && device.is_some()
            && sizes.is_complete()
            && stride_properties.is_complete()
    }

    /// Whether any field is unknown.
    pub fn is_summarized(&self) -> bool {
        !self.is_complete()
            || self.fields.requires_grad.is_none()
            || self.fields.undefined.is_none()
    }

    /// Whether it is [`get_inferred`](Self::get_inferred).
    pub fn is_inferred_type(&self) -> bool {
        self.inferred
    }
}

/// Derived types. Each keeps the other fields, and is not inferred.
impl TensorType {
    fn copy_fields(&self) -> TensorFields {
        self.fields().clone()
    }

    /// Replaces the dtype.
    pub fn with_scalar_type(&self, scalar_type: Option<DType>) -> Self {
        Self::from_valid(TensorFields { scalar_type, ..self.copy_fields() })
    }

    /// Replaces the device.
    pub fn with_device(&self, device: Option<Device>) -> Self {
        Self::from_valid(TensorFields { device, ..self.copy_fields() })
    }

    /// Replaces `requires_grad`.
    pub fn with_requires_grad(&self, requires_grad: Option<bool>) -> Self {
        Self::from_valid(TensorFields { requires_grad, ..self.copy_fields() })
    }

    /// Replaces `undefined`.
    pub fn with_undefined(&self, undefined: Option<bool>) -> Self {
        Self::from_valid(TensorFields { undefined, ..self.copy_fields() })
    }

    /// Replaces the sizes, and keeps the stride properties.
    pub fn with_symbolic_shapes(&self, sizes: SymbolicShape) -> Result<Self, Error> {
        Self::new(TensorFields { sizes, ..self.copy_fields() })
    }

    /// Replaces the stride properties.
    pub fn with_strides(&self, stride_properties: VaryingShape<Stride>) -> Result<Self, Error> {
        Self::new(TensorFields { stride_properties, ..self.copy_fields() })
    }

    fn with_layout(&self, sizes: SymbolicShape, stride_properties: VaryingShape<Stride>) -> Self {
        Self::from_valid(TensorFields { sizes, stride_properties, ..*self.fields })
    }

    /// Gives it `dim` new symbols for sizes, and unknown strides.
    pub fn with_dim(&self, dim: Option<usize>) -> Result<Self, Error> {
        Ok(self.with_layout(SymbolicShape::from_rank(dim)?, VaryingShape::from_rank(dim)?))
    }

    /// Forgets the sizes and the strides, but not the rank.
    pub fn dimensioned_only(&self) -> Self {
        let fresh = |_| crate::Symbol::fresh().into();
        self.with_layout(
            SymbolicShape(self.dim().map(|rank| (0..rank).map(fresh).collect())),
            VaryingShape(self.dim().map(|rank| vec![None; rank])),
        )
    }

    /// Gives it these sizes, and the properties of these strides, which count elements.
    ///
    /// `tensor_contiguity` marks every dimension contiguous, whatever its stride.
    pub fn with_sizes_strides(
        &self,
        sizes: &[i64],
        strides: &[i64],
        tensor_contiguity: bool,
    ) -> Result<Self, Error> {
        let properties = Layout::new(sizes, strides, 1)?.properties(tensor_contiguity).map(Some);
        Ok(self.with_layout(SymbolicShape::from_sizes(sizes)?, VaryingShape::new(properties)?))
    }

    /// As [`with_sizes_strides`](Self::with_sizes_strides), from lists that may have gaps.
    ///
    /// An unknown size becomes a new symbol. One unknown stride leaves all of them unknown.
    pub fn with_varying_sizes_strides(
        &self,
        sizes: &VaryingShape<i64>,
        strides: &VaryingShape<i64>,
        tensor_contiguity: bool,
    ) -> Result<Self, Error> {
        if let Some(strides) = strides.concrete_sizes() {
            let sizes = sizes.concrete_sizes().ok_or(Error::NeedsStaticSizes("giving strides"))?;
            return self.with_sizes_strides(&sizes, &strides, tensor_contiguity);
        }
        let sizes = sizes.entries().ok_or(Error::Unranked)?;
        check_same_rank(sizes.len(), strides.size().unwrap_or(sizes.len()), "strides")?;
        let properties = VaryingShape::from_rank(Some(sizes.len()))?;
        Ok(self.with_layout(SymbolicShape::from_optional_sizes(sizes)?, properties))
    }

    /// Gives it these sizes, dense and row-major.
    pub fn with_sizes(&self, sizes: &[i64]) -> Result<Self, Error> {
        self.with_sizes_strides(sizes, &MemoryFormat::Contiguous.strides_of(sizes)?, false)
    }

    /// Makes it dense and row-major. Its sizes must be static.
    pub fn contiguous(&self) -> Result<Self, Error> {
        self.with_sizes(
            &self.sizes().concrete_sizes().ok_or(Error::NeedsStaticSizes("contiguous"))?,
        )
    }
}

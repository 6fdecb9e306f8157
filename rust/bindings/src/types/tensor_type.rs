//! `TensorType`, with what it inherits from PyTorch's `Type`.

use anyshape_types::{DType, Device, MemoryFormat, TensorFields, TensorType};
use pyo3::exceptions::{PyImportError, PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::device::{self, PyDevice};
use super::shape::{PySymbolicShape, read_shape};
use super::varying::{PyLongVaryingShape, PyStrideVaryingShape};
use super::{OrRaise, arrays, convert, pickle};
use crate::Object;
use crate::dtype;
use crate::invoke::Invoke;

/// What is known of a tensor: its dtype, device, sizes and strides.
#[pyclass(frozen, eq, hash, module = "anyshape", name = "TensorType")]
#[derive(PartialEq, Hash)]
pub struct PyTensorType(pub TensorType);

fn read_dtype(object: &Object<'_>) -> PyResult<Option<DType>> {
    convert::optional(object, dtype::from_python)
}

fn read_device(object: &Object<'_>) -> PyResult<Option<Device>> {
    convert::optional(object, device::read)
}

/// A type with no sizes or strides yet.
fn shapeless(
    scalar_type: &Object<'_>,
    device: &Object<'_>,
    requires_grad: Option<bool>,
    undefined: Option<bool>,
) -> PyResult<TensorType> {
    let (scalar_type, device) = (read_dtype(scalar_type)?, read_device(device)?);
    let unknown = TensorFields::default();
    TensorType::new(TensorFields { scalar_type, device, requires_grad, undefined, ..unknown })
        .or_raise()
}

fn forms(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("anyshape._base.type_forms")
}

#[pymethods]
impl PyTensorType {
    #[staticmethod]
    fn create(tensor: &Object<'_>) -> PyResult<Self> {
        arrays::describe(tensor, TensorType::create).map(Self)
    }

    #[staticmethod]
    #[pyo3(signature = (
        scalar_type, device, sizes, strides, requires_grad = None,
        *, undefined = Some(false), tensor_contiguity = false
    ))]
    fn create_from_sizes_strides(
        scalar_type: &Object<'_>,
        device: &Object<'_>,
        sizes: &Object<'_>,
        strides: &Object<'_>,
        requires_grad: Option<bool>,
        undefined: Option<bool>,
        tensor_contiguity: bool,
    ) -> PyResult<Self> {
        let (sizes, strides) =
            (PyLongVaryingShape::read(sizes)?, PyLongVaryingShape::read(strides)?);
        let base = shapeless(scalar_type, device, requires_grad, undefined)?;
        base.with_varying_sizes_strides(&sizes, &strides, tensor_contiguity).map(Self).or_raise()
    }

    #[staticmethod]
    #[pyo3(signature = (
        scalar_type, device, sizes, stride_properties = None, requires_grad = None,
        *, undefined = Some(false)
    ))]
    fn create_from_symbolic(
        scalar_type: &Object<'_>,
        device: &Object<'_>,
        sizes: &Object<'_>,
        stride_properties: Option<&Object<'_>>,
        requires_grad: Option<bool>,
        undefined: Option<bool>,
    ) -> PyResult<Self> {
        let base = Self(shapeless(scalar_type, device, requires_grad, undefined)?);
        let sized = base.with_symbolic_shapes(sizes)?;
        stride_properties.map_or(Ok(Self(sized.0.clone())), |strides| sized.with_strides(strides))
    }

    #[staticmethod]
    #[pyo3(signature = (scalar_type, device, dim, requires_grad = None))]
    fn create_from_dim(
        scalar_type: &Object<'_>,
        device: &Object<'_>,
        dim: &Object<'_>,
        requires_grad: Option<bool>,
    ) -> PyResult<Self> {
        Self(shapeless(scalar_type, device, requires_grad, Some(false))?).with_dim(dim)
    }

    #[staticmethod]
    fn create_contiguous(
        scalar_type: &Object<'_>,
        device: &Object<'_>,
        sizes: &Object<'_>,
    ) -> PyResult<Self> {
        Self(shapeless(scalar_type, device, None, Some(false))?).with_sizes(sizes)
    }

    #[staticmethod]
    fn from_number_type(number_type: &Object<'_>) -> PyResult<Self> {
        let dtype = forms(number_type.py())?.invoke_method("number_dtype", (number_type,))?;
        Ok(Self(TensorType::from_number_type(read_dtype(&dtype)?)))
    }

    #[staticmethod]
    fn from_annotation<'py>(annotation: &Object<'py>) -> PyResult<Object<'py>> {
        let conversion = annotation.py().import("anyshape._base.contracts.conversion")?;
        conversion.invoke_method("tensor_type_of", (annotation,))
    }

    #[staticmethod]
    fn from_bool_type() -> Self {
        Self(TensorType::from_number_type(Some(DType::Bool)))
    }

    #[staticmethod]
    fn get() -> Self {
        Self(TensorType::get())
    }

    #[staticmethod]
    fn get_inferred() -> Self {
        Self(TensorType::get_inferred())
    }

    #[staticmethod]
    fn parse(text: &str) -> PyResult<Self> {
        text.parse().map(Self).or_raise()
    }

    #[staticmethod]
    #[pyo3(signature = (sizes, *, memory_format = "contiguous"))]
    fn contiguous_strides_of(sizes: &Object<'_>, memory_format: &str) -> PyResult<Vec<i64>> {
        let Some(format) = MemoryFormat::ALL.into_iter().find(|f| f.name() == memory_format) else {
            let known = MemoryFormat::ALL.map(MemoryFormat::name).join(", ");
            return Err(PyValueError::new_err(format!("{memory_format:?} is not one of {known}")));
        };
        format.strides_of(&convert::sizes(sizes)?).or_raise()
    }

    fn scalar_type<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(dtype) = self.0.scalar_type() else { return Ok(None) };
        match dtype::to_descr(py, dtype) {
            Err(error) if error.is_instance_of::<PyImportError>(py) => {
                Ok(Some(PyString::new(py, dtype.name()).into_any()))
            }
            descr => Ok(Some(descr?.into_any())),
        }
    }

    fn device(&self) -> Option<PyDevice> {
        self.0.fields().device.map(PyDevice)
    }

    fn dim(&self) -> Option<usize> {
        self.0.dim()
    }

    fn sizes(&self) -> PyLongVaryingShape {
        PyLongVaryingShape(self.0.sizes())
    }

    fn symbolic_sizes(&self) -> PySymbolicShape {
        PySymbolicShape(self.0.fields().sizes.clone())
    }

    fn strides(&self) -> PyLongVaryingShape {
        PyLongVaryingShape(self.0.strides())
    }

    fn stride_properties(&self) -> PyStrideVaryingShape {
        PyStrideVaryingShape(self.0.fields().stride_properties.clone())
    }

    fn numel(&self) -> PyResult<Option<i64>> {
        self.0.numel().or_raise()
    }

    fn requires_grad(&self) -> Option<bool> {
        self.0.fields().requires_grad
    }

    fn may_require_grad(&self) -> bool {
        self.0.may_require_grad()
    }

    fn undefined(&self) -> Option<bool> {
        self.0.fields().undefined
    }

    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn is_summarized(&self) -> bool {
        self.0.is_summarized()
    }

    fn is_inferred_type(&self) -> bool {
        self.0.is_inferred_type()
    }

    fn with_scalar_type(&self, scalar_type: &Object<'_>) -> PyResult<Self> {
        Ok(Self(self.0.with_scalar_type(read_dtype(scalar_type)?)))
    }

    fn with_device(&self, device: &Object<'_>) -> PyResult<Self> {
        Ok(Self(self.0.with_device(read_device(device)?)))
    }

    fn with_requires_grad(&self, requires_grad: Option<bool>) -> Self {
        Self(self.0.with_requires_grad(requires_grad))
    }

    fn with_undefined(&self) -> Self {
        Self(self.0.with_undefined(Some(true)))
    }

    fn with_possibly_undefined(&self) -> Self {
        Self(self.0.with_undefined(None))
    }

    fn with_dim(&self, dim: &Object<'_>) -> PyResult<Self> {
        self.0.with_dim(convert::rank(dim)?).map(Self).or_raise()
    }

    fn with_symbolic_shapes(&self, sizes: &Object<'_>) -> PyResult<Self> {
        self.0.with_symbolic_shapes(read_shape(sizes)?).map(Self).or_raise()
    }

    fn with_strides(&self, stride_properties: &Object<'_>) -> PyResult<Self> {
        self.0.with_strides(PyStrideVaryingShape::read(stride_properties)?).map(Self).or_raise()
    }

    fn with_sizes(&self, sizes: &Object<'_>) -> PyResult<Self> {
        self.0.with_sizes(&convert::sizes(sizes)?).map(Self).or_raise()
    }

    fn with_sizes_strides(&self, sizes: &Object<'_>, strides: &Object<'_>) -> PyResult<Self> {
        let (sizes, strides) = (convert::sizes(sizes)?, convert::strides(strides)?);
        self.0.with_sizes_strides(&sizes, &strides, false).map(Self).or_raise()
    }

    fn dimensioned_only(&self) -> Self {
        Self(self.0.dimensioned_only())
    }

    fn contiguous(&self) -> PyResult<Self> {
        self.0.contiguous().map(Self).or_raise()
    }

    #[pyo3(signature = (other, *, merge_sizes = true))]
    fn merge(&self, other: &Self, merge_sizes: bool) -> Self {
        Self(self.0.merge(&other.0, merge_sizes))
    }

    #[pyo3(signature = (tensor, *, grad_enabled = true))]
    fn match_tensor(&self, tensor: Option<&Object<'_>>, grad_enabled: bool) -> PyResult<bool> {
        let Some(tensor) = tensor else { return Ok(self.0.match_tensor(None, grad_enabled)) };
        arrays::describe(tensor, |tensor| self.0.match_tensor(Some(tensor), grad_enabled))
    }

    fn is_subtype_of(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<bool> {
        Ok(Self::is_subtype_of_ext(this, other)?.0)
    }

    fn is_subtype_of_ext(this: &Bound<'_, Self>, other: &Object<'_>) -> PyResult<(bool, String)> {
        let Ok(other) = other.cast::<Self>() else {
            return forms(this.py())?.invoke_method("is_subtype_of_form", (this, other))?.extract();
        };
        let mismatch = this.get().0.is_subtype_of_ext(&other.get().0).err();
        Ok(mismatch.map_or((true, String::new()), |why| (false, why.to_string())))
    }

    fn is_identical(&self, other: &Self) -> bool {
        self.0.is_identical(&other.0)
    }

    #[staticmethod]
    fn kind(py: Python<'_>) -> PyResult<Object<'_>> {
        forms(py)?.getattr("TypeKind")?.getattr("TensorType")
    }

    fn str(&self) -> &'static str {
        "Tensor"
    }

    fn annotation_str(&self) -> &'static str {
        self.str()
    }

    fn repr_str(&self) -> &'static str {
        if self.0.is_inferred_type() { "Tensor (inferred)" } else { self.str() }
    }

    #[pyo3(signature = (*, symbols = false))]
    fn torch_str(&self, symbols: bool) -> String {
        self.0.torch_str(symbols)
    }

    fn contained_types(&self) -> Vec<Self> {
        Vec::new()
    }

    fn contained_type_size(&self) -> usize {
        self.contained_types().len()
    }

    fn contained_type(&self, index: &Object<'_>) -> PyResult<Self> {
        let index = convert::index(index)?;
        Err(PyIndexError::new_err(format!(
            "index {index} is out of range: a tensor type contains no types"
        )))
    }

    fn with_contained(&self, contained_types: &Object<'_>) -> PyResult<Self> {
        convert::items(contained_types, "the contained types of a tensor type", 0)?;
        Ok(Self(self.0.clone()))
    }

    fn create_with_contained(&self, contained_types: &Object<'_>) -> PyResult<Self> {
        self.with_contained(contained_types)
    }

    fn has_free_variables(&self) -> bool {
        false
    }

    fn is_union_type(&self) -> bool {
        false
    }

    fn is_module(&self) -> bool {
        false
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        if self.is_inferred_type() {
            return pickle::reduce::<Self>(py, Some("get_inferred"), ());
        }
        let dtype = self.0.scalar_type().map(DType::name);
        let (sizes, properties) = (self.symbolic_sizes(), self.stride_properties());
        let fields =
            (dtype, self.device(), sizes, properties, self.requires_grad(), self.undefined());
        pickle::reduce::<Self>(py, Some("_restore"), fields)
    }

    #[staticmethod]
    fn _restore(
        dtype: &Object<'_>,
        device: &Object<'_>,
        sizes: &Object<'_>,
        properties: &Object<'_>,
        requires_grad: Option<bool>,
        undefined: Option<bool>,
    ) -> PyResult<Self> {
        Self::create_from_symbolic(dtype, device, sizes, Some(properties), requires_grad, undefined)
    }
}

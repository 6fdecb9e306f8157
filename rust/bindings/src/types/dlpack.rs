//! The header in a DLPack capsule. NumPy's own reader refuses bfloat16 and every device but the
//! CPU.

use std::ffi::c_void;
use std::slice;

use anyshape_types::{DType, DTypeKind, Error, MAX_RANK, MemoryFormat};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::OrRaise;

/// `DLTensor`, with which an unversioned capsule starts.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`, as it is in major version 1.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

fn type_code(dtype: DType) -> u8 {
    match dtype.kind() {
        DTypeKind::Signed => 0,
        DTypeKind::Unsigned => 1,
        DTypeKind::Float if dtype == DType::BFloat16 => 4,
        DTypeKind::Float => 2,
        DTypeKind::Complex => 5,
        DTypeKind::Bool => 6,
    }
}

/// The dtype's name, the sizes, the strides in elements, and DLPack's device type and index.
type Described = (Option<&'static str>, Vec<i64>, Vec<i64>, [i32; 2]);

/// Reads a capsule without consuming it, so its destructor still frees the tensor.
#[pyfunction]
pub fn read_dlpack(capsule: &Bound<'_, PyCapsule>) -> PyResult<Described> {
    let tensor = if capsule.is_valid_checked(Some(c"dltensor")) {
        // SAFETY: by the protocol, a live capsule of this name starts with a `DLTensor`.
        unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref() }
    } else {
        let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
        // SAFETY: by the protocol, a live capsule of this name starts with its major version.
        let major = unsafe { pointer.cast::<u32>().read() };
        if major != 1 {
            return Err(PyValueError::new_err(format!("DLPack version {major} is not supported")));
        }
        // SAFETY: this is the layout of major version 1.
        unsafe { &pointer.cast::<Versioned>().as_ref().tensor }
    };
    let rank = tensor.ndim as usize;
    if rank > MAX_RANK {
        return Err(Error::RankTooHigh(rank)).or_raise();
    }
    let per_dim = |start: *const i64| {
        // SAFETY: a tensor's `shape` and `strides` are each null or point to `ndim` integers.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, rank) }.to_vec())
    };
    let sizes = per_dim(tensor.shape).unwrap_or_default();
    let strides = match per_dim(tensor.strides) {
        Some(strides) => strides,
        None => MemoryFormat::Contiguous.strides_of(&sizes).or_raise()?,
    };
    let found = (tensor.code, usize::from(tensor.bits), tensor.lanes);
    let dtype = DType::ALL.into_iter().find(|&d| (type_code(d), 8 * d.itemsize(), 1) == found);
    Ok((dtype.map(DType::name), sizes, strides, tensor.device))
}

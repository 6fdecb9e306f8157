//! NumPy's scalars, made and read with no array in between.

use std::ptr::null_mut;

use anyshape_runtime::HostArray;
use anyshape_types::DType;
use numpy::PyArrayDescrMethods;
use numpy::npyffi::PY_ARRAY_API;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyType};

use super::Array;
use crate::{Object, dtype};

/// How many `float64` arguments of one call need no new array.
const KEPT: usize = 8;

/// `np.float64(value)`.
#[inline]
pub fn float64(py: Python<'_>, value: f64) -> PyResult<Object<'_>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let find = || dtype::to_descr(py, DType::Float64).map(|descr| descr.typeobj().unbind());
    let class = CLASS.get_or_try_init(py, find)?.bind(py).as_type_ptr();
    // SAFETY: the class is a subclass of `float`, and has no other field. NumPy's own
    // `PyArrayScalar_New` allocates it in the same way.
    unsafe {
        let allocate = (*class).tp_alloc.unwrap_or(ffi::PyType_GenericAlloc);
        let scalar = Bound::from_owned_ptr_or_err(py, allocate(class, 0))?;
        (*scalar.as_ptr().cast::<ffi::PyFloatObject>()).ob_fval = value;
        Ok(scalar)
    }
}

/// `np.int64(value)`.
pub fn int64(py: Python<'_>, mut value: i64) -> PyResult<Object<'_>> {
    let descr = dtype::to_descr(py, DType::Int64)?;
    // SAFETY: NumPy copies one element of that dtype, and only borrows the dtype.
    unsafe {
        let (data, descr) = ((&raw mut value).cast(), descr.as_dtype_ptr());
        Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Scalar(py, data, descr, null_mut()))
    }
}

/// A scalar argument as an array of rank 0. For a `float64`, that is one which an earlier call has
/// finished with, since to make and free an array takes as long as a short function does.
///
/// # Safety
///
/// `scalar` must be an instance of `numpy.generic`.
#[inline]
pub unsafe fn as_input<'py>(scalar: &Object<'py>) -> Option<Array<'py>> {
    static ARRAYS: [PyOnceLock<Py<PyAny>>; KEPT] = [const { PyOnceLock::new() }; KEPT];
    // SAFETY: by this function's contract.
    let (py, new) = (scalar.py(), || unsafe { Array::from_scalar(scalar) });
    let Ok(float) = scalar.cast::<PyFloat>() else { return new() };
    for place in &ARRAYS {
        let Some(kept) = place.get(py) else {
            return new().inspect(|array| _ = place.set(py, array.as_any().clone().unbind()));
        };
        // SAFETY: the object is live.
        if unsafe { ffi::Py_REFCNT(kept.as_ptr()) } == 1
            && let Some(array) = Array::new(kept.bind(py))
            && let header = array.header()
            && (header.dtype, header.dims, header.writable) == (DType::Float64, &[], true)
        {
            // SAFETY: it has one element of that type, which nothing else can see.
            unsafe { header.data.cast::<f64>().write_unaligned(float.value()) };
            return Some(array);
        }
    }
    new()
}

/// The NumPy scalar that lies in memory as `element` does.
pub fn from_element(py: Python<'_>, dtype: DType, mut element: [u64; 2]) -> PyResult<Object<'_>> {
    let (data, descr) = (element.as_mut_ptr().cast(), crate::dtype::to_descr(py, dtype)?);
    // SAFETY: no dtype is larger than an element. The function copies it, and borrows the descriptor.
    unsafe {
        let scalar = numpy::PY_ARRAY_API.PyArray_Scalar(
            py,
            data,
            descr.as_ptr().cast(),
            std::ptr::null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, scalar)
    }
}

//! An ndarray's header, read in place: no allocation, no Python code, and any number of dimensions.

use std::ffi::c_int;
use std::slice;

use anyshape_types::{DType, Error, TensorDescription};
use numpy::npyffi::npy_intp;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::dtype;

const _: () =
    assert!(size_of::<npy_intp>() == size_of::<i64>(), "only 64-bit targets are supported");

/// What an ndarray says of itself.
///
/// The slices point into the array object, which frees them if its `shape` is assigned to. Copy
/// what you need before running Python code or releasing the GIL.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    /// `None` for a dtype that is none of ours.
    pub dtype: Option<DType>,
    pub sizes: &'a [i64],
    /// In bytes.
    pub strides: &'a [i64],
    /// NumPy's `NPY_ARRAY_*` bits.
    pub flags: c_int,
    descr: Borrowed<'a, 'a, PyArrayDescr>,
}

impl<'a> Header<'a> {
    #[inline]
    pub fn of(array: &'a Bound<'_, PyUntypedArray>) -> Self {
        // SAFETY: `array` is a live ndarray and the GIL is held.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        let per_dim = |start: *mut npy_intp| match fields.nd {
            // The pointers are null at rank 0.
            0 => &[][..],
            // SAFETY: NumPy keeps `nd` sizes and `nd` strides, each as wide as an `i64`.
            rank => unsafe { slice::from_raw_parts(start.cast::<i64>(), rank as usize) },
        };
        // SAFETY: an ndarray always owns a reference to a dtype.
        let descr = unsafe { Borrowed::from_ptr(array.py(), fields.descr.cast()).cast_unchecked() };
        Self {
            dtype: dtype::from_descr(&descr),
            sizes: per_dim(fields.dimensions),
            strides: per_dim(fields.strides),
            flags: fields.flags,
            descr,
        }
    }

    /// Whether the elements are in this machine's byte order.
    #[inline]
    pub fn is_native(&self) -> bool {
        self.descr.is_native_byteorder() != Some(false)
    }

    /// The array as the `types` crate sees it.
    #[inline]
    pub fn description(&self) -> Result<TensorDescription<'a>, Error> {
        let itemsize = self.dtype.map_or_else(|| self.descr.itemsize(), DType::itemsize);
        TensorDescription::from_header(self.dtype, self.sizes, Some(self.strides), itemsize as i64)
    }
}

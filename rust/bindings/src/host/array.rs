//! The ndarrays that plans can read in place, and the making of new ones.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::slice;

use anyshape_graph::layout::Layout;
use anyshape_runtime::HostArray;
use anyshape_types::DType;
use numpy::npyffi::{
    NPY_ARRAY_ENSUREARRAY, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object,
};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, intern};

use crate::dtype;
use crate::header::Header;
use crate::invoke::Invoke;

/// NumPy's private flag for an array that warns when it is first written, as the results of
/// `np.broadcast_arrays` do. A plan leaves that write to NumPy.
const WARNS_ON_WRITE: c_int = 1 << 31;

/// A plain ndarray of one of our dtypes, in native byte order.
#[derive(Clone)]
pub struct Array<'py> {
    object: Bound<'py, PyUntypedArray>,
    dtype: DType,
}

// SAFETY: `new` has checked the header, and an ndarray keeps its memory alive.
unsafe impl HostArray for Array<'_> {
    #[inline]
    fn header(&self) -> anyshape_runtime::Header<'_> {
        // SAFETY: the object is a live ndarray, and the GIL is held.
        let fields = unsafe { &(*self.object.as_array_ptr()).fields };
        let (dims, strides) = match fields.nd as usize {
            // The pointers are null at rank 0.
            0 => (&[][..], &[][..]),
            // SAFETY: NumPy keeps `nd` sizes, none of them negative, and `nd` strides.
            rank => unsafe {
                (
                    slice::from_raw_parts(fields.dimensions.cast(), rank),
                    slice::from_raw_parts(fields.strides, rank),
                )
            },
        };
        let writable = fields.flags & (NPY_ARRAY_WRITEABLE | WARNS_ON_WRITE) == NPY_ARRAY_WRITEABLE;
        anyshape_runtime::Header {
            dtype: self.dtype,
            data: fields.data.cast(),
            dims,
            strides,
            writable,
        }
    }
}

impl<'py> Array<'py> {
    /// `object`, if a plan can read it.
    #[inline]
    pub fn new(object: &Bound<'py, PyAny>) -> Option<Self> {
        let object = object.cast_exact::<PyUntypedArray>().ok()?;
        let header = Header::of(object);
        let dtype = header.dtype.filter(|&dtype| dtype != DType::BFloat16)?;
        header.is_native().then(|| Self { object: object.clone(), dtype })
    }

    /// A NumPy scalar as an array of rank 0.
    ///
    /// # Safety
    ///
    /// `scalar` must be an instance of `numpy.generic`.
    pub unsafe fn from_scalar(scalar: &Bound<'py, PyAny>) -> Option<Self> {
        let py = scalar.py();
        // SAFETY: by this function's contract. With no dtype given, the scalar's own is used.
        let array = unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                PY_ARRAY_API.PyArray_FromScalar(py, scalar.as_ptr(), null_mut()),
            )
        };
        Self::new(&array.ok()?)
    }

    /// The first element as a NumPy scalar. The array must be of rank 0.
    pub fn to_scalar(&self) -> PyResult<Bound<'py, PyAny>> {
        let py = self.object.py();
        // SAFETY: the function takes over a reference to an array, and gives back a new reference.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                PY_ARRAY_API.PyArray_Return(py, self.object.clone().into_ptr().cast()),
            )
        }
    }

    /// The only element as a Python number, as `item()` gives it.
    pub fn to_number(&self) -> PyResult<Bound<'py, PyAny>> {
        let (py, header) = (self.object.py(), self.header());
        // SAFETY: an array of rank 0 has one element of its dtype.
        unsafe {
            match (header.dtype, header.dims) {
                (DType::Float64, []) => {
                    header.data.cast::<f64>().read_unaligned().into_bound_py_any(py)
                }
                (DType::Int64, []) => {
                    header.data.cast::<i64>().read_unaligned().into_bound_py_any(py)
                }
                _ => self.object.invoke_method(intern!(py, "item"), ()),
            }
        }
    }

    /// `np.asarray(object)`, if a plan can read that.
    #[inline]
    pub fn converted(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        if object.is_exact_instance_of::<PyUntypedArray>() {
            return Ok(Self::new(object));
        }
        let (py, flags) = (object.py(), NPY_ARRAY_ENSUREARRAY);
        // SAFETY: the object is live. No dtype and no limits on the rank are given.
        let array = unsafe {
            let array = PY_ARRAY_API.PyArray_FromAny(
                py,
                object.as_ptr(),
                null_mut(),
                0,
                0,
                flags,
                null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)?
        };
        Ok(Self::new(&array))
    }

    pub fn as_any(&self) -> &Bound<'py, PyAny> {
        self.object.as_any()
    }

    /// A new array of a dense `layout`, in memory that NumPy allocates.
    pub fn allocate(py: Python<'py>, dtype: DType, layout: &Layout) -> PyResult<Self> {
        // SAFETY: NumPy allocates room for every element, which a dense layout stays within.
        unsafe { Self::with_data(py, dtype, layout, null_mut(), 0) }
    }

    /// The same filled with zeros, as `np.zeros` makes it where the layout is one of its two.
    pub fn zeros(py: Python<'py>, dtype: DType, layout: &Layout) -> PyResult<Self> {
        let is_row_major = layout.is_row_major(dtype.itemsize());
        if !is_row_major && !layout.is_column_major(dtype.itemsize()) {
            let array = Self::allocate(py, dtype, layout)?;
            // SAFETY: the array is new, and its layout is dense.
            unsafe { array.header().data.write_bytes(0, layout.len() * dtype.itemsize()) };
            return Ok(array);
        }
        let descr = dtype::to_descr(py, dtype)?;
        // SAFETY: NumPy only reads the sizes, and takes over the reference to the dtype.
        let object = unsafe {
            let array = PY_ARRAY_API.PyArray_Zeros(
                py,
                layout.dims.len() as c_int,
                layout.dims.as_ptr().cast_mut().cast(),
                descr.into_ptr().cast(),
                c_int::from(!is_row_major),
            );
            Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
        };
        Ok(Self { object, dtype })
    }

    /// Some of this array's elements, writable if it is.
    ///
    /// # Safety
    ///
    /// `layout`, measured from the first element, must stay within the elements.
    pub unsafe fn view(&self, layout: &Layout) -> PyResult<Self> {
        let (py, header) = (self.object.py(), self.header());
        // A view takes `WARNS_ON_WRITE` from its base by itself.
        let flags = Header::of(&self.object).flags & NPY_ARRAY_WRITEABLE;
        // SAFETY: by this function's contract. The view takes over a reference to its base, which
        // keeps the memory alive.
        unsafe {
            let view = Self::with_data(
                py,
                self.dtype,
                layout,
                header.data.wrapping_offset(layout.offset),
                flags,
            )?;
            match PY_ARRAY_API.PyArray_SetBaseObject(
                py,
                view.object.as_array_ptr(),
                self.object.clone().into_ptr(),
            ) {
                0 => Ok(view),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }

    unsafe fn with_data(
        py: Python<'py>,
        dtype: DType,
        layout: &Layout,
        data: *mut u8,
        flags: c_int,
    ) -> PyResult<Self> {
        let descr = dtype::to_descr(py, dtype)?;
        // SAFETY: NumPy only reads the sizes and strides, and takes over the reference to the
        // dtype.
        let object = unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                descr.into_ptr().cast(),
                layout.dims.len() as c_int,
                layout.dims.as_ptr().cast_mut().cast(),
                layout.strides.as_ptr().cast_mut(),
                data.cast(),
                flags,
                null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
        };
        Ok(Self { object, dtype })
    }
}

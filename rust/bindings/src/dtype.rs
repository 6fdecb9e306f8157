//! Between NumPy's dtypes and ours. A [`DType`] has no byte order, so these functions ignore it.

use std::ffi::{c_int, c_long};

use anyshape_types::DType;
use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

use crate::invoke::Invoke;

/// Our dtype for each of NumPy's built-in type numbers.
const BY_TYPE_NUMBER: [Option<DType>; 24] = {
    use DType::*;
    let (long, ulong) = if size_of::<c_long>() == 8 { (Int64, UInt64) } else { (Int32, UInt32) };
    let first = [
        Bool, Int8, UInt8, Int16, UInt16, Int32, UInt32, long, ulong, Int64, UInt64, Float32,
        Float64,
    ];
    let mut table = [None; 24];
    let mut number = 0;
    while number < first.len() {
        table[number] = Some(first[number]);
        number += 1;
    }
    (table[14], table[15], table[23]) = (Some(Complex64), Some(Complex128), Some(Float16));
    table
};

/// NumPy numbers the dtypes of other packages from here.
const FIRST_USER_TYPE: c_int = 256;

/// Our dtype for one of NumPy's, if we have one. No Python code runs.
#[inline]
pub fn from_descr(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    match descr.num() {
        FIRST_USER_TYPE.. => from_user_descr(descr),
        number => *BY_TYPE_NUMBER.get(usize::try_from(number).ok()?)?,
    }
}

#[cold]
fn from_user_descr(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    let named = descr.typeobj().name().is_ok_and(|name| name == DType::BFloat16.name());
    (named && descr.itemsize() == DType::BFloat16.itemsize()).then_some(DType::BFloat16)
}

/// Our dtype for anything that `numpy.dtype` accepts, or for the text `"bfloat16"`.
pub fn from_python(object: &Bound<'_, PyAny>) -> PyResult<DType> {
    let name = object.cast::<PyString>().ok().and_then(|name| name.to_str().ok());
    if let Some(dtype) = name.and_then(DType::from_name) {
        return Ok(dtype);
    }
    let descr = match object.cast::<PyArrayDescr>() {
        Ok(descr) => descr.clone(),
        Err(_) => object.py().get_type::<PyArrayDescr>().invoke((object,))?.cast_into()?,
    };
    from_descr(&descr).ok_or_else(|| {
        let known = DType::ALL.map(DType::name).join(", ");
        PyTypeError::new_err(format!("the dtype {descr} is not supported: use one of {known}"))
    })
}

/// NumPy's dtype, in native byte order. For bfloat16 this fails unless `ml_dtypes` is installed.
pub fn to_descr(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static DESCRS: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    let descr = DESCRS[dtype as usize].get_or_try_init(py, || {
        if dtype == DType::BFloat16 {
            py.import("ml_dtypes")?;
        }
        PyArrayDescr::new(py, dtype.name()).map(Bound::unbind)
    })?;
    Ok(descr.bind(py).clone())
}

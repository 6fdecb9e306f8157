//! Any array as a [`TensorDescription`]: NumPy's straight from its header, and the rest through
//! `anyshape._base.foreign`. No element is read.

use anyshape_types::{DType, TensorDescription};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use super::{OrRaise, WithNames, convert};
use crate::Object;
use crate::header::Header;
use crate::invoke::Invoke;

/// Hands the description of `array` to `then`, which must run no Python code.
#[inline]
pub fn describe<T>(
    array: &Object<'_>,
    then: impl FnOnce(&TensorDescription<'_>) -> T,
) -> PyResult<T> {
    match array.cast::<PyUntypedArray>().or_else(|_| WithNames::strip(array).cast()) {
        Ok(array) => Ok(then(&Header::of(array).description().or_raise()?)),
        Err(_) => Ok(then(&Foreign::read(array)?.description()?)),
    }
}

/// The fields of `anyshape._base.foreign.Description`.
#[derive(FromPyObject)]
struct Foreign {
    dtype: Option<String>,
    #[pyo3(from_py_with = convert::sizes)]
    sizes: Vec<i64>,
    #[pyo3(from_py_with = optional_strides)]
    strides: Option<Vec<i64>>,
    unit: i64,
    device: Option<String>,
    requires_grad: bool,
}

fn optional_strides(strides: &Object<'_>) -> PyResult<Option<Vec<i64>>> {
    convert::optional(strides, convert::strides)
}

impl Foreign {
    fn read(array: &Object<'_>) -> PyResult<Self> {
        let py = array.py();
        let described = py.import("anyshape._base.foreign")?.invoke_method("describe", (array,))?;
        // The derived reader wraps what went wrong in a `TypeError` of its own.
        described.extract().map_err(|error: PyErr| error.cause(py).unwrap_or(error))
    }

    fn description(&self) -> PyResult<TensorDescription<'_>> {
        let dtype = self.dtype.as_deref().and_then(DType::from_name);
        let mut description =
            TensorDescription::from_header(dtype, &self.sizes, self.strides.as_deref(), self.unit)
                .or_raise()?;
        description.device = self.device.as_deref().and_then(|device| device.parse().ok());
        description.requires_grad = self.requires_grad;
        Ok(description)
    }
}

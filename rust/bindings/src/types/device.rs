//! `Device`. Wherever one is expected, its text will do.

use anyshape_types::Device;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::{OrRaise, convert, pickle};
use crate::Object;

/// Where a tensor's memory is: a kind of device and perhaps an index.
#[pyclass(frozen, module = "anyshape", name = "Device")]
pub struct PyDevice(pub Device);

pub fn read(object: &Object<'_>) -> PyResult<Device> {
    match (object.cast::<PyDevice>(), object.cast::<PyString>()) {
        (Ok(device), _) => Ok(device.get().0),
        (_, Ok(text)) => text.to_str()?.parse().or_raise(),
        _ => Err(convert::wrong_type(object, "a device", "a str or a Device")),
    }
}

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (device, index = None))]
    fn new(device: &Object<'_>, index: Option<&Object<'_>>) -> PyResult<Self> {
        let device = read(device)?;
        let Some(index) = index else { return Ok(Self(device)) };
        if device.index().is_some() {
            return Err(PyValueError::new_err(format!("the device {device} already has an index")));
        }
        let index = convert::count(index, "a device index")?;
        format!("{device}:{index}").parse().map(Self).or_raise()
    }

    fn r#type(&self) -> &'static str {
        self.0.kind()
    }

    fn index(&self) -> Option<u16> {
        self.0.index()
    }

    fn __eq__(&self, other: &Object<'_>) -> Py<PyAny> {
        let equal = match (other.cast::<Self>(), other.cast::<PyString>()) {
            (Ok(other), _) => Some(other.get().0 == self.0),
            (_, Ok(text)) => Some(*text == *self.__str__()),
            _ => None,
        };
        convert::equality(other.py(), equal)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, &self.__str__()).hash()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        pickle::reduce::<Self>(py, None, (self.__str__(),))
    }
}

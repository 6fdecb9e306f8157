//! The callable that `checked` returns. The Python subclass supplies `_compile`.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::signature::{Call, Contract};
use super::values::Real;
use crate::Object;
use crate::invoke::Invoke;

#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Checked {
    #[pyo3(get, name = "_function")]
    function: Py<PyAny>,
    /// Empty until it is needed, because annotations may name what is defined later.
    contract: OnceLock<Py<Contract>>,
}

#[pymethods]
impl Checked {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self { function, contract: OnceLock::new() }
    }

    fn _contract<'a>(this: &'a Bound<'_, Self>) -> PyResult<&'a Py<Contract>> {
        let contract = &this.get().contract;
        if let Some(contract) = contract.get() {
            return Ok(contract);
        }
        // Threads may each compile one, with no lock held, and the first to finish wins.
        let compiled = this.invoke_method(intern!(this.py(), "_compile"), ())?.cast_into()?;
        Ok(contract.get_or_init(|| compiled.unbind()))
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let call = Call { contract: Self::_contract(this)?.get(), args, kwargs };
        call.run(this.get().function.bind(this.py()), &Real(call))
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<&Object<'py>>,
        _owner: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        static METHOD: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        match instance {
            Some(instance) => {
                METHOD.import(this.py(), "types", "MethodType")?.invoke((this, instance))
            }
            None => Ok(this.into_any()),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        visit.call(self.contract.get())
    }
}

//! The Python objects behind a graph's host calls.
//!
//! A graph holds only data. It is shared among plans, so a Python reference in it would have no one
//! owner to report it to the garbage collector, and a cycle through it would never be freed.

use anyshape_graph::HostCall;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use rustc_hash::FxHashMap;

use super::LinkedCall;

/// The linked form of each host call of a graph, by the address of the call's data. Passes share
/// that data and do not copy it, so one table serves a graph and all that are made from it.
#[derive(Default)]
pub struct Functions(FxHashMap<usize, Py<LinkedCall>>);

fn address(call: &HostCall) -> usize {
    std::ptr::from_ref(call).addr()
}

impl Functions {
    pub fn add(&mut self, py: Python<'_>, call: LinkedCall) -> PyResult<()> {
        self.0.insert(address(&call.data), Py::new(py, call)?);
        Ok(())
    }

    #[inline]
    pub fn of(&self, call: &HostCall) -> PyResult<&Py<LinkedCall>> {
        self.0.get(&address(call)).ok_or_else(|| {
            PyValueError::new_err(format!("the call of `{}` has not been linked", call.function))
        })
    }

    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        Self(self.0.iter().map(|(&address, call)| (address, call.clone_ref(py))).collect())
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.values().try_for_each(|call| visit.call(call))
    }
}

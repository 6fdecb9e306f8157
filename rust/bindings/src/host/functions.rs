//! The Python functions behind a graph's host calls.
//!
//! A graph names them by position. It is shared among plans, so a reference that it held would have
//! no one owner to show it to Python's collector, and a cycle through it would never be freed.

use std::any::Any;
use std::sync::Arc;

use anyshape_graph::HostCall;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

#[derive(Default)]
pub struct Functions(Vec<Py<PyAny>>);

impl Functions {
    /// Returns what a [`HostCall`] holds in place of `function`.
    pub fn add(&mut self, function: Py<PyAny>) -> Arc<dyn Any + Send + Sync> {
        self.0.push(function);
        Arc::new(self.0.len() - 1)
    }

    pub fn of(&self, call: &HostCall) -> Option<&Py<PyAny>> {
        self.0.get(*call.function.downcast_ref::<usize>()?)
    }

    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        Self(self.0.iter().map(|function| function.clone_ref(py)).collect())
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|function| visit.call(function))
    }
}

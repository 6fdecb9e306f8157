//! Tapes and backward passes, for the tracer. `_core.pyi` has the docs.

use anyshape_graph::autodiff::{Backward, Gaps, GradError, Tape};
use anyshape_graph::{FloatId, NodeId};
use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::builder::{PyBuilder, nodes};
use super::convert::raise;

create_exception!(anyshape._core, NoGradient, PyException, "A line cannot be differentiated.");

pub(super) fn refuse(error: GradError) -> PyErr {
    match error {
        GradError::At(obstacle, at) => {
            let line = (at.file.to_string(), at.line, at.function.to_string());
            NoGradient::new_err((obstacle.to_string(), obstacle.advice(), line))
        }
        GradError::Build(error) => raise(error),
    }
}

fn gaps(level: usize) -> PyResult<Gaps> {
    let found = [Gaps::None, Gaps::Unused, Gaps::Discarded].get(level).copied();
    found.ok_or_else(|| PyValueError::new_err("unknown level of gaps"))
}

#[pyclass(name = "Tape", module = "anyshape._core")]
pub struct PyTape(Tape, Py<PyBuilder>);

#[pymethods]
impl PyTape {
    #[new]
    fn new(builder: Bound<'_, PyBuilder>) -> Self {
        let tape = Tape::open(&mut builder.borrow_mut().0);
        Self(tape, builder.unbind())
    }

    #[staticmethod]
    fn over(
        builder: Bound<'_, PyBuilder>,
        ids: Vec<usize>,
        parameters: Vec<usize>,
        live: Vec<usize>,
    ) -> Self {
        let tape = Tape::over(nodes(ids), &nodes(parameters), &nodes(live));
        Self(tape, builder.unbind())
    }

    fn is_straight(&self, py: Python<'_>) -> bool {
        self.0.is_straight(&self.1.borrow(py).0)
    }

    fn watch(&mut self, py: Python<'_>, x: usize) -> PyResult<usize> {
        let alias = self.0.watch(&mut self.1.borrow_mut(py).0, NodeId::new(x));
        alias.map(NodeId::index).map_err(raise)
    }

    fn watch_float(&mut self, py: Python<'_>, a: usize) -> PyResult<usize> {
        let alias = self.0.watch_float(&mut self.1.borrow_mut(py).0, FloatId::new(a));
        alias.map(FloatId::index).map_err(raise)
    }

    fn close(&mut self, py: Python<'_>) -> PyResult<()> {
        self.0.close(&mut self.1.borrow_mut(py).0).map_err(refuse)
    }

    fn backward(&self, py: Python<'_>) -> PyBackward {
        PyBackward(Backward::new(&self.0, &mut self.1.borrow_mut(py).0), self.1.clone_ref(py))
    }
}

#[pyclass(name = "Backward", module = "anyshape._core")]
pub struct PyBackward(Backward, Py<PyBuilder>);

#[pymethods]
impl PyBackward {
    fn requires_grad(&self, py: Python<'_>, x: usize) -> bool {
        self.0.requires_grad(&self.1.borrow(py).0, NodeId::new(x))
    }

    fn has_cotangent(&self, x: usize) -> bool {
        self.0.has_cotangent(NodeId::new(x))
    }

    #[pyo3(signature = (x, term, level, mask=None))]
    fn add(
        &mut self,
        py: Python<'_>,
        x: usize,
        term: usize,
        level: usize,
        mask: Option<usize>,
    ) -> PyResult<()> {
        let (term, mask) = ((NodeId::new(term), gaps(level)?), mask.map(NodeId::new));
        self.0.add_masked(&mut self.1.borrow_mut(py).0, NodeId::new(x), term, mask).map_err(refuse)
    }

    fn take(&mut self, py: Python<'_>, x: usize) -> PyResult<Option<(usize, usize)>> {
        let taken = self.0.take(&mut self.1.borrow_mut(py).0, NodeId::new(x)).map_err(refuse)?;
        Ok(taken.map(|(cotangent, gaps)| (cotangent.index(), gaps as usize)))
    }

    fn borrow(&mut self, py: Python<'_>, x: usize) -> PyResult<(usize, usize)> {
        let lent = self.0.borrow(&mut self.1.borrow_mut(py).0, NodeId::new(x));
        lent.map(|(buffer, gaps)| (buffer.index(), gaps as usize)).map_err(refuse)
    }

    fn repay(&mut self, py: Python<'_>, x: usize, buffer: usize, level: usize) -> PyResult<()> {
        let (x, buffer) = (NodeId::new(x), NodeId::new(buffer));
        self.0.repay(&mut self.1.borrow_mut(py).0, x, buffer, gaps(level)?).map_err(refuse)
    }

    fn advance(&mut self, noted: &Bound<'_, PyDict>) -> PyResult<Option<usize>> {
        let is_noted = |value: NodeId| noted.contains(value.index()).unwrap_or(false);
        let stop = self.0.advance(&mut self.1.borrow_mut(noted.py()).0, is_noted);
        Ok(stop.map_err(refuse)?.map(NodeId::index))
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Vec<usize>> {
        let gradients = self.0.finish(&mut self.1.borrow_mut(py).0).map_err(refuse)?;
        Ok(gradients.into_iter().map(NodeId::index).collect())
    }
}

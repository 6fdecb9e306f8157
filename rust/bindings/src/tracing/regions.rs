//! The builder's methods for regions and side exits. `_core.pyi` has the docs.

use anyshape_graph::{Builder, Carried, FloatOp, NodeId};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::builder::{PyBuilder, node, nodes, value};
use super::convert::{Dtype, Size, comparison, dims, named, raise};
use crate::contract::PyCondition;

/// A view of a builder that may have control flow.
#[pyclass(frozen, module = "anyshape._core")]
pub struct RegionBuilder(Py<PyBuilder>);

impl RegionBuilder {
    fn with<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Builder) -> T) -> T {
        work(&mut self.0.borrow_mut(py).0)
    }
}

pub(super) fn indices(values: Vec<NodeId>) -> Vec<usize> {
    values.into_iter().map(NodeId::index).collect()
}

#[pymethods]
impl RegionBuilder {
    #[new]
    fn new(builder: Bound<'_, PyBuilder>) -> Self {
        builder.borrow_mut().0.allow_exits();
        Self(builder.unbind())
    }

    fn guard(&self, py: Python<'_>, x: usize) {
        self.with(py, |builder| builder.guard(node(x)));
    }

    fn demands<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let builder = self.0.borrow(py);
        let demands = builder.0.demands().map(|(known, origin)| {
            let known: Vec<_> = known.iter().cloned().map(PyCondition).collect();
            (known, origin.place()).into_pyobject(py)
        });
        demands.collect()
    }

    fn guard_fits(&self, py: Python<'_>, size: Size) {
        self.with(py, |builder| builder.guard_fits(&size.0));
    }

    fn needs_snapshot(&self, py: Python<'_>, is_at_start: bool) -> bool {
        self.with(py, |builder| builder.needs_snapshot(is_at_start))
    }

    fn has_changed_since(&self, py: Python<'_>, count: usize) -> bool {
        self.with(py, |builder| builder.has_changed_since(count))
    }

    fn attach_snapshot(
        &self,
        py: Python<'_>,
        call: usize,
        count: usize,
        is_at_start: bool,
    ) -> PyResult<()> {
        self.with(py, |builder| builder.attach_snapshot(node(call), count, is_at_start))
            .map_err(raise)
    }

    fn item(&self, py: Python<'_>, x: usize, name: &str) -> PyResult<Size> {
        self.with(py, |builder| builder.item(node(x), name)).map(Size).map_err(raise)
    }

    fn math(&self, py: Python<'_>, op: &str, operands: Vec<usize>) -> PyResult<usize> {
        let op = named(op, FloatOp::from_name)?;
        value(self.with(py, |builder| builder.math(op, &nodes(operands))))
    }

    fn complex(&self, py: Python<'_>, real: usize, imag: usize) -> PyResult<usize> {
        value(self.with(py, |builder| builder.complex(node(real), node(imag))))
    }

    fn open_body(&self, py: Python<'_>, is_arm: bool) -> usize {
        self.with(py, |builder| builder.open_body(is_arm))
    }

    fn enter_body(&self, py: Python<'_>, body: usize) {
        self.with(py, |builder| builder.enter_body(body));
    }

    fn leave_body(&self, py: Python<'_>) {
        self.with(py, Builder::leave_body);
    }

    fn discard_body(&self, py: Python<'_>, body: usize) -> PyResult<()> {
        self.with(py, |builder| builder.discard_body(body)).map_err(raise)
    }

    fn start_body(&self, py: Python<'_>) {
        self.with(py, Builder::start_body);
    }

    fn loop_index(&self, py: Python<'_>, name: &str) -> Size {
        Size(self.with(py, |builder| builder.loop_index(name)))
    }

    fn parameter(&self, py: Python<'_>, dtype: Dtype, shape: Vec<Size>) -> PyResult<usize> {
        value(self.with(py, |builder| builder.parameter(dtype.0, dims(shape))))
    }

    fn given(&self, py: Python<'_>, a: Size, how: &str, b: Size) -> PyResult<()> {
        let how = comparison(how)?;
        self.with(py, |builder| builder.given(&a.0, how, &b.0)).map_err(raise)
    }

    fn add_loop(
        &self,
        py: Python<'_>,
        body: usize,
        count: Option<usize>,
        carried: Vec<([usize; 3], Vec<Size>)>,
        go_on: usize,
    ) -> PyResult<Vec<usize>> {
        let carried = carried.into_iter().map(|(values, shape)| {
            let [initial, inside, next] = values.map(node);
            Carried { initial, inside, next, dims: dims(shape) }
        });
        let carried: Vec<_> = carried.collect();
        let added = self.with(py, |b| b.add_loop(body, count.map(node), &carried, node(go_on)));
        added.map(indices).map_err(raise)
    }

    fn add_branch(
        &self,
        py: Python<'_>,
        test: usize,
        arms: [(usize, Vec<usize>); 2],
        shapes: Vec<Vec<Size>>,
    ) -> PyResult<Vec<usize>> {
        let arms = arms.map(|(body, outputs)| (body, nodes(outputs)));
        let shapes = shapes.into_iter().map(dims).collect();
        self.with(py, |b| b.add_branch(node(test), arms, shapes)).map(indices).map_err(raise)
    }

    fn __traverse__(&self, visit: pyo3::PyVisit<'_>) -> Result<(), pyo3::PyTraverseError> {
        visit.call(&self.0)
    }
}

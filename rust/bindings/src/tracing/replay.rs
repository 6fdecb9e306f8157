//! The builder's methods for reading nodes back and replaying them. `_core.pyi` has the docs.

use anyshape_graph::autodiff::{self, Tape};
use anyshape_graph::batch::Batcher;
use anyshape_graph::{Builder, NodeId, Op, Point, Reduction, View};
use anyshape_types::{SymInt, Symbol};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PySet;
use pyo3::types::PyTuple;

use super::PyIr;
use super::autodiff::refuse;
use super::builder::{PyBuilder, node, nodes, value};
use super::convert::{Size, raise, sizes};
use super::regions::indices;
use crate::dtype;

/// From this cost on, a ufunc takes longer to compute again than to load.
const COSTLY: u32 = 16;

#[pyclass(frozen, module = "anyshape._core")]
pub struct Replayer(Py<PyBuilder>);

#[pyclass(frozen, name = "Point", module = "anyshape._core")]
pub struct PyPoint(Point);

#[pymethods]
impl PyPoint {
    #[getter]
    fn nodes(&self) -> usize {
        self.0.nodes
    }
}

type Parts = (Option<usize>, Vec<usize>, Vec<usize>, Vec<(usize, Vec<usize>)>);

impl Replayer {
    fn with<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Builder) -> T) -> T {
        work(&mut self.0.borrow_mut(py).0)
    }
}

fn symbols<'a>(symbols: impl IntoIterator<Item = &'a Symbol>) -> Vec<Size> {
    symbols.into_iter().map(|symbol| Size(SymInt::from(symbol.clone()))).collect()
}

/// What the passes in Python tell apart.
fn kind(builder: &Builder, id: NodeId) -> &'static str {
    let node = &builder.nodes()[id];
    match &node.op {
        _ if builder.is_fixed(id) => "fixed",
        _ if Tape::is_stopped(builder, id) => "stop",
        Op::Input(_) => "parameter",
        Op::View(View::Index(map))
            if map.is_identity() && builder.dims(id) == builder.dims(node.operands[0]) =>
        {
            "alias"
        }
        Op::View(View::Index(_)) => "view",
        Op::View(View::Reshape) => "reshape",
        Op::Number(_) => "number",
        Op::Empty(_) => "empty",
        Op::Item(_) => "item",
        Op::Result(_) => "result",
        Op::Store(_) => "store",
        Op::For(_) => "for",
        Op::While(_) => "while",
        Op::If(_) => "if",
        Op::Call(call) if call.is_effect => "effect",
        Op::Call(_) => "call",
        Op::Scan(by, _) if *by != Reduction::Sum => "ruled",
        Op::Correlate(_) => "ruled",
        Op::Map(ufunc) if ufunc.cost() >= COSTLY => "costly",
        Op::Math(_) => "costly",
        Op::Matmul | Op::Reduce(..) | Op::Update(_) | Op::Scatter(_) => "stored",
        _ => "cheap",
    }
}

#[pymethods]
impl Replayer {
    #[new]
    fn new(builder: Py<PyBuilder>) -> Self {
        Self(builder)
    }

    // Reading

    fn describe(&self, py: Python<'_>, x: usize) -> (&'static str, Vec<usize>, bool, usize) {
        self.with(py, |builder| {
            let found = &builder.nodes()[node(x)];
            let count =
                builder.region(node(x)).map_or(found.op.result_count(), |x| x.bodies[0].1.len());
            (kind(builder, node(x)), indices(found.operands.to_vec()), found.op.is_write(), count)
        })
    }

    fn dtype<'py>(&self, py: Python<'py>, x: usize) -> PyResult<Bound<'py, PyAny>> {
        dtype::to_descr(py, self.with(py, |builder| builder.dtype(node(x)))).map(Bound::into_any)
    }

    fn dims<'py>(&self, py: Python<'py>, x: usize) -> PyResult<Bound<'py, PyTuple>> {
        self.with(py, |builder| sizes(py, builder.nodes()[node(x)].dims()))
    }

    fn is_true(&self, py: Python<'_>, x: usize) -> bool {
        self.with(py, |b| matches!(&b.nodes()[node(x)].op, Op::Constant(x) if x.to_bytes() == [1]))
    }

    fn symbols(&self, py: Python<'_>, x: usize) -> Vec<Size> {
        self.with(py, |builder| symbols(&builder.nodes()[node(x)].symbols()))
    }

    fn nodes_of(&self, py: Python<'_>, body: usize) -> Vec<usize> {
        self.with(py, |builder| indices(builder.nodes_of(body)))
    }

    fn guards_of(&self, py: Python<'_>, body: usize) -> Vec<(usize, Option<usize>, Vec<Size>)> {
        self.with(py, |builder| {
            let guard = |(at, (position, test)): (_, (_, Option<NodeId>))| {
                (position, test.map(NodeId::index), symbols(&builder.guard_symbols(body, at)))
            };
            builder.guards_of(body).enumerate().map(guard).collect()
        })
    }

    fn symbols_of(&self, py: Python<'_>, body: usize) -> (Option<Size>, Vec<Size>) {
        self.with(py, |builder| {
            let (index, defined) = builder.symbols_of(body);
            (symbols(index).pop(), symbols(defined))
        })
    }

    fn region(&self, py: Python<'_>, x: usize) -> PyResult<Parts> {
        let region = self.with(py, |builder| builder.region(node(x)).cloned());
        let region = region.ok_or_else(|| PyValueError::new_err("it is no region"))?;
        let bodies = region.bodies.into_iter().map(|(body, outputs)| (body, indices(outputs)));
        let head = region.head.map(NodeId::index);
        Ok((head, indices(region.initial), indices(region.parameters), bodies.collect()))
    }

    fn resolved(&self, py: Python<'_>, x: usize) -> usize {
        self.with(py, |builder| builder.resolved(node(x)).index())
    }

    // Replaying

    fn point(&self, py: Python<'_>) -> PyPoint {
        PyPoint(self.with(py, Builder::point))
    }

    fn retract(&self, py: Python<'_>, point: &PyPoint) -> PyResult<usize> {
        self.with(py, |builder| builder.retract(&point.0)).map_err(raise)
    }

    fn detach(
        &self,
        py: Python<'_>,
        body: usize,
        outputs: Vec<usize>,
    ) -> PyResult<(PyIr, Vec<Size>, Vec<usize>)> {
        let builder = self.0.borrow(py);
        let (graph, ints, values) = builder.0.detach(body, &nodes(outputs)).map_err(raise)?;
        Ok((PyIr(graph.into(), builder.1.clone_ref(py)), symbols(&ints), indices(values)))
    }

    fn forward(&self, py: Python<'_>, pairs: Vec<(usize, usize)>) {
        self.with(py, |b| pairs.into_iter().for_each(|(old, new)| b.forward(node(old), node(new))));
    }

    fn open_twin(&self, py: Python<'_>, model: usize) -> PyResult<usize> {
        self.with(py, |builder| builder.open_twin(model)).map_err(raise)
    }

    fn open_after(&self, py: Python<'_>, model: usize) -> usize {
        self.with(py, |builder| builder.open_after(model))
    }

    fn restate(&self, py: Python<'_>, model: usize) {
        self.with(py, |builder| builder.restate(model));
    }

    fn present_body(&self, py: Python<'_>) -> usize {
        self.with(py, |builder| builder.present_body())
    }

    fn silence_copies(&self, py: Python<'_>, is_silent: bool) {
        self.with(py, |builder| builder.silence_copies(is_silent));
    }

    fn leave(&self, py: Python<'_>) {
        self.with(py, Builder::leave_body);
    }

    fn make_scratch(&self, py: Python<'_>) {
        self.with(py, Builder::make_scratch);
    }

    fn set_exit(&self, py: Python<'_>, call: Option<usize>) {
        self.with(py, |builder| builder.set_exit(call.map(node)));
    }

    fn credit(&self, py: Python<'_>, x: usize, is_silent: bool) {
        self.with(py, |builder| {
            let origin = builder.nodes()[node(x)].origin;
            if is_silent { builder.silence(origin) } else { builder.set_origin(origin) }
        });
    }

    fn copy(&self, py: Python<'_>, x: usize, operands: Vec<usize>) -> PyResult<usize> {
        value(self.with(py, |builder| builder.copy(node(x), &nodes(operands))))
    }

    fn copy_guard(
        &self,
        py: Python<'_>,
        body: usize,
        position: usize,
        test: Option<usize>,
    ) -> PyResult<()> {
        self.with(py, |builder| builder.copy_guard(body, position, test.map(node))).map_err(raise)
    }

    fn define(&self, py: Python<'_>, symbol: Size, x: usize) -> PyResult<usize> {
        let symbol =
            symbol.0.as_symbol().ok_or_else(|| PyValueError::new_err("it is no symbol"))?;
        value(self.with(py, |builder| builder.define(symbol.clone(), node(x))))
    }

    fn alias(&self, py: Python<'_>, x: usize) -> PyResult<usize> {
        value(self.with(py, |builder| builder.alias(node(x))))
    }

    // The rules of the primitives

    fn is_taping(&self, py: Python<'_>) -> bool {
        self.with(py, |builder| Tape::is_any_open(builder))
    }

    fn stop(&self, py: Python<'_>, x: usize) {
        self.with(py, |builder| Tape::stop(builder, node(x)));
    }

    fn filled_like(&self, py: Python<'_>, model: usize, x: Option<usize>) -> PyResult<usize> {
        value(self.with(py, |builder| autodiff::filled_like(builder, node(model), x.map(node))))
    }

    fn tangent(
        &self,
        py: Python<'_>,
        x: usize,
        given: Vec<Option<usize>>,
        varying: &Bound<'_, PySet>,
    ) -> PyResult<Option<usize>> {
        let varies = |x: NodeId| varying.contains(x.index()).unwrap_or(true);
        let given: Vec<_> = given.into_iter().map(|tangent| tangent.map(node)).collect();
        let tangent = self.with(py, |builder| autodiff::tangent(builder, node(x), &given, &varies));
        Ok(tangent.map_err(refuse)?.map(NodeId::index))
    }

    fn batch(
        &self,
        py: Python<'_>,
        x: usize,
        operands: Vec<(usize, bool)>,
        size: Size,
    ) -> PyResult<Option<usize>> {
        let operands: Vec<_> =
            operands.into_iter().map(|(x, is_batched)| (node(x), is_batched)).collect();
        let made =
            self.with(py, |builder| Batcher { builder, size: size.0 }.apply(node(x), &operands));
        Ok(made.map_err(raise)?.map(NodeId::index))
    }

    fn __traverse__(&self, visit: pyo3::PyVisit<'_>) -> Result<(), pyo3::PyTraverseError> {
        visit.call(&self.0)
    }
}

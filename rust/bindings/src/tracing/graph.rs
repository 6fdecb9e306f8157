//! A finished graph, and its nodes as plain Python data for the fallback to walk.

use std::sync::Arc;

use anyshape_graph::region::Test;
use anyshape_graph::{Dims, Graph, InputKind, Node, Number, Op, View};
use anyshape_types::SymInt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::convert::{Size, sizes};
use crate::Object;
use crate::contract::PyCondition;
use crate::dtype;
use crate::host::{Functions, Linker};
use crate::invoke::Invoke;
use crate::types::PyTensorType;

#[pyclass(frozen, name = "Ir", module = "anyshape._core")]
pub struct PyIr(pub Arc<Graph>, pub Functions);

/// The index map, or `None` for a reshape, and the sizes.
fn view_data<'py>(py: Python<'py>, view: &View, dims: &[SymInt]) -> PyResult<Object<'py>> {
    let map = match view {
        View::Index(map) => Some(
            map.0
                .iter()
                .cloned()
                .map(|i| (Size(i.start), Size(i.step), i.axis))
                .collect::<Vec<_>>(),
        ),
        View::Reshape => None,
    };
    (map, sizes(py, dims)?).into_bound_py_any(py)
}

/// The kind of op, and what else it takes to run it.
fn op_data<'py>(
    py: Python<'py>,
    node: &Node,
    functions: &Functions,
) -> PyResult<(&'static str, Object<'py>)> {
    let none = || Ok(py.None().into_bound(py));
    let path_data = |path: &[(View, Dims)]| -> PyResult<Vec<_>> {
        path.iter().map(|(view, dims)| view_data(py, view, dims)).collect()
    };
    let (kind, attribute) = match &node.op {
        Op::Input(position) => ("input", position.into_bound_py_any(py)),
        Op::Constant(literal) => ("constant", Ok(PyBytes::new(py, &literal.to_bytes()).into_any())),
        Op::Number(Number::Int(value)) => ("int", Size(value.clone()).into_pyobject(py)),
        Op::Number(Number::Float(float)) => ("float", float.index().into_bound_py_any(py)),
        Op::Iota => ("iota", none()),
        Op::Empty(order) => ("empty", format!("{order:?}").into_bound_py_any(py)),
        Op::Map(ufunc) => ("map", (ufunc.module(), ufunc.name()).into_bound_py_any(py)),
        Op::Cast(order) => ("cast", format!("{order:?}").into_bound_py_any(py)),
        Op::Reduce(reduction, axes) => {
            ("reduce", (reduction.name(), axes.iter().collect::<Vec<_>>()).into_bound_py_any(py))
        }
        Op::Scan(reduction, axis) => ("scan", (reduction.name(), *axis).into_bound_py_any(py)),
        Op::Correlate(start) => ("correlate", Size(start.clone()).into_pyobject(py)),
        Op::Scatter(scatter) => {
            let (path, axes) = (path_data(&scatter.path)?, scatter.axes.iter().collect::<Vec<_>>());
            let combine = scatter.combine.map(|combine| combine.name());
            ("scatter", (path, axes, combine).into_bound_py_any(py))
        }
        Op::Gather(axes) => ("gather", axes.iter().collect::<Vec<_>>().into_bound_py_any(py)),
        Op::Roll(shifts) => {
            let shifts = shifts.iter().map(|(axis, by)| (*axis, Size(by.clone())));
            ("roll", shifts.collect::<Vec<_>>().into_bound_py_any(py))
        }
        Op::View(view) => ("view", view_data(py, view, node.dims())),
        Op::Update(path) => ("update", path_data(path)?.into_bound_py_any(py)),
        Op::Store(_) => ("store", none()),
        Op::Matmul => ("matmul", none()),
        Op::Call(call) => ("call", functions.of(call)?.into_bound_py_any(py)),
        Op::Result(position) => ("result", position.into_bound_py_any(py)),
        Op::For(_) | Op::While(_) | Op::If(_) => {
            let bodies = node.op.bodies().iter();
            let bodies = bodies.map(|body| PyIr(body.0.clone(), functions.clone_ref(py)));
            let kind = ["for", "while", "if"].into_iter().find(|&kind| kind == node.op.name());
            (kind.unwrap_or_default(), bodies.collect::<Vec<_>>().into_bound_py_any(py))
        }
        Op::Item(symbol) => ("item", Size(symbol.clone().into()).into_pyobject(py)),
        Op::Math(op) => ("math", op.name().into_bound_py_any(py)),
        Op::Complex => ("complex", none()),
        Op::Snapshot(call) => ("snapshot", functions.of(call)?.into_bound_py_any(py)),
        Op::Guard(Test::True) => ("guard", none()),
        Op::Guard(Test::Fits(size)) => {
            ("guard", (Size(size.clone()), None::<&str>).into_bound_py_any(py))
        }
        Op::Guard(Test::Holds(test)) => {
            ("guard", (Size(test.expr().clone()), test.comparison().name()).into_bound_py_any(py))
        }
    };
    Ok((kind, attribute?))
}

#[pymethods]
impl PyIr {
    fn __str__(&self) -> String {
        self.0.to_string()
    }

    #[staticmethod]
    fn parse(text: &str) -> PyResult<Self> {
        let graph = text.parse::<Graph>().map_err(|e| PyValueError::new_err(e.to_string()))?;
        Ok(Self(graph.into(), Functions::default()))
    }

    fn linked<'py>(&self, lookup: &Object<'py>, call_site: &Object<'py>) -> PyResult<Self> {
        let (py, mut functions) = (lookup.py(), Functions::default());
        let linker = Linker { py, lookup: &|name| lookup.invoke((name,)), objects: &[] };
        // No text holds a snapshot's function, whatever name it gives.
        let of_snapshots = Linker { lookup: &|_| lookup.invoke(("...",)), ..linker };
        let graphs = self.0.with_bodies().into_iter();
        let nodes =
            graphs.flat_map(|graph| graph.nodes.iter().map(|(id, x)| (x, graph.origin(id))));
        for (node, origin) in nodes {
            let (Op::Call(call) | Op::Snapshot(call)) = &node.op else { continue };
            let flags = (origin.error_state.ignore, origin.error_state.warn);
            let site = call_site.invoke((origin.place(), flags))?;
            let linker = if matches!(node.op, Op::Snapshot(_)) { &of_snapshots } else { &linker };
            functions.add(py, linker.link(call.clone(), site.unbind())?)?;
        }
        Ok(Self(self.0.clone(), functions))
    }

    fn complete_text(&self) -> String {
        format!("{:#}", self.0)
    }

    fn equals(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn to_dot(&self) -> PyResult<String> {
        anyshape_runtime::to_dot(&self.0).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn __len__(&self) -> usize {
        self.0.nodes.len()
    }

    fn inputs(&self) -> Vec<String> {
        self.0.input_texts()
    }

    fn input_types(&self) -> Vec<PyTensorType> {
        let arrays = self.0.inputs.iter().filter_map(|input| match &input.kind {
            InputKind::Array(ty) => Some(PyTensorType(ty.clone())),
            InputKind::Int(_) | InputKind::Float => None,
        });
        arrays.collect()
    }

    fn input_symbols(&self) -> Vec<Option<Size>> {
        let symbol = |input: &anyshape_graph::Input| match &input.kind {
            InputKind::Int(symbol) => Some(Size(symbol.clone().into())),
            InputKind::Array(_) | InputKind::Float => None,
        };
        self.0.inputs.iter().map(symbol).collect()
    }

    fn output_types(&self) -> Vec<PyTensorType> {
        self.0.outputs.iter().map(|&output| PyTensorType(self.0.nodes[output].ty.clone())).collect()
    }

    fn guards(&self) -> Vec<String> {
        self.0.guard_texts()
    }

    fn premises(&self) -> Vec<(PyCondition, (&str, u32, &str))> {
        let premises = self.0.premises.iter().map(|(condition, origin)| {
            (PyCondition(condition.clone()), self.0.origins[origin.index()].place())
        });
        premises.collect()
    }

    fn outputs(&self) -> Vec<usize> {
        self.0.outputs.iter().map(|output| output.index()).collect()
    }

    fn nodes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let data = |(id, node): (_, &Node)| {
            let (kind, attribute) = op_data(py, node, &self.1)?;
            let operands: Vec<_> = node.operands.iter().map(|operand| operand.index()).collect();
            let errors = self.0.origin(id).error_state;
            let (dtype, dims) = (dtype::to_descr(py, node.dtype())?, sizes(py, node.dims())?);
            (kind, attribute, operands, dtype, dims, (errors.ignore, errors.warn))
                .into_bound_py_any(py)
        };
        self.0.nodes.iter().map(data).collect()
    }

    fn descriptions(&self) -> Vec<(&str, PyTensorType, (&str, u32, &str))> {
        let nodes = self.0.nodes.iter();
        nodes
            .map(|(id, x)| (x.op.name(), PyTensorType(x.ty.clone()), self.0.origin(id).place()))
            .collect()
    }

    fn verify(&self) -> PyResult<()> {
        anyshape_graph::verify(&self.0)
            .map_err(|error| PyValueError::new_err(format!("{error}\n{}", self.0)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.1.traverse(&visit)
    }
}

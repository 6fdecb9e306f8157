//! A finished graph, and its parts as plain Python data for the fallback and the exporter to walk.

use std::sync::Arc;

use anyshape_graph::layout::LayoutQuery;
use anyshape_graph::region::Test;
use anyshape_graph::{Dims, FloatId, Graph, InputKind, Node, Number, Op, Statement, View};
use anyshape_types::{Algebra, Condition, DType, IntOp, SymInt, Symbol};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::convert::{INT_OPS, Size, sizes};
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
            let text = format!("{size} has 64 bits");
            ("guard", (Size(size.clone()), None::<&str>, text).into_bound_py_any(py))
        }
        Op::Guard(Test::Holds(test)) => ("guard", condition_data(test).into_bound_py_any(py)),
    };
    Ok((kind, attribute?))
}

/// An expression, how it compares with zero, and the same in words.
type ConditionData = (Size, &'static str, String);

/// A file, a line and a function.
type Place<'a> = (&'a str, u32, &'a str);

fn condition_data(condition: &Condition) -> ConditionData {
    (Size(condition.expr().clone()), condition.comparison().name(), condition.to_string())
}

/// The kind of statement, and a tuple of its parts.
fn statement_data<'py>(
    py: Python<'py>,
    statement: &Statement,
) -> PyResult<(&'static str, Object<'py>)> {
    let applied = |op: &anyshape_graph::FloatOp, operands: &[FloatId; 2]| {
        let operands: Vec<_> = operands[..op.arity()].iter().map(|id| id.index()).collect();
        (op.name(), operands).into_bound_py_any(py)
    };
    let (kind, parts) = match statement {
        Statement::Input(position) => ("input", (position,).into_bound_py_any(py)),
        Statement::Constant(value) => ("constant", (value,).into_bound_py_any(py)),
        Statement::FromInt(value) => ("from_int", (Size(value.clone()),).into_bound_py_any(py)),
        Statement::Apply(op, operands) => ("apply", applied(op, operands)),
        Statement::Raises(op, operands) => ("raises", applied(op, operands)),
        Statement::Truncate(float, symbol) => {
            ("truncate", (float.index(), Size(symbol.clone().into())).into_bound_py_any(py))
        }
        Statement::Compare(a, comparison, b, outcome) => {
            ("compare", (a.index(), comparison.name(), b.index(), outcome).into_bound_py_any(py))
        }
        Statement::Pin(float, value) => ("pin", (float.index(), value).into_bound_py_any(py)),
    };
    Ok((kind, parts?))
}

/// Reads a size as nested tuples of an operation and its two operands.
struct Tree<'py>(Python<'py>);

impl<'py> Algebra for Tree<'py> {
    type Value = PyResult<Object<'py>>;

    fn constant(&mut self, value: i64) -> Self::Value {
        value.into_bound_py_any(self.0)
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        Size(symbol.clone().into()).into_pyobject(self.0)
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        let name = INT_OPS.iter().find(|entry| entry.1 == op).map(|entry| entry.0);
        (name, a?, b?).into_bound_py_any(self.0)
    }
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

    fn input_names(&self) -> Vec<&str> {
        self.0.inputs.iter().map(|input| &*input.name).collect()
    }

    fn input_forms<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let form = |input: &anyshape_graph::Input| {
            let (dtype, dims) = match &input.kind {
                InputKind::Array(ty) => (ty.scalar_type(), ty.dims()),
                InputKind::Int(_) => (Some(DType::Int64), None),
                InputKind::Float => (Some(DType::Float64), None),
            };
            let dtype = dtype.map(|dtype| dtype::to_descr(py, dtype)).transpose()?;
            (dtype, sizes(py, dims.unwrap_or_default())?).into_bound_py_any(py)
        };
        self.0.inputs.iter().map(form).collect()
    }

    fn input_kinds(&self) -> Vec<&str> {
        let kind = |input: &anyshape_graph::Input| match input.kind {
            InputKind::Array(_) => "array",
            InputKind::Int(_) => "int",
            InputKind::Float => "float",
        };
        self.0.inputs.iter().map(kind).collect()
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

    fn premises(&self) -> Vec<(PyCondition, Place<'_>)> {
        let premises = self.0.premises.iter().map(|(condition, origin)| {
            (PyCondition(condition.clone()), self.0.origins[origin.index()].place())
        });
        premises.collect()
    }

    fn constraints(&self) -> Vec<(ConditionData, Option<Place<'_>>)> {
        // A constraint may restate what was assumed, or tighten several assumptions into one.
        let place = |condition: &Condition| {
            let (mut premises, symbols) = (self.0.premises.iter(), condition.expr().symbols());
            let same = premises.clone().find(|(premise, _)| premise == condition);
            let (_, origin) =
                same.or_else(|| premises.rfind(|(other, _)| other.expr().symbols() == symbols))?;
            Some(self.0.origins[origin.index()].place())
        };
        self.0.constraints.conditions().map(|each| (condition_data(&each), place(&each))).collect()
    }

    fn prologue<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let statements = self.0.prologue.iter().enumerate().map(|(id, (statement, origin))| {
            let (kind, parts) = statement_data(py, statement)?;
            let demand = self.0.statement_guard_text(FloatId::new(id)).unwrap_or_default();
            (kind, parts, demand, self.0.origins[origin.index()].place()).into_bound_py_any(py)
        });
        statements.collect()
    }

    fn layout_guards(&self) -> Vec<(usize, &'static str, bool, String)> {
        let guards = self.0.layout_guards.iter().enumerate().map(|(position, guard)| {
            let query = match guard.query {
                LayoutQuery::RowMajor => "C",
                LayoutQuery::ColumnMajor => "F",
                LayoutQuery::Reshapes(_) => "reshapes",
            };
            (guard.value.index(), query, guard.holds, self.0.layout_guard_text(position))
        });
        guards.collect()
    }

    #[staticmethod]
    fn size_tree(py: Python<'_>, size: Size) -> PyResult<Object<'_>> {
        size.0.fold(&mut Tree(py))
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

    fn descriptions(&self) -> Vec<(&str, PyTensorType, Place<'_>)> {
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

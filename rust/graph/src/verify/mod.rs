//! The verifier. It checks that:
//!
//! - every operand and output is an earlier node, and each op has the operands that it takes;
//! - dtypes and ranks follow each op's rule, and sizes do as far as the constraints can tell;
//! - a host call uses each of its operands;
//! - the further results of a call or a region come straight after it.
//!
//! In a flat graph:
//!
//! - a write's base is the newest version of memory that may be written, never a view;
//! - no version is read once a newer one exists, so all can share one buffer;
//! - each input that is written has its newest version stored before any op that may raise, and
//!   at the end.
//!
//! In a graph with [control flow](crate::region), and in each of its bodies:
//!
//! - a region's operands and results match the inputs and outputs of its bodies;
//! - each symbol is defined before it is used, by an input or a node of the same body;
//! - a snapshot is the first operand of each guard, and is used in no other way;
//! - a body has no store, prologue, layout guard or size warning.

mod regions;
mod versions;

use anyshape_types::{Comparison, Condition, DType, SymInt};
use versions::Versions;

use crate::call::{Form, Operand};
use crate::region::Test;
use crate::{Axes, Dims, Graph, InputKind, Node, NodeId, Number, Op, View};

/// A rule that a graph breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid graph at {node}{}: {rule}", self.place())]
pub struct VerifyError {
    /// The first node at fault.
    pub node: NodeId,
    /// The regions around it, from the inside out, each with the position of the body.
    pub within: Vec<(NodeId, usize)>,
    /// What is wrong with it.
    pub rule: &'static str,
}

impl VerifyError {
    fn place(&self) -> String {
        self.within.iter().map(|(region, body)| format!(" in body {body} of {region}")).collect()
    }
}

type Verdict = Result<(), &'static str>;

fn ensure(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn at(node: NodeId) -> impl Fn(&'static str) -> VerifyError {
    move |rule| VerifyError { node, within: Vec::new(), rule }
}

/// Says whether two sizes may be equal.
type Equality<'a> = &'a dyn Fn(&SymInt, &SymInt) -> bool;

/// Checks everything that passes and the runtime take for granted.
pub fn verify(graph: &Graph) -> Result<(), VerifyError> {
    if graph.has_control_flow() {
        return regions::verify(graph);
    }
    let equal = |a: &SymInt, b: &SymInt| {
        let proof = || graph.constraints.prove(&Condition::new(a, Comparison::Eq, b).ok()?);
        a == b || proof().unwrap_or(!(is_plain(a) && is_plain(b)))
    };
    let mut versions = Versions::default();
    for (id, node) in graph.nodes.iter() {
        check_node(graph, id, &equal).map_err(at(id))?;
        versions.step(graph, id, node).map_err(at(id))?;
    }
    check_outputs(graph)?;
    versions.finish(graph)
}

/// The prover may fail on two equal expressions that it has rewritten differently. So an unproved
/// equality is an error only between numbers and lone symbols.
fn is_plain(size: &SymInt) -> bool {
    size.as_const().is_some() || size.as_symbol().is_some()
}

fn check_outputs(graph: &Graph) -> Result<(), VerifyError> {
    let missing = graph.outputs.iter().find(|output| output.index() >= graph.nodes.len());
    missing.map_or(Ok(()), |&output| Err(at(output)("an output is no node")))
}

/// The rules that hold for a node of any graph.
fn check_node(graph: &Graph, id: NodeId, equal: Equality<'_>) -> Verdict {
    let node = &graph.nodes[id];
    ensure(node.operands.iter().all(|&operand| operand < id), "an operand comes later")?;
    ensure(node.dtype() != DType::BFloat16, "NumPy has no such dtype")?;
    check_type(graph, node, equal)?;
    check_results(graph, id, node)
}

/// The runtime pairs what a host call or a region gives with the nodes that come straight after it.
fn check_results(graph: &Graph, id: NodeId, node: &Node) -> Verdict {
    let is_result = |position: usize| {
        let later = graph.nodes.get(NodeId::new(id.index() + position));
        later.is_some_and(|x| x.op == Op::Result(position) && x.operands[..] == [id])
    };
    let in_place = match &node.op {
        Op::Result(position) => node.operands[0].index() + position == id.index(),
        op => (1..op.result_count()).all(is_result),
    };
    ensure(in_place, "the results of a call or a region do not follow it in order")
}

fn is_scalar(node: &Node, dtype: DType) -> bool {
    node.dims().is_empty() && node.dtype() == dtype
}

fn check_type(graph: &Graph, node: &Node, equal: Equality<'_>) -> Verdict {
    let operands: Vec<&Node> = node.operands.iter().map(|&id| &graph.nodes[id]).collect();
    let (dtype, dims) = (node.dtype(), node.dims());
    let scalars = |from: DType, to: DType| {
        let fits = is_scalar(node, to) && operands.iter().all(|x| is_scalar(x, from));
        ensure(fits, "not a scalar of the dtype that the op has")
    };
    let same = |a: &[SymInt], b: &[SymInt]| {
        ensure(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)), "sizes differ")
    };
    let fits =
        |x: &Node, dims: &[SymInt]| if x.dims().is_empty() { Ok(()) } else { same(x.dims(), dims) };
    let keeps_dtype = |x: &Node| ensure(x.dtype() == dtype, "dtypes differ");
    let views = |view: &View, source: &[SymInt], dims: &[SymInt]| {
        let View::Index(map) = view else { return Ok(()) };
        let in_range = map.0.iter().filter_map(|index| index.axis).all(|axis| axis < dims.len());
        ensure(map.0.len() == source.len() && in_range, "an index map has the wrong rank")
    };
    let window = |path: &[(View, Dims)]| {
        path.iter().try_fold(Dims::from(dims), |source, (view, next)| {
            views(view, &source, next).map(|()| next.clone())
        })
    };
    match (&node.op, &operands[..]) {
        (Op::Input(position), []) => match graph.inputs.get(*position).map(|input| &input.kind) {
            Some(InputKind::Array(ty)) if ty.scalar_type() == Some(dtype) => {
                same(ty.dims().unwrap_or_default(), dims)
            }
            _ => Err("no such array input"),
        },
        (Op::Constant(literal), []) => {
            let size = |dim: &SymInt| usize::try_from(dim.as_const()?).ok();
            let bytes = dims.iter().try_fold(dtype.itemsize(), |n, dim| n.checked_mul(size(dim)?));
            ensure(bytes == Some(literal.size()), "the bytes do not match the sizes")
        }
        (Op::Number(Number::Int(_)), []) => scalars(dtype, DType::Int64),
        (Op::Number(Number::Float(_)), []) => scalars(dtype, DType::Float64),
        (Op::Iota, []) => ensure(dims.len() == 1 && dtype == DType::Int64, "not an int64 vector"),
        (Op::Empty(_), models) => {
            ensure(models.iter().all(|model| model.dims().len() == dims.len()), "ranks differ")
        }
        (Op::Map(ufunc), inputs) if inputs.len() == ufunc.arity() => {
            inputs.iter().try_for_each(|input| fits(input, dims))
        }
        (Op::Cast(_), [x]) => same(x.dims(), dims),
        (Op::Reduce(reduction, axes), [x]) => {
            let all = Axes::all(x.dims().len());
            ensure((*axes - all).is_empty(), "an axis is out of range")?;
            let expected = if reduction.finds_position() { DType::Int64 } else { x.dtype() };
            ensure(dtype == expected, "dtypes differ")?;
            same(&(all - *axes).iter().map(|axis| x.dims()[axis].clone()).collect::<Vec<_>>(), dims)
        }
        (Op::Gather(axes), [table, indices @ ..]) if indices.len() == axes.len() => {
            let all = Axes::all(table.dims().len());
            ensure((*axes - all).is_empty(), "an axis is out of range").and(keeps_dtype(table))?;
            let kept: Vec<_> =
                (all - *axes).iter().map(|axis| table.dims()[axis].clone()).collect();
            same(&dims[dims.len().saturating_sub(kept.len())..], &kept)?;
            indices.iter().try_for_each(|index| {
                ensure(index.dtype() == DType::Int64, "an index is not int64")
                    .and(fits(index, dims))
            })
        }
        (Op::Scan(reduction, axis), [x]) if !reduction.finds_position() => {
            ensure(*axis < dims.len(), "an axis is out of range")?;
            keeps_dtype(x).and(same(x.dims(), dims))
        }
        (Op::Correlate(_), [signal, taps]) => {
            let ranks = [dims, signal.dims(), taps.dims()].map(<[_]>::len);
            ensure(ranks == [1; 3], "not a vector").and(keeps_dtype(signal)).and(keeps_dtype(taps))
        }
        (Op::Scatter(scatter), [base, value, indices @ ..])
            if indices.len() == scatter.axes.len() =>
        {
            keeps_dtype(base).and(keeps_dtype(value)).and(same(base.dims(), dims))?;
            let table = window(&scatter.path)?;
            let all = Axes::all(table.len());
            ensure((scatter.axes - all).is_empty(), "an axis is out of range")?;
            let count = indices.first().and_then(|index| index.dims().first());
            let kept = (all - scatter.axes).iter().map(|axis| &table[axis]);
            let each: Vec<_> =
                [count.ok_or("no index")?].into_iter().chain(kept).cloned().collect();
            indices.iter().try_for_each(|index| {
                ensure(index.dtype() == DType::Int64, "an index is not int64")
                    .and(same(index.dims(), &each))
            })?;
            fits(value, &each)
        }
        (Op::Roll(shifts), [table]) => {
            let axes = shifts.iter().map(|&(axis, _)| axis).chain([dims.len()]);
            ensure(axes.is_sorted_by(|a, b| a < b), "an axis is out of range or of order")?;
            keeps_dtype(table).and(same(table.dims(), dims))
        }
        (Op::View(view), [x]) => keeps_dtype(x).and(views(view, x.dims(), dims)),
        (Op::Update(path), [base, value]) => {
            keeps_dtype(base).and(keeps_dtype(value)).and(same(base.dims(), dims))?;
            fits(value, &window(path)?)
        }
        (Op::Store(_), [version]) => keeps_dtype(version).and(same(version.dims(), dims)),
        (Op::Matmul, [a, b]) => {
            let ([stack @ .., rows, columns], [.., inner]) = (dims, a.dims()) else {
                return Err("not a stack of matrices");
            };
            let stacked =
                |matrix: [&SymInt; 2]| stack.iter().chain(matrix).cloned().collect::<Vec<_>>();
            keeps_dtype(a).and(keeps_dtype(b))?;
            same(a.dims(), &stacked([rows, inner])).and(same(b.dims(), &stacked([inner, columns])))
        }
        (Op::Call(call) | Op::Snapshot(call), operands) => {
            ensure(call.takes(operands.len()), "its arguments do not use each operand in order")?;
            let fits =
                |x: &Operand| x.form == Form::Array || operands[x.position].dims().is_empty();
            ensure(call.operands().iter().all(fits), "a scalar argument is not of rank 0")?;
            match operands.first().filter(|_| node.op.is_write()) {
                Some(base) => keeps_dtype(base).and(same(base.dims(), dims)),
                None => Ok(()),
            }
        }
        (Op::Result(position), [source]) => {
            ensure((1..source.op.result_count()).contains(position), "no such result")
        }
        (Op::Item(_), [_]) => scalars(DType::Int64, DType::Int64),
        (Op::Math(op), inputs) if inputs.len() == op.arity() => {
            scalars(DType::Float64, DType::Float64)
        }
        (Op::Complex, [_, _]) => scalars(DType::Float64, DType::Complex128),
        (Op::Guard(Test::Holds(_) | Test::Fits(_)), [_]) | (Op::While(_), _) => Ok(()),
        (Op::Guard(Test::True), [_, test]) | (Op::If(_), [test, ..]) => {
            ensure(is_scalar(test, DType::Bool), "the test is not a bool of rank 0")
        }
        (Op::For(_), [count, ..]) => {
            ensure(is_scalar(count, DType::Int64), "the count is not an int64 of rank 0")
        }
        _ => Err("the op does not take these operands"),
    }
}

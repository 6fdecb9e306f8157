//! The verifier. It checks that:
//!
//! - every operand and output is an earlier node, and each op has the operands that it takes;
//! - dtypes and ranks follow each op's rule, and sizes do as far as the constraints can tell;
//! - a host call uses each of its operands, and its further results come straight after it;
//! - a write's base is the newest version of memory that may be written, never a view;
//! - no version is read once a newer one exists, so all can share one buffer;
//! - each input that is written has its newest version stored before any op that may raise, and
//!   at the end.

use anyshape_types::{Comparison, Condition, DType, SymInt};
use rustc_hash::FxHashSet;

use crate::call::{Form, Operand};
use crate::{Axes, Graph, InputKind, Node, NodeId, Op, PerNode, View};

/// A rule that a graph breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid graph at {node}: {rule}")]
pub struct VerifyError {
    /// The first node at fault.
    pub node: NodeId,
    /// What is wrong with it.
    pub rule: &'static str,
}

type Verdict = Result<(), &'static str>;

fn ensure(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// Checks everything that passes and the runtime take for granted.
pub fn verify(graph: &Graph) -> Result<(), VerifyError> {
    let at = |node| move |rule| VerifyError { node, rule };
    let mut versions = Versions::default();
    for (id, node) in graph.nodes.iter() {
        let ordered = node.operands.iter().all(|&operand| operand < id);
        ensure(ordered, "an operand comes later").map_err(at(id))?;
        check_type(graph, node).map_err(at(id))?;
        check_results(graph, id, node).map_err(at(id))?;
        versions.step(graph, id, node).map_err(at(id))?;
    }
    for &output in &graph.outputs {
        ensure(output.index() < graph.nodes.len(), "an output is no node").map_err(at(output))?;
        ensure(versions.is_newest(output), "an output is an old version").map_err(at(output))?;
    }
    let unstored = versions.unstored.iter().min();
    unstored.map_or(Ok(()), |&input| Err(at(input)("a written input is never stored")))
}

/// The runtime pairs what a host call returns with the nodes that come straight after it.
fn check_results(graph: &Graph, id: NodeId, node: &Node) -> Verdict {
    let is_result = |position: usize| {
        let later = graph.nodes.get(NodeId::new(id.index() + position));
        later.is_some_and(|x| x.op == Op::Result(position) && x.operands[..] == [id])
    };
    let in_place = match &node.op {
        Op::Call(call) => (1..call.returns.count()).all(is_result),
        Op::Result(position) => node.operands[0].index() + position == id.index(),
        _ => true,
    };
    ensure(in_place, "the results of a call do not follow it in order")
}

fn check_type(graph: &Graph, node: &Node) -> Verdict {
    let operands: Vec<&Node> = node.operands.iter().map(|&id| &graph.nodes[id]).collect();
    let (dtype, dims) = (node.dtype(), node.dims());
    let equal = |a: &SymInt, b: &SymInt| {
        let condition = Condition::new(a, Comparison::Eq, b);
        // The prover may fail on two equal expressions that it has rewritten differently. So an
        // unproved equality is an error only between numbers and lone symbols.
        let is_plain = |size: &SymInt| size.as_const().is_some() || size.as_symbol().is_some();
        let proof = || condition.ok().and_then(|equal| graph.constraints.prove(&equal));
        a == b || proof().unwrap_or(!(is_plain(a) && is_plain(b)))
    };
    let same = |a: &[SymInt], b: &[SymInt]| {
        ensure(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)), "sizes differ")
    };
    let fits = |x: &Node, dims| if x.dims().is_empty() { Ok(()) } else { same(x.dims(), dims) };
    let keeps_dtype = |x: &Node| ensure(x.dtype() == dtype, "dtypes differ");
    let views = |view: &View, source: &[SymInt], dims: &[SymInt]| {
        let View::Index(map) = view else { return Ok(()) };
        let in_range = map.0.iter().filter_map(|index| index.axis).all(|axis| axis < dims.len());
        ensure(map.0.len() == source.len() && in_range, "an index map has the wrong rank")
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
        (Op::Number(_), []) => same(dims, &[]).and(ensure(dtype.itemsize() == 8, "not 64 bits")),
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
        (Op::Roll(shifts), [table]) => {
            let axes = shifts.iter().map(|&(axis, _)| axis).chain([dims.len()]);
            ensure(axes.is_sorted_by(|a, b| a < b), "an axis is out of range or of order")?;
            keeps_dtype(table).and(same(table.dims(), dims))
        }
        (Op::View(view), [x]) => keeps_dtype(x).and(views(view, x.dims(), dims)),
        (Op::Update(path), [base, value]) => {
            keeps_dtype(base).and(keeps_dtype(value)).and(same(base.dims(), dims))?;
            let mut window = dims;
            for (view, next) in path {
                views(view, window, next)?;
                window = next;
            }
            fits(value, window)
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
        (Op::Call(call), operands) => {
            ensure(call.takes(operands.len()), "its arguments do not use each operand in order")?;
            let fits =
                |x: &Operand| x.form == Form::Array || operands[x.position].dims().is_empty();
            ensure(call.operands().iter().all(fits), "a scalar argument is not of rank 0")?;
            match operands.first().filter(|_| node.op.is_write()) {
                Some(base) => keeps_dtype(base).and(same(base.dims(), dims)),
                None => Ok(()),
            }
        }
        (Op::Result(position), [Node { op: Op::Call(call), .. }]) => {
            ensure((1..call.returns.count()).contains(position), "no such result")
        }
        _ => Err("the op does not take these operands"),
    }
}

/// Follows the versions of each allocation through a graph.
#[derive(Default)]
struct Versions {
    /// The version that each node is, or is a view of, and its allocation.
    of: PerNode<(NodeId, NodeId)>,
    /// The newest version of each allocation.
    newest: PerNode<NodeId>,
    /// The inputs whose newest version is not stored yet.
    unstored: FxHashSet<NodeId>,
}

impl Versions {
    fn is_newest(&self, value: NodeId) -> bool {
        let (version, allocation) = self.of[value];
        self.newest[allocation] == version
    }

    fn step(&mut self, graph: &Graph, id: NodeId, node: &Node) -> Verdict {
        if !matches!(node.op, Op::Empty(_) | Op::Result(_) | Op::View(View::Index(_))) {
            let current = node.operands.iter().all(|&operand| self.is_newest(operand));
            ensure(current, "it reads a version that has been overwritten")?;
        }
        if node.op.may_raise() {
            ensure(self.unstored.is_empty(), "it may raise before an earlier write is stored")?;
        }
        self.newest.push(id);
        let mut place = (id, id);
        match node.op {
            Op::View(_) => place = self.of[node.operands[0]],
            Op::Store(position) => {
                place = self.of[node.operands[0]];
                let own = graph.nodes[place.1].op == Op::Input(position);
                ensure(own && place.0 == node.operands[0], "not a version of that input")?;
                self.unstored.remove(&place.1);
            }
            _ if node.op.is_write() => {
                let (version, allocation) = self.of[node.operands[0]];
                ensure(version == node.operands[0], "its base is a view")?;
                match graph.nodes[allocation].op {
                    Op::Constant(_) | Op::Number(_) => return Err("its base cannot be written"),
                    Op::Input(_) => _ = self.unstored.insert(allocation),
                    _ => {}
                }
                self.newest[allocation] = id;
                place = (id, allocation);
            }
            _ => {}
        }
        self.of.push(place);
        Ok(())
    }
}

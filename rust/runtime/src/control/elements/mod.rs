//! Which work outside loops is done one number at a time.
//!
//! The right-hand side of an ODE reads a few elements, does some arithmetic, and returns the numbers,
//! perhaps as `np.array([a, b])`. A schedule and a nest cost more than all of that, so such a graph
//! runs as a register program even though it is flat.

mod brief;

use anyshape_graph::call::{Argument, Form};
use anyshape_graph::{FloatOp, Graph, InputKind, Node, NodeId, Op, Order, View, exact_float};
use anyshape_types::{DType, DTypeKind, SymInt};

pub use brief::Brief;

use super::cut::Uses;

/// An array of a known size is allocated on its own only if no axis is longer.
const LONGEST_AXIS: i64 = 1 << 10;

/// The ufuncs that are an instruction or two on real numbers, as predicates are.
const CHEAP: [&str; 11] = [
    "add", "subtract", "multiply", "divide", "negative", "square", "sqrt", "absolute", "maximum",
    "minimum", "where",
];
/// What a register program saves on each call, on each number that it returns and on each function of
/// `math`. The unit is what it loses to a nest on one cheap operation, about 5 ns.
const SAVED: [i64; 3] = [30, 25, 100];
/// What it loses on any other ufunc, which is a step, and on one of complex or half precision.
const LOST: [i64; 2] = [6, 60];

/// How the elements of a new array get their first values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Empty,
    /// By this update, which writes zeros to all of them.
    Zeros(NodeId),
}

/// A parameter of one of Python's functions of floats.
#[derive(Clone, Copy)]
pub enum Real {
    Constant(f64),
    Operand(NodeId),
}

/// How `id` starts, if it is a new row-major array whose elements are then written one at a time.
pub fn start_of(graph: &Graph, uses: &Uses, id: NodeId) -> Option<Start> {
    let node = &graph.nodes[id];
    // Any other size may be too large, for which NumPy has errors of its own.
    let is_modest = |dim: &SymInt| {
        match dim.as_const() {
        Some(size) => (1..=LONGEST_AXIS).contains(&size),
        None => graph.inputs.iter().any(|input| {
            matches!(&input.kind, InputKind::Array(ty) if ty.dims().is_some_and(|x| x.contains(dim)))
        }),
    }
    };
    let is_plain = match (&node.op, node.dims()) {
        (Op::Empty(_), [size]) => is_modest(size),
        (Op::Empty(Order::C), dims @ [_, _]) => {
            dims.iter().all(|x| x.as_const().is_some() && is_modest(x))
        }
        _ => false,
    };
    let later = is_plain.then(|| graph.nodes.iter().skip(id.index()))?;
    let writes = later.take_while(|(later, _)| later.index() <= uses.last[id]);
    let mut writes =
        writes.filter(|(write, x)| x.op.is_write() && uses.root[*write] == id).peekable();
    let zeros = writes.next_if(|(_, write)| {
        let is_zero = |x: &Node| {
            matches!(&x.op, Op::Constant(value) if x.dims().is_empty() && value.to_bytes().iter().all(|&byte| byte == 0))
        };
        matches!(&write.op, Op::Update(path) if path.is_empty())
            && is_zero(&graph.nodes[write.operands[1]])
    });
    (writes.peek().is_some() && writes.all(|(_, write)| writes_an_element(&write.op)))
        .then(|| zeros.map_or(Start::Empty, |(write, _)| Start::Zeros(write)))
}

fn writes_an_element(op: &Op) -> bool {
    matches!(op, Op::Update(path) if matches!(&path[..], [(View::Index(_), dims)] if dims.is_empty()))
}

/// The function of floats that the host call `node` is, and its two parameters. Where that has a
/// finite answer, it is the call's.
pub fn python_math(graph: &Graph, node: &Node) -> Option<(FloatOp, [Real; 2])> {
    let Op::Call(call) = &node.op else { return None };
    let (module, name) = call.callee().split_once('.')?;
    let is_operator = module == "operator";
    let op = FloatOp::from_name(name).filter(|op| op.arity() == call.arguments.len())?;
    let parameter = |argument: &Argument| match *argument {
        Argument::Float(bits) => Some(Real::Constant(f64::from_bits(bits))),
        Argument::Int(value) => exact_float(value).map(Real::Constant),
        // An operator on a NumPy scalar is NumPy's.
        Argument::Operand(x)
            if x.form == Form::Number || x.form == Form::Scalar && !is_operator =>
        {
            let operand = *node.operands.get(x.position)?;
            is_float(&graph.nodes[operand]).then_some(Real::Operand(operand))
        }
        _ => None,
    };
    let is_plain = call.keywords.is_empty() && !node.operands.is_empty() && is_float(node);
    ((is_operator || module == "math") && is_plain && call.returns.count() == 1).then_some(())?;
    Some((op, [parameter(call.arguments.first()?)?, parameter(call.arguments.last()?)?]))
}

fn is_float(node: &Node) -> bool {
    node.dtype() == DType::Float64 && node.dims().is_empty()
}

/// Whether `graph` is flat, has only such work, and writes to nothing of the caller's. There must
/// be little of it, since a nest is quicker once it is running.
pub fn is_all_elements(graph: &Graph) -> bool {
    if graph.has_control_flow() {
        return false;
    }
    let uses = Uses::new(graph);
    let is_new = |id: NodeId| {
        let root = &graph.nodes[uses.root[id]];
        matches!(root.op, Op::Empty(_)) && !root.dims().is_empty()
    };
    let fits = |(id, node): (NodeId, &Node)| match &node.op {
        Op::Input(_) | Op::Number(_) | Op::Constant(_) | Op::View(View::Index(_)) => true,
        Op::Map(_) | Op::Cast(_) => node.dims().is_empty(),
        Op::Empty(_) => start_of(graph, &uses, id).is_some(),
        Op::Update(_) => is_new(id),
        _ => python_math(graph, node).is_some(),
    };
    // A view would keep its sharing of memory only if its base had some.
    let is_own = |&id: &NodeId| match graph.nodes[id].op {
        Op::Input(_) | Op::View(_) => false,
        _ => graph.nodes[id].dims().is_empty() || is_new(id),
    };
    let has_views_of_numbers = graph.nodes.iter().any(|(id, node)| {
        matches!(node.op, Op::View(_)) && graph.nodes[uses.root[id]].dims().is_empty()
    });
    graph.nodes.iter().all(fits)
        && graph.outputs.iter().all(is_own)
        && !has_views_of_numbers
        && saving(graph) >= 0
}

fn saving(graph: &Graph) -> i64 {
    let is_unusual = |&id: &NodeId| {
        let dtype = graph.nodes[id].dtype();
        dtype.kind() == DTypeKind::Complex || dtype == DType::Float16
    };
    let saved = |(_, node): (NodeId, &Node)| match &node.op {
        Op::Map(_) if node.operands.iter().any(is_unusual) => -LOST[1],
        Op::Map(ufunc) if !ufunc.is_predicate() && !CHEAP.contains(&ufunc.name()) => -LOST[0],
        Op::Map(_) | Op::Cast(_) | Op::Update(_) => -1,
        Op::Call(_) => SAVED[2],
        _ => 0,
    };
    let is_number = |&&id: &&NodeId| {
        graph.nodes[id].dims().is_empty()
            && matches!(graph.nodes[id].dtype(), DType::Float64 | DType::Int64)
    };
    let numbers = graph.outputs.iter().filter(is_number).count() as i64;
    SAVED[0] + SAVED[1] * numbers + graph.nodes.iter().map(saved).sum::<i64>()
}

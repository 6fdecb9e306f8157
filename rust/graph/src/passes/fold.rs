//! Constant folding, on values of rank 0.
//!
//! A node is folded only where the answer is beyond doubt and NumPy would give no warning.

use anyshape_types::DType;

use super::{has_identity, rewrite};
use crate::{Graph, Literal, Node, Number, Op, PerNode, Statement, exact_float};

/// Replaces arithmetic and casts on constants by their results.
pub fn fold_constants(graph: Graph) -> Graph {
    let has_identity = has_identity(&graph);
    let prologue =
        graph.prologue.iter().map(|(statement, _)| statement.clone()).collect::<Vec<_>>();
    rewrite(graph, |id, mut node, nodes| {
        let folds = node.dims().is_empty() && !has_identity[id];
        let value = folds.then(|| evaluate(&node, nodes, &prologue)).flatten();
        if let Some(literal) = value.and_then(|value| encode(value, node.dtype())) {
            node.op = Op::Constant(literal);
            node.operands.clear();
        }
        Some(nodes.push(node))
    })
}

/// The value of `node` before it is rounded to its dtype. For one operation on `float32` values,
/// rounding twice gives the same as rounding once.
fn evaluate(node: &Node, nodes: &PerNode<Node>, prologue: &[Statement]) -> Option<f64> {
    let operand = |position: usize| decode(&nodes[node.operands[position]]);
    match &node.op {
        Op::Number(Number::Int(value)) => exact_float(value.as_const()?),
        Op::Number(Number::Float(float)) => match prologue[float.index()] {
            Statement::Constant(value) => Some(value),
            _ => None,
        },
        Op::Cast(_) => operand(0),
        Op::Map(ufunc) if matches!(node.dtype(), DType::Float32 | DType::Float64) => {
            let value = match ufunc.name() {
                "add" => operand(0)? + operand(1)?,
                "subtract" => operand(0)? - operand(1)?,
                "multiply" => operand(0)? * operand(1)?,
                "divide" => operand(0)? / operand(1)?,
                "negative" => -operand(0)?,
                "sqrt" => operand(0)?.sqrt(),
                _ => return None,
            };
            // Any other result may have raised a flag. Even a zero may come from underflow.
            value.is_normal().then_some(value)
        }
        _ => None,
    }
}

fn decode(node: &Node) -> Option<f64> {
    let Op::Constant(literal) = &node.op else { return None };
    let bytes = literal.to_bytes();
    match node.dtype() {
        DType::Float64 => Some(f64::from_ne_bytes(bytes.try_into().ok()?)),
        DType::Float32 => Some(f32::from_ne_bytes(bytes.try_into().ok()?).into()),
        DType::Int64 => exact_float(i64::from_ne_bytes(bytes.try_into().ok()?)),
        _ => None,
    }
}

fn encode(value: f64, dtype: DType) -> Option<Literal> {
    let (single, integer) = (value as f32, value as i64);
    match dtype {
        DType::Float64 => Some(Literal::new(&value.to_ne_bytes())),
        DType::Float32 if single.is_normal() || value == 0.0 => {
            Some(Literal::new(&single.to_ne_bytes()))
        }
        DType::Int64 if exact_float(integer) == Some(value) => {
            Some(Literal::new(&integer.to_ne_bytes()))
        }
        _ => None,
    }
}

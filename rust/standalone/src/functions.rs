//! The host calls that need no NumPy: masks, checks, and the solving of linear systems.
//!
//! A file may call any of these on any operands, so each makes sure of the sizes that it is given.

use anyshape_graph::call::Argument;
use anyshape_graph::{FloatOp, Graph, HostCall, Node};
use anyshape_runtime::masks;
use anyshape_types::DType;

use crate::array::Array;
use crate::{Error, linear};

type Results = Result<Vec<Array>, Error>;

struct Function {
    name: &'static str,
    /// Whether it takes operands of these dtypes and ranks.
    takes: fn(&[(DType, usize)]) -> bool,
    run: fn(&HostCall, &[Array]) -> Results,
}

static FUNCTIONS: &[Function] = {
    use DType::{Bool, Float64};
    &[
        Function {
            name: "anyshape.read_masked",
            takes: |x| matches!(x, [_, (Bool, 1..)]),
            run: read_masked,
        },
        Function {
            name: "anyshape.write_masked",
            takes: |x| matches!(x, [_, (target, _), (Bool, 1..), (value, _)] if target == value),
            run: write_masked,
        },
        Function { name: "anyshape.find_picked", takes: |x| x == [(Bool, 1)], run: find },
        Function {
            name: "anyshape.find_picked_flat",
            takes: |x| matches!(x, [(Bool, _)]),
            run: find,
        },
        Function { name: "anyshape.raise_if", takes: |x| x == [(Bool, 0)], run: raise_if },
        Function { name: "anyshape.warn_if", takes: |x| x == [(Bool, 0)], run: |_, x| copy(&x[0]) },
        Function { name: "anyshape.empty_of_size", takes: |x| matches!(x, [(_, 0)]), run: sized },
        Function {
            name: "anyshape.checked_index",
            takes: |x| matches!(x, [(_, 0)] | [(_, 0), (_, 0)]),
            run: checked_index,
        },
        Function { name: "numpy.linalg.det", takes: |x| x == [(Float64, 2)], run: determinant },
        Function { name: "numpy.linalg.inv", takes: |x| x == [(Float64, 2)], run: invert },
        Function {
            name: "numpy.linalg.solve",
            takes: |x| matches!(x, [(Float64, 2), (Float64, 1 | 2)]),
            run: |_, x| solve(&x[0], x[1].to_vec()?, x[1].dims()),
        },
    ]
};

/// The callees of a snapshot, for which there is nothing to do.
const SNAPSHOTS: [&str; 2] = ["anyshape.follow_recipe", "..."];

static OF_MATH: Function = Function {
    name: "math",
    takes: |x| x.iter().all(|&each| each == (DType::Float64, 0)),
    run: math,
};

/// The function of Python's `math` that `call` applies to nothing but operands.
fn float_op(call: &HostCall) -> Option<FloatOp> {
    let op = FloatOp::from_name(call.callee().strip_prefix("math.")?)?;
    let counts = [call.arguments.len(), call.operands().len()];
    (counts == [op.arity(); 2]).then_some(op)
}

fn function_of(call: &HostCall) -> Option<&'static Function> {
    let is_whole = call.operands().iter().all(|operand| operand.part.is_none());
    FUNCTIONS
        .iter()
        .find(|function| function.name == call.callee())
        .or(float_op(call).map(|_| &OF_MATH))
        .filter(|_| is_whole)
}

/// Whether [`run`] can make the `call` of this node.
pub fn can_run(graph: &Graph, node: &Node, call: &HostCall) -> bool {
    let operands = node.operands.iter().map(|&operand| &graph.nodes[operand]);
    let types: Vec<_> = operands.map(|operand| (operand.dtype(), operand.dims().len())).collect();
    function_of(call).is_some_and(|function| (function.takes)(&types))
}

pub fn run(call: &HostCall, operands: &[Array]) -> Results {
    let types: Vec<_> = operands.iter().map(|x| (x.dtype(), x.dims().len())).collect();
    match function_of(call).filter(|function| (function.takes)(&types)) {
        Some(function) => (function.run)(call, operands),
        None if SNAPSHOTS.contains(&call.callee()) => one(DType::Bool, &[0], &[]),
        None => Err(Error::NeedsNumPy(vec![format!("`{}`", call.function)])),
    }
}

fn one(dtype: DType, dims: &[usize], bytes: &[u8]) -> Results {
    Ok(vec![Array::from_rows(dtype, dims, bytes)?])
}

fn copy(array: &Array) -> Results {
    one(array.dtype(), array.dims(), &array.to_bytes()?)
}

fn raised(message: impl Into<String>) -> Error {
    Error::Stopped(message.into())
}

fn raise_if(call: &HostCall, operands: &[Array]) -> Results {
    if operands[0].to_int() == Some(0) {
        return copy(&operands[0]);
    }
    let words = call.arguments.iter().filter_map(|argument| match argument {
        Argument::Class(name) => name.rsplit('.').next(),
        Argument::Str(text) => Some(text),
        _ => None,
    });
    Err(raised(words.collect::<Vec<_>>().join(": ")))
}

fn math(call: &HostCall, operands: &[Array]) -> Results {
    let [a, b] = [0, operands.len() - 1].map(|at| operands[at].to_vec::<f64>());
    let result = float_op(call).expect("it was found by this").apply(a?[0], b?[0]);
    let result =
        result.ok_or_else(|| raised(format!("`{}` has no finite answer", call.function)))?;
    one(DType::Float64, &[], &result.to_le_bytes())
}

/// An empty array whose last size is an index, counted from the start of an axis of this size.
fn checked_index(call: &HostCall, operands: &[Array]) -> Results {
    let size = match call.arguments.get(1) {
        Some(&Argument::Int(size)) => Some(size),
        _ => operands.get(1).and_then(Array::to_int),
    };
    let place = operands[0].to_int().zip(size).and_then(|(index, size)| {
        (size > 0 && (-size..size).contains(&index)).then(|| index.rem_euclid(size) as usize)
    });
    one(
        DType::Bool,
        &[0, place.ok_or_else(|| raised("IndexError: an index is out of bounds"))?],
        &[],
    )
}

/// An empty array whose last size is the operand.
fn sized(_: &HostCall, operands: &[Array]) -> Results {
    let size = operands[0].to_int().and_then(|size| usize::try_from(size).ok());
    one(DType::Bool, &[0, size.ok_or_else(|| raised("negative dimensions are not allowed"))?], &[])
}

/// The sizes of `array[mask]`, the bytes of one of its items, and the mask's own.
fn picking(array: &Array, mask: &Array) -> Result<(Vec<usize>, usize, Vec<u8>), Error> {
    let trailing = array.dims().strip_prefix(mask.dims());
    let trailing = trailing.ok_or_else(|| raised("a mask does not match the array's sizes"))?;
    let (mask, item) = (mask.to_bytes()?, trailing.iter().product::<usize>());
    Ok(([&[masks::count(&mask)], trailing].concat(), item * array.dtype().itemsize(), mask))
}

fn read_masked(_: &HostCall, operands: &[Array]) -> Results {
    let (dims, item, mask) = picking(&operands[0], &operands[1])?;
    let (whole, mut picked) = (operands[0].to_bytes()?, vec![0; dims[0] * item]);
    masks::compress(&mask, item, &whole, &mut picked);
    one(operands[0].dtype(), &dims, &picked)
}

fn write_masked(_: &HostCall, operands: &[Array]) -> Results {
    let (target, value) = (&operands[1], &operands[3]);
    let (dims, item, mask) = picking(target, &operands[2])?;
    let (mut whole, value) = (target.to_bytes()?, value.broadcast(&dims));
    let value = value.ok_or_else(|| raised("a value does not fit what a mask picks"))?;
    masks::expand(&mask, item, &value.to_bytes()?, &mut whole);
    target.assign(&whole).map(|()| Vec::new())
}

fn find(_: &HostCall, operands: &[Array]) -> Results {
    let mask = operands[0].to_bytes()?;
    let mut positions = vec![0; masks::count(&mask)];
    masks::find(&mask, &mut positions);
    one(DType::Int64, &[positions.len()], bytemuck::cast_slice(&positions))
}

fn size_of_square(matrix: &Array) -> Result<usize, Error> {
    match *matrix.dims() {
        [rows, columns] if rows == columns => Ok(rows),
        _ => Err(raised("LinAlgError: the matrix is not square")),
    }
}

fn determinant(_: &HostCall, operands: &[Array]) -> Results {
    let size = size_of_square(&operands[0])?;
    let determinant = linear::solve(&mut operands[0].to_vec()?, &mut [], size).unwrap_or(0.0);
    one(DType::Float64, &[], &determinant.to_le_bytes())
}

fn invert(_: &HostCall, operands: &[Array]) -> Results {
    let size = size_of_square(&operands[0])?;
    let mut identity = operands[0].to_vec()?;
    identity.iter_mut().enumerate().for_each(|(at, x)| *x = f64::from(at % (size + 1) == 0));
    solve(&operands[0], identity, &[size, size])
}

fn solve(matrix: &Array, mut sides: Vec<f64>, dims: &[usize]) -> Results {
    if size_of_square(matrix)? != dims[0] {
        return Err(raised("ValueError: the right-hand side does not match the matrix"));
    }
    let solved = linear::solve(&mut matrix.to_vec()?, &mut sides, dims[0]);
    solved.ok_or_else(|| raised("LinAlgError: Singular matrix"))?;
    one(DType::Float64, dims, bytemuck::cast_slice(&sides))
}

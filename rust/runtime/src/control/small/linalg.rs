//! Inverses, solves and their like inside loops, by NumPy's own inner loops and with no Python.

use anyshape_graph::call::{Argument, Form, Operand};
use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_graph::{Graph, Node, Op};
use anyshape_kernels::fp;
use anyshape_types::DType;

use crate::control::step::Descriptor;
use crate::{BorrowedLoop, HostArray, Loops};

/// The derivative of `det`, which is `det(a) * inv(a).T` unless that is out of range.
const COFACTORS: &str = "anyshape.cofactors";
/// For each function: its inner loop, and the number of its operands.
const LOOPS: [(&str, &str, usize); 5] = [
    (COFACTORS, "inv", 1),
    ("numpy.linalg.cholesky", "cholesky_lo", 1),
    ("numpy.linalg.det", "det", 1),
    ("numpy.linalg.inv", "inv", 1),
    ("numpy.linalg.solve", "solve", 2),
];
/// A larger matrix takes long enough that other threads should run meanwhile.
const MOST_ROWS: usize = 64;

/// A function of one square matrix, and perhaps of a vector or a matrix with as many rows. Its
/// result is a scalar, or has the sizes of the last operand.
#[derive(Clone, Copy)]
pub struct MatrixFunction {
    routine: BorrowedLoop,
    /// The loop of `det`, for cofactors.
    scale: Option<BorrowedLoop>,
    pub gives_scalar: bool,
}

impl MatrixFunction {
    /// The loop that does all the work of the host call `node`, if there is one.
    pub fn of(graph: &Graph, node: &Node, loops: &dyn Loops) -> Option<Self> {
        let Op::Call(call) = &node.op else { return None };
        let &(_, name, count) = LOOPS.iter().find(|entry| entry.0 == call.callee())?;
        let plain =
            |position| Argument::Operand(Operand { position, form: Form::Array, part: None });
        let is_plain = call.arguments.iter().cloned().eq((0..count).map(plain))
            && call.keywords.iter().all(|x| (&*x.0, &x.1) == ("upper", &Argument::Bool(false)));
        let suits = |(position, &operand)| {
            let operand: &Node = &graph.nodes[operand];
            let rank = operand.dims().len();
            operand.dtype() == node.dtype() && (rank == 2 || (rank, position) == (1, 1))
        };
        // NumPy works out any other dtype in one of these.
        let is_double = matches!(node.dtype(), DType::Float64 | DType::Complex128);
        if !(is_plain && is_double && node.operands.iter().enumerate().all(suits)) {
            return None;
        }
        let routine = loops.borrow("numpy.linalg", name, &[node.dtype(); 3][..=count])?;
        let scale = match call.callee() {
            COFACTORS if node.dtype() != DType::Float64 => return None,
            COFACTORS => Some(loops.borrow("numpy.linalg", "det", &[node.dtype(); 2])?),
            _ => None,
        };
        Some(Self { routine, scale, gives_scalar: name == "det" })
    }

    /// The layout of the result, unless these `operands` are for the host.
    pub fn layout(&self, operands: &[Descriptor]) -> Option<Layout> {
        let (last, rows) = (operands.last()?, operands[0].dims[0]);
        let suits = |x: &Descriptor| {
            x.dims[0] == rows
                && x.dims.iter().all(|dim| (1..=MOST_ROWS).contains(dim))
                && x.header().is_aligned()
        };
        let dims = if self.gives_scalar { PerAxis::new() } else { last.dims.clone() };
        let layout = Layout::row_major(dims, last.dtype.itemsize());
        layout.filter(|_| operands[0].dims[1] == rows && operands.iter().all(suits))
    }

    /// Fills `result`. Says whether that has raised no flag, as a singular matrix does.
    ///
    /// # Safety
    ///
    /// The result must be new memory, of the [`layout`](Self::layout) for these operands.
    pub unsafe fn run(&self, operands: &[Descriptor], result: &Descriptor) -> bool {
        let all = || operands.iter().chain([result]);
        let columns = operands[operands.len() - 1].dims.get(1).map_or(1, |&dim| dim as isize);
        let mut strides = PerAxis::from_elem(0, operands.len() + 1);
        for array in all() {
            let first = array.strides.first().copied().unwrap_or(0);
            strides.extend([first, array.strides.get(1).copied().unwrap_or(first)]);
        }
        let pointers: PerAxis<_> = all().map(|array| array.data).collect();
        if self.scale.is_some() {
            strides.swap(4, 5);
        }
        fp::take();
        // SAFETY: this is a stack of one, with the sizes and the strides that the loop's signature has.
        unsafe {
            self.routine.call(&pointers, &[1, operands[0].dims[0] as isize, columns], &strides)
        };
        let Some(det) = self.scale else { return fp::take().is_empty() };
        let (mut scale, rows) = (0.0_f64, operands[0].dims[0]);
        // SAFETY: as above, and the result is a dense matrix of `float64`.
        let elements = unsafe {
            det.call(&[pointers[0], (&raw mut scale).cast()], &[1, rows as isize], &strides[..4]);
            std::slice::from_raw_parts_mut(result.data.cast::<f64>(), rows * rows)
        };
        elements.iter_mut().for_each(|element| *element *= scale);
        fp::take().is_empty() && scale.is_normal() && elements.iter().all(|x| x.is_finite())
    }
}

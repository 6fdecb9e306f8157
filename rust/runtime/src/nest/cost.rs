//! How long an instruction takes. The estimates choose among nests, and how many threads to use.

use anyshape_kernels::{SCANNED_ROWS, SHORTEST_DOT};

use super::assembler::{Operation, Walk};
use super::{Action, SlotOperand};
use crate::scratch::CACHE_LINE;

/// Estimated cycles: to start an instruction, to start a row, and to finish folding one.
const START_CYCLES: f64 = 25.0;
const ROW_CYCLES: f64 = 10.0;
const FOLD_CYCLES: f64 = 20.0;
/// Cycles to call one of NumPy's loops for a row, and to read the flags after it.
const BORROWED_ROW_CYCLES: f64 = 60.0;
/// Cycles for one byte of an addition in vectors, and for moving one element between strides.
const BYTE_CYCLES: f64 = 1.0 / 32.0;
const STRIDED_CYCLES: f64 = 1.0;
/// Cycles for moving an element that shares its cache line with no other.
const SPARSE_CYCLES: f64 = 2.5;

/// Cycles from one result of a scan to the next, and from one term of a sum of products to the next.
const CARRY_CYCLES: f64 = 3.0;
const VECTOR_BYTES: usize = 64;

/// Whether each element of `operand`, in a call of so many `rows`, has a cache line to itself.
pub fn is_sparse(operand: &SlotOperand, rows: usize) -> bool {
    let is_far = |stride: isize| stride.unsigned_abs() >= CACHE_LINE;
    is_far(operand.col_stride) && (rows == 1 || is_far(operand.row_stride))
}

/// The cycles for a block of `elements`, of which each call of the kernel takes `rows` by `cols`.
pub fn cycles(
    operation: &Operation<'_>,
    operands: &[SlotOperand],
    (rows, cols): (usize, usize),
    elements: usize,
) -> f64 {
    let &Operation { itemsize, cost, nodes, .. } = operation;
    let is_copy = cost == 1 && operands.len() == 2;
    let widest = if is_copy { itemsize as isize } else { 16 };
    let per_element = if operation.walk == Walk::Carried && operands[2].col_stride == 0 {
        CARRY_CYCLES / if rows < SCANNED_ROWS { 1.0 } else { 2.0 }
    } else if operands.iter().all(|operand| (0..=widest).contains(&operand.col_stride)) {
        BYTE_CYCLES * f64::from(cost) * itemsize.max(4) as f64
    } else if operands.iter().any(|operand| is_sparse(operand, rows)) {
        SPARSE_CYCLES
    } else {
        STRIDED_CYCLES
    };
    let folds = operands[0].col_stride == 0 || operation.walk == Walk::Carried;
    let is_borrowed = matches!(operation.action, Action::Borrowed(_));
    let per_row = if is_borrowed { BORROWED_ROW_CYCLES } else { ROW_CYCLES } * nodes.len() as f64
        + if folds { FOLD_CYCLES } else { 0.0 };
    let (rows, cols) = (rows as f64, cols as f64);
    elements as f64 * (per_element + per_row / cols + START_CYCLES / (cols * rows))
}

/// The cycles for so many `terms` of a product, of which each call takes these rows, columns and
/// depth. Its vectors run along the depth if `is_along`.
pub fn of_product(
    itemsize: usize,
    operands: &[SlotOperand],
    [rows, cols, depth]: [usize; 3],
    is_along: bool,
    terms: usize,
) -> f64 {
    let vectors = |len: usize| (len * itemsize).div_ceil(VECTOR_BYTES) as f64;
    let is_panel = |[a, b]: [usize; 2]| operands[a].col_stride == 0 && operands[b].row_stride == 0;
    let per_row = if is_along {
        let has_vectors = depth >= SHORTEST_DOT.max(VECTOR_BYTES / itemsize);
        cols as f64
            * if has_vectors { 1.5 * vectors(depth) + 5.0 } else { 2.0 * depth as f64 + 4.0 }
    } else {
        // A span is at least two vectors, and a row too short for one is taken an element at a time.
        let width = if cols * itemsize < 16 { 2.0 * cols as f64 } else { vectors(cols).max(2.0) };
        let shares = rows >= 3 && (is_panel([1, 2]) || is_panel([2, 1]));
        let per_term = if shares { width / 2.0 } else { (1.5 * width).max(CARRY_CYCLES) };
        depth as f64 * per_term + width + if shares { 2.0 } else { ROW_CYCLES }
    };
    (terms / (rows * cols * depth)) as f64 * (rows as f64 * per_row + 2.0 * START_CYCLES)
}

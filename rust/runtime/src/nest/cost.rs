//! How long an instruction takes. The estimates choose among nests, and how many threads to use.

use super::assembler::Operation;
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
    let per_element = if operands.iter().all(|operand| (0..=widest).contains(&operand.col_stride)) {
        BYTE_CYCLES * f64::from(cost) * itemsize.max(4) as f64
    } else if operands.iter().any(|operand| is_sparse(operand, rows)) {
        SPARSE_CYCLES
    } else {
        STRIDED_CYCLES
    };
    let folds = operands[0].col_stride == 0;
    let is_borrowed = matches!(operation.action, Action::Borrowed(_));
    let per_row = if is_borrowed { BORROWED_ROW_CYCLES } else { ROW_CYCLES } * nodes.len() as f64
        + if folds { FOLD_CYCLES } else { 0.0 };
    let (rows, cols) = (rows as f64, cols as f64);
    elements as f64 * (per_element + per_row / cols + START_CYCLES / (cols * rows))
}

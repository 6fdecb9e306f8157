//! Running results of a reduction, as `cumsum` gives. Elements are taken strictly in order.

use super::bytes_of;
use super::rules::{Fold, with_fold};
use crate::block::Block;
use crate::lanewise::apply;
use crate::level::kernel;
use crate::vector::opaque;
use crate::{Elem, Kernels, Loop};

/// Rows that are scanned side by side, which hides the latency of one.
pub const SCANNED_ROWS: usize = 4;

/// The loop of one scan over one element type.
#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    /// The carry to start from, which leaves every bit of the first element as it is.
    pub identity: [u8; 16],
    /// Takes `[out, input, carries]`, and leaves the last result of each line in its carry.
    ///
    /// The carries' `col_stride` is 0 to scan along each row, or the item size to scan column by
    /// column. Their `row_stride` may then be 0.
    pub advance: Loop,
}

impl Kernels {
    /// Our loop for `accumulate` of a NumPy ufunc.
    pub fn scanner(self, numpy_name: &str, elem: Elem) -> Option<Scanner> {
        with_fold!(numpy_name, elem, |F, flagged| Scanner {
            identity: bytes_of(F::NEUTRAL),
            advance: flagged(kernel!(self, |_, block| scan::<S, F>(block))),
        })
    }
}

#[inline(always)]
unsafe fn scan<S: fearless_simd::Simd, F: Fold>(block: Block) {
    // SAFETY: every row named is in the block.
    unsafe {
        let (out, input, carries) = (block.operand(0), block.operand(1), block.operand(2));
        if carries.is_splat() {
            return along_rows::<F>(block);
        }
        for row in 0..block.rows {
            let [out, input, carries] =
                [out, input, carries].map(|operand| operand.starting_at(row));
            let line = Block { rows: 1, operands: &[out, carries, input], ..block };
            apply!(map, line, |carry: F::T, x: F::T| F::scalar(carry, x));
            carries.ptr.copy_from_nonoverlapping(out.ptr, block.cols * size_of::<F::T>());
        }
    }
}

#[inline(never)]
unsafe fn along_rows<F: Fold>(block: Block) {
    let mut row = 0;
    // SAFETY: every row named is in the block.
    unsafe {
        while row + SCANNED_ROWS <= block.rows {
            side_by_side::<F, SCANNED_ROWS>(block, row);
            row += SCANNED_ROWS;
        }
        (row..block.rows).for_each(|row| side_by_side::<F, 1>(block, row));
    }
}

#[inline(always)]
unsafe fn side_by_side<F: Fold, const ROWS: usize>(block: Block, first: usize) {
    // SAFETY: the caller names rows of the block.
    unsafe {
        let (out, input, carries) = (block.operand(0), block.operand(1), block.operand(2));
        let mut running: [F::T; ROWS] = std::array::from_fn(|row| carries.read(first + row, 0));
        let mut col = 0;
        while col < block.cols {
            for (row, running) in running.iter_mut().enumerate() {
                *running = F::next(*running, input.read(first + row, col));
                out.write(first + row, col, *running);
            }
            col = opaque(col + 1);
        }
        for (row, running) in running.into_iter().enumerate() {
            carries.write(first + row, 0, running);
        }
    }
}

//! Matrix products, by NumPy's own loop and so by its BLAS.

use anyshape_graph::NodeId;
use anyshape_graph::layout::PerAxis;

use crate::BorrowedLoop;
use crate::nest::Access;

/// `out = a @ b` for stacks of matrices at known strides.
pub struct Product {
    pub node: NodeId,
    routine: BorrowedLoop,
    /// `a`, `b` and `out`.
    operands: [Access; 3],
    stack: PerAxis<usize>,
    /// Rows, depth and columns.
    sizes: [usize; 3],
}

impl Product {
    pub fn new(
        (node, routine): (NodeId, BorrowedLoop),
        operands: [Access; 3],
        dims: &[usize],
        depth: usize,
    ) -> Self {
        let (stack, matrix) = dims.split_at(dims.len() - 2);
        Self { node, routine, operands, stack: stack.into(), sizes: [matrix[0], depth, matrix[1]] }
    }

    /// Roughly how many cycles it takes.
    pub fn cycles(&self) -> f64 {
        self.stack.iter().chain(&self.sizes).map(|&size| size as f64).product::<f64>() / 8.0
    }

    /// # Safety
    ///
    /// Each operand must lie within its buffer, and nothing else may use the output's.
    pub unsafe fn run(&self, buffers: &[*mut u8]) {
        if self.stack.contains(&0) || self.sizes[0] == 0 || self.sizes[2] == 0 {
            return;
        }
        // The loop takes the last axis of the stack itself. It is never split between threads: BLAS
        // has its own, and rounds differently for other row counts.
        let rank = self.stack.len();
        let (&last, outer) = self.stack.split_last().unwrap_or((&1, &[]));
        let [rows, depth, columns] = self.sizes;
        let sizes = [last, rows, depth, columns].map(|size| size as isize);
        let mut strides = [0; 9];
        for (index, operand) in self.operands.iter().enumerate() {
            strides[index] = rank.checked_sub(1).map_or(0, |axis| operand.strides[axis]);
            strides[3 + 2 * index..][..2].copy_from_slice(&operand.strides[rank..]);
        }
        for number in 0..outer.iter().product() {
            let pointers = self.operands.each_ref().map(|operand| {
                let (mut rest, mut offset): (usize, _) = (number, operand.offset);
                for (&size, stride) in outer.iter().zip(&operand.strides).rev() {
                    offset += (rest % size) as isize * stride;
                    rest /= size;
                }
                buffers[operand.buffer].wrapping_offset(offset)
            });
            // SAFETY: these are the operands' own sizes and strides, in the loop's order.
            unsafe { self.routine.call(&pointers, &sizes, &strides) };
        }
    }
}

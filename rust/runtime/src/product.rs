//! Matrix products that do not fuse, by NumPy's own loop and so by its BLAS.

use anyshape_graph::NodeId;
use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_types::DType;

use crate::BorrowedLoop;
use crate::halt::Halt;
use crate::host::is_aligned;
use crate::scratch::Scratch;

/// `out = a @ b` for stacks of matrices at known strides.
pub struct Product {
    pub node: NodeId,
    pub routine: BorrowedLoop,
    /// The buffer and the layout of `a`, `b` and `out`.
    pub operands: [(usize, Layout); 3],
    pub dtype: DType,
}

impl Product {
    fn depth(&self) -> usize {
        self.operands[0].1.dims.last().copied().unwrap_or(0)
    }

    /// Whether the operands have the sizes that the loop will take them to have.
    pub fn sizes_agree(&self) -> bool {
        let [a, b, out] = self.operands.each_ref().map(|(_, layout)| &layout.dims[..]);
        let [stack @ .., rows, columns] = out else { return false };
        a.strip_prefix(stack) == Some(&[*rows, self.depth()])
            && b.strip_prefix(stack) == Some(&[self.depth(), *columns])
    }

    /// Roughly how many cycles it takes.
    pub fn cycles(&self) -> f64 {
        self.operands[2].1.len() as f64 * self.depth() as f64 / 8.0
    }

    /// # Safety
    ///
    /// Each operand must lie within its buffer, and nothing else may use the output's.
    pub unsafe fn run(&self, buffers: &[*mut u8]) -> Result<(), Halt> {
        let out = &self.operands[2].1;
        if out.is_empty() {
            return Ok(());
        }
        let mut starts = self
            .operands
            .each_ref()
            .map(|(buffer, layout)| buffers[*buffer].wrapping_offset(layout.offset));
        let mut copies = [None, None];
        let mut layouts = self.operands.each_ref().map(|(_, layout)| layout);
        for ((start, layout), copy) in starts.iter_mut().zip(&mut layouts).zip(&mut copies) {
            if !is_aligned(*start, &layout.strides, self.dtype.itemsize()) && !layout.is_empty() {
                // SAFETY: by this function's contract.
                let (block, dense) =
                    copy.insert(unsafe { realigned(*start, layout, self.dtype.itemsize())? });
                (*start, *layout) = (block.as_ptr(), dense);
            }
        }

        // The loop takes the last axis of the stack itself. It is never split between threads: BLAS
        // has its own, and rounds differently for other row counts.
        let (stack, matrix) = out.dims.split_at(out.dims.len() - 2);
        let (&last, leading) = stack.split_last().unwrap_or((&1, &[]));
        let sizes = [last, matrix[0], self.depth(), matrix[1]].map(|size| size as isize);
        let mut strides = [0; 9];
        for (index, layout) in layouts.iter().enumerate() {
            strides[index] = stack.len().checked_sub(1).map_or(0, |axis| layout.strides[axis]);
            strides[3 + 2 * index..][..2].copy_from_slice(&layout.strides[stack.len()..]);
        }
        for number in 0..leading.iter().product() {
            let (mut pointers, mut rest): (_, usize) = (starts, number);
            for (axis, &size) in leading.iter().enumerate().rev() {
                for (pointer, layout) in pointers.iter_mut().zip(layouts) {
                    *pointer =
                        pointer.wrapping_offset((rest % size) as isize * layout.strides[axis]);
                }
                rest /= size;
            }
            // SAFETY: these are the operands' own sizes and strides, in the loop's order.
            unsafe { self.routine.call(&pointers, &sizes, &strides) };
        }
        Ok(())
    }
}

/// An operand's elements in aligned memory, as BLAS needs. Axes keep their order, and repeats stay.
///
/// # Safety
///
/// `layout`, measured from `start`, must be valid memory and not empty.
#[cold]
unsafe fn realigned(
    start: *const u8,
    layout: &Layout,
    itemsize: usize,
) -> Result<(Scratch, Layout), Halt> {
    /// `axes` has the size and the two strides of each, and `run` is the bytes inside them all.
    unsafe fn copy(from: *const u8, to: *mut u8, axes: &[(usize, isize, isize)], run: usize) {
        // SAFETY: each address is that of an element, in the operand or in its copy.
        unsafe {
            let Some((&(dim, from_step, to_step), inner)) = axes.split_last() else {
                return to.copy_from_nonoverlapping(from, run);
            };
            for at in 0..dim as isize {
                copy(from.offset(at * from_step), to.offset(at * to_step), inner, run);
            }
        }
    }

    let mut order: PerAxis<_> = (0..layout.dims.len()).rev().collect();
    order.sort_by_key(|&axis| layout.strides[axis].unsigned_abs());
    let (mut dense, mut axes) = (Layout { offset: 0, ..layout.clone() }, PerAxis::new());
    let (mut bytes, mut run) = (itemsize, itemsize);
    for axis in order.into_iter().filter(|&axis| layout.strides[axis] != 0) {
        let (dim, stride) = (layout.dims[axis], layout.strides[axis]);
        dense.strides[axis] = bytes as isize;
        bytes = bytes.saturating_mul(dim);
        if axes.is_empty() && stride == run as isize {
            run = bytes;
        } else {
            axes.push((dim, stride, dense.strides[axis]));
        }
    }
    let block = Scratch::new(bytes)?;
    // SAFETY: by this function's contract, and the block has room for each distinct element.
    unsafe { copy(start, block.as_ptr(), &axes, run) };
    Ok((block, dense))
}

//! Moving a block between any two layouts, and counting positions.
//!
//! The layouts that tiles often meet have a loop of their own with constant strides, which LLVM
//! turns into shuffles. Any other goes one element at a time.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u32x4, u64x4};

use crate::block::{Block, Operand};
use crate::elem::with_size;
use crate::lanewise::apply;
use crate::level::{kernel, scalar_kernel};
use crate::vector::{load, store};
use crate::{Kernel, Kernels};

/// From this many bytes the C library copies a row quicker, since it aligns its stores.
const LONG_ROW: usize = 256;
/// Up to this many elements, repeating one along a row is not worth spreading it over a vector.
const SHORT_ROW: usize = 8;

impl Kernels {
    /// The kernel that copies items of 1, 2, 4, 8 or 16 bytes. Both sides may have any strides.
    ///
    /// # Panics
    /// If `itemsize` is none of those.
    pub fn copy(self, itemsize: usize) -> Kernel {
        match itemsize {
            1 => kernel!(self, |simd, block| copy::<S, u8x16<S>, 16>(simd, block)),
            2 => kernel!(self, |simd, block| copy::<S, u16x8<S>, 8>(simd, block)),
            4 => kernel!(self, |simd, block| copy::<S, u32x4<S>, 4>(simd, block)),
            8 => kernel!(self, |simd, block| copy::<S, u64x4<S>, 4>(simd, block)),
            _ => with_size!(itemsize, T in [16: [u64; 2]] => scalar_kernel!(|block| {
                let (to, from) = (block.operand(0), block.operand(1));
                Layout { rows: block.rows, cols: block.cols, to, from }.each::<T>()
            })),
        }
    }

    /// The kernel that writes the value of a *position* as `i64`.
    ///
    /// A position is an operand of any strides that is never dereferenced: the address of each
    /// element, in wrapping arithmetic, is its value.
    pub fn iota(self) -> Kernel {
        kernel!(self, |_, block| {
            let (out, position) = (block.operand(0), block.operand(1));
            for row in 0..block.rows {
                let out = out.at(row, 0).cast::<i64>();
                for col in 0..block.cols {
                    out.add(col).write_unaligned(position.position(row, col));
                }
            }
        })
    }
}

/// Copies elements of `V`, whose `N` lanes make the side of a square to transpose.
#[inline(always)]
unsafe fn copy<S: Simd, V: SimdBase<S>, const N: usize>(simd: S, block: Block) {
    let size = size_of::<V::Element>() as isize;
    // SAFETY: each loop is given the block, perhaps transposed, only if it has the strides needed.
    unsafe {
        let (mut rows, mut cols) = (block.rows, block.cols);
        let (mut to, mut from) = (block.operand(0), block.operand(1));
        if rows > 1 && (cols == 1 || to.col_stride != size && to.row_stride == size) {
            (rows, cols, to, from) = (cols, rows, to.transposed(), from.transposed());
        }
        let block = Block { rows, cols, operands: &[to, from] };
        let layout = Layout { rows, cols, to, from };
        let steps = |stride: isize| if stride % size == 0 { stride / size } else { isize::MAX };
        let transposing = from.row_stride == size;
        match (steps(to.col_stride), steps(from.col_stride)) {
            (1, 1) if cols * size as usize >= LONG_ROW => (0..rows)
                .for_each(|row| to.at(row, 0).copy_from(from.at(row, 0), cols * size as usize)),
            (1, 0 | 1) if !from.is_splat() || cols > SHORT_ROW => {
                apply!(map, block, |x: V::Element| x)
            }
            (1, 2) if transposing && rows == 2 => layout.deinterleave::<V::Element, 2>(),
            (1, 3) if transposing && rows == 3 => layout.deinterleave::<V::Element, 3>(),
            (1, 4) if transposing && rows == 4 => layout.deinterleave::<V::Element, 4>(),
            (1, step) if transposing && step != 0 && rows >= N && cols >= N => {
                layout.transpose::<S, V, N>(simd)
            }
            (1, _) if transposing && cols <= 4 && steps(to.row_stride) == cols as isize => {
                match cols {
                    1 => layout.interleave::<V::Element, 1>(),
                    2 => layout.interleave::<V::Element, 2>(),
                    3 => layout.interleave::<V::Element, 3>(),
                    _ => layout.interleave::<V::Element, 4>(),
                }
            }
            (1, -1) => layout.stepped::<V::Element, -1>(),
            (1, 2) => layout.stepped::<V::Element, 2>(),
            (1, 3) => layout.stepped::<V::Element, 3>(),
            (1, 4) => layout.stepped::<V::Element, 4>(),
            _ => layout.each::<V::Element>(),
        }
    }
}

/// A block to copy. Except in `each`, the destination has contiguous rows.
#[derive(Clone, Copy)]
struct Layout {
    rows: usize,
    cols: usize,
    to: Operand,
    from: Operand,
}

impl Layout {
    #[inline(always)]
    unsafe fn each<T>(self) {
        for row in 0..self.rows {
            for col in 0..self.cols {
                // SAFETY: the element is in the block.
                unsafe { self.to.write::<T>(row, col, self.from.read(row, col)) };
            }
        }
    }

    /// The source's columns are `STEP` elements apart.
    #[inline(always)]
    unsafe fn stepped<T, const STEP: isize>(self) {
        for row in 0..self.rows {
            let (to, from) = (self.to.at(row, 0).cast::<T>(), self.from.at(row, 0).cast::<T>());
            for col in 0..self.cols {
                // SAFETY: the element is in the block.
                unsafe {
                    to.add(col).write_unaligned(from.offset(col as isize * STEP).read_unaligned());
                }
            }
        }
    }

    /// The source is `ROWS` interleaved channels, and each becomes a row.
    #[inline(always)]
    unsafe fn deinterleave<T, const ROWS: usize>(self) {
        let from = self.from.ptr.cast::<T>();
        for col in 0..self.cols {
            for row in 0..ROWS {
                let to = self.to.at(row, 0).cast::<T>();
                // SAFETY: the element is in the block.
                unsafe { to.add(col).write_unaligned(from.add(col * ROWS + row).read_unaligned()) };
            }
        }
    }

    /// Each of the source's `COLS` columns is contiguous, and they become interleaved channels.
    #[inline(always)]
    unsafe fn interleave<T, const COLS: usize>(self) {
        let to = self.to.ptr.cast::<T>();
        for row in 0..self.rows {
            for col in 0..COLS {
                let from = self.from.at(0, col).cast::<T>();
                // SAFETY: the element is in the block.
                unsafe { to.add(row * COLS + col).write_unaligned(from.add(row).read_unaligned()) };
            }
        }
    }

    /// The source's columns are contiguous, and the block is at least `N` by `N`.
    ///
    /// The last squares of each side overlap their neighbours rather than overhang.
    #[inline(always)]
    unsafe fn transpose<S: Simd, V: SimdBase<S>, const N: usize>(self, simd: S) {
        for row in 0..self.rows.div_ceil(N) {
            let row = (row * N).min(self.rows - N);
            for col in 0..self.cols.div_ceil(N) {
                let col = (col * N).min(self.cols - N);
                let mut square = [V::splat(simd, V::Element::default()); N];
                for (index, line) in square.iter_mut().enumerate() {
                    // SAFETY: the square is in the block.
                    *line = unsafe { load(simd, self.from.at(row, col + index)) };
                }
                // Each perfect shuffle moves one bit of the line's number into the lane's.
                for _ in 0..N.ilog2() {
                    let lines = square;
                    for index in 0..N / 2 {
                        (square[2 * index], square[2 * index + 1]) =
                            lines[index].interleave(lines[index + N / 2]);
                    }
                }
                for (index, &line) in square.iter().enumerate() {
                    // SAFETY: the square is in the block.
                    unsafe { store(self.to.at(row + index, col), line) };
                }
            }
        }
    }
}

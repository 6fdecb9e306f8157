//! Runs a function of whole vectors over a block of any shape.
//!
//! A row that is no whole number of vectors ends with one that overlaps its neighbour. Rows shorter
//! than a vector are packed together in a buffer. Every element goes through the same code, so its
//! result never depends on where it lies.

use std::array;
use std::mem::MaybeUninit;

use fearless_simd::Simd;

use super::floats::{Floats, Real, VECTOR_BYTES};
use crate::block::Block;
use crate::vector::{load, load_splat, opaque, store};

/// The elements of short rows that are packed at a time.
const BATCH: usize = 256;

/// Contiguous elements, or one element for all lanes.
#[derive(Clone, Copy)]
struct Source {
    ptr: *const u8,
    is_splat: bool,
}

/// Computes a number of vectors into contiguous memory.
type Run<'a, const N: usize> = &'a dyn Fn(*mut u8, &[Source; N], usize);

/// Applies `f` to the first `N` inputs of the block.
#[inline(always)]
pub unsafe fn map_vectors<S: Simd, T: Real, const N: usize>(
    simd: S,
    block: Block,
    f: impl Fn([Floats<S, T>; N]) -> Floats<S, T> + Copy,
) {
    let run = |out: *mut u8, sources: &[Source; N], vectors: usize| {
        simd.vectorize(
            #[inline(always)]
            move || {
                let sources = *sources;
                let mut offset = 0;
                while offset < vectors * VECTOR_BYTES {
                    // SAFETY: `cover` has that many vectors in each operand but a splat.
                    unsafe {
                        let mut args = [Floats(load_splat(simd, sources[0].ptr)); N];
                        for (arg, source) in args.iter_mut().zip(&sources) {
                            arg.0 = if source.is_splat {
                                load_splat(simd, source.ptr)
                            } else {
                                load(simd, source.ptr.add(offset))
                            };
                        }
                        store(out.add(offset), f(args).0);
                    }
                    offset = opaque(offset + VECTOR_BYTES);
                }
            },
        );
    };
    // SAFETY: the block is passed on as it is.
    unsafe { cover::<T, N>(block, &run) }
}

#[inline(never)]
unsafe fn cover<T: Real, const N: usize>(block: Block, run: Run<N>) {
    let lanes = VECTOR_BYTES / size_of::<T>();
    let block = Block { operands: &block.operands[..=N], ..block }.flattened();
    let (out, inputs) = (block.operands[0], &block.operands[1..]);
    let sources = |row, col| {
        array::from_fn(|index| Source {
            ptr: inputs[index].at(row, col),
            is_splat: inputs[index].is_splat() || block.cols == 1,
        })
    };
    let mut spare = MaybeUninit::<[u8; VECTOR_BYTES]>::uninit();
    let spare = spare.as_mut_ptr().cast::<u8>();
    // SAFETY: every vector run lies within a row of the block, or is made of splats.
    unsafe {
        if (block.rows, block.cols) == (1, 1) {
            run(spare, &sources(0, 0), 1);
            return out.write(0, 0, spare.cast::<T>().read_unaligned());
        }
        if block.cols < lanes {
            return cover_short_rows::<T, N>(block, run);
        }
        let (ragged, last) = (!block.cols.is_multiple_of(lanes), block.cols - lanes);
        for row in 0..block.rows {
            // The overlapping vector is read first and written last, as the output may be an input.
            if ragged {
                run(spare, &sources(row, last), 1);
            }
            run(out.at(row, 0), &sources(row, 0), block.cols / lanes);
            if ragged {
                out.at(row, last).copy_from_nonoverlapping(spare, VECTOR_BYTES);
            }
        }
    }
}

#[inline(never)]
unsafe fn cover_short_rows<T: Real, const N: usize>(block: Block, run: Run<N>) {
    let (lanes, cols) = (VECTOR_BYTES / size_of::<T>(), block.cols);
    let mut buffers = MaybeUninit::<[[T; BATCH]; N]>::uninit();
    let buffers = buffers.as_mut_ptr().cast::<T>();
    let (out, inputs) = (block.operands[0], &block.operands[1..]);
    let mut first = 0;
    while first < block.rows {
        // A batch leaves room for a vector of padding.
        let rows = first..block.rows.min(first + BATCH / lanes - 1);
        let len = rows.len() * cols;
        // SAFETY: the rows are in the block, and they and their padding fit in a buffer.
        unsafe {
            let sources = array::from_fn(|index| {
                let (input, buffer) = (inputs[index], buffers.add(index * BATCH));
                for (at, row) in rows.clone().enumerate() {
                    let mut col = 0;
                    while col < cols {
                        buffer.add(at * cols + col).write(input.read(row, col));
                        col = opaque(col + 1);
                    }
                }
                // Padding repeats an element, so it raises no flag of its own.
                let padding = buffer.read();
                (len..len + lanes).for_each(|at| buffer.add(at).write(padding));
                Source { ptr: buffer.cast(), is_splat: false }
            });
            run(buffers.cast(), &sources, len.div_ceil(lanes));
            for (at, row) in rows.clone().enumerate() {
                out.at(row, 0).cast::<T>().copy_from_nonoverlapping(buffers.add(at * cols), cols);
            }
        }
        first = rows.end;
    }
}

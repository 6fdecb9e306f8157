//! Reductions of booleans. Along rows, `any`, `all`, `argmax` and `argmin` stop at the first
//! element that settles one: a true one for `any` and `argmax`, and a false one for the others.

use fearless_simd::prelude::*;

use super::arg::{self, Candidate};
use super::fold;
use super::rules::{Extreme, VectorFold};
use crate::block::{Block, Kernel};
use crate::lanewise::apply;
use crate::vector::{load, opaque};

/// The vectors that are tested at a time.
const WAYS: usize = 4;

/// Whether each row is contiguous, at least a vector long, and has one state.
#[inline(always)]
unsafe fn is_along_rows<S: Simd>(block: Block) -> bool {
    // SAFETY: a fold has states and an input.
    unsafe {
        block.operand(0).is_splat() && !block.operand(1).is_splat() && block.cols >= S::u8s::LEN
    }
}

/// The first of the `cols` booleans at `row` that differs from the rule's identity.
#[inline(always)]
unsafe fn find<S: Simd, F: VectorFold<T = u8>>(
    simd: S,
    row: *const u8,
    cols: usize,
) -> Option<usize> {
    let (lanes, wanted) = (S::u8s::LEN, F::IDENTITY == 0);
    // SAFETY: every vector lies within the caller's row, which is at least one long.
    unsafe {
        // Dense data settles at once, so the first vector goes alone.
        let mut col = 0;
        loop {
            let zeros = load::<S, S::u8s>(simd, row.add(col)).simd_eq(0);
            let hits = if wanted { !zeros } else { zeros };
            if hits.any_true() {
                return Some(col + hits.to_bitmask().trailing_zeros() as usize);
            }
            if col + lanes == cols {
                return None;
            }
            // On a boundary, no load spans two cache lines.
            col += lanes - row.add(col).addr() % lanes;
            while col + WAYS * lanes <= cols {
                let mut best = load::<S, S::u8s>(simd, row.add(col));
                for way in 1..WAYS {
                    let next = load::<S, S::u8s>(simd, row.add(col + way * lanes));
                    best = if wanted { best | next } else { best.min(next) };
                }
                let zeros = best.simd_eq(0);
                if if wanted { !zeros.all_true() } else { zeros.any_true() } {
                    break;
                }
                col = opaque(col + WAYS * lanes);
            }
            col = col.min(cols - lanes);
        }
    }
}

/// Folds `[states, input]` for `any` or `all`.
#[inline(always)]
pub(super) unsafe fn truth<S: Simd, F: VectorFold<T = u8>>(simd: S, block: Block, merge: Kernel) {
    // SAFETY: the search is given only contiguous rows of the block.
    unsafe {
        let block = block.flattened();
        if !is_along_rows::<S>(block) {
            return fold::accumulate::<S, F>(simd, block, merge);
        }
        let (states, input) = (block.operand(0), block.operand(1));
        for row in 0..block.rows {
            if states.read::<u8>(row, 0) == F::IDENTITY {
                let is_found = find::<S, F>(simd, input.at(row, 0), block.cols).is_some();
                states.write(row, 0, F::IDENTITY ^ u8::from(is_found));
            }
        }
    }
}

/// Folds `[states, input, position]` for `argmax` or `argmin`.
#[inline(always)]
pub(super) unsafe fn position<S: Simd, F: Extreme<T = u8>>(simd: S, block: Block) {
    // SAFETY: the search is given only contiguous rows of the block.
    unsafe {
        let block = block.flattened();
        let (states, input, position) = (block.operand(0), block.operand(1), block.operand(2));
        if !is_along_rows::<S>(block) || position.col_stride < 0 {
            return arg::accumulate::<S, F>(simd, block);
        }
        for row in 0..block.rows {
            let found = find::<S, F>(simd, input.at(row, 0), block.cols);
            let best = Candidate {
                position: position.position(row, found.unwrap_or(0)),
                value: F::IDENTITY ^ u8::from(found.is_some()),
            };
            states.write(row, 0, states.read::<Candidate<u8>>(row, 0).or_better::<F>(best));
        }
    }
}

/// Folds `[states, input]`, adding the number of true elements to states of 64 bits.
#[inline(always)]
pub(super) unsafe fn count<S: Simd>(simd: S, block: Block) {
    // SAFETY: every element and every vector named is in the block.
    unsafe {
        let block = block.flattened();
        let (states, input, lanes) = (block.operand(0), block.operand(1), S::u8s::LEN);
        if !states.is_splat() {
            let block = Block { operands: &[states, states, input], ..block };
            return apply!(map, block, |state: u64, x: u8| state + u64::from(x != 0));
        }
        let is_wide = is_along_rows::<S>(block);
        for row in 0..block.rows {
            let (mut col, mut falses) = (0, 0);
            while is_wide && col < block.cols {
                // The last vector overlaps the one before, whose lanes are shifted out.
                let start = col.min(block.cols - lanes);
                let zeros = load::<S, S::u8s>(simd, input.at(row, start)).simd_eq(0).to_bitmask();
                falses += (zeros >> (col - start)).count_ones() as usize;
                col = opaque(col + lanes);
            }
            while col < block.cols {
                falses += usize::from(input.read::<u8>(row, col) == 0);
                col = opaque(col + 1);
            }
            states.write(row, 0, states.read::<u64>(row, 0) + (block.cols - falses) as u64);
        }
    }
}

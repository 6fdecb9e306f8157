//! `argmin` and `argmax`.
//!
//! Candidates are totally ordered: a NaN comes before any number, then the better value, then the
//! smaller position. So the winner is the same whatever order blocks arrive in.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::bytes_of;
use super::fold::{RowFold, Wide};
use super::rules::{Extreme, Number};
use crate::block::{Block, Operand};
use crate::vector::{load, opaque};

/// Up to this many columns, one scalar pass over a row beats two with vectors.
const SHORT_ROW: usize = 12;

/// The running state: the best value so far, and where it was seen.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Candidate<T> {
    pub position: i64,
    pub value: T,
}

impl<T: Number> Candidate<T> {
    /// The bytes of a state that loses to every element, even to one of the same value.
    pub fn identity<F: Extreme<T = T>>() -> [u8; 16] {
        let mut bytes = bytes_of(i64::MAX);
        bytes[8..].copy_from_slice(&bytes_of(F::IDENTITY)[..8]);
        bytes
    }

    #[inline(always)]
    pub fn or_better<F: Extreme<T = T>>(self, other: Self) -> Self {
        let earlier = other.position < self.position;
        let (ours, theirs) = (self.value, other.value);
        let loses = F::beats(theirs, ours)
            | (theirs == ours) & earlier
            | theirs.is_nan() & (!ours.is_nan() | earlier);
        Self {
            position: select_unpredictable(loses, other.position, self.position),
            // Whichever wins, this is its value or one that compares the same.
            value: F::scalar(ours, theirs),
        }
    }
}

/// Folds `[states, input, position]`.
#[inline(always)]
pub(super) unsafe fn accumulate<S: Simd, F: Extreme>(simd: S, block: Block) {
    // SAFETY: each path is taken only with the strides it needs, and stays in the block.
    unsafe {
        let Block { rows, cols, .. } = block.flattened();
        let (states, input, position) = (block.operand(0), block.operand(1), block.operand(2));
        let search = Search { rows, cols, states, input, position };
        // All but `each` settle a tie by taking the first, so positions must not fall.
        let along = states.is_splat() && position.col_stride >= 0;
        let down = !states.is_splat() && states.row_stride == 0 && position.row_stride >= 0;
        match RowFold::<S, F>::new(simd, cols).filter(|_| !input.is_splat()) {
            Some(fold) if along && cols > SHORT_ROW => search.along_rows(simd, &fold),
            Some(_) if down => search.down_columns::<S, F>(simd),
            _ if along => search.along_short_rows::<F>(),
            _ => search.each::<F>(),
        }
    }
}

#[derive(Clone, Copy)]
struct Search {
    rows: usize,
    cols: usize,
    states: Operand,
    input: Operand,
    position: Operand,
}

impl Search {
    /// The element at `(row, col)`, with a boolean made 0 or 1.
    #[inline(always)]
    unsafe fn value<F: Extreme>(self, row: usize, col: usize) -> F::T {
        // SAFETY: the caller names an element of the block.
        let value = unsafe { self.input.read(row, col) };
        if F::OF_BOOLEANS { F::scalar(value, value) } else { value }
    }

    /// Lets the element at `(row, col)` compete for its state.
    #[inline(always)]
    unsafe fn consider<F: Extreme>(self, row: usize, col: usize) {
        // SAFETY: the caller names an element of the block.
        unsafe {
            let value = self.value::<F>(row, col);
            let candidate = Candidate { position: self.position.position(row, col), value };
            let state: Candidate<F::T> = self.states.read(row, col);
            // These branches predict well: a new state is always replaced, and one that has seen
            // many elements seldom is.
            if F::beats(value, state.value) {
                self.states.write(row, col, candidate);
            } else if !F::beats(state.value, value) {
                self.states.write(row, col, state.or_better::<F>(candidate));
            }
        }
    }

    /// The vector at `(row, col)`, with booleans made 0 or 1.
    #[inline(always)]
    unsafe fn values<S: Simd, F: Extreme>(self, simd: S, row: usize, col: usize) -> Wide<S, F> {
        // SAFETY: the caller names a vector in the block.
        let values: Wide<S, F> = unsafe { load(simd, self.input.at(row, col)) };
        if F::OF_BOOLEANS { F::vector(values, values) } else { values }
    }

    #[inline(never)]
    unsafe fn each<F: Extreme>(self) {
        for row in 0..self.rows {
            for col in 0..self.cols {
                // SAFETY: the element is in the block.
                unsafe { self.consider::<F>(row, col) };
            }
        }
    }

    /// Finds the first best column of each row, with no branch on the data but for a NaN.
    #[inline(never)]
    unsafe fn along_short_rows<F: Extreme>(self) {
        for row in 0..self.rows {
            let (mut best, mut best_col, mut col) = (F::IDENTITY, 0, 0);
            while col < self.cols {
                // SAFETY: the element is in the block.
                let value = unsafe { self.value::<F>(row, col) };
                if value.is_nan() {
                    best_col = col;
                    break;
                }
                best_col = select_unpredictable(F::beats(value, best), col, best_col);
                best = if F::beats(best, value) { best } else { value };
                col = opaque(col + 1);
            }
            // SAFETY: so is this one.
            unsafe { self.consider::<F>(row, best_col) };
        }
    }

    /// Finds the best value of each row, and if that may win, the first column that holds it.
    #[inline(always)]
    unsafe fn along_rows<S: Simd, F: Extreme>(self, simd: S, fold: &RowFold<S, F>) {
        let lanes = Wide::<S, F>::LEN;
        for row in 0..self.rows {
            // SAFETY: a row is at least a vector long, and the search stops within it because the
            // best value is one of the row's.
            unsafe {
                let best = fold.fold(self.input.at(row, 0));
                if F::beats(self.states.read::<Candidate<F::T>>(row, 0).value, best) {
                    continue;
                }
                let best = Wide::<S, F>::splat(simd, best);
                // Looking through 64 columns at a time spares short rows a mispredicted exit.
                let (mut start, mut found) = (0, 0_u64);
                while found == 0 && start < self.cols {
                    start = start.min(self.cols - lanes);
                    let end = self.cols.min(start + 64);
                    let mut next = start;
                    while next < end {
                        let col = next.min(end - lanes);
                        let values = self.values::<S, F>(simd, row, col);
                        let hits = values.simd_eq(best) | !values.simd_eq(values);
                        found |= hits.to_bitmask() << (col - start);
                        next = opaque(next + lanes);
                    }
                    if found != 0 {
                        self.consider::<F>(row, start + found.trailing_zeros() as usize);
                    }
                    start = end;
                }
            }
        }
    }

    /// Finds the first best row for a vector of columns at a time.
    #[inline(always)]
    unsafe fn down_columns<S: Simd, F: Extreme>(self, simd: S) {
        /// Row numbers are kept in lanes of the data's type, so they must fit an `i8`.
        const BATCH: usize = 127;
        let lanes = Wide::<S, F>::LEN;
        for first in (0..self.rows).step_by(BATCH) {
            let end = self.rows.min(first + BATCH);
            for col in 0..self.cols.div_ceil(lanes) {
                // The last vector overlaps the one before: considering an element twice does no
                // harm.
                let col = (col * lanes).min(self.cols - lanes);
                // SAFETY: the vector's columns and the batch's rows are in the block.
                unsafe {
                    let mut best = self.values::<S, F>(simd, first, col);
                    let mut count = Wide::<S, F>::splat(simd, F::T::ZERO);
                    let mut best_row = count;
                    let mut row = first + 1;
                    while row < end {
                        let values = self.values::<S, F>(simd, row, col);
                        let keep = F::holds(best, values) | !best.simd_eq(best);
                        count += F::T::ONE;
                        (best, best_row) =
                            (keep.select(best, values), keep.select(best_row, count));
                        row = opaque(row + 1);
                    }
                    let mut lane = 0;
                    while lane < lanes {
                        self.consider::<F>(first + best_row[lane].to_count(), col + lane);
                        lane = opaque(lane + 1);
                    }
                }
            }
        }
    }
}

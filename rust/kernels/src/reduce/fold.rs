//! Reductions whose running state is one plain value, such as a sum or a maximum.
//!
//! Along a row, no more than [`RUN`] values are combined one after another before the partial
//! results are combined in pairs, so a float sum keeps the error bound of NumPy's. Down a column,
//! rows are taken in order, as NumPy takes them.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::rules::{ComplexSum, Fold, Number, Sum, VectorFold};
use crate::block::{Block, Kernel, Operand};
use crate::lanewise::apply;
use crate::vector::{Span, cover, load, opaque};

/// The most values that are combined one after another.
const RUN: usize = 16;

/// NumPy sums a shorter row from left to right.
const SHORTEST_REORDERED: usize = 8;

/// Independent running values, which hide the latency of one.
const WAYS: usize = 4;

pub(super) type Wide<S, F> = <<F as Fold>::T as Number>::Wide<S>;
pub(super) type Narrow<S, F> = <Wide<S, F> as SimdBase<S>>::Block;

/// Folds `[states, input]` with vectors wherever the layout allows.
#[inline(always)]
pub(super) unsafe fn accumulate<S: Simd, F: VectorFold>(simd: S, block: Block, merge: Kernel) {
    // SAFETY: each path is taken only with the strides it needs, and stays in the block.
    unsafe {
        let block = block.flattened();
        let (states, input) = (block.operand(0), block.operand(1));
        if states.is_splat() && (input.is_splat() || F::IN_ORDER) {
            accumulate_scalars::<F>(block);
        } else if states.is_splat() {
            let vectors = RowFold::<S, F>::new(simd, block.cols);
            for row in 0..block.rows {
                let total = match &vectors {
                    Some(vectors) if block.cols >= SHORTEST_REORDERED => {
                        vectors.fold(input.at(row, 0))
                    }
                    _ => in_order::<F>(input.read(row, 0), input, row, 1..block.cols),
                };
                states.write(row, 0, F::scalar(states.read(row, 0), total));
            }
        } else if states.row_stride == 0 && block.rows > 1 && !input.is_splat() {
            let columns = ColumnFold::<S, F> { simd, block, rule: PhantomData };
            cover!(
                columns,
                block.cols,
                [
                    (Wide<S, F>, 4, false),
                    (Wide<S, F>, 2, false),
                    (Wide<S, F>, 1, false),
                    (Narrow<S, F>, 1, false),
                    (Narrow<S, F>, 1, true),
                ]
            );
        } else {
            merge(block.rows, block.cols, &[states, states, input]);
        }
    }
}

/// Sums `[states, input]` of complex numbers, as rows of twice as many parts.
#[inline(always)]
pub(super) unsafe fn accumulate_complex<S: Simd, T: Number>(simd: S, block: Block) {
    // SAFETY: a contiguous row of complex numbers is one of their parts, and vectors stay within
    // it.
    unsafe {
        let block = block.flattened();
        let (states, input) = (block.operand(0), block.operand(1));
        let cols = 2 * block.cols;
        let Some(vectors) = RowFold::<S, Sum<T>>::new(simd, cols).filter(|_| !input.is_splat())
        else {
            return accumulate_scalars::<ComplexSum<T>>(block);
        };
        if !states.is_splat() {
            let [states, input] = [states, input]
                .map(|whole| Operand { col_stride: size_of::<T>() as isize, ..whole });
            let block = Block { cols, operands: &[states, states, input], ..block };
            return apply!(map, block, |state: T, x: T| state.plus(x));
        }
        // Rows and vectors have an even length, so real parts keep to the even lanes.
        let identity = vectors.identity;
        let is_real =
            Wide::<S, Sum<T>>::from_fn(simd, |lane| T::from_count(lane % 2)).simd_eq(identity);
        for row in 0..block.rows {
            let lanes = vectors.fold_to_lanes(input.at(row, 0));
            let total = [
                Sum::across(is_real.select(lanes, identity)),
                Sum::across(is_real.select(identity, lanes)),
            ];
            states.write(row, 0, ComplexSum::scalar(states.read(row, 0), total));
        }
    }
}

/// Folds `[states, input]` one value at a time.
#[inline(never)]
unsafe fn accumulate_scalars<F: Fold>(block: Block) {
    // SAFETY: every element named is in the block.
    unsafe {
        let (states, input) = (block.operand(0), block.operand(1));
        if !states.is_splat() {
            let block = Block { operands: &[states, states, input], ..block };
            return apply!(map_each, block, |state: F::T, x: F::T| F::scalar(state, x));
        }
        for row in 0..block.rows {
            let state = states.read(row, 0);
            let state = if F::IN_ORDER {
                in_order::<F>(state, input, row, 0..block.cols)
            } else {
                F::scalar(state, in_pairs::<F>(input, row, 0..block.cols))
            };
            states.write(row, 0, state);
        }
    }
}

#[inline(always)]
unsafe fn in_order<F: Fold>(
    mut total: F::T,
    input: Operand,
    row: usize,
    cols: std::ops::Range<usize>,
) -> F::T {
    let mut col = cols.start;
    while col < cols.end {
        // SAFETY: the caller names columns of the block.
        total = F::scalar(total, unsafe { input.read(row, col) });
        col = opaque(col + 1);
    }
    total
}

unsafe fn in_pairs<F: Fold>(input: Operand, row: usize, cols: std::ops::Range<usize>) -> F::T {
    let middle = cols.start.midpoint(cols.end);
    // SAFETY: the caller names at least one column of the block.
    unsafe {
        if cols.len() <= RUN {
            in_order::<F>(input.read(row, cols.start), input, row, cols.start + 1..cols.end)
        } else {
            let left = in_pairs::<F>(input, row, cols.start..middle);
            F::scalar(left, in_pairs::<F>(input, row, middle..cols.end))
        }
    }
}

/// Folds contiguous rows of one length, at least a vector's.
pub(super) struct RowFold<S: Simd, F: VectorFold> {
    cols: usize,
    identity: Wide<S, F>,
    /// The lanes of a row's last vector that no whole vector before it covers.
    ragged: <Wide<S, F> as SimdBase<S>>::Mask,
}

impl<S: Simd, F: VectorFold> RowFold<S, F> {
    const LANES: usize = Wide::<S, F>::LEN;

    /// `None` if the rows are shorter than a vector.
    #[inline(always)]
    pub fn new(simd: S, cols: usize) -> Option<Self> {
        if cols < Self::LANES {
            return None;
        }
        let covered = F::T::from_count(Self::LANES - cols % Self::LANES);
        let ragged = Wide::<S, F>::from_fn(simd, F::T::from_count).simd_ge(covered);
        Some(Self { cols, identity: Wide::<S, F>::splat(simd, F::IDENTITY), ragged })
    }

    #[inline(always)]
    pub unsafe fn fold(&self, row: *const u8) -> F::T {
        // SAFETY: the row is passed on as it is.
        F::across(unsafe { self.fold_to_lanes(row) })
    }

    #[inline(always)]
    unsafe fn fold_to_lanes(&self, row: *const u8) -> Wide<S, F> {
        const LEAF: usize = RUN * WAYS;
        let mut row = row.cast::<F::T>();
        // SAFETY: the leaves and the last vector all lie in the caller's row. An entry of
        // `pending` is read only while its bit of `leaves` is set, after it was written.
        unsafe {
            let last = load(self.identity.token(), row.add(self.cols - Self::LANES).cast());
            let mut left = self.cols / Self::LANES;
            // Entry `i` holds the fold of 2^i leaves, as in a binary counter.
            let mut pending = [MaybeUninit::<Wide<S, F>>::uninit(); u32::BITS as usize];
            let mut leaves = 0_u32;
            while left > LEAF {
                let mut total = self.leaf(self.identity, row, LEAF);
                let carries = leaves.trailing_ones() as usize;
                for earlier in pending.get_unchecked(..carries) {
                    total = F::vector(earlier.assume_init(), total);
                }
                pending.get_unchecked_mut(carries).write(total);
                (row, left, leaves) = (row.add(LEAF * Self::LANES), left - LEAF, leaves + 1);
            }
            let mut total = self.leaf(self.ragged.select(last, self.identity), row, left);
            while leaves != 0 {
                let earlier = pending.get_unchecked(leaves.trailing_zeros() as usize);
                total = F::vector(earlier.assume_init(), total);
                leaves &= leaves - 1;
            }
            total
        }
    }

    /// Folds `start` and at least one vector from `row`.
    #[inline(always)]
    unsafe fn leaf(&self, start: Wide<S, F>, mut row: *const F::T, mut left: usize) -> Wide<S, F> {
        let simd = start.token();
        let mut total = start;
        // SAFETY: the caller has `left` vectors there.
        unsafe {
            if left >= WAYS {
                let mut ways = [self.identity; WAYS];
                while left >= WAYS {
                    for way in &mut ways {
                        *way = F::vector(*way, load(simd, row.cast()));
                        row = row.add(Self::LANES);
                    }
                    left = opaque(left - WAYS);
                }
                let [a, b, c, d] = ways;
                total = F::vector(total, F::vector(F::vector(a, b), F::vector(c, d)));
            }
            while left > 0 {
                total = F::vector(total, load(simd, row.cast()));
                row = row.add(Self::LANES);
                left = opaque(left - 1);
            }
        }
        total
    }
}

/// Folds every row of a block into one row of states, which wait in registers.
struct ColumnFold<'a, S, F> {
    simd: S,
    block: Block<'a>,
    rule: PhantomData<F>,
}

impl<S: Simd, F: VectorFold> ColumnFold<'_, S, F> {
    #[inline(always)]
    unsafe fn run<V: SimdBase<S, Element = F::T>, const HALF: usize, const SINGLE: bool>(
        &self,
        span: Span<HALF, SINGLE>,
    ) {
        // SAFETY: the span lies within the columns of the block.
        unsafe {
            let (states, input) = (self.block.operand(0), self.block.operand(1));
            let mut registers = span.load::<S, V>(self.simd, states.ptr);
            let mut row = 0;
            while row < self.block.rows {
                span.update(
                    &mut registers,
                    input.at(row, 0),
                    #[inline(always)]
                    |state, x| F::vector(state, x),
                );
                row = opaque(row + 1);
            }
            span.store(&registers, states.ptr);
        }
    }
}

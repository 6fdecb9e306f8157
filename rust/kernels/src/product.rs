//! Matrix products of the blocks of one tile.
//!
//! Each result is a sum of products along a third axis, the *depth*. Vectors run either across the
//! results or along the depth. A sum starts from 0 and uses fused multiply-adds, as in BLAS.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, f64x2, f64x4};

use crate::block::{Block, Operand};
use crate::level::compile;
use crate::vector::{Span, cover, load, load_splat, opaque};
use crate::{Elem, Kernels};

/// Below this depth both kernels add the terms from first to last, and so give the same bits.
pub const SHORTEST_DOT: usize = 8;
/// The most rows whose sums wait in registers together.
pub const PANEL_ROWS: usize = 6;
/// So much of the depth is taken at a time, to keep what all the rows share in the first cache.
const PANEL_DEPTH: usize = 128;

/// The axis that a product sums over.
#[derive(Clone, Copy, Debug)]
pub struct Depth {
    /// The number of terms, which is at least 1.
    pub len: usize,
    /// The bytes from one term to the next, in each factor.
    pub strides: [isize; 2],
    /// Whether the sums continue from what the output holds.
    pub continues: bool,
}

/// Multiplies `[out, a, b]`, and sums along the depth.
///
/// # Safety
///
/// As for a [`Kernel`](crate::Kernel), at every depth. The output overlaps neither factor.
pub type ProductKernel = unsafe fn(rows: usize, cols: usize, operands: &[Operand], depth: Depth);

/// The two loops of a product.
#[derive(Clone, Copy, Debug)]
pub struct Multiplier {
    /// Vectors run along the columns. At most one factor is a splat, unless there is one column.
    pub across: ProductKernel,
    /// Vectors run along the depth, if both factors are dense along it. Other strides are free.
    pub along: ProductKernel,
}

impl Kernels {
    /// The products of `F32` or `F64`.
    pub fn multiplier(self, elem: Elem) -> Option<Multiplier> {
        macro_rules! product {
            ($run:ident: $($vector:ty),+) => {
                compile!(self, |simd, rows: usize, cols: usize, operands: &[Operand], depth: Depth| {
                    Product::new(simd, Block { rows, cols, operands }, depth).$run::<$($vector),+>()
                })
            };
        }
        match elem {
            Elem::F32 => Some(Multiplier {
                across: product!(across: S::f32s, f32x8<S>, f32x4<S>),
                along: product!(along: S::f32s, f32x4<S>),
            }),
            Elem::F64 => Some(Multiplier {
                across: product!(across: S::f64s, f64x4<S>, f64x2<S>),
                along: product!(along: S::f64s, f64x2<S>),
            }),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Factor {
    block: Operand,
    step: isize,
}

impl Factor {
    /// The same from the depth `first` on.
    #[inline(always)]
    fn from(self, first: usize) -> Self {
        let ptr = self.block.ptr.wrapping_offset(self.step.wrapping_mul(first as isize));
        Self { block: Operand { ptr, ..self.block }, ..self }
    }
}

/// The arguments of a [`ProductKernel`], whose contract every method relies on.
#[derive(Clone, Copy)]
struct Product<S> {
    simd: S,
    rows: usize,
    cols: usize,
    out: Operand,
    /// If either factor is a splat, this one is.
    a: Factor,
    b: Factor,
    depth: usize,
    continues: bool,
}

impl<S: Simd> Product<S> {
    #[inline(always)]
    unsafe fn new(simd: S, block: Block, Depth { len, strides, continues }: Depth) -> Self {
        // SAFETY: a product has three operands.
        let (out, a, b) = unsafe { (block.operand(0), block.operand(1), block.operand(2)) };
        let (a, b) = (Factor { block: a, step: strides[0] }, Factor { block: b, step: strides[1] });
        let (a, b) = if b.block.is_splat() { (b, a) } else { (a, b) };
        Self { simd, rows: block.rows, cols: block.cols, out, a, b, depth: len, continues }
    }

    #[inline(always)]
    unsafe fn across<Wide: SimdFloat<S>, Middle: SimdFloat<S>, Narrow: SimdFloat<S>>(self) {
        let Self { a, b, rows, cols, .. } = self;
        // SAFETY: every span lies within the columns, and every panel within the depth.
        unsafe {
            if !a.block.is_splat() || b.block.row_stride != 0 || rows < 3 {
                return cover!(
                    EachRow(self),
                    cols,
                    [
                        (Wide, 4, false),
                        (Wide, 2, false),
                        (Wide, 1, false),
                        (Middle, 1, false),
                        (Narrow, 1, false),
                        (Narrow, 1, true),
                    ]
                );
            }
            for first in (0..self.depth).step_by(PANEL_DEPTH) {
                let panel = Panel(Self {
                    a: a.from(first),
                    b: b.from(first),
                    depth: PANEL_DEPTH.min(self.depth - first),
                    continues: self.continues || first != 0,
                    ..self
                });
                // Only AVX-512 and NEON have the registers for four vectors of each row.
                if const { cfg!(target_arch = "aarch64") || S::u8s::LEN == 64 } {
                    cover!(
                        panel,
                        cols,
                        [
                            (Wide, 2, false),
                            (Wide, 1, false),
                            (Middle, 1, false),
                            (Narrow, 1, false),
                            (Narrow, 1, true),
                        ]
                    );
                } else {
                    cover!(panel, cols, [(Wide, 1, false), (Narrow, 1, false), (Narrow, 1, true)]);
                }
            }
        }
    }

    /// Computes a span of `ROWS` rows from `row` on. Several rows must have the same `b`. With
    /// `is_half`, the two halves of the span are the same columns.
    #[inline(always)]
    unsafe fn sums<V, const HALF: usize, const SINGLE: bool, const ROWS: usize, const SPLAT: bool>(
        self,
        span: Span<HALF, SINGLE>,
        (row, is_half): (usize, bool),
    ) where
        V: SimdFloat<S>,
    {
        let Self { simd, out, a, b, .. } = self;
        let mut sums = [[[V::splat(simd, V::Element::default()); HALF]; 2]; ROWS];
        // SAFETY: the caller names rows and a span of the block.
        unsafe {
            if self.continues {
                for (index, sums) in sums.iter_mut().enumerate() {
                    *sums = span.load(simd, out.at(row + index, 0));
                }
            }
            let (mut left, mut right) = (a.block.at(row, 0), b.block.at(row, 0));
            let mut terms = self.depth;
            while terms > 0 {
                let ys: [[V; HALF]; 2] = span.load(simd, right);
                for (index, sums) in sums.iter_mut().enumerate() {
                    let from =
                        left.wrapping_offset(a.block.row_stride.wrapping_mul(index as isize));
                    let xs: [[V; HALF]; 2] = match SPLAT {
                        true => [[load_splat(simd, from); HALF]; 2],
                        false => span.load(simd, from),
                    };
                    for half in 0..2 {
                        for at in 0..HALF {
                            sums[half][at] = xs[half][at].mul_add(ys[half][at], sums[half][at]);
                        }
                    }
                }
                (left, right) = (left.wrapping_offset(a.step), right.wrapping_offset(b.step));
                terms = opaque(terms - 1);
            }
            for (index, sums) in sums.iter().enumerate() {
                let sums = &if is_half { [sums[0]; 2] } else { *sums };
                span.store(sums, out.at(row + index, 0));
            }
        }
    }

    #[inline(always)]
    unsafe fn along<Wide: SimdFloat<S>, Narrow: SimdFloat<S>>(self) {
        let size = size_of::<Wide::Element>() as isize;
        let is_dense = self.a.step == size && self.b.step == size;
        let has_vectors = is_dense && self.depth >= Wide::LEN.max(SHORTEST_DOT);
        // The lanes of the last vector that no whole vector before it covers.
        let ragged =
            Wide::Mask::from_bitmask(self.simd, !0 << (Wide::LEN - self.depth % Wide::LEN));
        // One row at a time, since the processor fetches ahead in a single run of memory best.
        for row in 0..self.rows {
            let mut col = 0;
            while col < self.cols {
                // SAFETY: the element is in the block.
                unsafe {
                    match has_vectors {
                        true => self.dot::<Wide>(ragged, row, col),
                        false => self.in_order::<Narrow>(row, col),
                    }
                }
                col = opaque(col + 1);
            }
        }
    }

    /// Computes one result, with two vectors of sums.
    #[inline(always)]
    unsafe fn dot<V: SimdFloat<S>>(self, ragged: V::Mask, row: usize, col: usize) {
        let (Self { simd, out, a, b, depth, .. }, size) = (self, size_of::<V::Element>());
        let (left, right) = (a.block.at(row, col), b.block.at(row, col));
        let zero = V::splat(simd, V::Element::default());
        let (mut even, mut odd, mut first) = (zero, zero, 0);
        // SAFETY: each vector lies within the depth, along which both factors are dense.
        unsafe {
            macro_rules! plus {
                ($sum:expr, $first:expr) => {{
                    let x: V = load(simd, left.add($first * size));
                    x.mul_add(load::<S, V>(simd, right.add($first * size)), $sum)
                }};
            }
            if depth % V::LEN != 0 {
                even = ragged.select(plus!(zero, (depth - V::LEN)), zero);
            }
            while first + 2 * V::LEN <= depth {
                (odd, even) = (plus!(odd, first), plus!(even, (first + V::LEN)));
                first = opaque(first + 2 * V::LEN);
            }
            if first + V::LEN <= depth {
                odd = plus!(odd, first);
            }
            let mut total = V::splat(simd, (even + odd).reduce_sum());
            if self.continues {
                total += load_splat::<S, V>(simd, out.at(row, col));
            }
            out.write(row, col, total[0]);
        }
    }

    /// Computes one result, with its terms from first to last.
    #[inline(always)]
    unsafe fn in_order<V: SimdFloat<S>>(self, row: usize, col: usize) {
        let Self { simd, out, a, b, .. } = self;
        // SAFETY: the caller names an element of the block.
        unsafe {
            let mut sum = match self.continues {
                true => load_splat(simd, out.at(row, col)),
                false => V::splat(simd, V::Element::default()),
            };
            let mut term = 0;
            while term < self.depth {
                let x: V = load_splat(simd, a.from(term).block.at(row, col));
                sum = x.mul_add(load_splat::<S, V>(simd, b.from(term).block.at(row, col)), sum);
                term = opaque(term + 1);
            }
            out.write(row, col, sum[0]);
        }
    }
}

/// A product whose rows share nothing.
struct EachRow<S>(Product<S>);

impl<S: Simd> EachRow<S> {
    #[inline(always)]
    unsafe fn run<V: SimdFloat<S>, const HALF: usize, const SINGLE: bool>(
        &self,
        span: Span<HALF, SINGLE>,
    ) {
        for row in 0..self.0.rows {
            // SAFETY: the row and the span are in the block.
            unsafe {
                match self.0.a.block.is_splat() {
                    true => self.0.sums::<V, HALF, SINGLE, 1, true>(span, (row, false)),
                    false => self.0.sums::<V, HALF, SINGLE, 1, false>(span, (row, false)),
                }
            }
        }
    }
}

/// A product whose rows all have the same `b`, and a splat for `a`.
struct Panel<S>(Product<S>);

impl<S: Simd> Panel<S> {
    #[inline(always)]
    unsafe fn run<V: SimdFloat<S>, const HALF: usize, const SINGLE: bool>(
        &self,
        span: Span<HALF, SINGLE>,
    ) {
        let (product, mut row) = (self.0, 0);
        // SAFETY: the rows and the span are in the block.
        unsafe {
            macro_rules! take {
                ($rows:expr, $is_half:literal) => {
                    while product.rows - row >= $rows {
                        product.sums::<V, HALF, SINGLE, { $rows }, true>(span, (row, $is_half));
                        row = opaque(row + $rows);
                    }
                };
            }
            if HALF == 1 && !SINGLE && span.is_half() {
                take!(8, true);
            }
            take!(PANEL_ROWS, false);
            take!(4, false);
            take!(2, false);
            take!(1, false);
        }
    }
}

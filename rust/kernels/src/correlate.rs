//! A signal's sliding products with a short kernel, as `np.correlate` gives them.
//!
//! Terms are multiplied and then added from first to last, as in NumPy's loop for short kernels.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f64x2};

use crate::block::Block;
use crate::level::compile;
use crate::vector::{Span, cover, load_splat, opaque};
use crate::{Elem, IndexedAxis, Kernels, Operand};

/// The most elements of a signal with gaps that are copied out at a time.
const WINDOW: usize = 512;

/// Takes `[out, signal, taps, position]`, and the axis of the signal and of the taps.
///
/// Each result is the sum of `signal[position + k] * taps[k]`, over those `k` for which both exist.
///
/// # Safety
///
/// As for a [`Kernel`](crate::Kernel). The two vectors are valid along their axes, at any stride.
pub type CorrelateKernel =
    unsafe fn(rows: usize, cols: usize, operands: &[Operand], axes: &[IndexedAxis]);

impl Kernels {
    /// The correlation of `F32` or `F64`.
    pub fn correlate(self, elem: Elem) -> Option<CorrelateKernel> {
        macro_rules! of {
            ($wide:ident, $narrow:ident) => {
                compile!(self, |simd,
                                rows: usize,
                                cols: usize,
                                operands: &[Operand],
                                axes: &[IndexedAxis]| {
                    correlate::<S, S::$wide, $narrow<S>>(simd, Block { rows, cols, operands }, axes)
                })
            };
        }
        match elem {
            Elem::F32 => Some(of!(f32s, f32x4)),
            Elem::F64 => Some(of!(f64s, f64x2)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Vector(*mut u8, IndexedAxis);

impl Vector {
    #[inline(always)]
    fn at(self, index: i64) -> *mut u8 {
        self.0.wrapping_offset(self.1.stride.wrapping_mul(index as isize))
    }
}

#[inline(always)]
unsafe fn correlate<S: Simd, Wide: SimdFloat<S>, Narrow: SimdFloat<S>>(
    simd: S,
    block: Block,
    axes: &[IndexedAxis],
) {
    let size = size_of::<Wide::Element>();
    let mut window = [MaybeUninit::<Wide::Element>::uninit(); WINDOW];
    // SAFETY: only the taps that meet the signal are taken, and the columns are in the block.
    unsafe {
        let (out, position) = (block.operand(0), block.operand(3));
        let signal = Vector(block.operand(1).ptr, axes[0]);
        let taps = Vector(block.operand(2).ptr, axes[1]);
        let (len, count) = (signal.1.size as i64, taps.1.size as i64);
        let is_dense = signal.1.stride == size as isize;
        for row in 0..block.rows {
            let mut col = 0;
            while col < block.cols {
                let first = position.position(row, col);
                let met = first.saturating_neg().max(0)..len.saturating_sub(first).min(count);
                let mut cols = 1;
                let mut from = signal.at(first);
                let mut step = signal.1.stride;
                let fits = is_dense || taps.1.size < WINDOW / 2;
                if position.col_stride == 1 && met == (0..count) && fits {
                    cols = (block.cols - col).min((len - count - first + 1) as usize);
                    if !is_dense {
                        cols = cols.min(WINDOW / 2);
                        for (index, to) in window[..cols + taps.1.size - 1].iter_mut().enumerate() {
                            let element = signal.at(first + index as i64).cast::<Wide::Element>();
                            to.write(element.read_unaligned());
                        }
                        (from, step) = (window.as_mut_ptr().cast(), size as isize);
                    }
                }
                let signal = Vector(from, IndexedAxis { stride: step, ..signal.1 });
                let sums = Sums { simd, out: out.at(row, col), signal, taps, met };
                cover!(
                    sums,
                    cols,
                    [(Wide, 4, false), (Wide, 1, false), (Narrow, 1, false), (Narrow, 1, true)]
                );
                col += cols;
            }
        }
    }
}

/// Consecutive results that all have the taps `met`. Several need a dense signal.
struct Sums<S> {
    simd: S,
    out: *mut u8,
    signal: Vector,
    taps: Vector,
    met: Range<i64>,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    unsafe fn run<V: SimdFloat<S>, const HALF: usize, const SINGLE: bool>(
        &self,
        span: Span<HALF, SINGLE>,
    ) {
        let mut sums = [[V::splat(self.simd, V::Element::default()); HALF]; 2];
        let mut tap = self.met.start;
        // SAFETY: the signal has the span's elements at each of these taps.
        unsafe {
            while tap < self.met.end {
                let weight: V = load_splat(self.simd, self.taps.at(tap));
                span.update(
                    &mut sums,
                    self.signal.at(tap),
                    #[inline(always)]
                    |sum, x| sum + x * weight,
                );
                tap = opaque(tap as usize + 1) as i64;
            }
            span.store(&sums, self.out);
        }
    }
}

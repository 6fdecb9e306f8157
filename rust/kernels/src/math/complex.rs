//! The exponential of complex numbers. Each part of a result keeps the bound of a real function.

use fearless_simd::prelude::*;

use super::exponential::{exp_in_parts, normal_log};
use super::floats::{Floats, Real, VECTOR_BYTES};
use super::trigonometry::{sin_cos_in_parts, too_large};
use crate::block::Block;

/// C's `double complex`, which every platform that we support passes as this struct.
#[repr(C)]
struct Complex([f64; 2]);

unsafe extern "C" {
    safe fn cexp(z: Complex) -> Complex;
}

/// `exp(x) * [cos y, sin y]`.
#[inline(always)]
fn exp_of_parts<S: Simd, T: Real>(x: Floats<S, T>, y: Floats<S, T>) -> [Floats<S, T>; 2] {
    let rare = x.exceeds(normal_log::<T>()) | too_large(y) | y.is_nan();
    let [scale, r, tail] = exp_in_parts(x.unless(rare, 0.0), x.like(0.0));
    let (head, lost) = x.like(1.0).exact_add(r);
    let (head, low) = head.exact_add(lost + tail);
    let [(sine, sine_low), (cosine, cosine_low)] = sin_cos_in_parts(y.unless(rare, 0.0));
    let real = head.mul_add(cosine, low.mul_add(cosine, head * cosine_low)) * scale;
    let imaginary = head.mul_add(sine, low.mul_add(sine, head * sine_low)) * scale;
    [
        real.patch(rare, [x, y], |z| cexp(Complex(z)).0[0]),
        imaginary.abs().flip_sign(sine).patch(rare, [x, y], |z| cexp(Complex(z)).0[1]),
    ]
}

/// The kernel, which parts the elements of a row into vectors, a vector's worth at a time.
pub unsafe fn exp<S: Simd, T: Real>(simd: S, block: Block) {
    let (block, lanes) = (block.flattened(), VECTOR_BYTES / size_of::<T>());
    let (out, input) = (block.operands[0], block.operands[1]);
    simd.vectorize(
        #[inline(always)]
        || {
            for row in 0..block.rows {
                for first in (0..block.cols).step_by(lanes) {
                    let cols = first..block.cols.min(first + lanes);
                    let [mut x, mut y] = [T::Vector::<S>::splat(simd, T::of(0.0)); 2];
                    for (lane, col) in cols.clone().enumerate() {
                        // SAFETY: the element is in the block.
                        [x[lane], y[lane]] = unsafe { input.read(row, col) };
                    }
                    let [real, imaginary] = exp_of_parts::<S, T>(Floats(x), Floats(y));
                    for (lane, col) in cols.enumerate() {
                        // SAFETY: likewise.
                        unsafe { out.write(row, col, [real.0[lane], imaginary.0[lane]]) };
                    }
                }
            }
        },
    );
}

//! The exponential of complex numbers. Each part of a result keeps the bound of a real function.

use fearless_simd::prelude::*;

use super::exponential::{exp_in_parts, normal_log};
use super::floats::{Floats, Mask, Real, VECTOR_BYTES};
use super::trigonometry::{sin_cos_in_parts, too_large};
use crate::block::Block;

/// C's complex types, which every platform that we support passes as this struct.
#[repr(C)]
struct Complex<T>([T; 2]);

unsafe extern "C" {
    safe fn cexp(z: Complex<f64>) -> Complex<f64>;
    safe fn cexpf(z: Complex<f32>) -> Complex<f32>;
}

/// The C library's result, which is NumPy's.
fn exact<T: Real>(z: [T; 2]) -> [T; 2] {
    let z: [f64; 2] = z.map(T::into);
    if T::WIDTH == 32 {
        cexpf(Complex(z.map(|part| part as f32))).0.map(|part| T::of(part.into()))
    } else {
        cexp(Complex(z)).0.map(T::of)
    }
}

/// `exp(x) * [cos y, sin y]`, except in the `rare` lanes.
#[inline(always)]
fn exp_of_parts<S: Simd, T: Real>(
    x: Floats<S, T>,
    y: Floats<S, T>,
    rare: Mask<S, T>,
) -> [Floats<S, T>; 2] {
    let [scale, r, tail] = exp_in_parts(x.unless(rare, 0.0), x.like(0.0));
    let (head, lost) = x.like(1.0).exact_add(r);
    let (head, low) = head.exact_add(lost + tail);
    let [(sine, sine_low), (cosine, cosine_low)] = sin_cos_in_parts(y.unless(rare, 0.0));
    let real = head.mul_add(cosine, low.mul_add(cosine, head * cosine_low)) * scale;
    let imaginary = head.mul_add(sine, low.mul_add(sine, head * sine_low)) * scale;
    [real, imaginary.abs().flip_sign(sine)]
}

/// The kernel. It splits a row into vectors of real and of imaginary parts, one pair at a time.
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
                    let (x, y) = (Floats::<S, T>(x), Floats(y));
                    let rare = x.exceeds(normal_log::<T>()) | too_large(y) | y.exceeds(T::MAX);
                    let [real, imaginary] =
                        if rare.all_true() { [x, y] } else { exp_of_parts(x, y, rare) };
                    for (lane, col) in cols.enumerate() {
                        // SAFETY: likewise.
                        unsafe { out.write(row, col, [real.0[lane], imaginary.0[lane]]) };
                    }
                    // Lanes past the row hold zeros, which are not rare.
                    let mut left = rare.to_bitmask();
                    while left != 0 {
                        let lane = left.trailing_zeros() as usize;
                        // SAFETY: likewise.
                        unsafe { out.write(row, first + lane, exact([x.0[lane], y.0[lane]])) };
                        left &= left - 1;
                    }
                }
            }
        },
    );
}

//! `power`.
//!
//! An exponent that is the same along a row and a small multiple of a half is done with products
//! and roots. The rest is `exp(y log x)`, with the logarithm in two parts because `exp` magnifies
//! its error by up to a thousand.

use fearless_simd::prelude::*;

use super::exponential::{exp_in_parts, normal_log};
use super::floats::{Exception, Floats, Real, in_precision};
use super::logarithm::{has_logarithm, log_in_parts};
use super::vectorize::map_vectors;
use super::vectorized;
use crate::block::{Block, Operand};

/// Beyond this exponent, products are no faster than the logarithm.
const MOST_FACTORS: f64 = 16.0;

pub unsafe fn power<S: Simd, T: Real>(simd: S, block: Block) {
    // SAFETY: the block, or a row of it, is passed on as it is.
    unsafe {
        if !block.operand(2).is_splat() {
            return any_exponent::<S, T>(simd, block);
        }
        if let Some(exponent) = block.constant::<T>(2) {
            return one_exponent::<S, T>(simd, block, exponent.into());
        }
        for row in 0..block.rows {
            let operands = [0, 1, 2].map(|index| block.operand(index));
            let operands = operands.map(|whole| Operand { ptr: whole.at(row, 0), ..whole });
            power::<S, T>(simd, Block { rows: 1, cols: block.cols, operands: &operands });
        }
    }
}

unsafe fn one_exponent<S: Simd, T: Real>(simd: S, block: Block, exponent: f64) {
    // SAFETY: the block is passed on as it is.
    unsafe {
        match exponent {
            // NumPy's own short cuts, which differ from `pow` at -0.0 and at -inf.
            -1.0 => vectorized!(simd, block, |x| 1.0 / x),
            0.0 => vectorized!(simd, block, |x| x.like(1.0)),
            0.5 => vectorized!(simd, block, |x| x.sqrt()),
            1.0 => vectorized!(simd, block, |x| x),
            2.0 => vectorized!(simd, block, |x| x * x),
            // These stay within the bound with no correction.
            3.0 => vectorized!(simd, block, |x| x * x * x),
            4.0 => vectorized!(simd, block, |x| (x * x) * (x * x)),
            _ => match Halves::of::<T>(exponent) {
                Some(halves) => vectorized!(simd, block, |x| halves.raise(x)),
                None => any_exponent::<S, T>(simd, block),
            },
        }
    }
}

unsafe fn any_exponent<S: Simd, T: Real>(simd: S, block: Block) {
    // SAFETY: the block is passed on as it is.
    unsafe { vectorized!(simd, block, |x, y| by_logarithm(x, y)) }
}

#[inline(always)]
fn by_logarithm<S: Simd, T: Real>(x: Floats<S, T>, y: Floats<S, T>) -> Floats<S, T> {
    let (mut base, mut sign, mut has_no_root) = (x, x.like(0.0), x.has_sign());
    if x.has_sign().any_true() {
        // A whole power of a negative base is that of its magnitude, negated if it is odd.
        let is_moderate = !y.exceeds(1e6);
        let tame = y.unless(!is_moderate, 0.5);
        let (nearest, parity) = tame.round_product(1.0, 0);
        let mirrored = x.has_sign() & !(nearest - tame).exceeds(0.0);
        base = x.unless(mirrored, -x);
        sign = sign.unless(mirrored, parity.shift_left(T::WIDTH - 1));
        has_no_root = has_logarithm(-x) & is_moderate & !mirrored;
    }
    let special = !has_logarithm(base) | y.exceeds(1e30);
    // A tiny exponent gives 1, by way of products that would underflow.
    let factor = y.unless(special | !y.exceeds(T::pick(1e-12, 1e-24)), 0.0);
    let (log, log_low) = log_in_parts(base);
    let (product, product_low) = factor.exact_mul(log);
    let special = special | product.exceeds(normal_log::<T>());
    let product_low = factor.mul_add(log_low, product_low).unless(special, 0.0);
    let [scale, r, tail] = exp_in_parts(product.unless(special, 0.0), product_low);
    // One rounding at the end makes a result that a float can hold, such as 10^3, come out exact.
    let (head, head_low) = x.like(1.0).exact_add(r);
    let result = (head + (head_low + tail)) * scale;
    if !special.any_true() {
        return result.flip_sign(sign);
    }
    let overflows = product.is_within(normal_log::<T>() + 3.0, f64::INFINITY);
    let vanishes = base.is_within(0.0, 0.0) & y.is_within(T::MIN_POSITIVE, T::MAX);
    let has_nan = x.is_nan() & y.exceeds(0.0) | y.is_nan() & !x.is_within(1.0, 1.0);
    let result = result
        .unless(vanishes, 0.0)
        .unless_raising(overflows, Exception::OVERFLOW)
        .flip_sign(sign)
        .unless_raising(has_no_root, Exception::INVALID)
        .unless(has_nan, y.unless(x.is_nan(), x));
    let rest = special & !(vanishes | overflows | has_no_root | has_nan);
    result.patch(rest, [x, y], in_precision!(|x, y| x.powf(y)))
}

/// An exponent that is a small multiple of a half.
#[derive(Clone, Copy)]
struct Halves {
    exponent: f64,
    /// The number of halves in its magnitude.
    count: u32,
    /// For bases between this magnitude and its reciprocal, no step overflows or underflows.
    largest: f64,
}

impl Halves {
    fn of<T: Real>(exponent: f64) -> Option<Self> {
        // Compared as bits, which raises no flag for a NaN.
        if exponent.abs().to_bits() > MOST_FACTORS.to_bits() {
            return None;
        }
        let count = (2.0 * exponent.abs()) as u32;
        if f64::from(count) != 2.0 * exponent.abs() {
            return None;
        }
        let room = T::BIAS - u64::from(T::FRACTION_BITS) - 4;
        let largest = f64::from_bits((f64::BIAS + room / u64::from(count.div_ceil(2))) << 52);
        Some(Self { exponent, count, largest })
    }

    /// Products are kept in two parts, so only the root and the last step round.
    #[inline(always)]
    fn raise<S: Simd, T: Real>(self, base: Floats<S, T>) -> Floats<S, T> {
        let special = !(base.abs().is_within(1.0 / self.largest, self.largest) | base.is_nan());
        let x = base.unless(special, 1.0);
        let whole = self.count / 2;
        let mut power = (if whole == 0 { x.like(1.0) } else { x }, x.like(0.0));
        for bit in (0..whole.checked_ilog2().unwrap_or(0)).rev() {
            power = times((power.0, power.1 + power.1), power.0);
            if whole >> bit & 1 == 1 {
                power = times(power, x);
            }
        }
        if self.count % 2 == 1 {
            power = times(power, x.sqrt());
        }
        let result = if self.exponent < 0.0 {
            Floats::quotient((x.like(1.0), x.like(-0.0)), power)
        } else {
            power.0 + power.1
        };
        if !special.any_true() {
            return result;
        }
        if self.exponent > 0.0 && !(special & !base.is_within(0.0, 0.0)).any_true() {
            return result.unless(special, 0.0);
        }
        result.unless(special, out_of_line(base.unless(!special, 1.0), self.exponent))
    }
}

/// [`by_logarithm`], not inlined, so that it takes no registers from a loop that seldom needs it.
#[inline(never)]
fn out_of_line<S: Simd, T: Real>(x: Floats<S, T>, exponent: f64) -> Floats<S, T> {
    x.0.token().vectorize(
        #[inline(always)]
        || by_logarithm(x, x.like(exponent)),
    )
}

/// The product of a number in two parts and a float.
#[inline(always)]
fn times<S: Simd, T: Real>(
    (high, low): (Floats<S, T>, Floats<S, T>),
    factor: Floats<S, T>,
) -> (Floats<S, T>, Floats<S, T>) {
    let (product, lost) = high.exact_mul(factor);
    (product, low.mul_add(factor, lost))
}

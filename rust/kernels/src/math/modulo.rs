//! `fmod`, `remainder` and `floor_divide` of floats, which give NumPy's bits.
//!
//! A remainder is always a float, so once the whole quotient is known, one FMA gives it exactly.
//! A quotient too large for a float to count is taken in several steps, as in long division.

use std::hint::black_box;

use fearless_simd::prelude::*;

use super::floats::{Floats, Mask, Real};

/// Up to this quotient, a rounded division is less than a quarter from the true one.
#[inline(always)]
fn greatest_count<T: Real>() -> f64 {
    (1_u64 << (T::FRACTION_BITS - 2)) as f64
}

/// The lanes whose quotient is past [`greatest_count`].
#[inline(always)]
fn is_long<S: Simd, T: Real>(dividend: Floats<S, T>, divisor: Floats<S, T>) -> Mask<S, T> {
    // Hidden from the optimiser, which would multiply first and overflow.
    let cap = black_box(dividend.like(T::MAX / greatest_count::<T>()));
    dividend.exceeds(divisor.unless(divisor.exceeds(cap), cap) * greatest_count::<T>())
}

/// The whole quotient and the remainder of two magnitudes, in lanes that are not long.
#[inline(always)]
fn short_division<S: Simd, T: Real>(
    dividend: Floats<S, T>,
    divisor: Floats<S, T>,
) -> (Floats<S, T>, Floats<S, T>) {
    // These lanes are left out, as the divisor may be infinite and the quotient may underflow.
    let below = divisor.exceeds(dividend);
    let divisor = divisor.unless(below, 1.0);
    let (nearest, _) = (dividend.unless(below, 0.0) / divisor).round_product(1.0, 0);
    let rest = (-nearest).mul_add(divisor, dividend);
    // The sign of a zero is not relied on: valgrind's FMA gets it wrong.
    let overshot = rest.has_sign() & rest.exceeds(0.0);
    (nearest.unless(overshot, nearest - 1.0), (rest + divisor.unless(!overshot, 0.0)).abs())
}

/// `dividend` less enough multiples of `divisor` that no lane is long.
#[inline(always)]
fn shortened<S: Simd, T: Real>(mut dividend: Floats<S, T>, divisor: Floats<S, T>) -> Floats<S, T> {
    let (one, mut multiple) = (divisor.like(1.0), divisor);
    loop {
        let long = is_long(dividend, multiple);
        if !long.any_true() {
            break;
        }
        multiple = multiple * black_box(one.unless(long, greatest_count::<T>()));
    }
    loop {
        let scaled = multiple.exceeds(divisor);
        if !scaled.any_true() {
            return dividend;
        }
        dividend = dividend.unless(scaled, short_division(dividend, multiple).1);
        multiple = multiple * black_box(one.unless(scaled, 1.0 / greatest_count::<T>()));
    }
}

/// `|a| = count * |b| + rest`.
struct Division<S: Simd, T: Real> {
    /// It means nothing in the long lanes.
    count: Floats<S, T>,
    rest: Floats<S, T>,
    /// The lanes whose quotient, rounded down, is one further from zero than `count`.
    borrows: Mask<S, T>,
    long: Mask<S, T>,
    /// The lanes with no remainder: a zero divisor, an infinite dividend, or a NaN.
    undefined: Mask<S, T>,
}

#[inline(always)]
fn divide<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Division<S, T> {
    let undefined = a.exceeds(T::MAX) | b.is_nan() | !b.exceeds(0.0);
    let (mut dividend, divisor) = (a.abs().unless(undefined, 0.0), b.abs().unless(undefined, 1.0));
    let long = is_long(dividend, divisor);
    if long.any_true() {
        dividend = shortened(dividend, divisor);
    }
    let (count, rest) = short_division(dividend, divisor);
    let borrows = a.flip_sign(b).has_sign() & rest.exceeds(0.0);
    Division { count, rest, borrows, long, undefined }
}

/// `result`, with `a / b` in the undefined lanes. An infinite `a` gives NaN unless `b` is zero.
#[inline(always)]
fn or_quotient<S: Simd, T: Real>(
    result: Floats<S, T>,
    undefined: Mask<S, T>,
    (a, b): (Floats<S, T>, Floats<S, T>),
) -> Floats<S, T> {
    if !undefined.any_true() {
        return result;
    }
    let b = b.unless(a.reaches(f64::INFINITY) & b.exceeds(0.0) & !b.is_nan(), a);
    result.unless(undefined, Floats::raising_quotient(undefined, a, b))
}

/// `result`, with a NaN in the undefined lanes. It is invalid unless an argument was one.
#[inline(always)]
fn or_nan<S: Simd, T: Real>(
    result: Floats<S, T>,
    undefined: Mask<S, T>,
    (a, b): (Floats<S, T>, Floats<S, T>),
) -> Floats<S, T> {
    or_quotient(result, undefined, (a.unless(!(b.exceeds(0.0) | a.is_nan()), b), b))
}

#[inline(always)]
pub fn fmod<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Floats<S, T> {
    let Division { rest, undefined, .. } = divide(a, b);
    or_nan(rest.flip_sign(a), undefined, (a, b))
}

#[inline(always)]
pub fn remainder<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Floats<S, T> {
    let Division { rest, borrows, undefined, .. } = divide(a, b);
    or_nan(rest.unless(borrows, b.abs() - rest).flip_sign(b), undefined, (a, b))
}

#[inline(always)]
pub fn floor_divide<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Floats<S, T> {
    let Division { count, rest, borrows, long, undefined } = divide(a, b);
    let mut result = count.unless(borrows, count + 1.0).flip_sign(a.flip_sign(b));
    if long.any_true() {
        // Python's steps, which NumPy takes too. Here the result depends on how each rounds.
        let multiple = Floats::raising_quotient(long, a - rest.flip_sign(a), b);
        let quotient = multiple.unless(borrows, multiple - 1.0);
        let floor = Floats(quotient.0.floor());
        result = result.unless(long, floor.unless((quotient - floor).exceeds(0.5), floor + 1.0));
    }
    or_quotient(result, undefined, (a, b))
}

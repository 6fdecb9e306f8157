//! Logarithms.
//!
//! An argument is split as `2^k (1 + f)` with `1 + f` between `sqrt(1/2)` and `sqrt(2)`. Then
//! `log(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`, whose series converges quickly.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;

use super::floats::{Exception, Floats, Mask, Real, Table};
use super::tables::{LN_2, LOG, LOG_FINE, LOG2_E, LOG10_2, LOG10_E, TWO_THIRDS};

/// The lanes that are positive, finite and normal, for which [`split`] is right.
#[inline(always)]
pub fn has_logarithm<S: Simd, T: Real>(x: Floats<S, T>) -> Mask<S, T> {
    x.is_within(T::MIN_POSITIVE, T::MAX)
}

/// `k` and `f`. They are finite whatever `x` is, so no lane can raise a flag later.
#[inline(always)]
fn split<S: Simd, T: Real>(x: Floats<S, T>) -> (Floats<S, T>, Floats<S, T>) {
    let (lowest, one) = (T::bits_of(FRAC_1_SQRT_2), 1 << T::FRACTION_BITS);
    let moved = x.add_bits(T::bits_of(1.0) - lowest);
    let exponent = moved.shift_right(T::FRACTION_BITS).add_bits(T::bits_of(one as f64));
    (exponent - (one + T::BIAS) as f64, moved.and_bits(one - 1).add_bits(lowest) - 1.0)
}

/// `s`, and the `t` for which `log(1 + f) = f + s t`.
#[inline(always)]
fn series<S: Simd, T: Real>(f: Floats<S, T>) -> (Floats<S, T>, Floats<S, T>) {
    // This uses 2s = f - s f, which leaves the leading term exact.
    let s = f / (f + 2.0);
    let square = s * s;
    (s, square.mul_add(square.polynomial(LOG), -f))
}

/// `log(2^k (1 + f)) + small`.
#[inline(always)]
fn log_plus<S: Simd, T: Real>(
    (k, f): (Floats<S, T>, Floats<S, T>),
    small: Floats<S, T>,
) -> Floats<S, T> {
    let ln2 = LN_2.of::<T>();
    let (s, t) = series(f);
    k.mul_add(ln2[0], f + s.mul_add(t, k.mul_add(ln2[1], small)))
}

/// `log(x)` as a sum of two parts, good to about eleven more bits than one has.
#[inline(always)]
pub fn log_in_parts<S: Simd, T: Real>(x: Floats<S, T>) -> (Floats<S, T>, Floats<S, T>) {
    let ((k, f), ln2, two_thirds) = (split(x), LN_2.of::<T>(), TWO_THIRDS.of::<T>());
    let inverse = 1.0 / (f + 2.0);
    let s = f * inverse;
    let s_low = (-s).mul_add(f, s.mul_add(-2.0, f)) * inverse;
    let (square, square_low) = s.exact_mul(s);
    let (cube, cube_low) = s.exact_mul(square);
    let (third, third_low) = cube.exact_mul(two_thirds[0]);

    let (sum, first_low) = (k * ln2[0]).exact_add(s + s);
    let (sum, second_low) = sum.exact_add(third);
    // The slope of the series is 2 / (1 - s^2).
    let slope = square.mul_add(square.mul_add(2.0, 2.0), 2.0);
    let low = s.mul_add(square_low, cube_low).mul_add(two_thirds[0], third_low);
    let low = k.mul_add(ln2[1], s_low.mul_add(slope, low) + (first_low + second_low));
    sum.exact_add(cube.mul_add(square.mul_add(square.polynomial(LOG_FINE), two_thirds[1]), low))
}

/// `result`, corrected in the `special` lanes, where `x` is zero, negative, infinite or a NaN.
#[inline(always)]
fn at_special<S: Simd, T: Real>(
    result: Floats<S, T>,
    special: Mask<S, T>,
    x: Floats<S, T>,
) -> Floats<S, T> {
    result
        .unless(special, x)
        .unless_raising(!x.exceeds(0.0), Exception::POLE)
        .unless_raising(x.is_within(-0.0, f64::NEG_INFINITY) & x.exceeds(0.0), Exception::INVALID)
}

/// A logarithm of any `x`, from a function of its `k` and `f`.
#[inline(always)]
fn logarithm<S: Simd, T: Real>(
    x: Floats<S, T>,
    of_parts: impl Fn((Floats<S, T>, Floats<S, T>)) -> Floats<S, T>,
) -> Floats<S, T> {
    let normal = has_logarithm(x);
    if normal.all_true() {
        return of_parts(split(x));
    }
    let subnormal = x.is_within(0.0, T::MIN_POSITIVE) & x.exceeds(0.0) & !normal;
    if !subnormal.any_true() {
        return at_special(of_parts(split(x)), !normal, x);
    }
    // The bits of a subnormal number, under the exponent of 1, are 1 + x / MIN_POSITIVE.
    let scaled = x.and_bits((1 << T::FRACTION_BITS) - 1).add_bits(T::bits_of(1.0)) - 1.0;
    let (k, f) = split(x.unless(subnormal, scaled));
    let k = k.unless(subnormal, k - (T::BIAS - 1) as f64);
    at_special(of_parts((k, f)), !(normal | subnormal), x)
}

/// The logarithm to the base in which `e` and 2 have these logarithms.
#[inline(always)]
fn log_to_base<S: Simd, T: Real>(
    (k, f): (Floats<S, T>, Floats<S, T>),
    of_e: Table,
    of_2: Table,
) -> Floats<S, T> {
    let (of_e, of_2) = (of_e.of::<T>(), of_2.of::<T>());
    let (s, t) = series(f);
    let low = (s * t).mul_add(of_e[0], f.mul_add(of_e[1], k * of_2[1]));
    k.mul_add(of_2[0], f.mul_add(of_e[0], low))
}

#[inline(always)]
pub fn log<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    logarithm(
        x,
        #[inline(always)]
        |parts| log_plus(parts, x.like(0.0)),
    )
}

#[inline(always)]
pub fn log2<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    const ONE: Table = Table { single: &[1.0, 0.0], double: &[1.0, 0.0] };
    logarithm(
        x,
        #[inline(always)]
        |parts| log_to_base(parts, LOG2_E, ONE),
    )
}

#[inline(always)]
pub fn log10<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    logarithm(
        x,
        #[inline(always)]
        |parts| log_to_base(parts, LOG10_E, LOG10_2),
    )
}

#[inline(always)]
pub fn log1p<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let special = x.is_within(-1.0, f64::NEG_INFINITY) | x.reaches(f64::INFINITY);
    let tame = x.unless(special, 0.0);
    let sum = tame + 1.0;
    let lost = tame - (sum - 1.0);
    let result = log_plus(split(sum), lost / sum).abs().flip_sign(x);
    if special.any_true() { at_special(result, special, x + 1.0) } else { result }
}

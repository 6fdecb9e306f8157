//! `fmod`, `remainder` and `floor_divide` of floats, which give NumPy's bits.
//!
//! A remainder is always a float, so once the whole quotient is known, one FMA gives it exactly.

use fearless_simd::prelude::*;

use super::floats::{Floats, Mask, Real};
use crate::fp::{self, Flags};

/// `|a| = count * |b| + rest`, in all lanes but the rare ones.
struct Division<S: Simd, T: Real> {
    count: Floats<S, T>,
    rest: Floats<S, T>,
    /// The lanes whose quotient, rounded down, is one further from zero than `count`.
    borrows: Mask<S, T>,
    /// The lanes with a divisor that is zero or extreme, a quotient that is huge, or a NaN.
    rare: Mask<S, T>,
}

#[inline(always)]
fn divide<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Division<S, T> {
    // Up to this quotient, a rounded division is less than a quarter from the true one.
    let greatest = (1_u64 << (T::FRACTION_BITS - 2)) as f64;
    let extreme = !b.abs().is_within(T::MIN_POSITIVE * greatest, T::MAX / greatest);
    let divisor = b.abs().unless(extreme, 1.0);
    let rare = extreme | a.exceeds(divisor * greatest);
    let dividend = a.abs().unless(rare, 0.0);

    let quotient = dividend.unless(divisor.exceeds(dividend), 0.0) / divisor;
    let (nearest, _) = quotient.round_product(1.0, 0);
    let rest = (-nearest).mul_add(divisor, dividend);
    // The sign of a zero is not relied on: valgrind's FMA gets it wrong.
    let is_inexact = rest.exceeds(0.0);
    let overshot = rest.has_sign() & is_inexact;
    Division {
        count: nearest.unless(overshot, nearest - 1.0),
        rest: rest.abs().unless(overshot, rest + divisor),
        borrows: a.flip_sign(b).has_sign() & is_inexact,
        rare,
    }
}

#[inline(always)]
pub fn fmod<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Floats<S, T> {
    let Division { rest, rare, .. } = divide(a, b);
    rest.flip_sign(a).patch(rare, [a, b], |[a, b]| rare_fmod(a, b))
}

#[inline(always)]
pub fn remainder<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Floats<S, T> {
    let Division { rest, borrows, rare, .. } = divide(a, b);
    let magnitude = rest.unless(borrows, b.abs().unless(rare, 0.0) - rest);
    magnitude.flip_sign(b).patch(rare, [a, b], |[a, b]| match rare_fmod(a, b) {
        rest if borrows_from(rest, b) => rest + b,
        rest => rest.copysign(b),
    })
}

#[inline(always)]
pub fn floor_divide<S: Simd, T: Real>(a: Floats<S, T>, b: Floats<S, T>) -> Floats<S, T> {
    let Division { count, borrows, rare, .. } = divide(a, b);
    let magnitude = count.unless(borrows, count + 1.0);
    magnitude.flip_sign(a.flip_sign(b)).patch(rare, [a, b], rare_floor_divide::<T>)
}

fn borrows_from(rest: f64, b: f64) -> bool {
    rest != 0.0 && rest.is_sign_negative() != b.is_sign_negative()
}

fn rare_fmod(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        return a + b;
    }
    let rest = a % b;
    // Rust's `%` promises no flag.
    fp::raise(Flags::INVALID.when(rest.is_nan()));
    rest
}

/// Python's steps, which NumPy takes too. For a huge quotient the result depends on how each rounds.
fn rare_floor_divide<T: Real>([a, b]: [f64; 2]) -> f64 {
    let round = |x: f64| T::of(x).into();
    if b == 0.0 || a.is_nan() || b.is_nan() {
        return a / b;
    }
    let rest = rare_fmod(a, b);
    let multiple = round(round(a - rest) / b);
    let quotient = round(multiple - f64::from(u8::from(borrows_from(rest, b))));
    if quotient == 0.0 {
        return 0_f64.copysign(a / b);
    }
    let floor = quotient.floor();
    if quotient - floor > 0.5 { floor + 1.0 } else { floor }
}

//! The slopes of special functions, where their closed forms would cancel or do not exist.
//!
//! Each series is long enough for `float64`, also once it has been differentiated.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

use super::expr::*;

/// Bernoulli's numbers B₂, B₄ and so on.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// From here on, seven terms of Stirling's series and of its derivatives are enough.
const STIRLING: u8 = 10;

/// The polynomial with these coefficients, from the constant up.
fn polynomial(x: Expr, coefficients: &[f64]) -> Expr {
    coefficients.iter().rev().fold(0.0.into(), |sum: Expr, &next| sum * x.clone() + next)
}

/// `count` coefficients, of which each is the one before times `ratio` of its own position.
fn coefficients(first: f64, count: u8, ratio: impl Fn(f64) -> f64) -> Vec<f64> {
    let step = |last: &mut f64, k| {
        *last *= if k == 0 { 1.0 } else { ratio(f64::from(k)) };
        Some(*last)
    };
    (0..count).scan(first, step).collect()
}

/// Whether [`exprel_slope`] and [`bessel_ratio`] hold at `x`.
pub(super) fn is_small(x: Expr) -> Expr {
    less(absolute(x), 0.5)
}

/// Taylor's series for the derivative of `(exp(x) - 1) / x`.
pub(super) fn exprel_slope(x: Expr) -> Expr {
    polynomial(x, &coefficients(0.5, 15, |k| (k + 1.0) / (k * (k + 2.0))))
}

/// Taylor's series for `i1(x) / x` if `square` is `x²`, and for `j1(x) / x` if it is `-x²`.
pub(super) fn bessel_ratio(square: Expr) -> Expr {
    polynomial(square, &coefficients(0.5, 8, |k| 0.25 / (k * (k + 1.0))))
}

/// Whether [`far_slope`] holds at `x`.
pub(super) fn is_far(x: Expr) -> Expr {
    greater(absolute(x), 22.0)
}

/// The derivative at `|x|` of `i0e` or `i1e`, by its asymptotic series.
pub(super) fn far_slope(order: f64, x: Expr) -> Expr {
    let of_value = |k: f64| ((2.0 * k - 1.0).powi(2) - 4.0 * order * order) / (8.0 * k);
    let terms = coefficients(-0.5 / TAU.sqrt(), 20, |k| of_value(k) * (k + 0.5) / (k - 0.5));
    let inverse = 1.0 / absolute(x);
    polynomial(inverse.clone(), &terms) * inverse.clone() * sqrt(inverse)
}

/// The derivative of `y = erfcx(x)`. On the right, Laplace's continued fraction gives the `rest`
/// in `y = 1 / (√π (x + rest))`, which is all that does not cancel.
pub(super) fn erfcx_slope(x: Expr, y: Expr) -> Expr {
    let level = |rest, k| (0.5 * f64::from(k)) / (x.clone() + rest);
    let rest = (1..=24u8).rev().fold(Expr::from(0.0), level);
    select(greater(x.clone(), 4.0), -2.0 * rest * y.clone(), 2.0 * x * y - FRAC_2_SQRT_PI)
}

/// The derivative of `psi`, which is no ufunc: some steps of its recurrence, then its asymptotic
/// series, and Euler's reflection below zero.
pub(super) fn trigamma(x: Expr) -> Expr {
    let reflects = less(x.clone(), 0.0);
    let z = select(reflects.clone(), 1.0 - x.clone(), x.clone());
    let w = 1.0 / (z.clone() + f64::from(STIRLING));
    let series = polynomial(square(w.clone()), &BERNOULLI);
    let tail = w.clone() * (1.0 + w.clone() * (0.5 + w * series));
    let sum =
        (0..STIRLING).rev().fold(tail, |sum, k| sum + square(1.0 / (z.clone() + f64::from(k))));
    select(reflects, square(PI / sin(PI * (x.clone() - rint(x)))) - sum.clone(), sum)
}

/// `psi(x + step) - psi(x)`. For a short step the difference is taken term by term, of the
/// recurrence and of the asymptotic series.
pub(super) fn psi_rise(x: Expr, step: Expr) -> Expr {
    let (start, end) = (|k| x.clone() + f64::from(k), |k| x.clone() + step.clone() + f64::from(k));
    let fall = |k: u8| step.clone() / end(k) / start(k);
    let (p, q) = (1.0 / start(STIRLING), 1.0 / end(STIRLING));
    // Horner's rule, for the series at `q²` and for its divided difference between that and `p²`.
    let (mut value, mut slope) = (Expr::from(0.0), Expr::from(0.0));
    for (number, k) in BERNOULLI.into_iter().zip(1..8u8).rev() {
        value = value * square(q.clone()) + number / f64::from(2 * k);
        slope = slope * square(p.clone()) + value.clone();
    }
    let tail = log1p(step.clone() * p.clone()) + fall(STIRLING) * (0.5 + (p + q) * slope);
    let sum = (0..STIRLING).rev().fold(tail, |sum, k| sum + fall(k));
    select(less(absolute(step.clone()), x.clone() * 0.5), sum, psi(x.clone() + step) - psi(x))
}

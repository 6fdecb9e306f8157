//! The derivative of each ufunc.
//!
//! A rule gives the cotangent of each operand `A`, `B`, `C`, from the cotangent `G` of the result
//! `Y`. It is written in terms of `Y` where that saves work. At a kink it takes the mean of the
//! slopes on either side, so ties split evenly.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI, SQRT_2};

use super::Gaps;
use super::expr::*;
use crate::{FloatOp, Ufunc};

const G: Expr = Expr::Variable(0);
const Y: Expr = Expr::Variable(1);
const A: Expr = Expr::Variable(2);
const B: Expr = Expr::Variable(3);
const C: Expr = Expr::Variable(4);

const SQRT_2_PI: f64 = 2.0 * SQRT_2 / FRAC_2_SQRT_PI;

/// The cotangent of one operand.
pub(super) enum Partial {
    Formula(Expr),
    /// The result is constant in it, apart from jumps.
    Flat,
    /// We have no formula for it.
    Missing,
}

impl From<Expr> for Partial {
    fn from(formula: Expr) -> Self {
        Self::Formula(formula)
    }
}

/// The rule of `ufunc`, with one entry for each operand. `None` if it has been forgotten.
pub(super) fn partials(ufunc: Ufunc) -> Option<Vec<Partial>> {
    use Partial::{Flat, Missing};
    macro_rules! table {
        ($($names:pat => $($partial:expr),*;)*) => {
            match ufunc.name() {
                $($names => Some(vec![$($partial.into()),*]),)*
                _ => None,
            }
        };
    }
    table! {
        "positive" | "conjugate" => G;
        "negative" => -G;
        "add" => G, G;
        "subtract" => G, -G;
        "multiply" => G * B, G * A;
        "divide" => G / B, -(G / B * Y);
        "reciprocal" => -G * square(Y);
        "square" => G * 2.0 * A;
        "sqrt" => G * 0.5 / Y;
        "cbrt" => G / 3.0 / square(Y);
        // 0**0 is constant in its base, and 0**b in its exponent.
        "power" | "float_power" =>
            select(logical_and(equal(B, 0.0), equal(A, 0.0)), 0.0, G * B * power(A, B - 1.0)),
            G * Y * log(one_for_zero(A));
        "hypot" => G * (A / one_for_zero(Y)), G * (B / one_for_zero(Y));
        "remainder" => G, -G * floor_divide(A, B);
        "fmod" => G, -G * rint((A - Y) / B);
        "ldexp" => G * power(2.0, B), Flat;
        "nextafter" => G, Flat;
        "degrees" | "rad2deg" => G * (180.0 / PI);
        "radians" | "deg2rad" => G * (PI / 180.0);

        "absolute" | "fabs" => G * sign(A);
        "copysign" => G * sign(A) * copysign(1.0, B), Flat;
        "heaviside" => Flat, select(equal(A, 0.0), G, 0.0);
        "where" => Flat, select(A, G, 0.0), select(A, 0.0, G);
        "maximum" => unless_less(A, B, G), unless_less(B, A, G);
        "minimum" => unless_less(B, A, G), unless_less(A, B, G);
        "fmax" => unless_nan(A, unless_less(A, B, G)), unless_nan(B, unless_less(B, A, G));
        "fmin" => unless_nan(A, unless_less(B, A, G)), unless_nan(B, unless_less(A, B, G));
        "clip" =>
            unless_less(A, B, unless_less(C, maximum(A, B), G)),
            unless_less(B, A, unless_less(C, maximum(A, B), G)),
            unless_less(maximum(A, B), C, G);

        "exp" => G * Y;
        "exp2" => G * LN_2 * Y;
        "exp10" => G * LN_10 * Y;
        "expm1" => G * exp(A);
        "log" => G / A;
        "log2" => G / LN_2 / A;
        "log10" => G / LN_10 / A;
        "log1p" => G / (A + 1.0);
        "logaddexp" => G * exp(below(A, Y)), G * exp(below(B, Y));
        "logaddexp2" => G * exp(below(A, Y) * LN_2), G * exp(below(B, Y) * LN_2);

        "sin" => G * cos(A);
        "cos" => -G * sin(A);
        "tan" => G * (1.0 + square(Y));
        "arcsin" => G / sqrt((1.0 - A) * (1.0 + A));
        "arccos" => -G / sqrt((1.0 - A) * (1.0 + A));
        "arctan" => G / (1.0 + square(A));
        "arctan2" => G / hypot(A, B) * (B / hypot(A, B)), -(G / hypot(A, B)) * (A / hypot(A, B));
        "sinh" => G * cosh(A);
        "cosh" => G * sinh(A);
        "tanh" => G * (1.0 - square(Y));
        "arcsinh" => G / hypot(A, 1.0);
        "arccosh" => G / (sqrt(A - 1.0) * sqrt(A + 1.0));
        "arctanh" => G / ((1.0 - A) * (1.0 + A));

        "erf" => G * FRAC_2_SQRT_PI * exp(-square(A));
        "erfc" => G * -FRAC_2_SQRT_PI * exp(-square(A));
        "erfcx" => G * (2.0 * A * Y - FRAC_2_SQRT_PI);
        "erfinv" => G / FRAC_2_SQRT_PI * exp(square(Y));
        "erfcinv" => G / -FRAC_2_SQRT_PI * exp(square(Y));
        "ndtr" => G / SQRT_2_PI * exp(-0.5 * square(A));
        "ndtri" => G * SQRT_2_PI * exp(0.5 * square(Y));
        // The second form cancels in the lower tail.
        "log_ndtr" => G / SQRT_2_PI
            * select(less(A, 0.0), 2.0 / erfcx(A / -SQRT_2), exp(-0.5 * square(A) - Y));
        "expit" => G * (Y * (1.0 - Y));
        "logit" => G / (A * (1.0 - A));
        "log_expit" => G * expit(-A);
        "exprel" => G * select(is_small(A), exprel_slope(A), (exp(A) - Y) / A);

        "gamma" => G * Y * psi(A);
        "gammaln" => G * psi(A);
        "psi" => G * trigamma(A);
        "beta" => G * Y * (psi(A) - psi(A + B)), G * Y * (psi(B) - psi(A + B));
        "betaln" => G * (psi(A) - psi(A + B)), G * (psi(B) - psi(A + B));
        "gammainc" => Missing, G * gamma_density(A, B);
        "gammaincc" => Missing, -G * gamma_density(A, B);

        "entr" => -G * (log(A) + 1.0);
        "xlogy" => G * log(B), G * ratio(A, B);
        "xlog1py" => G * log1p(B), G * ratio(A, B + 1.0);
        "rel_entr" => G * (log(A / B) + 1.0), -G * ratio(A, B);
        "kl_div" => G * log(A / B), G * (1.0 - ratio(A, B));
        "huber" =>
            G * maximum(absolute(B) - A, 0.0),
            G * select(greater(absolute(B), A), A * sign(B), B);
        "boxcox" => G * power(A, B - 1.0), G * boxcox_slope(log(A));
        "boxcox1p" => G * power(A + 1.0, B - 1.0), G * boxcox_slope(log1p(A));

        "j0" => -G * j1(A);
        "j1" => G * (j0(A) - over_argument(Y));
        "y0" => -G * y1(A);
        "y1" => G * (y0(A) - Y / A);
        "i0" => G * i1(A);
        "i1" => G * (i0(A) - over_argument(Y));
        "i0e" => G * (i1e(A) - sign(A) * Y);
        "i1e" => G * (i0e(A) - sign(A) * Y - over_argument(Y));
        "k0" => -G * k1(A);
        "k1" => -G * (k0(A) + Y / A);

        "sign" | "floor" | "ceil" | "trunc" | "rint" | "spacing" => Flat;
        "floor_divide" => Flat, Flat;
        // These never have a float for a result.
        "invert" | "logical_not" | "isnan" | "isinf" | "isfinite" | "signbit" | "bitwise_count" =>
            Flat;
        "equal" | "not_equal" | "less" | "less_equal" | "greater" | "greater_equal"
        | "logical_and" | "logical_or" | "logical_xor" | "bitwise_and" | "bitwise_or"
        | "bitwise_xor" | "left_shift" | "right_shift" | "gcd" | "lcm" => Flat, Flat;
        "scalar_add" | "scalar_subtract" | "scalar_multiply" => Flat, Flat;
        // A complex value is refused before any rule is asked.
        "imag" => Flat;
    }
}

/// The gaps that `ufunc` leaves in the cotangents of its operands.
pub(super) fn gaps(ufunc: Ufunc) -> Gaps {
    match ufunc.name() {
        "where" | "fmax" | "fmin" => Gaps::Discarded,
        "maximum" | "minimum" | "clip" => Gaps::Unused,
        _ => Gaps::None,
    }
}

/// The ufunc that has the same derivative as Python's `op`.
pub(super) fn ufunc_of(op: FloatOp) -> Option<Ufunc> {
    Ufunc::from_name(match op.name() {
        "sub" => "subtract",
        "mul" => "multiply",
        "truediv" => "divide",
        "floordiv" => "floor_divide",
        "mod" => "remainder",
        "pow" => "power",
        "neg" => "negative",
        "min" => "minimum",
        "max" => "maximum",
        "round" => "rint",
        "asin" => "arcsin",
        "acos" => "arccos",
        "atan" => "arctan",
        "atan2" => "arctan2",
        same => same,
    })
}

/// `share` where `a` is greater than `b`, and half of it where they tie.
fn unless_less(a: Expr, b: Expr, share: Expr) -> Expr {
    select(less(a.clone(), b.clone()), 0.0, select(equal(a, b), share.clone() * 0.5, share))
}

fn unless_nan(x: Expr, share: Expr) -> Expr {
    select(isnan(x), 0.0, share)
}

fn one_for_zero(x: Expr) -> Expr {
    select(equal(x.clone(), 0.0), 1.0, x)
}

/// `a / b`, where `0 / 0` is 0.
fn ratio(a: Expr, b: Expr) -> Expr {
    a.clone() / select(logical_and(equal(a, 0.0), equal(b.clone(), 0.0)), 1.0, b)
}

/// `x - total`, which is 0 also where both are infinite.
fn below(x: Expr, total: Expr) -> Expr {
    select(equal(x.clone(), total.clone()), 0.0, x - total)
}

/// `y / A`, for a Bessel function of order 1.
fn over_argument(y: Expr) -> Expr {
    select(equal(A, 0.0), 0.5, y / A)
}

fn gamma_density(shape: Expr, x: Expr) -> Expr {
    exp(Expr::Apply("xlogy", vec![shape.clone() - 1.0, x.clone()]) - x - gammaln(shape))
}

/// The polynomial with these coefficients, from the constant up.
fn polynomial(x: Expr, coefficients: &[f64]) -> Expr {
    coefficients.iter().rev().fold(0.0.into(), |sum: Expr, &next| sum * x.clone() + next)
}

/// Taylor's series for the derivative of `(exp(x) - 1) / x`.
fn exprel_slope(x: Expr) -> Expr {
    polynomial(x, &[2.0, 3.0, 8.0, 30.0, 144.0, 840.0, 5760.0].map(f64::recip))
}

/// Whether [`exprel_slope`] is nearer the truth at `x` than the closed form, which cancels.
fn is_small(x: Expr) -> Expr {
    less(absolute(x), 0.02)
}

/// The derivative in `B` of the Box-Cox transform `Y`, which is `log * exprel(B * log)`.
fn boxcox_slope(log: Expr) -> Expr {
    let exponent = B * log.clone();
    let raised = exp(exponent.clone());
    // At a base of 0 the power outweighs the logarithm.
    let product = select(equal(raised.clone(), 0.0), 0.0, raised * log.clone());
    select(is_small(exponent.clone()), square(log) * exprel_slope(exponent), (product - Y) / B)
}

/// The derivative of `psi`, which is no ufunc: ten steps of its recurrence, then its asymptotic
/// series, and Euler's reflection below zero.
fn trigamma(x: Expr) -> Expr {
    const BERNOULLI: [f64; 7] =
        [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
    let reflects = less(x.clone(), 0.0);
    let z = select(reflects.clone(), 1.0 - x.clone(), x.clone());
    let w = 1.0 / (z.clone() + 10.0);
    let series = polynomial(square(w.clone()), &BERNOULLI);
    let tail = w.clone() * (1.0 + w.clone() * (0.5 + w * series));
    let sum = (0..10).rev().fold(tail, |sum, k| sum + 1.0 / square(z.clone() + f64::from(k)));
    select(reflects, square(PI / sin(PI * (x.clone() - rint(x)))) - sum.clone(), sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_ufunc_has_a_rule_or_a_mark_for_each_operand() {
        for ufunc in Ufunc::all() {
            assert_eq!(partials(ufunc).map(|rule| rule.len()), Some(ufunc.arity()), "{ufunc:?}");
        }
    }
}

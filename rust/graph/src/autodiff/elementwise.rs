//! The derivative of each ufunc.
//!
//! A rule gives the cotangent of each operand `A`, `B`, `C`, from the cotangent `G` of the result
//! `Y`. It is written in terms of `Y` where that saves work and loses no digits: `1 - Y²` would be 0
//! all along the tails of `tanh`. At a kink it takes the mean of the slopes on either side, so ties
//! split evenly.
//!
//! A rule is differentiated in turn, so a special case must have the right slope too, and not only
//! the right value. The rule of one of NumPy's ufuncs calls none of SciPy's, which may be absent.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI, SQRT_2};

use super::Gaps;
use super::expr::*;
use super::series::*;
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
        "reciprocal" => -(G * Y * Y);
        "square" => G * 2.0 * A;
        "sqrt" => G * 0.5 / Y;
        "cbrt" => G / 3.0 / square(Y);
        // 0**0 is constant in its base, and 0**b in its exponent.
        "power" | "float_power" =>
            select(logical_and(equal(B, 0.0), equal(A, 0.0)), 0.0, G * B * power(A, B - 1.0)),
            G * Y * log(select(logical_or(equal(A, 0.0), equal(Y, 0.0)), 1.0, A));
        "hypot" => G * direction(A, B), G * direction(B, A);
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
        "logaddexp" => G * logistic(excess(A, B)), G * logistic(excess(B, A));
        "logaddexp2" => G * logistic(excess(A, B) * LN_2), G * logistic(excess(B, A) * LN_2);

        "sin" => G * cos(A);
        "cos" => -G * sin(A);
        "tan" => G * (1.0 + square(Y));
        "arcsin" => G / sqrt((1.0 - A) * (1.0 + A));
        "arccos" => -G / sqrt((1.0 - A) * (1.0 + A));
        "arctan" => G / hypot(A, 1.0) / hypot(A, 1.0);
        "arctan2" => G / hypot(A, B) * (B / hypot(A, B)), -(G / hypot(A, B)) * (A / hypot(A, B));
        "sinh" => G * cosh(A);
        "cosh" => G * sinh(A);
        "tanh" => G * select(
            less(absolute(A), 1.0),
            1.0 - square(Y),
            square((1.0 + absolute(Y)) * exp(-absolute(A))),
        );
        "arcsinh" => G / hypot(A, 1.0);
        "arccosh" => G / (sqrt(A - 1.0) * sqrt(A + 1.0));
        "arctanh" => G / ((1.0 - A) * (1.0 + A));

        "erf" => G * FRAC_2_SQRT_PI * exp(-square(A));
        "erfc" => G * -FRAC_2_SQRT_PI * exp(-square(A));
        "erfcx" => G * erfcx_slope(A, Y);
        "erfinv" => G / FRAC_2_SQRT_PI * exp(square(Y));
        "erfcinv" => G / -FRAC_2_SQRT_PI * exp(square(Y));
        "ndtr" => G / SQRT_2_PI * exp(-0.5 * square(A));
        "ndtri" => G * SQRT_2_PI * exp(0.5 * square(Y));
        // The second form cancels in the lower tail.
        "log_ndtr" => G / SQRT_2_PI
            * select(less(A, 0.0), 2.0 / erfcx(A / -SQRT_2), exp(-0.5 * square(A) - Y));
        "expit" => G * decay(A) * square(select(less(A, 0.0), 1.0 - Y, Y));
        "logit" => G / (A * (1.0 - A));
        "log_expit" => G * expit(-A);
        "exprel" => G * select(is_small(A), exprel_slope(A), (exp(A) - Y) / A);

        "gamma" => G * Y * psi(A);
        "gammaln" => G * psi(A);
        "psi" => G * trigamma(A);
        "beta" => -G * Y * psi_rise(A, B), -G * Y * psi_rise(B, A);
        "betaln" => -G * psi_rise(A, B), -G * psi_rise(B, A);
        "gammainc" => Missing, G * gamma_density(A, B);
        "gammaincc" => Missing, -G * gamma_density(A, B);

        "entr" => -G * (log(A) + 1.0);
        "xlogy" => G * log(B), G * ratio(A, B);
        "xlog1py" => G * log1p(B), G * ratio(A, B + 1.0);
        "rel_entr" => G * (log_ratio(A, B) + 1.0), -G * ratio(A, B);
        "kl_div" => G * log_ratio(A, B), G * (1.0 - ratio(A, B));
        "huber" =>
            G * maximum(absolute(B) - A, 0.0),
            G * select(greater(absolute(B), A), A * sign(B), B);
        "boxcox" => G * power(A, B - 1.0), G * boxcox_slope(log(A));
        "boxcox1p" => G * exp(xlog1py(B - 1.0, A)), G * boxcox_slope(log1p(A));

        "j0" => -G * j1(A);
        "j1" => G * (j0(A) - select(is_small(A), bessel_ratio(-square(A)), Y / A));
        "y0" => -G * y1(A);
        "y1" => G * (y0(A) - Y / A);
        "i0" => G * i1(A);
        "i1" => G * (i0(A) - select(is_small(A), bessel_ratio(square(A)), Y / A));
        "i0e" => G * select(is_far(A), sign(A) * far_slope(0.0, A), i1e(A) - sign(A) * Y);
        "i1e" => G * select(is_far(A), far_slope(1.0, A), i0e(A) - sign(A) * Y - i1e_ratio());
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

/// `side / Y`, for a length `Y`, in a form whose own slope does not cancel. Where the length is 0
/// so is this, and its slope is NaN.
fn direction(side: Expr, other: Expr) -> Expr {
    let is_longer = greater(absolute(side.clone()), absolute(other.clone()));
    let steep = sign(side.clone()) / hypot(other / side.clone(), 1.0);
    let cusp = select(equal(Y, 0.0), 1.0, 0.0) * sqrt(minimum(Y, 1.0));
    select(is_longer, steep, side / one_for_zero(Y)) + cusp
}

/// `a / b`, where `0 / 0` is 0. The root gives that 0 its infinite slope in `a`.
fn ratio(a: Expr, b: Expr) -> Expr {
    select(logical_and(equal(a.clone(), 0.0), equal(b.clone(), 0.0)), sqrt(a.clone()), a / b)
}

/// `log(a / b)`, also where the quotient is out of the range of `float32`.
fn log_ratio(a: Expr, b: Expr) -> Expr {
    let near = log(a.clone() / b.clone());
    select(less(absolute(near.clone()), 80.0), near, log(a) - log(b))
}

/// `a - b`, which is 0 also where they are the same infinity.
fn excess(a: Expr, b: Expr) -> Expr {
    select(logical_and(equal(A, B), isinf(A)), 0.0, a - b)
}

/// `exp(-|x|)`, which at 0 has the slopes of its right half.
fn decay(x: Expr) -> Expr {
    exp(select(less(x.clone(), 0.0), x.clone(), -x))
}

/// `1 / (1 + exp(-x))`, with no step that could overflow.
pub(super) fn logistic(x: Expr) -> Expr {
    select(less(x.clone(), 0.0), decay(x.clone()), 1.0) / (1.0 + decay(x))
}

fn gamma_density(shape: Expr, x: Expr) -> Expr {
    exp(xlogy(shape.clone() - 1.0, x.clone()) - x - gammaln(shape))
}

/// `i1e(A) / A`.
fn i1e_ratio() -> Expr {
    select(is_small(A), exp(-absolute(A)) * bessel_ratio(square(A)), Y / A)
}

/// The derivative in `B` of the Box-Cox transform `Y`, which is `log * exprel(B * log)`.
fn boxcox_slope(log: Expr) -> Expr {
    let exponent = B * log.clone();
    let raised = exp(exponent.clone());
    // At a base of 0 the power outweighs the logarithm.
    let product = select(equal(raised.clone(), 0.0), 0.0, raised * log.clone());
    select(is_small(exponent.clone()), square(log) * exprel_slope(exponent), (product - Y) / B)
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

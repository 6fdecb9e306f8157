//! `exp`, and the functions built on it.
//!
//! An argument is split as `k ln 2 + r` with `|r| <= ln(2) / 2`. A polynomial gives `exp(r)`, and
//! `k` goes straight into the exponent of a float.

use std::f64::consts;

use fearless_simd::prelude::*;

use super::floats::{Exception, Floats, Mask, Real};
use super::tables::{ERF, EXP, EXP_FINE, LN_2, LOG_ERFC, TANH};

/// Below this magnitude `2^x` and its reciprocal are comfortably normal.
#[inline(always)]
fn normal_log2<T: Real>() -> f64 {
    (T::BIAS - 2) as f64
}

/// Below this magnitude `exp(x)` and its reciprocal are comfortably normal.
#[inline(always)]
pub fn normal_log<T: Real>() -> f64 {
    normal_log2::<T>() * consts::LN_2
}

/// `2^k`, from the second result of `round_product` with an offset of the bias.
#[inline(always)]
fn power_of_two<S: Simd, T: Real>(biased: Floats<S, T>) -> Floats<S, T> {
    biased.shift_left(T::FRACTION_BITS)
}

/// `exp(r) - 1` for a reduced argument, good enough to be added to 1.
#[inline(always)]
fn expm1_reduced<S: Simd, T: Real>(r: Floats<S, T>) -> Floats<S, T> {
    r.padded_square().mul_add(r.polynomial(EXP), r)
}

/// `k` and `2^k`, and `r`.
#[inline(always)]
fn reduce<S: Simd, T: Real>(x: Floats<S, T>) -> [Floats<S, T>; 3] {
    let ln2 = LN_2.of::<T>();
    let (k, biased) = x.round_product(consts::LOG2_E, T::BIAS);
    [k, power_of_two(biased), k.mul_add(-ln2[1], k.mul_add(-ln2[0], x))]
}

/// `exp(x)` for `|x|` below [`normal_log`].
#[inline(always)]
fn exp_normal<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let [_, scale, r] = reduce(x);
    expm1_reduced(r).mul_add(scale, scale)
}

/// `exp(x + x_low)` as `scale * (1 + r + tail)`, with `r` exact: `[scale, r, tail]`.
#[inline(always)]
pub fn exp_in_parts<S: Simd, T: Real>(x: Floats<S, T>, x_low: Floats<S, T>) -> [Floats<S, T>; 3] {
    let ln2 = LN_2.of::<T>();
    let (k, biased) = x.round_product(consts::LOG2_E, T::BIAS);
    let (r, r_low) = (k.mul_add(-ln2[0], x), k.mul_add(-ln2[1], x_low));
    let rounded = r + r_low;
    [power_of_two(biased), r, (rounded * rounded).mul_add(rounded.polynomial(EXP_FINE), r_low)]
}

/// An exponential whose result may overflow or underflow. `unit` is the argument that doubles it.
///
/// `reduce` gives `k` and `r`. Where the result is normal, this gives the same bits as the fast
/// path.
#[inline(always)]
fn exp_anywhere<S: Simd, T: Real>(
    x: Floats<S, T>,
    unit: f64,
    reduce: impl Fn(Floats<S, T>) -> [Floats<S, T>; 3],
) -> Floats<S, T> {
    let limit = (T::BIAS + u64::from(T::FRACTION_BITS) + 1) as f64 * unit;
    // Lanes that underflow to zero are left out: such a product is slow on many CPUs.
    let vanishes = x.is_within(-limit, f64::NEG_INFINITY);
    let infinite = x.is_within(f64::INFINITY, f64::INFINITY);
    let [k, _, r] = reduce(x.unless(x.reaches(limit), limit).unless(vanishes | infinite, 0.0));
    let (half, biased) = k.round_product(0.5, T::BIAS);
    let (first, second) =
        (power_of_two(biased), power_of_two((k - half).round_product(1.0, T::BIAS).1));
    (expm1_reduced(r).mul_add(first, first) * second).unless(vanishes, 0.0).unless(infinite, x)
}

#[inline(always)]
pub fn exp<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    if x.reaches(normal_log::<T>()).any_true() {
        return exp_anywhere(
            x,
            consts::LN_2,
            #[inline(always)]
            |x| reduce(x),
        );
    }
    exp_normal(x)
}

#[inline(always)]
pub fn exp2<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    #[inline(always)]
    fn reduce<S: Simd, T: Real>(x: Floats<S, T>) -> [Floats<S, T>; 3] {
        let (k, biased) = x.round_product(1.0, T::BIAS);
        [k, power_of_two(biased), (x - k) * consts::LN_2]
    }
    if x.reaches(normal_log2::<T>()).any_true() {
        return exp_anywhere(
            x,
            1.0,
            #[inline(always)]
            |x| reduce(x),
        );
    }
    let [_, scale, r] = reduce(x);
    expm1_reduced(r).mul_add(scale, scale)
}

#[inline(always)]
pub fn expm1<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    // From -40 down the result is -1, which also stands in for the huge lanes.
    let huge = x.is_within(normal_log::<T>(), f64::INFINITY);
    let tame = x.unless(huge | x.is_within(-40.0, f64::NEG_INFINITY), -40.0);
    let [scale, r, tail] = exp_in_parts(tame, x.like(0.0));
    let (head, head_low) = (scale - 1.0).exact_add(scale * r);
    let result = (head + scale.mul_add(tail, head_low)).abs().flip_sign(x);
    if huge.any_true() { result.unless(huge, exp(x.unless(!huge, 0.0))) } else { result }
}

#[inline(always)]
pub fn tanh<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let a = x.abs().unless(x.reaches(20.0), 20.0);
    let far = 1.0 - 2.0 / (exp_normal(a + a) + 1.0);
    let square = a.padded_square();
    let near = a.mul_add(square * square.polynomial(TANH), a);
    near.unless(a.exceeds(0.625), far).flip_sign(x)
}

/// `(exp|x| + sign * exp(-|x|)) / 2`, for `|x|` below [`normal_log`].
///
/// The terms may nearly cancel, so each is kept in two parts.
#[inline(always)]
fn hyperbolic<S: Simd, T: Real>(x: Floats<S, T>, sign: f64) -> Floats<S, T> {
    let [scale, r, tail] = exp_in_parts(x.abs(), x.like(0.0));
    let (head, lost) = x.like(1.0).exact_add(r);
    let (head, low) = head.exact_add(lost + tail);
    let inverse = 1.0 / head;
    let inverse_low = inverse * (-inverse).mul_add(low, (-inverse).mul_add(head, 1.0));
    // Far out the second term is lost in the rounding, and computing it would underflow.
    let (_, negated) = x.abs().round_product(-consts::LOG2_E, T::BIAS);
    let shrink = power_of_two(negated).unless(x.exceeds(T::pick(12.0, 24.0)), 0.0) * sign;
    let (sum, lost) = (head * scale).exact_add(inverse * shrink);
    (sum + inverse_low.mul_add(shrink, low.mul_add(scale, lost))) * 0.5
}

/// `result`, corrected in the `huge` lanes, where both hyperbolic functions are `exp|x| / 2`.
#[inline(always)]
fn far_out<S: Simd, T: Real>(
    result: Floats<S, T>,
    huge: Mask<S, T>,
    x: Floats<S, T>,
) -> Floats<S, T> {
    if !huge.any_true() {
        return result;
    }
    let (a, limit) = (x.abs(), normal_log::<T>() + 3.0);
    let result =
        result.unless(huge, a).unless_raising(a.is_within(limit, T::MAX), Exception::OVERFLOW);
    result.patch(huge & !a.reaches(limit), [a], |[a]| a.cosh())
}

#[inline(always)]
pub fn sinh<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let (huge, tiny) = (x.reaches(normal_log::<T>()), !x.exceeds(T::pick(1e-4, 1e-8)));
    let result = hyperbolic(x.unless(huge | tiny, 0.0), -1.0);
    far_out(result, huge, x).flip_sign(x).unless(tiny, x)
}

#[inline(always)]
pub fn cosh<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let huge = x.reaches(normal_log::<T>());
    far_out(hyperbolic(x.unless(huge, 0.0), 1.0), huge, x)
}

/// `1 / (1 + exp(-x))`.
#[inline(always)]
pub fn expit<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let (far, negative, one) = (x.reaches(40.0), x.has_sign(), x.like(1.0));
    let [scale, r, tail] = exp_in_parts(-x.abs().unless(far, 40.0), x.like(0.0));
    let (head, lost) = one.exact_add(r);
    let (head, lost) = head.exact_add(lost + tail);
    let (small, small_low) = (head * scale, lost * scale);
    let (sum, lost) = one.exact_add(small);
    let top = (one.unless(negative, small), x.like(0.0).unless(negative, small_low));
    let result = Floats::quotient(top, (sum, lost + small_low));
    // Far to the left the denominator is 1.
    let tiny = far & negative;
    if tiny.any_true() { result.unless(tiny, exp(x.unless(!tiny, 0.0))) } else { result }
}

#[inline(always)]
pub fn erf<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let saturated = T::pick(4.0, 6.0);
    let a = x.abs().unless(x.reaches(saturated), saturated);
    let near = a.mul_add((a * a).polynomial(ERF), a);
    let far = 1.0 - exp_normal((a - 1.0).polynomial(LOG_ERFC));
    near.unless(a.exceeds(1.0), far).flip_sign(x)
}

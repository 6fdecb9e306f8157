//! The sine, cosine and tangent, their inverses, and the hypotenuse.

use std::f64::consts::FRAC_2_PI;

use fearless_simd::prelude::*;

use super::floats::{Floats, Mask, Real, Table, in_precision};
use super::tables::{ASIN, ATAN, COS, HALF_PI, SIN};

/// The finite lanes too large for three parts of `pi / 2` to reduce. An infinite one turns into a
/// NaN by itself, and raises `INVALID` as it should.
#[inline(always)]
pub fn too_large<S: Simd, T: Real>(x: Floats<S, T>) -> Mask<S, T> {
    x.abs().is_within(T::pick(6e4, 1e9), T::MAX)
}

/// The finite lanes too large to reduce even in `f64`, which an `f32` needs fewer digits of.
#[inline(always)]
fn irreducible<S: Simd, T: Real>(x: Floats<S, T>) -> Mask<S, T> {
    x.abs().is_within(T::pick(1e13, 1e9), T::MAX)
}

/// `a` less the nearest multiple of `pi / 2`, and that multiple plus `quarter_turns` in low bits.
#[inline(always)]
fn reduce<S: Simd, T: Real>(mut a: Floats<S, T>, quarter_turns: u64) -> [Floats<S, T>; 2] {
    let (n, quadrant) = a.round_product(FRAC_2_PI, quarter_turns);
    for &part in HALF_PI.of::<T>() {
        a = n.mul_add(-part, a);
    }
    [a, quadrant]
}

/// `sin(|x| + quarter_turns * pi / 2)`, except in lanes that are irreducible.
#[inline(always)]
fn shifted_sine<S: Simd, T: Real>(x: Floats<S, T>, quarter_turns: u64) -> Floats<S, T> {
    let large = too_large(x);
    let [mut r, mut quadrant] = reduce(x.abs().unless(large, 0.0), quarter_turns);
    if T::WIDTH == 32 && large.any_true() {
        let a = x.abs().unless(irreducible(x), 0.0);
        r = r.unless(
            large,
            T::in_double(
                a,
                #[inline(always)]
                |a| reduce(a, quarter_turns)[0],
            ),
        );
        // The two bits that matter go where they end up last in an `f32`.
        let turns = T::in_double(
            a,
            #[inline(always)]
            |a| {
                let dropped = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
                reduce(a, quarter_turns)[1]
                    .and_bits(3)
                    .shift_left(dropped)
                    .add_bits(1_f64.to_bits())
            },
        );
        quadrant = quadrant.unless(large, turns);
    }
    let square = r * r;
    let sine = (r * square).mul_add(square.polynomial(SIN), r);
    let cosine = square.mul_add(square.polynomial(COS), 1.0);
    let odd = quadrant.shift_left(T::WIDTH - 1).has_sign();
    sine.unless(odd, cosine).flip_sign(quadrant.shift_left(T::WIDTH - 2))
}

#[inline(always)]
pub fn sin<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    shifted_sine(x, 0).flip_sign(x).patch(irreducible(x), [x], in_precision!(|x| x.sin()))
}

#[inline(always)]
pub fn cos<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    shifted_sine(x, 1).patch(irreducible(x), [x], in_precision!(|x| x.cos()))
}

/// `sin x` and `cos x`, each in two parts, except in lanes that are too large.
#[inline(always)]
pub fn sin_cos_in_parts<S: Simd, T: Real>(x: Floats<S, T>) -> [(Floats<S, T>, Floats<S, T>); 2] {
    let (a, half_pi) = (x.abs().unless(too_large(x), 0.0), HALF_PI.of::<T>());
    let (n, quadrant) = a.round_product(FRAC_2_PI, 0);
    let (second, second_low) = n.exact_mul(-half_pi[1]);
    let (r, lost) = n.mul_add(-half_pi[0], a).exact_add(second);
    let (r, r_low) = r.exact_add(n.mul_add(-half_pi[2], second_low) + lost);

    let (square, square_low) = r.exact_mul(r);
    let (fall, fall_low) = square.exact_mul(square.polynomial(COS));
    let (cosine, lost) = x.like(1.0).exact_add(fall);
    let cosine_low = (-r).mul_add(r_low, square_low.mul_add(-0.5, fall_low + lost));
    let (sine, sine_low) =
        r.exact_add((r * square).mul_add(square.polynomial(SIN), r_low * cosine));

    let turned = quadrant.shift_left(T::WIDTH - 1);
    let odd = turned.has_sign();
    let below = quadrant.shift_left(T::WIDTH - 2);
    let (up, right) = (below.flip_sign(x), below.flip_sign(turned));
    [
        (sine.unless(odd, cosine).flip_sign(up), sine_low.unless(odd, cosine_low).flip_sign(up)),
        (
            cosine.unless(odd, sine).flip_sign(right),
            cosine_low.unless(odd, sine_low).flip_sign(right),
        ),
    ]
}

/// A quotient adds up the errors of its terms, so they are kept in two parts until then.
#[inline(always)]
pub fn tan<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let [sine, cosine] = sin_cos_in_parts(x.abs());
    Floats::quotient(sine, cosine).flip_sign(x).patch(too_large(x), [x], in_precision!(|x| x.tan()))
}

/// `quarter_turns * pi / 2 + t + t square P(square)`: the form of every inverse function.
#[inline(always)]
fn angle<S: Simd, T: Real>(
    quarter_turns: Floats<S, T>,
    t: Floats<S, T>,
    square: Floats<S, T>,
    series: Table,
) -> Floats<S, T> {
    let half_pi = HALF_PI.of::<T>();
    let (head, lost) = (quarter_turns * half_pi[0]).exact_add(t);
    head + t.mul_add(square * square.polynomial(series), quarter_turns.mul_add(half_pi[1], lost))
}

/// The lanes beyond a half, where `acos |x| = 2 asin(sqrt((1 - |x|) / 2))` is used, with the `t`
/// and `square` for which [`angle`] gives `acos |x|` in them and `asin |x|` in the others.
#[inline(always)]
fn reduce_arcsine<S: Simd, T: Real>(x: Floats<S, T>) -> (Mask<S, T>, Floats<S, T>, Floats<S, T>) {
    // Beyond 1 the root is invalid, as it should be. The limit keeps the series from overflowing.
    let a = x.abs().unless(x.reaches(2.0), 2.0);
    let (far, far_square) = (a.exceeds(0.5), a.mul_add(-0.5, 0.5));
    (far, a.unless(far, far_square.sqrt() * 2.0), (a * a).unless(far, far_square))
}

#[inline(always)]
pub fn arcsin<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let (far, t, square) = reduce_arcsine(x);
    angle(x.like(0.0).unless(far, 1.0), t.unless(far, -t), square, ASIN).flip_sign(x)
}

#[inline(always)]
pub fn arccos<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    let (far, t, square) = reduce_arcsine(x);
    let quarter_turns = x.like(1.0).unless(far, 1.0 - x.like(1.0).flip_sign(x));
    angle(quarter_turns, (-t).unless(far, t).flip_sign(x), square, ASIN)
}

/// The angle of `(x, y)`, unless both are zero or both are infinite.
#[inline(always)]
fn direction<S: Simd, T: Real>(y: Floats<S, T>, x: Floats<S, T>) -> Floats<S, T> {
    let steep = y.exceeds(x);
    let ratio = y.abs().unless(steep, -x.abs()) / x.abs().unless(steep, y.abs());
    let quarter_turns = (1.0 - x.like(1.0).flip_sign(x)).unless(steep, 1.0);
    angle(quarter_turns, ratio.flip_sign(x), ratio.padded_square(), ATAN).flip_sign(y)
}

#[inline(always)]
pub fn arctan<S: Simd, T: Real>(x: Floats<S, T>) -> Floats<S, T> {
    direction(x, x.like(1.0))
}

#[inline(always)]
pub fn arctan2<S: Simd, T: Real>(y: Floats<S, T>, x: Floats<S, T>) -> Floats<S, T> {
    // Those two cases have the angles of (±1, ±0) and (±1, ±1).
    let zeros = !(x.exceeds(0.0) | y.exceeds(0.0));
    let infinities = x.reaches(f64::INFINITY) & y.reaches(f64::INFINITY);
    let one = x.like(1.0);
    direction(
        y.unless(infinities, one.flip_sign(y)),
        x.unless(zeros | infinities, one.flip_sign(x)),
    )
}

#[inline(always)]
pub fn hypot<S: Simd, T: Real>(x: Floats<S, T>, y: Floats<S, T>) -> Floats<S, T> {
    let (longer, limit) = (x.unless(y.exceeds(x), y), T::pick(1e15, 1e145));
    // The lanes whose squares would overflow, or lose digits.
    let tiny = longer.exceeds(0.0) & !longer.exceeds(1.0 / limit);
    let rare = x.reaches(limit) | y.reaches(limit) | tiny;
    let (a, b) = (x.unless(rare, 0.0), y.unless(rare, 0.0));
    a.mul_add(a, b * b).sqrt().patch(rare, [x, y], |[x, y]| x.hypot(y))
}

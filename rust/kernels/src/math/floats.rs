//! A vector of `f32` or `f64`, so that each function is written once for both.
//!
//! Nothing here that compares or rounds raises a flag, even for a NaN: comparisons look at bits,
//! and rounding is done by addition. A quiet NaN can therefore flow through a whole function.
//!
//! A value *in two parts* is a double-word number: the unevaluated sum of a float and a much smaller
//! correction, which together have about twice the precision.

use std::hint::black_box;
use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, f32x16, f64x8};

/// The bytes of a [`Floats`]. Below AVX-512 that is several registers, whose latencies overlap.
pub const VECTOR_BYTES: usize = 64;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + Into<f64> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// The size in bits.
    const WIDTH: u32 = 8 * size_of::<Self>() as u32;
    /// The bits of the significand that are stored.
    const FRACTION_BITS: u32;
    /// What is added to an exponent to store it, which is also the largest.
    const BIAS: u64 = (1 << (Self::WIDTH - Self::FRACTION_BITS - 2)) - 1;
    const SIGN: u64 = 1 << (Self::WIDTH - 1);
    const MIN_POSITIVE: f64;
    const MAX: f64;

    fn of(value: f64) -> Self;
    fn bits_of(value: f64) -> u64;
    fn narrow_bits(bits: u64) -> Self::Bits;
    /// `f` of the lanes as `f64`, rounded back.
    fn in_double<S: Simd>(
        x: Floats<S, Self>,
        f: impl Fn(Floats<S, f64>) -> Floats<S, f64>,
    ) -> Floats<S, Self>;

    /// The first value for `f32`, and the second for `f64`.
    #[inline(always)]
    fn pick<V: Copy>(single: V, double: V) -> V {
        if Self::WIDTH == 32 { single } else { double }
    }
}

macro_rules! real {
    ($t:ident, $vector:ident, |$x:ident, $f:ident| $in_double:expr) => {
        impl Real for $t {
            type Vector<S: Simd> = $vector<S>;
            const FRACTION_BITS: u32 = $t::MANTISSA_DIGITS - 1;
            const MIN_POSITIVE: f64 = $t::MIN_POSITIVE as f64;
            const MAX: f64 = $t::MAX as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn bits_of(value: f64) -> u64 {
                (value as Self).to_bits().into()
            }
            #[inline(always)]
            fn narrow_bits(bits: u64) -> Self::Bits {
                bits as _
            }
            #[inline(always)]
            fn in_double<S: Simd>(
                $x: Floats<S, Self>,
                $f: impl Fn(Floats<S, f64>) -> Floats<S, f64>,
            ) -> Floats<S, Self> {
                $in_double
            }
        }
    };
}
real!(f32, f32x16, |x, f| {
    let (low, high) = x.0.widen();
    Floats(f(Floats(low)).0.narrow(f(Floats(high)).0))
});
real!(f64, f64x8, |x, f| f(x));

/// A list of numbers for each precision.
#[derive(Clone, Copy)]
pub struct Table {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Table {
    #[inline(always)]
    pub fn of<T: Real>(self) -> &'static [f64] {
        T::pick(self.single, self.double)
    }
}

/// A result that comes with a flag, and a division that raises it. That is quicker than setting it.
#[derive(Clone, Copy)]
pub struct Exception {
    value: f64,
    top: f32,
    bottom: f32,
}

impl Exception {
    pub const INVALID: Self = Self { value: f64::NAN, top: 0.0, bottom: 0.0 };
    pub const OVERFLOW: Self = Self { value: f64::INFINITY, top: f32::MAX, bottom: 0.25 };
    /// The logarithm of zero.
    pub const POLE: Self = Self { value: f64::NEG_INFINITY, top: -1.0, bottom: 0.0 };
}

#[derive(Clone, Copy)]
pub struct Floats<S: Simd, T: Real>(pub T::Vector<S>);

pub type Mask<S, T> = <<T as Real>::Vector<S> as SimdBase<S>>::Mask;
type Bits<S, T> = <<T as Real>::Vector<S> as SimdFloat<S>>::Bits;

/// A vector, or a constant for all its lanes.
pub trait Term<S: Simd, T: Real>: Copy {
    fn vector(self, simd: S) -> T::Vector<S>;
}

impl<S: Simd, T: Real> Term<S, T> for Floats<S, T> {
    #[inline(always)]
    fn vector(self, _: S) -> T::Vector<S> {
        self.0
    }
}

impl<S: Simd, T: Real> Term<S, T> for f64 {
    #[inline(always)]
    fn vector(self, simd: S) -> T::Vector<S> {
        SimdBase::splat(simd, T::of(self))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<S: Simd, T: Real, R: Term<S, T>> $trait<R> for Floats<S, T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Self(self.0.$method(self.like(other).0))
            }
        }

        impl<S: Simd, T: Real> $trait<Floats<S, T>> for f64 {
            type Output = Floats<S, T>;
            #[inline(always)]
            fn $method(self, other: Floats<S, T>) -> Floats<S, T> {
                other.like(self).$method(other)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, T: Real> Neg for Floats<S, T> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Arithmetic.
impl<S: Simd, T: Real> Floats<S, T> {
    /// `value` as a vector of this kind.
    #[inline(always)]
    pub fn like(self, value: impl Term<S, T>) -> Self {
        Self(value.vector(self.0.token()))
    }

    /// `self * factor + addend`, rounded once.
    #[inline(always)]
    pub fn mul_add(self, factor: impl Term<S, T>, addend: impl Term<S, T>) -> Self {
        Self(self.0.mul_add(self.like(factor).0, self.like(addend).0))
    }

    /// The product, and exactly what rounding it lost.
    #[inline(always)]
    pub fn exact_mul(self, factor: impl Term<S, T>) -> (Self, Self) {
        let product = self * factor;
        (product, self.mul_add(factor, -product))
    }

    /// The sum with something smaller, and exactly what rounding it lost.
    #[inline(always)]
    pub fn exact_add(self, smaller: Self) -> (Self, Self) {
        let sum = self + smaller;
        (sum, (self - sum) + smaller)
    }

    /// The quotient of two numbers that are each in two parts, rounded little more than once.
    #[inline(always)]
    pub fn quotient((top, top_low): (Self, Self), (bottom, bottom_low): (Self, Self)) -> Self {
        let inverse = 1.0 / bottom;
        let rough = top * inverse;
        let rest = (-rough).mul_add(bottom_low, (-rough).mul_add(bottom, top) + top_low);
        rest.mul_add(inverse, rough)
    }

    /// `top / bottom` in the lanes of `mask`, with the flags that it raises there, and 1 elsewhere.
    #[inline(always)]
    pub fn raising_quotient(mask: Mask<S, T>, top: Self, bottom: Self) -> Self {
        // The optimiser ignores flags: it would fold `0 / 0`, or divide in every lane.
        let [top, bottom] = black_box([top.unless(!mask, 1.0), bottom.unless(!mask, 1.0)]);
        top / bottom
    }

    /// `value` in the lanes of `mask`, which raise its flag.
    #[inline(always)]
    pub fn unless_raising(
        self,
        mask: Mask<S, T>,
        Exception { value, top, bottom }: Exception,
    ) -> Self {
        if mask.any_true() {
            black_box(top / black_box(bottom));
        }
        self.unless(mask, value)
    }

    /// The square, plus far less than a rounding of 1. That keeps it and its own square normal, at
    /// no cost, since a product that underflows is slow on many CPUs.
    #[inline(always)]
    pub fn padded_square(self) -> Self {
        self.mul_add(self, T::pick(1e-15, 1e-60))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    /// The integer nearest to `self * factor`, twice: as a float, and plus `offset` in the low bits
    /// of another.
    #[inline(always)]
    pub fn round_product(self, factor: f64, offset: u64) -> (Self, Self) {
        let shift = ((3 << (T::FRACTION_BITS - 1)) + offset) as f64;
        let shifted = self.mul_add(factor, shift);
        (shifted - shift, shifted)
    }

    /// Evaluates a polynomial.
    #[inline(always)]
    pub fn polynomial(self, table: Table) -> Self {
        let coefficients = table.of::<T>();
        let mut left = coefficients.len() - 1;
        let mut sum = self.like(coefficients[left]);
        // Two terms a step halve the latency. The lowest terms decide the rounding error, so they
        // go one by one, which rounds less.
        while coefficients.len() >= 8 && left >= 3 {
            left -= 2;
            let pair = self.mul_add(coefficients[left + 1], coefficients[left]);
            sum = sum.mul_add(self.padded_square(), pair);
        }
        for &coefficient in coefficients[..left].iter().rev() {
            sum = sum.mul_add(self, coefficient);
        }
        sum
    }
}

/// Bits, and choices between lanes.
impl<S: Simd, T: Real> Floats<S, T> {
    #[inline(always)]
    fn bits(self) -> Bits<S, T> {
        self.0.to_bits()
    }

    #[inline(always)]
    fn with_bits(bits: Bits<S, T>) -> Self {
        Self(SimdFloat::from_bits(bits))
    }

    #[inline(always)]
    pub fn add_bits(self, bits: u64) -> Self {
        Self::with_bits(self.bits() + T::narrow_bits(bits))
    }

    #[inline(always)]
    pub fn and_bits(self, bits: u64) -> Self {
        Self::with_bits(self.bits() & T::narrow_bits(bits))
    }

    #[inline(always)]
    pub fn shift_left(self, by: u32) -> Self {
        Self::with_bits(self.bits() << by)
    }

    #[inline(always)]
    pub fn shift_right(self, by: u32) -> Self {
        Self::with_bits(self.bits() >> by)
    }

    /// Negates the lanes where `sign` has its sign bit.
    #[inline(always)]
    pub fn flip_sign(self, sign: Self) -> Self {
        Self::with_bits(self.bits() ^ sign.and_bits(T::SIGN).bits())
    }

    #[inline(always)]
    pub fn has_sign(self) -> Mask<S, T> {
        self.bits().simd_ge(T::narrow_bits(T::SIGN))
    }

    #[inline(always)]
    pub fn is_nan(self) -> Mask<S, T> {
        self.exceeds(f64::INFINITY)
    }

    /// The lanes of greater magnitude than `other`'s. A NaN is the greatest.
    #[inline(always)]
    pub fn exceeds(self, other: impl Term<S, T>) -> Mask<S, T> {
        self.and_bits(!T::SIGN).bits().simd_gt(self.like(other).and_bits(!T::SIGN).bits())
    }

    /// The lanes from `low` to `high`: two values of one sign, in order of magnitude.
    #[inline(always)]
    pub fn is_within(self, low: f64, high: f64) -> Mask<S, T> {
        let (low, high) = (T::bits_of(low), T::bits_of(high));
        self.add_bits(low.wrapping_neg()).bits().simd_le(T::narrow_bits(high - low))
    }

    /// The lanes of magnitude `limit` or more. A NaN is not among them.
    #[inline(always)]
    pub fn reaches(self, limit: f64) -> Mask<S, T> {
        self.abs().is_within(limit, f64::INFINITY)
    }

    /// Replaces the lanes of `mask` by those of `other`.
    #[inline(always)]
    pub fn unless(self, mask: Mask<S, T>, other: impl Term<S, T>) -> Self {
        Self(mask.select(self.like(other).0, self.0))
    }

    /// Replaces the lanes of `mask`, which should be few, by `exact` of those of `args`.
    ///
    /// The C library is right about every special value, and raises the flags that NumPy reports.
    #[inline(always)]
    pub fn patch<const N: usize>(
        self,
        mask: Mask<S, T>,
        args: [Self; N],
        exact: fn([f64; N]) -> f64,
    ) -> Self {
        #[cold]
        #[inline(never)]
        fn patch_lanes<S: Simd, T: Real, const N: usize>(
            results: &mut [T],
            mut lanes: u64,
            args: &[Floats<S, T>; N],
            exact: fn([f64; N]) -> f64,
        ) {
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize;
                results[lane] = T::of(exact(args.each_ref().map(|arg| arg.0[lane].into())));
                lanes &= lanes - 1;
            }
        }
        if !mask.any_true() {
            return self;
        }
        // Copies, so that only this branch needs the vectors in memory.
        let (mut results, args) = (self.0, black_box(args));
        patch_lanes(results.as_mut_slice(), mask.to_bitmask(), &args, exact);
        Self(results)
    }
}

/// A function for [`Floats::patch`] that computes in `T`. The C library is quicker in `f32`.
macro_rules! in_precision {
    (|$($arg:ident),+| $body:expr) => {
        T::pick::<fn(_) -> f64>(
            |args: [f64; _]| {
                let [$($arg),+] = args.map(|arg| arg as f32);
                $body.into()
            },
            |[$($arg),+]| $body,
        )
    };
}
pub(super) use in_precision;

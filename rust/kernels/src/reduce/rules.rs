//! What each reduction does to two values, two vectors, and the lanes of one vector.

use std::marker::PhantomData;
use std::ops::{Add, Mul};

use fearless_simd::SimdElement;
use fearless_simd::prelude::*;

use crate::extremes::{ORDERS_ZEROS, Signed, pick};

/// A type that vectors hold.
pub(super) trait Number: SimdElement + Signed {
    /// The widest vector of a level.
    type Wide<S: Simd>: SimdBase<S, Element = Self>;
    const IS_FLOAT: bool;
    const ZERO: Self;
    const NEGATIVE_ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// A count below 128 as a number, so that it can share a vector's lanes with the data.
    fn from_count(count: usize) -> Self;
    fn to_count(self) -> usize;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! number {
    ($float:literal, $lowest:ident, $highest:ident, $plus:ident, $times:ident;
     $($t:ident $wide:ident),+) => {$(
        impl Number for $t {
            type Wide<S: Simd> = S::$wide;
            const IS_FLOAT: bool = $float;
            const ZERO: Self = 0 as Self;
            const NEGATIVE_ZERO: Self = -0.0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
            #[inline(always)]
            fn from_count(count: usize) -> Self {
                count as i32 as Self
            }
            #[inline(always)]
            fn to_count(self) -> usize {
                self as i32 as usize
            }
        }
    )+};
}
number!(true, NEG_INFINITY, INFINITY, add, mul; f32 f32s, f64 f64s);
number!(false, MIN, MAX, wrapping_add, wrapping_mul;
        i8 i8s, i16 i16s, i32 i32s, i64 i64s, u8 u8s, u16 u16s, u32 u32s, u64 u64s);

/// A reduction, on single values.
pub(super) trait Fold {
    type T: Copy;
    const IDENTITY: Self::T;
    /// The identity that changes no bit of any value. For a float sum that is -0.0.
    const NEUTRAL: Self::T = Self::IDENTITY;
    /// Whether a row must be taken strictly from left to right.
    const IN_ORDER: bool = false;

    fn scalar(a: Self::T, b: Self::T) -> Self::T;

    /// The same, for a loop in which each result waits for the last.
    #[inline(always)]
    fn next(running: Self::T, x: Self::T) -> Self::T {
        Self::scalar(running, x)
    }
}

/// Evaluates `$body` with `$fold` naming the rule of a NumPy ufunc, if there is one for `$elem`.
/// `$flagged` makes a [`Loop`](crate::Loop) of a kernel that applies the rule.
macro_rules! with_fold {
    ($name:expr, $elem:expr, |$fold:ident, $flagged:ident| $body:expr) => {{
        use $crate::Elem;
        use $crate::elem::with_type;
        use $crate::reduce::rules::{All, Any, ComplexSum, Max, Min, Product, Sum};
        use $crate::ufunc::{comparing, reported, untouched};
        macro_rules! by {
            ($rule:ty, $flags:expr) => {{
                type $fold = $rule;
                let $flagged = $flags;
                $body
            }};
        }
        let (elem, picking) = ($elem, |run| comparing($elem, run));
        match ($name, elem) {
            ("logical_or" | "maximum" | "add", Elem::Bool) => Some(by!(Any, untouched)),
            ("logical_and" | "minimum" | "multiply", Elem::Bool) => Some(by!(All, untouched)),
            ("add", Elem::C64 | Elem::C128) => {
                with_type!(elem, T in [C64: f32, C128: f64] => by!(ComplexSum<T>, reported))
            }
            ("add", Elem::F32 | Elem::F64) => with_type!(elem, T in floats => by!(Sum<T>, reported)),
            ("add", _) => with_type!(elem.signless(), T in unsigned => by!(Sum<T>, untouched)),
            ("multiply", Elem::F32 | Elem::F64) => {
                with_type!(elem, T in floats => by!(Product<T>, reported))
            }
            ("multiply", _) => {
                with_type!(elem.signless(), T in unsigned => by!(Product<T>, untouched))
            }
            ("maximum", _) => with_type!(elem, T in reals => by!(Max<T>, picking)),
            ("minimum", _) => with_type!(elem, T in reals => by!(Min<T>, picking)),
            _ => None,
        }
    }};
}
pub(super) use with_fold;

/// A reduction that also works on vectors.
pub(super) trait VectorFold: Fold<T: Number> {
    fn vector<S: Simd, V: SimdBase<S, Element = Self::T>>(a: V, b: V) -> V;
    /// Folds the lanes of one vector.
    fn across<S: Simd, V: SimdBase<S, Element = Self::T>>(lanes: V) -> Self::T;
}

/// A reduction that picks one of its values.
pub(super) trait Extreme: VectorFold {
    /// Whether the values are booleans, so that different bytes can be equal.
    const OF_BOOLEANS: bool = false;

    /// Whether `a` is strictly preferred to `b`, where neither is a NaN.
    fn beats(a: Self::T, b: Self::T) -> bool;
    /// The lanes where `a` beats `b` or ties with it, and neither is a NaN.
    fn holds<S: Simd, V: SimdBase<S, Element = Self::T>>(a: V, b: V) -> V::Mask;
}

pub(super) struct Sum<T>(PhantomData<T>);
pub(super) struct ComplexSum<T>(PhantomData<T>);
pub(super) struct Product<T>(PhantomData<T>);
pub(super) type Max<T> = Pick<T, true, false>;
pub(super) type Min<T> = Pick<T, false, false>;
pub(super) type Any = Pick<u8, true, true>;
pub(super) type All = Pick<u8, false, true>;

/// The greatest or the least value, or a NaN if there is one. Booleans come out as 0 or 1.
pub(super) struct Pick<T, const GREATEST: bool, const BOOLEAN: bool>(PhantomData<T>);

impl<T: Number> Fold for Sum<T> {
    type T = T;
    const IDENTITY: T = T::ZERO;
    const NEUTRAL: T = T::NEGATIVE_ZERO;

    #[inline(always)]
    fn scalar(a: T, b: T) -> T {
        a.plus(b)
    }
}

impl<T: Number> VectorFold for Sum<T> {
    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        a + b
    }

    #[inline(always)]
    fn across<S: Simd, V: SimdBase<S, Element = T>>(lanes: V) -> T {
        lanes.reduce_sum()
    }
}

impl<T: Number> Fold for ComplexSum<T> {
    type T = [T; 2];
    const IDENTITY: [T; 2] = [T::ZERO; 2];
    const NEUTRAL: [T; 2] = [T::NEGATIVE_ZERO; 2];

    #[inline(always)]
    fn scalar(a: [T; 2], b: [T; 2]) -> [T; 2] {
        [a[0].plus(b[0]), a[1].plus(b[1])]
    }
}

impl<T: Number> Fold for Product<T> {
    type T = T;
    const IDENTITY: T = T::ONE;
    // Another order could overflow where NumPy's does not.
    const IN_ORDER: bool = T::IS_FLOAT;

    #[inline(always)]
    fn scalar(a: T, b: T) -> T {
        a.times(b)
    }
}

impl<T: Number> VectorFold for Product<T> {
    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        a * b
    }

    #[inline(always)]
    fn across<S: Simd, V: SimdBase<S, Element = T>>(lanes: V) -> T {
        lanes.reduce_product()
    }
}

impl<T: Number, const GREATEST: bool, const BOOLEAN: bool> Fold for Pick<T, GREATEST, BOOLEAN> {
    type T = T;
    const IDENTITY: T = match (GREATEST, BOOLEAN) {
        (true, _) => T::LOWEST,
        (false, false) => T::HIGHEST,
        (false, true) => T::ONE,
    };

    #[inline(always)]
    fn scalar(a: T, b: T) -> T {
        let best = pick::<T, GREATEST, ORDERS_ZEROS>(a, b);
        let best = if a.is_nan() { a } else { best };
        if BOOLEAN && best > T::ONE { T::ONE } else { best }
    }

    /// The tests for NaN are branches that are predicted, so only the pick has to wait.
    #[inline(always)]
    fn next(running: T, x: T) -> T {
        if T::IS_FLOAT && running.is_nan() {
            std::hint::cold_path();
            return std::hint::black_box(running);
        }
        if T::IS_FLOAT {
            pick::<T, GREATEST, ORDERS_ZEROS>(running, x)
        } else {
            Self::scalar(running, x)
        }
    }
}

impl<T: Number, const GREATEST: bool, const BOOLEAN: bool> VectorFold
    for Pick<T, GREATEST, BOOLEAN>
{
    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        // At every level, `max` and `min` pass on a NaN in their second operand.
        let best = if GREATEST { a.max(b) } else { a.min(b) };
        if BOOLEAN {
            best.min(V::splat(a.token(), T::ONE))
        } else if T::IS_FLOAT {
            a.simd_eq(a).select(best, a)
        } else {
            best
        }
    }

    #[inline(always)]
    fn across<S: Simd, V: SimdBase<S, Element = T>>(lanes: V) -> T {
        let numbers = lanes.simd_eq(lanes);
        if T::IS_FLOAT && !numbers.all_true() {
            lanes[numbers.to_bitmask().trailing_ones() as usize % V::LEN]
        } else if GREATEST {
            lanes.reduce_max()
        } else {
            lanes.reduce_min()
        }
    }
}

impl<T: Number, const GREATEST: bool, const BOOLEAN: bool> Extreme for Pick<T, GREATEST, BOOLEAN> {
    const OF_BOOLEANS: bool = BOOLEAN;

    #[inline(always)]
    fn beats(a: T, b: T) -> bool {
        if GREATEST { a > b } else { a < b }
    }

    #[inline(always)]
    fn holds<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V::Mask {
        if GREATEST { a.simd_ge(b) } else { a.simd_le(b) }
    }
}

//! The exact ufuncs of `f32` and `f64` that are not links of a chain.

use std::f64::consts::PI;

use super::{reported, spurious, untouched};
use crate::elem::with_type;
use crate::extremes::{ORDERS_ZEROS, pick};
use crate::lanewise::{apply, lanewise};
use crate::level::kernel;
use crate::{Elem, Kernels, Loop, math};

pub(super) fn lookup(k: Kernels, name: &str, elem: Elem) -> Option<Loop> {
    with_type!(elem, T in floats => {
        /// A NaN on either side is the result.
        #[inline(always)]
        fn extreme<const GREATEST: bool, const ORDERED: bool>(a: T, b: T) -> T {
            let best = pick::<T, GREATEST, ORDERED>(a, b);
            if a.is_nan() { a } else { best }
        }
        /// A NaN is the result only if both are.
        #[inline(always)]
        fn extreme_number<const GREATEST: bool>(a: T, b: T) -> T {
            let best = pick::<T, GREATEST, ORDERS_ZEROS>(a, b);
            if b.is_nan() { a } else { best }
        }
        match name {
            "reciprocal" => reported(lanewise!(k, |x: T| 1.0 / x)),
            "radians" | "deg2rad" => reported(lanewise!(k, |x: T| x * (PI as T / 180.0))),
            "degrees" | "rad2deg" => reported(lanewise!(k, |x: T| x * (180.0 / PI as T))),
            "copysign" => untouched(lanewise!(k, |a: T, b: T| a.copysign(b))),
            "floor" => spurious(lanewise!(k, |x: T| x.floor())),
            "ceil" => spurious(lanewise!(k, |x: T| x.ceil())),
            "trunc" => spurious(lanewise!(k, |x: T| x.trunc())),
            "rint" => spurious(lanewise!(k, |x: T| x.round_ties_even())),
            "sign" => spurious(lanewise!(k, |x: T| {
                let sign = if x == 0.0 { 0.0 } else { T::copysign(1.0, x) };
                if x.is_nan() { x } else { sign }
            })),
            "maximum" => spurious(lanewise!(k, |a: T, b: T| extreme::<true, ORDERS_ZEROS>(a, b))),
            "minimum" => spurious(lanewise!(k, |a: T, b: T| extreme::<false, ORDERS_ZEROS>(a, b))),
            "fmax" => spurious(lanewise!(k, |a: T, b: T| extreme_number::<true>(a, b))),
            "fmin" => spurious(lanewise!(k, |a: T, b: T| extreme_number::<false>(a, b))),
            // NumPy's `clip` compares in plain C, so alike on every architecture. On a tie of zeros
            // it keeps `x` if the bounds are scalars, and the bound otherwise.
            "clip" => spurious(kernel!(k, |_, block| {
                if block.operand(2).is_splat() && block.operand(3).is_splat() {
                    apply!(map, block, |x: T, low: T, high: T| {
                        extreme::<false, false>(high, extreme::<true, false>(low, x))
                    });
                } else {
                    apply!(map, block, |x: T, low: T, high: T| {
                        extreme::<false, false>(extreme::<true, false>(x, low), high)
                    });
                }
            })),
            _ => reported(math::lookup(k, name, elem)?),
        }
    })
}

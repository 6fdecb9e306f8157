//! The exact ufuncs of `f32` and `f64` that are not links of a chain.

use std::f64::consts::PI;

use super::{reported, spurious, untouched};
use crate::elem::with_type;
use crate::lanewise::{apply, lanewise};
use crate::level::kernel;
use crate::{Elem, Kernels, Loop, math};

pub(super) fn lookup(k: Kernels, name: &str, elem: Elem) -> Option<Loop> {
    with_type!(elem, T in floats => {
        // As in NumPy's vector loops, a tie between zeros of either sign goes to `b`.
        #[inline(always)]
        fn maximum(a: T, b: T) -> T {
            let greater = if a > b { a } else { b };
            if a.is_nan() { a } else { greater }
        }
        #[inline(always)]
        fn minimum(a: T, b: T) -> T {
            let lesser = if a < b { a } else { b };
            if a.is_nan() { a } else { lesser }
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
            "maximum" => spurious(lanewise!(k, |a: T, b: T| maximum(a, b))),
            "minimum" => spurious(lanewise!(k, |a: T, b: T| minimum(a, b))),
            "fmax" => spurious(lanewise!(k, |a: T, b: T| if (a > b) | b.is_nan() { a } else { b })),
            "fmin" => spurious(lanewise!(k, |a: T, b: T| if (a < b) | b.is_nan() { a } else { b })),
            // On a tie of zeros NumPy keeps `x` if the bounds are scalars, and the bound otherwise.
            "clip" => spurious(kernel!(k, |_, block| {
                if block.operand(2).is_splat() && block.operand(3).is_splat() {
                    apply!(map, block, |x: T, low: T, high: T| minimum(high, maximum(low, x)));
                } else {
                    apply!(map, block, |x: T, low: T, high: T| minimum(maximum(x, low), high));
                }
            })),
            _ => reported(math::lookup(k, name, elem)?),
        }
    })
}

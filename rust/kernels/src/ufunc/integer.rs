//! The ufuncs of integers. Arithmetic wraps.

use super::{division, reported, spurious, untouched};
use crate::elem::with_type;
use crate::fp::Flags;
use crate::lanewise::{apply, lanewise, one_by_one};
use crate::level::{Level, kernel};
use crate::{Elem, Kernel, Kernels, Loop};

pub(super) fn lookup(k: Kernels, name: &str, elem: Elem) -> Option<Loop> {
    // SSE2 has no shift by a count for each lane, and LLVM makes one from float conversions.
    let through_floats = k.0 == Level::Baseline && name.ends_with("_shift");
    division::lookup(k, name, elem).or_else(|| of_scalars(name, elem)).or_else(|| {
        signless(k, name, elem.signless())
            .or_else(|| ordered(k, name, elem))
            .or_else(|| signed(k, name, elem))
            .or_else(|| unsigned(k, name, elem))
            .map(if through_floats { spurious } else { untouched })
    })
}

/// The arithmetic of NumPy's scalars, which also raises `OVERFLOW` where it wraps.
fn of_scalars(name: &str, elem: Elem) -> Option<Loop> {
    fn noted<T>((value, has_wrapped): (T, bool), raised: &mut Flags) -> T {
        *raised |= Flags::OVERFLOW.when(has_wrapped);
        value
    }
    with_type!(elem, T in integers => reported(match name {
        "scalar_add" => one_by_one!(|a: T, b: T; raised| noted(a.overflowing_add(b), raised)),
        "scalar_subtract" => one_by_one!(|a: T, b: T; raised| noted(a.overflowing_sub(b), raised)),
        "scalar_multiply" => one_by_one!(|a: T, b: T; raised| noted(a.overflowing_mul(b), raised)),
        _ => return None,
    }))
}

/// `isnan`, `isinf` and `isfinite`, whose answers do not depend on an integer's value.
pub(super) fn classify(name: &str, elem: Elem) -> Option<Kernel> {
    with_type!(elem.signless(), T in unsigned => match name {
        "isnan" | "isinf" => one_by_one!(|_x: T| false),
        "isfinite" => one_by_one!(|_x: T| true),
        _ => return None,
    })
}

/// The ufuncs that give the same bits for signed and unsigned operands.
fn signless(k: Kernels, name: &str, elem: Elem) -> Option<Kernel> {
    with_type!(elem, T in unsigned => {
        fn power(mut base: T, mut exponent: T) -> T {
            let mut result: T = 1;
            while exponent != 0 {
                if exponent & 1 == 1 {
                    result = result.wrapping_mul(base);
                }
                base = base.wrapping_mul(base);
                exponent >>= 1;
            }
            result
        }
        match name {
            "add" => lanewise!(k, |a: T, b: T| a.wrapping_add(b)),
            "subtract" => lanewise!(k, |a: T, b: T| a.wrapping_sub(b)),
            "multiply" => lanewise!(k, |a: T, b: T| a.wrapping_mul(b)),
            "negative" => lanewise!(k, |x: T| x.wrapping_neg()),
            "square" => lanewise!(k, |x: T| x.wrapping_mul(x)),
            "bitwise_and" => lanewise!(k, |a: T, b: T| a & b),
            "bitwise_or" => lanewise!(k, |a: T, b: T| a | b),
            "bitwise_xor" => lanewise!(k, |a: T, b: T| a ^ b),
            "invert" => lanewise!(k, |x: T| !x),
            "left_shift" => lanewise!(k, |x: T, by: T| if by < T::BITS as T { x << by } else { 0 }),
            "floor" | "ceil" | "trunc" => k.cast(elem, elem).run,
            // The caller has ruled out negative exponents.
            "power" => kernel!(k, |_, block| match block.constant::<T>(2) {
                Some(2) => apply!(map, block, |x: T| x.wrapping_mul(x)),
                Some(3) => apply!(map, block, |x: T| x.wrapping_mul(x).wrapping_mul(x)),
                _ => apply!(map_each, block, |x: T, exponent: T| power(x, exponent)),
            }),
            _ => return None,
        }
    })
}

fn ordered(k: Kernels, name: &str, elem: Elem) -> Option<Kernel> {
    with_type!(elem, T in integers => match name {
        "maximum" | "fmax" => lanewise!(k, |a: T, b: T| a.max(b)),
        "minimum" | "fmin" => lanewise!(k, |a: T, b: T| a.min(b)),
        "clip" => lanewise!(k, |x: T, low: T, high: T| x.max(low).min(high)),
        _ => return None,
    })
}

fn signed(k: Kernels, name: &str, elem: Elem) -> Option<Kernel> {
    with_type!(elem, T in signed => match name {
        "absolute" => lanewise!(k, |x: T| x.wrapping_abs()),
        "sign" => lanewise!(k, |x: T| x.clamp(-1, 1)),
        "right_shift" => {
            lanewise!(k, |x: T, by: T| x >> by.cast_unsigned().min((T::BITS - 1) as _))
        }
        _ => return None,
    })
}

fn unsigned(k: Kernels, name: &str, elem: Elem) -> Option<Kernel> {
    with_type!(elem, T in unsigned => match name {
        "absolute" => k.cast(elem, elem).run,
        "sign" => lanewise!(k, |x: T| x.min(1)),
        "right_shift" => lanewise!(k, |x: T, by: T| if by < T::BITS as T { x >> by } else { 0 }),
        _ => return None,
    })
}

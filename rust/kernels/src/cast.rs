//! Conversions between element types, as `astype` makes them.
//!
//! C leaves the conversion of an out-of-range float to an integer undefined, and NumPy gives what
//! the machine does. So do we: see [`Truncate`].

use std::hint::select_unpredictable;

use crate::elem::{with_size, with_type};
use crate::fp::Flags;
use crate::lanewise::{lanewise, one_by_one};
use crate::ufunc::{comparing, reported, untouched};
use crate::{Elem, Kernel, Kernels, Loop};

impl Kernels {
    /// The loop that converts `from` to `to`. Between equal types it copies.
    pub fn cast(self, from: Elem, to: Elem) -> Loop {
        if from.signless() == to.signless() {
            return untouched(self.identity(from.size()));
        }
        between_reals(self, from, to)
            .or_else(|| through_complex(self, from, to).map(reported))
            .expect("every pair of types has a cast")
    }

    /// The kernel that copies its input.
    pub(crate) fn identity(self, itemsize: usize) -> Kernel {
        with_size!(itemsize, T => lanewise!(self, |x: T| x))
    }
}

/// The casts among booleans, integers, `f32` and `f64`, which are vectorised.
#[allow(clippy::unnecessary_cast, reason = "the tables have a diagonal")]
fn between_reals(k: Kernels, from: Elem, to: Elem) -> Option<Loop> {
    match (from, to) {
        (Elem::Bool, _) => {
            with_type!(to, T in reals => untouched(lanewise!(k, |x: u8| u8::from(x != 0) as T)))
        }
        (_, Elem::Bool) => with_type!(from, F in reals => {
            comparing(from, lanewise!(k, |x: F| x != F::default()))
        }),
        (Elem::F32, Elem::F64) => Some(reported(lanewise!(k, |x: f32| f64::from(x)))),
        (Elem::F64, Elem::F32) => Some(reported(lanewise!(k, |x: f64| x as f32))),
        (Elem::F32 | Elem::F64, _) => with_type!(from, F in floats => {
            with_type!(to, T in integers => {
                reported(lanewise!(k, |x: F; raised| T::truncate(x, raised)))
            })?
        }),
        (_, Elem::F32 | Elem::F64) => with_type!(from, F in integers => {
            with_type!(to, T in floats => untouched(lanewise!(k, |x: F| x as T)))?
        }),
        _ => with_type!(from, F in integers => {
            with_type!(to.signless(), T in unsigned => untouched(lanewise!(k, |x: F| x as T)))?
        }),
    }
}

/// The casts to or from `f16` or a complex type. Those to `f16` go one element at a time.
#[allow(clippy::unnecessary_cast, reason = "the tables have a diagonal")]
fn through_complex(k: Kernels, from: Elem, to: Elem) -> Option<Kernel> {
    // `$parts` gives the real and imaginary parts of `$x`, in a type that holds them exactly.
    macro_rules! to_rare {
        (|$x:ident: $from:ty| $parts:expr) => {
            match to {
                Elem::F16 => one_by_one!(|$x: $from; raised| narrow($parts[0] as f64, raised)),
                Elem::C64 => lanewise!(k, |$x: $from| [$parts[0] as f32, $parts[1] as f32]),
                Elem::C128 => lanewise!(k, |$x: $from| [$parts[0] as f64, $parts[1] as f64]),
                _ => return None,
            }
        };
    }
    macro_rules! to_any {
        (|$x:ident: $from:ty| $parts:expr) => {
            match to {
                Elem::Bool => Some(lanewise!(k, |$x: $from| ($parts[0] != 0.0) | ($parts[1] != 0.0))),
                Elem::F16 | Elem::C64 | Elem::C128 => Some(to_rare!(|$x: $from| $parts)),
                Elem::F32 => Some(lanewise!(k, |$x: $from| $parts[0] as f32)),
                Elem::F64 => Some(lanewise!(k, |$x: $from| $parts[0] as f64)),
                _ => with_type!(to, T in integers => {
                    lanewise!(k, |$x: $from; raised| T::truncate($parts[0], raised))
                }),
            }
        };
    }
    match from {
        Elem::Bool => Some(to_rare!(|x: u8| [u8::from(x != 0), 0])),
        Elem::F16 => to_any!(|x: u16| [widen(x), 0.0]),
        Elem::C64 => to_any!(|x: [f32; 2]| x),
        Elem::C128 => to_any!(|x: [f64; 2]| x),
        _ => with_type!(from, F in reals => to_rare!(|x: F| [x, F::default()])),
    }
}

/// Conversion from the float type `F`, rounding towards zero.
///
/// The machine converts to 32 or 64 bits, and a narrower type keeps the low ones. A value that does
/// not fit those raises `INVALID`, and gives the most negative integer on x86-64 and the nearest on
/// AArch64. x86-64 reaches the unsigned types through the signed ones, so negative values wrap.
trait Truncate<F> {
    fn truncate(x: F, raised: &mut Flags) -> Self;
}

const X86: bool = cfg!(target_arch = "x86_64");

macro_rules! truncate {
    ($($float:ty),+) => {$(
        truncate!($float: i32, u32);
        truncate!($float: i64, u64);
        truncate!($float: i8 from i32, i16 from i32);
        #[cfg(target_arch = "x86_64")]
        truncate!($float: u8 from i32, u16 from i32);
        #[cfg(target_arch = "aarch64")]
        truncate!($float: u8 from u32, u16 from u32);
    )+};
    ($float:ty: $($narrow:ident from $wide:ident),+) => {$(
        impl Truncate<$float> for $narrow {
            #[inline(always)]
            fn truncate(x: $float, raised: &mut Flags) -> Self {
                $wide::truncate(x, raised) as Self
            }
        }
    )+};
    ($float:ty: $signed:ident, $unsigned:ident) => {
        impl Truncate<$float> for $signed {
            #[inline(always)]
            fn truncate(x: $float, raised: &mut Flags) -> Self {
                const MIN: $float = $signed::MIN as $float;
                let fits = (x - MIN > -1.0) & (x < -MIN);
                *raised |= Flags::INVALID.when(!fits);
                if X86 {
                    // SAFETY: the integer part of the value converted is in range.
                    unsafe { (if fits { x } else { MIN }).to_int_unchecked() }
                } else {
                    x as Self
                }
            }
        }

        impl Truncate<$float> for $unsigned {
            #[inline(always)]
            fn truncate(x: $float, raised: &mut Flags) -> Self {
                const HALF: $float = -($signed::MIN as $float);
                if X86 {
                    let high = x >= HALF;
                    let low = $signed::truncate(x - if high { HALF } else { 0.0 }, raised);
                    low.cast_unsigned() ^ Self::from(high) << (Self::BITS - 1)
                } else {
                    *raised |= Flags::INVALID.when(!(x > -1.0 && x < 2.0 * HALF));
                    x as Self
                }
            }
        }
    };
}
truncate!(f32, f64);

const HALF_SIGN: u16 = 0x8000;
const HALF_INFINITY: u16 = 0x7c00;
/// The spacing of subnormal `f16` values, 2^-24.
const HALF_TINY: f32 = 1.0 / 16_777_216.0;

/// The value of the `f16` with these bits.
#[inline(always)]
fn widen(half: u16) -> f32 {
    let magnitude = u32::from(half & !HALF_SIGN);
    let exponent = u32::from(half & HALF_INFINITY);
    let rebias = if exponent == HALF_INFINITY.into() { 255 - 31 } else { 127 - 15 };
    let subnormal = (magnitude.cast_signed() as f32 * HALF_TINY).to_bits();
    let bits = select_unpredictable(exponent == 0, subnormal, (magnitude << 13) + (rebias << 23));
    f32::from_bits(bits | u32::from(half & HALF_SIGN) << 16)
}

/// The bits of the `f16` nearest to `x`, rounded once.
fn narrow(x: f64, raised: &mut Flags) -> u16 {
    const DROPPED: u32 = 52 - 10;
    const SMALLEST_NORMAL: f64 = 1024.0 * HALF_TINY as f64;
    // Compared as integers, so that a NaN raises no flag.
    let bits = x.abs().to_bits();
    let magnitude = if bits > f64::INFINITY.to_bits() {
        HALF_INFINITY | ((bits >> DROPPED) as u16 & 0x3ff).max(1)
    } else if bits >= 65520_f64.to_bits() {
        *raised |= Flags::OVERFLOW.when(bits != f64::INFINITY.to_bits());
        HALF_INFINITY
    } else if bits >= SMALLEST_NORMAL.to_bits() {
        let to_nearest_even = (1 << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1);
        ((bits - ((1023 - 15) << 52) + to_nearest_even) >> DROPPED) as u16
    } else {
        let steps = x.abs() / f64::from(HALF_TINY);
        let rounded = steps.round_ties_even();
        *raised |= Flags::UNDERFLOW.when(rounded != steps);
        rounded as u16
    };
    magnitude | (x.to_bits() >> 48) as u16 & HALF_SIGN
}

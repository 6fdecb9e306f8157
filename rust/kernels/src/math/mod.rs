//! The functions of `f32` and `f64` that need fused multiply-add: mostly transcendental ones.
//!
//! Each is within 2 ULP of the true value, and raises `DIVIDE`, `OVERFLOW` and `INVALID` exactly
//! where NumPy's does. `UNDERFLOW` is not exact: a tiny intermediate value may raise it, and an
//! exponential that vanishes does not. A result depends only on the element's own arguments.
//!
//! All this needs rounding to nearest and subnormal numbers, so in any other mode the lookup finds
//! no kernel, and NumPy's loop runs.

mod complex;
mod exponential;
mod floats;
mod logarithm;
mod modulo;
mod power;
mod tables;
mod trigonometry;
mod vectorize;

use fearless_simd::Simd;

use self::floats::Real;
use self::vectorize::map_vectors;
use crate::block::Block;
use crate::elem::with_type;
use crate::fp::Mode;
use crate::level::Level;
use crate::{Elem, Kernel, Kernels};

pub(crate) fn lookup(k: Kernels, name: &str, elem: Elem) -> Option<Kernel> {
    if !Mode::current().is_default() {
        return None;
    }
    let is_complex = matches!(elem, Elem::C64 | Elem::C128);
    with_type!(elem, T in [F32: f32, F64: f64, C64: f32, C128: f64] => match k.0 {
        #[cfg(target_arch = "x86_64")]
        Level::Baseline => None,
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => function::<fearless_simd::Avx2, T>(name, is_complex),
        // NumPy's builds for Linux have quicker loops for these, though only for AVX-512.
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        Level::Avx512 if matches!(name, "sinh" | "cosh" | "tan") => None,
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => function::<fearless_simd::Avx512, T>(name, is_complex),
        #[cfg(target_arch = "aarch64")]
        Level::Baseline => function::<fearless_simd::Neon, T>(name, is_complex),
    })?
}

impl Kernels {
    /// Whether NumPy's `power` is the quicker one for an array of exponents. Ours is for a single
    /// one.
    pub fn yields_power_of_arrays(self, elem: Elem) -> bool {
        cfg!(target_os = "linux") && self.name() == "avx512" && elem == Elem::F32
    }
}

/// A level with fused multiply-add.
trait Fused: Simd {
    /// # Safety
    /// This CPU has the level.
    unsafe fn assume() -> Self;
}

macro_rules! fused {
    ($($arch:literal $level:ident),+) => {$(
        #[cfg(target_arch = $arch)]
        impl Fused for fearless_simd::$level {
            #[inline(always)]
            unsafe fn assume() -> Self {
                // SAFETY: the caller's promise.
                unsafe { Self::assume_supported() }
            }
        }
    )+};
}
fused!("x86_64" Avx2, "x86_64" Avx512, "aarch64" Neon);

/// Runs an expression of vectors over a block.
macro_rules! vectorized {
    ($simd:expr, $block:expr, |$($arg:ident),+| $body:expr) => {
        map_vectors::<S, T, _>($simd, $block, #[inline(always)] move |[$($arg),+]| $body)
    };
}
use vectorized;

fn function<S: Fused, T: Real>(name: &str, is_complex: bool) -> Option<Kernel> {
    macro_rules! of_block {
        (|$simd:ident, $block:ident| $body:expr) => {
            |rows, cols, operands| {
                let $block = Block { rows, cols, operands };
                // SAFETY: `lookup` chose a level that this CPU has, and whoever calls a kernel
                // keeps its contract.
                unsafe {
                    let $simd = S::assume();
                    $body
                }
            }
        };
    }
    macro_rules! of {
        ($($function:tt)+) => { of_block!(|simd, block| vectorized!(simd, block, $($function)+)) };
    }
    let kernel: Kernel = match name {
        "exp" if is_complex => of_block!(|simd, block| complex::exp::<S, T>(simd, block)),
        _ if is_complex => return None,
        "exp" => of!(|x| exponential::exp(x)),
        "exp2" => of!(|x| exponential::exp2(x)),
        "expm1" => of!(|x| exponential::expm1(x)),
        "tanh" => of!(|x| exponential::tanh(x)),
        "sinh" => of!(|x| exponential::sinh(x)),
        "cosh" => of!(|x| exponential::cosh(x)),
        "expit" => of!(|x| exponential::expit(x)),
        "erf" => of!(|x| exponential::erf(x)),
        "log" => of!(|x| logarithm::log(x)),
        "log2" => of!(|x| logarithm::log2(x)),
        "log10" => of!(|x| logarithm::log10(x)),
        "log1p" => of!(|x| logarithm::log1p(x)),
        "sin" => of!(|x| trigonometry::sin(x)),
        "cos" => of!(|x| trigonometry::cos(x)),
        "tan" => of!(|x| trigonometry::tan(x)),
        "arcsin" => of!(|x| trigonometry::arcsin(x)),
        "arccos" => of!(|x| trigonometry::arccos(x)),
        "arctan" => of!(|x| trigonometry::arctan(x)),
        "arctan2" => of!(|y, x| trigonometry::arctan2(y, x)),
        "hypot" => of!(|x, y| trigonometry::hypot(x, y)),
        "fmod" => of!(|a, b| modulo::fmod(a, b)),
        "remainder" => of!(|a, b| modulo::remainder(a, b)),
        "floor_divide" => of!(|a, b| modulo::floor_divide(a, b)),
        "power" => of_block!(|simd, block| power::power::<S, T>(simd, block)),
        _ => return None,
    };
    Some(kernel)
}

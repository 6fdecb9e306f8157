//! SIMD levels, and the macros that compile one generic body for each of them.
//!
//! Invariant: a [`Kernels`] exists only for a level that this CPU has. That makes it sound to hand
//! out pointers to functions compiled with the level's instructions.

/// The kernels of one SIMD level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernels(pub(crate) Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// What every CPU of the architecture has: SSE2, or NEON.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

#[cfg(target_arch = "aarch64")]
pub(crate) use fearless_simd::Neon as Baseline;
#[cfg(target_arch = "x86_64")]
pub(crate) use fearless_simd::Sse2 as Baseline;

impl Kernels {
    /// The widest level that this CPU has.
    pub fn best() -> Self {
        Self::supported().last().unwrap_or(Self(Level::Baseline))
    }

    /// Every level that this CPU has, narrowest first.
    pub fn available() -> Vec<Self> {
        Self::supported().collect()
    }

    /// `"baseline"`, `"avx2"`, `"avx512"` or `"neon"`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Baseline if cfg!(target_arch = "aarch64") => "neon",
            Level::Baseline => "baseline",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    /// The level that `simd` proves this CPU to have.
    #[inline(always)]
    pub(crate) fn of(simd: impl fearless_simd::Simd) -> Self {
        Self(match simd.level() {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(_) => Level::Avx2,
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(_) => Level::Avx512,
            _ => Level::Baseline,
        })
    }

    fn supported() -> impl Iterator<Item = Self> {
        [
            Some(Level::Baseline),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(|_| Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx512().map(|_| Level::Avx512),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }
}

/// Compiles `$body` for each level and evaluates to the function for `$kernels`.
///
/// The body sees the level as the type `S`, and is an unsafe context that may rely on the contract
/// of the function's type. All that it calls must be `#[inline(always)]`, closures too: a function
/// left out of line is compiled for the baseline.
macro_rules! compile {
    ($kernels:expr, |$simd:pat_param, $($arg:ident: $ty:ty),+| $body:expr) => {{
        #[inline(always)]
        unsafe fn body<S: fearless_simd::Simd>($simd: S, $($arg: $ty),+) {
            // SAFETY: whoever calls a kernel keeps its contract.
            unsafe { $body }
        }
        unsafe fn baseline($($arg: $ty),+) {
            // SAFETY: every CPU has the baseline.
            unsafe { body($crate::level::Baseline::assume_supported(), $($arg),+) }
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt")]
        #[target_feature(enable = "xsave")]
        unsafe fn avx2($($arg: $ty),+) {
            // SAFETY: the contract is that of `body`.
            unsafe { body(fearless_simd::Avx2::assume_supported(), $($arg),+) }
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f")]
        #[target_feature(enable = "avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,avx512vnni")]
        #[target_feature(enable = "avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt")]
        #[target_feature(enable = "movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq")]
        #[target_feature(enable = "xsave,xsavec,xsaveopt,xsaves")]
        unsafe fn avx512($($arg: $ty),+) {
            // SAFETY: the contract is that of `body`.
            unsafe { body(fearless_simd::Avx512::assume_supported(), $($arg),+) }
        }
        let function: unsafe fn($($ty),+) = match $kernels.0 {
            $crate::level::Level::Baseline => baseline,
            #[cfg(target_arch = "x86_64")]
            $crate::level::Level::Avx2 => avx2,
            #[cfg(target_arch = "x86_64")]
            $crate::level::Level::Avx512 => avx512,
        };
        function
    }};
}
pub(crate) use compile;

/// [`compile!`] for a [`Kernel`](crate::Kernel), whose arguments the body sees as a `Block`.
macro_rules! kernel {
    ($kernels:expr, |$simd:pat_param, $block:ident| $body:expr) => {
        $crate::level::compile!(
            $kernels,
            |$simd, rows: usize, cols: usize, operands: &[$crate::Operand]| {
                let $block = $crate::block::Block { rows, cols, operands };
                $body
            }
        )
    };
}
pub(crate) use kernel;

/// A [`Kernel`](crate::Kernel) that SIMD would not help, compiled once for all levels.
macro_rules! scalar_kernel {
    (|$block:ident| $body:expr) => {{
        unsafe fn run(rows: usize, cols: usize, operands: &[$crate::Operand]) {
            let $block = $crate::block::Block { rows, cols, operands };
            // SAFETY: whoever calls a kernel keeps its contract.
            unsafe { $body }
        }
        run as $crate::Kernel
    }};
}
pub(crate) use scalar_kernel;

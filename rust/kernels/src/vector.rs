//! Moving explicit vectors to and from a block, and covering a row with them.

use fearless_simd::prelude::*;

/// Loads a vector from memory of any alignment.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const u8) -> V {
    // SAFETY: the caller has a vector's worth of elements there.
    V::load_array(simd, unsafe { from.cast::<V::Array>().read_unaligned() })
}

/// Loads one element into every lane.
#[inline(always)]
pub(crate) unsafe fn load_splat<S: Simd, V: SimdBase<S>>(simd: S, from: *const u8) -> V {
    // SAFETY: the caller has an element there.
    V::splat(simd, unsafe { from.cast::<V::Element>().read_unaligned() })
}

/// Stores a vector to memory of any alignment.
#[inline(always)]
pub(crate) unsafe fn store<S: Simd, V: SimdBase<S>>(to: *mut u8, vector: V) {
    // SAFETY: the caller has room for a vector there.
    unsafe { to.cast::<V::Array>().write_unaligned(vector.to_array()) }
}

/// Starts to load the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch_line(_address: *const u8) {
    // SAFETY: a prefetch reads nothing that the program can see.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}

/// Returns `count`, hiding it from the optimiser.
///
/// LLVM neither unrolls nor vectorises a loop that counts through this. Doing so to a loop that is
/// already vectorised, or that only finishes a row, would add code and slow short rows down.
#[inline(always)]
pub(crate) fn opaque(mut count: usize) -> usize {
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) count, options(nomem, nostack, preserves_flags));
    }
    count
}

/// Consecutive columns held in `2 * HALF` registers.
///
/// Half of the registers lie at the start of the span and half at its end, overlapping in the
/// middle as much as they need. So one shape of span fits any length from `HALF` registers to twice
/// that, and no lane is ever padding. With `SINGLE`, a register holds one column in all its lanes.
#[derive(Clone, Copy)]
pub(crate) struct Span<const HALF: usize, const SINGLE: bool> {
    /// The first column of each half.
    starts: [usize; 2],
    /// The column after the last.
    pub end: usize,
}

impl<const HALF: usize, const SINGLE: bool> Span<HALF, SINGLE> {
    /// The longest span from `col` that ends by `cols`, unless too few columns are left.
    #[inline(always)]
    pub fn fit<S: Simd, V: SimdBase<S>>(col: usize, cols: usize) -> Option<Self> {
        let half = HALF * Self::columns::<S, V>();
        let end = cols.min(col + 2 * half);
        if col + half <= cols { Some(Self { starts: [col, end - half], end }) } else { None }
    }

    /// Whether both halves are the same columns.
    #[inline(always)]
    pub fn is_half(self) -> bool {
        self.starts[0] == self.starts[1]
    }

    #[inline(always)]
    fn columns<S: Simd, V: SimdBase<S>>() -> usize {
        if SINGLE { 1 } else { V::LEN }
    }

    #[inline(always)]
    fn address<S: Simd, V: SimdBase<S>>(self, row: *mut u8, half: usize, index: usize) -> *mut u8 {
        let half = row.cast::<V::Element>().wrapping_add(self.starts[half]);
        half.wrapping_add(index * Self::columns::<S, V>()).cast()
    }

    /// Replaces each register by `f` of it and of its part of the contiguous `row`.
    #[inline(always)]
    pub unsafe fn update<S: Simd, V: SimdBase<S>>(
        self,
        registers: &mut [[V; HALF]; 2],
        row: *mut u8,
        f: impl Fn(V, V) -> V,
    ) {
        for (half, registers) in registers.iter_mut().enumerate() {
            for (index, register) in registers.iter_mut().enumerate() {
                let (simd, from) = (register.token(), self.address::<S, V>(row, half, index));
                // SAFETY: the caller's row has all the columns of the span.
                let x = unsafe { if SINGLE { load_splat(simd, from) } else { load(simd, from) } };
                *register = f(*register, x);
            }
        }
    }

    /// Loads the span from the contiguous `row`.
    #[inline(always)]
    pub unsafe fn load<S: Simd, V: SimdBase<S>>(self, simd: S, row: *mut u8) -> [[V; HALF]; 2] {
        let mut registers = [[V::splat(simd, V::Element::default()); HALF]; 2];
        // SAFETY: the caller's row has all the columns of the span.
        unsafe {
            self.update(
                &mut registers,
                row,
                #[inline(always)]
                |_, x| x,
            );
        }
        registers
    }

    /// Stores the span to the contiguous `row`.
    #[inline(always)]
    pub unsafe fn store<S: Simd, V: SimdBase<S>>(self, registers: &[[V; HALF]; 2], row: *mut u8) {
        for (half, registers) in registers.iter().enumerate() {
            for (index, &register) in registers.iter().enumerate() {
                let to = self.address::<S, V>(row, half, index);
                // SAFETY: the caller's row has all the columns of the span.
                unsafe {
                    if SINGLE {
                        to.cast::<V::Element>().write_unaligned(register[0]);
                    } else {
                        store(to, register);
                    }
                }
            }
        }
    }
}

/// Covers `0..$cols` with spans, each of the first listed shape that fits.
///
/// A shape is a vector type and the `HALF` and `SINGLE` of a [`Span`]; the last must fit one
/// column. Each span goes to `$work.run::<Vector, HALF, SINGLE>(span)`.
macro_rules! cover {
    ($work:expr, $cols:expr, [$(($vector:ty, $half:literal, $single:literal)),+ $(,)?]) => {{
        let mut col = 0;
        while col < $cols {
            $(if let Some(span) = Span::<$half, $single>::fit::<S, $vector>(col, $cols) {
                $work.run::<$vector, $half, $single>(span);
                col = span.end;
                continue;
            })+
        }
    }};
}
pub(crate) use cover;

//! Telling float arithmetic that may have raised a flag from that which only passes on a NaN or an
//! infinity. Data often holds those, and to ask the runtime about each would be a hundred times slower.

use crate::op::Kind;
use crate::program::Reg;

/// The [`magnitude`] of infinity, and the least of a quiet NaN. Signalling NaNs lie between them.
pub const INFINITY: u64 = f64::INFINITY.to_bits();
pub const QUIET: u64 = INFINITY | 1 << 51;
/// What moves the bits of an `f32` to where those two are the same as for an `f64`.
pub const NARROW_SHIFT: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
pub const NARROW_OFFSET: u64 = INFINITY - ((f32::INFINITY.to_bits() as u64) << NARROW_SHIFT);

/// What lets an alarm's step be skipped. That is never required, and the interpreter does not.
#[derive(Debug, Default)]
pub(crate) struct Screen {
    /// How many of the alarms, from the last, matter only if one of the operations [`may_raise`].
    pub alarms: usize,
    /// The result and the operands of each.
    pub operations: Vec<[Reg; 3]>,
}

/// A number that grows with the absolute value of a float.
#[inline(always)]
pub fn magnitude(bits: u64, kind: Kind) -> u64 {
    match kind {
        Kind::F32 => ((bits & u64::from(u32::MAX >> 1)) << NARROW_SHIFT) + NARROW_OFFSET,
        _ => bits & u64::MAX >> 1,
    }
}

/// Whether an operation may have raised a flag other than underflow, by its magnitudes: it has made
/// the first infinity or the first NaN, or has met a signalling NaN.
#[inline(always)]
pub fn may_raise([result, a, b]: [u64; 3]) -> bool {
    let signals = |x: u64| (INFINITY < x) & (x < QUIET);
    (result.min(QUIET) > a.max(b).max(INFINITY - 1)) | signals(a) | signals(b)
}

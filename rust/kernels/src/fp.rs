//! This thread's floating-point state: the flags that become NumPy's warnings, and its mode.

use std::ops::{BitAnd, BitOr, BitOrAssign, Not};

/// A set of the four exceptions that NumPy reports, with NumPy's bit values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u8);

impl Flags {
    /// No exception.
    pub const NONE: Self = Self(0);
    /// An infinite result from finite operands, exactly.
    pub const DIVIDE: Self = Self(1);
    /// A result too large for its type.
    pub const OVERFLOW: Self = Self(2);
    /// A result both tiny and inexact.
    pub const UNDERFLOW: Self = Self(4);
    /// An operation with no meaningful result.
    pub const INVALID: Self = Self(8);

    /// The set as NumPy's `NPY_FPE_*` bits.
    #[inline]
    pub const fn bits(self) -> u8 {
        self.0
    }

    /// The set with these `NPY_FPE_*` bits. Other bits are dropped.
    #[inline]
    pub const fn from_bits(bits: u8) -> Self {
        Self(bits & 15)
    }

    /// Whether no exception is in the set.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// This set if `condition` holds, and the empty one otherwise.
    #[inline(always)]
    pub(crate) const fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Flags {
    type Output = Self;
    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Flags {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Flags {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Flags {
    type Output = Self;
    #[inline]
    fn not(self) -> Self {
        Self::from_bits(!self.0)
    }
}

/// Returns this thread's flags and clears them. It writes nothing when none is set.
#[inline]
pub fn take() -> Flags {
    take_from(hardware::status() | hardware::legacy_status())
}

/// [`take`] at half the cost, for when nothing but this crate's kernels has run since the last.
#[inline]
pub fn take_own() -> Flags {
    take_from(hardware::status())
}

#[inline]
fn take_from(status: u32) -> Flags {
    if status & to_hardware(!Flags::NONE) == 0 {
        return Flags::NONE;
    }
    hardware::clear();
    // Every machine keeps INVALID in bit 0, and the other three together in NumPy's order.
    Flags((status >> hardware::DIVIDE_BIT) as u8 & 7) | Flags::INVALID.when(status & 1 != 0)
}

/// Sets these flags on this thread, and leaves the others as they are.
#[inline]
pub fn raise(flags: Flags) {
    if !flags.is_empty() {
        hardware::set(to_hardware(flags));
    }
}

#[inline]
fn to_hardware(flags: Flags) -> u32 {
    u32::from(flags.0 & 7) << hardware::DIVIDE_BIT | u32::from(flags.0 >> 3)
}

/// How a thread rounds, whether it flushes subnormal numbers to zero, and which exceptions trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(u32);

impl Mode {
    /// This thread's mode.
    #[inline]
    pub fn current() -> Self {
        Self(hardware::control())
    }

    /// Whether it is the one that a process starts in: to nearest, with subnormals and no traps.
    pub fn is_default(self) -> bool {
        hardware::is_default(self.0)
    }

    /// Puts this thread in the mode, and leaves its flags as they are.
    #[inline]
    pub fn adopt(self) {
        if self != Self::current() {
            hardware::set_control(self.0);
        }
    }
}

// No `asm!` here is `nomem`: that keeps each in order with the loads and stores of a kernel.
#[cfg(target_arch = "x86_64")]
mod hardware {
    use std::arch::asm;

    pub const DIVIDE_BIT: u32 = 2;
    /// The bits of MXCSR that are flags. The rest of its low half is the mode.
    const FLAGS: u32 = 0x3f;

    /// The mode bits of MXCSR in the low half, and in the high half the x87's control word, which
    /// the C library reads.
    #[inline]
    pub fn control() -> u32 {
        let mut x87 = 0_u16;
        // SAFETY: this writes two bytes to `x87`.
        unsafe { asm!("fnstcw [{}]", in(reg) &raw mut x87, options(nostack, preserves_flags)) };
        u32::from(x87) << 16 | status() & 0xffff & !FLAGS
    }

    pub fn is_default(control: u32) -> bool {
        control & 0xffff == 0x1f80
    }

    #[cold]
    pub fn set_control(control: u32) {
        let (x87, sse) = ((control >> 16) as u16, control & 0xffff | status() & FLAGS);
        // SAFETY: both words came from `control`, so they set no reserved bit.
        unsafe {
            asm!("fldcw [{}]", "ldmxcsr [{}]", in(reg) &raw const x87, in(reg) &raw const sse, options(nostack));
        }
    }

    /// The flags of the x87. NumPy's loops call `feraiseexcept`, and glibc's sets two of them
    /// there.
    #[inline]
    pub fn legacy_status() -> u32 {
        let x87: u16;
        // SAFETY: this only reads the x87 status word.
        unsafe { asm!("fnstsw ax", out("ax") x87, options(nostack, preserves_flags)) };
        x87.into()
    }

    #[cold]
    pub fn clear() {
        // SAFETY: this only clears the x87 exception flags.
        unsafe { asm!("fnclex", options(nostack)) };
        replace_flags(0);
    }

    #[cold]
    pub fn set(flags: u32) {
        replace_flags(status() | flags);
    }

    #[inline]
    pub fn status() -> u32 {
        let mut value = 0;
        // SAFETY: this writes four bytes to `value`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut value, options(nostack, preserves_flags)) };
        value
    }

    fn replace_flags(flags: u32) {
        let value = status() & !FLAGS | flags & FLAGS;
        // SAFETY: the rounding mode and the exception masks stay as they were.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod hardware {
    use std::arch::asm;

    pub const DIVIDE_BIT: u32 = 1;

    #[inline]
    pub fn control() -> u32 {
        let value: u64;
        // SAFETY: this only reads the control register.
        unsafe { asm!("mrs {}, fpcr", out(reg) value, options(nostack, preserves_flags)) };
        value as u32
    }

    pub fn is_default(control: u32) -> bool {
        control == 0
    }

    #[cold]
    pub fn set_control(control: u32) {
        // SAFETY: the value came from `control`, and the register holds modes and no flags.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(control), options(nostack)) };
    }

    /// There is only one floating-point unit.
    #[inline]
    pub fn legacy_status() -> u32 {
        0
    }

    #[inline]
    pub fn status() -> u32 {
        let value: u64;
        // SAFETY: this only reads the status register.
        unsafe { asm!("mrs {}, fpsr", out(reg) value, options(nostack, preserves_flags)) };
        value as u32
    }

    #[cold]
    pub fn clear() {
        replace_flags(0);
    }

    #[cold]
    pub fn set(flags: u32) {
        replace_flags(status() | flags);
    }

    fn replace_flags(flags: u32) {
        // SAFETY: the register holds flags and no modes.
        unsafe { asm!("msr fpsr, {}", in(reg) u64::from(flags), options(nostack)) };
    }
}

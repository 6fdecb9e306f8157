//! The greater and the lesser of two floats, as NumPy has them on each architecture.
//!
//! NumPy's `maximum`, `minimum`, `fmax` and `fmin` use the machine's own instructions, which differ
//! on a tie between zeros. x86-64 gives the second operand. AArch64 puts -0.0 below 0.0.

/// Whether this architecture puts -0.0 below 0.0.
pub(crate) const ORDERS_ZEROS: bool = cfg!(target_arch = "aarch64");

/// `a` if it is the greater or the lesser, as `GREATEST` says, and otherwise `b`. So a NaN on
/// either side gives `b`.
#[inline(always)]
pub(crate) fn pick<T: Signed, const GREATEST: bool, const ORDERED: bool>(a: T, b: T) -> T {
    let beats = if GREATEST { a > b } else { a < b };
    let wins_tie = ORDERED && (a == b) & (a.has_sign() != GREATEST);
    if beats | wins_tie { a } else { b }
}

/// A number whose zero may have a sign.
pub(crate) trait Signed: Copy + PartialOrd {
    #[inline(always)]
    fn has_sign(self) -> bool {
        false
    }
}

macro_rules! signed {
    ($($float:ty),+; $($integer:ty),+) => {
        $(impl Signed for $float {
            #[inline(always)]
            fn has_sign(self) -> bool {
                self.is_sign_negative()
            }
        })+
        $(impl Signed for $integer {})+
    };
}
signed!(f32, f64; i8, i16, i32, i64, u8, u16, u32, u64);

#[cfg(test)]
mod tests {
    use super::pick;

    #[test]
    fn a_tie_of_zeros_goes_as_each_architecture_has_it() {
        let ties = [(0.0_f64, -0.0), (-0.0, 0.0), (-0.0, -0.0), (0.0, 0.0)];
        let signs = |f: fn(f64, f64) -> f64| ties.map(|(a, b)| f(a, b).is_sign_negative());
        assert_eq!(signs(pick::<_, true, false>), [true, false, true, false]);
        assert_eq!(signs(pick::<_, false, false>), [true, false, true, false]);
        assert_eq!(signs(pick::<_, true, true>), [false, false, true, false]);
        assert_eq!(signs(pick::<_, false, true>), [true, true, true, false]);
    }
}

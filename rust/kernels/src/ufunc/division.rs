//! Integer `floor_divide` and `remainder`.
//!
//! Division by zero gives 0 and raises `DIVIDE`; `MIN // -1` wraps and raises `OVERFLOW`. A
//! positive divisor shared by the whole block becomes a shift or a multiplication, and those
//! vectorise.

use super::reported;
use crate::elem::with_type;
use crate::fp::Flags;
use crate::lanewise::apply;
use crate::level::kernel;
use crate::{Elem, Kernels, Loop};

/// Below this many elements, dividing each costs less than finding a [`Reciprocal`].
const WORTH_A_RECIPROCAL: usize = 8;

pub(super) fn lookup(k: Kernels, name: &str, elem: Elem) -> Option<Loop> {
    with_type!(elem, T in integers => reported(match name {
        "floor_divide" => kernel!(k, |_, block| match block.constant::<T>(2) {
            Some(d @ 1..) if d.count_ones() == 1 => apply!(map, block, |x: T| x >> d.ilog2()),
            Some(d @ 2..) if block.rows * block.cols >= WORTH_A_RECIPROCAL => {
                let reciprocal = d.reciprocal();
                apply!(map, block, |x: T| x.floor_times(reciprocal));
            }
            _ => apply!(map_each, block, |x: T, d: T; raised| {
                *raised |= Flags::OVERFLOW.when(d != 0 && x.checked_div(d).is_none());
                x.floor_div_rem(d, raised).0
            }),
        }),
        "remainder" => kernel!(k, |_, block| match block.constant::<T>(2) {
            Some(d @ 1..) if d.count_ones() == 1 => apply!(map, block, |x: T| x & (d - 1)),
            Some(d @ 2..) if block.rows * block.cols >= WORTH_A_RECIPROCAL => {
                let reciprocal = d.reciprocal();
                apply!(map, block, |x: T| x.wrapping_sub(x.floor_times(reciprocal).wrapping_mul(d)));
            }
            _ => apply!(map_each, block, |x: T, d: T; raised| x.floor_div_rem(d, raised).1),
        }),
        _ => return None,
    }))
}

/// `1 / d` as the fraction `(2^BITS + multiplier) / 2^(BITS + 1 + shift)`, rounded up.
///
/// That is close enough for every unsigned dividend (Granlund and Montgomery, "Division by
/// invariant integers using multiplication", section 4).
#[derive(Clone, Copy)]
struct Reciprocal<U> {
    multiplier: U,
    shift: u32,
}

trait Divide: Sized {
    type Unsigned;

    /// The quotient rounded down, and the remainder with the sign of the divisor.
    fn floor_div_rem(self, divisor: Self, raised: &mut Flags) -> (Self, Self);

    /// The reciprocal of a divisor of at least 2.
    fn reciprocal(self) -> Reciprocal<Self::Unsigned>;

    /// The quotient rounded down.
    fn floor_times(self, reciprocal: Reciprocal<Self::Unsigned>) -> Self;
}

macro_rules! divide {
    ($($signed:ty, $unsigned:ty, $double:ty;)+) => {$(
        impl Divide for $unsigned {
            type Unsigned = Self;

            #[inline(always)]
            fn floor_div_rem(self, divisor: Self, raised: &mut Flags) -> (Self, Self) {
                *raised |= Flags::DIVIDE.when(divisor == 0);
                (self.checked_div(divisor).unwrap_or(0), self.checked_rem(divisor).unwrap_or(0))
            }

            #[inline(always)]
            fn reciprocal(self) -> Reciprocal<Self> {
                let (divisor, shift) = (<$double>::from(self), (self - 1).ilog2());
                let multiplier = (((2 << shift) - divisor) << Self::BITS) / divisor + 1;
                Reciprocal { multiplier: multiplier as Self, shift }
            }

            #[inline(always)]
            fn floor_times(self, Reciprocal { multiplier, shift }: Reciprocal<Self>) -> Self {
                let product = <$double>::from(self) * <$double>::from(multiplier);
                let high = (product >> Self::BITS) as Self;
                (((self - high) >> 1) + high) >> shift
            }
        }

        impl Divide for $signed {
            type Unsigned = $unsigned;

            #[inline(always)]
            fn floor_div_rem(self, divisor: Self, raised: &mut Flags) -> (Self, Self) {
                if divisor == 0 {
                    *raised |= Flags::DIVIDE;
                    return (0, 0);
                }
                let (quotient, rest) = (self.wrapping_div(divisor), self.wrapping_rem(divisor));
                let rounded_up = -Self::from((rest != 0) & ((rest ^ divisor) < 0));
                (quotient + rounded_up, rest + (divisor & rounded_up))
            }

            #[inline(always)]
            fn reciprocal(self) -> Reciprocal<$unsigned> {
                self.cast_unsigned().reciprocal()
            }

            #[inline(always)]
            fn floor_times(self, reciprocal: Reciprocal<$unsigned>) -> Self {
                // For a negative x, x // d is !(!x // d), and !x is not negative.
                let sign = self >> (Self::BITS - 1);
                (self ^ sign).cast_unsigned().floor_times(reciprocal).cast_signed() ^ sign
            }
        }
    )+};
}
divide! {
    i8, u8, u16;
    i16, u16, u32;
    i32, u32, u64;
    i64, u64, u128;
}

//! Interval arithmetic on integers.
//!
//! Invariant: each end is an `i64` or infinite, and every operation rounds outwards.

/// Beyond every `i64`, yet small enough that its square fits in an `i128`.
pub(super) const INFINITY: i128 = (1 << 63) + 1;

/// An interval that holds every value of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub(super) low: i128,
    pub(super) high: i128,
}

impl Bounds {
    pub(super) const ANY: Self = Self { low: -INFINITY, high: INFINITY };
    pub(super) const SIZE: Self = Self { low: 0, high: INFINITY };

    /// No value is below this; `None` if no such number is known.
    pub fn lower(self) -> Option<i64> {
        self.low.try_into().ok()
    }

    /// No value is above this; `None` if no such number is known.
    pub fn upper(self) -> Option<i64> {
        self.high.try_into().ok()
    }

    pub(super) fn new(low: i128, high: i128) -> Self {
        let (least, greatest) = (i128::from(i64::MIN), i128::from(i64::MAX));
        Self {
            low: if low < least { -INFINITY } else { low.min(greatest) },
            high: if high > greatest { INFINITY } else { high.max(least) },
        }
    }

    pub(super) fn exactly(value: i64) -> Self {
        Self { low: value.into(), high: value.into() }
    }

    pub(super) fn as_const(self) -> Option<i64> {
        self.lower().filter(|_| self.low == self.high)
    }

    pub(super) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(super) fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub(super) fn add(self, other: Self) -> Self {
        let sum = |a: i128, b: i128, end: i128| if a == end || b == end { end } else { a + b };
        Self::new(sum(self.low, other.low, -INFINITY), sum(self.high, other.high, INFINITY))
    }

    pub(super) fn mul(self, other: Self) -> Self {
        let (a, b) = (self.low * other.low, self.low * other.high);
        let (c, d) = (self.high * other.low, self.high * other.high);
        Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    pub(super) fn scale(self, factor: i64) -> Self {
        self.mul(Self::exactly(factor))
    }

    pub(super) fn max(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.max(other.high) }
    }

    /// Bounds on the quotient, where the divisor is not zero.
    pub(super) fn floor_div(self, divisor: Self) -> Self {
        if divisor.low < 0 {
            return Self::ANY;
        }
        let (least, greatest) = (divisor.low.max(1), divisor.high.max(1));
        let low = match self.low {
            low if low == -INFINITY => low,
            low => low.div_euclid(if low < 0 { least } else { greatest }),
        };
        let high = match self.high {
            INFINITY => INFINITY,
            high => high.div_euclid(if high < 0 { greatest } else { least }),
        };
        Self::new(low, high)
    }

    /// Bounds on the remainder, where the divisor is not zero.
    pub(super) fn floor_mod(self, divisor: Self) -> Self {
        let inward = |end: i128| if end.abs() == INFINITY { end } else { end - end.signum() };
        let high = inward(divisor.high.max(0));
        Self::new(inward(divisor.low.min(0)), if self.low < 0 { high } else { high.min(self.high) })
    }
}

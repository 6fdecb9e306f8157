//! A stream of random bits, and the distributions that take only a few lines on top of one.

use std::ffi::{c_int, c_void};

use super::pcg::Pcg;

/// NumPy's `bitgen_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bits {
    pub state: *mut c_void,
    pub next_u64: unsafe extern "C" fn(*mut c_void) -> u64,
    pub next_u32: unsafe extern "C" fn(*mut c_void) -> u32,
    pub next_f64: unsafe extern "C" fn(*mut c_void) -> f64,
    pub next_raw: unsafe extern "C" fn(*mut c_void) -> u64,
}

/// The second of a pair of normal numbers, as a `RandomState` keeps it for the next draw.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Spare {
    pub is_kept: c_int,
    pub value: f64,
}

/// A generator's state. Invariant: while one is in use, no other thread uses what it points to.
#[repr(C)]
pub struct Source {
    /// It comes first, so that NumPy's functions can be given the whole.
    pub bits: Bits,
    /// Null for a `Generator`, which keeps none.
    pub spare: *mut Spare,
    /// The state behind `bits` if that is a `PCG64`'s, and otherwise null.
    pub pcg: *mut Pcg,
}

impl Source {
    /// A float in `[0, 1)`.
    #[inline]
    pub fn unit(&self) -> f64 {
        if !self.pcg.is_null() {
            return (self.word() >> 11) as i64 as f64 / (1_u64 << 53) as f64;
        }
        // SAFETY: by the invariant, here and in the next two.
        unsafe { (self.bits.next_f64)(self.bits.state) }
    }

    #[inline]
    fn half_word(&self) -> u64 {
        // SAFETY: as above.
        unsafe { (self.bits.next_u32)(self.bits.state) }.into()
    }

    #[inline]
    pub fn word(&self) -> u64 {
        // SAFETY: as above.
        unsafe {
            self.pcg.as_mut().map_or_else(|| (self.bits.next_u64)(self.bits.state), Pcg::word)
        }
    }

    /// An integer below `count`, which is not 0, by Lemire's method: the upper half of a product.
    #[inline]
    pub fn below_by_product(&self, count: u64) -> u64 {
        const HALF: u64 = 1 << 32;
        match count {
            1 => 0,
            ..=HALF => loop {
                let product = self.half_word() * count;
                if product % HALF >= count || product % HALF >= HALF % count {
                    break product / HALF;
                }
            },
            _ => loop {
                let product = u128::from(self.word()) * u128::from(count);
                if product as u64 >= count || product as u64 >= count.wrapping_neg() % count {
                    break (product >> 64) as u64;
                }
            },
        }
    }

    /// The same as `RandomState` does it: from as few low bits as will do.
    #[inline]
    pub fn below_by_low_bits(&self, count: u64) -> u64 {
        let Some(top) = (count - 1).checked_ilog2() else { return 0 };
        loop {
            let bits = if top < 32 { self.half_word() } else { self.word() };
            if let value = bits & u64::MAX >> (63 - top)
                && value < count
            {
                return value;
            }
        }
    }

    /// The same as Python does it: from as many high bits as `count` has.
    #[inline]
    pub fn below_by_high_bits(&self, count: u64) -> u64 {
        let width = count.ilog2() + 1;
        loop {
            let value = match width {
                ..=32 => self.half_word() >> (32 - width),
                _ => self.half_word() | self.half_word() >> (64 - width) << 32,
            };
            if value < count {
                return value;
            }
        }
    }

    /// The spare normal number, or else the first of a new `pair`, whose second is kept.
    #[inline]
    fn one_of(&self, pair: impl FnOnce() -> [f64; 2]) -> f64 {
        // SAFETY: by the invariant. The table gives the callers no `Generator`.
        let spare = unsafe { &mut *self.spare };
        if spare.is_kept != 0 {
            return std::mem::take(spare).value;
        }
        let [first, second] = pair();
        *spare = Spare { is_kept: 1, value: second };
        first
    }

    /// A normal number by Marsaglia's polar method, which is `RandomState`'s.
    #[inline]
    pub fn polar_normal(&self) -> f64 {
        self.one_of(|| {
            loop {
                let (x, y) = (2.0 * self.unit() - 1.0, 2.0 * self.unit() - 1.0);
                let square = x * x + y * y;
                if square < 1.0 && square != 0.0 {
                    let scale = (-2.0 * square.ln() / square).sqrt();
                    break [scale * y, scale * x];
                }
            }
        })
    }

    /// One by the method of Box and Muller, which is that of `random.gauss`.
    pub fn circular_normal(&self) -> f64 {
        self.one_of(|| {
            let angle = self.unit() * std::f64::consts::TAU;
            let radius = (2.0 * self.inverse_exponential()).sqrt();
            // The C library's `sincos`, which the optimiser would call, may round otherwise.
            [angle.cos() * radius, std::hint::black_box(angle).sin() * radius]
        })
    }

    /// One by the ratio of uniforms of Kinderman and Monahan, which is that of `normalvariate`.
    pub fn ratio_normal(&self) -> f64 {
        let width = 4.0 * (-0.5_f64).exp() / std::f64::consts::SQRT_2;
        loop {
            let (u, v) = (self.unit(), 1.0 - self.unit());
            let ratio = width * (u - 0.5) / v;
            if ratio * ratio / 4.0 <= -v.ln() {
                return ratio;
            }
        }
    }

    /// An exponential number, by inverting its distribution.
    #[inline]
    pub fn inverse_exponential(&self) -> f64 {
        -(1.0 - self.unit()).ln()
    }
}

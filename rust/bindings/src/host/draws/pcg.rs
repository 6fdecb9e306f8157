//! O'Neill's PCG XSL RR 128/64, on the state inside a `PCG64`, which is what `default_rng` uses.
//!
//! To call NumPy's own function through a pointer takes as long as the step does.

const MULTIPLIER: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;

/// The state of the congruential generator, and its increment.
#[repr(C, packed(8))]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pcg {
    pub state: u128,
    pub increment: u128,
}

impl Pcg {
    #[inline]
    pub fn word(&mut self) -> u64 {
        self.state = self.state.wrapping_mul(MULTIPLIER).wrapping_add(self.increment);
        let (high, low) = ((self.state >> 64) as u64, self.state as u64);
        (high ^ low).rotate_right((high >> 58) as u32)
    }
}

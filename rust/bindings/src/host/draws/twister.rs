//! The Mersenne Twister of Matsumoto and Nishimura, on the state inside a `random.Random`.
//!
//! CPython has no C interface to that state. The place where it lies is found by looking for what
//! `getstate` gives, and each method is then checked like any other.

use std::ffi::{c_int, c_void};

use super::source::Bits;

pub const WORDS: usize = 624;
/// The distance to the word that the recurrence mixes in.
const MIDDLE: usize = 397;

#[repr(C)]
pub struct Twister {
    /// The position of the next word.
    pub next: c_int,
    pub words: [u32; WORDS],
}

impl Twister {
    /// The stream of the twister at `state`.
    pub fn bits(state: *mut Self) -> Bits {
        Bits { state: state.cast(), next_u64, next_u32, next_f64, next_raw: next_u64 }
    }

    #[inline(never)]
    fn refill(&mut self) {
        let words = &mut self.words;
        let mut twist = |at: usize, after: usize, middle: usize| {
            let joined = words[at] & 1 << 31 | words[after] & u32::MAX >> 1;
            words[at] = words[middle] ^ joined >> 1 ^ (joined & 1).wrapping_neg() & 0x9908_b0df;
        };
        // With no remainder in them, these loops vectorise.
        (0..WORDS - MIDDLE).for_each(|at| twist(at, at + 1, at + MIDDLE));
        (WORDS - MIDDLE..WORDS - 1).for_each(|at| twist(at, at + 1, at + MIDDLE - WORDS));
        twist(WORDS - 1, 0, MIDDLE - 1);
        self.next = 0;
    }

    #[inline]
    fn take(&mut self) -> u32 {
        if self.next as usize >= WORDS {
            self.refill();
        }
        let mut word = self.words[self.next as usize];
        self.next += 1;
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c_5680;
        word ^= word << 15 & 0xefc6_0000;
        word ^ word >> 18
    }
}

unsafe extern "C" fn next_u32(state: *mut c_void) -> u32 {
    // SAFETY: `bits` has paired this function with a twister, which no other thread is using.
    unsafe { &mut *state.cast::<Twister>() }.take()
}

unsafe extern "C" fn next_u64(state: *mut c_void) -> u64 {
    // SAFETY: as above.
    unsafe { u64::from(next_u32(state)) | u64::from(next_u32(state)) << 32 }
}

/// 27 bits of one word, and then 26 of the next.
unsafe extern "C" fn next_f64(state: *mut c_void) -> f64 {
    // SAFETY: as above.
    let twister = unsafe { &mut *state.cast::<Twister>() };
    let bits = i64::from(twister.take() >> 5) << 26 | i64::from(twister.take() >> 6);
    bits as f64 / (1_u64 << 53) as f64
}

//! The usual case of a `Generator`'s normal numbers, with no branch on the sign.
//!
//! NumPy's ziggurat splits one word into a layer, a sign and a distance. Nearly always the distance
//! is below the layer's limit, and the answer is its product with the layer's width. NumPy's own
//! function spends most of its time mispredicting the sign. So each limit and width is measured by
//! giving that function chosen words, and it is then called only for the other cases.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

use super::source::{Bits, Source};
use super::twister::Twister;

const LAYER_BITS: u32 = 8;
const DISTANCE_BITS: u32 = 52;

#[derive(Clone, Copy)]
struct Layer {
    limit: u64,
    width: f64,
}

static LAYERS: OnceLock<[Layer; 1 << LAYER_BITS]> = OnceLock::new();

/// A standard normal number.
///
/// # Safety
///
/// `exported` must be the address of NumPy's `random_standard_normal`, here and below.
#[inline]
pub unsafe fn normal(source: &Source, exported: u64) -> f64 {
    // SAFETY: by this function's contract.
    let layers = LAYERS.get_or_init(|| unsafe { measure(exported) });
    let word = source.word();
    let Layer { limit, width } = layers[word as usize % layers.len()];
    let distance = (word >> (LAYER_BITS + 1)) % (1 << DISTANCE_BITS);
    if distance >= limit {
        // SAFETY: as above.
        return unsafe { starting_with(word, &source.bits, exported) }.0;
    }
    f64::from_bits((distance as i64 as f64 * width).to_bits() | word >> LAYER_BITS << 63)
}

#[cold]
unsafe fn measure(exported: u64) -> [Layer; 1 << LAYER_BITS] {
    let words = std::array::from_fn(|at| (at as u32 + 1).wrapping_mul(0x9e37_79b9));
    let mut twister = Twister { next: 0, words };
    let rest = Twister::bits(&raw mut twister);
    std::array::from_fn(|layer| {
        // SAFETY: by the contract of `normal`, and the twister outlives its stream.
        let draw = |distance: u64| unsafe {
            starting_with(distance << (LAYER_BITS + 1) | layer as u64, &rest, exported)
        };
        let bits = (0..DISTANCE_BITS).rev().map(|bit| 1 << bit);
        // The limit is one more than the last distance that takes no second word.
        let limit =
            bits.fold(0, |limit, bit| if draw(limit + bit - 1).1 { limit } else { limit + bit });
        match limit {
            0 | 1 => Layer { limit: 0, width: 0.0 },
            _ => Layer { limit, width: draw(1).0 },
        }
    })
}

/// A stream with one word put back at its front.
struct Prefixed<'a> {
    first: Cell<Option<u64>>,
    rest: &'a Bits,
    has_gone_on: Cell<bool>,
}

/// NumPy's answer for the stream of `first` and then `rest`, and whether it took any of the rest.
#[inline(never)]
unsafe fn starting_with(first: u64, rest: &Bits, exported: u64) -> (f64, bool) {
    /// The function of the stream that passes the call on, unless it is answered by `$first`.
    macro_rules! passed_on {
        ($next:ident -> $ty:ty, $first:expr) => {{
            unsafe extern "C" fn next(state: *mut c_void) -> $ty {
                // SAFETY: it is paired with a `Prefixed` below, whose `rest` is a stream in use.
                unsafe {
                    let this = &*state.cast::<Prefixed<'_>>();
                    $first(this).unwrap_or_else(|| {
                        this.has_gone_on.set(true);
                        (this.rest.$next)(this.rest.state)
                    })
                }
            }
            next
        }};
    }
    let stream = Prefixed { first: Some(first).into(), rest, has_gone_on: false.into() };
    let bits = Bits {
        state: (&raw const stream).cast_mut().cast(),
        next_u64: passed_on!(next_u64 -> u64, |this: &Prefixed<'_>| this.first.take()),
        next_u32: passed_on!(next_u32 -> u32, |_| None),
        next_f64: passed_on!(next_f64 -> f64, |_| None),
        next_raw: passed_on!(next_raw -> u64, |_| None),
    };
    type Exported = unsafe extern "C" fn(&Bits) -> f64;
    // SAFETY: by the contract of `normal`. NumPy's `distributions.h` declares it so.
    let drawn = unsafe { std::mem::transmute::<usize, Exported>(exported as usize)(&bits) };
    (drawn, stream.has_gone_on.get())
}

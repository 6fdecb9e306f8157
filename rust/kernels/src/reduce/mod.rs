//! Reductions, which fold blocks into running states, and the scans and scatters by the same rules.
//!
//! What a fold gives depends on the blocks it is shown and on their order, and on nothing else.

mod arg;
mod fold;
mod masks;
mod rules;
mod scan;
mod scatter;

use self::arg::Candidate;
use self::rules::{All, Any, ComplexSum, Fold, Max, Min, Number, Product, Sum};
pub use self::scan::{SCANNED_ROWS, Scanner};
pub use self::scatter::Scatterer;
use crate::elem::with_type;
use crate::lanewise::{lanewise, one_by_one};
use crate::level::kernel;
use crate::ufunc::{comparing, reported, untouched};
use crate::{Elem, Kernel, Kernels, Loop};

/// The loops of one reduction over one element type.
#[derive(Clone, Copy, Debug)]
pub struct Reducer {
    /// The bytes of one running state: an element, or 16 for `argmin` and `argmax`.
    pub state_size: usize,
    /// The state to start from, in the first `state_size` bytes.
    pub identity: [u8; 16],
    /// Folds a block into states: `[states, input]`, and a position for `argmin` and `argmax`.
    ///
    /// The states' `col_stride` is 0 to fold along each row, or `state_size` to fold column by
    /// column. Their `row_stride` is free, and may be 0.
    pub accumulate: Loop,
    /// Combines two states elementwise: `[out, a, b]`.
    pub merge: Loop,
    /// Turns states into `i64` results, `[out, states]`, where the state is not itself the result.
    pub finish: Option<Kernel>,
    /// Whether no later element can change the state at this address, if that can ever be so.
    pub is_settled: Option<unsafe fn(*const u8) -> bool>,
    /// Whether elements must come in NumPy's order, all into one state. A float product in another
    /// order can overflow where NumPy's does not. Such a fold along rows takes an input of any
    /// strides.
    pub is_ordered: bool,
    /// For a sum of 64-bit integers, an `accumulate` that takes booleans and counts the true ones.
    pub count: Option<Kernel>,
}

impl Kernels {
    /// Our loops for the reduction by a NumPy ufunc, or for `"argmin"` or `"argmax"`.
    pub fn reducer(self, numpy_name: &str, elem: Elem) -> Option<Reducer> {
        macro_rules! plain {
            ($rule:ty, $flags:expr) => {
                plain!($rule, $flags, fold::accumulate::<S, $rule>, None)
            };
            ($rule:ty, $flags:expr, $accumulate:expr, $is_settled:expr) => {{
                #[inline(always)]
                fn merge(k: Kernels) -> Kernel {
                    lanewise!(k, |a: T, b: T| <$rule>::scalar(a, b))
                }
                Reducer {
                    state_size: elem.size(),
                    identity: bytes_of(<$rule>::IDENTITY),
                    accumulate: $flags(kernel!(self, |simd, block| {
                        $accumulate(simd, block, merge(Kernels::of(simd)))
                    })),
                    merge: $flags(merge(self)),
                    finish: None,
                    is_settled: $is_settled,
                    is_ordered: <$rule>::IN_ORDER,
                    count: None,
                }
            }};
        }
        macro_rules! arg {
            ($rule:ty) => {
                arg!($rule, arg::accumulate::<S, $rule>, T::IS_FLOAT.then_some(holds_nan::<T>))
            };
            ($rule:ty, $accumulate:expr, $is_settled:expr) => {
                Reducer {
                    state_size: size_of::<Candidate<T>>(),
                    identity: Candidate::identity::<$rule>(),
                    accumulate: comparing(
                        elem,
                        kernel!(self, |simd, block| $accumulate(simd, block)),
                    ),
                    merge: comparing(
                        elem,
                        one_by_one!(|a: Candidate<T>, b: Candidate<T>| a.or_better::<$rule>(b)),
                    ),
                    finish: Some(one_by_one!(|state: Candidate<T>| state.position)),
                    is_settled: $is_settled,
                    is_ordered: false,
                    count: None,
                }
            };
        }
        let picking = |run| comparing(elem, run);
        match (numpy_name, elem) {
            (_, Elem::Bool) => {
                type T = u8;
                macro_rules! truth {
                    ($rule:ty) => {
                        plain!(
                            $rule,
                            untouched,
                            masks::truth::<S, $rule>,
                            Some(has_flipped::<$rule>)
                        )
                    };
                }
                macro_rules! position {
                    ($rule:ty) => {
                        arg!($rule, masks::position::<S, $rule>, Some(holds_flipped::<$rule>))
                    };
                }
                match numpy_name {
                    "logical_or" | "maximum" => Some(truth!(Any)),
                    "logical_and" | "minimum" => Some(truth!(All)),
                    "argmax" => Some(position!(Any)),
                    "argmin" => Some(position!(All)),
                    _ => None,
                }
            }
            ("add", Elem::C64 | Elem::C128) => {
                with_type!(elem, T in [C64: f32, C128: f64] => Reducer {
                    state_size: elem.size(),
                    identity: bytes_of(ComplexSum::<T>::IDENTITY),
                    accumulate: reported(kernel!(self, |simd, block| {
                        fold::accumulate_complex::<S, T>(simd, block)
                    })),
                    merge: reported(one_by_one!(|a: [T; 2], b: [T; 2]| ComplexSum::scalar(a, b))),
                    finish: None,
                    is_settled: None,
                    is_ordered: false,
                    count: None,
                })
            }
            ("add", _) => with_type!(elem, T in floats => plain!(Sum<T>, reported)).or_else(|| {
                let sum = with_type!(elem.signless(), T in unsigned => plain!(Sum<T>, untouched))?;
                let count = kernel!(self, |simd, block| masks::count::<S>(simd, block));
                Some(Reducer { count: (elem.size() == 8).then_some(count), ..sum })
            }),
            ("multiply", _) => with_type!(elem, T in floats => plain!(Product<T>, reported))
                .or_else(
                    || with_type!(elem.signless(), T in unsigned => plain!(Product<T>, untouched)),
                ),
            ("maximum", _) => with_type!(elem, T in reals => plain!(Max<T>, picking)),
            ("minimum", _) => with_type!(elem, T in reals => plain!(Min<T>, picking)),
            ("argmax", _) => with_type!(elem, T in reals => arg!(Max<T>)),
            ("argmin", _) => with_type!(elem, T in reals => arg!(Min<T>)),
            _ => None,
        }
    }
}

/// Whether the boolean at `state` is no longer the rule's identity.
unsafe fn has_flipped<F: Fold<T = u8>>(state: *const u8) -> bool {
    // SAFETY: the caller has a state there.
    unsafe { state.read() != F::IDENTITY }
}

/// The same for the value of the candidate at `state`.
unsafe fn holds_flipped<F: Fold<T = u8>>(state: *const u8) -> bool {
    // SAFETY: the caller has a state there.
    unsafe { state.cast::<Candidate<u8>>().read_unaligned().value != F::IDENTITY }
}

/// Whether the candidate at `state` is a NaN, which beats every later element.
unsafe fn holds_nan<T: Number>(state: *const u8) -> bool {
    // SAFETY: the caller has a state there.
    unsafe { state.cast::<Candidate<T>>().read_unaligned().value.is_nan() }
}

/// The bytes of a number, followed by zeros.
fn bytes_of<T: Copy>(number: T) -> [u8; 16] {
    const { assert!(size_of::<T>() <= 16) };
    let mut bytes = [0; 16];
    // SAFETY: it fits, and a number has no padding.
    unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(number) };
    bytes
}

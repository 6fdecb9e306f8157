//! Elementwise loops, looked up by NumPy's names.

mod boolean;
mod complex;
mod division;
mod float;
mod integer;

use crate::elem::{with_size, with_type};
use crate::lanewise::{lanewise, one_by_one};
use crate::{Elem, FlagUse, Kernel, Kernels, Loop};

impl Kernels {
    /// Our loop for a NumPy ufunc with these types, one for each of its inputs, if we have one.
    ///
    /// `"where"`, `"clip"`, `"imag"` and SciPy's `"erf"` and `"expit"` count as ufuncs.
    /// Float arithmetic is not here: see [`Self::chain`].
    pub fn ufunc(self, numpy_name: &str, inputs: &[Elem], output: Elem) -> Option<Loop> {
        if numpy_name == "where" {
            return (inputs == [Elem::Bool, output, output]).then(|| select(self, output));
        }
        if numpy_name == "imag" {
            return imaginary_part(inputs, output).map(untouched);
        }
        let &elem = inputs.first()?;
        if inputs.iter().any(|&input| input != elem) {
            return None;
        }
        if elem == Elem::Bool {
            return (output == elem).then(|| boolean::lookup(self, numpy_name))?.map(untouched);
        }
        if output == Elem::Bool {
            return predicate(self, numpy_name, elem);
        }
        match elem {
            _ if output != elem => None,
            _ if numpy_name == "positive" => Some(self.cast(elem, elem)),
            Elem::F32 | Elem::F64 => float::lookup(self, numpy_name, elem),
            Elem::C64 | Elem::C128 => complex::lookup(self, numpy_name, elem),
            _ => integer::lookup(self, numpy_name, elem),
        }
    }
}

pub(crate) fn untouched(run: Kernel) -> Loop {
    Loop { run, flags: FlagUse::Untouched }
}

pub(crate) fn spurious(run: Kernel) -> Loop {
    Loop { run, flags: FlagUse::Spurious }
}

pub(crate) fn reported(run: Kernel) -> Loop {
    Loop { run, flags: FlagUse::Reported }
}

/// A loop that compares elements, which for floats signals at a NaN.
pub(crate) fn comparing(elem: Elem, run: Kernel) -> Loop {
    if matches!(elem, Elem::F32 | Elem::F64) { spurious(run) } else { untouched(run) }
}

fn select(k: Kernels, elem: Elem) -> Loop {
    if elem == Elem::C128 {
        // LLVM would make a branch of a choice between pairs.
        return untouched(lanewise!(k, |mask: u8, a: [u64; 2], b: [u64; 2]| {
            let ones = u64::from(mask != 0).wrapping_neg();
            [a[0] & ones | b[0] & !ones, a[1] & ones | b[1] & !ones]
        }));
    }
    untouched(with_size!(elem.size(), T in [1: u8, 2: u16, 4: u32, 8: u64] => {
        lanewise!(k, |mask: u8, a: T, b: T| if mask != 0 { a } else { b })
    }))
}

fn imaginary_part(inputs: &[Elem], output: Elem) -> Option<Kernel> {
    match (inputs, output) {
        ([Elem::C64], Elem::F32) => Some(one_by_one!(|z: [f32; 2]| z[1])),
        ([Elem::C128], Elem::F64) => Some(one_by_one!(|z: [f64; 2]| z[1])),
        _ => None,
    }
}

/// The ufuncs from numbers to booleans.
fn predicate(k: Kernels, name: &str, elem: Elem) -> Option<Loop> {
    let run = match name {
        "equal" => with_type!(elem, T in reals => lanewise!(k, |a: T, b: T| a == b)),
        "not_equal" => with_type!(elem, T in reals => lanewise!(k, |a: T, b: T| a != b)),
        "less" => with_type!(elem, T in reals => lanewise!(k, |a: T, b: T| a < b)),
        "less_equal" => with_type!(elem, T in reals => lanewise!(k, |a: T, b: T| a <= b)),
        "greater" => with_type!(elem, T in reals => lanewise!(k, |a: T, b: T| a > b)),
        "greater_equal" => with_type!(elem, T in reals => lanewise!(k, |a: T, b: T| a >= b)),
        "isnan" => with_type!(elem, T in floats => lanewise!(k, |x: T| x.is_nan())),
        "isinf" => with_type!(elem, T in floats => lanewise!(k, |x: T| x.abs() == T::INFINITY)),
        "isfinite" => with_type!(elem, T in floats => lanewise!(k, |x: T| x.is_finite())),
        _ => None,
    };
    run.or_else(|| integer::classify(name, elem)).map(|run| comparing(elem, run))
}

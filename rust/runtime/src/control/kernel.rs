//! Ufuncs and casts on single scalars, by the loops that arrays use.

use anyshape_graph::Op;
use anyshape_kernels::fp::{self, Flags};
use anyshape_kernels::{FlagUse, Loop, Operand};
use anyshape_native::{Cell, Function};
use anyshape_types::DType;
use smallvec::SmallVec;

use super::piece::Toolkit;
use super::step::{parts, take};
use crate::routine::{self, Routine};

/// A scalar as it lies in memory.
pub type Element = [u64; 2];

/// The type in memory of a scalar, or of each part of a complex one.
pub fn cell(dtype: DType) -> Cell {
    match dtype {
        DType::Int8 => Cell::I8,
        DType::Int16 => Cell::I16,
        DType::Int32 => Cell::I32,
        DType::Int64 | DType::UInt64 => Cell::I64,
        DType::Bool | DType::UInt8 => Cell::U8,
        DType::UInt16 | DType::Float16 | DType::BFloat16 => Cell::U16,
        DType::UInt32 => Cell::U32,
        DType::Float32 | DType::Complex64 => Cell::F32,
        DType::Float64 | DType::Complex128 => Cell::F64,
    }
}

/// Takes a scalar from the front of `words`. Both of our architectures are little-endian.
#[inline]
pub fn pack(dtype: DType, words: &mut &[u64]) -> Element {
    match *take(words, parts(dtype)) {
        [real, imaginary] if dtype == DType::Complex64 => [real | imaginary << 32, 0],
        [real, imaginary] => [real, imaginary],
        ref one => [one[0], 0],
    }
}

/// The words of a scalar, of which a real one has only the first.
#[inline]
pub fn unpack(dtype: DType, [low, high]: Element) -> [u64; 2] {
    match dtype {
        DType::Bool => [(low as u8 != 0).into(), 0],
        DType::Complex64 => [Cell::F32.extend(low), low >> 32],
        _ => [cell(dtype).extend(low), high],
    }
}

#[derive(Clone)]
pub struct ScalarKernel {
    routine: Routine,
    inputs: SmallVec<[DType; 3]>,
    pub output: DType,
    /// Whether a step looks at its result, and not at the flags, to tell if it may have raised one.
    judges_by_result: bool,
    /// What a loop that takes one turn at a time may call in its place.
    pub function: Option<Function>,
}

macro_rules! from_libm {
    ($($name:literal => $method:ident,)+) => {
        [$(($name, {
            extern "C" fn function(x: f64, _: f64) -> f64 {
                x.$method()
            }
            Some(Function(function))
        }),)+ ("float_power", None)]
    };
}

/// The ufuncs that leave a float that is not finite whenever they raise a flag, apart from underflow.
/// Most have a function in the C library that is within 2 ULP too, and is quicker for one number.
const SHOW_THEIR_FLAGS: [(&str, Option<Function>); 12] = from_libm! {
    "exp" => exp,
    "exp2" => exp2,
    "expm1" => exp_m1,
    "log" => ln,
    "log2" => log2,
    "log10" => log10,
    "log1p" => ln_1p,
    "sin" => sin,
    "cos" => cos,
    "tan" => tan,
    "tanh" => tanh,
};

impl ScalarKernel {
    /// The kernel of a map or a cast, for `dtypes` of which the output's is last.
    pub fn new(op: &Op, dtypes: &[DType], toolkit: &Toolkit) -> Option<Self> {
        let (&output, inputs) = dtypes.split_last()?;
        let routine = routine::find(op, dtypes, toolkit.kernels, toolkit)?;
        let computes =
            matches!(routine, Routine::Kernel(_) | Routine::Link(..) | Routine::Borrowed(_));
        computes.then(|| Self {
            routine,
            inputs: inputs.into(),
            output,
            judges_by_result: false,
            function: None,
        })
    }

    /// The same kernel of `op`, for where no underflow is watched. To read the flags takes longer than
    /// `exp` does.
    pub fn heedless_of_underflow(self, op: &Op) -> Self {
        let is_it =
            |name: &str| matches!(op, Op::Map(f) if (f.module(), f.name()) == ("numpy", name));
        let found =
            SHOW_THEIR_FLAGS.iter().find(|entry| is_it(entry.0) && self.output == DType::Float64);
        Self {
            judges_by_result: found.is_some(),
            function: found.and_then(|entry| entry.1),
            ..self
        }
    }

    /// Whether it can raise a flag that NumPy reports.
    pub fn may_warn(&self) -> bool {
        !matches!(self.routine, Routine::Kernel(Loop { flags, .. }) if flags != FlagUse::Reported)
    }

    /// Takes [`Step::Kernel`](super::step::Step::Kernel).
    pub fn step(&self, words: &mut [u64]) {
        if self.judges_by_result {
            let [result, _] = self.compute(&mut &*words);
            // A function of one quiet NaN raises nothing.
            let quiet = f64::INFINITY.to_bits() | 1 << 51;
            let is_passed_on = self.inputs[..] == [DType::Float64] && words[0] & quiet == quiet;
            let may_raise = !f64::from_bits(result).is_finite() && !is_passed_on;
            return words[..2].copy_from_slice(&[result, may_raise.into()]);
        }
        let ((result, flags), count) = (self.run(&mut &*words), parts(self.output));
        words[..count].copy_from_slice(&result[..count]);
        words[count] = (!flags.is_empty()).into();
    }

    /// Runs on so many floats side by side, with a word for each further operand, and gives the
    /// flags. Only our own kernels are known to give the same bits as they do one at a time.
    ///
    /// # Safety
    ///
    /// If both dtypes are `float32` or `float64`, the input and the output must hold that many.
    pub unsafe fn map(
        &self,
        lanes: usize,
        (input, others): (*const u8, &[u64]),
        output: *mut u8,
    ) -> Option<Flags> {
        let Routine::Kernel(kernel) = self.routine else { return None };
        let is_float = matches!(self.output, DType::Float32 | DType::Float64);
        if !is_float || self.inputs.iter().any(|&dtype| dtype != self.output) {
            return None;
        }
        let operand = |ptr: *const u8, stride: usize| Operand {
            ptr: ptr.cast_mut(),
            row_stride: 0,
            col_stride: stride as isize,
        };
        let dense = [output.cast_const(), input].map(|ptr| operand(ptr, self.output.itemsize()));
        let others = others.iter().map(|word| operand(std::ptr::from_ref(word).cast(), 0));
        let operands: SmallVec<[_; 4]> = dense.into_iter().chain(others).collect();
        fp::take();
        // SAFETY: by this function's contract.
        unsafe { (kernel.run)(1, lanes, &operands) };
        Some(if self.may_warn() { fp::take() & !Flags::UNDERFLOW } else { Flags::NONE })
    }

    /// The result and the flags, for operands that are taken from the front of `words`.
    pub fn run(&self, words: &mut &[u64]) -> ([u64; 2], Flags) {
        if !self.may_warn() {
            return (self.compute(words), Flags::NONE);
        }
        fp::take();
        (self.compute(words), fp::take())
    }

    /// The result alone. It leaves its flags among the thread's.
    #[inline]
    pub fn compute(&self, words: &mut &[u64]) -> [u64; 2] {
        let (count, mut elements) = (self.inputs.len(), [Element::default(); 4]);
        for (element, &dtype) in elements[1..].iter_mut().zip(&self.inputs) {
            *element = pack(dtype, words);
        }
        let (first, itemsize) = (elements.as_mut_ptr(), self.output.itemsize() as isize);
        let operands: [_; 4] = std::array::from_fn(|at| Operand {
            ptr: first.wrapping_add(at).cast(),
            row_stride: 0,
            col_stride: if at == 0 { itemsize } else { 0 },
        });
        let operands = &operands[..=count];
        // SAFETY: each operand is one element of the loop's dtype, and the output is apart.
        unsafe {
            match self.routine {
                Routine::Kernel(kernel) => (kernel.run)(1, 1, operands),
                Routine::Link(link, chain) => chain(1, 1, operands, &[link]),
                Routine::Borrowed(borrowed) => {
                    // NumPy puts the output last.
                    let operands: [_; 4] =
                        std::array::from_fn(|at| *operands.get(at + 1).unwrap_or(&operands[0]));
                    borrowed.call(&operands.map(|x| x.ptr), &[1], &operands.map(|x| x.col_stride));
                }
                _ => unreachable!("`new` takes no other routine"),
            }
        }
        unpack(self.output, elements[0])
    }
}

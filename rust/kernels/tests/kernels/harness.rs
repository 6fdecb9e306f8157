//! Blocks with guarded margins, and a check of an elementwise loop in every layout.

use std::fmt::Debug;

use anyshape_kernels::fp::{self, Flags};
use anyshape_kernels::{Elem, FlagUse, Kernels, Loop, Operand};

/// Shapes around every group size and span boundary.
pub fn shapes() -> std::vec::IntoIter<(usize, usize)> {
    let rows = (1..=19).chain([31, 32, 33, 47, 49, 64, 65, 97, 100, 193, 300]).map(|n| (1, n));
    rows.chain([(2, 1), (7, 3), (10, 10), (3, 20), (5, 41), (17, 70)])
        .collect::<Vec<_>>()
        .into_iter()
}

/// A seeded stream of random bits (xorshift64*).
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 ^= self.0 >> 12;
        self.0 ^= self.0 << 25;
        self.0 ^= self.0 >> 27;
        self.0.wrapping_mul(0x2545_f491_4f6c_dd1d)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() >> 20) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1_u64 << 53) as f64)
    }
}

/// An element type under test.
pub trait Sample: Copy + Debug + PartialEq {
    const ELEM: Elem;
    /// A value that is often an awkward one.
    fn sample(random: &mut Random) -> Self;
    /// Equality that tells the zeros apart, but not one NaN from another.
    fn same(self, other: Self) -> bool {
        self == other
    }
}

/// A NumPy boolean, which may be any byte.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct Bool(pub u8);

impl Bool {
    pub fn of(truth: bool) -> Self {
        Self(truth.into())
    }

    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl Sample for Bool {
    const ELEM: Elem = Elem::Bool;
    fn sample(random: &mut Random) -> Self {
        Self(random.pick(&[0, 0, 0, 1, 2, 255]))
    }
}

macro_rules! samples {
    (integers: $($t:ident $elem:ident),+) => {$(
        impl Sample for $t {
            const ELEM: Elem = Elem::$elem;
            fn sample(random: &mut Random) -> Self {
                let (any, small) = (random.bits() as Self, (random.below(80) as i64 - 9) as Self);
                let shorter = any >> random.below(Self::BITS as usize);
                random.pick(&[any, shorter, small, small, 0, 2, !0, Self::MIN, Self::MAX])
            }
        }
    )+};
    (floats: $($t:ident $elem:ident),+) => {$(
        impl Sample for $t {
            const ELEM: Elem = Elem::$elem;
            fn sample(random: &mut Random) -> Self {
                let odd = [0.0, 0.5, 1.0, 2.5, Self::MAX, Self::MIN_POSITIVE, Self::INFINITY, Self::NAN];
                let magnitude = match random.below(8) {
                    0 => random.pick(&odd),
                    1 => random.between(-70.0, 70.0).exp2() as Self,
                    _ => random.between(0.0, 9.0) as Self,
                };
                random.pick(&[magnitude, -magnitude])
            }
            fn same(self, other: Self) -> bool {
                self.to_bits() == other.to_bits() || self.is_nan() && other.is_nan()
            }
        }
    )+};
}
samples!(integers: i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64);
samples!(floats: f32 F32, f64 F64);

impl<T: Sample> Sample for [T; 2] {
    const ELEM: Elem = if size_of::<T>() == 4 { Elem::C64 } else { Elem::C128 };
    fn sample(random: &mut Random) -> Self {
        [T::sample(random), T::sample(random)]
    }
    fn same(self, other: Self) -> bool {
        self[0].same(other[0]) && self[1].same(other[1])
    }
}

/// A block at given strides, counted in elements, with random values around and between.
#[derive(Clone)]
pub struct Grid<T> {
    pub data: Vec<T>,
    origin: isize,
    pub strides: (isize, isize),
}

impl<T: Sample> Grid<T> {
    const MARGIN: isize = 67;

    #[inline(never)]
    pub fn new(random: &mut Random, shape: (usize, usize), strides: (isize, isize)) -> Self {
        let reach = [strides.0 * (shape.0 as isize - 1), strides.1 * (shape.1 as isize - 1)];
        let origin = Self::MARGIN - reach[0].min(0) - reach[1].min(0);
        let len = 2 * Self::MARGIN + reach[0].abs() + reach[1].abs();
        Self { data: (0..len).map(|_| T::sample(random)).collect(), origin, strides }
    }

    /// A layout that the kernel contract allows for an output.
    pub fn output(random: &mut Random, shape: (usize, usize)) -> Self {
        let cols = shape.1 as isize;
        let row_stride = random.pick(&[cols, cols, cols + 3, -cols]);
        Self::new(random, shape, (row_stride, 1))
    }

    /// A layout that the kernel contract allows for an input.
    pub fn input(random: &mut Random, shape: (usize, usize)) -> Self {
        if random.below(2) == 0 {
            return Self::output(random, shape);
        }
        let strides = random.pick(&[(0, 0), (0, 0), (1, 0), (0, 1)]);
        Self::new(random, shape, strides)
    }

    fn index(&self, row: usize, col: usize) -> usize {
        (self.origin + self.strides.0 * row as isize + self.strides.1 * col as isize) as usize
    }

    pub fn get(&self, row: usize, col: usize) -> T {
        self.data[self.index(row, col)]
    }

    pub fn set(&mut self, row: usize, col: usize, value: T) {
        let index = self.index(row, col);
        self.data[index] = value;
    }

    pub fn operand(&mut self) -> Operand {
        let size = size_of::<T>() as isize;
        Operand {
            ptr: self.data.as_mut_ptr().wrapping_offset(self.origin).cast(),
            row_stride: self.strides.0 * size,
            col_stride: self.strides.1 * size,
        }
    }

    /// Checks the block and all that surrounds it.
    #[track_caller]
    pub fn assert_same(&self, expected: &Self, context: &dyn Debug) {
        for (index, (got, want)) in self.data.iter().zip(&expected.data).enumerate() {
            let index = index as isize - self.origin;
            assert!(got.same(*want), "{context:?}: got {got:?}, want {want:?} at {index}");
        }
    }
}

pub fn cells((rows, cols): (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |row| (0..cols).map(move |col| (row, col)))
}

/// Runs a loop, and returns the flags that its caller would report.
pub fn run(found: Loop, (rows, cols): (usize, usize), operands: &[Operand]) -> Flags {
    fp::take();
    // SAFETY: the tests make their operands from grids of this shape and of the loop's types.
    unsafe { (found.run)(rows, cols, operands) };
    let flags = fp::take_own();
    assert!(found.flags != FlagUse::Untouched || flags.is_empty(), "touched {flags:?}");
    if found.flags == FlagUse::Reported { flags } else { Flags::NONE }
}

/// The flags that the hardware raises for `f(x)`.
pub fn with_flags<X, Y>(x: X, f: impl Fn(X) -> Y) -> (Y, Flags) {
    fp::take();
    let y = std::hint::black_box(f(std::hint::black_box(x)));
    (y, fp::take())
}

/// Runs a loop over contiguous inputs, and returns its results and flags.
pub fn run_row<I: Copy, O: Sample>(found: Loop, inputs: &[&[I]]) -> (Vec<O>, Flags) {
    fn row<T>(ptr: *const T) -> Operand {
        Operand { ptr: ptr.cast_mut().cast(), row_stride: 0, col_stride: size_of::<T>() as isize }
    }
    let mut out = vec![O::sample(&mut Random(1)); inputs[0].len()];
    let mut operands = vec![row(out.as_mut_ptr())];
    operands.extend(inputs.iter().map(|input| row(input.as_ptr())));
    let flags = run(found, (1, out.len()), &operands);
    (out, flags)
}

/// Checks a loop of `N` inputs against `expected`, in random layouts and in place.
#[track_caller]
pub fn check<const N: usize, I: Sample, O: Sample>(
    what: &str,
    lookup: &dyn Fn(Kernels) -> Loop,
    expected: &dyn Fn([I; N]) -> (O, Flags),
) {
    let mut random = Random(7);
    for (kernels, shape) in
        Kernels::available().into_iter().flat_map(|k| shapes().map(move |s| (k, s)))
    {
        for in_place in [false, false, I::ELEM == O::ELEM] {
            let mut out = Grid::<O>::output(&mut random, shape);
            let mut inputs = [(); N].map(|()| Grid::<I>::input(&mut random, shape));
            let mut operands = vec![out.operand()];
            operands.extend(inputs.iter_mut().map(Grid::operand));
            if in_place {
                let shared = random.below(N);
                inputs[shared] = Grid::new(&mut random, shape, out.strides);
                let values = inputs[shared].data.as_ptr().cast();
                // SAFETY: `I` is `O`, and equal strides give equal lengths.
                unsafe { out.data.as_mut_ptr().copy_from(values, out.data.len()) };
                operands[1 + shared] = operands[0];
            }
            let (mut want, mut want_flags) = (out.clone(), Flags::NONE);
            for (row, col) in cells(shape) {
                let (value, flags) = expected(inputs.each_ref().map(|input| input.get(row, col)));
                want.set(row, col, value);
                want_flags |= flags;
            }
            let flags = run(lookup(kernels), shape, &operands);
            let context = (what, I::ELEM, O::ELEM, kernels.name(), shape, in_place);
            out.assert_same(&want, &context);
            assert_eq!(flags, want_flags, "{context:?}");
        }
    }
}

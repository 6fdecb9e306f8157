//! Sums and products so small that a call of a kernel or of BLAS would take longer than they do.

use std::ops::{Add, Mul};

use anyshape_graph::{Op, Reduction};
use anyshape_kernels::Operand;
use anyshape_types::DType;
use fearless_simd::{Level, dispatch};

/// The most terms that are added up one after another, and the most in all of a matrix product.
pub const MOST_IN_ORDER: usize = 16;
const MOST_PRODUCTS_IN_ORDER: usize = 128;
/// How many partial sums a longer dot product keeps.
const PARTIAL_SUMS: usize = 16;

trait Float: Copy + Default + Add<Output = Self> + Mul<Output = Self> {}
impl Float for f32 {}
impl Float for f64 {}

/// A sum or a matrix product of `float32` or `float64`.
#[derive(Clone, Copy)]
pub struct Summing {
    is_product: bool,
    is_wide: bool,
}

impl Summing {
    pub fn of(op: &Op, dtype: DType) -> Option<Self> {
        let suits = matches!(op, Op::Reduce(Reduction::Sum, _) | Op::Matmul)
            && matches!(dtype, DType::Float32 | DType::Float64);
        suits.then(|| Self { is_product: *op == Op::Matmul, is_wide: dtype == DType::Float64 })
    }

    /// Whether it adds its terms to 0 in order at these `sizes`, as it does when it is unrolled.
    #[inline]
    pub fn is_in_order(self, sizes: &[usize]) -> bool {
        let most = if self.is_product { MOST_PRODUCTS_IN_ORDER } else { MOST_IN_ORDER };
        sizes.iter().all(|&size| size <= MOST_IN_ORDER) && sizes.iter().product::<usize>() <= most
    }

    /// Does the work if it is in order, or a dot product of dense vectors. Says whether it has.
    ///
    /// # Safety
    ///
    /// The operands, the output first, must have the dtype and these rows, columns and depth.
    #[inline]
    pub unsafe fn run(self, sizes: [usize; 3], operands: &[Operand]) -> bool {
        // SAFETY: by this function's contract.
        unsafe {
            match self.is_wide {
                true => self.run_as::<f64>(sizes, operands),
                false => self.run_as::<f32>(sizes, operands),
            }
        }
    }

    #[inline]
    unsafe fn run_as<T: Float>(self, sizes: [usize; 3], operands: &[Operand]) -> bool {
        let ([rows, cols, depth], zero) = (sizes, T::default());
        let (output, a, b) = (operands[0], operands[1], operands[operands.len() - 1]);
        let at = |x: Operand, row: usize, col: usize| {
            let offset = row as isize * x.row_stride + col as isize * x.col_stride;
            x.ptr.wrapping_offset(offset).cast::<T>()
        };
        let positions = (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col)));
        let is_dense = [a.col_stride, b.row_stride] == [size_of::<T>() as isize; 2];
        // SAFETY: by the contract of `run`.
        unsafe {
            let read = |x: Operand, row: usize, col: usize| at(x, row, col).read_unaligned();
            match (self.is_product, self.is_in_order(&sizes[..2 + usize::from(self.is_product)])) {
                (true, true) => positions.for_each(|(row, col)| {
                    let product = |k: usize| read(a, row, k) * read(b, k, col);
                    at(output, row, col).write((0..depth).fold(zero, |sum, k| sum + product(k)));
                }),
                (false, true) => {
                    let sum = positions.fold(zero, |sum, (row, col)| sum + read(a, row, col));
                    at(output, 0, 0).write(sum);
                }
                (true, false) if (rows, cols) == (1, 1) && is_dense => {
                    let (a, b) = (a.ptr.cast(), b.ptr.cast());
                    at(output, 0, 0).write(dispatch!(Level::new(), _ => dot::<T>(a, b, depth)));
                }
                _ => return false,
            }
        }
        true
    }
}

/// # Safety
///
/// Both must have `len` elements, and that must be at least [`PARTIAL_SUMS`].
#[inline(always)]
unsafe fn dot<T: Float>(a: *const T, b: *const T, len: usize) -> T {
    let mut sums = [T::default(); PARTIAL_SUMS];
    // SAFETY: by this function's contract.
    let group = |start: usize| unsafe {
        [a, b].map(|x| x.add(start).cast::<[T; PARTIAL_SUMS]>().read_unaligned())
    };
    for start in (0..len / PARTIAL_SUMS).map(|group| group * PARTIAL_SUMS) {
        let [x, y] = group(start);
        (0..PARTIAL_SUMS).for_each(|lane| sums[lane] = sums[lane] + x[lane] * y[lane]);
        // The compiler is to vectorise within a group, and not across them.
        std::hint::black_box(());
    }
    // The last group overlaps the one before, so that the rest needs no loop.
    let ([x, y], counted) = (group(len - PARTIAL_SUMS), PARTIAL_SUMS - len % PARTIAL_SUMS);
    for lane in 0..PARTIAL_SUMS {
        let term = x[lane] * y[lane];
        sums[lane] = sums[lane] + if lane < counted { T::default() } else { term };
    }
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| sums[lane] = sums[lane] + sums[lane + half]);
    }
    sums[0]
}

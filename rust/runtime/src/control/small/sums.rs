//! Sums and products so small that a call of a kernel or of BLAS would take longer than they do.

use std::ops::{Add, Mul};

use anyshape_graph::{Node, Op, Reduction};
use anyshape_kernels::Operand;
use anyshape_native::Shortcut;
use anyshape_types::DType;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x8};

/// The most terms that are added up one after another, and the most in all of a matrix product.
pub const MOST_IN_ORDER: usize = 16;
const MOST_PRODUCTS_IN_ORDER: usize = 128;

trait Float: Copy + Default + Add<Output = Self> + Mul<Output = Self> + Into<f64> {
    fn dense_dot(a: &[Self], b: &[Self]) -> Self;
}

macro_rules! float {
    ($float:ty, $vector:ident, $lanes:literal) => {
        impl Float for $float {
            fn dense_dot(a: &[Self], b: &[Self]) -> Self {
                /// A window on these, from a number of elements on, has ones in that many last lanes.
                static PLACES: [[$float; $lanes]; 2] = [[0.0; $lanes], [1.0; $lanes]];
                let places = PLACES.as_flattened();
                dispatch!(Level::new(), simd => dense_dot::<_, $vector<_>>(simd, a, b, places))
            }
        }
    };
}
float!(f32, f32x16, 16);
float!(f64, f64x8, 8);

/// A sum or a matrix product of `float32` or `float64`.
#[derive(Clone, Copy)]
pub struct Summing {
    is_product: bool,
    is_wide: bool,
}

impl Summing {
    pub fn of(node: &Node) -> Option<Self> {
        let (op, dtype) = (&node.op, node.dtype());
        let is_total = matches!(op, Op::Reduce(Reduction::Sum, _)) && node.dims().is_empty();
        let suits =
            (is_total || *op == Op::Matmul) && matches!(dtype, DType::Float32 | DType::Float64);
        suits.then(|| Self { is_product: *op == Op::Matmul, is_wide: dtype == DType::Float64 })
    }

    /// Whether it adds its terms to 0 in order at these `sizes`, as it does when it is unrolled.
    #[inline]
    pub fn is_in_order(self, sizes: &[usize]) -> bool {
        let most = if self.is_product { MOST_PRODUCTS_IN_ORDER } else { MOST_IN_ORDER };
        sizes.iter().all(|&size| size <= MOST_IN_ORDER) && sizes.iter().product::<usize>() <= most
    }

    /// The function of two addresses, both strides and a length that gives a dot product.
    pub fn dot(self) -> Shortcut {
        Shortcut(if self.is_wide { dot_of_words::<f64> } else { dot_of_words::<f32> })
    }

    /// Does the work if it is in order, or a dot product. Says whether it has.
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
                (true, false) if (rows, cols) == (1, 1) => {
                    let (vectors, strides) =
                        ([a.ptr, b.ptr].map(<*mut u8>::cast_const), [a.col_stride, b.row_stride]);
                    at(output, 0, 0).write(dot::<T>(vectors, strides, depth));
                }
                _ => return false,
            }
        }
        true
    }
}

/// The dot product of two vectors of `len` elements, which have these `strides`.
///
/// # Safety
///
/// They must be valid for that.
#[inline]
unsafe fn dot<T: Float>(vectors: [*const u8; 2], strides: [isize; 2], len: usize) -> T {
    let term = |k: usize| {
        let at =
            |side: usize| vectors[side].wrapping_offset(k as isize * strides[side]).cast::<T>();
        // SAFETY: by this function's contract.
        unsafe { at(0).read_unaligned() * at(1).read_unaligned() }
    };
    let is_dense = |side: usize| {
        strides[side] == size_of::<T>() as isize && vectors[side].cast::<T>().is_aligned()
    };
    if len <= MOST_IN_ORDER {
        (0..len).fold(T::default(), |sum, k| sum + term(k))
    } else if is_dense(0) && is_dense(1) {
        // SAFETY: as above.
        let [a, b] =
            vectors.map(|start| unsafe { std::slice::from_raw_parts(start.cast::<T>(), len) });
        T::dense_dot(a, b)
    } else {
        let mut sums = [T::default(); 4];
        for first in (0..len / 4).map(|group| 4 * group) {
            sums = std::array::from_fn(|lane| sums[lane] + term(first + lane));
        }
        (len / 4 * 4..len).fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, k| sum + term(k))
    }
}

/// The same for machine code. The strides are the halves of a word, and the result is an `f64`.
unsafe extern "C" fn dot_of_words<T: Float>(a: u64, b: u64, strides: u64, len: u64) -> u64 {
    let vectors = [a, b].map(|address| std::ptr::with_exposed_provenance(address as usize));
    let strides = [strides as i32 as isize, (strides >> 32) as i32 as isize];
    // SAFETY: the lowering has checked the vectors.
    let sum: f64 = unsafe { dot::<T>(vectors, strides, len as usize) }.into();
    sum.to_bits()
}

/// Both slices have one length, of at least a vector's.
#[inline(always)]
fn dense_dot<S: Simd, V: SimdFloat<S>>(
    simd: S,
    a: &[V::Element],
    b: &[V::Element],
    places: &[V::Element],
) -> V::Element {
    let len = a.len().min(b.len());
    let zero = V::splat(simd, places[0]);
    let (mut even, mut odd, mut start) = (zero, zero, 0);
    while start + V::LEN <= len {
        let (x, y) = (
            V::from_slice(simd, &a[start..][..V::LEN]),
            V::from_slice(simd, &b[start..][..V::LEN]),
        );
        (even, odd, start) = (odd, even + x * y, start + V::LEN);
    }
    // The last vector overlaps the one before, so that the rest needs no loop.
    let (x, y) =
        (V::from_slice(simd, &a[len - V::LEN..len]), V::from_slice(simd, &b[len - V::LEN..len]));
    let is_new = V::from_slice(simd, &places[len - start..][..V::LEN]).simd_gt(zero);
    (even + odd + is_new.select(x * y, zero)).reduce_sum()
}

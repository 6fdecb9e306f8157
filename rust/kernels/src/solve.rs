//! Gaussian elimination of many small matrices at once, with one matrix in each lane.
//!
//! It pivots by rows, as LAPACK does. Whether a matrix that is nearly singular counts as singular
//! depends on rounding, so the kernel declines those, and all that are not finite.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use crate::Kernels;
use crate::level::compile;
use crate::vector::load;

/// The most rows of a matrix, and the most right-hand sides.
pub const LARGEST_SYSTEM: usize = 8;
/// The least determinant of a matrix that is scaled to a largest element of 1. Rounding leaves a
/// singular one far less. No test of single pivots will do, since a small one magnifies the error in
/// the next.
const SMALLEST_DETERMINANT: f64 = 1.0 / (1u64 << 30) as f64;

/// Where the `f64` elements of a stack of matrices lie.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    /// The address of the first.
    pub ptr: *mut u8,
    /// The bytes from one matrix, row and column to the next.
    pub strides: [isize; 3],
}

impl Stack {
    #[inline(always)]
    fn at(self, index: [usize; 3]) -> *mut f64 {
        let [matrix, row, col] = self.strides;
        let offset = matrix * index[0] as isize + row * index[1] as isize + col * index[2] as isize;
        self.ptr.wrapping_offset(offset).cast()
    }
}

/// The systems `matrices @ out == sides`.
#[derive(Clone, Copy, Debug)]
pub struct Systems {
    /// The rows and the columns of a matrix.
    pub size: usize,
    /// The columns of a side. With none, `out` gets the determinants, as matrices of one element.
    pub columns: usize,
    /// The matrices.
    pub matrices: Stack,
    /// The right-hand sides.
    pub sides: Stack,
    /// The solutions.
    pub out: Stack,
}

/// Solves the systems `first..end`, and clears `is_solved` if it declines one.
///
/// # Safety
///
/// Each stack has those matrices, at those sizes, which are at most [`LARGEST_SYSTEM`].
pub type SolveKernel = unsafe fn(systems: &Systems, first: usize, end: usize, is_solved: &mut bool);

impl Kernels {
    /// The kernel that solves stacks of `f64` systems.
    pub fn solver(self) -> SolveKernel {
        type Flag<'a> = &'a mut bool;
        compile!(self, |simd, systems: &Systems, first: usize, end: usize, is_solved: Flag<'_>| {
            for first in (first..end).step_by(S::f64s::LEN) {
                let lanes = (first, S::f64s::LEN.min(end - first));
                // Sizes that are constants let the loops unroll.
                *is_solved &= match (systems.size, systems.columns) {
                    (2, 1) => solve(simd, systems, lanes, (2, 1)),
                    (3, 1) => solve(simd, systems, lanes, (3, 1)),
                    sizes => solve(simd, systems, lanes, sizes),
                };
            }
        })
    }
}

/// Solves `count` systems from `first` on, and says whether each solution can be trusted.
#[inline(always)]
unsafe fn solve<S: Simd>(
    simd: S,
    Systems { matrices, sides, out, .. }: &Systems,
    (first, count): (usize, usize),
    (size, columns): (usize, usize),
) -> bool {
    let width = size + columns;
    let mut storage = MaybeUninit::<[S::f64s; 2 * LARGEST_SYSTEM * LARGEST_SYSTEM]>::uninit();
    let rows = storage.as_mut_ptr().cast::<S::f64s>();
    let splat = |value: f64| S::f64s::splat(simd, value);
    // SAFETY: the augmented matrix fits the storage, and each element is written before it is read.
    unsafe {
        macro_rules! at {
            ($row:expr, $col:expr) => {
                *rows.add($row * width + $col)
            };
        }
        let mut largest = splat(0.0);
        for row in 0..size {
            for col in 0..width {
                let (stack, from) = if col < size { (matrices, col) } else { (sides, col - size) };
                let mut lanes = [0.0; 8];
                for (lane, value) in lanes[..S::f64s::LEN].iter_mut().enumerate() {
                    *value = stack.at([first + lane.min(count - 1), row, from]).read_unaligned();
                }
                rows.add(row * width + col).write(load(simd, lanes.as_ptr().cast()));
                if col < size {
                    largest = largest.max(at!(row, col).abs());
                }
            }
        }

        let (mut determinant, mut scaled, scale) = (splat(1.0), splat(1.0), splat(1.0) / largest);
        for step in 0..size {
            for row in step + 1..size {
                let is_better = at!(row, step).abs().simd_gt(at!(step, step).abs());
                determinant = is_better.select(-determinant, determinant);
                for col in step..width {
                    let (upper, lower) = (at!(step, col), at!(row, col));
                    at!(step, col) = is_better.select(lower, upper);
                    at!(row, col) = is_better.select(upper, lower);
                }
            }
            let pivot = at!(step, step);
            scaled *= pivot * scale;
            determinant *= pivot;
            at!(step, step) = splat(1.0) / pivot;
            for row in step + 1..size {
                let factor = -(at!(row, step) * at!(step, step));
                for col in step + 1..width {
                    at!(row, col) = factor.mul_add(at!(step, col), at!(row, col));
                }
            }
        }

        let mut is_regular = scaled.abs().simd_gt(splat(SMALLEST_DETERMINANT));
        is_regular &= scaled.abs().simd_le(splat(f64::MAX));
        macro_rules! give {
            ($value:expr, $row:expr, $col:expr) => {
                let value = $value;
                is_regular &= value.abs().simd_le(splat(f64::MAX));
                for lane in 0..count {
                    out.at([first + lane, $row, $col]).write_unaligned(value[lane]);
                }
            };
        }
        if columns == 0 {
            is_regular &= determinant.abs().simd_ge(splat(f64::MIN_POSITIVE));
            give!(determinant, 0, 0);
        }
        for col in size..width {
            for row in (0..size).rev() {
                let mut rest = at!(row, col);
                for known in row + 1..size {
                    rest = (-at!(row, known)).mul_add(at!(known, col), rest);
                }
                at!(row, col) = rest * at!(row, row);
                give!(at!(row, col), row, col - size);
            }
        }
        is_regular.all_true()
    }
}

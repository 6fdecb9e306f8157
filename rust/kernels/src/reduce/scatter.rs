//! Writing to a table at arrays of indices, one element after another.

use super::rules::{Fold, with_fold};
use crate::elem::with_size;
use crate::gather::{GatherKernel, Indices, for_each_row};
use crate::{Elem, FlagUse, IndexedAxis, Kernels, Loop, Operand, OutOfBounds};

/// The loop of one scatter over one element type.
#[derive(Clone, Copy, Debug)]
pub struct Scatterer {
    /// Takes the table at index 0 of each indexed axis, the values, and an index for each axis. It
    /// stops at an index that is out of bounds. The table overlaps no other operand.
    pub run: GatherKernel,
    /// What to make of the flags after it has run.
    pub flags: FlagUse,
}

impl Scatterer {
    /// The loop that only checks its indices. It reads neither the table nor the values.
    pub const CHECK: Self = Self { run: scatter::<Check>, flags: FlagUse::Untouched };
}

impl Kernels {
    /// Our loop for `at` of a NumPy ufunc, or with no name for an assignment.
    pub fn scatterer(self, numpy_name: Option<&str>, elem: Elem) -> Option<Scatterer> {
        let Some(name) = numpy_name else {
            let run: GatherKernel = with_size!(elem.size(), T => scatter::<Replace<T>>);
            return Some(Scatterer { run, flags: FlagUse::Untouched });
        };
        with_fold!(name, elem, |F, flagged| {
            let Loop { flags, .. } = flagged(|_, _, _| ());
            Scatterer { run: scatter::<Combine<F>>, flags }
        })
    }
}

/// What a value does to the element that its indices pick.
trait Write {
    const SIZE: usize;

    /// # Safety
    /// Both are elements of the type that it works on.
    unsafe fn write(element: *mut u8, value: *const u8);
}

struct Check;
struct Replace<T>(T);
struct Combine<F>(F);

impl Write for Check {
    const SIZE: usize = 0;

    #[inline(always)]
    unsafe fn write(_: *mut u8, _: *const u8) {}
}

impl<T> Write for Replace<T> {
    const SIZE: usize = size_of::<T>();

    #[inline(always)]
    unsafe fn write(element: *mut u8, value: *const u8) {
        // SAFETY: the caller's promise.
        unsafe { element.cast::<T>().write_unaligned(value.cast::<T>().read_unaligned()) }
    }
}

impl<F: Fold> Write for Combine<F> {
    const SIZE: usize = size_of::<F::T>();

    #[inline(always)]
    unsafe fn write(element: *mut u8, value: *const u8) {
        let (element, value) = (element.cast::<F::T>(), value.cast::<F::T>());
        // SAFETY: the caller's promise.
        unsafe {
            element.write_unaligned(F::scalar(element.read_unaligned(), value.read_unaligned()))
        }
    }
}

unsafe fn scatter<W: Write>(
    rows: usize,
    cols: usize,
    operands: &[Operand],
    axes: &[IndexedAxis],
) -> Result<(), OutOfBounds> {
    let (table, values, size) = (operands[0], operands[1], W::SIZE as isize);
    let each = |row: usize, to: *mut u8, varying: &[Indices]| {
        let from = values.at(row, 0).cast_const();
        // SAFETY: the row is in the block. Each usual form is a loop of its own.
        unsafe {
            match (varying, table.col_stride, values.col_stride) {
                (&[only], 0, step) => scatter_row::<W>(cols, (to, 0), (from, step), &[only]),
                (&[a, b], 0, step) => scatter_row::<W>(cols, (to, 0), (from, step), &[a, b]),
                ([], step, 0) if step == size => scatter_row::<W>(cols, (to, size), (from, 0), &[]),
                ([], step, _) if step == size => {
                    scatter_row::<W>(cols, (to, size), (from, size), &[])
                }
                (_, to_step, step) => scatter_row::<W>(cols, (to, to_step), (from, step), varying),
            }
        }
    };
    // SAFETY: by the contract of a `GatherKernel`.
    unsafe { for_each_row((rows, cols), table, (&operands[2..], axes), each) }
}

/// Writes one row of values. Apart from the indices, each side moves by its step for each column.
#[inline(always)]
unsafe fn scatter_row<W: Write>(
    cols: usize,
    (to, to_step): (*mut u8, isize),
    (from, step): (*const u8, isize),
    varying: &[Indices],
) -> Result<(), OutOfBounds> {
    for col in 0..cols {
        let mut element = to.wrapping_offset(to_step.wrapping_mul(col as isize));
        // SAFETY: the column is in the row, and the element has been moved along every axis.
        unsafe {
            for indices in varying {
                element = element.wrapping_offset(indices.offset(col)?);
            }
            W::write(element, from.wrapping_offset(step.wrapping_mul(col as isize)));
        }
    }
    Ok(())
}

//! Looking elements up by arrays of indices.
//!
//! The loads are scalar at every SIMD level: gather instructions are no quicker on most CPUs.

use crate::elem::with_size;
use crate::vector::prefetch_line;
use crate::{Kernels, Operand};

/// The most axes that one gather indexes.
pub const MAX_INDICES: usize = 8;

/// An axis of a table that is indexed by an array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexedAxis {
    /// The number of valid indices from 0. As many negative ones count from the end.
    pub size: usize,
    /// The bytes from one index to the next.
    pub stride: isize,
}

/// An index that is not valid for its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfBounds {
    /// The axis, by its position among those that are indexed.
    pub position: usize,
    /// The index.
    pub index: i64,
    /// The size of the axis.
    pub size: usize,
}

/// Reads a table at given indices. It stops at one that is out of bounds.
///
/// The operands are the output, the table at index 0 of each of `axes`, and an `i64` index for
/// each.
///
/// # Safety
///
/// As for a [`Kernel`](crate::Kernel), but the table may have any strides and alignment, and need
/// be valid memory only once it has been moved along each of `axes` by a valid index.
pub type GatherKernel = unsafe fn(
    rows: usize,
    cols: usize,
    operands: &[Operand],
    axes: &[IndexedAxis],
) -> Result<(), OutOfBounds>;

impl Kernels {
    /// The kernel that gathers items of 1, 2, 4, 8 or 16 bytes.
    ///
    /// # Panics
    /// If `itemsize` is none of those.
    pub fn gather(self, itemsize: usize) -> GatherKernel {
        with_size!(itemsize, T => gather::<T>)
    }
}

/// A table of up to this many bytes is taken to be in cache.
const CACHED_TABLE: usize = 1 << 20;

/// The indices into one axis, along one row of a block.
#[derive(Clone, Copy)]
pub(crate) struct Indices {
    first: *const i64,
    axis: IndexedAxis,
    position: usize,
}

impl Indices {
    const NONE: Self =
        Self { first: std::ptr::null(), axis: IndexedAxis { size: 0, stride: 0 }, position: 0 };

    /// Asks for all that `cols` indices pick of a large table at `start`, so that the misses overlap.
    /// Indices that end near where they began are likely sorted, and need no help.
    #[inline(always)]
    unsafe fn prefetch(self, start: *const u8, cols: usize) {
        let IndexedAxis { size, stride } = self.axis;
        // SAFETY: the caller's row has these columns.
        let offset =
            |col| (unsafe { self.first.add(col).read_unaligned() } as isize).wrapping_mul(stride);
        if size.saturating_mul(stride.unsigned_abs()) > CACHED_TABLE
            && cols > 0
            && offset(0).abs_diff(offset(cols - 1)) > cols * 64
        {
            (0..cols).for_each(|col| prefetch_line(start.wrapping_offset(offset(col))));
        }
    }

    /// The bytes by which the index in column `col` moves the table.
    #[inline(always)]
    pub unsafe fn offset(self, col: usize) -> Result<isize, OutOfBounds> {
        // SAFETY: the caller names a column of the row.
        let index = unsafe { self.first.add(col).read_unaligned() };
        let size = self.axis.size;
        if (index as usize) < size {
            return Ok((index as isize).wrapping_mul(self.axis.stride));
        }
        std::hint::cold_path();
        match size.checked_add_signed(index as isize).filter(|&from_end| from_end < size) {
            Some(from_end) => Ok((from_end as isize).wrapping_mul(self.axis.stride)),
            None => Err(OutOfBounds { position: self.position, index, size }),
        }
    }
}

/// Calls `each` with every row's number, its start in `table`, and the indices that vary along it.
/// The other indices have moved that start already.
#[inline(always)]
pub(crate) unsafe fn for_each_row(
    (rows, cols): (usize, usize),
    table: Operand,
    (indices, axes): (&[Operand], &[IndexedAxis]),
    mut each: impl FnMut(usize, *mut u8, &[Indices]) -> Result<(), OutOfBounds>,
) -> Result<(), OutOfBounds> {
    let mut varying = [Indices::NONE; MAX_INDICES];
    for row in 0..rows {
        let (mut start, mut count) = (table.at(row, 0), 0);
        for (position, (operand, &axis)) in indices.iter().zip(axes).enumerate() {
            let indices = Indices { first: operand.at(row, 0).cast(), axis, position };
            if operand.is_splat() {
                // SAFETY: the caller has an index in each row.
                start = start.wrapping_offset(unsafe { indices.offset(0)? });
            } else {
                (varying[count], count) = (indices, count + 1);
            }
        }
        if let [only] = varying[..count] {
            // SAFETY: the row has these columns.
            unsafe { only.prefetch(start, cols) };
        }
        each(row, start, &varying[..count])?;
    }
    Ok(())
}

unsafe fn gather<T>(
    rows: usize,
    cols: usize,
    operands: &[Operand],
    axes: &[IndexedAxis],
) -> Result<(), OutOfBounds> {
    let (out, table) = (operands[0], operands[1]);
    let each = |row: usize, from: *mut u8, varying: &[Indices]| {
        let to = out.at(row, 0).cast::<T>();
        // SAFETY: the row is in the block. Each usual form is a loop of its own.
        unsafe {
            match (varying, table.col_stride) {
                ([], step) if step == size_of::<T>() as isize => {
                    to.cast::<u8>().copy_from_nonoverlapping(from, cols * size_of::<T>());
                    Ok(())
                }
                (&[only], 0) => gather_row(to, cols, (from, 0), &[only]),
                (&[first, second], 0) => gather_row(to, cols, (from, 0), &[first, second]),
                (varying, step) => gather_row(to, cols, (from, step), varying),
            }
        }
    };
    // SAFETY: by the contract of a `GatherKernel`.
    unsafe { for_each_row((rows, cols), table, (&operands[2..], axes), each) }
}

/// Fills one row from a table that, apart from the indices, moves by `step` for each column.
#[inline(always)]
unsafe fn gather_row<T>(
    to: *mut T,
    cols: usize,
    (mut from, step): (*mut u8, isize),
    varying: &[Indices],
) -> Result<(), OutOfBounds> {
    for col in 0..cols {
        let mut element = from;
        // SAFETY: the column is in the row, and the element has been moved along every axis.
        unsafe {
            for indices in varying {
                element = element.wrapping_offset(indices.offset(col)?);
            }
            to.add(col).write_unaligned(element.cast::<T>().read_unaligned());
        }
        from = from.wrapping_offset(step);
    }
    Ok(())
}

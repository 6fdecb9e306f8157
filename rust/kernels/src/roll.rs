//! Copying from a table whose axes wrap around.

use crate::{IndexedAxis, Kernel, Operand};

/// Reads a table at positions that count on past the ends of their axes, and start again.
///
/// The operands are the output, the table at index 0 of each of `axes`, and a
/// [position](crate::Kernels::iota) for each. The block is cut where a position wraps, and `copy`
/// moves each piece.
///
/// # Safety
///
/// As for a [`GatherKernel`](crate::GatherKernel). `copy` is the copying kernel for these items,
/// no axis is empty, and no position varies along both rows and columns.
pub unsafe fn roll(
    copy: Kernel,
    (rows, cols): (usize, usize),
    operands: &[Operand],
    axes: &[IndexedAxis],
) {
    let (out, table) = (operands[0], operands[1]);
    let mut row = 0;
    while row < rows {
        let (mut col, mut height) = (0, rows - row);
        while col < cols {
            let (mut from, mut width) = (Operand { ptr: table.at(row, col), ..table }, cols - col);
            for (position, &IndexedAxis { size, stride }) in operands[2..].iter().zip(axes) {
                let index = wrapped(position.position(row, col), size);
                height = height.min(steps_within(size, index, position.row_stride));
                width = width.min(steps_within(size, index, position.col_stride));
                from.ptr = from.ptr.wrapping_offset(stride.wrapping_mul(index as isize));
                from.row_stride = moved(from.row_stride, position.row_stride, stride);
                from.col_stride = moved(from.col_stride, position.col_stride, stride);
            }
            // SAFETY: over this piece of the block, every index stays within its axis.
            unsafe { copy(height, width, &[Operand { ptr: out.at(row, col), ..out }, from]) };
            col += width;
        }
        row += height;
    }
}

fn wrapped(position: i64, size: usize) -> usize {
    // Most positions are in range already, and need no division.
    (if (position as usize) < size { position } else { position.rem_euclid(size as i64) }) as usize
}

/// How many of `index`, `index + step` and so on lie in `0..size`.
fn steps_within(size: usize, index: usize, step: isize) -> usize {
    match step {
        0 => usize::MAX,
        1 => size - index,
        2.. => (size - index).div_ceil(step as usize),
        ..0 => index / step.unsigned_abs() + 1,
    }
}

fn moved(bytes: isize, steps: isize, stride: isize) -> isize {
    bytes.wrapping_add(steps.wrapping_mul(stride))
}

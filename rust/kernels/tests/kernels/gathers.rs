//! Looking elements up, and refusing indices that are out of bounds.

use anyshape_kernels::{IndexedAxis, Kernels, Operand, OutOfBounds};

use crate::harness::{Grid, Random, Sample, cells, shapes};

/// The axes of a table, outside a block's own two.
const SIZES: [usize; 3] = [3, 1, 4];

/// A table indexed on `count` axes, by indices that vary or are the same along each row.
fn gathers<T: Sample>(count: usize, random: &mut Random) {
    for shape @ (rows, cols) in shapes() {
        let mut table: Vec<T> = (0..12 * rows * cols).map(|_| T::sample(random)).collect();
        let (down, across) = (random.pick(&[0, cols]), random.pick(&[0, 1]));
        let steps = [4, 4, 1].map(|step| step * rows * cols);
        let bytes = |elements: usize| (elements * size_of::<T>()) as isize;
        let axes: Vec<_> = (0..count)
            .map(|at| IndexedAxis { size: SIZES[at], stride: bytes(steps[at]) })
            .collect();
        let mut indices: Vec<_> = axes.iter().map(|_| Grid::<i64>::input(random, shape)).collect();
        for (grid, size) in indices.iter_mut().zip(SIZES) {
            for (row, col) in cells(shape) {
                grid.set(row, col, random.below(2 * size) as i64 - size as i64);
            }
        }
        let mut out = Grid::<T>::output(random, shape);
        let mut want = out.clone();
        for (row, col) in cells(shape) {
            let index = |at: usize| indices[at].get(row, col).rem_euclid(SIZES[at] as i64) as usize;
            let start: usize = (0..count).map(|at| index(at) * steps[at]).sum();
            want.set(row, col, table[start + row * down + col * across]);
        }
        let (ptr, row_stride, col_stride) = (table.as_mut_ptr().cast(), bytes(down), bytes(across));
        let mut run = |indices: &mut [Grid<i64>]| {
            let mut operands = vec![out.operand(), Operand { ptr, row_stride, col_stride }];
            operands.extend(indices.iter_mut().map(Grid::operand));
            // SAFETY: the table has a whole block for each valid index.
            let outcome =
                unsafe { Kernels::best().gather(size_of::<T>())(rows, cols, &operands, &axes) };
            outcome.map(|()| out.assert_same(&want, &(shape, count)))
        };
        assert_eq!(run(&mut indices), Ok(()));

        let position = random.below(count);
        let size = SIZES[position] as i64;
        let index = random.pick(&[size, -size - 1, i64::MAX, i64::MIN]);
        indices[position].set(random.below(rows), random.below(cols), index);
        assert_eq!(run(&mut indices), Err(OutOfBounds { position, index, size: SIZES[position] }));
    }
}

#[test]
fn each_element_is_the_one_that_its_indices_name() {
    let mut random = Random(23);
    for count in 1..=SIZES.len() {
        gathers::<u8>(count, &mut random);
        gathers::<u16>(count, &mut random);
        gathers::<u32>(count, &mut random);
        gathers::<u64>(count, &mut random);
        gathers::<[u64; 2]>(count, &mut random);
    }
}

//! Copies between layouts, and positions.

use anyshape_kernels::{FlagUse, Kernels, Loop, Operand};

use crate::harness::{Grid, Random, Sample, cells, run, shapes};

fn layouts((rows, cols): (usize, usize)) -> Vec<(isize, isize)> {
    let (rows, cols) = (rows as isize, cols as isize);
    let stepped = [1, -1, 2, 3, 4, 5].map(|step: isize| (cols * step.abs(), step));
    [&stepped[..], &[(cols + 1, 1), (-cols, 1), (1, rows), (1, rows + 2), (1, -rows)]].concat()
}

fn copies<T: Sample>() {
    let mut random = Random(13);
    let narrow = [2, 3, 4, 8, 17].into_iter().flat_map(|n| [(n, 67), (67, n)]);
    for shape in narrow.chain([(1, 1), (1, 7), (1, 150), (70, 1), (2, 2)]) {
        for k in Kernels::available() {
            let copy = Loop { run: k.copy(size_of::<T>()), flags: FlagUse::Untouched };
            for to in layouts(shape) {
                for from in [layouts(shape), vec![(0, 0), (1, 0), (0, 1)]].concat() {
                    let mut source = Grid::<T>::new(&mut random, shape, from);
                    let mut out = Grid::<T>::new(&mut random, shape, to);
                    let mut want = out.clone();
                    for (row, col) in cells(shape) {
                        want.set(row, col, source.get(row, col));
                    }
                    run(copy, shape, &[out.operand(), source.operand()]);
                    out.assert_same(&want, &(k, shape, to, from));
                }
            }
        }
    }
}

#[test]
fn any_layout_copies_to_any_other() {
    copies::<u8>();
    copies::<u16>();
    copies::<u32>();
    copies::<u64>();
    copies::<[u64; 2]>();
}

#[test]
fn iota_counts_in_wrapping_arithmetic() {
    let mut random = Random(17);
    for k in Kernels::available() {
        for shape in shapes() {
            let [start, down, across] = [(); 3].map(|()| i64::sample(&mut random));
            let position = Operand {
                ptr: std::ptr::without_provenance_mut(start as usize),
                row_stride: down as isize,
                col_stride: across as isize,
            };
            let mut out = Grid::<i64>::output(&mut random, shape);
            let mut want = out.clone();
            for (row, col) in cells(shape) {
                let exact =
                    start as i128 + down as i128 * row as i128 + across as i128 * col as i128;
                want.set(row, col, exact as i64);
            }
            let iota = Loop { run: k.iota(), flags: FlagUse::Untouched };
            run(iota, shape, &[out.operand(), position]);
            out.assert_same(&want, &(k, shape));
        }
    }
}

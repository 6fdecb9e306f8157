//! Reductions in every direction against a left-to-right fold.

use anyshape_kernels::{FlagUse, Kernels, Loop, Operand, Reducer};

use crate::harness::{Bool, Grid, Random, Sample, cells, check, run, shapes, with_flags};

fn all_shapes() -> impl Iterator<Item = (usize, usize)> {
    shapes().chain([(1, 2600), (2, 4500), (300, 9), (130, 67)])
}

/// Along each row, over everything, down the columns, and elementwise.
fn state_layouts(shape: (usize, usize)) -> [(isize, isize); 4] {
    [(1, 0), (0, 0), (0, 1), (shape.1 as isize + 1, 1)]
}

fn identity<T>(reducer: &Reducer) -> T {
    assert_eq!(reducer.state_size, size_of::<T>());
    // SAFETY: the identity starts with a state, and any bits make a number.
    unsafe { reducer.identity.as_ptr().cast::<T>().read_unaligned() }
}

/// Checks a reduction over values, made by `tame`, for which the order does not matter.
#[track_caller]
fn folds<T: Sample>(name: &str, start: T, tame: fn(T) -> T, f: fn(T, T) -> T) {
    let mut random = Random(19);
    for k in Kernels::available() {
        let reducer = k.reducer(name, T::ELEM).expect(name);
        assert!(identity::<T>(&reducer).same(start));
        for shape in all_shapes() {
            for layout in state_layouts(shape) {
                let mut input = Grid::<T>::input(&mut random, shape);
                let mut states = Grid::<T>::new(&mut random, shape, layout);
                // Mostly the identity, so that a single missed element shows.
                let rarity = random.pick(&[1, shape.1]);
                for x in input.data.iter_mut().chain(&mut states.data) {
                    *x = if random.below(rarity) == 0 { tame(*x) } else { start };
                }
                states.data.iter_mut().for_each(|state| *state = f(start, *state));
                let mut want = states.clone();
                for (row, col) in cells(shape) {
                    want.set(row, col, f(want.get(row, col), input.get(row, col)));
                }
                run(reducer.accumulate, shape, &[states.operand(), input.operand()]);
                states.assert_same(&want, &(name, T::ELEM, k, shape, layout, input.strides));
            }
        }
    }
}

/// `rank` orders values from best to worst, with `None` for a NaN.
#[track_caller]
fn finds<T: Sample, R: PartialOrd>(name: &str, worst: T, rank: fn(T) -> Option<R>) {
    let mut random = Random(23);
    for k in Kernels::available() {
        let reducer = k.reducer(name, T::ELEM).expect(name);
        for (shape, layout) in all_shapes().flat_map(|s| state_layouts(s).map(|l| (s, l))) {
            let mut input = Grid::<T>::input(&mut random, shape);
            let rarity = random.pick(&[1, 1, shape.1, 1 << 30]);
            for x in &mut input.data {
                *x = if random.below(rarity) == 0 { *x } else { worst };
            }
            let (down, across) = random.pick(&[(5000, 1), (1, 400), (-5000, -1)]);
            let position = |row: usize, col: usize| down * row as i64 + across * col as i64;

            // Two sets of states see the block at different positions, and are merged.
            let [mut late, mut early] = [(); 2].map(|()| Grid::new(&mut random, shape, layout));
            for (states, start) in [(&mut late, 1 << 40), (&mut early, 0)] {
                states.data.fill(identity::<[u64; 2]>(&reducer));
                let position = Operand {
                    ptr: std::ptr::without_provenance_mut(start),
                    row_stride: down as isize,
                    col_stride: across as isize,
                };
                run(reducer.accumulate, shape, &[states.operand(), input.operand(), position]);
            }
            let kept = |stride, len| if stride == 0 { 1 } else { len };
            let kept = (kept(layout.0, shape.0), kept(layout.1, shape.1));
            let [late, early] = [late.operand(), early.operand()]
                .map(|states| Operand { col_stride: 16, ..states });
            let order = random.pick(&[[late, late, early], [late, early, late]]);
            run(reducer.merge, kept, &order);
            let mut out = Grid::<i64>::output(&mut random, kept);
            let finish = Loop { run: reducer.finish.unwrap(), flags: FlagUse::Untouched };
            run(finish, kept, &[out.operand(), late]);

            let mut best = std::collections::HashMap::new();
            for (row, col) in cells(shape) {
                let key = || (rank(input.get(row, col)), position(row, col));
                let state = best.entry((row % kept.0, col % kept.1)).or_insert_with(key);
                if key() < *state {
                    *state = key();
                }
            }
            for ((row, col), (_, want)) in best {
                assert_eq!(out.get(row, col), want, "{name} {k:?} {shape:?} {layout:?}");
            }
        }
    }
}

#[test]
fn integers_fold_exactly() {
    macro_rules! integers {
        ($($t:ident),+) => {$(
            folds("add", 0, |x| x, $t::wrapping_add);
            folds("multiply", 1, |x| x | 1, $t::wrapping_mul);
            folds("maximum", $t::MIN, |x| x, $t::max);
            folds("minimum", $t::MAX, |x| x, $t::min);
            finds("argmax", $t::MIN, |x| Some(!x));
            finds("argmin", $t::MAX, Some);
        )+};
    }
    integers!(i8, i16, i32, i64, u8, u16, u32, u64);
}

#[test]
fn booleans_fold_by_truth() {
    folds("logical_or", Bool(0), |x| x, |a, b| Bool::of(a.get() || b.get()));
    folds("logical_and", Bool(1), |x| x, |a, b| Bool::of(a.get() && b.get()));
    finds("argmax", Bool(0), |x| Some(!x.get()));
    finds("argmin", Bool(7), |x| Some(x.get()));
}

macro_rules! floats {
    ($test:ident, $t:ident) => {
        #[test]
        fn $test() {
            fn whole(x: $t) -> $t {
                $t::from(x as i8)
            }
            folds("add", 0.0, whole, |a, b| a + b);
            folds("add", [0.0; 2], |z| z.map(whole), |a, b| [a[0] + b[0], a[1] + b[1]]);
            folds("multiply", 1.0, |x: $t| x, |a, b| a * b);
            fn nan_or(a: $t, b: $t, number: $t) -> $t {
                if a.is_nan() || b.is_nan() { $t::NAN } else { number }
            }
            folds("maximum", $t::NEG_INFINITY, |x| x + 0.0, |a, b| nan_or(a, b, a.max(b)));
            folds("minimum", $t::INFINITY, |x| x + 0.0, |a, b| nan_or(a, b, a.min(b)));
            finds("argmax", $t::NEG_INFINITY, |x| (!x.is_nan()).then_some(-x));
            finds("argmin", $t::INFINITY, |x| (!x.is_nan()).then_some(x));
            let merge = |k: Kernels| k.reducer("add", $t::ELEM).unwrap().merge;
            check("merge", &merge, &|pair: [$t; 2]| with_flags(pair, |[a, b]| a + b));
        }
    };
}
floats!(f32_folds_let_nan_win, f32);
floats!(f64_folds_let_nan_win, f64);

fn sum(k: Kernels, values: &[f32], col_stride: isize, cols: usize) -> f32 {
    let mut total = 0.0_f32;
    let states = Operand { ptr: (&raw mut total).cast(), row_stride: 0, col_stride: 0 };
    let input = Operand { ptr: values.as_ptr().cast_mut().cast(), row_stride: 0, col_stride };
    run(k.reducer("add", f32::ELEM).unwrap().accumulate, (1, cols), &[states, input]);
    total
}

#[test]
fn long_sums_keep_the_pairwise_bound() {
    let (tenths, exact) = (vec![0.1; 65_535], f64::from(0.1_f32) * 65_535.0);
    for k in Kernels::available() {
        for col_stride in [4, 0] {
            let error = f64::from(sum(k, &tenths, col_stride, tenths.len())) / exact - 1.0;
            assert!(error.abs() < 4.0 * f64::from(f32::EPSILON), "{k:?} {error}");
        }
    }
}

#[test]
fn short_sums_go_left_to_right() {
    let mut random = Random(29);
    for k in Kernels::available() {
        for cols in (1..8).flat_map(|cols| [cols; 20]) {
            let values: Vec<_> = (0..cols).map(|_| random.between(-1.0, 1.0) as f32).collect();
            assert_eq!(sum(k, &values, 4, cols), values.iter().sum::<f32>());
        }
        assert!(sum(k, &[-0.0; 40], 4, 40).is_sign_positive());
    }
}

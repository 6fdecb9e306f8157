//! One tile through each kind of kernel, at every level, beside the plain Rust loop for the job.

use std::hint::black_box;
use std::time::Duration;

use anyshape_kernels::{Elem, Kernel, Kernels, Link, Operand};
use criterion::{Criterion, Throughput};

const TILE: usize = 1024;

/// A tile of input and one of output, as `rows` rows.
struct Tile {
    rows: usize,
    cols: usize,
    input: Operand,
    out: Operand,
}

impl Tile {
    fn run(&self, kernel: Kernel, operands: &[Operand]) {
        // SAFETY: every caller's operands stay within the two tiles, which hold `f64`.
        unsafe { kernel(self.rows, self.cols, operands) }
    }
}

fn splat(operand: Operand) -> Operand {
    Operand { row_stride: 0, col_stride: 0, ..operand }
}

/// Times `plain`, and the job that `prepare` gives for each level that has it.
fn compare<Job: Fn(&Tile)>(
    criterion: &mut Criterion,
    (name, rows): (&str, usize),
    plain: impl Fn(&mut [f64], &[f64]),
    prepare: impl Fn(Kernels) -> Option<Job>,
) {
    let mut input: Vec<f64> = (0..TILE).map(|i| 0.1 + (i * 37 % 101) as f64 / 128.0).collect();
    let mut out = vec![0.0; TILE];
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(TILE as u64));
    group.bench_function("plain", |b| b.iter(|| plain(black_box(&mut out), black_box(&input))));

    let cols = TILE / rows;
    let [input, out] = [&mut input, &mut out].map(|tile| Operand {
        ptr: tile.as_mut_ptr().cast(),
        row_stride: 8 * cols as isize,
        col_stride: 8,
    });
    let tile = Tile { rows, cols, input, out };
    for kernels in Kernels::available() {
        if let Some(job) = prepare(kernels) {
            group.bench_function(kernels.name(), |b| b.iter(|| job(black_box(&tile))));
        }
    }
}

fn each(f: impl Fn(f64) -> f64) -> impl Fn(&mut [f64], &[f64]) {
    move |out, input| out.iter_mut().zip(input).for_each(|(y, &x)| *y = f(x))
}

fn ufunc(criterion: &mut Criterion, name: &str, arity: usize, plain: impl Fn(f64) -> f64) {
    compare(criterion, (name, 1), each(plain), |k| {
        let found = k.ufunc(name, &[Elem::F64; 2][..arity], Elem::F64)?;
        Some(move |t: &Tile| t.run(found.run, &[t.out, t.input, t.input][..=arity]))
    });
}

fn ufuncs(criterion: &mut Criterion) {
    ufunc(criterion, "floor", 1, f64::floor);
    ufunc(criterion, "exp", 1, f64::exp);
    ufunc(criterion, "log", 1, f64::ln);
    ufunc(criterion, "sin", 1, f64::sin);
    ufunc(criterion, "tanh", 1, f64::tanh);
    ufunc(criterion, "arcsin", 1, f64::asin);
    ufunc(criterion, "power", 2, |x| x.powf(x));
}

fn chains(criterion: &mut Criterion) {
    for (name, degree) in [("linear", 1), ("quintic", 5)] {
        let links = &[Link::Mul, Link::Add].repeat(degree);
        let plain = |out: &mut [f64], input: &[f64]| {
            out.fill(input[0]);
            for _ in 0..degree {
                out.iter_mut().zip(input).for_each(|(y, x)| *y = *y * x + input[0]);
            }
        };
        compare(criterion, (name, 1), plain, |k| {
            let chain = k.chain(Elem::F64)?;
            Some(move |t: &Tile| {
                let mut operands = [[t.input, splat(t.input)]; 6];
                operands[0][0] = t.out;
                let operands = &operands.as_flattened()[..2 + links.len()];
                // SAFETY: there is an operand within the tiles for each link.
                unsafe { chain(t.rows, t.cols, operands, links) }
            })
        });
    }
}

fn sums(criterion: &mut Criterion) {
    for (name, rows) in [("sum of a long row", 1), ("sums of short rows", 64)] {
        let plain = |out: &mut [f64], input: &[f64]| {
            for (total, row) in out.iter_mut().zip(input.chunks(TILE / rows)) {
                *total += row.iter().sum::<f64>();
            }
        };
        compare(criterion, (name, rows), plain, |k| {
            let sum = k.reducer("add", Elem::F64)?.accumulate.run;
            Some(move |t: &Tile| t.run(sum, &[Operand { row_stride: 8, ..splat(t.out) }, t.input]))
        });
    }
}

fn transposes(criterion: &mut Criterion) {
    let plain = |out: &mut [f64], input: &[f64]| {
        for (row, out) in out.chunks_mut(TILE / 8).enumerate() {
            out.iter_mut().zip(input[row..].iter().step_by(8)).for_each(|(y, x)| *y = *x);
        }
    };
    compare(criterion, ("transpose", 8), plain, |k| {
        let copy = k.copy(8);
        Some(move |t: &Tile| {
            t.run(copy, &[t.out, Operand { row_stride: 8, col_stride: 64, ..t.input }]);
        })
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(250))
        .configure_from_args();
    for group in [ufuncs, chains, sums, transposes] {
        group(&mut criterion);
    }
    criterion.final_summary();
}

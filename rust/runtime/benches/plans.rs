//! What a call pays at each level: compiling, scheduling for new sizes, finding a plan, running.

#[path = "../tests/plain_host/mod.rs"]
mod plain_host;

use anyshape_runtime::{Argument, Flags, Scalars};
use criterion::{Criterion, criterion_group, criterion_main};
use plain_host::{Array, PlainHost, row_shares};

fn plans(c: &mut Criterion) {
    let (executor, host) = (row_shares(), PlainHost::default());
    // More sizes than a plan keeps schedules for.
    let calls: Vec<_> =
        (1..=50).map(|rows| [Argument::Array(Array::matrix(4, &vec![1.0; 4 * rows]))]).collect();
    let admit = |arguments| executor.admit(arguments, &mut Scalars::default()).unwrap();
    let mut rotation = calls.iter().cycle();

    c.bench_function("compile", |b| b.iter(row_shares));
    c.bench_function("lookup/new sizes", |b| b.iter(|| rotation.next().map(|call| admit(call))));
    c.bench_function("lookup/known sizes", |b| b.iter(|| admit(&calls[1])));
    c.bench_function("run/2x4", |b| b.iter(|| executor.run(&host, &calls[1], Flags::NONE)));
}

criterion_group!(benches, plans);
criterion_main!(benches);

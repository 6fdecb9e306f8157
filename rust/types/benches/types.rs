//! The type operations on the paths of a call and of a trace.

use std::hint::black_box;

use anyshape_types::{Condition, Constraints, DType, SymInt, TensorDescription, TensorType};
use criterion::{Criterion, criterion_group, criterion_main};

fn tensor_types(c: &mut Criterion) {
    let tensor =
        TensorDescription::new(DType::Float32, &[8, 3, 32, 32], &[3072, 1, 96, 3]).unwrap();
    let exact = TensorType::create(&tensor);
    let text = "float32[batch, 3, n, n]";
    let pattern: TensorType = text.parse().unwrap();
    c.bench_function("create", |b| b.iter(|| TensorType::create(black_box(&tensor))));
    for (name, wanted) in [("match_tensor/exact", &exact), ("match_tensor/symbolic", &pattern)] {
        c.bench_function(name, |b| b.iter(|| wanted.match_tensor(black_box(Some(&tensor)), true)));
    }
    c.bench_function("merge", |b| b.iter(|| exact.merge(black_box(&pattern), true)));
    c.bench_function("is_subtype_of", |b| b.iter(|| exact.is_subtype_of(black_box(&pattern))));
    c.bench_function("parse", |b| b.iter(|| black_box(text).parse::<TensorType>()));
}

fn symbolic_sizes(c: &mut Criterion) {
    let [three, n, shorter] = ["3", "n", "max(n-1, 0) - 1"].map(|x| x.parse::<SymInt>().unwrap());
    c.bench_function("add/constants", |b| b.iter(|| black_box(&three).checked_add(&three)));
    c.bench_function("add/symbolic", |b| b.iter(|| black_box(&n).checked_add(&three)));
    c.bench_function("maximum/nested", |b| b.iter(|| black_box(&shorter).maximum(&SymInt::ZERO)));

    let [equal, large, goal] =
        ["m == n", "n > 2", "n != 1"].map(|x| x.parse::<Condition>().unwrap());
    let mut constraints = Constraints::default();
    [equal, large].into_iter().try_for_each(|condition| constraints.assume(condition)).unwrap();
    c.bench_function("prove", |b| b.iter(|| constraints.prove(black_box(&goal))));
    c.bench_function("simplify", |b| b.iter(|| constraints.simplify(black_box(&n))));
}

criterion_group!(benches, tensor_types, symbolic_sizes);
criterion_main!(benches);

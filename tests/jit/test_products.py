"""Matrix products that fuse, and stacks of small systems."""

import itertools
import random
import re
import tracemalloc
import warnings

import algebra
import numpy as np
import pytest
from agreement import assert_agrees, assert_same
from anyshape import jit
from random_programs import random_array

SIDES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 17, 33, 70, 300]

# Each is over `a[n, k]`, `b[k, m]`, `c[n, m]`, `u[n]` and `v[k]`.
PROGRAMS = [
    "a @ b",
    "a @ v",
    "u @ a",
    "v @ v",
    "(a + 1) @ (b * 2) + c",
    "a.T @ (a @ v - u)",
    "a.T @ np.maximum(a @ b, c)",
    "(a.T * u) @ a",
    "a @ b @ c.T @ u",
    "((a @ b) * c).sum(axis=1)",
    "(a @ b).sum(axis=0), a @ v",
    "(a @ b)[:, :1] * (a @ b)[:, -1:]",
    "(a @ b)[::-1] - (b.T @ a.T).T",
    "(p := a @ b), p @ b.T, p.sum()",
    "(h := a + np.outer(u - a @ v, v)), h @ v, u @ h",
    "(a @ b - (a @ b).sum(axis=1, keepdims=True)) @ b.T",
    "np.cumsum(a @ b, axis=0) @ b.T",
    "np.dot(a, b), np.einsum('ij,ik->jk', a, c)",
    "np.add(c, a @ b, out=c)",
    "np.subtract(v, a.T @ (a @ v), out=v)",
    "a.__setitem__(..., a @ (b @ b.T))",
    "np.matmul(a, b, out=c)",
]


@pytest.mark.parametrize("seed", range(30 * len(PROGRAMS)))
def test_products_of_small_integers_are_exact_at_any_sizes_and_strides(seed):
    rng, source = random.Random(seed), PROGRAMS[seed % len(PROGRAMS)]
    compiled = jit(eval(f"lambda a, b, c, u, v: ({source})"), strict=True)
    dtype = rng.choice("ddf")
    for _ in range(3):
        n, k, m = rng.choices(SIDES, k=3)
        if rng.random() < 0.3:
            n, k, m = rng.sample([rng.choice([600, 2100]), min(k, 33), min(m, 9)], 3)
        shapes = (n, k), (k, m), (n, m), (n,), (k,)
        arrays = [random_array(rng, shape, dtype) for shape in shapes]
        assert_agrees(compiled, *arrays, rtol=0 if dtype == "d" else 1e-3, order=False)


@pytest.mark.parametrize("seed", range(200))
def test_stacks_of_products_broadcast(seed):
    rng = random.Random(seed)
    stack = rng.choices([0, 1, 2, 5, 40], k=rng.randint(1, 2))
    if rng.random() < 0.3:
        stack = [3000]
    n, k, m = rng.choices(SIDES[:10], k=3)
    leading = [[rng.choice([size, size, 1]) for size in stack][rng.randrange(2) :] for _ in "ab"]
    a, b = (
        random_array(rng, [*s, *t], "d") for s, t in zip(leading, [(n, k), (k, m)], strict=True)
    )
    source = rng.choice(["a @ b", "a @ b @ b.mT + a", "(a.mT @ a).sum(-1)", "(a * 2) @ (b - 1)"])
    assert_agrees(jit(eval(f"lambda a, b: {source}"), strict=True), a, b, rtol=0, order=False)


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("dtype", "fd")
def test_every_shape_of_panel_is_exact(dtype):
    compiled, rng = jit(lambda a, b: (a @ b + 1, a @ b[:, 0] + 1), strict=True), random.Random(0)
    for n, m in itertools.product([1, 2, 7, 11, 21], [1, 2, 4, 5, 8, 16, 17, 32, 70]):
        k = rng.choice([1, 7, 8, 20, 35, 150])
        a, b = random_array(rng, [n, k], dtype), random_array(rng, [k, m], dtype)
        assert_agrees(compiled, a, b, rtol=0, order=False)


@pytest.mark.parametrize("source", ["a @ b + 1, a * 2, b * 2", "b.T @ a.T + 1", "a.T @ (a @ b)"])
@pytest.mark.parametrize("sizes", [(1, 300, 1000), (300, 1000, 1), (40, 9000, 3), (20, 99, 3000)])
def test_wide_factors_are_exact(sizes, source):
    rng, (n, k, m) = random.Random(0), sizes
    a, b = random_array(rng, [n, k], "d"), random_array(rng, [k, m], "d")
    assert_agrees(jit(eval(f"lambda a, b: ({source})"), strict=True), a, b, rtol=0, order=False)


@pytest.mark.parametrize(
    ("source", "sizes", "is_fused"),
    [
        ("a @ b[:, 0] + 1", (300, 300, 2), False),
        ("(a + 1) @ b[:, 0]", (300, 300, 2), True),
        ("a @ b + 1", (600, 600, 600), False),
        ("a @ b + 1", (20, 99, 3000), False),
        ("a @ b + 1", (3000, 99, 20), True),
    ],
)
def test_blas_keeps_what_it_does_best(source, sizes, is_fused):
    compiled, (n, k, m) = jit(eval(f"lambda a, b: {source}"), strict=True), sizes
    assert_agrees(compiled, np.ones((n, k)), np.ones((k, m)))
    assert bool(re.search("fused over.*matmul", compiled.explain())) == is_fused


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("sizes", [(5, 3, 4), (300, 20, 1), (1, 100_000, 1), (3, 50_000, 7)])
def test_a_product_keeps_the_error_bound_of_blas(sizes, dtype):
    rng, (n, k, m) = np.random.default_rng(0), sizes
    a, b = rng.standard_normal((n, k), dtype), rng.standard_normal((k, m), dtype)
    exact = a.astype(np.longdouble) @ b.astype(np.longdouble)
    error = np.abs(jit(lambda a, b: -a @ b, strict=True)(a, b) + exact)
    assert np.all(error <= k * np.finfo(dtype).eps / 2 * (np.abs(a) @ np.abs(b)))


@pytest.mark.parametrize("program", algebra.WORKLOADS, ids=lambda program: program.name)
def test_no_bit_depends_on_the_number_of_threads(program, set_threads):
    compiled = jit(program.fn, strict=True)
    arguments = program.make_inputs("medium", np.random.default_rng(0))
    set_threads(1)
    alone = compiled(*arguments)
    for count in (2, 5):
        set_threads(count)
        assert_same(compiled(*arguments), alone, rtol=0)


def test_a_gradient_step_is_one_pass_with_no_temporary():
    compiled, rng = jit(algebra.logistic_step, strict=True), np.random.default_rng(0)
    arguments = rng.normal(size=(200_000, 20)), rng.normal(size=200_000), rng.normal(size=20)
    assert_agrees(compiled, *arguments)
    (step,) = (line for line in compiled.explain().splitlines() if "matmul" in line)
    assert step.count("matmul") == 2
    tracemalloc.start()
    compiled(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arguments[1].nbytes / 4


@pytest.mark.parametrize("depth", [3, 9, 21])
@pytest.mark.parametrize("value", [np.inf, np.nan, 1e308])
def test_a_product_spreads_and_reports_what_is_not_finite(value, depth):
    def outcome(function):
        with warnings.catch_warnings(record=True, action="always") as seen:
            return function(a, b), {str(warning.message) for warning in seen}

    a, b = np.ones((6, depth)), np.ones((depth, 2)) * [0, 2]
    a[4, depth - 1] = value
    compiled = jit(lambda a, b: (a @ b, a @ b[:, 1]), strict=True)
    (got, said), (want, expected) = outcome(compiled), outcome(compiled.__wrapped__)
    assert_same(got, want, rtol=0)
    assert said == expected


def systems(a, b):
    return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a)


@pytest.mark.usefixtures("simd_level")
@pytest.mark.parametrize("seed", range(40))
def test_stacks_of_systems_agree_with_lapack(seed):
    rng = random.Random(seed)
    size, stack = rng.randint(1, 9), rng.choice([[0], [1], [7], [19], [2, 5], [1500]])
    a = random_array(rng, [*stack, size, size], "d")
    # Each matrix is well conditioned, and needs its rows exchanged.
    a += 50 * np.eye(size)[np.random.default_rng(seed).permutation(size)]
    b = random_array(rng, rng.choice([[size], [size, 2], [*stack, size, rng.randint(1, 9)]]), "d")
    assert_agrees(jit(systems, strict=True), a, b, order=False)


@pytest.mark.parametrize("last", [[7.0, 8, 9], [0.0, 0, 0], [np.nan, 0, 1], [1e-310, 0, 0]])
def test_lapack_decides_a_stack_with_a_doubtful_matrix(last):
    def outcome(function):
        try:
            with warnings.catch_warnings(action="ignore"):
                return function(a, np.ones(3))
        except np.linalg.LinAlgError as error:
            return str(error)

    compiled, a = jit(systems, strict=True), np.tile(np.eye(3), (40, 1, 1))
    compiled(a, np.ones(3))
    a[33] = [1, 2, 3], [4, 5, 6], last
    np.testing.assert_equal(outcome(compiled), outcome(systems))


@pytest.mark.parametrize("scale", [1e4, 1e7, 1e8, 1e12])
def test_a_singular_matrix_with_one_small_pivot_is_lapacks_too(scale):
    compiled, rng = jit(lambda a: np.linalg.det(a), strict=True), np.random.default_rng(0)
    for first, second, third, last in rng.integers(1, 10, (200, 4)) * scale:
        a = np.array([[[first, first + 1, last], [second, second, 0], [third, third, 0]]])
        assert compiled(a) == np.linalg.det(a)

"""Reductions whose order matters, and those that can stop early."""

import mmap
import resource
import sys

import numpy as np
import pytest
from agreement import assert_same
from anyshape import jit

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "cropped": lambda x: x[..., 1:],
    "reversed": lambda x: x[::-1, ::-2],
    "swapped": lambda x: x.swapaxes(0, 1)[1:],
}
SHAPES = [(3, 30_000), (30_000, 4), (300, 301), (5, 7, 3000), (3000, 6, 5), (4, 5)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, -1)])
def test_a_float_product_has_numpys_bits(axis, dtype):
    def products(x):
        return x.prod(axis), (x * x).prod(axis), x.sum(axis) > 0

    rng, compiled = np.random.default_rng(0), jit(products, strict=True)
    for shape in SHAPES:
        x = np.exp(rng.normal(0, 0.01, shape)).astype(dtype)
        for view in VIEWS.values():
            assert_same(compiled(view(x)), products(view(x)), rtol=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("product", [np.prod, np.nanprod, lambda x: x.prod(where=x > -1)])
def test_a_small_factor_that_comes_first_keeps_a_product_finite(product):
    compiled, cancelling = jit(lambda x: product(x), strict=True), np.ones(100_000)
    cancelling[[0, -3, -2]] = 1e-300, 1e300, 1e300
    for x in (cancelling, np.r_[0.0, np.full(99_999, 2.0)]):
        assert compiled(x) == product(x)


def test_a_sum_beside_a_product_is_still_pairwise():
    x = np.full(4_000_000, 0.1, np.float32)
    total, _ = jit(lambda x: (x.sum(), x.prod()), strict=True)(x)
    assert total == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("name", ["any", "all", "argmax", "argmin"])
def test_a_search_finds_what_numpy_does(name, axis):
    def search(x):
        return getattr(x, name)(axis)

    rng, compiled = np.random.default_rng(0), jit(search, strict=True)
    for shape in [(2, 1_500_001), (70, 60_000), (60_000, 70), (9, 333), (3, 64)]:
        for hits in (0, 1, 5, 200):
            x = np.zeros(shape, bool)
            x.flat[rng.integers(x.size, size=hits)] = True
            x = x if name in ("any", "argmax") else ~x
            for view in (x, x.T, x[::-1, 1:]):
                assert_same(compiled(view), search(view))


def test_the_first_nan_is_the_greatest_and_the_least():
    compiled, x = jit(lambda x: (x.argmax(), x.argmin()), strict=True), np.arange(2e6)
    for position in (1_999_999, 1_200_000, 900_000, 3):
        x[position] = np.nan
        assert compiled(x) == (position, position)


def test_a_search_goes_on_for_the_sake_of_warnings_and_other_results():
    x = np.ones(1_000_000)
    x[-1] = 0
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert jit(lambda x: (1 / x > 0).any(), strict=True)(x)
    for function in (
        lambda x: ((mask := x > 0).any(), mask),
        lambda x: ((x > 0).any(), (x > 0).all(), x.sum()),
        lambda x: ((x > 0).any(), (x > 0).all()),
    ):
        assert_same(jit(function, strict=True)(x), function(x))


@pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's page faults")
@pytest.mark.parametrize(
    "search",
    [
        lambda m: m.any(),
        lambda m: (~m).all(),
        lambda m: m.argmax(),
        lambda m: m.any(axis=1),
        lambda m: m.argmax(axis=1),
    ],
)
def test_a_search_reads_no_further_than_it_must(search):
    memory = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    mask, compiled = np.frombuffer(memory, bool).reshape(8, -1), jit(search, strict=True)
    mask[:, 50_000] = True
    compiled(np.ones((8, 100_000), bool))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    compiled(mask)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    assert faults < mask.size // mmap.PAGESIZE // 20


@pytest.mark.parametrize("axis", [None, 0, -1, (0, -1)])
def test_counts_and_complex_sums_are_numpys(axis):
    def totals(mask, z):
        return mask.sum(axis), np.count_nonzero(mask, axis), mask.astype(int), z.sum(axis)

    rng, compiled = np.random.default_rng(0), jit(totals, strict=True)
    for shape in [*SHAPES, (9, 64), (9, 65), (2, 8)]:
        mask = rng.integers(0, 3, shape, np.uint8).view(bool)
        z = rng.integers(-9, 9, shape) + 1j * rng.integers(-9, 9, shape)
        for view in [*VIEWS.values(), lambda x: np.broadcast_to(x[..., :1], x.shape)]:
            for dtype in (np.complex64, np.complex128):
                arguments = view(mask), view(z.astype(dtype))
                assert_same(compiled(*arguments), totals(*arguments), rtol=0, order=False)


def test_the_norm_of_a_matrix_has_a_plan_for_each_layout():
    """The plan for a row-major matrix flattens it, which would copy any other."""
    norm = jit(lambda a: np.linalg.norm(a), strict=True)
    for rows in (30, 50):
        a = np.random.default_rng(0).random((rows, 40))
        for view in (a, a.T, a[:, ::2]):
            np.testing.assert_allclose(norm(view), np.linalg.norm(view), rtol=1e-13)
    assert norm.stats().traces == 3

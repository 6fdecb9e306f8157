"""Writing by arrays of integers: assignment, `ufunc.at` and `bincount`."""

import random

import algebra
import numpy as np
import pytest
from agreement import assert_agrees, assert_refuses_bad_indices
from anyshape import jit
from random_programs import random_array, random_key

WRITES = ["a[{}] = {}", "a[{}] += {}"]
WRITES += [f"np.{name}.at(a, np.s_[{{}}], {{}})" for name in ("add", "subtract", "maximum")]


@pytest.mark.parametrize("seed", range(600))
def test_any_key_writes_numpys_elements(seed):
    rng = random.Random(seed)
    table = random_array(rng, rng.choices([1, 2, 3, 5], k=rng.randint(1, 3)), rng.choice("bhfdD"))
    common = rng.choices([0, 1, 2, 5, 70], k=rng.randint(1, 2)) if seed % 9 else [9000]
    key, indices = random_key(rng, table, common)
    picked = eval(f"a[{key}]", {"a": table, "i": indices}).shape
    shape = [rng.choice([n, n, n, 1]) for n in picked[rng.choice([0, 0, 1]) :]]
    if table.ndim == len(shape) == 1 < len(picked):
        # NumPy's `at` reads past the end of a vector of values that it should broadcast.
        shape = [1, *shape]
    write = rng.choice(WRITES).format(key, rng.choice(["v", "v * v", "1", f"a[{key}]"]))
    scope = {"np": np}
    exec(
        f"def f(a, v, *i):\n    {rng.choice(['', 'a = a * 1'])}\n    {write}\n    return a + 1",
        scope,
    )
    values = random_array(rng, shape, table.dtype)
    assert_agrees(jit(scope["f"], strict=True), table, values, *indices, rtol=0, order=False)


@pytest.mark.parametrize("size", [9, 300_000])
def test_floats_are_added_in_numpys_order(size):
    def totals(index, values):
        rows = np.zeros((7, 2), np.float32)
        np.add.at(rows, index, values.astype(np.float32))
        return rows, np.bincount(index, values[:, 0] * 3), np.bincount(index, minlength=9)

    rng = np.random.default_rng(0)
    assert_agrees(jit(totals, strict=True), rng.integers(0, 7, size), rng.random((size, 2)), rtol=0)


def test_two_scatters_to_one_array_keep_their_order():
    compiled, rng = jit(algebra.deposit_charge, strict=True), np.random.default_rng(0)
    assert_agrees(compiled, rng.uniform(0, 255, 100_000), rng.uniform(1, 2, 100_000), rtol=0)
    assert "call" not in str(compiled.state().graph)


def assigns(a, i, out):
    a[i] = out + 1


def adds_between_writes(a, i, out):
    out[::2] = 1
    np.add.at(a, i, 1)
    out[1::2] = 2


def permutes(a, i, out):
    a[i] = a


def reads_first(a, i, out):
    doubled = a * 2
    a[i] = 0
    return doubled


def ignores(a, i, out):
    np.zeros_like(a)[i] = 1
    out += 1


def writes_its_own_indices(a, i, out):
    i[i] = 0


def accumulates(a, i, out):
    totals = np.zeros_like(a)
    np.add.at(totals, i, a)
    out += totals


PROGRAMS = [
    assigns,
    adds_between_writes,
    permutes,
    reads_first,
    ignores,
    writes_its_own_indices,
    accumulates,
]


@pytest.mark.parametrize("size", [5, 300_000])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_bad_index_raises_before_anything_is_scattered(program, size):
    if program is writes_its_own_indices and np.lib.NumpyVersion(np.__version__) < "2.1.0":
        pytest.skip("this NumPy reads indices that it has already overwritten")
    assert_refuses_bad_indices(jit(program, strict=True), size)


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u1", "?"])
def test_bincount_has_numpys_length_and_errors(dtype):
    def outcome(function, *arguments):
        try:
            return [part.tolist() for part in function(*arguments)]
        except ValueError as error:
            return str(error)

    def counts(x, least):
        return np.bincount(x, minlength=least), np.bincount(x, x * 0.5, least)

    compiled = jit(counts, strict=True)
    for values, least in [([1, 3, 1], 0), ([0], 5), ([9, 2], 3), ([2, -1], 4), ([1], -1)]:
        x = np.array(values).astype(dtype)
        assert outcome(compiled, x, least) == outcome(counts, x, least)
    assert outcome(jit(counts), x[:0], 2) == outcome(counts, x[:0], 2)


def test_a_scatter_warns_as_numpy_does():
    def adds(a, i):
        np.add.at(a, i, a[0] * np.ones(2))

    a = np.array([1e308, 0])
    with pytest.warns(RuntimeWarning) as seen:
        jit(adds, strict=True)(a, np.array([1, 1]))
    assert [str(warning.message) for warning in seen] == ["overflow encountered in at"]
    assert a.tolist() == [1e308, np.inf]


def test_an_int_beyond_64_bits_meets_numpys_loop_for_objects():
    compiled = jit(lambda a, i: np.maximum.at(a, i, 2**70))
    assert_agrees(compiled, np.array([np.nan, 1]), np.array([0]), rtol=0)


def test_a_table_that_outgrows_the_cache_is_read_and_written_alike():
    def spread(table, source, target):
        np.add.at(table, target, table[source])

    rng, compiled = np.random.default_rng(0), jit(spread, strict=True)
    table, indices = rng.random(300_000), rng.integers(-300_000, 300_000, (2, 5000))
    assert_agrees(compiled, table, *indices, rtol=0)
    indices[1, -1] = np.iinfo(np.int64).min
    with pytest.raises(IndexError):
        compiled(table, *indices)

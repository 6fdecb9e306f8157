"""Indexing by arrays of integers: its answers, its errors, and what they leave behind."""

import random
import traceback
import tracemalloc
import warnings

import numpy as np
import pytest
from agreement import assert_agrees, assert_refuses_bad_indices
from anyshape import jit
from random_programs import random_array, random_key

SIZES = [1, 2, 3, 5, 70]


@pytest.mark.parametrize("seed", range(300))
def test_any_key_gives_numpys_elements_in_numpys_order(seed):
    rng = random.Random(seed)
    table = random_array(rng, rng.choices(SIZES[:4], k=rng.randint(1, 4)), rng.choice("bhfdD"))
    common = rng.choices([0, *SIZES], k=rng.randint(1, 2))
    key, indices = random_key(rng, table, common)
    compiled = jit(eval(f"lambda a, *i: (a[{key}], a[{key}] * 2)"), strict=True)
    assert_agrees(compiled, table, *indices, rtol=0)
    assert "call" not in str(compiled.state().graph)


def sample(image, y, x):
    top, left = y.astype(np.intp), x.astype(np.intp)
    return image[top, left] * (y - top) + image[top + 1, left] * (x - left)


def test_lookups_fuse_with_their_indices_and_their_users():
    rng, compiled = np.random.default_rng(0), jit(sample, strict=True)
    for count in (7, 500_000):
        arguments = rng.random((40, 30)), *rng.uniform(0, 29, (2, count))
        assert_agrees(compiled, *arguments, rtol=0)
    assert compiled.stats().traces == compiled.explain().count("fused over") == 1
    tracemalloc.start()
    compiled(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * arguments[1].nbytes


def permutes(a, i, out):
    a[:] = a[i]


def permutes_its_own(a, i, out):
    b = a * 2
    b[:] = b[i] + 1
    return b


def writes_after_reading(a, i, out):
    picked = a[i]
    a += 1
    return picked * a


def writes_around(a, i, out):
    out[::2] = 1
    picked = a[i]
    out[1::2] = 2
    a *= 2
    return picked + 1


def accumulates(a, i, out):
    out += a[i]


def ignores(a, i, out):
    a[i]
    return a + 1


def uses_a_part(a, i, out):
    return a[i][:2] * 2


def solves_after(a, i, out):
    picked = a[i]
    np.linalg.inv(np.eye(2) * (i.max() < len(a)))
    return picked * 2


def looks_up_twice(a, i, out):
    return a[i[i]].sum()


def takes(a, i, out):
    return np.take(np.stack([a, a]), i, axis=1)


PROGRAMS = [
    permutes,
    permutes_its_own,
    writes_after_reading,
    writes_around,
    accumulates,
    ignores,
    uses_a_part,
    solves_after,
    looks_up_twice,
    takes,
]


@pytest.mark.parametrize("size", [5, 300_000])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_bad_index_raises_after_the_earlier_writes_and_before_the_later(program, size):
    assert_refuses_bad_indices(jit(program, strict=True), size)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_an_empty_table_has_no_valid_index_past_its_size(shape):
    def outcome(function, index):
        try:
            with warnings.catch_warnings(action="ignore"):
                return function(np.ones(shape), np.array(index, int)).shape
        except IndexError as error:
            return str(error)

    compiled = jit(lambda a, i: a[i] + 1, strict=True)
    compiled(np.ones([2] * len(shape)), np.array([1]))
    for index in ([], [0], [3]):
        assert outcome(compiled, index) == outcome(compiled.__wrapped__, index)


@pytest.mark.parametrize(
    "program",
    [lambda a, i, k: a[i, int(k[0])], lambda a, i, k: a[k[0], i], lambda a, i, k: a[i, k.size]],
)
def test_an_integer_is_checked_beside_an_empty_index(program):
    compiled, table, none = jit(program, strict=True), np.eye(3), np.zeros(0, int)
    for index in (np.arange(3), none):
        assert_agrees(compiled, table, index, np.array([-3]), rtol=0)
    assert compiled.stats().traces == 1
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        compiled(table, none, np.array([3, 3, 3]))


@pytest.mark.parametrize("view", [np.ravel, np.ascontiguousarray])
def test_a_returned_view_of_a_row_that_the_data_picks_shares_memory(view):
    frames = np.arange(12.0).reshape(3, 2, 2)
    brightest = jit(lambda a: view(a[a.sum((1, 2)).argmax()]))(frames)
    assert brightest.ravel().tolist() == [8, 9, 10, 11]
    assert np.shares_memory(brightest, frames)


def test_the_error_has_the_users_line_and_only_the_earlier_warnings():
    @jit(strict=True)
    def f(a, i):
        return np.log(a - 1)[i] / 0

    with pytest.warns(RuntimeWarning) as seen, pytest.raises(IndexError) as caught:
        f(np.ones(2), np.array([0, 2]))
    assert [str(warning.message) for warning in seen] == ["divide by zero encountered in log"]
    assert "np.log(a - 1)[i] / 0" in "".join(traceback.format_exception(caught.value))


def test_a_loop_of_lookups_compiles():
    @jit
    def walk(weights, following, start):
        total, at = 0.0, following[start]
        for _ in range(100):
            total, at = total + weights[at], following[at]
        return total

    assert_agrees(walk, np.arange(7.0), np.arange(7) * 3 % 7, 1, rtol=0)
    assert walk.stats().eager_calls == walk.stats().split_calls == 0

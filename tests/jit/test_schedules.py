"""One schedule serves every offset and extent, and gives the bits that a new one would."""

import itertools

import numpy as np
import pytest
from agreement import assert_same, twin
from anyshape import jit


def made(compiled):
    """How many schedules, and how many loop nests, the calls so far have needed."""
    counts = [case.scheduled() for case in compiled._specializations]
    return tuple(map(sum, zip(*counts, strict=True)))


def check(compiled, *args):
    ours, theirs = twin(args), twin(args)
    result = compiled(*ours)
    assert_same((result, ours), (compiled.__wrapped__(*theirs), theirs))
    return result, ours


def cell(a, i):
    a[i, 3] = a[i - 1, 3] + min(a[i, 2], a[i - 1, 2])


def next_row(a, i):
    a[i] += 0.5 * a[i - 1]


OFFSETS = [
    lambda a, i: a[i] * 2,
    lambda a, i: a[i : i + 8] * a[i, 0],
    lambda a, i: a[i : i + 8].sum(axis=0),
    lambda a, i: a[i : i + 8] @ a[-i],
    lambda a, i: a[i : i + 8, ::2].T.reshape(-1),
    lambda a, i: np.roll(a[0], i),
    lambda a, i: np.cumsum(a[i]) + a[i + 1],
    lambda a, i: (a[i, 1:], 0.0),
    cell,
    next_row,
]


@pytest.mark.parametrize("function", OFFSETS)
def test_a_moving_offset_makes_no_schedule_and_no_nest(function):
    a, compiled = np.random.default_rng(0).random((100, 6)), jit(function, strict=True)
    check(compiled, a, 2)
    first = made(compiled)
    for i in range(3, 90):
        check(compiled, a, i)
    assert made(compiled) == first
    assert first[0] == compiled.stats().traces == 1


def attend(cache, n):
    scores = cache[:, :n] @ cache[:, 0, :, None]
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return (weights / weights.sum(axis=1, keepdims=True) * cache[:, :n]).sum(axis=1)


def fill(cache, n):
    cache[:, :n] += cache[:, n, None]


EXTENTS = [
    lambda cache, n: cache[0, :n, 0].sum(),
    lambda cache, n: np.sin(cache[1, :n]) * 2,
    lambda cache, n: cache[:, :n].mean(axis=1),
    lambda cache, n: cache[:, :n].argmax(),
    lambda cache, n: cache[:, :n].reshape(-1),
    lambda cache, n: np.roll(cache[:, :n], 1, axis=1),
    lambda cache, n: cache[:, :n][:, np.array([0, -1, 1])] + 1,
    attend,
    fill,
]


@pytest.mark.parametrize("function", EXTENTS)
def test_a_growing_extent_makes_a_nest_only_for_each_class(function):
    cache, compiled = np.random.default_rng(0).random((3, 300, 5)), jit(function, strict=True)
    check(compiled, cache, 2)
    _, steps = made(compiled)
    for n in range(3, 256):
        check(compiled, cache, n)
    schedules, nests = made(compiled)
    assert schedules == len(compiled._specializations[0].programs())
    assert nests <= 16 * steps


def test_arguments_that_keep_growing_share_a_schedule():
    compiled = jit(lambda x: np.sqrt(x * x + 1).sum(), strict=True)
    for n in range(2, 200):
        check(compiled, np.arange(float(n)))
    assert made(compiled) == (1, 3)


def test_sizes_that_depend_on_data_share_a_schedule():
    compiled = jit(lambda x, least: (x[x[:, 0] >= least] * x[0]).sum(axis=1), strict=True)
    x = np.arange(600.0).reshape(-1, 3)
    for least in range(0, 590, 3):
        check(compiled, x, float(least))
    schedules, nests = made(compiled)
    assert schedules == 1
    assert nests < 20


def test_sizes_that_take_turns_get_a_schedule_each():
    compiled = jit(lambda x: x - x.mean(axis=0), strict=True)
    batches = [np.ones((rows, 5)) for rows in (32, 17, 9)]
    for x in batches * 4:
        check(compiled, x)
    settled = made(compiled)
    for x in batches * 4:
        check(compiled, x)
    assert made(compiled) == settled
    assert settled[0] == len(batches)


def shift(x, i, j, n):
    x[i : i + n] = x[j : j + n] * 0.5 + 1


@pytest.mark.parametrize("n", [50, 5000])
def test_a_write_that_moves_over_its_reads_and_off_again(n):
    x, compiled = np.random.default_rng(0).random(4 * n), jit(shift, strict=True)
    for i, j in itertools.permutations([0, 1, n - 1, n, 2 * n + 3], 2):
        check(compiled, x, i, j, n)
        check(compiled, x, i, i, n)
    assert made(compiled)[0] == 1


def eliminate(a, i, j):
    a[i:, j:] -= np.outer(a[i:, 0], a[0, j:])
    return a[:i].sum(axis=0)


def normalise(a, i, j):
    part = np.exp(a[:i, :j])
    return part / part.sum(axis=1, keepdims=True), part.sum()


HISTORIES = [
    lambda a, i, j: (a[i:j].sum(), a[:, i:j].sum(axis=0), a[:i, :j].sum(axis=1)),
    lambda a, i, j: (a[:i, :j].T ** 1.7).reshape(-1).sum(),
    lambda a, i, j: (a[:i, None, :3] * a[None, :j, -3:]).sum(axis=(0, 2)),
    lambda a, i, j: np.sort(a[a > a[i % len(a), 0]])[:j].sum(),
    lambda a, i, j: np.concatenate([a[:i], a[j::-1]]).std(axis=0),
    eliminate,
    normalise,
]


@pytest.mark.parametrize("function", HISTORIES)
def test_no_bit_depends_on_the_calls_before(function):
    rng, used = np.random.default_rng(0), jit(function, strict=True)
    base = rng.random((260, 260))
    arrays = [base, base[:40, :9], base.T, base[::-2, 1::3], base[:7].copy()]
    for _ in range(60):
        a = arrays[rng.integers(len(arrays))]
        i, j = (int(2 ** rng.uniform(0, 8.3)) - 1 for _ in range(2))
        got, args = check(used, a, i, j)
        fresh_args = twin((a, i, j))
        fresh = jit(function, strict=True)(*fresh_args)
        assert_same((got, args), (fresh, fresh_args), rtol=0)


def test_a_refused_call_leaves_the_schedule_sound():
    def head(a, n):
        flat = a[:, :n].reshape(-1)
        flat += 1

    compiled = jit(head, strict=True)
    # At the full width the reshape is a view, and the write reaches the argument.
    for n in (4, 2, 4, 3, 4, 2):
        check(compiled, np.zeros((3, 4)), n)


def test_many_results_keep_their_identities():
    def multiples(x):
        results = [x * float(k) for k in range(3000)]
        return results, results[::-1], [each[1:] for each in results]

    results, again, tails = jit(multiples, strict=True)(np.ones(3))
    assert [each[0] for each in results] == list(range(3000))
    assert all(a is b for a, b in zip(results, again[::-1], strict=True))
    assert all(tail.base is each for tail, each in zip(tails, results, strict=True))


@pytest.mark.parametrize("parts", [list, lambda table: list(table.T)])
def test_one_overlap_is_found_among_many_written_arguments(parts):
    @jit
    def descend(weights, gradients):
        for w, g in zip(weights, gradients, strict=True):
            w -= 0.5 * g

    table, gradients = np.zeros((100, 100)), list(np.ones((100, 100)))
    descend(parts(table), gradients)
    assert (table == -0.5).all()
    assert descend.stats().eager_calls == descend.stats().split_calls == 0
    descend(parts(table), [*gradients[:-1], parts(table)[7][::-1]])
    assert (parts(table)[-1] == 0).all()
    assert descend.stats().eager_calls == 1

"""Sizes stay symbolic in deep programs and in indices, and `explain()` names each that does not."""

import functools
import itertools

import decoders
import numpy as np
import pytest
from agreement import assert_agrees, assert_same
from anyshape import jit
from hypothesis import given, settings
from hypothesis import strategies as st

X = np.arange(60.0).reshape(12, 5)


@pytest.mark.parametrize(
    "decode",
    [
        decoders.with_a_cache_in_place,
        functools.partial(decoders.with_a_cache_in_place, window=16),
        decoders.with_a_cache_that_grows,
    ],
)
def test_a_deep_decoder_has_one_plan_for_the_prompt_and_one_for_tokens(decode):
    steps = []
    got = list(decode(lambda f: steps.append(jit(f)) or steps[0], layers=24, steps=50))
    np.testing.assert_allclose(got, list(decode(lambda f: f, layers=24, steps=50)), atol=1e-8)
    assert (steps[0].stats().traces, steps[0].stats().eager_calls) == (2, 0)
    assert steps[0].stats().split_calls == 0


def halved_and_mixed(x, weights):
    for w in weights:
        a, b = np.split(x @ w, 2, axis=1)
        x = a * b
    return x


def weights_of(widths):
    return [np.full((a, 2 * b), 1 / a) for a, b in itertools.pairwise(widths)]


def test_a_layer_that_repeats_adds_no_nonlinear_guard():
    def remainders(layers):
        compiled = jit(halved_and_mixed, strict=True)
        assert_agrees(compiled, np.ones((2, 3)), weights_of([3] * (layers + 1)), rtol=1e-9)
        (spec,) = compiled.state().execution_plans
        return sum("%" in guard for guard in spec.guards)

    assert remainders(20) == remainders(200) < 20


def test_shared_guards_serve_other_widths_and_are_still_checked():
    compiled = jit(halved_and_mixed, strict=True)
    for width in (4, 2, 8):
        assert_agrees(compiled, np.ones((2, width)), weights_of([width] * 41))
    assert compiled.stats().traces == 1
    assert_agrees(compiled, np.ones((2, 4)), weights_of([4] * 35 + [8] * 6))
    with pytest.raises(ValueError, match="equal division"):
        compiled(np.ones((2, 4)), [*weights_of([4] * 40), np.ones((4, 7))])


def test_sizes_past_the_limit_on_guards_are_pinned_and_named():
    compiled, widths = jit(halved_and_mixed, strict=True), list(range(2, 140))
    for rows in (2, 3):
        assert_agrees(compiled, np.zeros((rows, 2)), weights_of(widths))
    assert compiled.stats().traces == 1
    assert "pinned: weights_127_1 to 260, " in compiled.explain()
    assert "too many guards" in compiled.explain()


def test_many_slices_at_one_position_are_right_for_either_sign():
    def f(arrays, start):
        return [a[start : start + 3].sum() for a in arrays]

    compiled, arrays = jit(f, strict=True), [np.arange(float(n)) for n in range(5, 17)]
    for start in range(-20, 20):
        assert_agrees(compiled, arrays, start)
    assert compiled.stats().traces <= 3


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x, n: sum(x for _ in range(n)), "n to 3, because a loop over it is unrolled"),
        (lambda x, n: sum(row for row in x), "x_0 to 12, because a loop over it is unrolled"),
        (lambda x, n: x * len(f"{n + 1}"), "n+1 to 4, because it is turned into text"),
        (lambda x, n: {3: x}[n], "n to 3, because it is a key of a dict"),
        (lambda x, n: x.sum(axis=n - 3), "n-3 to 0, because Python needs its value"),
    ],
)
def test_explain_says_what_is_pinned_where_and_why(f, words):
    compiled = jit(f, strict=True)
    compiled(X, 3)
    pinned = compiled.explain().partition("pinned: ")[2].splitlines()
    assert pinned[0].startswith(words)
    assert f"test_symbolic_sizes.py:{f.__code__.co_firstlineno} in" in pinned[1]


def test_explain_says_when_every_size_is_pinned():
    def differenced(x, lag):
        for _ in [None] * 100:
            x = x[lag:] - x[:-lag]
        return x

    compiled = jit(differenced, strict=True)
    for length in (300, 301):
        assert_agrees(compiled, np.ones(length), 2)
    assert "pinned: every size and int, because" in compiled.explain()
    assert "each value has its own plan" in compiled.explain()


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: x[range(len(x)), y],
        lambda x, y: x[range(1, len(x)), y[1:]],
        lambda x, y: x[range(len(x) - 1, -1, -2)],
        lambda x, y: np.array(range(len(x))) * len(range(2, len(x), 3)),
        lambda x, y: x[[len(x) - 1, 0], [1, 2]],
        lambda x, y: range(len(x)),
    ],
)
def test_a_range_or_a_list_of_sizes_as_an_index_has_one_plan(f):
    compiled = jit(f, strict=True)
    for rows in range(3, 13):
        got, want = (g(X[:rows], np.arange(rows) % 5) for g in (compiled, f))
        assert type(got) is type(want) and np.array_equal(got, want)
    assert compiled.stats().traces == 1


def test_an_update_through_a_range_has_one_plan():
    def f(x, y):
        x[range(x.shape[0]), y] -= 1

    compiled = jit(f, strict=True)
    for rows in range(2, 13):
        assert_agrees(compiled, X[:rows].copy(), np.arange(rows) % 5)
    assert compiled.stats().traces == 1


def test_a_list_of_indices_may_grow():
    def f(table, tokens):
        return table[tokens] + table[tokens[-1]] * tokens[0] / len(tokens)

    compiled = jit(f, strict=True)
    for length in (2, 3, 150, 4):
        assert_agrees(compiled, X, [i % 12 for i in range(1, length + 1)])
    assert compiled.stats().traces == 1
    with pytest.raises(IndexError):
        compiled(X, [])


@pytest.mark.parametrize("cut", [slice(-8, None), slice(None, -1), slice(1, None, 2)])
def test_a_growing_list_may_be_sliced(cut):
    compiled = jit(lambda table, tokens: (table[tokens[cut]], tokens[cut]), strict=True)
    for length in range(9, 40):
        tokens = [i % 12 for i in range(length)]
        rows, part = compiled(X, tokens)
        assert (rows.tolist(), part) == (X[tokens[cut]].tolist(), tokens[cut])
    assert compiled.stats().traces == 1


def assigned(numbers, key):
    target = np.zeros(len(numbers), np.uint8)
    target[key] = numbers
    return target


@pytest.mark.parametrize(
    "narrowed",
    [
        lambda n: np.array(range(n), np.uint8),
        lambda n: np.array([range(n)], np.uint8),
        lambda n: np.asarray(range(int(f"{n}")), np.uint8),
        lambda n: assigned(range(n), slice(None)),
        lambda n: assigned(range(n), np.arange(n)),
    ],
)
def test_a_range_that_does_not_fit_its_dtype_raises(narrowed):
    compiled = jit(narrowed, strict=True)
    assert_same(compiled(256), narrowed(256))
    with pytest.raises(OverflowError):
        compiled(257)


def test_a_recursion_that_halves_a_size_soon_pins_it():
    def total(x):
        return x[0] if len(x) == 1 else total(x[::2]) + total(x[1::2])

    compiled = jit(total, strict=True)
    assert compiled(np.ones(128)) == 128
    assert "pinned: x_0 to 128" in compiled.explain()
    assert len(compiled._specializations[0].recording.ir.premises()) < 60


RANGE_USES = [
    lambda r: (list(r), len(r), bool(r), list(reversed(r))),
    lambda r: (r.start, r.stop, r.step, 2 in r, r.count(1), r == range(3), r != r),
    lambda r: (list(r[1::2]), f"{r}", repr(r), isinstance(r, range), hasattr(r, "index"), r),
    lambda r: np.array(r),
    lambda r: np.array([r, r]).shape,
    lambda r: X[r],
    lambda r: np.isin(X, r),
    lambda r: np.split(X, r),
    lambda r: np.delete(X, r, axis=0),
    lambda r: np.take(X, r, axis=0),
]


@pytest.mark.parametrize("use", RANGE_USES)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(-11, 11), st.integers(-11, 11), st.sampled_from([1, 2, -1, -3]))
def test_a_range_behaves_as_pythons(use, start, stop, step):
    def f(start, stop, step):
        return use(range(start, stop, step))

    compiled = jit(f)
    assert repr(compiled(start, stop, step)) == repr(f(start, stop, step))
    if range(start, stop, step):
        assert compiled.stats().compiled_calls == 1, compiled.explain()


def test_a_long_constant_range_is_still_a_range():
    compiled = jit(lambda x, r: (x[r], r, np.delete(x, range(9))), strict=True)
    assert_same(compiled(X, range(10))[::2], (X[:10], X.ravel()[9:]))
    assert compiled(X, range(11))[1] == range(11)

"""Warnings come in NumPy's order, and one that is an error leaves the arguments as NumPy does."""

import warnings

import numpy as np
import pytest
from agreement import assert_same, twin
from anyshape import jit


def before_the_write(w, g):
    w -= 0.1 * g / np.sqrt(np.sum(g**2))


def in_the_write(w, g):
    w /= g
    w += 1


def between_writes(w, g):
    w[::2] += 1
    g += 0.0
    w[1:3] = 1 / g[:2]
    g[-1] = 7


def in_a_loop(w, g):
    for i in range(1, 40):
        w[i] = w[i - 1] + 1 / (g[i] + (i != 25))


def past_host_calls(w, g):
    w += np.cumsum(w, axis=0)
    later = 1 / g
    np.add.at(w, [0, 0], 1)
    w.sort(axis=0)
    w[0] = later[0]


def before_a_last_host_call(w, g):
    w[np.array([0, 3])] = np.log(g[:2])


def of_a_size(w, g):
    w[0] = 5
    w[1] = g[g > 0].mean()
    w[2] = 6


def outcome(function, args, **which):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", **which)
        with pytest.raises(RuntimeWarning) as caught:
            function(*args)
    return str(caught.value), args


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("make", [lambda: np.ones(50), lambda: np.ones((60, 3000))[::-1, ::3]])
@pytest.mark.parametrize(
    "function",
    [
        before_the_write,
        in_the_write,
        between_writes,
        in_a_loop,
        past_host_calls,
        before_a_last_host_call,
        of_a_size,
    ],
)
def test_a_warning_that_raises_stops_the_writes_where_numpy_does(function, make, strict):
    compiled = jit(function, strict=strict)
    with warnings.catch_warnings(action="error"):
        ours, theirs = ((make(), make()) for _ in range(2))
        compiled(*ours)
        function(*theirs)
    assert_same(ours, theirs)
    assert compiled.stats().compiled_calls == 1
    args = make(), make() * 0
    for which in ({}, {"category": RuntimeWarning, "message": "invalid|divide|Mean"}):
        words, left = outcome(compiled, twin(args), **which)
        due_words, due = outcome(function, twin(args), **which)
        assert words == due_words
        assert_same(left, due)


def test_a_filter_for_other_warnings_leaves_the_call_compiled():
    compiled, w = jit(in_the_write, strict=True), np.ones(3)
    with warnings.catch_warnings(record=True, action="always") as seen:
        warnings.filterwarnings("error", "overflow")
        compiled(w, np.zeros(3))
    assert [str(each.message) for each in seen] == ["divide by zero encountered in divide"]
    assert np.isinf(w).all()


def heard(function, *args):
    with warnings.catch_warnings(record=True, action="always") as seen:
        function(*args)
    return [(each.category, str(each.message)) for each in seen]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.log(np.cumprod(np.minimum(1 / x, 1e200)) * 0),
        lambda x: np.cumprod(np.full(3, 1e200) + np.nan_to_num(x[:0].mean())),
    ],
)
def test_warnings_of_fused_steps_and_of_host_calls_keep_their_order(function):
    due = heard(function, np.zeros(3))
    assert len(due) > 2
    assert heard(jit(function, strict=True), np.zeros(3)) == due


def bump(a):
    a[1:] += 1


def stretched():
    return np.broadcast_arrays(np.zeros(3), np.zeros((1, 3)))[0][0]


def test_a_write_to_a_broadcast_array_warns_as_in_numpy():
    compiled = jit(bump)
    compiled(np.zeros(3))
    assert heard(compiled, stretched()) == heard(bump, stretched()) != []
    assert compiled.stats().compiled_calls == 1


def test_a_broadcast_array_is_read_in_silence_and_its_views_still_warn():
    compiled = jit(lambda a: (a[1:], a * 2), strict=True)
    with warnings.catch_warnings(action="error"):
        view, fresh = compiled(stretched())
    assert heard(bump, view) == heard(bump, stretched()[1:]) != []
    assert heard(bump, fresh) == []

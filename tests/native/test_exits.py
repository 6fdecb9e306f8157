"""Rare turns, which native code must leave to Python with nothing lost or done twice."""

import itertools
import math
import warnings

import numpy as np
import pytest
from anyshape import jit

ENDS = [-(2**63), 3 - 2**63, -(2**62), -7, -2, 0, 3, 9, 2**62, 2**63 - 1]


def forwards(x, starts, stops, out):
    for i in range(len(starts)):
        out[i] = x[starts[i] : stops[i]].sum()


def backwards(x, starts, stops, out):
    for i in range(len(starts)):
        out[i] = len(x[int(starts[i]) : int(stops[i]) : -1])


def written(x, starts, stops, out):
    for i in range(len(starts)):
        x[starts[i] : stops[i] : 2] += 1
        out[i] = x.sum()


@pytest.mark.parametrize("function", [forwards, backwards, written])
def test_the_ends_of_a_slice_may_be_any_ints(function):
    compiled = jit(function, strict=True)
    for start, stop in itertools.product(ENDS, ENDS):
        outs = np.zeros((2, 3))
        for each, out in zip([function, compiled], outs, strict=True):
            each(np.arange(5.0), np.array([1, start, 0]), np.array([3, stop, 2]), out)
        np.testing.assert_array_equal(*outs, err_msg=f"{start}:{stop}")


def test_a_warning_that_a_host_call_has_let_out_is_not_given_again():
    def f(a, out):
        for i in range(len(a)):
            out[i] = np.sqrt(a[i]) - math.gamma(i + 1.5)

    counts = []
    for function in f, jit(f, strict=True):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function(np.array([9.0, -1.0]), np.zeros(2, np.uint8))
        counts.append(sum("sqrt" in str(each.message) for each in caught))
    assert counts == [1, 1]


def test_a_warning_comes_before_the_error_of_a_function_of_numbers():
    def f(a):
        total = 0.0
        for i in range(len(a)):
            total += np.sqrt(a[i]) - math.gamma(a[i])
        return total

    with (
        pytest.warns(RuntimeWarning, match="sqrt"),
        pytest.raises(ValueError, match=r"domain|integer"),
    ):
        jit(f, strict=True)(np.array([9.0, -1.0]))


COUNT = 0


def test_the_else_of_a_loop_that_only_breaks_is_never_taken():
    def f(x, turns):
        global COUNT
        while True:
            x, turns = x + 1, turns - 1
            if turns < 0:
                break
        else:
            COUNT = 0.5
        return COUNT, x

    found, _ = jit(f, strict=True)(np.ones(1), 3)
    assert (found, type(found)) == (0, int)


def test_a_remainder_by_a_large_modulus_needs_no_side_exit():
    def f(values):
        state = 1
        for i in range(len(values)):
            state = (state - int(values[i])) % 1_000_000_007
        return state

    compiled, values = jit(f, strict=True), np.arange(100) * 10**13
    assert compiled(values) == f(values)
    assert compiled.stats().compiled_calls == 1


@pytest.mark.parametrize("rounding", [math.floor, math.ceil])
def test_math_rounds_a_large_numpy_int_as_it_does_in_python(rounding):
    compiled = jit(lambda x, k: (x + 1, rounding(k)))
    for k in np.int64([5, 2**62 + 1]):
        assert compiled(np.ones(2), k)[1] == rounding(k)
    assert compiled.stats().compiled_calls

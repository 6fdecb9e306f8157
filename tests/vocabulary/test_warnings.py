"""A warning of arithmetic has NumPy's very words, which users' filters match."""

import operator
import warnings

import numpy as np
import pytest
from anyshape import jit

LINES = [
    "x[0] / x[0]",
    "x[1] / 0",
    "1 // x[0], x[1] % x[0]",
    "x[2] * x[2], x[2] + x[2], -x[2] - x[2]",
    "x[2] ** 2",
    "(-x[1]) ** 0.5, x[0] ** -1",
    "x.min() / x.min()",
    "x[:0].mean()",
    "x[:0].mean(keepdims=True)",
    "x[x < 0].mean()",
    "x / x[0]",
    "x[0, ...] / x[0]",
    "np.divide(x[1], x[0])",
    "i[1] / i[0], i[1] // i[0], i[1] % 0",
    "i[1] / 0.0",
    "x[1] / i[0]",
    "i[2] + i[2], i[2] * 2",
    "-u[1], u[0] - 1",
]


def words(function, *args):
    with warnings.catch_warnings(record=True, action="always") as seen:
        function(*args)
    return {str(warning.message) for warning in seen}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("line", LINES)
def test_scalars_and_arrays_are_told_apart(line, dtype):
    function = eval(f"lambda x, i, u: ({line})")
    x = np.array([0, 1, np.finfo(dtype).max], dtype)
    args = x, np.array([0, 1, 2**63 - 1]), np.arange(2, dtype=np.uint8)
    due = words(function, *args)
    assert due
    assert words(jit(function, strict=True), *args) == due


def test_an_overflow_with_no_line_of_the_users():
    large = np.int64(2**62)
    due = {"overflow encountered in scalar multiply"}
    assert words(operator.mul, large, large) == due
    assert words(jit(operator.mul, strict=True), large, large) == due


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_appending_a_python_number_warns_where_numpy_does(dtype):
    def outcome(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = function(np.ones(2, dtype))
        return result.tolist(), result.dtype, [each.category for each in caught]

    compiled = jit(lambda v: np.append(v, 0), strict=dtype == "float64")
    assert outcome(compiled) == outcome(compiled.__wrapped__)

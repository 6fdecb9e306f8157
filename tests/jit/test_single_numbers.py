"""Flat functions of single numbers, such as the right-hand sides of ODEs, run with no schedule."""

import itertools
import math
import types
import warnings

import numpy as np
import pytest
from anyshape import jit
from effect_kit import agrees, attempt, plain

GRAVITY = 9.81


def pendulum(t, y, k):
    x, v = y
    return [v, -GRAVITY * math.sin(x) - k * v]


def driven(t, y, k):
    return np.array([y[1], -k * np.sin(y[0]) + np.cos(t) / y[1]])


def as_tuple(t, y, k):
    return k * (y[1] - y[0]), y[0] * (28 - y[1]), y[0] > y[1], np.float32(y[0] * t), len(y) * 2


def zeros(t, y, k):
    dy = np.zeros(4)
    dy[0] = y[0] * y[1]
    dy[-1] += np.sqrt(y[0]) + dy[0]
    return dy


def like(t, y, k):
    dy, flags = np.zeros_like(y), np.empty(len(y), bool)
    dy[1], flags[0], flags[1] = y[0] / y[1], y[0] < t, True
    return dy, flags


def jacobian(t, y, k):
    matrix = np.zeros((2, 3))
    matrix[0, 1], matrix[1, 0] = 1, -k * y[0] * y[1]
    return matrix


def with_math(t, y, k):
    return math.log(y[0]) / math.atan2(y[1], 2), 1 / (1 + math.exp(y[1])), math.pow(y[0], 3)


def twice(t, y, k):
    dy = np.array([y[0] * k])
    return y[0] * y[1], y[0] * y[1], dy, dy, np.array(y[1] + 1), np.array(y[1] + 1)


FUNCTIONS = [pendulum, driven, as_tuple, zeros, like, jacobian, with_math, twice]
VALUES = [1.5, -2.0, 0.0, 1e300, np.inf, np.nan]


def observed(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = attempt(function, *args)
    return result, [(str(each.message), each.lineno) for each in caught]


@pytest.mark.parametrize("t", [0.5, np.float64(0.5)], ids=["float", "float64"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_warnings_and_errors_are_pythons(function, t):
    compiled = jit(function, strict=True)
    for y in itertools.product(VALUES, repeat=2):
        strided = np.array([y, y]).T[:, 0]
        got, want = (observed(f, t, strided, 0.25) for f in (compiled, function))
        # This shows every bit but the sign of a NaN.
        with np.printoptions(floatmode="unique"):
            assert repr(got) == repr(want), y
    assert compiled.stats().traces == 1
    assert "on single numbers" in compiled.explain() and "fused" not in compiled.explain()


def test_a_long_function_of_single_numbers_is_fused():
    def ring(y):
        return np.array([y[i - 1] - 2 * y[i] + y[(i + 1) % 40] for i in range(40)])

    compiled, y = jit(ring, strict=True), np.linspace(0, 1, 40) ** 2
    assert plain(compiled(y)) == plain(ring(y))
    assert "fused" in compiled.explain()


def test_each_result_is_new_and_keeps_its_identity():
    compiled, y = jit(twice, strict=True), np.array([2.0, 3.0])
    first, second = compiled(0.0, y, 1.0), compiled(0.0, y, 1.0)
    assert first[2] is first[3]
    arrays = [*first[3:], *second[3:]]
    assert all(x.flags.writeable for x in arrays)
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


def test_a_scalar_argument_that_a_result_holds_is_not_overwritten():
    def scenario(jit):
        f = jit(lambda t, u: (np.broadcast_to(t, 3), np.asarray(u), t - u))
        return [f(np.float64(n), np.float64(-n)) for n in range(12)]

    agrees(scenario)


@pytest.mark.parametrize("action", ["always", "error"])
def test_state_and_a_warning(action):
    def scenario(jit):
        @jit
        def f(model, y):
            model.calls += 1
            rate = model.k / y[0]
            model.rate = rate
            return np.array([rate])

        model = types.SimpleNamespace(calls=0, k=2.0, rate=None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter(action)
            return [attempt(f, model, np.array([x])) for x in (4.0, 0.0)], model, len(caught)

    agrees(scenario, strict=False)


def test_an_underflow_is_reported_when_it_is_watched():
    compiled, y = jit(jacobian, strict=True), np.array([1e-200, 1e-200])
    with np.errstate(under="warn"):
        got, want = (observed(f, 0.0, y, 1.0) for f in (compiled, jacobian))
    assert plain(got) == plain(want) and want[1]


def test_scipys_solvers_take_the_same_steps():
    integrate = pytest.importorskip("scipy.integrate")

    def solved(function, integrand):
        found = integrate.solve_ivp(function, (0, 5), [1.0, 0.0], args=(0.1,))
        path = integrate.odeint(function, [1.0, 0.0], found.t, args=(0.1,), tfirst=True)
        return plain([found.t, found.y, path, integrate.quad(integrand, 0, 3)])

    functions = [pendulum, lambda x: math.exp(-x * x) / (1 + x)]
    compiled = [jit(function, strict=True) for function in functions]
    assert solved(*compiled) == solved(*functions)
    assert all(function.stats().compiled_calls > 20 for function in compiled)

"""Structured arrays and arrays of constants that a function makes for itself."""

import numpy as np
import pytest
from anyshape import TraceError, grad, jit
from numpy.testing import assert_allclose, assert_array_equal
from slopes import check_gradient

PARAMETERS = np.dtype([("gain", float), ("leak", float), ("steps", np.int32)])
P, RAIN = np.array([0.3, 0.6]), np.array([0.9, 0.7, 0.1, 0.5])


def reservoir(p, rain):
    packed = np.zeros(1, dtype=PARAMETERS)
    packed["gain"], packed["leak"], packed["steps"] = p[0], p[1], 2.9
    record, level = packed[0], np.zeros(len(rain))
    for t in range(1, len(rain)):
        spill = level[t - 1] * record["leak"] if rain[t] < record["gain"] else 0.0
        level[t] = level[t - 1] + record["gain"] * rain[t] * record["steps"] - spill
    return np.sum(level**2)


def particles(p, rain):
    state = np.ones(len(rain), [("place", float, (2,)), ("mass", "f8")])
    state["place"][:, 1] = rain * p[0]
    for i in range(1, len(rain)):
        state[i]["mass"] += state[i - 1]["mass"] * p[1] * state["place"][i, 1]
    state[1:]["place"] *= p
    return np.sum(state["place"].T * state["mass"])


class Tracker:
    def __init__(self, size):
        self.seen, self.level = np.array([[None] * size]).T, 0.0

    def update(self, gain, value):
        self.level += gain * (value - self.level)
        self.seen = np.atleast_2d(value)


def tracked(p, rain):
    tracker, total = Tracker(2), 0.0
    total += p[1] * len(tracker.seen) * (tracker.seen[1, 0] is None)
    for value in rain:
        tracker.update(p[0], value)
        total += tracker.level**2 * p[1]
    return total


@pytest.mark.parametrize("loss", [reservoir, particles, tracked])
def test_gradients(loss):
    rng, slope, compiled = np.random.default_rng(0), grad(loss), jit(loss, strict=True)
    check_gradient(lambda p: loss(p, RAIN), P, order=1)
    for rain in (rng.random(5), rng.random(5), rng.random(70)):
        expected = [(loss(P + h, rain) - loss(P - h, rain)) / 2e-6 for h in 1e-6 * np.eye(2)]
        assert_allclose(slope(P, rain), expected, rtol=1e-6)
        assert_allclose(compiled(P, rain), loss(P, rain))


@pytest.mark.parametrize("fields", [[("a", float)], [("a", float), ("b", bool)], "f8,f8"])
def test_a_field_is_contiguous_only_if_it_is_alone(fields):
    def function(x):
        table = np.zeros(len(x), dtype)
        field = table[dtype.names[0]]
        field.ravel()[:] = x
        field.reshape(-1, 1)[1:] += 1
        return field

    dtype = np.dtype(fields)
    assert_array_equal(jit(function, strict=True)(P), function(P))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.array([[None, 1.5, "a"]]).T,
        lambda: np.full((2, 1), None),
        lambda: np.empty(2, dtype=object),
        lambda: np.array(["up", "down"])[::-1],
    ],
)
def test_each_call_returns_constants_of_its_own(make):
    def function(x):
        labels = make()
        return x * labels.size, labels, labels[:1], labels.copy()

    compiled = jit(function, strict=True)
    for _ in range(2):
        found, expected = compiled(P), function(P)
        found[2][...] = expected[2][...] = "z"
        for a, b in zip(found, expected, strict=True):
            assert_array_equal(a, b, strict=True)


def writes_to_objects(x):
    items = np.array([None, None])
    items[0] = x[0]
    return items[0]


@pytest.mark.parametrize(
    "function",
    [
        writes_to_objects,
        lambda x: np.sum(np.array([1, None]) == 1) * x[0],
        lambda x: np.sum(np.array([1, 2], object) * x),
        lambda x: np.sum(x * np.array([1, 2], object)),
        lambda x: np.array([None, x[0]])[1],
        lambda x: np.zeros(2, PARAMETERS),
        lambda x: np.zeros(2, PARAMETERS)[0],
        lambda x: np.zeros(2, "f8,U3")["f0"],
    ],
)
def test_the_rest_is_left_to_python(function):
    with pytest.raises(TraceError):
        jit(function, strict=True)(P)
    assert_array_equal(jit(function)(P), function(P))

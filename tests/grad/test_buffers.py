"""A differentiated function may write to arrays from outside, which end as after a plain call."""

import math

import numpy as np
import pytest
from anyshape import (
    ShapeError,
    TraceError,
    grad,
    hessian,
    jacfwd,
    jacrev,
    jit,
    jvp,
    value_and_grad,
    vjp,
    vmap,
)
from numpy.testing import assert_allclose, assert_array_equal

P = np.array([0.3, 0.6, -0.4])


def filled(p, work):
    work[:] = np.sin(p[0] * np.arange(len(work))) + p[1]
    return np.sum(work**2) * p[2]


def accumulated(p, work):
    work *= p[0]
    work[1:] += work[:-1] * p[1]
    return np.sum(np.cos(work + p[2]))


def recursion(p, work):
    for t in range(1, len(work)):
        work[t] = p[0] * work[t] + p[1] * work[t - 1]
        if work[t] > 0.9:
            work[t] = np.tanh(work[t] * p[2])
    work **= 2
    return np.sum(np.log1p(work))


def patched(p, work):
    small = work < 0.5
    work[small] = 1e-3
    y = (1 - np.exp(-work / p[0])) / work
    work[small] = 0
    return np.sum(y * p[1] + work * p[2])


def in_one_arm(p, work):
    if work[0] * p[0] > 0.1:
        work[::2] = work[::2] * p[1]
    return np.sum(work**2 * p[2])


def through_a_host_call(p, work):
    np.multiply(work, p[0], out=work)
    work[-1] = np.linalg.det(np.eye(2) + np.outer(work[:2], p[1:]))
    return work @ np.sort(work)


def through_a_reshape(p, work):
    work.reshape(2, -1).ravel()[1:] *= p[0]
    return np.sum(np.sin(work * p[1] + p[2]))


LOSSES = [
    filled,
    accumulated,
    recursion,
    patched,
    in_one_arm,
    through_a_host_call,
    through_a_reshape,
]


def slopes(function, p, *rest):
    """Central differences, each from the present contents of the other arguments."""

    def at(point):
        return function(point, *(x.copy() for x in rest))

    return np.array([(at(p + h) - at(p - h)) / 2e-6 for h in 1e-6 * np.eye(len(p))])


def buffers():
    rng = np.random.default_rng(0)
    return [rng.random(size) for size in (6, 6, 150)]


MODES = {
    "grad": grad,
    "jacfwd": jacfwd,
    "jacrev": jacrev,
    "vjp": lambda f: lambda p, work: vjp(lambda p: f(p, work), p)[1](1.0)[0],
    "jit": lambda f: jit(lambda p, work: grad(f)(p, work), strict=True),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_slopes_are_right_and_the_writes_happen_once(loss, mode):
    slope = MODES[mode](loss)
    for work in buffers():
        expected = slopes(loss, P, work)
        loss(P, plain := work.copy())
        assert_allclose(slope(P, work), expected, rtol=1e-6, atol=1e-7)
        assert_allclose(work, plain, rtol=1e-13)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("second", [hessian, lambda f: jacrev(grad(f))])
def test_second_derivatives(loss, second):
    work = buffers()[0]
    expected = slopes(grad(loss), P, work)
    loss(P, plain := work.copy())
    assert_allclose(second(loss)(P, work), expected, rtol=1e-5, atol=1e-6)
    assert_allclose(work, plain, rtol=1e-13)


class Model:
    def __init__(self, work):
        self.work, self.calls = work, np.zeros(1, int)

    def loss(self, p):
        total = 0.0
        for t in range(100):
            self.calls[0] += 1
            total += self.work[0] * p[1]
            self.work *= np.cos(p[0] / (t + 1))
        self.last = self.work
        return total + self.work.sum() * p[2], self.work


def test_one_plan_serves_each_object_and_its_arrays_stay_themselves():
    step = value_and_grad(lambda p, model: model.loss(p), has_aux=True)
    for work in buffers():
        model, plain = Model(work), Model(work.copy())
        expected = slopes(lambda p, work: Model(work).loss(p)[0], P, work)
        (value, aux), slope = step(P, model)
        assert_allclose([value, *slope], [plain.loss(P)[0], *expected], rtol=1e-6)
        assert aux is work is model.last and model.calls == 100
        assert_allclose(work, plain.work)
    assert step.stats().traces == 1


def test_a_result_may_be_the_buffer():
    def residuals(p):
        work[:] = work * p[0] + p[1] ** 2
        return work[1:]

    work = np.arange(3.0)
    assert_allclose(jacfwd(residuals)(P), [[1, 1.2, 0], [2, 1.2, 0]])
    assert_allclose(jacrev(residuals)(P), [[0.66, 1.2, 0], [0.96, 1.2, 0]])
    before = work.copy()
    value, tangent = jvp(residuals, (P,), (np.array([1.0, 0, 0]),))
    assert_allclose([value, tangent], [work[1:], before[1:]])


@pytest.mark.parametrize("loss", [accumulated, recursion])
def test_in_a_loop_of_steps(loss):
    def descend(p, work, steps):
        for _ in range(steps):
            p = p - 0.001 * grad(loss)(p, work)
        return p

    work, plain = buffers()[0], buffers()[0]
    assert_allclose(jit(descend, strict=True)(P, work, 80), descend(P, plain, 80))
    assert_allclose(work, plain)


def test_a_batch_writes_in_turn():
    work, plain, batch = buffers()[0], buffers()[0], np.stack([P, 2 * P])
    expected = [grad(accumulated)(p, plain) for p in batch]
    assert_allclose(vmap(grad(accumulated), (0, None))(batch, work), expected)
    assert_allclose(work, plain)


def two_names(p, a, b):
    a[:] = a * p[0] + p[1]
    return np.sum(b**2 * p[2])


@pytest.mark.parametrize("other", [lambda a: a, lambda a: a[1:4]])
def test_a_write_shows_under_another_name(other):
    slope = grad(two_names)
    slope(P, *buffers()[:2])
    work, plain = buffers()[0], buffers()[0]
    expected = slopes(lambda p, a: two_names(p, a, other(a)), P, work)
    assert_allclose(slope(P, work, other(work)), expected, rtol=1e-6)
    two_names(P, plain, other(plain))
    with pytest.raises(ShapeError, match="overlaps"):
        slope(P, work, work[::-2])
    assert_allclose(work, plain)


def test_a_pullback_in_a_trace_reads_what_the_buffer_held():
    compiled = jit(lambda p, w: vjp(lambda p: accumulated(p, w), p)[1](1.0)[0], strict=True)
    work = buffers()[0]
    expected = slopes(accumulated, P, work)
    assert_allclose(compiled(P, work), expected, rtol=1e-6)


def test_a_buffer_with_gaps_is_not_taken_for_its_copy():
    def loss(p, work):
        work.ravel()[0] = p[0]
        work[1] += p[1]
        return work.sum()

    slope, table = grad(loss), np.zeros((2, 3))
    assert_array_equal(slope(P, np.zeros((2, 2))), [1, 2, 0])
    with pytest.raises(TraceError, match="not contiguous"):
        slope(P, table[:, :2])
    assert_allclose(grad(filled)(P, table[:, 0]), slopes(filled, P, np.zeros(2)))
    assert table[:, 0].all() and not table[:, 1:].any()


def test_a_parameter_is_not_a_buffer():
    p = P.copy()
    with pytest.raises(TraceError, match="writes to an array that it did not make"):
        grad(accumulated)(p, p)
    assert_array_equal(p, P)


def test_a_call_that_leaves_the_plan_writes_once():
    def loss(x, work):
        scale = 1
        for i in range(len(x)):
            work[i] += math.log(x[i]) / scale
            scale *= 2**31
        return np.sum(work**2)

    slope = grad(loss)
    for size in (1, 4):
        x, work = np.full(size, 2.0), np.ones(size)
        loss(x, plain := work.copy())
        assert_allclose(slope(x, work), plain * 2.0 ** (-31 * np.arange(size)))
        assert_array_equal(work, plain)
    with pytest.raises(ValueError, match=r"domain|positive"):
        slope(-x, work)


def test_a_read_only_buffer_raises():
    slope, work = grad(filled), np.zeros(4)
    slope(P, work)
    work.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        slope(P, work)

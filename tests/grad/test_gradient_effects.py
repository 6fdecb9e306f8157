"""Effects happen once, memory stays bounded, and what people pass without thinking works."""

import math

import numpy as np
import pandas as pd
import pytest
from anyshape import (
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
from anyshape._transforms.replaying.reverse import linearized
from numpy.testing import assert_allclose, assert_array_equal
from test_control_flow import PROGRAMS

X = np.array([0.5, -1.0, 2.0])


def straight(x, rng):
    return np.sum(rng.normal(size=len(x)) * x**2)


def stepped(x, rng):
    total = 0.0
    for value in x:
        total += rng.normal() * value**2
    return total


@pytest.mark.parametrize("loss", [straight, stepped])
@pytest.mark.parametrize("mode", [grad, jacfwd, jacrev, hessian])
def test_each_draw_is_made_once(loss, mode):
    rng, twin, compiled = np.random.default_rng(0), np.random.default_rng(0), mode(loss)
    for _ in range(2):
        noise = twin.normal(size=3)
        assert_allclose(compiled(X, rng), np.diag(2 * noise) if mode is hessian else 2 * noise * X)
    assert rng.random() == twin.random()


@pytest.mark.parametrize("loss", [straight, stepped])
def test_a_pullback_keeps_the_draws_of_its_own_forward_pass(loss):
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    pullbacks = [vjp(lambda x: loss(x, rng), X)[1] for _ in range(2)]
    for pullback, noise in zip(pullbacks, twin.normal(size=(2, 3)), strict=True):
        assert_allclose([pullback(1.0)[0], pullback(2.0)[0]], [2 * noise * X, 4 * noise * X])
    assert rng.random() == twin.random()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.normal(x, np.exp(x)),
        lambda rng, x: rng.normal(x[0], scale=2.0, size=4),
        lambda rng, x: rng.uniform(x, x + x * x, (2, 3)),
        lambda rng, x: rng.exponential(x * x),
        lambda rng, x: rng.lognormal(x, x * x),
        lambda rng, x: rng.laplace(x[1], x[2]),
        lambda rng, x: rng.logistic(x, x * x) + rng.gumbel(x, x * x) + rng.rayleigh(x * x),
    ],
)
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_draw_moves_with_its_location_and_scale(draw, make):
    def loss(x, rng):
        return np.sum(np.sin(draw(rng, x)))

    steps = 1e-6 * np.eye(3)
    expected = [(loss(X + h, make(1)) - loss(X - h, make(1))) / 2e-6 for h in steps]
    assert_allclose(grad(loss)(X, make(1)), expected, atol=1e-5, rtol=1e-5)
    assert_allclose(jacfwd(loss)(X, make(1)), expected, atol=1e-5, rtol=1e-5)
    rows, rng = np.stack([X, 2 * X]), make(1)
    in_turn = [grad(loss)(row, rng) for row in rows]
    assert_allclose(vmap(grad(loss), in_axes=(0, None))(rows, make(1)), in_turn)


class Model:
    def __init__(self):
        self.calls, self.history = 0, []

    def loss(self, x):
        self.calls += 1
        total = 0.0
        for i in range(len(x)):
            total += x[i] ** 2
            print(f"{i}: {total:.1f}")
        self.last = x * 2
        self.history.append(total)
        return total + self.last.sum()


@pytest.mark.parametrize(
    "slope",
    [
        lambda f: grad(f)(X),
        lambda f: jacfwd(f)(X),
        lambda f: vjp(f, X)[1](1.0)[0],
        lambda f: jit(lambda x: grad(f)(x), strict=True)(X),
    ],
)
def test_stores_and_output_happen_once(slope, capsys):
    assert_array_equal(slope((model := Model()).loss), 2 * X + 2)
    assert (model.calls, model.history, [*model.last]) == (1, [5.25], [*2 * X])
    assert capsys.readouterr().out == "0: 0.2\n1: 1.2\n2: 5.2\n"


def test_a_warning_is_given_once():
    def loss(x):
        total = 0.0
        for i in range(len(x)):
            total += np.sum(np.minimum(x[i] / (x + 1), 1) ** 2) if i == 0 else x[i]
        return total

    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        value_and_grad(loss)(X)
    assert len(caught) == 1


def test_an_error_in_a_loop_is_the_functions_own():
    def loss(x, order):
        total = 0.0
        for i in order:
            total += math.log(x[i])
        return total

    slope = grad(loss)
    assert_array_equal(slope(X, np.array([0, 2, 2])), [2, 0, 1])
    with pytest.raises(IndexError):
        slope(X, np.array([0, 3]))
    with pytest.raises(ValueError, match=r"domain|positive"):
        slope(X, np.array([1]))
    with pytest.raises(IndexError):
        jit(lambda x, order: slope(x, order) * 2)(X, np.array([3]))


def test_a_call_that_leaves_the_plan_is_unrolled():
    def loss(x):
        total, scale = 0.0, 1
        for value in x:
            total, scale = total + value / scale, scale * 2**31
        return total

    slope = grad(loss)
    for x in (np.ones(1), np.ones(4)):
        assert_array_equal(slope(x), 2.0 ** (-31 * np.arange(len(x))))


def test_a_call_that_leaves_the_plan_repeats_no_effect(capsys):
    def loss(x):
        print("once")
        total, scale = 0.0, 1
        for value in x:
            total, scale = total + value / scale, scale * 2**31
        return total

    with pytest.raises(TraceError, match="without repeating its effects"):
        grad(loss)(np.ones(4))
    assert capsys.readouterr().out == "once\n"


def test_only_the_forward_pass_of_a_pullback_leaves_its_plan():
    def loss(x):
        total = 1.0
        for value in x:
            total = total * np.sin(value) + value
        return total + np.prod(x)

    for size in (3, 0):
        assert_allclose(vjp(loss, np.ones(size))[1](1.0)[0], grad(loss)(np.ones(size)))


def test_a_list_sees_a_later_write_to_what_it_holds():
    def loss(x):
        y, seen = x * 1.0, []
        for _ in range(len(x)):
            y *= 2
            seen.append(y)
        return np.sum(seen)

    assert value_and_grad(loss)(X)[0] == loss(X)
    assert_array_equal(grad(loss)(X), [24, 24, 24])


@pytest.mark.parametrize(
    "join", [np.array, np.stack, np.vstack, np.hstack, np.concatenate, np.column_stack]
)
@pytest.mark.parametrize("item", [lambda y: y, lambda y: [y[0], 2.0], lambda y: np.outer(y, y)])
def test_a_list_of_arrays_stays_one_plan(join, item):
    def function(x):
        seen, y = [], x[:2]
        for value in x:
            y = np.sin(y) * value
            seen.append(item(y))
        return join(seen)

    compiled = jit(lambda x: jvp(function, (x,), (x,)), strict=True)
    for x in (X, np.linspace(1, 2, 150)):
        expected = (function(x * (1 + 1e-7)) - function(x * (1 - 1e-7))) / 2e-7
        assert_allclose(compiled(x), [function(x), expected], atol=1e-6)
    assert compiled.stats().traces == 1


@pytest.mark.parametrize("program", PROGRAMS)
def test_segments_give_the_same_gradient(program, monkeypatch):
    def losses():
        yield lambda x, a: np.sum(np.sin(program(x, a)))
        monkeypatch.setattr(linearized, "MOST_BYTES", 0)
        monkeypatch.setattr(linearized, "_SHORTEST_SEGMENT", 2)
        yield lambda x, a: np.sin(program(x, a)).sum()

    x = np.random.default_rng(1).normal(size=11)
    whole, cut = (np.hstack(grad(loss, (0, 1))(x, 0.4)) for loss in losses())
    assert_allclose(cut, whole, rtol=1e-11, atol=1e-13)


def test_a_long_loop_over_a_large_array_keeps_little(monkeypatch):
    def loss(u, steps):
        for _ in range(steps):
            u = u + 0.001 * np.sin(u)
        return u.sum()

    monkeypatch.setattr(linearized, "MOST_BYTES", 1 << 20)
    slope, u = grad(loss), np.ones(10_000)
    assert "segment" not in (slope(u, 5), str(slope.state().graph))[1]
    found = slope(u, 900)
    assert "segment" in str(slope.state().graph)
    assert_allclose(found, jvp(lambda u: loss(u, 900), (u[:1],), (u[:1],))[1])


def test_a_result_of_size_one():
    value, slope = value_and_grad(lambda w: w[None] @ X[:, None])(X)
    assert value.shape == (1, 1)
    assert_array_equal(slope, X)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, x, y: np.sum((y - p[0] * x - p[1]) ** 2),
        lambda p, x, y: ((x * p[0] + p[1] - y) ** 2).mean(),
        lambda p, x, y: np.mean(np.log1p(np.exp(-y * (p[0] + p[1] * x)))),
        lambda p, x, y: sum((b - p[0] * a) ** 2 for a, b in zip(x, y, strict=True)),
        lambda p, x, y: np.dot(r := y.values - np.polyval(p, x), r),
        lambda p, x, y: (y - p[0] * x)[x > 0].std() + np.var(p[1] * x[1:]) * x.iloc[0],
    ],
)
@pytest.mark.parametrize("labels", [None, [7, 3, 5], [*"abc"]])
def test_a_series_is_data(loss, labels):
    p, x, y = np.array([0.3, 0.1]), pd.Series(X, labels), pd.Series(X**2, labels)
    expected = [(loss(p + h, x, y) - loss(p - h, x, y)) / 2e-6 for h in 1e-6 * np.eye(2)]
    assert_allclose(grad(loss)(p, x, y), expected, rtol=1e-6, atol=1e-9)


def test_a_series_skips_nan_and_is_not_aligned():
    def loss(p, table, y):
        return np.mean((table["x"] * p - y) ** 2) + table.x[0] * p

    table, y = pd.DataFrame({"x": X}), pd.Series([1.0, np.nan, 2.0])
    slope = value_and_grad(loss)
    assert_allclose(slope(2.0, table, y), [loss(2.0, table, y), 4.5])
    with pytest.raises(TraceError, match="different labels"):
        slope(2.0, table, y[::-1])
    with pytest.raises(TraceError, match="indexed by a label"):
        slope(2.0, table[::-1], y[::-1])

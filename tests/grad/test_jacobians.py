"""`jvp`, Jacobians, Hessians and `stop_gradient`, with JAX's conventions."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from anyshape import (
    ShapeError,
    TraceError,
    grad,
    hessian,
    jacfwd,
    jacobian,
    jacrev,
    jit,
    jvp,
    named,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

X = np.array([0.5, -1.0, 2.0])
BOTH = pytest.mark.parametrize("mode", [jacfwd, jacrev])


def by_differences(function, x, step=1e-6):
    units = np.eye(x.size).reshape(-1, *x.shape)
    columns = [(function(x + step * e) - function(x - step * e)) / (2 * step) for e in units]
    return np.moveaxis(columns, 0, -1).reshape(*np.shape(columns[0]), *x.shape)


def table(x):
    return np.sin(np.outer(x.ravel(), x.ravel()[:2])) * x.sum()


def solved(x):
    return np.linalg.solve(np.outer(x, x) + np.eye(x.size), np.sort(x.ravel()))


def stepped(x):
    y = x.ravel().copy()
    while y @ y < 30:
        y[0] = y[0] * 0.5 + 1
        y = y * 1.3 + 0.01 * np.cos(y)
    return y


@BOTH
@pytest.mark.parametrize("function", [table, solved, stepped])
def test_one_plan_gives_the_axes_of_the_result_and_then_those_of_the_parameter(mode, function):
    compiled = mode(function)
    for shape in [(2, 3), (4, 2), (3, 3)]:
        x = np.random.default_rng(0).normal(size=shape)
        assert_allclose(compiled(x), by_differences(function, x), atol=1e-6)
    assert compiled.stats().traces == 1


@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize("inner", [jacfwd, jacrev, grad])
@pytest.mark.parametrize("function", [table, solved, stepped])
def test_second_derivatives_in_any_order(outer, inner, function):
    def loss(x):
        return np.sum(np.cos(function(x)))

    assert_allclose(outer(inner(loss))(X), by_differences(grad(loss), X), atol=1e-5, rtol=1e-6)


def test_the_hessian_of_rosenbrocks_function():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    compiled = hessian(rosenbrock)
    for x in (np.linspace(-1, 2, size) for size in (5, 3, 40)):
        assert_allclose(compiled(x), optimize.rosen_hess(x), atol=1e-10)
    assert compiled.stats().traces == 1
    assert hessian(lambda x: x**3)(2.0) == 12 and jacfwd(hessian(lambda x: x**3))(2.0) == 6


@BOTH
def test_trees_of_results_hold_trees_of_parameters(mode):
    def model(params, x, scale):
        return {"line": params["w"] * x + params["b"], "both": (scale * params["b"], x.sum())}

    found = mode(model, (0, 2))({"w": X, "b": 2.0}, 2 * X, 5.0)
    assert_array_equal(found["line"][0]["w"], np.diag(2 * X))
    assert_array_equal(found["line"][0]["b"], np.ones(3))
    assert_array_equal(found["line"][1], np.zeros(3))
    assert (found["both"][0][0]["b"], found["both"][0][1]) == (5, 2)
    assert_array_equal(found["both"][1][0]["w"], np.zeros(3))


def test_a_hessian_is_a_tree_of_trees():
    @dataclass
    class Params:
        w: np.ndarray
        b: float
        power: int

    found = hessian(lambda p: np.sum(p.w**p.power) * p.b)(Params(X, 3.0, 2))
    assert_allclose(found.w.w, 6 * np.eye(3))
    assert_allclose([found.w.b, found.b.w], [2 * X, 2 * X])
    assert found.b.b == 0


@pytest.mark.parametrize("mode", [jacfwd, jacrev, jacobian, hessian])
def test_what_comes_beside_the_result(mode):
    found, aux = mode(lambda x: (np.sum(x**2), {"twice": 2 * x, "n": len(x)}), has_aux=True)(X)
    assert_allclose(found, 2 * np.eye(3) if mode is hessian else 2 * X)
    assert_array_equal(aux["twice"], 2 * X)
    assert aux["n"] == 3


@BOTH
def test_dtypes_are_kept_and_no_rows_are_allowed(mode):
    assert mode(np.tanh)(X.astype(np.float32)).dtype == np.float32
    assert mode(np.tanh)(np.zeros(0)).shape == (0, 0)


def test_a_tangent_has_the_form_of_its_value():
    def function(x, a):
        return x * a, math.sin(a), x.argmax(), x, np.ones(2)

    value, tangent, aux = jvp(lambda *x: (function(*x), "aux"), (X, 2.0), (X, 1.0), has_aux=True)
    assert [*map(type, tangent)] == [*map(type, value)] and aux == "aux"
    assert_allclose(tangent[0], 3 * X)
    assert tangent[1:3] == (math.cos(2.0), 0) and not tangent[4].any()
    assert_array_equal(tangent[3], X)
    assert not np.shares_memory(tangent[3], X)
    assert jvp(np.exp, [named(X, "n")], [X])[1].names == ("n",)


def test_a_write_to_a_value_leaves_the_tangent_of_its_source():
    def function(x):
        y = x * 1.0
        z = y + 1
        z[0] = 5
        y[1] = 7
        return y, z

    assert_array_equal(jvp(function, (X,), (np.ones(3),))[1], [[1, 0, 1], [0, 1, 1]])


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda: jvp(np.sin, X, X), (TypeError, TraceError), "must be tuples"),
        (lambda: jvp(np.sin, (X,), (X[:2],)), ShapeError, r"`tangents\[0\]` has the wrong shape"),
        (lambda: jvp(np.add, (X, X), (X,)), TraceError, "`tangents` must be a tuple of 2"),
        (lambda: jvp(np.sin, (1,), (1,)), TraceError, "is an `int`"),
        (lambda: jvp(special.spence, (X,), (X,)), TraceError, "`spence` has no derivative"),
        (lambda: jacrev(np.argsort)(X), TraceError, "integers"),
        (lambda: jacrev(lambda x: x * 1j)(X), TraceError, "holomorphic=True"),
        (lambda: jacfwd(np.abs)(X * 1j), TraceError, "holomorphic=True"),
    ],
)
def test_misuse(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse()


def test_complex_values_follow_jax():
    z = np.array([1 + 2j, -0.5 + 1j])
    assert_allclose(grad(lambda z: np.sum(np.abs(z) ** 2))(z), 2 * z.conj())
    assert grad(lambda z: z.real * 2 + z.imag * 3)(1 + 1j) == 2 - 3j
    assert_allclose(grad(np.sin, holomorphic=True)(z[0]), np.cos(z[0]))
    assert_allclose(vjp(lambda z: z * z, z)[1](z)[0], 2 * z * z)
    assert_allclose(jvp(np.conj, (z,), (z,))[1], z.conj())
    assert_allclose(jacfwd(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    assert_allclose(jacrev(lambda z: z.imag)(z), -1j * np.eye(2))
    for mode in (jacfwd, jacrev):
        assert_allclose(mode(np.exp, holomorphic=True)(z), np.diag(np.exp(z)))


def test_stop_gradient_makes_a_constant():
    def loss(x):
        held = stop_gradient({"x": x, "n": 2})
        total = 0.0
        for i in range(len(x)):
            total += x[i] * stop_gradient(x[i]) ** held["n"]
        return total + np.sum(x * special.spence(held["x"] ** 2))

    slope = X**2 + special.spence(X**2)
    for found in (grad(loss)(X), jacfwd(loss)(X), grad(lambda x: vmap(loss)(x).sum())(X[None])[0]):
        assert_allclose(found, slope)
    assert value_and_grad(lambda x: x * stop_gradient(x))(3.0) == (9.0, 3.0)
    assert not hessian(lambda x: x @ stop_gradient(x))(X).any()


def test_a_fit_runs_whole_inside_jit():
    t = np.linspace(0, 1, 20)

    def residuals(p):
        return p[0] * np.exp(-p[1] * t) - 2 * np.exp(-3 * t)

    @jit(strict=True)
    def gauss_newton(p):
        while np.abs(r := residuals(p)).max() > 1e-10:
            j = jacfwd(residuals)(p)
            p = p - np.linalg.solve(j.T @ j, j.T @ r)
        return p

    assert_allclose(gauss_newton(np.array([1.0, 2.0])), [2, 3])


@pytest.mark.parametrize("transform", [jacfwd, jacrev, hessian, vmap])
def test_pickling(transform):
    assert_array_equal(pickle.loads(pickle.dumps(transform(np.tanh)))(X), transform(np.tanh)(X))

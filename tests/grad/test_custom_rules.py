"""`custom_vjp`, around code that can be traced and code that cannot."""

import functools
import pickle

import numpy as np
import pytest
from anyshape import TraceError, custom_vjp, grad, hessian, jacfwd, jacrev, jit, jvp, vjp, vmap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

X = np.array([0.5, 1.0, 2.0])


@custom_vjp
def tripled_slope(x, scale=1.0):
    return np.sin(x) * scale


tripled_slope.defvjp(
    lambda x, scale: (np.sin(x) * scale, (np.cos(x), scale)),
    lambda kept, g: (3 * g * kept[0] * kept[1], None),
)


def in_a_loop(x):
    total = 0.0
    for value in x:
        total += tripled_slope(value) if value > 0 else value
    return total


@pytest.mark.parametrize("mode", [grad, jacfwd, jacrev, lambda f: jit(grad(f), strict=True)])
@pytest.mark.parametrize(
    "loss", [lambda x: tripled_slope(x).sum(), lambda x: vmap(tripled_slope)(x).sum(), in_a_loop]
)
def test_the_rule_replaces_the_derivative(mode, loss):
    assert_allclose(mode(loss)(X), 3 * np.cos(X))


def test_it_composes():
    assert_array_equal(jit(tripled_slope, strict=True)(X), np.sin(X))
    assert_allclose(vmap(grad(tripled_slope))(X), 3 * np.cos(X))
    assert_allclose(hessian(lambda x: tripled_slope(x).sum())(X), np.diag(-3 * np.sin(X)))
    assert_allclose(vjp(tripled_slope, X)[1](X)[0], 3 * X * np.cos(X))
    assert grad(lambda s: tripled_slope(X, scale=s).sum())(2.0) == 0
    assert pickle.loads(pickle.dumps(tripled_slope)) is tripled_slope


def test_a_rule_sees_the_cotangents_of_all_results_at_once():
    @functools.partial(custom_vjp, nondiff_argnums=(0,))
    def clipped(most, tree):
        return tree

    def backward(most, _, g):
        length = np.sqrt(g["a"] @ g["a"] + g["b"] ** 2)
        if length > most:
            return ({key: value * most / length for key, value in g.items()},)
        return (g,)

    clipped.defvjp(lambda most, tree: (tree, None), backward)

    def loss(tree, most):
        tree = clipped(most, tree)
        return 3 * tree["a"][0] + 4 * tree["b"]

    slope = grad(loss)
    for most, scale in [(1.0, 0.2), (9.0, 1)]:
        found = slope({"a": X, "b": 1.0}, most)
        assert_allclose([*found["a"], found["b"]], np.array([3, 0, 0, 4]) * scale)
    assert slope.stats().traces == 1


def test_one_may_be_made_inside_the_function():
    def loss(x):
        rounded = custom_vjp(np.round)
        rounded.defvjp(lambda x: (np.round(x), None), lambda _, g: (g,))
        return np.sum(rounded(x) ** 2)

    assert_array_equal(grad(loss)(X), 2 * np.round(X))


@pytest.mark.parametrize("low", [0.0, 0.9], ids=["any argument", "made-up arguments raise"])
@pytest.mark.parametrize("pack", [lambda y: y, lambda y: {"f": lambda: y}], ids=["array", "object"])
def test_code_that_cannot_be_traced_is_a_host_call(low, pack):
    @custom_vjp
    def cube_root(a):
        return np.array([optimize.brentq(lambda y, a=x: y**3 - a, low, 9) for x in a])

    def backward(kept, g):
        return (g / (3 * (kept["f"]() if type(kept) is dict else kept) ** 2),)

    cube_root.defvjp(lambda a: (y := cube_root(a), pack(y)), backward)
    slope = grad(lambda x: np.sum(x * cube_root(x + 1)))
    for x in (X, np.linspace(1, 5, 7)):
        assert_allclose(slope(x), np.cbrt(x + 1) + x / 3 / np.cbrt(x + 1) ** 2)
    assert slope.stats().traces == 1
    assert_allclose(vmap(slope)(np.stack([X, X])), [slope(X)] * 2)
    assert_allclose(jacrev(cube_root)(X + 1), np.diag(1 / 3 / np.cbrt(X + 1) ** 2))
    with pytest.raises(TraceError, match="no derivative"):
        jvp(cube_root, (X + 1,), (X,))


@pytest.mark.parametrize(
    ("fwd", "bwd", "words"),
    [
        (None, None, "has no rule"),
        (lambda x: x, lambda _, g: (g,), "`fwd` must return a pair"),
        (lambda x: (x, None), lambda _, g: g, "`bwd` must return a tuple of 1"),
        (lambda x: (x, None), lambda _, g: (g[1:],), "does not have its shape"),
    ],
)
def test_misuse(fwd, bwd, words):
    function = custom_vjp(lambda x: x)
    if fwd:
        function.defvjp(fwd, bwd)
    with pytest.raises(TraceError, match=words):
        grad(lambda x: function(x).sum())(X)

"""`custom_vjp`, around code that can be traced and code that cannot."""

import functools
import pickle

import numpy as np
import pytest
from anyshape import (
    TraceError,
    custom_vjp,
    grad,
    hessian,
    jacfwd,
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


def straight(function):
    return lambda x: np.sum(function(x))


def looped(function):
    def loss(x):
        total, turns = 0.0, 0.0
        while turns < x[0] + 1.25:
            total, turns = total + np.sum(function(x)), turns + 1
        return total / turns

    return loss


def by_element(function):
    return lambda x: np.sum(vmap(function)(x))


PLACES = pytest.mark.parametrize("place", [straight, looped, by_element])
MODES = pytest.mark.parametrize("mode", [grad, jacfwd])


def with_rule(function, bwd):
    """`bwd` gets the argument, the result and its cotangent."""
    custom = custom_vjp(function)
    custom.defvjp(lambda x: (y := custom(x), (x, y)), lambda kept, g: (bwd(*kept, g),))
    return custom


def bisected_root(a):
    low, high = 0 * np.ones_like(a), 4 * np.ones_like(a)
    for _ in range(50):
        middle = (low + high) / 2
        is_over = middle * middle > a
        low, high = np.where(is_over, low, middle), np.where(is_over, middle, high)
    return low


@PLACES
@MODES
@pytest.mark.parametrize(
    "function",
    [lambda x: (x > 1) * 1.0, lambda x: np.ones(np.shape(x)), lambda x: stop_gradient(x)],
    ids=["comparison", "constant", "stopped"],
)
def test_the_rule_serves_a_result_that_has_no_slope_of_its_own(place, mode, function):
    assert_allclose(mode(place(with_rule(function, lambda x, y, g: g * x)))(X), X)


def test_the_value_of_such_a_result_ignores_what_the_argument_holds():
    step = with_rule(lambda x: (x > 0).astype(np.float32), lambda x, y, g: 2 * g)
    for x in (np.array([np.nan, np.inf, -np.inf, 1e300]), np.zeros(0), np.zeros((2, 0)), 1e300):
        value, slope = value_and_grad(lambda x: step(np.asarray(x)).sum())(x)
        assert value == np.sum(x > 0)
        assert_array_equal(slope, np.full(np.shape(x), 2.0))
    assert grad(with_rule(lambda x: 1.0 if x > 0 else 0.0, lambda x, y, g: g * x))(3.0) == 3


@PLACES
@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@MODES
def test_an_outer_derivative_uses_the_rule_for_a_call_in_fwd(place, outer, mode):
    root = with_rule(bisected_root, lambda x, y, g: g / (2 * y))
    assert_allclose(outer(mode(place(root)))(X), np.diag(-0.25 * X**-1.5))


def test_so_do_higher_ones_and_calls_on_other_arguments():
    root = with_rule(lambda x: np.round(np.sqrt(x), 12), lambda x, y, g: g / (2 * y))
    assert grad(grad(grad(root)))(4.0) == pytest.approx(3 / 8 * 4**-2.5)
    other = custom_vjp(root.fun)
    other.defvjp(lambda x: (other(x), other(4 * x)), lambda y, g: (g / y,))
    assert grad(grad(grad(other)))(4.0) == pytest.approx(3 / 8 * 4**-2.5)


def test_a_second_derivative_does_not_draw_again():
    rng, noisy = np.random.default_rng(0), custom_vjp(np.exp)
    noisy.defvjp(lambda x: (y := noisy(x), y * rng.random()), lambda y, g: (g * y,))
    with pytest.raises(TraceError, match="would repeat an effect"):
        grad(grad(noisy))(1.0)


def scaled_by(a):
    return with_rule(lambda x: a * x, lambda x, y, g: 3 * a * g)


@PLACES
@MODES
def test_a_closure_may_hold_data_but_no_parameter(place, mode):
    slope = mode(lambda x, a: place(scaled_by(np.sin(a)))(x))
    assert_allclose(slope(X, 2.0), np.full(3, 3 * np.sin(2.0)))
    stopped = mode(lambda x: place(scaled_by(stop_gradient(x[2])))(x))
    assert_allclose(stopped(X), np.full(3, 6.0))
    for refused in (
        lambda: mode(lambda x: place(scaled_by(x[2]))(x))(X),
        lambda: mode(lambda a: place(scaled_by(a))(X))(2.0),
        lambda: mode(lambda a: place(scaled_by(a * a))(X))(2.0),
    ):
        with pytest.raises(TraceError, match="closes over a value that depends on a parameter"):
            refused()


@MODES
@pytest.mark.parametrize("x", [2.0, np.float64(2), X])
def test_a_closure_is_refused_even_if_it_holds_the_argument(mode, x):
    with pytest.raises(TraceError, match="closes over"):
        mode(lambda x: np.sum(scaled_by(x)(x)))(x)


@MODES
def test_a_closure_is_found_in_a_loop_and_may_change_from_turn_to_turn(mode):
    def halved(a, x):
        while x.sum() > 0.1:
            x = x * a
        return x

    with pytest.raises(TraceError, match="closes over"):
        mode(lambda x: with_rule(functools.partial(halved, x[0]), lambda x, y, g: g)(x).sum())(X)

    def loss(x, weights):
        total, i = 0.0, 0
        while weights[i] > 0:
            total, i = total + scaled_by(weights[i] ** 2)(x).sum(), i + 1
        return total

    assert_allclose(mode(loss)(X, np.array([1.0, 2.0, 0.0])), np.full(3, 15.0))


@PLACES
@pytest.mark.parametrize(
    "bwd",
    [
        lambda g: np.clip(g, -3, 3),
        np.sign,
        lambda g: g / np.sqrt(np.sum(g * g)),
        lambda g: np.maximum(g, 0),
        lambda g: g + 1,
    ],
    ids=["clip", "sign", "unit", "positive", "offset"],
)
def test_a_rule_that_is_not_linear_has_reverse_mode_only(place, bwd):
    identity = with_rule(lambda x: x, lambda x, y, g: bwd(g))
    assert_allclose(grad(straight(lambda x: identity(x) ** 2))(X), bwd(2 * X))
    assert np.isfinite(grad(place(identity))(X)).all()
    with pytest.raises(TraceError, match="not linear in its cotangent"):
        jacfwd(place(identity))(X)


@PLACES
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_linear_rule_may_test_its_cotangent(place, dtype):
    def bwd(x, y, g):
        return vjp(lambda x: np.where(x > 0.7, np.sqrt(x), 0), x)[1](np.where(g == 0, 0, g))[0]

    found = jacfwd(place(with_rule(np.sqrt, bwd)))(X.astype(dtype))
    assert_allclose(found, [0, 0.5, 0.5 / np.sqrt(2)], rtol=1e-6)


@pytest.mark.parametrize("place", [straight, looped])
@MODES
def test_bwd_may_write_to_what_it_is_given(place, mode):
    def bwd(x, y, g):
        g[x < 0.7] = 0
        y *= 2
        g *= y
        return g

    function = with_rule(np.exp, bwd)
    found = mode(place(lambda x: function(x) + x))(X)
    assert_allclose(found, 1 + 2 * np.exp(X) * (X > 0.7))


@functools.partial(custom_vjp, nondiff_argnums=(0,))
def fixed_point(step, a):
    x = np.zeros(3)
    while np.abs(step(a, x) - x).max() > 1e-12:
        x = step(a, x)
    return x


def fixed_point_bwd(step, kept, g):
    a, x = kept
    pullback, total = vjp(step, a, x)[1], g
    while np.abs(g + pullback(total)[1] - total).max() > 1e-12:
        total = g + pullback(total)[1]
    return pullback(total)[:1]


fixed_point.defvjp(lambda step, a: (x := fixed_point(step, a), (a, x)), fixed_point_bwd)


def half_cosine(a, x):
    return 0.5 * np.cos(x) + a


@pytest.mark.parametrize("place", [straight, looped])
def test_a_host_call_takes_a_function_only_from_outside(place):
    loss = place(lambda a: fixed_point(half_cosine, a))
    assert_allclose(grad(loss)(X), 1 / (1 + 0.5 * np.sin(fixed_point(half_cosine, X))))
    with pytest.raises(TraceError, match="a function that is made inside the derivative"):
        grad(place(lambda a: fixed_point(lambda a, x: half_cosine(a, x), a)))(X)
    for transform in (jacfwd, hessian, lambda f: jacrev(grad(f))):
        with pytest.raises(TraceError, match="`custom_vjp` whose rules cannot be compiled"):
            transform(loss)(X)


@MODES
def test_an_argument_may_be_named_or_have_a_type_that_depends_on_the_path(mode):
    function = with_rule(np.sin, lambda x, y, g: 3 * g * np.cos(x))

    def loss(x):
        total = 0
        while total < 1:
            total += x[0]
        return function(total)

    assert_allclose(mode(loss)(X), [6 * np.cos(1), 0, 0])
    assert_allclose(np.asarray(mode(straight(function))(named(X, "i"))), 3 * np.cos(X))


@pytest.mark.parametrize("place", [straight, looped])
@MODES
def test_the_function_may_write_to_its_argument(place, mode):
    def doubles(x):
        x *= 2
        return x

    function = with_rule(doubles, lambda x, y, g: 5 * g)
    assert_allclose(mode(place(lambda x: function(x * 1)))(X), np.full(3, 5.0))

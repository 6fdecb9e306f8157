"""What `grad`, `value_and_grad` and `vjp` take and return, and how they compose."""

import copy
import gc
import inspect
import math
import pickle
import sys
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from agreement import assert_same
from anyshape import (
    ContractError,
    Float,
    NamedArray,
    ShapeError,
    checked,
    grad,
    jit,
    named,
    trace,
    value_and_grad,
    verify,
    vjp,
)
from anyshape import TensorType as Type
from scipy.optimize import rosen_der, rosen_hess_prod
from slopes import check_gradient
from workloads import rosenbrock

X = np.array([0.5, -1.0, 2.0])


def energy(x, scale=1.0):
    """Half a sum of squares."""
    return 0.5 * scale * np.sum(x**2)


@grad
def decorated(x):
    return np.sum(x**3)


class Layer(NamedTuple):
    weights: np.ndarray
    bias: float


# Arguments and results


def test_a_gradient_has_the_structure_of_its_parameter():
    def loss(p):
        return np.sum(p["layers"][0].weights * p["layers"][0].bias) + p["rest"][0] * p["rest"][1]

    weights = np.ones((2, 3), np.float32)
    params = {"layers": [Layer(weights, 3.0), None], "rest": (np.float32(2), np.array(5.0))}
    gradient = grad(loss)(params)
    layer, nothing = gradient["layers"]
    assert (type(gradient["layers"]), nothing) == (list, None)
    assert_same(layer, Layer(3 * weights, 6.0))
    assert_same(gradient["rest"], (np.float32(5), np.array(2.0)))


def test_argnums_and_has_aux():
    def loss(a, b, *, c):
        return np.sum(a * b) * c, {"mean": a.mean(), "label": "a"}

    (value, aux), (of_b, of_a) = value_and_grad(loss, (1, 0), has_aux=True)(X, 2 * X, c=3)
    assert (value, aux) == (31.5, {"mean": 0.5, "label": "a"})
    assert_same((of_b, of_a), (3 * X, 6 * X))
    assert_same(grad(loss, -1, has_aux=True)(X, X, c=1)[0], X)
    assert_same(grad(energy, [1])(X, 2.0), (2.625,))


def test_one_array_is_a_parameter_only_where_it_is_passed_as_one():
    assert_same(grad(lambda a, b: np.sum(a * b**2 * X))(X, X), X**3)
    assert_same(grad(lambda p: np.sum(p[0] * p[1] ** 2))((X, X)), (X**2, 2 * X**2))


def test_each_gradient_is_memory_of_its_own():
    gradients = grad(lambda p: np.sum((p[0] + p[1]) * X) + np.sum(p[2] + p[3]))([X] * 5)
    assert all(g.flags.owndata and g.flags.writeable for g in gradients)
    assert len({id(g) for g in (X, *gradients)}) == 6


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (1, 5), (4, 1), (700, 9)])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: x[::-1, ::-1]])
def test_any_sizes_and_strides(shape, layout):
    x = layout(np.random.default_rng(0).standard_normal(shape))
    gradient = grad(lambda x: np.sum(x[1:] * x[:-1]) + np.sum(x.reshape(-1) ** 2))(x)
    expected = 2 * x
    expected[1:] += x[:-1]
    expected[:-1] += x[1:]
    assert_same(gradient, expected, order=False)


def test_what_the_result_does_not_depend_on_is_marked_undefined():
    gradient = grad(lambda p: np.sum(p[0] * np.floor(p[1])) + p[2] * 2)
    assert_same(gradient((X, X, 1.0, 1.0))[1::2], (np.zeros(3), 0.0))
    undefined = [kind.undefined() for kind in gradient.state().graph.output_types]
    assert undefined == [False, True, False, True]


def test_only_what_requires_a_gradient_is_differentiated():
    gradient = grad(lambda w, x: np.sum(np.sin(x) @ w))
    gradient(X, np.ones((2, 3)))
    lines = str(gradient.state().graph).splitlines()
    assert ["requires_grad" in line for line in lines if " = sin " in line] == [False]
    assert ["requires_grad" in line for line in lines if " = matmul " in line] == [True, False]
    assert not any(" = cos " in line for line in lines)


# Python floats


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a * b - a / b + 2) ** 3 + 2**a + a**b - (-a),
        lambda a, b: math.sin(a) * math.cos(b) + math.tan(a * b) + math.atan2(a, b),
        lambda a, b: math.exp(a) / math.sqrt(b) + math.log(b) * math.log1p(a) + math.expm1(a),
        lambda a, b: math.asin(a) + math.acos(a / b) * math.atan(b) + math.pow(b, a),
        lambda a, b: math.sinh(a) * math.cosh(b) + math.tanh(a) + math.log2(b) * math.log10(a),
        lambda a, b: math.radians(a) * math.degrees(b) + math.copysign(a, -b) * math.fabs(-b),
        lambda a, b: max(a, b) * min(a, b, 1.0) + abs(a - b) + b % a + b // a + round(b) * a,
        lambda a, b: (a if a > b else b * a) * math.floor(b) + int(b) * float(a),
        lambda a, b: np.sum(a * X + np.exp(b * a) * X**2) + np.array([a, b]) @ [b, 2.0],
        lambda a, b: (
            math.erf(a) * math.lgamma(b) + math.hypot(a, b) * math.acosh(b) / math.gamma(a)
        ),
        lambda a, b: math.log(np.exp(a) + 1, b) / float(np.sum(b * X)) + math.erfc(X[0] * a) ** 2,
        lambda a, b: a,
    ],
)
def test_python_arithmetic_on_floats(function):
    check_gradient(function, 0.6, 1.7)


def test_a_float_stays_a_python_float_and_costs_no_retrace():
    def loss(scale, x):
        assert isinstance(scale, float)
        return np.sum(x * scale**2)

    compiled, x = value_and_grad(loss), X.astype(np.float32)
    for scale in (1.0, 2.0, -3.0):
        assert_same(compiled(scale, x), (loss(scale, x), 3 * scale))
    assert compiled.stats().traces == 1


def test_a_branch_on_a_float_is_guarded():
    gradient = grad(lambda x: x**2 if x > 0 else -3 * x)
    assert [gradient(x) for x in (2.0, -1.0, 4.0)] == [4, -3, 8]
    assert gradient.stats().traces == 2


# Composition


def test_derivatives_of_any_order():
    function, expected = np.sin, [np.cos(0.3), -np.sin(0.3), -np.cos(0.3), np.sin(0.3)]
    for slope in expected:
        function = grad(function)
        assert function(0.3) == pytest.approx(slope)
    assert grad(grad(grad(lambda x: x**4 + math.exp(2 * x))))(0.5) == pytest.approx(12 + 8 * math.e)


def test_a_hessian_vector_product_has_one_trace():
    product, rng = grad(lambda x, v: grad(rosenbrock)(x) @ v), np.random.default_rng(0)
    for size in (2, 5, 3000):
        x, v = rng.standard_normal((2, size))
        assert_same(product(x, v), rosen_hess_prod(x, v), rtol=1e-10)
    assert product.stats().traces == 1


def test_an_inner_gradient_does_not_confuse_its_parameter_with_the_outer_one():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    assert_same(grad(lambda x: np.sum(grad(lambda y: np.sum(x * y * y))(x)))(X), 4 * X)


def test_the_gradient_of_a_jit_function():
    compiled = jit(rosenbrock)
    assert_same(grad(compiled)(X), rosen_der(X))
    assert_same(jit(grad(compiled), strict=True)(X), rosen_der(X))
    assert_same(jit(lambda x: grad(jit(rosenbrock))(x), strict=True)(X), rosen_der(X))


@pytest.mark.parametrize("is_made_inside", [False, True])
def test_a_training_step_is_one_plan(is_made_inside):
    def loss(params, x):
        return np.mean(np.tanh(x @ params["w"] + params["b"]) ** 2)

    outside = value_and_grad(loss)

    def step(params, x, rate):
        value, slopes = (value_and_grad(loss) if is_made_inside else outside)(params, x)
        for name in params:
            slopes[name] *= rate
            params[name][...] -= slopes[name]
        return value

    compiled, rng = jit(step, strict=True), np.random.default_rng(0)
    ours = {"w": rng.standard_normal((3, 2)), "b": np.zeros(2)}
    theirs = copy.deepcopy(ours)
    for rows in (8, 5, 100):
        x = rng.standard_normal((rows, 3))
        assert_same(compiled(ours, x, 0.1), step(theirs, x, 0.1))
        assert_same(ours, theirs)
    assert (compiled.stats().traces, len(compiled.state().execution_plans)) == (1, 1)


def test_a_gradient_is_traced_from_types():
    graph = trace(grad(energy), Type.parse("float32[n, 3]"))
    assert list(map(str, graph.output_types)) == ["float32[n, 3]"]


def test_contracts_hold_inside_and_outside_a_gradient():
    @checked
    def loss(w: Float[np.ndarray, " d"], x: Float[np.ndarray, "n d"]) -> Float[np.floating, ""]:
        return np.sum(w * x)

    @checked
    def slope(w: Float[np.ndarray, " d"], x: Float[np.ndarray, "n d"]) -> Float[np.ndarray, " d"]:
        return gradient(w, x)

    gradient = grad(loss)
    for rows in (2, 7):
        assert_same(slope(X, np.ones((rows, 3))), np.full(3, float(rows)))
    assert gradient.stats().traces == 1
    verify(slope)
    with pytest.raises(ContractError):
        gradient(X, np.ones((2, 1)))


def test_gradients_keep_names():
    def loss(params, x):
        return np.sum((x @ params[0]).mean("N") * params[1])

    w, b = named(np.ones((3, 2)), "D K"), named(np.array([1.0, 2.0]), "K")
    of_w, of_b = grad(loss)((w, b), named(np.ones((4, 3)), "N D"))
    assert (type(of_w), of_w.names, of_b.names) == (NamedArray, ("D", "K"), ("K",))
    assert_same((np.asarray(of_w), np.asarray(of_b)), (np.ones((3, 1)) * [1, 2], np.full(2, 3.0)))
    with pytest.raises(ShapeError):
        grad(loss)((w, b.rename("J")), named(np.ones((4, 3)), "N D"))


# vjp


def test_vjp_of_several_results_and_primals():
    def function(x, scale):
        return {"scaled": x * scale, "best": x.argmax(), "total": (x**2).sum()}, "aux"

    value, pullback, aux = vjp(function, X, 2.0, has_aux=True)
    assert_same(value, function(X, 2.0)[0])
    assert aux == "aux"
    for row in np.eye(3):
        gradients = pullback({"scaled": row, "best": None, "total": 10})
        assert_same(gradients, (2 * row + 20 * X, float(X @ row)))


def test_a_pullback_is_unaffected_by_later_changes():
    x, data, scale = X.copy(), np.arange(12.0).reshape(3, 4)[::-1, ::2], 2.0
    expected = 4 * X * data.sum(1)
    value, pullback = vjp(lambda x: x**2 * scale * data.ravel().reshape(3, 2).sum(1), x)
    x[:], data[:], value[:], scale = 0, 0, 0, 0.0
    assert_same(pullback(np.ones(3)), (expected,))


def test_vjp_traces_once_for_all_sizes_and_closures():
    def traced_frames(size):
        frames, weights = [], np.arange(size)
        sys.setprofile(lambda frame, *_: frames.append(frame.f_code.co_name))
        try:
            (gradient,) = vjp(lambda x: x * weights, np.ones(size))[1](np.ones(size))
        finally:
            sys.setprofile(None)
        assert_same(gradient, weights.astype(float))
        return frames.count("record")

    assert [traced_frames(size) > 0 for size in (3, 4, 500)] == [True, False, False]


def test_vjp_of_a_result_whose_size_depends_on_the_data():
    value, pullback = vjp(lambda x: x[x > 0] ** 2, X)
    assert_same(pullback(np.ones_like(value)), (np.array([1.0, 0, 4]),))


def test_vjp_inside_a_trace_gives_forward_mode():
    def jvp(x, tangent):
        value, pullback = vjp(np.cumprod, x)
        return vjp(lambda u: pullback(u)[0], value)[1](tangent)[0]

    assert_same(jit(jvp, strict=True)(X, np.array([1.0, 0, 0])), np.array([1.0, -1, -2]))


@pytest.mark.parametrize(
    ("cotangent", "error", "words"),
    [
        ((np.ones(2), 1.0), ShapeError, r"`cotangent\[0\]` must have the shape \(3,\), not \(2,\)"),
        ((named(X, "B"), 1.0), ShapeError, "must have the names"),
        ((X, 1j), TypeError, "must hold real numbers"),
        (X, ValueError, "must be a tuple of 2"),
    ],
)
def test_a_cotangent_must_be_like_the_result(cotangent, error, words):
    _, pullback = vjp(lambda x: (x * 2, x.sum()), named(X, "A"))
    assert pullback((X, 1.0))[0].names == ("A",)
    with pytest.raises(error, match=words):
        pullback(cotangent)


# As a compiled function


def test_it_looks_like_the_function():
    gradient = grad(energy)
    assert (gradient.__name__, gradient.__doc__) == ("energy", energy.__doc__)
    assert inspect.signature(gradient) == inspect.signature(energy)
    assert repr(grad(gradient)) == "<grad(grad(energy))>"
    gradient(X)
    assert "fused over [x_0]" in gradient.explain()


def test_a_method():
    class Model:
        def __init__(self):
            self.target = X

        def loss(self, x):
            return energy(x - self.target)

        slope = grad(loss, 1)

    assert_same(Model().slope(3 * X), 2 * X)
    assert_same(grad(Model().loss)(3 * X), 2 * X)


@pytest.mark.parametrize(
    "function", [decorated, grad(jit(energy)), value_and_grad(energy, (0,)), grad(grad(math.sin))]
)
def test_pickling(function):
    twin, argument = pickle.loads(pickle.dumps(function)), 2.0
    assert (twin is function) == (function is decorated)
    assert_same(twin(argument), function(argument))


def test_a_call_that_has_been_seen_runs_no_python_frame():
    gradient, frames = value_and_grad(energy), []
    gradient(X)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    gradient(X)
    sys.setprofile(None)
    assert frames == []


def test_it_can_be_collected():
    gradient = grad(lambda x: np.sum(x[[0, 0]]))
    gradient(X)
    reference = weakref.ref(gradient)
    del gradient
    gc.collect()
    assert reference() is None


def test_a_call_with_no_plan_still_has_its_gradient(monkeypatch):
    gradient = grad(lambda x: np.sum(np.log(x)))
    with np.errstate(all="raise"):
        assert_same(gradient(X**2), 1 / X**2)
    monkeypatch.setenv("ANYSHAPE_DISABLE", "1")
    disabled = grad(energy)
    assert_same(disabled(X), X)
    assert (gradient.stats().eager_calls, disabled.stats().eager_calls) == (1, 1)


def test_past_the_limit_of_traces():
    gradient = grad(lambda x, steps: sum(x for _ in range(steps)))
    assert [gradient(1.0, steps) for steps in range(1, 70)] == list(range(1, 70))

"""Settings in dataclasses, and writes, mean the same to every transform and to plain Python."""

from dataclasses import dataclass

import numpy as np
import pytest
from anyshape import (
    TraceError,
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
from scipy import linalg

X = np.array([0.5, -1.0, 2.0])
SETTINGS = pytest.mark.parametrize("setting", ["relu", 2, True, (3, "same")])


@dataclass
class Layer:
    w: object
    setting: object


def cubes(layer, scale=1.0):
    return np.sum(layer.w**3) * scale


@SETTINGS
@pytest.mark.parametrize("second", [hessian(cubes), jacrev(grad(cubes)), jacfwd(grad(cubes))])
def test_a_second_derivative_keeps_a_setting(second, setting):
    found = second(Layer(X, setting))
    assert found.setting == found.w.setting == setting
    assert_allclose(found.w.w, np.diag(6 * X))


@SETTINGS
def test_so_do_its_products(setting):
    layer = Layer(X, setting)
    pulled = jit(lambda layer: vjp(grad(cubes), layer)[1](layer)[0], strict=True)
    pushed = jvp(grad(cubes), (layer,), (layer,))[1]
    for found in (pushed, pulled(layer), vjp(grad(cubes), layer)[1](layer)[0]):
        assert found.setting == setting
        assert_allclose(found.w, 6 * X**2)


@SETTINGS
def test_vmap_passes_a_setting_on(setting):
    shared, each = vmap(grad(cubes), (None, 0)), vmap(grad(cubes))
    in_python = vmap(lambda layer: Layer(3 * np.array(layer.w.tolist()) ** 2, layer.setting))
    rows = np.outer(X, X)
    for found, slopes in [
        (shared(Layer(X, setting), X), np.outer(X, 3 * X**2)),
        (each(Layer(rows, setting)), 3 * rows**2),
        (in_python(Layer(rows, setting)), 3 * rows**2),
    ]:
        assert type(found.setting) is type(setting) and found.setting == setting
        assert_allclose(found.w, slopes)
    assert shared.stats().compiled_calls == each.stats().compiled_calls == 1


def test_only_numpy_integers_in_a_dataclass_have_rows():
    rows = np.eye(3)[::-1]
    assert_array_equal(vmap(lambda x: Layer(x, x.argmax()))(rows).setting, [2, 1, 0])
    picked = vmap(lambda layer: layer.w[layer.setting])(Layer(rows, np.arange(3)))
    assert_array_equal(picked, [0, 1, 0])
    for setting in (
        lambda x: int(x.argmax()),
        lambda x: bool(x[0] > 0),
        lambda x: len(x[x > x[0]]),
    ):
        with pytest.raises(ValueError, match=r"`result\.setting` differs from row to row"):
            vmap(lambda x, setting=setting: Layer(x, setting(x)))(rows)


def overwrites(row):
    row[0] = 9
    return row.sum()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_write_to_a_row_is_that_of_a_python_loop(axis):
    found, expected = np.outer(X, X), np.outer(X, X)
    sums = [overwrites(row) for row in np.moveaxis(expected, axis, 0)]
    assert_array_equal(vmap(overwrites, axis)(found), sums)
    assert_array_equal(found, expected)
    found.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        vmap(lambda row: row.fill(7), axis)(found)
    with pytest.raises(TraceError, match="read-only"):
        grad(lambda x: vmap(overwrites, axis)(x * 2).sum())(expected)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: named(x, "i")])
def test_a_stopped_array_is_a_copy_everywhere(wrap):
    def loss(x):
        y = x * 1
        held = stop_gradient([y])
        y *= 2
        return np.sum(held[0] * y)

    value, slope = value_and_grad(loss)(wrap(X))
    assert loss(wrap(X)) == jit(loss, strict=True)(wrap(X)) == value == 2 * X @ X
    assert_array_equal(np.asarray(slope), 2 * X)


@pytest.mark.parametrize("mode", [grad, jacfwd, jacrev])
def test_a_python_int_on_one_path_is_a_constant(mode):
    slope = mode(lambda x: max(x, 0))
    assert [slope(-1.0), slope(2.0), slope(np.float64(-1))] == [0, 1, 0]
    assert np.asarray(slope(-1.0)).dtype == float


@pytest.mark.parametrize("mode", [grad, jacfwd])
def test_the_modulus_of_a_python_complex(mode):
    found = mode(lambda w: abs(1 / (1 + 1j * w[0])))(X)
    assert_allclose(found, [-0.5 * 1.25**-1.5, 0, 0])
    assert mode(lambda w: abs(1 / (1 + 1j * w)))(0.5) == pytest.approx(found[0])


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda w: sum(w.tolist()), "keep it an array"),
        (lambda w: linalg.expm(1j * np.diag(w)).real.sum(), r"\[\[a, -b\], \[b, a\]\]"),
    ],
)
def test_the_advice_suits_a_derivative(function, advice):
    with pytest.raises(TraceError, match=advice):
        grad(function)(X)


def test_a_pullback_from_outside_is_refused_at_the_line_that_calls_it():
    pullback = vjp(np.exp, X)[1]
    with pytest.raises(TraceError, match=r"made outside it\n  test_settings_and_writes\.py"):
        grad(lambda x: pullback(x)[0].sum())(X)
    assert_allclose(jit(lambda x: pullback(x)[0])(X), X * np.exp(X))

"""A gradient that is made anew on each turn of a loop takes over the plans of the last."""

import functools
import gc
import logging
import weakref

import numpy as np
import pytest
from anyshape import grad, jit, value_and_grad

X = np.array([0.5, -1.0, 2.0])


def scaled(w, scale):
    return np.sum(scale * w**2)


class Model:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, w):
        return scaled(w, self.scale)


@pytest.mark.parametrize(
    "make",
    [
        lambda scale: lambda w: scaled(w, scale),
        lambda scale: functools.partial(scaled, scale=scale),
        lambda scale: jit(lambda w: scaled(w, scale)),
        lambda scale: Model(scale).__call__,
        Model,
    ],
)
def test_a_loop_traces_once_and_sees_new_values(make, caplog):
    grad(make(X + 1))(X)
    with caplog.at_level(logging.DEBUG, "anyshape"):
        for size in range(2, 6):
            w, scale = np.arange(1.0, size + 1), np.linspace(1, 2, size)
            np.testing.assert_allclose(grad(make(scale))(w), 2 * scale * w)
        assert not caplog.records
        assert grad(make(np.float32(3)))(X) == pytest.approx(6 * X)
        assert len(caplog.records) == 1


def test_other_options_and_callees_get_plans_of_their_own():
    assert grad(scaled)(3.0, 2.0) == 12
    assert grad(scaled, 1)(3.0, 2.0) == 9
    assert value_and_grad(scaled)(3.0, 2.0) == (18, 12)
    assert grad(grad(scaled))(3.0, 2.0) == 4
    slopes = [grad(lambda x, f=f: f(x))(0.0) for f in (np.sin, np.cos, np.sin)]
    assert slopes == [1, 0, 1]


def test_each_gradient_counts_its_own_calls():
    grad(scaled)(X, 1.0)
    first, second = grad(scaled), grad(scaled)
    for slope in (first, second, second):
        slope(X, 1.0)
    assert (first.stats().compiled_calls, second.stats().compiled_calls) == (1, 2)


def test_kept_plans_keep_no_function_and_no_array_alive():
    model = Model(X.copy())
    loss = functools.partial(Model.__call__, model)
    watched = [weakref.ref(each) for each in (model, model.scale, loss)]
    grad(loss)(X)
    del model, loss
    gc.collect()
    assert not any(each() is not None for each in watched)

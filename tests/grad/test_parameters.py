"""Parameters that are held in dataclasses and ordered dicts."""

from collections import OrderedDict
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from anyshape import GraphExecutor, TensorType, TraceError, checked, grad, jit, trace, vjp

X = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True, "kw_only": True}])
def test_a_dataclass_keeps_its_methods_and_gets_a_gradient_of_its_class(options):
    @dataclass(**options)
    class Line:
        slope: np.ndarray
        offset: float
        rest: list = field(default_factory=list)

        def __post_init__(self):
            assert self.offset > 0

        @property
        def doubled(self):
            return 2 * self.slope

        @checked
        def __call__(self, x):
            return self.doubled * x - self.offset

    def loss(line):
        return np.sum(line(X)) + np.sum(line.rest[0](X))

    inner = Line(slope=X + 1, offset=2.0)
    slopes = grad(loss)(Line(slope=X + 2, offset=1.0, rest=[inner]))
    for each in (slopes, slopes.rest[0]):
        assert type(each) is Line and each.offset == -3
        np.testing.assert_array_equal(each.slope, 2 * X)


@dataclass
class Point:
    x: np.ndarray
    y: float


def test_a_dataclass_passes_through_every_transform():
    def energy(p):
        return np.sum(p.x**2) * p.y

    @jit(strict=True)
    def descend(p):
        return replace(p, y=p.y - grad(energy)(Point(2 * p.x, p.y)).y)

    assert descend(Point(X, 1.0)).y == 1 - 4 * X @ X
    np.testing.assert_array_equal(grad(lambda p: grad(energy)(p).y)(Point(X, 1.0)).x, 2 * X)
    value, pullback = vjp(lambda p: Point(p.x * p.y, p.y**2), Point(X, 3.0))
    (slopes,) = pullback(Point(np.ones(3), 1.0))
    assert (value.y, slopes.y, list(slopes.x)) == (9, X.sum() + 6, [3, 3, 3])


def test_a_field_that_is_no_float_stays_as_it_is():
    @dataclass
    class Model:
        weights: np.ndarray
        degree: int
        link: str
        groups: np.ndarray

    def loss(model):
        picked = model.weights[model.groups] ** model.degree
        return np.sum(np.exp(picked) if model.link == "log" else picked)

    model = Model(X, 2, "identity", np.array([0, 0, 1]))
    for slope in (grad(loss)(model), vjp(loss, model)[1](1.0)[0]):
        np.testing.assert_allclose(slope.weights, 2 * X * np.bincount(model.groups, None, len(X)))
        assert (slope.degree, slope.link) == (2, "identity") and slope.groups is model.groups


def test_state_beside_the_fields_is_refused_and_not_lost():
    @dataclass
    class Scaled:
        x: float
        scale = 1.0

    slope, model = grad(lambda p: p.scale * p.x), Scaled(3.0)
    assert slope(model) == Scaled(1.0)
    model.scale = 2.0
    with pytest.raises(TraceError, match="`scale` is set on a `Scaled`, but is not one of its"):
        slope(model)


def test_an_ordered_dict_keeps_its_order_even_once_that_has_changed():
    def weighted(p):
        return sum(weight * value for weight, value in enumerate(p.values(), 1))

    slope, compiled, params = grad(weighted), jit(weighted, strict=True), OrderedDict(a=1.0, b=5.0)
    assert type(slope(params)) is OrderedDict
    assert (slope(params), compiled(params)) == (OrderedDict(a=1, b=2), 11)
    params.move_to_end("a")
    assert (slope(params), compiled(params)) == (OrderedDict(b=1, a=2), 7)
    assert slope.stats().traces == 2


@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_reversing_a_dict_gives_its_keys(kind):
    slope = grad(lambda x, table: x * next(reversed(table)))
    assert slope(1.0, kind({0: 5.0, 1: 7.0})) == 1


def test_types_may_stand_for_the_arrays_in_a_container():
    vector = TensorType.parse("float64[n]")
    graph = trace(grad(lambda p: p["w"][0] @ p["at"].x), {"w": [vector], "at": Point(vector, 1.0)})
    slopes = GraphExecutor(graph)({"w": [X + 1], "at": Point(X, 2.0)})
    assert (list(slopes["w"][0]), list(slopes["at"].x)) == (list(X), list(X + 1))


def test_reordering_the_callers_dict_is_left_to_python():
    params = OrderedDict(a=1.0, b=5.0)
    jit(lambda p: p.move_to_end("a"))(params)
    assert list(params) == ["b", "a"]

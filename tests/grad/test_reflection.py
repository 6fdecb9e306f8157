"""Derivatives of code that looks at its own objects, as `get_params` and `clone` do."""

import copy
import functools
import inspect
from collections import namedtuple

import numpy as np
import pytest
from anyshape import TraceError, grad, jit
from slopes import check_calls

POINTS = np.array([0.5, 1.5]), np.array([0.3, -0.7, 1.1])
signature = functools.lru_cache(inspect.signature)


class Bound(namedtuple("Bound", "name low is_fixed")):
    __slots__ = ()

    def __new__(cls, name, low=0.0):
        return super().__new__(cls, name, np.atleast_1d(low), name.startswith("fixed"))


class Model:
    def __init__(self, rate=2.0, shift=(0.5,), *, power=2):
        self.rate, self.shift, self.power = rate, shift, power

    @property
    def bound_rate(self):
        return Bound("rate", self.rate)

    def settings(self):
        kind = self.__class__
        names = [name for name in signature(kind.__init__).parameters if name != "self"]
        return {name: copy.deepcopy(getattr(self, name)) for name in names if name != "shift"}

    def __my_clone__(self):
        settings = self.settings()
        twin = type(self)(**settings)
        for name, value in settings.items():
            if getattr(twin, name) is not value:
                raise RuntimeError("changed")
        return twin


def test_an_object_is_cloned_by_its_signature():
    model = Model(3.0, power=3)

    def loss(x):
        twin = model.__my_clone__()
        twin.rate = twin.rate * x
        return np.sum(twin.rate**twin.power) + twin.shift[0]

    compiled = check_calls(loss, *POINTS)
    model.rate = 0.25
    np.testing.assert_allclose(compiled(POINTS[0])[0], loss(POINTS[0]))
    np.testing.assert_allclose(jit(loss)(POINTS[0]), loss(POINTS[0]))


@pytest.mark.parametrize("is_own", [False, True])
def test_dir_sees_attributes_that_come_later(is_own):
    class Local(Model):
        pass

    outer = Local()

    def loss(x):
        model = Local() if is_own else outer
        bounds = [getattr(model, name) for name in dir(model) if name.startswith("bound_")]
        return sum(np.sum(each.low * x**2) for each in bounds if not each.is_fixed)

    compiled = check_calls(loss, *POINTS)
    Local.bound_other = property(lambda self: Bound("other", 5.0))
    np.testing.assert_allclose(compiled(POINTS[0])[1], 14 * POINTS[0])
    outer.bound_last = Bound("last", 1.0)
    np.testing.assert_allclose(compiled(POINTS[0])[0], loss(POINTS[0]))


@pytest.mark.parametrize("is_own", [False, True])
def test_the_arguments_of_a_bound_method(is_own):
    outer = Model()

    def loss(x):
        model = Model(x.sum()) if is_own else outer
        spec = inspect.getfullargspec(model.__init__)
        total = len(spec.args) + spec.defaults[0] + spec.kwonlydefaults["power"]
        return total * model.__getattribute__(spec.args[1]) * (x @ x)

    check_calls(loss, *POINTS)


def test_is_follows_the_objects_of_each_call():
    def loss(x, a, b):
        return (x @ x) * (2 if a is b else 3) * (5 if a.__class__ is b.__class__ else 7)

    slopes, one, other, x = grad(loss), Model(), Model(), POINTS[0]
    for a, b in [(one, one), (one, other), (other, other), (one, 1.5), ([1], [1]), (np, one)]:
        np.testing.assert_allclose(slopes(x, a, b), 2 * x * loss(x, a, b) / (x @ x))
    same = [1]
    np.testing.assert_allclose(slopes(x, same, same), 20 * x)


def test_is_of_two_numbers_is_refused():
    with pytest.raises(TraceError, match="`is` another"):
        grad(lambda x, a, b: x.sum() * (a is b))(POINTS[0], 1.5, 2.5)


@pytest.mark.parametrize(
    "value", [1.5, 2, [1.0], (), "a", None, np.float64(1), np.ones(()), POINTS[0]]
)
def test_iterable(value):
    assert jit(lambda v: np.iterable(v), strict=True)(value) is np.iterable(value)


def test_a_type_is_put_in_a_message():
    message = jit(lambda x: "got %s" % type(x), strict=True)  # noqa: UP031
    assert message(POINTS[0]) == "got <class 'numpy.ndarray'>"

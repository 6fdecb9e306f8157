"""The user's own objects and containers: special methods, enums, and stores that change nothing."""

import copy
import enum
import functools
import math
import types
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from anyshape import grad, jit
from anyshape._ops.python.numeric import compensated_sum
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._transforms.vocabulary import VOCABULARY
from test_gate import X, agrees, refusal
from trials import assert_same


@dataclass
class Field:
    u: np.ndarray


@dataclass(slots=True)
class SlottedField:
    u: np.ndarray


@dataclass(frozen=True)
class FrozenField:
    u: np.ndarray


def advance(state, x):
    for _ in range(3):
        state.u += 0.5 * x


@pytest.mark.parametrize("kind", [Field, SlottedField, types.SimpleNamespace])
def test_an_attribute_is_updated_in_place(kind):
    compiled = jit(advance, strict=True)
    for size in (3, 5):
        state = kind(u=(u := np.ones(size)))
        compiled(state, X[:size])
        assert state.u is u
        assert_same(u, 1 + 1.5 * X[:size], exact=True)
    assert compiled.stats().traces == 1


def test_an_item_is_updated_in_place():
    def descend(params, layers, x):
        for name in params:
            params[name] -= x
        for i in range(len(layers)):
            layers[i] *= x

    given = {"w": X + 1, "b": X + 2}, [X + 3, X + 4]
    expected, compiled = copy.deepcopy(given), jit(descend, strict=True)
    for _ in range(2):
        compiled(*given, X)
        descend(*expected, X)
    assert_same([*given[0].values(), *given[1]], [*expected[0].values(), *expected[1]], exact=True)


def test_a_global_is_updated_in_place_only_if_it_is_an_array():
    namespace = {}
    exec("def add(x):\n    global total\n    total += x", namespace)
    compiled = jit(namespace["add"])
    for start in (np.zeros(()), 0.0, np.float64(0)):
        namespace["total"] = start
        compiled(2.0)
        compiled(3.0)
        assert namespace["total"] == 5
        assert (namespace["total"] is start) == isinstance(start, np.ndarray)
    assert compiled.stats().compiled_calls == 6


def test_a_store_follows_the_class_of_each_call():
    class Shared:
        u = np.zeros(6)

    def swap(pair):
        pair[0], pair[1] = pair[1], pair[0]

    compiled, own, inheriting = jit(advance), Shared(), Shared()
    own.u = np.zeros(6)
    compiled(own, X)
    compiled(inheriting, X)
    assert vars(inheriting)["u"] is Shared.u
    with pytest.raises(AttributeError):
        compiled(FrozenField(np.zeros(6)), X)
    stored = []
    Shared.__setattr__ = lambda self, name, value: stored.append(name)
    compiled(own, X)
    assert stored == ["u"] * 3
    jit(swap, strict=True)(pair := [X, 1.0])
    assert pair[1] is X


class Interval:
    def __contains__(self, x):
        return 0 <= x <= 9

    def __iter__(self):
        return iter((0, 9))

    def __len__(self):
        return 2

    def __getitem__(self, i):
        return 0

    def __reversed__(self):
        return iter((9, 0))

    def __add__(self, other):
        return 1


class Wider(Interval):
    def __radd__(self, other):
        return 2


@pytest.mark.parametrize("make", [Interval, lambda made=Interval(): made])  # noqa: B008
def test_special_methods_are_the_classes_own(make):
    agrees(lambda x: (x * (5 in make()), list(reversed(make())), bool(make())), X)
    assert jit(lambda: make() + Wider())() == 2


def test_an_operator_that_declines_passes_to_the_other_side():
    class Declining:
        def __add__(self, other):
            return NotImplemented

    assert jit(lambda: Declining() + Wider())() == 2


def test_super_notices_a_method_that_is_added_on_the_way():
    class Base:
        def gain(self):
            return 1.0

    class Middle(Base):
        pass

    class Leaf(Middle):
        def gain(self):
            return super().gain()

    compiled = jit(lambda leaf: leaf.gain(), strict=True)
    assert compiled(Leaf()) == 1.0
    Middle.gain = lambda self: 2.0
    assert compiled(Leaf()) == 2.0


@pytest.mark.parametrize("value", [2.0, 3, X, np.float32(1), (1, 2), lambda: 0, Interval()])
@pytest.mark.parametrize("name", ["__call__", "__name__", "__len__", "__wrapped__", "mro"])
def test_hasattr_asks_the_object_and_not_its_class(value, name):
    assert jit(lambda value: hasattr(value, name), strict=True)(value) == hasattr(value, name)


def test_the_attributes_of_a_function_are_read():
    @functools.wraps(advance)
    def helper():
        pass

    helper.gain = 2.0
    compiled = agrees(lambda x: (x * helper.gain, helper.__name__, type(x).__name__), X)
    helper.gain = 3.0
    assert compiled(X)[0][1] == 3.0
    assert jit(lambda: hasattr(helper, "__wrapped__"))()


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum, enum.StrEnum])
def test_enums_are_compared_and_looked_up(base):
    mode = base("mode", "wrap edge")
    widths = {mode.wrap: 1, mode.edge: 2}

    def f(x, m, k):
        return x * widths[m], m == mode.wrap, m != "edge", m == k, k == m, m in {mode.edge: 0}

    for member in mode:
        agrees(f, X, member, 1)


def test_an_enum_with_its_own_equality_is_left_to_python():
    class Loose(enum.Enum):
        one = 1

        def __eq__(self, other):
            return self.value == other

        __hash__ = enum.Enum.__hash__

    assert jit(lambda m: m == 1)(Loose.one)


def test_a_set_is_asked_again_when_it_changes():
    known = {"wrap"}
    compiled = jit(lambda mode: mode in known, strict=True)
    assert not compiled("edge")
    known.add("edge")
    assert compiled("edge")


def test_a_cached_property_compiles_once_it_is_cached():
    class Grid:
        @functools.cached_property
        def weights(self):
            return X + 1

    compiled, grid = jit(lambda grid, x: grid.weights * x), Grid()
    for _ in range(3):
        assert_same(compiled(grid, X), (X + 1) * X, exact=True)
    assert compiled.stats().compiled_calls == 2


def test_getattr_answers_for_a_property_that_fails():
    class Lenient:
        gain = property(lambda self: np.no_such_name)

        def __getattr__(self, name):
            return 3

    assert jit(lambda config: getattr(config, "gain", 1))(Lenient()) == 3


def test_a_nan_is_found_by_identity():
    compiled = jit(lambda fill: fill in (None, math.nan))
    assert [compiled(fill) for fill in (1.0, math.nan, float("nan"))] == [False, True, False]


def test_a_sum_of_python_floats_is_pythons(monkeypatch):
    def f(x, big):
        def terms():
            yield from (big, 1.0, float(x[1]), -big)
            for _ in range(2):
                yield (buffer := x.copy())
                buffer += 1

        return sum(terms()), sum([len(x), 1, 2]), sum([big, 1.0], x), sum([])

    proxy = TracedFunction(type(sum), "sum", compensated_sum)
    monkeypatch.setitem(VOCABULARY._proxies, id(sum), (sum, proxy))
    assert "sum_of" in agrees(f, X, 1e16).explain()
    assert grad(lambda x: sum([x, 2 * x, 0.5, x * x]))(3.0) == 9


def test_only_a_python_float_raises_for_a_zero_divisor():
    compiled = jit(lambda x: 1.0 / max(x[0], 0.0), strict=True)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert compiled(np.zeros(1)) == np.inf
    with pytest.raises(ZeroDivisionError):
        compiled(-np.ones(1))


def reshapes(x):
    x.shape = (2, 3)


def silences(x):
    with warnings.catch_warnings():
        return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (reshapes, "use `reshape`"),
        (silences, "use `np.errstate`"),
        (lambda x: np.vectorize(abs)(x), "`np.vectorize` is not"),
    ],
)
def test_a_refusal_speaks_of_the_users_code(function, words):
    assert words in refusal(function, X.copy())


@pytest.mark.parametrize("axis", [0, -1])
def test_some_functions_take_a_0d_array_for_a_vector(axis):
    def f(z):
        cumulative = np.cumsum(z, axis), z.cumprod(axis), np.nanmax(z, axis)
        return *cumulative, np.argsort(z, axis), np.take(z, 0, axis), np.compress([True], z, axis)

    agrees(f, np.array(2.0))
    with pytest.raises(np.exceptions.AxisError):
        jit(lambda z: np.sort(z, axis), strict=True)(np.array(2.0))


def test_no_turn_gives_a_view_and_flat_is_assigned():
    def f(a):
        a.flat = [1, 2]
        return np.rot90(a, 4)

    turned = jit(f, strict=True)(a := np.zeros((2, 2)))
    assert turned is not a
    assert turned.tolist() == a.tolist() == [[1, 2], [1, 2]]

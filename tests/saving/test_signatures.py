"""A loaded graph is called as its function was, and gives results of the same structure."""

import collections
import dataclasses
import enum
import functools
import math
import types
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special
from agreement import assert_same
from anyshape import (
    Graph,
    GraphExecutor,
    ShapeError,
    TensorType,
    TraceError,
    checked,
    grad,
    hessian,
    jit,
    named,
    trace,
    vmap,
)

X, Y = np.arange(1.0, 4.0), np.linspace(-2.0, 2.0, 7)


@pytest.fixture(params=[True, False], ids=["plan", "fallback"])
def loaded(request, tmp_path):
    def loaded(function, /, *args, **kwargs):
        trace(function, *args, **kwargs).save(tmp_path / "f")
        return GraphExecutor(Graph.load(tmp_path / "f"), optimize=request.param)

    return loaded


class Point(NamedTuple):
    x: np.ndarray
    y: float


@dataclasses.dataclass
class Layer:
    w: np.ndarray
    scale: float = 2.0
    kind: str = "tanh"

    @property
    def weights(self):
        return self.w * self.scale

    @staticmethod
    def squash(x):
        return np.tanh(x)

    def __call__(self, x):
        return self.apply(x)

    def apply(self, x):
        return self.squash(x * self.weights) if self.kind == "tanh" else x


def total_of(x):
    total = 0
    for item in x:
        if item > 0:
            total += item
    return total


def positives(x):
    found = []
    for item in x:
        if item > 0:
            found.append(item)
    return found


def looked_up(x, table):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += table[i] * x[i]
    return total


CALLS = {
    "dict": (lambda p, x: p["b"] * x + p["a"], lambda x: ({"a": x, "b": -x, "c": "unread"}, x + 1)),
    "all of a dict": (lambda p: {k: v * 2 for k, v in p.items()}, lambda x: ({"a": x, 2: -x},)),
    "ordered": (
        lambda p: collections.OrderedDict(z=sum(p.values())),
        lambda x: (collections.OrderedDict(a=x),),
    ),
    "absent key": (lambda p: p["a"] * p.get("scale", 3), lambda x: ({"a": x},)),
    "nested": (lambda ps: [(b, a * n) for a, (b, n) in ps], lambda x: ([(x, (-x, len(x)))],)),
    "last item": (lambda xs: xs[-1] * len(xs), lambda x: ([x * k for k in x],)),
    "list as array": (lambda xs: np.array(xs) * 2, lambda x: (x.tolist(),)),
    "table": (looked_up, lambda x: (x, (2 * x).tolist())),
    "object": (lambda layer, x: layer(x), lambda x: (Layer(x, float(len(x))), x - 1)),
    "named tuple": (lambda p: Point(p.x * p.y, p.y), lambda x: (Point(x, float(len(x))),)),
    "gradient of an object": (grad(lambda p: p(p.w).sum()), lambda x: (Layer(x / 9),)),
    "options": (
        lambda x, how, t, s: x[s].astype(t) if how == "cut" else x,
        lambda x: (x, "cut", np.float32, slice(1, None)),
    ),
    "namespace": (lambda p: sum(vars(p).values()) * p.a, lambda x: (types.SimpleNamespace(a=x),)),
    "constants": (
        lambda x: (None, ..., 1, -0.0, 2j, "a", b"b", range(3), np.int8(3), x.dtype),
        lambda x: (x,),
    ),
    "numbers": (
        lambda x, n, s: (n + 1, s / 2, x[:n], x.size),
        lambda x: (x, len(x) - 1, x[0].item()),
    ),
    "scalars": (
        lambda x, n, s: x[:n] * s * math.sqrt(s),
        lambda x: (x, np.int32(len(x) - 1), np.float32(len(x))),
    ),
    "kinds": (total_of, lambda x: (x,)),
    "other kind": (total_of, lambda x: (x if x is X else -abs(x),)),
    "either": (lambda x: max(0.0, x[0]), lambda x: (x,)),
    "grown list": (positives, lambda x: (x,)),
    "views": (lambda z: (z.real, z.imag, np.broadcast_to(z, (2, len(z)))), lambda x: (x + 2j,)),
    "scipy": (lambda x: (scipy.special.jv(1, x), scipy.special.erf(x)), lambda x: (x,)),
    "numpy's tuples": (lambda x: np.linalg.slogdet(np.diag(x + 9)), lambda x: (x,)),
    "transforms": (hessian(lambda x: vmap(lambda a: a * np.sin(x).sum())(x).sum()), lambda x: (x,)),
    "decorated": (jit(checked(lambda x: x + 1)), lambda x: (x,)),
    "partial": (functools.partial(lambda f, x, k: f(x) * k, np.sort, k=3), lambda x: (x,)),
    "method": (Layer(np.ones(1)).apply, lambda x: (x,)),
}


def plain(value):
    if dataclasses.is_dataclass(value):
        return {"class": type(value).__name__, **vars(value)}
    return dict(value) if type(value) is collections.OrderedDict else value


@pytest.mark.parametrize("name", CALLS)
def test_other_arguments_of_the_same_structure(name, loaded):
    function, make = CALLS[name]
    got, want = loaded(function, *make(X))(*make(Y)), function(*make(Y))
    assert type(got) is type(want)
    assert_same(plain(got), plain(want), order=False)


def test_keywords(loaded):
    run = loaded(lambda x, *, by, mode: x * by, X, by=2.0, mode=None)
    assert_same(run(Y, by=3.0, mode=None), Y * 3)
    assert_same(run(mode=None, by=3.0, x=Y), Y * 3)
    with pytest.raises(TypeError, match="`mode` is None, and it is 1"):
        run(Y, by=3.0, mode=1)
    with pytest.raises(TypeError, match="1 positional arguments, by=, mode="):
        run(Y, 3.0, None)


def test_an_argument_that_is_returned_is_the_very_object(loaded):
    def step(u, options):
        u[1:] += u[:-1]
        return u, options

    ours, theirs, options = Y.copy(), Y.copy(), {"unread": object()}
    result = loaded(step, X.copy(), {})(ours, options)
    assert result[0] is ours and result[1] is options
    assert_same(ours, step(theirs, {})[0])


def test_a_derivative_that_writes_to_a_buffer(loaded):
    def loss(x, buffer):
        buffer[:] = 3 * x
        return (buffer**2).sum()

    run, buffer = loaded(grad(loss), X, np.zeros(3)), np.zeros(7)
    assert_same((run(Y, buffer), buffer), (18 * Y, 3 * Y))


def test_names_are_checked_and_passed_on(loaded):
    run = loaded(lambda x: x.sum("N"), named(np.ones((2, 3)), "N C"))
    result = run(named(np.ones((4, 5)), "N C"))
    assert (result.names, result.tolist()) == (("C",), [4.0] * 5)
    with pytest.raises(TypeError, match="named"):
        run(named(np.ones((4, 5)), "C N"))


def test_a_class_of_the_result_alone_is_replaced_by_one_like_it(loaded):
    point, layer = loaded(lambda x: (Point(x + 1, 2.0), Layer(-x)), X)(Y)
    assert (type(point).__name__, point._fields, point.y) == ("Point", Point._fields, 2.0)
    assert type(layer) is types.SimpleNamespace
    assert_same(vars(layer), vars(Layer(-Y)))


def test_an_argument_is_known_by_the_name_and_the_fields_of_its_class(loaded):
    run = loaded(lambda p: p.x - p.y, Point(X, 1.0))
    assert_same(run(collections.namedtuple("Point", "x y")(Y, 2.0)), Y - 2)
    with pytest.raises(TypeError, match=r"is 'Point\(x, y\)', and it is 'Point\(y, x\)'"):
        run(collections.namedtuple("Point", "y x")(Y, 2.0))


def test_an_instance_may_not_hide_a_method_that_was_traced(loaded):
    run, layer = loaded(lambda layer, x: layer.apply(x), Layer(X), X + 1), Layer(Y)
    assert_same(run(layer, -Y), layer.apply(-Y))
    for name in ("apply", "squash"):
        setattr(layer := Layer(Y), name, np.sin)
        with pytest.raises(TypeError, match=f"`layer.{name}` is not defined"):
            run(layer, -Y)


def test_a_member_of_an_enum_is_known_by_its_name(loaded):
    Mode = enum.Enum("Mode", "FAST EXACT")
    run = loaded(lambda x, mode: x * mode.value if mode is Mode.EXACT else x, X, Mode.EXACT)
    assert_same(run(Y, enum.Enum("Mode", "FAST EXACT").EXACT), Y * 2)
    with pytest.raises(TypeError, match=r"`mode\.name` is 'EXACT', and it is 'FAST'"):
        run(Y, Mode.FAST)


def test_a_captured_axis_of_one_broadcasts_against_a_type(loaded):
    mean = X[None]
    run = loaded(lambda x: (x - mean) * (mean + x), TensorType.parse("float64[n, 3]"))
    assert_same(run(a := np.outer(Y, X)), (a - mean) * (mean + a))


def test_what_is_captured_is_stored_as_it_is_when_saved(tmp_path):
    model = Layer(X.copy())
    graph = trace(model.apply, X)
    model.w, model.scale = Y.copy(), 5.0
    graph.save(tmp_path / "f")
    expected = model.apply(Y)
    model.w[:], model.scale = 0, 0.0
    assert_same(GraphExecutor(Graph.load(tmp_path / "f"))(Y), expected)


@pytest.mark.parametrize("dtype", "?bBhHiIlLefdFD")
def test_stored_arrays_keep_their_bits_and_their_order(dtype, loaded):
    size = np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 256, 24 * size, np.uint8)
    table = bits.view(dtype).reshape(2, 3, 4).transpose(1, 2, 0)
    parts = table, table[::-1, ::2], table[:0], table[0, 0, 0], table[0, 0, 0, ...], -math.nan
    for got, want in zip(loaded(lambda: parts)(), parts, strict=True):
        assert type(got) is type(want)
        assert np.asarray(got).tobytes() == np.asarray(want).tobytes()
    assert loaded(lambda: table.copy("K"))().strides == table.strides


def test_the_guards_are_kept(loaded):
    run = loaded(lambda a, b: a + b if len(a) > 2 else a, X, X + 1)
    with pytest.raises(ShapeError, match=r"(?s)does not fit.*test_signatures.py"):
        run(X[:2], X[:2] + 1)
    with pytest.raises(TypeError, match="`b` is a 1-d float64 array, and it is a 1-d int64 array"):
        run(X, np.arange(3))
    with pytest.raises(TypeError, match="the same object as `a`"):
        loaded(lambda a, b: a + b, X, X)(X, X + 1)


def test_errors_and_warnings_name_the_line(loaded):
    def f(x, i):
        if (x < 0).any():
            raise ValueError("negative")
        return np.log(x)[i]

    run, first = loaded(f, X, np.arange(2)), f.__code__.co_firstlineno
    with pytest.raises(ValueError, match="negative"):
        run(Y, np.arange(2))
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        run(X, np.arange(4))
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in log") as caught:
        run(X - 1, np.arange(2))
    plans = run.state().execution_plans
    assert not plans or (caught[0].filename, caught[0].lineno) == (
        "<test_signatures.py>",
        first + 3,
    )


def test_a_side_exit_is_an_error_at_its_line(loaded):
    def power(base, count):
        result = 1
        while count > 0:
            count -= 1
            result *= base
        return result

    run, line = loaded(power, 3, 4), power.__code__.co_firstlineno + 4
    assert run(7, 20) == 7**20
    with pytest.raises(TraceError, match=rf"(?s)64 bits.*test_signatures.py>:{line} in power"):
        run(7, 30)


def test_a_loaded_or_parsed_graph_can_be_saved_again(tmp_path):
    trace(Layer(X).apply, X + 1).save(tmp_path / "first")
    Graph.load(tmp_path / "first").save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    Graph.parse(str(trace(lambda x, s: (x * s, x.sum()), X, X[0]))).save(tmp_path / "third")
    assert_same(GraphExecutor(Graph.load(tmp_path / "third"))(Y, X[1]), (Y * 2, Y.sum()))


def test_the_graph_of_a_compiled_function(tmp_path):
    compiled = jit(total_of, strict=True)
    compiled(X)
    state = compiled.state()
    for graph in (state.graph, *(plan.graph for plan in state.execution_plans.values())):
        graph.save(tmp_path / "f")
        assert_same(GraphExecutor(Graph.load(tmp_path / "f"))(Y), total_of(Y))


def test_only_the_complete_text_has_a_large_constant():
    graph = trace(lambda x: x + np.array([*range(99)]), np.ones(99))
    with pytest.raises(ValueError, match=r"(?s)line \d+.*complete form"):
        Graph.parse(str(graph))
    assert_same(GraphExecutor(Graph.parse(graph.to_text()))(np.zeros(99)), np.arange(99.0))

"""What traces from examples also traces from types, and gives NumPy's answers at any size."""

import collections
import copy
import dataclasses
import functools
import itertools
import math

import jaxtyping
import loop_workloads
import more_loop_workloads
import numpy as np
import pytest
import scipy.ndimage
import workloads
from agreement import assert_same
from anyshape import (
    Float,
    GraphExecutor,
    Int,
    NamedArray,
    ShapeError,
    TraceError,
    checked,
    grad,
    hessian,
    jacobian,
    jit,
    named,
    trace,
    value_and_grad,
    vmap,
)
from as_types import types_of
from numpy.typing import NDArray
from round_trip import reloaded
from workload_checks import assert_as_python

VECTOR, MATRIX = Float[np.ndarray, "n"], Float[np.ndarray, "n d"]
ROW = Float[np.ndarray, "d"]
X, LONG = np.arange(1.0, 5), np.linspace(-1, 2, 9)
A, WIDE = np.arange(6.0).reshape(3, 2), np.sin(np.arange(20.0)).reshape(4, 5)
Point = collections.namedtuple("Point", "x count scale")


@dataclasses.dataclass
class Layer:
    weights: object
    scale: object
    kind: type = np.float32

    def apply(self, x, shift):
        return (x * self.weights * self.scale + shift).astype(self.kind)


@checked
def product(a: MATRIX, x: ROW, k: int):
    return a @ x * k


def branches(x, a, k):
    if len(x) == 0:
        return 0.0
    if a == 0:
        y = x
    elif k and k % 2:
        y = x * max(a, 0)
    else:
        y = x * min(k, 2.5) + 2**k + (k & 3)
    return y.sum()


def piecewise(x, a):
    if len(x) > 4:
        x = x * x
    return (x * a).sum() if a > 0 else x.sum()


def euler(x, dt, end):
    for _ in range(int(np.ceil(end / dt))):
        x = x + dt * np.sin(x)
    return x


def halves(x, a):
    while a > 0.5:
        x, a = x + a, a / 2
    return x


def casts_in_a_loop(x, turns, kind):
    for _ in range(turns):
        x = x + x.astype(kind)
    return x


def with_buffers(x, first, second):
    first[:] = x * x
    second[:] = first * x
    return (first * second).sum()


def unpacks(point):
    x, y, z = point
    return x * y - z


def zeroes_every_other(a):
    a.ravel()[::2] = 0


def counts(x):
    marks = [0] * (len(x) + 1)
    for i in range(len(x)):
        marks[i + 1] = marks[i] + 1
    return marks


def validates(a, b, p, k):
    if a.shape != b.shape:
        raise ValueError(f"{a.shape} is not {b.shape}")
    if not 0 < p < 1 or k < 1:
        raise ValueError(f"{p:.2f} or {k} is out of range")
    return a * b * p + k


FROM_EXAMPLES = {
    "branches": (branches, (X, 0.0, 1), (X, -1.0, 3), (X, 1.0, 4), (X, 1.0, 0), (X[:0], 1.0, 1)),
    "arms of two ranks": (lambda x: x if len(x) > 4 else x[None], (X,), (LONG,)),
    "a function of a float": (lambda x, a: x if math.erf(a) > 0 else -x, (X, 1.0), (X, -1.0)),
    "a loop on a float": (halves, (X, 9.0), (X, 0.1)),
    "a count from floats": (euler, (X, 0.1, 1.0), (LONG, 0.3, 1.0)),
    "a list as long as an array": (counts, (X,), (LONG,)),
    "shapes that are compared": (
        lambda x, y: x + y if x.shape == y.shape else x,
        (X, -X),
        (LONG, -LONG),
    ),
    "unpacking": (unpacks, (X[:3],), (LONG[:3],)),
    "a short slice": (lambda x, a: np.polyval(x[:3], a), (X, 2.0), (LONG, 0.5)),
    "a first row": (lambda a: (a - a[:1], a[:, -1:] * a), (A,), (WIDE,)),
    "a column": (lambda a, k: a / (a[:, k : k + 1] + 9), (A, 1), (WIDE, 3)),
    "a view or a copy": (zeroes_every_other, (A,), (WIDE,)),
    "an unused int": (lambda x, k: -x, (X, 1), (LONG, 2)),
    "an int for the host": (scipy.ndimage.maximum_filter1d, (X, 2), (LONG, 3)),
    "a complex number": (lambda x, z: x * z + abs(z), (X, 1 + 2j), (LONG, -3j)),
    "a NumPy float": (lambda x, a: x * a if a > 0 else x, (X, np.float32(2)), (X, np.float32(-1))),
    "a NumPy int": (lambda x, k: x[:k] + np.ones(k), (X, np.int64(2)), (LONG, np.int64(5))),
    "a list of floats": (lambda p: sum(p) * np.array(p), ([1.0, 2.0],), ([3.0, 0.5],)),
    "a list of arrays": (lambda p: np.array(p), ([X, -X],), ([LONG, -LONG],)),
    "a dict": (lambda p: p["w"][0][: p["k"]], ({"w": [X], "k": 3},), ({"w": [LONG], "k": -2},)),
    "a named tuple": (lambda p: p.x[: p.count] * p.scale, (Point(X, 2, 3.0),)),
    "a method": (Layer(2.0, 3.0).apply, (X, 1), (LONG, 2)),
    "a partial": (functools.partial(Layer.apply, Layer(2.0, 3.0), shift=2), (X,), (LONG,)),
    "jit and checked": (jit(product), (A, X[:2], 2), (WIDE, LONG[:5], 3)),
    "grad": (value_and_grad(piecewise, (0, 1)), (X, 2.0), (LONG, 2.0), (LONG, -1.0)),
    "vmap": (vmap(piecewise, (0, None)), (A, 2.0), (WIDE, -1.0)),
    "jacobian": (jacobian(euler), (X, 0.1, 1.0), (LONG, 0.3, 1.0)),
    "hessian": (hessian(lambda x: (x**3).sum()), (X,), (LONG,)),
}
LAYER = Layer(VECTOR, float)
FROM_TYPES = {
    "a bool": (lambda x, b: x * b if b else -x, (VECTOR, bool), (X, True), (X, False)),
    "a dataclass": (Layer.apply, (LAYER, VECTOR, int), (Layer(X, 2.0), X, 1)),
    "a tuple": (lambda p: p[0] * p[1], (tuple[VECTOR, float],), ((X, 2.0),)),
    "jaxtyping": (np.exp, (jaxtyping.Float32[np.ndarray, "n"],), (X.astype("f4"),)),
    "a NumPy float": (lambda x, a: x * a, (VECTOR, np.float32), (X, np.float32(2))),
    "a NumPy int": (lambda x, k: x[:k], (VECTOR, np.int64), (X, np.int64(2))),
    "a Python number": (np.multiply, (Float[float, ""], Int[np.ndarray, ""]), (2.0, np.array(3))),
    "int as a dtype": (lambda x, kind, k: x.astype(kind) * k, (VECTOR, int, int), (X, int, 2)),
    "float as a dtype": (lambda x, t, a: x.astype(t) * a, (VECTOR, float, float), (X, float, 2.0)),
    "several dtypes": (
        lambda s, t, k, a: np.zeros(k, s) + np.ones(k, t) * np.finfo(s).eps * a,
        (np.float32, bool, int, np.float64),
        (np.float32, bool, 3, np.float64(2)),
    ),
    "a dtype in a loop": (casts_in_a_loop, (VECTOR, int, int), (X / 3, 3, int)),
    "a NumPy dtype": (lambda x, t: x.astype(t), (VECTOR, np.float32), (X, np.float32)),
    "a class that is tested": (lambda x, t: x * 2 if t is int else x, (VECTOR, int), (X, int)),
    "a class in a dict": (
        lambda x, p: x * 2 if p["as"] is float else x,
        (VECTOR, {"as": float}),
        (X, {"as": float}),
    ),
    "a class as a key": (lambda x, t: x * {int: 2, float: 3}[t], (VECTOR, int), (X, int)),
}


def assert_runs_as(function, types, calls):
    graph = trace(function, *types)
    runs = [GraphExecutor(graph), GraphExecutor(graph, optimize=False)]
    for run, call in itertools.product([*runs, GraphExecutor(reloaded(graph))], calls):
        ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
        assert_same(run(*ours), function(*theirs))
        for pair in zip(ours, theirs, strict=True):
            assert type(pair[0]) is not np.ndarray or np.array_equal(*pair)


@pytest.mark.parametrize("name", FROM_EXAMPLES)
def test_the_types_of_one_call_serve_all(name):
    function, *calls = FROM_EXAMPLES[name]
    assert_runs_as(function, types_of(calls[0]), calls)


@pytest.mark.parametrize("name", FROM_TYPES)
def test_each_way_to_write_a_type(name):
    function, types, *calls = FROM_TYPES[name]
    assert_runs_as(function, types, calls)


@pytest.mark.parametrize(
    ("program", "transform"),
    [
        *((program, lambda fn: fn) for program in workloads.WORKLOADS),
        *((program, value_and_grad) for program in workloads.LOSSES),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_workload(program, transform):
    rng, function = np.random.default_rng(0), transform(program.fn)
    calls = [program.make_inputs(size, rng) for size in ("small", "medium")]
    run = GraphExecutor(trace(function, *types_of(calls[0])))
    for call in calls:
        assert_same(run(*copy.deepcopy(call)), function(*call))


@pytest.mark.parametrize(
    "program",
    [*loop_workloads.PROGRAMS, *more_loop_workloads.PROGRAMS],
    ids=lambda program: program.name,
)
def test_a_program_with_loops(program):
    types = types_of(program.arguments(program.sizes[0]))
    assert_as_python(GraphExecutor(trace(program.function, *types)), program)


def test_a_class_that_a_callback_reads_is_no_type():
    def narrowed(x):
        return x.astype(np.int8)

    run = GraphExecutor(trace(lambda f, x: f(x), narrowed, VECTOR))
    assert_same(run(narrowed, X), narrowed(X))


def test_a_gradient_writes_to_buffers_of_one_type():
    run = GraphExecutor(trace(grad(with_buffers), VECTOR, VECTOR, VECTOR))
    first, second = np.zeros(4), np.zeros(4)
    assert_same((run(X, first, second), first, second), (5 * X**4, X**2, X**3))


def test_an_annotation_of_a_named_array_gives_its_names():
    run = GraphExecutor(trace(lambda a: a.sum("d"), Float[NamedArray, "n d"]))
    assert repr(run(named(A, "n d"))) == repr(named(A.sum(1), "n"))
    with pytest.raises(TypeError, match="does not fit"):
        run(named(A, "d n"))


def test_a_check_of_the_arguments_becomes_a_guard():
    graph = trace(validates, MATRIX, Float[np.ndarray, "rows columns"], p=float, k=int)
    assert not any(node.bodies for node in graph.nodes)
    run = GraphExecutor(graph)
    assert_same(run(A, A, p=0.5, k=1), validates(A, A, 0.5, 1))
    for b, p, k in [(A[:1], 0.5, 1), (A, 1.0, 1), (A, math.nan, 1), (A, 0.5, 0)]:
        with pytest.raises(ShapeError, match="does not fit"):
            run(A, b, p=p, k=k)


@pytest.mark.parametrize(
    ("function", "call"),
    [
        (zeroes_every_other, (np.asfortranarray(A),)),
        (unpacks, (X,)),
        (lambda x: np.polyval(x[:3], 2.0), (X[:2],)),
        (lambda a: a[:, None].squeeze(), (A[:1],)),
        (lambda x, y: np.array_equal(x, y), (X, LONG)),
    ],
)
def test_what_is_assumed_is_guarded(function, call):
    types = [Float[np.ndarray, " ".join("_" * each.ndim)] for each in call]
    with pytest.raises(ShapeError, match="does not fit"):
        GraphExecutor(trace(function, *types))(*call)


def test_one_name_is_one_size_but_no_int():
    graph = trace(lambda n, x, y: x[:n].sum() + y.sum(), int, VECTOR, VECTOR)
    assert GraphExecutor(graph)(2, X, X) == 13
    assert "n: int as" in str(graph)
    with pytest.raises(ShapeError):
        GraphExecutor(graph)(2, X, LONG)


def flat_after_a_branch(x, y, k):
    return sum((y if k > 0 else -y).flat) + x


@pytest.mark.parametrize(
    ("function", "types", "advice"),
    [
        (lambda a: np.concatenate(a), [MATRIX], "a number for axis 0 in the type of `a`"),
        (lambda a: [*a.T], [MATRIX], "a number for axis 1 in the type of `a`"),
        (flat_after_a_branch, [float, VECTOR, int], "a number for axis 0 in the type of `y`"),
        (lambda a, axis: a.sum(axis), [MATRIX, int], "a value for `axis` in place"),
        (lambda a, axis: a.sum(axis), [MATRIX, np.int64], "a value for `axis` in place"),
        (lambda a, keeps: a.sum(keepdims=keeps), [MATRIX, bool], "a value for `keeps` in place"),
        (lambda p: {0.5: 1}[p["a"] / 2], [{"a": float}], r"a value for `p\['a'\]` in place"),
        *((lambda x: x + 1, [x], "write one as in") for x in (np.ndarray, NDArray[np.int8], Float)),
    ],
)
def test_an_error_says_which_type_to_change(function, types, advice):
    with pytest.raises(TraceError, match=f"help: .*{advice}"):
        trace(function, *types)

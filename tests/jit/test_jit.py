"""`jit` as users meet it: options, retraces, explanations and limits."""

import array
import copy
import dataclasses
import enum
import functools
import gc
import logging
import math
import pickle
import types
import weakref
import zlib

import numpy as np
import pytest
from agreement import assert_agrees, assert_same
from anyshape import TraceError, grad, jit
from anyshape._transforms.jit import TRACE_LIMIT


def ramp(*shape):
    return np.arange(1.0, 1 + math.prod(shape)).reshape(shape)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: x[1:-1] * s + x[2:] - x[: len(x) - 2],
        lambda x, s: x[: int(0.8 * len(x))].sum() / max(len(x), 1),
        lambda x, s: x * math.exp(-s) / math.sqrt(x.size + 1) + min(s, 1.0),
        lambda x, s: np.zeros((len(x) // 2, 3)) + s,
        lambda x, s: (x[:, None] * x).reshape(-1).sum(),
        lambda x, s: (x.shape, s * 2, x.mean(), x.std(ddof=1)),
    ],
)
def test_sizes_and_floats_cause_no_retrace(function):
    compiled = jit(function, strict=True)
    for size, scale in [(5, 0.5), (0, 2.0), (1, -1.0), (2, 0.0), (40, 3.5)]:
        assert_agrees(compiled, ramp(size), scale)
    assert compiled.stats().traces == 1


@pytest.mark.parametrize("op", ["+", "-", "*", "/", "//", "%", "**"])
def test_python_arithmetic_is_pythons(op):
    function = eval(f"lambda a, b: a {op} b")
    numbers = [0, 3, -7, 2**62, 0.0, -0.0, 2.5, -0.1, 1e308, math.inf, math.nan]
    for a in numbers:
        compiled = jit(function)
        for b in numbers[: 3 if op == "**" else 4] + numbers[4:]:
            outcomes = []
            for f in (function, compiled):
                try:
                    outcomes.append(repr(f(a, b)))
                except ArithmeticError as error:
                    outcomes.append(type(error))
            assert outcomes[0] == outcomes[1], (a, b)


def test_a_first_call_that_raises_does_not_spoil_later_ones():
    f = jit(lambda x, dt: x * (1 / dt), strict=True)
    with pytest.raises(ZeroDivisionError):
        f(ramp(3), 0.0)
    assert f(ramp(1), 0.5).tolist() == [2]


def test_bad_arguments_get_numpys_own_error_even_when_strict():
    f = jit(lambda a, b: a + b, strict=True)
    with pytest.raises(ValueError, match="operands could not be broadcast together"):
        f(ramp(3), ramp(4))
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        f(ramp(3))


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        (array.array("d", [1.0, 2.0]), "is a `array`"),
        (np.ma.ones(2), "is a `MaskedArray`"),
        (np.ones(2, object), "has the dtype object"),
        (np.ones(2, ">f8"), "has the dtype >f8"),
    ],
)
def test_objects_that_are_not_compiled_run_eagerly(argument, reason):
    f = jit(lambda x: np.sum(x))
    assert f(argument) == f(argument) == np.sum(argument)
    assert dataclasses.astuple(f.stats()) == (0, 2, 1, 0)
    assert reason in f.explain()
    with pytest.raises(TraceError, match=reason):
        jit(f.__wrapped__, strict=True)(argument)


def test_a_gradient_gives_the_line_of_a_branch_on_data():
    def f(x):
        return sum([v * v if v > 0 else v for v in x])

    with pytest.raises(TraceError) as caught:
        grad(f)(np.resize([1.0, -1.0], 70))
    text = str(caught.value)
    assert "a branch depends on the contents of an array" in text
    assert f"test_jit.py:{f.__code__.co_firstlineno + 1} in " in text
    assert "if v > 0 else" in text
    assert "help: choose with `np.where`" in text


def test_explain_gives_the_cause_of_each_retrace():
    @jit(strict=True)
    def f(x):
        return x * 2 if len(x) > 3 else x + 1

    f(ramp(5)), f(ramp(2)), f(ramp(2, 2))
    text = f.explain()
    assert "retraced because it was assumed that x_0 >= 4, and x_0 is 2" in text
    assert "return x * 2 if len(x) > 3 else x + 1" in text
    assert "`x` is a 1-d float64 array, and it is a 2-d float64 array" in text
    assert "fused over [x_0]: multiply" in text


def test_explain_counts_calls_that_a_plan_refused():
    @jit
    def f(a, b):
        a += b

    x = ramp(6)
    f(x[:3], x[3:]), f(x[:4], x[2:])
    assert "1 call ran as plain Python because `a` is written, and overlaps `b`" in f.explain()


def test_abandonment_is_logged(caplog):
    with caplog.at_level(logging.INFO, "anyshape"):
        jit(lambda x: zlib.crc32(x))(ramp(1))
    assert "`zlib.crc32` is not a function that can be compiled" in caplog.text


def test_static_parameters_are_fixed_for_each_plan():
    f = jit(lambda x, n, y=None: x * n, static=["n", "x"], strict=True)
    for size, n in [(2, 3), (2, 3), (2, 4), (5, 4)]:
        assert_agrees(f, ramp(size), n)
    assert f.stats().traces == 3
    assert str(f.state().graph.input_types[0]) == "float64[5]"


@pytest.mark.parametrize(("static", "error"), [("m", ValueError), (1, TypeError), ([0], TypeError)])
def test_static_must_name_parameters(static, error):
    with pytest.raises(error, match="`static`"):
        jit(lambda x, n: x, static=static)


def test_past_the_trace_limit_new_calls_run_eagerly():
    f = jit(lambda x, n: sum(x for _ in range(n)))
    for n in [*range(1, TRACE_LIMIT + 4), 1]:
        assert f(ramp(1), n) == n
    assert dataclasses.astuple(f.stats()) == (TRACE_LIMIT + 1, 3, TRACE_LIMIT, 0)
    assert "limit of 64 traces" in f.explain()


def test_past_the_read_limit_a_call_runs_eagerly():
    weights = [1.0] * 5000
    f = jit(lambda x: x * sum(weights))
    assert f(ramp(1)) == 5000
    assert "reads more than 4096 objects" in f.explain()


def test_a_long_loop_over_elements_compiles():
    def smooth(x, weight):
        for i in range(1, len(x)):
            x[i] = weight * x[i] + (1 - weight) * x[i - 1]

    assert_agrees(jit(smooth, strict=True), ramp(1500), 0.25, rtol=0)


class Mode(enum.Enum):
    ADD, SCALE = 1, 2


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    mode: Mode = Mode.ADD

    @property
    def doubled(self):
        return self.weight * 2

    def __call__(self, x):
        return x + self.doubled if self.mode == Mode.ADD else x * self.doubled


def test_objects_properties_enums_and_partials_are_read_on_each_call():
    layer = Layer(ramp(3))
    helper = functools.partial(lambda model, x, shift: model(x) + shift, layer, shift=0.5)
    f = jit(lambda x: helper(x), strict=True)
    assert_agrees(f, ramp(3))
    layer.weight = -ramp(3)
    assert_agrees(f, ramp(3))
    layer.mode = Mode.SCALE
    assert_agrees(f, ramp(3))
    assert f.stats().traces == 2


@dataclasses.dataclass(frozen=True)
class Body:
    position: np.ndarray
    speed: np.ndarray
    mass: float = 1.0

    def momentum(self):
        return self.speed * self.mass


def test_dataclasses_can_be_made_and_returned():
    def step(body, dt):
        moved = Body(body.position + dt * body.speed, speed=body.speed)
        return dataclasses.replace(moved, mass=body.mass * 2), types.SimpleNamespace(
            p=moved.momentum()
        )

    f = jit(step, strict=True)
    for size in (2, 5):
        body = Body(ramp(size), -ramp(size), 3.0)
        for got, want in zip(f(body, 0.5), step(body, 0.5), strict=True):
            assert type(got) is type(want)
            assert_same(vars(got), vars(want))
    assert f(body, 0.5)[0].speed is body.speed
    assert f.stats().traces == 1


def test_a_python_float_of_the_data_can_be_returned():
    f = jit(lambda x: (float(x.sum()), int(x.argmax()), x.max().item()), strict=True)
    for size in (2, 5):
        assert_agrees(f, ramp(size))


@pytest.mark.parametrize("transposed_first", [False, True])
def test_a_write_through_a_reshape_reaches_the_base_only_if_it_is_a_view(transposed_first):
    def f(x):
        flat = x.reshape(-1)
        flat[::2] = 0
        return x.sum(), flat

    compiled = jit(f, strict=True)
    for transposed in (transposed_first, not transposed_first, transposed_first):
        assert_agrees(compiled, ramp(3, 4).T if transposed else ramp(3, 4))
    assert compiled.stats().traces == 2


def test_tracing_keeps_no_argument_alive_even_with_the_collector_off():
    gc.disable()
    try:
        for f in (jit(lambda d: d["x"] * 2), jit(lambda d: d["x"].tolist())):
            x = np.ones(3)
            reference = weakref.ref(x)
            f({"x": x})
            del x
            assert reference() is None
    finally:
        gc.enable()


@jit
def published(x):
    return x + 1


def unpublished(x):
    return x + 2


def test_a_compiled_function_pickles_by_name_or_by_its_function():
    assert pickle.loads(pickle.dumps(published)) is copy.deepcopy(published) is published
    restored = pickle.loads(pickle.dumps(jit(unpublished, strict=True)))
    assert restored(ramp(1)) == 3
    assert restored.stats().compiled_calls == 1


def test_ravel_of_a_reversed_host_result_is_a_copy():
    def both(x):
        ordered = np.sort(x)
        return ordered, ordered[::-1].ravel()

    x = np.arange(5.0)
    assert jit(lambda x: both(x)[1], strict=True)(x).flags.c_contiguous
    assert not np.shares_memory(*jit(both)(x))


def test_ravel_of_a_reversed_argument_is_a_copy_after_a_host_result_is_added_to_it():
    def f(x):
        x += np.sort(x)
        return x.ravel()

    x = np.arange(5.0)[::-1]
    assert not np.shares_memory(jit(f)(x), x)


def test_sizes_too_complex_to_reason_about_are_fixed():
    @jit(strict=True)
    def trim(x, left, right, scale):
        for _ in range(6):
            x = x[left:-right] * scale
        return x

    for arguments in [(40, 2, 3, 2.0), (40, 2, 3, 0.5), (40, 1, 3, 2.0), (50, 1, 3, 2.0)]:
        assert_agrees(trim, np.arange(float(arguments[0])), *arguments[1:])
    assert trim.stats().traces == 3


@pytest.mark.parametrize("size", [0, 1])
def test_an_array_may_be_as_long_as_every_other_of_its_elements(size):
    def f(a):
        return (a[::2] - a) * np.ones(size) if len(a[::2]) == size else None

    assert_agrees(jit(f, strict=True), np.ones(size))

"""The Python around the arrays: imports, `finally`, named tuples, classes and scalars."""

import collections
import enum
import gc
import itertools
import logging
import sys
import time
import types
import warnings
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from anyshape import TraceError, grad, jit
from trials import assert_same

X = np.arange(6.0)


def agrees(function, *args):
    compiled = jit(function, strict=True)
    for _ in range(2):
        assert_same(compiled(*args), function(*args), exact=True)
    assert compiled.stats().traces == 1
    return compiled


def refusal(function, *args):
    with pytest.raises(TraceError) as caught:
        jit(function, strict=True)(*args)
    return str(caught.value)


def test_modules_are_imported_inside_a_function():
    def f(x):
        import math

        import numpy.linalg as la
        import scipy.special
        from numpy import floor

        return floor(x) * math.pi + la.norm(x[3:5]) + scipy.special.huber(1.0, x)

    agrees(f, X)


def test_a_first_import_runs_once_and_the_next_call_compiles(tmp_path, monkeypatch):
    (tmp_path / "late_constants.py").write_text("SCALE = 2.0")
    monkeypatch.syspath_prepend(tmp_path)

    @jit
    def f(x):
        from late_constants import SCALE

        return x * SCALE

    assert (f(X)[1], f(X)[1]) == (2, 2)
    monkeypatch.setitem(sys.modules, "late_constants", types.ModuleType("late_constants"))
    sys.modules["late_constants"].SCALE = 3.0
    assert f(X)[1] == 3
    assert (f.stats().split_calls, f.stats().compiled_calls) == (1, 2)


def test_finally_runs_after_the_body():
    def f(x):
        saved = x[0]
        try:
            x[0] = 100
            with np.errstate(divide="ignore"):
                return 1 / x
        finally:
            x[0] = saved

    agrees(f, X.copy())


def test_finally_still_runs_when_numpy_raises():
    @jit
    def f(a):
        try:
            a[0] *= 0
            return np.linalg.inv(a + a[1, 1] * np.eye(2))
        finally:
            a[0] = 7

    f(np.eye(2))
    singular = np.zeros((2, 2))
    with pytest.raises(np.linalg.LinAlgError):
        f(singular)
    assert singular[0].tolist() == [7, 7]


def catches(x):
    try:
        return x + 1
    except ValueError:
        return x


def catches_all(x):
    try:
        with np.errstate(all="ignore"):
            return x + 1
    except:  # noqa: E722
        return x


@pytest.mark.parametrize("function", [catches, catches_all])
def test_a_handler_is_refused(function):
    assert "it catches exceptions" in refusal(function, X)


GAIN = 2.0


class Phase(NamedTuple):
    position: np.ndarray
    speed: float = 1.0

    @property
    def momentum(self):
        return GAIN * self.speed

    @classmethod
    def at_rest(cls, position):
        return cls(position, 0.0)

    def drift(self, dt):
        return self._replace(position=self.position + dt * self.momentum)

    def __add__(self, other):
        return type(self)(self.position + other.position, self.speed + other.speed)


class Span(collections.namedtuple("Span", "low high")):
    def width(self):
        return self.high - self.low


def test_the_methods_of_a_named_tuple_pass_the_gate(monkeypatch):
    def f(phase, dt):
        assert isinstance(phase, Phase)
        return phase.drift(dt) + Phase.at_rest(phase.position) + Phase(X), Span(X, 2 * X).width()

    compiled = agrees(f, Phase(X, 3.0), 0.5)
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert_same(compiled(Phase(X, 3.0), 0.5), f(Phase(X, 3.0), 0.5), exact=True)


@dataclass(frozen=True)
class Fit:
    slope: np.float64
    residuals: np.ndarray
    notes: dict = field(default_factory=dict)


def test_a_dataclass_is_a_result():
    compiled = jit(lambda x: Fit(x.max(), x - 1, {"n": len(x)}), strict=True)
    first, second = compiled(X), compiled(X[:3])
    assert (type(second), second.slope, second.notes, first.notes) == (Fit, 2, {"n": 3}, {"n": 6})


def test_the_default_factory_of_a_dataclass_runs_on_each_call():
    compiled = jit(lambda x: Fit(x.max(), x - 1), strict=True)
    assert compiled(X).notes == {}
    assert compiled(X).notes is not compiled(X).notes


class Model:
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def step(self, x):
        return x * self.rate


class Damped(Model):
    def __init__(self, rate):
        super().__init__(rate / 2)

    def step(self, x):
        return super().step(x) - 1


def test_super_finds_the_next_method():
    agrees(lambda model, x: model.step(x) + Damped(3.0).step(x), Damped(4.0), X)


def test_a_message_that_is_never_built_costs_nothing():
    def f(x):
        if not isinstance(x, np.ndarray):
            raise TypeError(f"no {type(x).__name__}")
        return x + 1

    agrees(f, X)


def test_a_complex_number_causes_no_retrace():
    def f(x, dt, z):
        return np.exp(-0.5j * dt * x) / (z * z - 1), z.real * x, -z

    compiled = jit(f, strict=True)
    for dt, z in ((0.1, 2j), (0.2, 3 - 1j), (-0.0, complex(-0.0, 4))):
        assert_same(compiled(X, dt, z), f(X, dt, z), exact=True)
    assert compiled.stats().traces == 1


def test_a_numpy_scalar_argument_may_be_a_size_or_steer_a_branch():
    def f(x, n, dt):
        return x[:n] * dt if dt > 0 else x[n]

    compiled = jit(f, strict=True)
    for args in (
        (np.int64(2), np.float64(1)),
        (np.int64(4), np.float64(3)),
        (np.int64(1), np.float64(-1)),
    ):
        assert_same(compiled(X, *args), f(X, *args), exact=True)
    assert compiled.stats().traces == 2


def test_integer_scalars_warn_when_they_wrap_and_arrays_do_not():
    compiled = jit(lambda x: (x[0] * x[1], x * x), strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert compiled(np.int8([2, 3]))[0] == 6
        assert compiled(np.int8([100, 2]))[0] == -56
    assert [str(w.message) for w in caught] == ["overflow encountered in scalar multiply"]


def test_a_host_call_warns_from_the_users_line():
    def f(x):
        return np.multiply.accumulate(x)

    with pytest.warns(RuntimeWarning, match="overflow") as caught:
        jit(f, strict=True)(np.full(3, 1e300))
    assert (caught[0].filename, caught[0].lineno) == (__file__, f.__code__.co_firstlineno + 1)


def test_a_compiled_function_and_all_that_it_has_seen_are_collected():
    class Solver:
        def __init__(self):
            self.table, self.step = np.ones(6), jit(self._step)

        def _step(self, x, phase):
            return np.sort(x * self.table + phase.momentum)

    solver, x = Solver(), X.copy()
    solver.step(x, Phase(x))
    assert solver.step.stats().compiled_calls == 1
    references = [weakref.ref(held) for held in (x, solver, solver.table, solver.step)]
    del x
    gc.collect()
    assert references[0]() is None
    del solver
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


RNG, LOG = np.random.default_rng(0), logging.getLogger(__name__)


@pytest.mark.parametrize(
    ("function", "reason", "advice"),
    [
        (lambda x: RNG.bytes(len(x)), "`RNG.bytes`", "put `@jit` on the work"),
        (lambda x: time.sleep(x[0]), "`time.sleep`", "put `@jit` on the work before and after"),
        (lambda x: np.roots(x), "`np.roots`", "put `@jit` on the work before and after"),
        (lambda x: x.tolist(), "`ndarray.tolist`", "outside the function"),
    ],
)
def test_a_refusal_gives_the_line_and_what_to_change(function, reason, advice):
    first, place, source, *_, last = refusal(function, X).splitlines()
    assert reason in first
    assert place.split() == [f"test_gate.py:{function.__code__.co_firstlineno}", "in", "<lambda>"]
    assert source.strip().startswith("(lambda x:")
    assert last.startswith("help: ")
    assert advice in last


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[0] if x.any() else -x[0],
        lambda x: np.tile(x, x.argmax()).sum(),
        lambda x: x[0] if len(x[x > 1]) else -x[0],
    ],
)
def test_a_gradient_goes_where_jit_has_a_region(function):
    assert_same(jit(function, strict=True)(X), function(X), exact=True)
    # Each is linear near `X`.
    np.testing.assert_allclose(grad(function)(X) @ X, function(X))


UNSET = object()


class Scheme(enum.Enum):
    UPWIND = 1
    CENTRAL = 2


def test_is_tells_sentinels_enums_and_plain_types_apart():
    def f(x, scheme, scale=UNSET):
        x = x[1:] if scheme is Scheme.UPWIND and type(x) is np.ndarray else x[2:]
        return x if scale is UNSET else x * (type(scale) is int)

    compiled = jit(f, strict=True)
    for args in itertools.product(Scheme, [UNSET, object(), 2, 2.0, UNSET]):
        assert_same(compiled(X, *args), f(X, *args), exact=True)


@pytest.mark.parametrize("test", [lambda x: x is X, lambda x: x.dtype.type is np.float64])
def test_any_other_is_runs_as_plain_python(test):
    assert "it tests identity" in refusal(test, X)


def test_a_retrace_gives_the_line_and_what_to_change():
    @jit
    def f(x, n):
        for _ in [None] * n:
            x = x + 1
        return x

    f(X, 2), f(X, 3)
    lines = [line.strip() for line in f.explain().partition("retraced")[2].splitlines()]
    assert lines[2] == "for _ in [None] * n:"
    assert lines[3].endswith("put `@jit` on the body of the loop instead")


def test_a_loop_over_time_is_explained_briefly_and_in_the_users_names():
    def ticks(dt):
        t = 0.0
        while t < 0.1:
            yield (t := t + dt)

    @jit(strict=True)
    def f(x, dt):
        for _ in ticks(dt):
            x = x * dt
        return x

    f(X, 0.001), f(X, 0.002)
    assert "it was assumed that add(add(..., dt), dt) < 0.1" in f.explain()
    guards = [line for line in f.explain().splitlines() if "guards:" in line]
    assert all(len(line) < 200 and line.endswith(" more") for line in guards)


def test_an_argument_of_unknown_strides_is_not_taken_to_need_a_copy():
    @jit
    def f(x):
        x[x.argmin() :].sort()
        return np.ascontiguousarray(x)

    x = X.copy()
    assert f(x) is x


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x.any().item() is True,
        lambda x, k: (float(x[0]) > 1) is not False,
        lambda x, k: np.isscalar(x.any().item()),
        lambda x, k: np.isscalar(max(x[0], 0.0)),
        lambda x, k: np.dtype(("f8", k)).itemsize,
    ],
)
def test_a_stand_in_is_not_mistaken_for_its_number(function):
    assert jit(function)(X, 3) == function(X, 3)


def test_equal_ranges_may_have_other_ends():
    compiled = jit(lambda steps: steps.start, strict=True)
    assert [compiled(range(n, n)) for n in (0, 2)] == [0, 2]


def test_work_that_is_put_off_keeps_its_line_and_its_errstate():
    def f(x):
        with np.errstate(divide="ignore"):
            logs = np.log(x[x < 1])
        roots = np.sqrt(x[x < 0])
        with np.errstate(all="ignore"):
            return logs, roots + 1

    def noticed(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function(X - 1)
        return [(str(warning.message), warning.lineno) for warning in caught]

    assert noticed(jit(f, strict=True)) == noticed(f) != []


def test_errstate_is_a_decorator():
    def helper(x):
        return -1 / x

    compiled = jit(lambda f, x: f(x), strict=True)
    with warnings.catch_warnings(action="error"):
        assert compiled(np.errstate(divide="ignore")(helper), X)[0] == -np.inf
        agrees(np.errstate(all="ignore")(helper), X)
    with pytest.warns(RuntimeWarning, match="divide"):
        compiled(np.errstate(over="ignore")(helper), X)
    with pytest.raises(FloatingPointError):
        jit(np.errstate(divide="raise")(helper))(X)


@pytest.mark.filterwarnings("error")
def test_dividing_no_elements_by_zero_is_silent():
    def normalise(x, floor):
        result, kept = np.zeros_like(x), x > floor
        result[kept] = x[kept] / x[kept].sum() / (floor - 9)
        return result

    for floor in (2.0, 9.0):
        agrees(normalise, X, floor)

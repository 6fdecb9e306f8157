"""A split function does all that Python would, in the same frame and the same order."""

import contextlib
import gc
import logging
import sys
import traceback
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from agreement import assert_same
from anyshape import jit
from generated import check
from unseen import assert_splits, opaque, unknown

X = np.arange(1.0, 6.0)
TOTAL = 0.0


@pytest.mark.filterwarnings("ignore:'return' in a 'finally'")
@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_programs_agree_with_python(first):
    compiled = map(check, range(first, first + 20))
    assert sum(function.stats().split_calls > 0 for function in compiled) >= 15


def test_arguments_are_bound_as_the_function_is_now():
    def f(x, /, scale=2.0, *rest, shift=1.0, **more):
        return unknown(x * scale + shift), rest, more

    compiled = assert_splits(f, X, 3.0, 4, shift=0.5, x=1)
    f.__defaults__, f.__kwdefaults__ = (5.0,), {"shift": 7.0}
    assert_same(compiled(X), f(X))
    with pytest.raises(TypeError, match=r"<locals>\.f\(\) missing 1 required"):
        compiled()


def test_cells_and_globals_are_shared_with_the_real_function(monkeypatch):
    monkeypatch.setitem(globals(), "TOTAL", 0.0)
    rate = 1.0

    @opaque
    def halve():
        nonlocal rate
        rate /= 2

    @jit
    def f(x):
        nonlocal rate
        global TOTAL
        before = x * rate + 1
        rate += 3
        halve()
        TOTAL = TOTAL + (x * rate).sum()
        return before, x * rate + TOTAL

    assert_same(f(X), (X + 1, X * 2 + 30))
    rate = 5.0
    assert_same(f(X), (X * 5 + 1, X * 4 + 90))
    assert (rate, TOTAL, f.stats().split_calls) == (4, 90, 2)


def test_each_closure_of_one_function_keeps_its_own_cells():
    def scaled(by):
        return lambda x: unknown(x * by + x)

    compiled = jit(lambda function, x: function(x))
    for by in (1.0, 2.0, 3.0):
        assert_same(compiled(scaled(by), X), X * by + X)
    assert compiled.stats().split_calls == 3


def test_an_inner_function_sees_later_assignments():
    def f(x):
        unknown(x * x + 1)
        y = x * 2 + 1
        look = opaque(lambda: y)
        first = look()
        y = y * y - x
        return first, look(), [y * k + x for k in (1, 2)]

    assert_splits(f, X)


def test_a_name_that_may_be_unbound_raises_only_where_it_is_read():
    def f(x, is_set, is_read):
        if unknown(is_set):
            y = x * 2 + 1
        z = x * x + x
        if is_read:
            z = z + y
        return z

    compiled = jit(f)
    for flags in [(True, True), (False, False), (True, False)] * 2:
        assert_same(compiled(X, *flags), f(X, *flags))
        with pytest.raises(UnboundLocalError, match="'y'"):
            compiled(X, False, True)
    assert compiled.stats().split_calls >= 4


def test_a_local_that_has_no_value_is_not_taken_for_a_global():
    def f(x):
        unknown(x * 2 + 1)
        y = X * x + x  # noqa: F823
        X = y
        return X

    with pytest.raises(UnboundLocalError):
        jit(f)(np.ones(5))


def test_a_deleted_name_is_gone():
    def f(x):
        y = x * 2 + 1
        z = y * y + unknown(x)
        del y
        try:
            return y
        except NameError:
            return z

    assert_splits(f, X)


def handled(x, picks):
    stage = x * 2 + 1
    try:
        stage = stage * stage + x
        stage = stage[picks] * 2 + 1
    except IndexError:
        return -stage
    return stage


def swallowed(x, picks):
    with contextlib.suppress(IndexError):
        x = x * x + x
        x = x[picks] * 2 + 1
    return x


def finished(x, picks):
    with contextlib.suppress(IndexError):
        try:
            for turn in range(2):
                y = x * turn + x
                y = y[picks] * 2 + 1
        finally:
            x[:2] = unknown(y)[:2]
    return x


@pytest.mark.parametrize("function", [handled, swallowed, finished])
def test_what_was_assigned_before_an_error_is_seen_after_it(function):
    compiled = jit(function)
    for picks in map(np.array, ([0, 1], [2, 1], [0, 9], [3, 3], [-9, 0])):
        assert_same(compiled(X.copy(), picks), function(X.copy(), picks))
    assert compiled.stats().split_calls == 5


def test_identity_and_views_hold_across_plans():
    @jit
    def f(x):
        y = x * 2 + 1
        same, tail, given = y, y[1:], x
        z = y * y + x
        unknown(y)[2] = 0
        tail += tail * z[1:]
        return y, same, tail, given

    for _ in range(3):
        y, same, tail, given = f(X)
        assert (y is same, tail.base is y, given is X) == (True, True, True)
        assert_same(y, f.__wrapped__(X)[0])
    assert f.stats().split_calls == 3


def test_values_are_freed_as_soon_as_in_python():
    watched, alive = [], []
    watch = opaque(lambda value: watched.append(weakref.ref(value)) or value)
    count = opaque(lambda: alive.append(sum(ref() is not None for ref in watched)))

    def f(x):
        old = watch(x * 2 + 1)
        count()
        old = old * old + x
        y = old * 2 + watch(x * x + 1)
        count()
        watch(y * y + 1)
        count()
        return y

    assert_splits(f, X)
    assert alive == [1, 0, 0] * 6


def test_a_split_function_keeps_nothing_alive():
    def f(x):
        return unknown(x * 2 + 1)

    x = X.copy()
    compiled = assert_splits(f, x)
    refs = [weakref.ref(value) for value in (compiled(x), x, f, compiled)]
    del x
    assert [ref() for ref in refs[:2]] == [None, None]
    del f, compiled
    gc.collect()
    assert [ref() for ref in refs[2:]] == [None, None]


inverse = opaque(lambda v: 1 // int(v[0] - 5))


def lookup(x, picks):
    unknown()
    y = x * x + x
    y = y[picks] * 2 + 1
    return inverse(y)


def outer(x, picks):
    return lookup(x * 1 + 0, picks)


@pytest.mark.parametrize("picks", [[9], [0], [0.5]], ids=["in a plan", "in a call", "in a trace"])
def test_a_traceback_is_that_of_python(picks):
    def frames(function):
        with pytest.raises((IndexError, ZeroDivisionError)) as raised:
            function(X, np.array(picks))
        return [frame[:3] for frame in traceback.extract_tb(raised.tb)[1:]]

    compiled = jit(outer)
    for _ in range(3):
        assert frames(compiled) == frames(outer)
        compiled(X, np.array([1]))
    assert compiled.stats().split_calls == 6


def test_a_call_in_a_chain_of_methods_keeps_its_line():
    class Chain:
        line = staticmethod(opaque(lambda _: sys._getframe(1).f_lineno))

    def f(x):
        return (
            Chain()
            .line(x * x + 1)
        )  # fmt: skip

    assert_splits(f, X)


class Scaled:
    def __init__(self, by):
        self.by = by

    def factors(self):
        return self.by, 2 * self.by


class Summed(Scaled):
    def total(self, another, x):
        y = unknown(x * x + 1)
        return sum(y * by * another.by for by in super().factors())


def test_super_in_an_inner_scope_finds_the_right_instance():
    assert_splits(Summed(2.0).total, Summed(5.0), X)


def test_warnings_and_logs_name_the_users_lines(caplog):
    log = logging.getLogger("splits")

    def inner(x):
        y = unknown(x * x + x)
        log.warning("peak %s", (y * y + x).max())
        warnings.warn("mine", stacklevel=1)
        warnings.warn("the caller's", stacklevel=2)
        warnings.warn("further out", stacklevel=3)
        return y / (x - 1) + 1

    def f(x):
        return unknown(inner(x * 1 + 0))

    def places(function):
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as seen:
            function(X)
        records = [(x.pathname, x.funcName, x.lineno) for x in caplog.records]
        return records, [(str(x.message), x.filename, x.lineno) for x in seen]

    compiled = jit(f)
    assert [places(compiled) for _ in range(3)] == [places(f)] * 3
    assert compiled.stats().split_calls == 3


@pytest.mark.parametrize(
    "look",
    [
        lambda x: (y := x * 2 + 1, sorted(locals()), y),
        lambda x: (y := x * 2 + 1, sorted(vars()), y),
        lambda x: (y := x * 2 + 1, eval("y + x"), y),
        lambda x: (y := x * 2 + 1, sorted(sys._getframe().f_locals), y),
    ],
)
def test_a_function_that_looks_at_its_variables_is_not_split(look):
    compiled = jit(look)
    assert_same(compiled(X), look(X))
    assert compiled.stats().eager_calls == 1
    assert "is not split because it may look at its own variables" in compiled.explain()


def test_nor_is_one_whose_callee_looks_at_them():
    def variables():
        return sorted(sys._getframe(1).f_locals)

    def f(x):
        y = x * 2 + 1
        return y * y, variables()

    assert jit(f)(X)[1] == ["variables", "x", "y"]


def test_a_variable_that_a_string_names_is_there_for_a_library_to_find():
    evaluate = opaque(lambda text: eval(text, {}, sys._getframe(1).f_locals))

    def f(x):
        a = x * 2 + 1
        b = a * a - x
        return evaluate("a + b") + b

    assert_splits(f, X)


def test_an_exception_that_is_raised_again_has_its_own_traceback():
    def f(x, again):
        try:
            unknown({})["key"]
        except KeyError:
            y = x * 2 + 1
            if again:
                raise
        return y

    compiled = assert_splits(f, X, False)
    with pytest.raises(KeyError) as raised:
        compiled(X, True)
    assert len(traceback.extract_tb(raised.tb)) == 2


def halvings(x, floor):
    return 0 if np.abs(x).max() < floor else 1 + halvings(unknown(x * 0.5 + 0), floor)


def test_recursion_is_split_at_every_depth_and_ends_as_in_python():
    compiled = assert_splits(halvings, X, 1e-100)
    with pytest.raises(RecursionError):
        compiled(X, -1.0)
    assert compiled(X, 1.0) == 3


def test_threads_share_a_split_from_its_first_call():
    def f(x):
        for _ in range(5):
            x = unknown(x * 0.5 + 1) * 2 - x
            if (x * x).sum() < 0:
                break
        return x

    compiled, inputs = jit(f), [X + k for k in range(32)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert_same(list(pool.map(compiled, inputs)), list(map(f, inputs)))
    finally:
        sys.setswitchinterval(interval)
    assert compiled.stats().split_calls == 32


def test_an_error_of_the_users_is_no_obstacle():
    @jit
    def f(x, y):
        return x * 2 + y

    with pytest.raises(ValueError, match="broadcast"):
        f(X, X[:2])
    assert_same(f(X, X), X * 3)
    assert (f.stats().compiled_calls, f.stats().split_calls) == (1, 0)
    assert "obstacle 1" not in f.explain()

"""Loops as machine code and in the runtime's own loop: both give NumPy's answers and warnings."""

import itertools
import os
import sys
import warnings

import numpy as np
import pytest
from anyshape import jit

UNARY = """negative positive absolute square sqrt floor ceil trunc rint isnan isinf isfinite invert
logical_not conjugate sign reciprocal""".split()  # noqa: SIM905
BINARY = """add subtract multiply divide floor_divide remainder maximum minimum fmax fmin copysign
equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and
bitwise_or bitwise_xor left_shift right_shift""".split()  # noqa: SIM905
DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]


@pytest.fixture(params=["native", "interpreted"])
def engine(request, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_NATIVE", "1" if request.param == "native" else "0")
    return request.param


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        small = [value for value in (-7, -1, 0, 1, 3, 8 * dtype.itemsize) if value >= least]
        return np.array([least, least + 1, *small, most // 2 + 1, most], dtype)
    most = np.finfo(dtype).max
    values = np.array([-np.inf, -most, -2.5, -0.0, 0.0, 0.5, 3.0, 300.0, most, np.nan])
    return (values + 2j if dtype.kind == "c" else values).astype(dtype)


def observed(function, *args):
    """The results, what became of the arguments, and the warnings."""
    args = [np.copy(arg, "K") if isinstance(arg, np.ndarray) else arg for arg in args]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args)
    return [result, *args], [(str(each.message), each.lineno) for each in caught]


def assert_agrees(function, *args):
    compiled = jit(function, strict=True)
    (got, warned), (want, expected) = observed(compiled, *args), observed(function, *args)
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f":
            assert (np.signbit(ours) == np.signbit(theirs))[theirs == 0].all()
    assert warned == expected
    assert compiled.stats().compiled_calls == 1
    return compiled


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ufuncs_on_scalars_at_the_edges_of_their_dtype(dtype, engine):
    x, y = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    for ufunc in [getattr(np, name) for name in UNARY + BINARY]:
        try:
            with np.errstate(all="ignore"):
                out = ufunc(*[x, y][: ufunc.nin])
        except TypeError:
            continue
        if ufunc in (np.fmax, np.fmin) and dtype.kind == "f":
            continue  # NumPy's answer for two zeros depends on the length of the array.

        def each(x, y, out, ufunc=ufunc):
            for i in range(len(x)):
                out[i] = ufunc(x[i]) if ufunc.nin == 1 else ufunc(x[i], y[i])

        assert_agrees(each, x, y, np.zeros_like(out))


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each.kind in "iuf"], ids=str)
def test_the_operators_of_scalars_warn_as_numpys_do(dtype, engine):
    def operators(x, y, out):
        for i in range(len(x)):
            out[0, i] = x[i] + y[i]
            out[1, i] = x[i] - y[i]
            out[2, i] = x[i] * y[i] + x[i]

    x, y = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    assert_agrees(operators, x, y, np.zeros((3, len(x)), dtype))


@pytest.mark.parametrize("source", [each for each in DTYPES if each.kind != "c"], ids=str)
def test_casts_of_scalars(source, engine):
    def convert(x, out):
        for i in range(len(x)):
            out[i] = x[i].astype(out.dtype)

    x = edges(source)
    for target in DTYPES:
        # C leaves the cast of a float that is out of range undefined, and NumPy's loops differ.
        is_defined = source.kind != "f" or target.kind not in "iu"
        values = x if is_defined else x[(x >= 0) & (x < 100)]
        assert_agrees(convert, values, np.zeros(len(values), target))


def test_a_watched_underflow_is_reported(engine):
    def shrink(x):
        for i in range(len(x)):
            x[i] = x[i] * x[i]

    with np.errstate(under="warn"):
        assert_agrees(shrink, np.array([1e-200, 1.0, 1e-300]))


def test_one_plan_serves_strides_that_its_code_has_not_seen(engine):
    @jit(strict=True)
    def running_sums(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]

    packed = np.zeros(20, [("flag", "?"), ("value", "f8")])["value"]
    for x in np.empty(20), np.empty(40)[::2], np.empty(20)[::-1], packed, np.empty(20):
        x[:] = np.arange(20)
        running_sums(x)
        np.testing.assert_array_equal(x, np.arange(20).cumsum())
    assert running_sums.stats().traces == 1
    assert ("as native code" in str(running_sums.explain())) == (engine == "native")


def rows(a, b):
    out = np.zeros(len(a))
    for i in range(1, len(a)):
        a[i] -= 0.5 * a[i - 1] / b
        a[i, 1:] = a[i, :-1]
        out[i] = np.max(np.abs(a[i, i:])) + np.argmin(a[i]) + a[i] @ b + np.sum(a[i] > 0)
    return out


def matrices(a, b):
    for _ in range(len(b)):
        a = np.minimum(a @ a.T, 8.0) / b[: len(a)] + a[0]
        a = a.T + a
    return a


def transposed(a, b):
    for i in range(len(b)):
        a = np.minimum(a @ a.T, 8.0).T / b[i]
    return a


def vectors(a, b):
    state = np.array([a[0, 0], a[0, 1], a[1, 0]])
    for i in range(len(b)):
        x, y, z = state
        state = np.array([y, z, x]) / b[i] + state
    return state


@pytest.mark.parametrize("function", [rows, matrices, transposed, vectors])
@pytest.mark.parametrize("size", [2, 12, 70])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("divisor", [1.0, 0.0])
def test_operations_on_small_arrays(function, size, order, divisor, engine):
    # These few whole numbers stay exact, so that sums are the same in any order.
    a = np.asarray(np.random.default_rng(0).integers(-2, 3, (size, size)), float, order)
    b = np.ones(size)
    b[-1] = divisor
    compiled = jit(function, strict=True)
    (got, warned), (want, expected) = observed(compiled, a, b), observed(function, a, b)
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
        assert ours.strides == theirs.strides
    assert warned == expected
    # A small array is always row-major.
    assert "small arrays" in str(compiled.explain()) or function is transposed


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals and fork")
@pytest.mark.parametrize("work", ["x[0] += 1.0", "x += 1.0", "x = np.tile(x, 1) + 1.0"])
def test_an_endless_loop_lets_threads_and_signal_handlers_run(work, engine, run_python):
    run_python(f"""
        import os, signal, threading, time
        import numpy as np
        from anyshape import jit

        @jit(strict=True)
        def spin(x, limit):
            while x[0] < limit:
                {work}

        def interrupt():
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        spin(np.zeros(3), 2.0)
        threading.Thread(target=interrupt).start()
        try:
            spin(np.zeros(3), np.inf)
        except KeyboardInterrupt:
            assert spin.stats().compiled_calls == 2
        else:
            raise AssertionError
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_code_survives_a_fork_and_is_freed_with_its_plan(run_python):
    run_python(
        """
        import gc, os, sys
        import numpy as np
        from anyshape import jit

        def total(x):
            result = 0.0
            for value in x:
                result += value
            return result

        def executable_pages():
            with open("/proc/self/maps") as maps:
                lines = [line.split() for line in maps]
            ends = [line[0].split("-") for line in lines if "x" in line[1] and len(line) == 5]
            return sum(int(end, 16) - int(start, 16) for start, end in ends)

        compiled = jit(total, strict=True)
        assert compiled(np.ones(100)) == 100
        assert "as native code" in str(compiled.explain())
        if os.fork() == 0:
            os._exit(int(compiled(np.ones(100)[::2]) != 50 or compiled(np.ones(9)) != 9))
        assert os.wait()[1] == 0
        if sys.platform == "linux":
            before = executable_pages()
            del compiled
            gc.collect()
            assert executable_pages() < before
    """,
        ANYSHAPE_NATIVE="1",
    )

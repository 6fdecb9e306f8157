"""Loops whose turns are independent run as vectors or on threads, and nothing else can tell."""

import itertools
import math
import signal
import warnings

import anyshape
import numpy as np
import pytest
from anyshape import jit
from numpy.lib.stride_tricks import as_strided

RNG = np.random.default_rng(5)


@pytest.fixture(autouse=True)
def three_threads():
    before = anyshape.get_num_threads()
    anyshape.set_num_threads(3)
    yield
    anyshape.set_num_threads(before)


def observed(function, make):
    """The result or the error, the bytes of each argument afterwards, and the warnings."""
    args = make()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except (ArithmeticError, IndexError, ValueError) as error:
            result = repr(error)
    values = [(type(x), np.asarray(x).tobytes()) for x in (result, *args)]
    return values, [(str(each.message), each.lineno) for each in caught]


def how_loops_ran(function, make):
    """Checks `function` against Python to the bit, and gives what `explain()` says of each loop."""
    compiled = jit(function, strict=True)
    assert observed(compiled, make) == observed(function, make)
    lines = [line.strip() for line in compiled.explain().splitlines()]
    return [line.partition("  #")[0] for line in lines if line.startswith(("for,", "while,"))]


def copies(*args):
    return lambda: [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def blend(a, b, out):
    for i in range(len(a)):
        if a[i] > b[i]:
            out[i] += math.sqrt(a[i] - b[i]) / 3
        else:
            out[i] -= a[i] / b[i]


def slow_rows(x, turns, out):
    for i in range(len(x)):
        total, k = 0.0, 0
        while k < turns[i]:
            total += math.sin(x[i] + k) / x[i]
            k += 1
        out[i, 0] += total
        out[i, 1] += 1
    return i, total


def rows(count=600):
    return RNG.random(count) + 1, RNG.integers(100, 300, count), RNG.random((count, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("count", [700, 1024, 5001])
def test_a_map_with_a_branch_is_vectorised(dtype, count):
    a, b, out = (RNG.random((3, count)) * 100 + 1).astype(dtype)
    (how,) = how_loops_ran(blend, copies(a, b, out))
    assert "vectorised" in how


def test_an_inner_sum_keeps_its_order_in_each_lane():
    def correlate(x, taps, out):
        for i in range(len(out)):
            total, before = 0.0, 0.0
            for k in range(len(taps)):
                total, before = total + x[i + k] * taps[k], total
            out[i] = total - before

    outer, inner = how_loops_ran(
        correlate, copies(RNG.random(1500), RNG.random(70), np.zeros(1400))
    )
    assert "vectorised" in outer
    assert "uses a variable of the last" in inner


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ufunc", [np.exp, np.log, np.sin, np.cos, np.tanh, np.log1p, np.arctan])
def test_a_function_of_a_lane_does_not_depend_on_its_neighbours(ufunc, dtype, monkeypatch):
    def apply(x, out):
        for i in range(len(x)):
            if x[i] > 0:
                out[i] = ufunc(x[i]) + x[i] ** 2.5

    x = (RNG.normal(size=3000) * 10.0 ** RNG.integers(-9, 12, 3000)).astype(dtype)
    x = np.minimum(x, 80) if ufunc is np.exp else x
    answers = []
    for engine in "10":
        monkeypatch.setenv("ANYSHAPE_NATIVE", engine)
        answers.append(observed(jit(apply, strict=True), copies(x, np.zeros_like(x))))
    assert answers[0] == answers[1]


def test_long_turns_are_shared_and_leave_the_variables_of_the_last():
    assert "parallel" in how_loops_ran(slow_rows, copies(*rows()))[0]


def test_each_thread_has_its_own_small_arrays():
    def nearest(points, out):
        for i in range(len(points)):
            best = np.inf
            for j in range(len(points)):
                gap = points[i] - points[j]
                size = (gap * gap).sum()
                if size < best and i != j:
                    best = size
            out[i] = best

    points = RNG.integers(0, 99, (150, 40)).astype(float)
    assert "parallel" in how_loops_ran(nearest, copies(points, np.zeros(150)))[0]


@pytest.mark.parametrize("position", [0, 1, 300, 599])
@pytest.mark.parametrize("value", [0.0, np.inf], ids=["warns", "raises"])
def test_no_turn_after_one_that_warns_or_raises_is_done_early_or_twice(position, value):
    x, turns, out = rows()
    x[position] = value
    how_loops_ran(slow_rows, copies(x, turns, out))


@pytest.mark.parametrize("position", [0, 511, 512, 2999])
def test_the_same_holds_for_a_lane(position):
    a, b, out = RNG.random((3, 3000)) + 1
    a[position], b[position] = -1, 0
    how_loops_ran(blend, copies(a, b, out))
    how_loops_ran(blend, copies(a, b[:position] + 1, out))
    how_loops_ran(blend, copies(a, b + 1, out[:position]))


@pytest.mark.parametrize("shift", [-1, 1, 700])
def test_arrays_that_overlap_run_in_order(shift):
    def add_one(source, target):
        for i in range(len(source)):
            target[i] = source[i] / 2 + 1

    def through_views(x, shift):
        add_one(x[1000:3000], x[1000 + shift : 3000 + shift])

    (how,) = how_loops_ran(through_views, copies(RNG.random(4000), shift))
    assert "vectorised" not in how


def test_an_array_that_overlaps_itself_or_is_read_only_is_not_written_ahead():
    a, b = RNG.random((2, 2000)) + 1

    def read_only():
        out = np.zeros(2000)
        out.flags.writeable = False
        return a, b, out

    for make in read_only, lambda: (a, b, as_strided(np.zeros(1), (2000,), (0,))):
        assert observed(jit(blend), make) == observed(blend, make)


def shifted(x):
    for i in range(1, len(x)):
        x[i] = x[i - 1] / 2 + x[i]


def scattered(x):
    for i in range(len(x)):
        x[int(x[i] * 9)] += 0.001


def pairs_that_meet(x):
    for i in range(len(x) - 1):
        x[i] /= 2
        x[i + 1] += 1


def summed(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        x[i] = total


def stopped(x):
    for i in range(len(x)):
        if x[i] > 0.999:
            break
        x[i] = 0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (shifted, "may share an element"),
        (scattered, "may share an element"),
        (pairs_that_meet, "may share an element"),
        (summed, "uses a variable of the last"),
        (stopped, "a turn may end it"),
    ],
)
def test_a_dependence_keeps_the_order_and_is_explained(function, reason):
    (how,) = how_loops_ran(function, copies(RNG.random(3000) / 2))
    assert reason in how


def pairs_apart(u):
    for i in range(u.shape[1] // 2):
        u[0, 2 * i], u[0, 2 * i + 1] = u[0, 2 * i + 1] / 3, math.sqrt(u[0, 2 * i]) / 7


def backwards(u):
    for i in range(u.shape[1] - 1, -1, -1):
        u[-1, i] = math.sqrt(u[0, i]) / 3


def next_row(u):
    for t in range(len(u) - 1):
        for i in range(1, u.shape[1] - 1):
            u[t + 1, i] = (u[t, i - 1] + u[t, i + 1]) / (2 + u[t, i])


@pytest.mark.parametrize("function", [pairs_apart, backwards, next_row])
@pytest.mark.parametrize("order", "CF")
def test_turns_that_keep_to_their_own_part_of_one_array_are_independent(function, order):
    u = np.array(RNG.random((4, 3000)), order=order)
    assert "in order since" not in how_loops_ran(function, copies(u))[-1]


def test_a_range_that_starts_below_zero_wraps_as_in_python():
    def fill(x, start, stop):
        for i in range(start, stop):
            x[i] = x[i] / 2 + i

    assert "vectorised" in how_loops_ran(fill, copies(RNG.random(2000), 5, 1900))[0]
    assert "vectorised" not in how_loops_ran(fill, copies(RNG.random(2000), -1500, 1900))[0]


def test_the_result_is_the_same_at_any_thread_count():
    compiled, make, answers = jit(slow_rows, strict=True), copies(*rows(3000)), []
    for threads in 1, 2, 7:
        anyshape.set_num_threads(threads)
        answers.append(observed(compiled, make))
    assert answers[0] == answers[1] == answers[2]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs an alarm")
def test_a_signal_stops_all_threads_and_leaves_only_the_first_turns():
    def ring(*_):
        raise TimeoutError

    compiled, (x, turns, out) = jit(slow_rows, strict=True), rows()
    compiled(x, turns, out)
    turns[400], out[:] = 2**62, 0
    before = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(TimeoutError):
            compiled(x, turns, out)
    finally:
        signal.signal(signal.SIGALRM, before)
    done = np.count_nonzero(out[:, 1])
    assert done <= 400
    assert (out[:done, 1] == 1).all()
    assert not out[done:].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("as_vectors", [True, False])
def test_a_warning_is_found_among_nans_and_infinities_that_give_none(dtype, as_vectors):
    def in_order(a, b, out):
        for i in range(len(a)):
            out[0, 0] = a[i] + b[i]
            out[1, 0] = abs(a[i] * b[i]) - b[i]
            out[2, 0] = np.sqrt(a[i] / b[i])
            out[3, 0] = np.exp(np.float64(out[1, 0]))
            out[4, 0] = np.float32(a[i])

    def apart(a, b, out):
        for i in range(len(a)):
            out[0, i] = np.sqrt(abs(a[i] * b[i]) - b[i] / a[i]) + np.float32(b[i]) / 3 / 5 / 7

    numbers = np.array([0, -2, np.finfo(dtype).max, np.inf, -np.inf, np.nan, np.inf], dtype)
    numbers.view(f"u{numbers.itemsize}")[-1] += 1  # A signalling NaN
    function = apart if as_vectors else in_order
    compiled = jit(function, strict=True)
    for pair in itertools.product(numbers, repeat=2):
        a, b = np.ones((2, 700), dtype)
        a[::50] = np.nan
        a[601], b[601] = pair
        make = copies(a, b, np.zeros((5, 700), dtype))
        assert observed(compiled, make)[1] == observed(function, make)[1], pair
    assert ("vectorised" in compiled.explain()) == as_vectors


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_signs_of_scalars_have_numpys_bits_and_warnings(dtype):
    def powers(a, b, out):
        for i in range(len(a)):
            out[i, 0] = np.sign(a[i])
            out[i, 1] = (a[i] * 2) ** b[i]

    numbers = [0, -0.0, 0.5, -1, -2.5, 3, np.finfo(dtype).max, np.inf, -np.inf, np.nan]
    a, b = np.array([*itertools.product(numbers, repeat=2)], dtype).T
    assert how_loops_ran(powers, copies(a, b, np.zeros((len(a), 2), dtype)))


@pytest.mark.parametrize("name", "exp exp2 expm1 log log2 log10 log1p sin cos tan tanh".split())  # noqa: SIM905
def test_a_function_in_a_loop_that_keeps_its_order_is_within_two_ulp_and_warns(name):
    ufunc = getattr(np, name)

    def apply(x, out):
        count = 0
        for i in range(len(x)):
            out[count] = ufunc(x[i])
            count += 1  # noqa: SIM113 (a carried counter keeps the loop in order)

    x = np.array([*RNG.normal(size=300) * 9, 0, -0.0, -1, 1e4, np.inf, -np.inf, np.nan])
    (ours, warned), (theirs, expected) = (
        observed(function, copies(x, np.zeros_like(x)))
        for function in (jit(apply, strict=True), apply)
    )
    got, want = (np.frombuffer(values[-1][1]) for values in (ours, theirs))
    np.testing.assert_allclose(got, want, rtol=4 * np.finfo(float).eps)
    assert warned == expected

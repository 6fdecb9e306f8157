"""Threads, signals, exhausted memory, huge arrays and long lives."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from anyshape import jit

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, rlimits or signals")

RESIDENT = """
        import gc, numpy as np
        from anyshape import jit
        def resident_megabytes():
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
"""


def test_many_threads_meet_one_function_from_its_first_call():
    f, start = (
        jit(lambda x: np.cumsum(x * 2, axis=0)[:50].sum(axis=0), strict=True),
        threading.Barrier(12),
    )

    def work(seed):
        start.wait()
        for rows in (3 + seed, 20_000, 1):
            x = np.arange(rows * 4, dtype=("f4", "i8", "f8")[seed % 3]).reshape(-1, 4) % 7
            np.testing.assert_array_equal(f(x), f.__wrapped__(x))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(work, range(12)))
    finally:
        sys.setswitchinterval(interval)
    assert (f.stats().traces, f.stats().compiled_calls) == (3, 36)


@linux_only
@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_ctrl_c_stops_hours_of_work_and_the_function_still_runs(run_python, threads, axis):
    source = f"""
        import signal, numpy as np
        from anyshape import jit
        f = jit(lambda x: np.sin(x[:, None] - x).sum({axis}), strict=True)
        f(np.ones(2))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            f(np.ones(3_000_000))
        except KeyboardInterrupt:
            print(f(np.ones(2000)).max(), f.stats().traces)
    """
    assert run_python(source, ANYSHAPE_NUM_THREADS=threads).stdout == "0.0 1\n"


@linux_only
def test_ctrl_c_leaves_no_write_to_an_argument_half_done(run_python):
    source = """
        import signal, numpy as np
        from anyshape import jit
        @jit(strict=True)
        def f(x, y):
            x += np.cos(x[:, None] * y).sum(1)
        f(np.ones(2), np.ones(2))
        x = np.zeros(400_000)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            f(x, np.ones(500))
        except KeyboardInterrupt:
            print(np.unique(x))
    """
    assert run_python(source).stdout in ("[0.]\n", "[500.]\n")


@linux_only
@pytest.mark.parametrize("body", ["x + 1", "((x + 1) @ np.ones((1000, 300))).sum()"])
def test_an_allocation_that_fails_is_a_memory_error(run_python, body):
    source = f"""
        import resource, numpy as np
        from anyshape import jit
        f = jit(lambda x: {body}, strict=True)
        before = f(np.ones((500, 1000)))
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, resource.RLIM_INFINITY))
        try:
            f(np.broadcast_to(1.0, (100_000, 1000)))
        except MemoryError:
            print(np.array_equal(f(np.ones((500, 1000))), before))
    """
    assert run_python(source).stdout == "True\n"


def test_positions_beyond_two_to_the_31():
    # Untouched pages of zeros cost no memory.
    x = np.zeros(2**31 + 50, np.uint8)

    @jit(strict=True)
    def mark_and_find(x):
        x[-5:-3] += 7
        return x.argmax(), x[::-1].argmax(), x.sum(), x[2**31 :] * 2

    first, last, total, tail = mark_and_find(x)
    assert (first, last, total) == (2**31 + 45, 3, 14)
    assert tail.tolist() == [0] * 45 + [14, 14, 0, 0, 0]


@linux_only
def test_a_million_calls_leave_memory_and_reference_counts_flat(run_python):
    source = """
        table = np.ones(3)
        f = jit(lambda x, k: (x * table, x[1:], {"total": x.sum() * k}), strict=True)
        x, k = np.ones((4, 3)), 1.5
        def state():
            import sys
            watched = (x, k, table, x.dtype, f, type(x))
            return resident_megabytes(), [sys.getrefcount(thing) for thing in watched]
        def call(times):
            for i in range(times):
                f(x, k)
        call(1000)
        state()
        before = state()
        call(1_000_000)
        after = state()
        assert after[1] == before[1], (before, after)
        print(after[0] - before[0])
    """
    assert float(run_python(RESIDENT + source).stdout) < 1


@linux_only
def test_ten_thousand_short_lived_functions_leave_memory_flat(run_python):
    source = """
        def churn(times):
            for i in range(times):
                table = np.ones(1000)
                assert jit(lambda x: (x * table).sum() + i, strict=True)(table) == 1000 + i
        churn(1000)
        before = resident_megabytes()
        churn(10_000)
        print(resident_megabytes() - before)
    """
    assert float(run_python(RESIDENT + source).stdout) < 3


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_inside_a_trace_reaches_the_caller_from_their_line(error):
    @jit
    def f(x, fails):
        x += 1
        if fails:
            raise error("on purpose")
        return x * 2

    x = np.zeros(2)
    with pytest.raises(error, match="on purpose") as caught:
        f(x, True)
    assert 'raise error("on purpose")' in str(caught.traceback[-1].statement)
    assert x.tolist() == [1, 1]
    assert f(x, False).tolist() == [4, 4]
    assert f.stats().compiled_calls == 1


def test_a_function_in_a_cycle_with_its_owner_is_collected():
    class Owner:
        alive = 0

        def __init__(self):
            Owner.alive += 1
            self.weights = np.ones(3)
            self.run = jit(lambda x: np.cumsum(x * self.weights), strict=True)

        def __del__(self):
            Owner.alive -= 1

    Owner().run(np.ones(3))
    gc.collect()
    assert Owner.alive == 0

"""Ctrl-C stops work that would outlast the test, and leaves no write half done."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signal.setitimer")

PRELUDE = """
        import signal, numpy as np
        from anyshape import jit
        def interrupt(function, *args, handler=signal.default_int_handler, every=0):
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.05, every)
            try:
                function(*args)
            except KeyboardInterrupt:
                print("stopped")
            signal.setitimer(signal.ITIMER_REAL, 0)
"""


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_fused_loop_of_writes_to_an_argument(run_python, threads):
    source = f"""{PRELUDE}
        @jit(strict=True)
        def evolve(u):
            for _ in [None] * 1000:
                u += 0.01 * np.sin(u)
        evolve(np.ones(2))
        u = np.ones(4_000_000)
        interrupt(evolve, u)
        print(np.unique(u))
    """
    assert run_python(source, ANYSHAPE_NUM_THREADS=threads).stdout == "stopped\n[1.]\n"


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("size", [500, 50_000])
def test_loops_that_are_far_slower_than_their_estimate(run_python, threads, size):
    source = f"""{PRELUDE}
        from scipy.special import gammainc
        @jit(strict=True)
        def mixture(total, shape, x):
            for k, _ in enumerate([None] * 2000):
                total += gammainc(shape + k, x + k)
        mixture(np.ones(2), np.ones(2), np.ones(2))
        total = np.zeros({size})
        interrupt(mixture, total, np.full({size}, 1000.0), np.full({size}, 1200.0))
        print(np.unique(total))
    """
    assert run_python(source, ANYSHAPE_NUM_THREADS=threads).stdout == "stopped\n[0.]\n"


def test_a_call_that_is_stopped_while_it_is_scheduled_runs_the_next_time(run_python):
    source = f"""{PRELUDE}
        def heat(u):
            for _ in [None] * 1000:
                u[1:-1] = 0.5 * (u[2:] + u[:-2])
        compiled, ours, theirs = jit(heat, strict=True), np.arange(9.0) ** 2, np.arange(9.0) ** 2
        compiled(np.ones(9))
        # Each step has hundreds of bands.
        u = np.zeros(30_000_000)
        u[1] = 1
        interrupt(compiled, u)
        compiled(ours), heat(theirs)
        print(u[1], (ours == theirs).all())
    """
    assert run_python(source).stdout == "stopped\n1.0 True\n"


def test_a_handler_that_returns_sees_no_write_half_done(run_python):
    source = f"""{PRELUDE}
        def evolve(u):
            for _ in [None] * 300:
                u += 0.01 * np.sin(u)
        compiled, due = jit(evolve, strict=True), np.ones(2)
        compiled(due)
        u, seen = np.ones(1_000_000), []
        look = lambda *_: seen.append((u[0], u.min() == u.max()))
        interrupt(compiled, u, handler=look, every=0.05)
        print(seen[0][0], all(is_whole for _, is_whole in seen), (u == due[0]).all())
    """
    assert run_python(source).stdout == "1.0 True True\n"


@pytest.mark.parametrize("step", ["u += 0.01 * np.sin(u)", "u[0] = u[0] * 1"])
def test_an_endless_loop_stops_between_two_writes(run_python, step):
    source = f"""{PRELUDE}
        @jit(strict=True)
        def evolve(u, floor):
            while u[0] > floor:
                {step}
        evolve(np.ones(2), 2.0)
        u = np.ones(100_000)
        interrupt(evolve, u, 0.0)
        print(len(np.unique(u)), evolve.stats().traces)
    """
    assert run_python(source).stdout == "stopped\n1 1\n"

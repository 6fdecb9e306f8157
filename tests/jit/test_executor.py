"""Memory, threads and warnings: what the executor promises beyond the answer."""

import sys
import threading
import time
import warnings

import anyshape
import numpy as np
import pytest
from agreement import assert_agrees, assert_same
from anyshape import jit


def peak_growth(run_python, setup, statement):
    """The megabytes by which `statement` raises the peak memory of a new process."""
    source = f"""
        import numpy as np
        from anyshape import jit
        def peak():
            return int(next(l for l in open("/proc/self/status") if "VmHWM" in l).split()[1])
        {setup}
        before = peak()
        {statement}
        print((peak() - before) / 1000)
    """
    return float(run_python(source).stdout)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux_only
def test_a_reversed_strided_view_is_read_in_place(run_python):
    setup = "a = np.ones(10_000_000)[::-2]; f = lambda a: (a * 2 + 1).sum(); jit(abs)"
    assert peak_growth(run_python, setup, "assert f(a) == 15e6") > 30
    assert peak_growth(run_python, setup, "assert jit(f, strict=True)(a) == 15e6") < 8


@linux_only
@pytest.mark.parametrize(
    "body",
    [
        "((a[:, None, :8] - a[:900, :8]) ** 2).sum(-1).argmin(1)",
        "np.exp(a - a.max(1, keepdims=True)).sum(1)",
        "np.add(a[:-2], a[2:], out=a[1:-1])",
    ],
)
def test_no_whole_intermediate_is_stored(run_python, body):
    setup = f"a = np.ones((2500, 2000)); f = jit(lambda a: {body}, strict=True); f(np.ones((9, 9)))"
    assert peak_growth(run_python, setup, "f(a)") < 8


def test_no_result_depends_on_the_thread_count(set_threads):
    x = np.random.default_rng(0).standard_normal((3001, 700), dtype=np.float32)
    f = jit(lambda x: (np.exp(x).sum(), x.sum(0), x.var(1), x.T.mean(), x.argmax()), strict=True)
    results = []
    for count in (1, 2, 3, 7):
        set_threads(count)
        results.append(f(x))
    for result in results[1:]:
        assert_same(result, results[0], rtol=0)


@linux_only
def test_large_work_starts_the_pool_and_small_work_does_not(run_python):
    source = """
        import glob, numpy as np, anyshape
        def helpers():
            return sum("anyshape" in open(f).read() for f in glob.glob("/proc/self/task/*/comm"))
        f = anyshape.jit(lambda x: np.sin(x) + 1, strict=True)
        f(np.ones(100)); small = helpers()
        for _ in range(20): f(np.ones(1_000_000))
        print(small, helpers())
    """
    assert run_python(source, ANYSHAPE_NUM_THREADS="3").stdout.split() == ["0", "2"]


def test_large_work_lets_other_threads_run():
    f, x = jit(lambda x: np.sin(x[:, None] - x).sum(), strict=True), np.ones(3000)
    f(x)
    ticks, done, interval = [0], threading.Event(), sys.getswitchinterval()

    def tick():
        while not done.is_set():
            ticks[0] += 1
            time.sleep(0)

    # With so long an interval, only a thread that lets go of the GIL lets the other run.
    sys.setswitchinterval(100)
    try:
        (thread := threading.Thread(target=tick)).start()
        before = ticks[0]
        for _ in range(10):
            f(x)
        assert ticks[0] > before
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


def test_a_hit_runs_no_python_frame():
    scale = np.ones(3)
    f = jit(lambda x, k: (np.exp(x * scale) @ x * k, {"n": len(x)}), strict=True)
    f(np.ones(3), 2.0)
    frames, x = [], np.ones(3)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        f(x, 3.0)
    finally:
        sys.setprofile(None)
    assert frames == []


def test_a_sum_keeps_the_pairwise_error_bound():
    x = np.full(6_000_000, 0.1, np.float32)
    total = jit(lambda x: x.sum(), strict=True)
    for view in (x, x[::-1], x.reshape(-1, 3), x.reshape(2000, -1).T, x.reshape(-1, 4)[:, :3]):
        assert total(view) == pytest.approx(view.size * float(x[0]), rel=2e-6)


@pytest.mark.parametrize("shape", [(3, 200_000), (200_000, 3), (700, 700), (40, 50, 300)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_write_over_its_own_reads_sees_the_old_values(shape, order):
    def f(u):
        u[1:-1] = u[:-2] - u[2:]
        u[..., 1:] += u[..., :-1]
        u[:] = u[::-1] * 2 - u

    u = np.random.default_rng(0).standard_normal(shape)
    assert_agrees(jit(f, strict=True), np.array(u, order=order), rtol=0)


@pytest.mark.parametrize(
    "program",
    [
        lambda x, v: x + 1 / np.zeros_like(x),
        lambda x, v: x + np.log(np.broadcast_to(v, x.shape)),
        lambda x, v: (np.sqrt(np.full_like(x, -1) * np.exp(v)) + x).sum(0),
        lambda x, v: v[np.full(x.shape, 7)],
        lambda x, v: x[np.zeros(x.shape, int), np.arange(3)],
    ],
)
def test_a_value_with_no_elements_neither_warns_nor_raises(program):
    arguments = np.zeros((0, 3)), np.zeros(3)
    with warnings.catch_warnings(action="error"):
        assert_same(jit(program, strict=True)(*arguments), program(*arguments))


def test_memory_that_cannot_be_had_is_a_memory_error():
    f = jit(lambda x: np.sort(x[:, None] * x) @ x, strict=True)
    with pytest.raises(MemoryError):
        f(np.broadcast_to(1.0, 200_000_000))
    assert f(np.ones(2)).tolist() == [2, 2]


def warnings_of(function, *args):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        function(*args)
    return [(str(w.message), w.filename, w.lineno) for w in seen]


@pytest.mark.parametrize("size", [5, 500_000])
@pytest.mark.parametrize("odd", [1.0, 0.0, -1.0, 1e300, np.nan])
def test_warnings_are_numpys_at_numpys_line(size, odd):
    def f(x):
        y = (x * x + 1) * 2
        z = 1 / x - np.maximum(x, 0)
        with np.errstate(invalid="ignore"):
            quiet = np.sqrt(x)
        return y, z, quiet, np.log(x), x < 1

    x = np.ones(size)
    x[-2] = odd
    assert warnings_of(jit(f, strict=True), x) == warnings_of(f, x)


@pytest.mark.parametrize("count", [0, -1, 10**6, 1.5, "2", True, None])
def test_a_bad_thread_count_changes_nothing(count):
    before = anyshape.get_num_threads()
    with pytest.raises((TypeError, ValueError), match="number of threads"):
        anyshape.set_num_threads(count)
    assert anyshape.get_num_threads() == before


def test_the_environment_sets_the_thread_count(run_python):
    show = "import anyshape; print(anyshape.get_num_threads())"
    assert run_python(show, ANYSHAPE_NUM_THREADS=" 5 ", OMP_NUM_THREADS="3").stdout == "5\n"
    run = run_python(show, ANYSHAPE_NUM_THREADS="many", OMP_NUM_THREADS="3,1")
    assert run.stdout == "3\n"
    assert "ANYSHAPE_NUM_THREADS='many' is ignored" in run.stderr


def test_the_environment_can_disable_compiling(run_python):
    source = """
        import numpy as np, anyshape
        f = anyshape.jit(lambda x: x + 1, strict=True)
        print(f(np.ones(1)), f.stats())
    """
    assert (
        run_python(source, ANYSHAPE_DISABLE="1").stdout
        == "[2.] Stats(compiled_calls=0, eager_calls=1, traces=0)\n"
    )


def test_a_borrowed_loop_that_disagrees_with_its_ufunc_gives_way_to_a_host_call(run_python):
    source = """
        import numpy as np
        from numpy import heaviside, logaddexp
        from anyshape import jit

        class Changed:
            __call__ = heaviside
            _resolve_dtypes_and_context = np.fmod._resolve_dtypes_and_context
            _get_strided_loop = np.fmod._get_strided_loop

        sound = jit(lambda x: logaddexp(x, x + 1), strict=True)
        changed = jit(lambda x: heaviside(x, x + 1), strict=True)
        sound(np.ones(2))
        np._core._multiarray_umath.heaviside = Changed()
        print(changed(np.array([3.0])))
        print(["= call" in str(f.state().graph) for f in (sound, changed)])
    """
    assert run_python(source).stdout == "[1.]\n[False, True]\n"


def misaligned(array):
    """A copy that starts at an odd address, as arrays do that arrive in a network buffer."""
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    assert not copy.flags.aligned
    return copy


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("size", [3, 300])
def test_misaligned_arguments_are_read_and_written_in_place(dtype, size):
    def f(x, y):
        x[1:] += np.sinh(y[:-1]) * x[:-1]
        return x @ y[::-1].T, np.exp(y).sum(0), y[::2], np.cumsum(y, 1)

    compiled = jit(f, strict=True)
    x, y = np.random.default_rng(0).random((2, size, size)).astype(dtype)
    for place in (np.copy, misaligned, np.copy):
        ours, theirs = (place(x), place(y)), (x.copy(), y.copy())
        results = compiled(*ours)
        assert_same((results, ours), (f(*theirs), theirs))
        assert np.shares_memory(results[2], ours[1])
    assert compiled.stats().traces == 1


def test_a_large_result_is_an_ordinary_array_whose_memory_is_used_again():
    f, x = jit(lambda x: x + 1, strict=True), np.arange(100_000.0)
    address = f(x).ctypes.data
    first, second = f(x), f(x[::-1])
    assert first.ctypes.data == address != second.ctypes.data
    assert first.flags.owndata
    first.resize(150_000, refcheck=False)
    assert_same((first, second), (np.pad(x + 1, (0, 50_000)), x[::-1] + 1))
    assert np._core.multiarray.get_handler_name() == "default_allocator"


@linux_only
def test_the_memory_of_dead_results_is_kept_only_up_to_its_limit(run_python):
    source = """
        import numpy as np
        from anyshape import jit
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20
        f, x = jit(lambda x: x + 1, strict=True), np.ones(6_000_000)
        f(x[:9])
        before = resident()
        results = [f(x) for _ in range(10)]
        del results
        print(resident() - before)
    """
    assert float(run_python(source).stdout) < 256


def steps_of(compiled):
    return compiled.explain().partition("steps:\n")[2].splitlines()


@pytest.mark.parametrize("axis", [0, -1])
def test_the_parts_of_a_stack_are_written_in_one_pass(axis):
    f = jit(lambda x: np.stack([x, np.exp(x) * x, np.exp(x) + 1], axis), strict=True)
    assert_agrees(f, np.linspace(0, 1, 50_000))
    assert len(steps_of(f)) == 1


@pytest.mark.parametrize("size", [4, 50_000])
@pytest.mark.parametrize("written", [(0, 1, 2), (2, 1, 0), (0, 1, 0), (-1, 2, 1), (1, -1, -2)])
@pytest.mark.parametrize("read", [(1, 2, 0), (0, 1, 2), (2, 0, 1), (2, 2, 2)])
def test_rows_written_in_turn_see_the_writes_before_them(size, written, read):
    def f(a, b):
        for target, source in zip(written, read, strict=True):
            a[target] = a[source, ::-1] * 2 + b[target]
            b[:, None][target, 0] = b[source] - 1

    assert_agrees(jit(f, strict=True), *np.random.default_rng(0).random((2, 3, size)), rtol=0)


def test_a_dear_function_of_a_grid_is_computed_once_for_all_steps():
    def f(x):
        phase = np.exp(np.arange(len(x)) * 0.1j)
        for _ in range(4):
            x = np.fft.fft(x * phase)
        return x

    assert_agrees(compiled := jit(f, strict=True), np.ones(64))
    assert "".join(steps_of(compiled)).count("exp") == 1


def test_a_call_that_raises_still_gives_the_warnings_of_the_steps_before():
    f = jit(lambda x, index: (1 / x)[index], strict=True)
    f(np.ones(2), np.array([0]))
    with pytest.warns(RuntimeWarning, match="divide by zero"), pytest.raises(IndexError):
        f(np.zeros(2), np.array([5]))

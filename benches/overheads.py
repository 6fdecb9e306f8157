"""What anyshape costs apart from arithmetic: calls, tracing, new sizes, memory and the like."""

import contextlib
import signal
import statistics
import subprocess
import sys
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
from anyshape import jit
from programs import load


def nanoseconds(*functions):
    """The time of each function of two small arrays, as a minimum over interleaved rounds."""
    scope = {"a": np.ones(4), "b": np.ones(4)}
    timers = [timeit.Timer("f(a, b)", globals=scope | {"f": f}) for f in functions]
    rounds = [[timer.timeit(5000) / 5000 * 1e9 for timer in timers] for _ in range(100)]
    return np.min(rounds, axis=0)


def seconds(function, calls):
    start = time.perf_counter()
    for args in calls:
        function(*args)
    return time.perf_counter() - start


def add(a, b):
    return a + b


def catching(a, b):
    try:
        return a if a[0] > b[0] else b
    except IndexError:
        return a


def recurrence(x, c):
    y = x.copy()
    for i in range(1, len(x)):
        y[i] = c * y[i - 1] + x[i]
    return y


def shrinking(workload):
    """The medium arguments, cut to 50 leading sizes from the whole down to half."""
    args = workload.make_inputs("medium", np.random.default_rng(0))
    whole = len(args[0])
    for size in np.linspace(whole, whole // 2, 50, dtype=int):
        yield [a[:size] if np.shape(a)[:1] == (whole,) else a for a in args]


def numpys_peak(workload):
    """The bytes that NumPy holds at its peak, beyond inputs and the result."""
    args = workload.make_inputs("large", np.random.default_rng(0))
    tracemalloc.start()
    result = workload.fn(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - result.nbytes


def our_peak(name):
    """The same for us, from the resident memory of a new process, which sees our scratch too."""
    source = f"""
import numpy as np, anyshape, programs
workload = next(w for w in programs.load("workloads").WORKLOADS if w.name == {name!r})
f = anyshape.jit(workload.fn, strict=True)
small, large = (workload.make_inputs(s, np.random.default_rng(0)) for s in ("small", "large"))
f(*small)
def status(key):
    return 1024 * int(next(line for line in open("/proc/self/status") if key in line).split()[1])
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
result = f(*large)
print(status("VmHWM") - before - result.nbytes)
"""
    return max(0, printed_by(source))


def time_to_stop(delay):
    """The seconds from a signal, which comes `delay` into hours of work, to its exception."""
    endless, x = jit(lambda x: np.sin(x[:, None] - x).sum(), strict=True), np.ones(3_000_000)
    endless(x[:2])
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + delay
    signal.setitimer(signal.ITIMER_REAL, delay)
    with contextlib.suppress(KeyboardInterrupt):
        endless(x)
    return time.perf_counter() - due


def printed_by(source):
    return float(subprocess.check_output([sys.executable, "-c", source], cwd=Path(__file__).parent))


def main():
    workloads = load("workloads").WORKLOADS
    plain, compiled, eager, declined = nanoseconds(add, jit(add), catching, jit(catching))
    print(f"a + b on 4 elements: {compiled:.0f} ns, NumPy {plain:.0f} ns")
    print(f"added to a call that cannot be compiled: {declined - eager:.0f} ns")

    small = [w.make_inputs("small", np.random.default_rng(0)) for w in workloads]
    firsts = [seconds(jit(w.fn), [args]) for w, args in zip(workloads, small, strict=True)]
    print(f"first call, median: {statistics.median(firsts) * 1e3:.2f} ms")

    loop, call = jit(recurrence, strict=True), [(np.ones(5000), 0.5)]
    first, *rest = (seconds(f, call) / 5000 * 1e9 for f in [loop] * 6 + [recurrence] * 5)
    times = f"{first:.0f} ns at first, then {min(rest[:5]):.0f} ns, NumPy {min(rest[5:]):.0f} ns"
    print(f"one turn of a scalar loop: {times}")

    sweeps = [(w.fn, list(shrinking(w))) for w in workloads]
    ratios = [min(seconds(f, c) for _ in range(3)) / seconds(jit(f), c) for f, c in sweeps]
    ahead, mean = sum(ratio > 1 for ratio in ratios), statistics.geometric_mean(ratios)
    print(f"50 sizes, compiling included: ahead on {ahead} of {len(ratios)}, geomean {mean:.1f}x")

    for w in workloads:
        if w.name in ("softmax", "pairwise_distances", "kmeans_assign") and sys.platform == "linux":
            ours, theirs = our_peak(w.name) / 1e6, numpys_peak(w) / 1e6
            print(f"peak memory of large {w.name}: {ours:.1f} MB, NumPy {theirs:.0f} MB")

    if sys.platform != "win32":
        waits = [time_to_stop(delay) for delay in np.linspace(0.05, 0.25, 20)]
        print(f"Ctrl-C in a long plan, the slowest of {len(waits)}: {max(waits) * 1e3:.0f} ms")

    steps = {
        "import, after NumPy's": "import anyshape",
        "the first jit, which loads the tracer": "f = anyshape.jit(lambda x: np.exp(x).sum())",
        "the first call in a process": "f(np.ones(9))",
    }
    before = "import time, numpy as np"
    for name, step in steps.items():
        timed = f"{before}; t = time.perf_counter(); {step}; print(time.perf_counter() - t)"
        print(f"{name}: {min(printed_by(timed) for _ in range(5)) * 1e3:.1f} ms")
        before += f"; {step}"


if __name__ == "__main__":
    main()

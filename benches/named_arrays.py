"""The cost of operations on named 10x10 arrays, beside `xarray.Variable` and plain NumPy.

Build in release mode, then run `python benches/named_arrays.py`.
"""

import timeit

import numpy as np
import xarray
from anyshape import jit, named

ROUNDS, SECONDS_A_ROUND = 15, 0.01

# What NumPy, anyshape and xarray each call the operation.
OPERATIONS = {
    "add": ("a + b",) * 3,
    "add a number": ("a + 1.0",) * 3,
    "add a row": ("a + row",) * 3,
    "exp": ("np.exp(a)",) * 3,
    "sum": ("a.sum(1)", "a.sum('col')", "a.sum('col', skipna=False)"),
    "index": ("a[0, 1:]",) * 3,
    "transpose": ("a.T",) * 3,
    "concatenate": (
        "np.concatenate([a, b], 0)",
        "np.concatenate([a, b], 'row')",
        "xarray.Variable.concat([a, b], 'row')",
    ),
    "softmax": ("softmax(a, 1)", "softmax(a, 'col')", "xarray_softmax(a, 'col')"),
    "softmax under jit": ("compiled(a, 1)", "compiled(a, 'col')", "xarray_softmax(a, 'col')"),
}


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def xarray_softmax(x, dim):
    e = np.exp(x - x.max(dim, skipna=False))
    return e / e.sum(dim, skipna=False)


def scope(wrap):
    rng, dims = np.random.default_rng(0), ("row", "col")
    a, b, row = (wrap(rng.random((10,) * rank), dims[-rank:]) for rank in (2, 2, 1))
    return {**globals(), "a": a, "b": b, "row": row, "compiled": jit(softmax, strict=True)}


def best_times(statements, scopes):
    timers = [timeit.Timer(s, globals=names) for s, names in zip(statements, scopes, strict=True)]
    calls = [max(1, int(SECONDS_A_ROUND / (timer.timeit(20) / 20))) for timer in timers]
    # Interleaved, so that a slow spell of the machine falls on all of them alike.
    rounds = [[t.timeit(n) / n for t, n in zip(timers, calls, strict=True)] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0) * 1e6


def main():
    scopes = [scope(lambda a, _: a), scope(named), scope(lambda a, dims: xarray.Variable(dims, a))]
    print(f"NumPy {np.__version__}, xarray {xarray.__version__}; microseconds a call")
    print(f"{'':18}{'NumPy':>10}{'named':>10}{'xarray':>10}{'xarray/named':>14}")
    for name, statements in OPERATIONS.items():
        plain, *others = map(eval, statements, scopes)
        for other in others:
            np.testing.assert_allclose(np.asarray(other), plain)
        numpy, ours, theirs = best_times(statements, scopes)
        print(f"{name:18}{numpy:10.2f}{ours:10.2f}{theirs:10.2f}{theirs / ours:13.1f}x")


if __name__ == "__main__":
    main()

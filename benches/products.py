"""Times matrix products of many shapes beside NumPy, and our threads in turn with those of BLAS.

Each contender starts once the other's threads have gone to sleep.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
from anyshape import jit

SIDES = (1, 3, 16, 64, 256, 512, 4096, 100_000)
MOST_ELEMENTS, MOST_TERMS = 2e7, 4e9
MARK = 0.8
"""A shape is listed if its speed-up is under this."""
SPINNING = 0.15
"""The seconds for which an idle thread of OpenBLAS may spin."""


def layer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(a @ b, 0)


def in_turn(calls: list[Callable[[], object]], seconds: float) -> list[float]:
    """The median time of each of `calls`, when they are made round and round."""
    time.sleep(SPINNING)
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < 5:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def shapes(dtype: str, order: str) -> None:
    rng, compiled, speed_ups = np.random.default_rng(0), jit(layer, strict=True), []
    for n, k, m in itertools.product(SIDES, repeat=3):
        if max(n * k, k * m, n * m) > MOST_ELEMENTS or not 1e4 < n * k * m < MOST_TERMS:
            continue
        a, b = rng.random((n, k), dtype), np.asarray(rng.random((k, m), dtype), order=order)
        (ours,), (theirs,) = (
            in_turn([lambda f=f, a=a, b=b: f(a, b)], 0.03) for f in (compiled, layer)
        )
        speed_ups.append(theirs / ours)
        if theirs / ours < MARK:
            print(f"{n} x {k} x {m}: {theirs / ours:.2f}, {ours * 1e6:.0f} us", flush=True)
    print(f"{len(speed_ups)} shapes, geomean {statistics.geometric_mean(speed_ups):.2f}")


def alternation() -> None:
    rng, compiled = np.random.default_rng(0), jit(lambda x: np.exp(np.sin(x)), strict=True)
    for side, length in (200, 30_000), (400, 300_000), (1200, 3_000_000):
        a, x = rng.random((side, side), np.float32), rng.random(length)
        calls = [lambda a=a: a @ a, lambda x=x: compiled(x)]
        alone = [in_turn([call], 0.4)[0] for call in calls]
        blas, ours = np.divide(in_turn(calls, 0.4), alone)
        print(f"{side} and {length}: in turn BLAS takes {blas:.2f}x its time, and we {ours:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--order", default="C", choices="CF", help="of the second factor")
    options = parser.parse_args()
    shapes(options.dtype, options.order)
    alternation()

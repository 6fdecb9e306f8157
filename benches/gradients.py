"""Times `value_and_grad` of four losses, as a multiple of the plain NumPy forward pass.

HIPS autograd runs beside it, and checks its answer. Times are minima over interleaved rounds.
"""

import argparse
import statistics
import time
import timeit
from functools import partial

import anyshape
import autograd
import autograd.numpy
import numpy as np
from programs import SIZES, load, rebound


def flat(value, gradient):
    parts = gradient if isinstance(gradient, tuple) else (gradient,)
    return np.concatenate([np.ravel(part) for part in (value, *parts)])


def costs(loss, args, rounds):
    """NumPy's time for the value in seconds, and each contender's for both as a multiple."""
    calls = {
        "numpy": partial(loss, *args),
        "anyshape": partial(anyshape.value_and_grad(loss), *args),
        "autograd": partial(autograd.value_and_grad(rebound(loss, autograd.numpy)), *args),
    }
    np.testing.assert_allclose(flat(*calls["anyshape"]()), flat(*calls["autograd"]()), 1e-7, 1e-9)
    batches = {name: max(1, int(2e-3 / timeit.timeit(f, number=1))) for name, f in calls.items()}
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.02)  # The last contender's threads stop spinning.
            seconds = min(timeit.repeat(call, number=batches[name], repeat=2)) / batches[name]
            best[name] = min(best[name], seconds)
    forward = best.pop("numpy")
    return forward, [seconds / forward for seconds in best.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    losses = load("workloads").LOSSES
    for size in options.sizes:
        print(f"\n{size:<20}{'NumPy (us)':>12}{'anyshape':>10}{'autograd':>10}")
        rows = []
        for loss in losses:
            args = loss.make_inputs(size, np.random.default_rng(0))
            seconds, row = costs(loss.fn, args, options.rounds)
            rows.append(row)
            print(f"{loss.name:<20}{seconds * 1e6:>12.1f}", *(f"{cost:>9.2f}" for cost in row))
        means = map(statistics.geometric_mean, zip(*rows, strict=True))
        print(f"{'geomean':<32}", *(f"{mean:>9.2f}" for mean in means))


if __name__ == "__main__":
    main()

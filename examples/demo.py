"""A speed-up on unchanged NumPy code, one plan for several shapes, and `explain()`."""

import timeit
from functools import partial

import numpy as np
from anyshape import jit


def nearest(points, centres):
    """The index of each point's nearest centre, and the distance to it."""
    squared = ((points[:, None, :] - centres) ** 2).sum(axis=-1)
    return squared.argmin(axis=1), np.sqrt(squared.min(axis=1))


def seconds(call):
    repeats = max(1, int(0.02 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=repeats, repeat=5)) / repeats


def main():
    compiled = jit(nearest)
    rng = np.random.default_rng(0)
    print(f"{'points':>12} {'centres':>9} {'NumPy':>12} {'anyshape':>12} {'speed-up':>9}")
    for n, k, d in [(20, 3, 2), (2_000, 10, 3), (100_000, 16, 8)]:
        arguments = rng.standard_normal((n, d)), rng.standard_normal((k, d))
        np.testing.assert_allclose(compiled(*arguments), nearest(*arguments))
        plain, fast = (seconds(partial(f, *arguments)) for f in (nearest, compiled))
        times = f"{plain * 1e6:>9.1f} us {fast * 1e6:>9.1f} us"
        print(f"{f'{n} x {d}':>12} {k:>9} {times} {plain / fast:>8.1f}x")
    print(f"\n{compiled.explain()}")


if __name__ == "__main__":
    main()

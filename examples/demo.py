"""Two unedited programs with and without `jit`, a derivative, and what `explain()` says."""

import timeit
from functools import partial

import numpy as np
from anyshape import grad, jit


def nearest(points, centres):
    """The index of each point's nearest centre, and the distance to it."""
    squared = ((points[:, None, :] - centres) ** 2).sum(axis=-1)
    return squared.argmin(axis=1), np.sqrt(squared.min(axis=1))


class Tracker:
    """A Kalman filter of position and speed. A missing reading is NaN."""

    def __init__(self, noise):
        self.F = np.array([[1.0, 1.0], [0.0, 1.0]])
        self.x, self.P, self.noise = np.zeros(2), 100 * np.eye(2), noise

    def follow(self, readings):
        x, P, expected = self.x, self.P, np.empty(len(readings))
        for t, z in enumerate(readings):
            x, P = self.F @ x, self.F @ P @ self.F.T + 0.01 * np.eye(2)
            expected[t] = x[0]
            if not np.isnan(z):
                gain = P[:, 0] / (P[0, 0] + self.noise)
                x, P = x + gain * (z - x[0]), P - np.outer(gain, P[0])
        self.x, self.P = x, P
        return expected


def misfit(noise, readings):
    return np.nanmean((Tracker(noise).follow(readings) - readings) ** 2)


def observe(count, rng):
    readings = 2.0 * np.arange(count) + rng.standard_normal(count)
    readings[::7] = np.nan
    return readings


def seconds(call):
    repeats = max(1, int(0.02 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=repeats, repeat=5)) / repeats


def heading(title):
    print(f"\n{title:<34} {'NumPy':>12} {'anyshape':>12} {'speed-up':>9}")


def compare(label, plain, compiled):
    """Checks that two calls agree, and prints their times."""
    np.testing.assert_allclose(compiled(), plain())
    slow, fast = seconds(plain), seconds(compiled)
    print(f"  {label:<32} {slow * 1e6:>9.1f} us {fast * 1e6:>9.1f} us {slow / fast:>8.1f}x")


def show_arrays(rng):
    heading("Whole arrays")
    compiled = jit(nearest)
    for n, k, d in [(20, 3, 2), (2_000, 10, 3), (100_000, 16, 8)]:
        arguments = rng.standard_normal((n, d)), rng.standard_normal((k, d))
        label = f"{n:,} points, {k} centres"
        compare(label, partial(nearest, *arguments), partial(compiled, *arguments))
    return compiled


def show_loop(rng):
    heading("A loop, a branch and state")
    compiled = jit(Tracker.follow)
    for count in (10, 300, 5_000):
        readings = observe(count, rng)
        plain = partial(Tracker.follow, Tracker(1.0), readings)
        compare(f"{count:,} readings", plain, partial(compiled, Tracker(1.0), readings))
    return compiled


def show_derivative(rng):
    noise, step, readings = 0.1, 1e-6, observe(300, rng)
    estimate = (misfit(noise + step, readings) - misfit(noise - step, readings)) / (2 * step)
    slope = grad(misfit)(noise, readings)
    np.testing.assert_allclose(slope, estimate, rtol=1e-5)
    print(f"\nA derivative through that loop: {slope:.6f}, by finite differences {estimate:.6f}")


def main():
    rng = np.random.default_rng(0)
    functions = show_arrays(rng), show_loop(rng)
    show_derivative(rng)
    print("\nEach function was compiled once, for all its sizes:")
    for compiled in functions:
        print(f"\n{compiled.explain()}")


if __name__ == "__main__":
    main()

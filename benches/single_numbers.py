"""Loops that draw at random, and short functions of single numbers, beside Python and numba."""

import math
import random
import timeit

import numpy as np
from anyshape import jit

try:
    from numba import njit
except ImportError:
    njit = None

GRAVITY = 9.81


def pi(rng, n):
    inside = 0
    for _ in range(n):
        x, y = rng.random(), rng.random()
        if x * x + y * y < 1:
            inside += 1
    return 4 * inside / n


def pi_by_random(_, n):
    inside = 0
    for _ in range(n):
        x, y = random.random(), random.random()
        if x * x + y * y < 1:
            inside += 1
    return 4 * inside / n


def langevin(rng, n):
    x = 0.0
    for _ in range(n):
        x += -0.1 * x + rng.normal(0.0, 0.3)
    return x


def langevin_by_np_random(_, n):
    x = 0.0
    for _ in range(n):
        x += -0.1 * x + 0.3 * np.random.randn()
    return x


def ising(rng, n):
    s = np.ones((64, 64), np.int64)
    for _ in range(n):
        i, j = rng.integers(0, 64), rng.integers(0, 64)
        cost = 2 * s[i, j] * (s[(i + 1) % 64, j] + s[i - 1, j] + s[i, (j + 1) % 64] + s[i, j - 1])
        if cost <= 0 or rng.random() < math.exp(-0.4 * cost):
            s[i, j] = -s[i, j]
    return s.sum()


def ising_by_np_random(_, n):
    s = np.ones((64, 64), np.int64)
    for _ in range(n):
        i, j = np.random.randint(64), np.random.randint(64)
        cost = 2 * s[i, j] * (s[(i + 1) % 64, j] + s[i - 1, j] + s[i, (j + 1) % 64] + s[i, j - 1])
        if cost <= 0 or np.random.random() < np.exp(-0.4 * cost):
            s[i, j] = -s[i, j]
    return s.sum()


def van_der_pol(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]


def pendulum(t, y, damping):
    x, v = y
    return [v, -GRAVITY * math.sin(x) - damping * v]


def driven(t, y, k):
    return np.array([y[1], -k * np.sin(y[0]) - 0.1 * y[1] + np.cos(t)])


def lorenz(t, y, rho):
    dy = np.zeros(3)
    dy[0] = 10 * (y[1] - y[0])
    dy[1] = y[0] * (rho - y[2]) - y[1]
    dy[2] = y[0] * y[1] - 8 / 3 * y[2]
    return dy


def kepler(t, u, mass):
    x, y, vx, vy = u
    cube = (x**2 + y**2) ** 1.5
    return vx, vy, -mass * x / cube, -mass * y / cube


def gaussian(x):
    return math.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def damped_wave(x):
    return np.exp(-2 * x**2) * np.cos(x)


def report(function, calls, number):
    """Prints each form's least time in interleaved rounds. A call has arguments and turns."""
    forms = [function, jit(function, strict=True), *([njit(function)] if njit else [])]
    timers = [
        timeit.Timer("f(*args)", globals={"f": form, "args": args})
        for form, (args, _) in zip(forms, calls, strict=False)
    ]
    least = np.min([[timer.timeit(number) for timer in timers] for _ in range(15)], axis=0)
    times = (time / number / turns * 1e9 for time, (_, turns) in zip(least, calls, strict=False))
    print(f"{function.__name__:24}" + "".join(f"{time:10.1f}" for time in times))


def main():
    print(f"{'ns':24}{'Python':>10}{'anyshape':>10}{'numba':>10}")
    rng = np.random.default_rng(0)
    for loop in pi, pi_by_random, langevin, langevin_by_np_random, ising, ising_by_np_random:
        report(loop, [((rng, turns), turns) for turns in (1000, 300_000, 300_000)], 1)
    for side, size in (van_der_pol, 2), (pendulum, 2), (driven, 2), (lorenz, 3), (kepler, 4):
        report(side, [((np.float64(0.5), np.linspace(0.2, 1, size), 2.0), 1)] * 3, 2000)
    for integrand in gaussian, damped_wave:
        report(integrand, [((0.5,), 1)] * 3, 2000)


if __name__ == "__main__":
    main()

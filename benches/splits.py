"""Split functions, as speed-ups over plain Python: once warm, and on the first call."""

import timeit

import numpy as np
from anyshape import jit

unknown = (lambda value=None: value).__call__
"""A call that no trace can see into."""
SMALL, LARGE = np.linspace(0, 1, 8), np.linspace(0, 1, 1_000_000)


def around(x):
    y = np.exp(-x * x) * (1 + x * x)
    unknown(y)
    return (y - y.mean()) / (y + 2)


def one_operation(x):
    return unknown(x + x)


def converge(x):
    unknown()
    for _ in range(20_000):
        step = 0.001 * (np.cos(x) - x * x * 0.5)
        x = x + unknown(1.0) * step
        if np.abs(step).max() < 1e-30:
            break
    return x


def clipped(value):
    return unknown(value) if value > 3 else 0.0


def scalars(x):
    y, total = (x * x + 1) * 2 + x, 0.0
    for turn in range(300_000):
        total += clipped(y[turn % 8])
    return total


CASES = {
    "work around an unknown call, 8 elements": (around, SMALL, 2000),
    "the same, 1,000,000 elements": (around, LARGE, 3),
    "one small operation, which stays Python": (one_operation, SMALL, 2000),
    "20,000 turns with obstacles in the body": (converge, SMALL, 1),
    "300,000 turns over scalars": (scalars, SMALL, 1),
}


def seconds(function, x, calls):
    return timeit.timeit(lambda: function(x), number=calls) / calls


def main():
    print(f"{'':42}{'Python, µs':>12}{'warm':>8}{'first call, ms':>16}")
    for name, (function, x, calls) in CASES.items():
        compiled = jit(function)
        rounds = [
            (seconds(function, x, calls), seconds(compiled, x, calls), seconds(jit(function), x, 1))
            for _ in range(9)
        ]
        plain, warm, first = np.min(rounds, axis=0)
        print(f"{name:42}{plain * 1e6:12,.1f}{plain / warm:8.2f}{first * 1e3:16.1f}")


if __name__ == "__main__":
    main()

"""Programs whose peak memory fusion could inflate. As a script, prints each one's peaks as JSON."""

import ctypes
import json
import os
import re
import traceback
from pathlib import Path

import numpy as np
from anyshape import jit

TURNS = 40
SIZE = 300_000
PR_SET_THP_DISABLE = 41


def step(u):
    return 0.9 * u + 0.1 * np.roll(u, 1)


def states(u):
    history = []
    for _ in range(TURNS):
        u = step(u)
        history.append((u[7], u[:8].copy(), u.max()))
    return [np.array(column) for column in zip(*history, strict=True)]


def running_total(u):
    total = np.zeros_like(u)
    for _ in range(TURNS):
        u = step(u)
        total += u
    return total


def running_moments(u):
    mean = square = peak = 0.0
    for _ in range(TURNS):
        u = step(u)
        mean, square, peak = mean + u, square + u * u, np.maximum(peak, u)
    return mean, square, peak


def total_of_products(u):
    rows, total = u.reshape(-1, 4), 0.0
    for turn in range(TURNS):
        total = total + rows @ np.full((4, 4), turn + 1.0)
    return total


def total_of_host_calls(u):
    total = 0.0
    for turn in range(TURNS):
        total = total + np.cumsum(u + turn)
    return total


def total_of_outer_products(u):
    total = np.zeros((len(u), 3))
    for _ in range(TURNS):
        u = step(u)
        total += u[:, None] * np.arange(3.0)
    return total


def row_sums(u):
    sums = []
    for _ in range(TURNS):
        u = step(u)
        sums.append(u.reshape(100, -1).sum(axis=1))
    return np.stack(sums)


def growing_slices(u):
    total = 0.0
    for turn in range(1, TURNS):
        total += step(step(np.exp(u[: len(u) * turn // TURNS]))).sum()
    return total


def untouched_results(u):
    column = np.zeros((len(u), 20), np.float32, order="F")
    column[:, 3] = u
    scattered = np.zeros(20 * len(u), complex)
    scattered[np.array([5, 50])] = 1
    return np.zeros((20, len(u))), column, scattered


def untouched_temporary(u):
    table = np.zeros((20, len(u)))
    table[3] = u
    return table[2:5].sum(axis=0)


PROGRAMS = [
    states,
    running_total,
    running_moments,
    total_of_products,
    total_of_host_calls,
    total_of_outer_products,
    row_sums,
    growing_slices,
    untouched_results,
    untouched_temporary,
]


def resident(field):
    """Bytes of the resident set, other than code."""
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * (int(sizes[field]) - int(sizes["RssFile"]))


def peak(function, u):
    """What one call adds to the resident set, in a child, so that it leaves no block behind."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            before = resident("VmRSS")
            function(u)
            os.write(writer, b"%d" % (resident("VmHWM") - before))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader, "rb") as pipe:
        return int(pipe.read())


def main():
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    u, peaks = np.arange(float(SIZE)), {}
    u /= SIZE
    for program in PROGRAMS:
        compiled = jit(program, strict=True)
        compiled(u[:400])
        peaks[program.__name__] = [peak(function, u) for function in (compiled, program)]
    print(json.dumps(peaks))


if __name__ == "__main__":
    main()

"""The functions whose graphs are kept in `graphs/`, in each format. Together they use all of it.

`python stored_graphs.py` writes the files of the present format that are missing. A file that is
there is never written again, and so its function must go on giving the same answers.
"""

import collections
import dataclasses
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from anyshape import Float, grad, named, trace

FOLDER = Path(__file__).parent / "graphs"
SMALL, LARGE = np.array([0.5, -1.0, 2.0]), np.linspace(-2.0, 3.0, 7)
WEIGHTS, SCALE, SHIFT, HALF = np.arange(6.0).reshape(3, 2).T, 1.5, 2, np.float32(0.5)


class Pair(NamedTuple):
    low: object
    high: object


@dataclasses.dataclass
class Layer:
    w: np.ndarray


def square(x):
    return np.outer(x, x[::-1]) + np.diag(x + 5)


def picks(x):
    return np.arange(len(x))[::-1] // 2 - 1


def softmax(a):
    e = np.exp(a - a.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True), e.argmin(), e.mean()


def moves(x, i):
    counts = np.zeros(len(x))
    np.add.at(counts, i, x)
    counts[i[:1]] = 7
    return x[i], np.roll(x, 2), np.cumsum(x), np.convolve(x, x[:2]), counts


def products(a):
    return (a @ a.T).reshape(-1).astype(np.float32), np.empty_like(a).shape, a * np.arange(len(a))


def prologue(x, dt, n):
    with np.errstate(all="ignore"):
        return x[: int(dt * 4)] / math.sqrt(dt) + n if dt < 1 else x


def stencil(u):
    u[1:-1] += u[2:] - u[:-2]
    return u


def calls(a, x):
    if np.isnan(x).any():
        raise ValueError("not a number")
    y = x.copy()
    y[x > 0] = np.cumsum(x[x > 0])
    return y, np.linalg.solve(a, x), np.flatnonzero(x > 0)


def options(a):
    return np.linalg.eigh(a + a.T).eigenvalues, np.sort(a, axis=0), np.pad(a, (1, 2), "median")


def loops(x, i):
    total, found = 0, []
    for k in range(len(x)):
        if x[i[k]] > 0:
            total += math.sqrt(x[i[k]]) * abs(complex(k, 1))
            found.append(x[k])
        else:
            continue
    return total, found


def history(x, n):
    rows = []
    for _ in range(n):
        x = np.sin(x) + x.mean() / 9
        rows.append(x)
    return x.sum(), rows


def digits(i):
    n, count = int(i[0]) + 40, 0
    while n > 0:
        n, count = n // 3, count + 1
    return count


def swaps(x, n):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(n):
        new[1:] = old[:-1] + old[1:]
        old, new = new, old
    return old


def energy(x):
    total = 0.0
    for k in range(len(x)):
        total = np.sin(total + x[k])
    return total


def captures(x):
    return (WEIGHTS @ x[:3] * SCALE + SHIFT) * HALF


def reads(p, layers, pair, ordered, k, values, table, mode, again):
    total = 0.0
    for j in range(len(again)):
        if again[j] > 0:
            total += table[j]
    y = p["x"][:k] * p.get("absent", 2) * len(layers) * np.array(values).sum()
    return Layer(layers[-1].w + pair.low), y if mode == "y" else None, sum(ordered.values()), total


def read_from(x):
    lists = x.tolist(), (2 * x).tolist()
    ordered = collections.OrderedDict(a=x + 1)
    return {"x": x}, [Layer(x * k) for k in x], Pair(-x, 1), ordered, np.int64(2), *lists, "y", x


def makes(x, z):
    constants = None, ..., True, 1, -0.0, 2j, "a", b"b", range(3), np.int8(3), np.dtype("f4")
    views = z.real, z.imag, np.broadcast_to(z, (2, len(z)))
    ends = slice(1, len(z)), range(len(z))
    ordered = collections.OrderedDict(a=max(0.0, z[0].real))
    return Pair(x.sum("N"), [constants]), {"views": views, "ends": ends}, ordered


def declared(a, *, by):
    flat = a.ravel()
    while a[0, 0] * by > 99:
        by /= 2
    return flat, a[...], by


KEYWORDS = {"declared": {"by": 1e4}}
GRAPHS = {
    "declared": (declared, lambda x: (Float[np.ndarray, "n m"] if x is SMALL else square(x),)),
    "softmax": (softmax, lambda x: (square(x),)),
    "moves": (moves, lambda x: (x, picks(x))),
    "products": (products, lambda x: (square(x),)),
    "prologue": (prologue, lambda x: (x, 0.5 + len(x) / 100, len(x))),
    "stencil": (stencil, lambda x: (x.copy(),)),
    "calls": (calls, lambda x: (square(x), x)),
    "options": (options, lambda x: (square(x),)),
    "loops": (loops, lambda x: (x, picks(x))),
    "history": (grad(history, has_aux=True), lambda x: (x, 20 * len(x))),
    "digits": (digits, lambda x: (picks(x),)),
    "swaps": (swaps, lambda x: (x, 20 * len(x))),
    "gradient": (grad(energy), lambda x: (np.tile(x, 20),)),
    "captures": (captures, lambda x: (x,)),
    "reads": (reads, read_from),
    "makes": (makes, lambda x: (named(square(x), "N C"), x + 2j)),
}

if __name__ == "__main__":
    (FOLDER / "format-1").mkdir(parents=True, exist_ok=True)
    for name, (function, make) in GRAPHS.items():
        if not (path := FOLDER / "format-1" / f"{name}.anyshape").exists():
            trace(function, *make(SMALL), **KEYWORDS.get(name, {})).save(path)

"""Times calls whose offsets and extents keep moving, beside NumPy, and counts their schedules."""

import time

import numpy as np
from anyshape import jit

LAYERS, HEADS, WIDTH, TOKENS = 24, 4, 64, 50


def window(signal, start):
    return signal[start : start + 64] * signal[start]


def cell(table, cost, i, j):
    table[i, j] = cost[i, j] + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])


def eliminate(a, k):
    a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :]) * 1e-9


def norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def attend(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def decode_in_place(x, layers, caches, position):
    """One token, with all heads at once and a cache that is written at `position`."""
    for (qkv, out, up, down), (keys, values) in zip(layers, caches, strict=True):
        q, k, v = (norm(x) @ qkv).reshape(3, HEADS, 1, -1)
        keys[:, position : position + 1], values[:, position : position + 1] = k, v
        x = x + attend(q, keys[:, : position + 1], values[:, : position + 1]).reshape(1, -1) @ out
        x = x + np.maximum(norm(x) @ up, 0) @ down
    return x


def decode_stacking(x, layers, caches):
    """One token, head by head, with a cache that grows by a row."""
    grown = []
    for (qkv, out, up, down), (keys, values) in zip(layers, caches, strict=True):
        q, k, v = np.split(norm(x) @ qkv, 3, axis=-1)
        keys, values = np.vstack([keys, k]), np.vstack([values, v])
        grown.append((keys, values))
        heads = zip(*(np.split(each, HEADS, axis=-1) for each in (q, keys, values)), strict=True)
        x = x + np.hstack([attend(*head) for head in heads]) @ out
        x = x + np.maximum(norm(x) @ up, 0) @ down
    return x, grown


def sweeps():
    """Each function, with the arguments of its calls."""
    rng = np.random.default_rng(0)
    x, table, cost = rng.random(6000), np.zeros((60, 60)), rng.random((60, 60))
    yield "x[i:i+64] * x[i]", window, [(x, i) for i in range(5000)]
    yield "x[i] * 2", lambda x, i: x[i] * 2, [(x, i) for i in range(5000)]
    cells = [(table, cost, i, j) for i in range(1, 60) for j in range(1, 60)]
    yield "a cell of a table", cell, cells
    yield "x[:n].sum()", lambda x, n: x[:n].sum(), [(x, n) for n in range(3000)]
    yield "x * 2, as x grows", lambda x: x * 2, [(x[:n],) for n in range(3000)]
    yield "a step of elimination", eliminate, [(cost, k) for k in range(59)]

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    layers = [[rng.normal(size=shape) * 0.05 for shape in shapes] for _ in range(LAYERS)]
    token, lengths = rng.normal(size=(1, WIDTH)), range(5, 5 + TOKENS)

    def caches(*shape):
        return [(rng.normal(size=shape), rng.normal(size=shape)) for _ in layers]

    kept = caches(HEADS, 64, WIDTH // HEADS)
    yield "decoder, cache in place", decode_in_place, [(token, layers, kept, n) for n in lengths]
    stacked = [(token, layers, caches(n, WIDTH)) for n in lengths]
    yield "decoder, stacked cache", decode_stacking, stacked


def microseconds(function, calls):
    start = time.perf_counter()
    for args in calls:
        function(*args)
    return (time.perf_counter() - start) / len(calls) * 1e6


def main():
    print("| Calls | Moving, µs | At rest, µs | NumPy, µs | Traces | Schedules |")
    print("| --- " * 6 + "|")
    for name, function, calls in sweeps():
        compiled, still = jit(function, strict=True), [calls[len(calls) // 2]] * len(calls)
        microseconds(compiled, calls)
        schedules = sum(case.scheduled()[0] for case in compiled._specializations)
        runs = (compiled, calls), (compiled, still), (function, calls)
        best = np.min([[microseconds(*run) for run in runs] for _ in range(9)], axis=0)
        cells = name, *(f"{each:.2f}" for each in best), compiled.stats().traces, schedules
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

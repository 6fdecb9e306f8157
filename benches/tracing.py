"""Whole runs with tracing counted, as times over plain Python, and the budget against the clock."""

import sys
import time

import numpy as np
from anyshape import jit
from programs import SETS

sys.path.insert(0, str(SETS["workloads"]))
import decoders

RNG = np.random.default_rng(0)
BATCHES = list(RNG.random((1200, 500)))
SEQUENCES = [RNG.random((length, 8)) for length in RNG.permutation(np.arange(200, 800))]
TABLE = {key: np.full(20, float(key)) for key in range(3000)}


def smoothed(rows):
    state = np.zeros(rows.shape[1])
    for row in rows:
        state = 0.9 * state + 0.1 * np.tanh(row)
    return state


def calls(function, arguments):
    def run(wrap):
        wrapped = wrap(function)
        for args in arguments:
            wrapped(*args)

    return run


RUNS = {
    "a loop of 100,000 turns, once": calls(smoothed, [(np.ones((100_000, 8)),)]),
    "a loop over each of 600 lengths": calls(smoothed, [(rows,) for rows in SEQUENCES]),
    "a list that grows to 1,200 arrays": calls(
        lambda parts: np.concatenate(parts).mean(), [(BATCHES[:n],) for n in range(200, 1200)]
    ),
    "3,000 keys of a dict, 100 times": calls(
        lambda table, key: table[key] * 2 + 1, [(TABLE, key) for key in TABLE] * 100
    ),
    "24 layers, a cache in place, 70 tokens": lambda wrap: list(
        decoders.with_a_cache_in_place(wrap, layers=24, steps=70)
    ),
    "24 layers, a cache that grows, 70 tokens": lambda wrap: list(
        decoders.with_a_cache_that_grows(wrap, layers=24, steps=70)
    ),
}


def timed(run, wrap):
    start = time.perf_counter()
    run(wrap)
    return time.perf_counter() - start


def compiled_run(run):
    """Its time, the time of its traces, what the budget charged for them, and its `stats()`."""
    made, tracing, charged = [], [], []

    def wrap(function):
        made.append(compiled := jit(function))
        specialize = compiled._specialize

        def clocked(call):
            start = time.perf_counter()
            new = specialize(call)
            tracing.append(time.perf_counter() - start)
            charged.append(new.recording.bill.cost / 1e9)
            return new

        compiled._specialize = clocked
        return compiled

    return timed(run, wrap), sum(tracing), sum(charged), made[0].stats()


def main():
    print("| Run | Plain, s | Under `jit` | Traces | Their time, s | Charged, s |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, run in RUNS.items():
        rounds = [(timed(run, lambda f: f), compiled_run(run)) for _ in range(3)]
        plain = min(seconds for seconds, _ in rounds)
        seconds, tracing, charged, stats = min((ours for _, ours in rounds), key=lambda r: r[0])
        figures = f"{seconds / plain:.2f} | {stats.traces} | {tracing:.3f} | {charged:.3f}"
        print(f"| {name} | {plain:.2f} | {figures} |")


if __name__ == "__main__":
    main()

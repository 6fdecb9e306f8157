"""Times NumPy programs under anyshape and under each peer that is installed, as speed-ups.

Every contender's answer is checked against NumPy's first. One that refuses a program, or gets it
wrong, shows a dash and is left out of its geomean. Times are minima over interleaved rounds.
"""

import argparse
import copy
import dataclasses
import importlib.util
import statistics
import sys
import time
import timeit
import types
from functools import partial
from pathlib import Path

import anyshape
import numpy as np

TESTS = Path(__file__).parents[1] / "tests"
SETS = {"workloads": TESTS / "jit", "more_workloads": TESTS / "jit", "science": TESTS / "science"}
SIZES = ["small", "medium", "large"]


def rebound(function, numpy=np, wrap=lambda f: f):
    """`function`, and the helpers of its module, wrapped and with `np` rebound."""
    scope = {**function.__globals__, "np": numpy}
    for name, value in function.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = wrap(types.FunctionType(value.__code__, scope, name, value.__defaults__))
    return scope[function.__name__]


def with_numba(function):
    import numba

    return rebound(function, wrap=numba.njit)


def with_jax(function):
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(rebound(function, jax.numpy))
    return lambda *args: jax.tree.map(np.asarray, compiled(*args))


def with_torch(function):
    import torch

    return torch.compile(function)


PEERS = {"numba": with_numba, "jax": with_jax, "torch": with_torch}


def is_right(call, function, args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    results = [(r if isinstance(r, tuple) else (r,)) for r in (call(*ours), function(*theirs))]
    pairs = zip((*results[0], *ours), (*results[1], *theirs), strict=True)
    numbers = ((a, b) for a, b in pairs if not dataclasses.is_dataclass(b))
    return all(np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True) for a, b in numbers)


def race(function, args, contenders, rounds):
    """NumPy's time in seconds, and each contender's speed-up."""
    calls = {"numpy": partial(function, *args)}
    for name, compile_with in contenders.items():
        try:
            compiled = compile_with(function)
            if is_right(compiled, function, args):
                calls[name] = partial(compiled, *args)
        except Exception:
            if name == "anyshape":
                raise
    batches = {
        name: max(1, int(2e-3 / min(timeit.repeat(call, number=1, repeat=2))))
        for name, call in calls.items()
    }
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.02)  # The last contender's threads stop spinning.
            best[name] = min(
                best[name], min(timeit.repeat(call, number=batches[name], repeat=3)) / batches[name]
            )
    return best["numpy"], {name: best["numpy"] / seconds for name, seconds in best.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run; by default all")
    parser.add_argument("--set", default="workloads", choices=SETS)
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, help="by default all that are installed"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    peers = filter(importlib.util.find_spec, PEERS) if options.peers is None else options.peers
    contenders = {"anyshape": anyshape.jit} | {name: PEERS[name] for name in peers}
    sys.path.insert(0, str(SETS[options.set]))
    workloads = importlib.import_module(options.set).WORKLOADS

    for size in options.sizes:
        print(f"\n{size:<20}{'NumPy (us)':>12}" + "".join(f"{name:>10}" for name in contenders))
        rows = []
        for workload in (w for w in workloads if w.name in options.names or not options.names):
            args = workload.make_inputs(size, np.random.default_rng(0))
            contenders["anyshape"] = anyshape.jit(strict=getattr(workload, "compiles", True))
            seconds, speedups = race(workload.fn, args, contenders, options.rounds)
            rows.append(speedups)
            cells = (
                f"{speedups[name]:>10.2f}" if name in speedups else f"{'-':>10}"
                for name in contenders
            )
            print(f"{workload.name:<20}{seconds * 1e6:>12.1f}{''.join(cells)}", flush=True)
        columns = ([row[name] for row in rows if name in row] or [np.nan] for name in contenders)
        print(
            f"{'geomean':<32}"
            + "".join(f"{statistics.geometric_mean(column):>10.2f}" for column in columns)
        )


if __name__ == "__main__":
    main()

"""Times NumPy programs under anyshape and under each peer that is installed, as speed-ups.

Every contender's answer is checked against NumPy's first. One that refuses a program, or gets it
wrong, cannot be the best peer for it. Times are minima over interleaved rounds.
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
SETS = dict.fromkeys(["workloads", "more_workloads", "algebra", "more_algebra"], TESTS / "jit")
SETS["science"] = TESTS / "science"
SIZES = ["small", "medium", "large"]


def rebound(function, numpy=np, wrap=lambda f: f):
    """`function`, and the helpers of its module, wrapped and with `np` rebound."""
    scope = {**function.__globals__, "np": numpy}
    for name, value in function.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = wrap(types.FunctionType(value.__code__, scope, name, value.__defaults__))
    return scope[function.__name__]


def with_numba(function, parallel=False):
    import numba

    return rebound(function, wrap=numba.njit(parallel=parallel))


def with_jax(function):
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(rebound(function, jax.numpy))
    return lambda *args: jax.tree.map(np.asarray, compiled(*args))


def with_torch(function):
    import torch

    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


PEERS = {
    "numba": with_numba,
    "numba-parallel": partial(with_numba, parallel=True),
    "jax": with_jax,
    "torch": with_torch,
}


def is_right(call, function, args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    results = [(r if isinstance(r, tuple) else (r,)) for r in (call(*ours), function(*theirs))]
    pairs = zip((*results[0], *ours), (*results[1], *theirs), strict=True)
    numbers = ((a, b) for a, b in pairs if not dataclasses.is_dataclass(b))
    return all(np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True) for a, b in numbers)


def race(function, args, contenders, rounds):
    """Each contender's speed-up."""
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
    return {name: best["numpy"] / seconds for name, seconds in best.items()}


def load(name):
    """The module that holds a set of programs."""
    sys.path.insert(0, str(SETS[name]))
    # As in any long-lived process, glibc then reuses memory, which NumPy gains most from.
    np.empty(31_000_000, np.uint8)
    return importlib.import_module(name)


def measure(workload, size, peers, rounds):
    """Our speed-up, the best peer's, and that peer's name."""
    contenders = {"anyshape": anyshape.jit(strict=True)}
    contenders |= {name: PEERS[name] for name in peers}
    args = workload.make_inputs(size, np.random.default_rng(0))
    speedups = race(workload.fn, args, contenders, rounds)
    best = max((name for name in peers if name in speedups), key=speedups.get, default="numpy")
    return speedups["anyshape"], speedups[best], best


def draw(rows, sizes, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0]
    for column, (size, panel) in enumerate(zip(sizes, panels, strict=True)):
        ours, theirs, _ = zip(*(row[column] for row in rows.values()), strict=True)
        panel.hlines(list(rows), ours, theirs, color="0.8", zorder=1)
        panel.scatter(theirs, list(rows), color="0.5", marker="s", label="best peer")
        panel.scatter(ours, list(rows), color="C0", label="anyshape")
        panel.axvline(1, color="0.3", linewidth=0.8)
        panel.set(title=size, xscale="log", xlabel="speed-up over NumPy")
        panel.xaxis.set_major_formatter("{x:g}x")
    panels[0].invert_yaxis()
    panels[-1].legend(loc="lower right")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run; by default all")
    parser.add_argument("--set", default="workloads", choices=SETS)
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="by default all installed")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", metavar="FILE", help="also draw the table, with matplotlib")
    options = parser.parse_args()
    installed = [name for name in PEERS if importlib.util.find_spec(name.partition("-")[0])]
    peers = installed if options.peers is None else options.peers

    def show(name, row):
        cells = (f"{a:.2f}" + f" | {b:.2f} {peer}".rstrip() * bool(peers) for a, b, peer in row)
        print("|", " | ".join([name, *cells]), "|", flush=True)

    headings = [
        heading for size in options.sizes for heading in [size, "best peer"][: 1 + bool(peers)]
    ]
    print(f"| program | {' | '.join(headings)} |\n| --- |{' --- |' * len(headings)}")
    rows = {}
    for workload in load(options.set).WORKLOADS:
        if workload.name in options.names or not options.names:
            row = [measure(workload, size, peers, options.rounds) for size in options.sizes]
            show(workload.name, rows.setdefault(workload.name, row))
    columns = ([*zip(*column, strict=True)][:2] for column in zip(*rows.values(), strict=True))
    show("**geomean**", [(*map(statistics.geometric_mean, column), "") for column in columns])
    if options.chart:
        draw(rows, options.sizes, options.chart)


if __name__ == "__main__":
    main()

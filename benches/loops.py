"""Times programs with loops under anyshape and under numba, as speed-ups over numba.

Only the entry point gets `jit`. numba gets `njit` on the helpers too, with its default of no bounds
checks, and is timed again with `prange` where the outer loop's turns are independent. Our answers
are checked first, against plain Python's at two small sizes and against numba's at the timed one.
Times are minima over interleaved rounds. The first call is at the second size, and compiles.
"""

import argparse
import ast
import importlib
import inspect
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import anyshape
import numba
import numpy as np
from programs import with_numba

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "native"))

from workload_checks import assert_as_python, assert_close, run

SETS = {"tuned": "loop_workloads", "untuned": "more_loop_workloads"}
SLOW = 0.5
"""A program that takes more seconds than this gets one round."""


def parallel_loop(loop):
    """A loop over a `range`, or over `enumerate(zip(...))`, as one over `prange`."""
    match loop.iter, loop.target:
        case ast.Call(ast.Name("range"), limits), _:
            loop.iter = ast.Call(ast.Name("prange", ast.Load()), limits, [])
        case ast.Call(ast.Name("enumerate"), [ast.Call(ast.Name("zip"), arrays)]), ast.Tuple(
            [index, items]
        ):
            names = [ast.unparse(array) for array in arrays]
            elements = ", ".join(f"{name}[{index.id}]" for name in names)
            loop.body[:0] = ast.parse(f"{ast.unparse(items)} = {elements}").body
            loop.iter, loop.target = ast.parse(f"prange(len({names[0]}))", mode="eval").body, index
        case _:
            raise ValueError(f"`{ast.unparse(loop.iter)}` has no form with `prange`")


def with_prange(program):
    (definition,) = ast.parse(inspect.getsource(program.function)).body
    definition.decorator_list = []
    loops = (node for node in definition.body if isinstance(node, ast.For))
    (loop,) = (
        x for x in loops if getattr(x.target, "elts", [x.target])[0].id == program.independent
    )
    parallel_loop(loop)
    scope = with_numba(program.function).py_func.__globals__ | {"prange": numba.prange}
    exec(ast.unparse(definition), scope)
    return numba.njit(scope[program.name], parallel=True)


class Row(NamedTuple):
    kind: str
    seconds: dict[str, float]
    """For each contender, at the large size."""
    first: dict[str, float]
    is_whole: bool
    """Whether one trace served every call, with no part of any left to Python."""

    def speedup(self, *peers):
        """Over the best of those peers that were timed."""
        times = [self.seconds[peer] for peer in peers if peer in self.seconds]
        return min(times) / self.seconds["anyshape"]

    @property
    def first_ratio(self):
        return self.first["anyshape"] / self.first["numba"]


def measure(program, rounds):
    ours = anyshape.jit(program.function)
    contenders = {"anyshape": ours, "numba": with_numba(program.function)}
    small, large = map(program.arguments, program.sizes[1:])
    first = {name: run(function, small)[1] for name, function in contenders.items()}
    assert_as_python(ours, program)
    if program.independent:
        contenders["prange"] = with_prange(program)
    checked = {name: run(function, large) for name, function in contenders.items()}
    for answer, _ in checked.values():
        assert_close(answer, checked["numba"][0])
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds if checked["anyshape"][1] < SLOW else 1):
        for name, function in contenders.items():
            time.sleep(0.02)  # The last contender's threads stop spinning.
            best[name] = min(best[name], run(function, large)[1])
    stats = ours.stats()
    is_whole = (stats.traces, stats.split_calls, stats.eager_calls) == (1, 0, 0)
    return Row(program.kind, best, first, is_whole)


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def report(programs, rounds):
    headings = ["program", "kind", "ms", "over numba", "over `prange`", "over the better"]
    show(*headings, "first call, ms", "as a share of numba's")
    show(*["---"] * 8)
    rows = []
    for program in programs:
        try:
            rows.append(row := measure(program, rounds))
        except AssertionError as error:
            error.add_note(f"{program.name} has a wrong answer")
            raise
        show(
            program.name + " (not whole)" * (not row.is_whole),
            row.kind,
            f"{row.seconds['anyshape'] * 1e3:.1f}",
            f"{row.speedup('numba'):.2f}",
            f"{row.speedup('prange'):.2f}" if program.independent else "",
            f"{row.speedup('numba', 'prange'):.2f}",
            f"{row.first['anyshape'] * 1e3:.0f}",
            f"{row.first_ratio:.3f}",
        )
    groups = {row.kind: [each for each in rows if each.kind == row.kind] for row in rows}
    for kind, group in (groups | {"all": rows}).items():
        figures = [(x.speedup("numba"), x.speedup("numba", "prange"), x.first_ratio) for x in group]
        serial, better, first = map(statistics.geometric_mean, zip(*figures, strict=True))
        show("**geomean**", kind, "", f"{serial:.2f}", "", f"{better:.2f}", "", f"{first:.3f}")
    whole = sum(row.is_whole for row in rows)
    print(f"\nAll {len(rows)} are right, and {whole} run whole from one trace.\n")


def count_positive(x):
    count = 0
    for value in x:
        if value > 0:
            count += 1
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs or kinds to run; by default all")
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    # No first call below pays for loading a compiler.
    for decorate in anyshape.jit, numba.njit:
        decorate(count_positive)(np.ones(100))
    for name in options.sets:
        programs = importlib.import_module(SETS[name]).PROGRAMS
        chosen = [x for x in programs if not options.names or {x.name, x.kind} & {*options.names}]
        if chosen:
            print(f"### The {name} programs\n")
            report(chosen, options.rounds)


if __name__ == "__main__":
    main()

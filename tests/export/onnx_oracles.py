"""The project's other generators and examples, as checks of export. Each gives how it has gone.

A model may be refused, and a run may fail a check. It may never give a wrong answer.
Run this file to check many more than the tests have time for: `--help` says how.
"""

import argparse
import ast
import cmath
import collections
import copy
import math
import random
import re
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

sys.path += [
    str(Path(__file__).parents[1] / name)
    for name in ("effects", "grad", "jit", "loops", "native", "vocabulary")
]

import edge_programs
import numpy as np
import random_programs
import test_random_control_flow as differentiable
import trials
from anyshape import Float, GraphExecutor, ShapeError, TraceError, trace, value_and_grad
from effect_checks import compiled_with_source
from effect_programs import choices, function_lines
from effect_world import vector
from example_lines import EXAMPLES
from exported import FAILURES, TOLERANCE, Exported, assert_same, by_numpy, leaves
from loop_grammar import AWKWARD, OPENING, WHOLE
from loop_programs import LoopWriter

AGREES, UNTRACED, REFUSED, RAISES, STOPS = "agrees", "not traced", "refused", "both raise", "stops"
_VECTOR = Float[np.ndarray, "n"]
_NUMPYS = (ArithmeticError, AssertionError, IndexError, NameError, TypeError, ValueError)


def _fits(graph, args):
    """Whether the graph's own guards hold, and it runs to its end with no help from Python."""
    (plan,) = (executor := GraphExecutor(graph)).state().execution_plans.values()
    try:
        by_numpy(executor, *args)
    except (TypeError, ShapeError):
        return False
    return plan.calls > 0


def outcomes(function, calls, compare=assert_same, declared=None):
    """One for each call, of a model that is traced on the first or on `declared` types."""
    with warnings.catch_warnings(action="ignore"):
        try:
            graph = trace(function, *declared or copy.deepcopy(calls[0]))
        except (TraceError, ShapeError):
            return [UNTRACED]
    try:
        model = Exported(graph)
    except TraceError as error:
        return [f"{REFUSED}: {re.split(' because |: ', str(error), maxsplit=1)[1].splitlines()[0]}"]
    return [_outcome(function, graph, model, args, compare) for args in calls]


def _outcome(function, graph, model, args, compare):
    try:
        want = by_numpy(function, *args)
    except _NUMPYS as error:
        want = error
    try:
        got = model(*args)
    except FAILURES as error:
        if isinstance(want, Exception):
            return RAISES
        # A call that the graph does not serve must fail, and say which assumption is false.
        if not re.search("it was assumed|Got invalid dimensions", str(error)):
            raise
        return (
            f"{STOPS}: {re.search('assumed that (.*?) [(#]', str(error))[1]}"
            if _fits(graph, args)
            else STOPS
        )
    if "zero-size array" in str(want) and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        # A model has the norm of nothing that later releases give.
        return RAISES
    assert not isinstance(want, Exception), f"NumPy raises {want!r}"
    compare(got, want)
    return AGREES


def _as_numbers(got, want):
    """A variable of several types has one dtype, and a list that grows is one tensor."""
    flat = [np.concatenate([[], *map(np.ravel, each)]) for each in (got, leaves(want))]
    np.testing.assert_allclose(*(x.astype(float) for x in flat), 1e-9, 1e-9)


def flat_program(seed):
    program = random_programs.Program(random.Random(seed))
    copies = [f"    {name} = {name}.copy()" for name in program.variables[:-2]]
    lines = program.source.splitlines()[1 + len(program.captured) :]
    source = "\n".join([f"def f({', '.join(program.variables)}):", *copies, *lines])
    calls = [program.arguments, program.make_arguments(), program.make_arguments()]
    calls = [[x.copy() if type(x) is np.ndarray else x for x in args] for args in calls]
    calls = [args for args in calls if random_programs.stays_exact(program, args)]
    return source, lambda function: outcomes(function, calls) if calls else []


def _pure(statements):
    """Without what touches the world outside."""
    impure = re.compile(r"self|found|history|print|look|through|warn|{array}|{counter}|_stream")
    kept = {
        kind: (weight, "\n".join(x for x in text.splitlines() if not impure.search(x)))
        for kind, (weight, text) in statements.items()
    }
    return choices({kind: entry for kind, entry in kept.items() if entry[1].strip()})


class _PureWriter(LoopWriter):
    templates: ClassVar = {"whole": _pure(WHOLE), "everything": _pure(WHOLE | AWKWARD)}

    def early_return(self):
        return "return a, b"


def loop_program(seed):
    writer = _PureWriter(seed, "everything" if seed % 2 else "whole")
    body = function_lines("f", writer.function("f", 3 + seed % 5, []), OPENING)[1:]
    source = "\n".join(["def f(x, y, k):", "    x, y = x.copy(), y.copy()", *body])
    sizes = [(4, 2), (3, 1), (7, 3), (1, 0)]
    calls = [(vector(n, seed % 100 + n), vector(n, seed % 100 + 9), k) for n, k in sizes]
    return source, lambda function: outcomes(function, calls, _as_numbers)


_SHARING = (
    *("a, b = b, a", "a, b, c = b, c, a", "{v} = {v}", "{v} = {v}[::-1]", "{v} = {v} + 1"),
    *("{v} = {v}.copy()", "{v} = {v} if {v}[0] % 2 else {v}", "s += {v}[1]", "{v}[0] += s % 3 + 1"),
    *("{v}[1:] = {v}[:-1] + 1", "{v}[...] = {v} % 5"),
)
_HEADERS = (
    "for _ in range(int(x[0]) % 4):",
    "for _ in range(k):",
    "if {v}[0] % 3:",
    "if x[k] > 1:",
)


def aliasing_program(seed):
    """Writes to three arrays that loops and branches give each other's names."""
    rng = random.Random(seed)

    def block(depth):
        for _ in range(rng.randint(1, 3)):
            is_block = rng.random() < (0.8, 0.3, 0.2, 0)[depth]
            line = rng.choice(_HEADERS if is_block else _SHARING)
            yield "    " * (depth + 1) + re.sub("{v}", lambda _: rng.choice("abc"), line)
            yield from block(depth + 1) if is_block else ()

    start = ["def f(x, k: int):", "    a, b, c, s = x + 1, x * 2, x + 7, x[0]"]
    source = "\n".join(
        [*start, *block(0), f"    return s, {', '.join(rng.sample('abc', rng.randint(1, 3)))}"]
    )
    calls = [(vector(4 + turn % 2, seed % 99 + turn), 3 - turn % 4) for turn in range(8)]
    return source, lambda function: outcomes(function, calls, declared=(_VECTOR, int))


_ITEMS = (
    ":",
    "...",
    "None",
    "1",
    "-1",
    "::-2",
    "1:",
    "i[0]:",
    ":i[1]:-1",
    "i",
    "i[:, None]",
    "[1, 0]",
)


def key_program(seed):
    """A read and a write at a key that has a mask, which a graph leaves to NumPy."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    items = rng.choices(_ITEMS, k=rng.randint(0, 3))
    items.insert(rng.randint(0, len(items)), rng.choice(["m", "m[0]"]))
    key, value = ", ".join(items), rng.choice(["-1", "-found", "-found[..., :1]"])
    source = (
        f"def f(t, m, i):\n t = t.copy(); found = t[{key}]; t[{key}] = {value}\n return found, t"
    )

    def call(n, count):
        mask = np.zeros((n, n), bool)
        mask[0, numbers.permutation(n)[:count]] = True
        return numbers.random((n,) * 5), mask, numbers.integers(-n, n, 2)

    calls = [call(3, 2), call(4, 2), call(2, 1), call(3, 0)]
    return source, lambda function: outcomes(function, calls)


def gradient_program(seed):
    writer, rng = differentiable.Writer(seed), np.random.default_rng(seed)
    lines = [*writer.block(0), *writer.block(1), differentiable.END]
    source = differentiable.START.replace("def program", "def f") + "\n".join(lines)
    calls = [(rng.normal(size=size), 0.6) for size in (5, 4, 7)]
    compare = partial(assert_same, tolerance=1e-8)
    return source, lambda function: outcomes(value_and_grad(function, (0, 1)), calls, compare)


_DTYPES = ("float64", "float32", "float16", "int64", "int8", "uint8", "uint64", "bool")
_SIZES = [(4, 5, 6), (5, 8, 10), (1, 1, 1), (3, 1, 2), (2, 3, 0), (2, 0, 3)]


def _lines(line):
    """One for each item of the tuple that it gives. A line that writes does so to copies."""
    *steps, last = line.split("; ")
    arrays = [name for name in trials.function_of(line)[1] if name not in "skx"]
    (tree,) = ast.parse(last).body
    if not isinstance(tree, ast.Expr):
        steps, items = [*steps, last], ["None"]
    else:
        items = map(ast.unparse, getattr(tree.value, "elts", [tree.value]))
    copies = [f"{name} = {name}.copy()" for name in arrays]
    return ["; ".join([*copies, *steps, ", ".join([item, *arrays])]) for item in items]


MARKS = {
    line: each.marks
    for each in EXAMPLES
    for line in _lines(each.line)
    # NumPy's default sort may put ties in any order.
    if "eager" not in each.marks and ("stable" in line or "argsort(" not in line)
}
LINES = [*MARKS]


def _as_example(got, want):
    """A number may have one of several types, and NumPy rounds each step of `float16`."""
    for ours, theirs in zip(got, leaves(want), strict=True):
        is_number = not isinstance(theirs, np.ndarray) and np.can_cast(
            type(theirs), ours.dtype, "same_kind"
        )
        theirs = ours.dtype.type(theirs) if is_number or type(theirs) is int else theirs
        assert_same([ours], theirs, 1e-2 if ours.dtype == np.float16 else None)


def _as_spectrum(dtype, got, want):
    """The error of a transform is a share of its largest value. NumPy scales in `dtype`."""
    for ours, theirs in zip(got, map(np.asarray, leaves(want)), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        share = TOLERANCE[2 if dtype == "float16" else max(ours.itemsize, 2)]
        ours, theirs = ours.astype(float), theirs.astype(float)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, 0, share * largest)


def example(number):
    """Each line of the vocabulary's examples in turn, and then each again for another dtype."""
    line, dtype = LINES[number % len(LINES)], _DTYPES[number // len(LINES) % len(_DTYPES)]
    return f"{line}  # {dtype}", lambda _: outcomes_of_line(line, dtype)


def outcomes_of_line(line, dtype="float64"):
    function, names = trials.function_of(line)
    tried = [trials.Trial(dtype, sizes=sizes) for sizes in _SIZES]
    tried += [replace(tried[0], is_special=True)] * (dtype != "bool")
    calls = [trials.arguments(names, trial) for trial in tried]
    compare = partial(_as_spectrum, dtype) if re.search(r"fft[2n]?\(", line) else _as_example
    return outcomes(function, calls, compare)


def edge_program(seed):
    """A loop over scalars at the edges of their dtypes."""
    program = edge_programs.generate(seed, "carried")
    names = [*program.calls[0].arguments]
    written = [name for name in names if name in edge_programs.WRITTEN]
    copies = "".join(f"    {name} = {name}.copy()\n" for name in written)
    listed = ", ".join(names)
    wrapper = f"def f({listed}):\n{copies}    return g({listed}), {', '.join(written)}"
    source = f"{program.source.replace('def f(', 'def g(')}\n{wrapper}"
    calls = [call.made()[0] for call in program.calls]
    calls = [[x.copy() if type(x) is np.ndarray else x for x in args] for args in calls]
    # No input of a model holds a larger int.
    calls = [args for args in calls if all(type(x) is not int or abs(x) < 2**63 for x in args)]
    return source, lambda function: outcomes(function, calls, _as_example) if calls else []


ORACLES = {
    "flat": flat_program,
    "loops": loop_program,
    "gradients": gradient_program,
    "examples": example,
    "edges": edge_program,
    "aliases": aliasing_program,
    "keys": key_program,
}


def check(kind, seed):
    source, run = ORACLES[kind](seed)
    names = {"np": np, "math": math, "cmath": cmath}
    try:
        if kind == "examples":
            return run(None)
        with compiled_with_source(source) as code:
            exec(code, names)
            return run(names["f"])
    except Exception as error:
        error.add_note(f"{kind} {seed}\n{source}")
        raise


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=ORACLES)
    parser.add_argument("seeds", type=int, nargs="+", help="as for `range`")
    options, counts = parser.parse_args(), collections.Counter()
    for seed in range(*options.seeds):
        try:
            counts.update(check(options.kind, seed))
        except Exception as error:
            counts["WRONG"] += 1
            print(type(error).__name__, str(error)[:400], *error.__notes__, "", sep="\n")
    print(*(f"{count:6} {outcome}" for outcome, count in counts.most_common()), sep="\n")
    sys.exit(counts["WRONG"] > 0)

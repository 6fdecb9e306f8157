"""Checks the gradients of 30 losses and likelihoods of public projects, unedited.

FOLDER holds a directory for each project, named as in projects.py. scikit-learn is the one that is
installed (1.9.1 when the list was made). The projects also need SciPy, pandas and autograd.

Each loss is tried at two points, so that a plan is also reused. Its value must be that of plain
NumPy, and its slopes along single elements and random directions those of finite differences.
"""

import argparse
import contextlib
import importlib
import os
import sys
import textwrap
import time
import traceback
import types
import warnings
from functools import partial
from pathlib import Path

import anyshape
import numpy as np
from objectives import OBJECTIVES
from processes import import_shared, in_own_process
from projects import MOCKED, PROJECTS, make_importable

NEEDED = 27
VALUE_TOLERANCE, SLOPE_TOLERANCE = 1e-9, 1e-5
ELEMENTS, DIRECTIONS = 12, 2
"""How many of each are tried in each argument."""
STEPS = 1e-4, 1e-5, 1e-6, 1e-7

# Files that a build would write, and packages for formulas, solvers and downloads.
ALSO_MOCKED = "arch._version cvxopt dill formulaic patsy skbase statsmodels._version".split()  # noqa: SIM905


def uncompiled(function=None, **_):
    return function if callable(function) else uncompiled


def load(objective, folder):
    MOCKED.extend(ALSO_MOCKED)
    for name in PROJECTS.keys() & {objective.project, *objective.needs}:
        make_importable(folder, name)
    # As under NUMBA_DISABLE_JIT, a function that asks for numba stays Python.
    sys.modules["numba"] = numba = types.ModuleType("numba")
    numba.jit, numba.njit, numba.prange = uncompiled, uncompiled, range
    # pyglmnet imports this from where it was before NumPy 2.
    importlib.import_module("numpy.core.numeric").ComplexWarning = np.exceptions.ComplexWarning
    return importlib.import_module(objective.module)


def directions(array, random):
    """Steps for one argument, each in proportion to the elements that it moves."""
    scale = np.maximum(np.abs(array), np.abs(array).mean() / 100)
    for position in random.permutation(array.size)[:ELEMENTS]:
        yield scale * (np.arange(array.size) == position).reshape(array.shape)
    for _ in range(DIRECTIONS):
        yield scale * random.standard_normal(array.shape)


def slope(loss, point, index, direction):
    """The central difference that moves least when the step shrinks, and how far it moves."""

    def at(step):
        return loss(
            *(x + step * direction if i == index else x.copy() for i, x in enumerate(point))
        )

    slopes = np.array([(at(step) - at(-step)) / (2 * step) for step in STEPS])
    changes = np.abs(np.diff(slopes))
    return slopes[changes.argmin()], changes.min()


def fault(loss, point, answer):
    """How a value and its gradients are wrong, or None. With no answer, checks the oracle."""
    expected, random = loss(*(x.copy() for x in point)), np.random.default_rng(0)
    if answer and not abs(answer[0] - expected) <= VALUE_TOLERANCE * abs(expected):
        return f"the value is {answer[0]}, not {expected}"
    for index, array in enumerate(point):
        steps = list(directions(array, random))
        wanted, doubts = np.transpose([slope(loss, point, index, step) for step in steps])
        allowed = SLOPE_TOLERANCE * (np.abs(wanted) + np.abs(wanted).max() / 100)
        if not (doubts < allowed).all():
            return f"finite differences do not settle in argument {index}"
        if answer:
            gradient = answer[1][index]
            if np.shape(gradient) != array.shape:
                return f"gradient {index} has the shape {np.shape(gradient)}"
            for step, right, limit in zip(steps, wanted, allowed, strict=True):
                if not abs((found := np.sum(gradient * step)) - right) <= limit:
                    return f"a slope in argument {index} is {found:.8g}, not {right:.8g}"
    return None


def judge(objective, options):
    """The verdict on one loss, and its reason."""
    module = load(objective, options.folder)

    def build():
        np.random.seed(0)
        return objective.program(module)

    # Each has objects of its own, since some losses write to theirs.
    (plain, *start), (loss, *_) = build(), build()
    differentiated = anyshape.value_and_grad(loss, argnums=tuple(range(len(start))))
    seconds = []
    for point in start, [np.asarray(x * (1 + np.random.randn(*x.shape) / 100)) for x in start]:
        began = time.perf_counter()
        try:
            answer = None if options.plain else differentiated(*(x.copy() for x in point))
        except Exception as error:
            is_refusal = type(error).__module__.startswith("anyshape")
            text = traceback.format_exc() if options.explain else f"{type(error).__name__}: {error}"
            return "refused" if is_refusal else "WRONG", text
        seconds.append(time.perf_counter() - began)
        if reason := fault(plain, point, answer):
            return "WRONG", reason
    return "right", "first call {:.3f} s, second {:.4f} s".format(*seconds)


def in_child(objective, options):
    warnings.simplefilter("ignore")
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            return judge(objective, options)
    except Exception:
        return "not run", traceback.format_exc(-3)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="FOLDER", type=lambda text: Path(text).resolve())
    parser.add_argument("-k", metavar="WORD", default="", help="only `project:function` with this")
    parser.add_argument("--plain", action="store_true", help="check only the finite differences")
    parser.add_argument("--explain", action="store_true", help="print the traceback of a refusal")
    parser.add_argument("--limit", type=int, default=60, help="the seconds that a loss may take")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    import_shared()
    verdicts = []
    for objective in OBJECTIVES:
        if options.k.lower() in objective.name.lower():
            try:
                verdict, reason = in_own_process(
                    partial(in_child, objective, options), options.limit
                )
            except ChildProcessError as error:
                verdict, reason = "WRONG", str(error)
            verdicts.append(verdict)
            print(f"{verdict:8}{objective.name}\n{textwrap.indent(reason, ' ' * 10)}", flush=True)
    print(", ".join(f"{verdicts.count(kind)} {kind}" for kind in dict.fromkeys(verdicts)))
    misses = len(verdicts) - verdicts.count("right")
    return int(not verdicts or "WRONG" in verdicts or misses > len(OBJECTIVES) - NEEDED)


if __name__ == "__main__":
    sys.exit(main())

"""Holding the plan and the fallback of one random program to NumPy's answer."""

import random
import re
import warnings

import numpy as np
from agreement import assert_same, twin
from anyshape import TraceError, jit
from random_programs import Program, stays_exact
from round_trip import from_file

DECLINED = (
    "a bool array is raised to a power",
    "a bound of `clip`",
    "a Python int is out of bounds",
    "is written, and overlaps",
    "a size that depends on the contents",
    "strides that are not known",
    "`fill_diagonal` is given something other than a matrix",
    "a broadcast or read-only view is written",
    "returns a view that a plan cannot make",
    "with `where=` is not supported",
    "a mask has another shape",
)
"""The things that these programs can do and `jit` declines to compile."""


def is_small(arguments):
    """From 256 KiB NumPy reuses temporaries, so that a result's order is an accident of size."""
    return all(np.size(argument) < 150 for argument in arguments)


def folds_nothing(program, arguments):
    scope = dict(zip(program.variables, twin(arguments), strict=True), np=np)
    with warnings.catch_warnings(action="ignore"):
        exec("\n".join(program.lines), scope)
    folded = re.findall(r"(\w+)\.(?:sum|mean|any|all)\(", program.source)
    folded += re.findall(r'einsum\("\S+,\S+", (\w+)', program.source)
    return any(np.size(scope[name]) == 0 for name in folded)


def sharing(values):
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    return [[np.shares_memory(a, b) for a in arrays] for b in arrays]


def assert_agrees(program, function, arguments, *, shares=True):
    ours, theirs = twin(arguments), twin(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        got, want = program.call(function, ours), program.call(program.function, theirs)
    # A plan that was traced where a reshape copies keeps the order of that copy.
    keeps_order = is_small(arguments) and all(np.size(result) < 2**14 for result in want)
    keeps_order &= arguments is program.arguments or ".reshape(" not in program.source
    # NumPy's order for a reduction of nothing depends on where the empty array came from.
    keeps_order &= not folds_nothing(program, arguments)
    assert_same(got, want, rtol=0, order=keeps_order and shares)
    assert_same(ours, theirs, rtol=0)
    if shares and is_small(arguments):
        assert sharing([*got, *ours]) == sharing([*want, *theirs])


def check(seed):
    """Checks the program of `seed`, and returns how many of its calls ran a plan."""
    program = Program(random.Random(seed))
    compiled = jit(program.function, strict=True)
    # Later calls meet the cached plan with other sizes, strides, overlaps and captured state.
    for arguments in (program.arguments, program.make_arguments(), program.make_arguments()):
        if not stays_exact(program, arguments):
            continue
        try:
            assert_agrees(program, compiled, arguments)
        except TraceError as error:
            if not any(reason in str(error) for reason in DECLINED):
                raise
            assert_agrees(program, jit(program.function), arguments)
            continue
        state = compiled.state()
        if program.call(list(state.execution_plans)[-1].matches, arguments):
            assert_agrees(program, state.fallback, arguments)
            if arguments is program.arguments:
                # A file has its own copy of an array that the function captures.
                shares = not re.search(r"global_|settings\.|table\[", program.source)
                assert_agrees(program, from_file(compiled), arguments, shares=shares)
    return compiled.stats().compiled_calls

"""The optimised plan, the fallback and NumPy agree on random programs."""

import os
import random
import warnings

import numpy as np
import pytest
from agreement import assert_agrees, twin
from anyshape import TraceError, jit
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from random_programs import Program, stays_exact

EXAMPLES = int(os.environ.get("ANYSHAPE_TEST_PROGRAMS", "1000"))
# The things that these programs can do and `jit` declines to compile.
DECLINED = (
    "a bool array is raised to a power",
    "a bound of `clip`",
    "a Python int is out of bounds",
)


def check(seed):
    program = Program(random.Random(seed))
    compiled = jit(program.function, strict=True)
    # Later calls meet the cached plan with other sizes and strides.
    for arguments in (program.arguments, program.make_arguments(), program.make_arguments()):
        if not stays_exact(program, arguments):
            continue
        try:
            assert_agrees(compiled, *arguments, rtol=0, order=has_one_order(arguments))
        except TraceError as error:
            if not any(reason in str(error) for reason in DECLINED):
                raise
    return program


def has_one_order(arguments):
    """From 256 KiB NumPy reuses temporaries, so that a result's order is an accident of size."""
    return all(np.size(argument) < 150 for argument in arguments)


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(0, 2**48))
def test_plan_fallback_and_numpy_agree(seed):
    note(Program(random.Random(seed)).source)
    check(seed)


@pytest.mark.parametrize("seed", range(150))
def test_arguments_that_numpy_rejects_raise_its_exception(seed):
    rng = random.Random(seed)
    program = Program(rng)
    compiled = jit(program.function)
    small = [
        np.ones([rng.randrange(4) for _ in axes], dtype)
        for axes, dtype in zip(program.axes, program.dtypes, strict=True)
    ]
    outcomes = []
    for function in (program.function, compiled, compiled):
        arguments = twin((*small, 2, 1.0))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                outcome = [np.shape(result) for result in function(*arguments)]
            except Exception as error:
                outcome = repr(error)
        outcomes.append((outcome, repr(arguments)))
    assert outcomes[0] == outcomes[1] == outcomes[2]

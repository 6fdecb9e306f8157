"""The optimised plan, the fallback and NumPy agree on random programs."""

import os
import random
import warnings

import numpy as np
import pytest
from agreement import twin
from anyshape import jit
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from random_checks import check
from random_programs import Program

EXAMPLES = int(os.environ.get("ANYSHAPE_TEST_PROGRAMS", "400"))


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.integers(1, EXAMPLES))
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
                outcome = [np.shape(result) for result in program.call(function, arguments)]
            except Exception as error:
                outcome = repr(error)
        outcomes.append((outcome, repr(arguments)))
    assert outcomes[0] == outcomes[1] == outcomes[2]

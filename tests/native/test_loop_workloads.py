"""Whole programs with loops give Python's answers at two sizes, from one trace."""

import loop_workloads
import more_loop_workloads
import pytest
from anyshape import jit
from workload_checks import assert_as_python

PROGRAMS = [*loop_workloads.PROGRAMS, *more_loop_workloads.PROGRAMS]
MAY_SPLIT = [more_loop_workloads.degrees_of_separation]
"""It makes a list in one turn, and loops over it in the next."""


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_one_trace_serves_both_sizes(program):
    is_whole = program.function not in MAY_SPLIT
    compiled = jit(program.function, strict=is_whole)
    assert_as_python(compiled, program)
    assert not is_whole or (compiled.stats().compiled_calls, compiled.stats().traces) == (2, 1)

"""Whole programs give NumPy's answer at every size, from one trace and one plan."""

import algebra
import more_algebra
import more_workloads
import numpy as np
import pytest
import workloads
from agreement import assert_agrees, assert_same, twin
from anyshape import jit

PROGRAMS = [*workloads.WORKLOADS, *workloads.LOSSES, *more_workloads.WORKLOADS]
PROGRAMS += [*algebra.WORKLOADS, *more_algebra.WORKLOADS]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_one_plan_serves_every_size(program):
    compiled, rng = jit(program.fn, strict=True), np.random.default_rng(0)
    for size in ("small", "medium"):
        assert_agrees(compiled, *program.make_inputs(size, rng))
    ours = program.make_inputs("large", rng)
    theirs = twin(ours)
    assert_same(compiled(*ours), program.fn(*theirs))
    assert_same(ours, theirs, rtol=0)
    assert (compiled.stats().traces, compiled.stats().eager_calls) == (1, 0)
    assert compiled.stats().split_calls == 0
    assert len(compiled.state().execution_plans) == 1

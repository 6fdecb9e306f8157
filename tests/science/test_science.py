"""Whole programs give NumPy's answer with `@jit` on their entry points alone."""

import copy

import numpy as np
import pytest
from anyshape import jit
from round_trip import from_file
from science import WORKLOADS


def assert_close(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
    elif isinstance(want, np.ndarray | np.generic | float):
        scale = np.nanmax(np.abs(want))
        np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-11 * scale, strict=True)


@pytest.mark.parametrize("program", WORKLOADS, ids=lambda program: program.name)
def test_the_answer_is_numpys(program):
    compiled, rng = jit(program.fn, strict=True), np.random.default_rng(0)
    for size, is_new in (("small", True), ("small", False), ("medium", True)):
        ours = program.make_inputs(size, rng)
        theirs, traces = copy.deepcopy(ours), compiled.stats().traces
        assert_close(compiled(*ours), program.fn(*theirs))
        assert_close(ours, theirs)
        assert is_new or compiled.stats().traces == traces
    assert compiled.stats().compiled_calls == 3
    ours = program.make_inputs("medium", rng)
    theirs = copy.deepcopy(ours)
    assert_close(from_file(compiled)(*ours), program.fn(*theirs))
    by_default = jit(program.fn)
    by_default(*program.make_inputs("small", rng))
    assert by_default.stats().compiled_calls == 1

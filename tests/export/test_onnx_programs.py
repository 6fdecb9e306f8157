"""Whole programs agree with NumPy under onnxruntime, at sizes other than those traced."""

import numpy as np
import pytest
import workloads
from anyshape import TraceError, trace, value_and_grad
from exported import assert_agrees
from loop_workloads import PROGRAMS

WRITERS = {"heat_step": "u", "ising_sweep": "spins", "shell_sort": "x", "diffuse": "u"}
"""The programs that write to an argument, and its name."""


def inputs(workload):
    return [workload.make_inputs(size, np.random.default_rng(0)) for size in ("small", "medium")]


CASES = {each.name: (each.fn, inputs(each)) for each in workloads.WORKLOADS}
CASES |= {each.name: (value_and_grad(each.fn), inputs(each)) for each in workloads.LOSSES}
CASES |= {
    each.name: (each.function, [each.arguments(each.sizes[0] + more) for more in (0, 7)])
    for each in PROGRAMS
}


@pytest.mark.parametrize("name", [name for name in CASES if name not in WRITERS])
def test_agrees_with_numpy(name):
    function, arguments = CASES[name]
    assert_agrees(function, *arguments, tolerance=1e-9)


@pytest.mark.parametrize(
    "name", ["time_warping", "solve_orbits", "kalman_filter", "eliminate_with_pivots"]
)
def test_a_gradient_through_the_loops_of_a_program(name):
    function, arguments = CASES[name]
    assert_agrees(value_and_grad(lambda *x: np.sum(function(*x) ** 2)), *arguments, tolerance=1e-9)


@pytest.mark.parametrize(("name", "argument"), WRITERS.items())
def test_one_that_writes_to_an_argument_is_exported_once_it_writes_to_a_copy(name, argument):
    function, arguments = CASES[name]
    with pytest.raises(
        TraceError, match=rf"writes to `{argument}`.*\n.*workloads.py:\d+ in {name}"
    ):
        trace(function, *arguments[0]).to_onnx()

    def on_a_copy(first, *others):
        first = first.copy()
        return function(first, *others), first

    assert_agrees(on_a_copy, *arguments, tolerance=1e-9)

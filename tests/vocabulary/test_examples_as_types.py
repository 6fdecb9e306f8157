"""Every line of `examples/` that compiles also traces from the types of its arguments."""

import pytest
from anyshape import GraphExecutor, TraceError, trace
from as_types import types_of
from example_lines import EXAMPLES
from trials import Trial, arguments, assert_agrees, function_of

TRIALS = [Trial(), Trial(sizes=(5, 8, 10))]
LARGER = [Trial(sizes=(20, 21, 22)), Trial(sizes=(23, 26, 24))]
"""For the margins of `pad`, which are assumed to be no wider than the array."""


@pytest.mark.parametrize(
    "example", [x for x in EXAMPLES if "eager" not in x.marks], ids=lambda example: example.line
)
def test_agrees_with_numpy(example):
    function, names = function_of(example.line, has_source=True)
    try:
        run = GraphExecutor(trace(function, *types_of(arguments(names, TRIALS[0]))))
    except TraceError as error:
        # It may need a value only if a trace from examples does.
        assert trace(function, *arguments(names, TRIALS[0]))._recording.pins
        assert "in place of its type" in str(error) or "write a number for axis" in str(error)
        return
    for trial in LARGER if "np.pad(a, 20" in example.line else TRIALS:
        assert_agrees(example.line, run, trial, exact="rounds" not in example.marks)

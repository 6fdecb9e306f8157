"""Every operation on named tensors recorded from PyTorch, as plain Python and compiled."""

import json
from pathlib import Path

import numpy as np
import pytest
from anyshape import jit
from named_vector_ops import function, operands

LINES = (Path(__file__).parent / "data" / "named_ops.jsonl").read_text("utf-8").splitlines()
CASES = [
    pytest.param(json.loads(line), id=f"named_ops:{number}")
    for number, line in enumerate(LINES, 1)
    if line.strip()
]


@pytest.mark.parametrize("mode", ["eager", "jit"])
@pytest.mark.parametrize("case", CASES)
def test_named_vector(case, mode):
    op = case["op"].removeprefix("named.")
    eager, arrays = function(op, case["args"]), operands(op, case["args"])
    run = jit(eager, strict=True) if mode == "jit" else eager
    if case.get("raises"):
        with pytest.raises((ValueError, IndexError)):
            run(*arrays)
        return
    result = run(*arrays)
    assert {"shape": list(result.shape), "names": list(result.names)} == case["expect"]
    if mode == "jit":
        assert run.stats().compiled_calls == 1
        np.testing.assert_allclose(np.asarray(result), np.asarray(eager(*arrays)), rtol=1e-14)

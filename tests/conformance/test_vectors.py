"""Every answer recorded from PyTorch, through the public API."""

import json
from pathlib import Path

import pytest
from vector_codec import Codec
from vector_ops import CLEAN_ERRORS, call

DATA = Path(__file__).parent / "data"
FILES = ["symbolic_shape", "varying_shape", "tensor_type", "names", "trace_state"]

CASES = [
    pytest.param(json.loads(line), id=f"{name}:{number}")
    for name in FILES
    for number, line in enumerate((DATA / f"{name}.jsonl").read_text("utf-8").splitlines(), 1)
    if line.strip()
]


@pytest.mark.parametrize("case", CASES)
def test_vector(case):
    codec = Codec(json.dumps(case["args"]))
    if case.get("raises"):
        with pytest.raises(CLEAN_ERRORS):
            call(codec, case["op"], case["args"])
        return
    expected = case["expect"]
    if case["op"] == "TensorType.isSubtypeOfExt":
        expected = {"result": expected["result"]}  # PyTorch's reason is always empty.
    found = codec.encode(call(codec, case["op"], case["args"]))
    # As text, so that true is not taken for 1.
    assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True)

"""Every line of `examples/` agrees with NumPy, and compiles."""

import re

import pytest
from anyshape._ops.arrays.shapes import SETTING_SHAPE_WARNS
from example_lines import EXAMPLES
from round_trip import from_file
from trials import Trial, assert_agrees, check, function_of

USUAL = [Trial(), Trial(sizes=(5, 8, 10))]
DTYPES = ["float32", "float16", "int64", "int8", "uint8", "bool", "complex128"]
UNUSUAL = [
    *(Trial(layout=layout) for layout in ("F", "reversed", "spaced")),
    *(Trial(dtype) for dtype in DTYPES),
    *(Trial(dtype, is_special=True) for dtype in ("float64", "int8")),
    *(Trial(sizes=sizes) for sizes in [(1, 1, 1), (3, 1, 2), (2, 3, 0), (2, 0, 3)]),
]


def has_host_call(compiled):
    return bool(re.search(r"= call\b", str(compiled.state().graph)))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.line)
def test_agrees_with_numpy_and_compiles(example):
    exact = "rounds" not in example.marks
    compiled, eager = check(example.line, USUAL, exact=exact)
    if "eager" in example.marks:
        assert eager == USUAL
    else:
        assert compiled.stats().compiled_calls == len(USUAL), compiled.explain()
        assert compiled.stats().traces == 1 + ("pins" in example.marks), compiled.explain()
        warns = SETTING_SHAPE_WARNS and ".shape = " in example.line
        assert has_host_call(compiled) == ("host" in example.marks or warns)
        assert_agrees(example.line, from_file(compiled), USUAL[-1], exact=exact)
    check(example.line, UNUSUAL, exact=exact)


@pytest.mark.parametrize("kept", ["i >= 0", "i < 0"], ids=["all", "none"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.line)
def test_agrees_with_numpy_on_sizes_that_a_mask_leaves(example, kept):
    # No guard can see such a size, so a decomposition may not lean on one. It may run eagerly.
    names = set(function_of(example.line)[1]) & {*"vwabti", "rising", "mask"}
    picks = [f"{name} = {name}[..., kept]" for name in sorted(names)]
    check("; ".join([f"kept = {kept}", *picks, example.line]), [Trial()], exact=False)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_masked_complex_iteration_gathers_nothing(dtype):
    line = "mask = ~np.isnan(a) & mask; a[mask] = a[mask] ** 2 * b[mask].conj() - abs(b[mask]) + 1j"
    trials = [Trial(dtype, layout, is_special=layout == "F") for layout in ("C", "F", "spaced")]
    compiled, eager = check(line, trials)
    assert not eager
    assert not has_host_call(compiled)

"""A branch on data compiles if one side only raises.

The functions are made from text, since pytest rewrites each `assert` of a test module.
"""

import math
import warnings

import numpy as np
import pytest
from anyshape import grad, jit
from test_gate import refusal
from trials import assert_same

GOOD, BAD = np.array([1.0, 4.0]), np.array([1.0, -4.0])


class NegativeError(Exception):
    pass


def checking(check):
    scope = {"np": np, "math": math, "NegativeError": NegativeError}
    exec(f"def f(x):\n x[0] += 1\n {check}\n x[0] *= 2\n return np.sqrt(x)", scope)
    return scope["f"]


def outcome(function, x):
    with warnings.catch_warnings(action="error"):
        try:
            return function(x := x.copy()), x
        except Exception as error:
            return repr(error), x


@pytest.mark.parametrize(
    "check",
    [
        "assert np.all(x > 0)",
        "assert x.min() > 0 and x.max() < 9, 'out of range'",
        "assert np.allclose(x, abs(x)), 'negative'",
        "if np.any(x < 0): raise ValueError('negative')",
        "if not (x > 0).all(): raise NegativeError('negative')",
        "if np.isnan(x).any() or np.count_nonzero(x < 0): raise NegativeError",
        "if np.any(x < 0): raise np.linalg.LinAlgError('negative')",
        "if np.any(x < 0): raise ValueError()",
        "if math.isinf(np.where(x < 0, np.inf, x).sum()): raise ValueError('negative')",
        "assert 0 < x.min() < 9",
        "if not -9 < -x.min() < 0: raise ValueError('negative')",
        "if (x > 0).all(): x[1] += 5\n else: raise RuntimeError('negative')",
    ],
)
def test_the_same_error_comes_after_the_same_writes_and_before_any_warning(check):
    function = checking(check)
    compiled = jit(function)
    for x in (BAD, GOOD, BAD):
        assert_same(outcome(compiled, x), outcome(function, x), exact=True)
    assert isinstance(outcome(compiled, BAD)[0], str)
    # From Python 3.13 a comparison tests its own result, as that of two tuples does many.
    if "x.min() " not in check:
        assert (compiled.stats().traces, compiled.stats().eager_calls) == (1, 0)
        assert compiled.stats().split_calls == 0


@pytest.mark.parametrize(
    "check",
    [
        "if x.any(): return x",
        "if x.all() and x.any(): raise ValueError('both')",
        "if x.all(): raise ValueError(f'{x}')",
        "if x.all(): raise ValueError('a') from None",
        "if x.all(): raise StopIteration",
        "if any(x): raise ValueError('any')",
        "if (x[0], x[1]) == (2, 3): raise ValueError('pair')",
        "if x: raise ValueError('ambiguous')",
    ],
)
def test_any_other_branch_is_refused(check):
    assert "a branch depends" in refusal(checking(check), GOOD.copy())


@pytest.mark.parametrize("exception", ["ValueError(f'{x.min()} < 0')", "KeyError('negative')"])
def test_a_check_that_cannot_compile_is_told_what_would(exception):
    assert "fixed message" in refusal(checking(f"if np.any(x < 0): raise {exception}"), GOOD.copy())


def test_a_gradient_keeps_the_check():
    function = checking("assert np.all(x > 0), 'negative'")
    slope = grad(lambda x: function(x.copy()).sum())
    assert slope(GOOD).tolist() == [0.5, 0.25]
    with pytest.raises(AssertionError, match="negative"):
        slope(BAD)

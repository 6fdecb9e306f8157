"""The derivatives of the functions of `scipy.special` that have a rule in Python."""

import numpy as np
import pytest
from anyshape import TraceError, grad
from anyshape._ops.statistics.special_slopes import _EQUIVALENTS, _FUSED, _SLOPES
from scipy import special
from slopes import check_gradient

OPERANDS = [np.array([[2.3], [1.4]]), 1.7, np.array([2.9]), np.array([0.15, 0.5, 0.8])]
"""Each function takes the last of these, and as many of the first as it needs."""


@pytest.mark.parametrize("name", [*_SLOPES, *_EQUIVALENTS, *_FUSED])
def test_a_ufunc_in_each_operand_that_has_a_slope(name):
    ufunc = getattr(special, name)
    operands = [*OPERANDS[: getattr(ufunc, "__wrapped__", ufunc).nin - 1], OPERANDS[-1]]
    operands[-1] = -operands[-1] if name == "ndtri_exp" else operands[-1]
    fixed = sum(slope is None for slope in _SLOPES.get(name, ()))
    leading = [np.array([[2], [0]], np.uint8)] if name in ("yn", "kn") else operands[:fixed]
    check_gradient(lambda *rest: ufunc(*leading, *rest), *operands[fixed:], step=3e-5)


WEIGHTS = np.array([0.0, 1.0, 2.0])
FORMS = {
    "wright_bessel": lambda x, s: special.wright_bessel(0.7, 1.2, x * s),
    "lambertw": lambda x, s: special.lambertw(x * s).real,
    "polygamma": lambda x, s: special.polygamma(np.arange(3), x + s),
    "zeta": lambda x, s: special.zeta(2.5, x + s),
    "comb": lambda x, s: (special.comb(4 * s, 9 * x - 2), special.perm(s, x)),
    "factorial": lambda x, s: special.factorial(x * s - 0.4),
    "multigammaln": lambda x, s: special.multigammaln(x + s, 3),
    "softplus": lambda x, s: special.softplus(x - s),
    "dawsn far out": lambda x, s: 1e3 * special.dawsn(200 * x),
    "a Lorentzian": lambda x, s: special.voigt_profile(x, (s - 1.5) ** 2, s),
    "a narrow Gaussian part": lambda x, s: special.voigt_profile(x, s * x**2 / 2.6, x[0] * s),
    "a masked NaN": lambda x, s: np.where(x > 0.25, special.kv(1.5, s * (x - 0.25)), 0),
    "a mask's sizes": lambda x, s: special.betainc(s, x[x > 0.25], x[x > 0.21]),
    "weights": lambda x, s: special.logsumexp(np.outer(x, x), 1, s * x, True),
    "weights that broadcast": lambda x, s: special.logsumexp(x, 0, np.outer(x, x * s)),
    "a weight of 0": lambda x, s: special.logsumexp(x * s, b=x - 0.2),
    "signs": lambda x, s: special.logsumexp(x * s, b=0.3 - x, return_sign=True),
    "weights that cancel": lambda x, s: special.logsumexp([s, s, x[0]], b=[1, -1, x[1]]),
    "a dropped term": lambda x, s: special.logsumexp(x + np.array([900, 0, 0]), b=WEIGHTS),
    "the same maximum": lambda x, s: special.logsumexp(x) + x.max(keepdims=True),
    "einsum": lambda x, s: np.einsum(np.outer(x, x * s), [0, 1], x, [1], [0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_call(form):
    check_gradient(FORMS[form], np.array([0.2, 0.3, 0.5]), 1.5, step=3e-5)


def test_float32_keeps_its_dtype():
    x = np.array([0.2, 0.7])
    slope = grad(lambda x: (special.gammainc(x, x) + special.log1p(x) + special.iv(2, x)).sum())
    narrow = slope(x.astype(np.float32))
    np.testing.assert_allclose(narrow, slope(x).astype(np.float32), 1e-5, strict=True)


@pytest.mark.parametrize(
    ("x", "shares"),
    [([-1e30, -1e30], [0.5, 0.5]), ([-np.inf, 1], [0, 1]), ([np.inf, 1, np.inf], [0.5, 0, 0.5])],
)
def test_logsumexp_shares_its_slope_at_any_magnitude(x, shares):
    np.testing.assert_allclose(grad(lambda x: special.logsumexp(x))(np.array(x)), shares, 1e-15)


@pytest.mark.parametrize("function", [special.kv, special.zeta, special.polygamma])
def test_an_order_has_no_derivative(function):
    with pytest.raises(TraceError, match="no derivative"):
        grad(lambda order: function(order, 2.0))(2.0)

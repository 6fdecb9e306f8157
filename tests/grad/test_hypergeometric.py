"""The slopes of `hyp2f1` in all four arguments, against mpmath."""

import mpmath
import numpy as np
import pytest
from anyshape import grad, hessian
from scipy.special import hyp2f1
from slopes import check_gradient

POINTS = [
    (0.5, 1.5, 2.5, 0.3),
    (3.16, 2.55, 4.16, 0.02),
    (60.2, 59.6, 61.2, 0.7),
    (1.0, 1.0, 2.0, 0.999),
    (0.3, 2.2, 1.1, 1 - 1e-7),
    (2.0, 3.0, 40.0, 0.99),
    (0.0, 1.5, 2.0, 0.5),
    (-3.0, 2.5, 1.5, 0.8),
    (-20.5, 4.0, 3.0, 0.6),
    (1.2, 0.7, -2.5, 0.4),
    (1.5, 2.5, 3.0, -0.9),
    (2.0, 25.0, 3.5, -4.0),
    (0.5, 0.5, 1.5, -1e5),
    (1.5, 2.5, 3.0, 0.0),
]


def exact(point, *positions):
    with mpmath.workdps(30):
        orders = [positions.count(position) for position in range(4)]
        return float(mpmath.diff(mpmath.hyp2f1, point, orders, h=mpmath.mpf("1e-14")))


def test_slopes():
    got = grad(lambda p: hyp2f1(*p).sum())(np.transpose(POINTS)).T
    for point, slopes in zip(POINTS, got, strict=True):
        want = [exact(point, position) for position in range(4)]
        np.testing.assert_allclose(slopes, want, rtol=1e-9, atol=1e-14, err_msg=str(point))


@pytest.mark.parametrize("point", [POINTS[0], POINTS[3], POINTS[7], POINTS[10]])
def test_second_derivatives(point):
    want = [[exact(point, i, j) for i in range(4)] for j in range(4)]
    np.testing.assert_allclose(hessian(lambda p: hyp2f1(*p))(np.array(point)), want, rtol=1e-7)


@pytest.mark.parametrize("n", [2, 5])
def test_operands_broadcast(n):
    x = np.linspace(-0.6, 0.6, n)
    check_gradient(lambda a, c, x: hyp2f1(a[:, None], 0.7, c, x), x + 1, 2.5, x)


def test_a_slope_that_is_not_known_is_nan():
    slopes = grad(lambda a, x: hyp2f1(a, 1.0, 3.0, x).sum())
    assert np.isnan(slopes(np.full(3, 0.5), np.array([1.0, 2.0, np.nan]))).all()
    assert slopes(np.empty(0), np.empty(0)).shape == (0,)

"""Derivatives through the explicit methods of `solve_ivp`."""

import numpy as np
import pytest
from anyshape import TraceError, grad, jit
from scipy.integrate import solve_ivp
from slopes import check_calls

TIMES = np.array([0.0, 0.2, 0.5])


def decay(t, y, rates):
    return -rates * y * y[0]


@pytest.mark.parametrize(
    ("span", "options"),
    [
        ((0, 0.5), {"t_eval": TIMES}),
        ((0.5, 0), {"t_eval": TIMES[::-1], "method": "RK23", "first_step": 0.125}),
        ((0, 0.5), {"method": "DOP853"}),
    ],
)
def test_the_slopes_are_those_of_the_solvers_own_result(span, options):
    def loss(rates):
        found = solve_ivp(decay, span, np.ones(len(rates)), args=(rates,), **options)
        return np.sum(found["y"][:, -2:] ** 2) if found.success else np.inf

    check_calls(loss, np.array([0.5, 0.3]), np.array([0.7, 0.2, 0.4]))
    np.testing.assert_allclose(jit(loss)(TIMES), loss(TIMES))


def test_the_slope_is_close_to_that_of_the_exact_solution():
    slope = grad(lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-6).y[0, -1])
    np.testing.assert_allclose(slope(np.float64(0.8)), -np.exp(-0.8), rtol=1e-4)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_other_methods_are_refused(method):
    with pytest.raises(TraceError):
        grad(lambda k: solve_ivp(decay, (0, 1), [1.0], method, args=(k,)).y[0, -1])(np.ones(1))

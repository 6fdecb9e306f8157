"""What the result does not depend on adds no NaN to the gradient, and no warning."""

import math

import numpy as np
import pytest
from anyshape import grad, hessian, jacfwd, jacrev
from scipy import stats
from scipy.spatial import distance

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([-1.0, 0.0, 4.0])


def quietly(function):
    def loss(*args):
        with np.errstate(all="ignore"):
            return np.sum(function(*args))

    return loss


def overwritten(x):
    roots = np.sqrt(x)
    roots[:2] = 0
    return roots


def overwritten_by_mask(x):
    roots = np.sqrt(x)
    roots[x <= 0] = 0
    return roots


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 0, np.sqrt(x), 0),
        lambda x: np.where(x <= 0, 1, np.exp(np.log(x) / 2)),
        lambda x: np.where(x > 0, x / x**0.5, np.nan)[2],
        lambda x: np.where(x > -2, np.where(x > 0, x * np.sqrt(1 / x), 0), np.log(x)),
        lambda x: np.where(x > 0, np.sqrt(x[:, None] * [0.25, 0.25]).sum(1), 0),
        lambda x: np.where(x > 0, np.sqrt(x[:, None] * [1, 0.5]).max(1), 0),
        lambda x: np.where(x > 0, (x[:, None] * [1, 1]).prod(1) ** 0.25, 0),
        lambda x: np.maximum(np.sqrt(np.abs(x) * (x > 0)), 1e-8),
        lambda x: np.fmax(np.sqrt(x), 1),
        lambda x: np.sqrt(x)[2:],
        lambda x: np.sqrt(x)[x > 0],
        lambda x: np.sqrt(x)[[2]],
        overwritten,
        overwritten_by_mask,
    ],
)
def test_a_square_root_is_taken_only_where_it_is_used(function):
    gradient = grad(quietly(function))
    np.testing.assert_allclose(gradient(X), [0, 0, 0.25])
    np.testing.assert_allclose(grad(quietly(gradient))(X), [0, 0, -1 / 32])


def test_both_sides_of_a_where():
    gradient = grad(quietly(lambda x: np.where(x > 0, np.sqrt(x), np.log(1 - x))))
    np.testing.assert_allclose(gradient(X), [-0.5, -1, 0.25])


def test_a_python_float_on_the_untaken_side():
    assert grad(quietly(lambda a: np.where(X > 0, np.log(a * X), 0)))(2.0) == 0.5


def test_distances_with_a_zero_diagonal():
    def potential(points):
        distances = np.sqrt(((points[:, None] - points) ** 2).sum(-1))
        return np.where(distances > 0, 1 / distances, 0)

    gradient = grad(quietly(potential))(np.array([[0.0, 0.0], [2.0, 0.0]]))
    np.testing.assert_array_equal(gradient, [[0.5, 0], [-0.5, 0]])


@pytest.mark.parametrize("shape", [(3,), (3, 2), (4, 3, 2)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_missing_rows_of_a_matrix_product(shape, is_transposed):
    rng = np.random.default_rng(0)
    w, x = rng.standard_normal(shape), rng.standard_normal((5, 3))
    x[1, 2], x[3] = np.nan, np.inf
    is_valid = np.isfinite(x).all(1)

    def loss(w, x, is_valid):
        if w.ndim == 1:
            return np.where(is_valid, np.tanh(w @ x.T if is_transposed else x @ w), 0)
        return np.where(is_valid[:, None], np.tanh((w.mT @ x.T).mT if is_transposed else x @ w), 0)

    gradient = grad(quietly(loss))
    np.testing.assert_allclose(gradient(w, x, is_valid), gradient(w, x[is_valid], is_valid[::2]))


@pytest.mark.parametrize(
    "function",
    [
        np.nanmedian,
        np.nanmax,
        np.nanstd,
        lambda y: np.nanpercentile(y, [20, 70]),
        lambda y: np.add.reduceat(y, [len(y) - 2]),
        lambda y: np.interp(2.5, np.arange(len(y)) + 4 - len(y), y),
    ],
)
def test_a_function_that_skips_a_missing_row(function):
    x, w = np.array([[np.nan, 1], [1, 2], [5, 3], [4, 9]]), np.ones(2)
    gradient = grad(quietly(lambda w, x: function(x @ w)))
    np.testing.assert_allclose(gradient(w, x), gradient(w, x[1:]), equal_nan=False)


def test_a_singular_matrix_on_the_untaken_side():
    def loss(a):
        sign, size = np.linalg.slogdet(a)
        return np.where(sign != 0, size, 0)

    stack = np.array([2 * np.eye(2), np.ones((2, 2))])
    np.testing.assert_array_equal(grad(quietly(loss))(stack), [np.eye(2) / 2, np.zeros((2, 2))])


def test_the_taken_side_keeps_its_nan_and_its_infinity():
    gradient = grad(quietly(lambda x: np.where(x < 1, np.sqrt(x), 0)))
    np.testing.assert_array_equal(gradient(X), [np.nan, np.inf, 0])


def test_a_cotangent_that_is_zero_by_chance_still_has_a_derivative():
    def loss(x):
        return np.where(x > 0, (x * x - 16) ** 2, 0).sum()

    np.testing.assert_array_equal(grad(lambda x: grad(loss)(x).sum())(X), [0, 0, 128])


def test_the_forward_pass_warns_as_numpy_does_and_the_backward_pass_never():
    assert grad(np.sqrt)(0.0) == np.inf
    with pytest.warns(RuntimeWarning, match="invalid value encountered in sqrt"):
        grad(lambda x: np.sqrt(x).sum())(X)


DOSE = np.array([0.0, 1.0, 4.0])


def repulsion(w):
    gaps = abs(w[:, None] - w)
    np.fill_diagonal(gaps, np.inf)
    return 1 / gaps**3


@pytest.mark.parametrize(
    "function",
    [
        lambda p: 1 / (1 + (DOSE / p[0]) ** p[1]),
        lambda p: np.sqrt(-(DOSE[:, None] * -p)),
        lambda p: np.exp(p[1] * np.log(DOSE)),
        lambda p: np.exp(p[1] * np.log(DOSE / p[0])),
        repulsion,
    ],
)
def test_what_a_constant_holds_at_zero_or_infinity_adds_nothing(function):
    p, steps = np.array([4.0, 0.5]), 1e-6 * np.eye(2)
    with np.errstate(all="ignore"):
        expected = np.stack([function(p + h) - function(p - h) for h in steps], -1) / 2e-6
        for mode in (jacfwd, jacrev):
            np.testing.assert_allclose(mode(function)(p), expected, atol=1e-8)


@pytest.mark.parametrize("mode", [jacfwd, jacrev])
def test_a_factor_that_is_a_parameter_holds_nothing(mode):
    def looped(p):
        total, factor = 0.0, p[0]
        for value in p[1:]:
            total += np.sqrt(factor * value)
        return total

    for function in (lambda p: np.sqrt(p[0] * p[1]), looped):
        assert not np.isfinite(mode(function)(np.array([0.0, 2.0]))[0])


@pytest.mark.parametrize(
    ("function", "curvature"),
    [
        (lambda w: np.sum(abs(np.fft.fft(w + 1)) ** 2), 4),
        (lambda w: np.sum((size := abs(w * (1 + 2j))) * size), 10),
        (lambda w: np.sum(abs(w) ** np.full(2, 2.0)), 2),
        (lambda w: abs(float(w[0])) ** 2 + math.fabs(w[1]) ** 2.0, 2),
        (lambda w: stats.gennorm.logpdf(0.0, 2.0, w).sum(), -2),
        (lambda w: np.sum(distance.cdist(w[None], np.zeros((1, 2))) ** 2), 2),
        (lambda w: np.sum(distance.pdist(np.stack([w, -w]), "euclidean") ** 2), 8),
    ],
)
def test_the_square_of_a_size_is_smooth_at_zero(function, curvature):
    np.testing.assert_allclose(hessian(function)(np.zeros(2)), curvature * np.eye(2), atol=1e-12)


def test_the_square_of_a_root_has_the_slope_of_what_is_under_it():
    def kernel(scale):
        return np.exp(-(np.sqrt(((DOSE[:, None] - DOSE) / scale) ** 2) ** 2)).sum()

    assert grad(kernel)(2.0) == pytest.approx((kernel(2 + 1e-6) - kernel(2 - 1e-6)) / 2e-6)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(grad(lambda x: (np.sqrt(x) ** 2).sum())(X), [np.nan, 1, 1])

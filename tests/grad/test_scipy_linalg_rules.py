"""The derivatives of `scipy.linalg`, of distances and of integrals of samples."""

import numpy as np
import pytest
from anyshape import TraceError, grad, jit
from anyshape._ops.statistics.distances import _METRICS
from scipy import integrate, linalg
from scipy.spatial import distance
from slopes import check_gradient


def spd(a):
    return a @ a.T + np.eye(len(a))


def drawn(*shapes):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape) for shape in shapes]


OF_MATRICES = {
    "eigh": lambda a, b: (linalg.eigh(a)[1] ** 2, linalg.eigh(a, lower=False, eigvals_only=True)),
    "eigh of a pair": lambda a, b: (
        linalg.eigh(a, spd(b))[0],
        linalg.eigvalsh(a, spd(a), lower=False),
    ),
    "eigh of a subset": lambda a, b: linalg.eigvalsh(a, subset_by_index=[1, 2]),
    "svd": lambda a, b: (*linalg.svd(a), *linalg.svd(b, full_matrices=False), linalg.svdvals(b)),
    "qr": lambda a, b: (*linalg.qr(a), *linalg.qr(b, mode="economic")),
    "pinv": lambda a, b: (linalg.pinv(b), linalg.pinvh(a), linalg.pinvh(a, lower=False)),
    "a cutoff": lambda a, b: [
        linalg.pinv(a, rtol=0.5),
        linalg.pinvh(a, atol=1.0),
        linalg.lstsq(a, b, 0.5)[0],
    ],
    "residuals": lambda a, b: [
        np.linalg.lstsq(b, a)[1].sum(),
        sum(part.sum() for part in np.linalg.lstsq(b, a[0])[:2]),
        np.linalg.lstsq(a, b)[1].sum(),
        np.linalg.lstsq(b, a)[3],
    ],
    "lu_factor": lambda a, b: linalg.lu_factor(a)[0],
    "lu_solve": lambda a, b: [
        linalg.lu_solve(linalg.lu_factor(a), side, trans)
        for side in (b, b[:, 0])
        for trans in (0, 1)
    ],
    "lstsq": lambda a, b: (linalg.lstsq(b, a)[0], linalg.lstsq(b.T, a[0, :2])[0]),
    "norm": lambda a, b: (
        linalg.norm(a),
        linalg.norm(b[0]),
        linalg.norm(a, 2),
        linalg.norm(b, 1, 0),
    ),
    "solve_banded": lambda a, b: [
        linalg.solve_banded((1, 2), a + np.array([[0], [0], [4], [0]]), b),
        linalg.solve_banded((1, 1), a[:3] + np.array([[0], [4], [0]]), b[:, 0]),
    ],
    "sylvester": lambda a, b: linalg.solve_sylvester(a, b[:2] + 5 * np.eye(2), b),
    "lyapunov": lambda a, b: linalg.solve_continuous_lyapunov(a - 4 * np.eye(4), b @ a[:2]),
    "discrete lyapunov": lambda a, b: linalg.solve_discrete_lyapunov(a / 5, b @ a[:2]),
    "riccati": lambda a, b: linalg.solve_continuous_are(a / 3, b, spd(a), spd(b.T)),
    "discrete riccati": lambda a, b: linalg.solve_discrete_are(a / 3, b, spd(a), spd(b.T)),
    "sqrtm and logm": lambda a, b: (linalg.sqrtm(spd(b) + a / 9), linalg.logm(spd(a) + a / 9)),
    "block_diag": lambda a, b: linalg.block_diag(a, b[0], 2, b[1, 1], b),
    "toeplitz": lambda a, b: (linalg.toeplitz(a[0]), linalg.toeplitz(a[0], b[0])),
    "hankel": lambda a, b: (linalg.hankel(a[0]), linalg.hankel(b[0], a[0]), linalg.circulant(a[1])),
    "polyfit": lambda a, b: (
        np.polyfit(a[0], b, 2),
        np.polyfit(np.arange(4), a[1], 1, w=a[2] ** 2),
    ),
    "squareform": lambda a, b: [
        distance.squareform(distance.pdist(b)) @ a,
        distance.squareform(a, checks=False),
        distance.squareform(b[1:].ravel()),
    ],
    "one distance": lambda a, b: [
        each(a[0], b[:, 0])
        for each in (distance.euclidean, distance.sqeuclidean, distance.cityblock, distance.cosine)
    ],
    "trapezoid": lambda a, b: [
        integrate.trapezoid(b, a[0], axis=0),
        integrate.cumulative_trapezoid(a, a.T, initial=0),
        integrate.cumulative_trapezoid(b, dx=a[0, 0], axis=0),
    ],
}


@pytest.mark.parametrize("name", OF_MATRICES)
def test_of_a_square_and_a_tall_matrix(name):
    check_gradient(OF_MATRICES[name], *drawn((4, 4), (4, 2)), step=1e-5, tolerance=1e-6)


@pytest.mark.parametrize("metric", _METRICS)
def test_each_metric(metric):
    def distances(a, b):
        options = {"minkowski": {"p": 3}, "seuclidean": {"V": 1 + b[0] ** 2}}
        options = (options | {"mahalanobis": {"VI": spd(b.T)}}).get(metric, {})
        return distance.cdist(a, b, metric, **options), distance.pdist(a, metric, **options)

    check_gradient(distances, *drawn((4, 3), (2, 3)), step=1e-5)


@pytest.mark.parametrize("count", range(1, 7))
def test_simpsons_rule_for_any_count_of_points(count):
    def areas(y, x):
        x = np.cumsum(1 + x**2, 0)
        even = integrate.simpson(y, dx=x[0, 0], axis=0)
        return even, integrate.simpson(y.T, x=x[:, 0]), integrate.simpson(y, x=x, axis=0)

    check_gradient(areas, *drawn((count, 2), (count, 2)))


def test_one_plan_serves_any_count_of_points():
    slope = grad(lambda x: np.exp(-distance.squareform(distance.pdist(x))).sum())
    for x in drawn((4, 2), (7, 3)):
        np.testing.assert_allclose(slope(x), grad(lambda x: np.exp(-distance.cdist(x, x)).sum())(x))
    assert slope.stats().traces == 1


def test_a_complex_root_is_left_to_scipy_and_has_no_derivative():
    def trace(a):
        return np.trace(linalg.sqrtm(a))

    compiled = jit(trace)
    assert [compiled(sign * np.eye(2)) for sign in (1, -1)] == [2, 2j]
    with pytest.raises(np.linalg.LinAlgError, match="complex"):
        grad(trace)(-np.eye(2))


def test_the_norm_of_a_huge_vector_has_its_slope():
    np.testing.assert_allclose(grad(lambda x: linalg.norm(x))(np.array([3e200, 4e200])), [0.6, 0.8])


@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.eigh(a, spd(a))[1],
        lambda a: linalg.lu_factor(a[1:])[0],
        lambda a: distance.pdist(a, "canberra"),
        lambda a: distance.cdist(a, a, "seuclidean"),
    ],
)
def test_what_has_no_derivative_is_refused(function):
    with pytest.raises(TraceError, match="no derivative"):
        grad(lambda a: function(a).sum())(*drawn((4, 4)))

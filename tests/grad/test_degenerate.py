"""At repeated values and dependent columns, a gradient is the true one or NaN."""

import numpy as np
import pytest
import scipy.linalg
from anyshape import grad, jvp
from slopes import check_gradient

RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((3, 3))
ROTATIONS = [np.eye(3), *np.linalg.qr(RNG.standard_normal((6, 3, 3))).Q]
TALL = np.linalg.qr(RNG.standard_normal((5, 3))).Q


def spectral(function, a):
    w, v = np.linalg.eigh((a + a.T) / 2)
    return (v * function(w)) @ v.T


def is_true_or_nan(got, want, tolerance):
    return np.isnan(got).any() or abs(got - want).max() <= tolerance * abs(want).max()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 2e-2)])
def test_a_matrix_exponential_as_its_eigenvalues_close_in(dtype, tolerance):
    gradient = grad(lambda a: np.sum(WEIGHTS.astype(dtype) * spectral(np.exp, a)))
    for q in ROTATIONS:
        for gap in [0, *np.logspace(-17, -1, 17)]:
            for values in ([1, 1 + gap, 2], [0, gap, 1], [-gap, gap, 3 * gap]):
                a = ((q * values) @ q.T).astype(dtype)
                want = scipy.linalg.expm_frechet(a.astype(float), (WEIGHTS + WEIGHTS.T) / 2)[1]
                assert is_true_or_nan(gradient(a), want, tolerance), values
                assert gap < 1e-3 or np.isfinite(gradient(a)).all()


@pytest.mark.parametrize("pick", [np.sum, lambda m: m[0, 1], lambda m: m[:2].sum()])
def test_cotangents_that_are_zero_by_chance_do_not_count_as_unused(pick):
    assert np.isnan(grad(lambda a: pick(spectral(np.log, a)))(np.eye(3))).any()


def test_the_tangent_of_an_arbitrary_vector_is_nan():
    a = np.diag([1.0, 1, 2])
    for vectors in (lambda a: np.linalg.eigh(a)[1], lambda a: np.linalg.svd(a)[0][:, ::-1]):
        assert np.isnan(jvp(vectors, (a,), (WEIGHTS,))[1]).any(0).tolist() == [True, True, False]


def top_of_eigh(a):
    w, v = np.linalg.eigh(a)
    return w[..., -1:] * v[..., -1] ** 2


def top_of_svd(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return s[0] * np.outer(u[:, 0], vt[0])


@pytest.mark.parametrize("values", [[2, 1, 1], [3, 0, 0], [3, 1, 0]])
@pytest.mark.parametrize("q", ROTATIONS[:2])
def test_vectors_that_are_not_used_may_be_arbitrary(q, values):
    a = (q * values) @ q.T
    check_gradient(top_of_eigh, np.stack([a, a + np.eye(3)]), order=1)
    for matrix in (a, TALL @ a, a @ TALL.T):
        check_gradient(top_of_svd, matrix, order=1)


def test_only_its_own_matrix_of_a_stack_is_lost():
    a = np.stack([np.eye(3), np.diag([1.0, 2, 3])])
    slopes = grad(lambda a: (np.linalg.eigh(a)[1] ** 2 * WEIGHTS).sum())(a)
    assert np.isnan(slopes).any((1, 2)).tolist() == [True, False]
    masked = grad(lambda a: np.where([[False], [True]], top_of_eigh(a), 0).sum())(a)
    np.testing.assert_allclose(masked, [np.zeros((3, 3)), np.diag([0, 0, 1])])


@pytest.mark.parametrize("scale", [1e-150, 1e-20, 1e150])
def test_the_scale_of_a_matrix_makes_no_tie(scale):
    for vectors in (lambda a: np.linalg.eigh(a)[1], lambda a: np.linalg.svd(a)[0]):
        gradient = grad(lambda a, vectors=vectors: (vectors(a)[:, :2] ** 2 * WEIGHTS[:, :1]).sum())
        np.testing.assert_allclose(gradient(scale * WEIGHTS) * scale, gradient(WEIGHTS), atol=1e-9)


@pytest.mark.parametrize("values", [[1, 1, 1], [2, 1, 1], [2, 1, 0], [2, 0, 0], [2, 1, 1e-13]])
def test_a_matrix_put_together_from_its_factors(values):
    def by_svd(a):
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        return (u * s) @ vt

    for rebuilt in (by_svd, lambda a: np.matmul(*np.linalg.qr(a))):
        gradient = grad(lambda a, weights, rebuilt=rebuilt: np.sum(rebuilt(a) * weights))
        for q in ROTATIONS:
            for left in (q, TALL):
                weights = RNG.standard_normal(left.shape)
                assert is_true_or_nan(gradient((left * values) @ q.T, weights), weights, 1e-6)


def test_a_second_derivative_of_repeated_eigenvalues():
    slope = grad(lambda a: np.sum(np.linalg.eigvalsh((a + a.T) / 2) ** 2))
    for q in ROTATIONS:
        np.testing.assert_allclose(slope(a := (q * [1, 1, 2]) @ q.T), 2 * a, atol=1e-12)
        product = grad(lambda a: np.sum(slope(a) * WEIGHTS))(a)
        assert is_true_or_nan(product, WEIGHTS + WEIGHTS.T, 1e-6)


@pytest.mark.parametrize("factor", [0.0, 0.3])
def test_columns_before_a_dependent_one_have_a_gradient(factor):
    a = TALL @ WEIGHTS
    a[:, 2] = factor * a[:, 0]
    check_gradient(lambda a: [part[:, :2] for part in np.linalg.qr(a)], a, order=1)
    assert np.isnan(grad(lambda a: np.linalg.qr(a).Q.sum())(a)).any()


@pytest.mark.parametrize("left", [ROTATIONS[2], TALL])
def test_a_cutoff_that_drops_more_than_noise(left):
    a, b = (left * [2, 1, 0.3]) @ ROTATIONS[1], RNG.standard_normal(len(left))
    check_gradient(lambda a: (np.linalg.pinv(a, 0.3), np.linalg.pinv(a.T, rtol=0.7)), a)
    check_gradient(lambda a, b: np.linalg.lstsq(a, b, rcond=0.3)[0], a, b)


@pytest.mark.parametrize(
    ("dtype", "least", "rcond"),
    [(np.float32, 1e-7, None), (np.float64, 1e-20, -1), (np.float64, 0, 2)],
)
def test_least_squares_keeps_the_rank_that_numpy_found(dtype, least, rcond):
    a = np.diag([1, least]).astype(dtype)
    gradient = grad(lambda b: np.linalg.lstsq(a, b, rcond)[0].sum())(np.ones(2, dtype))
    np.testing.assert_allclose(gradient, np.linalg.lstsq(a, np.eye(2), rcond)[0].sum(0), rtol=1e-6)


@np.errstate(all="ignore")
@pytest.mark.parametrize("values", [[1e-160, 3e-160], [1e200, 1e200], [1e-310, 1e10], [0, 2]])
def test_a_determinant_out_of_range_has_cofactors(values):
    a = np.stack([np.diag(values), np.full((2, 2), np.nan), np.diag([2.0, 3])])
    slopes = grad(lambda a: np.linalg.det(a).sum())(a)
    np.testing.assert_allclose(slopes[::2], [np.diag(values[::-1]), np.diag([3, 2])], 1e-10, 1e-305)


@pytest.mark.parametrize("order", ["nuc", 2])
def test_a_matrix_norm_is_flat_at_zero(order):
    np.testing.assert_array_equal(grad(lambda a: np.linalg.norm(a, order))(np.zeros((2, 2))), 0)


@pytest.mark.parametrize("scale", [1e-100, 1e10, 1e100])
def test_the_slope_of_an_exponential_is_linear_in_its_cotangent(scale):
    gradient = grad(lambda a, weights: np.sum(scipy.linalg.expm(a) * weights))
    want = scipy.linalg.expm_frechet(WEIGHTS.T, TALL[:3])[1]
    np.testing.assert_allclose(gradient(WEIGHTS, scale * TALL[:3]) / scale, want, rtol=1e-11)


@pytest.mark.parametrize("columns", [0, 3])
def test_a_factor_of_a_sum_over_an_empty_axis(columns):
    x, weights = np.ones((2, columns)), np.array([1.0, 2.0])
    slope = grad(lambda s: ((s[:, None] * x).sum(1) * weights).sum())(np.ones(2))
    np.testing.assert_array_equal(slope, columns * weights)

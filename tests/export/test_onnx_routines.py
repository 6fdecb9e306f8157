"""Fourier transforms, filters, SciPy's linear algebra and quantiles, at several sizes."""

import itertools
import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.special
from anyshape import TraceError, grad, trace
from exported import FAILURES, assert_agrees, export
from scipy.spatial import distance


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def parts(results):
    return [(z.real, z.imag) for z in results]


def positive_definite(n):
    """Either triangle is that of such a matrix. They differ, which shows the one that is read."""
    return normal(n, n) / n + 3 * np.eye(n)


@pytest.mark.parametrize("home", [np.fft, scipy.fft], ids=["numpy", "scipy"])
@pytest.mark.parametrize("prefix", ["", "i", "r", "ir"])
def test_fourier_transforms(home, prefix):
    one, two, many = (getattr(home, f"{prefix}fft{suffix}") for suffix in ("", "2", "n"))

    def transforms(x, y, n):
        z = x if prefix == "r" else x + 1j * y
        along_one = [one(z, n, 0, "ortho"), one(z, 5, norm="forward")]
        return parts([*along_one, two(z), many(z, (n, 3), (1, 0))])

    sizes = [(3, 6, 4), (8, 2, 7), (1, 17, 1), (5, 16, 2)]
    assert_agrees(transforms, *((normal(m, k), normal(k, m).T.copy(), n) for m, k, n in sizes))


def test_a_long_transform_keeps_its_digits_and_one_with_no_finite_answer_fails():
    def spectrum(x):
        return parts([np.fft.rfft(x, norm="ortho")])

    shapes = [(2, 5), (1, 10007), (1, 2**14), (0, 4), (0, 5), (3, 1)]
    model = assert_agrees(spectrum, *([normal(*shape)] for shape in shapes))
    for x in normal(2, 0), np.array([[1, np.inf]]):
        with pytest.raises(FAILURES, match="it was assumed"):
            model(x)
    assert_agrees(spectrum, [normal(2, 6).astype("f4")])


def test_the_gradient_of_a_spectrum():
    slope = grad(lambda x: np.abs(np.fft.rfft(x)).sum())
    assert_agrees(slope, [normal(6)], [normal(9)], [normal(16)])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_recursive_filters(dtype):
    sections = scipy.signal.butter(4, 0.3, output="sos").astype(dtype)

    def filters(b, a, x, state, states):
        return (
            scipy.signal.lfilter(b, a, x),
            scipy.signal.lfilter(b, a, x, 0, state),
            scipy.signal.lfilter([1, 2], 4, x[0]),
            scipy.signal.sosfilt(sections, x, 0),
            scipy.signal.sosfilt(sections, x, zi=states),
        )

    def call(taps, poles, m, n):
        a, state = 2.0 / 3 ** np.arange(poles), normal(max(taps, poles) - 1, n)
        return [x.astype(dtype) for x in (normal(taps), a, normal(m, n), state, normal(2, m, 2))]

    with_a_gap = call(3, 1, 7, 9)
    with_a_gap[2][1, 2] = np.nan
    calls = call(2, 3, 4, 5), call(4, 2, 1, 30), call(2, 2, 3, 1), with_a_gap
    model, (*given, state, states) = assert_agrees(filters, *calls), calls[0]
    for too_short in (state[:1], states), (state, states[:, :1]):
        with pytest.raises(FAILURES, match="it was assumed"):
            model(*given, *too_short)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_convolution_of_images_and_its_gradient(mode):
    def blurred(image, kernel):
        return scipy.signal.convolve2d(image, kernel, mode)

    sizes = [((5, 6), (3, 2)), ((4, 7), (4, 3)), ((3, 2), (1, 1))]
    calls = [(normal(*image), normal(*kernel)) for image, kernel in sizes]
    assert_agrees(blurred, *calls)
    assert_agrees(grad(lambda a, b: np.sum(blurred(a, b) ** 2), (0, 1)), *calls[:2])


def test_the_gradient_of_a_filter():
    slope = grad(lambda b, a, x: np.sum(scipy.signal.lfilter(b, a, x) ** 2), (0, 1, 2))
    poles = np.array([2, 0.5, 0.1])
    calls = [(normal(2), poles, normal(3, 6)), (normal(4), poles[:2], normal(2, 9))]
    assert_agrees(slope, *calls)


@pytest.mark.parametrize("lower", [False, True])
def test_scipy_reads_the_triangle_that_it_is_told_to(lower):
    def solutions(a, b):
        options = itertools.product("NT", (False, True))
        return (
            scipy.linalg.cholesky(a, lower),
            scipy.linalg.cho_solve(scipy.linalg.cho_factor(a, lower), b),
            scipy.linalg.solve(a, b[:, 0], assume_a="pos"),
            [scipy.linalg.solve_triangular(a, b, trans, lower, unit) for trans, unit in options],
        )

    assert_agrees(solutions, *((positive_definite(n), normal(n, 2)) for n in (3, 5, 1)))


def test_scipy_solves_and_checks_for_nans():
    def solutions(a, b):
        return scipy.linalg.solve(a, b), scipy.linalg.inv(a), scipy.linalg.det(a)

    model = assert_agrees(solutions, *((normal(n, n), normal(n)) for n in (3, 5, 1)))
    for a in np.full((2, 2), np.nan), np.ones((2, 2)):
        with pytest.raises(FAILURES, match="it was assumed"):
            model(a, normal(2))


def test_the_gradient_of_a_gaussian_likelihood_and_of_a_determinant():
    def misfit(a, y):
        factor = scipy.linalg.cho_factor(a @ a.T, lower=True)
        return y @ scipy.linalg.cho_solve(factor, y) + np.log(np.linalg.det(a))

    assert_agrees(grad(misfit, (0, 1)), *((positive_definite(n), normal(n)) for n in (3, 5, 1)))
    with pytest.raises(FAILURES, match="it was assumed"):
        export(grad(np.linalg.det), np.eye(2))(np.ones((2, 2)))


def test_powers_of_a_matrix():
    def powers(a):
        return [np.linalg.matrix_power(a, n) for n in (0, 2, 6, -3)]

    assert_agrees(powers, [positive_definite(3) / 3], [positive_definite(1)])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
def test_distances(metric):
    def distances(x, y):
        square = distance.squareform(distance.pdist(x, metric))
        return distance.cdist(x, y, metric), square, distance.squareform(square)

    sizes = [(4, 3, 2), (7, 1, 3), (1, 2, 1), (2, 1, 4)]
    assert_agrees(distances, *((normal(m, d), normal(n, d)) for m, n, d in sizes))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: distance.pdist(a, "cosine"),
        lambda a: scipy.linalg.solve(a, a, assume_a="sym"),
        lambda a: np.quantile(a, 0.5, method="nearest"),
    ],
)
def test_an_option_that_would_change_the_answer_is_refused(function):
    graph = trace(function, positive_definite(3))
    with pytest.raises(TraceError, match=r"no translation.*\n.*test_onnx_routines\.py"):
        graph.to_onnx()


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)], ids=str)
def test_quantiles_with_and_without_nans(axis):
    def quantiles(x, q):
        return (
            np.nanmedian(x, axis),
            np.nanmedian(x, axis, keepdims=True),
            np.nanpercentile(x, (q, 50), axis),
            np.nanquantile(x, 1, axis, keepdims=True),
            np.percentile(x, [0, q], axis, keepdims=True),
        )

    calls = [(normal(*shape), 30.0) for shape in [(3, 4, 5), (1, 1, 1), (2, 6, 3), (3, 2, 4)]]
    for x, _ in calls[2:]:
        x[x > 0.3] = x[:, 0] = np.nan
    assert_agrees(quantiles, *calls)


def test_the_gradient_of_a_likelihood_of_counts():
    def misfit(size, counts):
        terms = scipy.special.gammaln(counts + size) - scipy.special.gammaln(counts + 1)
        return terms.sum() - len(counts) * scipy.special.gammaln(size)

    assert_agrees(grad(misfit), (2.5, np.arange(5.0)), (0.01, np.arange(40.0)))
    x = np.array([-2.5, 0.0, 1, 2, 0.3, 1e5])
    assert_agrees(lambda x: (scipy.special.loggamma(x), math.lgamma(x[0])), [x], [x[::-1]])

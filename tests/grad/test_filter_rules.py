"""The derivatives of SciPy's filters, against finite differences and against their own matrices."""

import itertools

import numpy as np
import pytest
from anyshape import TraceError, grad, value_and_grad
from scipy import ndimage, signal
from slopes import check_gradient, leaves
from transposes import check_transposes, drawn

MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
B, A = signal.butter(3, 0.3)
SOS = signal.butter(3, 0.3, output="sos")


SMALL_AND_LARGE = [((5, 4), (3, 2)), ((4, 5), (4, 3)), ((2, 3), (5, 8)), ((1, 2), (2, 3))]


@pytest.mark.parametrize("mode", [*MODES, "grid-mirror", "grid-wrap", "grid-constant"])
@pytest.mark.parametrize("function", [ndimage.convolve, ndimage.correlate])
def test_weights_in_every_mode(function, mode):
    cases = [(*shapes, ()) for shapes in SMALL_AND_LARGE]
    check_transposes(lambda x, w, c: function(x, w, mode=mode, cval=c, origin=(-1, 0)), *cases)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("function", [ndimage.convolve1d, ndimage.correlate1d])
def test_a_line_of_weights_in_every_mode(function, mode):
    cases = [((n, 2), taps, ()) for n, taps in [(6, 3), (5, 4), (2, 21), (3, 16)]]
    check_transposes(lambda x, w, c: function(x, w, 0, mode=mode, cval=c, origin=1), *cases)


@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [signal.convolve2d, signal.correlate2d])
def test_two_dimensions_in_every_mode(function, mode, boundary):
    cases = [(*shapes, ()) for shapes in SMALL_AND_LARGE]
    check_transposes(lambda x, w, fill: function(x, w, mode, boundary, fill), *cases)


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [signal.convolve, signal.correlate])
def test_each_method_of_convolving(function, mode, method):
    vectors = itertools.product([2, 5], [3, 4])
    check_transposes(lambda x, w: function(x, w, mode, method), *SMALL_AND_LARGE, *vectors)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("function", [signal.fftconvolve, signal.oaconvolve])
def test_convolving_by_transforms(function, mode):
    check_transposes(lambda x, w: function(x, w, mode), *SMALL_AND_LARGE, ((1, 5), (3, 2)))
    batches = [((3, 5), (3, 2)), ((3, 40), (1, 3)), ((1, 3), (4, 6))]
    check_transposes(lambda x, w: function(x, w, mode, axes=-1), *batches)


SEPARABLE = {
    "gaussian": lambda x, **how: ndimage.gaussian_filter(x, (0.8, 0, 1.5), (0, 1, 3), **how),
    "gaussian on axes": lambda x, **how: ndimage.gaussian_filter(
        x, 1, radius=2, axes=(2, 0), **how
    ),
    "gaussian 1d": lambda x, **how: ndimage.gaussian_filter1d(x, 1.2, 0, 1, truncate=2.0, **how),
    "gaussian laplace": lambda x, **how: ndimage.gaussian_laplace(x, 0.7, **how),
    "uniform": lambda x, **how: ndimage.uniform_filter(x, (4, 1, 9), origin=(-1, 0, 2), **how),
    "uniform 1d": lambda x, **how: ndimage.uniform_filter1d(x, 2, 0, **how),
    "laplace": ndimage.laplace,
    "sobel": lambda x, **how: ndimage.sobel(x, 1, **how),
    "prewitt": ndimage.prewitt,
    "savgol": lambda x, **how: signal.savgol_filter(x, 4, 2, 1, 0.5, 0, **how),
}


@pytest.mark.parametrize(
    ("name", "mode"), [x for x in itertools.product(SEPARABLE, MODES) if x != ("savgol", "reflect")]
)
def test_separable_filters_in_every_mode(name, mode):
    check_transposes(lambda x: SEPARABLE[name](x, mode=mode, cval=0.5), [(4, 2, 3)])
    if mode == "constant":
        check_transposes(lambda x, c: SEPARABLE[name](x, mode=mode, cval=c), [(4, 2, 3), ()])


@pytest.mark.parametrize("order", [0, 1, 3, 4])
@pytest.mark.parametrize("mode", [*MODES, "grid-wrap", "grid-constant"])
def test_resampling_in_every_mode(mode, order):
    def resampled(x, cval):
        how = {"order": order, "mode": mode, "cval": cval}
        parts = ndimage.shift(x, (0.7, 0), **how), ndimage.zoom(x, (1, 1.5), **how)
        parts += ndimage.zoom(x, 1, **how), ndimage.shift(x, -2.2, prefilter=False, **how)
        return np.hstack(parts)

    check_transposes(resampled, [(3, 5), ()])


LINEAR = {
    "a mode for each axis": lambda x: ndimage.sobel(x, mode=["wrap", "mirror"]),
    "no axes": lambda x: ndimage.laplace(x, axes=()) + ndimage.uniform_filter(x, 1),
    "integer weights": lambda x: (
        signal.convolve2d(x, [[1, 0, -1]]) + signal.convolve(x, [[1, 2, 1]])
    ),
    "savgol": lambda x: signal.savgol_filter(x, 7, 3, axis=0) + signal.savgol_filter(x, 2, 1, 1),
    "savgol of one": lambda x: signal.savgol_filter(x, 1, 0),
    "detrend": lambda x: signal.detrend(x, 0) + signal.detrend(x, type="constant"),
    "detrend pieces": lambda x: signal.detrend(x, 0, bp=[6, 5, 14]),
    "lfilter": lambda x: signal.lfilter(B, A, x, 0) + signal.lfilter(2, [1, 0.5], x),
    "sosfilt": lambda x: signal.sosfilt(SOS, x, 0),
    "filtfilt": lambda x: signal.filtfilt(B, A, x, 0) + signal.filtfilt([1.0, 2.0], 3, x, 0),
    "filtfilt even": lambda x: signal.filtfilt(B, A, x, 0, "even", 5),
    "filtfilt constant": lambda x: signal.filtfilt(B, A, x, 0, "constant"),
    "filtfilt unpadded": lambda x: signal.filtfilt(B, A, x, padtype=None),
    "sosfiltfilt": lambda x: signal.sosfiltfilt(SOS, x, 0) + signal.sosfiltfilt(SOS, x, padlen=1),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_filters(name):
    check_transposes(LINEAR[name], [(14, 2)], [(17, 3)])


def sections(rows):
    return np.hstack([rows[:, :3], np.ones((len(rows), 1)), rows[:, 3:] / 4])


def stable(a):
    return a / 4 + (np.arange(len(a)) == 0) * 1.5


CURVED = {
    "correlate": (lambda x, w: ndimage.correlate(x, w, mode="mirror"), (4, 5), (3, 2)),
    "convolve2d": (lambda x, w, c: signal.convolve2d(x, w, fillvalue=c), (4, 5), (3, 2), ()),
    "convolve": (lambda x, w: signal.correlate(x, w, "same"), 7, 4),
    "fftconvolve": (lambda x, w: signal.fftconvolve(x, w, "same", 1), (3, 5), (1, 4)),
    "sigma": (lambda x, s: ndimage.gaussian_filter(x, 1 + s**2), (5, 4), ()),
    "two sigmas": (lambda x, s: ndimage.gaussian_filter(x, 1 + s**2, (1, 2)), (5, 4), 2),
    "one of two sigmas": (lambda x, s: ndimage.gaussian_laplace(x, (0.7, 1 + s**2)), (5, 4), ()),
    "zoom": (lambda x: ndimage.zoom(x, 0.7, mode="reflect", grid_mode=True), (6, 4)),
    "delta": (lambda x, d: signal.savgol_filter(x, 5, 3, 2, 1 + d**2), 9, ()),
    "lfilter": (lambda b, a, x: signal.lfilter(b, stable(a), x), 2, 4, 9),
    "lfilter states": (
        lambda b, a, x, z: signal.lfilter(b, stable(a), x, 0, z),
        4,
        3,
        (6, 2),
        (3, 1),
    ),
    "lfilter final state": (
        lambda b, a, x, z: signal.lfilter(b, stable(a), x, zi=z)[1],
        2,
        4,
        2,
        3,
    ),
    "lfilter no feedback": (lambda b, a, x, z: signal.lfilter(b, 2 + a, x, zi=z), 3, (), 5, 2),
    "sosfilt": (lambda s, x: signal.sosfilt(sections(s), x), (2, 5), 8),
    "sosfilt states": (
        lambda s, x, z: signal.sosfilt(sections(s), x, 0, z),
        (2, 5),
        (6, 3),
        (2, 2, 3),
    ),
    "filtfilt": (lambda b, a, x: signal.filtfilt(b, stable(a), x), 3, 2, 12),
    "sosfiltfilt": (lambda s, x: signal.sosfiltfilt(sections(s / 2), x), (2, 5), 17),
}


@pytest.mark.parametrize("name", CURVED)
def test_second_derivatives_in_every_argument(name):
    function, *shapes = CURVED[name]
    check_gradient(function, *drawn(*shapes), step=1e-5)


COMPLEX = {
    "np.convolve": (lambda x, w: np.convolve(x, w, "same"), 5, 2),
    "np.correlate": (lambda x, w: np.correlate(x, w, "same"), 2, 4),
    "convolve": (
        lambda x, w, c: ndimage.convolve(x, w, mode="constant", cval=c),
        (3, 4),
        (2, 2),
        (),
    ),
    "correlate": (ndimage.correlate, (3, 4), (2, 3)),
    "convolve1d": (lambda x, w: ndimage.convolve1d(x.real, w), 4, 3),
    "correlate1d": (lambda x, w: ndimage.correlate1d(x, w, 0), (4, 2), 2),
    "gaussian": (lambda x, s: ndimage.gaussian_filter(ndimage.sobel(x), 1 + abs(s)), (3, 4), ()),
    "shift": (lambda x, c: ndimage.shift(x, 0.4, cval=c), 5, ()),
    "convolve2d": (lambda x, w, c: signal.convolve2d(x, w, fillvalue=c), (3, 4), (2, 2), ()),
    "correlate2d": (lambda x, w: signal.correlate2d(x, w, "valid"), (3, 4), (2, 2)),
    "signal.correlate": (lambda x, w: signal.correlate(x, w, "same"), 5, 2),
    "fftconvolve": (lambda x, w: signal.fftconvolve(x.real, w), 5, 2),
    "detrend": (signal.detrend, (2, 4)),
    **{name: CURVED[name] for name in ("lfilter states", "sosfilt states", "filtfilt")},
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_signals_and_weights(name):
    function, *shapes = COMPLEX[name]

    def of_parts(*parts):
        found = leaves(
            function(*(x + 1j * y for x, y in zip(parts[::2], parts[1::2], strict=True)))
        )
        return [(z.real, z.imag) for z in found]

    check_gradient(of_parts, *drawn(*(shape for shape in shapes for _ in "xy")), step=1e-5)


def test_one_plan_serves_every_size_and_sigma():
    def loss(x, sigma, taps):
        return (signal.lfilter(taps, [1, 0.5], ndimage.gaussian_filter(x, sigma)) ** 2).sum()

    compiled = value_and_grad(loss, (0, 1))
    for size, sigma, taps in [(9, 0.7, 3), (20, 2.2, 5), (12, 0.0, 4)]:
        x, b, direction = drawn(size, taps, size)
        _, (slope, by_sigma) = compiled(x, sigma, b)
        change = loss(x + direction, sigma, b) - loss(x - direction, sigma, b)
        assert slope @ direction == pytest.approx(change / 2)
        change = loss(x, sigma + 1e-6, b) - loss(x, sigma - 1e-6, b)
        assert by_sigma == pytest.approx(change / 2e-6)
    assert compiled.stats().traces == 1


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_weights_of_any_magnitude_are_kept_apart(scale):
    x, w = drawn((6, 7), (3, 3))
    slope = grad(lambda y, w: (signal.convolve2d(y, w, "same") * x).sum())
    np.testing.assert_allclose(slope(x, w * scale), slope(x, w) * scale, rtol=1e-12)


def test_single_precision_stays_single():
    def loss(x):
        y = signal.fftconvolve(ndimage.gaussian_filter(x, 1.0), x[:2, :2])
        return (signal.detrend(signal.savgol_filter(signal.filtfilt(B, A, y), 5, 2)) ** 2).sum()

    (x,) = drawn((4, 15))
    slope = grad(loss)(x.astype(np.float32))
    assert slope.dtype == np.float32
    np.testing.assert_allclose(slope, grad(loss)(x), atol=1e-5)


def test_a_filter_by_rank_is_refused():
    with pytest.raises(TraceError, match="`median_filter` has no derivative"):
        grad(lambda x: ndimage.median_filter(x, 3).sum())(np.ones(5))


def test_weights_for_which_scipy_reflects_wrongly_are_refused():
    check_transposes(ndimage.correlate, (2, 15), (1, 30))
    with pytest.raises(TraceError, match="this form of `correlate`"):
        grad(lambda x: ndimage.correlate(x, np.ones(16)).sum())(np.ones(2))


def test_the_distance_of_a_shift_is_refused():
    with pytest.raises(TraceError, match="this form of `shift`"):
        grad(lambda distance: ndimage.shift(np.ones(5), distance).sum())(0.3)


def test_a_complex_correlation_that_scipy_conjugates_is_refused():
    with pytest.raises(TraceError, match="this form of `correlate2d`"):
        grad(lambda x: signal.correlate2d(1j * x, np.eye(3), "valid").imag.sum())(np.eye(2))

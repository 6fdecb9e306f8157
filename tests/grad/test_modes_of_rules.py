"""Forward mode and `vmap` for the rules whose own tests look only at reverse mode."""

import cmath
import math

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
from scipy import linalg, ndimage, signal, special
from slopes import check_gradient

X = np.random.default_rng(0).uniform(0.2, 2, (3, 4))
HOLES = np.where(np.eye(3, 4), np.nan, 0)
ORDER, LARGE = np.array([2, 0, 2]), X > 1


def scattered(ufunc, x):
    ufunc.at(y := x * 1.0, ORDER, np.sin(x))
    return y


def copied_into(x):
    np.copyto(y := x * 1.0, np.sin(x), where=X > 1)
    return y


def copied_by_numpy(x):
    y = np.sin(x)
    # After a write by NumPy, no pass is left for the copy to join.
    y[HOLES != 0] = x[:, 0]
    np.copyto(y, x, where=LARGE)
    return y


def on_python_numbers(function, kind):
    return lambda x: function(kind(x[0, 0] / 3 + (x[1, 1] * 0.5j if kind is complex else 0)))


def definite(x):
    return x @ x.T + np.eye(3)


CASES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in {
        np.fft: "fft ifft hfft ihfft irfft ifft2 rfft2 irfft2 fftn rfftn irfftn",
        scipy.fft: "fft ifft hfft ihfft rfft irfft fft2 ifft2 hfft2 ihfft2 fftn rfftn irfftn hfftn "
        "ihfftn idct dst idst dstn idstn",
        scipy.fftpack: "dct idct dst idst",
        ndimage: "laplace prewitt uniform_filter",
    }.items()
    for name in names.split()
} | {
    "filters along an axis": lambda x: (
        ndimage.gaussian_filter1d(x, 0.7),
        ndimage.uniform_filter1d(x, 3),
    ),
    "oaconvolve": lambda x: signal.oaconvolve(x, x[:2, :2]),
    "steps": lambda x: x * np.around(x, 1) * np.fix(x),
    "bincount": lambda x: np.bincount(ORDER, x[:, 0]),
    "copyto": copied_into,
    "scans": lambda x: (np.cumsum(x, 1), np.add.accumulate(x)),
    "moves": lambda x: (np.roll(x, 1), np.take_along_axis(x, ORDER[:, None], 1)),
    "inner": lambda x: np.inner(x, x),
    "under a mask": lambda x: [
        f(x + HOLES, 1, where=HOLES == 0) for f in (np.mean, np.var, np.std)
    ],
    "with holes": lambda x: (
        np.nanmedian(x + HOLES, 1),
        np.nanpercentile(x + HOLES, 30),
        np.fmax.reduce(x + HOLES),
        np.fmin.reduce(x + HOLES),
    ),
    "minimum": lambda x: np.minimum.reduce(x, initial=1.0),
    "at": lambda x: (scattered(np.add, x), scattered(np.subtract, x)),
    "of a matrix": lambda x: (linalg.logm(definite(x)), linalg.sqrtm(definite(x))),
    "lyapunov": lambda x: linalg.solve_lyapunov(definite(x), x[:, :3]),
    "special": lambda x: (special.gammainc(x, x[0]), special.gammaincc(x, 1), special.jn(2, x)),
    # These forms are host calls, and so take the record's rule and not that of a primitive.
    "roll by data": lambda x: np.roll(x, ORDER[0] + ORDER[1]),
    "take along no axis": lambda x: np.take_along_axis(x, ORDER, None),
    "bincount to a length in data": lambda x: np.bincount(ORDER, x[:, 0], ORDER.sum()),
    "scan of a scalar": lambda x: np.cumsum(x.sum()),
    "inner with a scalar": lambda x: np.inner(x[0, 0], x),
    "copyto by NumPy": copied_by_numpy,
    "complex vecdot": lambda x: np.linalg.vecdot(x + 1j * x[::-1], x * 2j + 1),
    "sum of floats": lambda x: sum([float(x[0, 0]), float(x[1, 1]), float(x[2, 2])]),
    "fmod": lambda x: math.fmod(7 * x[0, 0], x[1, 1]),
}
CASES |= {
    f"{module.__name__}.{name}": on_python_numbers(getattr(module, name), kind)
    for module, kind, names in [
        (math, float, "asinh atanh cbrt exp2"),
        (cmath, complex, "exp log log10 sqrt sin cos tan sinh cosh tanh"),
        (cmath, complex, "asin acos atan asinh acosh atanh"),
    ]
    for name in names.split()
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes_and_batches_agree_with_differences(name):
    def in_parts(x):
        results = CASES[name](x)
        results = results if type(results) in (tuple, list) else [results]
        return [part for y in results for part in (np.real(y), np.imag(y))]

    check_gradient(in_parts, X, order=1, tolerance=1e-6)

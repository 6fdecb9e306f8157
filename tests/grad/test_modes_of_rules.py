"""Forward mode and `vmap` for the rules whose own tests look only at reverse mode."""

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
from scipy import linalg, ndimage, signal, special
from slopes import check_gradient

X = np.random.default_rng(0).uniform(0.2, 2, (3, 4))
HOLES = np.where(np.eye(3, 4), np.nan, 0)
ORDER = np.array([2, 0, 2])


def scattered(ufunc, x):
    ufunc.at(y := x * 1.0, ORDER, np.sin(x))
    return y


def copied_into(x):
    np.copyto(y := x * 1.0, np.sin(x), where=X > 1)
    return y


def definite(x):
    return x @ x.T + np.eye(3)


CASES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in {
        np.fft: "fft ifft hfft ihfft irfft ifft2 fftn rfftn irfftn",
        scipy.fft: "fft ifft hfft ihfft irfft ifft2 hfft2 ihfft2 fftn rfftn irfftn hfftn ihfftn "
        "idct dst idst dstn idstn",
        scipy.fftpack: "idct dst idst",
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
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes_and_batches_agree_with_differences(name):
    def in_parts(x):
        results = CASES[name](x)
        results = results if type(results) in (tuple, list) else [results]
        return [part for y in results for part in (np.real(y), np.imag(y))]

    check_gradient(in_parts, X, order=1, tolerance=1e-6)

"""The derivatives of Fourier, cosine and sine transforms, against their own matrices."""

import numpy as np
import pytest
from anyshape import grad
from scipy import fft, fftpack, signal
from slopes import check_gradient
from transposes import check_transposes, drawn

NORMS = [None, "ortho", "forward"]


@pytest.mark.parametrize("type", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_cosines_and_sines(name, type):
    one, many, old = getattr(fft, name), getattr(fft, name + "n"), getattr(fftpack, name)

    def forms(x):
        parts = [one(x, type, norm=norm, orthogonalize=o) for norm in NORMS for o in (None, True)]
        parts += [one(x, type, 4, 0, "ortho", orthogonalize=False), many(x, type), old(x, type)]
        parts += [many(x, type, [4], norm="ortho"), many(x, type, (3, 4), (1, 0), "forward")]
        return np.concatenate([part.ravel() for part in [*parts, old(x, type, 3, 0, "ortho")]])

    check_transposes(forms, [(2, 5)], [(6, 2)])


def test_the_second_derivative_of_a_cosine_transform():
    check_gradient(lambda x: fft.idctn(fft.dct(x, 1, 4) ** 2), *drawn((2, 3)))


def flattened(results):
    """Complex arrays as one real vector."""
    return np.concatenate([part.ravel() for z in results for part in (z.real, z.imag)])


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("module", [np.fft, fft], ids=["numpy", "scipy"])
def test_fourier_transforms(module, name, norm):
    one, two, many = (getattr(module, name + suffix, None) for suffix in ("", "2", "n"))

    def forms(x, y):
        z = x + y if name in ("rfft", "ihfft") else x + 1j * y
        parts = [one(z, norm=norm), one(x, 1, norm=norm), one(z, 4, 0, norm), one(z, 7, norm=norm)]
        if many:
            parts += [
                two(z, norm=norm),
                many(z, (3, 4), (1, 0), norm),
                many(z, axes=[0], norm=norm),
            ]
        return flattened(parts)

    check_transposes(forms, [(2, 5), (2, 5)], [(5, 2), (5, 2)])


@pytest.mark.parametrize("length", [None, 3, 8])
def test_the_analytic_signal(length):
    check_transposes(lambda x: flattened([signal.hilbert(x, length, 0)]), [(5, 2)], [(6, 1)])


SPECTRAL = {
    "power": lambda x, y: abs(np.fft.rfft(x * y, 7)) ** 2,
    "filter": lambda x, y: fft.irfft2(fft.rfft2(x) * np.exp(1j * y[:, :3]), x.shape),
    "phase": lambda x, y: np.angle(np.fft.fftshift(np.fft.fft2(x + 1j * y))),
    "envelope": lambda x, y: abs(signal.hilbert(x * y)),
    "lengths alone": lambda x, y: abs(fft.ifftn(x + 1j * y, [5])),
    "complex cosines": lambda x, y: abs(fft.dctn(x + 1j * y, 3)),
}


@pytest.mark.parametrize("name", SPECTRAL)
def test_second_derivatives_of_spectra(name):
    check_gradient(SPECTRAL[name], *drawn((3, 4), (3, 4)), step=1e-5)


def test_one_plan_serves_odd_and_even_lengths():
    slope = grad(lambda x: (np.fft.irfft(np.fft.rfft(x), len(x)) ** 2).sum())
    for x in drawn(6, 9, 64):
        np.testing.assert_allclose(slope(x), 2 * x, atol=1e-13)
    assert slope.stats().traces == 1
    np.testing.assert_allclose(slope(x.astype(np.float32)), 2 * x, atol=1e-5)

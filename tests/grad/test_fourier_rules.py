"""The derivatives of Fourier, cosine and sine transforms, against their own matrices."""

import numpy as np
import pytest
from scipy import fft, fftpack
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

"""Complex values between real parameters and a real result, against finite differences."""

import numpy as np
import pytest
import scipy.special
from anyshape import TraceError, grad
from slopes import check_gradient, leaves
from transposes import drawn

MASK = np.array([[True, False, True], [False, False, True], [True, True, False]])


def written(write):
    def function(a, b):
        write(z := a.copy(), b)
        return z

    return function


def assigns(z, b):
    z[[0, 0, 1]] = b
    z[MASK] *= b[MASK]
    z[1:] += z[:-1] * b[0].real
    z.flat[1::2] = b[0, 0]


def routines(z, b):
    np.add.at(z, [0, 0], b[:2])
    np.put(z, [0, 4], b[1, :2])
    np.putmask(z, MASK, z * b)
    np.place(z, np.eye(3, dtype=bool), b[0])
    np.put_along_axis(z, np.array([[1], [0], [0]]), b[:, :1], 1)
    np.copyto(z, z * b, where=MASK)


def sets_parts(z, b):
    z.real[0] = b.imag[1]
    z.imag[1:] *= b.real[1:]
    z[2].real = z[0].imag ** 2


def scatters_parts(z, b):
    z.imag[[0, 0]] = b.real[:2]
    z.real[MASK] = b.imag[MASK] * z.imag[MASK]
    np.add.at(z.imag, [1, 1], b.real[1:] ** 2)
    np.cumsum(z.real[2] * b.imag[0], out=z.imag[2])
    np.put(z.real, [0, 4], b.real[1, :2])


RULES = {
    "conjugating": lambda a, b: (np.vdot(a, b), np.vecdot(a, b[0]), np.vecdot(a.real, b)),
    "determinants": lambda a, b: (np.linalg.det(a), *np.linalg.slogdet(b)),
    "covariances": lambda a, b: (np.cov(a), np.corrcoef(a.real, b), np.cov(a.real, 1j * MASK)),
    "setting parts": written(sets_parts),
    "scattering parts": written(scatters_parts),
    "parts": lambda a, b: (abs(a), np.angle(a), a.conj() * b.real, np.exp(1j * b.imag), a / b),
    "powers": lambda a, b: (a**b, np.sqrt(a), np.log(b), np.sinc(a / 3), np.round(a) * b),
    "lambertw": lambda a, b: scipy.special.lambertw(a * b),
    "products": lambda a, b: (a @ b.real, np.einsum("ij,jk", a, b), np.dot(a[0, 0], b)),
    "host products": lambda a, b: (np.kron(a, b), np.linalg.multi_dot([a, b, a.real])),
    "solving": lambda a, b: (
        np.linalg.solve(a, b),
        np.linalg.solve(a.real, b[0]),
        np.linalg.inv(a),
    ),
    "matrix powers": lambda a, b: (np.linalg.matrix_power(a, -2), np.vander(b[0])),
    "norms": lambda a, b: (np.linalg.norm(a), np.linalg.norm(b[0], 3), np.linalg.norm(a, 1)),
    "sums": lambda a, b: (a.sum(0), b.mean(), a.cumsum(1), np.add.reduceat(b, [0, 2])),
    "running": lambda a, b: (a.cumprod(1), np.maximum.accumulate(b)),
    "order": lambda a, b: (np.sort(a), np.partition(b, 1), np.median(a), b.max(), np.nanmin(a, 0)),
    "indices": lambda a, b: (a[MASK], b[[0, 2, 0]], np.take(a, [9, 1], mode="wrap")),
    "moves": lambda a, b: (np.repeat(a, [1, 2, 0], 0), np.pad(b, 4, "wrap"), np.roll(a, 1)),
    "edits": lambda a, b: (np.delete(a, 1), np.insert(a, 1, b[0], 0), np.extract(MASK, b)),
    "interp": lambda a, b: np.interp(a.real, [-1, 0, 1], b[0]),
    "assignments": written(assigns),
    "writing routines": written(routines),
}


@pytest.mark.parametrize("name", RULES)
def test_of_complex_matrices(name):
    def of_parts(p, q, r, s):
        return [(z.real, z.imag) for z in leaves(RULES[name](p + 1j * q, r + 1j * s))]

    check_gradient(of_parts, *drawn(*[(3, 3)] * 4), step=1e-5, tolerance=1e-6)


def test_the_determinant_of_a_singular_matrix():
    singular = np.outer([1, 2j], [1j, 2])
    check_gradient(lambda p, q: np.linalg.det(p + 1j * q).imag, singular.real, singular.imag)


def test_a_real_rule_refuses_a_complex_constant():
    with pytest.raises(TraceError, match="`lstsq` has no derivative for complex values"):
        grad(lambda a: np.linalg.lstsq(a, np.array([1j, 2, 3]))[1].sum())(*drawn((3, 2)))

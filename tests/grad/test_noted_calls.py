"""Derivatives of the forms that a plan gathers, or leaves to NumPy, for the sake of speed."""

import numpy as np
import pytest
import scipy.special
from anyshape import grad, jit, vjp
from numpy.lib.stride_tricks import sliding_window_view
from slopes import check_gradient

# No pass computes these, so NumPy does the work that is under the mask.
MASK = np.array([[True, False, True, True], [False, False, True, False], [True, True, False, True]])
INDEX = np.array([2, 0, 2, 1])


def masked_write(a, v):
    out = np.zeros_like(a)
    out[MASK] = a[MASK] ** 2
    return out


def masked_out(a, v):
    out = a * v
    np.log(np.where(MASK, a * a, -1), out=out, where=MASK)
    return np.tanh(out[::-1], out=out, where=MASK)


def masked_copy(a, v):
    out = np.zeros_like(a)
    np.copyto(out, a, where=MASK)
    np.copyto(out, v[0], where=MASK[0])
    return out


def scan_into(a, v):
    out = np.sin(a)
    np.cumsum(v, out=out[1])
    return np.cumprod(out, 0, out=out)


def special_into(a, v):
    return scipy.special.gammaln(v * v + 1, out=a.copy())


def written_gather(a, v):
    picked = a[:, INDEX]
    picked[0] *= v
    return picked


def written_row(a, v):
    out = a * a
    out[INDEX[0]][1:] *= v[1:]
    return out[INDEX[1]], out


@pytest.mark.parametrize(
    "function",
    [
        masked_write,
        masked_out,
        masked_copy,
        scan_into,
        special_into,
        written_gather,
        written_row,
        lambda a, v: (a[MASK].sum(), a[MASK].max(), a[MASK].mean(), a.sum(0, where=MASK)),
        lambda a, v: (a.T.flat[5], a.T.flat[1::3], a.T.flat[INDEX], a.T.flat[MASK.ravel()]),
        lambda a, v: np.einsum("ij,j,j,i,j->i", a, v, v, a[:, 0], v, optimize=True),
        lambda a, v: np.einsum("ij,j,j->i", a, INDEX, v, optimize=True),
        lambda a, v: (np.vecdot(v, a[0]), np.linalg.norm(v)),
    ],
)
def test_agrees_with_differences(function):
    rng = np.random.default_rng(1)
    check_gradient(function, rng.standard_normal((3, 4)), rng.standard_normal(4))


def test_the_ties_of_a_sliding_window_share_evenly():
    slope = grad(lambda x: sliding_window_view(x, 3).max(-1).sum())(np.ones(3))
    np.testing.assert_allclose(slope, [1 / 3] * 3)


def test_a_row_that_data_picks_ignores_missing_rows():
    x = np.array([[np.nan, 1], [2, 3]])
    slope = grad(lambda w, x, i: (x @ w)[i[0]].sum())(np.ones((2, 2)), x, np.array([1]))
    np.testing.assert_array_equal(slope, [[2, 2], [3, 3]])


def test_a_length_that_is_not_used_may_be_missing():
    x = np.array([[np.nan, 1], [3, 4]])
    np.testing.assert_allclose(
        grad(lambda x: np.linalg.norm(x, axis=1)[1])(x), [[0, 0], [0.6, 0.8]]
    )


def test_a_length_stays_flat_at_zero_when_only_its_cotangent_is_differentiated():
    def along(x, direction):
        pull_back = vjp(np.linalg.norm, x)[1]
        return grad(lambda g: pull_back(g)[0] @ direction)(1.0)

    assert jit(along, strict=True)(np.zeros(2), np.ones(2)) == 0

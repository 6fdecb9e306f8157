"""`np.linalg`, on stacks of matrices."""

from __future__ import annotations

import functools
from typing import Any

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions.common import Array, inexact, named_in


def _eliminated(a: Array, b: Array) -> tuple[Array, Array]:
    """`a` beside `b` in upper triangular form, with partial pivoting, and the sign of the swaps."""
    rows = inexact(np.concatenate([a, b], -1))
    index, sign = np.arange(a.shape[-1]), np.ones((*a.shape[:-2], 1))
    for k in range(a.shape[-1]):
        best = np.argmax(np.where(index >= k, np.abs(rows[..., k]), -1.0), -1, keepdims=True)
        is_best = (index == best)[..., None]
        pivot = np.where(is_best, rows, 0.0).sum(-2, keepdims=True)
        rows = np.where(is_best, rows[..., k, None, :], rows)
        sign = np.where(best == k, sign, -sign)
        factors = rows[..., k, None] / np.where(pivot[..., k, None] == 0, 1.0, pivot[..., k, None])
        rows = np.where(index[:, None] > k, rows - factors * pivot, rows)
        rows = np.where(index[:, None] == k, pivot, rows)
    return rows, sign[..., 0]


def _diagonal(rows: Array) -> Array:
    index = np.arange(rows.shape[-2])
    return rows[..., index, index]


def substituted(upper: Array, sides: Array) -> Array:
    """The solution for an upper triangular matrix, of which the rest is not read."""
    if np.any(_diagonal(upper) == 0):
        raise ValueError("Singular matrix")
    x, index = sides.copy(), np.arange(upper.shape[-1])[:, None]
    for k in range(upper.shape[-1] - 1, -1, -1):
        row = x[..., k, None, :] / upper[..., k, None, k, None]
        x = np.where(index < k, x - upper[..., k, None] * row, np.where(index == k, row, x))
    return x


def solve(a: Array, b: Array) -> Array:
    sides = b[:, None] if b.ndim == 1 else b
    stack = np.broadcast_shapes(a.shape[:-2], sides.shape[:-2])
    a, sides = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, sides))
    rows, _ = _eliminated(a, sides)
    x = substituted(rows[..., : a.shape[-1]], rows[..., a.shape[-1] :])
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Array) -> Array:
    return solve(a, np.eye(a.shape[-1]))


def det(a: Array) -> Array:
    rows, sign = _eliminated(a, a[..., :0])
    return sign * _diagonal(rows).prod(-1) + 0.0


def slogdet(a: Array) -> tuple[Array, Array]:
    rows, sign = _eliminated(a, a[..., :0])
    return sign * np.sign(_diagonal(rows)).prod(-1) + 0.0, np.log(np.abs(_diagonal(rows))).sum(-1)


def cholesky(a: Array) -> Array:
    rest, index = inexact(a), np.arange(a.shape[-1])
    lower = np.zeros_like(rest)
    for k in range(a.shape[-1]):
        if np.any(rest[..., k, k] <= 0):
            raise ValueError("Matrix is not positive definite")
        column = np.where(index >= k, rest[..., k] / np.sqrt(rest[..., k, k, None]), 0.0)
        lower[..., k] = column
        rest = rest - column[..., :, None] * column[..., None, :]
    return lower


def matrix_power(a: Array, n: int) -> Array:
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)
    square, factors = inv(a) if n < 0 else a, []
    for bit in range(abs(n).bit_length()):
        factors += [square] * (abs(n) >> bit & 1)
        square = square @ square
    return functools.reduce(np.matmul, factors)


def kron(a: Array, b: Array) -> Array:
    a, b = a[(None,) * (b.ndim - a.ndim)], b[(None,) * (a.ndim - b.ndim)]
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * a.ndim]
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    sizes = np.abs(x) if x.dtype.kind in "fc" else np.abs(inexact(x))
    if ord is None or ord == "fro":
        return np.sqrt(np.sum(sizes * sizes, axes, keepdims=keepdims))
    if len(axes) == 1 and ord != 0 and abs(ord) != np.inf:
        return np.sum(sizes**ord, axes, keepdims=keepdims) ** (1 / ord)
    if len(axes) == 1 and ord == 0:
        return np.sum(sizes != 0, axes, keepdims=keepdims)
    if len(axes) == 2:
        # Those that need singular values raise here, and so have no translation.
        sizes = sizes.sum(axes[(1, np.inf).index(abs(ord))], keepdims=True)
    if ord > 0:
        return np.max(sizes, axes, keepdims=keepdims, initial=0)
    return np.min(sizes, axes, keepdims=keepdims)


FUNCTIONS = {
    **named_in("numpy.linalg", cholesky, det, inv, matrix_power, norm, slogdet, solve),
    **named_in("numpy", kron),
}

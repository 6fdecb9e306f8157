"""Sums of shifted products, with one turn for each tap."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions.common import Array, named_in


def sliding_products(a: Array, b: Array, befores: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """The sums of `a[i + j - before] * b[j]`, with zeros all around `a`."""
    total, taps = np.zeros(shape, np.result_type(a.dtype, b.dtype)), np.ravel(b)
    padded = np.pad(a, (0, 1))
    for tap in range(b.size):
        part, rest = padded, tap
        for axis in reversed(range(a.ndim)):
            index = np.arange(shape[axis]) + rest % b.shape[axis] - befores[axis]
            index = np.where((index >= 0) & (index < a.shape[axis]), index, -1)
            part, rest = np.take(part, index, axis), rest // b.shape[axis]
        total = total + part * taps[tap]
    return total


def convolve2d(in1: Array, in2: Array, mode: str = "full") -> Array:
    (m, n), (p, q) = in1.shape, in2.shape
    if mode == "valid" and (m < p or n < q):
        raise ValueError("the second array must fit in the first")
    befores, shape = {
        "full": ((p - 1, q - 1), (m + p - 1, n + q - 1)),
        "same": ((p // 2, q // 2), (m, n)),
        "valid": ((0, 0), (m - p + 1, n - q + 1)),
    }[mode]
    return sliding_products(in1, in2[::-1, ::-1], befores, shape)


FUNCTIONS = {**named_in("anyshape", sliding_products), **named_in("scipy.signal", convolve2d)}

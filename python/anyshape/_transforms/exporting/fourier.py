"""Fourier transforms, in `float64`.

onnxruntime's `DFT` loses digits with the square of a length that is no power of two. Such a
transform is therefore written as a convolution (Bluestein's), which can be padded to one that is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.originals import math, np
from anyshape._transforms.exporting import floats, integers
from anyshape._transforms.exporting.complexes import product
from anyshape._transforms.exporting.control import branch
from anyshape._transforms.exporting.net import FLOAT64, INT64, Tensor, check, checked, op, refuse
from anyshape._transforms.exporting.subscripts import as_index
from anyshape._transforms.exporting.tensors import (
    Pair,
    Value,
    all_of,
    as_value,
    cast,
    concat,
    converted,
    iota,
    minimum,
    reshape,
    reshape_like,
    resized,
    size,
    sizes,
    take,
    transpose,
    unsqueeze,
    volume,
)

_COMPLEX = np.dtype(np.complex128)


def _each(z: Pair, function: Callable[[Tensor], Tensor]) -> Pair:
    return Pair(*map(function, z))


def _conjugate(z: Pair) -> Pair:
    return Pair(z.real, -z.imag)


def _length(z: Pair) -> Tensor:
    return size(z.real, z.rank - 1)


def _resized(z: Pair, length: Tensor) -> Pair:
    return _each(z, lambda x: resized(x, x.rank - 1, length))


def _by_operator(z: Pair) -> Pair:
    rows = _each(z, lambda x: unsqueeze(reshape(x, [volume(sizes(x)[:-1]), _length(z)]), [2]))
    found = op("DFT", concat(rows, 2), axis=1)
    return Pair(*(reshape_like(take(found, half, 2), z.real) for half in (0, 1)))


def _by_convolution(z: Pair) -> Pair:
    n = _length(z)

    def chirp(k: Tensor) -> Pair:
        angle = cast(integers.remainder(k * k, 2 * n), FLOAT64) * -math.pi / cast(n, FLOAT64)
        return Pair(floats.cos(angle), floats.sin(angle))

    room = floats.rint(floats.power(2, floats.ceil(floats.logarithm(2, cast(2 * n, FLOAT64)))))
    padded = cast(room, INT64)
    kernel = _conjugate(chirp(minimum(iota(padded), padded - iota(padded))))
    signal = _resized(product(z, chirp(iota(n))), padded)
    spectrum = product(_by_operator(signal), _by_operator(kernel))
    convolved = _each(_conjugate(_by_operator(_conjugate(spectrum))), lambda x: x / room)
    return product(_resized(convolved, n), chirp(iota(n)))


def _forward(z: Pair) -> Pair:
    """The transform along the last axis."""
    n = _length(z)
    is_power = op("BitwiseAnd", n, n - 1).equals(0)
    return Pair(*branch(is_power, lambda: _by_operator(z), lambda: _by_convolution(z)))


def _mirrored(z: Pair, n: Tensor) -> Pair:
    """The whole spectrum of `n` real numbers, from its first half."""
    k = iota(n)
    whole = _each(_resized(z, n / 2 + 1), lambda x: take(x, minimum(k, n - k), x.rank - 1))
    return Pair(whole.real, whole.imag * (1 - 2 * cast(k > n - k, FLOAT64)))


def _along(z: Pair, axis: int, n: Any, norm: str | None, is_inverse: bool, is_real: bool) -> Pair:
    order = [*range(z.rank)]
    order[axis], order[-1] = order[-1], order[axis]
    z, is_half = _each(z, lambda x: transpose(x, order)), is_real and is_inverse
    n = as_index(n) if n is not None else 2 * (_length(z) - 1) if is_half else _length(z)
    check(n > 0, "a Fourier transform has at least one point")
    n = checked(n)
    z = _mirrored(z, n) if is_half else _resized(z, n)
    z = _conjugate(_forward(_conjugate(z))) if is_inverse else _forward(z)
    if is_real and not is_inverse:
        z = _resized(z, n / 2 + 1)
    if norm == "ortho":
        z = _each(z, lambda x: x / floats.sqrt(cast(n, FLOAT64)))
    elif is_inverse != (norm == "forward"):
        z = _each(z, lambda x: x / cast(n, FLOAT64))
    return _each(z, lambda x: transpose(x, order))


def _transform(
    is_inverse: bool,
    is_real: bool,
    a: Any,
    s: Sequence[Any] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> Value:
    z = converted(as_value(a), _COMPLEX)
    assert isinstance(z, Pair)
    axes = range(-(z.rank if s is None else len(s)), 0) if axes is None else axes
    if len({axis % z.rank for axis in axes}) < len(axes):
        refuse("a Fourier transform is given an axis twice")
    # Which results of an infinity are NaNs depends on the algorithm.
    is_finite = floats.is_finite(z.real) & floats.is_finite(z.imag)
    check(all_of(is_finite), "a Fourier transform is given finite numbers")
    lengths = [None] * len(axes) if s is None else s
    # Only the last axis is halved, which a real transform does first and its inverse last.
    steps = [*zip(axes, lengths, strict=True)]
    for axis, n in steps if is_inverse else reversed(steps):
        z = _along(z, axis, n, norm, is_inverse, is_real and axis == axes[-1])
    return z


def _family(prefix: str, is_inverse: bool, is_real: bool) -> dict[str, Callable[..., Value]]:
    many = functools.partial(_transform, is_inverse, is_real)
    return {
        f"{prefix}fft": lambda a, n=None, axis=-1, norm=None: many(a, [n], [axis], norm),
        f"{prefix}fft2": lambda a, s=None, axes=(-2, -1), norm=None: many(a, s, axes, norm),
        f"{prefix}fftn": many,
    }


TRANSFORMS = {
    **_family("", is_inverse=False, is_real=False),
    **_family("i", is_inverse=True, is_real=False),
    **_family("r", is_inverse=False, is_real=True),
    **_family("ir", is_inverse=True, is_real=True),
}

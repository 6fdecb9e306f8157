"""Fourier transforms, convolution, interpolation and windows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.hosted import hosted
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Count, Operand, dims
from anyshape._ops.lowering.host_shapes import length, resized, volume
from anyshape._ops.lowering.operands import axes_of
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size, as_size
from anyshape._tracer.values.symbolic import int_apply

TRANSFORMS: dict[str, Callable[..., Shape]] = {}
"""The rule of each Fourier transform, by the name that it has in SciPy too."""


def _transformed(kind: str, size: Size, n: Any) -> Size:
    """The length of a transform of `size` points, which `n` pads or crops."""
    if n is None:
        return {"full": size, "halved": size // 2 + 1, "doubled": 2 * (size - 1)}[kind]
    return as_size(n) // 2 + 1 if kind == "halved" else as_size(n)


def _define_transforms(kind: str, line: Any, plane: Any, space: Any) -> None:
    @hosted(line, extent=2)
    def along_one(a: Operand, n: Count = None, axis: Any = -1, norm: Any = None) -> Shape:
        return resized(a, axis, _transformed(kind, length(a, axis), n))

    @hosted(space, extent=2)
    def along_many(a: Operand, s: Count = None, axes: Any = None, norm: Any = None) -> Shape:
        shape, chosen = list(dims(a)), axes_of(axes, len(dims(a)))
        if not chosen or (s is not None and (axes is None or any(n is None or n < 0 for n in s))):
            abandon(f"this form of `{space.__name__}` is not supported", "give `axes` with `s`")
        for axis, n in zip(chosen, [None] * len(chosen) if s is None else s, strict=True):
            shape[axis] = _transformed(kind if axis == chosen[-1] else "full", shape[axis], n)
        if kind == "doubled" and shape[chosen[-1]] == 0:
            abandon("a transform has no points, which NumPy and SciPy treat differently")
        return tuple(shape)

    @hosted(plane, extent=2)
    def along_two(a: Operand, s: Count = None, axes: Any = (-2, -1), norm: Any = None) -> Shape:
        return along_many(a, s, axes)

    for real, rule in ((line, along_one), (plane, along_two), (space, along_many)):
        TRANSFORMS[real.__name__] = rule


_define_transforms("full", np.fft.fft, np.fft.fft2, np.fft.fftn)
_define_transforms("full", np.fft.ifft, np.fft.ifft2, np.fft.ifftn)
_define_transforms("halved", np.fft.rfft, np.fft.rfft2, np.fft.rfftn)
_define_transforms("doubled", np.fft.irfft, np.fft.irfft2, np.fft.irfftn)


@hosted(np.convolve)
def _convolve(a: Operand, v: Operand, mode: Any = "full") -> Shape:
    longer, shorter = (int_apply(op, volume(a), volume(v)) for op in ("max", "min"))
    lengths = {"full": longer + shorter - 1, "same": longer, "valid": longer - shorter + 1}
    if mode not in lengths:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    return (lengths[mode],)


@hosted(np.correlate)
def _correlate(a: Operand, v: Operand, mode: Any = "valid") -> Shape:
    return _convolve(a, v, mode)


@hosted(np.interp)
def _interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand = None,
    right: Operand = None,
    period: Operand = None,
) -> Shape:
    return dims(x)


@hosted(np.unwrap)
def _unwrap(
    p: Operand, discont: Operand = None, axis: Any = -1, *, period: Operand = None
) -> Shape:
    return dims(p)


@hosted(np.hanning, np.hamming, np.blackman, np.bartlett)
def _taper(M: Count) -> Shape:
    return (int_apply("max", as_size(M), 0),)


@hosted(np.kaiser)
def _kaiser(M: Count, beta: Operand) -> Shape:
    return _taper(M)


@hosted(np.geomspace)
def _geomspace(start: Operand, stop: Operand, num: Count = 50, endpoint: Any = True) -> Shape:
    if dims(start) or dims(stop):
        abandon("the ends of `geomspace` are arrays")
    return (as_size(num),)


RECORDS = ()

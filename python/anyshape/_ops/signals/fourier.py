"""Fourier transforms, which have the same rules in NumPy and in SciPy, and window functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Axes, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, length, resized
from anyshape._ops.lowering.operands import axes_of
from anyshape._ops.records import Function, HostFunction, in_scipy
from anyshape._ops.rules.demands import any_sizes, not_empty, require, sizes_of
from anyshape._ops.rules.names import along_axes, along_axis
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.numbers import Size, as_size
from anyshape._tracer.values.symbolic import int_apply
from anyshape._tracer.vocabulary import Lowering, Rules


def _has_points(a: Operand, n: Size | None = None, axis: Axis = -1, norm: object = None) -> None:
    not_empty(a)
    if n is not None:
        require(n, "gt", 0, "a transform cannot have {} points")


def _doubles(a: Operand, n: Size | None = None, axis: Axis = -1, norm: object = None) -> None:
    _has_points(a, 2 * (sizes_of(a)[axis] - 1) if n is None else n)


def _all_have_points(a: Operand, s: Shape | None = None, *args: object, **kwargs: object) -> None:
    for n in s or (None,):
        _has_points(a, n)


def _transforms(kind: Literal["full", "halved", "doubled"], *reals: Lowering) -> list[HostFunction]:
    """The records of a transform along one axis, along two and along any number.

    `kind` is what it does to the length of the last of them: `rfft` halves it, `irfft` doubles it.
    """

    def points(kind: str, size: Size, n: Size | None) -> Size:
        if n is None:
            return {"full": size, "halved": size // 2 + 1, "doubled": 2 * (size - 1)}[kind]
        return as_size(n) // 2 + 1 if kind == "halved" else as_size(n)

    def one(a: Operand, n: Size | None = None, axis: Axis = -1, norm: object = None) -> Shape:
        return resized(a, axis, points(kind, length(a, axis), n))

    def two(
        a: Operand, s: Sequence[Size] | None = None, axes: Axes = (-2, -1), norm: object = None
    ) -> Shape:
        return many(a, s, axes)

    def many(
        a: Operand, s: Sequence[Size] | None = None, axes: Axes = None, norm: object = None
    ) -> Shape:
        shape, chosen = list(dims(a)), axes_of(axes, len(dims(a)))
        if not chosen or (s is not None and (axes is None or any(n is None or n < 0 for n in s))):
            abandon(f"this form of `{reals[2].__name__}` is not supported", "give `axes` with `s`")
        for axis, n in zip(chosen, [None] * len(chosen) if s is None else s, strict=True):
            shape[axis] = points(kind if axis == chosen[-1] else "full", shape[axis], n)
        if kind == "doubled" and shape[chosen[-1]] == 0:
            abandon("a transform has no points, which NumPy and SciPy treat differently")
        return tuple(shape)

    results: list[Callable[..., Shape]] = [one, two, many]
    records = []
    for real, result in zip(reals, results, strict=True):
        rules = Rules(demands=_has_points if result is one else _all_have_points)
        if kind == "doubled":
            rules = Rules(demands=_doubles) if result is one else Rules()
        record = partial(HostFunction, result=result, extent=2, **rules)
        names = along_axis if result is one else along_axes
        records += [record(real, names=names), record(f"scipy.fft.{real.__name__}")]
    return records


def _cosine(x: Operand, type: int = 2, *, axis: Axis = -1, norm: str | None = None) -> Shape:
    return dims(x)


def _window(M: Size) -> Shape:
    return (int_apply("max", as_size(M), 0),)


def _kaiser(M: Size, beta: Operand) -> Shape:
    return _window(M)


RECORDS = (
    *_transforms("full", np.fft.fft, np.fft.fft2, np.fft.fftn),
    *_transforms("full", np.fft.ifft, np.fft.ifft2, np.fft.ifftn),
    *_transforms("halved", np.fft.rfft, np.fft.rfft2, np.fft.rfftn),
    *_transforms("doubled", np.fft.irfft, np.fft.irfft2, np.fft.irfftn),
    HostFunction(*in_scipy("fft", "dct idct dst idst"), result=_cosine, extent=2),
    HostFunction(*in_scipy("fftpack", "dct idct dst idst"), result=_cosine, extent=2),
    # These only call NumPy's functions of the same names.
    Function(
        *in_scipy("fft", "fftfreq rfftfreq fftshift ifftshift"),
        lower_for=lambda real: proxy_of(getattr(np.fft, real.__name__)),
    ),
    HostFunction(
        np.hanning, np.hamming, np.blackman, np.bartlett, result=_window, demands=any_sizes
    ),
    HostFunction(np.kaiser, result=_kaiser, demands=any_sizes),
)

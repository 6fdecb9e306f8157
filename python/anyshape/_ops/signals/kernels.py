"""The convolutions of `scipy.signal`."""

from __future__ import annotations

import itertools
from typing import Any

from anyshape._ops.lowering.arguments import Axes, Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.operands import axes_of
from anyshape._ops.records import HostFunction, in_scipy
from anyshape._ops.rules.demands import not_empty, require, sizes_of
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.stencils import Stencil, signal_shape, surrounded, traced_scipy
from anyshape._tracer.values.numbers import Number, Size
from anyshape._tracer.values.symbolic import int_apply

_PAD_MODES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def _along_axes(in1: Operand, in2: Operand, mode: str = "full", axes: Axes = None) -> Shape:
    chosen = axes_of(axes, len(signal_shape(in1, in2)))

    def size(axis: int, m: Size, n: Size) -> Size:
        if mode == "same":
            return m
        if axis not in chosen:
            return int_apply("max", m, n)
        return m + n - 1 if mode == "full" else int_apply("max", m - n, n - m) + 1

    return tuple(size(i, *pair) for i, pair in enumerate(zip(dims(in1), dims(in2), strict=True)))


def _by_method(in1: Operand, in2: Operand, mode: str = "full", method: str = "auto") -> Shape:
    return _along_axes(in1, in2, mode)


def _with_boundary(
    in1: Operand, in2: Operand, mode: str = "full", boundary: str = "fill", fillvalue: Number = 0
) -> Shape:
    return _along_axes(in1, in2, mode)


def _overlap(in1: Operand, in2: Operand, mode: str = "full", method: str = "auto") -> None:
    not_empty(in1)
    not_empty(in2)
    gaps = [m - n for m, n in zip(sizes_of(in1), sizes_of(in2), strict=True)]
    if mode == "valid":
        for first, second in itertools.permutations(gaps, 2):
            if first > 0:
                require(second, "ge", 0, "neither input is the larger along every axis")


def _as_full(g: Any, in1: Any, in2: Any, axes: Axes = None) -> Any:
    """The cotangent of the full convolution, of which each mode keeps the middle."""
    shape = _along_axes(in1, in2, "full", axes)
    return surrounded(g, [(n - kept) // 2 for n, kept in zip(shape, g.shape, strict=True)], shape)


def _along_axes_vjp(
    back: Pullback, in1: Any, in2: Any, mode: str = "full", axes: Axes = None
) -> None:
    full = back.g if mode == "full" else _as_full(back.g, in1, in2, axes)
    convolve = getattr(traced_scipy("signal"), back.function.__name__)
    for argument, other in (in1, in2), (in2, in1):
        if back.wants(argument):
            back.add(argument, convolve(full, xp.flip(other, axes), "valid", axes))


def _by_method_vjp(
    back: Pullback, in1: Any, in2: Any, mode: str = "full", method: str = "auto"
) -> None:
    def as_kernel(array: Any) -> Any:
        return xp.flip(array).conj() if back.function.__name__ == "correlate" else array

    full = back.g if mode == "full" else _as_full(back.g, in1, in2)
    convolve = traced_scipy("signal").convolve
    if back.wants(in1):
        back.add(in1, convolve(full, xp.flip(as_kernel(in2)), "valid", method))
    if back.wants(in2):
        back.add(in2, as_kernel(convolve(full, xp.flip(in1), "valid", method)))


def _with_boundary_vjp(
    back: Pullback,
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
) -> None:
    is_flipped = back.function.__name__ == "convolve2d"
    befores = [m - 1 for m in in2.shape]
    if mode == "same":
        befores = [(m - (not is_flipped)) // 2 for m in in2.shape]
    elif mode == "valid":
        # Nothing beyond the larger input is read, whichever that is.
        back.ignores(fillvalue)
        boundary, fillvalue = "fill", 0
        befores = [int_apply("max", m - n, 0) for n, m in zip(in1.shape, in2.shape, strict=True)]
        # Where it swaps the inputs, `correlate2d` conjugates the wrong one.
        if not is_flipped and back.y.dtype.kind == "c" and any(before > 0 for before in befores):
            return
    if boundary in _PAD_MODES:
        kernel = xp.flip(in2) if is_flipped else in2.conj()
        stencil = Stencil(kernel, befores, in1.shape, back.y.shape, _PAD_MODES[boundary], fillvalue)
        stencil.pull(back, in1, in2, is_flipped=is_flipped)


RECORDS = (
    HostFunction(
        *in_scipy("signal", "convolve correlate"),
        result=_by_method,
        demands=_overlap,
        is_holomorphic=True,
        vjp=_by_method_vjp,
    ),
    HostFunction(
        *in_scipy("signal", "fftconvolve oaconvolve"),
        result=_along_axes,
        is_holomorphic=True,
        vjp=_along_axes_vjp,
    ),
    HostFunction(
        *in_scipy("signal", "convolve2d correlate2d"),
        result=_with_boundary,
        is_holomorphic=True,
        vjp=_with_boundary_vjp,
    ),
)

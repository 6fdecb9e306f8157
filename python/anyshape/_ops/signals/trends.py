"""The filters of `scipy.signal` that fit polynomials: `savgol_filter` and `detrend`."""

from __future__ import annotations

import importlib
import itertools
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Axis, Shape
from anyshape._ops.lowering.host_functions import Operand
from anyshape._ops.lowering.operands import as_list, constant
from anyshape._ops.records import HostFunction
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.ndimage import pass_along
from anyshape._ops.signals.stencils import signal_shape
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Number


def _savgol(
    x: Operand,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Number = 1.0,
    axis: Axis = -1,
    mode: str = "interp",
    cval: Number = 0.0,
) -> Shape:
    if xp.iscomplexobj(x):
        abandon("`savgol_filter` drops the imaginary part of its input")
    return signal_shape(x)


def _savgol_vjp(
    back: Pullback,
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: Axis = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> None:
    signal, width, half = importlib.import_module("scipy.signal"), window_length, window_length // 2
    back.add(delta, -deriv * (back.g * back.y).sum() / delta)
    g = xp.moveaxis(back.g, axis, -1) / delta**deriv
    taps = constant(signal.savgol_coeffs(width, polyorder, deriv)[::-1])
    stencil = pass_along(
        g, g.ndim - 1, taps, "constant" if mode == "interp" else mode, cval, width % 2 - 1
    )
    if mode == "interp":
        # Each end is a fit to the nearest window, whose matrix is the response to an identity.
        fits = signal.savgol_filter(np.eye(width), width, polyorder, deriv, axis=0)
        middle, end = g.copy(), g.shape[-1] - half
        middle[..., :half] = middle[..., end:] = 0
        term = stencil.to_input(middle)
        term[..., :width] += g[..., :half] @ constant(fits[:half])
        term[..., -width:] += g[..., end:] @ constant(fits[width - half :])
        back.ignores(cval)
    else:
        term = stencil.to_input(g)
        if back.wants(cval):
            back.add(cval, stencil.to_fill(g))
    back.add(x, xp.moveaxis(term, -1, axis))


def _detrend(data: Operand, axis: Axis = -1, type: str = "linear", bp: object = 0) -> Shape:
    return signal_shape(data)


def _detrend_vjp(
    back: Pullback, data: Any, axis: Axis = -1, type: str = "linear", bp: object = 0
) -> None:
    """Taking off a fit is an orthogonal projection, and so its own transpose."""
    is_linear = type in ("linear", "l")
    cuts = sorted({0, *as_list(bp)}) if is_linear else [0]
    if cuts[0] < 0:
        return
    g, pieces = xp.moveaxis(back.g, axis, -1), []
    for start, end in itertools.pairwise([*cuts, None]):
        piece = g[..., start:end]
        count = piece.shape[-1]
        piece = piece - piece.sum(-1, keepdims=True) / count
        if is_linear:
            ramp = xp.arange(count) - (count - 1) / 2
            # The ramp of one sample is 0, and that of two has the squared length 0.5.
            piece = piece - (piece @ ramp)[..., None] * ramp / xp.maximum(ramp @ ramp, 0.5)
        pieces.append(piece)
    back.add(data, xp.moveaxis(xp.concatenate(pieces, -1), -1, axis))


RECORDS = (
    HostFunction(
        "scipy.signal.savgol_filter",
        result=_savgol,
        model_of=lambda x, *args, **options: x.copy(),
        vjp=_savgol_vjp,
    ),
    HostFunction(
        "scipy.signal.detrend",
        result=_detrend,
        model_of=lambda data, *args, **options: data.copy(),
        is_holomorphic=True,
        vjp=_detrend_vjp,
    ),
)

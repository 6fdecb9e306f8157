"""NumPy's convolution, interpolation and unwrapping."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims
from anyshape._ops.lowering.views import narrowed, reshaped
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes, not_empty, require_points
from anyshape._ops.rules.names import along_axis, names_of_first, raveled
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.convolution import convolve, correlate
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import int_apply
from anyshape._tracer.vocabulary import Rules


def _neither_empty(a: Operand, v: Operand, mode: object = None) -> None:
    not_empty(a)
    not_empty(v)


def _convolve_vjp(back: Pullback, a: TracedArray, v: TracedArray, mode: str | None = None) -> None:
    is_flipped = back.function is np.correlate
    signal, kernel = xp.ravel(a), xp.ravel(v)[::-1].conj() if is_flipped else xp.ravel(v)
    shorter = int_apply("min", signal.size, kernel.size)
    # NumPy swaps a longer kernel with the signal, and so rounds the other way.
    middle = (shorter - (not (is_flipped and mode == "same" and v.size > a.size))) // 2
    starts = {"full": 0, "same": middle, "valid": shorter - 1, None: (shorter - 1) * is_flipped}
    full = xp.zeros(signal.size + kernel.size - 1, back.g.dtype)
    narrowed(full, 0, starts[mode], back.g.size)[...] = back.g
    if back.wants(a):
        back.add(a, reshaped(xp.correlate(full, kernel.conj()), a.shape))
    if back.wants(v):
        term = xp.correlate(full, signal.conj())
        back.add(v, reshaped(term[::-1].conj() if is_flipped else term, v.shape))


_CONVOLUTION = Rules(
    demands=_neither_empty,
    vjp=_convolve_vjp,
    is_holomorphic=True,
    names=lambda call: raveled(call.names()),
)


def _interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand = None,
    right: Operand = None,
    period: Operand = None,
) -> Shape:
    return dims(x)


def _has_knots(x: Operand, xp: Operand, fp: Operand, *args: object, **kwargs: object) -> None:
    require_points(xp, fp)


def _interpolated(
    x: Operand, knots: TracedArray, values: TracedArray, left: Operand, right: Operand
) -> object:
    high = xp.minimum(xp.maximum(xp.searchsorted(knots, x, "right"), 1), knots.size - 1)
    low = xp.maximum(high - 1, 0)
    width = knots[high] - knots[low]
    share = xp.where(width == 0, 1, (x - knots[low]) / width)
    inside = values[low] + share * (values[high] - values[low])
    inside = xp.where(x > knots[-1], values[-1] if right is None else right, inside)
    return xp.where(x < knots[0], values[0] if left is None else left, inside)


def _interp_vjp(
    back: Pullback,
    x: Operand,
    knots: Operand,
    values: Operand,
    left: Operand = None,
    right: Operand = None,
) -> None:
    back.discards()
    back.through(_interpolated, x, knots, values, left, right)


def _unwrap(
    p: Operand, discont: Operand = None, axis: Axis = -1, *, period: Operand = None
) -> Shape:
    return dims(p)


def _unwrap_vjp(back: Pullback, p: Operand, *args: object, **kwargs: object) -> None:
    back.add(p, back.g)


RECORDS = (
    Function(np.convolve, lower=convolve, **_CONVOLUTION),
    Function(np.correlate, lower=correlate, **_CONVOLUTION),
    HostFunction(
        np.interp,
        result=_interp,
        demands=_has_knots,
        vjp=_interp_vjp,
        is_holomorphic=True,
        names=names_of_first,
    ),
    HostFunction(np.unwrap, result=_unwrap, demands=any_sizes, vjp=_unwrap_vjp, names=along_axis),
)

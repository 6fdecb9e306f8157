"""Convolution and interpolation, and the filters of `scipy.signal` and `scipy.ndimage`."""

from __future__ import annotations

import itertools

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, require_plain
from anyshape._ops.lowering.views import narrowed, reshaped
from anyshape._ops.records import Function, HostFunction, in_scipy
from anyshape._ops.rules.demands import any_sizes, not_empty, require, require_points, sizes_of
from anyshape._ops.rules.names import along_axis, names_of_first, raveled
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.convolution import convolve, correlate
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number, Size
from anyshape._tracer.values.symbolic import int_apply
from anyshape._tracer.vocabulary import Rules


def _neither_empty(a: Operand, v: Operand, mode: object = None) -> None:
    not_empty(a)
    not_empty(v)


def _convolve_vjp(back: Pullback, a: TracedArray, v: TracedArray, mode: str | None = None) -> None:
    is_flipped = back.function is np.correlate
    signal, kernel = xp.ravel(a), xp.ravel(v)[:: -1 if is_flipped else 1]
    shorter = int_apply("min", signal.size, kernel.size)
    # NumPy swaps a longer kernel with the signal, and so rounds the other way.
    middle = (shorter - (not (is_flipped and mode == "same" and v.size > a.size))) // 2
    starts = {"full": 0, "same": middle, "valid": shorter - 1, None: (shorter - 1) * is_flipped}
    full = xp.zeros(signal.size + kernel.size - 1, back.g.dtype)
    narrowed(full, 0, starts[mode], back.g.size)[...] = back.g
    if back.wants(a):
        back.add(a, reshaped(xp.correlate(full, kernel), a.shape))
    if back.wants(v):
        back.add(v, reshaped(xp.correlate(full, signal)[:: -1 if is_flipped else 1], v.shape))


_CONVOLUTION = Rules(
    demands=_neither_empty, vjp=_convolve_vjp, names=lambda call: raveled(call.names())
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


def _signals(in1: Operand, in2: Operand, mode: str = "full") -> Shape:
    require_plain(in1, in2)
    pairs = zip(dims(in1), dims(in2), strict=True)
    if mode == "valid":
        return tuple(int_apply("max", m - n, n - m) + 1 for m, n in pairs)
    return tuple(m + n - 1 if mode == "full" else m for m, n in pairs)


def _signals_2d(
    in1: Operand, in2: Operand, mode: str = "full", boundary: str = "fill", fillvalue: Number = 0
) -> Shape:
    return _signals(in1, in2, mode)


def _overlap(in1: Operand, in2: Operand, mode: str = "full") -> None:
    _neither_empty(in1, in2)
    gaps = [m - n for m, n in zip(sizes_of(in1), sizes_of(in2), strict=True)]
    if mode == "valid":
        for first, second in itertools.permutations(gaps, 2):
            if first > 0:
                require(second, "ge", 0, "neither input is the larger along every axis")


def _lfilter(b: Operand, a: Operand, x: Operand, axis: Axis = -1) -> Shape:
    require_plain(b, x)
    return dims(x)


# The filters of `scipy.ndimage` all keep the sizes, and differ only in their parameters.


def _image(input: Operand, *, mode: str = "reflect", cval: Number = 0.0) -> Shape:
    if not dims(input):
        abandon("a filter of SciPy is given a single number")
    return dims(input)


def _edges(input: Operand, axis: Axis = -1, *, mode: str = "reflect", cval: Number = 0.0) -> Shape:
    return _image(input)


def _box(input: Operand, size: ArrayLike, *, mode: str = "reflect", cval: Number = 0.0) -> Shape:
    return _image(input)


def _box_1d(
    input: Operand, size: Size, axis: Axis = -1, *, mode: str = "reflect", cval: Number = 0.0
) -> Shape:
    return _image(input)


def _gaussian(
    input: Operand, sigma: ArrayLike, order: int = 0, *, mode: str = "reflect", cval: Number = 0.0
) -> Shape:
    return _image(input)


def _gaussian_1d(
    input: Operand,
    sigma: Number,
    axis: Axis = -1,
    order: int = 0,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
) -> Shape:
    return _image(input)


def _weighted(
    input: Operand, weights: Operand, *, mode: str = "reflect", cval: Number = 0.0
) -> Shape:
    return _image(input)


def _weighted_1d(
    input: Operand,
    weights: Operand,
    axis: Axis = -1,
    *,
    mode: str = "reflect",
    cval: Number = 0.0,
) -> Shape:
    return _image(input)


def _has_weights(input: Operand, weights: Operand, **options: object) -> object:
    not_empty(weights)
    return None if len(sizes_of(input)) == len(sizes_of(weights)) else NotImplemented


RECORDS = (
    Function(np.convolve, lower=convolve, **_CONVOLUTION),
    Function(np.correlate, lower=correlate, **_CONVOLUTION),
    HostFunction(
        np.interp, result=_interp, demands=_has_knots, vjp=_interp_vjp, names=names_of_first
    ),
    HostFunction(np.unwrap, result=_unwrap, demands=any_sizes, vjp=_unwrap_vjp, names=along_axis),
    HostFunction(*in_scipy("signal", "convolve correlate"), result=_signals, demands=_overlap),
    HostFunction("scipy.signal.fftconvolve", result=_signals),
    HostFunction(*in_scipy("signal", "convolve2d correlate2d"), result=_signals_2d),
    HostFunction("scipy.signal.lfilter", result=_lfilter),
    HostFunction("scipy.ndimage.laplace", result=_image),
    HostFunction(*in_scipy("ndimage", "sobel prewitt"), result=_edges),
    HostFunction(
        *in_scipy("ndimage", "uniform_filter median_filter maximum_filter minimum_filter"),
        result=_box,
    ),
    HostFunction(
        *in_scipy("ndimage", "uniform_filter1d maximum_filter1d minimum_filter1d"), result=_box_1d
    ),
    HostFunction("scipy.ndimage.gaussian_filter", result=_gaussian),
    HostFunction("scipy.ndimage.gaussian_filter1d", result=_gaussian_1d),
    HostFunction(
        *in_scipy("ndimage", "convolve correlate"), result=_weighted, demands=_has_weights
    ),
    HostFunction(*in_scipy("ndimage", "convolve1d correlate1d"), result=_weighted_1d),
)

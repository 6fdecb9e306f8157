"""The functions of `scipy.special` that are not ufuncs, and the normal distribution.

Nearly all are written in primitives, so that they fuse and need no derivative of their own.
"""

from __future__ import annotations

import sys
from functools import partial
from types import FunctionType

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import squeeze
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import SCIPY_UFUNCS, call
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Shape
from anyshape._ops.lowering.host import broadcast_on_host
from anyshape._ops.lowering.host_functions import Operand, dims, on_host, refuse_empty
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_type, axes_of
from anyshape._ops.lowering.views import copied
from anyshape._ops.records import Function, Instances, in_scipy
from anyshape._ops.rules.vjp import Pullback, with_vjp
from anyshape._ops.statistics.reductions import largest, total
from anyshape._tracer.sandbox.objects import ObjectProxy, source_of, state
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.proxy import TracedFunction


def _floats(x: ArrayLike) -> TracedArray:
    array = as_array(x)
    if array.dtype.char not in "fd" or not array.ndim:
        abandon("a function of SciPy is given other than an array of `float32` or `float64`")
    return array


def _softmax(x: ArrayLike, axis: Axes = None) -> TracedArray:
    array = _floats(x)
    powers = call(np.exp, array - largest(array, axis, keepdims=True))
    return powers / total(powers, axis, keepdims=True)


def _log_softmax(x: ArrayLike, axis: Axes = None) -> TracedArray:
    array = _floats(x)
    top = largest(array, axis, keepdims=True)
    shifted = array - where(call(np.isfinite, top), top, 0)
    powers = call(np.exp, shifted)
    with ErrorState(divide="ignore"):
        scale = call(np.log, total(powers, axis, keepdims=True))
    return call(np.subtract, shifted, scale)


def _logsumexp(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> TracedArray:
    array = _floats(a)
    refuse_empty(array)
    top = largest(array, axis, keepdims=True)
    with ErrorState(divide="ignore", invalid="ignore"):
        # The largest terms are kept apart, so that the rest are not rounded away against them.
        is_top = call(np.equal, array, top)
        ties = total(as_type(is_top, array.dtype), axis, keepdims=True)
        rest = total(call(np.exp, where(is_top, -np.inf, array - top)), axis, keepdims=True)
        rest = with_vjp(rest, _rest_vjp, array, top, axis)
        result = call(np.log1p, rest / ties) + call(np.log, ties) + top
    return result if keepdims else squeeze(result, axes_of(axis, array.ndim))[()]


def _rest_vjp(back: Pullback, array: TracedArray, top: TracedArray, axis: Axes) -> None:
    """Adds a term that is 0, but gives the ties their curvature in a second derivative."""

    def of_ties(array: TracedArray, top: TracedArray) -> TracedArray:
        gaps = where((array == top) & call(np.isfinite, top), call(np.expm1, array - top), 0)
        return total(gaps, axis, keepdims=True)

    if back.is_differentiated:
        back.through(of_ties, array, top)
    back.by_nodes()


def _require_normal(distribution: object) -> None:
    """Guards that `distribution` is `norm`, since all distributions share their methods."""
    normal = sys.modules["scipy.stats"].norm
    if type(distribution) is not ObjectProxy or source_of(distribution).value is not normal:
        abandon("of SciPy's distributions only `norm` is supported")
    guards, source = state(distribution)
    guards.check("is", source, normal)


def _standardised(
    distribution: object, x: ArrayLike, loc: ArrayLike, scale: ArrayLike
) -> tuple[TracedArray, TracedArray]:
    """`(x - loc) / scale` and `scale`, which are NaN where the scale is not positive."""
    _require_normal(distribution)
    x, loc, scale = map(as_array, (x, loc, scale))
    if any(array.dtype.kind == "c" for array in (x, loc, scale)):
        abandon("the normal distribution is given a complex number")
    scores = where(scale > 0, as_type((x - loc) / scale, FLOAT64), np.nan)
    return copied(scores), where(scale > 0, scale, 1)


def _tail(
    name: str, /, self: object, x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1
) -> TracedArray:
    """`cdf`, `sf`, or the logarithm of either."""
    scores, ufuncs = _standardised(self, x, loc, scale)[0], sys.modules[SCIPY_UFUNCS]
    scores = -scores if name.endswith("sf") else scores
    if not name.startswith("log"):
        return call(ufuncs.ndtr, scores)
    # At infinity the ufunc gives -0.0, and the distribution 0.0.
    return call(np.add, call(ufuncs.log_ndtr, scores), where(call(np.isinf, scores), 0.0, -0.0))


def _pdf(self: object, x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> TracedArray:
    scores, scale = _standardised(self, x, loc, scale)
    density = call(np.exp, -call(np.square, scores) / 2.0) / np.sqrt(2 * np.pi) / scale
    return copied(density) if density.ndim else density


def _logpdf(self: object, x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> TracedArray:
    scores, scale = _standardised(self, x, loc, scale)
    density = -call(np.square, scores) / 2.0 - np.log(np.sqrt(2 * np.pi)) - call(np.log, scale)
    return copied(density) if density.ndim else density


def _quantiles(q: Operand, loc: Operand, scale: Operand) -> Shape:
    return tuple(broadcast_on_host(dims(q), dims(loc), dims(scale)))


def _ppf(self: object, q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> object:
    _require_normal(self)
    return on_host(sys.modules["scipy.stats"].norm.ppf, _quantiles)(q, loc, scale)


def _unwrapped(real: FunctionType) -> TracedFunction | None:
    """Under `SCIPY_ARRAY_API=1` a ufunc has a wrapper, which passes NumPy's arrays straight on."""
    if real.__globals__.get("__name__") == "scipy.special._support_alternative_backends":
        ufunc = getattr(real, "__wrapped__", None)
        if type(ufunc) is np.ufunc and (proxy := proxy_of(ufunc)) is not None:
            return TracedFunction(FunctionType, ufunc.__name__, proxy, real)
    return None


RECORDS = (
    Function("scipy.special.softmax", lower=_softmax),
    Function("scipy.special.log_softmax", lower=_log_softmax),
    Function("scipy.special.logsumexp", lower=_logsumexp),
    Function(
        *in_scipy("stats.norm", "cdf logcdf sf logsf"),
        lower_for=lambda real: partial(_tail, real.__name__),
    ),
    Function("scipy.stats.norm.pdf", lower=_pdf),
    Function("scipy.stats.norm.logpdf", lower=_logpdf),
    Function("scipy.stats.norm.ppf", lower=_ppf),
    Instances(FunctionType, proxy=_unwrapped),
)

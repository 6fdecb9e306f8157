"""Softmax and its relatives, and the normal distribution."""

from __future__ import annotations

import sys
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import squeeze
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import SCIPY_UFUNCS, call
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import broadcast_on_host
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.host_shapes import refuse_empty
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_type, axes_of
from anyshape._ops.lowering.views import copied
from anyshape._ops.scipy.table import fused
from anyshape._ops.statistics.reductions import largest, total
from anyshape._tracer.sandbox.objects import ObjectProxy, source_of, state
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray


def _floats(x: Any) -> TracedArray:
    array = as_array(x)
    if array.dtype.char not in "fd" or not array.ndim:
        abandon("a function of SciPy is given other than an array of `float32` or `float64`")
    return array


@fused("special")
def softmax(x: Any, axis: Any = None) -> TracedArray:
    array = _floats(x)
    powers = call(np.exp, array - largest(array, axis, keepdims=True))
    return powers / total(powers, axis, keepdims=True)


@fused("special")
def log_softmax(x: Any, axis: Any = None) -> TracedArray:
    array = _floats(x)
    top = largest(array, axis, keepdims=True)
    shifted = array - where(call(np.isfinite, top), top, 0)
    powers = call(np.exp, shifted)
    with ErrorState(divide="ignore"):
        scale = call(np.log, total(powers, axis, keepdims=True))
    return call(np.subtract, shifted, scale)


@fused("special")
def logsumexp(a: Any, axis: Any = None, *, keepdims: Any = False) -> TracedArray:
    array = _floats(a)
    refuse_empty(array)
    top = largest(array, axis, keepdims=True)
    with ErrorState(divide="ignore", invalid="ignore"):
        # The largest terms are kept apart, so that the rest are not rounded away against them.
        is_top = call(np.equal, array, top)
        ties = total(as_type(is_top, array.dtype), axis, keepdims=True)
        rest = total(call(np.exp, where(is_top, -np.inf, array - top)), axis, keepdims=True)
        if current().on_host_call:
            # This is 0, but gives the ties their curvature in a second derivative.
            gaps = where(is_top & call(np.isfinite, top), call(np.expm1, array - top), 0)
            rest = rest + total(gaps, axis, keepdims=True)
        result = call(np.log1p, rest / ties) + call(np.log, ties) + top
    return result if keepdims else squeeze(result, axes_of(axis, array.ndim))[()]


def _normal(distribution: Any) -> Any:
    """The real `norm`, to which later calls are held. The distributions share their methods."""
    normal = sys.modules["scipy.stats"].norm
    if type(distribution) is not ObjectProxy or source_of(distribution).value is not normal:
        abandon("of SciPy's distributions only `norm` is supported")
    guards, source = state(distribution)
    guards.check("is", source, normal)
    return normal


def _standardised(distribution: Any, x: Any, loc: Any, scale: Any) -> tuple[TracedArray, Any]:
    """`(x - loc) / scale` and `scale`, which are NaN where the scale is not positive."""
    _normal(distribution)
    x, loc, scale = map(as_array, (x, loc, scale))
    if any(array.dtype.kind == "c" for array in (x, loc, scale)):
        abandon("the normal distribution is given a complex number")
    scores = where(scale > 0, as_type((x - loc) / scale, FLOAT64), np.nan)
    return copied(scores), where(scale > 0, scale, 1)


@fused("stats", "norm")
def cdf(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> TracedArray:
    return call(sys.modules[SCIPY_UFUNCS].ndtr, _standardised(self, x, loc, scale)[0])


@fused("stats", "norm")
def logcdf(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> TracedArray:
    return _log_ndtr(_standardised(self, x, loc, scale)[0])


@fused("stats", "norm")
def sf(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> TracedArray:
    return call(sys.modules[SCIPY_UFUNCS].ndtr, -_standardised(self, x, loc, scale)[0])


@fused("stats", "norm")
def logsf(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> TracedArray:
    return _log_ndtr(-_standardised(self, x, loc, scale)[0])


def _log_ndtr(scores: TracedArray) -> TracedArray:
    """At infinity the ufunc gives -0.0, and the distribution 0.0."""
    logarithm = call(sys.modules[SCIPY_UFUNCS].log_ndtr, scores)
    return call(np.add, logarithm, where(call(np.isinf, scores), 0.0, -0.0))


@fused("stats", "norm")
def pdf(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> TracedArray:
    scores, scale = _standardised(self, x, loc, scale)
    density = call(np.exp, -call(np.square, scores) / 2.0) / np.sqrt(2 * np.pi) / scale
    return copied(density) if density.ndim else density


@fused("stats", "norm")
def logpdf(self: Any, x: Any, loc: Any = 0, scale: Any = 1) -> TracedArray:
    scores, scale = _standardised(self, x, loc, scale)
    density = -call(np.square, scores) / 2.0 - np.log(np.sqrt(2 * np.pi)) - call(np.log, scale)
    return copied(density) if density.ndim else density


def _quantiles(q: Operand, loc: Operand, scale: Operand) -> Shape:
    return tuple(broadcast_on_host(dims(q), dims(loc), dims(scale)))


@fused("stats", "norm")
def ppf(self: Any, q: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return on_host(_normal(self).ppf, _quantiles)(q, loc, scale)


RECORDS = ()

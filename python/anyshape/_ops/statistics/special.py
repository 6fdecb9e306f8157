"""The functions of `scipy.special` that are not ufuncs, and that fuse."""

from __future__ import annotations

from types import FunctionType

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import squeeze
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import ArrayLike, Axes
from anyshape._ops.lowering.host_functions import refuse_empty
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_type, axes_of
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.scipy_tools import held
from anyshape._ops.rules.vjp import Pullback, differentiated_as, with_vjp, xp
from anyshape._ops.statistics.reductions import largest, total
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


def _plain_logsumexp(array: TracedArray, axis: Axes) -> TracedArray:
    top = held(largest(array, axis, keepdims=True))
    # The largest terms are kept apart, so that the rest are not rounded away against them.
    is_top = call(np.equal, array, top)
    ties = total(as_type(is_top, array.dtype), axis, keepdims=True)
    rest = total(call(np.exp, where(is_top, -np.inf, array - top)), axis, keepdims=True)
    excess = call(np.log1p, rest / ties) + call(np.log, ties)
    return with_vjp(excess, _excess_vjp, array, top, axis) + top


def _excess_vjp(back: Pullback, array: TracedArray, top: TracedArray, axis: Axes) -> None:
    """The slopes are the softmax. Terms that tie at an infinity share it evenly."""
    gaps = where((array == top) & call(np.isinf, top), 0, array - top)
    shares = call(np.exp, gaps - back.y)
    back.ignores(top)
    back.through(lambda array: total(array * shares, axis, keepdims=True), array)


def _weighted_logsumexp(
    a: TracedArray, b: TracedArray, axis: Axes, *, is_signed: bool
) -> tuple[TracedArray, TracedArray]:
    """The log of the magnitude of `sum(b * exp(a))`, and the sign of that sum."""

    def summed(terms: TracedArray) -> TracedArray:
        return total(terms, axis, keepdims=True)

    counted = where(b == 0, -np.inf, a)
    top = held(largest(counted, axis, keepdims=True))
    is_top = counted == top
    ties = summed(where(is_top, b, 0))
    rest = summed(b * call(np.exp, where(is_top, -np.inf, counted - top)))
    ratio = where(rest == 0, rest, rest / ties)
    sign = call(np.sign, ratio + 1) * call(np.sign, ties)
    log = call(np.log1p, where(ratio < -1, -ratio - 2, ratio)) + call(np.log, abs(ties)) + top
    log = log if is_signed else where(sign < 0, np.nan, log)
    # Where that fails, as when the largest terms cancel, SciPy sums the terms as they are.
    direct, is_finite = summed(b * call(np.exp, a)), call(np.isfinite, log)
    log = where(is_finite, log, call(np.log, abs(direct) if is_signed else direct))

    def smooth(a: TracedArray, b: TracedArray, top: TracedArray) -> TracedArray:
        gaps = a - where(call(np.isfinite, top), top, 0)
        is_lost = (b == 0) & ~call(np.isfinite, call(np.exp, gaps))
        return call(np.log, abs(summed(b * call(np.exp, where(is_lost, -np.inf, gaps)))))

    sign = held(where(is_finite, sign, call(np.sign, direct)))
    return differentiated_as(log, smooth, a, b, top), sign


def _logsumexp(
    a: ArrayLike,
    axis: Axes = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> TracedArray | tuple[TracedArray, ...]:
    with ErrorState(divide="ignore", invalid="ignore"):
        if b is None and not return_sign:
            refuse_empty(array := _floats(a))
            results: tuple[TracedArray, ...] = (_plain_logsumexp(array, axis),)
        else:
            array, weights = _terms(a, _floats(a).dtype.type(1) if b is None else b)
            with ErrorState(over="ignore"):
                results = _weighted_logsumexp(array, weights, axis, is_signed=bool(return_sign))
    if not keepdims:
        results = tuple(squeeze(x, axes_of(axis, array.ndim))[()] for x in results)
    return results if return_sign else results[0]


def _terms(a: ArrayLike, b: ArrayLike) -> tuple[TracedArray, TracedArray]:
    """The exponents and the weights, with one dtype and one shape."""
    exponents, weights = _floats(a), as_array(b)
    # How SciPy promotes other pairs depends on its version.
    is_widened = exponents.dtype == FLOAT64 and weights.dtype.kind != "c"
    if not (is_widened or weights.dtype == exponents.dtype):
        abandon("the weights of `logsumexp` have another dtype than its terms")
    exponents, weights = xp.broadcast_arrays(exponents, as_type(weights, exponents.dtype))
    refuse_empty(exponents)
    return exponents, weights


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
    Function("scipy.special.softplus", lower=lambda x: call(np.logaddexp, 0, x)),
    Instances(FunctionType, proxy=_unwrapped),
)

"""The `out` argument."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import as_type, can_broadcast, converted, require_shape
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.proxy import describe
from anyshape._tracer.values.symbolic import can_guard, prefer


def write_out(result: TracedArray, out: Any) -> TracedArray:
    """`result`, or `out` once it holds that. The caller has checked that NumPy allows the cast."""
    if out is None:
        return result
    if type(out) is not TracedArray or out.is_scalar:
        abandon(f"`out` is {describe(out)}")
    if result.ndim > out.ndim:
        raise ValueError("`out` has fewer dimensions than the result")
    if can_broadcast([result.shape, out.shape]):
        out.assign(converted(result, out.dtype))
    else:
        out[...] = as_type(result, out.dtype)
    return out


def write_out_exactly(result: TracedArray, out: Any) -> TracedArray:
    """As `write_out`, for a function that neither broadcasts to `out` nor casts to its dtype."""
    if type(out) is TracedArray:
        if out.dtype != result.dtype or out.ndim != result.ndim:
            abandon("`out` is not of the result's dtype and rank")
        require_shape(out, result.shape, ValueError("`out` has another shape than the result"))
    return write_out(result, out)


def can_hold(out: Any, dtype: DType, shape: Sequence[Size]) -> bool:
    """Whether `out` is absent, or is an array of just this type. Later calls are held to that."""
    return out is None or (
        type(out) is TracedArray
        and not out.is_scalar
        and (out.dtype, out.ndim) == (dtype, len(shape))
        and all(
            can_guard(own) and can_guard(size) and prefer(own, "eq", size)
            for own, size in zip(out.shape, shape, strict=True)
        )
    )

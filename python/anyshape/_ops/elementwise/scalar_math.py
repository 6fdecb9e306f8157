"""The operators for which NumPy's scalars have code of their own, with other bits or warnings."""

from __future__ import annotations

import operator
from collections.abc import Callable

from anyshape._base.originals import np
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.functions import imag, real
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import FLOAT64, as_operand, as_type, converted, value_as
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_weak


def _scalars(dtype: DType, *values: object) -> list[TracedArray]:
    return [TracedArray(value_as(x, dtype), dtype, is_scalar=True) for x in values]


def _on_host(
    function: Callable[..., object], a: object, b: object, *dtypes: DType
) -> list[TracedArray]:
    given = [x if is_weak(x) else as_operand(x) for x in (a, b)]
    return host_call(function, given, {}, [Result(dtype, (), True) for dtype in dtypes])


def complex_product(a: object, b: object, dtype: DType) -> TracedArray:
    """`a * b`. Each product is rounded, where the ufunc may fuse it with the sum."""
    if not current().rolls:
        return _on_host(operator.mul, a, b, dtype)[0]
    (p, q), (r, s) = ((real(z), imag(z)) for z in _scalars(dtype, a, b))
    regions = current().flow.regions
    # NumPy warns once for all six operations, so a result that is not finite is left to it.
    with ErrorState(over="ignore", invalid="ignore"):
        pr, qs, ps, qr = (
            call(np.multiply, *pair, scalar_op="multiply")
            for pair in [(p, r), (q, s), (p, s), (q, r)]
        )
        parts = pr - qs, ps + qr
    regions.guard((call(np.isfinite, parts[0]) & call(np.isfinite, parts[1])).node)
    with ErrorState(all="ignore"):
        wide = regions.complex(*(converted(part, FLOAT64) for part in parts))
        return as_type(TracedArray(wide, np.dtype(complex), is_scalar=True), dtype)


def complex_comparison(ufunc: np.ufunc, a: object, b: object, dtype: DType) -> TracedArray:
    """By the first parts that differ. The ufunc would also look for a NaN in the others."""
    (p, q), (r, s) = ((real(z), imag(z)) for z in _scalars(dtype, a, b))
    return as_operand(where(p == r, call(ufunc, q, s), call(ufunc, p, r))[()])


def half_division(name: str, a: object, b: object, dtype: DType) -> TracedArray:
    """`a // b` or `a % b` for `float16`. Either gives the warnings of both, unlike the ufuncs."""
    x, y = _scalars(dtype, a, b)
    if current().rolls:
        return quotient_and_remainder(x, y, dtype, "scalar divmod")[name == "mod"]
    return _on_host(getattr(operator, name), x, y, dtype)[0]


def quotient_and_remainder(
    a: object, b: object, dtype: DType, step: str
) -> tuple[TracedArray, ...]:
    """`divmod(a, b)`. In a trace with side exits, one that would warn is left to Python."""
    if not current().rolls:
        return tuple(_on_host(divmod, a, b, dtype, dtype))
    x, y = _scalars(dtype, a, b)
    with ErrorState(divide="ignore", over="ignore", invalid="ignore"):
        quotient = call(np.floor_divide, x, y, step=step)
    is_quiet = call(np.isfinite, quotient) if dtype.kind == "f" else y != 0
    if dtype.kind == "i":
        is_quiet &= (x != np.iinfo(dtype).min) | (y != -1)
    current().flow.regions.guard(is_quiet.node)
    with ErrorState(all="ignore"):
        return quotient, call(np.remainder, x, y)

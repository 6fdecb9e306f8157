"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from anyshape._numpy.operands import as_operand, converted, deliver, dtype_of
from anyshape._numpy.ufuncs import call
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, build
from anyshape._trace.numbers import expect
from anyshape._trace.vocabulary import implements

_WHOLE = (None, None, None)


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /, out: Any = None) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul needs at least one dimension on each side")
    wanted = out.dtype if type(out) is TracedArray else None
    dtype = dtype_of(np.matmul.resolve_dtypes((a.dtype, b.dtype, wanted))[-1])
    builder, left, right = build(), converted(a, dtype), converted(b, dtype)
    # A vector is a matrix of one row on the left, and of one column on the right.
    left = builder.index(left, [None]) if a.ndim == 1 else left
    right = builder.index(right, [_WHOLE, None]) if b.ndim == 1 else right
    product = builder.matmul(left, right)
    if 1 in (a.ndim, b.ndim):
        stack = [_WHOLE] * (len(builder.dims(product)) - 2)
        key = [*stack, *(0 if side.ndim == 1 else _WHOLE for side in (a, b))]
        whole = TracedArray(product, dtype)
        result = whole[0, 0] if a.ndim == b.ndim else whole.viewed(builder.index(product, key))
    else:
        result = TracedArray(product, dtype)
    if type(out) is TracedArray:
        if out.ndim != result.ndim:
            abandon("the `out` of `matmul` has another rank than the result")
        if not all(
            expect(size, "eq", wanted) for size, wanted in zip(out.shape, result.shape, strict=True)
        ):
            raise ValueError("`out` has another shape than the product")
    return deliver(result, out)


@implements(np.dot, method="dot")
def dot(a: Any, b: Any) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if not (a.ndim and b.ndim):
        return call(np.multiply, a, b)
    if a.ndim > 2 or b.ndim > 2:
        abandon("`dot` of more than two dimensions is not supported", "use `@`")
    return matmul(a, b)

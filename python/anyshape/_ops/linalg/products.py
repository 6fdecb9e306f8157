"""Products of vectors, matrices and tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import moveaxis, size_of, swapaxes, transpose
from anyshape._ops.arrays.sliding import terms_of_windows
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.operands import (
    WHOLE,
    as_array,
    as_operand,
    axes_of,
    converted,
    dtype_of,
    is_sequence,
)
from anyshape._ops.lowering.out import write_out, write_out_exactly
from anyshape._ops.lowering.releases import DOT_FLAGS
from anyshape._ops.lowering.sweeps import passes_of
from anyshape._ops.lowering.views import allocated, copied, reshaped
from anyshape._ops.statistics.reductions import total
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import expect


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /, out: Any = None) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul needs at least one dimension on each side")
    wanted = out.dtype if type(out) is TracedArray else None
    dtype = dtype_of(np.matmul.resolve_dtypes((a.dtype, b.dtype, wanted))[-1])
    is_filter = b.ndim == 1 and dtype.char in "fd" and out is None
    if is_filter and (terms := terms_of_windows(a, [a.ndim - 1])):
        if not expect(b.shape[0], "eq", len(terms)):
            raise ValueError("the axes to contract have different sizes")
        result: Any = 0
        for place, term in enumerate(terms):
            result = call(np.add, result, call(np.multiply, term, b[place]))
        return result  # type: ignore[no-any-return]
    builder, left, right = build(), converted(a, dtype), converted(b, dtype)
    # A vector is a matrix of one row on the left, and of one column on the right.
    left = builder.index(left, [None]) if a.ndim == 1 else left
    right = builder.index(right, [WHOLE, None]) if b.ndim == 1 else right
    current().costs.note_fused(is_scalar=False)
    product = builder.matmul(left, right)
    if 1 in (a.ndim, b.ndim):
        stack = [WHOLE] * (len(builder.dims(product)) - 2)
        key = [*stack, *(0 if side.ndim == 1 else WHOLE for side in (a, b))]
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
    return write_out(result, out)


def _is_no_matmul(a: TracedArray, b: TracedArray, inner: Sequence[int]) -> bool:
    """Whether it is an outer product, or a vector's with a tensor that a reshape might copy."""
    return not inner or (len(inner) == min(a.ndim, b.ndim) == 1 and max(a.ndim, b.ndim) > 2)


def _contracted(
    a: TracedArray, b: TracedArray, inner_a: Sequence[int], inner_b: Sequence[int]
) -> TracedArray:
    """The sum of products over these pairs of axes, as one product of matrices if it is one."""
    sizes = [[x.shape[axis] for axis in inner] for x, inner in ((a, inner_a), (b, inner_b))]
    if len(inner_a) != len(inner_b) or not all(
        expect(m, "eq", n) for m, n in zip(*sizes, strict=True)
    ):
        raise ValueError("the axes to contract have different sizes")
    outer_a = [axis for axis in range(a.ndim) if axis not in inner_a]
    outer_b = [axis for axis in range(b.ndim) if axis not in inner_b]
    rows, columns = [a.shape[axis] for axis in outer_a], [b.shape[axis] for axis in outer_b]
    dtype = np.result_type(a.dtype, b.dtype)
    if dtype.char in "fd" and a.ndim and b.ndim and _is_no_matmul(a, b, inner_a):
        left = transpose(a, [*outer_a, *inner_a])[
            (*[slice(None)] * len(rows), *[None] * len(columns))
        ]
        with ErrorState(all=DOT_FLAGS):
            terms = call(np.multiply, left, transpose(b, [*outer_b, *inner_b]))
            # BLAS adds even a lone product to a zero, which changes -0.0.
            return copied(total(terms, -1) if inner_a else call(np.add, terms, 0))
    depth = math.prod(sizes[0])
    left = reshaped(transpose(a, [*outer_a, *inner_a]), [math.prod(rows), depth])
    right = reshaped(transpose(b, [*inner_b, *outer_b]), [depth, math.prod(columns)])
    with ErrorState(all=DOT_FLAGS):
        return reshaped(matmul(left, right), [*rows, *columns])


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if type(out) is TracedArray and not out.ask("C").guard():
        abandon("the `out` of `dot` is not row-major")
    if not (a.ndim and b.ndim):
        return write_out_exactly(_on_scalar(np.dot, a, b), out)
    if a.ndim > 2 or b.ndim > 2:
        return write_out_exactly(_contracted(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)]), out)
    with ErrorState(all=DOT_FLAGS):
        return write_out_exactly(matmul(a, b), out)


def _on_scalar(real: Callable[..., Any], a: TracedArray, b: TracedArray) -> TracedArray:
    """A product with a scalar. NumPy leaves that to BLAS, for which 0 times NaN is 0."""
    shape = (*a.shape, *b.shape)
    return host_call(
        real, [a, b], {}, [Result(np.result_type(a.dtype, b.dtype), shape, not shape)]
    )[0]


@implements(np.inner)
def inner(a: Any, b: Any, /) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if not (a.ndim and b.ndim):
        return _on_scalar(np.inner, a, b)
    return dot(a, b if b.ndim == 1 else swapaxes(b, -1, -2))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> TracedArray:
    a, b = as_array(a), as_array(b)
    if not expect(size_of(a), "eq", size_of(b)):
        raise ValueError("the axes to contract have different sizes")
    if a.dtype.kind == "c":
        # BLAS conjugates as it reads.
        return host_call(np.vdot, [a, b], {}, [Result(np.result_type(a.dtype, b.dtype), (), True)])[
            0
        ]
    with ErrorState(all="ignore"):
        return matmul(*(reshaped(x, [size_of(x)]) for x in (a, b)))


def suits_blas(*arrays: TracedArray) -> bool:
    """Whether they are floats of one dtype that are in memory already, with nothing to fuse."""
    is_usual = {array.dtype.char for array in arrays} in ({"f"}, {"d"})
    return is_usual and not (passes_of(*arrays) or current().order)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> TracedArray:
    left, right = (moveaxis(x, axis, -1) for x in (x1, x2))
    if not expect(left.shape[-1], "eq", right.shape[-1]):
        raise ValueError("the axes to contract have different sizes")
    if (dtype := np.result_type(left.dtype, right.dtype)).char == "e":
        abandon("`vecdot` of `float16` is not supported")
    if dtype.kind == "c":
        shape = broadcast_on_host(left.shape[:-1], right.shape[:-1])
        return host_call(np.vecdot, [left, right], {}, [Result(dtype, shape, not shape)])[0]
    if left.ndim == right.ndim == 1 and suits_blas(left, right):
        return matmul(left, right)
    terms = left * right
    return total(terms, -1, terms.dtype)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> TracedArray:
    a, b = as_array(a), as_array(b)
    if not is_sequence(axes):
        axes = list(range(-operator.index(axes), 0)), list(range(axes))
    inner_a, inner_b = axes
    return _contracted(a, b, axes_of(inner_a, a.ndim), axes_of(inner_b, b.ndim))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> TracedArray:
    left, right = as_array(a), as_array(b)
    column, row = reshaped(left, [size_of(left), 1]), reshaped(right, [1, size_of(right)])
    return call(np.multiply, column, row, out=out)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> TracedArray:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if not (expect(a.shape[-1], "eq", 3) and expect(b.shape[-1], "eq", 3)):
        abandon("`cross` is given vectors of other than three elements")
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b = (TracedArray(converted(x, dtype), dtype) for x in (a, b))
    result = allocated(broadcast_on_host(a.shape, b.shape), dtype)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = call(np.subtract, a[..., j] * b[..., k], a[..., k] * b[..., j])
    return moveaxis(result, -1, axisc)


RECORDS = ()

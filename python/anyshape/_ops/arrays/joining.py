"""Joining arrays, as writes into a new one, and splitting them into views."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import atleast, expand_dims, ravel, transpose
from anyshape._ops.indexing.subscripts import along
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.dummies import probe
from anyshape._ops.lowering.emulated import memory_of
from anyshape._ops.lowering.operands import (
    as_array,
    axis_of,
    converted,
    dtype_of,
    is_range,
    is_sequence,
    require_shape,
)
from anyshape._ops.lowering.out import write_out_exactly
from anyshape._ops.lowering.views import allocated, narrowed, spliced
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_weak
from anyshape._tracer.values.symbolic import expect, int_apply


def _listed(arrays: Any) -> list[Any]:
    if not (is_sequence(arrays) or type(arrays) is TracedArray):
        raise TypeError("the arrays to join must be in a sequence")
    if not len(arrays):
        raise ValueError("need at least one array to concatenate")
    return list(arrays)


def _is_apart(out: TracedArray, parts: Sequence[TracedArray]) -> bool:
    return all(memory_of(part) is not memory_of(out) for part in parts)


@implements(np.concatenate, np.concat)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> TracedArray:
    given = _listed(arrays)
    if axis is None and any(is_weak(item) for item in given):
        abandon("a Python number is given to `concatenate`", "put it in a list")
    parts = [ravel(item) if axis is None else as_array(item) for item in given]
    axis = axis_of(0 if axis is None else axis, parts[0].ndim)
    kinds = list({(part.dtype, part.ndim): part for part in parts}.values())
    if out is not None and dtype is not None:
        raise TypeError("concatenate() takes `out` or `dtype`, not both")
    dtype = dtype_of(probe(np.concatenate, kinds, dtype=dtype, casting=casting).dtype)
    for part in parts[1:]:
        error = ValueError("the arrays to join differ along another axis")
        require_shape(part, spliced(parts[0].shape, axis, part.shape[axis]), error)
    starts: list[Size] = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    shape = spliced(parts[0].shape, axis, starts[-1])
    is_direct = type(out) is TracedArray and out.dtype == dtype and _is_apart(out, parts)
    if is_direct:
        require_shape(out, shape, ValueError("`out` has another shape than the result"))
    whole = out if is_direct else allocated(shape, dtype, "K", parts)
    for part, start in zip(parts, starts, strict=False):
        narrowed(whole, axis, start, part.shape[axis]).assign(converted(part, dtype))
    return whole if is_direct else write_out_exactly(whole, out)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> TracedArray:
    parts = [as_array(item) for item in _listed(arrays)]
    axis = axis_of(axis, parts[0].ndim + 1)
    layers = [expand_dims(part, axis) for part in parts]
    return concatenate(layers, axis, out, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> TracedArray:
    parts = [atleast(1, item) for item in _listed(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> TracedArray:
    return concatenate([atleast(2, item) for item in _listed(tup)], dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> TracedArray:
    return concatenate([atleast(3, item) for item in _listed(tup)], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> TracedArray:
    parts = map(as_array, _listed(tup))
    return concatenate([a if a.ndim > 1 else transpose(atleast(2, a)) for a in parts], 1)


@implements(np.block)
def block(arrays: Any) -> TracedArray:
    is_nested = type(arrays) is list and all(type(row) is list for row in arrays)
    rows = [[as_array(x) for x in row if not is_sequence(x)] for row in arrays] if is_nested else []
    if not rows or any(len(row) != len(given) for row, given in zip(rows, arrays, strict=True)):
        abandon("`block` is given something other than a list of lists of arrays")
    blocks = [x for row in rows for x in row]
    if any(x.ndim > 2 for x in blocks):
        abandon("`block` is given an array of more than two dimensions")
    dtype = np.result_type(*(x.dtype for x in blocks))
    return concatenate([concatenate([atleast(2, x) for x in row], 1, dtype=dtype) for row in rows])


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> TracedArray:
    return concatenate([as_array(arr), as_array(values)], axis)


def _lists_cuts(indices_or_sections: Any) -> bool:
    return is_sequence(indices_or_sections) or is_range(indices_or_sections)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[TracedArray]:
    if type(ary) is not TracedArray:
        abandon("something other than an array is split")
    axis = axis_of(axis, ary.ndim)
    if _lists_cuts(indices_or_sections):
        ends = itertools.pairwise([None, *indices_or_sections, None])
        return [along(ary, axis, slice(*pair)) for pair in ends]
    if (count := int(indices_or_sections)) <= 0:
        raise ValueError("number sections must be larger than 0.")
    # The first `spare` pieces are one longer.
    length, spare = ary.shape[axis] // count, ary.shape[axis] % count
    starts = [i * length + int_apply("min", i, spare) for i in range(count + 1)]
    return [narrowed(ary, axis, start, end - start) for start, end in itertools.pairwise(starts)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[TracedArray]:
    if _lists_cuts(indices_or_sections) or type(ary) is not TracedArray:
        return array_split(ary, indices_or_sections, axis)
    axis, count = axis_of(axis, ary.ndim), int(indices_or_sections)
    if count <= 0 or not expect(ary.shape[axis] % indices_or_sections, "eq", 0):
        raise ValueError("array split does not result in an equal division")
    length = ary.shape[axis] // count
    return [narrowed(ary, axis, i * length, length) for i in range(count)]


def _define_split(real: Callable[..., Any], axes_by_rank: Sequence[int | None]) -> None:
    @implements(real)
    def function(ary: Any, indices_or_sections: Any) -> list[TracedArray]:
        axis = axes_by_rank[min(as_array(ary).ndim, len(axes_by_rank) - 1)]
        if axis is None:
            raise ValueError(f"{real.__name__} needs an array of more dimensions")
        return split(ary, indices_or_sections, axis)


_define_split(np.hsplit, [None, 0, 1])
_define_split(np.vsplit, [None, None, 0])
_define_split(np.dsplit, [None, None, None, 2])


RECORDS = ()

"""Joining arrays, and splitting them into views.

A join allocates its result and assigns each part to a slice of it. So in
`np.concatenate([x + 1, y * 2])` each part is computed straight into its place.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

from anyshape._base.names.calls import Call
from anyshape._base.originals import np
from anyshape._core import DimNames, WithNames
from anyshape._ops.arrays.shapes import atleast, expand_dims, names_with_new_axes, ravel, transpose
from anyshape._ops.indexing.subscripts import along
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Casting, DTypeLike, Out, ShapeLike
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
from anyshape._ops.lowering.probing import probe
from anyshape._ops.lowering.views import allocated, narrowed, spliced
from anyshape._ops.records import Function
from anyshape._ops.rules.names import NO_NAMES, along_axis, names_of_first
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_weak
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import expect, int_apply

Arrays: TypeAlias = Sequence[ArrayLike] | TracedArray


def _listed(arrays: Arrays) -> list[ArrayLike]:
    if not (is_sequence(arrays) or type(arrays) is TracedArray):
        raise TypeError("the arrays to join must be in a sequence")
    if not len(arrays):
        raise ValueError("need at least one array to concatenate")
    return list(arrays)


def concatenate(
    arrays: Arrays,
    /,
    axis: Axis | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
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
    sources = map(memory_of, parts)
    if type(out) is TracedArray and out.dtype == dtype and memory_of(out) not in sources:
        require_shape(whole := out, shape, ValueError("`out` has another shape than the result"))
    else:
        whole = allocated(shape, dtype, "K", parts)
    for part, start in zip(parts, starts, strict=False):
        narrowed(whole, axis, start, part.shape[axis]).assign(converted(part, dtype))
    return whole if whole is out else write_out_exactly(whole, out)


def stack(
    arrays: Arrays,
    axis: Axis = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
) -> TracedArray:
    parts = [as_array(item) for item in _listed(arrays)]
    axis = axis_of(axis, parts[0].ndim + 1)
    layers = [expand_dims(part, axis) for part in parts]
    return concatenate(layers, axis, out, dtype=dtype, casting=casting)


def hstack(tup: Arrays, *, dtype: DTypeLike = None, casting: Casting = "same_kind") -> TracedArray:
    parts = [atleast(1, item) for item in _listed(tup)]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


def vstack(tup: Arrays, *, dtype: DTypeLike = None, casting: Casting = "same_kind") -> TracedArray:
    return concatenate([atleast(2, item) for item in _listed(tup)], dtype=dtype, casting=casting)


def dstack(tup: Arrays) -> TracedArray:
    return concatenate([atleast(3, item) for item in _listed(tup)], 2)


def column_stack(tup: Arrays) -> TracedArray:
    parts = map(as_array, _listed(tup))
    return concatenate([a if a.ndim > 1 else transpose(atleast(2, a)) for a in parts], 1)


def block(arrays: list[list[ArrayLike]]) -> TracedArray:
    is_nested = type(arrays) is list and all(type(row) is list for row in arrays)
    rows = [[as_array(x) for x in row if not is_sequence(x)] for row in arrays] if is_nested else []
    if not rows or any(len(row) != len(given) for row, given in zip(rows, arrays, strict=True)):
        abandon("`block` is given something other than a list of lists of arrays")
    blocks = [x for row in rows for x in row]
    if any(x.ndim > 2 for x in blocks):
        abandon("`block` is given an array of more than two dimensions")
    dtype = np.result_type(*(x.dtype for x in blocks))
    return concatenate([concatenate([atleast(2, x) for x in row], 1, dtype=dtype) for row in rows])


_APPEND_WARNS = np.lib.NumpyVersion(np.__version__) >= "2.6.0.dev0"


def append(arr: ArrayLike, values: ArrayLike, axis: Axis | None = None) -> TracedArray:
    joined = concatenate([as_array(arr), as_array(values)], axis)
    if _APPEND_WARNS and axis is None and (is_weak(arr) or is_weak(values)):
        kinds = (real_type(x)(0) if is_weak(x) else as_array(x).dtype for x in (arr, values))
        if np.result_type(*kinds) != joined.dtype:
            abandon("NumPy warns that this `append` will change its dtype", "append a list")
    return joined


def _names_of_parts(call: Call) -> list[DimNames]:
    """The names of the arrays that the first argument holds."""
    if isinstance(call[0], WithNames):
        return [call.names().without([0])]
    call[0] = list(call[0])
    return [call.names_of(array) for array in call[0]]


def _joined_names(call: Call, parts: list[DimNames]) -> DimNames:
    if call["axis"] is None or not parts:
        return NO_NAMES
    call.axis(parts[0])
    return reduce(DimNames.joined, parts)


def _stack_names(call: Call) -> DimNames:
    return names_with_new_axes(call, reduce(DimNames.joined, _names_of_parts(call)))


def _padded_names(leading: int, rank: int, call: Call) -> DimNames:
    """For parts that get new axes in front until they have `leading`, and behind until `rank`."""
    padded = (names.padded(leading) for names in _names_of_parts(call))
    parts = (names.outer(DimNames.unnamed(max(rank - len(names), 0))) for names in padded)
    return reduce(DimNames.joined, parts)


def _lists_cuts(value: object) -> bool:
    return is_sequence(value) or is_range(value)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: Axis = 0) -> list[TracedArray]:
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


def split(ary: ArrayLike, indices_or_sections: Any, axis: Axis = 0) -> list[TracedArray]:
    if _lists_cuts(indices_or_sections) or type(ary) is not TracedArray:
        return array_split(ary, indices_or_sections, axis)
    axis, count = axis_of(axis, ary.ndim), int(indices_or_sections)
    if count <= 0 or not expect(ary.shape[axis] % indices_or_sections, "eq", 0):
        raise ValueError("array split does not result in an equal division")
    length = ary.shape[axis] // count
    return [narrowed(ary, axis, i * length, length) for i in range(count)]


def _directional_split(real: Callable[..., object]) -> Callable[..., list[TracedArray]]:
    least_rank, axis = {"hsplit": (1, 1), "vsplit": (2, 0), "dsplit": (3, 2)}[real.__name__]

    def function(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[TracedArray]:
        if (rank := as_array(ary).ndim) < least_rank:
            raise ValueError(f"{real.__name__} needs an array of more dimensions")
        return split(ary, indices_or_sections, min(axis, rank - 1))

    return function


def _unstack_names(call: Call) -> DimNames:
    return call.names().without([call.axis(call.names())])


RECORDS = (
    Function(
        *(np.concatenate, np.concat),
        lower=concatenate,
        names=lambda call: _joined_names(call, _names_of_parts(call)),
        parameters=lambda arrays, /, axis=0, out=None: None,
    ),
    Function(np.append, lower=append, names=lambda c: _joined_names(c, [c.names(0), c.names(1)])),
    Function(np.stack, lower=stack, names=_stack_names),
    Function(np.hstack, lower=hstack, names=partial(_padded_names, 1, 1)),
    Function(np.vstack, lower=vstack, names=partial(_padded_names, 2, 2)),
    Function(np.dstack, lower=dstack, names=partial(_padded_names, 2, 3)),
    Function(np.column_stack, lower=column_stack, names=partial(_padded_names, 0, 2)),
    Function(np.block, lower=block),
    Function(np.array_split, lower=array_split, names=along_axis),
    Function(np.split, lower=split, names=along_axis),
    Function(np.hsplit, np.vsplit, np.dsplit, lower_for=_directional_split, names=names_of_first),
    Function("numpy.unstack", names=_unstack_names),
)

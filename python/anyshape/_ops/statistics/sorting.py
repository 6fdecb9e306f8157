"""Sorting, searching, counting and sets."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.hosted import hosted, hosted_write
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import data_dependent_size
from anyshape._ops.lowering.host_functions import Count, Operand, dims
from anyshape._ops.lowering.host_shapes import length, refuse_empty, resized
from anyshape._ops.lowering.operands import as_operand


@hosted(np.argsort, np.sort, method="argsort")
def _sort(a: Operand, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Shape:
    return resized(a, axis, length(a, axis))


@hosted_write(np.ndarray.sort, method="sort")
def _sort_in_place(a: Operand, /, axis: Any = -1, kind: Any = None) -> None: ...


@hosted(np.argpartition, np.partition, method="argpartition", extent=2)
def _partition(a: Operand, kth: Count, axis: Any = -1) -> Shape:
    return resized(a, axis, length(a, axis))


@hosted(np.lexsort)
def _lexsort(keys: Count) -> Shape:
    return as_operand(keys[0]).shape


@hosted(np.searchsorted, method="searchsorted")
def _searchsorted(a: Operand, v: Operand, side: Any = "left") -> Shape:
    return dims(v)


@hosted(np.digitize)
def _digitize(x: Operand, bins: Operand, right: Any = False) -> Shape:
    return dims(x)


@hosted(np.bincount)
def _bincount(x: Operand, /, weights: Operand = None, minlength: Count = 0) -> Shape:
    if weights is not None:
        refuse_empty(x)
    return (data_dependent_size(),)


@hosted(np.unique)
def _unique(
    ar: Operand,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
) -> Shape | list[Shape]:
    count = data_dependent_size()
    inverse = dims(ar) if axis is None else (length(ar, axis),)
    extras = [((count,), return_index), (inverse, return_inverse), ((count,), return_counts)]
    shapes = [resized(ar, axis, count), *(shape for shape, is_wanted in extras if is_wanted)]
    return shapes if len(shapes) > 1 else shapes[0]


@hosted(np.isin)
def _isin(
    element: Operand, test_elements: Operand, assume_unique: Any = False, invert: Any = False
) -> Shape:
    return dims(element)


@hosted(np.intersect1d, np.union1d, np.setdiff1d)
def _combined_sets(ar1: Operand, ar2: Operand) -> Shape:
    return (data_dependent_size(),)


RECORDS = ()

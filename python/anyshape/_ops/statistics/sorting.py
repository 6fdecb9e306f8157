"""Sorting, searching and sets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Shape
from anyshape._ops.lowering.host_functions import Operand, dims, length, resized
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import reshaped
from anyshape._ops.records import HostFunction
from anyshape._ops.rules.batching import by_lines
from anyshape._ops.rules.demands import any_sizes, require_index, sizes_of
from anyshape._ops.rules.names import (
    along_axis_or_flat,
    names_of_first,
    names_of_second,
    unnamed_along_axis,
)
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int
from anyshape._tracer.values.symbolic import new_size


def _sort(
    a: Operand, axis: Axis | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Shape:
    return resized(a, axis, length(a, axis))


def _sort_in_place(a: Operand, /, axis: Axis = -1, kind: str | None = None) -> None: ...


def _unsorted(g: TracedArray, a: TracedArray, axis: Axis | None) -> TracedArray:
    """The cotangent of `a`, given that of `np.sort(a, axis)`."""
    ranks = xp.argsort(xp.argsort(a, axis, stable=True), axis)
    return reshaped(xp.take_along_axis(g, ranks, -1 if axis is None else axis), a.shape)


def _sort_vjp(
    back: Pullback, a: TracedArray, axis: Axis | None = -1, *args: object, **kwargs: object
) -> None:
    if back.function is np.ndarray.sort:
        back.g[...] = _unsorted(back.g, a, axis)
    else:
        back.add(a, _unsorted(back.g, a, axis))


def _partition(a: Operand, kth: ArrayLike, axis: Axis | None = -1) -> Shape:
    return _sort(a, axis)


def _has_kth(a: Operand, kth: ArrayLike, axis: Axis | None = -1) -> object:
    if not is_int(kth) or axis is None:
        return NotImplemented
    require_index(kth, sizes_of(a)[axis])
    return None


def _partition_vjp(back: Pullback, a: TracedArray, kth: object, axis: Axis | None = -1) -> None:
    along = -1 if axis is None else axis
    back.add(a, _unsorted(xp.take_along_axis(back.g, xp.argsort(back.y, along), along), a, axis))


def _lexsort(keys: Sequence[ArrayLike]) -> Shape:
    return as_operand(keys[0]).shape


def _searchsorted(a: Operand, v: Operand, side: str = "left") -> Shape:
    return dims(v)


def _digitize(x: Operand, bins: Operand, right: bool = False) -> Shape:
    return dims(x)


def _unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axis | None = None,
) -> Shape | list[Shape]:
    count = new_size()
    inverse = dims(ar) if axis is None else (length(ar, axis),)
    extras = [((count,), return_index), (inverse, return_inverse), ((count,), return_counts)]
    shapes = [resized(ar, axis, count), *(shape for shape, is_wanted in extras if is_wanted)]
    return shapes if len(shapes) > 1 else shapes[0]


def _isin(
    element: Operand, test_elements: Operand, assume_unique: bool = False, invert: bool = False
) -> Shape:
    return dims(element)


def _two_sets(ar1: Operand, ar2: Operand) -> Shape:
    return (new_size(),)


_sorting = partial(HostFunction, result=_sort, demands=any_sizes, names=along_axis_or_flat)
_partitioning = partial(_sorting, result=_partition, extent=2, demands=_has_kth)

RECORDS = (
    _sorting(np.sort, vjp=_sort_vjp, batch=by_lines, is_holomorphic=True),
    _sorting(np.argsort, method="argsort", batch=by_lines),
    HostFunction(
        np.ndarray.sort,
        result=_sort_in_place,
        writes=True,
        method="sort",
        demands=any_sizes,
        vjp=_sort_vjp,
        is_holomorphic=True,
    ),
    _partitioning(np.partition, vjp=_partition_vjp, is_holomorphic=True),
    _partitioning(np.argpartition, method="argpartition"),
    HostFunction(np.lexsort, result=_lexsort),
    HostFunction(
        np.searchsorted,
        result=_searchsorted,
        method="searchsorted",
        demands=any_sizes,
        names=names_of_second,
    ),
    HostFunction(np.digitize, result=_digitize, demands=any_sizes, names=names_of_first),
    HostFunction(np.unique, result=_unique, demands=any_sizes, names=unnamed_along_axis),
    HostFunction(np.isin, result=_isin, demands=any_sizes, names=names_of_first),
    HostFunction(np.intersect1d, np.union1d, np.setdiff1d, result=_two_sets, demands=any_sizes),
)

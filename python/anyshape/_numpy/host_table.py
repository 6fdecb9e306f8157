"""The table of host calls: the pure functions that NumPy runs between a plan's fused steps.

Each rule gives the sizes of the results. It need not check the arguments, since NumPy will. A
function is left out if the dtype or the rank of a result depends on the data, as that of `eigvals`
does for a real matrix, and so is a keyword that writes to an argument, such as `overwrite_input`.
`hosting` says how to read a rule.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy import linalg

from anyshape._numpy.host import broadcast_on_host, count_of, found_size
from anyshape._numpy.hosting import (
    Count,
    Operand,
    Shape,
    dims,
    hosted,
    hosted_write,
    on_host,
    writing_on_host,
)
from anyshape._numpy.operands import as_operand, axes_of, axis_of
from anyshape._numpy.ufuncs import UFUNC_METHODS
from anyshape._trace.context import abandon
from anyshape._trace.numbers import Size, int_apply, is_int


def _size(a: Operand) -> Size:
    return math.prod(dims(a))


def _length(a: Operand, axis: Any) -> Size:
    return _size(a) if axis is None else dims(a)[axis_of(axis, len(dims(a)))]


def _spliced(a: Operand, axis: Any, *sizes: Size) -> Shape:
    """The sizes of `a` with others in place of one axis. With no axis, `a` is flattened first."""
    if axis is None:
        return sizes
    axis = axis_of(axis, len(dims(a)))
    return (*dims(a)[:axis], *sizes, *dims(a)[axis + 1 :])


def folded_shape(a: Operand, axis: Any, keepdims: Any) -> Shape:
    """The sizes that a reduction of `a` leaves."""
    folded = axes_of(axis, len(dims(a)))
    sizes = enumerate(dims(a))
    return tuple(1 if i in folded else size for i, size in sizes if keepdims or i not in folded)


def _refuse_empty(a: Operand) -> None:
    if _size(a) == 0:
        abandon("the type of NumPy's result for an empty array is a special case")


# Gathering and scattering


@hosted(np.take, method="take", extent=2)
def _take(
    a: Operand, indices: Count, axis: Any = None, out: Any = None, mode: Any = "raise"
) -> Shape:
    return _spliced(a, axis, *as_operand(indices).shape)


@hosted(np.take_along_axis, extent=2)
def _take_along_axis(arr: Operand, indices: Operand, axis: Any = -1) -> Shape:
    return tuple(broadcast_on_host(_spliced(arr, axis, 1), dims(indices)))


@hosted(np.nonzero, method="nonzero")
def _nonzero(a: Operand) -> list[Shape]:
    return [(count_of(as_operand(a)),)] * len(dims(a))


@hosted(np.flatnonzero)
def _flatnonzero(a: Operand) -> Shape:
    return (count_of(as_operand(a)),)


@hosted(np.argwhere)
def _argwhere(a: Operand) -> Shape:
    return (count_of(as_operand(a)), len(dims(a)))


@hosted(np.compress)
def _compress(condition: Operand, a: Operand, axis: Any = None) -> Shape:
    return _spliced(a, axis, count_of(as_operand(condition)))


@hosted(np.extract)
def _extract(condition: Operand, arr: Operand) -> Shape:
    return (count_of(as_operand(condition)),)


@hosted(np.delete, extent=2)
def _delete(arr: Operand, obj: Operand, axis: Any = None) -> Shape:
    if is_int(obj):
        return _spliced(arr, axis, int_apply("max", _length(arr, axis) - 1, 0))
    return _spliced(arr, axis, found_size())


@hosted_write(np.put, method="put")
def _put(a: Operand, ind: Operand, v: Count, /, mode: Any = "raise") -> None: ...


@hosted_write(np.put_along_axis)
def _put_along_axis(arr: Operand, indices: Operand, values: Count, axis: Any) -> None: ...


@hosted_write(np.putmask)
def _putmask(a: Operand, /, mask: Operand, values: Count) -> None: ...


@hosted_write(np.place)
def _place(arr: Operand, mask: Operand, vals: Count) -> None: ...


# The methods of ufuncs


def _at(a: Operand, indices: Count, b: Operand = None, /) -> None: ...


def _accumulate(array: Operand, axis: Any = 0, dtype: Any = None, out: Any = None) -> Shape:
    return dims(array)


def _reduceat(array: Operand, indices: Operand, axis: Any = 0, dtype: Any = None) -> Shape:
    return _spliced(array, axis, *dims(indices))


UFUNC_METHODS["at"] = lambda ufunc: writing_on_host(ufunc.at, _at)
UFUNC_METHODS["accumulate"] = lambda ufunc: on_host(ufunc.accumulate, _accumulate)
UFUNC_METHODS["reduceat"] = lambda ufunc: on_host(ufunc.reduceat, _reduceat, extent=2)


@hosted(np.cumsum, np.nancumsum, method="cumsum")
@hosted(np.cumprod, np.nancumprod, method="cumprod")
def _cumulative(a: Operand, axis: Any = None, dtype: Any = None, out: Any = None) -> Shape:
    return _spliced(a, axis, _length(a, axis))


# Linear algebra


def _matrices(a: Operand) -> tuple[Shape, Size, Size]:
    """The sizes of the stack, and the rows and the columns of each matrix."""
    if len(dims(a)) < 2:
        raise linalg.LinAlgError("an array of matrices needs two dimensions")
    return dims(a)[:-2], dims(a)[-2], dims(a)[-1]


@hosted(linalg.solve)
def _solve(a: Operand, b: Operand) -> Shape:
    stack = _matrices(a)[0]
    if len(dims(b)) == 1:
        return (*stack, *dims(b))
    return (*broadcast_on_host(stack, _matrices(b)[0]), *dims(b)[-2:])


@hosted(linalg.inv)
def _inv(a: Operand) -> Shape:
    return dims(a)


@hosted(linalg.cholesky)
def _cholesky(a: Operand, /, *, upper: Any = False) -> Shape:
    return dims(a)


@hosted(linalg.det)
def _det(a: Operand) -> Shape:
    return _matrices(a)[0]


@hosted(linalg.slogdet)
def _slogdet(a: Operand) -> list[Shape]:
    return [_matrices(a)[0]] * 2

"""Evenly spaced values, grids of them, and `np.mgrid` and `np.r_`, which spell those as slices.

Nearly all are arithmetic on the primitive `iota`: 0, 1, 2...
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import stripped
from anyshape._base.originals import math, np
from anyshape._core import DimNames
from anyshape._ops.arrays.joining import column_stack, concatenate, stack
from anyshape._ops.arrays.shapes import atleast, moveaxis, size_of
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import Input, as_input, call
from anyshape._ops.lowering.arguments import ArrayLike, Axis, DTypeLike, Shape, ShapeLike
from anyshape._ops.lowering.host_functions import Operand, dims, on_host
from anyshape._ops.lowering.known import remember_elements
from anyshape._ops.lowering.operands import (
    FLOAT64,
    INT64,
    as_array,
    as_operand,
    as_type,
    dtype_of,
    number_as_scalar,
    require_shape,
    shape_of,
    value_as,
)
from anyshape._ops.lowering.probing import probe
from anyshape._ops.lowering.views import copied, iota, reshaped, with_axes_at
from anyshape._ops.records import Function, HostFunction, Value
from anyshape._ops.rules.names import raveled, swapped
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Size,
    TracedNumber,
    as_size,
    before_unrolling,
    is_data,
    is_int,
    is_weak,
    number_of,
    pinned,
    weak_type,
)
from anyshape._tracer.values.proxy import Proxy, real_type
from anyshape._tracer.values.symbolic import float_apply, int_apply, new_size, truncated

End: TypeAlias = float | TracedNumber | TracedArray
"""The start, the stop or the step of a range."""


def _steps_between(start: float | Size, stop: float | Size, step: float | Size) -> Size:
    if all(map(is_int, (start, stop, step))):
        return as_size(-((start - stop) // step))
    return truncated(float_apply("ceil", (stop - start) / step))


def _arange_shape(start: Operand, stop: Operand, step: Operand, dtype: DTypeLike) -> Shape:
    return (new_size(),)


def arange(
    start: End, /, stop: End | None = None, step: End = 1, dtype: DTypeLike = None
) -> TracedArray:
    ends = (0, start, step) if stop is None else (start, stop, step)
    # The probe is kept small by ones of the same types.
    ones = [end if issubclass(type(end), Proxy) else real_type(end)(1) for end in ends]
    dtype = dtype_of(probe(np.arange, *ones, dtype=dtype).dtype)
    is_whole = not any(issubclass(real_type(end), float) for end in ends)
    is_usual = all(issubclass(real_type(end), int | float | np.int64) for end in ends)
    if any(map(is_data, ends)) or not is_usual or dtype.char not in "fd" + "il" * is_whole:
        return on_host(np.arange, _arange_shape)(*ends, dtype)  # type: ignore[no-any-return]
    start, stop, step = map(number_of, ends)
    counts = iota(int_apply("max", _steps_between(start, stop, step), 0))
    if type(start) is type(step) is int and (start, step) == (0, 1):
        result = as_type(counts, dtype)
    else:
        # NumPy stores the first two, and steps by their difference once they are rounded.
        first = TracedArray.result(value_as(start, dtype), dtype)
        second = TracedArray.result(value_as(start + step, dtype), dtype)
        result = first + as_type(counts, dtype) * call(np.subtract, second, first)
        if dtype.kind == "f":
            result = where(counts < 2, where(counts < 1, first, second), result)
    if dtype == INT64:
        remember_elements(result, lambda index: start + index * step)
    return result


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Size = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: Axis = 0,
) -> TracedArray | tuple[TracedArray, TracedArray]:
    start, stop = (end if is_weak(end) else as_operand(end) for end in (start, stop))
    wide, num = dtype_of(probe(np.linspace, start, stop, 2).dtype), as_size(num)
    span = call(np.subtract, stop, start, dtype=wide)
    counts = iota(num)[(slice(None), *[None] * span.ndim)]
    parts = num - bool(endpoint)
    if retstep and parts <= 0:
        abandon("`linspace` has no step to return")
    parts = int_apply("max", parts, 1)
    step = span / parts
    # If a step is too small for a float, NumPy divides first and multiplies after.
    vanishes = (step == 0).any() if span.ndim else step == 0
    divisor = as_type(where(vanishes, parts, 1), wide)
    points = as_type(counts, wide) / divisor * where(vanishes, span, step) + start
    if endpoint:
        points = where(counts == parts, TracedArray(value_as(stop, wide), wide), points)
    points = moveaxis(points, 0, axis)
    if dtype is not None:
        dtype = dtype_of(dtype)
        points = as_type(call(np.floor, points) if dtype.kind in "iu" else points, dtype)
    return (points, step) if retstep else points


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Size = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
) -> TracedArray:
    if not is_weak(base):
        abandon("the base of `logspace` is no Python number")
    powers = call(np.power, base, linspace(start, stop, num, endpoint))
    return powers if dtype is None else as_type(powers, dtype_of(dtype))


def _geomspace(start: Operand, stop: Operand, num: Size = 50, endpoint: bool = True) -> Shape:
    if dims(start) or dims(stop):
        abandon("the ends of `geomspace` are arrays")
    return (as_size(num),)


def fftfreq(n: Size, d: End = 1.0) -> TracedArray:
    scale, counts = 1.0 / (n * d), iota(as_size(n))
    return call(np.multiply, where(counts < (n + 1) // 2, counts, counts - n), scale)


def rfftfreq(n: Size, d: End = 1.0) -> TracedArray:
    return call(np.multiply, iota(as_size(n) // 2 + 1), 1.0 / (n * d))


def _spread(lines: Sequence[TracedArray], places: Sequence[int], sparse: bool) -> list[TracedArray]:
    """Views in which each vector runs along its own axis of a grid."""
    at = dict(zip(places, lines, strict=True))
    sizes = {place: line.shape[0] for place, line in at.items()}
    return [
        with_axes_at(line, [own], [1 if sparse and i != own else sizes[i] for i in sorted(at)])
        for own, line in at.items()
    ]


def meshgrid(*xi: ArrayLike, sparse: bool = False, indexing: str = "xy") -> tuple[TracedArray, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    lines = [reshaped(array, [size_of(array)]) for array in map(as_array, xi)]
    places = list(range(len(lines)))
    if indexing == "xy":
        places[:2] = places[1::-1]
    return tuple(map(copied, _spread(lines, places, bool(sparse))))


def _meshgrid_names(call: Call) -> DimNames:
    names = reduce(DimNames.outer, (raveled(call.names_of(x)) for x in call.args))
    return swapped(names, 0, 1) if call["indexing"] == "xy" and len(names) > 1 else names


def diag_indices(n: Size, ndim: int = 2) -> tuple[TracedArray, ...]:
    return (arange(n),) * operator.index(ndim)


def diag_indices_from(arr: ArrayLike) -> tuple[TracedArray, ...]:
    array = as_array(arr)
    square = array.shape[:1] * max(array.ndim, 2)
    require_shape(array, square, ValueError("the array is not square"))
    return diag_indices(array.shape[0], array.ndim)


def ndindex(*shape: ShapeLike) -> Iterator[tuple[int, ...]]:
    sizes = shape_of(shape[0] if len(shape) == 1 else shape)
    before_unrolling(math.prod(sizes))
    return np.ndindex(*map(operator.index, sizes))


def ndenumerate(arr: ArrayLike) -> Iterator[tuple[tuple[int, ...], TracedArray]]:
    array = as_array(arr)
    return ((index, array[index]) for index in ndindex(array.shape))


def ix_(*args: ArrayLike) -> tuple[TracedArray, ...]:
    lines = [as_array(arg) for arg in args]
    if any(line.ndim != 1 or line.dtype.kind not in "iu" for line in lines):
        abandon("`ix_` is given something other than vectors of integers")
    return tuple(_spread(lines, range(len(lines)), sparse=True))


def _grid(lines: Sequence[TracedArray], sparse: bool) -> TracedArray | tuple[TracedArray, ...]:
    views = _spread(lines, range(len(lines)), sparse)
    return tuple(views) if sparse else stack(views)


def indices(
    dimensions: Iterable[Size], dtype: DTypeLike = INT64, sparse: bool = False
) -> Iterable[TracedArray]:
    sizes = shape_of(tuple(dimensions))
    return _grid([as_type(iota(size), dtype_of(dtype)) for size in sizes], bool(sparse))


def fromfunction(
    function: Callable[..., object],
    shape: Iterable[Size],
    *,
    dtype: DTypeLike = FLOAT64,
    **kwargs: object,
) -> object:
    return function(*indices(shape, dtype), **kwargs)


def _ends_of(item: slice) -> tuple[Any, Any, Any]:
    """The start, the stop and the step of a slice that stands for a range."""
    step = pinned(item.step) if weak_type(item.step) is complex else item.step
    return 0 if item.start is None else item.start, item.stop, 1 if step is None else step


def _piece(item: object) -> Input:
    """What one item of a key stands for. A slice with a real step is a range."""
    if type(item) is slice and real_type(item.step) is not complex:
        return arange(*_ends_of(item))
    return as_input(item)


def _grid_of_slices(key: Any, sparse: bool) -> object:
    if type(key) is slice and real_type(key.step) is not complex:
        return _piece(key)
    ends = [_ends_of(item) for item in (key if type(key) is tuple else [key])]
    kinds = {real_type(end) for triple in ends for end in triple}
    if not kinds <= {int, float, complex, np.int64, np.float64}:
        abandon("a grid has ends of other types than int and float")
    dtype = INT64 if kinds <= {int, np.int64} else FLOAT64
    lines = []
    for start, stop, step in ends:
        if type(step) is complex:
            count: Size = math.trunc(abs(step))
            step = (stop - start) / (count - 1) if count != 1 else 1
        else:
            count = _steps_between(*map(number_of, (start, stop, step)))
        lines.append(as_type(iota(count), dtype) * step + start)
    return lines[0] if type(key) is slice else _grid(lines, sparse)


class _Indexer(Proxy):
    """`np.mgrid`, `np.ogrid`, `np.r_` or `np.c_`: an object that exists to be indexed."""

    __slots__ = ("_real",)

    def __init__(self, real: object) -> None:
        self._real = real

    def _real_type(self) -> type:
        return type(self._real)

    def __getitem__(self, key: object) -> object:
        if self._real in (np.mgrid, np.ogrid):
            return _grid_of_slices(key, sparse=self._real is np.ogrid)
        items = list(map(_piece, stripped(key if type(key) is tuple else [key])))
        dtype = dtype_of(probe(np.result_type, *items))
        parts = [
            atleast(1, as_type(x, dtype) if type(x) is TracedArray else number_as_scalar(x, dtype))
            for x in items
        ]
        return concatenate(parts) if self._real is np.r_ else column_stack(parts)


RECORDS = (
    Function(np.arange, lower=arange),
    Function(np.linspace, lower=linspace),
    Function(np.logspace, lower=logspace),
    HostFunction(np.geomspace, result=_geomspace),
    Function(np.fft.fftfreq, lower=fftfreq),
    Function(np.fft.rfftfreq, lower=rfftfreq),
    Function(np.meshgrid, lower=meshgrid, names=_meshgrid_names),
    Function(np.diag_indices, lower=diag_indices),
    Function(np.diag_indices_from, lower=diag_indices_from),
    Function(np.ndindex, lower=ndindex),
    Function(np.ndenumerate, lower=ndenumerate),
    Function(np.ix_, lower=ix_),
    Function(np.indices, lower=indices),
    Function(np.fromfunction, lower=fromfunction),
    Value(np.mgrid, np.ogrid, np.r_, np.c_, proxy=_Indexer),
)

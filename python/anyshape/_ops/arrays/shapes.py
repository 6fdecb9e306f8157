"""Views under other shapes: transposes, reshapes, and axes that are added or dropped.

Most are always views. Whether a reshape is one depends on the strides, so the traced call decides:

    y = x.reshape(-1)  # a view if `x` is contiguous, and else a copy
    y[0] = 1           # now the difference shows, and the plan gets a guard on the strides of `x`
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import listed
from anyshape._base.originals import math, np
from anyshape._core import DimNames, SymInt
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, Order, ShapeLike
from anyshape._ops.lowering.host import Result, host_call, host_write
from anyshape._ops.lowering.operands import (
    BOOL,
    WHOLE,
    as_array,
    as_list,
    as_operand,
    axes_of,
    axis_of,
    shape_of,
)
from anyshape._ops.lowering.probing import SETTING_SHAPE_WARNS
from anyshape._ops.lowering.views import allocated, copied, narrowed, reshaped
from anyshape._ops.records import Function
from anyshape._ops.rules.names import (
    NO_NAMES,
    elementwise_names,
    flipped_names,
    names_of_first,
    raveled,
    swapped,
)
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray, guard_if_shared
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import expect, from_sym, is_data_dependent, new_size, to_sym


def _view_or_scalar(source: TracedArray, view: int) -> TracedArray:
    """The array whose value is `view`. A NumPy scalar stays one unless the view adds an axis."""
    return source if source.is_scalar and not build().dims(view) else source.viewed(view)


def transpose(a: ArrayLike, axes: Axes = None) -> TracedArray:
    a = a if type(a) is TracedArray else as_array(a)
    order = range(a.ndim - 1, -1, -1) if axes is None else axes_of(axes, a.ndim)
    return _view_or_scalar(a, build().transpose(a.node, list(order)))


def _transpose_names(call: Call) -> DimNames:
    axes = call.axes(names := call.names(), "axes")
    return names.moved(axes[::-1] if call["axes"] is None else axes)


def _transpose_method(a: TracedArray, *axes: Any) -> TracedArray:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


def swapaxes(a: ArrayLike, axis1: Axis, axis2: Axis) -> TracedArray:
    a = as_array(a)
    first, second, order = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim), list(range(a.ndim))
    order[first], order[second] = second, first
    return transpose(a, order)


def _swapaxes_names(call: Call) -> DimNames:
    names = call.names()
    return swapped(names, call.axis(names, "axis1"), call.axis(names, "axis2"))


def _moved_order(rank: int, moves: Iterable[tuple[int, int]]) -> list[int]:
    """The permutation that makes some moves, each a destination and the axis that goes there."""
    moved = dict(moves)
    others = (axis for axis in range(rank) if axis not in moved.values())
    return [moved[place] if place in moved else next(others) for place in range(rank)]


def moveaxis(a: ArrayLike, source: Axes, destination: Axes) -> TracedArray:
    a = as_array(a)
    if source is None or destination is None:
        raise TypeError("an axis must be an integer")
    moves = zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True)
    return transpose(a, _moved_order(a.ndim, moves))


def _moveaxis_names(call: Call) -> DimNames:
    sources = call.axes(names := call.names(), "source")
    moves = zip(call.axes(names, "destination"), sources, strict=False)
    return names.moved(_moved_order(len(names), moves))


def expand_dims(a: ArrayLike, axis: Axes) -> TracedArray:
    array, axes = as_operand(a), as_list(axis)
    added = axes_of(axes, array.ndim + len(axes))
    key = [None if place in added else WHOLE for place in range(array.ndim + len(added))]
    return array.viewed(build().index(array.node, key))


def names_with_new_axes(call: Call, names: DimNames) -> DimNames:
    """`names`, with an unnamed dimension at each place of the result that `axis` lists."""
    places = listed(call["axis"])
    if any(isinstance(place, str) for place in places):
        raise TypeError(
            f"a new dimension is placed by its position, not by a name such as {call['axis']!r}\n"
            "help: name it afterwards with `refine_names`"
        )
    old, rank = iter(range(len(names))), len(names) + len(places)
    added = DimNames.unnamed(rank).axes(places)
    return names.moved([None if i in added else next(old) for i in range(rank)])


def atleast(rank: int, a: ArrayLike) -> TracedArray:
    """`a` with axes of size 1 added as `atleast_1d`, `atleast_2d` and `atleast_3d` add them."""
    array = as_array(a)
    if array.ndim >= rank:
        return array
    return atleast(2, array)[..., None] if rank == 3 else array[(None,) * (rank - array.ndim)]


def _each_atleast(rank: int, *arrays: ArrayLike) -> TracedArray | tuple[TracedArray, ...]:
    results = tuple(atleast(rank, a) for a in arrays)
    return results[0] if len(results) == 1 else results


def _atleast_names(call: Call) -> DimNames | list[DimNames]:
    each = [call.names_of(array) for array in call.args]
    return each[0] if len(each) == 1 else each


def squeeze(a: ArrayLike, axis: Axes = None) -> TracedArray:
    a = a if type(a) is TracedArray else as_array(a)
    if axis is None:
        dropped = [place for place, size in enumerate(a.shape) if size == 1]
    else:
        dropped = list(axes_of(axis, a.ndim))
        if type(axis) is list or not all(expect(a.shape[place], "eq", 1) for place in dropped):
            raise ValueError("cannot squeeze out an axis whose size is not 1")
    key = [0 if place in dropped else WHOLE for place in range(a.ndim)]
    return _view_or_scalar(a, build().index(a.node, key)) if dropped else a


def _squeeze_names(call: Call) -> DimNames:
    axes = call.axes(names := call.names())
    return names.without([i for i in axes if call["axis"] is not None or call[0].shape[i] == 1])


def broadcast_to(array: ArrayLike, shape: ShapeLike) -> TracedArray:
    source, dims = as_array(array), [to_sym(size) for size in shape_of(shape)]
    return source.viewed(build().broadcast_to(source.node, dims), is_writable=False)


def broadcast_arrays(*args: ArrayLike) -> tuple[TracedArray, ...]:
    arrays = [as_array(arg) for arg in args]
    shape = broadcast_shapes(*(array.shape for array in arrays))
    views = tuple(
        a if (a.ndim, a.shape) == (len(shape), shape) else broadcast_to(a, shape) for a in arrays
    )

    def check() -> None:
        # NumPy's views warn when they are written, and a plan cannot make such an array.
        if any(view.storage.is_returned and not view.is_writable for view in views):
            abandon("a result of `broadcast_arrays` is returned", "return a `.copy()` of it")

    current().checks_at_end.append(check)
    return views


def broadcast_shapes(*shapes: ShapeLike) -> tuple[Size, ...]:
    sizes = [[to_sym(size) for size in shape_of(shape)] for shape in shapes]
    if not all(expect(from_sym(size), "ge", 0) for shape in sizes for size in shape):
        raise ValueError("negative dimensions are not allowed")
    return tuple(map(from_sym, build().broadcast_shapes(sizes)))


def _reshaped(a: TracedArray, dims: list[int | SymInt], question: object) -> TracedArray:
    """`a` under `dims`: a view if `a.ask(question)` says that its strides allow it, or a copy."""
    answer = a.ask(question)
    # At unknown strides a plan's reshape is a view wherever it can be, but `ravel` copies all that
    # is not contiguous. So `ravel` copies then, unless `a` is an argument given as a type.
    is_argument = a.storage.version == a.storage.argument and not current().has_data_dependent_sizes
    is_open = answer.example is None and type(question) is str and not is_argument
    source = copied(a) if answer.example is False or is_open else a
    result = source.viewed(build().reshape(source.node, dims))
    if answer.example is None and type(question) is str and is_argument:
        current().raveled.append(result)
    guard_if_shared(a, result, answer)
    return result


def _start_if_it_fits(line: np.ndarray[Any, Any], sizes: list[int]) -> np.ndarray[Any, Any]:
    line.reshape(sizes)
    return np.empty(0, bool)


def _reshaped_on_host(line: TracedArray, sizes: list[Size]) -> TracedArray:
    """A view of a vector whose length only the host can check, such as that of `bincount`."""
    # The start is always 0, but depending on it keeps every use of the view after the check.
    start = new_size()
    host_call(_start_if_it_fits, [line, sizes], {}, [Result(BOOL, [start])])
    return reshaped(narrowed(line, 0, start, math.prod(sizes)), sizes)


def _row_major(a: TracedArray, order: Order) -> TracedArray:
    """`a`, or its transpose, such that row-major order on it is `order` on `a`."""
    if order not in ("C", "F", None):
        abandon(f"reshaping in order {order!r} is not supported")
    return transpose(a) if order == "F" else a


def reshape(a: ArrayLike, /, shape: ShapeLike, order: Order = "C") -> TracedArray:
    a = _row_major(a if type(a) is TracedArray else as_array(a), order)
    sizes = shape_of(shape)[:: -1 if order == "F" else 1]
    is_length_unknown = a.ndim == 1 and is_data_dependent(a.shape[0])
    if is_length_unknown and all(not is_data_dependent(n) and n >= 0 for n in sizes):
        return _row_major(_reshaped_on_host(a, sizes), order)
    dims = list(build().reshaped_dims(a.node, [to_sym(size) for size in sizes]))
    if build().reshape_may_copy(a.node, dims) and not a.is_scalar:
        return _row_major(_reshaped(a, dims, dims), order)
    return _row_major(_view_or_scalar(a, build().reshape(a.node, dims)), order)


def _reshape_method(a: TracedArray, shape: Any, /, *rest: Size, order: Order = "C") -> TracedArray:
    return reshape(a, (shape, *rest) if rest else shape, order)


def _assign_shape(a: TracedArray, shape: ShapeLike) -> None:
    storage = a.storage
    if a.is_scalar or storage.is_held or storage.is_followed:
        abandon("it assigns to the `shape` of an array that is not its own", "use `reshape`")
    dims = list(build().reshaped_dims(a.node, [to_sym(size) for size in shape_of(shape)]))
    if a.ndim > 1 and build().reshape_may_copy(a.node, dims):
        answer = a.ask(dims)
        if answer.example is None:
            reason = "whether `shape` can be assigned depends on strides that are not known yet"
            abandon(reason, "use `reshape`")
        if not answer.guard():
            raise AttributeError("the array cannot take this shape without a copy")
    if SETTING_SHAPE_WARNS:
        # NumPy gives its own warning, from the user's line.
        host_write(setattr, allocated([1], BOOL), "shape", (1,))
    a.become(build().reshape(a.node, dims))


def size_of(a: TracedArray) -> Size:
    return math.prod(a.shape)


def ravel(a: ArrayLike, order: Order = "C") -> TracedArray:
    a = as_array(a)
    # A vector has only one order.
    a = a if a.ndim < 2 and order in ("A", "K") else _row_major(a, order)
    return _reshaped(a, [to_sym(size_of(a))], "C")


def flatten(a: TracedArray, order: Order = "C") -> TracedArray:
    return reshaped(copied(_row_major(a, order)), [size_of(a)])


RECORDS = (
    Function(_start_if_it_fits),
    Function(np.transpose, np.permute_dims, lower=transpose, attribute="T", names=_transpose_names),
    Function(method="transpose", lower=_transpose_method),
    Function(np.swapaxes, lower=swapaxes, method="swapaxes", names=_swapaxes_names),
    Function(
        *(np.matrix_transpose, np.linalg.matrix_transpose),
        lower=lambda x, /: swapaxes(x, -1, -2),
        attribute="mT",
        names=flipped_names,
    ),
    Function(np.moveaxis, lower=moveaxis, names=_moveaxis_names),
    Function(np.expand_dims, lower=expand_dims, names=lambda c: names_with_new_axes(c, c.names())),
    Function(np.atleast_1d, lower=partial(_each_atleast, 1), names=_atleast_names),
    Function(np.atleast_2d, lower=partial(_each_atleast, 2), names=_atleast_names),
    Function(np.atleast_3d, lower=partial(_each_atleast, 3)),
    Function(np.squeeze, lower=squeeze, method="squeeze", names=_squeeze_names),
    Function(np.broadcast_to, lower=broadcast_to, names=names_of_first),
    Function(np.broadcast_arrays, lower=broadcast_arrays, names=elementwise_names),
    Function(np.broadcast_shapes, lower=broadcast_shapes),
    Function(method="view", lower=lambda a: _view_or_scalar(a, a.node)),
    Function(np.reshape, lower=reshape, names=lambda call: NO_NAMES),
    Function(attribute="shape", lower=lambda a: a.shape, setter=_assign_shape),
    Function(method="reshape", lower=_reshape_method),
    Function(np.ravel, lower=ravel, method="ravel", names=lambda call: raveled(call.names())),
    Function(method="flatten", lower=flatten),
)

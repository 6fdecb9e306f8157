"""Views under other shapes: transposes, reshapes, and axes added or dropped."""

from __future__ import annotations

from functools import partial
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.host import Result, data_dependent_size, host_call
from anyshape._ops.lowering.operands import (
    BOOL,
    WHOLE,
    as_array,
    as_operand,
    axes_of,
    axis_of,
    is_sequence,
    shape_of,
)
from anyshape._ops.lowering.views import copied, narrowed, reshaped
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray, guard_if_shared
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import expect, from_sym, is_data_dependent, to_sym


def _like(source: TracedArray, view: int) -> TracedArray:
    """A view of `source`. A scalar stays one where the view has no axis either."""
    return source if source.is_scalar and not build().dims(view) else source.viewed(view)


@implements(np.transpose, np.permute_dims, attribute="T")
def transpose(a: Any, axes: Any = None) -> TracedArray:
    a = a if type(a) is TracedArray else as_array(a)
    order = range(a.ndim - 1, -1, -1) if axes is None else axes_of(axes, a.ndim)
    return _like(a, build().transpose(a.node, list(order)))


@implements(method="transpose")
def _transpose_method(a: TracedArray, *axes: Any) -> TracedArray:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> TracedArray:
    a = as_array(a)
    first, second, order = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim), list(range(a.ndim))
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Any, /) -> TracedArray:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> TracedArray:
    a = as_array(a)
    if source is None or destination is None:
        raise TypeError("an axis must be an integer")
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(
        a, [moved[place] if place in moved else next(others) for place in range(a.ndim)]
    )


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> TracedArray:
    array, axes = as_operand(a), list(axis) if is_sequence(axis) else [axis]
    added = axes_of(axes, array.ndim + len(axes))
    key = [None if place in added else WHOLE for place in range(array.ndim + len(added))]
    return array.viewed(build().index(array.node, key))


def atleast(rank: int, a: Any) -> TracedArray:
    """`a` with axes of size 1 added as `atleast_1d`, `atleast_2d` and `atleast_3d` add them."""
    array = as_array(a)
    if array.ndim >= rank:
        return array
    return atleast(2, array)[..., None] if rank == 3 else array[(None,) * (rank - array.ndim)]


def _each_atleast(rank: int, *arrays: Any) -> Any:
    results = tuple(atleast(rank, a) for a in arrays)
    return results[0] if len(results) == 1 else results


for _rank in (1, 2, 3):
    implements(getattr(np, f"atleast_{_rank}d"))(partial(_each_atleast, _rank))


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> TracedArray:
    a = a if type(a) is TracedArray else as_array(a)
    if axis is None:
        dropped = [place for place, size in enumerate(a.shape) if size == 1]
    else:
        dropped = list(axes_of(axis, a.ndim))
        if type(axis) is list or not all(expect(a.shape[place], "eq", 1) for place in dropped):
            raise ValueError("cannot squeeze out an axis whose size is not 1")
    return (
        _like(
            a, build().index(a.node, [0 if place in dropped else WHOLE for place in range(a.ndim)])
        )
        if dropped
        else a
    )


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> TracedArray:
    source, dims = as_array(array), [to_sym(size) for size in shape_of(shape)]
    return source.viewed(build().broadcast_to(source.node, dims), is_writable=False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[TracedArray, ...]:
    arrays = [as_array(arg) for arg in args]
    shape = broadcast_shapes(*(array.shape for array in arrays))
    views = tuple(a if a.shape == shape else broadcast_to(a, shape) for a in arrays)

    def check() -> None:
        # NumPy's views may be written, with a warning, and no plan can make such a one.
        if any(view.storage.is_returned and not view.is_writable for view in views):
            abandon("a result of `broadcast_arrays` is returned", "return a `.copy()` of it")

    current().checks_at_end.append(check)
    return views


@implements(np.broadcast_shapes)
def broadcast_shapes(*shapes: Any) -> tuple[Size, ...]:
    sizes = [[to_sym(size) for size in shape_of(shape)] for shape in shapes]
    if not all(expect(from_sym(size), "ge", 0) for shape in sizes for size in shape):
        raise ValueError("negative dimensions are not allowed")
    return tuple(map(from_sym, build().broadcast_shapes(sizes)))


@implements(method="view")
def _view_method(a: TracedArray) -> TracedArray:
    return _like(a, a.node)


def _reshaped(a: TracedArray, dims: Any, question: Any) -> TracedArray:
    """`a` under `dims`: a view if the answer to the layout `question` is yes, and else a copy."""
    answer = a.ask(question)
    # At unknown strides a plan reshapes with no copy where it can, which `ravel` does not.
    # Only an argument that is declared by its type is taken to be contiguous.
    is_declared = a.storage.version == a.storage.argument and not current().has_data_dependent_sizes
    is_open = answer.example is None and type(question) is str and not is_declared
    source = copied(a) if answer.example is False or is_open else a
    result = source.viewed(build().reshape(source.node, dims))
    guard_if_shared(a, result, answer)
    return result


def _start_if_it_fits(line: np.ndarray[Any, Any], sizes: list[int]) -> np.ndarray[Any, Any]:
    line.reshape(sizes)
    return np.empty(0, bool)


def _reshaped_on_host(line: TracedArray, sizes: list[Size]) -> TracedArray:
    """A view of a vector whose length only the host can check, such as that of `bincount`."""
    # The start is always 0. As a data-dependent size, it keeps every use of the view after the check.
    start = data_dependent_size()
    host_call(_start_if_it_fits, [line, sizes], {}, [Result(BOOL, [start])])
    return reshaped(narrowed(line, 0, start, math.prod(sizes)), sizes)


def _row_major(a: TracedArray, order: Any) -> TracedArray:
    """`a`, or its transpose, such that row-major order on it is `order` on `a`."""
    if order not in ("C", "F", None):
        abandon(f"reshaping in order {order!r} is not supported")
    return transpose(a) if order == "F" else a


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C") -> TracedArray:
    a = _row_major(a if type(a) is TracedArray else as_array(a), order)
    sizes = shape_of(shape)
    if (
        a.ndim == 1
        and is_data_dependent(a.shape[0])
        and all(not is_data_dependent(n) and n >= 0 for n in sizes)
    ):
        return _row_major(_reshaped_on_host(a, sizes[::-1] if order == "F" else sizes), order)
    wanted = [to_sym(size) for size in sizes]
    dims = list(build().reshaped_dims(a.node, wanted[::-1] if order == "F" else wanted))
    if build().reshape_may_copy(a.node, dims) and not a.is_scalar:
        return _row_major(_reshaped(a, dims, dims), order)
    return _row_major(_like(a, build().reshape(a.node, dims)), order)


@implements(method="reshape")
def _reshape_method(a: TracedArray, shape: Any, /, *rest: Any, order: Any = "C") -> TracedArray:
    return reshape(a, (shape, *rest) if rest else shape, order)


@implements(attribute="size")
def size_of(a: TracedArray) -> Size:
    return math.prod(a.shape)


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: Any = "C") -> TracedArray:
    a = _row_major(as_array(a), order)
    return _reshaped(a, [to_sym(size_of(a))], "C")


@implements(method="flatten")
def flatten(a: TracedArray, order: Any = "C") -> TracedArray:
    a = _row_major(a, order)
    copy = copied(a)
    return copy.viewed(build().reshape(copy.node, [to_sym(size_of(a))]))


RECORDS = ()

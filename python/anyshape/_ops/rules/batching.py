"""The tools for a record's `batch`, which makes one host call for all the rows of a `vmap`.

A rule gets a `Batch` and the call's arguments, in which each batched array has one more axis in
front. It returns the results with that axis, or `None` to have a loop over the rows instead.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

from anyshape._ops.lowering.views import copied, reshaped, with_axes_at
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, pinned, scalar_of


class Batch:
    def __init__(self, function: Callable[..., object], size: Size, batched: set[Node]) -> None:
        self.function, self.size, self._batched = function, size, batched

    def call(self, /, *args: object, **kwargs: object) -> Any:
        """Traces the function on other arguments."""
        return proxy_of(self.function)(*args, **kwargs)

    def has(self, value: Any) -> bool:
        """Whether `value` is batched, or holds something that is."""
        if type(value) in (tuple, list):
            return any(map(self.has, value))
        return type(array := scalar_of(value)) is TracedArray and array.node in self._batched

    def rank(self, array: TracedArray) -> int:
        """That of one row."""
        return len(array.shape) - self.has(array)

    def stacked(self, array: TracedArray, rank: int = 0) -> TracedArray:
        """`array` with the batch axis, and with axes of size 1 to give its rows at least `rank`."""
        own, array = self.rank(array), TracedArray(array.node, array.dtype)
        first, row = 1 + max(rank - own, 0), array.shape[array.ndim - own :]
        places = [*[0] * (array.ndim - own), *range(first, first + own)]
        return with_axes_at(array, places, [self.size, *[1] * (first - 1), *row])


def as_a_stack(batch: Batch, a: TracedArray, /, *args: object, **kwargs: object) -> object:
    """The rule of a function that takes a stack of matrices."""
    if batch.has([args, [*kwargs.values()]]):
        return None
    return batch.call(batch.stacked(a), *args, **kwargs)


def by_elements(batch: Batch, /, *inputs: Any, **options: object) -> object:
    """The rule of a ufunc."""
    arrays = [x for x in inputs if type(x) is TracedArray]
    has_batched_number = any(batch.has(x) for x in inputs if type(x) is not TracedArray)
    if has_batched_number or options.keys() & {"out", "where"}:
        return None
    rank = max(map(batch.rank, arrays))
    return batch.call(*(batch.stacked(x, rank) if batch.has(x) else x for x in inputs), **options)


def as_columns(batch: Batch, a: Any, b: Any, /, *args: object, **kwargs: object) -> object:
    """The rule of a solver, if the rows share its matrix, which is then factored once."""
    if batch.has([a, args, [*kwargs.values()]]) or type(b) is not TracedArray:
        return None
    if batch.rank(b) not in (1, 2) or len(getattr(a, "shape", ())) != 2:
        return None
    columns = copied(batch.stacked(b).swapaxes(0, 1))
    sides = reshaped(columns, [columns.shape[0], math.prod(columns.shape[1:])])
    return reshaped(batch.call(a, sides, *args, **kwargs), columns.shape).swapaxes(0, 1)


def as_systems(batch: Batch, a: Any, b: Any, /) -> object:
    """The rule of `np.linalg.solve`."""
    if type(a) is not TracedArray or type(b) is not TracedArray:
        return None
    if (solution := as_columns(batch, a, b)) is not None:
        return solution
    is_vector, rank = batch.rank(b) == 1, max(batch.rank(a), batch.rank(b))
    b = batch.stacked(b, rank - 1)[..., None] if is_vector else batch.stacked(b, rank)
    solution = batch.call(batch.stacked(a, rank), b)
    return solution[..., 0] if is_vector else solution


def by_lines(batch: Batch, a: TracedArray, /, *args: object, **kwargs: object) -> object:
    """The rule of a function that works along one `axis` of its first argument."""
    try:
        bound = inspect.signature(batch.function).bind(a, *args, **kwargs)
    except (TypeError, ValueError):
        return None
    axis = pinned(bound.arguments.get("axis", bound.signature.parameters["axis"].default))
    axis = 0 if axis is None and batch.rank(a) == 1 else axis
    if batch.has([args, [*kwargs.values()]]) or type(axis) is not int or not batch.rank(a):
        return None
    bound.arguments["axis"] = axis + (axis >= 0)
    return batch.call(batch.stacked(a), *bound.args[1:], **bound.kwargs)

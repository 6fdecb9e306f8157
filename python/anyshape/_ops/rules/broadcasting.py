"""Broadcasting a cotangent, and undoing that. Where only the run can tell how, the host does it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import broadcast_to
from anyshape._ops.lowering.host import Result, host_call
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import is_certain
from anyshape._tracer.vocabulary import Lowering


def sum_to(array: np.ndarray[Any, Any], shape: tuple[int, ...]) -> object:
    sizes = (1,) * (np.ndim(array) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    return np.sum(array, axes).reshape(shape)


def stretch_to(array: np.ndarray[Any, Any], shape: tuple[int, ...]) -> object:
    return np.broadcast_to(array, shape).copy()


def _resized(function: Lowering, array: TracedArray, shape: Sequence[Size]) -> TracedArray:
    return host_call(function, [array, tuple(shape)], {}, [Result(array.dtype, shape)])[0]


def _is_known(small: Sequence[Size], large: Sequence[Size]) -> bool:
    """Whether it is known along which axes the sizes `small` are broadcast to `large`."""
    pairs = zip(small[::-1], large[::-1], strict=False)
    return all(is_certain(a, "eq", 1) or is_certain(a, "eq", b) for a, b in pairs)


def summed_to(term: Any, shape: Sequence[Size]) -> Any:
    """`term`, summed along the axes in which an array of `shape` is broadcast to it."""
    # A value that is assigned may have more axes than its place, if they are of size 1.
    term = term[(None,) * (len(shape) - term.ndim)] if len(shape) > term.ndim else term
    if not _is_known(shape, term.shape):
        return _resized(sum_to, term, shape)
    extra = term.ndim - len(shape)
    term = term.sum(tuple(range(extra))) if extra else term
    axes = [i for i, size in enumerate(shape) if not is_certain(size, "eq", term.shape[i])]
    return term.sum(tuple(axes), keepdims=True) if axes else term


def stretched_to(array: TracedArray, shape: Sequence[Size]) -> TracedArray:
    """`array` broadcast to `shape`."""
    is_known = _is_known(array.shape, shape)
    return broadcast_to(array, shape) if is_known else _resized(stretch_to, array, shape)

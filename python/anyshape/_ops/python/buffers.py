"""How numbers lie in the buffers of a packed list, and the real lists that go in and come out.

There is one buffer for each dtype. If the items may be of several types, a last one has each item's
position among those: `[0.0, np.float64(1)]` is the buffers `[0.0, 1.0]` and `[0, 1]`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from anyshape._base.originals import np
from anyshape._core import holds_only
from anyshape._ops.lowering.arguments import DType
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber

Array: TypeAlias = "np.ndarray[Any, Any]"

TAG = np.dtype(np.int8)
_MOST_TYPES = 4
_PYTHON = (bool, int, float, complex)
_NUMPY = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
)
_TYPES: dict[str, type] = {
    **{kind.__name__: kind for kind in _PYTHON},
    **{f"np.{name}": np.dtype(name).type for name in _NUMPY.split()},
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


class Format(NamedTuple):
    types: tuple[type, ...]
    """Those that an item may have, in the order in which they have been met."""
    dtypes: tuple[DType, ...]
    """Of each buffer of values."""

    @property
    def is_mixed(self) -> bool:
        return len(self.types) > 1

    @property
    def buffers(self) -> tuple[DType, ...]:
        """The dtypes of all the buffers."""
        return (*self.dtypes, TAG) if self.is_mixed else self.dtypes

    def buffer_of(self, kind: type) -> int:
        return self.dtypes.index(np.dtype(kind))


@functools.cache
def format_of(names: str) -> Format:
    """A graph holds a format as the names of its types, such as `"float np.float64"`."""
    types = tuple(_TYPES[name] for name in names.split())
    return Format(types, tuple(dict.fromkeys(map(np.dtype, types))))


def type_of(item: Any) -> type:
    """The real type of a number that a buffer can hold, or else a type that none can."""
    kind: type = type(item)
    if kind is TracedArray and item.is_scalar:
        kind = item.dtype.type
    elif kind is TracedNumber and not item.either:
        kind = item.kind
    elif kind is int and not -(2**63) <= item < 2**63:
        kind = object
    return kind


def names_of(types: Iterable[type]) -> str:
    """The format for items of these types, which is empty if there is none."""
    distinct = dict.fromkeys(types)
    is_possible = len(distinct) <= _MOST_TYPES and all(kind in _NAMES for kind in distinct)
    return " ".join(map(_NAMES.__getitem__, distinct)) if is_possible else ""


def to_buffer(names: str, position: int, items: Any) -> Array | None:
    """One buffer of a real list or tuple, or `None` if they do not have this format."""
    form = format_of(names)
    dtype = form.buffers[position]
    if items and (type(items[0]) not in form.types or not holds_only(items, form.types)):
        return None
    if position == len(form.dtypes):
        tags = {kind: tag for tag, kind in enumerate(form.types)}
        return np.fromiter(map(tags.__getitem__, map(type, items)), dtype, len(items))
    if len(form.dtypes) > 1:
        own = [kind for kind in form.types if np.dtype(kind) == dtype]
        items = [item if type(item) in own else 0 for item in items]
    try:
        return np.fromiter(items, dtype, len(items))
    except OverflowError:
        return None


def to_list(names: str, length: int, *buffers: Array) -> list[Any]:
    """The real list."""
    form = format_of(names)

    def numbers(kind: type, picked: slice | Array) -> list[Any]:
        values = buffers[form.buffer_of(kind)][:length][picked]
        return values.tolist() if kind in _PYTHON else [*values]

    if not form.is_mixed:
        return numbers(form.types[0], slice(None))
    # Most items are usually of one type, so the others are put in afterwards.
    tags = buffers[-1][:length]
    places = {kind: np.flatnonzero(tags == tag) for tag, kind in enumerate(form.types)}
    *others, usual = sorted(form.types, key=lambda kind: len(places[kind]))
    items = numbers(usual, slice(None))
    for kind in others:
        for place, item in zip(places[kind].tolist(), numbers(kind, places[kind]), strict=True):
            items[place] = item
    return items

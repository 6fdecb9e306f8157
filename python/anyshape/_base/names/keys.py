"""Indexing a named array, as in `x[0, mask]` or `x[{"H": 0}]`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anyshape._base.names.operands import is_mapping, real_or_proxy, stripped, unified
from anyshape._core import DimNames, WithNames

_BASIC = frozenset((int, slice, type(None), type(Ellipsis)))


def _part(item: object, array: object) -> Any:
    """An item of a key as `DimNames.indexed` takes it."""
    if type(item) in _BASIC:
        return item
    if isinstance(item, str):
        raise IndexError(
            f"a name such as {item!r} is no index\nhelp: index by name as in `x[{{{item!r}: 0}}]`"
        )
    positions = real_or_proxy(np.asarray, array)(stripped(item))
    return unified(DimNames.unnamed(positions.ndim), item), positions.dtype.kind == "b"


def _by_position(names: DimNames, key: dict[str | int, object]) -> tuple[object, ...]:
    """The tuple for a key such as `{"H": 0}`."""
    items = dict(zip(names.axes(list(key)), key.values(), strict=True))
    for item in items.values():
        if item is None or item is Ellipsis or isinstance(item, bool):
            raise IndexError(f"{item!r} cannot index one dimension")
    return tuple(items.get(axis, slice(None)) for axis in range(len(names)))


def resolved(x: WithNames, key: Any) -> tuple[Any, DimNames]:
    """`key` as NumPy takes it, and the names of `x[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, items)):
        return key, x._names.indexed(items)
    if isinstance(key, str) and x._array.dtype.names:
        return key, x._names.outer(DimNames.unnamed(x._array.dtype[key].ndim))
    if is_mapping(key):
        return resolved(x, _by_position(x._names, key))
    return stripped(key), x._names.indexed([_part(item, x._array) for item in items])

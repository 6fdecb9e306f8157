"""`isel`: indexing in which dimensions pair up only if they have the same name, as in xarray."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from anyshape._base.names.operands import (
    is_single,
    names_of,
    real_or_proxy,
    refuse_xarray,
    stripped,
)
from anyshape._base.originals import np
from anyshape._core import DimNames

if TYPE_CHECKING:
    from anyshape._named.array import NamedArray

Label = str | int
"""The name of a dimension, or the position of a wildcard."""
Positions = tuple[Any, tuple[Label, ...]]
"""A plain array of indices, and the labels of its dimensions."""
_MASK = "a mask in `isel` has one dimension, which is the one that it indexes"


def selected(x: NamedArray, indexers: Mapping[Any, Any]) -> NamedArray:
    """Applies each indexer that keeps or drops its dimension, then those that bring new ones."""
    items = dict(zip(x._names.axes(list(indexers)), indexers.values(), strict=True))
    # Keyed by the axis from the end, which does not move as earlier axes are dropped.
    bringing: dict[int, Positions] = {}
    for axis in sorted(items, reverse=True):
        item = items[axis]
        refuse_xarray(item)
        if not is_single(item):
            names = names_of(item, x._array).as_tuple()
            positions = real_or_proxy(np.asarray, x._array)(stripped(item))
            if names not in ((None,), (x.names[axis],)):
                bringing[axis - x.ndim] = positions, _labels(names, positions.dtype.kind)
                continue
            # An empty list would be an array of floats.
            is_empty = positions.dtype.kind == "f" and not hasattr(item, "dtype") and not len(item)
            item = slice(0) if is_empty else positions
        elif getattr(item, "dtype", None) == np.dtype(bool):
            raise IndexError(_MASK)
        x = x[{axis: item}]
    return _gathered(x, bringing) if bringing else x


def _labels(names: tuple[str | None, ...], kind: str) -> tuple[Label, ...]:
    if kind == "b":
        raise IndexError(_MASK)
    if None in names:
        raise IndexError(
            "an indexer of several dimensions needs a name for each\nhelp: give them with `named`"
        )
    return tuple(filter(None, names))


def _gathered(x: NamedArray, bringing: dict[int, Positions]) -> NamedArray:
    """`x` at these positions. Each label has its place in the result where it first appears."""
    brought = {label for _, labels in bringing.values() for label in labels}
    indexed: dict[int, Positions] = {}
    kept: dict[int, Label] = {}
    order: dict[Label, None] = {}
    for axis, name in enumerate(x.names):
        if axis - x.ndim in bringing:
            indexed[axis] = bringing[axis - x.ndim]
        elif name and name in brought:
            indexed[axis] = real_or_proxy(np.arange, x._array)(x.shape[axis]), (name,)
        else:
            kept[axis] = name or axis
        order |= dict.fromkeys(indexed[axis][1] if axis in indexed else [kept[axis]])

    sizes: dict[Label, int] = {}
    for positions, labels in indexed.values():
        for label, size in zip(labels, positions.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                raise IndexError(f"{label!r} has the sizes {sizes[label]} and {size} in `isel`")

    def aligned(positions: Any, labels: tuple[Label, ...]) -> Any:
        moved = positions.transpose([labels.index(label) for label in sizes if label in labels])
        return moved[tuple(slice(None) if label in labels else None for label in sizes)]

    array = x._array.transpose([*indexed, *kept])[tuple(aligned(*p) for p in indexed.values())]
    found = [*sizes, *kept.values()]
    names = [label if isinstance(label, str) else None for label in order]
    array = array.transpose([found.index(label) for label in order])
    return x._with(array, DimNames.unnamed(len(names)).renamed(names))

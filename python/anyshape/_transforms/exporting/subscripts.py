"""`x[key]` and `x[key] = value` in full, for the keys that a graph leaves to NumPy."""

from __future__ import annotations

import functools
from typing import Any

from anyshape._base.originals import np
from anyshape._transforms.exporting import indexing, integers
from anyshape._transforms.exporting.floats import trunc
from anyshape._transforms.exporting.net import (
    BOOL,
    FLOAT64,
    GREATEST,
    INT64,
    UINT64,
    DType,
    Int,
    Tensor,
    check,
    checked,
    op,
    refuse,
)
from anyshape._transforms.exporting.tensors import (
    Value,
    all_of,
    as_real,
    cast,
    converted,
    expand_like,
    flattened,
    iota,
    leading,
    maximum,
    minimum,
    reshape,
    reshape_like,
    shape,
    size,
    sizes,
    squeeze,
    take,
    transpose,
    unsqueeze,
    volume,
    where,
)


def as_index(index: Any) -> Tensor:
    """An int, a list or an array as `int64`."""
    index = as_real(index)
    return cast(minimum(index, GREATEST) if index.dtype == UINT64 else index, INT64)


def nonzero(x: Value) -> list[Tensor]:
    mask = as_real(converted(x, BOOL))
    found = op("NonZero", mask, dtype=INT64, rank=2)
    return [take(found, axis, 0) for axis in range(mask.rank)]


def slice_bounds(length: Int, *ends: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The first index of a slice, its step and its length, as `range(length)[slice(*ends)]` has."""
    step = as_index(1 if ends[2] is None else ends[2])
    if not step.value:
        check(~step.equals(0), "the step of a slice is not zero")
    is_back = step < 0
    low = -cast(is_back, INT64)
    high = low + length

    def bound(end: Any, default: Tensor) -> Tensor:
        if end is None:
            return default
        return minimum(maximum(indexing.from_the_start(as_index(end), length), low), high)

    start, stop = (
        bound(ends[0], where(is_back, high, low)),
        bound(ends[1], where(is_back, low, high)),
    )
    return start, step, maximum(-integers.floor_divide(start - stop, step), 0)


def _item(item: Any) -> Any:
    """An item of a key, with any index or mask as a tensor."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    array = as_real(item)
    if array.dtype == BOOL and not array.rank:
        refuse("a single bool is used as an index")
    return array if array.dtype == BOOL else as_index(array)


def _width(item: Any) -> int:
    """How many axes an item of a key uses."""
    if isinstance(item, Tensor) and item.dtype == BOOL:
        return item.rank
    return int(item is not None and item is not Ellipsis)


def _require_fit(mask: Tensor, x: Tensor, axis: int) -> None:
    lengths = op("Shape", x, dtype=INT64, rank=1, start=axis, end=axis + mask.rank)
    check(all_of(lengths.equals(shape(mask))), "a mask has the sizes of the axes that it indexes")


def getitem(x: Tensor, key: Any) -> Tensor:
    items = [*map(_item, key if isinstance(key, tuple) else (key,))]
    axis, picks = 0, dict[int, Tensor]()
    for item in items:
        if item is Ellipsis:
            axis += x.rank - sum(map(_width, items)) - items[: items.index(item)].count(None)
        elif item is None:
            x, axis = unsqueeze(x, [axis]), axis + 1
        elif isinstance(item, slice):
            if item != slice(None):
                start, step, count = slice_bounds(size(x, axis), item.start, item.stop, item.step)
                x = take(x, iota(count) * step + start, axis)
            axis += 1
        elif item.dtype == BOOL:
            _require_fit(item, x, axis)
            if sum(isinstance(other, Tensor) for other in items) == 1 and item.rank == 1:
                picks[axis] = item
            else:
                picks |= dict(enumerate(nonzero(item), axis))
            axis += item.rank
        else:
            picks[axis], axis = item, axis + 1
    if not picks:
        return x
    first, *others = picks
    if picks[first].dtype == BOOL:
        return op("Compress", checked(x), picks[first], axis=first)
    model = functools.reduce(expand_like, picks.values())
    indices = [expand_like(index, model) if others else index for index in picks.values()]
    found = indexing.gather(x, [*picks], indices)
    # The axes of the indices stay in their place if nothing comes between them in the key.
    places = [at for at, item in enumerate(items) if isinstance(item, Tensor)]
    before = first if places[-1] - places[0] < len(places) else 0
    return transpose(found, leading(range(model.rank, model.rank + before), found.rank))


def assigned(value: Any, dtype: DType) -> Value:
    """`value` as an array of `dtype` takes it. A single number that does not fit raises."""
    if not isinstance(value, Tensor) or value.rank or dtype.kind not in "iu":
        return converted(value, dtype)
    if not np.can_cast(value.dtype, dtype):
        whole = trunc(cast(value, FLOAT64)) if value.dtype.kind == "f" else value
        stored = cast(cast(value, dtype), whole.dtype)
        check(cast(stored, FLOAT64).equals(cast(whole, FLOAT64)), f"a number fits in {dtype}")
    return cast(value, dtype)


def broadcast_to(value: Tensor, model: Tensor) -> Tensor:
    spread = expand_like(squeeze(value, range(value.rank - model.rank)), model)
    if value.rank:
        check(all_of(shape(spread).equals(shape(model))), "a value fits where it is written")
    return checked(spread)


def positions(x: Tensor) -> Tensor:
    return reshape(iota(volume(sizes(x))), sizes(x))


def put(x: Tensor, places: Tensor, values: Tensor, combine: str | None = None) -> Tensor:
    """`x` with `values` at these row-major positions."""
    written = indexing.scatter(flattened(x), [0], [flattened(places)], flattened(values), combine)
    return reshape_like(written, x)


def setitem(x: Tensor, key: Any, value: Tensor, combine: str | None = None) -> Tensor:
    places = getitem(positions(x), key)
    return put(x, places, broadcast_to(value, places), combine)


def set_flat(x: Tensor, key: Any, value: Tensor) -> Tensor:
    """The values are used again and again, as far as they are needed."""
    places, values = flattened(getitem(flattened(positions(x)), key)), flattened(value)
    cycle = integers.remainder(iota(size(places, 0)), size(values, 0))
    return put(x, places, take(values, cycle, 0))

"""Quicker ways for the host to read than `array[key]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape import _core
from anyshape._base.originals import np

Key = tuple[Any, ...]


def _take_rows(array: np.ndarray[Any, Any], key: Key) -> Any:
    (rows,) = key
    is_usual = array.flags.c_contiguous and rows.flags.c_contiguous and array.size
    return array.take(rows, 0) if is_usual else array[rows]


def shortcut_for(key: Key, rank: int) -> Callable[..., Any] | None:
    """`take` is quicker than indexing for rows, though not for elements."""
    index = key[0]
    if len(key) != 1 or not index.ndim:
        return None
    if index.dtype.kind == "b":
        return _core.read_masked
    return _take_rows if rank > 1 and np.can_cast(index.dtype, np.intp) else None

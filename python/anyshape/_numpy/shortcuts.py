"""Quicker ways for the host to gather rows than `array[key]`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Key = tuple[Any, ...]


def _take_rows(array: np.ndarray[Any, Any], key: Key) -> Any:
    (rows,) = key
    is_usual = array.flags.c_contiguous and rows.flags.c_contiguous and array.size
    return array.take(rows, 0) if is_usual else array[rows]


def _compress_rows(array: np.ndarray[Any, Any], key: Key) -> Any:
    (mask,) = key
    is_usual = array.flags.c_contiguous and array.shape[:1] == mask.shape
    return array.compress(mask, 0) if is_usual else array[mask]


def shortcut_for(key: Key, rank: int) -> Callable[..., Any] | None:
    """`take` and `compress` are quicker than indexing for rows, though not for elements."""
    index = key[0]
    if rank < 2 or len(key) != 1 or not index.ndim:
        return None
    if index.dtype.kind == "b":
        return _compress_rows if index.ndim == 1 else None
    return _take_rows if np.can_cast(index.dtype, np.intp) else None

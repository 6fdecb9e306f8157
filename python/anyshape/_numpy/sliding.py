"""`sliding_window_view`, for small windows. No index map can express it, so it is a mirror."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any, NoReturn

import numpy as np

from anyshape._numpy.mirrors import Mirror
from anyshape._numpy.operands import as_array, axes_of, shape_of
from anyshape._numpy.shapes import transpose
from anyshape._numpy.windows import allocated, copied, window
from anyshape._trace.array import Answer, TracedArray
from anyshape._trace.context import abandon
from anyshape._trace.numbers import expect
from anyshape._trace.vocabulary import implements

_LARGEST_WINDOW = 64
"""The array is copied once for each element of a window."""


def _refuse(*args: object) -> NoReturn:
    abandon("a sliding window is returned, or its memory is shared", "reduce it, or `.copy()` it")


class _Windows(Mirror):
    def ask(self, array: TracedArray, question: Any) -> Answer:
        return Answer(False, _refuse)

    def derivation(self, array: TracedArray) -> NoReturn:
        _refuse()


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> TracedArray:
    source, widths = as_array(x), [operator.index(width) for width in shape_of(window_shape)]
    pairs = list(zip(axes_of(axis, source.ndim), widths, strict=True))
    if not all(width > 0 and expect(source.shape[i], "ge", width) for i, width in pairs):
        raise ValueError("window shape cannot be larger than input array shape")
    if math.prod(widths) > _LARGEST_WINDOW:
        abandon(f"a sliding window has more than {_LARGEST_WINDOW} elements", "use `np.convolve`")

    def shifted(offsets: tuple[int, ...]) -> TracedArray:
        part = source
        for (i, width), offset in zip(pairs, offsets, strict=True):
            part = window(part, i, offset, source.shape[i] - width + 1)
        return part

    def fetch() -> TracedArray:
        stacked = allocated([*widths, *shifted((0,) * len(pairs)).shape], source.dtype)
        for offsets in itertools.product(*map(range, widths)):
            stacked[offsets] = shifted(offsets)
        # Results follow the real view's strides, where a window's axis ties with the one it is on.
        count = len(pairs)
        along = [*(i + 0.5 for i, _ in pairs), *range(source.ndim)]
        order = sorted(range(stacked.ndim), key=along.__getitem__)
        final = [order.index(i) for i in (*range(count, stacked.ndim), *range(count))]
        return transpose(copied(transpose(stacked, order)), final)

    if source.ndim > 1 and not source.ask("C").guard():
        abandon("a sliding window is taken of an array that is not row-major")
    windows = _Windows(source, lambda: copied(fetch(), "K"), _refuse).whole()
    windows.is_writable = False
    return windows

"""`sliding_window_view`, for small windows. No index map can express it, so it is an emulated view.

Its contents are a stack of shifted copies. Slicing the positions, or reducing each window, works on
the shifted views and makes no copy: `sliding_window_view(v, 2).sum(-1)` is `v[:-1] + v[1:]`.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NoReturn

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import listed
from anyshape._base.originals import math, np
from anyshape._core import DimNames
from anyshape._ops.arrays.shapes import transpose
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Key, ShapeLike
from anyshape._ops.lowering.emulated import EmulatedView
from anyshape._ops.lowering.operands import as_array, axes_of, shape_of
from anyshape._ops.lowering.views import allocated, copied, narrowed, reshaped
from anyshape._ops.records import Function
from anyshape._ops.rules.names import along_repeated_axes
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import Answer, TracedArray
from anyshape._tracer.values.numbers import is_data
from anyshape._tracer.values.symbolic import expect

_LARGEST_WINDOW = 64
"""The array is copied once for each element of a window."""


def _refuse(*args: object) -> NoReturn:
    abandon("a sliding window is returned, or its memory is shared", "reduce it, or `.copy()` it")


class _Windows(EmulatedView):
    """The windows of `source`. `pairs` are (axis, width), and `keys` slice the positions."""

    def __init__(
        self, source: TracedArray, pairs: list[tuple[int, int]], keys: Sequence[Key] = ()
    ) -> None:
        self.pairs, self.keys = pairs, keys
        super().__init__(source, self._copy, _refuse)

    def whole(self) -> TracedArray:
        windows = super().whole()
        windows.is_writable = False
        return windows

    def shifted(self) -> dict[tuple[int, ...], TracedArray]:
        """For each place in a window, the view of what all the windows have there."""
        views = {}
        for offsets in itertools.product(*(range(width) for _, width in self.pairs)):
            part = self.source
            for (i, width), offset in zip(self.pairs, offsets, strict=True):
                part = narrowed(part, i, offset, self.source.shape[i] - width + 1)
            views[offsets] = functools.reduce(operator.getitem, self.keys, part)
        return views

    def _copy(self) -> TracedArray:
        """A copy with the order in memory of NumPy's view, since results follow that order.

        There a window's axis has the stride of the axis that it slides along, and counts as just
        inside that one.
        """
        is_row_major = self.source.ndim < 2 or (
            (answer := self.source.ask("C")).example is not None and answer.guard()
        )
        return copied(self._stacked() if is_row_major else self._interleaved(), "K")

    def _stacked(self) -> TracedArray:
        """The faster way: each shifted view is copied whole, and their stack is transposed."""
        views, count = self.shifted(), len(self.pairs)
        shape = [*(width for _, width in self.pairs), *views[(0,) * count].shape]
        stacked = allocated(shape, self.source.dtype)
        for offsets, view in views.items():
            stacked[offsets] = view
        along = [*(i + 0.5 for i, _ in self.pairs), *range(self.source.ndim)]
        order = sorted(range(stacked.ndim), key=along.__getitem__)
        final = [order.index(i) for i in (*range(count, stacked.ndim), *range(count))]
        return transpose(copied(transpose(stacked, order)), final)

    def _interleaved(self) -> TracedArray:
        """The way for any strides: an axis and its window are filled as one, and then split."""
        views, rank, widths = self.shifted(), self.source.ndim, dict(self.pairs)
        counts = views[(0,) * len(widths)].shape
        sizes = [(count, widths.get(i, 1)) for i, count in enumerate(counts)]
        merged = allocated([n * width for n, width in sizes], self.source.dtype, "K", [self.source])
        for offsets, view in views.items():
            part = merged
            for (i, width), offset in zip(self.pairs, offsets, strict=True):
                part = narrowed(part, i, offset, counts[i], width)
            part.assign(view.node)
        split = reshaped(merged, [*itertools.chain(*sizes)])
        unslid = [i for i in range(rank) if i not in widths]
        order = [*range(0, 2 * rank, 2), *(2 * i + 1 for i in (*widths, *unslid))]
        return transpose(split, order)[(..., *[0] * len(unslid))]

    def ask(self, array: TracedArray, question: object) -> Answer:
        return Answer(False, _refuse)

    def derivation(self, array: TracedArray) -> NoReturn:
        _refuse()


def _whole_windows(array: TracedArray) -> _Windows | None:
    storage = array.storage
    return storage if type(storage) is _Windows and array.node == storage.version else None


def sliced_windows(array: TracedArray, key: Key) -> TracedArray | None:
    """`array[key]`, if that only slices the positions of sliding windows."""
    if (windows := _whole_windows(array)) is None or len(key) > array.ndim:
        return None
    rank = windows.source.ndim
    is_plain = all(type(x) is slice and not (is_data(x.start) or is_data(x.stop)) for x in key)
    if not (is_plain and all(x.start is x.stop is x.step is None for x in key[rank:])):
        return None
    return _Windows(windows.source, windows.pairs, [*windows.keys, key[:rank]]).whole()


def terms_of_windows(array: TracedArray, axes: Sequence[int]) -> list[TracedArray] | None:
    """The shifted views to combine, if a reduction over `axes` reduces each sliding window."""
    windows = _whole_windows(array)
    is_each = windows and list(axes) == list(range(windows.source.ndim, array.ndim))
    return list(windows.shifted().values()) if windows and is_each else None


def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, axis: Axes = None) -> TracedArray:
    source, widths = as_array(x), [operator.index(width) for width in shape_of(window_shape)]
    pairs = list(zip(axes_of(axis, source.ndim), widths, strict=True))
    if not all(width > 0 and expect(source.shape[i], "ge", width) for i, width in pairs):
        raise ValueError("window shape cannot be larger than input array shape")
    if math.prod(widths) > _LARGEST_WINDOW:
        abandon(f"a sliding window has more than {_LARGEST_WINDOW} elements", "use `np.convolve`")
    return _Windows(source, pairs).whole()


def _names(call: Call) -> DimNames:
    return along_repeated_axes(call).outer(DimNames.unnamed(len(listed(call["window_shape"]))))


RECORDS = (
    Function(np.lib.stride_tricks.sliding_window_view, lower=sliding_window_view, names=_names),
)

"""`roll` and `fftshift`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.arrays.shapes import size_of
from anyshape._ops.indexing.gathers import MOST_INDICES
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Count, Operand, dims, on_host
from anyshape._ops.lowering.operands import as_array, axes_of, axis_of, is_sequence
from anyshape._ops.lowering.views import copied, reshaped
from anyshape._tracer.trace import build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, as_size, is_data
from anyshape._tracer.values.symbolic import int_apply, to_sym


def _rolled(a: TracedArray, shifts: Mapping[int, Size]) -> TracedArray:
    # Reduced here, since a huge shift would overflow when it is added to an index.
    reduced = [
        (axis, to_sym(by % int_apply("max", a.shape[axis], 1))) for axis, by in shifts.items()
    ]
    moving = sorted((axis, by) for axis, by in reduced if by != 0)
    return TracedArray(build().roll(a.node, moving), a.dtype) if moving else copied(a, "K")


def _same_shape(a: Operand, shift: Count, axis: Any = None) -> Shape:
    return dims(a)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> TracedArray:
    array = as_array(a)
    shifts, axes = (list(x) if is_sequence(x) else [x] for x in (shift, axis))
    if any(map(is_data, shifts)) or len(axes) > MOST_INDICES:
        return on_host(np.roll, _same_shape)(array, shift, axis)  # type: ignore[no-any-return]
    if axis is None:
        line = _rolled(reshaped(array, [size_of(array)]), {0: sum(map(as_size, shifts))})
        return reshaped(line, array.shape)
    count = max(len(shifts), len(axes))
    totals: dict[int, Size] = {}
    for by, given in zip(*(x * count if len(x) == 1 else x for x in (shifts, axes)), strict=True):
        along = axis_of(given, array.ndim)
        totals[along] = totals.get(along, 0) + as_size(by)
    return _rolled(array, totals)


def _define_half_roll(real: Any, sign: int) -> None:
    @implements(real)
    def function(x: Any, axes: Any = None) -> TracedArray:
        array = as_array(x)
        chosen = axes_of(axes, array.ndim)
        return roll(array, [sign * (array.shape[axis] // 2) for axis in chosen], chosen)


_define_half_roll(np.fft.fftshift, 1)
_define_half_roll(np.fft.ifftshift, -1)


RECORDS = ()

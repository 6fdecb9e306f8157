"""`np.convolve` and `np.correlate`: the primitive `correlate` for a short kernel, else the host."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host_functions import Operand, on_host, volume
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import as_operand, converted
from anyshape._ops.lowering.views import narrowed
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import can_guard, int_apply, prefer, to_sym

_MOST_TAPS = 64


def convolved_shape(a: Operand, v: Operand, mode: str = "full") -> Shape:
    longer, shorter = (int_apply(op, volume(a), volume(v)) for op in ("max", "min"))
    lengths = {"full": longer + shorter - 1, "same": longer, "valid": longer - shorter + 1}
    if mode not in lengths:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    return (lengths[mode],)


def _correlate(a: Operand, v: Operand, mode: str = "valid") -> Shape:
    return convolved_shape(a, v, mode)


def _is_short_filter(signal: TracedArray, taps: TracedArray) -> bool:
    if not (
        signal.ndim == taps.ndim == 1 and np.result_type(signal.dtype, taps.dtype).char in "fd"
    ):
        return False
    sizes = (*signal.shape, *taps.shape)
    is_usual = all(map(can_guard, sizes)) and all(prefer(size, "gt", 0) for size in sizes)
    return is_usual and prefer(sizes[1], "le", _MOST_TAPS)


def _filtered(signal: TracedArray, taps: TracedArray, mode: str) -> TracedArray:
    """The part that `mode` names of all the sliding products."""
    (length,), (count,) = convolved_shape(signal, taps, mode), taps.shape
    overlap = int_apply("min", signal.shape[0], count) - 1
    skipped = {"full": 0, "same": overlap // 2, "valid": overlap}[mode]
    dtype = np.result_type(signal.dtype, taps.dtype)
    vectors = (converted(signal, dtype), converted(taps, dtype))
    current().costs.note_fused(is_scalar=False)
    node = build().correlate(vectors, to_sym(skipped - count + 1), to_sym(length))
    return TracedArray(node, dtype)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> object:
    first, second = as_operand(a), as_operand(v)
    for signal, taps in (first, second), (second, first):
        if _is_short_filter(signal, taps):
            (count,) = taps.shape
            result = _filtered(signal, narrowed(taps, 0, count - 1, count, -1), mode)
            return note_call(np.convolve, [first, second, mode], {}, result)
    return on_host(np.convolve, convolved_shape)(a, v, mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> object:
    signal, taps = as_operand(a), as_operand(v)
    # NumPy swaps a longer kernel with the signal, and then finds another middle.
    if _is_short_filter(signal, taps) and (mode != "same" or prefer(taps.size, "le", signal.size)):
        return note_call(np.correlate, [signal, taps, mode], {}, _filtered(signal, taps, mode))
    return on_host(np.correlate, _correlate)(a, v, mode)

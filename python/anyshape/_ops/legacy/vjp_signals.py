"""Rules for convolution and interpolation."""

from __future__ import annotations

from typing import Any

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import rule
from anyshape._ops.lowering.views import narrowed, reshaped
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.symbolic import int_apply


@rule(np.convolve, np.correlate)
def _convolve(back: Pullback, a: Any, v: Any, mode: Any = None) -> None:
    is_flipped = back.function is np.correlate
    signal, kernel = xp.ravel(a), xp.ravel(v)[:: -1 if is_flipped else 1]
    shorter = int_apply("min", signal.size, kernel.size)
    # NumPy swaps a longer kernel with the signal, and so rounds the other way.
    middle = (shorter - (not (is_flipped and mode == "same" and v.size > a.size))) // 2
    starts = {"full": 0, "same": middle, "valid": shorter - 1, None: (shorter - 1) * is_flipped}
    full = xp.zeros(signal.size + kernel.size - 1, back.g.dtype)
    narrowed(full, 0, starts[mode], back.g.size)[...] = back.g
    if back.wants(a):
        back.add(a, reshaped(xp.correlate(full, kernel), a.shape))
    if back.wants(v):
        back.add(v, reshaped(xp.correlate(full, signal)[:: -1 if is_flipped else 1], v.shape))


@rule(np.interp)
def _interp(
    back: Pullback, x: Any, knots: Any, values: Any, left: Any = None, right: Any = None
) -> None:
    def interp(x: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
        high = xp.minimum(xp.maximum(xp.searchsorted(knots, x, "right"), 1), knots.size - 1)
        low = xp.maximum(high - 1, 0)
        width = knots[high] - knots[low]
        share = xp.where(width == 0, 1, (x - knots[low]) / width)
        inside = values[low] + share * (values[high] - values[low])
        inside = xp.where(x > knots[-1], values[-1] if right is None else right, inside)
        return xp.where(x < knots[0], values[0] if left is None else left, inside)

    back.discards()
    back.through(interp, x, knots, values, left, right)

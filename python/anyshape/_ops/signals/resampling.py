"""`shift` and `zoom` of `scipy.ndimage`, which have derivatives in the image and in `cval`.

Each applies one matrix along each axis. SciPy itself gives that matrix, as its response to each
element in turn, so one rule serves every spline and every boundary.
"""

from __future__ import annotations

import importlib
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import Operand
from anyshape._ops.lowering.operands import FLOAT64
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.ndimage import for_each_axis, like_input
from anyshape._ops.signals.stencils import Array, signal_shape
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Number, is_real_number
from anyshape._tracer.values.symbolic import prefer

_LONGEST = 4096
"""The longest axis that has a derivative, since the matrix takes the square of its length."""


def _shift(
    input: Operand,
    shift: ArrayLike,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: Number = 0.0,
    prefilter: bool = True,
) -> Shape:
    return signal_shape(input)


def _zoom(
    input: Operand,
    zoom: ArrayLike,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: Number = 0.0,
    prefilter: bool = True,
    grid_mode: bool = False,
) -> Shape:
    shape = signal_shape(input)
    factors = for_each_axis(zoom, len(shape))
    if not all(map(is_real_number, factors)):
        abandon("a factor of `zoom` is no Python number")
    return tuple(round(size * factor) for size, factor in zip(shape, factors, strict=True))


def responses(name: str, size: int, amounts: list[Any], axis: int, **options: Any) -> Array:
    """Row `i` is what a function of `scipy.ndimage` makes of a line that is 1 only at `i`."""
    module = importlib.import_module("scipy.ndimage")
    function = {"shift": module.shift, "zoom": module.zoom}[name]
    amount = float(amounts[axis])
    # `zoom` is a plain copy only if every factor is 1. Else it fits a spline along each axis.
    if name == "zoom" and amount == 1 and any(other != 1 for other in amounts):
        amount += 1e-12
    return np.array([function(np.eye(1, size, i)[0], amount, **options) for i in range(size)])


def _resampled_vjp(
    back: Pullback, input: Any, amount: Any, *, cval: Any = 0, **options: Any
) -> None:
    name, g = back.function.__name__, back.g
    if back.wants(amount) or not all(prefer(size, "le", _LONGEST) for size in input.shape):
        return
    amounts = for_each_axis(amount, input.ndim)
    for axis, size in enumerate(input.shape):
        result = Result(FLOAT64, (size, g.shape[axis]))
        (rows,) = host_call(responses, [name, size, amounts, axis], options, [result])
        g = xp.moveaxis(xp.moveaxis(g, axis, -1) @ rows.T, -1, axis)
    back.add(input, g)
    if back.wants(cval):
        blank = xp.zeros(input.shape)
        (share,) = host_call(
            back.function, [blank, amount], options | {"cval": 1}, [Result(FLOAT64, back.y.shape)]
        )
        back.add(cval, share * back.g)


RECORDS = (
    HostFunction(
        "scipy.ndimage.shift",
        result=_shift,
        model_of=like_input,
        is_holomorphic=True,
        vjp=_resampled_vjp,
    ),
    HostFunction(
        "scipy.ndimage.zoom",
        result=_zoom,
        model_of=like_input,
        is_holomorphic=True,
        vjp=_resampled_vjp,
    ),
    Function(responses),
)

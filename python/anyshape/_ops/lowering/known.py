"""Scalars whose values are known before any array is read.

`int(np.ceil(span / dt))` and `range(np.int64(n))` go through NumPy scalars, but depend on no data.
Such a scalar carries a way to work its value out as a Python number, which is used only if a
branch, a size or an index asks for it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import OPERATORS
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    COMPARISONS,
    Known,
    Size,
    TracedNumber,
    as_size,
    is_symbolic,
    known_of,
    lacks_example,
    number_of,
    pinned,
    would_pin,
)
from anyshape._tracer.values.symbolic import (
    float_apply,
    int_apply,
    is_data_dependent,
    statement_of,
    truncated,
    varies,
)

_EXACT = ("add", "sub", "mul", "floordiv", "mod", "neg", "abs", *COMPARISONS)
_SHARED = {OPERATORS[op]: getattr(operator, op) for op in _EXACT} | {np.square: lambda x: x * x}
_SYMBOLIC: dict[type, dict[np.ufunc, Callable[..., Any]]] = {
    np.int64: _SHARED
    | {np.maximum: partial(int_apply, "max"), np.minimum: partial(int_apply, "min")},
    np.float64: _SHARED
    | {
        np.divide: operator.truediv,
        np.sqrt: partial(float_apply, "sqrt"),
        np.floor: partial(float_apply, "floor"),
        np.ceil: partial(float_apply, "ceil"),
        np.rint: partial(float_apply, "round"),
        np.isnan: lambda x: x != x,
        np.isfinite: lambda x: abs(x) < np.inf,
    },
}
"""For each dtype, the ufuncs that Python's arithmetic matches exactly. Others pin their inputs."""


_NUMBERS = (bool, int, float, complex)


def is_known(value: Any) -> bool:
    """Whether `value` is a number or a scalar that no array decides, nor a gradient's parameter."""
    is_plain = type(value) in _NUMBERS or is_symbolic(value) or issubclass(type(value), np.generic)
    is_late = current().rolls and (is_data_dependent(value) or lacks_example(value))
    return not (varies(value) or is_late) if is_plain else known_of(value) is not None


def number_in(dtype: np.dtype[Any], value: Any) -> Any:
    """A known scalar or a Python number, cast to `dtype`, as a Python number."""
    number = number_of(value)
    if is_symbolic(number) and dtype == np.float64:
        return TracedNumber.of_float(statement_of(number))
    if is_symbolic(number) and dtype == np.int64:
        return truncated(number) if number.kind is float else number
    with np.errstate(all="raise"):
        return dtype.type(pinned(number)).item()


def of_ufunc(
    ufunc: np.ufunc,
    inputs: Sequence[Any],
    loop: Sequence[np.dtype[Any]],
    *,
    is_checked: bool = False,
) -> Known:
    """If `is_checked`, it is the ufunc's operator on scalars, which warns of integer overflow."""
    function = _SHARED[ufunc] if is_checked else ufunc
    rule = _SYMBOLIC.get(loop[0].type, {}).get(ufunc)

    def work_out() -> Any:
        numbers = [number_in(dtype, x) for dtype, x in zip(loop, inputs, strict=False)]
        if rule and any(is_symbolic(number) for number in numbers):
            return rule(*numbers)
        with np.errstate(all="raise"):
            return function(
                *(d.type(pinned(x)) for d, x in zip(loop, numbers, strict=False))
            ).item()

    return Known(work_out, pins=not rule or any(map(would_pin, inputs)))


def of_cast(value: Any, dtype: np.dtype[Any]) -> Known | None:
    if not is_known(value) or dtype.kind == "c":
        return None
    pins = dtype.type not in _SYMBOLIC or would_pin(value)
    return Known(partial(number_in, dtype, value), pins)


def of_call(function: Callable[..., Any], inputs: Sequence[Any]) -> Known | None:
    if not all(map(is_known, inputs)) or any(map(is_data_dependent, inputs)):
        return None
    return Known(lambda: function(*(pinned(number_of(x)) for x in inputs)), pins=True)


def remember_elements(vector: TracedArray, element: Callable[[Size], Any]) -> None:
    """Notes how to work out each element of `vector`, until it is written."""
    current().scope.elements[vector.node] = element


def of_element(vector: TracedArray, index: Size) -> Known | None:
    element = current().scope.elements.get(vector.node)
    if not element or is_data_dependent(index):
        return None
    return Known(lambda: element(as_size(index) % vector.shape[0]))

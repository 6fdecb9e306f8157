"""Holding a noted call to what its record demands. With no rule, the proof is undecided."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, reduce

from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import broadcast_to
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.out import write_out, write_out_exactly
from anyshape._ops.lowering.views import allocated
from anyshape._tracer.scope import NotedCall
from anyshape._tracer.trace import current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_data, number_of, pinned
from anyshape._tracer.values.symbolic import float_apply


def demand(call: NotedCall) -> str | None:
    """Raises unless the sizes suit `call`. Returns what it needs of the data; `None` if unknown."""
    function, args, kwargs = call.function, call.args, call.kwargs
    if kwargs.get("out") is not None:
        _fills(function, *args, **kwargs)
        return ""
    owner = getattr(function, "__self__", None)
    if owner is sys.modules["math"] and not any(map(is_data, args)):
        _has_answer(function, list(map(number_of, args)))
        return ""
    if type(owner) is np.ufunc and function == owner.reduce and owner.identity is not None:
        return ""
    if rule := (call.rules or current().vocabulary.rules_of(function)).get("demands"):
        note = rule(*args, **kwargs)
        return None if note is NotImplemented else str(note or "")
    is_of_scalars = all(type(each) is TracedArray and not each.ndim for each in args)
    return "" if is_of_scalars and not kwargs else None


def _fills(function: object, /, *args: object, out: TracedArray, **kwargs: object) -> None:
    """Demands what the same call with no `out` does, and then that its result fits `out`."""
    if is_ufunc := type(function) is np.ufunc:
        broadcast_to(as_operand(kwargs.pop("where", True)), out.shape)
    write = write_out if is_ufunc else write_out_exactly
    write(as_operand(proxy_of(function)(*args, **kwargs)), allocated(out.shape, out.dtype))


def _has_answer(function: Callable[..., object], numbers: list[float | TracedNumber]) -> None:
    """Raises wherever a function of `math` does, on numbers that come from no data."""
    if function is math.log:
        reduce(partial(float_apply, "truediv"), [float_apply("log", x) for x in numbers])
    elif function not in (math.asinh, math.cbrt, math.erf, math.erfc, math.hypot):
        function(*map(pinned, numbers))

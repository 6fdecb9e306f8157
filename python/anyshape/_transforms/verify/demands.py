"""Holding a host call to what its record demands. With no rule, the proof is undecided."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from anyshape._base.originals import math, np
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_data, number_of, pinned
from anyshape._tracer.values.symbolic import float_apply


def demand(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """Requires what a host call demands. Returns what it needs of the data; `None` if unknown."""
    if isinstance(function, partial):
        function, kwargs = function.func, {**function.keywords, **kwargs}
    owner = getattr(function, "__self__", None)
    if owner is sys.modules["math"] and not any(map(is_data, args)):
        _has_answer(function, list(map(number_of, args)))
        return ""
    rule = current().vocabulary.rules_of(function).get("demands")
    if type(owner) is np.ufunc and function == owner.reduce and owner.identity is not None:
        return ""
    if (
        not rule
        and all(type(each) is TracedArray and not each.ndim for each in args)
        and not kwargs
    ):
        return ""
    note = rule(*args, **kwargs) if rule else NotImplemented
    return None if note is NotImplemented else note or ""


def _has_answer(function: Callable[..., float], numbers: list[Any]) -> None:
    """Raises wherever a function of `math` does, on numbers that come from no data."""
    if function is math.log:
        reduce(partial(float_apply, "truediv"), [float_apply("log", x) for x in numbers])
    elif function not in (math.asinh, math.cbrt, math.erf, math.erfc, math.hypot):
        function(*map(pinned, numbers))

"""`math` and `cmath`. What the prologue of a plan cannot work out is a host call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape._base.originals import cmath, math, np
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.scalars import complex_on_host, float_on_host, python_number
from anyshape._ops.python.arithmetic import is_real_scalar
from anyshape._tracer.values.numbers import (
    is_data,
    is_int,
    is_real_number,
    is_symbolic,
    is_weak,
    number_of,
    scalar_of,
    would_pin,
)
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.symbolic import float_apply, is_data_dependent, truncated

_UNARY = """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh fabs
    radians degrees"""
_IN_PROLOGUE = dict.fromkeys(_UNARY.split(), 1) | {"pow": 2, "atan2": 2, "copysign": 2}
"""The functions that the prologue has, and how many arguments each takes there."""
_ON_HOST = "acosh asinh atanh cbrt erf erfc exp2 fmod gamma hypot lgamma remainder"
_COMPLEX = "exp log log10 sqrt sin cos tan sinh cosh tanh rect"


def _has_proxy(numbers: tuple[Any, ...]) -> bool:
    return any(issubclass(type(number), Proxy) for number in numbers)


def _of_floats(real: Callable[..., float], *args: Any) -> object:
    if not (_has_proxy(args) and all(map(is_real_scalar, args))):
        return real(*args)
    if real is math.log and len(args) == 2 and all(map(is_real_number, args)):
        return operator.truediv(*(_of_floats(real, number) for number in args))
    is_in_prologue = _IN_PROLOGUE.get(real.__name__) == len(args)
    if not is_in_prologue or any(is_data(x) or is_data_dependent(x) or would_pin(x) for x in args):
        return float_on_host(real, *args)
    numbers = tuple(map(number_of, args))
    return float_apply(real.__name__, *numbers) if _has_proxy(numbers) else real(*numbers)


def _of_complex(real: Callable[..., Any], on_host: Callable[..., Any], *args: Any) -> object:
    are_numbers = all(is_weak(x) or is_real_scalar(x) for x in args)
    return on_host(real, *args) if are_numbers and _has_proxy(args) else real(*args)


def _symbolic(
    real: Callable[[Any], object], rule: Callable[[Any], object], test: np.ufunc | None = None
) -> None:
    """A function that gives an int or a bool: by `rule` for a traced number, or `test` for data."""

    @implements(real)
    def function(x: Any, /) -> object:
        if test and is_data(x) and is_real_scalar(x):
            return python_number(call(test, scalar_of(x)))
        number = number_of(x) if _has_proxy((x,)) else x
        return (rule if is_symbolic(number) else real)(number)


def _rounding(name: str) -> Callable[[Any], object]:
    return lambda x: x if is_int(x) else truncated(float_apply(name, x))


for _name in (*_IN_PROLOGUE, *_ON_HOST.split()):
    implements(_real := getattr(math, _name))(partial(_of_floats, _real))
for _name in _COMPLEX.split():
    implements(_real := getattr(cmath, _name))(partial(_of_complex, _real, complex_on_host))
implements(cmath.phase)(partial(_of_complex, cmath.phase, float_on_host))
_symbolic(math.floor, _rounding("floor"))
_symbolic(math.ceil, _rounding("ceil"))
_symbolic(math.trunc, lambda x: x if is_int(x) else truncated(x))
_symbolic(math.isnan, lambda x: x != x, np.isnan)
_symbolic(math.isinf, lambda x: abs(x) == math.inf, np.isinf)
_symbolic(math.isfinite, lambda x: abs(x) < math.inf, np.isfinite)


RECORDS = ()

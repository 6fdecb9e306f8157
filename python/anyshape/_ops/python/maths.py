"""`math` and `cmath`. What the prologue of a plan cannot work out is a host call."""

from __future__ import annotations

import importlib.util
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyshape._base.originals import cmath, math, np
from anyshape._ops.elementwise.ufuncs import SCIPY_UFUNCS, call
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.scalars import complex_on_host, float_on_host, python_number
from anyshape._ops.python.arithmetic import is_real_scalar
from anyshape._ops.records import Function, Value
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Size,
    TracedNumber,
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
from anyshape._tracer.vocabulary import Lowering

_UNARY = """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh fabs
    radians degrees"""
_IN_PROLOGUE = dict.fromkeys(_UNARY.split(), 1) | {"pow": 2, "atan2": 2, "copysign": 2}
"""The functions that the prologue has, and how many arguments each takes there."""
_ON_HOST = "acosh asinh atanh cbrt exp2 fmod gamma hypot lgamma"
_COMPLEX = "exp log log10 sqrt sin cos tan sinh cosh tanh rect phase"


def _has_proxy(numbers: Sequence[object]) -> bool:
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


def _of_complex(real: Callable[..., Any], *args: object) -> object:
    on_host = float_on_host if real is cmath.phase else complex_on_host
    are_numbers = all(is_weak(x) or is_real_scalar(x) for x in args)
    return on_host(real, *args) if are_numbers and _has_proxy(args) else real(*args)


def _rounded(name: str, x: TracedNumber) -> Size:
    return x if is_int(x) else truncated(x if name == "trunc" else float_apply(name, x))


_ON_SYMBOLIC: dict[str, Callable[[TracedNumber], object]] = {
    **{name: partial(_rounded, name) for name in ("floor", "ceil", "trunc")},
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
}
"""The functions that give an int or a bool."""


def _int_or_bool(real: Callable[[Any], object], x: object, /) -> object:
    name = real.__name__
    if name.startswith("is") and is_data(x) and is_real_scalar(x):
        return python_number(call(getattr(np, name), scalar_of(x)))
    number = number_of(x) if _has_proxy((x,)) else x
    return _ON_SYMBOLIC[name](number) if is_symbolic(number) else real(number)


_UFUNCS = {"truediv": "divide", "floordiv": "floor_divide", "mod": "remainder", "lgamma": "gammaln"}
"""The ufunc of each function whose name NumPy and SciPy do not share."""


def _vjp(back: Pullback, *numbers: object) -> None:
    """The derivative is that of the ufunc."""
    name = _UFUNCS.get(back.function.__name__, back.function.__name__)
    has_scipy = not hasattr(np, name) and importlib.util.find_spec("scipy")
    ufunc = getattr(importlib.import_module(SCIPY_UFUNCS) if has_scipy else np, name, None)
    if back.function is math.log and len(numbers) == 2:
        back.through(lambda x, base: xp.log(x) / xp.log(base), *numbers)
    elif ufunc and ufunc.nin == len(numbers):
        back.through(lambda *xs: call(ufunc, *(as_operand(x).astype(float) for x in xs)), *numbers)


def _erf_vjp(back: Pullback, x: TracedArray) -> None:
    height = (2 if back.function is math.erf else -2) / math.sqrt(math.pi)
    back.add(x, back.g * height * xp.exp(-x * x))


def _lowering(rule: Callable[..., object]) -> Callable[[object], Lowering]:
    return lambda real: partial(rule, real)


RECORDS = (
    Function(
        *(getattr(math, name) for name in (*_IN_PROLOGUE, *_ON_HOST.split())),
        lower_for=_lowering(_of_floats),
        vjp=_vjp,
    ),
    Function(math.erf, math.erfc, lower_for=_lowering(_of_floats), vjp=_erf_vjp),
    Function(math.remainder, lower_for=_lowering(_of_floats)),
    Function(*(getattr(math, name) for name in _ON_SYMBOLIC), lower_for=_lowering(_int_or_bool)),
    Function(
        *(getattr(cmath, name) for name in _COMPLEX.split()), lower_for=_lowering(_of_complex)
    ),
    Value(operator.truediv, operator.floordiv, operator.mod, operator.pow, vjp=_vjp),
)

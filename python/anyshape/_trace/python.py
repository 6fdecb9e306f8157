"""Python's builtins, `math` and `operator`, as a trace may use them."""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import math
import operator
import sys
from abc import ABCMeta
from collections.abc import Callable
from typing import Any

import numpy as np

from anyshape._contracts.annotations import ArrayAnnotation
from anyshape._contracts.hints import is_union
from anyshape._named import NamedArray
from anyshape._numpy import scalars
from anyshape._numpy.operands import is_data
from anyshape._trace.array import TracedArray, number_of
from anyshape._trace.context import abandon
from anyshape._trace.contracts import fits
from anyshape._trace.data_numbers import held, python_number
from anyshape._trace.functions import SandboxedFunction
from anyshape._trace.instances import Instance, TracedClass, class_stand_in, real_classes
from anyshape._trace.numbers import (
    TracedFloat,
    TracedInt,
    TracedNumber,
    as_size,
    float_apply,
    int_apply,
    is_int,
    is_real_number,
    statement_of,
    truncated,
    varies,
)
from anyshape._trace.outside import Outside, OutsideModule, OutsideObject, state
from anyshape._trace.overrides import heeding_names
from anyshape._trace.special import defines
from anyshape._trace.stand_in import StandIn, TypeStandIn, describe, real_type
from anyshape._trace.vocabulary import allow, implements, traced

# These are pure, and reach their arguments only through special methods, which stand-ins answer
# truly or not at all.
_AS_THEY_ARE = {
    builtins: """abs all any bool dict divmod enumerate filter format frozenset iter list
        map next pow range repr reversed round set slice sorted str sum tuple zip""",
    collections: "OrderedDict",
    functools: "partial reduce",
    itertools: """accumulate chain combinations combinations_with_replacement islice pairwise
        permutations product repeat starmap zip_longest""",
    math: "comb dist factorial frexp fsum gcd isclose isqrt lcm ldexp modf perm prod remainder",
    operator: """abs add and_ eq floordiv ge getitem gt iadd imul invert isub itemgetter itruediv
        le lt matmul mod mul ne neg not_ or_ pos pow sub truediv xor""",
}
for _module, _names in _AS_THEY_ARE.items():
    for _name in _names.split():
        allow(getattr(_module, _name), getattr(_module, _name))
if sys.version_info >= (3, 12):
    implements(sum)(scalars.compensated_sum)


_TESTS_BY_CLASS: tuple[object, ...] = (type.__instancecheck__, ABCMeta.__instancecheck__)


@implements(isinstance)
def _isinstance(value: object, classes: object, /) -> bool:
    classes = real_classes(classes)
    if type(classes) is tuple or is_union(classes):
        return any(_isinstance(value, each) for each in getattr(classes, "__args__", classes))
    if type(classes) is ArrayAnnotation:
        return fits(value, classes)
    if type(classes).__instancecheck__ not in _TESTS_BY_CLASS:
        abandon("`isinstance` is given a class with a test of its own")
    return issubclass(real_type(value), classes)


@implements(issubclass)
def _issubclass(kind: object, classes: object, /) -> bool:
    return issubclass(real_classes(kind), real_classes(classes))


@implements(callable)
def _callable(value: object, /) -> bool:
    return defines(real_type(value), "__call__")


def _type(value: object, /) -> object:
    kind = real_type(value)
    if issubclass(type(value), Outside | Instance) and traced(kind) is None:
        return class_stand_in(value)
    if issubclass(type(value), tuple):
        return type(value)
    return kind if traced(kind) is None else traced(kind)


@implements(getattr)
def _getattr(value: object, name: str, /, *default: object) -> object:
    if name.startswith("__"):
        abandon(f"it reads the special attribute `{name}`")
    if default and not _hasattr(value, name):
        return default[0]
    return getattr(value, name)


_OPEN_TO_VIEW = (OutsideObject, TracedClass, OutsideModule, SandboxedFunction)
"""The stand-ins that can fetch a special attribute through the gate."""


@implements(hasattr)
def _hasattr(value: Any, name: str, /) -> bool:
    kind = type(value)
    if issubclass(kind, TracedArray | TracedNumber):
        return defines(real_type(value), name)
    if issubclass(kind, StandIn) and not issubclass(kind, Outside | Instance):
        abandon(f"the attributes of {describe(value)} are inspected")
    if name.startswith("__") and issubclass(kind, StandIn | tuple) and kind not in _OPEN_TO_VIEW:
        if issubclass(kind, Outside) and name in getattr(state(value)[1].value, "__dict__", ()):
            Outside._refuse(value)
        return defines(real_type(value), name)
    return hasattr(value, name)


@implements(len)
def _len(value: Any, /) -> object:
    return value.shape[0] if type(value) is TracedArray and value.ndim else len(value)


@implements(operator.index)
def _index(value: Any, /) -> object:
    return as_size(value)


def _int(*args: Any, **kwargs: Any) -> object:
    if len(args) != 1 or kwargs or not issubclass(type(args[0]), StandIn):
        return int(*args, **kwargs)
    value = held(number_of(args[0]))
    if type(value) is TracedArray and not value.ndim and value.dtype.kind in "biu":
        return python_number(value, np.int64 if value.dtype.kind == "b" else None)
    if type(value) is TracedFloat:
        return truncated(value)
    return value if type(value) is TracedInt else int(value)


def _float(value: Any = 0.0, /) -> object:
    value = number_of(value) if type(value) is TracedArray else value
    if is_data(value) and scalars.is_real_scalar(held(value)):
        return python_number(held(value), np.float64)
    return TracedFloat(statement_of(value)) if isinstance(value, TracedNumber) else float(value)


def _complex(*parts: Any) -> object:
    is_traced = any(issubclass(type(part), StandIn) for part in parts)
    if is_traced and all(map(scalars.is_real_scalar, parts)):
        return scalars.complex_on_host(complex, *parts)
    return complex(*parts)


allow(type, TypeStandIn(type, _type))
for _kind, _convert in ((int, _int), (float, _float), (complex, _complex)):
    allow(_kind, TypeStandIn(_kind, heeding_names(_kind, _convert)))


def _extremum(real: Callable[..., Any]) -> None:
    """`min` or `max`. Among numbers of one kind it needs no branch, and so no guard."""

    def pick(a: Any, b: Any) -> object:
        kinds = {type(a), type(b)}
        if kinds == {NamedArray} and a.ndim == b.ndim == 0:
            return a._with(pick(a._array, b._array), a._names)
        if TracedInt in kinds and kinds <= {TracedInt, int}:
            return int_apply(real.__name__, a, b)
        if TracedFloat in kinds and kinds <= {TracedFloat, float}:
            return float_apply(real.__name__, a, b)
        if is_data(a) or is_data(b):
            return scalars.extremum(real.__name__, a, b)
        return real(a, b)

    @implements(real)
    def extremum(*args: Any, **kwargs: Any) -> object:
        values = list(args[0]) if len(args) == 1 else args
        return functools.reduce(pick, values) if values and not kwargs else real(values, **kwargs)


def _symbolic(real: Callable[..., Any], rule: Callable[..., object], arity: int = 1) -> None:
    """A function of `math` that follows `rule` on traced numbers."""
    is_float = type(real(*[1.5 if real is math.acosh else 0.5] * arity)) is float

    @implements(real)
    def function(*args: Any) -> object:
        args = tuple(number_of(arg) if type(arg) is TracedArray else arg for arg in args)
        if is_float and any(map(is_data, args)) and all(map(scalars.is_real_scalar, args)):
            return scalars.float_on_host(real, *args)
        is_symbolic = any(isinstance(arg, TracedNumber) for arg in args)
        follows = is_symbolic and len(args) == arity and all(map(is_real_number, args))
        return rule(*args) if follows else real(*args)


def _unless_differentiated(real: Callable[..., float], *numbers: Any) -> object:
    """`real(*numbers)`, which pins them. A gradient could not pass that, but can a host call."""
    return scalars.float_on_host(real, *numbers) if any(map(varies, numbers)) else real(*numbers)


def _rounding(name: str) -> Callable[[Any], object]:
    return lambda x: x if is_int(x) else truncated(float_apply(name, x))


_extremum(min)
_extremum(max)
for _name in """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh fabs
        radians degrees""".split():  # noqa: SIM905
    _symbolic(getattr(math, _name), functools.partial(float_apply, _name))
for _name in ("pow", "atan2", "copysign"):
    _symbolic(getattr(math, _name), functools.partial(float_apply, _name), arity=2)
for _name in "acosh asinh atanh cbrt erf erfc exp2 fmod gamma hypot lgamma".split():  # noqa: SIM905
    _rule = functools.partial(_unless_differentiated, getattr(math, _name))
    _symbolic(getattr(math, _name), _rule, arity=1 + (_name in ("fmod", "hypot")))
_symbolic(math.floor, _rounding("floor"))
_symbolic(math.ceil, _rounding("ceil"))
_symbolic(math.trunc, _int)
_symbolic(math.isnan, lambda x: x != x)
_symbolic(math.isinf, lambda x: abs(x) == math.inf)
_symbolic(math.isfinite, lambda x: abs(x) < math.inf)

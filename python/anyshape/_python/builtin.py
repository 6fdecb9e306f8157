"""The builtins that must know a stand-in when they see one."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from abc import ABCMeta
from collections.abc import Callable
from typing import Any

from anyshape._contracts.annotations import ArrayAnnotation
from anyshape._contracts.hints import is_union
from anyshape._named import NamedArray
from anyshape._numpy.operands import WEAK, as_operand
from anyshape._numpy.scalars import complex_on_host, float_on_host
from anyshape._originals import np
from anyshape._python.data_arithmetic import extremum, is_real_scalar
from anyshape._trace.array import TracedArray
from anyshape._trace.computed import is_data, number_of, would_pin
from anyshape._trace.containers import OutsideList
from anyshape._trace.context import abandon
from anyshape._trace.contracts import fits
from anyshape._trace.data_numbers import IntOfData, held, python_number
from anyshape._trace.functions import SandboxedFunction
from anyshape._trace.instances import Instance, TracedClass, class_stand_in, real_classes
from anyshape._trace.numbers import (
    TracedFloat,
    TracedInt,
    TracedNumber,
    as_size,
    float_apply,
    int_apply,
    is_found,
    statement_of,
    truncated,
)
from anyshape._trace.outside import Outside, OutsideModule, OutsideObject, state
from anyshape._trace.overrides import heeding_names
from anyshape._trace.ranges import TracedRange
from anyshape._trace.special import defines
from anyshape._trace.stand_in import StandIn, TypeStandIn, describe, real_type
from anyshape._trace.vocabulary import allow, implements, traced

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
    if issubclass(kind, TracedArray | TracedNumber | TracedRange):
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
    if type(value) in (OutsideList, TracedRange):
        return type(value)._length(value)
    return value.shape[0] if type(value) is TracedArray and value.ndim else len(value)


@implements(operator.index)
def _index(value: Any, /) -> object:
    return as_size(value)


def _int(*args: Any, **kwargs: Any) -> object:
    if len(args) != 1 or kwargs or not issubclass(type(args[0]), StandIn):
        return int(*args, **kwargs)
    if type(args[0]) is IntOfData:
        return args[0]
    value = held(number_of(args[0]))
    if type(value) is TracedArray and not value.ndim and value.dtype.kind in "biu":
        return python_number(value, np.int64 if value.dtype.kind == "b" else None)
    if type(value) is TracedFloat:
        return truncated(value)
    return value if type(value) is TracedInt else int(value)


def _float(value: Any = 0.0, /) -> object:
    is_float = type(held(value)) is TracedArray and held(value).dtype.kind == "f"
    if (is_data(value) or (is_float and would_pin(value))) and is_real_scalar(held(value)):
        return python_number(held(value), np.float64)
    if is_found(value):
        return python_number(as_operand(value), np.float64)
    value = number_of(value) if type(value) is TracedArray else value
    return TracedFloat(statement_of(value)) if isinstance(value, TracedNumber) else float(value)


def _bool(value: Any = False, /) -> object:
    is_single = type(held(value)) is TracedArray and not held(value).ndim
    return python_number(held(value), bool) if is_single and is_data(value) else bool(value)


def _complex(*parts: Any) -> object:
    is_traced = any(issubclass(type(part), StandIn) for part in parts)
    if is_traced and all(map(is_real_scalar, parts)):
        return complex_on_host(complex, *parts)
    return complex(*parts)


allow(type, TypeStandIn(type, _type))
for _kind, _convert in ((bool, _bool), (int, _int), (float, _float), (complex, _complex)):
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
            return extremum(real.__name__, a, b)
        return real(a, b)

    @implements(real)
    def function(*args: Any, **kwargs: Any) -> object:
        values = list(args[0]) if len(args) == 1 else args
        return functools.reduce(pick, values) if values and not kwargs else real(values, **kwargs)


_extremum(min)
_extremum(max)


def sum_of(start: Any, *terms: Any) -> Any:
    """The host call of `compensated_sum`."""
    return sum(terms, start)


def compensated_sum(values: Any, /, start: Any = 0) -> Any:
    """`sum` from Python 3.12, which corrects the rounding of its own floats as `+` does not."""
    run, rest = [start], iter(values)
    for term in rest:
        if not all(type(x) is bool or type(x) in WEAK for x in (start, term)):
            rest = itertools.chain([term], rest)
            break
        run.append(term)
    kinds = {WEAK.get(type(x), int) for x in run}
    roundings = len(run) - 1 - (type(start) is int and start == 0)
    if roundings < 2 or kinds == {int} or not any(issubclass(type(x), StandIn) for x in run):
        return sum(rest, sum_of(*run))
    on_host: Any = complex_on_host if complex in kinds else float_on_host
    return sum(rest, on_host(sum_of, *run))


if sys.version_info >= (3, 12):
    implements(sum)(compensated_sum)
else:
    allow(sum, sum)

"""The builtins that must know a proxy when they see one."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from abc import ABCMeta
from collections.abc import Callable
from typing import Any

from anyshape._base.contracts.annotations import ArrayAnnotation
from anyshape._base.contracts.hints import is_union
from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._ops.legacy.tables import allow, implements
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.scalars import complex_on_host, float_on_host, python_number
from anyshape._ops.python.arithmetic import extremum, is_real_scalar
from anyshape._ops.records import Instances
from anyshape._tracer.sandbox.containers import ListProxy
from anyshape._tracer.sandbox.contracts import fits_annotation
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
from anyshape._tracer.sandbox.instances import Instance, TracedClass, class_proxy, real_classes
from anyshape._tracer.sandbox.objects import GuardedProxy, ModuleProxy, ObjectProxy, source_of
from anyshape._tracer.sandbox.special import defines
from anyshape._tracer.trace import abandon, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    TracedNumber,
    as_size,
    is_data,
    is_int,
    is_real_number,
    is_symbolic,
    is_symbolic_float,
    is_symbolic_int,
    is_weak,
    number_of,
    scalar_of,
    weak_type,
    would_pin,
)
from anyshape._tracer.values.overrides import dispatching_on_names
from anyshape._tracer.values.proxy import Proxy, TypeProxy, describe, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import (
    float_apply,
    int_apply,
    is_data_dependent,
    statement_of,
    truncated,
)

_TESTS_BY_CLASS: tuple[object, ...] = (type.__instancecheck__, ABCMeta.__instancecheck__)


@implements(isinstance)
def _isinstance(value: object, classes: object, /) -> bool:
    classes = real_classes(classes)
    if type(classes) is tuple or is_union(classes):
        return any(_isinstance(value, each) for each in getattr(classes, "__args__", classes))
    if type(classes) is ArrayAnnotation:
        return fits_annotation(value, classes)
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
    if issubclass(type(value), GuardedProxy | Instance) and proxy_of(kind) is None:
        return class_proxy(value)
    if issubclass(type(value), tuple):
        return type(value)
    return kind if proxy_of(kind) is None else proxy_of(kind)


@implements(getattr)
def _getattr(value: object, name: str, /, *default: object) -> object:
    if name.startswith("__"):
        abandon(f"it reads the special attribute `{name}`")
    if default and not _hasattr(value, name):
        return default[0]
    return getattr(value, name)


_OPEN_TO_VIEW = (ObjectProxy, TracedClass, ModuleProxy, SandboxedFunction)
"""The proxies that can fetch a special attribute through the gate."""


@implements(hasattr)
def _hasattr(value: Any, name: str, /) -> bool:
    kind = type(value)
    if kind in (TracedArray, TracedRange) or is_symbolic(value):
        return defines(real_type(value), name)
    if issubclass(kind, Proxy) and not issubclass(kind, GuardedProxy | Instance):
        abandon(f"the attributes of {describe(value)} are inspected")
    if name.startswith("__") and issubclass(kind, Proxy | tuple) and kind not in _OPEN_TO_VIEW:
        if issubclass(kind, GuardedProxy) and name in getattr(
            source_of(value).value, "__dict__", ()
        ):
            GuardedProxy._refuse(value)
        return defines(real_type(value), name)
    return hasattr(value, name)


@implements(len)
def _len(value: Any, /) -> object:
    if type(value) in (ListProxy, TracedRange):
        return type(value)._length(value)
    return value.shape[0] if type(value) is TracedArray and value.ndim else len(value)


@implements(operator.index)
def _index(value: Any, /) -> object:
    return as_size(value)


def _int(*args: Any, **kwargs: Any) -> object:
    if len(args) != 1 or kwargs or not issubclass(type(args[0]), Proxy):
        return int(*args, **kwargs)
    if weak_type(args[0]) is int:
        return args[0]
    value = scalar_of(number_of(args[0]))
    if type(value) is TracedArray and not value.ndim and value.dtype.kind in "biu":
        return python_number(value, np.int64 if value.dtype.kind == "b" else None)
    if is_symbolic_float(value):
        return truncated(value)
    return value if is_symbolic_int(value) else int(value)


def _float(value: Any = 0.0, /) -> object:
    is_float = type(scalar_of(value)) is TracedArray and scalar_of(value).dtype.kind == "f"
    if (is_data(value) or (is_float and would_pin(value))) and is_real_scalar(scalar_of(value)):
        return python_number(scalar_of(value), np.float64)
    if is_data_dependent(value):
        return python_number(as_operand(value), np.float64)
    value = number_of(value) if type(value) is TracedArray else value
    return TracedNumber.of_float(statement_of(value)) if is_symbolic(value) else float(value)


def _bool(value: Any = False, /) -> object:
    is_single = type(scalar_of(value)) is TracedArray and not scalar_of(value).ndim
    return python_number(scalar_of(value), bool) if is_single and is_data(value) else bool(value)


def _complex(*parts: Any) -> object:
    is_traced = any(issubclass(type(part), Proxy) for part in parts)
    if is_traced and all(map(is_real_scalar, parts)):
        return complex_on_host(complex, *parts)
    return complex(*parts)


allow(type, TypeProxy(type, _type))
for _kind, _convert in ((bool, _bool), (int, _int), (float, _float), (complex, _complex)):
    allow(_kind, TypeProxy(_kind, dispatching_on_names(_kind, _convert)))


def _extremum(real: Callable[..., Any]) -> None:
    """`min` or `max`. Among numbers of one kind it needs no branch, and so no guard."""

    def pick(a: Any, b: Any) -> object:
        if is_named(a) and is_named(b) and a.ndim == b.ndim == 0:
            return a._with(pick(a._array, b._array), a._names)
        are_symbolic = is_real_number(a) and is_real_number(b) and TracedNumber in map(type, (a, b))
        if are_symbolic and weak_type(a) is weak_type(b):
            return (int_apply if is_int(a) else float_apply)(real.__name__, a, b)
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
        if not all(type(x) is bool or is_weak(x) for x in (start, term)):
            rest = itertools.chain([term], rest)
            break
        run.append(term)
    kinds = {weak_type(x) or int for x in run}
    roundings = len(run) - 1 - (type(start) is int and start == 0)
    if roundings < 2 or kinds == {int} or not any(issubclass(type(x), Proxy) for x in run):
        return sum(rest, sum_of(*run))
    on_host: Any = complex_on_host if complex in kinds else float_on_host
    return sum(rest, on_host(sum_of, *run))


if sys.version_info >= (3, 12):
    implements(sum)(compensated_sum)
else:
    allow(sum, sum)


@implements(method="item")
def item(a: TracedArray) -> Any:
    if a.known and not (a.dtype.kind == "f" and would_pin(a)):
        return a.known.number
    if any(size != 1 for size in a.shape):
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return python_number(a[(0,) * a.ndim])


def _admit_complex(guards: GuardBuilder, source: Source) -> object:
    guards.check("has_type", source, complex)
    parts = [attribute(guards, source, part) for part in ("real", "imag")]
    return complex(*parts) if source.is_static else complex_on_host(complex, *parts)


RECORDS = (Instances(complex, admit=_admit_complex),)

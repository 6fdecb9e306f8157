"""The builtins on numbers: conversions, `min`, `max`, `sum` and `round`."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.scalars import complex_on_host, float_on_host, python_number
from anyshape._ops.python.arithmetic import extremum, is_real_scalar
from anyshape._ops.records import Function, Instances, Value
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.vjp import Pullback, flat_vjp
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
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
from anyshape._tracer.values.proxy import Proxy, TypeProxy
from anyshape._tracer.values.symbolic import (
    float_apply,
    int_apply,
    is_data_dependent,
    statement_of,
    truncated,
)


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


def _bool(value: object = False, /) -> object:
    is_single = type(scalar_of(value)) is TracedArray and not scalar_of(value).ndim
    return python_number(scalar_of(value), bool) if is_single and is_data(value) else bool(value)


def _complex(*parts: Any) -> object:
    is_traced = any(issubclass(type(part), Proxy) for part in parts)
    if is_traced and all(map(is_real_scalar, parts)):
        return complex_on_host(complex, *parts)
    return complex(*parts)


def _extremum(real: Callable[..., Any], /, *args: Any, **kwargs: object) -> object:
    """`min` or `max`. Among numbers of one kind it needs no branch, and so no guard."""

    def pick(a: Any, b: Any) -> object:
        if is_named(a) and is_named(b) and a.ndim == b.ndim == 0:
            return a._with(pick(a._array, b._array), a._names)
        if is_data(a) or is_data(b):
            return extremum(real.__name__, a, b)
        is_alike = is_real_number(a) and is_real_number(b) and weak_type(a) is weak_type(b)
        if is_alike and (is_symbolic(a) or is_symbolic(b)):
            return (int_apply if is_int(a) else float_apply)(real.__name__, a, b)
        return real(a, b)

    values = list(args[0]) if len(args) == 1 else args
    return functools.reduce(pick, values) if values and not kwargs else real(values, **kwargs)


def sum_of(start: Any, *terms: Any) -> Any:
    """The host call of `compensated_sum`."""
    return sum(terms, start)


def compensated_sum(values: Iterable[object], /, start: object = 0) -> Any:
    """`sum` from Python 3.12, which corrects the rounding of its own floats as `+` does not."""
    run: list[Any] = [start]
    rest: Iterator[Any] = iter(values)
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


def _item(a: TracedArray) -> Any:
    if a.known and not (a.dtype.kind == "f" and would_pin(a)):
        return a.known.number
    if any(size != 1 for size in a.shape):
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return python_number(a[(0,) * a.ndim])


def _admit_complex(guards: GuardBuilder, source: Source) -> object:
    guards.check("has_type", source, complex)
    parts = [attribute(guards, source, part) for part in ("real", "imag")]
    return complex(*parts) if source.is_static else complex_on_host(complex, *parts)


def _sum_vjp(back: Pullback, *terms: object) -> None:
    for term in terms:
        back.add(term, back.g)


def _number_type(real: type) -> TypeProxy:
    convert: Any = {bool: _bool, int: _int, float: _float, complex: _complex}[real]
    return TypeProxy(real, dispatching_on_names(real, convert))


RECORDS = (
    Value(bool, int, float, complex, proxy=_number_type),
    Instances(complex, admit=_admit_complex),
    Function(method="item", lower=_item),
    Function(operator.index, lower=lambda value, /: as_size(value)),
    Function(min, max, lower_for=lambda real: partial(_extremum, real)),
    Function(sum, lower=compensated_sum) if sys.version_info >= (3, 12) else Value(sum),
    Function(sum_of, vjp=_sum_vjp, demands=any_sizes),
    Value(round, vjp=flat_vjp, demands=any_sizes),
)

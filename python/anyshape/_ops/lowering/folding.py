"""Running a pure function while tracing, where all of its arguments are constants."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.operands import as_array, constant, is_sequence
from anyshape._tracer.advice import advice_on
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_symbolic, pinned
from anyshape._tracer.values.proxy import describe, real_class, real_type
from anyshape._tracer.vocabulary import Lowering

_LARGEST = 2**16
"""The most elements of a result. A larger one would be copied as slowly as it is computed."""


_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type)


class _Varies(Exception):
    """An argument is no constant."""


def _real(value: Any, *, pins: bool) -> object:
    """The constant that `value` is. With `pins`, so is a number that is read from a global."""
    if type(value) in (tuple, list) or (pins and is_sequence(value)):
        return real_type(value)(_real(item, pins=pins) for item in value)
    if (
        type(value) is TracedArray
        and (found := current().scope.literals.get(value.node)) is not None
    ):
        return found[()] if value.is_scalar else found.copy()
    if pins and is_symbolic(value) and str(value.value) in current().scope.captured_numbers:
        return pinned(value, "it is given to a function that runs while tracing")
    if not issubclass(type(value := real_class(value)), _CONSTANTS):
        raise _Varies
    return value


def _traced(result: Any, name: str) -> object:
    if type(result) is np.ndarray and result.size <= _LARGEST:
        array = constant(result.T).T if result.flags.fnc else constant(result)
        return as_array(array)
    if type(result) in (tuple, list):
        return type(result)(_traced(item, name) for item in result)
    if not isinstance(result, _CONSTANTS):
        abandon(f"`{name}` returns {describe(result)}, which a plan cannot hold")
    return result


def _run(
    real: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object], *, pins: bool
) -> object:
    given = [_real(x, pins=pins) for x in args], {k: _real(x, pins=pins) for k, x in kwargs.items()}
    with warnings.catch_warnings(record=True, action="always") as shown, np.errstate(all="warn"):
        result = real(*given[0], **given[1])
    if shown:
        abandon(f"`{real.__name__}` gives a warning, which a plan would not repeat")
    return _traced(result, real.__name__)


def on_constants(real: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    try:
        return _run(real, args, kwargs, pins=True)
    except _Varies:
        name = current().vocabulary.name_of(real).replace("numpy.", "np.").removeprefix("builtins.")
        abandon(f"`{name}` can be compiled only where its arguments are constants", advice_on(real))


def folding(real: Callable[..., object], lowering: Lowering) -> Lowering:
    """`lowering`, but on Python's own numbers the real result, on which a branch may depend."""

    @functools.wraps(lowering)
    def function(*args: object, **kwargs: object) -> object:
        try:
            return _run(real, args, kwargs, pins=False)
        except _Varies:
            return lowering(*args, **kwargs)

    return function

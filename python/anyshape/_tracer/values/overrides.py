"""Handing a call to a `NamedArray` in a trace, wherever NumPy would in a real call.

The named array then calls the traced function with plain proxies. A call that is not handed over
here meets an operand that the vocabulary does not know, and abandons: names are never just lost.
"""

from __future__ import annotations

import functools
from typing import Any

from anyshape._base.names.operands import is_named, named_among, stripped
from anyshape._base.originals import math, np
from anyshape._core import WithNames
from anyshape._tracer.vocabulary import Lowering

_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
_READS_ONLY_DATA = (*_CONVERSIONS, np.full, np.arange, len)
_NUMBERS = (int, float, complex, np.generic)
_READING_METHODS = ("take", "put", "repeat", "compress", "dot", "searchsorted", "fill")
_INDEXING = ("__getitem__", "__setitem__")


def _opened(value: Any) -> Any:
    """`value`, or its items if it is a list from outside that holds a named array."""
    holds = getattr(type(value), "_holds", None)
    return list(value) if holds and holds(value, WithNames) else value


def _through_ufunc(
    ufunc: np.ufunc, method: str, owner: Any, /, *args: Any, **kwargs: Any
) -> object:
    if method == "__call__" and len(args) > ufunc.nin:
        args, kwargs["out"] = args[: ufunc.nin], args[ufunc.nin :]
    return owner.__array_ufunc__(ufunc, method, *args, **kwargs)


def dispatching_on_names(real: Any, implementation: Lowering) -> Lowering:
    """`implementation`, which is the traced form of `real`, made to take named arrays as well."""
    ufunc = getattr(real, "__self__", real)
    is_dispatched = type(real) is type(np.sum)
    is_math = getattr(real, "__module__", None) == "math" and real is not math.prod
    is_conversion = (
        is_math
        or real in _READS_ONLY_DATA
        or (isinstance(real, type) and issubclass(real, _NUMBERS))
    )
    if not (is_dispatched or is_conversion or isinstance(ufunc, np.ufunc)):
        return implementation

    @functools.wraps(implementation, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        given = [*map(_opened, args)]
        if (owner := next(named_among([*given, *kwargs.values()]), None)) is None:
            return implementation(*args, **kwargs)
        if is_dispatched:
            return real(*given, **kwargs)
        if is_conversion:
            return implementation(*stripped(given), **kwargs)
        method = "__call__" if ufunc is real else real.__name__
        # NumPy finds no names inside a list, but converts it.
        outs = out if type(out := kwargs.get("out")) is tuple else ()
        if not any(is_named(value) for value in (*args, *kwargs.values(), *outs)):
            return implementation(*stripped(given), **kwargs)
        return _through_ufunc(ufunc, method, owner, *args, **kwargs)

    return function


def plain_method(name: str, method: Lowering) -> Lowering:
    """The method `name` of a plain array, made to take named arrays as an ndarray's does."""

    def function(array: Any, /, *args: Any, **kwargs: Any) -> Any:
        if next(named_among(args), None) is None:
            return method(array, *args, **kwargs)
        is_in_place = name.startswith("__i") and not array.is_scalar
        if is_in_place or name in _INDEXING or name in _READING_METHODS:
            return method(array, *stripped(args), **kwargs)
        if not name.startswith("__"):
            return method(array, *args, **kwargs)
        # An operator gives way to a named operand, but converts a list of them.
        return NotImplemented if is_named(args[0]) else method(array, *stripped(args))

    # For `inspect.signature`. All of `functools.wraps` would slow each traced operator.
    function.__wrapped__ = method  # type: ignore[attr-defined]
    return function

"""Asking NumPy for the types of a call's results, by calling it on dummies: tiny real arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.operands import is_sequence
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber
from anyshape._tracer.values.proxy import real_class, real_type


def dummy(value: Any, extent: int = 1) -> Any:
    """A real object like `value`: all ones, and `extent` long on each axis."""
    kind = type(value)
    if is_sequence(value):
        return (tuple if issubclass(kind, tuple) else list)(dummy(x, extent) for x in value)
    if kind is TracedArray:
        ones = np.ones((extent,) * value.ndim, value.dtype)
        return ones[()] if value.is_scalar else ones
    if kind is TracedNumber:
        return real_type(value)(1)
    return real_class(value)


def probe(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """What NumPy returns for dummies of the arguments: it picks dtypes, and rejects misuse."""
    with np.errstate(all="ignore"):
        return function(*map(dummy, args), **{key: dummy(value) for key, value in kwargs.items()})

"""Asking NumPy itself, on small real arguments, for the types of a call's results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._numpy.operands import is_sequence
from anyshape._originals import np
from anyshape._trace.array import TracedArray
from anyshape._trace.data_numbers import (
    NumberOfData,
    python_number,
)
from anyshape._trace.numbers import (
    TracedNumber,
)
from anyshape._trace.stand_in import real_class, real_type


def specimen(value: Any, extent: int = 1) -> Any:
    """A real object like `value`: all ones, and `extent` long on each axis."""
    kind = type(value)
    if is_sequence(value):
        return (tuple if issubclass(kind, tuple) else list)(specimen(x, extent) for x in value)
    if kind is TracedArray:
        ones = np.ones((extent,) * value.ndim, value.dtype)
        return ones[()] if value.is_scalar else ones
    if issubclass(kind, TracedNumber | NumberOfData):
        return real_type(value)(1)
    return real_class(value)


def probe(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """What NumPy returns for specimens of the arguments: it picks dtypes, and rejects misuse."""
    with np.errstate(all="ignore"):
        return function(
            *map(specimen, args), **{key: specimen(value) for key, value in kwargs.items()}
        )


def like_specimen(scalar: TracedArray, model: object) -> Any:
    """`scalar`, as a Python number if that is what this version of NumPy gives for `model`."""
    return scalar if isinstance(model, np.generic) else python_number(scalar)

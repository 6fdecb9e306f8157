"""Asking the installed NumPy, so that we keep no table of its behaviour.

The types of a call's results come from calling it on dummies: tiny real arguments. What differs
between the releases that we support is found by trying it once.
"""

from __future__ import annotations

import functools
import warnings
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


# What differs between releases.


def _outcome(function: Callable[..., Any], *args: Any) -> tuple[Any, list[str]]:
    """The result of a call, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as seen, np.errstate(all="warn"):
        warnings.simplefilter("always")
        return function(*args), [str(warning.message) for warning in seen]


EMPTY_MEAN = _outcome(np.mean, np.empty(0))[1][0]
"""The warning for the mean of nothing."""

DOT_FLAGS: Any = None if _outcome(np.dot, np.array([np.inf, 1]), np.zeros(2))[1] else "ignore"
"""The `errstate` of `dot`, which once looked at no floating-point flag."""

CLIP_PREFERS_BOUND = not np.signbit(np.clip(np.full(2, -0.0), 0, 1)[0])
"""Whether `clip` gives a scalar bound that ties with an element, which shows in a zero's sign."""

FLOAT64_UNWRAPS = _outcome(np.float64, np.ones(1))[0].ndim == 0
"""Whether `np.float64` makes a scalar of an array that has one element."""

SETTING_SHAPE_WARNS = bool(_outcome(setattr, np.ones(1), "shape", (1,))[1])
"""Whether assigning to `shape` is deprecated."""


@functools.cache
def outer_keeps_numbers_weak() -> bool:
    """Whether a Python number takes the other side's dtype in `ufunc.outer`, as in a call."""
    return bool(np.add.outer(1.0, np.ones(1, np.float32)).dtype == np.float32)


@functools.cache
def einsum_sums_lone_axes_first() -> bool:
    """Whether `optimize` sums an operand over the axes that it alone has, before a product."""
    with np.errstate(all="ignore"):
        return bool(np.einsum("i,j->", [np.inf, 1], [2.0, -1], optimize=True) == np.inf)

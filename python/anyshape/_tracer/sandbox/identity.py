"""When `a is b` may run on proxies.

It may if `b` names an object that is guarded by its identity and has one proxy, so that `a` is
that proxy exactly when the real `a` is that object.
"""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import enum
import inspect
import types
from collections.abc import Sequence

from anyshape._base.originals import np
from anyshape._tracer.trace import proxy_of

_SENTINEL_TYPES = (
    object,
    type(dataclasses.MISSING),
    type(vars(dataclasses)["_HAS_DEFAULT_FACTORY"]),
)
_CLASSES = (bool, int, float, complex, str, tuple, list, dict, np.ndarray)
"""NumPy's scalar types are not among them, since `dtype.type` gives the real one."""


def is_sentinel(value: object) -> bool:
    return type(value) in _SENTINEL_TYPES


def is_plain_enum(value: object) -> bool:
    """Whether `value` is an enum member that compares by identity, as an int or as a string."""
    kind = type(value)
    return issubclass(kind, enum.Enum) and any(
        kind.__eq__ is base.__eq__ and kind.__ne__ is base.__ne__ for base in (object, int, str)
    )


def names_a_singleton(function: types.FunctionType, path: Sequence[str]) -> bool:
    """Whether `is` may be used on what `function` calls `path`: a name, and its attributes."""
    code, found = function.__code__, None
    if path[0] not in code.co_freevars:
        found = function.__globals__.get(path[0], vars(builtins).get(path[0]))
    elif function.__closure__:
        with contextlib.suppress(ValueError):
            found = function.__closure__[code.co_freevars.index(path[0])].cell_contents
    for name in path[1:]:
        is_enum = isinstance(found, enum.EnumType)
        found = getattr(found, name, None) if is_enum else inspect.getattr_static(found, name, None)
    if type(found) in (np.ufunc, types.BuiltinFunctionType):
        return proxy_of(found) is not None
    return is_sentinel(found) or is_plain_enum(found) or any(found is kind for kind in _CLASSES)

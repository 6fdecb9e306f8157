"""The format in which our objects are pickled: a version, and a call that makes the object again.

Saved pickles name this module and `load`, so neither may be renamed.
"""

import functools
import pickle
import sys
import types
from collections.abc import Callable

VERSION = 1


def reduce(
    cls: type, constructor: str | None, args: tuple[object, ...]
) -> tuple[Callable[..., object], tuple[object, ...]]:
    """Return the `__reduce__` of `cls.constructor(*args)`, or else of `cls(*args)`."""
    return load, (VERSION, cls, constructor, args)


def load(version: int, *recipe: object) -> object:
    """Make the object that `reduce` described."""
    match version, recipe:
        case 1, (type() as cls, None, tuple() as args):
            return cls(*args)
        case 1, (type() as cls, str() as constructor, tuple() as args):
            return getattr(cls, constructor)(*args)
    raise pickle.UnpicklingError(
        f"cannot read this pickle, of format version {version!r}: "
        f"this release of anyshape reads version {VERSION}"
    )


def lookup(module: str, qualified_name: str) -> object:
    """Return what a pickler would find by this name, or `None`."""
    found: object = sys.modules.get(module)
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found


def portable(function: types.FunctionType, name: str) -> types.FunctionType:
    """Return a copy of a function, for the `_portable` of the decorator that has taken its name.

    A pickler can then choose between name and value, as it would for any function.
    """
    copy = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    functools.update_wrapper(copy, function)
    del copy.__dict__["__wrapped__"]
    copy.__qualname__ = f"{name}._portable"
    return copy

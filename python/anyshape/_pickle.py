"""The format in which our objects are pickled: a version, and a call that makes the object again.

Saved pickles name this module, `load`, and each class and constructor, so none may be renamed.
"""

import importlib
import pickle
import sys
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


def keep_importable(moved: dict[str, str]) -> None:
    """Makes modules importable under the old names by which stored pickles know their classes."""
    for old, new in moved.items():
        module = sys.modules[f"anyshape.{old}"] = importlib.import_module(f"anyshape.{new}")
        package, _, name = f"anyshape.{old}".rpartition(".")
        setattr(sys.modules[package], name, module)

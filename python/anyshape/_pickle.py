"""The format in which our objects are pickled: a version, and a call that makes the object again.

Stored pickles name this module, `load`, and each class and constructor, so none may be renamed.
"""

import pickle
import sys
from collections.abc import Callable
from inspect import isfunction
from typing import Any

VERSION = 1
Reduced = tuple[Callable[..., Any], tuple[object, ...]]

_MOVED = {
    "_contracts": ("_base.contracts", ""),
    "_contracts.annotations": ("_base.contracts.annotations", "ArrayAnnotation Family"),
    "_contracts.checked": ("_transforms.checked", "checked CheckedFunction"),
    "_contracts.hints": ("_base.contracts.annotations", "Unknown"),
    "_decorated": ("_transforms.decorated", "Decorated"),
    "_executor": ("_transforms.graphs.executor", "trace ArgumentSpec Graph GraphExecutor"),
    "_grad": ("_transforms.derivatives", "grad value_and_grad vjp"),
    "_grad.function": ("_transforms.derivatives.function", "Derivative GradientFunction"),
    "_grad.request": ("_transforms.derivatives.requests", "Request"),
    "_jit": ("_transforms.jit", "jit CompiledFunction Stats"),
    "_threads": ("_base.threads", "get_num_threads set_num_threads"),
    "_verify": ("_transforms.verify", "verify"),
    "_verify.proof": ("_transforms.verify", "Proof"),
}
"""For each module that pickles name and that has moved: where it is now, and what they name."""


def reduce(cls: type, constructor: str | None, args: tuple[object, ...]) -> Reduced:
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


def keep_released_names() -> None:
    """Makes what has moved importable from its old module, and has new pickles name that too."""
    for old, (new, members) in _MOVED.items():
        path = f"anyshape.{old}"
        module = sys.modules[path] = sys.modules[f"anyshape.{new}"]
        package, _, name = path.rpartition(".")
        setattr(sys.modules[package], name, module)
        for member in map(vars(module).__getitem__, members.split()):
            for each in (member, *filter(isfunction, vars(member).values())):
                if each.__module__ == module.__name__:
                    each.__module__ = path

"""`checked`, and the function that it returns. Each call is checked in Rust, in `_core.Checked`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from anyshape import _core
from anyshape._base.contracts.signatures import local_names, quoted_annotations
from anyshape._transforms.decorated import Decorated

if TYPE_CHECKING:
    from anyshape._base.contracts.reading import AnnotatedSignature

F = TypeVar("F")


class CheckedFunction(_core.Checked, Decorated):
    """A function under `checked`. Any other attribute, such as `explain`, is the function's."""

    __qualname__: str
    _local: dict[str, object]
    """What quoted annotations need from the scope in which the function was defined."""

    def __new__(cls, function: Callable[..., Any], local: dict[str, object]) -> Self:
        self = super().__new__(cls, function)
        self._pose_as(function, takes_attributes=False)
        self._local = local
        if not quoted_annotations(function):
            self._contract()
            return self
        # These may name what is defined later, so they are read again at the first call.
        with contextlib.suppress(AttributeError, NameError, TypeError):
            self._annotated()
        return self

    def _annotated(self) -> AnnotatedSignature:
        from anyshape._base.contracts.reading import AnnotatedSignature

        return AnnotatedSignature(self._function, self._local)

    def _compile(self) -> _core.Contract:
        return self._annotated().contract()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __repr__(self) -> str:
        return f"<checked {self._function!r}>"

    def _taken_apart(self) -> tuple[Any, tuple[Any, ...]]:
        # Quoted annotations may need globals that would not travel with the function.
        scope = self._annotated().scope
        modules = {key: it.__name__ for key, it in scope.items() if isinstance(it, ModuleType)}
        others = {key: it for key, it in scope.items() if key not in modules}
        return self._function, (others, modules)

    @classmethod
    def _around(cls, function: Callable[..., Any], options: tuple[Any, ...]) -> Self:
        local, modules = options
        return cls(function, local | {key: import_module(name) for key, name in modules.items()})


def _checked(target: object, caller: FrameType) -> Any:
    if isinstance(target, classmethod | staticmethod):
        return type(target)(_checked(target.__func__, caller))
    if isinstance(target, property):
        parts = [
            part and _checked(part, caller) for part in (target.fget, target.fset, target.fdel)
        ]
        return property(parts[0], parts[1], parts[2], target.__doc__)
    if isinstance(target, type):
        if not hasattr(target.__init__, "__annotations__"):  # type: ignore[misc]
            raise TypeError(f"checked on a class checks `__init__`, and {target.__name__} has none")
        target.__init__ = _checked(target.__init__, caller)  # type: ignore[misc]
        return target
    if not callable(target):
        raise TypeError(f"checked takes a function, not a `{type(target).__name__}`")
    return CheckedFunction(target, local_names(target, caller))


def checked(fn: F, /) -> F:
    """Holds every call of a function to the shapes and dtypes in its annotations.

    A name such as the `n` of `Float[np.ndarray, "n 3"]` must be one size throughout a call, in the
    arguments and in the result. A call that breaks this raises `ContractError`.

    Args:
        fn: A function, a method or a property. On a class, such as a dataclass, it is `__init__`
            that is checked.
    """
    return _checked(fn, sys._getframe(1))  # type: ignore[no-any-return]

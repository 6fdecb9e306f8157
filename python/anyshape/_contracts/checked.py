"""`checked`, and the function that it returns. A call never comes through here."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast

from anyshape import _core, _pickle

if TYPE_CHECKING:
    from anyshape._contracts.reading import Terms

F = TypeVar("F")


class _Module(NamedTuple):
    """A module in a pickle."""

    name: str


class CheckedFunction(_core.Checked):
    """A function under `checked`. Any other attribute, such as `explain`, is the function's."""

    __qualname__: str
    _local: dict[str, Any]
    """What quoted annotations need from the scope in which the function was defined."""

    def __new__(cls, function: Callable[..., Any], local: dict[str, Any]) -> Self:
        from anyshape._contracts.reading import quoted_annotations

        self = super().__new__(cls, function)
        functools.update_wrapper(self, function, updated=())
        self._local = local
        if not quoted_annotations(function):
            self._contract()
            return self
        # These may name what is defined later, so they are read again at the first call.
        with contextlib.suppress(AttributeError, NameError, TypeError):
            self._terms()
        return self

    def _terms(self) -> Terms:
        from anyshape._contracts.reading import Terms

        return Terms(self._function, self._local)

    def _compile(self) -> _core.Contract:
        return self._terms().contract()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __repr__(self) -> str:
        return f"<checked {self._function!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        function, name = self._function, getattr(self, "__qualname__", "")
        if _pickle.lookup(self.__module__, name) is self:
            if not isinstance(function, FunctionType):
                return name
            function = self._portable
        # Quoted annotations may need globals that would not travel with the function.
        used = {
            key: _Module(it.__name__) if isinstance(it, ModuleType) else it
            for key, it in self._terms().scope.items()
        }
        return _pickle.reduce(CheckedFunction, "_unpickled", (function, name, used))

    @functools.cached_property
    def _portable(self) -> FunctionType:
        return _pickle.portable(cast(FunctionType, self._function), self.__qualname__)

    @classmethod
    def _unpickled(cls, function: Any, name: str, local: dict[str, Any]) -> CheckedFunction:
        if getattr(function, "__qualname__", None) == f"{name}._portable":
            owner = _pickle.lookup(function.__module__, name)
            if isinstance(owner, cls) and owner._portable is function:
                return owner
            function.__qualname__ = name
        modules = {key: import_module(it.name) for key, it in local.items() if type(it) is _Module}
        return cls(function, local | modules)


def _checked(target: Any, caller: FrameType) -> Any:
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
    from anyshape._contracts.reading import local_names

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

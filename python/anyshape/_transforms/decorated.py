"""What `jit`, `grad` and `checked` share: they pickle as the function inside them would.

A pickler sends a function by name if it can, and cloudpickle sends one from `__main__` by value.
But a decorator has taken its function's name. So the pickler is given a copy of the function, under
a name that does find it, and the list of decorators to put back if it has travelled by value.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Self

from anyshape import _pickle

Function = Callable[..., Any]
Layer = tuple[type["Decorated"], tuple[Any, ...]]
"""A class, and the options that `_around` takes."""


def lookup(module: str, qualified_name: str) -> object:
    found: object = sys.modules.get(module)
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found


class Decorated:
    """A function under one of our decorators."""

    def _pose_as(self: Any, function: Function, *, takes_attributes: bool = True) -> None:
        """Takes the name, docstring and signature of `function`."""
        functools.update_wrapper(self, function, updated=["__dict__"] * takes_attributes)
        # From Python 3.14 that leaves these out, since they may name what is defined later.
        with contextlib.suppress(AttributeError, NameError):
            self.__annotations__ = function.__annotations__

    def _taken_apart(self) -> tuple[Function, tuple[Any, ...]]:
        """What was decorated, and with which options."""
        raise NotImplementedError

    @classmethod
    def _around(cls, function: Function, options: tuple[Any, ...]) -> Self:
        """The inverse of `_taken_apart`."""
        raise NotImplementedError

    def _layers(self) -> tuple[Any, list[Layer]]:
        """The function at the bottom of a stack of decorators, and those from the innermost."""
        inner, options = self._taken_apart()
        layers: list[Layer]
        function, layers = inner._layers() if isinstance(inner, Decorated) else (inner, [])
        return function, [*layers, (type(self), options)]

    def __reduce__(self) -> str | _pickle.Reduced:
        name = getattr(self, "__qualname__", "")
        if lookup(self.__module__, name) is self:
            function, layers = self._layers()
            if not isinstance(function, FunctionType):
                return name
            function = self._portable
        else:
            function, options = self._taken_apart()
            layers = [(type(self), options)]
        return _pickle.reduce(Decorated, "_unpickled", (function, layers))

    @functools.cached_property
    def _portable(self) -> FunctionType:
        """A copy of the innermost function, which a pickler finds as `name._portable`."""
        function, _ = self._layers()
        copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        functools.update_wrapper(copy, function, updated=())
        copy.__dict__ = dict(function.__dict__)
        copy.__qualname__ += "._portable"
        return copy

    @staticmethod
    def _unpickled(function: Any, layers: list[Layer]) -> object:
        name, is_portable, _ = getattr(function, "__qualname__", "").partition("._portable")
        if is_portable:
            owner = lookup(function.__module__, name)
            if isinstance(owner, Decorated) and owner._portable is function:
                return owner
            function.__qualname__ = name
        for kind, options in layers:
            function = kind._around(function, options)
        return function

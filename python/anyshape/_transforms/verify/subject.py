"""The function that is to be verified, without the decorators that would only repeat the work."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any

from anyshape._base.contracts.signatures import local_names
from anyshape._core import Dispatcher
from anyshape._transforms.checked import CheckedFunction


class Subject:
    """A function, its annotations, and the values of the parameters that do not vary."""

    def __init__(
        self, function: Any, given: Mapping[str, object], caller: types.FrameType | None
    ) -> None:
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"verify takes a function, not a `{type(function).__name__}`")
        if not isinstance(given, Mapping):
            raise TypeError(f"`given` maps the names of parameters to values, and is {given!r}")
        receivers = []
        local = local_names(function, caller)
        while True:
            if isinstance(function, CheckedFunction):
                local, function = local | function._local, function._function
            elif isinstance(function, Dispatcher):
                function = function._function
            elif isinstance(function, types.MethodType):
                receivers.append(function.__self__)
                function = function.__func__
            elif inspect.ismethod(function.__call__) and not hasattr(function, "__wrapped__"):
                function = function.__call__
            else:
                break
        self.function: Callable[..., Any] = function
        self.checked = CheckedFunction(function, local)
        self.terms = self.checked._terms()
        parameters = self.terms.signature.parameters
        self.given = {**dict(zip(parameters, reversed(receivers), strict=False)), **given}
        if unknown := self.given.keys() - parameters.keys():
            names = ", ".join(parameters)
            raise ValueError(f"`given` names {min(unknown)!r}, but the parameters are: {names}")

    def bind(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self.terms.signature, arguments)

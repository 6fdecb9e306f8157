"""The option by which `isinstance` in the body of a checked function sees the call's names."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from anyshape import _core

Extended = Callable[[tuple[object, ...]], _core.Contract]
"""Gives the function's contract with these annotations as parameters, after its own."""


class SharedCall:
    """One call, with the values that have passed `isinstance` in its body."""

    def __init__(
        self, function: FunctionType, extended: Extended, args: Any, kwargs: dict[str, object]
    ) -> None:
        self._function, self._extended, self._args, self._kwargs = function, extended, args, kwargs
        self._passed: dict[object, object] = {}
        """The first value for each annotation, which has bound all its names."""

    def is_asked_from_body(self, depth: int) -> bool:
        """Whether the frame `depth` calls above the caller is the body, or is defined in it."""
        frame, name = sys._getframe(depth + 1), self._function.__code__.co_qualname
        is_inside = f"{frame.f_code.co_qualname}.".startswith(f"{name}.")
        return is_inside and frame.f_globals is self._function.__globals__

    def _keywords(self, *values: object) -> dict[str, object]:
        extra = enumerate([*self._passed.values(), *values])
        return self._kwargs | {extra_name(position): value for position, value in extra}

    def accepts(self, value: object, annotation: object) -> bool:
        contract = self._extended((*self._passed, annotation))
        if fits := contract.accepts(self._args, kwargs=self._keywords(value)):
            self._passed.setdefault(annotation, value)
        return fits

    def run(self) -> object:
        """Calls the function, and holds its result to the names that its body has bound."""
        token = CURRENT.set(self)
        try:
            result = self._function(*self._args, **self._kwargs)
        finally:
            CURRENT.reset(token)
        contract = self._extended((*self._passed,))
        return contract.run(lambda *_, **__: result, self._args, self._keywords())


def extra_name(position: int) -> str:
    return f"<isinstance {position + 1}>"


CURRENT: ContextVar[SharedCall] = ContextVar("anyshape.shared_call")

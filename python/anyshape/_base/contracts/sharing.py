"""The option by which `isinstance` in the body of a checked function sees the call's names.

A contract keeps no names between checks. So each question checks the arguments again, followed by
the values that have passed so far, and then by the new one.
"""

from __future__ import annotations

import copy
import dataclasses
import re
import sys
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from anyshape import _core
from anyshape._base.contracts import trees
from anyshape._base.contracts.annotations import ArrayAnnotation

if TYPE_CHECKING:
    from anyshape._base.contracts.functions import AnnotatedSignature

Extended = Callable[[tuple[object, ...]], _core.Contract]
"""Gives the function's contract with these annotations as parameters, after its own."""

_COMPREHENSIONS = re.compile(r"(\.<(locals|listcomp|setcomp|dictcomp|genexpr)>)*")


def _snapshot(value: Any, copies: dict[int, object]) -> Any:
    """`value` in containers of its own, so that the body cannot change the shapes in it."""
    kind = type(value)
    if id(value) in copies:
        return copies[id(value)]
    if kind is np.ndarray:
        return value.view()
    if kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return getattr(kind, "_make", tuple)(_snapshot(item, copies) for item in value)
    if kind in (list, dict) or dataclasses.is_dataclass(kind):
        twin = copies[id(value)] = copy.copy(value)
        for key, child in trees.children_of(value, kind) or ():
            if type(key) is trees.Attribute:
                object.__setattr__(twin, key, _snapshot(child, copies))
            elif isinstance(twin, list | dict):
                cast(Any, twin)[key] = _snapshot(child, copies)
        return twin
    return value


def _what_it_binds(value: object, annotation: object) -> Hashable:
    """Equal for two values of which the second can bind no more names than the first."""
    is_array = isinstance(annotation, ArrayAnnotation) and hasattr(value, "shape")
    if is_array and "#" not in getattr(annotation, "_shape", ""):
        return annotation
    leaves, structure = trees.flattened(value, lambda leaf, _: hasattr(leaf, "shape"), type)
    types = [repr((getattr(x, "shape", None), getattr(x, "dtype", None))) for _, x in leaves]
    return annotation, structure, *types


class SharedCall:
    """One call, with the values that have passed `isinstance` in its body."""

    def __init__(
        self, annotated: AnnotatedSignature, extended: Extended, args: Any, kwargs: Any
    ) -> None:
        self._origin: Any = annotated.origin
        self._extended = extended
        call = annotated.signature.bind(*args, **kwargs)
        for name in annotated.checks.keys() & call.arguments.keys():
            call.arguments[name] = _snapshot(call.arguments[name], {})
        self._args, self._kwargs = call.args, call.kwargs
        self._passed: dict[Hashable, tuple[object, object]] = {}
        """Each annotation, with its value."""

    def is_asked_from_body(self, depth: int) -> bool:
        """Whether the frame `depth` calls above the caller is the body, or its comprehension."""
        frame = sys._getframe(depth + 1)
        name, own = frame.f_code.co_qualname, self._origin.__code__.co_qualname
        is_inside = name.startswith(own) and _COMPREHENSIONS.fullmatch(name, len(own))
        return bool(is_inside) and frame.f_globals is self._origin.__globals__

    def _question(self, *more: tuple[object, object]) -> tuple[_core.Contract, dict[str, object]]:
        """The contract that covers what has passed and `more`, and the keywords to give it."""
        pairs = [*self._passed.values(), *more]
        extra = {extra_name(position): value for position, (_, value) in enumerate(pairs)}
        return self._extended(tuple(annotation for annotation, _ in pairs)), self._kwargs | extra

    def accepts(self, value: object, annotation: object) -> bool:
        contract, keywords = self._question((annotation, value))
        fits = contract.accepts(self._args, kwargs=keywords)
        if fits and (key := _what_it_binds(value, annotation)) not in self._passed:
            self._passed[key] = annotation, _snapshot(value, {})
        return fits

    def run(self, body: Callable[[], object]) -> object:
        """Calls `body`, and holds its result to the names that it has bound."""
        token = CURRENT.set(self)
        try:
            result = body()
        finally:
            CURRENT.reset(token)
        if not self._passed:
            return result
        contract, keywords = self._question()
        return contract.run(lambda *_, **__: result, self._args, keywords)


def extra_name(position: int) -> str:
    return f"<isinstance {position + 1}>"


CURRENT: ContextVar[SharedCall] = ContextVar("anyshape.shared_call")

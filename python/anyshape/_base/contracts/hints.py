"""Seeing through the forms of `typing`, and names that exist only for type checkers."""

from __future__ import annotations

import functools
import operator
import types
import typing
from collections.abc import Iterator
from typing import Any


class UnknownFamily(NameError):
    """An `Unknown` was given a class of arrays and a shape, which would have gone unchecked."""


class Unknown:
    """What an annotation names, but does not exist at run time. It stands for anything."""

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __getitem__(self, item: object) -> Unknown:
        match item:
            case (type() as kind, str()) if hasattr(kind, "shape"):
                raise UnknownFamily
        return self

    def __call__(self, *args: object, **kwargs: object) -> Unknown:
        return self

    def __iter__(self) -> Iterator[Unknown]:
        yield self

    def __or__(self, other: Any) -> Any:
        return Any | other

    def __ror__(self, other: Any) -> Any:
        return other | Any

    def __repr__(self) -> str:
        return "Any"


def unaliased(annotation: Any) -> Any:
    """What is behind a `type` alias, a `NewType`, `Annotated` or a bounded type variable."""
    if isinstance(annotation, typing.TypeVar):
        members = annotation.__constraints__ or (annotation.__bound__ or Any,)
        return unaliased(functools.reduce(operator.or_, members))
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        return unaliased(annotation.__origin__)
    if type(origin or annotation).__name__ == "TypeAliasType":
        return unaliased((origin or annotation).__value__)
    if isinstance(annotation, typing.NewType):
        return unaliased(annotation.__supertype__)
    return annotation


def is_union(annotation: object) -> bool:
    return typing.get_origin(annotation) in (typing.Union, types.UnionType)

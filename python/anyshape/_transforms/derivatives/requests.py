"""Which transform is wanted, as a value that can be compared, hashed and pickled."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeAlias

Axes: TypeAlias = "int | tuple[tuple[object, Axes], ...] | None"
"""One axis for a whole tree, or the key of each of its children with the axes of that."""


def _is_integer(value: object) -> bool:
    return hasattr(value, "__index__") and type(value) is not bool


def _axes(name: str, given: Any) -> Axes:
    if given is None or _is_integer(given):
        return None if given is None else operator.index(given)
    if dataclasses.is_dataclass(given):
        given = {field.name: getattr(given, field.name) for field in dataclasses.fields(given)}
    if not isinstance(given, dict | tuple | list):
        raise TypeError(f"`{name}` takes ints and `None`, in tuples, lists or dicts, not {given!r}")
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    return tuple((key, _axes(name, child)) for key, child in pairs)


class Mapping(NamedTuple):
    """The options of a `vmap`."""

    in_axes: Axes
    out_axes: Axes
    axis_size: int | None


class Request(NamedTuple):
    kind: str
    """The name of the transform."""
    argnums: int | tuple[int, ...] = 0
    has_aux: bool = False
    holomorphic: bool = False
    mapping: Mapping | None = None

    def stored(self) -> tuple[Any, ...]:
        """Its fields, without those that the first release lacks unless they are set."""
        return self[:] if self.holomorphic or self.mapping else self[:3]

    def __reduce__(self) -> tuple[Any, ...]:
        return Request, self.stored()

    @classmethod
    def checked(
        cls,
        kind: str,
        fn: object,
        argnums: Any = 0,
        has_aux: object = False,
        holomorphic: object = False,
    ) -> Self:
        """The request that these arguments of a transform make."""
        if not callable(fn):
            raise TypeError(f"{kind} takes a function, not a `{type(fn).__name__}`")
        is_single = not isinstance(argnums, Iterable)
        given = [argnums] if is_single else list(argnums)
        if not all(map(_is_integer, given)):
            raise TypeError(f"`argnums` takes the positions of arguments, not {argnums!r}")
        positions = tuple(map(operator.index, given))
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(
                f"`argnums` must name at least one argument and none twice: {argnums!r}"
            )
        return cls(kind, positions[0] if is_single else positions, bool(has_aux), bool(holomorphic))

    @classmethod
    def for_vmap(
        cls,
        fn: object,
        in_axes: object = 0,
        out_axes: object = 0,
        axis_name: object = None,
        axis_size: Any = None,
    ) -> Self:
        if isinstance(in_axes, dict):
            raise TypeError("`in_axes` takes one entry for each positional argument, not a dict")
        size = None if axis_size is None else operator.index(axis_size)
        mapping = Mapping(_axes("in_axes", in_axes), _axes("out_axes", out_axes), size)
        return cls.checked("vmap", fn)._replace(mapping=mapping)

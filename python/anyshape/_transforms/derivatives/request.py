"""The description of a derivative."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

COTANGENT = "cotangent"
"""The keyword by which the derivative of the kind `pullback` is given one."""


class Request(NamedTuple):
    """Which derivative is wanted."""

    kind: str
    """The name of the transform, or `pullback` for the function that `vjp` returns."""
    argnums: int | tuple[int, ...]
    has_aux: bool

    @classmethod
    def checked(cls, kind: str, fn: object, argnums: Any, has_aux: object) -> Self:
        """The request that these arguments of a transform make."""
        if not callable(fn):
            raise TypeError(f"{kind} takes a function, not a `{type(fn).__name__}`")
        is_single = not isinstance(argnums, Iterable)
        given = [argnums] if is_single else list(argnums)
        if not all(hasattr(item, "__index__") and type(item) is not bool for item in given):
            raise TypeError(f"`argnums` takes the positions of arguments, not {argnums!r}")
        positions = tuple(map(operator.index, given))
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(
                f"`argnums` must name at least one argument and none twice: {argnums!r}"
            )
        return cls(kind, positions[0] if is_single else positions, bool(has_aux))

"""Decorators that records are replacing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from anyshape._base.originals import np
from anyshape._ops.legacy.tables import implements
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import on_host, writing_on_host

Rule = TypeVar("Rule", bound=Callable[..., Shape | Sequence[Shape] | None])


def hosted(*reals: Any, method: str = "", **options: Any) -> Callable[[Rule], Rule]:
    """Enters functions in the table. The array method called `method` is the first of them."""

    def register(rule: Rule) -> Rule:
        for position, real in enumerate(reals):
            implements(real, method="" if position else method)(on_host(real, rule, **options))
        return rule

    return register


def hosted_write(real: Any, method: str = "") -> Callable[[Callable[..., None]], object]:
    """Enters in the table a function that writes, or a method of `ndarray` that does."""
    reals = () if method and real is getattr(np.ndarray, method) else (real,)
    return lambda rule: implements(*reals, method=method)(writing_on_host(real, rule))

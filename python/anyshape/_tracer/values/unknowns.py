"""Sizes and Python numbers of which a trace from types has no example."""

from __future__ import annotations

from typing import NoReturn

from anyshape._core import SymInt
from anyshape._tracer.trace import abandon_if_about_to_raise, current, need_values

UNSETTLED = "is not settled by the declared types"
Symbolic = SymInt | int
"""A size expression, or the position of a statement in the prologue."""


def unknowns(*numbers: Symbolic) -> list[tuple[str, int | None]]:
    """The arguments, and the axes of arrays, that are given as types and decide these numbers."""
    trace = current()
    if not trace.declaration:
        return []
    sizes = [each for each in numbers if isinstance(each, SymInt)]
    if any(map(trace.builder.depends_on_data, sizes)):
        return []
    return trace.builder.unknowns(sizes, [each for each in numbers if isinstance(each, int)])


def need_examples(reason: str, *numbers: Symbolic) -> NoReturn:
    """Abandons the trace, and says which types to replace. Regions may need no such thing."""
    abandon_if_about_to_raise()
    changes = [
        f"pass a value for `{name}` in place of its type"
        if axis is None
        else f"write a number for axis {axis} in the type of `{name}`"
        for name, axis in unknowns(*numbers)
    ]
    need_values(reason, ", and ".join(changes))


def require_value(number: Symbolic, why: str) -> None:
    """Abandons the trace unless the builder can pin `number`."""
    if not unknowns(number):
        return
    is_size = isinstance(number, SymInt)
    if not is_size or len({*current().builder.samples(number, True)}) != 1:
        what = f"`{number}`" if is_size else "a float"
        need_examples(f"{what} {UNSETTLED}, and {why}", number)

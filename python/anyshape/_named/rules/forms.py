"""Names that the rules of several kinds of function have in common."""

from __future__ import annotations

from anyshape._core import DimNames

NO_NAMES = DimNames.unnamed(0)
"""Names stand for a result's last dimensions, so these leave all of them unnamed."""
UNNAMED_VECTOR = DimNames.unnamed(1)


def raveled(names: DimNames) -> DimNames:
    return names if len(names) == 1 else UNNAMED_VECTOR


def swapped(names: DimNames, first: int, second: int) -> DimNames:
    order = list(range(len(names)))
    order[first], order[second] = order[second], order[first]
    return names.moved(order)

"""What a trace from types is told, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyshape._core import SymInt
    from anyshape._tracer.sandbox.guards import GuardBuilder, Source


@dataclass
class Declaration:
    """One way to read the types among a call's arguments. A graph guards all that it assumes."""

    proxy: Callable[[GuardBuilder, Source], Any]
    """The proxy of a part of an argument if that stands for a value, and else `None`."""
    answers: Mapping[Hashable, bool] = field(default_factory=dict)
    """The outcomes to assume, for comparisons that the types leave open."""
    is_row_major: bool = False
    """Whether arrays are taken to be row-major where their strides matter."""
    is_usual: bool = False
    """Whether the sizes and ints that the function tests are taken to be positive, or to agree."""
    sizes: frozenset[SymInt] = frozenset()
    """The sizes that the types are known to name, whose names no int may take."""
    check_rows: Callable[[], None] | None = None
    """With this, lists of arrays are packed. It ends the trace if a write makes that wrong."""

    questions: list[Hashable] = field(default_factory=list, init=False)
    """The comparisons at which the trace has stopped for want of an answer."""
    has_type_error: bool = field(default=False, init=False)
    """Whether the body of some loop or branch is sure to raise a `TypeError`."""

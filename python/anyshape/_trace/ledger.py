"""Whether a plan is worth having.

A host call costs about a microsecond more than NumPy's own call. That is lost in the work on an
array, but a loop such as `counts[bins[i]] += 1` does nothing else, and is quicker as plain Python.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anyshape._trace.context import Location

# In nanoseconds, and rough. The savings are those on the smallest arrays.
_LOST_ON_HOST = 1000
_SAVED_ON_SCALARS = 80
_SAVED_ON_ARRAYS = 500
_TOLERATED = 16 * _LOST_ON_HOST
"""A few such calls are no loop, and the arrays around them may be large."""


@dataclass
class Ledger:
    """The time that the plan so far would save, and lose."""

    saved: int = 0
    lost: int = 0
    location: Location | None = None
    """The line of the last loss."""

    def note_fused(self, *, is_scalar: bool) -> None:
        self.saved += _SAVED_ON_SCALARS if is_scalar else _SAVED_ON_ARRAYS

    def note_scalar_host_call(self, location: Location | None) -> None:
        self.lost += _LOST_ON_HOST
        self.location = location

    @property
    def is_a_loss(self) -> bool:
        return self.lost > max(self.saved, _TOLERATED)

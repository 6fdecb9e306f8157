"""What `verify` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Proof:
    """What `verify` has covered. Printing it gives a summary."""

    function: str
    cases: tuple[str, ...]
    """The types of the arguments in each kind of call that was traced."""
    dtypes: Mapping[str, tuple[str, ...]]
    """Those of each array argument."""
    ranks: Mapping[str, tuple[int, ...]]
    """Those of each array argument."""
    assumptions: tuple[str, ...]
    """All that was taken for granted, in words."""

    def __repr__(self) -> str:
        count = f"{len(self.cases)} case{'s' * (len(self.cases) != 1)}"
        lines = [f"{self.function} keeps its contract at all sizes, in {count}"]
        for name, dtypes in self.dtypes.items():
            ranks = ", ".join(map(str, self.ranks[name]))
            lines.append(f"  {name}: {', '.join(dtypes)}; rank {ranks}")
        return "\n".join(lines + [f"  assuming {each}" for each in self.assumptions])

"""What a trace remembers about the values that it has made.

Each fact names nodes, and holds only where those nodes exist. So the body of a loop or a branch
needs a scope of its own, from which no fact leaks out.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from anyshape._base.originals import np
    from anyshape._core import SymInt
    from anyshape._tracer.values.array import Storage
    from anyshape._tracer.values.numbers import Size
    from anyshape._tracer.vocabulary import Rules

Node: TypeAlias = int
"""A value of the graph, by its position."""

Condition: TypeAlias = "tuple[int | SymInt, str, int | SymInt]"


class NotedCall(NamedTuple):
    """A call whose derivative, or whose demands on sizes, cannot be read from its nodes."""

    function: Callable[..., object]
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[tuple[Node, np.dtype[Any]]]
    """For a write, its target as it was before."""
    base: Node
    """The version of which the first of `results` is a view."""
    masks: int
    """How many masks had been counted by then."""
    rules: Rules | None
    """Unless they are those of the function's record."""


class Scope:
    """One typed field for each kind of fact."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.written: dict[Storage, Node] = {}
        """Each array that has been written, and the version that it had before."""
        self.symbols: set[int | SymInt] = set()
        """The symbols that it defines."""
        self.items: dict[Node, Size] = dict(parent.items) if parent else {}
        """The Python int that each integer scalar has given."""
        self.conditions: dict[Node, Condition] = dict(parent.conditions) if parent else {}
        """The comparison of ints that a bool stands for, which an arm may take as given."""
        self.constants: dict[tuple[np.dtype[Any], bytes], Node] = {}
        """The node of each scalar constant, so that equal ones share it."""
        self.unstored: dict[Node, Node] = {}
        """The newest version of each input that has been written since it was last stored."""
        self.calls: dict[Node, NotedCall] = {}
        """What `grad` and `verify` need of some calls, by the first version that each makes."""

        # Sizes that depend on the contents of arrays.
        self.mask_counts: list[tuple[Node, Size]] = []
        """The number of true elements of each mask, so that `a[m]` and `b[m]` agree in size."""
        self.bin_counts: list[tuple[Node, int | SymInt, Size]] = []
        """The length of `np.bincount` for each array and `minlength`."""
        self.sizes_of_scalars: dict[Node, Size] = {}
        """The size that each integer scalar has given, as `k.max()` does in `np.zeros(k.max())`."""
        self.rows_by_data = 0
        """How many views have been taken at an index that comes from an array."""

        # What is known of contents.
        self.counts: set[Node] = set()
        """The integers that count elements or give a position, and so are far from overflow."""
        self.elements: dict[Node, Callable[[Size], object]] = {}
        """How to work out any element of a vector such as `np.arange(n)`, with no array read."""
        self.extremes: dict[Node, tuple[int | SymInt, ...]] = {}
        """In a proof: the least and the greatest element of arrays of indices."""
        self.literals: dict[Node, np.ndarray[Any, Any]] = {}
        """The elements of each value that was made from constants."""
        self.captured_numbers: set[str] = parent.captured_numbers if parent else set()
        """The symbols and statements of the numbers that come from globals and cells."""
        self.flags: dict[Node, object] = {}
        """The Python value behind a flag that SciPy returns as an array, as `cho_factor` does."""

        # The choice between sweeping a whole array under a mask and gathering from it.
        self.cheap_contents: set[Node] = set()
        """The arrays that NumPy makes without a pass over their elements, such as `np.zeros`."""
        self.sweeps: Counter[Node] = Counter()
        """How many sweeps have been charged to the pass that computed each array."""

    def forget_contents(self) -> None:
        for facts in (self.mask_counts, self.bin_counts, self.elements, self.literals):
            facts.clear()

    @contextlib.contextmanager
    def forgetting(self) -> Iterator[None]:
        """Drops afterwards the sizes that are found inside, which a replay may move into a loop."""
        items, sizes = dict(self.items), dict(self.sizes_of_scalars)
        masks, bins = [*self.mask_counts], [*self.bin_counts]
        yield
        self.items, self.sizes_of_scalars = items, sizes
        self.mask_counts = [each for each in self.mask_counts if any(each is x for x in masks)]
        self.bin_counts = [each for each in self.bin_counts if any(each is x for x in bins)]

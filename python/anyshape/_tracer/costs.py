"""What a trace costs, what the traced call would have cost NumPy, and whether a plan is worth it.

All figures are rough nanoseconds, worked out from counts. `benches/tracing.py` compares them with
the clock.
"""

from __future__ import annotations

from collections.abc import Sequence

from anyshape._base.budget import MOST, SHARE, Bill
from anyshape._base.originals import math
from anyshape._core import Builder

# What tracing and compiling cost. A request is one use of the builder.
_TRACE = 300_000
_REQUEST = 2_500
_NODE = 10_000
_HOST_CALL = 50_000
_READ = 22_000
_REASONING = 80

# What NumPy takes, at the least.
_CALL = 100
_ARRAY_OPERATION = 400
_LIGHT_OPERATION = 50
_ELEMENT = 0.3

# A host call costs about a microsecond more than NumPy's own call. That is lost in the work on an
# array, but a loop that does nothing else is quicker in Python.
_LOST_ON_HOST = 1000
_SAVED_ON_SCALARS = 80
_SAVED_ON_ARRAYS = 500
_SAVED_ON_REDUCTION = 1000
"""Beyond that, since NumPy gets to a reduction through layers of Python."""
_MOST_SMALL_HOST_CALLS = 64

# What each call of a plan spends on guards and results. A function that sums a long list of Python
# floats would spend more there than plain Python does in all.
_GUARD = 18
_ITEM_COMPARED = 8
_NUMBER_RETURNED = 300
_TOLERATED_OVERHEAD = 3000

_ALWAYS_AFFORDABLE = 2_000_000
"""A trace that has begun is not given up before it has cost this much."""
_TRUSTED_SAMPLE = 4_000_000
"""A loop's first turns stand for the rest once they have cost this much."""
_CLEAR_GROWTH = 1.5

Totals = tuple[float, float, float]
"""The cost of the trace, and NumPy's time for the operations and for the elements."""


class CostEstimate:
    """The running totals of one trace, from which the function's budget is charged."""

    def __init__(self, builder: Builder) -> None:
        self.limit: int | None = None
        """What the function has in its budget, if it has one."""
        self.requests = self.reads = self.host_calls = self.argument_elements = 0
        self.items_compared = self.numbers_returned = self.writes = self.reductions = 0
        self._builder = builder
        self._saved = self._nodes = 0
        self._operations, self._elements = float(_CALL), 0.0
        self._forecast: Totals | None = None

    def note_fused(self, *, is_scalar: bool) -> None:
        self._saved += _SAVED_ON_SCALARS if is_scalar else _SAVED_ON_ARRAYS

    @property
    def is_mostly_host_calls(self) -> bool:
        """Whether it is a loop of host calls that, at these sizes, a plan would only slow down."""
        is_loop = self.host_calls > _MOST_SMALL_HOST_CALLS
        return is_loop and self.host_calls * _LOST_ON_HOST > self._saved + self.totals()[2]

    @property
    def is_mostly_overhead(self) -> bool:
        """Whether guards and results would take longer than NumPy takes for the work."""
        _, operations, elements = self.totals()
        return self._overhead > _TOLERATED_OVERHEAD + operations + elements

    @property
    def _overhead(self) -> int:
        guards = self.reads * _GUARD + self.items_compared * _ITEM_COMPARED
        return guards + self.numbers_returned * _NUMBER_RETURNED

    def totals(self) -> Totals:
        heavy, light, elements = self._builder.work_from(self._nodes)
        self._nodes = self._builder.node_count()
        self._operations += heavy * _ARRAY_OPERATION + light * _LIGHT_OPERATION
        self._elements += elements * _ELEMENT
        cost = _TRACE + self.requests * _REQUEST + self._nodes * _NODE + self.reads * _READ
        cost += (
            self._builder.effort() * _REASONING + self.host_calls * _HOST_CALL + self.writes * _READ
        )
        return cost, self._operations, self._elements

    def can_afford(self, totals: Totals) -> bool:
        """Whether the budget, and what this very call earns, cover a trace with these totals."""
        cost, operations, elements = totals
        return (
            self.limit is None
            or cost <= _ALWAYS_AFFORDABLE
            or cost <= self.limit + SHARE * (operations + elements)
        )

    def can_afford_loop(self, samples: Sequence[tuple[int, Totals]], turns: int) -> bool:
        """Whether it covers a loop of `turns`, given the totals after some numbers of them."""
        (_, start), (earlier_done, earlier), (done, now) = samples[0], samples[-2], samples[-1]
        spent, spent_earlier = now[0] - start[0], earlier[0] - start[0]
        if spent < _TRUSTED_SAMPLE:
            return True
        # The turns of a triangular loop grow, so its cost goes as a power of their number.
        power = 1.0
        if earlier_done > 1 and spent_earlier > 0:
            power = math.log(spent / spent_earlier) / math.log(done / earlier_done)
        scale = (turns / done) ** (min(power, 3) if power > _CLEAR_GROWTH else 1)
        cost, operations, elements = (
            before + (total - before) * scale for total, before in zip(now, start, strict=True)
        )
        if self.can_afford((cost, operations, elements)):
            return True
        self._forecast = cost, operations, elements
        return False

    def bill(self, *, is_given_up: bool) -> Bill:
        now = self.totals()
        whole, operations, elements = self._forecast or now
        # With no forecast, nothing is known of the rest.
        needed = whole * (1.25 if self._forecast else 2) if is_given_up else 0
        cost, by_operations, by_elements, needed = (
            int(min(amount, MOST))
            for amount in (now[0], SHARE * operations, SHARE * elements, needed)
        )
        saving = None
        if self._saved >= _SAVED_ON_ARRAYS:
            # The figures above are on the safe side. This one should be right on average.
            saving = self._saved + self.reductions * _SAVED_ON_REDUCTION - self._overhead
            saving -= self.host_calls * _LOST_ON_HOST // 2
        return Bill(cost, by_operations, by_elements, self.argument_elements, needed, saving)

"""A segment: a run of statements, outlined and compiled as a function of its live variables."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import Any, Self

from anyshape import _core
from anyshape._base.budget import MOST, SMALL_TRACE, Bill, Budget
from anyshape._tracer.trace import Failure
from anyshape._transforms.specialization import Specialization
from anyshape._transforms.vocabulary import record

MOST_PLANS = 16
_MOST_WASTED = 40_000_000
"""What a segment may spend on plans that each serve a single call."""
_PLAN_CALL = 650
"""What it costs to get through a site into a plan, and out again."""


def _is_bad_luck(failure: Failure) -> bool:
    """Whether the trace has run out of stack or of memory, which says nothing of the code."""
    return failure.is_passing and bool(failure.stack) and not failure.is_too_long


class Segment(_core.Dispatcher):
    """The plans of a run. It stops tracing at an obstacle, or if it has nothing to gain."""

    code: CodeType
    failure: Failure | None = None
    """Why the run is better cut into smaller ones."""
    is_idle = False
    """Whether its first trace showed nothing to gain."""
    _funds: Budget

    def __new__(cls, code: CodeType, funds: Budget) -> Self:
        # Each call brings its own function. The account only says what a call saves.
        self = super().__new__(cls, None, False, _core.Account())
        self.code, self._funds = code, funds
        return self

    @property
    def plans(self) -> list[Specialization]:
        return [known for known in self._specializations if not known.recording.failure]

    def wake(self) -> None:
        self.is_idle = False
        self._resume_tracing()

    def _trace(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        if (available := self._funds.available) <= 0:
            return
        if any(plan.recording.pins for plan in self.plans):
            # A loop that is unrolled again and again is better left in Python, around one plan.
            available = min(available, SMALL_TRACE)
        recording = record(function, args, kwargs, is_segment=True, budget=available)
        self._funds.pay(recording.bill.cost)
        if recording.failure and _is_bad_luck(recording.failure):
            return
        if not (recording.failure or self._gains(recording.bill) or self.plans):
            self.is_idle = True
            return self._stop_tracing()
        new = Specialization.of(recording)
        self.failure = new.recording.failure
        # If the trace has raised, so most likely will the statements, and that is no obstacle.
        # An unbound output is another matter, since only the outlined function reads it.
        if not self.failure or self.failure.raises not in (None, UnboundLocalError):
            new.join(self, (function, args, kwargs), MOST_PLANS)
            if not (too_many := self._too_many_plans(new)):
                return
            self.failure = self.failure or too_many
        self._stop_tracing()

    def _gains(self, bill: Bill) -> bool:
        """Whether a plan with this bill is worth trying. If so, notes what each call saves."""
        if bill.saving is None or bill.saving + bill.by_elements <= 0:
            return False
        per_call = bill.saving - _PLAN_CALL
        if bill.argument_elements:
            # Rounded up, since the bill for small arguments has been rounded down to nothing.
            self._budget.set_terms(-MOST, per_call, (bill.by_elements + 1) / bill.argument_elements)
        else:
            self._budget.set_terms(-MOST, per_call + bill.by_elements, 0.0)
        return True

    def _too_many_plans(self, newest: Specialization) -> Failure | None:
        known = self._specializations
        wasted = sum(other.recording.bill.cost for other in known[:-1] if other.calls <= 1)
        if not newest.cause or (len(known) < MOST_PLANS and wasted < _MOST_WASTED):
            return None
        reason = f"it keeps needing new plans: {newest.cause.text}"
        return Failure(reason, newest.cause.location, is_too_long=True)

    def _refuse(self, *reasons: object) -> None:
        """A call that a plan refuses runs the statements themselves, as one that misses does."""

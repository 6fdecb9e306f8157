"""The splits of one compiled function and of its callees, all of which spend its one budget.

A failed trace gives the instruction at which each frame stood. Each of those becomes an obstacle in
its function, which is rewritten around its obstacles the next time that it is called.
"""

from __future__ import annotations

import sys
from types import CodeType, FunctionType
from typing import Self

from anyshape import _core
from anyshape._base.budget import Budget
from anyshape._tracer.advice import advice_of
from anyshape._tracer.trace import Failure, Location
from anyshape._transforms.splitting.split import Form, Split

_SPENT_PER_SEGMENT = 100_000_000
"""The most that rewriting may cost for each segment that has compiled, and before the first."""
_OVER_BUDGET = "that would have cost more than the calls had earned"
_LIBRARIES = frozenset(("anyshape", "numpy", "scipy", *sys.stdlib_module_names))


class Entrance(_core.Site):
    """The site through which the compiled function itself is called. It needs no switch."""

    def _stop(self) -> None:
        pass


class Splitter(_core.Splitter):
    budget: Budget
    entrance: Entrance
    failures: dict[tuple[str, Location | None], Failure]
    """One for each obstacle."""
    _splits: dict[int, Split]
    """By the id of the code, since code objects from different files may be equal."""
    _put_off: list[Split]
    """Those that could not be rewritten for want of budget."""
    _spent = 0

    def __new__(cls, budget: Budget) -> Self:
        self = super().__new__(cls, budget)
        self.budget, self.failures, self._splits, self._put_off = budget, {}, {}, []
        self.entrance = Entrance(self)
        return self

    @property
    def splits(self) -> list[Split]:
        return [*self._splits.values()]

    @property
    def compiled_segments(self) -> int:
        return sum(bool(x.plans) for split in self.splits for x in [*split.segments.values()])

    def pay(self, cost: int) -> None:
        self.budget.pay(cost)
        self._spent += cost

    def begin_again(self, failure: Failure) -> None:
        """Takes in the failed trace of a new kind of call, for which old verdicts may not hold."""
        self.note(failure)
        self._revive(for_new_arguments=True)

    def note(self, failure: Failure) -> None:
        is_inspected = False
        for instruction in reversed(failure.stack):
            split = self._split_of(instruction.code)
            split.is_inspected |= is_inspected
            split.add_obstacle(instruction, blames_loop=failure.is_too_long)
            is_inspected = "f_locals" in instruction.code.co_names
        if failure.stack:
            self.failures.setdefault((failure.reason, failure.location), failure)

    def forget_form(self, split: Split) -> None:
        self._forms.pop(id(split.code), None)

    def _split_of(self, code: CodeType) -> Split:
        return self._splits.setdefault(id(code), Split(self, code))

    def _revive(self, *, for_new_arguments: bool = False) -> None:
        """Gives another chance to all that has been switched off."""
        self.entrance._renew()
        put_off, self._put_off = self._put_off, []
        for split in put_off:
            self.forget_form(split)
        for split in self.splits:
            for site in filter(None, split.board.sites if split.board else ()):
                site.revive(for_new_arguments=for_new_arguments)

    def _split(self, function: FunctionType) -> Form | None:
        """Makes the split form of a function that is about to be called."""
        split = self._split_of(function.__code__)
        module = split.module = str(function.__globals__.get("__name__"))
        if module.partition(".")[0] in _LIBRARIES or advice_of(module):
            split.form = None
        elif self._can_rewrite():
            split.rewrite(function)
        else:
            split.refusal = None if split.form else _OVER_BUDGET
            self._put_off.append(split)
        self._forms[id(split.code)] = split.form
        return split.form

    def _can_rewrite(self) -> bool:
        """A call into a large library that does no array work must not use up the allowance."""
        limit = (self.compiled_segments + 1) * _SPENT_PER_SEGMENT
        return self.budget.available > 0 and self._spent < limit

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

_SPENT_PER_SEGMENT = 60_000_000
"""What rewriting a package may cost for each segment of it that compiles, and before the first."""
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
    """Those that could not be rewritten, for want of budget or of stack."""

    def __new__(cls, budget: Budget) -> Self:
        self = super().__new__(cls, budget)
        self.budget, self.failures, self._splits, self._put_off = budget, {}, {}, []
        self.entrance = Entrance(self)
        return self

    @property
    def splits(self) -> list[Split]:
        return [*self._splits.values()]

    @property
    def has_plans(self) -> bool:
        return any(split.compiled_segments for split in self.splits)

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
        split, module = self._split_of(function.__code__), str(function.__globals__.get("__name__"))
        split.package = module.partition(".")[0]
        if not (split.package in _LIBRARIES or advice_of(module)):
            self._rewrite_or_put_off(split, function)
        self._forms[id(split.code)] = split.form
        return split.form

    def _rewrite_or_put_off(self, split: Split, function: FunctionType) -> None:
        reason = "that would have cost more than the calls had earned"
        try:
            if self._can_afford(split):
                return split.rewrite(function)
        except RecursionError:
            reason = "it is nested too deeply"
        split.refusal = None if split.form else reason
        self._put_off.append(split)

    def _can_afford(self, split: Split) -> bool:
        """A large package that does no array work must not use up the budget, as it is entered."""
        related = [other for other in self.splits if other.package == split.package]
        allowed = (1 + sum(other.compiled_segments for other in related)) * _SPENT_PER_SEGMENT
        is_fruitful = sum(other.spent for other in related) < allowed
        return is_fruitful and self.budget.available > split.likely_cost

"""The objects that split code calls, and the switches that lead to them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import CodeType
from typing import TYPE_CHECKING, Self

from anyshape import _core
from anyshape._tracer.control.resuming import UNBOUND
from anyshape._tracer.outlining.syntax import Located, has_copy_of
from anyshape._transforms.splitting.rewrite import Hook, Run
from anyshape._transforms.splitting.segment import Segment

if TYPE_CHECKING:
    from anyshape._transforms.splitting.split import Split


class Switchboard:
    """The switches and the sites of one rewrite. Calls that are under way keep an old one."""

    def __init__(self, split: Split, switches: int, hooks: Sequence[Hook]) -> None:
        self.split = split
        self.on = [False] * switches
        self.sites: list[Site | None] = [None] * switches
        self.switch_on(hooks)

    def switch_on(self, hooks: Sequence[Hook], obstacle: Located | None = None) -> None:
        """Makes sites for `hooks`. A run that holds `obstacle` is passed over for its parts."""
        for hook in hooks:
            if isinstance(hook, Run) and obstacle and has_copy_of(obstacle, hook.steps):
                self.switch_on(hook.inner or (), obstacle)
            elif self.sites[hook.switch] is None:
                self.sites[hook.switch] = (RunSite if isinstance(hook, Run) else Site)(self, hook)
                self.on[hook.switch] = True

    def runs(self) -> list[RunSite]:
        """The runs that have been reached, and not divided."""
        return [x for x in self.sites if isinstance(x, RunSite) and x.segment and not x.is_divided]


class Site(_core.Site):
    """The site of a loop, or of the calls in a statement."""

    _board: Switchboard
    hook: Hook

    def __new__(cls, board: Switchboard, hook: Hook) -> Self:
        self = super().__new__(cls, board.split.splitter)
        self._board, self.hook = board, hook
        return self

    def _stop(self) -> None:
        self._board.on[self.hook.switch] = False

    def revive(self, *, for_new_arguments: bool) -> None:
        self._renew()
        self._board.on[self.hook.switch] = True


class RunSite(Site):
    """The site of a run. If that cannot compile, it makes way for the sites of its parts."""

    hook: Run
    segment: Segment | None = None
    is_divided = False
    unbound = UNBOUND

    def _open(self) -> tuple[CodeType, Segment]:
        self.segment = self._board.split.segment_of(self.hook)
        return self.segment.code, self.segment

    def recover(self) -> bool:
        """Handles an exception from `run`. Returns whether to run the statements instead."""
        error = sys.exception()
        assert error and error.__traceback__
        if beyond := error.__traceback__.tb_next:
            # A plan gives the very line of its error, where this frame has only the run's first.
            error.__traceback__ = beyond
            return False
        # One of the inputs has no value, which matters only if a statement gets to read it.
        if is_unbound := isinstance(error, UnboundLocalError):
            self._miss()
        return is_unbound

    def _stop(self) -> None:
        super()._stop()
        failure = self.segment and self.segment.failure
        if not self.is_divided and (failure or self.segment is None):
            self.is_divided = True
            obstacle = self._board.split.note_failure(failure, self.hook) if failure else None
            if self.hook.inner is None:
                self._board.split.distrust(self.hook)
            self._board.switch_on(self.hook.inner or (), obstacle)
            self._board.on[self.hook.switch + 1] = True

    def revive(self, *, for_new_arguments: bool) -> None:
        segment = self.segment
        if segment and segment.is_idle and for_new_arguments:
            segment.wake()
        if not (self.is_divided or (segment and segment.is_idle)):
            super().revive(for_new_arguments=for_new_arguments)

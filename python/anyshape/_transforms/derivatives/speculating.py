"""Derivatives of functions whose path no one plan can hold, as where they catch exceptions.

Each plan is for one path, and raises `Mispredicted` where a call leaves it. The call then starts
over with what it has learnt, on a plan that is kept from an earlier call or on a new one.
"""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from typing import TYPE_CHECKING, Any, NoReturn

from anyshape._tracer.advice import MASKED, SOLVER
from anyshape._tracer.sandbox.scan import REFLECTIVE
from anyshape._tracer.speculation import LOG, UNKNOWN, Log, Mispredicted, Speculation
from anyshape._tracer.trace import Failure
from anyshape._transforms.graphs.executor import ExecutionPlan
from anyshape._transforms.specialization import Specialization
from anyshape._transforms.vocabulary import record

if TYPE_CHECKING:
    from anyshape._transforms.derivatives.function import Derivative

_MOST_PLANS = 64
"""How many plans one call may try."""
_KEPT_PATHS = 16
_STORED = "it has changed the caller's arrays or objects before the data chooses its path"


class Exited(Exception):
    """A plan with regions has come to something that only Python can do."""


def _needs_no_answers(failure: Failure) -> bool:
    """Whether `failure` is at something that any speculating trace can do, with regions too."""
    return failure.reason in REFLECTIVE or failure.advice in (MASKED, SOLVER)


def may_help(failure: Failure) -> bool:
    """Whether a trace that has failed so might succeed on one path."""
    return _needs_no_answers(failure) or (failure.needs_values and not failure.is_passing)


def leave_plan(derivative: Derivative) -> None:
    """Starts the call over after a side exit, if it is one of those here."""
    if (log := LOG.get(None)) and log.owner is derivative:
        raise Exited


@functools.lru_cache(maxsize=64)
def _paths(code: object, request: object) -> deque[Specialization]:
    """The plans of a derivative, from the one last used."""
    return deque(maxlen=_KEPT_PATHS)


def _speculation(plan: Specialization) -> Speculation:
    assert plan.recording.speculation
    return plan.recording.speculation


class Search:
    """One call, on its way to the plan for its path."""

    def __init__(
        self, derivative: Derivative, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._derivative, self._args, self._kwargs = derivative, args, kwargs
        self._paths = _paths(derivative._code, derivative.request)
        self._log = Log(derivative)
        self._known: list[object] | None = None
        """The answers so far, or `None` while a plan with regions may serve."""
        self._obstacle: Failure | None = None

    def kept(self) -> Specialization | None:
        """An earlier plan that agrees with all that is known of the call."""
        known, call = self._known, (self._derivative, self._args, self._kwargs)
        for plan in sorted(self._paths, key=lambda plan: _speculation(plan).follows_data):
            path = _speculation(plan)
            agrees = known is None or (path.follows_data and path.answers[: len(known)] == known)
            if agrees and plan.mismatch(*call) is None:
                return plan
        return None

    def first(self, obstacle: Failure) -> Specialization:
        """The first plan for a call whose usual trace has met `obstacle`."""
        self._obstacle = obstacle
        if _needs_no_answers(obstacle):
            plan = self._traced(None)
            path, failure = _speculation(plan), plan.recording.failure
            # Regions commit their stores, and their draws cannot be logged.
            if not failure and not (path.answers and path.has_effects):
                return plan
        self._known = []
        return self._next()

    def _traced(self, known: list[object] | None, *, repeats: bool = False) -> Specialization:
        start = functools.partial(Speculation, known, repeats)
        self._derivative.traces += 1
        return Specialization.of(
            record(
                self._derivative, self._args, self._kwargs, may_roll=known is None, speculate=start
            )
        )

    def _next(self) -> Specialization:
        plan = self.kept() or self._traced(self._known, repeats=True)
        if plan.recording.failure and _speculation(plan).has_repeated:
            # What has gone wrong may lie on a path that the call does not take.
            plan = self._traced(self._known)
        if failure := plan.recording.failure:
            self._fail(failure)
        return plan

    def _fail(self, failure: Failure) -> NoReturn:
        obstacle = self._obstacle
        if obstacle and obstacle.needs_values and failure.needs_values:
            failure = obstacle
        self._derivative.fail(failure, self._args, self._kwargs)

    def result(self, plan: Specialization) -> Any:
        for _ in range(_MOST_PLANS):
            path = _speculation(plan)
            if UNKNOWN not in path.answers:
                with contextlib.suppress(ValueError):
                    self._paths.remove(plan)
                self._paths.appendleft(plan)
            try:
                return self._run(plan)
            except Exception as error:
                stopped = error
            self._learn(path, stopped)
            plan = self._next()
        reason = f"the data changes its path more than {_MOST_PLANS} times outside any region"
        self._fail(Failure(reason, None, needs_values=True))

    def _run(self, plan: Specialization) -> Any:
        token, self._log.position = LOG.set(self._log), 0
        try:
            result = ExecutionPlan._over(self._derivative, plan)(*self._args, **self._kwargs)
        finally:
            LOG.reset(token)
        self._derivative.speculated_calls += 1
        return result

    def _learn(self, path: Speculation, error: Exception) -> None:
        """Takes in why a plan has stopped. Raises if the call cannot start over."""
        if path.follows_data and type(error) is Mispredicted:
            if path.first_stored is not None and path.first_stored <= error.position:
                self._fail(Failure(_STORED, None, "make the change after that"))
            self._known = [*path.answers[: error.position], error.answer]
            return
        has_acted = path.has_stored or (
            self._log.results if path.follows_data else path.has_effects
        )
        if not has_acted and not path.follows_data:
            self._known = []
            return
        if has_acted and not (path.catches or type(error) is Exited):
            raise error
        reason = f"it meets `{type(error).__name__}: {error}` where no `except` can be followed"
        self._fail(Failure(reason, None, raises=None if has_acted else type(error)))

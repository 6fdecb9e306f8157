"""Tracing one path through a function, where the data chooses the path and no region can.

The trace puts *questions* to the data: whether a host call inside a `try` raises, which way a
branch goes, how many elements a mask keeps. It follows an answer that it is given, or a guess, and
the plan checks that answer when it gets there. A wrong one raises `Mispredicted`, and the call
starts over on a plan that knows better.

Invariant: nothing is done twice by starting over. Stores wait for the end of the plan, and draws
and output go in a log, from which the next plan takes those that have been done.
"""

from __future__ import annotations

import contextlib
import copy
import dis
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple

from anyshape._base.originals import np
from anyshape._tracer.effects.sites import Site
from anyshape._tracer.trace import abandon, current, user_frame

UNKNOWN = "unknown"
"""The answer of a question with no guess. No run gives it."""


class Raised(NamedTuple):
    """The answer of a host call that raises. That of one which returns is `None`."""

    kind: type[Exception]
    arguments: tuple[object, ...]

    def error(self) -> Exception:
        error = self.kind.__new__(self.kind)
        error.args = self.arguments
        return error


class Mispredicted(Exception):
    """The question at `position` has another answer than the plan was traced for."""

    def __init__(self, position: int, answer: object) -> None:
        self.position, self.answer = position, answer


class Unanswered(BaseException):
    """Ends a trace at a question with no guess. Its plan serves only to find the answer."""


@dataclass
class Speculation:
    """The questions of one trace."""

    known: Sequence[object] | None
    """The first answers. With `None` it may have regions, and assumes that no call raises."""
    repeats: bool = False
    """Whether to guess that a branch goes the way that it went last."""
    has_repeated: bool = False
    latest: dict[object, object] = field(default_factory=dict)
    """The last answer at each instruction."""
    answers: list[object] = field(default_factory=list)
    catches: bool = False
    """Whether any function so far has an `except`."""
    has_effects: bool = False
    """Whether the plan so far does anything that the caller could see."""
    has_stored: bool = False
    """Whether the plan so far has an effect that the log cannot stand in for."""
    first_stored: int | None = None
    """The first question that comes after such an effect."""
    batches: int = 0
    """How many calls of `vmap` are open. Their rows could each have another answer."""
    raised: list[BaseException] = field(default_factory=list)
    """The exceptions that the real function is sure to meet, if its answers are these."""

    @property
    def follows_data(self) -> bool:
        return self.known is not None

    def likeliest(self, place: object) -> object:
        """A guess for the branch at `place`. They run out, since a wrong one may loop for ever."""
        position, known = len(self.answers), len(self.known or ())
        if not (self.repeats and known <= position < 4 * known + 16 and place in self.latest):
            return UNKNOWN
        self.has_repeated = True
        return self.latest[place]

    def ask(self, guess: object = UNKNOWN) -> tuple[int, Any]:
        """The position of a new question, and the answer to follow."""
        position, known = len(self.answers), self.known or ()
        answer = known[position] if position < len(known) else guess
        if self.batches and (answer is not None or guess is not None):
            abandon("the data chooses a path inside `vmap`, and no region can hold it")
        if self.first_stored is None and (self.has_stored or current().has_changed_inputs):
            self.first_stored = position
        self.answers.append(answer)
        return position, answer


def following_data() -> Speculation | None:
    """The speculation of the present trace, if that may ask for branches and sizes."""
    speculation = current().speculation
    return speculation if speculation and speculation.follows_data else None


@contextlib.contextmanager
def for_all_rows() -> Iterator[None]:
    """Marks the body of a `vmap`."""
    speculation = current().speculation or Speculation(None)
    speculation.batches += 1
    try:
        yield
    finally:
        speculation.batches -= 1


@lru_cache(maxsize=512)
def _handled_ranges(code: CodeType) -> list[range]:
    return [range(x.start, x.end) for x in dis.Bytecode(code).exception_entries]  # type: ignore[attr-defined]


def is_in_try() -> bool:
    """Whether any of the user's frames may handle an exception from here."""
    frame, protected = user_frame(), current().protected
    while frame is not None:
        code = frame.f_code
        if code in protected and any(frame.f_lasti in x for x in _handled_ranges(code)):
            return True
        frame = frame.f_back and user_frame(frame.f_back)
    return False


# What follows runs as a part of a plan.


def _checked_call(
    site: Site,
    position: int,
    expected: Raised | None,
    function: Callable[..., object],
    arguments: tuple[object, ...],
) -> object:
    try:
        result = site(function, arguments)
    except Exception as error:
        # The trace makes its own copy, so the exception must be no more than its class and words.
        is_plain = not vars(error) and all(type(x) in (str, int) for x in error.args)
        if not is_plain:
            raise
        if (found := Raised(type(error), error.args)) != expected:
            raise Mispredicted(position, found) from error
        return np.empty(0, bool)
    if expected:
        raise Mispredicted(position, None)
    return result


def checking(site: Site, position: int, expected: Raised | None) -> Site:
    """`site`, which also checks what its call raises. An `expected` error gives no elements."""
    return partial(_checked_call, site, position, expected)


def check_answer(value: Any, position: int, expected: object) -> Any:
    if (found := value.item()) != expected:
        raise Mispredicted(position, found)
    return value


@dataclass
class Log:
    """The results of the effects that one call has had, through all the plans that it has tried."""

    owner: object
    results: list[object] = field(default_factory=list)
    position: int = 0


LOG: ContextVar[Log] = ContextVar("anyshape.log")


def logged(site: Site) -> Site:
    """`site`, for an effect that is not had again if an earlier plan has had it for this call."""
    return partial(_once, site)


def _once(site: Site, function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    if (log := LOG.get(None)) is None:
        return site(function, arguments)
    if log.position == len(log.results):
        log.results.append(site(function, arguments))
    result = log.results[log.position]
    log.position += 1
    # A plan may write over an array that it is given.
    return copy.copy(result) if type(result) is np.ndarray else result

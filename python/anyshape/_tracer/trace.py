"""The trace in progress on this thread, and the way out of it."""

from __future__ import annotations

import dis
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import chain, islice
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from anyshape._core import Builder, Replayer, SymInt
from anyshape._tracer.callbacks import is_in_callback
from anyshape._tracer.costs import CostEstimate
from anyshape._tracer.declaration import Declaration
from anyshape._tracer.scope import Node, NotedCall, Scope
from anyshape._tracer.vocabulary import Vocabulary

if TYPE_CHECKING:
    from anyshape._tracer.control.flow import Flow
    from anyshape._tracer.effects.journal import Journal
    from anyshape._tracer.sandbox.aliases import Route
    from anyshape._tracer.speculation import Speculation
    from anyshape._tracer.values.array import Storage
    from anyshape._tracer.values.packed import Packed

T = TypeVar("T")

_REQUESTS_PER_AUDIT = 128
_LOOP_ADVICE = "put `@jit` on the body of the longest loop, or pass `strict=True` to trace it now"


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int
    function: str


class Instruction(NamedTuple):
    """An instruction of the user's code, and the part of the source that it comes from."""

    code: CodeType
    name: str
    positions: tuple[int | None, int | None, int | None, int | None]
    """The first and last line, and the first and last column."""

    @classmethod
    def at(cls, code: CodeType, offset: int) -> Instruction:
        positions = next(islice(code.co_positions(), offset // 2, None))
        return cls(code, dis.opname[code.co_code[offset]], positions)


class Failure(NamedTuple):
    """Why a trace was abandoned."""

    reason: str
    location: Location | None
    advice: str = ""
    raises: type[Exception] | None = None
    """What the copy raised, if it did. The real function then most likely raises too."""
    is_passing: bool = False
    """Whether the same call might be traced another time: with more budget, stack or memory."""
    stack: tuple[Instruction, ...] = ()
    """Where each sandboxed frame was, from the outermost. A split cuts the functions there."""
    is_too_long: bool = False
    """Whether a loop on that stack is to blame, and not whichever instruction was last."""
    is_too_complex: bool = False
    """Whether an expression of sizes has grown too big."""
    needs_values: bool = False
    """Whether Python needed a value that the trace lacks. Another way of tracing may do."""


class Pin(NamedTuple):
    """A size or an int that a plan holds to one value."""

    size: str
    value: int
    why: str
    location: Location | None


class Abandoned(BaseException):
    """Unwinds the copy. The trace keeps the reason, so catching this changes nothing."""


class SandboxGlobals(dict[str, Any]):
    """The globals of a sandboxed copy, by which its frames are told from ours."""

    real: dict[str, Any]


class Trace:
    """The graph so far, and what else the proxies share."""

    journal: Journal
    flow: Flow
    """Only if it `rolls`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.builder = Builder()
        self.failure: Failure | None = None
        self.error_state = (0, 0)
        """The floating-point flags that `np.errstate` blocks have set to ignore, and to warn."""
        self.costs = CostEstimate(self.builder)
        self.has_data_dependent_sizes = False
        """Whether any size so far depends on the contents of an array."""
        self.has_bools_of_data = False
        """Whether any Python bool so far does."""
        self.may_defer_text, self.has_lazy_text = True, False
        """Whether text may be left for the plan to make, and whether any has been."""
        self.is_unrolled = False
        """Whether this is the trace that a derivative falls back on, after a side exit."""
        self.rolls = self.may_roll = False
        """Whether loops and branches become regions, and whether one should start that over."""
        self.may_pack, self.packed_uses = False, 0
        """Whether lists of numbers may be held as arrays, and how often one has been used."""
        self.has_item_steps = self.needs_item_steps = False
        """Whether each `items[i]` is a step of its own, and whether one has needed to be."""
        self.tables: dict[int, Packed | None] = {}
        """The packed copies of lists and tuples from outside, by their slots."""
        self.settings: set[int | SymInt] = set()
        """The ints that are attributes or globals, and so seldom change."""
        self.epoch = 0
        """Counts the points at which any array may have changed with no new version."""
        self.origin = 0
        self.scope = Scope()
        self.ruled: dict[Node, NotedCall] = {}
        """The noted calls of every scope whose derivative is by a rule, and not by their nodes."""
        self.checks_at_end: deque[Callable[[], None]] = deque()
        """Functions to call once it is known what is written and what is returned."""
        self.varying: set[int] = set()
        """The floats that depend on the parameter of a gradient, and so must not be pinned."""
        self.opaque: frozenset[int] = frozenset()
        self.untraceable: set[int] = set()
        """The ids of the `custom_vjp` functions that are host calls, and that need to be."""
        self.buffers: dict[int, tuple[object, Route]] = {}
        self.needs_buffers: dict[int, tuple[object, Route]] = {}
        """By id: the arrays of which a derivative takes working copies, and those that lack one."""
        self.transforms: list[dict[Storage, tuple[Node, bool]]] = []
        """For each open transform: the version that a working copy replaces, and if that is one."""
        self.is_segment = False
        """Whether the function is a part of another, whose frame will be above the plan."""
        self.originals: dict[int, CodeType] = {}
        """By the id of the code that a sandboxed copy runs, the function's own."""
        self.protected: set[CodeType] = set()
        """The functions met so far that have a `finally`."""
        self.speculation: Speculation | None = None
        """Only if the trace is for one path, which its plan checks."""
        self.declaration: Declaration | None = None
        """Only if types may stand for arguments."""
        self.raveled: list[object] = []
        """The results of `ravel` at unknown strides. One that has gaps is returned as a copy."""
        self.open_managers = 0
        """How many `with` blocks are open whose generators have yet to clean up."""
        self._has_stored = False
        self._origins: dict[object, int] = {}
        self._resumed: int | None = None

    @cached_property
    def replayer(self) -> Replayer:
        return Replayer(self.builder)

    def declare(self, declaration: Declaration) -> None:
        """Makes this a trace from types."""
        self.declaration = declaration
        self.builder.declare(declaration.is_row_major, [*declaration.sizes])
        self.checks_at_end += filter(None, [declaration.check_rows])

    def store_inputs(self) -> None:
        """Brings the caller's arrays up to date, as they must be wherever a call can end."""
        if self.scope.parent:
            return
        for argument, version in self.scope.unstored.items():
            self.builder.store(argument, version)
            self._has_stored = True
        self.scope.unstored.clear()

    def mark_written(self, arguments: Iterable[int]) -> None:
        """Says that regions may have written to these of the caller's arrays."""
        for argument in sorted(arguments):
            self.scope.unstored.setdefault(argument, argument)

    def forget_contents(self) -> None:
        """Drops what is known of what arrays hold, since one may be another under a new name."""
        self.epoch += 1
        self.scope.forget_contents()

    @property
    def has_written_inputs(self) -> bool:
        """Whether any of the caller's arrays has been written so far."""
        return self.has_changed_inputs or any(self.transforms)

    @property
    def has_changed_inputs(self) -> bool:
        """The same, without the writes that have only gone to a derivative's working copies."""
        return self._has_stored or bool(self.scope.unstored)

    @property
    def writes(self) -> bool:
        """Whether the plan so far changes any of the caller's arrays or objects."""
        return self._has_stored or self.journal.has_written

    def end_body(self, error: Exception | None) -> None:
        """Is told when the body of a region ends, with what it is sure to raise, if anything."""
        if self.declaration and isinstance(error, TypeError):
            self.declaration.has_type_error = True

    def before_raising_step(self, *, commits: bool = True) -> None:
        """Prepares for a step that can raise when the plan runs.

        The caller's objects must then show every earlier write, and any `finally` would be skipped.
        """
        self.store_inputs()
        if self.speculation and self.speculation.follows_data:
            # After an error the call starts over, so the stores must not have been made.
            return
        if commits:
            self.journal.commit()
        frame = user_frame() if self.protected and not self.speculation else None
        while frame is not None and frame.f_code not in self.protected:
            frame = frame.f_back
        if frame is not None or self.open_managers:
            self.skips_clean_up()

    def skips_clean_up(self) -> None:
        """Says that a plan may end here with no clean-up, which only a pure function can bear."""
        self.checks_at_end.append(partial(self._refuse_writes, here()))

    def _refuse_writes(self, location: Location | None) -> None:
        if self._has_stored or self.journal.has_effects:
            reason = "a NumPy call could raise past a `finally`, and the function has effects"
            abandon(reason, "move the `try` to the caller", location)

    def builder_at(self, frame: FrameType | None, step: str | None = None) -> Builder:
        """The builder, set to credit what is added to the line that `frame` is at."""
        self.costs.requests += 1
        if not self.costs.requests % _REQUESTS_PER_AUDIT:
            self.audit()
        if (origin := self._origin_at(frame, step)) is not None:
            self.builder.set_origin(origin)
            self.origin = origin
        return self.builder

    def audit(self) -> None:
        """Gives up the trace if it has used up the function's budget."""
        if self.costs.limit is not None and not self.costs.can_afford(self.costs.totals()):
            give_up("tracing it would cost more than its calls have earned so far")

    def _origin_at(self, frame: FrameType | None, step: str | None = None) -> int | None:
        if frame is None or self._resumed is not None:
            return self._resumed
        key = (id(frame.f_code), frame.f_lasti, self.error_state, step)
        if (origin := self._origins.get(key)) is None:
            origin = self.builder.origin(location_of(frame), self.error_state, step)
            self._origins[key] = origin
        return origin

    def put_off(self, work: Callable[[], T]) -> Callable[[], T]:
        """`work`, to be traced later as if at the present line and under its `np.errstate`."""
        now = self._origin_at(user_frame()), self.error_state

        def resume() -> T:
            later = self._resumed, self.error_state
            self._resumed, self.error_state = now
            try:
                return work()
            finally:
                self._resumed, self.error_state = later

        return resume


CURRENT: ContextVar[Trace] = ContextVar("anyshape.trace")
current = CURRENT.get


def proxy_of(real: object) -> Any:
    """What traced code gets for a library's function or class, or `None` if it is not known."""
    return current().vocabulary.proxy_of(real)


def user_frame(start: FrameType | None = None) -> FrameType | None:
    """The innermost frame of sandboxed code, or the next from `start` outwards."""
    frame: FrameType | None = start or sys._getframe(1)
    while frame is not None and not isinstance(frame.f_globals, SandboxGlobals):
        frame = frame.f_back
    return frame


def location_of(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name)


def here() -> Location | None:
    """The user's line that is being traced."""
    frame = user_frame()
    return None if frame is None else location_of(frame)


def build(step: str | None = None) -> Builder:
    """The builder, ready for what the user's present line adds. Warnings will call that `step`."""
    return current().builder_at(user_frame(), step)


def is_looked_at() -> bool:
    """Whether it is a debugger or its like, and not the traced code, that is using a proxy."""
    return CURRENT.get(None) is None or is_in_callback(is_traced)


def is_traced(frame: FrameType) -> bool:
    # A trace that is begun at a debugger's prompt has that debugger further out.
    return isinstance(frame.f_globals, SandboxGlobals) or frame.f_code is run_traced.__code__


def run_traced(work: Callable[[], T]) -> T:
    """Calls `work`, and marks the place on the stack at which the trace begins."""
    return work()


def _sandboxed_stack() -> Iterator[Instruction]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not run_traced.__code__:
        if isinstance(frame.f_globals, SandboxGlobals):
            yield Instruction.at(frame.f_code, frame.f_lasti)
        frame = frame.f_back


def abandon_for(failure: Failure) -> NoReturn:
    """Ends the trace. The stack of `failure` has only what is beyond the present frames."""
    if is_looked_at():
        raise TypeError(f"a value that is being traced cannot be used so: {failure.reason}")
    trace, stack = current(), (*reversed([*_sandboxed_stack()]), *failure.stack)
    trace.failure = trace.failure or failure._replace(stack=stack)
    raise Abandoned


def is_about_to_raise(steps: Iterable[dis.Instruction]) -> bool:
    """Whether `steps` come to a `raise` before any jump, return or yield."""
    leaving = ("RET", "RAISE", "YIELD")
    ends = (x for x in steps if x.opcode in dis.hasjrel or x.opname.startswith(leaving))
    return next((step.opname for step in ends), None) == "RAISE_VARARGS"


def abandon_if_about_to_raise() -> None:
    """The user needs their own error, and not to hear that its message cannot be compiled."""
    if frame := user_frame():
        ahead = (x for x in dis.get_instructions(frame.f_code) if x.offset >= frame.f_lasti)
        if is_about_to_raise(ahead):
            abandon_for(Failure("it raises an exception", here(), raises=Exception))


def abandon(reason: str, advice: str = "", location: Location | None = None) -> NoReturn:
    """Gives up the trace, so that the real function runs instead."""
    abandon_if_about_to_raise()
    abandon_for(Failure(reason, location or here(), advice))


def need_values(reason: str, advice: str = "") -> NoReturn:
    """As `abandon`, where tracing with regions, or with none, may do better."""
    abandon_for(Failure(reason, here(), advice, needs_values=True))


def give_up(reason: str, advice: str = _LOOP_ADVICE) -> NoReturn:
    """As `abandon`, but a later call may be traced: one with more budget, or larger arrays."""
    abandon_for(Failure(reason, here(), advice, is_passing=True, is_too_long=bool(here())))


def paced(turns: range) -> Iterator[int]:
    """`iter(turns)`, which gives up the trace once the whole loop is seen to cost too much."""
    costs = current().costs
    if costs.limit is None or not turns:
        return iter(turns)
    count = (turns[-1] - turns[0]) // turns.step + 1

    def stretches() -> Iterator[range]:
        # The first turn is left out of the forecast, since it also reads what the loop uses.
        yield turns[:1]
        samples, done = [(0, costs.totals())], 1
        while done < count:
            yield turns[done : 2 * done]
            done *= 2
            samples.append((done - 1, costs.totals()))
            if done < count and not costs.can_afford_loop(samples, count - 1):
                give_up(f"a loop of {count} turns would cost more to trace than it has earned")

    return chain.from_iterable(stretches())

"""One trace's stack of frames and bodies, and its side exits.

A guard needs a snapshot: the variables at some earlier statement, since which nothing has happened
that could be seen. So a *checkpoint* is taken at the first statement of a body, and at the first
after each write or effect. It becomes a snapshot only if a guard turns out to need it.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FrameType, FunctionType
from typing import Any, NamedTuple, TypeVar

from anyshape import _core
from anyshape._base.originals import np
from anyshape._core import SymInt
from anyshape._tracer.control.forms import ABSENT, Form, Status
from anyshape._tracer.control.program import Program
from anyshape._tracer.control.resuming import UNBOUND, Point, resumption
from anyshape._tracer.control.state import Place, State, cell_place, contents
from anyshape._tracer.scope import Node, Scope
from anyshape._tracer.trace import Abandoned, Location, Trace, current, need_values
from anyshape._tracer.values.array import Storage
from anyshape._tracer.values.symbolic import OPPOSITES

T = TypeVar("T")


class Raises(Exception):
    """The body that is being traced comes to an error, which is left to Python."""


class Frame:
    """One call of a function that is interpreted."""

    def __init__(
        self, program: Program, copy: FunctionType, real: object, cells: dict[str, CellType]
    ) -> None:
        self.program, self.namespace = program, copy.__globals__
        self.real = real
        """The proxy from which a call gets the real function."""
        outer = dict(zip(copy.__code__.co_freevars, copy.__closure__ or (), strict=True))
        self.locals = {name: CellType() for name in sorted(program.locals)}
        self.own = {name: CellType() for name in program.cells - outer.keys()}
        """The variables that it shares with closures of its own."""
        self.cells = self.locals | self.own | outer | cells
        self.status = CellType(Status.NEXT)
        self.statement = program.normal.body[0]
        self.depth = len(current().flow.bodies)
        """How many bodies were open when it was called."""
        self.settled: dict[tuple[ast.stmt, Hashable], Form] = {}
        """The scalar kinds that a loop's variable had in its last trace, to start the next."""

    def place(self, name: str) -> Place:
        return cell_place(self.cells[name], takes_unions=name in self.locals)

    def keep(self, live: frozenset[str]) -> None:
        """Forgets the values of all other locals."""
        for name, cell in self.locals.items():
            if name not in live:
                cell.cell_contents = ABSENT

    def run(self, node: ast.stmt, *work: Callable[[], T]) -> Any:
        """Runs a step, or some `work` as if at the head of a compound statement."""
        code, trace = self.program.codes[node], current()
        trace.originals[id(code)] = self.program.function.source.code
        if isinstance(node, ast.Try):
            trace.protected.add(code)
        closure = tuple(self.cells[name] for name in code.co_freevars)
        return FunctionType(code, self.namespace, closure=closure)(*work)


class Checkpoint(NamedTuple):
    state: State
    stack: Sequence[tuple[Frame, ast.stmt]]
    nodes: int


@dataclass(eq=False)
class Body:
    """The top level, an arm, or one try at a loop's turn."""

    number: int
    scope: Scope
    before: State | None = None
    first_node: int = 0
    exits: bool = False
    """Whether it is to do nothing but exit."""
    has_regions: bool = False
    count: int | SymInt | None = None
    """How many turns it has, if it is the body of a `For`."""
    start: Checkpoint | None = None
    latest: Checkpoint | None = None
    versions: dict[Storage, Node] = field(default_factory=dict)
    """The last version of each array from outside that it has written."""


class Flow:
    def __init__(self, trace: Trace) -> None:
        self.regions = _core.RegionBuilder(trace.builder)
        self.frames: list[Frame] = []
        self.bodies = [Body(0, trace.scope)]
        self.tags: dict[Hashable, int] = {}
        """The tag of each kind of value."""
        self.may_alias = False
        """Whether any body has been opened, after which two arrays may be one."""
        self.written_inputs: set[Node] = set()
        """The caller's arrays that a body may write, or a write to what has come out of one."""
        self.whole_step: object = None
        """The function that is being called as a whole step, whose result may be a `Union`."""
        self.has_while = False
        self.frozen: set[Node] = set()
        """The arrays that a list holds by a copy, so that a write to them would be missed."""
        self.has_exit = False
        """Whether all guards take one snapshot, as they do inside a derivative or a `vmap`."""
        self.raising: dict[Location, None] = {}
        """The lines that are left to Python, since they raise if they are reached."""
        self.item_symbols: set[str] = set()
        """The symbols of the ints that the plan computes."""

    def take_whole_step(self, function: object) -> bool:
        callee, self.whole_step = self.whole_step, None
        return callee is function

    def adopt(self, cell: CellType) -> None:
        """Notes a variable of an enclosing function, which is first met now."""
        for body in self.bodies:
            if body.before:
                body.before.cells[id(cell)] = (cell, contents(cell))

    @property
    def is_in_body(self) -> bool:
        return len(self.bodies) > 1

    def is_from_before(self, container: object) -> bool:
        """Whether a container of the trace's own is from outside the present body."""
        before = self.bodies[-1].before
        return before is not None and id(container) in before.containers

    def is_step(self, running: FrameType) -> bool:
        """Whether `running` is the present step itself, and nothing that this calls."""
        frame = self.frames[-1]
        return running.f_code is frame.program.codes[frame.statement]

    def state(self) -> State:
        cells = [(frame.status, True) for frame in self.frames]
        for frame in self.frames:
            cells += [(cell, True) for cell in frame.locals.values()]
            cells += [(cell, False) for cell in frame.own.values()]
        return State(cells)

    def reach(self, frame: Frame, node: ast.stmt) -> None:
        """Notes that `frame` is about to run a statement."""
        trace, body = current(), self.bodies[-1]
        frame.statement = node
        if trace.open_managers:
            trace.skips_clean_up()
        frame.keep(frame.program.steps[node].live)
        if trace.has_data_dependent_sizes:
            # A commit in the middle of the step would come between a checkpoint and its guards.
            trace.journal.commit()
        if body.latest is None or self.regions.has_changed_since(body.latest.nodes):
            self._attach(body.latest, is_at_start=False)
            state = self.state()
            stack = [(each, each.statement) for each in self.frames]
            body.latest = Checkpoint(state, stack, trace.builder.node_count())
            body.start = body.start or body.latest
        if body.exits:
            self.regions.guard(trace.builder.constant(np.asarray(False)))
            raise Raises

    def attach_snapshots(self) -> None:
        """Gives every guard of the present body its snapshot."""
        body = self.bodies[-1]
        self._attach(body.latest, is_at_start=False)
        self._attach(body.start, is_at_start=True)

    def _attach(self, checkpoint: Checkpoint | None, *, is_at_start: bool) -> None:
        if not self.regions.needs_snapshot(is_at_start):
            return
        if checkpoint is None:
            need_values("a check that may fail comes where Python could not go on")
        self.regions.attach_snapshot(self._snapshot(checkpoint), checkpoint.nodes, is_at_start)

    def snapshot_of_statement(self) -> Node | None:
        """A snapshot from which Python does the present statement, unless that has written."""
        latest, trace = self.bodies[-1].latest, current()
        if latest is None or self.regions.has_changed_since(latest.nodes):
            return None
        trace.journal.commit()
        stack = [(each, each.statement) for each in self.frames]
        return self._snapshot(Checkpoint(self.state(), stack, trace.builder.node_count()))

    def _snapshot(self, checkpoint: Checkpoint) -> Node:
        last = len(checkpoint.stack) - 1
        points = [Point(x.program, at, i < last) for i, (x, at) in enumerate(checkpoint.stack)]
        now = checkpoint.state.renewed()
        checkpoint.state.restore()
        try:
            frames = [(x.real, _values(x), dict(x.own)) for x, _ in checkpoint.stack]
            return current().journal.snapshot(partial(resumption, points), frames)
        except Abandoned:
            trace = current()
            reason = "Python could not go on from here with the values that its variables have"
            trace.failure = trace.failure and trace.failure._replace(
                reason=reason, advice="", needs_values=True
            )
            raise
        finally:
            now.restore()

    def open(self, before: State, *, is_arm: bool) -> Body:
        """A new body inside the present one, which `inside` enters."""
        trace = current()
        self.may_alias = trace.has_data_dependent_sizes = True
        number = self.regions.open_body(is_arm)
        self.regions.leave_body()
        return Body(number, Scope(trace.scope), before, trace.builder.node_count())

    @contextlib.contextmanager
    def inside(self, body: Body) -> Iterator[None]:
        """Traces in `body`. Afterwards everything is as it was before that was opened."""
        trace, stack = current(), [(frame, frame.statement) for frame in self.frames]
        self.regions.enter_body(body.number)
        self.bodies.append(body)
        trace.scope, outer = body.scope, trace.scope
        trace.forget_contents()
        trace.journal.recipe.exposed = {}
        for storage, version in body.versions.items():
            storage.version = version
        try:
            yield
        finally:
            trace.journal.poll()
            for storage, old in body.scope.written.items():
                if old < body.first_node or old == storage.argument:
                    body.versions[storage], storage.version = storage.version, old
            assert body.before
            body.before.restore()
            for frame, statement in stack:
                frame.statement = statement
            trace.scope = outer
            trace.forget_contents()
            self.bodies.pop()
            self.regions.leave_body()

    def assume(self, test: Node, truth: bool) -> None:
        """Lets the present arm rely on the outcome of a comparison of ints."""
        if condition := current().scope.conditions.get(test):
            a, how, b = condition
            self.regions.given(a, how if truth else OPPOSITES[how], b)

    def finish(self) -> None:
        self.attach_snapshots()
        if self.bodies[0].has_regions:
            current().mark_written(self.written_inputs)


def _values(frame: Frame) -> dict[str, object]:
    values = ((name, contents(cell)) for name, cell in frame.locals.items())
    return {name: value for name, value in values if value is not ABSENT and value is not UNBOUND}

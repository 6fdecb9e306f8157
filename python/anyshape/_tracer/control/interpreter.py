"""Walking a function's statements: Python runs each step, and this decides where to go next.

A test that the trace knows stays Python's, and one on data becomes a region. `break`, `continue`
and `return` set the frame's status, which is a variable like any other. Where the data decides it,
the statements that follow are the arm of a branch.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType
from typing import Any, cast

from anyshape._base.originals import np
from anyshape._core import DependsOnData, Untraceable, check_stack
from anyshape._tracer.control import iteration, regions
from anyshape._tracer.control.flow import Frame, Raises
from anyshape._tracer.control.forms import (
    ABSENT,
    Form,
    Status,
    Union,
    alternatives,
    tag_of,
    union_of,
)
from anyshape._tracer.control.iteration import Indexed, Rest
from anyshape._tracer.control.program import CALLEE, ITEMS, LAZY, VIEW, Depth, Options, program_of
from anyshape._tracer.control.resuming import UNBOUND
from anyshape._tracer.control.state import Place, cell_place, contents
from anyshape._tracer.control.subscripts import subscripted
from anyshape._tracer.sandbox.functions import SandboxedFunction
from anyshape._tracer.sandbox.objects import source_of
from anyshape._tracer.sandbox.special import UserObject, defines
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import (
    Abandoned,
    Failure,
    Location,
    SandboxGlobals,
    abandon_for,
    build,
    current,
    here,
    need_values,
)
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import LONG, LOOPED_OVER, SHORT, Size, pinned
from anyshape._tracer.values.packed import is_packed
from anyshape._tracer.values.proxy import TracedFunction, real_type
from anyshape._tracer.values.symbolic import int_apply, is_certain, is_data_dependent, to_sym

_ENDINGS = {ast.Break: Status.BREAK, ast.Continue: Status.CONTINUE, ast.Return: Status.RETURN}
_MOST_RECURSIONS = 3
"""Calls of one function, each in a body of the last. Beyond that, a trace would seldom end."""
_INT64 = np.dtype(np.int64)


def _forwarded(function: Any) -> tuple[object, tuple[object, ...], dict[str, object]] | None:
    """What `function` only passes its arguments on to, and those that it adds."""
    if issubclass(type(function), UserObject):
        is_callable = defines(real_type(function), "__call__")
        return (function.__call__, (), {}) if is_callable else None
    inner = function._implementation if type(function) is TracedFunction else function
    return (inner.func, inner.args, inner.keywords) if type(inner) is partial else None


def call(function: Any, /, *args: object, **kwargs: object) -> object:
    """`function(*args, **kwargs)`, interpreted if it is the user's and its source can be had."""
    return _call(None, function, *args, **kwargs)


def _call(caller: Frame | None, function: Any, /, *args: object, **kwargs: object) -> object:
    """As `call`, for the step of `caller` that makes the call and does nothing after it."""
    trace, callee, given, named = current(), function, args, kwargs
    while forwarded := _forwarded(callee):
        callee, given, named = forwarded[0], (*forwarded[1], *given), forwarded[2] | named
    if type(callee) is SandboxedFunction:
        copy, real = SandboxedFunction._ready(callee, len(given)), source_of(callee).value
    elif type(callee) is FunctionType and isinstance(callee.__globals__, SandboxGlobals):
        copy = real = callee
    else:
        is_listing = function is list and len(args) == 1 and not kwargs
        if is_listing and (packed := trace.vocabulary.listed(*args)) is not None:
            return packed
        trace.flow.whole_step = function
        return function(*args, **kwargs)
    options = Options(trace.may_defer_text, trace.has_item_steps, bool(trace.speculation))
    program = program_of(real, options)
    if isinstance(program, str):
        # Without a program the function is one step, in which there can be no regions.
        if not (trace.flow.frames or trace.flow.has_exit):
            need_values(program)
        return function(*args, **kwargs)
    check_stack()
    if (
        len({each.depth for each in trace.flow.frames if each.program is program})
        > _MOST_RECURSIONS
    ):
        need_values("a function calls itself for as long as the data says")
    hooks = {
        CALLEE: lambda inner: partial(_call, frame, inner),
        LAZY: iteration.lazy,
        VIEW: iteration.view,
        ITEMS: subscripted,
    }
    cells = {name: CellType(hook) for name, hook in hooks.items()}
    frame: Frame = Frame(program, copy, callee, cells)
    binder = FunctionType(program.binder, {}, argdefs=copy.__defaults__)
    binder.__kwdefaults__ = copy.__kwdefaults__
    for name, value in binder(*given, **named).items():
        frame.cells[name].cell_contents = value
    if caller:
        # A list that only the callee needs from now on then has one name, and can be carried.
        caller.keep(caller.program.live_during(caller.statement))
    trace.flow.frames.append(frame)
    try:
        Interpreter(frame).block(program.normal.body)
    finally:
        trace.flow.frames.pop()
    return contents(frame.cells[program.normal.result])


def _name(variable: ast.expr) -> str:
    """In normal form, a test and both parts of the head of a `for` are variables."""
    return cast(ast.Name, variable).id


def _unions(value: object, *, is_deep: bool) -> Iterator[Union]:
    """`value` if it is a union, and if `is_deep` those in it if it is a tuple."""
    if type(value) is Union:
        yield value
    elif is_deep and issubclass(type(value), tuple):
        yield from (found for item in value for found in _unions(item, is_deep=True))  # type: ignore[attr-defined]


def _substituted(value: Any, old: Union, new: object) -> object:
    """`value` with `new` in place of `old`, at any depth of tuples."""
    if not issubclass(type(value), tuple) or not any(
        x is old for x in _unions(value, is_deep=True)
    ):
        return new if value is old else value
    return tuple.__new__(type(value), (_substituted(item, old, new) for item in value))


class Interpreter:
    """Traces the statements of one frame."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._program = frame, frame.program
        self._flow, self._status = current().flow, cell_place(frame.status, takes_unions=True)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        position = 0
        while position < len(statements):
            if self._status.get() is not Status.NEXT:
                return self._if_running(partial(self.block, statements[position:]))
            position += self._statement(statements[position : position + 2])
            self._frame.keep(self._live_after(statements[position - 1]))
        return None

    def _live_after(self, node: ast.stmt) -> frozenset[str]:
        """The variables that may yet be read, given how `node` has ended."""
        step, status = self._program.steps[node], self._status.get()
        if status is Status.RETURN:
            return frozenset([self._program.normal.result])
        return step.live_after if status is Status.NEXT else step.live_anywhere

    def _if_running(self, work: Callable[[], object]) -> None:
        """Does `work` on the paths that have met no `break`, `continue` or `return`."""
        status, tag = self._status.get(), tag_of(("constant", Status.NEXT))
        if status is Status.NEXT:
            work()
        elif type(status) is Union and tag in status.values:
            self._split([self._status], status, tag, lambda _: work(), lambda _: None)

    def _split(
        self,
        places: Sequence[Place],
        union: Union,
        tag: int,
        then: Callable[[object], object],
        otherwise: Callable[[object], object],
    ) -> None:
        """Branches on whether `union` is its value with this `tag`."""

        def arm(value: object, work: Callable[[object], object]) -> None:
            olds = [place.get() for place in places]
            news = [_substituted(old, union, value) for old in olds]
            for place, new in zip(places, news, strict=True):
                place.set(new)
            work(value)
            # An assignment to a global shows in its place only once the journal has looked.
            current().journal.poll()
            for place, old, new in zip(places, olds, news, strict=True):
                if place.get() is new and place is not self._status:
                    place.set(old)

        first, others = union.values[tag], union.without(tag)
        regions.branch(union.has(tag), partial(arm, first, then), partial(arm, others, otherwise))

    def _statement(self, statements: Sequence[ast.stmt]) -> int:
        """Traces the first of `statements`, and returns how many it has traced.

        That is two if the first is a test of a union, and the second the `if` that uses it.
        """
        frame, flow, node = self._frame, self._flow, statements[0]
        flow.reach(frame, node)
        if isinstance(node, ast.Raise | ast.Assert) and flow.is_in_body:
            self._note_raising(node)
            raise Raises
        if type(node) in _ENDINGS:
            self._status.set(_ENDINGS[type(node)])
        elif flow.tags and (count := self._split_by_kinds(statements)):
            return count
        elif isinstance(node, ast.If):
            self._if(node)
        elif isinstance(node, ast.For | ast.While):
            self._loop(node)
        elif isinstance(node, ast.With) and node in self._program.normal.blocks:
            with frame.run(node):
                self.block(node.body)
        else:
            frame.run(node)
        return 1

    def _split_by_kinds(self, statements: Sequence[ast.stmt]) -> int:
        """Traces a statement once for each kind of a union that it reads, if there is any."""
        node, step = statements[0], self._program.steps[statements[0]]
        places = [*map(self._frame.place, step.reads)]
        for place in places:
            self._require_bound(node, place)
        outside = current().journal.overlay.unsettled(step.keys)
        places += [Place(*access, is_outside=True) for access in outside]
        looked_at = (x.get() for x in places if x.is_outside or step.depth > Depth.MOVES)
        unions = (
            x for value in looked_at for x in _unions(value, is_deep=step.depth > Depth.UNPACKS)
        )
        if (union := next(unions, None)) is None:
            return 0
        # After `if best is None`, each arm should know which it is.
        is_tested = step.is_a_test and any(value is None for value in union.values.values())
        together = statements[: 1 + is_tested]

        def arm(value: object) -> None:
            try:
                self.block(together)
            except Abandoned:
                # The tracer refuses `None` as an operand, where NumPy would raise.
                if value is not None or self._program.is_compound(together[-1]):
                    raise
                current().failure = None
                self._note_raising(node)
                raise Raises from None

        self._split(places, union, min(union.values), arm, arm)
        return len(together)

    def _note_raising(self, node: ast.stmt) -> None:
        """Records, for `explain()`, that this line is left to Python."""
        code = self._program.binder
        self._flow.raising[Location(code.co_filename, node.lineno, code.co_name)] = None

    def _require_bound(self, node: ast.stmt, place: Place) -> None:
        """Leaves it to Python to say that a variable has no value."""
        value, tag = place.get(), self._flow.tags.get(("constant", UNBOUND))
        if type(value) is Union and tag in value.values:
            self._note_raising(node)
            self._flow.regions.guard(_negated(value.has(tag)))
            place.set(value.without(tag))

    def _if(self, node: ast.If) -> None:
        frame, trace = self._frame, current()
        if isinstance(node.test, ast.Constant):
            return self.block(node.body if node.test.value else node.orelse)
        value = contents(frame.cells[self._program.name(_name(node.test))])
        if value is UNBOUND:
            raise UnboundLocalError(_name(node.test))
        truth = frame.run(node, partial(trace.vocabulary.truth, value))
        if type(truth) is bool:
            return self._arm(node, node.body if truth else node.orelse)
        for raising, other, holds in (
            (node.body, node.orelse, False),
            (node.orelse, node.body, True),
        ):
            if self._only_raises(raising):
                self._note_raising(node)
                self._flow.regions.guard(truth if holds else _negated(truth))
                return self._arm(node, other)
        arms = (partial(self._arm, node, block) for block in (node.body, node.orelse))
        frame.run(node, build)
        return regions.branch(truth, *arms)

    def _arm(self, node: ast.If, block: Sequence[ast.stmt]) -> None:
        self.block(block)
        if not block:
            self._frame.keep(self._program.steps[node].live_after)

    def _only_raises(self, block: Sequence[ast.stmt]) -> bool:
        usage = self._program.function.usages.of(*block)
        ends_so = bool(block) and isinstance(block[-1], ast.Raise | ast.Assert)
        return ends_so and not usage.exits

    # Loops

    def _loop(self, node: ast.For | ast.While) -> None:
        frame, trace = self._frame, current()
        items, count, found = None, None, None
        if isinstance(node, ast.For):
            items = contents(frame.cells[_name(node.iter)])
            if not (found := frame.run(node, partial(iteration.indexed, items))):
                return self._unroll(node, items)
            if self._is_short(node, count := found.length) and not iteration.has_packed(items):
                return self._unroll(node, items)
            self._flow.regions.guard_fits(to_sym(count))
        uses = trace.packed_uses
        try:
            self._roll(node, items, found)
        except (Abandoned, Untraceable) as error:
            failure = trace.failure or Failure(str(error), frame.run(node, here), needs_values=True)
            # With real lists, the loop may yet be a region.
            is_of_lists = trace.needs_item_steps or (trace.may_pack and trace.packed_uses > uses)
            if failure.is_passing or is_of_lists or is_data_dependent(count):
                raise
            trace.failure = None
            self._unroll_instead(node, items, count, failure)

    def _is_short(self, node: ast.For, count: Size) -> bool:
        """Whether to unroll. A body with no control flow fuses across turns, so gets more."""
        if type(count) is not int:
            return is_certain(count, "le", 0)
        is_straight = not any(map(self._program.is_compound, node.body))
        return count <= (LONG if is_straight else SHORT)

    def _unroll_instead(
        self, node: ast.For | ast.While, items: object, count: Size | None, why: Failure
    ) -> None:
        """Unrolls a loop that cannot be a region. If that fails too, `why` is the better reason."""
        trace = current()
        try:
            self._frame.run(node, partial(pinned, count, f"{LOOPED_OVER}, since {why.reason}"))
            self._unroll(node, items)
        except Abandoned:
            if trace.failure and trace.failure.needs_values:
                trace.failure = why
            raise
        except DependsOnData:
            abandon_for(why)

    def _turn(self, node: ast.For, rest: Rest, item: object) -> None:
        """Traces one turn. A side exit from it would go on with the `rest`."""
        cells = self._frame.cells
        cells[_name(node.iter)].cell_contents = rest
        cells[_name(node.target)].cell_contents = item
        self.block(node.body)
        cells[_name(node.iter)].cell_contents = rest.items
        self._go_on_after(Status.CONTINUE)

    def _go_on_after(self, *ended: Status) -> None:
        """Sets the status back to `NEXT` on the paths where it is one of `ended`."""
        status, running = self._status.get(), tag_of(("constant", Status.NEXT))
        if type(status) is not Union:
            return self._status.set(Status.NEXT if status in ended else status)
        tag, values = status.tag, dict(status.values)
        for each in [each for each, value in values.items() if value in ended]:
            tag = build().map("where", [status.has(each), build().int_value(running), tag], _INT64)
            del values[each]
            values[running] = Status.NEXT
        return self._status.set(union_of(tag, values))

    def _unroll(self, node: ast.For | ast.While, items: Any) -> None:
        frame = self._frame
        if isinstance(node, ast.While):
            while self._status.get() is Status.NEXT:
                self.block(node.body)
                self._go_on_after(Status.CONTINUE)
            if Status.NEXT in alternatives(self._status.get()):
                frame.run(node, partial(need_values, "a loop depends on the contents of an array"))
            return self._go_on_after(Status.BREAK)
        rest, position = frame.run(node, partial(iter, items)), 0
        lengths = iteration.list_lengths(items)
        while Status.NEXT in alternatives(self._status.get()):
            if self._status.get() is not Status.NEXT and not iteration.can_look_ahead(items):
                frame.run(node, partial(need_values, "a loop may leave an iterator half used"))
            if (item := frame.run(node, partial(next, rest, ABSENT))) is ABSENT:
                break
            position += 1
            self._if_running(partial(self._turn, node, Rest(items, position, lengths), item))
        return self._go_on_after(Status.BREAK)

    def _carried(self, node: ast.For | ast.While) -> dict[Hashable, tuple[Place, Form | None]]:
        """The variables that a loop carries, as far as its source and its last trace can tell."""
        program, frame = self._program, self._frame
        assigned = program.changed_in(node).assigned
        written = program.named(program.function.usages.of(*node.body).writes)
        live = program.steps[node].live | program.steps[node].live_after | program.cells
        carried: dict[Hashable, tuple[Place, Form | None]] = {}
        for name in sorted(written & live & {*frame.locals, *frame.own}):
            place = frame.place(name)
            value = place.get()
            # `x += 1` leaves an array where it is.
            is_list = type(value) is list or is_packed(value)
            stays = is_list or (type(value) is TracedArray and not value.is_scalar)
            if name in assigned or not stays:
                carried[place.key] = place, frame.settled.get((node, place.key), {})
        return carried

    def _roll(self, node: ast.For | ast.While, items: object, found: Indexed | None) -> None:
        """Traces a loop as a region."""
        # A `while True` with no `break` is left only by `return`, so what follows it is dead.
        frame, may_go_past = self._frame, found is not None

        def turn(index: Size) -> None:
            self._status.set(Status.NEXT)
            if isinstance(node, ast.For) and found:
                item = frame.run(node, partial(found.item, index))
                self._turn(node, Rest(items, int_apply("add", index, 1)), item)
            else:
                self.block(node.body)
                self._go_on_after(Status.CONTINUE)

        def go_on() -> Node:
            nonlocal may_go_past
            may_go_past |= Status.BREAK in alternatives(self._status.get())
            status, running = self._status.get(), tag_of(("constant", Status.NEXT))
            if type(status) is Union and running in status.values:
                test = status.has(running)
            else:
                test = build().constant(np.asarray(status is Status.NEXT))
            self._go_on_after(Status.BREAK)
            step = self._program.steps[node]
            frame.keep(step.live | step.live_anywhere)
            return test

        carried = self._carried(node)
        frame.run(node, build)
        appended = [*map(frame.place, sorted(self._program.changed_in(node).appended))]
        regions.loop(found and found.length, carried, turn, go_on, appended)
        status, running = self._status.get(), tag_of(("constant", Status.NEXT))
        if not may_go_past and type(status) is Union and running in status.values:
            self._status.set(status.without(running))
        for key, (_, form) in carried.items():
            kinds = (form or {}).items()
            frame.settled[node, key] = {tag: x for tag, x in kinds if x.slot and not x.slot.dims}


def _negated(test: Node) -> Node:
    return build().map("logical_not", [test], np.dtype(bool))

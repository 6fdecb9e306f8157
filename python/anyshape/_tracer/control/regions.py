"""Tracing the arms of a branch, and a loop's body until its types settle.

Either way a body is traced from a saved `State`, which then says what the body has changed. Those
places, and the arrays that it has written, are the region's results.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._core import Untraceable
from anyshape._tracer.callbacks import is_interruption
from anyshape._tracer.control import containers
from anyshape._tracer.control.flow import Body
from anyshape._tracer.control.forms import (
    ABSENT,
    Form,
    Symbols,
    form_of,
    joined,
    nodes_of,
    of_any_size,
    slots_of,
    summary,
    value_of,
)
from anyshape._tracer.control.state import Place, State, item_place
from anyshape._tracer.effects.overlay import UNKNOWN, Grows
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import Abandoned, build, current, is_traced, need_values
from anyshape._tracer.values.array import Storage, TracedArray, note_write
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.packed import is_packed
from anyshape._tracer.values.proxy import describe
from anyshape._tracer.values.symbolic import from_sym, new_size, to_sym

_MOST_TRIES = 12
Carried: TypeAlias = dict[Hashable, tuple[Place, Form | None]]
"""What a loop passes from turn to turn, by the keys of the places."""


@dataclass
class Outcome:
    """What a body has left: for each place that it has changed, the value and its form."""

    body: Body
    changes: dict[Hashable, tuple[Place, object, Form | None]] = field(default_factory=dict)
    error: Exception | None = None
    """What it is sure to raise, if anything. It is then a side exit, and leaves nothing."""
    shared: set[int] = field(default_factory=set)
    """The containers that it has changed, or leaves in more than one place."""


def _form(
    place: Place, value: object, like: Form | None, own: Symbols = frozenset()
) -> Form | None:
    """The form of `value`, or of `like` too. An attribute that has none is just not read again."""
    if place.is_outside and (like is None or value is UNKNOWN or containers.has_containers(value)):
        return None
    try:
        return joined(like or {}, form_of(value, own))
    except Abandoned:
        if not place.is_outside:
            raise
        current().failure = None
        return None


def _is_obstacle(error: Exception) -> bool:
    """Whether `error` may be the tracer's own, and not one that the program would raise."""
    is_about_text = isinstance(error, TypeError) and current().has_lazy_text
    is_ours = isinstance(error, Untraceable | RecursionError | MemoryError)
    return is_ours or is_about_text or is_interruption(error, is_traced)


def _traced(
    before: State,
    start: Callable[[], object],
    work: Callable[[], object],
    end: Callable[[Outcome], object],
    *,
    is_arm: bool,
    error: Exception | None = None,
) -> Outcome:
    """A new body that does `start`, `work` and `end`, or that exits if `work` raises."""
    flow = current().flow
    outcome = Outcome(flow.open(before, is_arm=is_arm), error=error)
    outcome.body.exits = error is not None
    with flow.inside(outcome.body):
        start()
        flow.regions.start_body()
        try:
            work()
        except Exception as raised:
            if _is_obstacle(raised) or outcome.body.start is None:
                raise
            current().end_body(raised)
            outcome.error = error or raised
        else:
            current().end_body(None)
            current().journal.commit()
            end(outcome)
        if outcome.error is error:
            flow.attach_snapshots()
            return outcome
    return _traced(before, start, work, end, is_arm=is_arm, error=outcome.error)


def _note_changes(before: State, outcome: Outcome, like: Callable[[Place], Form | None]) -> None:
    after = current().flow.state()
    for place in before.changes():
        value = place.get()
        if form := _form(place, value, like(place), current().scope.symbols):
            containers.require_unshared(value, after.shared)
            value = containers.copied(value)
        outcome.changes[place.key] = place, value, form
    containers.check_escapes(before, after)
    outcome.shared = after.shared | before.changed_containers()


def _let_grow(items: Any, example: object, carried: Carried) -> None:
    """Makes a packed list, or else a run-time list, of one that takes items like `example`."""
    vocabulary, added = current().vocabulary, [example] * (example is not ABSENT)
    own = items._fields if is_packed(items) else items
    for key in [key for key in carried if type(key) is tuple and key[0] == id(own)]:
        del carried[key]
    if is_packed(items):
        vocabulary.packed_list(items, added)
    elif type(items) is not list or containers.pack(items, added) is None:
        containers.replace(items, lambda: vocabulary.run_time_list(items, example))


def _with_lists(region: Callable[[State], None], carried: Carried) -> None:
    """Traces a region, after replacing each list that grows in it."""
    trace = current()
    flow = trace.flow
    while True:
        trace.before_raising_step()
        flow.attach_snapshots()
        before = flow.state()
        if before.hidden is not None:
            need_values(f"{describe(before.hidden)} is in use across a loop or a branch")
        try:
            region(before)
            flow.bodies[-1].has_regions = True
            return
        except Grows as grows:
            items: Any = grows.items
            own = items._fields if is_packed(items) else items
            if flow.is_in_body and (type(own) is not list or flow.is_from_before(own)):
                raise
            _let_grow(items, grows.example, carried)
        except containers.Escapes as escapes:
            outer = flow.bodies[-1].before
            if outer and escapes.key in outer.containers:
                raise
            trace.journal.share(escapes.container)


def _finish(
    places: Iterable[tuple[Place, Form | None]], storages: Sequence[Storage], nodes: list[Node]
) -> None:
    """Gives the places and the written arrays the values in `nodes`."""
    rest = iter(nodes)
    for storage, version in zip(storages, rest, strict=False):
        note_write(storage, version)
    for place, form in places:
        place.set(UNKNOWN if form is None else value_of(form, rest))


def _check(place: Place, form: Form | None) -> None:
    if form and len(form) > 1 and not place.takes_unions:
        need_values("the type of an item, or of a variable of a closure, depends on the path")


def _written(*bodies: Body) -> list[Storage]:
    storages = list(dict.fromkeys(storage for body in bodies for storage in body.versions))
    if not all(build().dims(storage.version) for storage in storages):
        need_values("a 0-d array is written in a loop or a branch")
    return storages


def branch(test: Node, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
    """Adds an `If` on the bool `test`. If both arms raise, so does this."""
    _with_lists(lambda before: _branch(before, test, (then, otherwise)), {})


def _branch(before: State, test: Node, works: Sequence[Callable[[], object]]) -> None:
    trace = current()
    flow, origin = trace.flow, trace.origin

    def arm(work: Callable[[], object], truth: bool) -> Outcome:
        def end(outcome: Outcome) -> None:
            _note_changes(before, outcome, lambda place: {})

        return _traced(before, lambda: flow.assume(test, truth), work, end, is_arm=True)

    arms = [arm(works[0], True), arm(works[1], False)]
    if not (live := [each for each in arms if not each.error]):
        raise arms[0].error  # type: ignore[misc]

    merged: list[tuple[Place, Form | None]] = []
    constants: list[tuple[Place, object]] = []
    for key, (place, *_) in {k: x for each in live for k, x in each.changes.items()}.items():
        values = [each.changes[key][1] if key in each.changes else place.get() for each in live]
        values = [value for value in values if value is not ABSENT]
        if all(value is place.get() for value in values):
            continue
        if not place.is_outside and _is_one_constant(values):
            constants.append((place, values[0]))
            continue
        form: Form | None = {}
        for each in live:
            own = each.changes[key][2] if key in each.changes else _form(place, place.get(), {})
            if own and key not in each.changes:
                containers.require_unshared(place.get(), each.shared)
            form = None if form is None or own is None else joined(form, own)
        _check(place, form)
        merged.append((place, form))

    storages, outputs = _written(*(each.body for each in live)), []
    for each in arms:
        with flow.inside(each.body):
            nodes = [test, *(storage.version for storage in storages)]
            for place, form in merged:
                value = each.changes[place.key][1] if place.key in each.changes else place.get()
                nodes += nodes_of(ABSENT if each.error else value, form) if form else ()
        outputs.append((each.body.number, nodes))
    dims = [[], *(build().dims(storage.version) for storage in storages)]
    dims += [slot.fresh_dims() for _, form in merged for slot in slots_of(form or {})]
    trace.builder.set_origin(origin)
    _finish(merged, storages, flow.regions.add_branch(test, outputs, dims)[1:])
    for place, value in constants:
        place.set(value)


def replaced_if(
    test: Node, make: Callable[[], list[TracedArray]], vectors: list[TracedArray]
) -> list[TracedArray]:
    """`make() if test else vectors`. It may be in mid-step, so `make` can have no guards."""
    flow, before, arms = current().flow, State(()), []
    for work in (make, lambda: vectors):
        with flow.inside(body := flow.open(before, is_arm=True)):
            flow.regions.start_body()
            arms.append((body.number, [test, *(vector.node for vector in work())]))
    build()
    dims = ([*map(to_sym, (new_size(), *vector.shape[1:]))] for vector in vectors)
    nodes = flow.regions.add_branch(test, arms, [[], *dims])
    flow.bodies[-1].has_regions = True
    return [TracedArray(node, old.dtype) for node, old in zip(nodes[1:], vectors, strict=True)]


def _is_one_constant(values: Sequence[object]) -> bool:
    kind = type(values[0])
    return kind in (bool, int) and all(type(x) is kind and x == values[0] for x in values)


def loop(
    count: Size | None,
    carried: Carried,
    turn: Callable[[Size], object],
    go_on: Callable[[], Node],
    appended: Sequence[Place],
) -> None:
    """Adds a `For` of `count` turns, or else a `While`. It widens `carried` as needed.

    The variables that are `appended` to save a try, in which their lists would be seen to grow.
    """

    def add(before: State) -> None:
        values = (place.get() for place in appended if place.key not in carried)
        for fields in (value._fields for value in values if is_packed(value)):
            for place in (item_place(fields, position) for position in range(1, len(fields))):
                carried[place.key] = place, of_any_size(form_of(place.get()))
        _loop(before, count, carried, turn, go_on)

    _with_lists(add, carried)


def _loop(
    before: State,
    count: Size | None,
    carried: Carried,
    turn: Callable[[Size], object],
    go_on: Callable[[], Node],
) -> None:
    trace = current()
    flow, origin = trace.flow, trace.origin
    flow.has_while |= count is None
    index: list[Size] = [0]
    parameters: list[Node] = []
    results: list[Node] = []
    lists = {*trace.journal.recipe.lasting}

    def start() -> None:
        if count is not None:
            index[0] = from_sym(symbol := flow.regions.loop_index("turn"))
            trace.scope.symbols.add(symbol)
            for a, how, b in (
                (symbol, "ge", 0),
                (symbol, "lt", to_sym(count)),
                (0, "lt", to_sym(count)),
            ):
                flow.regions.given(a, how, b)
            # The prover does not chain `j < i` and `i < n` by itself.
            for outer in (body.count for body in flow.bodies if body.count is not None):
                if build().prove(to_sym(count), "le", outer):
                    flow.regions.given(symbol, "lt", outer)
            flow.bodies[-1].count = to_sym(count)
        slots = (slot for _, form in carried.values() for slot in slots_of(form or {}))
        parameters[:] = [flow.regions.parameter(slot.dtype, slot.fresh_dims()) for slot in slots]
        _finish(carried.values(), [], parameters)

    def end(outcome: Outcome) -> None:
        results[:] = [go_on()]
        _note_changes(before, outcome, lambda place: carried.get(place.key, (place, {}))[1])
        for key, (place, form) in carried.items():
            outcome.changes.setdefault(
                key, (place, place.get(), _form(place, place.get(), form, trace.scope.symbols))
            )
        containers.require_made_before(
            [x for _, x, form in outcome.changes.values() if form], lists
        )
        if is_settled(outcome):
            for key, (_, form) in carried.items():
                results.extend(nodes_of(outcome.changes[key][1], form) if form else ())

    def is_settled(outcome: Outcome) -> bool:
        def is_same(a: Form | None, b: Form | None) -> bool:
            return a is b is None or (a is not None and b is not None and summary(a) == summary(b))

        changes = (pair for pair in outcome.changes.items() if pair[1][1] is not ABSENT)
        return all(key in carried and is_same(carried[key][1], new[2]) for key, new in changes)

    for key, (place, form) in carried.items():
        carried[key] = place, _form(place, place.get(), form)
    for _ in range(_MOST_TRIES):
        outcome = _traced(before, start, lambda: turn(index[0]), end, is_arm=False)
        if is_settled(outcome):
            break
        flow.regions.discard_body(outcome.body.number)
        for key, (place, value, form) in outcome.changes.items():
            if value is not ABSENT:
                carried[key] = place, _form(place, place.get(), form)
                _check(*carried[key])
    else:
        need_values("the types of the variables keep changing from turn to turn")

    containers.require_unshared([x.get() for x, form in carried.values() if form], before.shared)
    if outcome.error:
        results[:] = [build().constant(np.asarray(False)), *parameters]
    storages = _written(outcome.body)
    passed = [(x.version, x.version, outcome.body.versions[x]) for x in storages]
    dims = [[*build().dims(storage.version)] for storage in storages]
    initial = [
        node for place, form in carried.values() if form for node in nodes_of(place.get(), form)
    ]
    passed += zip(initial, parameters, results[1:], strict=True)
    dims += [slot.fresh_dims() for _, form in carried.values() for slot in slots_of(form or {})]
    total = None if count is None else build().int_value(to_sym(count))
    trace.builder.set_origin(origin)
    nodes = flow.regions.add_loop(
        outcome.body.number, total, [*zip(passed, dims, strict=True)], results[0]
    )
    _finish(carried.values(), storages, nodes[1:])

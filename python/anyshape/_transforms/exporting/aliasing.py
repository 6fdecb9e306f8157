"""Whether a graph means the same if each array that a region does not keep is passed as a copy.

After `a = u if test else v`, a model has three tensors where NumPy has two arrays. That shows only
if one is written and another is read afterwards, which is refused. So this follows which pairs of
names may be one array, and which names a write has left *stale*. After `old, new = new, old` each
of the two may be either array, but they are never the same one, so both may be written.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from anyshape._transforms.exporting.bodies import LOOPS, Body, Node
from anyshape._transforms.exporting.net import net, refuse

Name: TypeAlias = Hashable
"""What a model keeps one tensor for: a node that makes memory, or a slot of a region."""


@dataclass(frozen=True)
class _Outside:
    """The name of an array that the caller holds."""

    label: str


@dataclass
class _State:
    pairs: set[tuple[Name, Name]] = field(default_factory=set)
    """Each is there in both orders."""
    stale: dict[Name, Node] = field(default_factory=dict)
    """With a write that it has missed."""

    def joined(self, other: _State) -> _State:
        return _State(self.pairs | other.pairs, other.stale | self.stale)

    def partners(self, name: Name) -> list[Name]:
        return [b for a, b in self.pairs if a == name]

    def rebound(self, sources: Mapping[Name, Name | None]) -> _State:
        """The state once each name is, all at once, what its source was or else new memory."""
        pairs = {(a, b) for a, b in self.pairs if a not in sources and b not in sources}
        stale = {name: write for name, write in self.stale.items() if name not in sources}
        bound = {name: source for name, source in sources.items() if source is not None}
        for name, source in bound.items():
            same = {source, *self.partners(source)}
            others = [x for x in same if x not in sources]
            others += [other for other in bound if other != name and bound[other] in same]
            pairs.update(*({(name, other), (other, name)} for other in others))
            stale |= {name: self.stale[source]} if source in self.stale else {}
        return _State(pairs, stale)


def _read(state: _State, name: Name) -> None:
    if write := state.stale.get(name):
        net().move_to(write.location)
        refuse(
            "it writes to an array that a loop or a branch may have given a second name",
            "take a `.copy()` where the second name is bound",
        )


def _write(state: _State, name: Name, write: Node) -> _State:
    partners = state.partners(name)
    if labels := [x.label for x in (name, *partners) if isinstance(x, _Outside)]:
        net().move_to(write.location)
        refuse(
            f"it writes to `{min(labels)}`, and a model cannot change what it is given",
            "write to a `.copy()`, and return that",
        )
    return _State(state.pairs, dict.fromkeys(partners, write) | state.stale)


def _run(body: Body, inputs: Sequence[Name], state: _State) -> tuple[list[Name], _State]:
    """The names of the outputs, and the state at the end."""
    names: dict[Node, Name] = {}
    for node in body.nodes:
        used = node.used[node.is_write :] if node.is_needed else ()
        for operand in () if node.kind in ("view", "store") else used:
            if not (node.bodies and operand.dims):
                _read(state, names[operand])
        if node.is_write:
            state = _write(state, names[node.operands[0]], node)
        if node.bodies:
            state = (_loop if node.kind in LOOPS else _branch)(node, names, state)
        if node.owner is not node:
            names[node] = names[node.owner]
        elif node.kind == "input":
            names[node] = node if inputs[node.attribute] is None else inputs[node.attribute]
        elif node.bodies or (node.kind == "result" and node.operands[0].bodies):
            names[node] = (node, 0) if node.bodies else (node.operands[0], node.attribute)
        else:
            names[node] = node
    for output in body.outputs:
        if not output.dims:
            _read(state, names[output])
    return [names[output] for output in body.outputs], state


def _by_reference(nodes: Sequence[Node], names: Sequence[Name]) -> list[Name | None]:
    return [name if node.dims else None for node, name in zip(nodes, names, strict=True)]


def _leave(body: Body, slots: Mapping[Name, int], outputs: list[Name], state: _State) -> _State:
    """Binds some slots to the outputs of a body, and forgets the names inside it."""
    yielded = _by_reference(body.outputs, outputs)
    results = (
        (node, at) for node in body.nodes for inner in node.bodies[:1] for at in _slots(inner)
    )
    inside = dict.fromkeys(itertools.chain(body.nodes, results))
    return state.rebound({**inside, **{slot: yielded[at] for slot, at in slots.items()}})


def _slots(body: Body) -> range:
    return range(len(body.outputs))


def _branch(region: Node, names: Mapping[Node, Name], state: _State) -> _State:
    slots: dict[Name, int] = {
        (region, at): at for at in _slots(region.bodies[0]) if at not in region.kept
    }
    ends = []
    for body in region.bodies:
        given = region.given_to(body)
        inputs = _by_reference(given, [names[operand] for operand in given])
        ends.append(_leave(body, slots, *_run(body, inputs, state)))
    return ends[0].joined(ends[1])


def _loop(region: Node, names: Mapping[Node, Name], state: _State) -> _State:
    """What a body calls a carried array has the name of the result that it ends as."""
    (body,) = region.bodies
    inputs = _by_reference(region.operands, [names[operand] for operand in region.operands])
    slots: dict[Name, int] = {(region, at): at for at in _slots(body)[1:] if at not in region.kept}
    state = state.rebound({slot: inputs[region.input_of(at)] for slot, at in slots.items()})
    for slot, at in slots.items():
        inputs[region.input_of(at)] = slot
    while (wider := state.joined(_leave(body, slots, *_run(body, inputs, state)))) != state:
        state = wider
    return state


def require_plain_memory(body: Body, labels: Sequence[str]) -> None:
    """Refuses a graph that may write to an input, or read what it has written by another name."""
    outputs, state = _run(body, [*map(_Outside, labels)], _State())
    for name in outputs:
        _read(state, name)

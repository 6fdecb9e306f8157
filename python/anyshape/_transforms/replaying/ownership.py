"""Whether a function means the same if each write makes a new array, as the passes assume.

A region passes arrays by reference, so `a = u if test else v` gives one array two names. That is
harmless as long as nothing is written under one name and then read under the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from anyshape._tracer.scope import Node
from anyshape._tracer.trace import Location, abandon, current, need_values
from anyshape._transforms.replaying.blocks import VIEWS, Block, Step
from anyshape._transforms.replaying.dependence import edges_of, reached


class Ownership:
    """Which versions of arrays are written to. It refuses a function in which two names matter."""

    def __init__(self, block: Block, *, is_checked: bool = True) -> None:
        steps, self._sources = [*block.walk()], dict[Node, Node]()
        self._own = block.defined.union(*(x.defined for step in steps for x in step.blocks))
        for step in steps:
            if step.kind in VIEWS:
                self._sources[step.node] = self.version(step.operands[0])
        writes = [step for step in steps if step.is_write]
        for step in writes:
            if step.operands[0] not in self._own:
                line = Location(*current().builder.line(step.node))
                abandon(
                    "it writes to an array that it did not make", "write to a `.copy()` of it", line
                )
        self._origins = [pair for step in steps for pair in self._passed(step)]
        self.written = reached(self._origins, (self.version(step.operands[0]) for step in writes))
        """The versions that a write replaces, at once or after a region has passed them on."""
        if is_checked and self.written and block.has_regions:
            edges = (edge[::-1] for edge in edges_of(block, lambda _: ()))
            reads = (x for step in steps if not step.blocks for x in step.reads)
            self._used = reached(edges, [*block.outputs, *reads])
            self._check(block, {*map(self.version, block.outputs)}, set())

    def version(self, node: Node) -> Node:
        """What `node` is a view of, or else itself."""
        return self._sources.get(node, node)

    def is_written(self, node: Node) -> bool:
        return self.version(node) in self.written

    def may_be_written(self, nodes: Iterable[Node]) -> bool:
        """Whether a write may change one of `nodes`, under that name or under another."""
        return not self.written.isdisjoint(reached(self._origins, map(self.version, nodes)))

    def consumes(self, step: Step, slot: int) -> bool:
        """Whether what passes through a slot of a region may be written afterwards."""
        return not self.written.isdisjoint(_names(step, slot))

    def _passed(self, step: Step) -> Iterator[tuple[Node, Node]]:
        """Each name that a region gives to an array, with a version that the array may be."""
        for values in [*(block.outputs[1:] for block in step.blocks), step.initial]:
            for names in (step.results[1:], step.blocks[0].parameters if step.blocks else []):
                yield from zip(names, map(self.version, values), strict=False)

    def _check(self, block: Block, read: set[Node], written: set[Node]) -> None:
        """Goes backwards, and adds to the versions that are `read` and `written` later on."""
        for step in reversed(block.steps):
            if step.is_loop:
                (body,) = step.blocks
                read |= {*map(self.version, body.free)}
                inside = set(read), set(written)
                self._hand_over(step, body.outputs[1:], *inside)
                self._check(body, *inside)
                self._hand_over(step, step.initial, read, written)
            elif step.blocks:
                arms = [(set(read), set(written)) for _ in step.blocks]
                for arm, inside in zip(step.blocks, arms, strict=True):
                    self._hand_over(step, arm.outputs[1:], *inside)
                    self._check(arm, *inside)
                if not read.isdisjoint((arms[0][1] | arms[1][1]) - written):
                    _refuse()
                read.update(*(inside[0] for inside in arms))
                written.update(*(inside[1] for inside in arms))
            else:
                read |= {*map(self.version, step.reads)}
                written |= {*map(self.version, step.operands[: step.is_write])}

    def _hand_over(
        self, step: Step, values: Sequence[Node], read: set[Node], written: set[Node]
    ) -> None:
        arrays = [
            (slot, self.version(value))
            for slot, value in enumerate(values, 1)
            if current().replayer.dims(value) and not self._used.isdisjoint(_names(step, slot))
        ]
        versions = [version for _, version in arrays]
        for slot, version in arrays:
            is_shared = version in read or versions.count(version) > 1 or version not in self._own
            if is_shared if self.consumes(step, slot) else version in written:
                _refuse()
        read.update(versions)
        written.update(version for slot, version in arrays if self.consumes(step, slot))


def check_rows(block: Block) -> None:
    """Refuses a write to an array of which a packed list holds a copy."""
    frozen = current().flow.frozen if current().rolls else set()
    if frozen and Ownership(block, is_checked=False).may_be_written(frozen):
        need_values("an array is written after a loop or a branch has put it in a list")


def _names(step: Step, slot: int) -> list[Node]:
    """What a region and its body call the value in a slot."""
    return [step.results[slot], *step.blocks[0].parameters[slot - 1 : slot]]


def _refuse() -> None:
    need_values(
        "an array is written that a loop or a branch may have given a second name",
        "take a `.copy()` where the second name is bound",
    )

"""The nodes of a graph or a body, with what is plain about their memory before any run.

A region passes arrays by reference. One that comes back as it was given is *kept*: it is the same
array inside, outside and after, and needs no place among the results of a `Loop` or an `If`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from anyshape._core import Ir
from anyshape._tracer.trace import Location
from anyshape._transforms.exporting.net import DType
from anyshape._transforms.exporting.sizes import Sym

LOOPS = ("for", "while")
_EFFECTS = ("update", "scatter", "gather", "call", "item", "guard", "result", "input", "if", *LOOPS)
"""What writes, may fail, or defines a symbol."""


def location_of(place: tuple[str, int, str] | None) -> Location | None:
    return Location(*place) if place and place[0] else None


@dataclass(eq=False)
class Node:
    kind: str
    attribute: Any
    operands: list[Node]
    dtype: DType
    dims: Sequence[Sym]
    location: Location | None
    bodies: list[Body] = field(default_factory=list)
    kept: dict[int, Node] = field(default_factory=dict)
    """For a region, the operand that each kept result is."""
    is_needed: bool = False

    def __post_init__(self) -> None:
        self.first: Node = self
        """The first node that is this very array."""
        self.owner: Node = self
        """The first node whose memory it is in."""

    @property
    def is_write(self) -> bool:
        is_call = self.kind == "call" and not self.attribute.summary()[1]
        return is_call or self.kind in ("update", "scatter")

    @property
    def used(self) -> Sequence[Node]:
        """The operands whose values a model needs. It makes no side exit, and has no strides."""
        if self.kind in ("snapshot", "empty", "result"):
            return []
        return self.operands[self.kind == "guard" :]

    def given_to(self, body: Body) -> Sequence[Node]:
        """The operand for each input of a body. The count of a `for` goes with its index."""
        if self.kind in LOOPS:
            return self.operands
        start = 1 if body is self.bodies[0] else 1 + len(self.bodies[0].symbols)
        return self.operands[start : start + len(body.symbols)]

    def input_of(self, result: int) -> int:
        """The position among a loop's operands, and its body's inputs, of what `result` carries."""
        return result - (self.kind == "while")

    @property
    def copied(self) -> set[int]:
        """The inputs of a loop's body that are carried and not kept."""
        results = range(1, len(self.bodies[0].outputs)) if self.kind in LOOPS else ()
        return {self.input_of(result) for result in results if result not in self.kept}

    def written(self) -> list[Node]:
        """The operands whose memory it writes to."""
        operands = self.operands[: self.is_write]
        for body in self.bodies:
            given = self.given_to(body)
            operands += [given[at] for at in sorted(body.written - self.copied) if given[at].dims]
        return operands


class Body:
    def __init__(self, ir: Ir) -> None:
        self.symbols = ir.input_symbols()
        """For each input, the symbol that it defines if it is an int."""
        self.nodes: list[Node] = []
        self.written: set[int] = set()
        """The inputs whose memory it writes to."""
        for data, (_, _, place) in zip(ir.nodes(), ir.descriptions(), strict=True):
            kind, attribute, positions, dtype, dims, _ = data
            operands = [self.nodes[position] for position in positions]
            self._add(Node(kind, attribute, operands, dtype, dims, location_of(place)))
        self.outputs = [self.nodes[position] for position in ir.outputs()]
        self.read = {*self.outputs}
        """The nodes whose values something needs."""
        for node in reversed(self.nodes):
            node.is_needed = node in self.read or node.kind in _EFFECTS
            self.read.update(node.used if node.is_needed else ())

    def _add(self, node: Node) -> None:
        if node.kind in ("if", *LOOPS):
            node.bodies = [*map(Body, node.attribute)]
            for result in range(len(node.bodies[0].outputs)):
                if operand := _kept(node, result):
                    node.kept[result] = operand
        same = node.kept.get(0)
        if node.kind == "result":
            same = node.operands[0].kept.get(node.attribute)
        elif node.is_write or node.kind == "store":
            same = node.operands[0]
        if same:
            node.first, node.owner = same.first, same.owner
        elif node.kind == "view":
            node.owner = node.operands[0].owner
        owners = (operand.owner for operand in node.written())
        self.written.update(owner.attribute for owner in owners if owner.kind == "input")
        self.nodes.append(node)


def _kept(region: Node, result: int) -> Node | None:
    """The operand that a result is sure to be."""
    yielded = [body.outputs[result].first for body in region.bodies]
    if not all(node.kind == "input" and node.dims for node in yielded):
        return None
    pairs = zip(region.bodies, yielded, strict=True)
    operand, *other = (region.given_to(body)[node.attribute] for body, node in pairs)
    if region.kind in LOOPS:
        return operand if yielded[0].attribute == region.input_of(result) else None
    return operand if operand.first is other[0].first else None

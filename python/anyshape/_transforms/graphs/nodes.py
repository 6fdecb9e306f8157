"""The operations of a graph, as read-only objects."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from anyshape import _core
from anyshape._base.originals import np


class SourceLine(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class Node:
    """One operation, and the value that it makes. Nodes are equal only if they are the same."""

    op: str
    """A ufunc's name, or `input`, `constant`, `view`, `reduce`, `call`, `for` and so on."""
    inputs: tuple[Node, ...] = field(repr=False)
    type: _core.TensorType
    location: SourceLine | None
    """The user's line."""
    bodies: tuple[Body, ...] = field(repr=False)
    """One for a loop, two for a branch, and else none."""
    detail: str | None
    """The name of an input, the function of a call, or the ufunc of a reduction or a scan."""
    attributes: Mapping[str, object] = field(repr=False)
    """The `value` of a constant or an int, the `axes` that it works along, or a view's `index`."""


@dataclass(frozen=True, eq=False, slots=True)
class Body:
    """What a loop repeats, or one arm of a branch. It sees nothing but its own inputs."""

    nodes: tuple[Node, ...]
    outputs: tuple[Node, ...]


def _detail(ir: _core.Ir, kind: str, attribute: Any) -> str | None:
    if kind == "input":
        return ir.input_names()[int(attribute)]
    if kind in ("call", "math"):
        return str(attribute.callee()[0] if kind == "call" else attribute)
    return str(attribute[0]) if kind in ("reduce", "scan") else None


_ATTRIBUTES: dict[str, Callable[[Any], dict[str, object]]] = {
    "int": lambda value: {"value": value},
    "reduce": lambda pair: {"axes": tuple(pair[1])},
    "scan": lambda pair: {"axes": (pair[1],)},
    "gather": lambda axes: {"axes": tuple(axes)},
    "scatter": lambda parts: {"axes": tuple(parts[1])},
    "roll": lambda pairs: dict(zip(("axes", "shifts"), zip(*pairs, strict=True), strict=False)),
    "view": lambda view: {} if view[0] is None else {"index": tuple(view[0])},
}


def _attributes(kind: str, attribute: Any, dtype: Any, dims: Any) -> Mapping[str, object]:
    if kind == "constant":
        return MappingProxyType({"value": np.frombuffer(attribute, dtype).reshape(dims)})
    return MappingProxyType(_ATTRIBUTES[kind](attribute) if kind in _ATTRIBUTES else {})


def body_of(ir: _core.Ir) -> Body:
    nodes: list[Node] = []
    for (kind, attribute, operands, dtype, dims, _), (op, type, place) in zip(
        ir.nodes(), ir.descriptions(), strict=True
    ):
        node = Node(
            op=op,
            inputs=tuple(nodes[operand] for operand in operands),
            type=type,
            location=SourceLine(*place) if place[0] else None,
            bodies=tuple(map(body_of, attribute)) if kind in ("for", "while", "if") else (),
            detail=_detail(ir, kind, attribute),
            attributes=_attributes(kind, attribute, dtype, dims),
        )
        nodes.append(node)
    return Body(tuple(nodes), tuple(nodes[output] for output in ir.outputs()))

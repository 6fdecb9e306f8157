"""Guards on strides. A model means what the function does for arguments in row-major order.

The strides of most values then follow from their sizes. A guard on any other is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from anyshape._core import Ir
from anyshape._transforms.exporting.bodies import Body, Node
from anyshape._transforms.exporting.net import BOOL, Tensor, check, net, refuse, tensor
from anyshape._transforms.exporting.sizes import Sizes, Sym

Strides: TypeAlias = Sequence[Sym]
"""In elements."""

_LIKE_THEIR_OPERANDS = ("map", "cast", "empty", "scan", "roll", "reduce", "matmul")


def _dense(dims: Sequence[Sym], order: str = "C") -> list[Sym]:
    strides: list[Sym] = [1]
    for dim in dims[:0:-1] if order == "C" else dims[:-1]:
        strides.append(strides[-1] * dim)
    return strides[: len(dims)][:: -1 if order == "C" else 1]


def _is_dense(node: Node, strides: Strides | None, order: str = "C") -> bool:
    """Whether it is so at all sizes."""
    if strides is None:
        return False
    triples = zip(node.dims, strides, _dense(node.dims, order), strict=True)
    return all(dim == 1 or stride == wanted for dim, stride, wanted in triples)


def _keeps_order(node: Node, known: dict[Node, Strides | None]) -> bool:
    """Whether it is row-major, or a view of that with its axes in the same order."""
    if node.kind == "view" and (index_map := node.attribute[0]) is not None:
        axes = [axis for _, _, axis in index_map if axis is not None]
        return axes == sorted(set(axes)) and _keeps_order(node.operands[0], known)
    return _is_dense(node, known[node])


def _strides(node: Node, known: dict[Node, Strides | None]) -> Strides | None:
    if node.first is not node:
        return known[node.first]
    if node.kind == "view":
        (source,), (index_map, _) = node.operands, node.attribute
        if index_map is None or (outer := known[source]) is None:
            return _dense(node.dims) if _is_dense(source, known[source]) else None
        strides: list[Sym] = [0] * len(node.dims)
        for (_, step, axis), stride in zip(index_map, outer, strict=True):
            if axis is not None:
                strides[axis] += step * stride
        return strides
    if node.kind in ("cast", "empty") and node.attribute in ("C", "F"):
        return _dense(node.dims, node.attribute)
    if node.kind in ("input", "constant"):
        return _dense(node.dims)
    if node.kind not in (*_LIKE_THEIR_OPERANDS, "iota", "gather", "correlate"):
        return None
    follows = node.kind != "gather" and all(_keeps_order(x, known) for x in node.operands)
    return _dense(node.dims) if follows or len(node.dims) < 2 else None


def _is_dense_now(node: Node, strides: Strides, order: str, sizes: Sizes) -> Tensor:
    def is_zero(size: Sym) -> Tensor:
        return tensor(sizes.holds(size, "eq"), BOOL)

    is_empty, fits = tensor(False, BOOL), tensor(True, BOOL)
    for dim, stride, wanted in zip(node.dims, strides, _dense(node.dims, order), strict=True):
        is_empty |= is_zero(dim)
        fits &= is_zero(dim - 1) | is_zero(stride - wanted)
    return is_empty | fits


def check_layouts(ir: Ir, body: Body, sizes: Sizes) -> None:
    known: dict[Node, Strides | None] = {}
    for position, question, answer, text in ir.layout_guards():
        for node in body.nodes[len(known) : position + 1]:
            known[node] = _strides(node, known)
        node, order = body.nodes[position], "F" if question == "F" else "C"
        net().move_to(node.location)
        strides, is_dense = known[node], _is_dense(node, known[node], order)
        if strides is not None and question != "reshapes" and not (answer or is_dense):
            # An axis of one, or of none, can still make it dense.
            check(~_is_dense_now(node, strides, order, sizes), text)
        elif not (answer and is_dense):
            refuse(
                f"its answer depends on strides, which a model does not have: {text}",
                "take a `.copy()` of what is reshaped, and trace with row-major arrays",
            )

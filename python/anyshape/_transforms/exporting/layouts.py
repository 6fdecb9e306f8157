"""Guards on strides. A model means what the function does for arguments in row-major order.

The strides of most values then follow from their sizes. A guard on any other is refused, unless all
that it decides is whether an array is a view or a copy, and no write can show the difference.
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

_ITERATING = ("map", "scan", "reduce")
"""The order of what these make is the one that their operands agree on."""
_COPYING = ("cast", "empty", "roll", "gather")
"""These sort the axes of one operand by stride, which puts one that is broadcast innermost."""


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


def _keeps_order(node: Node, known: dict[Node, Strides | None], may_repeat: bool) -> bool:
    """Whether it is row-major, or a view of that with its axes in the same order."""
    if node.kind == "view" and (index_map := node.attribute[0]) is not None:
        axes = [axis for _, _, axis in index_map if axis is not None]
        repeats = any(dim != 1 for axis, dim in enumerate(node.dims) if axis not in axes)
        is_ordered = axes == sorted(set(axes)) and (may_repeat or not repeats)
        return is_ordered and _keeps_order(node.operands[0], known, may_repeat)
    return _is_dense(node, known[node])


def _is_made_dense(node: Node, known: dict[Node, Strides | None]) -> bool:
    """Whether it is new memory in row-major order."""
    if node.kind in ("input", "constant", "iota", "correlate"):
        return True
    if node.kind == "matmul":
        # Only the axes of a stack follow the operands.
        return len(node.dims) < 4 or all(_keeps_order(x, known, True) for x in node.operands)
    if node.kind not in (*_ITERATING, *_COPYING):
        return False
    iterates = node.kind in _ITERATING or (node.kind == "empty" and len(node.operands) > 1)
    return len(node.dims) < 2 or all(
        _keeps_order(x, known, may_repeat=iterates or at > 0) for at, x in enumerate(node.operands)
    )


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
    return _dense(node.dims) if _is_made_dense(node, known) else None


def _is_dense_now(node: Node, strides: Strides, order: str, sizes: Sizes) -> Tensor:
    def is_zero(size: Sym) -> Tensor:
        return tensor(sizes.holds(size, "eq"), BOOL)

    is_empty, fits = tensor(False, BOOL), tensor(True, BOOL)
    for dim, stride, wanted in zip(node.dims, strides, _dense(node.dims, order), strict=True):
        is_empty |= is_zero(dim)
        fits &= is_zero(dim - 1) | is_zero(stride - wanted)
    return is_empty | fits


def _has_writes(region: Node) -> bool:
    return any(x.is_write or _has_writes(x) for body in region.bodies for x in body.nodes)


def _may_be_written(later: Sequence[Node]) -> bool:
    """Whether these nodes may write to an array from before them, or to a copy of one."""
    allocated = {node for node in later if node.kind == "empty"}
    return any(
        node.owner not in allocated if node.is_write else _has_writes(node) for node in later
    )


def check_layouts(ir: Ir, body: Body, sizes: Sizes) -> None:
    known: dict[Node, Strides | None] = {}
    has_waived = False
    for position, question, answer, text in sorted(ir.layout_guards()):
        for node in body.nodes[len(known) : position + 1]:
            known[node] = _strides(node, known)
        node, order = body.nodes[position], "F" if question == "F" else "C"
        is_written = _may_be_written(body.nodes[position + 1 :])
        # After a guard is waived, the graph may have a copy where NumPy has a view.
        strides = None if has_waived and is_written else known[node]
        is_dense = _is_dense(node, strides, order)
        if answer and is_dense:
            continue
        net().move_to(node.location)
        # That an array is contiguous can show with no write, as when its `strides` are read.
        if not is_written and (question == "reshapes" or not answer):
            has_waived = True
        elif strides is not None and question != "reshapes" and not (answer or is_dense):
            # An axis of one, or of none, can still make it dense.
            check(~_is_dense_now(node, strides, order, sizes), text)
        else:
            refuse(
                f"its answer depends on strides, which a model does not have: {text}",
                "take a `.copy()` of what is reshaped, and trace with row-major arrays",
            )

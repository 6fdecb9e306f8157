"""The rule for each primitive that is not control flow or a host call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anyshape._base.originals import np
from anyshape._transforms.exporting import indexing, reductions, scalars, ufuncs
from anyshape._transforms.exporting.bodies import Node
from anyshape._transforms.exporting.memory import Reference
from anyshape._transforms.exporting.net import Int, Tensor, check, refuse, tensor
from anyshape._transforms.exporting.sizes import Sizes, Sym
from anyshape._transforms.exporting.tensors import (
    Pair,
    Value,
    cast,
    converted,
    expand,
    iota,
    literal,
    partwise,
    squeeze,
    take,
)
from anyshape._transforms.exporting.views import IndexMap, View


@dataclass
class Step:
    """A node, with its operands and the numbers that it may name."""

    node: Node
    operands: list[Reference]
    sizes: Sizes
    floats: Sequence[Tensor]

    @property
    def attribute(self) -> Any:
        return self.node.attribute

    @property
    def shape(self) -> list[Int]:
        return self.sizes.all(self.node.dims)

    @property
    def values(self) -> list[Any]:
        return [operand.read() for operand in self.operands]

    def viewed(self, path: Sequence[tuple[IndexMap | None, Sequence[Sym]]]) -> Reference:
        """What a chain of views picks from the first operand."""
        array, source = self.operands[0], self.node.operands[0].dims
        for index_map, dims in path:
            array, source = array.viewed(View(index_map, dims, source, self.sizes)), dims
        return array

    def indices(self, start: int, kept: int, dims: Sequence[Sym]) -> list[Tensor]:
        """The operands from `start` on, with the sizes `dims` and without their last axes."""
        found = []
        for operand, node in zip(self.operands[start:], self.node.operands[start:], strict=True):
            index = operand.read_thin()
            assert isinstance(index, Tensor)
            for axis in reversed(range(len(dims), len(dims) + kept) if node.dims else ()):
                is_thin = axis in operand.repeated or node.dims[axis] == 1
                index = squeeze(index, [axis]) if is_thin else take(index, 0, axis)
            is_whole = node.dims and operand.repeated.isdisjoint(range(len(dims)))
            found.append(index if is_whole else expand(index, self.sizes.all(dims)))
        return found


def _constant(step: Step) -> Value:
    return literal(np.frombuffer(step.attribute, step.node.dtype).reshape(step.node.dims))


def _map(step: Step) -> Value:
    """ONNX broadcasts too, so an operand is not repeated unless all are."""
    node, operands = step.node, step.operands
    result = ufuncs.apply(step.attribute[1], node.dtype, *(x.read_thin() for x in operands))
    thin = [x.repeated for x, given in zip(operands, node.operands, strict=True) if given.dims]
    is_whole = thin and not set.intersection(*thin)
    return result if is_whole else partwise(expand, result, step.shape)


def _gather(step: Step) -> Value:
    table, axes = step.operands[0].read(), step.attribute
    kept = table.rank - len(axes)
    indices = step.indices(1, kept, step.node.dims[: len(step.node.dims) - kept])
    return partwise(indexing.gather, table, axes, indices)


def _roll(step: Step) -> Value:
    rolled = step.operands[0].read()
    for axis, shift in step.attribute:
        rolled = partwise(indexing.roll, rolled, axis, step.sizes(shift))
    return rolled


def _update(step: Step) -> Reference:
    dims = step.attribute[-1][1] if step.attribute else step.node.dims
    step.viewed(step.attribute).write(step.operands[1].read(), step.sizes.all(dims))
    return step.operands[0]


def _scatter(step: Step) -> Reference:
    (path, axes, combine), value = step.attribute, step.operands[1].read()
    window, dims = step.viewed(path), path[-1][1] if path else step.node.dims
    if isinstance(value, Pair) and combine not in (None, "add"):
        refuse(f"ONNX has no `{combine}.at` for `{value.dtype}`")
    kept = [dim for axis, dim in enumerate(dims) if axis not in axes]
    count = next((x.dims[0] for x in step.node.operands[1:] if x.dims), 1)
    indices = step.indices(2, len(kept), [count])
    value = value if value.rank else partwise(expand, value, step.sizes.all([count, *kept]))
    window.write(partwise(indexing.scatter, window.read(), axes, indices, value, combine))
    return step.operands[0]


def _item(step: Step) -> Reference:
    step.sizes.define(step.attribute, *step.values)
    return step.operands[0]


def _guard(step: Step) -> Value:
    if step.attribute is None:
        check(step.values[0], "this line neither raises nor needs what only Python can do")
        return tensor(0)
    size, comparison, text = step.attribute
    if comparison is None:
        # Computing a size checks that it fits.
        return tensor(step.sizes(size))
    step.sizes.require(size, comparison, text)
    return tensor(0)


RULES: dict[str, Callable[[Step], Value | Reference]] = {
    "constant": _constant,
    "int": lambda step: tensor(step.sizes(step.attribute)),
    "float": lambda step: step.floats[step.attribute],
    "iota": lambda step: cast(iota(*step.shape), step.node.dtype),
    "empty": lambda step: partwise(expand, literal(np.zeros((), step.node.dtype)), step.shape),
    "map": _map,
    "cast": lambda step: converted(step.operands[0].read(), step.node.dtype),
    "reduce": lambda step: reductions.reduce(
        step.attribute[0], step.operands[0].read(), step.attribute[1], step.node.dtype
    ),
    "scan": lambda step: reductions.scan(
        step.attribute[0], step.operands[0].read(), step.attribute[1], step.node.dtype
    ),
    "correlate": lambda step: reductions.correlate(
        step.values[0], step.values[1], step.sizes(step.attribute), step.shape[0]
    ),
    "matmul": lambda step: reductions.matmul(*step.values),
    "gather": _gather,
    "roll": _roll,
    "view": lambda step: step.viewed([step.attribute]),
    "update": _update,
    "scatter": _scatter,
    "store": lambda step: step.operands[0],
    "item": _item,
    "math": lambda step: scalars.or_nan(step.attribute, *step.values),
    "complex": lambda step: Pair(*step.values),
    "guard": _guard,
}

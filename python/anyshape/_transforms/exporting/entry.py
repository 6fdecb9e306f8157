"""The start of a whole graph: its symbols, its prologue, and the checks of all that it assumes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from anyshape._base.originals import math
from anyshape._core import Ir, SymInt
from anyshape._transforms.exporting import scalars
from anyshape._transforms.exporting.aliasing import require_plain_memory
from anyshape._transforms.exporting.bodies import Body, location_of
from anyshape._transforms.exporting.floats import signbit
from anyshape._transforms.exporting.layouts import check_layouts
from anyshape._transforms.exporting.memory import new
from anyshape._transforms.exporting.net import (
    FLOAT64,
    INT64,
    Tensor,
    check,
    checked,
    constant,
    net,
    tensor,
)
from anyshape._transforms.exporting.sizes import COMPARISONS, Sizes, Sym
from anyshape._transforms.exporting.tensors import Value, cast, is_nan, parts_of, partwise, size
from anyshape._transforms.exporting.walk import HostCall, Walk

_Outcome = tuple[Tensor | None, Tensor | bool]
"""The float that a statement gives, if any, and whether a call may go on."""


@dataclass
class _Prologue:
    """Has a method for each kind of statement."""

    inputs: Sequence[Any]
    sizes: Sizes
    floats: list[Tensor] = field(default_factory=list)

    def input(self, position: int) -> _Outcome:
        return self.inputs[position], True

    def constant(self, value: float) -> _Outcome:
        return constant(value, FLOAT64), True

    def from_int(self, size: Sym) -> _Outcome:
        value = tensor(self.sizes(size))
        is_small = max(map(abs, value.bounds)) <= 2**53
        return cast(value, FLOAT64), is_small or (value <= 2**53) & (value >= -(2**53))

    def apply(self, name: str, operands: list[int]) -> _Outcome:
        return scalars.attempt(name, *(self.floats[at] for at in operands))

    def raises(self, name: str, operands: list[int]) -> _Outcome:
        is_sure = self.apply(name, operands)[1]
        return None, isinstance(is_sure, Tensor) and ~is_sure

    def truncate(self, operand: int, symbol: SymInt) -> _Outcome:
        self.sizes.define(symbol, cast(self.floats[operand], INT64))
        return None, abs(self.floats[operand]) < 2.0**63

    def compare(self, a: int, comparison: str, b: int, outcome: bool) -> _Outcome:
        holds = COMPARISONS[comparison](self.floats[a], self.floats[b])
        return None, holds if outcome else ~holds

    def pin(self, operand: int, value: float) -> _Outcome:
        x = self.floats[operand]
        if value == 0:
            return None, x.equals(0) & signbit(x).equals(math.copysign(1, value) < 0)
        return None, is_nan(x) if math.isnan(value) else x.equals(value)


def translate(ir: Ir, inputs: Sequence[Value], call: HostCall) -> tuple[Body, list[Value]]:
    """The outputs of `ir`."""
    body, sizes, names = Body(ir), Sizes(), ir.input_names()
    require_plain_memory(body, names)
    net().move_to(None)

    derived = []
    for name, symbol, (_, dims), value in zip(
        names, body.symbols, ir.input_forms(), inputs, strict=True
    ):
        given = parts_of(value)[0]
        if symbol is not None:
            sizes.define(symbol, given)
        for axis, dim in enumerate(dims):
            known = net().initializers.get(given.name)
            length = size(given, axis) if known is None else known.shape[axis]
            if sizes.is_new(dim):
                sizes.define(dim, length)
            elif isinstance(dim, SymInt):
                derived.append((f"axis {axis} of {name} has the size {dim}", dim, length))

    prologue = _Prologue(inputs, sizes)
    for kind, parts, demand, place in ir.prologue():
        net().move_to(location_of(place))
        statement: Callable[..., _Outcome] = getattr(prologue, kind)
        result, holds = statement(*parts)
        check(holds, demand)
        prologue.floats.append(constant(0.0) if result is None else result)

    for (expression, comparison, text), line in ir.constraints():
        net().move_to(location_of(line))
        sizes.require(expression, comparison, text)
    net().move_to(None)
    for text, dim, length in derived:
        check(tensor(length).equals(sizes(dim)), text)
    check_layouts(ir, body, sizes)

    # No operator may fail first, and hide which assumption was false.
    net().move_to(None)
    sizes.hold_back()
    is_fixed = net().initializers.__contains__
    held = [x if is_fixed(parts_of(x)[0].name) else partwise(checked, x) for x in inputs]
    outputs = Walk(body, sizes, prologue.floats, call).outputs([*map(new, held)])
    return body, [output.read() for output in outputs]

"""Computing and reasoning with symbolic numbers: sizes, and the floats of a plan's prologue."""

from __future__ import annotations

from typing import Literal, TypeAlias

from anyshape._core import SymInt
from anyshape._tracer.trace import abandon, build, current, need_values
from anyshape._tracer.values.numbers import (
    Size,
    TracedNumber,
    as_size,
    is_real_number,
    is_symbolic_float,
    is_symbolic_int,
)

Comparison: TypeAlias = Literal["eq", "ne", "lt", "le", "gt", "ge"]
OPPOSITES: dict[str, Comparison] = {
    "eq": "ne",
    "ne": "eq",
    "lt": "ge",
    "ge": "lt",
    "gt": "le",
    "le": "gt",
}
"""For ints, the comparison that holds where each does not."""


def to_sym(size: object) -> int | SymInt:
    """An index or a size as the builder takes it."""
    if type(size) is int:
        return size
    if type(size) is not TracedNumber or type(size.value) is not SymInt:
        size = as_size(size)
    return size.value if type(size) is TracedNumber else size  # type: ignore[return-value]


def from_sym(size: int | SymInt) -> Size:
    """A size from the builder as traced code sees it."""
    return size if isinstance(size, int) else TracedNumber(int, size)


def int_apply(op: str, a: Size, b: Size) -> Size:
    return from_sym(build().int_apply(op, to_sym(a), to_sym(b)))


def is_certain(a: Size, comparison: Comparison, b: Size) -> bool:
    """Whether the comparison holds at all sizes that the plan will serve. It adds no guard."""
    return build().prove(to_sym(a), comparison, to_sym(b)) is True


def expect(a: Size, comparison: Comparison, b: Size) -> bool:
    """The guarded outcome of a comparison without which NumPy raises.

    Where there is no example to decide it, as in a trace from types, it is assumed to hold.
    """
    return build().expect(to_sym(a), comparison, to_sym(b))


def prefer(a: Size, comparison: Comparison, b: Size) -> bool:
    """As `expect`, where only speed depends on the outcome. A proof ignores such a guard."""
    return build().prefer(to_sym(a), comparison, to_sym(b))


def is_data_dependent(value: object) -> bool:
    """Whether `value` is a size that depends on the contents of an array, as `len(x[mask])` is."""
    return is_symbolic_int(value) and current().builder.depends_on_data(to_sym(value))


def is_nonzero(value: object) -> bool:
    """Whether `value` is a Python number that is not 0, as can be told before any array is read."""
    return is_real_number(value) and not is_data_dependent(value) and value != 0


def statement_of(number: float | TracedNumber) -> int:
    """The statement of the prologue whose value is `float(number)`."""
    if type(number) is TracedNumber and type(number.value) is int:
        return number.value
    if is_data_dependent(number):
        advice = "count with `mask.sum()`, and keep the count a NumPy scalar"
        need_values(
            "a length that depends on the contents of an array is needed as a float", advice
        )
    if is_symbolic_int(number):
        return build().float_from_int(to_sym(number))
    if type(number) is int and float(number) != number:
        abandon(f"{number} is too large to be a float exactly")
    return build().float_constant(float(number))


def float_apply(op: str, *numbers: float | TracedNumber) -> TracedNumber:
    """An operator or a function of `math`, as a statement of the prologue."""
    statements = [statement_of(number) for number in numbers]
    result = build().float_apply(op, statements[0], statements[-1])
    if any(map(varies, numbers)):
        current().varying.add(result)
    return TracedNumber.of_float(result)


def varies(value: object) -> bool:
    """Whether `value` is a Python float that depends on the parameter of a gradient."""
    return is_symbolic_float(value) and value.value in current().varying


def truncated(number: TracedNumber) -> Size:
    """`int(number)`, for a symbolic float."""
    return from_sym(build().float_truncate(statement_of(number)))


def new_size() -> Size:
    """A size that only a run can tell. The first value that has it as a size defines it."""
    trace = current()
    trace.has_data_dependent_sizes = True
    trace.scope.symbols.add(symbol := build().data_dependent_size())
    return from_sym(symbol)


def item(scalar: int) -> Size:
    """The `int64` scalar with this node, as a Python int that can be a size or an index."""
    trace = current()
    if scalar not in trace.scope.items:
        trace.has_data_dependent_sizes, first = True, build().node_count()
        trace.scope.items[scalar] = from_sym(symbol := trace.flow.regions.item(scalar, "i"))
        trace.flow.item_symbols.add(str(symbol))
        if trace.builder.node_count() > first:
            trace.scope.symbols.add(symbol)
    return trace.scope.items[scalar]


def can_guard(size: object) -> bool:
    """Whether a demand on `size` can be guarded: by the plan, or by a side exit."""
    return current().rolls or not is_data_dependent(size)

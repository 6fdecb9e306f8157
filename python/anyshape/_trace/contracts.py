"""Contracts in a trace: checked once, on stand-ins, and so turned into the plan's guards."""

from __future__ import annotations

from typing import Any

from anyshape._contracts.annotations import ArrayAnnotation, Family
from anyshape._contracts.errors import array_text
from anyshape._contracts.expectation import contract_of_value
from anyshape._core import Contract, DimNames, SymInt
from anyshape._errors import ContractError
from anyshape._named import NamedArray
from anyshape._trace.array import TracedArray
from anyshape._trace.context import abandon, build
from anyshape._trace.gate import Gate, Read
from anyshape._trace.instances import real_classes
from anyshape._trace.numbers import is_int, raw
from anyshape._trace.outside import Outside
from anyshape._trace.stand_in import StandIn, describe, real_type
from anyshape._trace.vocabulary import FAMILIES, TracedFunction

Measure = tuple[int | SymInt, int | None]
"""A size, and its value in the traced call if there is one."""


def _measured(size: Any) -> Measure:
    return raw(size), build().example(raw(size))


def _size_text(size: Any) -> str:
    expression, example = _measured(size)
    is_plain = isinstance(expression, int) or example is None
    return str(expression) if is_plain else f"{expression}={example}"


class Tracer:
    """Answers for stand-ins what the matching of a contract asks about values."""

    def __init__(self, gate: Gate | None = None) -> None:
        self._gate = gate

    def is_instance(self, value: object, classes: tuple[type, ...]) -> bool:
        return issubclass(real_type(value), classes)

    def array(self, value: Any) -> tuple[Any, list[Measure], DimNames | None] | None:
        """The dtype, the sizes and the names of `value`, if it is an array."""
        if issubclass(type(value), Outside) and not issubclass(real_type(value), list | dict):
            abandon(f"the contract is held against {describe(value)}, which is no plain array")
        if not (hasattr(real_type(value), "shape") and hasattr(real_type(value), "dtype")):
            return None
        names = value._names if type(value) is NamedArray else None
        return value.dtype, list(map(_measured, value.shape)), names

    def holds(self, a: int | SymInt, how: Any, b: int | SymInt) -> bool:
        return build().expect(a, how, b)

    def admit(self, held: object, text: str) -> Any:
        """The stand-in of a default, or of the function of an `{argument}`."""
        assert self._gate, "only the contract of a function has arguments"
        return self._gate.admit(self._gate.fetch("constant", None, held, text, held))

    def size(self, value: Any, text: str) -> Measure:
        if not (is_int(value) or hasattr(real_type(value), "__index__")):
            raise ContractError(f"`{text}` in a shape must be an integer")
        return _measured(value)

    def describe(self, value: Any) -> str:
        if type(value) is NamedArray:
            sizes = [str(_measured(size)[1] or raw(size)) for size in value.shape]
            return array_text(value.dtype, sizes, value.names)
        if type(value) is TracedArray:
            return array_text(value.dtype, list(map(_size_text, value.shape)))
        if type(value) in (tuple, list):
            return f"a {type(value).__name__} of {len(value)}"
        return "None" if value is None else f"a `{real_type(value).__name__}`"


def checked_function(gate: Gate, read: Read) -> TracedFunction:
    """The stand-in of a function under `checked`."""
    gate.check("is", read, read.value)
    contract: Contract = read.value._contract()
    function = gate.admit(
        gate.fetch("attribute", read, read.value._function, read.label, "_function")
    )

    def call(*args: object, **kwargs: object) -> Any:
        return contract.trace(function, args, kwargs, Tracer(gate))

    return TracedFunction(type(read.value), read.label, call)


def fits(value: object, annotation: ArrayAnnotation) -> bool:
    """Does `isinstance(value, annotation)`. Later calls are held to the answer."""
    return contract_of_value(annotation).accepts((value,), Tracer())


class _TracedFamily(StandIn):
    """`Float` or its like, which a trace may subscript."""

    __slots__ = ("_family",)

    def __init__(self, family: Family) -> None:
        self._family = family

    def _real_type(self) -> type:
        return Family

    def __getitem__(self, item: Any) -> ArrayAnnotation:
        return self._family[real_classes(item)]


FAMILIES[Family] = _TracedFamily
FAMILIES[ArrayAnnotation] = lambda annotation: annotation

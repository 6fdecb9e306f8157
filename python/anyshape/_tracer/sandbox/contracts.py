"""Contracts in a trace: checked once, on proxies, and so turned into the plan's guards."""

from __future__ import annotations

from typing import Any

from anyshape._base.contracts.annotations import ArrayAnnotation, Family
from anyshape._base.contracts.errors import array_text
from anyshape._base.contracts.functions import contract_of_value
from anyshape._base.contracts.trees import is_registered
from anyshape._base.errors import ContractError
from anyshape._base.names.operands import is_named
from anyshape._core import Contract, DimNames, SymInt
from anyshape._tracer.sandbox.guards import GuardBuilder, Source
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int
from anyshape._tracer.values.proxy import Proxy, TracedFunction, describe, real_type
from anyshape._tracer.values.symbolic import to_sym

Measure = tuple[int | SymInt, int | None]
"""A size, and its value in the traced call if there is one."""


def _measured(size: Any) -> Measure:
    return to_sym(size), build().example(to_sym(size))


def _size_text(size: Any) -> str:
    expression, example = _measured(size)
    is_plain = isinstance(expression, int) or example is None
    return str(expression) if is_plain else f"{expression}={example}"


class Tracer:
    """Answers for proxies what the matching of a contract asks about values."""

    def __init__(self, guards: GuardBuilder | None = None) -> None:
        self._guards = guards

    def type_of(self, value: object) -> type:
        if is_registered(kind := real_type(value)):
            abandon(f"a tree has a `{kind.__name__}`, which only JAX can take apart")
        return kind

    def is_instance(self, value: object, classes: tuple[type, ...]) -> bool:
        return issubclass(real_type(value), classes)

    def array(self, value: Any) -> tuple[Any, list[Measure], DimNames | None] | None:
        """The dtype, the sizes and the names of `value`, if it is an array."""
        if issubclass(type(value), GuardedProxy) and not issubclass(real_type(value), list | dict):
            abandon(f"the contract is held against {describe(value)}, which is no plain array")
        if not (hasattr(real_type(value), "shape") and hasattr(real_type(value), "dtype")):
            return None
        names = value._names if is_named(value) else None
        return value.dtype, list(map(_measured, value.shape)), names

    def holds(self, a: int | SymInt, how: Any, b: int | SymInt) -> bool:
        return build().expect(a, how, b)

    def admit(self, held: object, text: str) -> Any:
        """The proxy of a default, or of the function of an `{argument}`."""
        assert self._guards, "only the contract of a function has arguments"
        return self._guards.admit(self._guards.fetch("constant", None, held, text, held))

    def size(self, value: Any, text: str) -> Measure:
        if not (is_int(value) or hasattr(real_type(value), "__index__")):
            raise ContractError(f"`{text}` in a shape must be an integer")
        return _measured(value)

    def describe(self, value: Any) -> str:
        if is_named(value):
            sizes = [str(_measured(size)[1] or to_sym(size)) for size in value.shape]
            return array_text(value.dtype, sizes, value._names.as_tuple())
        if type(value) is TracedArray:
            return array_text(value.dtype, list(map(_size_text, value.shape)))
        if type(value) in (tuple, list):
            return f"a {type(value).__name__} of {len(value)}"
        return "None" if value is None else f"a `{real_type(value).__name__}`"


def checked_function(guards: GuardBuilder, source: Source) -> TracedFunction:
    """The proxy of a function under `checked`."""
    if source.value._options.shares_names:
        abandon(f"`{source.label}` shares its names with `isinstance`")
    guards.check("is", source, source.value)
    contract: Contract = source.value._contract()
    function = guards.admit(
        guards.fetch("attribute", source, source.value._function, source.label, "_function")
    )

    def call(*args: object, **kwargs: object) -> Any:
        return contract.run(function, args, kwargs, Tracer(guards))

    return TracedFunction(type(source.value), source.label, call)


def fits_annotation(value: object, annotation: type) -> bool:
    """Does `isinstance(value, annotation)`. Later calls are held to the answer."""
    return contract_of_value(annotation).accepts((value,), Tracer())


class FamilyProxy(Proxy):
    """`Float` or its like, which a trace may subscript."""

    __slots__ = ("_family",)

    def __init__(self, family: Family) -> None:
        self._family = family

    def _real_type(self) -> type:
        return Family

    def __getitem__(self, item: Any) -> ArrayAnnotation:
        return self._family[real_classes(item)]

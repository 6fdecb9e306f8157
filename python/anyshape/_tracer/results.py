"""Turning what the copy returned into the graph's outputs and a recipe for the real result."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial
from typing import Any, NamedTuple

from anyshape._base.names.operands import is_named, stripped
from anyshape._base.originals import np
from anyshape._core import SymInt
from anyshape._tracer.sandbox.guards import GuardBuilder
from anyshape._tracer.sandbox.instances import Instance, fields_of, rebuild
from anyshape._tracer.sandbox.tuples import is_named_tuple
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, refuse_either
from anyshape._tracer.values.proxy import describe, real_type
from anyshape._tracer.values.ranges import TracedRange

_IMMUTABLE = (type(None), type(Ellipsis), bool, int, float, complex, str, bytes, range)


class Part(NamedTuple):
    """One part of a result as `_core.Case` takes it."""

    kind: str
    sources: list[int]
    object: object = None


def _read_only(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def _either(kind: type, number: np.float64 | np.int64, is_numpy: np.bool_) -> object:
    return kind(number) if is_numpy else number.item()


class Recipe:
    """The parts of one result. The last is the whole."""

    def __init__(self, guards: GuardBuilder, result: object) -> None:
        self.parts: list[Part] = []
        self._guards = guards
        self._positions: dict[int, tuple[object, int]] = {}
        self._add(result)

    def _add(self, value: object) -> int:
        if id(value) not in self._positions:
            self._positions[id(value)] = (value, self._append(self._part(value)))
        return self._positions[id(value)][1]

    def _append(self, part: Part) -> int:
        self.parts.append(part)
        return len(self.parts) - 1

    def _number(self, number: TracedNumber) -> Part:
        builder, value = current().builder, number.value
        if isinstance(value, SymInt):
            return Part("number", [builder.output(builder.int_value(value))])
        if isinstance(value, int):
            return Part("number", [builder.output(builder.float_value(value))])
        if not (either := number.either):
            return Part("number", [builder.output(value.node)])
        if either.may_be_int:
            refuse_either(either.location)
        sources = [self._add(value), self._add(either.is_numpy)]
        return Part("call", sources, partial(_either, either.dtype.type))

    def _part(self, value: Any) -> Part:
        kind, builder = type(value), current().builder
        if id(value) in self._guards.slots:
            if kind is TracedArray or is_named(value):
                stripped(value).storage.is_returned = True
            return Part("slot", [self._guards.slots[id(value)][1]])
        if kind is TracedArray and (derivation := value.storage.derivation(value)):
            return Part("call", [self._add(derivation[0])], derivation[1])
        if kind is TracedArray:
            value.storage.is_returned = True
            part = Part("scalar" if value.is_scalar else "array", [builder.output(value.node)])
            return part if value.is_writable else Part("call", [self._append(part)], _read_only)
        if is_named(value):
            names = self._append(Part("constant", [], value._names))
            return Part("call", [self._add(value._array), names], kind)
        if kind is TracedNumber:
            return self._number(value)
        if kind is Instance:
            return Part("call", [self._add(fields_of(value))], partial(rebuild, real_type(value)))
        if kind in _IMMUTABLE or issubclass(kind, np.number | np.bool_ | np.dtype):
            return Part("constant", [], value)
        if kind in (tuple, list):
            return Part(kind.__name__, [self._add(item) for item in value])
        if kind is dict:
            return Part("dict", [self._add(item) for pair in value.items() for item in pair])
        if kind is OrderedDict:
            return Part("call", [self._add(dict(value))], OrderedDict)
        if kind in (slice, TracedRange):
            ends = [self._add(end) for end in (value.start, value.stop, value.step)]
            return Part("call", ends, real_type(value))
        if issubclass(kind, tuple) and is_named_tuple(real := real_type(value)):
            return Part("call", [self._add(tuple(value))], partial(tuple.__new__, real))
        abandon(
            f"it returns {describe(value)}", "return arrays and numbers, in tuples, lists or dicts"
        )

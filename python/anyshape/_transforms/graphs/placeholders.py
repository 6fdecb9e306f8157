"""The proxies of arguments that are given as types, at any depth of containers and objects."""

from __future__ import annotations

import enum
import functools
import types
import typing
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NoReturn

from anyshape import _core
from anyshape._base.contracts.annotations import ArrayAnnotation, Family, unaliased
from anyshape._base.contracts.reading import own_form
from anyshape._base.names.operands import with_names
from anyshape._base.originals import np
from anyshape._named import NamedArray, named
from anyshape._ops.lowering.operands import BOOL
from anyshape._ops.lowering.scalars import complex_on_host
from anyshape._tracer.sandbox.guards import SCALAR_TYPES, Admission, GuardBuilder, Source
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import Known, TracedNumber
from anyshape._tracer.values.symbolic import from_sym, to_sym

_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, functools.partial)
"""What holds no types for arguments, although classes and annotations are reached through it."""
_HOW = 'write one as in `Float[np.ndarray, "n 3"]` or `TensorType.parse("float32[n, 3]")`'


class Meaning(enum.Enum):
    """What a class such as `int` stands for."""

    ANY = "any of its instances"
    ITSELF = "itself, as a dtype does"
    ONE = "the number 1, to see whether the function takes a number there at all"


def _int(guards: GuardBuilder, source: Source) -> Any:
    guards.check("int", source)
    return from_sym(build().int_input(source.label, None))


def _float(guards: GuardBuilder, source: Source) -> TracedNumber:
    guards.check("float", source)
    return TracedNumber.of_float(build().float_input(source.label, None))


def _known(work_out: Callable[[], Any]) -> Known | None:
    """With regions a number is data, on which they can branch. Without, it may serve as a size."""
    return None if current().rolls else Known(work_out)


def _bool(guards: GuardBuilder, source: Source) -> TracedNumber:
    guards.check("has_type", source, bool)
    # `True.real` is the int 1.
    number = _int(guards, guards.fetch("attribute", source, None, source.label, "real"))
    node = build().cast(build().int_value(to_sym(number)), BOOL, "K")
    current().has_bools_of_data = True
    known = _known(lambda: bool(number._pin()))
    return TracedNumber.of_scalar(TracedArray(node, BOOL, is_scalar=True, known=known))


def _complex(guards: GuardBuilder, source: Source) -> object:
    guards.check("has_type", source, complex)
    parts = [
        _float(guards, guards.fetch("attribute", source, None, f"{source.label}.{part}", part))
        for part in ("real", "imag")
    ]
    return complex_on_host(complex, *parts)


def _scalar(guards: GuardBuilder, source: Source) -> TracedArray:
    guards.check("scalar", source, source.value)
    dtype = np.dtype(source.value)
    node, kind = build().declared_input(source.label, dtype, []), type(dtype.type().item())

    def number() -> Any:
        return _CLASSES[kind](guards, guards.fetch("converted", source, None, source.label, kind))

    known = _known(number) if kind in (int, float) else None
    return TracedArray(node, dtype, is_scalar=True, known=known)


def _too_vague(guards: GuardBuilder, source: Source) -> NoReturn:
    abandon(f"`{source.label}` needs a dtype and a size for each axis", _HOW)


_CLASSES: dict[object, Admission] = {int: _int, float: _float, bool: _bool, complex: _complex}
_CLASSES |= dict.fromkeys(SCALAR_TYPES, _scalar) | {np.ndarray: _too_vague}
"""The classes that may stand for any of their instances."""


@dataclass(eq=False)
class _Array:
    """The array at one place in the arguments. Two places may be given the very same type."""

    kind: _core.TensorType
    base = None
    """It is a view of no other."""


def _array(guards: GuardBuilder, source: Source) -> TracedArray:
    kind = source.value.kind
    dtype, shape = kind.scalar_type(), kind.symbolic_sizes().sizes()
    if not isinstance(dtype, np.dtype) or shape is None:
        abandon(f"`{source.label}` needs a NumPy dtype and a rank, and is {kind}", _HOW)
    guards.check("array", source, dtype, len(shape))
    node = build().declared_input(source.label, dtype, [_core.SymInt(size) for size in shape])
    array = TracedArray(node, dtype, storage=Storage(node, argument=node))
    guards.inputs.append((source, array))
    return array


def _as(guards: GuardBuilder, source: Source, value: object) -> Any:
    """The proxy that `source` would have if it were `value`."""
    source.value = value
    return guards.admit(source)


def _annotated(guards: GuardBuilder, source: Source, annotation: ArrayAnnotation) -> object:
    if not annotation._arrays or (annotation._kind in SCALAR_TYPES and not annotation._shape):
        source.value = annotation._kind if annotation._arrays else annotation._numbers[0]
        return _CLASSES[source.value](guards, source)
    if (kind := annotation._tensor_type()) is None:
        reason = "needs a NumPy dtype and a size for each axis"
        abandon(f"`{source.label}` {reason}, and is {annotation}", _HOW)
    if issubclass(np.ndarray, annotation._arrays):
        return _as(guards, source, kind)
    if NamedArray not in annotation._arrays:
        abandon(f"`{source.label}` needs to be a NumPy array, and is {annotation}", _HOW)
    labels = annotation._family._pattern(annotation._shape).labels()
    source.value = named(np.empty((0,) * len(labels)), labels)
    names = source.value._names
    guards.check("has_type", source, NamedArray)
    guards.check("equals", guards.fetch("attribute", source, names, source.label, "_names"), names)
    data = guards.admit(guards.fetch("attribute", source, kind, source.label, "_array"))
    return with_names(NamedArray, data, names)


def _route(source: Source) -> list[Source]:
    return [*(_route(source.parent) if source.parent else ()), source]


class Placeholders:
    """Gives the proxy of a part of an argument if that is a type, and else `None`."""

    def __init__(self, meaning_of: Callable[[Source], Meaning]) -> None:
        self._meaning_of = meaning_of
        self._arrays: dict[Hashable, _Array] = {}
        """By the way to each, so that a trace which starts over knows them again."""

    def __call__(self, guards: GuardBuilder, source: Source) -> Any:
        value, route = source.value, _route(source)
        if any(issubclass(type(each.value), _CODE) for each in route[:-1]):
            return None
        if type(value) is _Array:
            return guards.shared(source, _array)
        if type(value) is _core.TensorType:
            way = tuple(each.step._replace(slot=0) for each in route)
            return _as(guards, source, self._arrays.setdefault(way, _Array(value)))
        if type(value) is type and value in _CLASSES:
            if (meaning := self._meaning_of(source)) is Meaning.ONE:
                return _as(guards, source, value(1))
            return _CLASSES[value](guards, source) if meaning is Meaning.ANY else None
        if issubclass(type(value), type) or type(value).__module__ in ("typing", "types"):
            return _from_annotation(guards, source, own_form(unaliased(value)))
        return None


def _from_annotation(guards: GuardBuilder, source: Source, annotation: object) -> Any:
    if type(annotation) is ArrayAnnotation:
        return _annotated(guards, source, annotation)
    origin, items = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple and ... not in items:
        return _as(guards, source, items)
    return (
        _too_vague(guards, source) if type(annotation) is Family or origin is np.ndarray else None
    )

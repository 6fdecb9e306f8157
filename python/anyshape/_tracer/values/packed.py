"""A list of numbers as arrays and a length, so that a loop needs no Python to use it.

This is the part that regions must know. What such a list can do is in `_ops/python/packed.py`.
"""

from __future__ import annotations

from types import BuiltinMethodType
from typing import Any, TypeGuard

from anyshape._tracer.trace import current
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.wrappers import Derivation, Wrapper


class Packed(Wrapper):
    """All its state is in `_fields`, which a region treats as it does any list of the trace's own.

    Those are the names of the types that its items may have, its length, and its buffers.
    """

    __slots__ = ("_fields",)

    def __init__(self, *fields: object) -> None:
        self._fields: list[Any] = [*fields]

    def _real_type(self) -> type:
        return list

    def _length(self) -> Size:
        raise NotImplementedError

    def _item(self, index: object, *, may_be_union: bool) -> object:
        raise NotImplementedError

    def _item_of_turn(self, position: Size) -> object:
        """The item at a position that is in range, which may be a union."""
        raise NotImplementedError

    def _call(self, method: str, /, *args: object, may_be_union: bool = False) -> object:
        raise NotImplementedError


class PackedMethod(Proxy):
    """A bound method of a packed list, which a variable may hold across a region."""

    __slots__ = ("_name", "_owner")

    def __init__(self, owner: Packed, name: str) -> None:
        self._owner, self._name = owner, name

    def _real_type(self) -> type:
        return BuiltinMethodType

    def _derivation(self) -> Derivation:
        return getattr, [self._owner, self._name]

    def __call__(self, *args: object) -> object:
        is_whole_step = current().flow.take_whole_step(self)
        return self._owner._call(self._name, *args, may_be_union=is_whole_step)


def is_packed(value: object) -> TypeGuard[Packed]:
    return issubclass(type(value), Packed)

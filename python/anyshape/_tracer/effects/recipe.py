"""How a plan makes the real objects that it returns, stores or prints, from the graph's values.

A recipe is a list of parts, each of which makes one object, perhaps from earlier ones. For
`return h, {"n": n}` it is

    0 array <output 0>    1 constant "n"    2 number <output 1>    3 dict(1, 2)    4 tuple(0, 3)

A plan with effects follows it in several *batches*. Each object is made once in a call, so what was
stored early and is returned later is one object, as in plain Python.
"""

from __future__ import annotations

import contextlib
import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias

from anyshape._base.names.operands import is_named, stripped
from anyshape._base.originals import np
from anyshape._core import SymInt
from anyshape._tracer.effects.text import TEXT, Text
from anyshape._tracer.sandbox.guards import GuardBuilder
from anyshape._tracer.sandbox.instances import Instance, fields_of, rebuild, set_fields
from anyshape._tracer.sandbox.tuples import is_named_tuple
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import TracedNumber, refuse_either
from anyshape._tracer.values.proxy import describe, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.wrappers import Wrapper

_IMMUTABLE = (type(None), type(Ellipsis), bool, int, float, complex, str, bytes, range)
_KNOWN = (*_IMMUTABLE, TracedArray, TracedNumber, TracedRange, Text, slice)
_NUMPY_CONSTANTS = (np.number, np.bool_, np.dtype)
_COPY = "use a `.copy()` of it there"
_DEEPEST = 16
"""Past this depth, a structure that is stored is taken to contain itself."""


class Part(NamedTuple):
    """One part of a recipe, as `_core` takes it."""

    kind: str
    sources: list[int]
    object: object = None


def read_only(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    view = array.view()
    view.flags.writeable = False
    return view


def either_number(kind: type, number: np.float64 | np.int64, is_numpy: np.bool_) -> object:
    return kind(number) if is_numpy else number.item()


def _refill(container: Any, contents: Any) -> None:
    """Brings a list, a dict or an instance that an earlier batch made up to date."""
    if isinstance(container, list):
        container[:] = contents
    elif isinstance(container, dict):
        container.clear()
        container.update(contents)
    else:
        set_fields(container, contents)


def _contents(value: object) -> list[object] | None:
    """What `value` holds now, if the trace owns it and can change it."""
    held = fields_of(value) if type(value) is Instance else value
    if type(held) is list:
        return held.copy()
    if type(held) is dict or type(held) is OrderedDict:
        return [item for pair in held.items() for item in pair]
    return None


def _function(code: CodeType, namespace: Any, closure: Any, defaults: Any, named: Any) -> object:
    function = FunctionType(code, namespace, argdefs=defaults, closure=closure)
    function.__kwdefaults__ = named
    return function


def _has_lazy_text(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return TEXT in code.co_names or any(map(_has_lazy_text, inner))


Saved: TypeAlias = tuple[dict[Any, Any], ...]


def _may_be_stale(value: Any) -> bool:
    """Whether an object from outside is, or may hold, an array that has a working copy."""
    if type(value) is TracedArray or is_named(value):
        return bool(stripped(value).storage.is_working_copy)
    return any(current().transforms) and issubclass(real_type(value), list | dict | deque)


class Recipe:
    """The parts that a call follows, batch by batch."""

    def __init__(self, guards: GuardBuilder) -> None:
        self._slots, self._cells = guards.slots, guards.cells
        self.makes_functions = False
        """Whether closures may be made, as a snapshot may, since nothing comes after it."""
        self.is_for_call = False
        """Whether the parts being added are the arguments of a call, which looks at them."""
        self._making: set[int] = set()
        self._parts: list[Part] = []
        """Those of the present batch."""
        self.made = 1
        """How many objects batches keep for later ones. The first place is for an exit."""
        self._output: Callable[[Node], int] = current().builder.output
        self._present: dict[int, tuple[object, int]] = {}
        """The part of the present batch for each value, by its id."""
        self._earlier: dict[int, tuple[object, int]] = {}
        """The place of each value that an earlier batch has made."""
        self.lasting: dict[int, tuple[object, int]] = {}
        """Those of `_earlier` that can still be had after the body that has made them."""
        self._containers: dict[int, tuple[object, list[object]]] = {}
        self.exposed: dict[Storage, Node] = {}
        """The memory that earlier batches have handed out, and the version that it then held."""

    def begin(self, output: Callable[[Node], int]) -> None:
        """Starts a batch, which gets values from `output`, by updating what has been handed out."""
        self._parts, self._present, self._output = [], {}, output
        for container in [value for value, _ in self._containers.values() if self._is_stale(value)]:
            self._containers[id(container)] = (container, contents := _contents(container) or [])
            new = self.append(self._collection(container, contents))
            self.append(Part("call", [self.add(container), new], _refill))

    def end(self) -> list[Part]:
        return self._parts

    def keep(self) -> list[tuple[int, int]]:
        """Keeps the objects of the present batch for later ones. Returns their parts and places."""
        kept = []
        for key, (value, part) in self._present.items():
            if self._parts[part].kind not in ("slot", "constant", "earlier"):
                kept.append((part, self.made))
                self._earlier[key], self.made = (value, self.made), self.made + 1
        return kept

    def saved(self) -> Saved:
        return {**self._earlier}, {**self._containers}, {**self.exposed}

    def restore(self, saved: Saved) -> None:
        self._earlier, self._containers, self.exposed = map(dict, saved)
        self._earlier |= self.lasting

    def make_lasting(self, value: object) -> None:
        self.lasting[id(value)] = self._earlier[id(value)]

    def has_made(self, value: object) -> bool:
        """Whether an earlier batch has made the real counterpart of `value`."""
        return id(value) in self._earlier

    def containers(self) -> list[object]:
        """The trace's own containers that have been handed out."""
        return [container for container, _ in self._containers.values()]

    def forget(self, container: object) -> None:
        """Stops keeping the real counterpart of `container` up to date."""
        self._containers.pop(id(container), None)

    @property
    def is_stale(self) -> bool:
        """Whether anything that has been handed out has changed since."""
        return any(storage.version != seen for storage, seen in self.exposed.items()) or any(
            self._is_stale(value) for value, _ in self._containers.values()
        )

    def _is_stale(self, container: object) -> bool:
        now, then = _contents(container) or [], self._containers[id(container)][1]
        return len(now) != len(then) or any(map(operator.is_not, now, then))

    def append(self, part: Part) -> int:
        self._parts.append(part)
        return len(self._parts) - 1

    def register(self, value: object, position: int) -> None:
        self._present[id(value)] = (value, position)

    def place_of(self, value: object) -> int:
        """The slot of an object from outside, or from the end the place of one that is kept."""
        if id(value) in self._slots:
            return self._slots[id(value)][1]
        return -1 - self._earlier[id(value)][1]

    def add(self, value: object) -> int:
        """The position, in the present batch, of the part that gives the real `value`."""
        if id(value) not in self._present:
            earlier = self._earlier.get(id(value))
            part = Part("earlier", [earlier[1]]) if earlier else self._part(value)
            self.register(value, self.append(part))
        return self._present[id(value)][1]

    def can_make(self, value: object, depth: int = 0) -> bool:
        """Whether `add` knows the type of `value`, and of all in it."""
        kind = type(value)
        items = value if isinstance(value, tuple) else _contents(value)
        if id(value) in self._slots or items is None:
            is_known = kind in _KNOWN or issubclass(kind, (*_NUMPY_CONSTANTS, Wrapper))
            is_known |= is_named(value)
            return is_known or id(value) in self._slots or id(value) in self._earlier
        return depth < _DEEPEST and all(self.can_make(item, depth + 1) for item in items)

    def _number(self, number: TracedNumber) -> Part:
        builder, value = current().builder, number.value
        if isinstance(value, SymInt):
            return Part("number", [self._output(builder.int_value(value))])
        if isinstance(value, int):
            return Part("number", [self._output(builder.float_value(value))])
        if not (either := number.either):
            return Part("number", [self._output(value.node)])
        if either.may_be_int:
            refuse_either(either.location)
        sources = [self.add(value), self.add(either.is_numpy)]
        return Part("call", sources, partial(either_number, either.dtype.type))

    def _array(self, array: TracedArray) -> Part:
        if derivation := array.storage.derivation(array):
            return Part("call", [self.add(derivation[0])], derivation[1])
        if array.storage.is_working_copy:
            abandon("it stores or prints a view of an array from outside that it writes to", _COPY)
        array.storage.is_returned = True
        if array.is_scalar:
            return Part("scalar", [self._output(array.node)])
        self.exposed[array.storage] = array.storage.version
        part = Part("array", [self._output(array.node)])
        is_plain_output = self._output == current().builder.output and not current().rolls
        if array.storage.argument is not None and not is_plain_output:
            # This is a view. If it is of all the argument, the plan would give that itself.
            part = Part("call", [self.append(part)], np.ndarray.view)
        if any(array is each for each in current().raveled):
            part = Part("call", [self.append(part)], np.ascontiguousarray)
        return part if array.is_writable else Part("call", [self.append(part)], read_only)

    def _collection(self, container: object, contents: list[object]) -> Part:
        return Part("list" if type(container) is list else "dict", [*map(self.add, contents)])

    def _closure(self, value: Any) -> Part | None:
        """A function that the trace has made, or one of its cells."""
        if type(value) is CellType:
            if real := next((x for x in self._cells.values() if x.copy is value), None):
                return Part("slot", [real.slot()])
            with contextlib.suppress(ValueError):
                return Part("call", [self.add(value.cell_contents)], CellType)
            return Part("call", [], CellType)
        is_ours = type(value) is FunctionType and id(value.__globals__) in self._slots
        if not is_ours or id(value) in self._making or _has_lazy_text(value.__code__):
            return None
        self._making.add(id(value))
        try:
            parts = (value.__globals__, value.__closure__, value.__defaults__, value.__kwdefaults__)
            return Part("call", [*map(self.add, parts)], partial(_function, value.__code__))
        finally:
            self._making.remove(id(value))

    def _part(self, value: Any) -> Part:
        kind = type(value)
        if id(value) in self._slots:
            if self.is_for_call and _may_be_stale(value):
                abandon("it prints or passes on an array from outside that it writes to", _COPY)
            if kind is TracedArray or is_named(value):
                stripped(value).storage.is_returned = True
            return Part("slot", [self._slots[id(value)][1]])
        if kind is TracedArray:
            return self._array(value)
        if kind is TracedNumber:
            return self._number(value)
        if kind in _IMMUTABLE or issubclass(kind, _NUMPY_CONSTANTS):
            return Part("constant", [], value)
        if (contents := _contents(value)) is not None:
            plain = self._collection(value, contents)
            self._containers[id(value)] = (value, contents)
            if kind in (list, dict):
                return plain
            make = partial(rebuild, real_type(value)) if kind is Instance else kind
            return Part("call", [self.append(plain)], make)
        if kind is tuple:
            return Part("tuple", [*map(self.add, value)])
        if is_named(value):
            names = self.append(Part("constant", [], value._names))
            return Part("call", [self.add(value._array), names], kind)
        if self.makes_functions and (part := self._closure(value)):
            return part
        if hasattr(kind, "_derivation"):
            function, arguments = kind._derivation(value)
            return Part("call", [*map(self.add, arguments)], function)
        if kind is Text:
            return Part("call", [*map(self.add, value.arguments)], value.function)
        if kind in (slice, TracedRange):
            ends = [self.add(end) for end in (value.start, value.stop, value.step)]
            return Part("call", ends, real_type(value))
        if issubclass(kind, tuple) and is_named_tuple(real := real_type(value)):
            return Part("call", [self.add(tuple(value))], partial(tuple.__new__, real))
        if current().is_segment:
            abandon(f"it makes {describe(value)}, which a plan cannot hand on to Python")
        abandon(
            f"it returns {describe(value)}", "return arrays and numbers, in tuples, lists or dicts"
        )

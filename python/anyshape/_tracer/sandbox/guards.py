"""The guard builder, through which a trace reads everything from outside.

Each read is recorded as steps that the dispatcher replays on every call. One fetches the object
again, and the next checks that it would get the same kind of proxy. Reading `self.scale` leaves

    argument 0 -> slot 0        has_type Layer
    attribute "scale" -> slot 1 float, which becomes an input of the graph
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any, NamedTuple, cast

from anyshape import _core
from anyshape._base.originals import np
from anyshape._tracer.sandbox.aliases import Wholes, as_block
from anyshape._tracer.trace import Location, abandon, build, current, here, proxy_of
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import Known, Size, TracedNumber, is_symbolic_int
from anyshape._tracer.values.ranges import traced_range
from anyshape._tracer.values.symbolic import from_sym, to_sym

READ_LIMIT = 4096
"""The most objects that one trace may read from outside."""

MISSING: Any = object()


class GuardStep(NamedTuple):
    """One step as `_core.Case` takes it."""

    action: str
    slot: int
    object: Any
    number: int


class GuardOrigin(NamedTuple):
    """Who made a step: the user's name for the object, and the line that read it."""

    label: str
    location: Location | None


class Source:
    """An object that has been fetched, and the slot in which later calls will find theirs."""

    __slots__ = ("_keys", "is_argument", "is_static", "label", "parent", "slot", "step", "value")
    step: GuardStep
    """What has fetched it from its `parent`."""

    def __init__(self, value: Any, slot: int, label: str, parent: Source | None = None) -> None:
        self.value, self.slot, self.label, self.parent = value, slot, label, parent
        self.is_static: bool = parent is not None and parent.is_static
        """Whether its numbers and sizes are fixed for the plan."""
        self.is_argument: bool = parent is not None and parent.is_argument
        self._keys: dict[object, int] | None = None

    def position_of(self, key: object) -> int:
        """Where `key` is among the entries or the attributes, which orders a model's inputs."""
        if self._keys is None:
            value, kind = self.value, type(self.value)
            if issubclass(kind, dict):
                keys: Iterable[object] = dict.keys(value)
            elif kind.__dictoffset__ and not issubclass(kind, type):
                keys = object.__getattribute__(value, "__dict__")
            else:
                keys = getattr(kind, "__slots__", ())
            self._keys = dict(zip(keys, range(READ_LIMIT), strict=False))
        return self._keys.get(key, READ_LIMIT)


Admission = Callable[["GuardBuilder", Source], Any]
"""Records the guards on an object of some kind, and gives its proxy."""


class GuardBuilder:
    """Gives proxies for what is fetched, and keeps one for each object.

    `others` is the rule for what is neither data nor in the vocabulary.
    """

    def __init__(self, others: Admission, fixes_sizes: bool = False) -> None:
        self.fixes_sizes = fixes_sizes
        """Whether every int and every size is taken as a constant."""
        self.wholes: Wholes = {}
        """The arrays that are to be traced as views of others."""
        self.inputs: list[tuple[Source, TracedArray]] = []
        """The arrays that have become inputs of the graph."""
        self.steps: list[GuardStep] = []
        self.origins: list[GuardOrigin] = []
        self.slots: dict[int, tuple[object, int]] = {}
        """For each proxy, by its id: itself, and the slot of the real object."""
        self.namespaces: dict[str, dict[str, Any]] = {}
        """The real globals of each file that has been traced."""
        self.cells: dict[int, Any] = {}
        """The sandbox's counterpart of each real cell, by its id."""
        self.tuples: dict[int, tuple[object, Source]] = {}
        """For each tuple of proxies, by its id: itself, and the real one."""
        self._others = others
        self._sources: list[Source] = []
        self._shared: dict[tuple[int, object], tuple[Source, Any]] = {}

    def _record(self, step: GuardStep, label: str) -> None:
        self.steps.append(step)
        self.origins.append(GuardOrigin(label, here()))

    def fetch(
        self,
        action: str,
        parent: Source | None,
        value: object,
        label: str,
        key: object = None,
        number: int = 0,
    ) -> Source:
        """Records that `action`, applied to `parent`, has found `value`."""
        if len(self._sources) == READ_LIMIT:
            advice = "keep long lists of numbers in arrays"
            abandon(f"it reads more than {READ_LIMIT} objects from outside", advice)
        if type(key) is str:
            key = sys.intern(key)
        if parent and parent.is_argument and action in ("entry", "attribute"):
            number = parent.position_of(key)
        self._record(GuardStep(action, parent.slot if parent else 0, key, number), label)
        self._sources.append(Source(value, len(self._sources), label, parent))
        self._sources[-1].step = self.steps[-1]
        current().costs.reads += 1
        return self._sources[-1]

    def check(self, action: str, source: Source, expected: object = None, number: int = 0) -> None:
        """Records that later calls must pass the check `action` on what they fetch for `source`."""
        if type(expected) in (tuple, set, frozenset):
            current().costs.items_compared += len(cast(Sized, expected))
        self._record(GuardStep(action, source.slot, expected, number), source.label)

    def shared(self, source: Source, make: Admission, role: object = None) -> Any:
        """The one proxy of the object, which `make` gives when it is first met in a `role`."""
        if known := self._shared.get((id(source.value), role)):
            self.check("same_as", source, known[0].label, known[0].slot)
            return known[1]
        proxy = make(self, source)
        self._shared[id(source.value), role] = (source, proxy)
        self.slots[id(proxy)] = (proxy, source.slot)
        return proxy

    def close(self) -> None:
        """Lets go of the real objects at once, although the proxies and the builder form cycles."""
        self.wholes = {}
        for source in self._sources:
            source.value = None

    def admit(self, source: Source) -> Any:
        """The proxy for `source`, which is `MISSING` if the object is."""
        value, declaration = source.value, source.is_argument and current().declaration
        if declaration and (proxy := declaration.proxy(self, source)) is not None:
            return proxy
        if rule := _RULES.get(type(value)):
            return rule(self, source)
        if value is MISSING:
            self.check("missing", source)
            return MISSING
        if isinstance(value, np.dtype):
            return _by_value(self, source)
        if type(value) in SCALAR_TYPES:
            return _by_value(self, source) if source.is_static else _scalar(self, source)
        if (proxy := proxy_of(value)) is not None:
            self.check("is", source, value)
            self.slots[id(proxy)] = (proxy, source.slot)
            return proxy
        return self._others(self, source)


def by_identity(guards: GuardBuilder, source: Source) -> Any:
    guards.check("is", source, source.value)
    return source.value


def _by_value(guards: GuardBuilder, source: Source) -> Any:
    value = source.value
    if isinstance(value, np.inexact) and (value == 0 or value != value):
        # Equality cannot tell the zeros apart, nor know a NaN again.
        return _scalar(guards, source)
    guards.check("equals", source, value)
    return value


def _int(guards: GuardBuilder, source: Source) -> Any:
    if source.is_static or guards.fixes_sizes or not -(2**63) <= source.value < 2**63:
        return _by_value(guards, source)
    guards.check("int", source)
    return _noted(source, from_sym(build().int_input(source.label, source.value)))


def _float(guards: GuardBuilder, source: Source) -> Any:
    guards.check("float", source)
    number = TracedNumber.of_float(build().float_input(source.label, source.value))
    return number._pin() if source.is_static else _noted(source, number)


def _noted(source: Source, number: Size) -> Size:
    if is_symbolic_int(number) and ("." in source.label or not source.is_argument):
        current().settings.add(to_sym(number))
    if type(number) is TracedNumber and not source.is_argument:
        current().scope.captured_numbers.add(str(number.value))
    return number


def _scalar(guards: GuardBuilder, source: Source) -> TracedArray:
    guards.check("scalar", source, type(source.value))
    node = build().array_input(source.label, np.asarray(source.value), True)
    dtype, number = source.value.dtype, source.value.item()
    known = Known(
        lambda: guards.admit(guards.fetch("converted", source, number, source.label, type(number)))
    )
    return TracedArray(node, dtype, is_scalar=True, known=None if dtype.kind == "c" else known)


def _array(guards: GuardBuilder, source: Source) -> Any:
    def make(guards: GuardBuilder, source: Source) -> TracedArray:
        array = source.value
        if id(array) in guards.wholes:
            return as_block(guards, source, guards.wholes[id(array)][1])
        guards.check("array", source, array.dtype, array.ndim)
        node = build().array_input(source.label, array, source.is_static or guards.fixes_sizes)
        proxy = TracedArray(node, array.dtype, storage=Storage(node, argument=node))
        guards.inputs.append((source, proxy))
        return proxy

    return (
        guards.shared(source, make)
        if _core.is_readable(source.value)
        else guards._others(guards, source)
    )


def items(guards: GuardBuilder, source: Source, names: Sequence[str] = ()) -> list[Any]:
    """The proxies of all that a tuple or a list holds, labelled with `names` if it has any."""
    guards.check("has_type", source, type(source.value))
    guards.check("length", source, number=len(source.value))
    labels = getattr(source.value, "_fields", names)
    return [
        guards.admit(
            guards.fetch(
                "item",
                source,
                item,
                f"{source.label}.{labels[i]}" if labels else f"{source.label}[{i}]",
                number=i,
            )
        )
        for i, item in enumerate(source.value)
    ]


def attribute(guards: GuardBuilder, source: Source, name: str, value: object = MISSING) -> Any:
    """The proxy of an attribute that can be fetched with no effect, and is `value` if given."""
    value = getattr(source.value, name, MISSING) if value is MISSING else value
    return guards.admit(guards.fetch("attribute", source, value, f"{source.label}.{name}", name))


def held(guards: GuardBuilder, source: Source, look: Callable[[Any], object]) -> Any:
    """`look` of an object from outside. Later calls are held to the answer."""
    found = guards.fetch("converted", source, look(source.value), source.label, look)
    guards.check("equals", found, found.value)
    return found.value


def _tuple(guards: GuardBuilder, source: Source) -> object:
    is_fixed = source.is_static or guards.fixes_sizes
    if not is_fixed and (packed := current().vocabulary.packed_tuple(source)) is not None:
        guards.slots[id(packed)] = (packed, source.slot)
        return packed
    proxy = tuple(items(guards, source))
    guards.tuples[id(proxy)] = (proxy, source)
    return proxy


def _range(guards: GuardBuilder, source: Source) -> Any:
    # Ranges with other ends are equal if they hold the same numbers.
    guards.check("has_type", source, range)
    for end in ("start", "stop", "step"):
        _by_value(
            guards, guards.fetch("attribute", source, getattr(source.value, end), source.label, end)
        )
    return traced_range(source.value.start, source.value.stop, source.value.step)


def _slice(guards: GuardBuilder, source: Source) -> slice:
    guards.check("has_type", source, slice)
    return slice(*(attribute(guards, source, part) for part in ("start", "stop", "step")))


_RULES: dict[type, Admission] = {
    **dict.fromkeys((type(None), bool, type(Ellipsis), type(NotImplemented)), by_identity),
    **dict.fromkeys((str, bytes), _by_value),
    range: _range,
    int: _int,
    float: _float,
    np.ndarray: _array,
    tuple: _tuple,
    slice: _slice,
}
SCALAR_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")

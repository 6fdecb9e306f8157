"""The gate, through which a trace reads everything from outside.

Each read is recorded as steps that the dispatcher replays on every call: one that fetches the
object again, and checks that it would be given the same kind of stand-in.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence, Sized
from typing import Any, NamedTuple, cast

from anyshape import _core
from anyshape._originals import np
from anyshape._trace.array import Storage, TracedArray
from anyshape._trace.computed import Known
from anyshape._trace.context import Location, abandon, build, current, here
from anyshape._trace.numbers import TracedFloat, wrapped
from anyshape._trace.ranges import traced_range
from anyshape._trace.vocabulary import traced

READ_LIMIT = 4096
"""The most objects that one trace may read from outside."""

MISSING: Any = object()


class GuardStep(NamedTuple):
    """One step as `_core.Case` takes it."""

    action: str
    slot: int
    object: Any
    number: int


class Reader(NamedTuple):
    """Who made a step: the user's name for the object, and the line that read it."""

    label: str
    location: Location | None


class Read:
    """An object that has been fetched, and where later calls will find its counterpart."""

    __slots__ = ("is_argument", "is_static", "label", "slot", "value")

    def __init__(self, value: Any, slot: int, label: str, parent: Read | None = None) -> None:
        self.value, self.slot, self.label = value, slot, label
        self.is_static: bool = parent is not None and parent.is_static
        """Whether its numbers and sizes are fixed for the plan."""
        self.is_argument: bool = parent is not None and parent.is_argument


Rule = Callable[["Gate", Read], Any]


class Gate:
    """Gives stand-ins for what is fetched, and keeps one for each object.

    `others` is the rule for what is neither data nor in the vocabulary.
    """

    def __init__(self, others: Rule, fixes_sizes: bool = False) -> None:
        self.fixes_sizes = fixes_sizes
        """Whether every int and every size is taken as a constant."""
        self.steps: list[GuardStep] = []
        self.readers: list[Reader] = []
        self.slots: dict[int, tuple[object, int]] = {}
        """For each stand-in, by its id: itself, and the slot of the real object."""
        self.namespaces: dict[str, dict[str, Any]] = {}
        """The real globals of each file that has been traced."""
        self._others = others
        self._reads: list[Read] = []
        self._shared: dict[int, tuple[Read, Any]] = {}

    def _record(self, step: GuardStep, label: str) -> None:
        self.steps.append(step)
        self.readers.append(Reader(label, here()))

    def fetch(
        self,
        action: str,
        parent: Read | None,
        value: object,
        label: str,
        key: object = None,
        number: int = 0,
    ) -> Read:
        """Records that `action`, applied to `parent`, has found `value`."""
        if len(self._reads) == READ_LIMIT:
            advice = "keep long lists of numbers in arrays"
            abandon(f"it reads more than {READ_LIMIT} objects from outside", advice)
        if type(key) is str:
            key = sys.intern(key)
        self._record(GuardStep(action, parent.slot if parent else 0, key, number), label)
        self._reads.append(Read(value, len(self._reads), label, parent))
        current().ledger.reads += 1
        return self._reads[-1]

    def check(self, action: str, read: Read, expected: object = None, number: int = 0) -> None:
        """Records that later calls must pass the check `action` on what they fetch for `read`."""
        if type(expected) in (tuple, set, frozenset):
            current().ledger.items_compared += len(cast(Sized, expected))
        self._record(GuardStep(action, read.slot, expected, number), read.label)

    def shared(self, read: Read, make: Rule) -> Any:
        """The one stand-in of the object, which `make` gives when it is first met."""
        if known := self._shared.get(id(read.value)):
            self.check("same_as", read, known[0].label, known[0].slot)
            return known[1]
        stand_in = make(self, read)
        self._shared[id(read.value)] = (read, stand_in)
        self.slots[id(stand_in)] = (stand_in, read.slot)
        return stand_in

    def close(self) -> None:
        """Lets go of the real objects at once, although stand-ins and the gate form cycles."""
        for read in self._reads:
            read.value = None

    def admit(self, read: Read) -> Any:
        """The stand-in for `read`, which is `MISSING` if the object is."""
        value = read.value
        if rule := _RULES.get(type(value)):
            return rule(self, read)
        if value is MISSING:
            self.check("missing", read)
            return MISSING
        if isinstance(value, np.dtype):
            return _by_value(self, read)
        if type(value) in _SCALAR_TYPES:
            return _by_value(self, read) if read.is_static else _scalar(self, read)
        if (stand_in := traced(value)) is not None:
            self.check("is", read, value)
            self.slots[id(stand_in)] = (stand_in, read.slot)
            return stand_in
        return self._others(self, read)


def _by_identity(gate: Gate, read: Read) -> Any:
    gate.check("is", read, read.value)
    return read.value


def _by_value(gate: Gate, read: Read) -> Any:
    value = read.value
    if isinstance(value, np.inexact) and (value == 0 or value != value):
        # Equality cannot tell the zeros apart, nor know a NaN again.
        return _scalar(gate, read)
    gate.check("equals", read, value)
    return value


def _int(gate: Gate, read: Read) -> Any:
    if read.is_static or gate.fixes_sizes or not -(2**63) <= read.value < 2**63:
        return _by_value(gate, read)
    gate.check("int", read)
    return wrapped(build().int_input(read.label, read.value))


def _float(gate: Gate, read: Read) -> Any:
    gate.check("float", read)
    number = TracedFloat(build().float_input(read.label, read.value))
    return number._pin() if read.is_static else number


def _scalar(gate: Gate, read: Read) -> TracedArray:
    gate.check("scalar", read, type(read.value))
    node = build().array_input(read.label, np.asarray(read.value), True)
    dtype, number = read.value.dtype, read.value.item()
    known = Known(
        lambda: gate.admit(gate.fetch("converted", read, number, read.label, type(number)))
    )
    return TracedArray(node, dtype, is_scalar=True, known=None if dtype.kind == "c" else known)


def _array(gate: Gate, read: Read) -> Any:
    def make(gate: Gate, read: Read) -> TracedArray:
        array = read.value
        gate.check("array", read, array.dtype, array.ndim)
        node = build().array_input(read.label, array, read.is_static or gate.fixes_sizes)
        return TracedArray(node, array.dtype, storage=Storage(node, argument=node))

    return gate.shared(read, make) if _core.is_readable(read.value) else gate._others(gate, read)


def items(gate: Gate, read: Read, names: Sequence[str] = ()) -> list[Any]:
    """The stand-ins of all that a tuple or a list holds, labelled with `names` if it has any."""
    gate.check("has_type", read, type(read.value))
    gate.check("length", read, number=len(read.value))
    labels = getattr(read.value, "_fields", names)
    return [
        gate.admit(
            gate.fetch(
                "item",
                read,
                item,
                f"{read.label}.{labels[i]}" if labels else f"{read.label}[{i}]",
                number=i,
            )
        )
        for i, item in enumerate(read.value)
    ]


def attribute(gate: Gate, read: Read, name: str, value: object = MISSING) -> Any:
    """The stand-in of an attribute that can be fetched with no effect, and is `value` if given."""
    value = getattr(read.value, name, MISSING) if value is MISSING else value
    return gate.admit(gate.fetch("attribute", read, value, f"{read.label}.{name}", name))


def _range(gate: Gate, read: Read) -> Any:
    # Ranges with other ends are equal if they hold the same numbers.
    gate.check("has_type", read, range)
    for end in ("start", "stop", "step"):
        _by_value(gate, gate.fetch("attribute", read, getattr(read.value, end), read.label, end))
    return traced_range(read.value.start, read.value.stop, read.value.step)


def _slice(gate: Gate, read: Read) -> slice:
    gate.check("has_type", read, slice)
    return slice(*(attribute(gate, read, part) for part in ("start", "stop", "step")))


_RULES: dict[type, Rule] = {
    **dict.fromkeys((type(None), bool, type(Ellipsis), type(NotImplemented)), _by_identity),
    **dict.fromkeys((str, bytes), _by_value),
    range: _range,
    int: _int,
    float: _float,
    np.ndarray: _array,
    tuple: lambda gate, read: tuple(items(gate, read)),
    slice: _slice,
}
_SCALAR_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")

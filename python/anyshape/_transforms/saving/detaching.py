"""Cutting a recording loose from the function that was traced.

Its guards start either at the arguments or at the function. Those on the arguments become the reads
of a signature. The others are run once, now: the code and the modules that they find are frozen
into the graph, and the arrays and numbers become stored values.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from anyshape import _core
from anyshape._base.errors import TraceError
from anyshape._base.originals import np
from anyshape._ops.python.buffers import to_buffer
from anyshape._tracer.effects.recipe import Part
from anyshape._tracer.recording import Recording
from anyshape._tracer.sandbox.guards import MISSING, GuardOrigin, GuardStep
from anyshape._tracer.sandbox.identity import is_plain_enum
from anyshape._tracer.sandbox.objects import member_of
from anyshape._tracer.sandbox.sequences import array_of_numbers
from anyshape._tracer.trace import Location
from anyshape._transforms.saving import values
from anyshape._transforms.saving.signature import (
    MAKERS,
    OUTPUTS,
    Detached,
    Read,
    Signature,
    class_text,
)
from anyshape._transforms.specialization import failed_check_text, located

_INPUTS = ("array", "scalar", "int", "float")
_CHECKS = {*_INPUTS, "signature", "is", "equals", "has_type", "length", "keys", "code", "same_as"}
_CHECKS |= {"distinct", "missing", "foreign"}
_KINDS_OF_CHECK = ("has_type", "code", "is", "same_as")
"""The checks that tell what sort of object a slot holds."""
_FROM_END = ("keyword", "length_of", "item_from_end")
"""What these fetch comes after the positional arguments, or after the other items."""
_GETS = {"length_of": "length", "type_of": "type"} | {
    action: action for action in ("argument", "keyword", "item", "entry", "attribute")
}
_CONVERSIONS: dict[object, str] = {
    **dict.fromkeys((bool, int, float), "number"),
    array_of_numbers: "array",
    to_buffer: "buffer",
    tuple: "keys",
}
_KINDS = {maker: kind for kind, maker in MAKERS.items()}
_GIVEN = object()
"""Stands for an object of the arguments, in the steps that run without them."""

_BIND = "bind it with `functools.partial` before tracing, which makes it a part of the graph"
_HISTORY = "under `trace`, append arrays that are not written again, and return `np.array` of it"
_STORES = ("anyshape.commit", "anyshape.append_number")
_EFFECTS = {
    "anyshape.share": ("it builds a list that only Python can hold", _HISTORY),
    "anyshape.raise": ("it raises an error whose message is computed", "use a fixed message"),
}


def refuse(reason: str, location: Location | None = None, advice: str = "") -> NoReturn:
    raise TraceError(located(f"this graph cannot leave its process: {reason}", location, advice))


def _unwrapped(function: Any) -> tuple[Any, tuple[Any, ...]]:
    return (function.func, function.args) if type(function) is partial else (function, ())


class _Detacher:
    """Sorts the steps of one recording."""

    def __init__(self, recording: Recording) -> None:
        self.reads: list[Read] = []
        self._of_slot: dict[int, int] = {}
        """The read of each slot that comes from an argument."""
        self._labels: list[str] = []
        """One for each slot."""
        self._classes: dict[int, type] = {}
        """The class that each read is checked to have."""
        self._frozen: list[tuple[GuardStep, GuardOrigin]] = []
        """The steps to run now. Each slot keeps its place."""
        self._fetches: list[int] = []
        """The position among those of the step that fills each slot."""
        self._captured: dict[int, int] = {}
        """The slot of each input that does not come from an argument."""
        self._objects: list[Any] = []
        self._places: list[tuple[int, ...]] = []
        """Where each read is among the arguments, and then within each container."""
        self._inputs = 0
        self._first_checks = {
            step.slot: step for step in reversed(recording.steps) if step.action in _KINDS_OF_CHECK
        }
        for step, origin in zip(recording.steps, recording.origins, strict=True):
            (self._check if step.action in _CHECKS else self._fetch)(step, origin)

    def _add(self, read: Read, place: int = 0) -> int:
        # An argument may be fetched again, but is still one argument.
        for position, known in enumerate(self.reads if read.get in ("argument", "keyword") else ()):
            if known.get == read.get and known.key == read.key:
                return position
        self._places.append((*(() if read.of is None else self._places[read.of]), place))
        self.reads.append(read)
        return len(self.reads) - 1

    def parameters(self) -> list[int]:
        order = sorted(range(len(self.reads)), key=self._places.__getitem__)
        given = (self.reads[k] for k in order if self.reads[k].get not in ("stored", "number"))
        return [read.checks["input"] for read in given if "input" in read.checks]

    def _member(self, parent: int | None, step: GuardStep) -> object:
        """The class of an argument or one of its methods, if that is what `step` fetches."""
        if parent is None or parent not in self._classes:
            return MISSING
        kind = self._classes[parent]
        if step.action == "type_of":
            return kind
        member: Any = member_of(kind, step.object) if step.action == "attribute" else None
        check = self._first_checks.get(len(self._labels))
        is_bound = callable(member) and check is not None and check.object is types.MethodType
        if not (is_bound or type(member) in (staticmethod, classmethod)):
            return MISSING
        if kind.__dictoffset__:
            # An instance could hide the method behind an attribute of its own.
            label = self.reads[parent].label
            own = self._add(Read(label, "attribute", parent, "__dict__"))
            self._add(Read(f"{label}.{step.object}", "entry", own, step.object, {"missing": True}))
        return member.__get__(_GIVEN, kind) if hasattr(type(member), "__get__") else MISSING

    def _fetch(self, step: GuardStep, origin: GuardOrigin) -> None:
        is_root = step.action in ("argument", "keyword", "function", "constant")
        parent = None if is_root else self._of_slot.get(step.slot)
        is_compared = step.action == "compared" and step.number in self._of_slot
        if (member := self._member(parent, step)) is not MISSING:
            step = GuardStep("constant", 0, member, 0)
        elif parent is not None or is_compared or step.action in ("argument", "keyword"):
            place = sys.maxsize - step.number if step.action in _FROM_END else step.number
            self._of_slot[len(self._labels)] = self._add(self._read(step, parent, origin), place)
            step = GuardStep("constant", 0, _GIVEN, 0)
        self._fetches.append(len(self._frozen))
        self._frozen.append((step, origin))
        self._labels.append(origin.label)

    def _read(self, step: GuardStep, parent: int | None, origin: GuardOrigin) -> Read:
        label, action = origin.label, step.action
        if action == "item_from_end":
            return Read(label, "item", parent, -step.number)
        if action in _GETS and values.is_data(step.object):
            key = step.number if action in ("argument", "item") else step.object
            return Read(label, _GETS[action], parent, key)
        convert, options = _unwrapped(step.object)
        if action == "converted" and convert is vars:
            return Read(label, "attribute", parent, "__dict__")
        if action == "converted" and convert in _CONVERSIONS:
            return Read(label, _CONVERSIONS[convert], parent, options or None)
        if action == "compared":
            refuse(f"`{label}` shares memory with another array", origin.location, "pass a copy")
        advice = "pass arrays and numbers, in tuples, lists, dicts or plain objects"
        refuse(f"it reads `{label}` in a way that only Python can", origin.location, advice)

    def _check(self, step: GuardStep, origin: GuardOrigin) -> None:
        action, position = step.action, self._of_slot.get(step.slot)
        self._inputs += action in _INPUTS
        is_itself = action == "same_as" and self._of_slot.get(step.number, -1) == position
        if action == "signature" or is_itself:
            return
        if position is None or (action == "same_as" and step.number not in self._of_slot):
            self._frozen.append((step, origin))
            self._captured |= {self._inputs - 1: step.slot} if action in _INPUTS else {}
        else:
            self.reads[position].checks |= self._checks(step, position, origin)

    def _checks(self, step: GuardStep, position: int, origin: GuardOrigin) -> dict[str, Any]:
        action, expected = step.action, step.object
        if action in _INPUTS:
            return {"input": self._inputs - 1} | ({"is_scalar": True} if action == "scalar" else {})
        if action in ("length", "same_as"):
            return {action: step.number if action == "length" else self._of_slot[step.number]}
        if action == "missing":
            return {action: True}
        if action == "has_type":
            self._classes[position] = expected
            if values.has_name(expected):
                return {action: expected}
            return {"class": class_text(expected)}
        if action == "is" and is_plain_enum(expected):
            name = {"equals": expected._name_}
            self._add(Read(f"{origin.label}.name", "attribute", position, "_name_", name))
            # From here on it is the known member, which the function may also name as a global.
            self._frozen[self._fetches[step.slot]] = GuardStep("constant", 0, expected, 0), origin
            del self._of_slot[step.slot]
            return {"class": class_text(type(expected))}
        if action in ("is", "equals", "keys") and values.is_data(expected):
            return {"keys" if action == "keys" else "equals": expected}
        refuse(f"the argument `{origin.label}` is code, or another live object", None, _BIND)

    def freeze(self, function: Callable[..., object]) -> None:
        """Runs the steps that start at the function, and stores the inputs that they find."""
        self._objects, failed = _core.replayed([step for step, _ in self._frozen], function)
        if failed is not None:
            step, (label, location) = self._frozen[failed]
            if step.action == "same_as" and {step.slot, step.number} & self._of_slot.keys():
                reason = f"`{label}` and `{step.object}` were one object in the trace"
                refuse(reason, location, "trace it on a copy of the argument")
            text = failed_check_text(step, label, self._objects[step.slot])
            refuse(f"the function has changed since its trace: {text}", location, "trace it again")
        for position, slot in self._captured.items():
            checks: dict[str, Any] = {"input": position}
            checks |= {"is_scalar": True} if isinstance(self._objects[slot], np.generic) else {}
            stored = Read(self._labels[slot], "stored", None, self._objects[slot], checks)
            self._of_slot[slot] = self._add(stored)

    def result(self, parts: list[Part]) -> list[Part]:
        made, places = list[Part](), list[int]()
        for part in parts:
            is_leaf = part.kind in (*OUTPUTS, "slot")
            sources = part.sources if is_leaf else [places[source] for source in part.sources]
            made.append(self._part(part._replace(sources=sources), made))
            places.append(len(made) - 1)
        return made

    def _part(self, part: Part, made: list[Part]) -> Part:
        """The same object by data alone. What else that takes is appended to `made`."""
        kind, sources, value = part
        if kind == "slot":
            if sources[0] in self._of_slot:
                return Part("read", [self._of_slot[sources[0]]])
            label, value = self._labels[sources[0]], self._objects[sources[0]]
            if not values.is_data(value):
                refuse(f"it returns `{label}`, which is a live object", None, "return its arrays")
            return Part("constant", [], value)
        if kind != "call":
            return part
        maker, options = _unwrapped(value)
        if maker not in _KINDS:
            advice = "return arrays and numbers, in tuples, lists or dicts"
            refuse(
                "it returns an object that only Python code can make, such as text", None, advice
            )
        made += map(self._option, options)
        return Part(_KINDS[maker], [*range(len(made) - len(options), len(made)), *sources])

    def _option(self, value: Any) -> Part:
        """A maker's constant. A user's class is that of an argument, or else one like it."""
        if type(value) is list or values.has_name(value) or not isinstance(value, type):
            return Part("constant", [], tuple(value) if type(value) is list else value)
        for position, kind in self._classes.items():
            if kind is value:
                label = f"type({self.reads[position].label})"
                return Part("read", [self._add(Read(label, "type", position))])
        return Part("constant", [], value if issubclass(value, tuple) else types.SimpleNamespace)


def _refuse_effects(recording: Recording) -> None:
    for name, _, is_effect, _, place in _core.host_calls(recording.ir):
        if is_effect and name not in _STORES:
            usual = f"it calls `{name}`, which has an effect", "do that outside the function"
            reason, advice = _EFFECTS.get(name, usual)
            refuse(reason, Location(*place), advice)
    if recording.first_store:
        label, location = recording.first_store
        refuse(f"it changes `{label}`", location, "return the new value, and store that outside")
    if recording.speculation:
        refuse("it was traced for the path that one call took through its data")


def detach(function: Callable[..., object], recording: Recording) -> Detached:
    """It is a `TraceError` if the graph needs a live object."""
    assert recording.parts is not None
    _refuse_effects(recording)
    detacher = _Detacher(recording)
    detacher.freeze(function)
    name = getattr(_unwrapped(function)[0], "__name__", "graph")
    signature = Signature(
        name, detacher.reads, detacher.parameters(), detacher.result(recording.parts)
    )
    written, laid_out = _core.input_uses(recording.ir)
    for position, read in signature.inputs().items():
        label, array = read.label, read.key
        if read.get != "stored":
            continue
        if position in written:
            refuse(f"it writes to `{label}`, which is no argument", None, "pass it as one")
        if position in laid_out and not array.transpose(values.order_of(array)).flags.c_contiguous:
            refuse(f"it depends on the gaps in the memory of `{label}`", None, "trace it on a copy")
    return Detached(recording.ir, signature)

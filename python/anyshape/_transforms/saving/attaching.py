"""Making a recording of a graph and a signature that have come from a file or from text."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape import _core
from anyshape._base.budget import Bill
from anyshape._base.originals import np
from anyshape._ops.python.buffers import to_buffer
from anyshape._tracer.effects.recipe import Part
from anyshape._tracer.effects.sites import Site, call_site
from anyshape._tracer.recording import Recording
from anyshape._tracer.sandbox.guards import GuardOrigin, GuardStep
from anyshape._tracer.sandbox.identity import is_plain_enum
from anyshape._tracer.sandbox.instances import is_plain_class
from anyshape._tracer.sandbox.sequences import array_of_numbers
from anyshape._tracer.sandbox.tuples import is_named_tuple
from anyshape._transforms.saving import values
from anyshape._transforms.saving.functions import lookup
from anyshape._transforms.saving.signature import MAKERS, Detached, Read, Signature, class_text
from anyshape._transforms.specialization import without_source


def _as_array(value: Any) -> object:
    if type(value) in (list, tuple):
        return array_of_numbers(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _item(scalar: object) -> object:
    return scalar.item() if isinstance(scalar, np.generic) else scalar


def _class_of(instance: object) -> str:
    return class_text(type(instance))


def _plain_class_of(instance: object) -> str:
    """The same for an object whose attributes are read. Those of a module would lead anywhere."""
    is_plain = (
        is_plain_class(type(instance)) or is_plain_enum(instance) or is_named_tuple(type(instance))
    )
    return _class_of(instance) if is_plain else f"{_class_of(instance)}, which is no plain class"


_FETCHES: dict[str, Callable[[Any], tuple[str, object, int]]] = {
    "argument": lambda position: ("argument", None, position),
    "keyword": lambda name: ("keyword", name, 0),
    "stored": lambda value: ("constant", value, 0),
    "item": lambda index: ("item" if index >= 0 else "item_from_end", None, abs(index)),
    "entry": lambda key: ("entry", key, 0),
    "attribute": lambda name: ("attribute", name, 0),
    "length": lambda _: ("length_of", None, 0),
    "type": lambda _: ("type_of", None, 0),
    "number": lambda _: ("converted", _item, 0),
    "array": lambda _: ("converted", _as_array, 0),
    "buffer": lambda options: ("converted", partial(to_buffer, *options), 0),
    "keys": lambda _: ("converted", tuple, 0),
}
"""For each way to find an object: the action, the object and the number of its step."""


class _Steps:
    """The guards of a signature."""

    def __init__(self, reads: list[Read]) -> None:
        self.steps: list[GuardStep] = []
        self.origins: list[GuardOrigin] = []
        self.slots: list[int] = []
        """One for each read."""
        self._reads, self._fetched = reads, 0
        self._owners = {read.of for read in reads if read.get in ("attribute", "type")}
        keywords = tuple(read.key for read in reads if read.get == "keyword")
        count = sum(read.get == "argument" for read in reads)
        self.add("the call", "signature", 0, keywords, count)
        for read in reads:
            action, key, number = _FETCHES[read.get](read.key)
            parent = 0 if read.of is None else self.slots[read.of]
            self.slots.append(self._fetch(read.label, action, parent, key, number))
            for check, expected in read.checks.items():
                self._check(read.label, check, expected)

    def add(self, label: str, action: str, slot: int, key: object = None, number: int = 0) -> None:
        self.steps.append(GuardStep(action, slot, key, number))
        self.origins.append(GuardOrigin(label, None))

    def _fetch(self, label: str, action: str, slot: int, key: object, number: int = 0) -> int:
        self.add(label, action, slot, key, number)
        self._fetched += 1
        return self._fetched - 1

    def _check(self, label: str, check: str, expected: Any) -> None:
        slot = self.slots[-1]
        if check == "class":
            label = f"type({label})"
            name_of = _plain_class_of if len(self.slots) - 1 in self._owners else _class_of
            self.add(label, "equals", self._fetch(label, "converted", slot, name_of), expected)
        elif check == "same_as":
            self.add(label, check, slot, self._reads[expected].label, self.slots[expected])
        elif check == "length":
            self.add(label, check, slot, None, expected)
        elif check == "equals" and values.has_name(expected):
            self.add(label, "is", slot, expected)
        elif check not in ("input", "is_scalar"):
            self.add(label, check, slot, expected)


def _input_checks(ir: _core.Ir) -> list[tuple[str, np.dtype[Any], int]]:
    """For each input: whether it is an array, an int or a float, and an array's dtype and rank."""
    kinds = zip(ir.input_kinds(), ir.input_forms(), strict=True)
    return [(kind, dtype, len(dims)) for kind, (dtype, dims) in kinds]


def _part(part: Part, slots: list[int]) -> Part:
    if part.kind == "read":
        return Part("slot", [slots[part.sources[0]]])
    return Part("call", part.sources, MAKERS[part.kind]) if part.kind in MAKERS else part


def attach(detached: Detached) -> Recording:
    """It is a `ValueError` if the graph calls a function that no record lists."""
    ir, signature = detached
    guards, inputs = _Steps(signature.reads), signature.inputs()
    slots = {id(read): slot for read, slot in zip(signature.reads, guards.slots, strict=True)}
    # The checks give the graph its inputs, and so must be in their order.
    for position, (action, dtype, rank) in enumerate(_input_checks(ir)):
        read = inputs[position]
        if action == "array" and read.checks.get("is_scalar"):
            guards.add(read.label, "scalar", slots[id(read)], dtype.type)
        else:
            guards.add(read.label, action, slots[id(read)], dtype, rank)
    namespace: dict[str, object] = {"__name__": signature.name}

    @functools.cache
    def site(place: tuple[str, int, str], error_state: tuple[int, int]) -> Site:
        return call_site(without_source(place), error_state, namespace)

    linked = ir.linked(lookup, site)
    parts = [_part(part, guards.slots) for part in signature.result]
    writes = bool(_core.input_uses(ir)[0])
    return Recording(
        linked,
        guards.steps,
        guards.origins,
        parts,
        None,
        {},
        [],
        None,
        Bill(0, 0, 0, 0),
        writes,
        made=1,
        has_source=False,
    )


def parsed(text: str) -> Detached:
    ir = _core.Ir.parse(text.removeprefix("\ufeff"))
    for name, _, is_effect, live, _ in _core.host_calls(ir):
        if is_effect or live:
            raise ValueError(f"text cannot hold the live objects that `{name}` needs")
    return Detached(ir, _flat_signature(ir))


def _flat_signature(ir: _core.Ir) -> Signature:
    """That of a graph which is given its inputs in order, and returns its outputs as they are."""
    labels = ir.input_names()
    reads = [Read(label, "argument", None, position) for position, label in enumerate(labels)]
    for position, (action, _, rank) in enumerate(_input_checks(ir)):
        if action == "array" and not rank:
            reads.append(Read(labels[position], "array", position, None, {"input": position}))
        else:
            reads[position].checks["input"] = position
    ranks = [kind.dim() for kind in ir.output_types()]
    result = [Part("array" if rank else "scalar", [k]) for k, rank in enumerate(ranks)]
    if len(result) != 1:
        result.append(Part("tuple", [*range(len(ranks))]) if ranks else Part("constant", []))
    return Signature("graph", reads, [*range(len(labels))], result)

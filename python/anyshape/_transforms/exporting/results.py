"""A call of a detached graph: what it takes besides its arguments, and the leaves of its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from anyshape._base.originals import np
from anyshape._tracer.trace import Location
from anyshape._transforms.exporting.control import branch
from anyshape._transforms.exporting.entry import translate
from anyshape._transforms.exporting.net import Array, DType, Tensor, check, net, refuse
from anyshape._transforms.exporting.sizes import Sym
from anyshape._transforms.exporting.tensors import (
    Value,
    all_of,
    as_real,
    as_value,
    cast,
    literal,
    narrow,
    parts_of,
)
from anyshape._transforms.exporting.walk import HostCall
from anyshape._transforms.saving.signature import Detached, Leaf


def _initializer(name: str, array: Array) -> Tensor:
    made = Tensor(net().unique(name), array.dtype, array.ndim)
    net().initializers[made.name] = array
    return made


def _all_inputs(detached: Detached, parameters: Mapping[int, Value]) -> list[Value]:
    """A captured array keeps its name, so that a tool can find the weights of a model."""
    names, forms, inputs = detached.ir.input_names(), detached.ir.input_forms(), {**parameters}
    for at, value in detached.captured.items():
        array = np.asarray(value, forms[at][0])
        is_named = array.ndim and array.dtype.kind != "c"
        inputs[at] = _initializer(names[at], array) if is_named else literal(array)
    for at, scalar in detached.copies.items():
        inputs[at] = _exactly(as_real(inputs[scalar]), forms[at][0])
    for at, value in detached.fixed.items():
        given = as_real(inputs[at])
        check(cast(given, as_real(value).dtype).equals(as_real(value)), f"{names[at]} == {value}")
    return [inputs[at] for at in range(len(names))]


def _exactly(x: Tensor, dtype: DType) -> Tensor:
    wide = cast(x, dtype)
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8 and x.dtype != dtype:
        is_same = cast(wide, x.dtype).equals(x) & (wide < 0).equals(x < 0)
        check(all_of(is_same), f"{dtype} holds an integer exactly")
    return wide


class Output(NamedTuple):
    value: Value
    dims: Sequence[Sym | None]
    location: Location | None = None


class _Results:
    """Has a method for each kind of leaf that tensors can stand for."""

    def __init__(self, detached: Detached, inputs: Sequence[Value], outputs: Sequence[Output]):
        self._forms, self._inputs, self._outputs = detached.ir.input_forms(), inputs, outputs

    def of(self, leaves: Sequence[Leaf]) -> list[Output]:
        found = []
        for kind, source in leaves:
            rule: Callable[[Any], list[Output]] | None = getattr(self, f"_{kind}", None)
            if rule is None:
                refuse("it returns an object that is no array and no number")
            found += rule(source)
        return found

    def _output(self, position: int) -> list[Output]:
        return [self._outputs[position]]

    def _input(self, position: int) -> list[Output]:
        return [Output(self._inputs[position], self._forms[position][1])]

    def _constant(self, value: Any) -> list[Output]:
        if value is None or type(value) in (tuple, list):
            return [output for item in value or () for output in self._constant(item)]
        if np.asarray(value).dtype.kind not in "biufc":
            refuse(f"it returns a `{type(value).__name__}` that no tensor can hold")
        return [Output(as_value(value), np.shape(value))]

    def _part(self, half: int, sources: list[list[Leaf]]) -> list[Output]:
        ((value, dims, _),) = self.of(sources[0])
        return [Output(parts_of(value)[half], dims)]

    def _real(self, sources: list[list[Leaf]]) -> list[Output]:
        return self._part(0, sources)

    def _imag(self, sources: list[list[Leaf]]) -> list[Output]:
        return self._part(1, sources)

    def _rows(self, sources: list[list[Leaf]]) -> list[Output]:
        """A list whose length only a run can tell is one tensor."""
        length, buffer, *others = self.of([leaf for source in sources for leaf in source])
        if others:
            refuse("it returns a list of numbers of several types")
        rows = narrow(as_real(buffer.value), 0, 0, as_real(length.value))
        return [Output(rows, [None, *buffer.dims[1:]])]

    def _numbers(self, sources: list[list[Leaf]]) -> list[Output]:
        return self._rows(sources[1:])

    def _choice(self, sources: list[list[Leaf]]) -> list[Output]:
        """A value that has one of several types is given the dtype that holds them all."""
        ((_, tags),), (tag,) = sources[0], self.of(sources[1])
        options = [*map(self.of, sources[2:])]
        if len({tuple(x.value.rank for x in option) for option in options}) > 1:
            refuse("the rank of its result, or how many it has, depends on the data")
        return [_chosen(as_real(tag.value), tags, column) for column in zip(*options, strict=True)]


def _chosen(tag: Tensor, tags: Sequence[int], options: Sequence[Output]) -> Output:
    dtype = np.result_type(*(option.value.dtype for option in options))

    def among(at: int) -> list[Tensor]:
        def this() -> list[Tensor]:
            return [_exactly(as_real(options[at].value), dtype)]

        is_last = at + 1 == len(options)
        return this() if is_last else branch(tag.equals(tags[at]), this, partial(among, at + 1))

    axes = zip(*(option.dims for option in options), strict=True)
    return Output(among(0)[0], [dims[0] if len(set(dims)) == 1 else None for dims in axes])


def results_of(detached: Detached, parameters: Mapping[int, Value], call: HostCall) -> list[Output]:
    """The leaves of the result but `None`, given the inputs that come from arguments."""
    inputs = _all_inputs(detached, parameters)
    body, values = translate(detached.ir, inputs, call)
    outputs = [
        Output(x, node.dims, node.location) for x, node in zip(values, body.outputs, strict=True)
    ]
    net().move_to(outputs[-1].location if outputs else None)
    return _Results(detached, inputs, outputs).of(detached.leaves)

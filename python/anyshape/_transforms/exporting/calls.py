"""Host calls: by a rule, by a decomposition, or as the elementwise functions that they are."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from anyshape._base.contracts.annotations import FAMILIES
from anyshape._base.errors import ShapeError, TraceError
from anyshape._base.originals import np
from anyshape._core import SymInt, TensorType
from anyshape._transforms.exporting import routines, scalars, ufuncs
from anyshape._transforms.exporting.bodies import Node
from anyshape._transforms.exporting.decompositions import DECOMPOSITIONS
from anyshape._transforms.exporting.memory import Reference, new
from anyshape._transforms.exporting.net import BOOL, FLOAT64, INT64, check, net, refuse
from anyshape._transforms.exporting.primitives import Step
from anyshape._transforms.exporting.results import results_of
from anyshape._transforms.exporting.subscripts import assigned
from anyshape._transforms.exporting.tensors import (
    Pair,
    Value,
    as_real,
    as_value,
    cast,
    converted,
    holds_tensors,
    partwise,
    squeeze,
)
from anyshape._transforms.graphs.executor import trace

_OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}
_WEAK = {"i": int, "f": float, "c": complex}


class _Operand(NamedTuple):
    position: int
    form: str
    part: str | None


def _is_number(place: object) -> bool:
    """Whether NumPy is given a Python number there."""
    return place.form == "number" if isinstance(place, _Operand) else type(place) in _WEAK.values()


class _Call:
    """The arguments of a host call, both with `_Operand`s and with their values."""

    def __init__(self, step: Step) -> None:
        self.step, self.dtype = step, step.node.dtype
        self.name, self.function = step.attribute.summary()[0], step.attribute.callee()[1]
        self.places, self.named_places = step.attribute.arguments(_Operand)
        self.args, self.kwargs = step.attribute.arguments(self.read)

    def read(self, position: int, form: str, part: str | None) -> Value:
        value = self.step.operands[position].read()
        return getattr(value, part) if part else value

    def write(self, target: _Operand, value: Value) -> None:
        array = self.step.operands[target.position]
        if target.part and isinstance(whole := array.read(), Pair):
            value = whole._replace(**{target.part: as_real(value)})
        array.write(value)

    def bound(self, rule: Callable[..., object], args: Any, kwargs: Any) -> dict[str, Any]:
        try:
            return inspect.signature(rule).bind(*args, **kwargs).arguments
        except TypeError:
            refuse(f"`{self.name}` is given an option that has no translation")


def _by_routine(call: _Call) -> object:
    call.bound(rule := routines.ROUTINES[call.name], call.args, call.kwargs)
    return rule(*call.args, **call.kwargs)


def _declared(call: _Call, label: str, place: Any, given: Any, values: dict[str, Value]) -> object:
    """What stands for an argument in the trace of a decomposition. Its tensors go in `values`."""
    if type(given) is tuple:
        items = enumerate(zip(place, given, strict=True))
        return tuple(_declared(call, f"{label}[{at}]", *item, values) for at, item in items)
    if given is None or isinstance(given, bool | str):
        return given
    value = values[label] = as_value(given)
    is_operand = isinstance(place, _Operand)
    if _is_number(place) and value.dtype in (INT64, FLOAT64):
        return FAMILIES["Int"][int, ""] if value.dtype == INT64 else float
    dims = call.step.node.operands[place.position].dims if is_operand else [None] * value.rank
    stem = label.replace("[", "_").replace("]", "")
    shape = [1 if dim == 1 else SymInt(f"{stem}_{axis}") for axis, dim in enumerate(dims)]
    return TensorType.create_from_symbolic(value.dtype, None, shape)


@contextlib.contextmanager
def _within(name: str) -> Iterator[None]:
    """All that is translated meanwhile is on the line of the call."""
    outer = net().callee
    net().callee = outer or name
    yield
    net().callee = outer


def _by_decomposition(call: _Call) -> object:
    rule = DECOMPOSITIONS[call.name]
    places = call.bound(rule, call.places, call.named_places)
    given = call.bound(rule, call.args, call.kwargs)
    options, values = {name: x for name, x in given.items() if not _is_data(x)}, dict[str, Value]()
    arguments = {
        name: _declared(call, name, places[name], x, values)
        for name, x in given.items()
        if name not in options
    }
    try:
        detached = trace(functools.partial(rule, **options), **arguments)._detached()
    except (ShapeError, TraceError):
        refuse(f"`{call.name}` has no translation for these arguments")
    names = detached.ir.input_names()
    parameters = {at: values[names[at]] for at in detached.parameters}
    with _within(call.name):
        return [output.value for output in results_of(detached, parameters, host_call)]


def _is_data(argument: object) -> bool:
    return holds_tensors(argument) or isinstance(argument, list | np.ndarray)


def _by_ufunc(call: _Call) -> object:
    def kind(place: object, value: Value) -> object:
        return _WEAK.get(value.dtype.kind, value.dtype) if _is_number(place) else value.dtype

    ufunc, operands = call.function, [*map(as_value, call.args)]
    if call.kwargs or ufunc.nout != 1 or ufunc.signature or len(operands) != ufunc.nin:
        refuse(f"`{call.name}` has no translation, or not with these options")
    *dtypes, result = ufunc.resolve_dtypes((*map(kind, call.places, operands), None))
    return ufuncs.apply(ufunc.__name__, result, *map(assigned, operands, dtypes))


def _by_python(call: _Call) -> object:
    """A function of `math` or an operator, on single numbers."""
    name, numbers = call.name.partition(".")[2], [*map(as_value, call.args)]
    if call.dtype.kind == "c" and name in _OPERATORS:
        a, b = (converted(x, call.dtype) for x in numbers)
        if name == "truediv":
            check(as_real(converted(b, BOOL)), "nothing is divided by zero")
        return ufuncs.apply(_OPERATORS[name], call.dtype, a, b)
    is_plain = all(x.dtype.kind != "c" and not x.rank for x in numbers)
    if not (is_plain and call.dtype == FLOAT64 and scalars.ARITIES.get(name) == len(numbers)):
        refuse(f"`{call.name}` has no translation for these numbers")
    result, is_sure = scalars.attempt(name, *(cast(as_real(x), FLOAT64) for x in numbers))
    check(is_sure, f"{call.name} has a finite answer")
    return result


def _way(call: _Call) -> Callable[[_Call], object]:
    if call.name in routines.ROUTINES:
        return _by_routine
    if call.name in DECOMPOSITIONS:
        return _by_decomposition
    if type(call.function) is np.ufunc:
        return _by_ufunc
    if call.name.startswith(("math.", "operator.")):
        return _by_python
    refuse(f"`{call.name}` has no translation", "call it outside the model, and pass its result in")


def _as_result(call: _Call, value: Value, node: Node) -> Value:
    if not node.dims:
        value = partwise(squeeze, value, range(value.rank))
    if value.rank != len(node.dims):
        refuse(f"`{call.name}` has no translation for these arguments")
    return converted(value, node.dtype)


def host_call(step: Step, results: Sequence[Node]) -> list[Reference]:
    """`results` are the call's own node, and those of its further results."""
    call = _Call(step)
    out, mask = call.named_places.pop("out", None), True
    call.kwargs.pop("out", None)
    if out is not None and type(call.function) is np.ufunc:
        mask = call.kwargs.pop("where", True)
    found = _way(call)(call)
    values: list[Any] = found if type(found) is list else [found]
    if not step.node.is_write:
        for node in results:
            at = 0 if node is step.node else node.attribute
            values[at] = _as_result(call, values[at], node)
        return [*map(new, values)]
    if out is None:
        call.write(call.places[0], values[0])
    else:
        call.write(out, routines.masked(call.read(*out), mask, values[0]))
    return step.operands[:1]

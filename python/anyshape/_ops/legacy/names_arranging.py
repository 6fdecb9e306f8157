"""The rules of functions that move, add and drop dimensions, or join arrays."""

from __future__ import annotations

from functools import reduce

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import listed
from anyshape._core import DimNames, WithNames
from anyshape._ops.legacy.tables import rule_of
from anyshape._ops.rules.names import NO_NAMES, raveled, swapped


def _with_new(names: DimNames, places: list[int]) -> DimNames:
    """`names` with unnamed dimensions at these places of the result."""
    old, rank = iter(range(len(names))), len(names) + len(places)
    return names.moved([None if i in places else next(old) for i in range(rank)])


@rule_of("transpose")
def _transpose(call: Call) -> DimNames:
    axes = call.axes(names := call.names(), "axes")
    return names.moved(axes[::-1] if call["axes"] is None else axes)


@rule_of("swapaxes")
def _swapaxes(call: Call) -> DimNames:
    names = call.names()
    return swapped(names, call.axis(names, "axis1"), call.axis(names, "axis2"))


@rule_of("moveaxis")
def _moveaxis(call: Call) -> DimNames:
    names = call.names()
    sources = call.axes(names, "source")
    order = [axis for axis in range(len(names)) if axis not in sources]
    for place, axis in sorted(zip(call.axes(names, "destination"), sources, strict=False)):
        order.insert(place, axis)
    return names.moved(order)


@rule_of("rot90")
def _rot90(call: Call) -> DimNames:
    axes = call.axes(names := call.names(), "axes")
    return swapped(names, *axes) if len(axes) == 2 and call["k"] % 2 else names


def _new_places(call: Call, rank: int) -> list[int]:
    """The places of the dimensions that `axis` adds to `rank` others."""
    places = listed(call["axis"])
    if any(isinstance(place, str) for place in places):
        raise TypeError(
            f"a new dimension is placed by its position, not by a name such as {call['axis']!r}\n"
            "help: name it afterwards with `refine_names`"
        )
    return DimNames.unnamed(rank + len(places)).axes(places)


@rule_of("expand_dims")
def _expand_dims(call: Call) -> DimNames:
    names = call.names()
    return _with_new(names, _new_places(call, len(names)))


@rule_of("squeeze")
def _squeeze(call: Call) -> DimNames:
    axes = call.axes(names := call.names())
    if call["axis"] is None:
        axes = [axis for axis in axes if call[0].shape[axis] == 1]
    return names.without(axes)


@rule_of("reshape diag")
def _reshape(call: Call) -> DimNames:
    return NO_NAMES


@rule_of("ravel")
def _ravel(call: Call) -> DimNames:
    return raveled(call.names())


# Joining


def _each(call: Call) -> list[DimNames]:
    """The names of the arrays that the first argument holds."""
    if isinstance(call[0], WithNames):
        return [call.names().without([0])]
    call[0] = list(call[0])
    return [call.names_of(array) for array in call[0]]


def _concatenated(call: Call, each: list[DimNames]) -> DimNames:
    if call["axis"] is None or not each:
        return NO_NAMES
    call.axis(each[0])
    return reduce(DimNames.joined, each)


@rule_of("concatenate", lambda arrays, /, axis=0, out=None: None)
def _concatenate(call: Call) -> DimNames:
    return _concatenated(call, _each(call))


@rule_of("append")
def _append(call: Call) -> DimNames:
    return _concatenated(call, [call.names(0), call.names(1)])


@rule_of("stack")
def _stack(call: Call) -> DimNames:
    names = reduce(DimNames.joined, _each(call))
    return _with_new(names, _new_places(call, len(names)))


@rule_of("hstack")
def _hstack(call: Call) -> DimNames:
    return reduce(DimNames.joined, (names.padded(1) for names in _each(call)))


@rule_of("vstack")
def _vstack(call: Call) -> DimNames:
    return reduce(DimNames.joined, (names.padded(2) for names in _each(call)))


def _trailing(names: DimNames, rank: int) -> DimNames:
    """With wildcards at the end, up to `rank`."""
    return names.outer(DimNames.unnamed(max(rank - len(names), 0)))


@rule_of("column_stack")
def _column_stack(call: Call) -> DimNames:
    return reduce(DimNames.joined, (_trailing(names, 2) for names in _each(call)))


@rule_of("dstack")
def _dstack(call: Call) -> DimNames:
    sheets = (names.padded(2) for names in _each(call))
    return reduce(DimNames.joined, (_trailing(names, 3) for names in sheets))


@rule_of("meshgrid")
def _meshgrid(call: Call) -> DimNames:
    names = reduce(DimNames.outer, (raveled(call.names_of(x)) for x in call.args))
    return swapped(names, 0, 1) if call["indexing"] == "xy" and len(names) > 1 else names

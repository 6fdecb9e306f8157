"""The tools for a record's `names`: the rules that several families share.

`_base/names/calls.py` says how such a rule works.
"""

from __future__ import annotations

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import listed, unified
from anyshape._base.originals import np
from anyshape._core import DimNames, WithNames

NO_NAMES = DimNames.unnamed(0)
"""Names line up with a result's last dimensions, so this leaves a result of any rank unnamed."""
UNNAMED_VECTOR = DimNames.unnamed(1)


def raveled(names: DimNames) -> DimNames:
    return names if len(names) == 1 else UNNAMED_VECTOR


def swapped(names: DimNames, first: int, second: int) -> DimNames:
    order = list(range(len(names)))
    order[first], order[second] = order[second], order[first]
    return names.moved(order)


def elementwise_names(call: Call) -> DimNames:
    operands = [value for name, value in call.kwargs.items() if name != "out"]
    return unified(NO_NAMES, call.args, operands)


def names_of_first(call: Call) -> DimNames:
    return call.names(0)


def names_of_second(call: Call) -> DimNames:
    return call.names(1)


def unnamed(call: Call) -> None:
    return None


def unnamed_along_axis(call: Call) -> None:
    call.axes(call.names())


def names_checked(call: Call) -> None:
    """The operands' names must agree, and the result has none."""
    elementwise_names(call)


def along_axis(call: Call) -> DimNames:
    call.axes(names := call.names())
    return names


def along_axes(call: Call) -> DimNames:
    call.axes(names := call.names(), "axes")
    return names


def along_repeated_axes(call: Call) -> DimNames:
    """As `along_axis`, for a function that may be given the same axis twice."""
    names = call.names()
    if call["axis"] is not None:
        call["axis"] = tuple(map(names.axis, listed(call["axis"])))
    return names


def along_axis_or_flat(call: Call, array: int = 0) -> DimNames:
    call.axes(names := call.names(array))
    return raveled(names) if call["axis"] is None else names


def flat_axis(call: Call, array: int = 0) -> tuple[DimNames, int]:
    """As `along_axis_or_flat`, with the position of the axis among those names."""
    names = along_axis_or_flat(call, array)
    return names, names.axis(-1 if call["axis"] is None else int(call["axis"]))


def picked_names(call: Call, array: int = 0, index: int = 1, *, is_mask: bool = False) -> DimNames:
    """For a function that indexes one of its arguments with another, along an axis."""
    names, axis = flat_axis(call, array)
    return names.indexed([*[slice(None)] * axis, (call.names(index), is_mask)])


def reduced_names(call: Call) -> DimNames:
    axes = call.axes(names := call.names())
    for parameter in ("where", "mean", "weights", "x", "dx"):
        if isinstance(other := call[parameter], WithNames):
            # Weights and sample points may lie along only the axes that are reduced.
            if parameter in ("weights", "x") and len(other._names) < len(names):
                names.moved(axes).broadcast(other._names)
            else:
                names = names.broadcast(other._names)
    return names if call["keepdims"] else names.without(axes)


def matrix_names(call: Call) -> DimNames:
    if len(names := call.names()) < 2:
        raise np.linalg.LinAlgError(f"matrices need two dimensions, but the names are {names}")
    return names


def stack_names(call: Call, *last: int | None) -> DimNames:
    """The stack's names, and then the rows' for a 0, the columns' for a 1 and none for `None`."""
    names = matrix_names(call)
    stack = len(names) - 2
    return names.moved([*range(stack), *(None if side is None else stack + side for side in last)])


def flipped_names(call: Call) -> DimNames:
    return swapped(matrix_names(call), -1, -2)

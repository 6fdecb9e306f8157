"""The table of which rule for names each of NumPy's functions follows. `calls` says how to read it.

Products and linear algebra are in `products`.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from anyshape._core import DimNames, WithNames
from anyshape._named.calls import Call, rule_of
from anyshape._named.operands import is_mapping, is_single, listed, unified

NO_NAMES = DimNames.unnamed(0)
"""Names stand for a result's last dimensions, so these leave all of them unnamed."""
_UNNAMED_VECTOR = DimNames.unnamed(1)


def raveled(names: DimNames) -> DimNames:
    return names if len(names) == 1 else _UNNAMED_VECTOR


def swapped(names: DimNames, first: int, second: int) -> DimNames:
    order = list(range(len(names)))
    order[first], order[second] = order[second], order[first]
    return names.moved(order)


def _with_new(names: DimNames, places: list[int]) -> DimNames:
    """`names` with unnamed dimensions at these places of the result."""
    old, rank = iter(range(len(names))), len(names) + len(places)
    return names.moved([None if i in places else next(old) for i in range(rank)])


# Element by element


@rule_of("ufunc.__call__", lambda *inputs: None)
@rule_of("""clip round around fix nan_to_num isclose real imag angle sinc i0 isneginf isposinf
    iscomplex isreal real_if_close copy broadcast_arrays tril triu""")
def elementwise(call: Call) -> DimNames:
    operands = [value for name, value in call.kwargs.items() if name != "out"]
    return unified(NO_NAMES, call.args, operands)


@rule_of("astype", lambda x, dtype: None)
def _astype(call: Call) -> DimNames:
    # A dtype such as `(float, 2)` adds dimensions after the array's.
    added = (
        np.dtype(dtype).ndim if isinstance(dtype := call["dtype"], tuple | str | np.dtype) else 0
    )
    return call.names().outer(DimNames.unnamed(added))


@rule_of("select")
def _select(call: Call) -> DimNames:
    return unified(NO_NAMES, *call[0], *call[1], call["default"])


@rule_of("choose")
def _choose(call: Call) -> DimNames:
    return unified(NO_NAMES, call[0], *call[1])


@rule_of("atleast_1d atleast_2d")
def _each_alone(call: Call) -> DimNames | list[DimNames]:
    each = [call.names_of(array) for array in call.args]
    return each[0] if len(each) == 1 else each


@rule_of("where", lambda condition, x=None, y=None, /: None)
def _where(call: Call) -> DimNames | None:
    return elementwise(call) if len(call.args) > 1 else None


@rule_of("allclose array_equal array_equiv")
@rule_of("copyto putmask", lambda *arrays: None)
def _checked_only(call: Call) -> None:
    elementwise(call)


@rule_of("zeros_like ones_like full_like")
@rule_of("empty_like", lambda prototype, dtype=None, order="K", subok=True, shape=None: None)
def _like(call: Call) -> DimNames:
    return elementwise(call) if call["shape"] is None else unified(NO_NAMES, call["fill_value"])


@rule_of("broadcast_to isin digitize interp tile fliplr flipud hsplit vsplit dsplit")
def _as_first(call: Call) -> DimNames:
    return call.names(0)


@rule_of("pad")
def _pad(call: Call) -> DimNames:
    names = call.names()
    if is_mapping(widths := call["pad_width"]):
        given = dict(zip(names.axes(list(widths)), widths.values(), strict=True))
        pairs = (given.get(axis, 0) for axis in range(len(names)))
        call["pad_width"] = [(pair, pair) if is_single(pair) else pair for pair in pairs]
    return names


@rule_of("convolve correlate")
def _filtered(call: Call) -> DimNames:
    return raveled(call.names())


@rule_of("searchsorted polyval")
def _as_second(call: Call) -> DimNames:
    return call.names(1)


# Along axes that stay


@rule_of("flip unwrap split array_split fft.fft fft.ifft fft.rfft fft.irfft")
def _along(call: Call) -> DimNames:
    call.axes(names := call.names())
    return names


@rule_of("gradient")
def _gradient(call: Call) -> DimNames:
    axes = call.axes(names := call.names())
    for axis, coordinates in zip(axes, call.args[1:], strict=False):
        unified(names.moved([axis]), coordinates)
    return names


@rule_of("""fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn
    fft.fftshift fft.ifftshift""")
def _along_several(call: Call) -> DimNames:
    call.axes(names := call.names(), "axes")
    return names


@rule_of("roll")
def _roll(call: Call) -> DimNames:
    names = call.names()
    if call["axis"] is not None:
        # Here an axis may be given twice.
        call["axis"] = tuple(map(names.axis, listed(call["axis"])))
    return names


@rule_of("diff")
def _diff(call: Call) -> DimNames:
    return unified(_along(call), call["prepend"], call["append"])


@rule_of("""cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod sort argsort
    partition argpartition delete""")
@rule_of("ufunc.accumulate", lambda array, axis=0, dtype=None, out=None: None)
@rule_of("ufunc.reduceat", lambda array, indices, axis=0, dtype=None, out=None: None)
def _along_or_flat(call: Call, array: int = 0) -> DimNames:
    call.axes(names := call.names(array))
    return raveled(names) if call["axis"] is None else names


@rule_of("repeat")
def _repeat(call: Call) -> DimNames:
    names = _along_or_flat(call)
    unified(names.moved([names.axis(_or_last(call))]), call["repeats"])
    return names


@rule_of("insert")
def _insert(call: Call) -> DimNames:
    names = _along_or_flat(call)
    axis, others = names.axis(_or_last(call)), list(range(len(names)))
    if is_single(call["obj"]):
        # At one position, NumPy takes the values as a stack of slices.
        others.insert(0, others.pop(axis))
    unified(names.moved(others), call["values"])
    return names


@rule_of("compress")
def _compress(call: Call) -> DimNames:
    names = _along_or_flat(call, 1)
    return names.indexed([*[slice(None)] * names.axis(_or_last(call)), (call.names(0), True)])


@rule_of("take")
def _take(call: Call) -> DimNames:
    names = _along_or_flat(call)
    return names.indexed([*[slice(None)] * names.axis(_or_last(call)), (call.names(1), False)])


@rule_of("take_along_axis put_along_axis")
def _take_along_axis(call: Call) -> DimNames:
    names, indices = _along_or_flat(call), call.names(1)
    axis = names.axis(_or_last(call))
    if len(indices) == len(names) and indices.as_tuple()[axis] is not None:
        names = names.spliced(axis, axis + 1, [None])
    return unified(names.joined(indices), call["values"])


def _or_last(call: Call) -> int:
    return -1 if call["axis"] is None else int(call["axis"])


# Reductions


@rule_of("""sum prod mean std var min max amin amax all any argmin argmax ptp median average
    count_nonzero nansum nanprod nanmean nanstd nanvar nanmin nanmax nanargmin nanargmax nanmedian
    trapezoid linalg.norm linalg.vector_norm""")
@rule_of(
    "ufunc.reduce",
    lambda array, axis=0, dtype=None, out=None, keepdims=False, initial=None, where=True: None,
)
def _reduction(call: Call) -> DimNames:
    axes = call.axes(names := call.names())
    for parameter in ("where", "mean", "weights", "x", "dx"):
        if isinstance(other := call[parameter], WithNames):
            # Weights and sample points may lie along only the axes that go.
            if parameter in ("weights", "x") and len(other._names) < len(names):
                names.moved(axes).broadcast(other._names)
            else:
                names = names.broadcast(other._names)
    return names if call["keepdims"] else names.without(axes)


@rule_of("quantile percentile nanquantile nanpercentile")
def _quantile(call: Call) -> DimNames:
    return call.names("q").outer(_reduction(call))


@rule_of("unstack")
def _unstack(call: Call) -> DimNames:
    names = call.names()
    return names.without([call.axis(names)])


@rule_of("trace")
def _trace(call: Call) -> DimNames:
    names = call.names()
    return names.without([call.axis(names, "axis1"), call.axis(names, "axis2")])


@rule_of("diagonal")
def _diagonal(call: Call) -> DimNames:
    return _trace(call).outer(_UNNAMED_VECTOR)


# Moving, adding and dropping dimensions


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


@rule_of("lib.stride_tricks.sliding_window_view")
def _windows(call: Call) -> DimNames:
    names = _roll(call)
    return names.outer(DimNames.unnamed(len(listed(call["window_shape"]))))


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


# With no result, or none that has an operand's dimensions


@rule_of("""shape ndim iscomplexobj isrealobj nonzero flatnonzero argwhere histogram histogram2d
    extract fill_diagonal array2string array_repr array_str save savetxt savez savez_compressed""")
@rule_of("result_type can_cast shares_memory may_share_memory bincount", lambda *arrays: None)
def _plain(call: Call) -> None:
    return None


@rule_of("size unique")
def _plain_along(call: Call) -> None:
    call.axes(call.names())

"""The rules of functions that work along axes, and keep or reduce them."""

from __future__ import annotations

from anyshape._base.names.calls import Call
from anyshape._base.names.keys import resolved
from anyshape._base.names.operands import is_single, listed, unified
from anyshape._core import DimNames, WithNames
from anyshape._ops.legacy.tables import rule_of
from anyshape._ops.rules.names import (
    UNNAMED_VECTOR,
    along_axes,
    along_axis,
    along_axis_or_flat,
    axis_or_last,
    reduced_names,
)

# Along axes that stay


@rule_of("gradient")
def _gradient(call: Call) -> DimNames:
    axes = call.axes(names := call.names())
    for axis, coordinates in zip(axes, call.args[1:], strict=False):
        unified(names.moved([axis]), coordinates)
    return names


@rule_of("roll")
def _roll(call: Call) -> DimNames:
    names = call.names()
    if call["axis"] is not None:
        # Here an axis may be given twice.
        call["axis"] = tuple(map(names.axis, listed(call["axis"])))
    return names


@rule_of("lib.stride_tricks.sliding_window_view")
def _windows(call: Call) -> DimNames:
    names = _roll(call)
    return names.outer(DimNames.unnamed(len(listed(call["window_shape"]))))


@rule_of("diff")
def _diff(call: Call) -> DimNames:
    return unified(along_axis(call), call["prepend"], call["append"])


@rule_of("repeat")
def _repeat(call: Call) -> DimNames:
    names = along_axis_or_flat(call)
    unified(names.moved([names.axis(axis_or_last(call))]), call["repeats"])
    return names


@rule_of("insert")
def _insert(call: Call) -> DimNames:
    names = along_axis_or_flat(call)
    axis, others = names.axis(axis_or_last(call)), list(range(len(names)))
    if is_single(call["obj"]):
        # At one position, NumPy takes the values as a stack of slices.
        others.insert(0, others.pop(axis))
    unified(names.moved(others), call["values"])
    return names


@rule_of("compress")
def _compress(call: Call) -> DimNames:
    names = along_axis_or_flat(call, 1)
    return names.indexed([*[slice(None)] * names.axis(axis_or_last(call)), (call.names(0), True)])


@rule_of("take")
def _take(call: Call) -> DimNames:
    names = along_axis_or_flat(call)
    return names.indexed([*[slice(None)] * names.axis(axis_or_last(call)), (call.names(1), False)])


@rule_of("take_along_axis put_along_axis")
def _take_along_axis(call: Call) -> DimNames:
    names, indices = along_axis_or_flat(call), call.names(1)
    axis = names.axis(axis_or_last(call))
    if len(indices) == len(names) and indices.as_tuple()[axis] is not None:
        names = names.spliced(axis, axis + 1, [None])
    return unified(names.joined(indices), call["values"])


# Reductions


@rule_of("quantile percentile nanquantile nanpercentile")
def _quantile(call: Call) -> DimNames:
    return call.names("q").outer(reduced_names(call))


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
    return _trace(call).outer(UNNAMED_VECTOR)


@rule_of("ufunc.at", lambda a, indices, b=None, /: None)
def _at(call: Call) -> None:
    if isinstance(target := call[0], WithNames):
        call[1], names = resolved(target, call[1])
        unified(names, call[2])


rule_of("flip unwrap split array_split fft.fft fft.ifft fft.rfft fft.irfft")(along_axis)


rule_of("""fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn
    fft.fftshift fft.ifftshift""")(along_axes)


rule_of("""cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod sort argsort
    partition argpartition delete""")(along_axis_or_flat)
rule_of("ufunc.accumulate", lambda array, axis=0, dtype=None, out=None: None)(along_axis_or_flat)
rule_of("ufunc.reduceat", lambda array, indices, axis=0, dtype=None, out=None: None)(
    along_axis_or_flat
)


rule_of("""sum prod mean std var min max amin amax all any argmin argmax ptp median average
    count_nonzero nansum nanprod nanmean nanstd nanvar nanmin nanmax nanargmin nanargmax nanmedian
    trapezoid linalg.norm linalg.vector_norm""")(reduced_names)
rule_of(
    "ufunc.reduce",
    lambda array, axis=0, dtype=None, out=None, keepdims=False, initial=None, where=True: None,
)(reduced_names)

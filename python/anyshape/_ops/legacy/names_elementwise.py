"""The rules of functions whose result has the dimensions of an operand, or no names at all."""

from __future__ import annotations

import numpy as np

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import is_mapping, is_single, unified
from anyshape._core import DimNames
from anyshape._ops.legacy.tables import rule_of
from anyshape._ops.rules.names import (
    NO_NAMES,
    elementwise_names,
    names_checked,
    names_of_first,
    names_of_second,
    raveled,
    unnamed,
    unnamed_along_axis,
)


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
    return elementwise_names(call) if len(call.args) > 1 else None


@rule_of("zeros_like ones_like full_like")
@rule_of("empty_like", lambda prototype, dtype=None, order="K", subok=True, shape=None: None)
def _like(call: Call) -> DimNames:
    return (
        elementwise_names(call) if call["shape"] is None else unified(NO_NAMES, call["fill_value"])
    )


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


# With no result, or none that has an operand's dimensions


rule_of("ufunc.__call__", lambda *inputs: None)(elementwise_names)
rule_of("""clip round around fix nan_to_num isclose real imag angle sinc i0 isneginf isposinf
    iscomplex isreal real_if_close copy broadcast_arrays tril triu""")(elementwise_names)


rule_of("broadcast_to isin digitize interp tile fliplr flipud hsplit vsplit dsplit")(names_of_first)


rule_of("searchsorted polyval")(names_of_second)


rule_of("""shape ndim iscomplexobj isrealobj nonzero flatnonzero argwhere histogram histogram2d
    extract fill_diagonal array2string array_repr array_str save savetxt savez savez_compressed""")(
    unnamed
)
rule_of("result_type can_cast shares_memory may_share_memory bincount", lambda *arrays: None)(
    unnamed
)


rule_of("size unique")(unnamed_along_axis)


rule_of("allclose array_equal array_equiv")(names_checked)
rule_of("copyto putmask", lambda *arrays: None)(names_checked)

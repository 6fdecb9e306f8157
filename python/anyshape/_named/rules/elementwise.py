"""The rules of functions whose result has the dimensions of an operand, or no names at all."""

from __future__ import annotations

import numpy as np

from anyshape._core import DimNames
from anyshape._named.calls import Call, rule_of
from anyshape._named.operands import is_mapping, is_single, unified
from anyshape._named.rules.forms import NO_NAMES, raveled


@rule_of("ufunc.__call__", lambda *inputs: None)
@rule_of("""clip round around fix nan_to_num isclose real imag angle sinc i0 isneginf isposinf
    iscomplex isreal real_if_close copy broadcast_arrays tril triu""")
def _elementwise(call: Call) -> DimNames:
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
    return _elementwise(call) if len(call.args) > 1 else None


@rule_of("allclose array_equal array_equiv")
@rule_of("copyto putmask", lambda *arrays: None)
def _checked_only(call: Call) -> None:
    _elementwise(call)


@rule_of("zeros_like ones_like full_like")
@rule_of("empty_like", lambda prototype, dtype=None, order="K", subok=True, shape=None: None)
def _like(call: Call) -> DimNames:
    return _elementwise(call) if call["shape"] is None else unified(NO_NAMES, call["fill_value"])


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


# With no result, or none that has an operand's dimensions


@rule_of("""shape ndim iscomplexobj isrealobj nonzero flatnonzero argwhere histogram histogram2d
    extract fill_diagonal array2string array_repr array_str save savetxt savez savez_compressed""")
@rule_of("result_type can_cast shares_memory may_share_memory bincount", lambda *arrays: None)
def _plain(call: Call) -> None:
    return None


@rule_of("size unique")
def _plain_along(call: Call) -> None:
    call.axes(call.names())

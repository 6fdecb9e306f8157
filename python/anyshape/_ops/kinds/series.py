"""Arithmetic on a pandas Series inside a derivative, which cannot leave it to pandas.

It is NumPy's on the values, with pandas' two differences: a reduction skips NaN, and Series are
aligned by their labels. A plan does not align, so it raises unless the labels are the same.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape._base.errors import TraceError
from anyshape._base.originals import np
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.kinds.arraylike import ArrayWrapper
from anyshape._ops.lowering.host import host_check, raise_if
from anyshape._tracer.sandbox.special import OPERATORS
from anyshape._tracer.trace import abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_int
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._tracer.values.symbolic import expect
from anyshape._tracer.values.wrappers import Call

CONVERTING = (
    *(np.where, np.interp, np.dot, np.vdot, np.inner, np.outer, np.tensordot, np.einsum),
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.diff, np.sort),
    *(np.convolve, np.correlate, np.cov, np.corrcoef, np.median, np.percentile, np.quantile),
    *(np.histogram, np.bincount, np.digitize, np.unique, np.isin, np.count_nonzero, np.polyval),
    *(np.zeros_like, np.ones_like, np.full_like, np.linalg.norm, np.fft.fft, np.fft.rfft),
    *("__getitem__", "__setitem__", "dot"),
)
"""The functions and methods that convert a Series at once. Many others call its own methods."""
CONVERSIONS = (
    *(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray),
    *(np.atleast_1d, np.atleast_2d),
)
_SKIPPING: dict[object, Callable[..., object]] = {
    getattr(np, name): getattr(np, f"nan{name}")
    for name in ("sum", "mean", "prod", "std", "var", "max", "min")
}
_ELEMENTWISE = (*OPERATORS, "__eq__", "__ne__", "astype", "clip", np.clip)
_ADVICE = "pass its `.to_numpy()`"
_MISALIGNED = f"Series with different labels meet inside a derivative\nhelp: {_ADVICE}"


def label_keys(series: Any) -> object:
    """An `int64` for each label, which is the label itself if that is an int."""
    labels = np.asarray(series.index)
    if labels.dtype.kind in "iumM":
        return labels.astype(np.int64, copy=False)
    return sys.modules["pandas"].util.hash_pandas_object(series.index).to_numpy().view(np.int64)


def takes(call: Call) -> bool:
    is_known = call.real in _SKIPPING or call.real in _ELEMENTWISE or type(call.real) is np.ufunc
    return is_known and current().replayer.is_taping() and "out" not in call.kwargs


def _require(are_same: TracedArray, message: str) -> None:
    host_check(raise_if, ~are_same.all(), TraceError, message)


def _labelled(value: Any) -> Any:
    as_labelled = getattr(type(value), "_labelled", None)
    return as_labelled(value) if as_labelled else value


class Labelled(ArrayWrapper):
    """A Series, as its values and what gives the keys of its labels."""

    __slots__ = ("_keys", "_values")

    def __init__(self, values: TracedArray, keys: Callable[[], TracedArray]) -> None:
        self._values, self._keys = values, keys

    def _real_type(self) -> type:
        return sys.modules["pandas"].Series  # type: ignore[no-any-return]

    def _describe(self) -> str:
        return "a Series"

    def _header(self, name: str) -> Any:
        return getattr(self._values, name)

    def _items(self) -> TracedArray:
        return self._values

    def __iter__(self) -> Any:
        return iter(self._values)

    def __getattr__(self, name: str) -> Any:
        if name in ("values", "iloc", "size"):
            return self._values.size if name == "size" else self._values
        if name in ("to_numpy", "abs"):
            convert = np.asarray if name == "to_numpy" else np.abs
            return TracedFunction(type(len), name, partial(proxy_of(convert), self))
        if (function := getattr(np, name, None)) in _SKIPPING:
            options = {"ddof": 1} if name in ("std", "var") else {}
            return TracedFunction(type(len), name, partial(proxy_of(function), self, **options))
        return ArrayWrapper.__getattr__(self, name)

    def __getitem__(self, key: Any) -> Any:
        key = _labelled(key)
        if is_int(key) or (type(key) is TracedArray and key.is_scalar):
            _require(self._keys()[key] == key, f"a Series is indexed by a label\nhelp: {_ADVICE}")
            return self._values[key]
        if type(key) is Labelled:
            self._align(key)
            key = key._values
        if type(key) is not slice and not (type(key) is TracedArray and key.dtype == bool):
            abandon("a Series is indexed by labels", _ADVICE)
        return Labelled(self._values[key], lambda: self._keys()[key])

    def __iadd__(self, other: object) -> Any:
        abandon("a Series is changed in place", _ADVICE)

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iadd__

    def _align(self, other: Labelled) -> None:
        if other._keys is not self._keys:
            if not expect(self._values.shape[0], "eq", other._values.shape[0]):
                abandon("Series of different lengths would be aligned by their labels", _ADVICE)
            _require(self._keys() == other._keys(), _MISALIGNED)

    def _takes(self, call: Call) -> bool:
        return call.real is len or call.real in (*CONVERTING, *CONVERSIONS) or takes(call)

    def _make(self, call: Call) -> Any:
        if call.real is len:
            return self._values.shape[0]
        call = call.mapped(_labelled)
        plain = call.mapped(lambda x: x._values if type(x) is Labelled else x)
        if call.real in _SKIPPING:
            if type(call.args[0]) is not Labelled:
                abandon("a sequence of Series is reduced", _ADVICE)
            is_float = self._values.dtype.kind == "f"
            skipping = proxy_of(_SKIPPING[call.real])
            return skipping(*plain.args, **plain.kwargs) if is_float else plain.lower()
        if not takes(call):
            return plain.lower()
        for other in call.leaves():
            if type(other) is Labelled:
                self._align(other)
        with ErrorState(all="ignore") if type(call.real) is str else ErrorState():
            result = plain.lower()
        if call.real in ("__matmul__", "__rmatmul__"):
            return result
        if type(result) is not TracedArray or result.ndim != 1:
            abandon("a Series is broadcast to more dimensions", _ADVICE)
        return Labelled(result, self._keys)

"""The values of a pandas Series or DataFrame, as they reach NumPy code. pandas is never imported.

A guard step has pandas itself run the accessor on each call, and the array that it gives is an
input of the plan. Its flags and its aliasing are therefore pandas' own. Guards run before the plan,
so a copy that they make would miss what the plan writes: after a write, only views may be taken.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.kinds.arraylike import alias, is_view
from anyshape._ops.kinds.series import CONVERSIONS, CONVERTING, Labelled, label_keys, takes
from anyshape._ops.lowering.arguments import DType, DTypeLike
from anyshape._ops.lowering.operands import as_operand, dtype_of, is_sequence
from anyshape._ops.records import Instances
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder, Source
from anyshape._tracer.sandbox.objects import GuardedProxy, remembered, source_of, state
from anyshape._tracer.sandbox.special import OPERATORS
from anyshape._tracer.trace import abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.proxy import TracedFunction, describe
from anyshape._tracer.values.wrappers import Call, Wrapper, leaves

Accessor = Callable[[Any], object]
"""Takes a Series or a DataFrame. It has no effect, and gives `None` where pandas would raise."""

_SIZES = ("shape", "size", "ndim", "empty")


def _has_numbers(dtype: object, kinds: str = "biufc") -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def _of_series(accessor: Accessor, series: Any) -> object:
    return accessor(series) if _has_numbers(series.dtype) else None


def _to_floats(dtype: DType, frame: Any) -> object:
    if not all(_has_numbers(column, "biuf") for column in frame.dtypes):
        return None
    try:
        with np.errstate(all="raise"):
            return frame.to_numpy(dtype)
    except FloatingPointError:
        return None


def _columns(key: object, frame: Any) -> object:
    # A lookup in a `MultiIndex` may warn.
    try:
        return frame[key] if frame.columns.nlevels == 1 else None
    except (KeyError, TypeError):
        return None


def _column_named(name: str, frame: Any) -> object:
    return getattr(frame, name, None) if frame.columns.nlevels == 1 else None


def _taken(table: _Pandas, accessor: Accessor, text: str) -> Any:
    """The proxy of what `accessor` gives. `text` is how the user wrote that."""
    guards, source = state(table)
    label = f"{source.label}{text}"
    found = guards.admit(guards.fetch("converted", source, accessor(source.value), label, accessor))
    if found is None:
        abandon(f"`{label}` is missing, or is not held as NumPy's numbers")
    if issubclass(type(found), _Pandas):
        # One proxy stands for each use of a column, where pandas would make a new Series.
        guards.slots.pop(id(found), None)
    return found


def _refuse_if_stale(table: _Pandas) -> None:
    if current().has_written_inputs:
        reason = f"{describe(table)} may be copied after an array that it could share is written"
        abandon(reason, "take its values before the write")


class _Pandas(Wrapper, GuardedProxy):
    __slots__ = ()

    def _values(self, accessor: Accessor, text: str) -> TracedArray:
        raise NotImplementedError

    def _converted(self, dtype: DType) -> TracedArray:
        """What `to_numpy(dtype)` gives."""
        raise NotImplementedError

    def _to_numpy(self, dtype: DTypeLike = None, copy: bool = False) -> TracedArray:
        if dtype is None:
            array = type(self)._values(self, operator.methodcaller("to_numpy"), ".to_numpy()")
        else:
            array = type(self)._converted(self, dtype_of(dtype))
        return proxy_of(np.array)(array) if copy else array

    def _attribute(self, name: str) -> Any:
        if name == "to_numpy":
            return TracedFunction(type(len), name, partial(_Pandas._to_numpy, self))
        if name in _SIZES:
            return _taken(self, operator.attrgetter(name), f".{name}")
        abandon(f"`{source_of(self).label}.{name}` is computed by pandas", "use its `.to_numpy()`")

    def __getattribute__(self, name: str) -> Any:
        if name == "values":
            return type(self)._values(self, operator.attrgetter(name), ".values")
        return GuardedProxy.__getattribute__(self, name)

    def _takes(self, call: Call) -> bool:
        if call.real in CONVERSIONS:
            # pandas has its own errors for this.
            return call.kwargs.get("copy") is not False
        return call.real is len or (type(self) is Series and call.real in CONVERTING)

    def _make(self, call: Call) -> Any:
        if call.real is len:
            return remembered(self, ("len",), lambda: _taken(self, len, ".shape[0]"))
        array = type(self)._values(self, np.asarray, ".values")
        result = call.mapped(lambda value: array if value is self else value).lower()
        # Such as `np.diff(s, 0)`, which is the Series itself.
        if call.real not in CONVERSIONS and any(is_view(x, array) for x in leaves([result])):
            GuardedProxy._refuse(self)
        return result


class Series(_Pandas):
    """Its values are always a view, so a write to them from elsewhere shows as an overlap."""

    __slots__ = ()

    def _values(self, accessor: Accessor, text: str) -> TracedArray:
        take = partial(_taken, self, partial(_of_series, accessor), text)
        return alias(as_operand(remembered(self, (repr(accessor),), take)))

    def _converted(self, dtype: DType) -> TracedArray:
        return proxy_of(np.asarray)(_Pandas._to_numpy(self), dtype)  # type: ignore[no-any-return]

    def _attribute(self, name: str) -> Any:
        if name not in ("to_numpy", "dtype", *_SIZES) and current().replayer.is_taping():
            return getattr(Series._labelled(self), name)
        return self.values.dtype if name == "dtype" else _Pandas._attribute(self, name)

    def _labelled(self) -> Labelled:
        if not current().replayer.is_taping():
            GuardedProxy._refuse(self)
        keys = partial(_taken, self, label_keys, ".index")
        return remembered(self, ("labelled",), lambda: Labelled(self.values, cache(keys)))  # type: ignore[no-any-return]

    def _items(self) -> TracedArray | None:
        return self.values if current().replayer.is_taping() else None

    def _takes(self, call: Call) -> bool:
        return _Pandas._takes(self, call) or takes(call)

    def _make(self, call: Call) -> Any:
        return Series._labelled(self)._make(call) if takes(call) else _Pandas._make(self, call)


def _as_labelled(name: str) -> Callable[..., object]:
    return lambda series, *others: getattr(Series._labelled(series), name)(*others)


for _name in (*OPERATORS, "__getitem__", "__iter__"):
    setattr(Series, _name, _as_labelled(_name))


class DataFrame(_Pandas):
    __slots__ = ()

    def _values(self, accessor: Accessor, text: str) -> TracedArray:
        _refuse_if_stale(self)
        return as_operand(_taken(self, accessor, text))

    def _converted(self, dtype: DType) -> TracedArray:
        if dtype.kind != "f":
            abandon(f"{describe(self)} is converted to {dtype}, which pandas checks by value")
        return DataFrame._values(self, partial(_to_floats, dtype), ".to_numpy()")

    def _column(self, accessor: Accessor, text: str) -> Any:
        found = remembered(self, (text,), partial(_taken, self, accessor, text))
        if type(found) is not Series:
            abandon(f"`{source_of(self).label}{text}` is not one column")
        return found

    def _attribute(self, name: str) -> Any:
        if (
            name.startswith("_")
            or getattr(type(source_of(self).value), name, MISSING) is not MISSING
        ):
            return _Pandas._attribute(self, name)
        return DataFrame._column(self, partial(_column_named, name), f".{name}")

    def __getitem__(self, key: Any) -> Any:
        is_list = is_sequence(key) and not isinstance(key, tuple)
        labels = [pinned(x, "it names a column") for x in (key if is_list else [key])]
        if not all(type(x) in (str, int) for x in labels):
            abandon(f"rows are picked from {describe(self)}", "pick them from its `.to_numpy()`")
        if not is_list:
            return DataFrame._column(self, partial(_columns, labels[0]), f"[{labels[0]!r}]")
        _refuse_if_stale(self)
        return _taken(self, partial(_columns, labels), f"[{labels}]")


def _admit(proxy: type[_Pandas], guards: GuardBuilder, source: Source) -> object:
    def make(guards: GuardBuilder, source: Source) -> _Pandas:
        guards.check("has_type", source, type(source.value))
        return proxy(guards, source)

    return guards.shared(source, make)


RECORDS = (
    Instances("pandas.Series", admit=partial(_admit, Series)),
    Instances("pandas.DataFrame", admit=partial(_admit, DataFrame)),
)

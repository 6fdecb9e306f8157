"""Structured arrays and record arrays. Each field that is used is an input of its own.

A guard step takes `p["x"]` on each call. Basic indexing commutes with that, so `p[a:b]["x"]` is
traced as `p["x"][a:b]`. Fields share no byte, so a plan may write one while it reads another.
In one that the function makes, each field is an array of its own.
"""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from anyshape import _core
from anyshape._base.originals import math, np
from anyshape._ops.kinds import memmaps
from anyshape._ops.kinds.arraylike import ArrayWrapper, Replay, has_elements
from anyshape._ops.lowering.arguments import DType, DTypeLike, Order, Shape, ShapeLike
from anyshape._ops.lowering.operands import as_operand, is_sequence, shape_of
from anyshape._ops.records import Instances
from anyshape._tracer.sandbox.guards import GuardBuilder, Source
from anyshape._tracer.sandbox.objects import opaque
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_data, is_int, pinned
from anyshape._tracer.values.proxy import real_class, real_type
from anyshape._tracer.values.wrappers import Call, Derivation

Path = tuple[str, ...]
"""The names that lead to a field, through any that it is nested in."""
Key = tuple[object, ...]

_BY_FIELD = "work on one field at a time"


class _Table:
    """A structured array from outside, and the fields that have been taken from it."""

    def __init__(self, guards: GuardBuilder, source: Source) -> None:
        self.guards, self.label = guards, source.label
        self.file = memmaps.file_of(guards, source) if type(source.value) is np.memmap else None
        if type(source.value) is not np.ndarray:
            plain = np.asarray(source.value)
            source = guards.fetch("converted", source, plain, source.label, np.asarray)
        self._sources: dict[Path, Source] = {(): source}
        self._fields: dict[Path, TracedArray] = {}

    def _source(self, path: Path) -> Source:
        if path not in self._sources:
            parent, take = self._source(path[:-1]), operator.itemgetter(path[-1])
            label = f"{parent.label}[{path[-1]!r}]"
            self._sources[path] = self.guards.fetch(
                "converted", parent, take(parent.value), label, take
            )
        return self._sources[path]

    def field(self, path: Path) -> TracedArray:
        if path not in self._fields:
            self._fields[path] = as_operand(self.guards.admit(self._source(path)))
        return self._fields[path]


class _OwnTable:
    """A structured array that the function has made, as one array for each field."""

    file = None

    def __init__(
        self, make: Callable[[Shape, DType], TracedArray], shape: Shape, dtype: DType
    ) -> None:
        self.label = f"({', '.join(dtype.names or ())})"
        self._fields: dict[Path, TracedArray] = {}
        for name in dtype.names or ():
            # A field has gaps, so it is every other row here too, and `ravel` copies it.
            field, slots = dtype[name], 1 + (dtype[name].itemsize < dtype.itemsize)
            whole = make((*shape, slots, *field.shape), field.base)
            self._fields[name,] = whole[(*[slice(None)] * len(shape), 0, ...)]

    def field(self, path: Path) -> TracedArray:
        return self._fields[path]


def _numeric_fields(dtype: DType) -> Iterator[Path]:
    for name in dtype.names or ():
        field = dtype[name].base
        if _core.is_readable(np.empty(0, field)):
            yield (name,)
        yield from ((name, *path) for path in _numeric_fields(field))


class Records(ArrayWrapper):
    """A structured array or a view of one, or one record, which is a view too.

    `model` is a real object of the same type and dtype, with one element along the table's axes.
    """

    __slots__ = ("_keys", "_model", "_path", "_replay", "_table")
    _keys: tuple[Key, ...]
    _path: Path
    _replay: Replay | None
    _table: _Table | _OwnTable

    def __init__(
        self,
        table: _Table | _OwnTable,
        model: Any,
        path: Path = (),
        keys: tuple[Key, ...] = (),
        replay: Replay | None = None,
    ) -> None:
        for name, value in zip(self.__slots__, (keys, model, path, replay, table), strict=True):
            object.__setattr__(self, name, value)

    def _real_type(self) -> type:
        return type(self._model)

    def _describe(self) -> str:
        return f"the structured array `{self._table.label}`"

    def _view(self, path: Path) -> TracedArray:
        """A field of numbers, as an array even in a single record."""
        whole = self._table.field((*self._path, *path))
        return reduce(lambda array, key: array[(*key, ...)], self._keys or [()], whole)

    def _header(self, name: str) -> Any:
        if name != "shape":
            return getattr(self._model, name)
        if (path := next(_numeric_fields(self._model.dtype), None)) is None:
            abandon(f"{self._describe()} has no field of numbers")
        return self._view(path).shape[: self._model.ndim]

    def _name(self, key: object) -> str | None:
        """The field that `key` picks, if it picks one."""
        names = self._model.dtype.names
        if type(self._model) in (np.void, np.record) and is_int(key) and type(key) is not bool:
            return str(names[pinned(key)])
        if type(key) is str and key not in names:
            abandon(f"{self._describe()} has no field `{key}`")
        return key if type(key) is str else None

    def _field(self, name: str) -> Any:
        model, replay = self._model[name], Replay(operator.getitem, self, name)
        if getattr(getattr(model, "dtype", None), "names", None):
            return self._part(model, (*self._path, name), self._keys, replay)
        view = self._view((name,))
        if type(model) is np.memmap:
            opened_by = "" if has_elements(view.shape) else name
            return memmaps.Memmap(view, self._table.file, replay, opened_by)
        return view if isinstance(model, np.ndarray) else view[()]

    def _part(self, model: Any, path: Path, keys: tuple[Key, ...], replay: Replay) -> Records:
        part = Records(self._table, model, path, keys, replay)
        # Finding the sizes also checks the indices, as NumPy does at once.
        shape = part.shape
        if type(model) is np.memmap and not has_elements(shape):
            abandon("a view of a structured memmap may be empty, and so a plain array")
        return part

    def __getitem__(self, key: Any) -> Any:
        if (name := self._name(key)) is not None:
            return self._field(name)
        items = key if type(key) is tuple else (key,)
        if not isinstance(self._model, np.ndarray) or not all(map(_is_basic, items)):
            abandon(f"whole records are picked from {self._describe()}", _BY_FIELD)
        model = self._model[tuple(_on_model(item) for item in items)]
        spare = self._model.ndim - sum(item is not None and item is not ... for item in items)
        spelt = [x for item in items for x in ([slice(None)] * spare if item is ... else [item])]
        replay = Replay(operator.getitem, self, key)
        return self._part(model, self._path, (*self._keys, tuple(spelt)), replay)

    def __setitem__(self, key: object, value: object) -> None:
        if (name := self._name(key)) is None or self._model.dtype[name].base.names:
            abandon(f"whole records are assigned in {self._describe()}", _BY_FIELD)
        self._view((name,))[... if isinstance(self._model, np.ndarray) else ()] = value

    def _is_field(self, name: str) -> bool:
        """Whether the attribute `name` is a field. Those of the class come first."""
        kind = type(self._model)
        has_any = kind in (np.recarray, np.record)
        return has_any and name in self._model.dtype.names and not hasattr(kind, name)

    def __getattr__(self, name: str) -> Any:
        if self._is_field(name):
            return self._field(name)
        return math.prod(self.shape) if name == "size" else super().__getattr__(name)

    def __setattr__(self, name: str, value: object) -> None:
        if not self._is_field(name):
            abandon(f"it assigns to the `{name}` of {self._describe()}")
        self[name] = value

    def __len__(self) -> int:
        is_array = isinstance(self._model, np.ndarray)
        return super().__len__() if is_array else len(self._model)

    def _takes(self, call: Call) -> bool:
        return call.real in (len, hasattr)

    def _make(self, call: Call) -> Any:
        if call.real is hasattr:
            return hasattr(self._model, call.args[1])
        return self.shape[0] if self.ndim else len(self)

    def _derivation(self) -> Derivation:
        return super()._derivation() if self._replay is None else self._replay._derivation()


def _is_basic(item: object) -> bool:
    if type(item) is slice:
        return not (is_data(item.start) or is_data(item.stop))
    kind = real_type(item)
    return item is None or item is ... or kind is int or issubclass(kind, np.integer)


def _on_model(item: object) -> Any:
    return item if item is None or item is ... else slice(None) if type(item) is slice else 0


def _real_classes(spec: Any) -> Any:
    if is_sequence(spec):
        return (tuple if type(spec) is tuple else list)(map(_real_classes, spec))
    return real_class(pinned(spec))


def or_records(make: Callable[..., TracedArray]) -> Callable[..., object]:
    """`make`, which is `np.zeros` or its like, for a structured dtype too."""

    def function(shape: ShapeLike, dtype: DTypeLike = None, order: Order = "C") -> object:
        if not (is_sequence(dtype) or issubclass(type(dtype), np.dtype | str)):
            return make(shape, dtype, order)
        real = copy.deepcopy(np.dtype(_real_classes(dtype)))
        if not real.names:
            return make(shape, real, order)
        spans = sorted((at, at + field.itemsize) for field, at, *_ in (real.fields or {}).values())
        is_flat = [*_numeric_fields(real)] == [(name,) for name in real.names]
        if order != "C" or not is_flat or any(a[1] > b[0] for a, b in itertools.pairwise(spans)):
            abandon(f"making an array of the dtype {real} is not supported")
        sizes = tuple(shape_of(shape))
        return Records(_OwnTable(make, sizes, real), np.zeros((1,) * len(sizes), real))

    return function


def _records(guards: GuardBuilder, source: Source) -> Records:
    array, kind = source.value, type(source.value)
    # A copy, since the names of a dtype can be assigned to.
    dtype = copy.deepcopy(array.dtype)
    held = _hold(guards, source, "dtype", dtype)
    # Equal dtypes may still differ in whether a record has attributes.
    _hold(guards, held, "type", dtype.type)
    _hold(guards, source, "ndim", array.ndim)
    table, model = _Table(guards, source), np.zeros((1,) * array.ndim, dtype)
    if kind is np.memmap:
        return Records(table, memmaps.as_memmap(model, is_mapped=table.file is not None))
    return Records(table, model.view(kind))


def _hold(guards: GuardBuilder, parent: Source, name: str, value: object) -> Source:
    found = guards.fetch("attribute", parent, value, f"{parent.label}.{name}", name)
    guards.check("equals", found, value)
    return found


def _admit(guards: GuardBuilder, source: Source) -> object:
    """The proxy of an ndarray that no plan reads as it is, or of a memmap or a record array."""
    array, kind = source.value, type(source.value)
    guards.check("has_type", source, kind)
    if array.dtype.names:
        return _records(guards, source)
    if kind is np.memmap and _core.is_readable(np.asarray(array)):
        return memmaps.admit(guards, source)
    dtype = guards.fetch("attribute", source, array.dtype, f"{source.label}.dtype", "dtype")
    if kind is np.ndarray:
        _hold(guards, dtype, "names", array.dtype.names)
    else:
        guards.check("equals", dtype, array.dtype)
    return opaque(guards, source)


def _shared(guards: GuardBuilder, source: Source) -> object:
    return guards.shared(source, _admit)


RECORDS = tuple(Instances(kind, admit=_shared) for kind in (np.ndarray, np.memmap, np.recarray))

"""The stand-in for arrays and NumPy scalars, which turns mutation into pure values.

Arrays that share memory share a `Storage`. A write gives the storage a new version, and each view
is derived again from the newest version when it is next read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from anyshape._trace.context import abandon, build, current
from anyshape._trace.numbers import ARITHMETIC, COMPARISONS, Size, pinned, wrapped
from anyshape._trace.overrides import operate
from anyshape._trace.stand_in import StandIn
from anyshape._trace.vocabulary import ATTRIBUTES, METHODS, TracedFunction


@dataclass(slots=True, eq=False)
class Storage:
    """One allocation."""

    version: int
    """The value that holds its present contents."""
    argument: int | None = None
    """The graph's input, if the memory is the caller's."""
    is_returned: bool = False


def _needs_data(use: str, advice: str = "") -> Callable[..., NoReturn]:
    def refuse(self: StandIn, *args: object, **kwargs: object) -> NoReturn:
        abandon(f"{use} depends on the contents of an array", advice)

    return refuse


_NEEDS_NUMBER = _needs_data("a Python number", "keep it a NumPy scalar until it is returned")


class TracedArray(StandIn):
    """An ndarray, or a NumPy scalar if `is_scalar`. Its methods are in the vocabulary."""

    __slots__ = ("_node", "_version", "dtype", "is_scalar", "is_writable", "storage")

    def __init__(
        self,
        node: int,
        dtype: np.dtype[Any],
        *,
        storage: Storage | None = None,
        is_scalar: bool = False,
        is_writable: bool = True,
    ) -> None:
        self.storage = storage or Storage(node)
        self._node, self._version = node, self.storage.version
        self.dtype, self.is_scalar, self.is_writable = dtype, is_scalar, is_writable

    @classmethod
    def result(cls, node: int, dtype: np.dtype[Any]) -> TracedArray:
        """What a ufunc or a reduction gives: a scalar at rank 0."""
        return cls(node, dtype, is_scalar=not current().builder.dims(node))

    @property
    def node(self) -> int:
        """The value that holds the present contents."""
        if self._version != self.storage.version:
            self._node = build().rebase(self._node, self._version, self.storage.version)
            self._version = self.storage.version
        return self._node

    def viewed(self, node: int, *, is_writable: bool = True) -> TracedArray:
        """The array whose value is `node`, a view of this one's."""
        if self.is_scalar:
            return TracedArray(build().cast(node, self.dtype, "C"), self.dtype)
        is_writable &= self.is_writable
        return TracedArray(node, self.dtype, storage=self.storage, is_writable=is_writable)

    def assign(self, value: int) -> None:
        """Does `self[...] = value`."""
        self.check_writable()
        self.supersede(build().update(self.storage.version, self.node, value))

    def check_writable(self) -> None:
        if self.is_scalar:
            raise TypeError("a NumPy scalar cannot be assigned to")
        if not self.is_writable:
            abandon("a broadcast or read-only view is written")

    def supersede(self, version: int) -> None:
        """Makes `version` the contents of the whole storage."""
        storage = self.storage
        if storage.argument is not None and version != storage.argument:
            current().unstored[storage.argument] = version
        storage.version = version

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(map(wrapped, current().builder.dims(self._node)))

    @property
    def ndim(self) -> int:
        return len(current().builder.dims(self._node))

    def _real_type(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    def _describe(self) -> str:
        return "an array"

    def __getattr__(self, name: str) -> Any:
        getattr(self._real_type(), name)
        if name in ATTRIBUTES:
            return ATTRIBUTES[name](self)
        if name in METHODS:
            return TracedFunction(type(len), name, partial(METHODS[name], self))
        if name.startswith("__array"):
            abandon("an array is given to a function that is not traced")
        abandon(f"`ndarray.{name}` is not supported")

    def item(self, *index: object) -> NumberOfData:
        if index or self.ndim:
            _NEEDS_NUMBER(self)
        return NumberOfData(self, self.dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return int(pinned(self.shape[0]))

    def __iter__(self) -> Iterator[TracedArray]:
        return map(self.__getitem__, range(len(self)))

    __bool__ = _needs_data("a branch", "choose with `np.where`, or branch outside the function")
    __contains__ = __bool__
    __index__ = _needs_data("a size or an index")
    __int__ = __float__ = __complex__ = __round__ = _NEEDS_NUMBER

    # These say for type checkers what the loop below defines.
    __getitem__: Callable[..., TracedArray]
    __setitem__: Callable[..., None]
    __neg__: Callable[..., TracedArray]
    __invert__: Callable[..., TracedArray]
    __add__: Callable[..., TracedArray]
    __radd__: Callable[..., TracedArray]
    __sub__: Callable[..., TracedArray]
    __rsub__: Callable[..., TracedArray]
    __mul__: Callable[..., TracedArray]
    __rmul__: Callable[..., TracedArray]
    __truediv__: Callable[..., TracedArray]
    __rtruediv__: Callable[..., TracedArray]
    __matmul__: Callable[..., TracedArray]
    __and__: Callable[..., TracedArray]
    __or__: Callable[..., TracedArray]
    __lt__: Callable[..., TracedArray]
    __le__: Callable[..., TracedArray]
    __gt__: Callable[..., TracedArray]
    __ge__: Callable[..., TracedArray]


def _define(name: str) -> None:
    setattr(TracedArray, name, lambda *operands: operate(name, METHODS[name], *operands))


for _op in (*COMPARISONS, "getitem", "setitem", "neg", "pos", "abs", "invert"):
    _define(f"__{_op}__")
for _op in (*ARITHMETIC, "matmul"):
    for _form in ("", "r", "i"):
        _define(f"__{_form}{_op}__")


class NumberOfData(StandIn):
    """A Python number that was an element of an array. It can only be returned."""

    __slots__ = ("_kind", "node")

    def __init__(self, element: TracedArray, dtype: np.dtype[Any]) -> None:
        self.node, self._kind = build().cast(element.node, dtype, "K"), type(dtype.type().item())

    def _real_type(self) -> type:
        return self._kind

    def _describe(self) -> str:
        return "a Python number that was an element of an array"

    def __getattr__(self, name: str) -> NoReturn:
        _NEEDS_NUMBER(self)


_CONVERSIONS = ("neg", "abs", "round", "int", "float", "index")
for _op in (*ARITHMETIC, *(f"r{op}" for op in ARITHMETIC), *COMPARISONS, *_CONVERSIONS):
    setattr(NumberOfData, f"__{_op}__", _NEEDS_NUMBER)


def guard_if_shared(source: TracedArray, result: TracedArray, question: Any) -> None:
    """Notes that `result` is a view of `source`, or a copy, by the answer to a layout `question`.

    Later calls are held to that answer only if it shows: if either is written or returned.
    """
    node, storages = source.node, {source.storage, result.storage}
    versions = {storage: storage.version for storage in storages}

    def check() -> None:
        builder = current().builder
        is_written = any(storage.version != versions[storage] for storage in storages)
        is_known = builder.example_answer(node, question) is not None
        if is_written or (result.storage.is_returned and is_known):
            builder.guard_layout(node, question)

    current().checks_at_end.append(check)

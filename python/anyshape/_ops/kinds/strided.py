"""`as_strided` on a row-major array, once guards have checked that the view stays inside it.

No index map can express overlapping windows. The view is therefore only its sizes and strides,
which slicing changes, and each function that reads it gets a fresh copy of the elements.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from anyshape._base.originals import math, np
from anyshape._ops.kinds.arraylike import ArrayWrapper, Replay, has_elements, is_view
from anyshape._ops.lowering.arguments import ArrayLike, Shape, ShapeLike
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import as_array, shape_of
from anyshape._ops.lowering.views import allocated
from anyshape._ops.records import Function
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_data
from anyshape._tracer.values.symbolic import expect, is_data_dependent
from anyshape._tracer.values.wrappers import Call, Derivation, is_wrapper, leaves

_MOST_GROWTH = 8
"""How many times the size of its base a copy may be. NumPy makes none."""
_as_strided = np.lib.stride_tricks.as_strided


def _require_row_major(a: TracedArray, use: str) -> None:
    # The stride of an axis of one element is arbitrary.
    is_settled = all(not is_data_dependent(n) and expect(n, "gt", 1) for n in a.shape)
    if not (is_settled and (answer := a.ask("C")).example and answer.guard()):
        abandon(f"{use} of an array that may not be row-major, or has an axis of 0 or 1")


def _strides(a: TracedArray) -> Shape:
    _require_row_major(a, "it reads the `strides`")
    return tuple(a.dtype.itemsize * math.prod(a.shape[i + 1 :]) for i in range(a.ndim))


def copy_strided(
    base: np.ndarray[Any, Any], shape: Shape, strides: Shape, keys: Sequence[tuple[slice, ...]]
) -> np.ndarray[Any, Any]:
    """The host call that reads a view. Unlike `as_strided`, it checks the bounds itself."""
    # NumPy's own check overflows for huge strides, which a graph from text may have.
    spans = [(int(n) - 1) * int(step) for n, step in zip(shape, strides, strict=True)]
    if 0 not in shape and (min(spans, default=0) < 0 or sum(spans) + base.itemsize > base.nbytes):
        raise ValueError("a strided view reaches outside its base")
    view = np.ndarray(shape, base.dtype, np.ascontiguousarray(base), 0, strides)
    for key in keys:
        view = view[key]
    return view.copy("K")


class Strided(ArrayWrapper):
    """`as_strided(base, *layout)`, sliced by each of `keys`. `model` has its sizes."""

    __slots__ = ("_base", "_keys", "_layout", "_model", "_replay")
    _replay: Replay
    _OWN_HEADER = (*ArrayWrapper._OWN_HEADER, "size")

    def __init__(
        self,
        base: TracedArray,
        keys: tuple[tuple[slice, ...], ...],
        layout: tuple[Shape, Shape],
        model: TracedArray,
        replay: Replay,
    ) -> None:
        for name, value in zip(self.__slots__, (base, keys, layout, model, replay), strict=True):
            object.__setattr__(self, name, value)

    def _real_type(self) -> type:
        return np.ndarray

    def _describe(self) -> str:
        return "a result of `as_strided`"

    def _header(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        abandon(f"it assigns to the `{name}` of {self._describe()}")

    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if not all(type(x) is slice and not (is_data(x.start) or is_data(x.stop)) for x in items):
            return super().__getitem__(key)  # type: ignore[misc]
        replay = Replay(operator.getitem, self, key)
        return Strided(self._base, (*self._keys, items), self._layout, self._model[key], replay)

    def _derivation(self) -> Derivation:
        return self._replay._derivation()

    def _takes(self, call: Call) -> bool:
        return True

    def _make(self, call: Call) -> Any:
        if call.real in (len, hasattr):
            return call.mapped(lambda value: self._model if value is self else value).lower()
        if not expect(self._model.size, "le", _MOST_GROWTH * self._base.size):
            abandon(f"{self._describe()} is much larger than its base, and would be copied")
        arguments, result = [self._base, *self._layout, self._keys], Result(self.dtype, self.shape)
        (copy,) = host_call(copy_strided, arguments, {}, [result])
        copy.is_writable = False
        found = call.mapped(lambda value: copy if value is self else value).lower()
        for part in leaves([found]):
            if is_view(part, copy) or is_wrapper(part):
                abandon(f"this use of {self._describe()} is not supported", "`.copy()` it first")
        return found


def as_strided(
    x: ArrayLike, shape: ShapeLike, strides: ShapeLike, *, writeable: bool = True
) -> Strided:
    base = as_array(x)
    _require_row_major(base, "`as_strided` is taken")
    layout = tuple(shape_of(list(shape))), tuple(shape_of(list(strides)))  # type: ignore[arg-type]
    pairs: list[tuple[Size, Size]] = list(zip(*layout, strict=True))
    is_inside = (
        has_elements(layout[0])
        and has_elements(layout[1])
        and expect(sum((n - 1) * step for n, step in pairs), "le", base.nbytes - base.itemsize)
    )
    if not is_inside:
        abandon("`as_strided` may reach outside its array, or has a size or a stride below 1")
    replay = Replay(_as_strided, base[...], *layout, False, writeable)
    return Strided(base[...], (), layout, allocated(layout[0], base.dtype), replay)


COPY = Function(copy_strided)

RECORDS = (
    Function(attribute="strides", lower=_strides),
    Function(_as_strided, lower=as_strided),
    COPY,
)

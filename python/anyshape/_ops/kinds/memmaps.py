"""`np.memmap`: a plan reads its elements as a plain array's, so only the types of results differ.

    m + 1, m.sum(0), m[mask]    plain
    m[1:], m.T                  a memmap of the same file
    m.copy(), np.sort(m)        a memmap of no file, whose own slices are plain

Ufuncs and indexing follow those rules. For any other function NumPy is asked, on dummies. If it
cannot tell, the type stays open, which abandons the trace only if the type comes to show.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn

from anyshape._base.originals import np
from anyshape._ops.kinds.arraylike import (
    ArrayWrapper,
    Replay,
    alias,
    has_elements,
    is_view,
    real_function,
)
from anyshape._ops.lowering.operands import is_sequence
from anyshape._ops.lowering.probing import dummy
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_symbolic_int
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.values.symbolic import to_sym
from anyshape._tracer.values.wrappers import Call, Derivation

Kind = Literal["plain", "scalar", "itself", "mapped", "unmapped", "open"]
"""What a result is. `itself` is one of the memmaps that were given."""

_LONGEST_DUMMY = 4
_OF_THE_FILE = ("filename", "mode", "offset")


class File(NamedTuple):
    """The caller's memmap, whose views share its `filename`, `mode` and `offset`."""

    guards: GuardBuilder
    source: Source


def file_of(guards: GuardBuilder, source: Source) -> File | None:
    """The file behind a memmap from outside. Later calls are held to whether it has one."""
    mapping = getattr(source.value, "_mmap", None)
    found = guards.fetch("attribute", source, mapping, f"the file of {source.label}", "_mmap")
    guards.check("has_type", found, type(mapping))
    return None if mapping is None else File(guards, source)


def as_memmap(array: np.ndarray[Any, Any], *, is_mapped: bool = False) -> np.ndarray[Any, Any]:
    view: Any = array.view(np.memmap)
    if is_mapped:
        # NumPy only passes it on, and tests it for `None`.
        view._mmap = True
    return view  # type: ignore[no-any-return]


class Memmap(ArrayWrapper):
    """A memmap, or if `opened_by` names a call, a result of it that may be one or a plain array."""

    __slots__ = ("_array", "_file", "_opened_by", "_replay")
    _array: TracedArray
    _file: File | None
    _opened_by: str
    _replay: Replay | None

    def __init__(
        self,
        array: TracedArray,
        file: File | None,
        replay: Replay | None = None,
        opened_by: str = "",
    ) -> None:
        for name, value in zip(self.__slots__, (array, file, opened_by, replay), strict=True):
            object.__setattr__(self, name, value)

    def _refuse_open(self) -> None:
        if self._opened_by:
            reason = f"whether `{self._opened_by}` gives a memmap or a plain array is not known"
            abandon(reason, "pass the memmap through `np.asarray` first")

    def _real_type(self) -> type:
        self._refuse_open()
        return np.memmap

    def _describe(self) -> str:
        return "a memmap"

    def _header(self, name: str) -> Any:
        return getattr(self._array, name)

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_FILE:
            return super().__getattr__(name)
        self._refuse_open()
        file = self._file
        return file and attribute(file.guards, file.source, name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        abandon(f"it assigns to the `{name}` of a memmap")

    def _derivation(self) -> Derivation:
        if self._replay is not None:
            self._array.storage.is_returned = True
            return self._replay._derivation()
        self._refuse_open()
        return as_memmap, [self._array]

    def _takes(self, call: Call) -> bool:
        return True

    def _make(self, call: Call) -> Any:
        if call.real is hasattr:
            self._refuse_open()
            return hasattr(as_memmap(np.empty(0)), call.args[1])
        return _MemmapCall(call).result()


class _MemmapCall:
    """One call that is given memmaps."""

    def __init__(self, call: Call) -> None:
        # A copy, since the function may go on to change the lists that it has passed.
        self.call = call.mapped(lambda value: value)
        self.given = {id(x): (x, alias(x._array)) for x in self.call.leaves() if type(x) is Memmap}
        self.name = getattr(call.real, "__name__", str(call.real))

    def result(self) -> Any:
        plain = self.call.mapped(lambda x: self.given[id(x)][1] if type(x) is Memmap else x)
        result = plain.lower()
        arrays = _arrays_in(result)
        if not arrays:
            return result
        kinds, replay = iter(self._kinds(arrays)), None
        # An array among the arguments might be written before the call is made again.
        if not any(type(x) is TracedArray and not x.is_scalar for x in self.call.leaves()):
            replay = Replay.of(self.call)
        return _rebuilt(result, replay, lambda array, how: self._typed(array, next(kinds), how))

    def _source_of(self, array: TracedArray) -> Memmap | None:
        """The memmap of which `array` is a view."""
        return next((memmap for memmap, own in self.given.values() if is_view(array, own)), None)

    def _kinds(self, arrays: list[TracedArray]) -> list[Kind]:
        real = self.call.real
        if real == "__getitem__":
            return [self._indexed(arrays[0])]
        if type(real) is np.ufunc or (isinstance(real, str) and real.startswith("__")):
            aliases = {id(own) for _, own in self.given.values()}
            return ["itself" if id(array) in aliases else "plain" for array in arrays]
        memmaps = [memmap for memmap, _ in self.given.values()]
        if all(not memmap._opened_by and has_elements(memmap.shape) for memmap in memmaps):
            dense, spaced = (_probe(self.call, step) for step in (1, 2))
            # `ravel` and its like give a view of the file only at some strides.
            is_settled = dense == spaced or all(m._array.ask("C").example for m in memmaps)
            if dense is not None and len(dense) == len(arrays) and is_settled:
                for memmap in memmaps if dense != spaced else ():
                    memmap._array.ask("C").guard()
                return dense
        return ["open"] * len(arrays)

    def _indexed(self, array: TracedArray) -> Kind:
        indexed = self.call.args[0]
        if type(indexed) is not Memmap or not is_view(array, indexed._array):
            return "plain"
        return "open" if indexed._opened_by else "mapped" if indexed._file else "plain"

    def _typed(self, array: TracedArray, kind: Kind, replay: Replay | None) -> object:
        if kind == "itself":
            found = (memmap for memmap, own in self.given.values() if own is array)
            if (memmap := next(found, None)) is not None:
                return memmap
        if kind == "plain" or (kind == "scalar" and array.is_scalar):
            return array
        if array.is_scalar:
            abandon(
                f"whether `{self.name}` gives a scalar for a memmap is not known",
                "pass the memmap through `np.asarray` first",
            )
        source = self._source_of(array)
        file = source._file if source is not None else None
        # NumPy takes a view that has no elements for one of no file.
        is_known = kind == ("mapped" if file else "unmapped") and has_elements(array.shape)
        replay = replay if source is not None else None
        if not is_known or (file and replay is None):
            return Memmap(array, None, replay, self.name)
        return Memmap(array, file, replay)


def _arrays_in(result: object) -> list[TracedArray]:
    if is_sequence(result):
        return [array for item in result for array in _arrays_in(item)]
    return [result] if type(result) is TracedArray else []


def _rebuilt(
    result: Any, replay: Replay | None, change: Callable[[TracedArray, Replay | None], object]
) -> object:
    """`result`, with `change` applied to each array in it and to the way to get that again."""
    if not is_sequence(result):
        return change(result, replay) if type(result) is TracedArray else result
    items = [
        _rebuilt(item, None if replay is None else Replay(operator.getitem, replay, i), change)
        for i, item in enumerate(result)
    ]
    kind: Any = type(result)
    return getattr(kind, "_make", kind)(items)


def _example(size: Size) -> int:
    found = build().example(to_sym(size))
    return _LONGEST_DUMMY if found is None else found


def _dummy(step: int, value: Any) -> object:
    """A small real object like `value`. A memmap's elements are `step` apart."""
    array = value._array if type(value) is Memmap else value
    if type(array) is not TracedArray or array.is_scalar:
        return _example(value) if is_symbolic_int(value) else dummy(value)
    shape = [min(_example(size), _LONGEST_DUMMY) for size in array.shape]
    made = np.ones(shape, array.dtype)
    if len(shape) > 1 and array.dtype.kind in "fc":
        # Square matrices are then positive definite.
        made += np.eye(*shape[-2:], dtype=array.dtype)
    if array is value:
        return made
    made = np.repeat(made, step, -1)[..., ::step] if shape else made
    return as_memmap(made, is_mapped=value._file is not None)


def _flattened(a: np.ndarray[Any, Any], *sizes: object, shape: object = None) -> object:
    """Takes the place of `reshape`, whose sizes would not fit a dummy."""
    return a.ravel()


def _probe(call: Call, step: int) -> list[Kind] | None:
    """What NumPy gives for dummies, unless it refuses them."""
    dummies = call.mapped(partial(_dummy, step))
    if any(issubclass(type(x), Proxy) for x in dummies.leaves()):
        return None
    # A third argument of `np.reshape` is the order.
    is_reshape = call.real == "reshape" or (call.real is np.reshape and len(call.args) < 3)
    function = _flattened if is_reshape else real_function(call)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            found = function(*dummies.args, **dummies.kwargs)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None
    return _kinds_in(found, {id(x) for x in dummies.leaves()})


def _kinds_in(found: Any, given: set[int]) -> list[Kind]:
    if isinstance(found, tuple | list):
        return [kind for item in found for kind in _kinds_in(item, given)]
    if type(found) is np.memmap:
        is_mapped = getattr(found, "_mmap", None) is not None
        return ["itself" if id(found) in given else "mapped" if is_mapped else "unmapped"]
    if isinstance(found, np.generic):
        return ["scalar"]
    return ["plain"] if type(found) is np.ndarray else []


def admit(guards: GuardBuilder, source: Source) -> Memmap:
    """The proxy of a memmap of numbers, whose plain view each call takes."""
    file = file_of(guards, source)
    view = guards.fetch("converted", source, np.asarray(source.value), source.label, np.asarray)
    return Memmap(guards.admit(view), file)

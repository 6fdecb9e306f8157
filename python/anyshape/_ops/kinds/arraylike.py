"""What the wrappers of ndarrays share: the operators, methods and attributes of an array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from anyshape._ops.lowering.emulated import memory_of
from anyshape._tracer.trace import abandon, current, paced
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import ARITHMETIC, COMPARISONS, LOOPED_OVER, Size, pinned
from anyshape._tracer.values.proxy import TracedFunction, describe
from anyshape._tracer.values.symbolic import expect, is_data_dependent
from anyshape._tracer.values.wrappers import Call, Derivation, Wrapper
from anyshape._tracer.vocabulary import Lowering


class Replay(Wrapper):
    """A call that only takes views. Made again on the real objects, it gives NumPy's own result."""

    __slots__ = ("_arguments", "_function")

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._function, self._arguments = function, arguments

    @classmethod
    def of(cls, call: Call) -> Replay:
        return cls(partial(_with_keywords, real_function(call)), tuple(call.args), {**call.kwargs})

    def _derivation(self) -> Derivation:
        return self._function, self._arguments


def _with_keywords(
    function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]
) -> object:
    return function(*args, **kwargs)


def _call_method(name: str, owner: object, /, *args: object, **kwargs: object) -> object:
    return getattr(owner, name)(*args, **kwargs)


def real_function(call: Call) -> Callable[..., Any]:
    return partial(_call_method, call.real) if isinstance(call.real, str) else call.real


def has_elements(shape: Sequence[Size]) -> bool:
    """Whether an array is known not to be empty. Later calls are held to the answer."""
    return all(not is_data_dependent(size) and expect(size, "gt", 0) for size in shape)


def is_view(result: object, array: TracedArray) -> bool:
    """Whether `result` is an array that lies in the memory of `array`."""
    if type(result) is not TracedArray or result.pending or result.is_scalar:
        return False
    return memory_of(result) is memory_of(array)


def alias(array: TracedArray) -> TracedArray:
    """`array.view()`."""
    return array.viewed(array.node)


class ArrayWrapper(Wrapper):
    """The wrapper of an ndarray. Each use of it as one becomes a `Call`."""

    __slots__ = ()
    _OWN_HEADER: tuple[str, ...] = ("dtype", "ndim", "shape")

    def _header(self, name: str) -> Any:
        """The attribute `name`, which is one of `_OWN_HEADER`."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name in self._OWN_HEADER:
            return self._header(name)
        vocabulary = current().vocabulary
        if name != "flat" and (getter := vocabulary.getter(name)):
            call = Call(operator.attrgetter(name), getter, [self], {})
            if self._takes(call):
                return self._make(call)
        elif method := vocabulary.method(name):
            return TracedFunction(type(len), name, partial(self._method, name, method))
        abandon(f"`{name}` of {describe(self)} is not supported")

    def _method(self, name: str, method: Lowering, /, *args: object, **kwargs: object) -> Any:
        call = Call(name, method, [self, *args], kwargs)
        if not self._takes(call):
            abandon(f"{describe(self)} cannot be used so")
        return self._make(call)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return int(pinned(self.shape[0], LOOPED_OVER))

    def __iter__(self) -> Iterator[Any]:
        return map(partial(operator.getitem, self), paced(range(len(self))))

    def __contains__(self, value: object) -> bool:
        abandon("a branch depends on the contents of an array")

    __hash__ = Wrapper.__hash__


def _special(name: str) -> Callable[..., Any]:
    def method(self: ArrayWrapper, *args: object) -> Any:
        return self._method(name, cast(Lowering, current().vocabulary.method(name)), *args)

    return method


for _op in (*ARITHMETIC, "matmul"):
    for _form in ("", "r") if _op == "divmod" else ("", "r", "i"):
        setattr(ArrayWrapper, f"__{_form}{_op}__", _special(f"__{_form}{_op}__"))
for _op in (*COMPARISONS, "neg", "pos", "abs", "invert", "getitem", "setitem"):
    setattr(ArrayWrapper, f"__{_op}__", _special(f"__{_op}__"))

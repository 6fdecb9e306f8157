"""Arrays of `None`, strings and other constants that a function makes, as `np.array([[None]])`.

No plan computes with one. It is a real array while tracing, and may be looked at but not written.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._tracer.sandbox.special import OPERATORS
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import is_symbolic, pinned
from anyshape._tracer.values.proxy import TracedFunction
from anyshape._tracer.values.wrappers import Call, Derivation, Wrapper

_ITEMS = (type(None), bool, int, float, complex, str, bytes)
_HEADER = ("dtype", "ndim", "shape", "size")
_METHODS = ("copy", "flatten", "item", "ravel", "reshape", "squeeze", "tolist", "transpose")


def holds_labels(array: np.ndarray[Any, Any]) -> bool:
    """Whether an array is of strings, or of objects that never change."""
    kind = array.dtype.kind
    return kind in "US" or (kind == "O" and all(type(item) in _ITEMS for item in array.flat))


def _constant(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_constant, value))
    if type(value) is slice:
        return slice(*map(_constant, (value.start, value.stop, value.step)))
    if not (type(value) in _ITEMS or value is ... or is_symbolic(value)):
        abandon("an array of objects or strings is indexed or reshaped by what is no constant")
    return pinned(value)


class Labels(Wrapper):
    __slots__ = ("_array", "_origin")

    def __init__(self, array: np.ndarray[Any, Any], origin: Derivation | None = None) -> None:
        """`origin` makes it from another, with which it may share memory."""
        object.__setattr__(self, "_array", array)
        object.__setattr__(self, "_origin", origin or (partial(array.copy, "K"), ()))

    def _real_type(self) -> type:
        return np.ndarray

    def _describe(self) -> str:
        return f"an array of the dtype {self._array.dtype}"

    def _applied(self, function: Callable[[Any], Any]) -> Any:
        result = function(self._array)
        if isinstance(result, np.str_ | np.bytes_):
            abandon(f"an element is taken from {self._describe()}", "use a list or a tuple")
        return Labels(result, (function, (self,))) if type(result) is np.ndarray else result

    def _method(self, name: str, /, *args: object, **kwargs: object) -> Any:
        options = {key: _constant(value) for key, value in kwargs.items()}
        return self._applied(operator.methodcaller(name, *_constant(args), **options))

    def __getattr__(self, name: str) -> Any:
        if name in _HEADER:
            return getattr(self._array, name)
        if name == "T":
            return self._method("transpose")
        if name not in _METHODS:
            abandon(f"`{name}` of {self._describe()} is not supported")
        return TracedFunction(type(len), name, partial(self._method, name))

    def __getitem__(self, key: object) -> Any:
        return self._method("__getitem__", key)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _refuse(self, *args: object) -> NoReturn:
        abandon(f"{self._describe()} is written or computed with", "use a list")

    __setitem__ = __setattr__ = __contains__ = __array__ = _refuse

    def _takes(self, call: Call) -> bool:
        return call.real is hasattr

    def _make(self, call: Call) -> Any:
        return hasattr(self._array, call.args[1])

    def _derivation(self) -> Derivation:
        return self._origin  # type: ignore[no-any-return]


for _name in (*OPERATORS, "__int__", "__float__", "__index__"):
    setattr(Labels, _name, Labels._refuse)

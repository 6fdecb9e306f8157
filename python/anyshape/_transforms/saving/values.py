"""The constants that a file can hold, as JSON and the bytes of arrays."""

from __future__ import annotations

import collections
import functools
import struct
import sys
import types
from collections.abc import Callable
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._named.array import NamedArray

Json: TypeAlias = Any

_DTYPES = {np.dtype(code).name: np.dtype(np.dtype(code).name) for code in "?bBhHiIqQefdFD"}
_CLASSES: tuple[Any, ...] = (
    *(bool, int, float, complex, str, bytes, tuple, list, dict, slice, range),
    *(collections.OrderedDict, collections.defaultdict, collections.deque, types.SimpleNamespace),
    *(np.ndarray, *(dtype.type for dtype in _DTYPES.values()), NamedArray),
)
_BY_NAME: dict[str, object] = {
    "None": None,
    "Ellipsis": ...,
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in _CLASSES},
}
_NAMES = {id(value): name for name, value in _BY_NAME.items()}
_ALIGNMENT = 16


def has_name(value: object) -> bool:
    """Whether every process knows this very object."""
    return id(value) in _NAMES


def is_tuple_class(value: object) -> bool:
    return type(value) is type and issubclass(value, tuple) and hasattr(value, "_fields")


def is_data(value: object) -> bool:
    """Whether a file can hold `value`, and give back one that is equal to it."""
    try:
        Writer().write(value)
    except TypeError:
        return False
    return not is_tuple_class(value)


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


def _float(bits: int) -> float:
    return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])


def _int(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise TypeError("an int of more than 64 bits")
    return number


def _dtype(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _DTYPES or not dtype.isnative:
        raise TypeError(f"the dtype {dtype}")
    return dtype.name


def order_of(array: np.ndarray[Any, Any]) -> list[int]:
    """The axes as they lie in memory, the outermost first."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


class Writer:
    """Gives the JSON of values, and collects the elements of their arrays."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.size = 0
        self._offsets: list[int] = []

    def _array(self, array: np.ndarray[Any, Any]) -> Json:
        dtype, order = _dtype(array.dtype), order_of(array)
        offset = self.size + -self.size % _ALIGNMENT
        self.arrays.append(array.transpose(order))
        self._offsets.append(offset)
        self.size = offset + array.nbytes
        return {"dtype": dtype, "shape": array.shape, "order": order, "offset": offset}

    def data(self) -> bytes:
        pieces, end = list[bytes](), 0
        for offset, array in zip(self._offsets, self.arrays, strict=True):
            pieces += bytes(offset - end), array.tobytes()
            end = offset + array.nbytes
        return b"".join(pieces)

    def write(self, value: Any) -> Json:
        """It is a `TypeError`, whose words say what `value` is, if no file can hold that."""
        if has_name(value):
            return {"name": _NAMES[id(value)]}
        if isinstance(value, np.dtype):
            return {"dtype": _dtype(value)}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value))}
        if is_tuple_class(value):
            return {"tuple_class": [value.__name__, *value._fields]}
        if type(value) not in _WRITERS:
            raise TypeError(f"a `{type(value).__name__}`")
        tag, write = _WRITERS[type(value)]
        return {tag: write(self, value)}


_WRITERS: dict[type, tuple[str, Callable[[Writer, Any], Json]]] = {
    bool: ("bool", lambda _, truth: truth),
    int: ("int", lambda _, number: _int(number)),
    float: ("float", lambda _, number: _bits(number)),
    complex: ("complex", lambda _, z: [_bits(z.real), _bits(z.imag)]),
    str: ("str", lambda _, text: text),
    bytes: ("bytes", lambda _, octets: list(octets)),
    tuple: ("tuple", lambda writer, items: [*map(writer.write, items)]),
    range: ("range", lambda _, span: [*map(_int, (span.start, span.stop, span.step))]),
    np.ndarray: ("array", Writer._array),
    DimNames: ("names", lambda _, names: names.as_tuple()),
}


def _read_array(place: Json, data: memoryview) -> np.ndarray[Any, Any]:
    shape, order = place["shape"], place["order"]
    stored = np.ndarray([shape[axis] for axis in order], place["dtype"], data, place["offset"])
    return stored.copy().transpose([order.index(axis) for axis in range(len(order))])


@functools.lru_cache(maxsize=256)
def _tuple_class(name: str, *fields: str) -> object:
    """NumPy's own class, such as that of the result of `svd`, or else a new one."""
    for home in ("numpy.linalg._linalg", "numpy.lib._arraysetops_impl"):
        if getattr(found := getattr(sys.modules.get(home), name, None), "_fields", None) == fields:
            return found
    return collections.namedtuple(name, fields, rename=True, module="anyshape")


_READERS: dict[str, Callable[[Json, memoryview], object]] = {
    **dict.fromkeys(("bool", "int", "str"), lambda value, _: value),
    "name": lambda name, _: _BY_NAME[name],
    "float": lambda bits, _: _float(bits),
    "complex": lambda parts, _: complex(*map(_float, parts)),
    "bytes": lambda octets, _: bytes(octets),
    "tuple": lambda items, data: tuple(read(item, data) for item in items),
    "range": lambda ends, _: range(*ends),
    "dtype": lambda name, _: _DTYPES[name],
    "scalar": lambda place, data: _read_array(place, data)[()],
    "array": _read_array,
    "names": lambda names, _: DimNames.unnamed(len(names)).renamed(names),
    "tuple_class": lambda names, _: _tuple_class(*names),
}


def read(value: Json, data: memoryview) -> Any:
    ((tag, content),) = value.items()
    return _READERS[tag](content, data)

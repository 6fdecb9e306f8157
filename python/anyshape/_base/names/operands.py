"""Taking the names off operands and keys, and putting them on results, whether real or traced."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from anyshape._core import DimNames, WithNames


class Nameable:
    """The base of a traced array, which takes the place of the ndarray inside a named one."""

    __slots__ = ()

    @property
    def ndim(self) -> int:
        raise NotImplementedError

    def _proxy_of(self, function: Callable[..., object]) -> Callable[..., Any]:
        """The proxy of a NumPy function."""
        raise NotImplementedError

    def _label(self, names: DimNames) -> None:
        """Records the names in the graph, which shows them when it is printed."""
        raise NotImplementedError


def is_named(value: object) -> bool:
    """Whether `value` is a `NamedArray`. Unlike `isinstance`, this runs none of its code."""
    return issubclass(type(value), WithNames)


def real_or_proxy(function: Callable[..., Any], array: object) -> Callable[..., Any]:
    """`function` if `array` is real, and its proxy if `array` is traced."""
    return array._proxy_of(function) if isinstance(array, Nameable) else function


def stripped(value: object) -> Any:
    """`value` with its plain array in the place of each named one."""
    if isinstance(value, WithNames):
        return value._array
    if type(value) is slice:
        return slice(*stripped((value.start, value.stop, value.step)))
    if not isinstance(value, (tuple, list)):
        return value
    return (tuple if isinstance(value, tuple) else list)(map(stripped, value))


def named_among(values: Iterable[object]) -> Iterator[WithNames]:
    """The named arrays that `stripped` would replace."""
    for value in values:
        if isinstance(value, WithNames):
            yield value
        elif type(value) is slice:
            yield from named_among((value.start, value.stop, value.step))
        elif isinstance(value, (tuple, list)):
            yield from named_among(value)


def unified(names: DimNames, *values: object) -> DimNames:
    """`names`, broadcast with those of all the named arrays that are `values` or lie in them."""
    for x in named_among(values):
        names = names.broadcast(x._names)
    return names


def names_of(value: object, beside: object) -> DimNames:
    """The names of any operand of an operation on the array `beside`."""
    if isinstance(value, WithNames):
        return value._names
    return unified(DimNames.unnamed(real_or_proxy(np.ndim, beside)(stripped(value))), value)


def is_mapping(value: object) -> bool:
    """Whether `value` acts as a mapping. The proxy of a dict is no instance of `Mapping`."""
    is_container = hasattr(type(value), "__getitem__")
    return is_container and hasattr(value, "items") and not hasattr(value, "__array__")


def is_xarray(value: object) -> bool:
    kind = type(value)
    return kind.__name__ in ("DataArray", "Variable", "IndexVariable") and hasattr(kind, "dims")


def refuse_xarray(value: object) -> None:
    """Raises for an object of xarray's, whose own names would go unchecked."""
    if is_xarray(value):
        raise TypeError(
            f"a NamedArray cannot be combined with a {type(value).__name__}\n"
            "help: convert one with `NamedArray.from_xarray` or `to_xarray`"
        )


def with_names(kind: type[WithNames], result: object, names: DimNames) -> Any:
    """`result` with `names` on its last dimensions. What is no array of NumPy's stays as it is."""
    if type(result) is not np.ndarray and not isinstance(result, np.generic):
        if not isinstance(result, Nameable):
            refuse_xarray(result)
            return result
        result._label(names)
    return kind(result, names if result.ndim == len(names) else names.padded(result.ndim))


def listed(names: Any) -> list[Any]:
    """One name or position, several, or a string of several such as `"H W"`, as a list."""
    if isinstance(names, str):
        return names.replace(",", " ").split()
    if isinstance(names, set | frozenset):
        raise TypeError("dimensions are listed in order, and a set has none")
    return [names] if is_single(names) else list(names)


def is_single(dims: object) -> bool:
    """Whether `dims` points at one dimension, and is no collection."""
    if isinstance(dims, str):
        return dims.isidentifier() or dims == "*"
    if type(dims) is int:
        return True
    if isinstance(dims, np.ndarray | WithNames | Nameable):
        return not stripped(dims).ndim
    return not hasattr(type(dims), "__iter__")


# Keys, as in `x[0, mask]` or `x[{"H": 0}]`.

_BASIC = frozenset((int, slice, type(None), type(Ellipsis)))


def _part(item: object, array: object) -> Any:
    """An item of a key as `DimNames.indexed` takes it."""
    if type(item) in _BASIC:
        return item
    if isinstance(item, str):
        raise IndexError(
            f"a name such as {item!r} is no index\nhelp: index by name as in `x[{{{item!r}: 0}}]`"
        )
    positions = real_or_proxy(np.asarray, array)(stripped(item))
    return unified(DimNames.unnamed(positions.ndim), item), positions.dtype.kind == "b"


def _by_position(names: DimNames, key: dict[str | int, object]) -> tuple[object, ...]:
    """The tuple for a key such as `{"H": 0}`."""
    items = dict(zip(names.axes(list(key)), key.values(), strict=True))
    for item in items.values():
        if item is None or item is Ellipsis or isinstance(item, bool):
            raise IndexError(f"{item!r} cannot index one dimension")
    return tuple(items.get(axis, slice(None)) for axis in range(len(names)))


def resolved(x: WithNames, key: Any) -> tuple[Any, DimNames]:
    """`key` as NumPy takes it, and the names of `x[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, items)):
        return key, x._names.indexed(items)
    if isinstance(key, str) and x._array.dtype.names:
        return key, x._names.outer(DimNames.unnamed(x._array.dtype[key].ndim))
    if is_mapping(key):
        return resolved(x, _by_position(x._names, key))
    return stripped(key), x._names.indexed([_part(item, x._array) for item in items])

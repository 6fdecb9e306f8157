"""The annotations of arrays, such as `Float[np.ndarray, "n 3"]`, as they are at run time.

Each is a class, so that `|`, `Optional` and `isinstance` take it.
"""

from __future__ import annotations

import copyreg
import functools
import sys
import typing
from typing import Any, NoReturn

import numpy as np

from anyshape import _core, _pickle
from anyshape._base.contracts.hints import Unknown, is_union, unaliased

_NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
"""Python's numbers, with the dtypes that they count as where an array of rank 0 is allowed."""


def _classes(kind: Any) -> tuple[type, ...]:
    """The classes that the first part of an annotation names. `object` is any array."""
    if kind is getattr(sys.modules.get("numpy.typing"), "ArrayLike", _classes):
        return (object, *_NUMBERS)
    kind = unaliased(kind)
    if is_union(kind):
        return tuple(each for member in typing.get_args(kind) for each in _classes(member))
    kind = typing.get_origin(kind) or kind
    if kind is Any or isinstance(kind, Unknown):
        return (object,)
    if not isinstance(kind, type):
        raise TypeError(f"the first part of an annotation is a class of arrays, not {kind!r}")
    return (kind,)


class ArrayAnnotation(type):
    """The class of `Float[np.ndarray, "n 3"]` and its like.

    It holds only plain data, because cloudpickle copies a class field by field.
    """

    _family: Family
    _kind: Any
    _shape: str
    _arrays: tuple[type, ...]
    """The classes of the arrays that it takes."""
    _numbers: tuple[type, ...]
    """The classes of the Python numbers that it takes."""

    def __instancecheck__(cls, value: object) -> bool:
        return _contract(cls).accepts((value,))

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{cls!r} is an annotation, and makes no array")

    def __repr__(cls) -> str:
        return cls.__name__


@functools.lru_cache(maxsize=1024)
def _contract(annotation: ArrayAnnotation) -> _core.Contract:
    from anyshape._base.contracts.expectation import contract_of_value

    return contract_of_value(annotation)


class Family(type):
    """The class of `Float` and its like: a set of dtypes, which a subscript makes an annotation."""

    _dtypes: tuple[str, ...]
    """How the names of its dtypes start."""

    def __getitem__(cls, item: Any) -> ArrayAnnotation:
        if not (type(item) is tuple and len(item) == 2 and isinstance(item[1], str)):
            raise TypeError(f"{cls!r} takes a class and a shape, as in {cls._example()}")
        return _annotation(cls, item[0], item[1].strip())

    def __instancecheck__(cls, value: object) -> NoReturn:
        raise TypeError(f"{cls!r} needs a class and a shape, as in {cls._example()}")

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{cls!r} takes square brackets, as in {cls._example()}")

    def __repr__(cls) -> str:
        return cls.__name__

    def _example(cls) -> str:
        return f'`{cls!r}[np.ndarray, "rows columns"]`, or `{cls!r}[np.ndarray, "..."]` for any'


def family(name: str, *dtypes: str) -> Family:
    return Family(name, (), {"_dtypes": dtypes, "__module__": "anyshape"})


def _narrower(outer: Family, inner: Family) -> Family:
    """The family of an annotation that wraps another."""
    for narrow, wide in ((inner, outer), (outer, inner)):
        pattern = _core.ArrayPattern(wide._dtypes, "")
        if all(map(pattern.allows, narrow._dtypes)):
            return narrow
    raise ValueError(f"{outer!r} cannot wrap {inner!r}, since neither includes the other")


@functools.lru_cache(maxsize=1024)
def _annotation(family: Family, kind: Any, shape: str) -> ArrayAnnotation:
    if isinstance(kind, ArrayAnnotation):
        return _narrower(family, kind._family)[kind._kind, f"{shape} {kind._shape}"]
    pattern, classes = _core.ArrayPattern(family._dtypes, shape), _classes(kind)
    may_be_scalar = all(is_run for _, _, is_run, _ in pattern.axes())
    numbers = tuple(
        each for each in classes if may_be_scalar and _NUMBERS.get(each) in pattern.dtypes()
    )
    arrays = tuple(each for each in classes if each not in _NUMBERS)
    written = " | ".join("Any" if each is object else each.__name__ for each in classes)
    name = f'{family!r}[{written}, "{shape}"]'
    if not (arrays or numbers):
        raise ValueError(f"no value can be a {name}")
    if np.ndarray in arrays:
        # A reduction gives a scalar where its notation says an array of rank 0.
        arrays += (np.generic, _core.WithNames)
    fields = {"_family": family, "_kind": kind, "_shape": shape}
    fields |= {"_arrays": arrays, "_numbers": numbers, "__module__": "builtins"}
    return ArrayAnnotation(name, (), fields)


def _reduce(annotation: ArrayAnnotation) -> Any:
    return _pickle.reduce(
        annotation._family, "__getitem__", ((annotation._kind, annotation._shape),)
    )


copyreg.pickle(ArrayAnnotation, _reduce)

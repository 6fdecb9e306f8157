"""The annotations of arrays, as they are at run time.

`Float` is a `Family`, a set of dtypes, and `Float[np.ndarray, "n 3"]` is an `ArrayAnnotation`. Each
is a class, so that `|`, `Optional` and `isinstance` take it. A type checker sees neither: to it a
family is `typing.Annotated`, which leaves the class of the array.
"""

from __future__ import annotations

import copyreg
import functools
import operator
import re
import sys
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from anyshape import _core, _pickle
from anyshape._base.type_forms import NUMBERS


class UnknownFamily(NameError):
    """An undefined name is used as a family, as in `Flaot[np.ndarray, "n"]`."""


class Unknown:
    """A name in an annotation that exists only for type checkers. It acts as `Any`."""

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __getitem__(self, item: object) -> Unknown:
        match item:
            case (type() as kind, str()) if hasattr(kind, "shape"):
                raise UnknownFamily
        return self

    def __call__(self, *args: object, **kwargs: object) -> Unknown:
        return self

    def __iter__(self) -> Iterator[Unknown]:
        yield self

    def __or__(self, other: object) -> object:
        return operator.or_(Any, other)

    def __ror__(self, other: object) -> object:
        return operator.or_(other, Any)

    def __repr__(self) -> str:
        return "Any"


def unaliased(annotation: Any) -> Any:
    """What is behind a `type` alias, a `NewType`, `Annotated` or a bounded type variable."""
    if isinstance(annotation, typing.TypeVar):
        members = annotation.__constraints__ or (annotation.__bound__ or Any,)
        return unaliased(functools.reduce(operator.or_, members))
    origin = typing.get_origin(annotation)
    if origin is typing.Annotated:
        return unaliased(annotation.__origin__)
    if type(origin or annotation).__name__ == "TypeAliasType":
        return unaliased((origin or annotation).__value__)
    if isinstance(annotation, typing.NewType):
        return unaliased(annotation.__supertype__)
    return annotation


def is_union(annotation: object) -> bool:
    return typing.get_origin(annotation) in (typing.Union, types.UnionType)


def _classes(kind: object) -> tuple[type, ...]:
    """The classes that the first part of an annotation names. `object` is any array."""
    if kind is getattr(sys.modules.get("numpy.typing"), "ArrayLike", _classes):
        return (object, *NUMBERS)
    kind = unaliased(kind)
    if is_union(kind):
        return tuple(each for member in typing.get_args(kind) for each in _classes(member))
    kind = typing.get_origin(kind) or kind
    if kind is Any or isinstance(kind, Unknown):
        return (object,)
    if not isinstance(kind, type):
        raise TypeError(f"the first part of an annotation is a class of arrays, not {kind!r}")
    return (kind,)


def usual_first(dtypes: Iterable[str]) -> list[str]:
    """Those of a family's dtypes that NumPy has, from the most usual."""

    def unusualness(name: str) -> tuple[int, str, int]:
        rank = ("float64", "int64", "float32", name).index(name)
        return rank, np.dtype(name).kind, -np.dtype(name).itemsize

    return sorted(set(dtypes) - {"bfloat16"}, key=unusualness)


class ArrayAnnotation(type):
    """The class of `Float[np.ndarray, "n 3"]` and its like.

    It holds only plain data, because cloudpickle copies a class field by field.
    """

    _family: Family
    _kind: object
    _shape: str
    _arrays: tuple[type, ...]
    """The classes of the arrays that it takes."""
    _numbers: tuple[type, ...]
    """The classes of the Python numbers that it takes."""

    def __instancecheck__(cls, value: object) -> bool:
        from anyshape._base.contracts.functions import is_instance

        return is_instance(value, cls)

    def _tensor_type(cls) -> _core.TensorType | None:
        """The type of its usual arrays, unless it leaves their rank or some size open."""
        pattern = cls._family._pattern(cls._shape)
        allowed = usual_first(pattern.dtypes())
        if not (allowed and pattern.has_plain_shape()):
            return None
        return pattern.tensor_type().with_scalar_type(allowed[0]).with_device("cpu")

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{cls!r} is an annotation, and makes no array")

    def __repr__(cls) -> str:
        return cls.__name__


class Family(type):
    """The class of `Float` and its like: a set of dtypes, which a subscript makes an annotation."""

    _dtypes: tuple[str, ...]
    """The prefixes of the names of its dtypes: `"float"` allows `float32`."""
    _listed: tuple[str | re.Pattern[str], ...] | None = None
    """In their place, the dtypes of a family that was made with jaxtyping."""

    def _pattern(cls, shape: str) -> _core.ArrayPattern:
        test = None if cls._listed is None else functools.partial(_is_listed, cls._listed)
        return _core.ArrayPattern(cls._dtypes, shape, test)

    def __getitem__(cls, item: object) -> ArrayAnnotation:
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


def _is_listed(listed: tuple[str | re.Pattern[str], ...], dtype: Any) -> bool:
    """Whether jaxtyping's name for a dtype is in the list of one of its families."""
    is_by_class = hasattr(dtype, "type") and not getattr(dtype, "names", None)
    name = dtype.type.__name__ if is_by_class else str(dtype)
    name = name if isinstance(dtype, np.dtype) else name.rpartition(".")[2]
    return any(each == name if isinstance(each, str) else each.match(name) for each in listed)


def listed_family(name: str, dtypes: Iterable[str | re.Pattern[str]]) -> Family:
    return Family(name, (), {"_dtypes": (), "_listed": (*dtypes,), "__module__": "anyshape"})


def family(name: str, *dtypes: str) -> Family:
    return Family(name, (), {"_dtypes": dtypes, "__module__": "anyshape"})


_PREFIXES = {
    "Shaped": [""],
    "Num": ["int", "uint", "float", "bfloat", "complex"],
    "Real": ["int", "uint", "float", "bfloat"],
    "Inexact": ["float", "bfloat", "complex"],
    "Integer": ["int", "uint"],
    "Float": ["float", "bfloat"],
}
_BY_OWN_NAME = (
    *("Bool", "Int", "UInt", "Complex", "Complex64", "Complex128"),
    *("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"),
    *("BFloat16", "Float16", "Float32", "Float64"),
)
FAMILIES = {name: family(name, *prefixes) for name, prefixes in _PREFIXES.items()}
FAMILIES |= {name: family(name, name.lower()) for name in _BY_OWN_NAME}


def _narrower(outer: Family, inner: Family) -> Family:
    """The family of a nested annotation, such as `Num[Float[np.ndarray, "n"], "batch"]`."""
    for narrow, wide in ((inner, outer), (outer, inner)):
        pattern = _core.ArrayPattern(wide._dtypes, "")
        if all(map(pattern.allows, narrow._dtypes)):
            return narrow
    raise ValueError(f"{outer!r} cannot wrap {inner!r}, since neither includes the other")


@functools.lru_cache(maxsize=1024)
def _annotation(family: Family, kind: object, shape: str) -> ArrayAnnotation:
    if isinstance(kind, ArrayAnnotation):
        return _narrower(family, kind._family)[kind._kind, f"{shape} {kind._shape}"]
    pattern, classes = family._pattern(shape), _classes(kind)
    may_be_scalar = all(is_run for _, _, is_run, _ in pattern.axes())
    numbers = tuple(
        each for each in classes if may_be_scalar and NUMBERS.get(each) in pattern.dtypes()
    )
    arrays = tuple(each for each in classes if each not in NUMBERS)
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


def _reduce(annotation: ArrayAnnotation) -> _pickle.Reduced:
    subscript = annotation._kind, annotation._shape
    return _pickle.reduce(annotation._family, "__getitem__", (subscript,))


copyreg.pickle(ArrayAnnotation, _reduce)

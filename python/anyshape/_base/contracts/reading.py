"""Reading annotations: ours, jaxtyping's, and those of `typing` that may hold them.

Each annotation becomes a tree of `Expectation`s. Only one that mentions an array is checked, and
only as deep as the arrays lie: of `tuple[Float[np.ndarray, "n"], str]`, the length and the array.
"""

from __future__ import annotations

import builtins
import collections.abc as abc
import functools
import re
import sys
import typing
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, Literal

import numpy as np

from anyshape._base.contracts import trees
from anyshape._base.contracts.annotations import (
    FAMILIES,
    ArrayAnnotation,
    Family,
    Unknown,
    UnknownFamily,
    is_union,
    listed_family,
    unaliased,
)
from anyshape._base.contracts.expectations import Expectation, Form
from anyshape._base.contracts.signatures import annotations_of_class


def _of_array(annotation: ArrayAnnotation) -> Expectation:
    pattern = annotation._family._pattern(annotation._shape)
    array = Expectation("array", annotation, annotation._arrays, pattern=pattern, is_of_array=True)
    if not annotation._numbers:
        return array
    numbers = [Expectation("instance", number, (number,)) for number in annotation._numbers]
    parts = (*[array] * bool(annotation._arrays), *numbers)
    return Expectation("union", annotation, parts=parts, is_of_array=True)


_DEEPEST = 12
"""How far an annotation is followed, since an alias may name itself."""
_WIDER = {float: (float, int, np.floating), complex: (complex, float, int), int: (int, np.integer)}
"""The classes that the annotation of a number accepts."""
_FORMS = ("Annotated", "Optional", "Union", "Sequence", "Mapping", "List", "Tuple", "Dict")
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
"""What may wrap the annotation of a field."""
_CONTAINERS = {name: getattr(typing, name) for name in _FORMS}


class Namespace(dict[str, object]):
    """The names that a quoted annotation sees. One imported only for type checkers is `Unknown`."""

    def __init__(self, outer: Mapping[str, object], local: Mapping[str, object]) -> None:
        super().__init__(local)
        self.outer = outer

    def __missing__(self, name: str) -> object:
        # Linters move `Sequence` and its like under `TYPE_CHECKING`, and arrays may lie in them.
        for namespace in (self.outer, vars(builtins), _CONTAINERS):
            if name in namespace:
                return self.setdefault(name, namespace[name])
        if name in FAMILIES:
            raise NameError(f"`{name}` must be imported at run time, not under `TYPE_CHECKING`")
        if logging := sys.modules.get("logging"):
            logging.getLogger("anyshape").info("`%s` in an annotation is not defined", name)
        return Unknown()


def _is_jaxtypings(annotation: object, attribute: str) -> bool:
    return type(annotation).__module__.startswith("jaxtyping") and hasattr(annotation, attribute)


def own_form(annotation: Any) -> Any:
    """Our form of an array's annotation that was made by jaxtyping. Any other stays as it is."""
    if not _is_jaxtypings(annotation, "dim_str"):
        return annotation
    name, dtypes = annotation.dtype.__name__, annotation.dtypes
    if not isinstance(dtypes, abc.Iterable):
        # A subclass of `Shaped`, which has a marker in the place of a list.
        name = "Shaped"
    is_standard = dtypes == getattr(getattr(sys.modules["jaxtyping"], name, None), "dtypes", None)
    ours = FAMILIES[name] if is_standard and name in FAMILIES else listed_family(name, dtypes)
    return ours[annotation.array_type, annotation.dim_str]


def _of_tree(annotation: Any, leaf: Expectation) -> Expectation:
    split = functools.partial(trees.split_tree, annotation.structure, leaf.is_outline_of)
    return Expectation(
        "parts", annotation, parts=(leaf,), split=split, structure=annotation.structure
    )


def _unqualified(annotation: object, scope: Namespace) -> tuple[object, set[str]]:
    """The annotation of a field, and the `_QUALIFIERS` that were around it."""
    if isinstance(annotation, typing.ForwardRef):
        # A `TypedDict` copies the fields of its bases, which may be from other modules.
        module = sys.modules.get(annotation.__forward_module__ or "")
        scope = Namespace(vars(module), scope) if module else scope
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        annotation = _evaluated(annotation, scope)
    if (name := getattr(typing.get_origin(annotation), "_name", "")) not in _QUALIFIERS:
        return annotation, set()
    inner, others = _unqualified(typing.get_args(annotation)[0], scope)
    return inner, {name, *others}


def _of_record(kind: type, depth: int) -> Expectation:
    """A dataclass, a named tuple or a `TypedDict`, with those of its fields that have arrays."""
    is_dict = issubclass(kind, dict) and not is_dataclass(kind)
    checks, required = {}, set(getattr(kind, "__required_keys__", ()))
    for owner in reversed(kind.__mro__):
        module = sys.modules.get(owner.__module__)
        scope = Namespace(vars(module) if module else {}, {kind.__name__: kind})
        for name, written in annotations_of_class(owner).items():
            annotation, qualifiers = _unqualified(written, scope)
            checks[name] = expectation_of(annotation, scope, depth + 3, has_fields=True)
            # `__required_keys__` does not see a qualifier in quotes.
            if "NotRequired" in qualifiers:
                required.discard(name)
            elif "Required" in qualifiers:
                required.add(name)
    if not (checks := {name: each for name, each in checks.items() if each.has_arrays}):
        return _instance(kind)
    keys = [name if is_dict else trees.Attribute(name) for name in checks]
    split = functools.partial(trees.split_record, keys, required)
    classes = (dict if is_dict else kind,)
    return Expectation("parts", kind, classes, (*checks.values(),), split=split)


def _is_record(kind: object) -> bool:
    marks = ("__dataclass_fields__", "__required_keys__", "_field_defaults")
    return isinstance(kind, type) and any(hasattr(kind, mark) for mark in marks)


def _instance(annotation: object) -> Expectation:
    """A value that is no array. It is checked only where it tells the members of a union apart."""
    kind: Any = typing.get_origin(annotation) or annotation
    if kind is Literal:
        return Expectation("instance", annotation, tuple(map(type, typing.get_args(annotation))))
    try:
        issubclass(object, kind)
    except TypeError:
        kind = object
    return Expectation("instance", annotation, _WIDER.get(kind, (object if kind is Any else kind,)))


def _unchecked(part: Expectation) -> Expectation:
    return part if part.has_arrays else Expectation("instance", part.annotation)


def _evaluated(text: str, scope: Mapping[str, object]) -> object:
    """The value of a quoted annotation. An error in one that names no family is ignored."""
    try:
        return eval(text.strip(), {}, scope)
    except UnknownFamily:
        raise NameError(
            f"`{text}` has a shape, but its family is not defined"
            "\nhelp: check the spelling, and import it at run time, not under `TYPE_CHECKING`"
        ) from None
    except Exception:
        if set(re.findall(r"(\w+)\[", text)).isdisjoint(FAMILIES):
            return Any
        raise


def expectation_of(
    annotation: object,
    scope: Mapping[str, object],
    depth: int = 0,
    *,
    has_fields: bool = False,
    is_leaf: bool = False,
) -> Expectation:
    """What `annotation` asks, of the fields of records too if `has_fields`.

    Any quoted part of it is evaluated in `scope`. The leaf of a tree is read whole, arrays or not,
    since `PyTree[tuple[int, int]]` must tell a pair of ints from a pair of pairs.
    """
    if depth >= _DEEPEST:
        return _instance(Any)
    read = functools.partial(
        expectation_of, scope=scope, depth=depth + 1, has_fields=has_fields, is_leaf=is_leaf
    )
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return read(_evaluated(annotation, scope))
    annotation = unaliased(type(None) if annotation is None else annotation)
    if isinstance(annotation, Family):
        raise TypeError(f"{annotation!r} needs a class and a shape, as in {annotation._example()}")
    annotation = own_form(annotation)
    if isinstance(annotation, ArrayAnnotation):
        return _of_array(annotation)
    is_tree = isinstance(annotation, trees.TreeAnnotation) or _is_jaxtypings(annotation, "leaftype")
    if is_tree:
        return _of_tree(annotation, read(typing.cast(Any, annotation).leaftype, is_leaf=True))
    if has_fields and _is_record(record := typing.get_origin(annotation) or annotation):
        return _of_record(typing.cast(type, record), depth)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if is_union(annotation):
        return Expectation("union", annotation, parts=tuple(map(read, arguments)))
    if not (isinstance(origin, type) and issubclass(origin, abc.Collection) and arguments):
        return _instance(annotation)
    form: Form = "items"
    if issubclass(origin, abc.Mapping):
        form, arguments = "values", arguments[-1:]
    elif origin is tuple and arguments[-1] is not Ellipsis:
        form = "tuple"
    elif issubclass(origin, abc.Sequence):
        arguments = arguments[:1]
    else:
        return _instance(annotation)
    parts = tuple(map(read, arguments))
    if is_leaf:
        return Expectation(form, annotation, (origin,), parts)
    if not any(part.has_arrays for part in parts):
        return _instance(annotation)
    return Expectation(form, annotation, (origin,), tuple(map(_unchecked, parts)))

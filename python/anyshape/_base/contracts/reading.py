"""Reading one annotation into its `Expectation`.

Only an annotation that mentions an array is checked, and only as deep as the arrays lie.
"""

from __future__ import annotations

import builtins
import collections.abc as abc
import functools
import logging
import re
import typing
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from anyshape._base.contracts import families
from anyshape._base.contracts.annotations import ArrayAnnotation, Family
from anyshape._base.contracts.annotations import family as make_family
from anyshape._base.contracts.expectation import Expectation, of_array
from anyshape._base.contracts.hints import Unknown, UnknownFamily, is_union, unaliased

_DEEPEST = 12
"""How far an annotation is followed, since an alias may name itself."""
_WIDER = {float: (float, int, np.floating), complex: (complex, float, int), int: (int, np.integer)}
"""What else a number's annotation lets through."""
_FORMS = ("Annotated", "Optional", "Union", "Sequence", "Mapping", "List", "Tuple", "Dict")
_CONTAINERS = {name: getattr(typing, name) for name in _FORMS}


class Scope(dict[str, Any]):
    """The names that a quoted annotation sees. One imported only for type checkers is `Unknown`."""

    def __init__(self, outer: Mapping[str, Any], local: Mapping[str, Any]) -> None:
        super().__init__(local)
        self.outer = outer

    def __missing__(self, name: str) -> Any:
        # Linters move `Sequence` and its like under `TYPE_CHECKING`, and arrays may lie in them.
        for namespace in (self.outer, vars(builtins), _CONTAINERS):
            if name in namespace:
                return self.setdefault(name, namespace[name])
        if name in families.__all__:
            raise NameError(f"`{name}` must be imported at run time, not under `TYPE_CHECKING`")
        logging.getLogger("anyshape").info("`%s` in an annotation is not defined", name)
        return Unknown()


def _from_jaxtyping(annotation: Any) -> ArrayAnnotation:
    """Our form of an annotation that was made by jaxtyping."""
    name, dtypes = annotation.dtype.__name__, annotation.dtypes
    ours = getattr(families, name, None) if dtypes == annotation.dtype.dtypes else None
    ours = ours or make_family(name, *map(str, dtypes))
    return ours[annotation.array_type, annotation.dim_str]


def _instance(annotation: Any) -> Expectation:
    """A value that is no array. It is checked only where it tells the members of a union apart."""
    kind = typing.get_origin(annotation) or annotation
    if kind is Literal:
        return Expectation("instance", annotation, tuple(map(type, typing.get_args(annotation))))
    try:
        issubclass(object, kind)
    except TypeError:
        kind = object
    return Expectation("instance", annotation, _WIDER.get(kind, (object if kind is Any else kind,)))


def _unchecked(part: Expectation) -> Expectation:
    return part if part.has_arrays else Expectation("instance", part.annotation)


def _evaluated(text: str, scope: Mapping[str, Any]) -> Any:
    """The value of a quoted annotation. One that is none of our business need not have any."""
    try:
        return eval(text.strip(), {}, scope)
    except UnknownFamily:
        raise NameError(
            f"`{text}` has a shape, but its family is not defined"
            "\nhelp: check the spelling, and import it at run time, not under `TYPE_CHECKING`"
        ) from None
    except Exception:
        if set(re.findall(r"(\w+)\[", text)).isdisjoint(families.__all__):
            return Any
        raise


def expectation_of(annotation: Any, scope: Mapping[str, Any], depth: int = 0) -> Expectation:
    """What `annotation` asks. Any quoted part of it is evaluated in `scope`."""
    if depth == _DEEPEST:
        return _instance(Any)
    read = functools.partial(expectation_of, scope=scope, depth=depth + 1)
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return read(_evaluated(annotation, scope))
    annotation = unaliased(type(None) if annotation is None else annotation)
    if isinstance(annotation, Family):
        raise TypeError(f"{annotation!r} needs a class and a shape, as in {annotation._example()}")
    if type(annotation).__module__.startswith("jaxtyping") and hasattr(annotation, "dim_str"):
        annotation = _from_jaxtyping(annotation)
    if isinstance(annotation, ArrayAnnotation):
        return of_array(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if is_union(annotation):
        return Expectation("union", annotation, parts=tuple(map(read, arguments)))
    if not (isinstance(origin, type) and issubclass(origin, abc.Collection) and arguments):
        return _instance(annotation)
    form: Any = "items"
    if issubclass(origin, abc.Mapping):
        form, arguments = "values", arguments[-1:]
    elif origin is tuple and arguments[-1] is not Ellipsis:
        form = "tuple"
    elif issubclass(origin, abc.Sequence):
        arguments = arguments[:1]
    else:
        return _instance(annotation)
    parts = tuple(_unchecked(read(argument)) for argument in arguments)
    if not any(part.has_arrays for part in parts):
        return _instance(annotation)
    return Expectation(form, annotation, (origin,), parts)

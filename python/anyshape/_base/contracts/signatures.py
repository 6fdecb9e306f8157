"""Finding the annotations of a function, and the local names that quoted ones need."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import types
from collections.abc import Callable

RESULT = "return"


def source_function(function: Callable[..., object]) -> Callable[..., object]:
    """The function whose source has the annotations: behind decorators, methods and partials."""
    function = inspect.unwrap(function)
    if isinstance(function, types.MethodType):
        return source_function(function.__func__)
    if isinstance(function, functools.partial):
        return source_function(function.func)
    call = inspect.getattr_static(type(function), "__call__", None)
    is_in_python = hasattr(call, "__wrapped__") or inspect.isfunction(call)
    return source_function(call) if call is not None and is_in_python else function


def local_names(
    function: Callable[..., object], frame: types.FrameType | None
) -> dict[str, object]:
    """The locals that quoted annotations name, from the frames that define `function`."""
    quoted = " ".join(map(repr, quoted_annotations(function)))
    words, origin = set(re.findall(r"\w+", quoted)), source_function(function)
    found: dict[str, object] = {}
    while words and frame is not None:
        if getattr(origin, "__qualname__", "").startswith(f"{frame.f_code.co_qualname}."):
            found = {word: frame.f_locals[word] for word in words & set(frame.f_locals)} | found
        frame = frame.f_back
    return found


def quoted_annotations(function: Callable[..., object]) -> list[object]:
    """The annotations that are or contain a string. An `ArrayAnnotation` prints with no `'`."""
    return [each for each in annotations_of(signature_of(function)).values() if "'" in repr(each)]


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def annotations_of_class(kind: type) -> dict[str, object]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(kind)


def annotations_of(signature: inspect.Signature) -> dict[str, object]:
    found = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    found[RESULT] = signature.return_annotation
    return {name: each for name, each in found.items() if each is not signature.empty}

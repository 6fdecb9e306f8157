"""The messages that report a broken contract."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from types import CodeType
from typing import Any, NamedTuple, get_args

from anyshape._base.contracts.annotations import ArrayAnnotation, is_union
from anyshape._base.contracts.signatures import RESULT
from anyshape._base.contracts.trees import Route, route_text
from anyshape._base.errors import ContractError
from anyshape._base.names.operands import is_named

Path = Sequence[Hashable]
"""The name of a parameter or `return`, and then the keys that lead to a value inside it."""
Binding = tuple[str, str, Path, int | None]
"""A name, its size, the array that bound it and the axis, which `*batch` does not have."""


def _expression(path: Path) -> str:
    name = "result" if path[0] == RESULT else str(path[0])
    return name + route_text(path[1:])


def _routes(path: Path) -> list[Route]:
    return [step for step in path if type(step) is Route]


def path_text(path: Path) -> str:
    """The value at `path`, as a sentence names it."""
    return "the result" if list(path) == [RESULT] else f"`{_expression(path)}`"


def array_text(dtype: object, sizes: Sequence[object], names: Sequence[str | None] = ()) -> str:
    axes = [f"{name}={size}" if name else str(size) for name, size in zip_longest(names, sizes)]
    return f"{str(dtype).rpartition('.')[2]}[{', '.join(axes)}]"


def describe(value: Any) -> str:
    """The type of `value`, in the notation of `TensorType` if it is an array."""
    kind = type(value)
    if isinstance(getattr(value, "shape", None), Sequence) and hasattr(value, "dtype"):
        text = array_text(value.dtype, value.shape, value.names if is_named(value) else ())
        return text if kind.__module__ in ("numpy", "anyshape") else f"{text}, a `{kind.__name__}`"
    if kind in (tuple, list):
        return f"a {kind.__name__} of {len(value)}"
    return "None" if value is None else f"a `{kind.__name__}`"


def annotation_text(annotation: object) -> str:
    if is_union(annotation):
        return " | ".join(map(annotation_text, get_args(annotation)))
    if annotation is type(None):
        return "None"
    text = annotation.__name__ if type(annotation) is type else repr(annotation)
    return re.sub(r"\b(typing|collections\.abc|numpy)\.", "", text)


class Violation(NamedTuple):
    """A value that does not fit its annotation."""

    path: Path
    problem: str
    annotation: object
    actual: str
    bindings: Sequence[Binding]
    is_transposed: bool

    def types(self) -> list[str]:
        return [f"  expected: {annotation_text(self.annotation)}", f"  actual:   {self.actual}"]

    def advice(self) -> list[str]:
        if self.is_transposed:
            fix = "" if self.path[0] == RESULT else f"; did you mean `{_expression(self.path)}.T`?"
            return [f"help: it would fit if it were transposed{fix}"]
        if " is named " in self.problem:
            return ["help: `align_to` reorders axes by name, and `rename` changes their names"]
        if self.actual == "None" and list(self.path) == [RESULT]:
            return ["help: is a `return` missing?"]
        if self.actual.startswith("a list") and isinstance(self.annotation, ArrayAnnotation):
            return [f"help: make it an array with `np.asarray({_expression(self.path)})`"]
        return []


def contract_error(function: str, code: CodeType | None, *fields: Any) -> ContractError:
    """The exception for the `Violation` that has these fields."""
    violation = Violation(*fields)
    culprit = f"{'' if violation.path[0] == RESULT else 'argument '}{path_text(violation.path)}"
    lines = [f"{culprit} of {function} breaks its contract: {violation.problem}"]
    if code:
        file = os.path.basename(code.co_filename)
        lines.append(f"  {file}:{code.co_firstlineno} in {code.co_name}")
    lines += violation.types()
    for name, size, source, axis in violation.bindings:
        if "?" in name and _routes(source) != _routes(violation.path):
            continue  # It is the size of another leaf.
        place = "" if axis is None else f"axis {axis} of "
        lines.append(f"  {name} = {size}, from {place}{path_text(source)}")
    return ContractError("\n".join(lines + violation.advice()))


def no_size(text: str, value: object) -> ContractError:
    """The exception for an `{argument}` that is no integer."""
    return ContractError(f"`{text}` in a shape must be an integer, and is {reprlib.repr(value)}")

"""What an annotation asks of a value, in the form that Rust reads."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from anyshape import _core
from anyshape._base.contracts import trees

Form = Literal["instance", "array", "union", "tuple", "items", "values", "parts"]


@dataclass(frozen=True)
class Expectation:
    """One node of a tree with the structure of the annotation."""

    form: Form
    annotation: object
    classes: tuple[type, ...] = (object,)
    parts: tuple[Expectation, ...] = ()
    pattern: _core.ArrayPattern | None = None
    is_of_array: bool = False
    """Whether it comes from an `ArrayAnnotation`. One that allows a number too is a union."""
    split: trees.Split | None = None
    """What finds the parts, if the form is `parts`."""
    structure: str | None = None
    """That of a tree, if it is named."""

    def is_outline_of(self, value: Any, type_of: trees.TypeOf) -> bool:
        """Whether the classes of `value` and of its parts fit. A tree stops at such a value."""
        if self.form == "union":
            return any(part.is_outline_of(value, type_of) for part in self.parts)
        kind = type_of(value)
        if self.classes == (object,):
            if self.form == "parts":
                is_leaf = self.parts[0].is_outline_of
                leaves, _ = trees.flattened(value, is_leaf, type_of)
                return all(is_leaf(leaf, type_of) for _, leaf in leaves)
            is_container = issubclass(kind, list | dict)
            return self.form == "array" and not is_container and hasattr(value, "shape")
        if not issubclass(kind, self.classes):
            return False
        if self.split:
            return not isinstance(self.split(value, type_of, {}), str)
        if self.form not in ("tuple", "items", "values"):
            return True
        items = value.values() if self.form == "values" else value
        pairs = zip(itertools.cycle(self.parts), items)
        return (self.form != "tuple" or len(value) == len(self.parts)) and all(
            part.takes_anything or part.is_outline_of(item, type_of) for part, item in pairs
        )

    @property
    def takes_anything(self) -> bool:
        return self.form == "instance" and self.classes == (object,)

    def require_trees_for_leaves(self) -> None:
        """Refuses a `?name` that is in no tree with a named structure."""
        for name, *_ in self.pattern.axes() if self.pattern else ():
            if name and name.startswith("?"):
                raise ValueError(
                    f"`{name}` in {self.annotation!r} is a size for each leaf of a tree"
                    '\nhelp: put it in a tree whose structure has a name, as in `PyTree[..., "T"]`'
                )
        for part in () if self.structure else self.parts:
            part.require_trees_for_leaves()

    def patterns(self) -> Iterator[tuple[object, _core.ArrayPattern]]:
        if self.pattern:
            yield self.annotation, self.pattern
        for part in self.parts:
            yield from part.patterns()

    @property
    def has_arrays(self) -> bool:
        return (
            self.is_of_array or bool(self.structure) or any(part.has_arrays for part in self.parts)
        )

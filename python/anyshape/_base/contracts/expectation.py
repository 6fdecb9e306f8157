"""What an annotation asks of a value, in the form that Rust matches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from anyshape import _core


@dataclass(frozen=True)
class Expectation:
    """One node of a tree with the structure of the annotation."""

    form: Literal["instance", "array", "union", "tuple", "items", "values"]
    annotation: Any
    classes: tuple[type, ...] = (object,)
    parts: tuple[Expectation, ...] = ()
    pattern: _core.ArrayPattern | None = None
    is_of_array: bool = False
    """Whether the annotation is one of ours, which may also let in a number."""

    def patterns(self) -> Iterator[tuple[Any, _core.ArrayPattern]]:
        if self.pattern:
            yield self.annotation, self.pattern
        for part in self.parts:
            yield from part.patterns()

    @property
    def has_arrays(self) -> bool:
        return self.is_of_array or any(part.has_arrays for part in self.parts)


def of_array(annotation: Any) -> Expectation:
    """What an `ArrayAnnotation` asks."""
    pattern = _core.ArrayPattern(annotation._family._dtypes, annotation._shape)
    array = Expectation("array", annotation, annotation._arrays, pattern=pattern, is_of_array=True)
    if not annotation._numbers:
        return array
    numbers = [Expectation("instance", number, (number,)) for number in annotation._numbers]
    parts = (*[array] * bool(annotation._arrays), *numbers)
    return Expectation("union", annotation, parts=parts, is_of_array=True)


def arguments_in(checks: Mapping[str, Expectation]) -> list[str]:
    """The `{arguments}` in the shapes. Any other name in a formula must be that of some axis."""
    axes = [
        (annotation, *axis)
        for check in checks.values()
        for annotation, pattern in check.patterns()
        for axis in pattern.axes()
    ]
    bound = {name for _, name, _, is_run, _ in axes if not is_run}
    arguments: dict[str, None] = {}
    for annotation, _, formula, _, _ in axes:
        for symbol in map(str, () if formula is None else formula.symbols()):
            if symbol.startswith("{"):
                arguments[symbol] = None
            elif symbol not in bound:
                raise ValueError(
                    f"`{formula}` in {annotation!r} has no value, since no axis is `{symbol}` alone"
                    f"\nhelp: for the value of an argument, write `{{{symbol}}}`"
                )
    return list(arguments)


def contract_of_value(annotation: Any) -> _core.Contract:
    """The contract by which `isinstance` goes: that of a function of one argument."""
    check = of_array(annotation)
    if arguments := arguments_in({"value": check}):
        raise ValueError(f"`{arguments[0]}` has a value only in the signature of a function")
    return _core.Contract([("value", 0, None, check)], None, [], TypeError)

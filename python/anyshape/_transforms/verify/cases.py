"""The kinds of call that a contract allows, each with symbols for its sizes.

For `x: Float[np.ndarray, "*batch n"]` the layouts are `[n]`, `[batch_0, n]` and so on, and each
layout has a case for each dtype. A case may include calls that the contract refuses, which does no
harm, since the trace checks the contract too.
"""

from __future__ import annotations

import inspect
import itertools
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import UnionType
from typing import Any, Literal

from anyshape._base.contracts.annotations import usual_first
from anyshape._base.contracts.errors import annotation_text
from anyshape._base.contracts.expectations import Expectation
from anyshape._base.contracts.functions import arguments_in
from anyshape._base.contracts.signatures import RESULT
from anyshape._base.errors import TraceError
from anyshape._base.originals import math, np
from anyshape._core import ArrayPattern, SymInt
from anyshape._named import NamedArray
from anyshape._transforms.verify.target import Target

LONGEST_RUN = 3
"""The most axes that `*batch` or `...` is given. One that broadcasts is given one fewer."""
LONGEST_LIST = 3
LAYOUT_LIMIT = 2000
"""The most combinations of ranks, lengths and members of unions."""
MIXTURE_LIMIT = 256
"""Up to this many cases, every combination of dtypes is one."""


@dataclass(frozen=True)
class Array:
    label: str
    dtypes: tuple[str, ...]
    """Those that it may have. In a case there is one."""
    sizes: tuple[SymInt, ...]
    names: tuple[str | None, ...] | None
    """`None` unless it is a `NamedArray`."""


@dataclass(frozen=True)
class Number:
    """A Python int, which has a symbol, or a float, of which nothing is known."""

    label: str
    symbol: SymInt | None = None


@dataclass(frozen=True)
class Fixed:
    """The value that a parameter was given, or else its default."""

    label: str


@dataclass(frozen=True)
class Receiver:
    """The `self` of a method that is not bound."""

    label: str


Leaf = Array | Number | Fixed | Receiver
Case = dict[str, Any]
"""For each parameter: a `Leaf`, a constant, or a tuple, list or dict of those."""


def mapped(tree: object, function: Callable[[Leaf], object]) -> Any:
    """`tree`, with `function(leaf)` in place of each `Leaf`."""
    if type(tree) is dict:
        return {key: mapped(item, function) for key, item in tree.items()}
    if type(tree) is tuple or type(tree) is list:
        return type(tree)(mapped(item, function) for item in tree)
    return function(tree) if isinstance(tree, Leaf) else tree


def leaves(tree: object, kind: type | UnionType) -> list[Any]:
    found: list[Leaf] = []
    mapped(tree, found.append)
    return [each for each in found if isinstance(each, kind)]


def _product(options: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    if math.prod(map(len, options)) > LAYOUT_LIMIT:
        raise TraceError(f"its annotations allow over {LAYOUT_LIMIT} combinations of ranks")
    return list(itertools.product(*options))


class Cases:
    """Works out the cases of a function, and notes in `limits` what they leave out."""

    def __init__(self, target: Target) -> None:
        self.target, self._annotated = target, target.annotated
        checks = self._annotated.checks
        self._in_shapes = set(re.findall(r"\w+", " ".join(arguments_in(checks))))
        self._axes = [
            (name, *axis)
            for name, check in checks.items()
            for _, pattern in check.patterns()
            for axis in pattern.axes()
        ]
        self._taken = {axis[1] for axis in self._axes if not axis[3]}
        self._symbols: dict[object, SymInt] = {}
        self._run_lengths: dict[str, int] = {}
        self.limits: dict[str, None] = {}
        result = self._annotated.expectations.get(RESULT)
        if result and not result.has_arrays and result.annotation is not type(None):
            self.limits["the result may be anything: its annotation gives it no shape"] = None
        self.fixed = dict(target.given)
        self.layouts = self._layouts()
        """The cases, but for their dtypes."""

    def _symbol(self, key: object, wanted: str) -> SymInt:
        """The symbol of a size that the contract does not name."""
        if key not in self._symbols:
            name = re.sub(r"\W+", "_", wanted).replace("__", "_")
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._symbols[key] = SymInt(name)
        return self._symbols[key]

    def formula(self, formula: SymInt) -> SymInt | None:
        """`formula` in the symbols of the cases, if all its `{arguments}` are int parameters."""
        values = {}
        for symbol in formula.symbols():
            if (text := str(symbol)).startswith("{"):
                name = text[1:-1]
                if name in self.fixed or name not in self._annotated.signature.parameters:
                    return None
                values[symbol] = self._symbol(name, name)
        return formula.substitute(values)

    def result_sizes(self) -> list[SymInt]:
        formulas = [axis[2] for axis in self._axes if axis[0] == RESULT and axis[2] is not None]
        return [size for size in map(self.formula, formulas) if size is not None]

    def _layouts(self) -> list[Case]:
        longest: dict[str, int] = {}
        for parameter, name, _, is_run, broadcasts in self._axes:
            if is_run and name and parameter != RESULT:
                longest[name] = min(longest.get(name, LONGEST_RUN), LONGEST_RUN - broadcasts)
        for name, length in longest.items():
            self.limits[f"`*{name}` has at most {length} axes"] = None
        parameters, layouts = self._annotated.signature.parameters, {}
        for lengths in _product([range(length + 1) for length in longest.values()]):
            self._run_lengths = dict(zip(longest, lengths, strict=True))
            for values in _product([self._of_parameter(each) for each in parameters.values()]):
                layouts[repr(values)] = dict(zip(parameters, values, strict=True))
        return list(layouts.values())

    def _of_parameter(self, parameter: inspect.Parameter) -> Sequence[object]:
        name, expectation = parameter.name, self._annotated.expectations.get(parameter.name)
        if name in self.target.given:
            self.limits[f"`{name}` is as it was given"] = None
            return [Fixed(name)]
        if expectation and expectation.has_arrays:
            if parameter.default is not parameter.empty and parameter.default is not None:
                self.limits[f"`{name}` is not left to its default"] = None
            return self._options(expectation, name)
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            self.limits[f"`{name}` is empty"] = None
            return [() if parameter.kind is parameter.VAR_POSITIONAL else {}]
        annotation = expectation.annotation if expectation else None
        varies = annotation is bool or typing.get_origin(annotation) is Literal
        varies |= annotation is int and name in self._in_shapes
        if parameter.default is not parameter.empty and not varies:
            self.fixed[name] = parameter.default
            self.limits[f"`{name}` has its default, {parameter.default!r}"] = None
            return [Fixed(name)]
        if expectation:
            return self._options(expectation, name)
        if name in ("self", "cls"):
            return [Receiver(name)]
        raise TraceError(f"`{name}` has no annotation\nhelp: {_give(name)}")

    def _options(self, expectation: Expectation, label: str) -> Sequence[object]:
        """The forms that a value may take."""
        form, parts, annotation = expectation.form, expectation.parts, expectation.annotation
        if form == "array":
            return self._arrays(expectation, label)
        if form == "union":
            return [option for part in parts for option in self._options(part, label)]
        if form == "tuple":
            return _product([self._options(each, f"{label}[{i}]") for i, each in enumerate(parts)])
        if form == "items":
            self.limits[f"`{label}` has 1 to {LONGEST_LIST} items"] = None
            items = [self._options(parts[0], f"{label}[{i}]") for i in range(LONGEST_LIST)]
            kind = list if issubclass(list, expectation.classes) else tuple
            return [kind(each) for n in range(len(items)) for each in _product(items[: n + 1])]
        if form == "parts":
            what = "its structure" if expectation.classes == (object,) else "its fields"
            raise TraceError(
                f"`{label}` is a {annotation_text(annotation)}, and a proof cannot vary {what}"
                f"\nhelp: {_give(label)}"
            )
        if typing.get_origin(annotation) is Literal:
            return list(typing.get_args(annotation))
        if annotation is int:
            return [Number(label, self._symbol(label, label))]
        simple: dict[type, list[object]]
        simple = {float: [Number(label)], bool: [False, True], type(None): [None]}
        if form == "instance" and isinstance(annotation, type) and annotation in simple:
            return simple[annotation]
        raise _undescribed(label, annotation)

    def _arrays(self, expectation: Expectation, label: str) -> list[Array]:
        pattern = expectation.pattern
        assert pattern, "an array has a pattern"
        dtypes = usual_first(pattern.dtypes())
        is_plain = issubclass(np.ndarray, expectation.classes)
        if not (dtypes and (is_plain or NamedArray in expectation.classes)):
            raise _undescribed(label, expectation.annotation)
        entries = [self._sizes(f"{label} {i}", *axis) for i, axis in enumerate(pattern.axes())]
        return [
            Array(
                label, tuple(dtypes), sum(sizes, ()), None if is_plain else _names(pattern, sizes)
            )
            for sizes in _product(entries)
        ]

    def _sizes(
        self, place: str, name: str | None, formula: SymInt | None, is_run: bool, broadcasts: bool
    ) -> list[tuple[SymInt, ...]]:
        """The sizes that one entry of a shape may stand for."""
        if is_run and not name:
            self.limits[f"`...` has at most {LONGEST_RUN} axes"] = None
            run = tuple(self._symbol((place, i), f"{place} {i}") for i in range(LONGEST_RUN))
            return [run[:length] for length in range(LONGEST_RUN + 1)]
        if is_run and name:
            length = self._run_lengths[name]
            sizes = tuple(self._symbol((name, i), f"{name} {i}") for i in range(length))
        else:
            size = SymInt(name) if name else None if formula is None else self.formula(formula)
            sizes = (self._symbol(place, place) if size is None else size,)
        if not broadcasts:
            return [sizes]
        starts = range(len(sizes) + 1 if is_run else 1)
        stretched = [(size, SymInt(1)) for size in sizes]
        return [each for start in starts for each in _product(stretched[start:])]

    def typed(self, layout: Case) -> Iterator[Case]:
        """The cases of a layout. The first has the most usual dtypes."""
        arrays: list[Array] = leaves(layout, Array)
        options = [array.dtypes for array in arrays]
        if len(self.layouts) * math.prod(map(len, options)) <= MIXTURE_LIMIT:
            mixtures = list(itertools.product(*options))
        else:
            self.limits["no fault needs a particular mixture of dtypes"] = None
            turns = range(max(map(len, options), default=1))
            mixtures = [tuple(dtypes[turn % len(dtypes)] for dtypes in options) for turn in turns]
        for mixture in mixtures:
            chosen = {a: replace(a, dtypes=(d,)) for a, d in zip(arrays, mixture, strict=True)}
            yield mapped(layout, lambda leaf, chosen=chosen: chosen.get(leaf, leaf))  # type: ignore[misc]


def _names(pattern: ArrayPattern, entries: Sequence[Sequence[SymInt]]) -> tuple[str | None, ...]:
    """The names of the axes that the entries of a shape stand for. None may be used twice."""
    names = [label for label, sizes in zip(pattern.labels(), entries, strict=True) for _ in sizes]
    return tuple(None if name in names[:axis] else name for axis, name in enumerate(names))


def _give(label: str) -> str:
    return f"give it a value, as in `verify(fn, given={{{label.partition('[')[0]!r}: ...}})`"


def _undescribed(label: str, annotation: object) -> TraceError:
    return TraceError(
        f"nothing can stand for `{label}`, which is a {annotation_text(annotation)}"
        f"\nhelp: {_give(label)}"
    )

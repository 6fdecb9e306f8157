"""Tracing from types, which leave open some things that examples would settle.

`int` may stand for a number or be a dtype, and a test of a size may have either outcome. A trace
has no effects, so each is settled by trying: a function that raises on one reading means the other.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from anyshape._base.contracts.signatures import signature_of
from anyshape._base.originals import np
from anyshape._core import SymInt, host_calls
from anyshape._tracer.declaration import Declaration
from anyshape._tracer.effects.recipe import read_only
from anyshape._tracer.recording import Recording
from anyshape._tracer.sandbox.guards import Source
from anyshape._tracer.values.unknowns import UNSETTLED
from anyshape._transforms.graphs.placeholders import Meaning, Placeholders
from anyshape._transforms.replaying.blocks import read
from anyshape._transforms.replaying.ownership import check_rows
from anyshape._transforms.vocabulary import record

_MOST_READINGS = 16
_MOST_QUESTIONS = 32
_MOST_NAMED = 6
_OTHER = {Meaning.ANY: Meaning.ITSELF, Meaning.ITSELF: Meaning.ANY}
_ASSUMPTIONS = ({"is_row_major": True}, {"is_row_major": True, "is_usual": True})
"""What to assume, in turn, for a function that cannot be traced without."""


class _Attempt(NamedTuple):
    meanings: Mapping[str, Meaning]
    """By label, those of the classes that it does not read in the likeliest way."""
    declaration: Declaration
    recording: Recording

    @property
    def is_clean(self) -> bool:
        return not (self.recording.failure or self.declaration.has_type_error)

    @property
    def is_dead_end(self) -> bool:
        """Whether it has failed in a way that no further value would mend."""
        failure = self.recording.failure
        return failure is not None and not (failure.needs_values or failure.is_too_long)

    @property
    def work(self) -> str:
        """The graph's text, without its inputs, its comments and the numbers of its values."""
        return re.sub(r"\A.*|#.*|(?<=[%$])\d+|_v\d+", "", str(self.recording.ir))

    def uses(self, label: str) -> bool:
        symbol = "_".join(re.findall(r"[^\W_]+", label))
        return bool(re.search(rf"(?<![\w.])({re.escape(label)}|{symbol})(?!\w)", self.work))


def _shares_a_list(recording: Recording) -> bool:
    return any(name == "anyshape.share" for name, *_ in host_calls(recording.ir))


def _hints(fn: Callable[..., Any]) -> dict[str, tuple[object, object]]:
    """The default and the annotation of each parameter."""
    try:
        parameters = signature_of(fn).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {x.name: (None if x.default is x.empty else x.default, x.annotation) for x in parameters}


class _Search:
    """The traces of one call."""

    def __init__(
        self, fn: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        self._record = partial(record, fn, args, kwargs)
        self._hints = _hints(fn)
        self._classes: dict[str, type] = {}
        """By label, the classes that traces have met in the arguments."""
        self._likeliest: dict[str, Meaning] = {}
        """The likeliest meaning of each of those that no parameter declares to be a number."""

    def _meaning(self, meanings: Mapping[str, Meaning], source: Source) -> Meaning:
        kind, label = source.value, source.label
        self._classes[label] = kind
        default, annotation = self._hints.get(label, (None, None))
        name = annotation.rpartition(".")[2] if isinstance(annotation, str) else None
        if kind is type(default) or kind is annotation or kind.__name__ == name:
            return Meaning.ANY
        is_dtype = isinstance(default, type | np.dtype) or "type" in label.lower()
        self._likeliest[label] = Meaning.ITSELF if is_dtype else Meaning.ANY
        return meanings.get(label, self._likeliest[label])

    def _again(self, attempt: _Attempt, **changes: Any) -> _Attempt:
        declaration = replace(attempt.declaration, **changes)
        return _Attempt(attempt.meanings, declaration, self._record(declaration=declaration))

    def _answered(self, attempt: _Attempt) -> _Attempt:
        """Gives each open comparison the outcome that the function needs, if it needs one."""
        asked: set[Hashable] = set()
        while len(asked) < _MOST_QUESTIONS:
            known, questions = attempt.declaration.answers, attempt.declaration.questions
            if (question := next((x for x in questions if x not in asked), None)) is None:
                break
            asked.add(question)
            both = (self._again(attempt, answers={**known, question: x}) for x in (False, True))
            alive = [each for each in both if not each.is_dead_end]
            attempt = alive[0] if len(alive) == 1 else attempt
        return attempt

    def _reading(self, meanings: Mapping[str, Meaning]) -> _Attempt:
        """The trace that assumes least, for one reading of the classes."""
        declaration = Declaration(Placeholders(partial(self._meaning, meanings)))
        first = _Attempt(meanings, declaration, self._record(declaration=declaration))
        first = self._answered(first)
        if not (failure := first.recording.failure) or failure.raises or failure.is_too_long:
            return first
        others = (self._answered(self._again(first, **each)) for each in _ASSUMPTIONS)
        return next((each for each in others if not each.recording.failure), first)

    def _other_readings(self) -> Iterator[_Attempt]:
        """From the likeliest. Each trace may get further than the last, and meet more classes."""
        tried: list[tuple[str, ...]] = [()]
        while len(tried) < _MOST_READINGS:
            unsure = self._likeliest
            numbers = (label for label in unsure if unsure[label] is Meaning.ANY)
            as_dtypes = tuple(label for label in numbers if self._classes[label] is not float)
            subsets = (x for size in (1, 2, 3) for x in itertools.combinations(unsure, size))
            untried = (x for x in itertools.chain([as_dtypes], subsets) if x not in tried)
            if (labels := next(untried, None)) is None:
                return
            tried.append(labels)
            yield self._reading({label: _OTHER[unsure[label]] for label in labels})

    def _hides_a_number(self, attempt: _Attempt) -> bool:
        """Whether some class passes only because nothing looks at it, as in `keepdims=bool`."""
        return any(
            self._reading({**attempt.meanings, label: Meaning.ONE}).is_clean
            for label, meaning in attempt.meanings.items()
            if meaning is Meaning.ITSELF and self._classes[label] in (bool, int, float, complex)
        )

    def _without_idle_numbers(self, attempt: _Attempt) -> _Attempt:
        """Reads as a class what is no number to the graph, but shapes it, as in `kind is int`."""
        meanings = {**self._likeliest, **attempt.meanings}
        numbers = (label for label in meanings if meanings[label] is Meaning.ANY)
        for label in itertools.islice(numbers, _MOST_READINGS):
            # As a whole argument, `float` is a number wherever it can be.
            if (self._classes[label] is float and label.isidentifier()) or attempt.uses(label):
                continue
            other = self._reading({**attempt.meanings, label: Meaning.ITSELF})
            # NumPy takes one of its scalars for that scalar's dtype, so both give one graph.
            is_dtype = issubclass(self._classes[label], np.generic) or other.work != attempt.work
            attempt = other if other.is_clean and is_dtype else attempt
        return attempt

    def _with_distinct_names(self, attempt: _Attempt) -> _Attempt:
        """Traces again if an int has taken the name of a size that came after it."""
        ir = attempt.recording.ir
        shapes = (kind.symbolic_sizes().sizes() or () for kind in ir.input_types())
        sizes = {x for shape in shapes for size in shape for x in SymInt(size).symbols()}
        if {*map(str, sizes)}.isdisjoint(str(x) for x in ir.input_symbols() if x is not None):
            return attempt
        return self._again(attempt, sizes=frozenset(sizes))

    def _with_packed_rows(self, attempt: _Attempt) -> _Attempt:
        """Traces again if a loop builds a real list, which no file or ONNX model can hold."""
        if not _shares_a_list(attempt.recording):
            return attempt
        packed = self._again(attempt, check_rows=lambda: check_rows(read(0, 0, [])))
        if not packed.is_clean or packed.recording.unrolled or _shares_a_list(packed.recording):
            return attempt
        # An item that is read back is a read-only copy, which will not do as a result.
        return (
            attempt if any(x.object is read_only for x in packed.recording.parts or ()) else packed
        )

    def _explained(self, recording: Recording) -> Recording:
        """Regions hold some numbers as data, so a failure may not say that a value would help."""
        failure = recording.failure
        labels = [x for x in self._classes if self._likeliest.get(x) is not Meaning.ITSELF]
        if not (failure and failure.needs_values and labels) or UNSETTLED in failure.reason:
            return recording
        names = " or ".join(f"`{label}`" for label in labels[:_MOST_NAMED])
        advice = f"if that comes from {names}, pass a value in place of the type"
        return recording._replace(failure=failure._replace(advice=advice))

    def recording(self) -> Recording:
        best = self._reading({})
        failure = best.recording.failure
        is_settled = best.is_clean or (failure and failure.is_too_long)
        for other in () if is_settled else self._other_readings():
            if other.is_clean and not self._hides_a_number(other):
                best = other
                break
            # Of two failures, one that is only about a class says less.
            is_further = other.recording.bill.cost > best.recording.bill.cost
            if failure and failure.raises is TypeError and other.recording.failure and is_further:
                best = other
        if best.recording.failure:
            return self._explained(best.recording)
        best = self._with_distinct_names(self._without_idle_numbers(best))
        return self._with_packed_rows(best).recording


def recorded(
    fn: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
) -> Recording:
    """The trace of a call in which types may stand for arguments."""
    return _Search(fn, args, kwargs).recording()

"""Tracing from types: which `int` among the arguments is a number, and which is a dtype."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anyshape._base.contracts.signatures import signature_of
from anyshape._tracer.recording import ANY_INT, Recording
from anyshape._transforms.vocabulary import record

_MOST_TRACES = 16


def _declared_ints(fn: Callable[..., Any]) -> set[int | str]:
    """The positions and the names of the parameters whose annotation or default is an int."""
    found: set[int | str] = set()
    with contextlib.suppress(TypeError, ValueError):
        for position, each in enumerate(signature_of(fn).parameters.values()):
            if each.annotation in (int, "int") or type(each.default) is int:
                is_positional = each.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD
                found |= {each.name, position} if is_positional else {each.name}
    return found


def recorded(
    fn: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
) -> Recording:
    """A trace in which `int` is the class itself wherever that works, and else any int."""
    given: dict[int | str, object] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    ints = [key for key, value in given.items() if value is int]
    certain = _declared_ints(fn).intersection(ints) if ints else set()
    unsure = [key for key in ints if key not in certain]
    subsets = (x for size in range(len(unsure)) for x in itertools.combinations(unsure, size))
    for numbers in [*itertools.islice(subsets, _MOST_TRACES - 1), unsure]:
        values = [*(given | dict.fromkeys([*certain, *numbers], ANY_INT)).values()]
        keywords = dict(zip(kwargs, values[len(args) :], strict=True))
        recording = record(fn, values[: len(args)], keywords, is_declared=True)
        if not recording.failure:
            break
    return recording

"""Running a pure function while tracing, where all of its arguments are constants."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.labels import Labels, holds_labels
from anyshape._ops.lowering.operands import as_array, constant, is_sequence
from anyshape._tracer.advice import advice_on
from anyshape._tracer.sandbox.instances import real_classes
from anyshape._tracer.sandbox.objects import ObjectProxy, state
from anyshape._tracer.trace import Abandoned, abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_symbolic, pinned
from anyshape._tracer.values.proxy import describe, real_class, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.vocabulary import Lowering

_LARGEST = 2**16
"""The most elements of a result. A larger one would be copied as slowly as it is computed."""
_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type)
_IMPURE = ("numpy.random.", "numpy.save", "numpy.shares_memory", "numpy.may_share_memory")
"""How the names begin of the functions with a record that have effects, or look at addresses."""


class _Varies(Exception):
    """An argument is no constant."""


def _distribution(proxy: ObjectProxy) -> object:
    """The real object, if it is one of SciPy's own distributions, such as `scipy.stats.chi2`."""
    guards, source = state(proxy)
    own = vars(sys.modules["scipy.stats"]).values() if "scipy.stats" in sys.modules else ()
    if not any(source.value is each for each in own):
        raise _Varies
    guards.check("is", source, source.value)
    return source.value


def _real(value: Any, *, pins: bool) -> object:
    """The constant that `value` is. With `pins`, so is a number that is read from a global."""
    kind, scope = type(value), current().scope
    if kind in (tuple, list) or (pins and is_sequence(value)):
        items = [_real(item, pins=pins) for item in value]
        return tuple(items) if issubclass(kind, tuple) else real_type(value)(items)
    if kind is TracedArray and (found := scope.literals.get(value.node)) is not None:
        return found[()] if value.is_scalar else found.copy()
    if kind is TracedRange and not value._is_symbolic:
        return pinned(value)
    if real_classes(value) is object:
        return object
    if kind is ObjectProxy:
        return _distribution(value)
    if pins and is_symbolic(value) and str(value.value) in scope.captured_numbers:
        return pinned(value, "it is given to a function that runs while tracing")
    if not issubclass(type(value := real_class(value)), _CONSTANTS):
        raise _Varies
    return value


def _traced(result: Any, name: str) -> object:
    if type(result) is np.ndarray and result.size <= _LARGEST and result.flags.writeable:
        if holds_labels(result):
            return Labels(result)
        array = constant(result.T).T if result.flags.fnc else constant(result)
        return as_array(array)
    if type(result) in (tuple, list):
        return type(result)(_traced(item, name) for item in result)
    if not isinstance(result, _CONSTANTS):
        abandon(f"`{name}` returns {describe(result)}, which a plan cannot hold")
    return result


def _arrays_in(value: object) -> Iterator[np.ndarray[Any, Any]]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _arrays_in(item)


def _run(
    real: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object], *, pins: bool
) -> object:
    values = [_real(x, pins=pins) for x in (*args, *kwargs.values())]
    given = list(_arrays_in(values))
    # The function gets copies, so the trace would miss a write to one, or a view of one.
    for array in given:
        array.flags.writeable = False
    with warnings.catch_warnings(record=True, action="always") as shown, np.errstate(all="warn"):
        result = real(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))
    if shown:
        abandon(f"`{real.__name__}` gives a warning, which a plan would not repeat")
    may_overwrite = any(name.startswith("overwrite") for name in kwargs)
    pairs = itertools.combinations([*given, *_arrays_in(result)], 2)
    if (given and may_overwrite) or any(itertools.starmap(np.shares_memory, pairs)):
        abandon(f"`{real.__name__}` may change an argument, or returns a view")
    return _traced(result, real.__name__)


def on_constants(real: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    try:
        return _run(real, args, kwargs, pins=True)
    except _Varies:
        name = current().vocabulary.name_of(real).replace("numpy.", "np.").removeprefix("builtins.")
        abandon(f"`{name}` can be compiled only where its arguments are constants", advice_on(real))


def folding(real: Callable[..., object], lowering: Lowering) -> Lowering:
    """`lowering`, but on Python's own numbers the real result, on which a branch may depend."""

    @functools.wraps(lowering)
    def function(*args: object, **kwargs: object) -> object:
        try:
            return _run(real, args, kwargs, pins=False)
        except _Varies:
            return lowering(*args, **kwargs)

    return function


def _is_pure(real: Callable[..., object]) -> bool:
    """Whether a function that has a lowering depends on nothing but its arguments' values."""
    name = current().vocabulary.name_of(real)
    return name.startswith(("numpy.", "scipy.")) and not name.startswith(_IMPURE)


def folding_if_refused(real: Callable[..., object], lowering: Lowering) -> Lowering:
    """`lowering`, but a form that it refuses runs while tracing if its arguments are constants."""

    @functools.wraps(lowering, updated=())
    def function(*args: object, **kwargs: object) -> object:
        trace = current()
        earlier = trace.failure
        try:
            return lowering(*args, **kwargs)
        except (Abandoned, TypeError):
            refusal = trace.failure
            if earlier or (refusal and refusal.is_passing) or not _is_pure(real):
                raise
            trace.failure = None
            with contextlib.suppress(Abandoned, Exception):
                # A function that returns nothing is there to change an argument.
                if (result := _run(real, args, kwargs, pins=True)) is not None:
                    return result
            trace.failure = refusal
            raise

    return function

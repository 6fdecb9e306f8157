"""Printing, logging, warnings and clocks."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import FLOAT64, INT64
from anyshape._ops.records import Function
from anyshape._tracer.sandbox.guards import MISSING
from anyshape._tracer.sandbox.objects import GuardedProxy, remembered, source_of, state
from anyshape._tracer.sandbox.special import holds_user_object, shown
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.numbers import TracedNumber, pinned
from anyshape._tracer.values.proxy import describe, real_type

_LEVELS = ("debug", "info", "warning", "error", "exception", "critical", "log")
_LOGGERS = ("logging", "logging.Logger", "logging.LoggerAdapter")
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_CLOCK_BITS = 61
"""The size that we claim for a reading in nanoseconds, so that the difference of two is known to
fit in 64 bits. It does for any readings up to `2**62`, which is in the year 2116."""


def _emit(
    real: Callable[..., object], args: Sequence[object], kwargs: dict[str, object], frames: int
) -> None:
    name = current().vocabulary.name_of(real)
    current().journal.note()
    current().journal.call(real, args, kwargs, name=name, frames=frames)


def _refuse_objects(name: str, values: object) -> None:
    """A plan would run their `__repr__` or `write` unseen, and miss whatever that changes."""
    if holds_user_object(values):
        abandon(f"`{name}` is given an object with methods of its own", "give it a string")


def _print(real: Callable[..., object], /, *values: object, **options: object) -> None:
    texts = [shown(value, is_repr=False) for value in values]
    _refuse_objects("print", [texts, options])
    _emit(real, texts, options, 1)


def _log(real: Callable[..., object], /, *args: object, **kwargs: Any) -> None:
    owner, _, name = real.__qualname__.rpartition(".")
    _refuse_objects(name, args[bool(owner) :])
    if owner == "LoggerAdapter" and real_type(args[0]).__module__ != "logging":
        abandon(f"`{name}` is called on a subclass of `LoggerAdapter`")
    if kwargs.get("stack_info"):
        abandon("a log record asks for the whole stack")
    if owner == "Logger" and not kwargs and len(args) > 1 and _is_switched_off(args[0], name):
        # A call that does nothing is left out, and with it all the work for its message.
        current().journal.note()
    else:
        _emit(real, args, kwargs, operator.index(kwargs.get("stacklevel", 1)))


def _may_have_set_a_level() -> bool:
    settings = {"level", "disabled", "disable", "parent", "isEnabledFor"}
    return not current().journal.overlay.written_names.isdisjoint(settings)


def _is_switched_off(logger: Any, method: str) -> bool:
    """Whether `debug` or `info` would do nothing. If so, later calls are held to that."""
    logging = sys.modules["logging"]
    if method not in ("debug", "info") or real_type(logger) is not logging.Logger:
        return False
    level = getattr(logging, method.upper())
    if _may_have_set_a_level() or source_of(logger).value.isEnabledFor(level):
        return False
    return not _ask_logger(vars(logging.Logger)["isEnabledFor"], logger, level)


def _ask_logger(real: Callable[..., object], logger: GuardedProxy, /, *level: object) -> object:
    """`isEnabledFor` and `getEffectiveLevel`, which the guards of each call ask again."""
    guards, source = state(logger)
    if _may_have_set_a_level():
        abandon(f"`{real.__name__}` is called after a store that may have changed its answer")
    levels = [*map(pinned, level)]
    ask = operator.methodcaller(real.__name__, *levels)
    label = f"{source.label}.{real.__name__}()"
    found = partial(guards.fetch, "converted", source, ask(source.value), label, ask)
    return remembered(logger, (real.__name__, *levels), lambda: guards.admit(found()))


def _warn(
    real: Callable[..., object], /, message: Any, category: object = None, stacklevel: int = 1
) -> None:
    if issubclass(type(message), Warning) and len(message.args) == 1 and not vars(message):
        # `warn` makes the same instance from these.
        message, category = message.args[0], type(message)
    if real_type(message) is not str:
        abandon(f"`warnings.warn` is given {describe(message)}", "give it a string and a category")
    level = operator.index(stacklevel)
    _emit(real, (message, category, level), {}, level)


def _get_logger(real: Callable[..., object], /, name: str | None = None) -> object:
    """A logger that exists already is only looked up."""
    guards, logging = current().journal.guards, sys.modules["logging"]
    known = logging.Logger.manager.loggerDict if name else vars(logging)
    key = pinned(name) or "root"
    table = guards.fetch("constant", None, known, "the loggers", known)
    logger = guards.admit(guards.fetch("entry", table, known.get(key, MISSING), key, key))
    if not issubclass(real_type(logger), logging.Logger):
        abandon(f"the logger `{key}` is made for the first time")
    return logger


def _clock(real: Callable[[], object]) -> TracedNumber:
    current().journal.note()
    dtype = INT64 if real.__name__.endswith("_ns") else FLOAT64
    (now,) = host_call(real, [], {}, [Result(dtype, (), True)], is_effect=True)
    return TracedNumber.of_scalar(now, bits=_CLOCK_BITS)


RECORDS = (
    Function("builtins.print", lower_for=lambda real: partial(_print, real)),
    Function("warnings.warn", lower_for=lambda real: partial(_warn, real)),
    Function(
        *(f"{owner}.{level}" for owner in _LOGGERS for level in _LEVELS),
        lower_for=lambda real: partial(_log, real),
    ),
    Function(
        "logging.Logger.isEnabledFor",
        "logging.Logger.getEffectiveLevel",
        lower_for=lambda real: partial(_ask_logger, real),
    ),
    Function("logging.getLogger", lower_for=lambda real: partial(_get_logger, real)),
    Function(
        *(f"time.{name}{unit}" for name in _CLOCKS for unit in ("", "_ns")),
        lower_for=lambda real: partial(_clock, real),
    ),
)

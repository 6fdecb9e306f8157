"""Calling the user's function from inside a transform."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from anyshape import _core
from anyshape._tracer.control import interpreter
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import Abandoned, Location, abandon, current
from anyshape._transforms.derivatives.buffers import writing_back
from anyshape._transforms.replaying.exits import dead_end


def call_user(fn: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """`fn(*args, **kwargs)`, with regions if the trace has them."""
    return interpreter.call(fn, *args, **kwargs) if current().rolls else fn(*args, **kwargs)


def commit() -> None:
    """Adds the writes so far, which must fall on their own side of what is retracted."""
    current().store_inputs()
    current().journal.commit()


def _after_exit(call: tuple[Any, tuple[object, ...], dict[str, object]]) -> Callable[[], object]:
    derivative, args, kwargs = call
    return partial(derivative.after_exit, *args, **kwargs)


def _snapshot(root: object) -> Node:
    """Python can neither resume a derivative nor a batch, so it starts the transform over."""
    trace = current()
    with contextlib.suppress(Abandoned):
        if trace.flow.frames and (call := trace.flow.snapshot_of_statement()) is not None:
            return call
        if not trace.flow.frames and root is not None:
            return trace.journal.snapshot(_after_exit, root)
    trace.failure = None
    commit()
    return dead_end()


@contextlib.contextmanager
def transforming(root: object = None) -> Iterator[None]:
    """Has all guards inside share one side exit, and turns a missing derivative into a refusal.

    `root` is the derivative with its arguments, if a call of that is all that is being traced.
    """
    trace = current()
    is_outermost = trace.rolls and not trace.flow.has_exit
    if is_outermost:
        trace.flow.attach_snapshots()
        trace.replayer.set_exit(_snapshot(root))
        trace.flow.has_exit = True
    try:
        with writing_back():
            yield
    except _core.NoGradient as error:
        reason, advice, line = error.args
        abandon(reason, advice, Location(*line))
    finally:
        if is_outermost:
            trace.replayer.set_exit(None)
            trace.flow.has_exit = False

"""Noting the calls for which `grad` and `verify` need more than the graph.

The graph does not say what a host call computes, nor that a gather was written as `a[i]`. Every
trace notes such calls, whoever has asked for it, and a note adds no node.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from anyshape._ops.lowering.operands import is_sequence
from anyshape._tracer.scope import Node, NotedCall
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.vocabulary import Rules


def _snapshot(value: Any) -> Any:
    """An argument as it is now, whatever is written to it later."""
    if type(value) is TracedArray:
        return value if value.is_scalar else TracedArray(value.node, value.dtype, is_writable=False)
    if is_sequence(value):
        return (tuple if issubclass(type(value), tuple) else list)(map(_snapshot, value))
    return value


def note_call(
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *results: TracedArray,
    version: Node | None = None,
    rules: Rules | None = None,
) -> TracedArray:
    """Notes that the new arrays `results` are `function(*args, **kwargs)`, and returns the first.

    For a write, the result is its target, whose storage is about to become `version`.
    """
    if isinstance(function, partial):
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
        function = function.func
    trace, base = current(), results[0].storage.version
    scope, node = trace.scope, base if version is None else version
    scope.calls[node] = call = NotedCall(
        function,
        [*map(_snapshot, args)],
        {name: _snapshot(value) for name, value in kwargs.items()} if kwargs else {},
        [(result.node, result.dtype) for result in results],
        base,
        len(scope.mask_counts),
        rules,
    )
    if rules or trace.replayer.describe(node)[0] in ("call", "effect", "ruled"):
        trace.ruled[node] = call
    return results[0]

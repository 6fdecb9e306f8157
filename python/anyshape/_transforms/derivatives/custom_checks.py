"""What a user's rule must satisfy: it sees every parameter, and forward mode can transpose it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence

from anyshape._base.errors import TraceError
from anyshape._base.originals import np
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import FLOAT64, as_operand, as_type
from anyshape._ops.lowering.views import iota, reshaped
from anyshape._ops.records import Function
from anyshape._ops.rules.vjp import stretched_to, xp
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._transforms.replaying.blocks import nodes_in

Terms = list[TracedArray | None]


def _possible_sources(node: Node) -> list[Node]:
    """The values to which a backward pass may go from `node`."""
    trace = current()
    kind, operands, *_ = trace.replayer.describe(node)
    if (note := trace.ruled.get(node)) and note.rules:
        return nodes_in(note.args)
    if kind in ("for", "while", "if"):
        _, initial, _, bodies = trace.replayer.region(node)
        return [*initial, *(output for _, outputs in bodies for output in outputs)]
    return [] if kind in ("stop", "empty") else operands


def _certain_sources(node: Node) -> list[Node]:
    """The values on which a tape is sure to take `node` to depend. A write may replace its base."""
    kind, operands, is_write, _ = current().replayer.describe(node)
    return [] if kind in ("stop", "empty") else operands[is_write:]


def _ancestors(
    outputs: Sequence[TracedArray],
    is_end: Callable[[Node], bool],
    sources: Callable[[Node], list[Node]],
) -> list[Node]:
    """The floats from which `outputs` are computed by way of floats, back to an end."""
    replayer, seen, pending = current().replayer, set[Node](), [x.node for x in outputs]
    while pending:
        if (node := replayer.resolved(pending.pop())) not in seen:
            seen.add(node)
            # The first of several results may be an integer where another is not.
            passes = replayer.dtype(node).kind in "fc" or replayer.describe(node)[3] > 1
            pending += sources(node) if passes and not is_end(node) else []
    return sorted(node for node in seen if replayer.dtype(node).kind in "fc")


def captured(
    outputs: Sequence[TracedArray], first: Node, arguments: Collection[Node]
) -> list[TracedArray]:
    """The floats other than `arguments` that a function has read to compute `outputs`.

    Its own nodes are those from `first` on.
    """
    trace = current()

    def is_outer(node: Node) -> bool:
        # The node of a Python float is new even if the float is not.
        kind, operands, *_ = trace.replayer.describe(node)
        return node < first or (
            bool(trace.varying) and kind in ("number", "fixed") and not operands
        )

    found = filter(is_outer, _ancestors(outputs, is_outer, _possible_sources))
    return [TracedArray(x, trace.replayer.dtype(x)) for x in found if x not in arguments]


def unread(
    outputs: Sequence[TracedArray], first: Node, arguments: Collection[Node]
) -> list[TracedArray]:
    """Those of its `arguments` on which a tape may not see that a function's `outputs` depend."""
    missing = {*arguments}.difference(_ancestors(outputs, lambda x: x < first, _certain_sources))
    return [TracedArray(x, current().replayer.dtype(x)) for x in sorted(missing)]


def require_linear(is_linear: object) -> object:
    if not is_linear:
        raise TraceError(
            "forward mode cannot use a `custom_vjp` whose `bwd` is not linear in its cotangent"
            "\nhelp: use reverse mode: `grad`, `vjp` or `jacrev`"
        )
    return np.float64(1)


def _required(is_linear: TracedArray) -> TracedArray:
    """1, or else an error. A plan keeps the check for as long as it uses that number."""
    return host_call(require_linear, [is_linear], {}, [Result(FLOAT64, (), is_scalar=True)])[0]


def _required_of_all(_: object, rows: TracedArray) -> TracedArray:
    return stretched_to(_required(TracedArray(rows.node, rows.dtype).all()), rows.shape)


def _differ(small: TracedArray, large: TracedArray, factor: float) -> TracedArray:
    """Whether `large` is not `factor * small`. Overflow, underflow and NaN prove nothing."""
    limits = np.finfo(small.dtype if small.dtype.kind in "fc" else float)
    slack = math.sqrt(limits.eps) * abs(small) + float(limits.tiny / limits.eps)
    return xp.any(xp.isfinite(large) & (abs(large / factor - small) > slack))  # type: ignore[no-any-return]


def checked_linear(rule: Callable[[TracedArray], Terms], probe: TracedArray) -> Terms:
    """`rule` at a cotangent that moves with `probe`, in a plan that raises unless it is linear.

    Its nodes cannot tell that, since a linear rule may well test for zeros or NaN. So each run
    tries it on a cotangent of mixed signs, and on a large negative multiple of that. The factor is
    a power of two, by which a linear rule scales with no rounding.
    """
    places = reshaped(iota(math.prod(probe.shape)), probe.shape) if probe.ndim else as_operand(0)
    sample = probe + as_type((places * 37 % 101 - 50.5) / 64, probe.dtype)
    factor = -(2.0 ** (np.finfo(probe.dtype).nmant * 3 // 4))
    terms, differs = rule(sample), as_operand(False)
    for small, large in zip(terms, rule(sample * factor), strict=True):
        if small is not None and large is not None:
            differs = differs | _differ(small, large, factor)
    one = _required(~differs)
    return [None if term is None else term * as_type(one, term.dtype) for term in terms]


RECORDS = (
    Function(
        require_linear,
        lower=_required,
        batch=_required_of_all,
    ),
)

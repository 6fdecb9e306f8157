"""`vjp` outside a trace.

One trace gives two plans. The first is the forward pass, which also returns its *residuals*: copies
of all that the second needs. So the pullback repeats no effect, and no later write changes it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from anyshape import _core
from anyshape._base.errors import ShapeError
from anyshape._base.names.operands import with_names
from anyshape._base.originals import np
from anyshape._named import NamedArray
from anyshape._tracer.effects.recipe import Part
from anyshape._tracer.recording import Recording
from anyshape._tracer.sandbox.guards import GuardOrigin, GuardStep
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import from_sym
from anyshape._transforms.derivatives.leaves import COTANGENT, check_names
from anyshape._transforms.derivatives.trees import leaves_of, map_leaves, map_parameters
from anyshape._transforms.graphs.executor import ExecutionPlan
from anyshape._transforms.replaying.blocks import mentions, read
from anyshape._transforms.replaying.exits import dead_end
from anyshape._transforms.replaying.replay import Replay, type_of
from anyshape._transforms.specialization import Specialization


class _Backward:
    """The second plan, as a constant among the results of the first."""

    def __init__(
        self, ir: _core.Ir, types: Sequence[tuple[object, int] | None], count: int
    ) -> None:
        """`types` has the dtype and the rank of each input, or `None` for an int."""
        steps = [GuardStep("argument", 0, None, position) for position in range(len(types))]
        steps += [
            GuardStep("array", i, *x) if x else GuardStep("int", i, None, 0)
            for i, x in enumerate(types)
        ]
        parts = [*(Part("array", [i]) for i in range(count)), Part("tuple", [*range(count)])]
        trace, origins = current(), [GuardOrigin("a residual", None)] * len(steps)
        bill, namespaces = trace.costs.bill(is_given_up=False), trace.journal.guards.namespaces
        recording = Recording(ir, steps, origins, parts, None, namespaces, [], None, bill, made=1)
        self.plan = ExecutionPlan._of(
            _function=None, _specialization=Specialization.compiled(recording)
        )

    def _derivation(self) -> tuple[Callable[[], object], Sequence[object]]:
        return (lambda: self.plan), ()


def detached(
    outputs: Sequence[Node], pull_back: Callable[..., Sequence[Node]]
) -> tuple[object, ...]:
    """In a trace: the plan for `pull_back`, and its arguments.

    A cotangent among those is a tuple of its position.
    """
    trace = current()
    builder, replayer = trace.builder, trace.replayer
    seeds = [builder.empty(dtype, [*dims], "C", []) for dtype, dims in map(type_of, outputs)]
    point = replayer.point()
    gradients = pull_back(seeds)
    block = read(replayer.retract(point), point.nodes, gradients)
    if block.has_effects:
        abandon("a backward rule has an effect, which a pullback cannot keep", "use `grad`")
    # Only the first plan can start over, so it takes the guards that need nothing from the second.
    early = [
        x for x in block.steps if x.guard and not (x.reads or mentions(x.symbols(), block.symbols))
    ]
    (replay := Replay()).steps(early)
    if trace.rolls:
        replayer.set_exit(dead_end())
    point = replayer.point()
    replay.steps(step for step in block.steps if step not in early)
    gradients = [replay[x] for x in block.outputs]
    ir, symbols, values = replayer.detach(replayer.retract(point), gradients)
    types = [(dtype, len(dims)) for dtype, dims in map(type_of, values)]
    plan = _Backward(ir, [*[None] * len(symbols), *types], len(gradients))

    def residual(node: Node) -> object:
        if node in seeds:
            return (seeds.index(node),)
        return TracedArray(builder.cast(node, type_of(node)[0], "K"), type_of(node)[0])

    return plan, *map(from_sym, symbols), *map(residual, values)


class _Form(NamedTuple):
    """All that is kept of a primal or a result."""

    leaf: type[Any]
    names: _core.DimNames | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, label: str, leaf: Any) -> Any:
        names, array = (leaf._names, leaf._array) if type(leaf) is NamedArray else (None, leaf)
        return cls(type(array), names, np.shape(array), np.asarray(array).dtype)

    def filled(self, array: np.ndarray[Any, Any]) -> object:
        value = array if issubclass(self.leaf, np.ndarray) else self.leaf(array[()])
        return value if self.names is None else with_names(NamedArray, value, self.names)


def with_pullback(primals: tuple[Any, ...], run: Callable[..., Any]) -> tuple[Any, ...]:
    """What `vjp` returns, given what runs its first plan."""
    parameters, structure = (
        leaves_of(_Form.of, "", primals, map_parameters),
        map_parameters(lambda *_: 0.0, "", primals),
    )
    (plan, *residuals), value, *aux = run(*primals)
    results, shape = leaves_of(_Form.of, "", value), map_leaves(lambda *_: 0.0, "", value)

    def pullback(cotangent: object, /) -> tuple[Any, ...]:
        """Returns the gradient of each primal, given the cotangent of the result."""
        forms, seeds = iter(results), list[object]()

        def add(label: str, _: object, given: object) -> None:
            form = next(forms)
            check_names(label, form.names, given)
            if form.dtype.kind not in "fc":
                return
            array = np.asarray(given)
            if array.dtype.kind not in "biuf" + form.dtype.kind:
                raise TypeError(f"`{label}` must hold real numbers, not {array.dtype}")
            if array.shape != form.shape:
                raise ShapeError(f"`{label}` must have the shape {form.shape}, not {array.shape}")
            seeds.append(np.require(array, form.dtype, ["C", "ALIGNED"]))

        map_leaves(add, COTANGENT, shape, cotangent)
        arguments = (seeds[x[0]] if type(x) is tuple else x for x in residuals)
        gradients = map(_Form.filled, parameters, plan(*arguments))
        return map_parameters(lambda *_: next(gradients), "", structure)  # type: ignore[no-any-return]

    return value, pullback, *aux

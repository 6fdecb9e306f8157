"""Graphs and executors as objects that users hold, and `trace`, which makes a graph from types.

Each is a thin view of a `Specialization`: `Graph` shows its graph, `ArgumentSpec` its guards, and
`ExecutionPlan` runs it.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn, Self

from anyshape import _core, _pickle
from anyshape._base.errors import ContractError, ShapeError, TraceError

if TYPE_CHECKING:
    import onnx

    from anyshape._tracer.recording import Recording
    from anyshape._transforms.graphs.nodes import Body, Node
    from anyshape._transforms.saving.signature import Detached
    from anyshape._transforms.specialization import Call, Specialization

_DRAWN_NODES = 1000
"""Graphviz takes minutes over an unrolled loop, so a notebook draws no larger graph unasked."""


class _Made:
    """An object that only anyshape makes."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(f"a {type(self).__name__} comes from `trace`, or from `state()`")

    @classmethod
    def _of(cls, **fields: object) -> Self:
        made = object.__new__(cls)
        vars(made).update(fields)
        return made

    def __reduce__(self) -> NoReturn:
        advice = "pickle the function instead, or `save` its graph"
        raise TypeError(f"`{type(self).__name__}` cannot be pickled: {advice}")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Graph(_Made):
    """A traced function: typed, pure operations over arrays of symbolic sizes.

    Printing it shows the operations. That text is for people, and may change, so keep a graph with
    `save`.
    """

    __module__ = "anyshape"
    _function: Any
    _recording: Recording
    _ir: _core.Ir

    @property
    def input_types(self) -> list[_core.TensorType]:
        """The type of each array that the function reads: its arguments, then what it captures."""
        return self._ir.input_types()

    @property
    def output_types(self) -> list[_core.TensorType]:
        """The type of each array and number that the function computes and returns."""
        return self._ir.output_types()

    @functools.cached_property
    def _body(self) -> Body:
        from anyshape._transforms.graphs.nodes import body_of

        return body_of(self._ir)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Its operations, each after its inputs."""
        return self._body.nodes

    @property
    def outputs(self) -> tuple[Node, ...]:
        """The node of each of `output_types`."""
        return self._body.outputs

    def _detached(self) -> Detached:
        from anyshape._transforms.saving.detaching import detach
        from anyshape._transforms.saving.signature import Detached

        # A graph with no function has this in its place.
        if isinstance(self._function, Detached):
            return self._function
        return detach(self._function, self._recording)

    @classmethod
    def _attached(cls, detached: Detached) -> Self:
        from anyshape._transforms.saving.attaching import attach

        recording = attach(detached)
        detached = detached._replace(ir=recording.ir)
        return cls._of(_function=detached, _recording=recording, _ir=recording.ir)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it to a file, with the present values of all that the function captures.

        An existing file is replaced whole, or else stays as it was.

        Raises:
            TraceError: The graph needs a live object, as a random draw or a store to `self` does.
        """
        from anyshape._transforms.saving import files

        files.write(os.fsdecode(path), files.to_pieces(self._detached()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The graph that `save` has written. The file holds no code, and loading runs none.

        Raises:
            ValueError: It is no saved graph, or is damaged, too large or from a later release.
        """
        from anyshape._transforms.saving import files

        path = os.fsdecode(path)
        try:
            return cls._attached(files.from_bytes(files.read(path)))
        except ValueError as error:
            raise ValueError(f"the file {path!r} {error}") from error.__cause__

    @classmethod
    def parse(cls, text: str) -> Self:
        """The graph that prints as `text`.

        Text says nothing of the function. So the graph is called with its inputs in order, and
        returns its output, or a tuple of them.

        Raises:
            ValueError: The text is no valid graph, or needs a live object.
        """
        from anyshape._transforms.saving.attaching import parsed

        if not isinstance(text, str):
            raise TypeError(f"Graph.parse takes a string, not a `{type(text).__name__}`")
        detached = parsed(text)
        try:
            return cls._attached(detached)
        except ValueError as error:
            raise ValueError(f"the graph {error}") from error.__cause__

    def to_text(self) -> str:
        """Text that `parse` makes an equal graph of. `str` leaves out large constants, and more."""
        return self._ir.complete_text()

    def to_onnx(self) -> onnx.ModelProto:
        """An ONNX model, with one input for each argument and one output for each result.

        It needs the extra `anyshape[onnx]`. A run fails where the graph's guards would.

        Raises:
            TraceError: ONNX cannot express an operation, or the function writes to an argument.
        """
        from anyshape._transforms.exporting.model import to_model

        return to_model(self._detached())

    def to_dot(self) -> str:
        """A drawing in Graphviz's language: each value with its type, in its fused group."""
        return self._ir.to_dot()

    def __repr__(self) -> str:
        return str(self._ir)

    def _repr_svg_(self) -> str | None:
        """The drawing for a notebook, which shows the text instead if there is none."""
        import shutil

        if len(self._ir) > _DRAWN_NODES or not (find_spec("graphviz") and shutil.which("dot")):
            return None
        source = import_module("graphviz").Source(self.to_dot())
        return str(source.pipe(format="svg", encoding="utf-8"))


class _View(_Made):
    """A public face of one specialization of a function."""

    _function: Callable[..., Any]
    _specialization: Specialization

    @classmethod
    def _over(cls, function: Callable[..., Any], specialization: Specialization) -> Self:
        return cls._of(_function=function, _specialization=specialization)

    @property
    def _ir(self) -> _core.Ir:
        return self._specialization.recording.ir


class ArgumentSpec(_View):
    """The calls that one plan serves: the types of the arguments, and every guard."""

    __module__ = "anyshape"

    @property
    def input_types(self) -> list[_core.TensorType]:
        """The type of each array that the plan reads."""
        return self._ir.input_types()

    @property
    def guards(self) -> list[str]:
        """What the plan assumes of sizes, numbers and strides, in words."""
        return self._ir.guards()

    def matches(self, /, *args: object, **kwargs: object) -> bool:
        """Whether the plan would serve a call with these arguments now."""
        return self._specialization.check((self._function, args, kwargs)) is None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArgumentSpec) and self._specialization is other._specialization

    def __hash__(self) -> int:
        return id(self._specialization)

    def __repr__(self) -> str:
        guards = f" where {', '.join(self.guards)}" if self.guards else ""
        return f"ArgumentSpec({', '.join(self._ir.inputs())}{guards})"


class ExecutionPlan(_View):
    """One way to run a graph. It is called as the traced function was."""

    __module__ = "anyshape"
    _is_fallback = False

    @property
    def graph(self) -> Graph:
        """The graph that it runs: as traced for a fallback, and else optimised."""
        recording = self._specialization.recording
        ir = recording.ir if self._is_fallback else self._specialization.optimized()
        return Graph._of(_function=self._function, _recording=recording, _ir=ir)

    @property
    def calls(self) -> int:
        """How many calls it has run from end to end. A fallback keeps no count, and has 0."""
        return 0 if self._is_fallback else self._specialization.calls

    @property
    def kernels(self) -> list[str]:
        """Its steps in words, once for each way of fusing that the sizes so far have needed."""
        return [] if self._is_fallback else self._specialization.programs()

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        call: Call = (self._function, args, kwargs)
        if kwargs and self._specialization.mismatch(*call) is not None:
            call = self._specialization.as_traced(call)
        # A plan may decline a call that fits, as under a raising `errstate`. NumPy then runs it.
        ran = None if self._is_fallback else self._specialization.run(*call)
        return (ran or self._interpret(call))[0]

    def _interpret(self, call: Call) -> tuple[Any]:
        from anyshape._transforms.graphs.fallback import interpret
        from anyshape._transforms.specialization import located

        if mismatch := self._specialization.check(call):
            error = ShapeError if mismatch.is_about_sizes else TypeError
            text = f"the graph does not fit this call: {mismatch.text}"
            raise error(located(text, mismatch.location))
        ran = self._specialization.interpret(functools.partial(interpret, self._ir), *call)
        assert ran is not None, "the guards have just held"
        return ran

    def __repr__(self) -> str:
        how = "op by op" if self._is_fallback else "fused"
        return f"<ExecutionPlan, {how}, for ({', '.join(self._ir.inputs())})>"


@dataclass(kw_only=True, slots=True)
class GraphExecutorState:
    """A snapshot of an executor. Assigning to it changes no executor."""

    __module__ = "anyshape"

    graph: Graph | None = None
    """The newest trace, unoptimised."""

    fallback: ExecutionPlan | None = None
    """The plan that runs `graph` op by op through NumPy."""

    execution_plans: dict[ArgumentSpec, ExecutionPlan] = field(default_factory=dict)
    """The `ExecutionPlan` for each `ArgumentSpec`."""

    def __reduce__(self) -> tuple[object, ...]:
        slots = {slot.name: getattr(self, slot.name) for slot in fields(self)}
        return *_pickle.reduce(type(self), None, ()), (None, slots)


def snapshot(function: Callable[..., Any], known: Sequence[Specialization]) -> GraphExecutorState:
    """The state of an executor that has compiled these specializations, the newest last."""
    if not known:
        return GraphExecutorState()
    fallback = ExecutionPlan._over(function, known[-1])
    fallback._is_fallback = True
    plans = {ArgumentSpec._over(function, it): ExecutionPlan._over(function, it) for it in known}
    return GraphExecutorState(graph=fallback.graph, fallback=fallback, execution_plans=plans)


class GraphExecutor:
    """Runs a graph, on any arguments that fit its types and guards.

    It is called as the traced function was. Arguments that do not fit raise `TypeError`, or
    `ShapeError` if it is their sizes.

    Args:
        graph: What `trace` has returned, or the `graph` of a state.
        optimize: If false, run only the fallback: op by op, through NumPy.
    """

    __module__ = "anyshape"

    def __init__(self, graph: Graph, *, optimize: bool = True) -> None:
        from anyshape._transforms.specialization import Specialization

        if not isinstance(graph, Graph):
            raise TypeError(f"GraphExecutor takes a Graph, not a `{type(graph).__name__}`")
        self._plan = ExecutionPlan._over(graph._function, Specialization.compiled(graph._recording))
        self._plan._is_fallback = not optimize

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self._plan(*args, **kwargs)

    def state(self) -> GraphExecutorState:
        """A snapshot: the graph, its fallback, and its plan if it is optimised."""
        state = snapshot(self._plan._function, [self._plan._specialization])
        if self._plan._is_fallback:
            state.execution_plans.clear()
        return state


def trace(fn: Callable[..., Any], /, *args: object, **kwargs: object) -> Graph:
    """Traces a function without running it.

    Each argument is an example, as `jit` would meet it, or a type. That of an array is a
    `TensorType` with a dtype and a rank, or an annotation such as `Float[np.ndarray, "n d"]`.
    That of a number is its class, such as `float`. Types may be in containers and objects.
    Where sizes must agree for the function to be valid, the graph guards that they do.

    Raises:
        ShapeError: The sizes cannot agree.
        TraceError: The function does something that cannot be traced.
    """
    from anyshape._transforms.graphs.declaring import recorded
    from anyshape._transforms.specialization import failure_text

    if not callable(fn):
        raise TypeError(f"trace takes a function, not a `{type(fn).__name__}`")

    recording = recorded(fn, args, kwargs)
    if failure := recording.failure:
        error = ShapeError if failure.raises in (_core.Rejected, ShapeError) else TraceError
        error = ContractError if failure.raises is ContractError else error
        name = getattr(fn, "__qualname__", "the function")
        raise error(f"{name} cannot be traced because {failure_text(failure)}")
    return Graph._of(_function=fn, _recording=recording, _ir=recording.ir)

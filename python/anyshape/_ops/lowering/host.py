"""Host calls: steps of a plan that NumPy itself runs, between the fused ones.

The function must be pure. Its caller states the dtype and sizes of each result, and the plan
checks them.
"""

from __future__ import annotations

import builtins
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.emulated import ComplexPart
from anyshape._ops.lowering.operands import BOOL, as_operand, can_broadcast, is_sequence
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.trace import abandon, build, current, here, location_of, user_frame
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, is_data, scalar_of
from anyshape._tracer.values.proxy import Proxy, describe, real_class
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import from_sym, to_sym

FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}
"""The floating-point flags, by their names in `np.errstate`."""

Arrays = tuple[np.ndarray[Any, Any], ...]


class Result(NamedTuple):
    """The type of one result of a host call."""

    dtype: DType
    shape: Sequence[Size]
    is_scalar: bool = False


def data_dependent_size() -> Size:
    """A size that depends on the data. The first host call that has it as a size defines it."""
    current().has_data_dependent_sizes = True
    return from_sym(build().data_dependent_size())


def count_of(mask: TracedArray) -> Size:
    """How many elements of `mask` are not zero: one size for each value, however often asked."""
    node, counts = mask.node, current().scope.mask_counts
    size: Size | None = next((size for other, size in counts if build().is_same(node, other)), None)
    if size is None:
        counts.appendleft((node, size := data_dependent_size()))
    return size


def empty_of_size(size: int) -> np.ndarray[Any, Any]:
    return np.empty((0, size), bool)


def size_on_host(size: Any) -> Any:
    """A data-dependent size if `size` is an integer that comes from an array, and else `size` itself."""
    scalar = scalar_of(size)
    if not (is_data(size) and scalar.is_scalar and scalar.dtype.kind in "iu"):
        return size
    sizes, node = current().scope.sizes_of_scalars, scalar.node
    if node not in sizes:
        sizes[node] = data_dependent_size()
        host_call(empty_of_size, [scalar], {}, [Result(BOOL, (0, sizes[node]))])
    return sizes[node]


def broadcast_on_host(*shapes: Sequence[Size]) -> list[Size]:
    """The sizes that `shapes` broadcast to. One that only the host can tell is a data-dependent size."""
    sizes: list[Size] = []
    for axis in range(-max(map(len, shapes)), 0):
        given = [[shape[axis]] for shape in shapes if len(shape) >= -axis]
        if can_broadcast(given):
            sizes += map(from_sym, build().broadcast_shapes([[to_sym(size)] for (size,) in given]))
        else:
            sizes.append(data_dependent_size())
    return sizes


def error_modes(ignore: int, warn: int) -> dict[str, Any]:
    """The arguments of `np.errstate` that set these flags."""
    return {
        name: "warn" if warn & bit else "ignore"
        for name, bit in FLAGS.items()
        if (ignore | warn) & bit
    }


def short_name(function: Callable[..., Any]) -> str:
    """The name of a host call: `solve`, `getitem`, or for a method of a ufunc `add.at`."""
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if type(owner) is np.ufunc else function.__name__


class _Spelling:
    """Writes a call as source, so that on each run it costs what the user's own line would."""

    def __init__(self, nodes: list[int]) -> None:
        self.nodes = nodes
        """The values that the plan passes, as `a0`, `a1` and so on."""
        self.constants: list[object] = []
        """All else, as `c0`, `c1` and so on."""

    def constant(self, real: object) -> str:
        self.constants.append(real)
        return f"c{len(self.constants) - 1}"

    def of(self, value: Any) -> str:
        """An expression for the real `value`."""
        kind = type(value)
        if kind is TracedArray and isinstance(part := value.storage, ComplexPart):
            # The host gets the real view, so that no copy is made.
            return f"{self.of(part.same_view_of_source(value))}.{part.name}"
        if kind is TracedArray or (kind is TracedNumber and value.weak):
            self.nodes.append(as_operand(value).node)
            form = ".item()" if kind is not TracedArray else "[()]" * value.is_scalar
            return f"a{len(self.nodes) - 1}{form}"
        if kind is slice:
            ends = (value.start, value.stop, value.step)
            if any(issubclass(type(end), Proxy) for end in ends):
                return f"slice{self.of(ends)}"
        if is_sequence(value):
            items = "".join(f"{self.of(item)}," for item in value)
            return f"({items})" if issubclass(kind, tuple) else f"[{items}]"
        real = value._pin() if kind is TracedRange else real_class(value)
        if issubclass(kind, GuardedProxy):
            GuardedProxy._refuse(value)
        is_function = callable(real) and not isinstance(real, type)
        if issubclass(type(real), Proxy) or kind in (dict, set) or is_named(value) or is_function:
            abandon(f"{describe(value)} is given to a NumPy function")
        return self.constant(real)

    def function(self, body: str) -> Callable[..., Arrays]:
        """The function that evaluates `body`. Its warnings and errors point at the user's line."""
        code, frame = _compiled(body, len(self.nodes), len(self.constants)), user_frame()
        module = "<string>"
        if frame is not None:
            file, line, name = location_of(frame)
            code = code.replace(co_filename=file, co_firstlineno=line, co_name=name)
            module = frame.f_globals["__name__"] or module
        namespace = current().host_globals.setdefault(
            code.co_filename,
            {"__name__": module, "__builtins__": builtins, "array": np.asarray},
        )
        return FunctionType(code, namespace, argdefs=tuple(self.constants))


@lru_cache(maxsize=1024)
def _compiled(body: str, arrays: int, constants: int) -> CodeType:
    parameters = [*(f"a{i}" for i in range(arrays)), *(f"c{i}" for i in range(constants))]
    code: CodeType = eval(f"lambda {','.join(parameters)}: {body}").__code__
    return code


def _emit(
    function: Callable[..., Any],
    nodes: list[int],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    results: Sequence[Result] | None,
    shortcut: Callable[..., Any] | None = None,
) -> list[int]:
    spelling, trace = _Spelling(nodes), current()
    trace.before_host_call(function, *call)
    arguments = [spelling.of(value) for value in call[0]]
    arguments += [f"{name}={spelling.of(value)}" for name, value in call[1].items()]
    text = f"{spelling.constant(shortcut or function)}({','.join(arguments)})"
    if results is None:
        body, types = f"({text},)[:0]", None
    else:
        body = f"(array({text}),)" if len(results) == 1 else f"(*map(array, {text}),)"
        types = [(dtype, [to_sym(size) for size in shape]) for dtype, shape, _ in results]
    run = spelling.function(body)
    if modes := error_modes(*trace.error_state):
        run = np.errstate(**modes)(run)
    builder = build()
    trace.before_raising_step()
    steering = call[0][1] if function in (operator.getitem, operator.setitem) else call[0]
    if nodes and not any(type(x) is TracedArray and x.ndim for x in steering):
        trace.costs.note_scalar_host_call(here())
    trace.costs.host_calls += 1
    made = builder.call(short_name(function), run, nodes, types)
    if trace.on_host_call:
        trace.on_host_call(function, call, results, made)
    return made


def host_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    results: Sequence[Result],
    shortcut: Callable[..., Any] | None = None,
) -> list[TracedArray]:
    """The results of `function(*args, **kwargs)`, none of which may be a view of an argument.

    With one result, `function` returns it bare. `shortcut` gives the same answer sooner.
    """
    nodes = _emit(function, [], (args, kwargs), results, shortcut)
    return [
        TracedArray(node, result.dtype, is_scalar=result.is_scalar)
        for node, result in zip(nodes, results, strict=True)
    ]


def _write(
    function: Callable[..., Any],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    target: TracedArray,
    shortcut: Callable[..., Any] | None = None,
) -> None:
    target.check_writable()
    owner = target.storage.source if isinstance(target.storage, ComplexPart) else target
    (version,) = _emit(function, [owner.storage.version], call, None, shortcut)
    owner.supersede(version)


def host_write(
    function: Callable[..., Any],
    target: TracedArray,
    *args: Any,
    shortcut: Callable[..., Any] | None = None,
    **kwargs: Any,
) -> None:
    """Runs `function(target, *args, **kwargs)`, which changes `target` and nothing else."""
    _write(function, ((target, *args), kwargs), target, shortcut)


def can_write_into(out: Any) -> bool:
    """Whether `host_call_into` takes this `out`. Gradients and proofs have no rule for it."""
    return type(out) is TracedArray and not out.is_scalar and not current().follows_host_calls


def host_call_into(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], out: Any
) -> None:
    """Runs `function(*args, **kwargs, out=out)`."""
    _write(function, (args, {**kwargs, "out": out}), out)


def host_check(check: Callable[..., Any], condition: TracedArray, *args: Any) -> None:
    """Runs `check(condition, *args)`, which may raise or warn, and returns `condition`."""
    host_call(check, [condition, *args], {}, [Result(condition.dtype, ())])


def warn_if(is_due: np.bool_, message: str) -> np.bool_:
    """A check for `host_check`."""
    if is_due:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return is_due


def raise_if(is_due: np.bool_, kind: type[Exception], *message: str) -> np.bool_:
    """A check for `host_check`."""
    if is_due:
        raise kind(*message)
    return is_due

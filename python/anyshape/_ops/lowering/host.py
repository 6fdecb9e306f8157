"""Host calls: steps of a plan that NumPy itself runs, between the fused ones.

The function is pure unless it is marked as an effect. Its caller states the dtype and sizes of each
result, and the plan checks them. The graph holds the call as data: the function's qualified name,
and a template of its arguments.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._core import Operand
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.emulated import ComplexPart
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import BOOL, as_operand, as_type, can_broadcast, is_sequence
from anyshape._ops.lowering.questions import answer_of
from anyshape._tracer.effects.sites import current_site
from anyshape._tracer.sandbox.handlers import certain
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.speculation import checking, following_data, is_in_try, logged
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, is_data, scalar_of
from anyshape._tracer.values.proxy import Proxy, describe, real_class
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import from_sym, new_size, to_sym

_COMPARED_MASKS = 16

Regroup = Callable[..., tuple[Sequence[object], Mapping[str, object]]]


class Result(NamedTuple):
    """The type of one result of a host call."""

    dtype: DType
    shape: Sequence[Size]
    is_scalar: bool = False


def count_of(mask: TracedArray) -> Size:
    """How many elements of `mask` are not zero: one size for each value, however often asked."""
    node, counts = mask.node, current().scope.mask_counts
    recent = reversed(counts[-_COMPARED_MASKS:])
    size = next((size for other, size in recent if build().is_same(node, other)), None)
    if size is None:
        speculation = following_data()
        size = answer_of(speculation, as_type(mask, BOOL).sum()) if speculation else new_size()
        counts.append((node, size))
    return size


def empty_of_size(size: int) -> np.ndarray[Any, Any]:
    return np.empty((0, size), bool)


def size_on_host(size: Any) -> Any:
    """`size`, as a data-dependent size if it is an integer that comes from an array."""
    scalar = scalar_of(size)
    if not (is_data(size) and scalar.is_scalar and scalar.dtype.kind in "iu"):
        return size
    sizes, node = current().scope.sizes_of_scalars, scalar.node
    if node not in sizes and (speculation := following_data()):
        sizes[node] = answer_of(speculation, scalar)
    if node not in sizes:
        sizes[node] = new_size()
        host_call(empty_of_size, [scalar], {}, [Result(BOOL, (0, sizes[node]))])
    return sizes[node]


def broadcast_on_host(*shapes: Sequence[Size]) -> list[Size]:
    """The sizes that `shapes` broadcast to. One that only the host can tell is data-dependent."""
    sizes: list[Size] = []
    for axis in range(-max(map(len, shapes)), 0):
        given = [[shape[axis]] for shape in shapes if len(shape) >= -axis]
        if can_broadcast(given):
            sizes += map(from_sym, build().broadcast_shapes([[to_sym(size)] for (size,) in given]))
        else:
            sizes.append(new_size())
    return sizes


def short_name(function: Callable[..., Any]) -> str:
    """The name of a host call: `solve`, `getitem`, or for a method of a ufunc `add.at`."""
    owner = getattr(function, "__self__", None)
    return f"{owner.__name__}.{function.__name__}" if type(owner) is np.ufunc else function.__name__


def _template(value: Any, nodes: list[int], part: str | None = None) -> object:
    """The real `value`, with an `Operand` for each traced one in it. Those go on `nodes`."""
    kind = type(value)
    if kind is TracedArray and isinstance(storage := value.storage, ComplexPart):
        # The host gets the real view, so that no copy is made.
        return _template(storage.same_view_of_source(value), nodes, storage.name)
    if kind is TracedArray or (kind is TracedNumber and value.weak):
        nodes.append(as_operand(value).node)
        form = "number" if kind is TracedNumber else "scalar" if value.is_scalar else "array"
        return Operand(len(nodes) - 1, form, part)
    if kind is slice:
        return slice(*(_template(end, nodes) for end in (value.start, value.stop, value.step)))
    if is_sequence(value):
        items = [_template(item, nodes) for item in value]
        return tuple(items) if issubclass(kind, tuple) else items
    real = value._pin() if kind is TracedRange else real_class(value)
    if issubclass(kind, GuardedProxy):
        GuardedProxy._refuse(value)
    is_function = callable(real) and not isinstance(real, type)
    if issubclass(type(real), Proxy) or kind in (dict, set) or is_named(value) or is_function:
        abandon(f"{describe(value)} is given to a NumPy function")
    return real


def _emit(
    function: Callable[..., Any],
    nodes: list[int],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    results: Sequence[Result] | None,
    shortcut: Callable[..., Any] | None = None,
    is_packed: bool = False,
    regroup: Regroup | None = None,
    is_effect: bool = False,
) -> list[int]:
    trace = current()
    args, kwargs = regroup(*call[0], **call[1]) if regroup else call
    real = function
    if isinstance(function, partial):
        real, args, kwargs = function.func, (*function.args, *args), {**function.keywords, **kwargs}
    name_of = trace.vocabulary.name_of
    callee = (name_of(real), name_of(shortcut) if shortcut else None, shortcut or real, is_effect)
    template = (
        [_template(value, nodes) for value in args],
        [(name, _template(value, nodes)) for name, value in kwargs.items()],
    )
    types = None if results is None else [(r.dtype, [*map(to_sym, r.shape)]) for r in results]
    builder = build()
    trace.before_raising_step()
    trace.costs.host_calls += 1
    site, speculation = current_site(), trace.speculation
    if speculation and is_effect:
        speculation.has_effects = True
        # The log keeps results, and cannot do a shuffle's write again.
        speculation.has_stored |= results is None
        site = logged(site) if speculation.follows_data else site
    if speculation and results is not None and is_in_try():
        position, raised = speculation.ask(None)
        site = checking(site, position, raised)
        if raised:
            failing = (f"{callee[0]}.raises", None, *callee[2:])
            builder.call(failing, template, site, nodes, [(BOOL, [0])], False)
            raise certain(raised.error())
    return builder.call(callee, template, site, nodes, types, is_packed)


def host_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    results: Sequence[Result],
    shortcut: Callable[..., Any] | None = None,
    *,
    is_packed: bool = False,
    regroup: Regroup | None = None,
    is_effect: bool = False,
) -> list[TracedArray]:
    """The results of `function(*args, **kwargs)`, none of which may be a view of an argument.

    Args:
        shortcut: Runs in place of `function`, and gives the same answer sooner. A graph calls both
            by name, so neither may be a closure.
        is_packed: The function returns a sequence even if there is just one result. Any items
            after the results are dropped.
        regroup: Gives the arguments as the function takes them, if its rules see them otherwise.
        is_effect: The function is not pure, and the journal has been told so.
    """
    is_packed |= len(results) != 1
    nodes = _emit(function, [], (args, kwargs), results, shortcut, is_packed, regroup, is_effect)
    arrays = [
        TracedArray(node, result.dtype, is_scalar=result.is_scalar)
        for node, result in zip(nodes, results, strict=True)
    ]
    note_call(function, args, kwargs, *arrays)
    return arrays


def _write(
    function: Callable[..., Any],
    call: tuple[Sequence[Any], Mapping[str, Any]],
    target: TracedArray,
    shortcut: Callable[..., Any] | None = None,
    is_effect: bool = False,
) -> None:
    target.check_writable()
    if isinstance(target.storage, ComplexPart) and current().transforms:
        # The function's derivative is for a real array, and the memory is a complex one's.
        copy = TracedArray(build().cast(target.node, target.dtype, "K"), target.dtype)
        args = [copy if x is target else x for x in call[0]]
        kwargs = {name: copy if x is target else x for name, x in call[1].items()}
        _write(function, (args, kwargs), copy, shortcut, is_effect)
        return target.assign(copy.node)
    owner = target.storage.source if isinstance(target.storage, ComplexPart) else target
    (version,) = _emit(function, [owner.storage.version], call, None, shortcut, is_effect=is_effect)
    note_call(function, *call, target, version=version)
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


def host_effect_on(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    target: TracedArray,
) -> None:
    """Runs a function that is not pure and changes its argument `target`, as a shuffle does."""
    _write(function, (args, kwargs), target, is_effect=True)


def can_write_into(out: Any) -> bool:
    """Whether `host_call_into` takes this `out`."""
    return type(out) is TracedArray and not out.is_scalar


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

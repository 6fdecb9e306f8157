"""The derivatives and `vmap` inside a trace.

Each calls the user's function on proxies, and then adds its own pass to the graph that is being
built. Throughout, `fn` is the function's proxy, and `real` is the function itself if it is known,
which only lends the names of its parameters to messages.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

from anyshape._base.originals import np
from anyshape._core import Dispatcher
from anyshape._ops.kinds.series import Labelled
from anyshape._ops.lowering.operands import constant
from anyshape._ops.records import Function, Instances
from anyshape._ops.rules.vjp import line_of, stretched_to
from anyshape._tracer.control.forms import Union
from anyshape._tracer.sandbox.guards import GuardBuilder, Source
from anyshape._tracer.sandbox.instances import Instance
from anyshape._tracer.sandbox.objects import GuardedProxy, source_of
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.proxy import TracedFunction, real_type
from anyshape._tracer.values.symbolic import can_guard, expect
from anyshape._transforms import derivatives as public
from anyshape._transforms.derivatives.calling import transforming
from anyshape._transforms.derivatives.function import Derivative
from anyshape._transforms.derivatives.jacobians import block_of, over_unit_vectors
from anyshape._transforms.derivatives.leaves import (
    COTANGENT,
    as_value,
    check_names,
    kind_of,
    like,
    matching,
    names_of,
    parameter_value,
    result_value,
)
from anyshape._transforms.derivatives.mapping import argument_name, batched
from anyshape._transforms.derivatives.pullback import detached
from anyshape._transforms.derivatives.requests import Request
from anyshape._transforms.derivatives.taping import TapedCall
from anyshape._transforms.derivatives.trees import (
    TreeDef,
    flatten,
    leaves_of,
    map_leaves,
    map_parameters,
)


class _Call(NamedTuple):
    """A call of a transformed function."""

    request: Request
    fn: Callable[..., Any]
    real: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def labels(self) -> dict[int, str]:
        """The name of each argument that `argnums` picks, by its position."""
        argnums, count = self.request.argnums, len(self.args)
        positions = (argnums,) if isinstance(argnums, int) else argnums
        if not all(-count <= position < count for position in positions):
            words = f"{count} positional argument{'s' * (count != 1)}"
            advice = "pass the parameters by position"
            abandon(f"`argnums` is {argnums}, and the call has {words}", advice)
        labels = {
            position % count: argument_name(self.real, position % count) for position in positions
        }
        if len(labels) < len(positions):
            abandon(f"`argnums` is {argnums}, which names one argument twice")
        return labels

    def of_all_arguments(self) -> _Call:
        return self._replace(request=self.request._replace(argnums=(*range(len(self.args)),)))

    def parameters(self) -> list[TracedArray]:
        trees = ((label, self.args[at]) for at, label in self.labels().items())
        return [x for tree in trees for x in leaves_of(parameter_value, *tree, map_parameters)]

    def taped(self, *, is_forward: bool = False) -> tuple[TapedCall, Any, list[Any]]:
        """The call on a tape, what is differentiated of its result, and any rest."""
        call = TapedCall(self.fn, self.args, self.kwargs, self.labels(), is_forward=is_forward)
        result: Any = call.result
        if not self.request.has_aux:
            return call, result, []
        if not issubclass(type(result), tuple | list) or len(result) != 2:
            abandon(f"it returns {kind_of(result)}, and `has_aux` promises a pair")
        return call, result[0], [result[1]]

    def picked(self, trees: Sequence[object]) -> object:
        """What goes with `argnums`, of something for each argument that it picks."""
        return trees[0] if isinstance(self.request.argnums, int) else tuple(trees)

    def require_real(self, what: str, values: Sequence[TracedArray]) -> None:
        """A complex Jacobian has all of the derivative only if the function is holomorphic."""
        if not self.request.holomorphic and any(value.dtype.kind == "c" for value in values):
            advice = "pass `holomorphic=True` if the function is, or else use `jvp` or `vjp`"
            abandon(f"{what} is complex, and `{self.request.kind}` needs it to be real", advice)


def _as_float(leaf: object) -> object:
    """A Python int as a float. It is what `max(x, 0)` or an empty `sum` gives on some paths."""
    paths = leaf.values.values() if type(leaf) is Union else [leaf]
    is_int = all(real_type(each) is int for each in paths)
    return result_value("result", leaf).astype(float) if is_int else leaf


def _results(
    value: object, change: Callable[[object], object] = lambda leaf: leaf
) -> tuple[list[Any], list[TracedArray], TreeDef]:
    """The leaves of a result, each of them as an array, and the rest of it."""
    leaves, treedef = flatten(value, "result")
    leaves = [*map(change, leaves)]
    return leaves, [*map(result_value, treedef.labels, leaves)], treedef


def _loss(result: object, *, holomorphic: bool) -> TracedArray:
    value = as_value(_as_float(result))
    is_single = value is not None and all(can_guard(x) and expect(x, "eq", 1) for x in value.shape)
    if value is None or not is_single or value.dtype.kind not in ("fc" if holomorphic else "f"):
        advice = "pass `has_aux=True`" if type(result) is tuple and len(result) == 2 else ""
        abandon(
            f"it returns {kind_of(result)}, and a gradient needs a real scalar",
            "sum it, or use `jacobian`" if value is not None and not is_single else advice,
            None if value is None else line_of(value.node),
        )
    return value


def _gradient(call: _Call) -> Any:
    taped, value, aux = call.taped()
    loss = _loss(value, holomorphic=call.request.holomorphic)
    taped.close([loss.node])
    one = constant(np.ones((), loss.dtype))
    gradient = call.picked(taped.pull_back([stretched_to(one, loss.shape).node]))
    if call.request.kind == "value_and_grad":
        return (value, *aux) if aux else value, gradient
    return (gradient, *aux) if aux else gradient


def _vjp(call: _Call) -> tuple[Any, ...]:
    taped, value, aux = call.of_all_arguments().taped()
    leaves, outputs, treedef = _results(value)
    taped.close([x.node for x in outputs if x.dtype.kind in "fc"])

    def pullback(cotangent: object) -> tuple[Any, ...]:
        seeds: list[Node] = []
        with transforming():
            given = treedef.matched(COTANGENT, cotangent)
            for (label, term), leaf, output in zip(given, leaves, outputs, strict=True):
                check_names(label, names_of(leaf), term)
                seeds += [matching(label, output, term)] if output.dtype.kind in "fc" else []
            return taped.pull_back(seeds)

    return value, TracedFunction(FunctionType, "pullback", pullback), *aux


def _gradients(taped: TapedCall, cotangents: Sequence[Node]) -> list[Node]:
    return [x.node for x in _results(taped.pull_back(cotangents))[1]]


def _vjp_alone(call: _Call) -> tuple[Any, ...]:
    """The first plan of a `vjp` outside a trace."""
    taped, value, aux = call.of_all_arguments().taped()
    outputs = [x.node for x in _results(value)[1] if x.dtype.kind in "fc"]
    taped.close(outputs)
    return detached(outputs, partial(_gradients, taped)), value, *aux


def _jvp(call: _Call) -> tuple[Any, ...]:
    if not all(issubclass(real_type(each), tuple | list) for each in call.args):
        raise TypeError("`primals` and `tangents` must be tuples, with one entry for each argument")
    primals, given = map(tuple, call.args)
    call, seeds = call._replace(args=primals).of_all_arguments(), list[Node]()
    parameters, (leaves, treedef) = call.parameters(), flatten(primals)
    tangents = treedef.matched("tangents", given)
    for (label, tangent), leaf, parameter in zip(tangents, leaves, parameters, strict=True):
        check_names(label, names_of(leaf), tangent)
        seeds.append(matching(label, parameter, tangent))
    taped, value, aux = call.taped(is_forward=True)
    leaves, outputs, treedef = _results(value)
    nodes = taped.push_forward([x.node for x in outputs], seeds)
    return value, treedef.unflatten(map(like, leaves, nodes)), *aux


def _jacobian(
    call: _Call, result: TreeDef, rows: Iterable[Iterable[object]], aux: list[Any]
) -> Any:
    """The tree of the result, each of whose leaves is the tree of the parameters."""
    parameters = flatten([call.args[at] for at in call.labels()])[1]
    jacobian = result.unflatten(call.picked(parameters.unflatten(row)) for row in rows)
    return (jacobian, *aux) if aux else jacobian


def _jacfwd(call: _Call) -> Any:
    parameters, found = call.parameters(), list[Any]()
    call.require_real("a parameter", parameters)

    def column(*tangents: Node) -> list[Node]:
        taped, value, aux = call.taped(is_forward=True)
        _, outputs, treedef = _results(value, _as_float)
        found[:] = treedef, aux
        return taped.push_forward([x.node for x in outputs], tangents)

    columns = [*zip(over_unit_vectors(parameters, column), parameters, strict=True)]
    treedef, aux = found
    rows = ([block_of(blocks[i], x.ndim) for blocks, x in columns] for i in itertools.count())
    return _jacobian(call, treedef, rows, aux)


def _jacrev(call: _Call) -> Any:
    taped, value, aux = call.taped()
    _, outputs, treedef = _results(value, _as_float)
    call.require_real("the result", outputs)
    if any(output.dtype.kind not in "fc" for output in outputs):
        abandon("it returns integers or booleans, which have no Jacobian", "pass `has_aux=True`")
    taped.close([output.node for output in outputs])
    rows = over_unit_vectors(outputs, lambda *cotangents: _gradients(taped, cotangents))
    return _jacobian(call, treedef, (map(block_of, row) for row in rows), aux)


def _hessian(call: _Call) -> Any:
    inner = _expanded(call.request._replace(kind="jacrev"), call.fn, call.real)
    return _jacfwd(call._replace(fn=inner))


def _vmap(call: _Call) -> Any:
    assert call.request.mapping
    return batched(call.request.mapping, call.fn, call.real, call.args, call.kwargs)


_TRANSFORMS: dict[str, Callable[[_Call], Any]] = {
    "grad": _gradient,
    "value_and_grad": _gradient,
    "vjp": _vjp_alone,
    "jvp": _jvp,
    "jacfwd": _jacfwd,
    "jacrev": _jacrev,
    "jacobian": _jacrev,
    "hessian": _hessian,
    "vmap": _vmap,
}


def _expanded(request: Request, fn: Callable[..., Any], real: object) -> TracedFunction:
    """The proxy of the requested transform of `fn`."""

    def transformed(*args: object, **kwargs: object) -> object:
        with transforming((proxy, args, kwargs)):
            return _TRANSFORMS[request.kind](_Call(request, fn, real, args, kwargs))

    proxy = TracedFunction(Dispatcher, request.kind, transformed)
    return proxy


def _admit(guards: GuardBuilder, source: Source) -> TracedFunction:
    """Guards a `Derivative` that traced code reads, and gives its proxy."""
    request, fn = source.value.request, source.value.fn
    guards.check("has_type", source, type(source.value))
    of_request = guards.fetch("attribute", source, request, source.label, "request")
    guards.check("equals", of_request, request)
    inner = guards.admit(guards.fetch("attribute", source, fn, source.label, "fn"))
    proxy = _expanded(request, inner, fn)
    guards.slots[id(proxy)] = (proxy, source.slot)
    return proxy


def _real(fn: Any) -> Any:
    if issubclass(type(fn), GuardedProxy):
        return source_of(fn).value
    return fn if type(fn) is FunctionType else None


def _traced(kind: str, fn: Callable[..., object], *args: object, **kwargs: object) -> object:
    return _expanded(Request.checked(kind, fn, *args, **kwargs), fn, _real(fn))


def _traced_vmap(fn: Callable[..., object], *args: object, **kwargs: object) -> object:
    return _expanded(Request.for_vmap(fn, *args, **kwargs), fn, _real(fn))


def _traced_vjp(fn: Callable[..., Any], /, *primals: object, has_aux: object = False) -> object:
    with transforming():
        return _vjp(_Call(Request.checked("vjp", fn, 0, has_aux), fn, _real(fn), primals, {}))


def _traced_jvp(
    fn: Callable[..., Any], primals: object, tangents: object, has_aux: object = False
) -> object:
    return _expanded(Request.checked("jvp", fn, 0, has_aux), fn, _real(fn))(primals, tangents)


def _admit_pullback(guards: GuardBuilder, source: Source) -> TracedFunction:
    def refuse(*_: object) -> NoReturn:
        abandon("it calls a pullback that was made outside it", "call `vjp` inside the function")

    guards.check("has_type", source, public._Pullback)
    return TracedFunction(FunctionType, "pullback", refuse)


def _stop_gradient(x: object) -> object:
    def stopped(label: str, leaf: object) -> object:
        if type(leaf) in (Instance, Labelled):
            abandon(f"`stop_gradient` is given {kind_of(leaf)}", "give it the arrays of that")
        value = as_value(leaf)
        if value is None or value.dtype.kind not in "fc":
            return leaf
        builder = build()
        current().replayer.stop(node := builder.cast(value.node, value.dtype, "K"))
        return like(leaf, node)

    return map_leaves(stopped, "x", x)


RECORDS = (
    Function(
        *(public.grad, public.value_and_grad, public.hessian),
        *(public.jacfwd, public.jacrev, public.jacobian),
        lower_for=lambda real: partial(_traced, real.__name__),
    ),
    Function(public.vmap, lower=_traced_vmap),
    Function(public.vjp, lower=_traced_vjp),
    Function(public.jvp, lower=_traced_jvp),
    Function(public.stop_gradient, lower=_stop_gradient),
    Instances(Derivative, admit=_admit),
    Instances(public._Pullback, admit=_admit_pullback),
)

"""The rules of a `custom_vjp` that cannot be traced, as host calls.

A graph needs the dtype and the rank of each result beforehand. So `fwd` is called once on made-up
arrays. If that raises, the result is taken to be like the first argument, which each run checks.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.host import Result, host_call
from anyshape._tracer.sandbox.objects import GuardedProxy, state
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_weak
from anyshape._tracer.values.proxy import Proxy, describe, real_type
from anyshape._tracer.values.symbolic import new_size, to_sym
from anyshape._transforms.derivatives.leaves import as_value, is_setting, like
from anyshape._transforms.derivatives.trees import children_of, leaves_of, map_leaves

_UNKNOWN_SIZE = 3


class _Hole:
    """The place of one operand in a tree."""


def _hollowed(tree: object) -> tuple[Any, list[object]]:
    """`tree` as real objects, and the traced values that it lacks."""
    values: list[object] = []

    def hollow(label: str, leaf: Any) -> object:
        if type(leaf) in (TracedArray, TracedNumber):
            values.append(leaf)
            return _Hole()
        if issubclass(type(leaf), GuardedProxy):
            guards, source = state(leaf)
            guards.check("is", source, source.value)
            return source.value
        if issubclass(type(leaf), Proxy):
            abandon(f"{describe(leaf)} is given to a `custom_vjp` that cannot be compiled")
        return leaf

    return map_leaves(hollow, "", tree), values


def _filled(tree: object, values: Sequence[object]) -> Any:
    rest = iter(values)
    return map_leaves(lambda _, leaf: next(rest) if type(leaf) is _Hole else leaf, "", tree)


def _leaves(tree: object) -> list[Any]:
    return leaves_of(lambda _, leaf: leaf, "", tree)


def _is_number(leaf: object) -> bool:
    return (
        isinstance(leaf, np.ndarray | np.generic | float | int | complex)
        and np.asarray(leaf).dtype.kind in "biufc"
    )


@dataclass(frozen=True)
class _Site:
    """One call of the user's rules."""

    custom: Any
    arguments: object
    types: Sequence[tuple[np.dtype[Any], int]]
    keeps_residuals: bool = True
    """Whether they are arrays and numbers. Otherwise the backward pass calls `fwd` again."""
    places: Collection[int] = ()

    def checked(self, name: str, found: Sequence[object]) -> list[object]:
        arrays = [np.array(x, order="C") for x in found]
        if [x.ndim for x in arrays] != [rank for _, rank in self.types] or not all(
            np.can_cast(x.dtype, dtype, "same_kind")
            for x, (dtype, _) in zip(arrays, self.types, strict=True)
        ):
            raise TypeError(
                f"`{name}` of a `custom_vjp` returns arrays of unexpected ranks or dtypes"
            )
        return [
            x.astype(dtype, copy=False) for x, (dtype, _) in zip(arrays, self.types, strict=True)
        ]


def _own(values: Sequence[object]) -> list[object]:
    """The user's code may keep or change what it is given."""
    return [value.copy() if isinstance(value, np.ndarray) else value for value in values]


def custom_forward(site: _Site, *values: object) -> list[object]:
    result, residuals = site.custom.fwd(*_filled(site.arguments, _own(values)))
    return site.checked("fwd", _leaves([result, residuals if site.keeps_residuals else None]))


def custom_backward(site: _Site, *values: object) -> list[object]:
    given, residuals, cotangent = _filled(site.arguments, _own(values))
    residuals = residuals if site.keeps_residuals else site.custom.fwd(*given)[1]
    fixed = [x for at, x in enumerate(given) if at in site.places]
    primals = tuple(x for at, x in enumerate(given) if at not in site.places)

    def terms(primal: Any, term: Any) -> list[object]:
        if (children := children_of(primal)) is not None:
            others = dict.fromkeys(children) if term is None else children_of(term)
            if others is None or others.keys() != children.keys():
                raise TypeError("`bwd` must return a tuple with a cotangent like each argument")
            return [x for key, child in children.items() for x in terms(child, others[key])]
        if not _is_number(primal) or np.asarray(primal).dtype.kind not in "fc":
            return []
        if term is not None and np.shape(term) != np.shape(primal):
            raise ValueError(
                f"`bwd` returns a cotangent of shape {np.shape(term)} for {np.shape(primal)}"
            )
        return [np.zeros_like(primal) if term is None else term]

    return site.checked("bwd", terms(primals, site.custom.bwd(*fixed, residuals, cotangent)))


def _made_up(value: Any) -> Any:
    """An ordinary value of the same type. A square matrix is positive definite."""
    array = as_value(value)
    assert array is not None
    if real_type(value) is int:
        return current().builder.example(to_sym(value)) or 0
    sizes = (current().builder.example(to_sym(size)) for size in array.shape)
    shape = [_UNKNOWN_SIZE if size is None else size for size in sizes]
    made = np.linspace(0.4, 0.6, int(np.prod(shape))).reshape(shape)
    if len(shape) > 1 and shape[-1] == shape[-2]:
        made = (made + made.mT) / 2 + np.eye(shape[-1])
    made = made.astype(array.dtype)
    return made.item() if is_weak(value) else made[()] if array.is_scalar else made


def _result(model: Any, has_units: bool) -> Result:
    """Only a run can tell a size, except that 1 is taken to be meant unless an argument has it."""
    sizes = [1 if size == 1 and not has_units else new_size() for size in np.shape(model)]
    return Result(np.asarray(model).dtype, sizes, not isinstance(model, np.ndarray))


def on_host(custom: Any, places: Collection[int]) -> tuple[Callable[..., Any], ...]:
    """What stands for `fwd` and `bwd` in a call whose arguments at `places` are constants."""
    keeps_residuals = True

    def fwd(*given: object) -> object:
        nonlocal keeps_residuals
        arguments, values = _hollowed(given)
        examples = [*map(_made_up, values)]
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result, residuals = custom.fwd(*_filled(arguments, examples))
        except Exception:
            result, residuals = (
                next(x for x in examples if np.asarray(x).dtype.kind in "fc"),
                _Hole(),
            )
        if not all(map(_is_number, _leaves(result))):
            abandon("a `custom_vjp` that cannot be compiled must return arrays and numbers")
        keeps_residuals = all(map(_is_number, _leaves(residuals)))
        model = result, residuals if keeps_residuals else None
        has_units = any(1 in np.shape(example) for example in examples)
        results = [_result(leaf, has_units) for leaf in _leaves(model)]
        site = _Site(custom, arguments, [(x.dtype, len(x.shape)) for x in results], keeps_residuals)
        arrays = iter(host_call(custom_forward, [site, *values], {}, results, is_packed=True))
        result, residuals = map_leaves(
            lambda _, leaf: like(leaf, next(arrays).node) if is_weak(leaf) else next(arrays),
            "",
            model,
        )
        return result, (given, residuals)

    def bwd(*arguments: Any) -> object:
        (given, residuals), cotangent = arguments[-2:]
        hollow, values = _hollowed((given, residuals, cotangent))
        own = tuple(x for at, x in enumerate(given) if at not in places)
        floats = [
            x for x in (as_value(y) for y in _leaves(own) if not is_setting(y)) if x is not None
        ]
        site = _Site(custom, hollow, [(x.dtype, x.ndim) for x in floats], keeps_residuals, places)
        results = [Result(x.dtype, x.shape) for x in floats]
        terms = iter(host_call(custom_backward, [site, *values], {}, results, is_packed=True))
        return map_leaves(
            lambda _, x: None if is_setting(x) or as_value(x) is None else next(terms), "", own
        )

    return fwd, bwd

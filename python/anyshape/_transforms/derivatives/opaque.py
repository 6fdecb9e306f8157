"""The rules of a `custom_vjp` that cannot be traced, as host calls.

A graph needs the dtype and the rank of each result beforehand. So `fwd` is called once on made-up
arrays. If that raises, the result is taken to be like the first argument, which each run checks.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NoReturn

from anyshape._base.originals import np
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.rules.vjp import with_vjp
from anyshape._tracer.sandbox.objects import GuardedProxy, state
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_weak
from anyshape._tracer.values.proxy import describe, real_type
from anyshape._tracer.values.symbolic import new_size, to_sym
from anyshape._transforms.derivatives.leaves import as_value, is_setting, like
from anyshape._transforms.derivatives.trees import TreeDef, children_of, flatten, map_leaves

_UNKNOWN_SIZE = 3
_CONSTANTS = (int, float, complex, str, bytes, range, type, np.dtype, np.generic, Enum)
"""What a trace may have made, and is still of use once it is over."""


def refuse_derivative(*_: object) -> NoReturn:
    reason = (
        "a `custom_vjp` whose rules cannot be compiled has no derivative "
        "but the first, in reverse mode"
    )
    abandon(reason, "use `grad`, `vjp` or `jacrev`, or write the rules in code that `jit` compiles")


def _real(leaf: Any) -> object:
    """An argument as the host can take it: an operand, or a real object."""
    if issubclass(type(leaf), GuardedProxy):
        guards, source = state(leaf)
        guards.check("is", source, source.value)
        return source.value
    if not (_is_operand(leaf) or issubclass(type(leaf), _CONSTANTS)):
        what = "a function that is made inside the derivative" if callable(leaf) else describe(leaf)
        reason = f"{what} is given to a `custom_vjp` whose rules cannot be compiled"
        abandon(reason, "make it outside, and pass what it needs as arguments")
    return leaf


def _is_operand(leaf: object) -> bool:
    return type(leaf) in (TracedArray, TracedNumber)


def _hollowed(tree: object) -> tuple[list[object], TreeDef]:
    """The traced values of `tree`, and the rest of it as real objects."""
    return flatten(map_leaves(lambda _, leaf: _real(leaf), "", tree), picks=_is_operand)


def _leaves(tree: object) -> list[Any]:
    return flatten(tree, picks=lambda _: True)[0]


def _is_number(leaf: object) -> bool:
    return (
        isinstance(leaf, np.ndarray | np.generic | float | int | complex)
        and np.asarray(leaf).dtype.kind in "biufc"
    )


@dataclass(frozen=True)
class _Site:
    """One call of the user's rules."""

    custom: Any
    arguments: TreeDef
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
    result, residuals = site.custom.fwd(*site.arguments.unflatten(_own(values)))
    return site.checked("fwd", _leaves([result, residuals if site.keeps_residuals else None]))


def custom_backward(site: _Site, *values: object) -> list[object]:
    given, residuals, cotangent = site.arguments.unflatten(_own(values))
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


def _called(
    function: Callable[..., object], site: _Site, values: list[object], results: list[Result]
) -> list[TracedArray]:
    """The results of a host call, which say why an outer derivative cannot pass through them."""
    arrays = host_call(function, [site, *values], {}, results, is_packed=True)
    copies = [
        TracedArray(build().cast(x.node, x.dtype, "K"), x.dtype, is_scalar=x.is_scalar)
        for x in arrays
    ]
    return [with_vjp(x, refuse_derivative, values) for x in copies]


def on_host(custom: Any, places: Collection[int]) -> tuple[Callable[..., Any], ...]:
    """What stands for `fwd` and `bwd` in a call whose arguments at `places` are constants."""
    keeps_residuals = True

    def fwd(*given: object) -> object:
        nonlocal keeps_residuals
        values, arguments = _hollowed(given)
        examples = [*map(_made_up, values)]
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result, residuals = custom.fwd(*arguments.unflatten(examples))
        except Exception:
            result, residuals = (
                next(x for x in examples if np.asarray(x).dtype.kind in "fc"),
                object(),
            )
        if not all(map(_is_number, _leaves(result))):
            abandon("a `custom_vjp` that cannot be compiled must return arrays and numbers")
        keeps_residuals = all(map(_is_number, _leaves(residuals)))
        model = result, residuals if keeps_residuals else None
        has_units = any(1 in np.shape(example) for example in examples)
        results = [_result(leaf, has_units) for leaf in _leaves(model)]
        site = _Site(custom, arguments, [(x.dtype, len(x.shape)) for x in results], keeps_residuals)
        arrays = iter(_called(custom_forward, site, values, results))
        result, residuals = map_leaves(
            lambda _, leaf: like(leaf, next(arrays).node) if is_weak(leaf) else next(arrays),
            "",
            model,
        )
        return result, (given, residuals)

    def bwd(*arguments: Any) -> object:
        (given, residuals), cotangent = arguments[-2:]
        values, hollow = _hollowed((given, residuals, cotangent))
        own = tuple(x for at, x in enumerate(given) if at not in places)
        floats = [
            x for x in (as_value(y) for y in _leaves(own) if not is_setting(y)) if x is not None
        ]
        site = _Site(custom, hollow, [(x.dtype, x.ndim) for x in floats], keeps_residuals, places)
        results = [Result(x.dtype, x.shape) for x in floats]
        terms = iter(_called(custom_backward, site, values, results))
        return map_leaves(
            lambda _, x: None if is_setting(x) or as_value(x) is None else next(terms), "", own
        )

    return fwd, bwd

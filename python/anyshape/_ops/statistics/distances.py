"""The distances of `scipy.spatial.distance`. SciPy computes them, and formulas give the slopes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape._base.originals import math
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.arguments import ArrayLike, Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import (
    Operand,
    dims,
    one_matrix,
    refuse_empty,
    require_plain,
)
from anyshape._ops.lowering.operands import as_array
from anyshape._ops.records import Function, HostFunction, in_scipy
from anyshape._ops.rules.demands import CHECKED, require, sizes_of, square
from anyshape._ops.rules.scipy_tools import number_on_host, real_module
from anyshape._ops.rules.vjp import Pullback, with_vjp, xp
from anyshape._tracer.trace import abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import can_guard, is_certain, new_size, truncated


def _root(powers: TracedArray, degree: float = 2) -> TracedArray:
    """Points that coincide have the slope 0."""
    safe = where(powers == 0, 1, powers)
    return where(powers == 0, 0, xp.sqrt(safe) if degree == 2 else safe ** (1 / degree))


def _cosine(u: TracedArray, v: TracedArray) -> Any:
    u, v = (x / xp.sqrt((x * x).sum(-1, keepdims=True)) for x in (u, v))
    return 1 - (u * v).sum(-1) if u.ndim == 1 else 1 - u[:, 0] @ v.T


def _centred(x: TracedArray) -> Any:
    return x - x.mean(-1, keepdims=True)


def _minkowski(u: TracedArray, v: TracedArray, p: float = 2) -> Any:
    if formula := _METRICS.get({1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}.get(p, "")):
        return formula(u, v)
    return _root(where(u == v, 0, abs(u - v) ** p).sum(-1), p)


_METRICS: dict[str, Callable[..., Any]] = {
    "euclidean": lambda u, v: _root(((u - v) ** 2).sum(-1)),
    "sqeuclidean": lambda u, v: ((u - v) ** 2).sum(-1),
    "cityblock": lambda u, v: abs(u - v).sum(-1),
    "chebyshev": lambda u, v: abs(u - v).max(-1),
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(_centred(u), _centred(v)),
    "braycurtis": lambda u, v: abs(u - v).sum(-1) / abs(u + v).sum(-1),
    "seuclidean": lambda u, v, V: _root(((u - v) ** 2 / V).sum(-1)),
    "mahalanobis": lambda u, v, VI: _root(((u - v) @ VI * (u - v)).sum(-1)),
}
"""Each takes two vectors, or points with the sizes `(m, 1, d)` and `(n, d)`."""
_NEEDS = {"seuclidean": "V", "mahalanobis": "VI"}
"""Without these options SciPy estimates them from the points."""


def _pairwise_vjp(
    back: Pullback,
    table: Callable[[Callable[..., Any], TracedArray, TracedArray], object],
    points: tuple[TracedArray, TracedArray],
    metric: str,
    options: dict[str, Any],
) -> None:
    options = {name: value for name, value in options.items() if value is not None}
    if metric not in _METRICS or (metric in _NEEDS and _NEEDS[metric] not in options):
        return

    def distances(a: TracedArray, b: TracedArray, *values: object) -> object:
        return table(partial(_METRICS[metric], **dict(zip(options, values, strict=True))), a, b)

    back.through(distances, *points, *options.values())


def _cdist(
    XA: Operand,
    XB: Operand,
    metric: str = "euclidean",
    *,
    p: float = 2,
    V: Operand = None,
    VI: Operand = None,
) -> Shape:
    require_plain(XA, XB)
    return (dims(XA)[0], dims(XB)[0])


def _cdist_vjp(
    back: Pullback, XA: TracedArray, XB: TracedArray, metric: str = "euclidean", **options: object
) -> None:
    _pairwise_vjp(back, lambda distance, a, b: distance(a[:, None], b), (XA, XB), metric, options)


def _same_space(XA: Operand, XB: Operand, metric: str = "euclidean", **options: object) -> object:
    is_known = metric in _METRICS and metric not in _NEEDS and not options
    if not (is_known and len(sizes_of(XA)) == len(sizes_of(XB)) == 2):
        return NotImplemented
    require(sizes_of(XA)[1], "eq", sizes_of(XB)[1], "the points have {} and {} coordinates")
    return None


def _pairs(count: Size) -> Size:
    return count * (count - 1) // 2


def _pdist(
    X: Operand, metric: str = "euclidean", *, p: float = 2, V: Operand = None, VI: Operand = None
) -> Shape:
    return (_pairs(one_matrix(X)[0]),)


def _pdist_vjp(
    back: Pullback, X: TracedArray, metric: str = "euclidean", **options: object
) -> None:
    def table(distance: Callable[..., Any], a: TracedArray, b: TracedArray) -> object:
        return _other_form(distance(a[:, None], b), back.y.shape)

    _pairwise_vjp(back, table, (X, X), metric, options)


def _squared(vjp: Callable[..., None], count: int) -> Callable[..., TracedArray]:
    """The `square` of a function of `count` tables of points, whose rule is `vjp`."""

    def rule(
        square: TracedArray, *args: Any, metric: str = "euclidean", **options: object
    ) -> TracedArray:
        if options or (*args[count:], metric)[0] != "euclidean":
            return square
        return with_vjp(square, lambda *given: vjp(*given, "sqeuclidean"), *args[:count])

    return rule


def _other_form(x: TracedArray, shape: Shape, checks: bool = False) -> TracedArray:
    """`squareform(x)`, which has this shape."""
    real = real_module("spatial.distance").squareform
    return host_call(real, [x], {"checks": checks}, [Result(x.dtype, shape)])[0]


def _points_of(pairs: Size) -> Size:
    """How many points make so many pairs. If `pdist` has made them, it is the very same size."""
    pdist = real_module("spatial.distance").pdist
    if type(pairs) is int:
        return (1 + math.isqrt(1 + 8 * pairs)) // 2
    calls = (call for call in current().scope.calls.values() if call.function is pdist)
    for count in (sizes_of(call.args[0])[0] for call in calls):
        if is_certain(_pairs(count), "eq", pairs):
            return count
    return truncated(proxy_of(math.sqrt)(2 * pairs)) + 1 if can_guard(pairs) else new_size()


def _squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> TracedArray:
    array = as_array(X)
    if (force, array.ndim) not in [("no", 1), ("no", 2), ("tomatrix", 1), ("tovector", 2)]:
        abandon("this form of `squareform` is not supported")
    if array.ndim == 2 and can_guard(array.shape[0]):
        refuse_empty(array)
    size = array.shape[0]
    return _other_form(
        array, (_pairs(size),) if array.ndim == 2 else (_points_of(size),) * 2, checks
    )


def _squareform_vjp(back: Pullback, X: TracedArray, checks: bool) -> None:
    back.discards()
    if X.ndim == 1:
        back.add(X, _other_form(back.g + back.g.T, X.shape))
    else:
        back.add(X, xp.triu(_other_form(back.g, X.shape)))


def _squareform_demands(X: TracedArray, checks: bool) -> object:
    if X.ndim == 1:
        return NotImplemented
    square(X)
    return CHECKED


def _between(real: Callable[..., object], u: ArrayLike, v: ArrayLike) -> object:
    require_plain(*(vectors := (as_array(u), as_array(v))))
    return number_on_host(real, *vectors)


def _between_vjp(back: Pullback, u: TracedArray, v: TracedArray) -> None:
    if u.ndim == v.ndim == 1 and u.shape == v.shape:
        back.through(_METRICS[back.function.__name__], u, v)


_HOME = "scipy.spatial.distance"

RECORDS = (
    HostFunction(
        f"{_HOME}.cdist",
        result=_cdist,
        demands=_same_space,
        vjp=_cdist_vjp,
        square=_squared(_cdist_vjp, 2),
    ),
    HostFunction(
        f"{_HOME}.pdist",
        result=_pdist,
        demands=lambda X, *args, **options: _same_space(X, X, *args, **options),
        vjp=_pdist_vjp,
        square=_squared(_pdist_vjp, 1),
    ),
    Function(
        f"{_HOME}.squareform", lower=_squareform, demands=_squareform_demands, vjp=_squareform_vjp
    ),
    Function(
        *in_scipy("spatial.distance", "euclidean sqeuclidean cityblock cosine"),
        lower_for=lambda real: partial(_between, real),
        vjp=_between_vjp,
    ),
)

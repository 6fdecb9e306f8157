"""The pairwise distances of `scipy.spatial.distance`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.host_functions import Operand, dims, require_plain
from anyshape._ops.records import HostFunction
from anyshape._ops.rules.demands import require, sizes_of
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.signals.stencils import traced_scipy
from anyshape._tracer.trace import proxy_of
from anyshape._tracer.values.symbolic import truncated


def _squared(a: Any, b: Any) -> Any:
    return ((a[:, None] - b) ** 2).sum(-1)


def _euclidean(a: Any, b: Any) -> Any:
    squares = _squared(a, b)
    return where(squares == 0, 0, xp.sqrt(squares))


def _cosine(a: Any, b: Any) -> Any:
    a, b = (x / xp.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    return 1 - a @ b.T


_METRICS: dict[str, Callable[[Any, Any], Any]] = {
    "euclidean": _euclidean,
    "sqeuclidean": _squared,
    "cityblock": lambda a, b: abs(a[:, None] - b).sum(-1),
    "chebyshev": lambda a, b: abs(a[:, None] - b).max(-1),
    "cosine": _cosine,
}


def _cdist(XA: Operand, XB: Operand, metric: str = "euclidean") -> Shape:
    require_plain(XA, XB)
    return (dims(XA)[0], dims(XB)[0])


def _same_space(XA: Operand, XB: Operand, metric: str = "euclidean") -> object:
    if not (len(sizes_of(XA)) == len(sizes_of(XB)) == 2 and metric in _METRICS):
        return NotImplemented
    require(sizes_of(XA)[1], "eq", sizes_of(XB)[1], "the points have {} and {} coordinates")
    return None


def _cdist_vjp(back: Pullback, XA: Operand, XB: Operand, metric: str = "euclidean") -> None:
    if metric in _METRICS:
        back.through(_METRICS[metric], XA, XB)


def _pairs(count: Any) -> Any:
    return count * (count - 1) // 2


def _pdist(X: Operand, metric: str = "euclidean") -> Shape:
    require_plain(X)
    return (_pairs(dims(X)[0]),)


def _condensed(matrix: Any) -> Any:
    """The part above the diagonal, row by row."""
    return traced_scipy("spatial.distance").squareform(matrix, checks=False)


def _pdist_vjp(back: Pullback, X: Any, metric: str = "euclidean") -> None:
    if metric in _METRICS:
        back.through(lambda points: _condensed(_METRICS[metric](points, points)), X)


def _squareform(X: Operand, force: str = "no", checks: bool = True) -> Shape:
    if len(dims(X)) == 2:
        return (_pairs(dims(X)[0]),)
    if len(dims(X)) != 1:
        raise ValueError("`squareform` needs a vector or a matrix")
    count = 2 * dims(X)[0]
    side = (math.isqrt(count) if type(count) is int else truncated(proxy_of(math.sqrt)(count))) + 1
    return side, side


def _squareform_vjp(back: Pullback, X: Any, force: str = "no", checks: bool = True) -> None:
    if X.ndim == 1:
        back.add(X, _with_shape(back.function, back.g + back.g.T, X.shape))
    else:
        back.discards()
        back.add(X, xp.triu(_with_shape(back.function, back.g, X.shape)))


def _with_shape(squareform: Callable[..., object], X: Any, shape: Shape) -> Any:
    """The other form of `X`, whose sizes are known and need not be worked out from a root."""
    return host_call(squareform, [X], {"checks": False}, [Result(X.dtype, shape)])[0]


RECORDS = (
    HostFunction(
        "scipy.spatial.distance.cdist", result=_cdist, demands=_same_space, vjp=_cdist_vjp
    ),
    HostFunction(
        "scipy.spatial.distance.pdist",
        result=_pdist,
        model_of=lambda X, metric="": np.ones(1),
        vjp=_pdist_vjp,
    ),
    HostFunction(
        "scipy.spatial.distance.squareform",
        result=_squareform,
        model_of=lambda X, *args, **options: X.copy(),
        vjp=_squareform_vjp,
    ),
)

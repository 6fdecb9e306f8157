"""Rules for what the graph has a primitive for, where the host runs it all the same.

That is so for some dtypes, for sizes found in the data, and for Python's `math`, which may raise.
"""

from __future__ import annotations

import importlib.util
import operator
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.elementwise.ufuncs import SCIPY_UFUNCS
from anyshape._ops.legacy.tables import rule
from anyshape._ops.lowering.host import short_name
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.python.conversions import sum_of
from anyshape._ops.rules.broadcasting import stretch_to, stretched_to, sum_to
from anyshape._ops.rules.vjp import Pullback, flat_vjp, xp
from anyshape._tracer.trace import proxy_of
from anyshape._tracer.values.array import TracedArray


@rule(np.ufunc)
def _elementwise(back: Pullback, *operands: Any, dtype: Any = None, casting: Any = None) -> None:
    def stretched(*operands: Any) -> Any:
        arrays = (stretched_to(x, back.y.shape) if type(x) is TracedArray else x for x in operands)
        return proxy_of(back.function)(*arrays)

    if len(back.results) == 1:
        back.through(stretched, *operands)


@rule(sum_to)
def _sum_to(back: Pullback, array: TracedArray, shape: object) -> None:
    back.add(array, stretched_to(back.g, array.shape))


@rule(stretch_to)
def _stretch_to(back: Pullback, array: TracedArray, shape: object) -> None:
    back.add(array, back.g)


@rule(np.dot, np.inner)
def _scaled(back: Pullback, a: Any, b: Any) -> None:
    if not (a.ndim and b.ndim):
        back.through(operator.mul, a, b)


@rule(np.add.reduce, np.multiply.reduce)
def _fold(
    back: Pullback, a: Any, axis: Any, initial: Any = None, where: Any = True, **_: Any
) -> None:
    ufunc = back.function.__self__  # type: ignore[attr-defined]

    def fold(a: Any, initial: Any) -> Any:
        terms = xp.where(where, a.astype(np.float64), ufunc.identity)
        return proxy_of(ufunc)(proxy_of(ufunc).reduce(terms, axis), initial)

    back.through(fold, a, ufunc.identity if initial is None else initial)


@rule(np.mean)
def _mean(back: Pullback, a: Any, axis: Any, keepdims: Any, dtype: Any) -> None:
    back.through(lambda a: a.mean(axis, np.float64), a)


@rule(np.var, np.std)
def _spread(back: Pullback, a: Any, axis: Any, keepdims: Any, dtype: Any, ddof: Any) -> None:
    def spread(a: Any) -> Any:
        squares = (a - a.mean(axis, np.float64, keepdims=True)) ** 2
        variance = squares.sum(axis) / (xp.ones_like(squares).sum(axis) - ddof)
        return variance if back.function is np.var else xp.sqrt(variance)

    back.through(spread, a)


_RENAMED = {
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "lgamma": "gammaln",
}
_MATH = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh
    cosh tanh asinh acosh atanh hypot fabs fmod copysign radians degrees gamma lgamma"""


@rule(*(getattr(math, name) for name in _MATH.split()))
@rule(operator.truediv, operator.floordiv, operator.mod, operator.pow)
def _of_python(back: Pullback, *numbers: Any) -> None:
    name = _RENAMED.get(short_name(back.function), short_name(back.function))
    home = np if hasattr(np, name) else importlib.util.find_spec("scipy") and _special()
    if back.function is math.log and len(numbers) == 2:
        back.through(lambda x, base: xp.log(x) / xp.log(base), *numbers)
    elif home and (ufunc := getattr(home, name)).nin == len(numbers):
        back.through(
            lambda *xs: proxy_of(ufunc)(*(as_operand(x).astype(float) for x in xs)), *numbers
        )


def _special() -> Any:
    return importlib.import_module(SCIPY_UFUNCS)


@rule(sum_of)
def _sum(back: Pullback, *terms: Any) -> None:
    for term in terms:
        back.add(term, back.g)


@rule(math.erf, math.erfc)
def _erf(back: Pullback, x: Any) -> None:
    height = (2 if back.function is math.erf else -2) / math.sqrt(math.pi)
    back.add(x, back.g * height * xp.exp(-x * x))


rule(np.round, np.fix, round)(flat_vjp)

"""The derivatives of the elementwise functions of `scipy.special` that the host runs.

A function has either a slope in each operand, or an equivalent whose derivative it shares. Those
that fuse have theirs in `rust/graph/src/autodiff/elementwise.rs`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from anyshape._base.originals import math, np
from anyshape._ops.elementwise.ufuncs import TracedUfunc
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.host_functions import Operand, dims, refuse_empty
from anyshape._ops.lowering.operands import FLOAT64, as_operand, as_type, can_broadcast
from anyshape._ops.records import Function, HostFunction, Value
from anyshape._ops.rules.demands import CHECKED, any_sizes, require_broadcast, sizes_of
from anyshape._ops.rules.scipy_tools import add_slope, real_module, scipy_function, special
from anyshape._ops.rules.vjp import Pullback, stretched_to, with_vjp, xp
from anyshape._ops.statistics.hypergeometric import parameter_slope
from anyshape._ops.statistics.incomplete import density, shape_slope
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_weak

Formula: TypeAlias = Callable[..., Any]
Slopes: TypeAlias = Sequence[Formula | None]
"""For each operand, its slope given the result and all the operands, or `None` if it has none."""

_ROOT_PI, _ROOT_2 = math.sqrt(math.pi), math.sqrt(2)


def _of_tail(family: str, shapes: int, sign: int = 1) -> Slopes:
    """The slopes of a distribution function, or with `sign=-1` of its complement."""

    def in_shape(position: int, y: TracedArray, *operands: TracedArray) -> object:
        return sign * shape_slope(family, (position,), *operands)

    in_shapes = (partial(in_shape, position) for position in range(shapes))
    return (*in_shapes, lambda y, *operands: sign * density(family, *operands))


def _of_quantile(family: str, shapes: int, sign: int = 1) -> Slopes:
    """The slopes of the inverse of such a function."""

    def in_shape(position: int, y: TracedArray, *operands: TracedArray) -> object:
        point = (*operands[:-1], y)
        return -shape_slope(family, (position,), *point) / density(family, *point)

    in_shapes = (partial(in_shape, position) for position in range(shapes))
    return (*in_shapes, lambda y, *operands: sign / density(family, *operands[:-1], y))


def _neighbours(name: str, sign: int, order: TracedArray, x: TracedArray) -> Any:
    """Half the sum or the difference of the Bessel functions of the two adjacent orders."""
    bessel = getattr(special, name)
    return (bessel(order - 1, x) + sign * bessel(order + 1, x)) / 2


def _dawsn_slope(y: TracedArray, x: TracedArray) -> object:
    """The closed form cancels far from 0."""
    is_far = abs(x) > 50
    w = 0.5 / xp.where(is_far, x, 50) ** 2
    return xp.where(is_far, -w * (1 + 3 * w * (1 + 5 * w * (1 + 7 * w))), 1 - 2 * x * y)


def faddeeva_part(x: Any, y: Any, is_imaginary: bool) -> object:
    w = np.asarray(real_module("special").wofz(x + 1j * y))
    return (w.imag if is_imaginary else w.real).copy()


def _faddeeva(x: TracedArray, y: TracedArray, is_imaginary: bool) -> TracedArray:
    result = Result(FLOAT64, broadcast_on_host(x.shape, y.shape))
    return host_call(faddeeva_part, [x, y, is_imaginary], {}, [result])[0]


def _faddeeva_vjp(back: Pullback, x: TracedArray, y: TracedArray, is_imaginary: bool) -> None:
    other = _faddeeva(x, y, not is_imaginary)
    u, v = (other, back.y) if is_imaginary else (back.y, other)
    du, dv = 2 * (y * v - x * u), 2 / _ROOT_PI - 2 * (x * v + y * u)
    for argument, slope in zip((x, y), (dv, du) if is_imaginary else (du, -dv), strict=True):
        if back.wants(argument):
            add_slope(back, argument, slope)


def _voigt(x: TracedArray, sigma: TracedArray, gamma: TracedArray) -> object:
    """The slopes of Faddeeva's function cancel far from 0, where a series in `sigma` is used."""
    squares = x * x + gamma * gamma
    is_far = (squares > 300 * sigma * sigma) & (gamma > 0)
    width = _ROOT_2 * xp.where(is_far, 1, sigma)
    near = _faddeeva(x / width, gamma / width, False) / (_ROOT_PI * width)
    # The real and the imaginary part of `1 / (gamma - 1j * x)`, and of the ratio of two terms.
    u, v = (part / xp.where(is_far, squares, np.inf) for part in (gamma, x))
    p, q = sigma * sigma * (v * v - u * u), -2 * sigma * sigma * u * v
    real, imag = u, v
    for n in range(17, 0, -2):
        real, imag = u + n * (p * real - q * imag), v + n * (p * imag + q * real)
    return xp.where(is_far, real / math.pi, near)


def _widened(back: Pullback, operands: Sequence[object]) -> list[TracedArray]:
    """The operands as `float64`, and stretched if only the run can tell how they broadcast."""
    wide = [as_type(as_operand(x), FLOAT64) for x in operands]
    is_known = can_broadcast(x.shape for x in (back.y, *wide))
    return wide if is_known else [stretched_to(x, back.y.shape) for x in wide]


def _in_parameter(position: int, y: TracedArray, *operands: TracedArray) -> object:
    return parameter_slope((position,), *operands)


def _psi(x: TracedArray) -> Any:
    return special.psi(x)


_SLOPES: dict[str, Slopes] = {
    "cosm1": [lambda y, x: -xp.sin(x)],
    "loggamma": [lambda y, x: _psi(x) * xp.where(x < 0, np.nan, 1)],
    "rgamma": [lambda y, x: -y * _psi(x)],
    "poch": [lambda y, a, m: y * (_psi(a + m) - _psi(a)), lambda y, a, m: y * _psi(a + m)],
    "binom": [
        lambda y, n, k: y * (_psi(n + 1) - _psi(n - k + 1)),
        lambda y, n, k: y * (_psi(n - k + 1) - _psi(k + 1)),
    ],
    "betainc": _of_tail("beta", 2),
    "betaincc": _of_tail("beta", 2, -1),
    "stdtr": _of_tail("t", 1),
    "gammaincinv": _of_quantile("gamma", 1),
    "gammainccinv": _of_quantile("gamma", 1, -1),
    "betaincinv": _of_quantile("beta", 2),
    "betainccinv": _of_quantile("beta", 2, -1),
    "stdtrit": _of_quantile("t", 1),
    "ndtri_exp": [lambda y, x: _ROOT_PI / _ROOT_2 * special.erfcx(-y / _ROOT_2)],
    "erfi": [lambda y, x: 2 / _ROOT_PI * xp.exp(x * x)],
    "dawsn": [_dawsn_slope],
    "owens_t": [
        lambda y, h, a: xp.exp(-h * h / 2) * special.erf(a * h / _ROOT_2) / -math.sqrt(8 * math.pi),
        lambda y, h, a: xp.exp(-h * h * (1 + a * a) / 2) / (2 * math.pi * (1 + a * a)),
    ],
    "exp1": [lambda y, x: -xp.exp(-x) / x],
    "expi": [lambda y, x: xp.exp(x) / x],
    "wrightomega": [lambda y, x: y / (1 + y)],
    "pseudo_huber": [
        lambda y, delta, r: (y / delta) ** 2 / xp.hypot(delta, r),
        lambda y, delta, r: delta * r / xp.hypot(delta, r),
    ],
    "jv": [None, lambda y, v, x: _neighbours("jv", -1, v, x)],
    "yv": [None, lambda y, v, x: _neighbours("yv", -1, v, x)],
    "yn": [None, lambda y, n, x: _neighbours("yv", -1, xp.trunc(n), x)],
    "iv": [None, lambda y, v, x: _neighbours("iv", 1, v, x)],
    "ive": [None, lambda y, v, x: _neighbours("ive", 1, v, x) - xp.sign(x) * y],
    "kv": [None, lambda y, v, x: -_neighbours("kv", 1, v, x)],
    "kn": [None, lambda y, n, x: -_neighbours("kv", 1, xp.trunc(n), x)],
    "kve": [None, lambda y, v, x: y - _neighbours("kve", 1, v, x)],
    "k0e": [lambda y, x: y - special.k1e(x)],
    "k1e": [lambda y, x: y - special.k0e(x) - y / x],
    "ellipk": [lambda y, m: math.pi / 8 * special.hyp2f1(1.5, 1.5, 2, m)],
    "ellipe": [lambda y, m: -math.pi / 8 * special.hyp2f1(0.5, 1.5, 2, m)],
    "hyp0f1": [None, lambda y, b, x: special.hyp0f1(b + 1, x) / b],
    "hyp1f1": [None, None, lambda y, a, b, x: a / b * special.hyp1f1(a + 1, b + 1, x)],
    "hyperu": [None, None, lambda y, a, b, x: -a * special.hyperu(a + 1, b + 1, x)],
    "wright_bessel": [None, None, lambda y, a, b, x: special.wright_bessel(a, a + b, x)],
    "hyp2f1": [
        *(partial(_in_parameter, position) for position in range(3)),
        lambda y, a, b, c, x: a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, x),
    ],
}

_EQUIVALENTS: dict[str, Formula] = {
    "log1p": lambda x: xp.log1p(x),
    "expm1": lambda x: xp.expm1(x),
    "exp2": lambda x: xp.exp2(x),
    "cbrt": lambda x: xp.cbrt(x),
    "powm1": lambda x, y: x**y,
    "gammasgn": lambda x: xp.sign(x),
    "chdtr": lambda df, x: special.gammainc(df / 2, x / 2),
    "chdtrc": lambda df, x: special.gammaincc(df / 2, x / 2),
    "chdtri": lambda df, p: 2 * special.gammainccinv(df / 2, p),
    "gdtr": lambda rate, a, x: special.gammainc(a, rate * x),
    "gdtrc": lambda rate, a, x: special.gammaincc(a, rate * x),
    "pdtr": lambda k, mean: special.gammaincc(xp.floor(k) + 1, mean),
    "pdtrc": lambda k, mean: special.gammainc(xp.floor(k) + 1, mean),
    "fdtr": lambda m, n, x: special.betainc(m / 2, n / 2, m * x / (n + m * x)),
    "fdtrc": lambda m, n, x: special.betainc(n / 2, m / 2, n / (n + m * x)),
    "voigt_profile": _voigt,
}


def _by_slopes(slopes: Slopes, back: Pullback, *operands: object) -> None:
    if back.y.dtype.kind == "f":
        wide = _widened(back, operands)
        for operand, slope in zip(operands, slopes, strict=False):
            if slope and type(operand) is TracedArray and back.wants(operand):
                add_slope(back, operand, slope(as_type(back.y, FLOAT64), *wide))


def _by_equivalent(formula: Formula, back: Pullback, *operands: object) -> None:
    def equivalent(*operands: object) -> object:
        return as_type(formula(*_widened(back, operands)), back.y.dtype)

    if back.y.dtype.kind == "f":
        back.through(equivalent, *operands)


class _WithSlopes(TracedUfunc):
    """A ufunc that fuses, but whose derivative in some operand only the host can compute."""

    __slots__ = ()

    def __call__(self, *inputs: object, **options: object) -> object:
        result = super().__call__(*inputs, **options)
        are_plain = all(type(x) is TracedArray or is_weak(x) for x in inputs)
        if options or len(inputs) != 2 or not are_plain or type(result) is not TracedArray:
            return result
        return with_vjp(result, _fused_vjp, self._real.__name__, *inputs)


def _with_slopes(real: Any) -> _WithSlopes:
    """Under `SCIPY_ARRAY_API=1` the ufunc has a wrapper, which changes nothing for NumPy."""
    return _WithSlopes(getattr(real, "__wrapped__", real))


def _fused_vjp(back: Pullback, name: str, *operands: object) -> None:
    _by_slopes(_FUSED[name], back, *operands)


_FUSED = {"gammainc": _of_tail("gamma", 1), "gammaincc": _of_tail("gamma", 1, -1)}


# The functions that are written in Python, around ufuncs.


def _broadcast(*operands: Operand) -> Shape:
    return tuple(broadcast_on_host((), *map(dims, operands)))


def _can_broadcast(*operands: object) -> None:
    require_broadcast(*map(sizes_of, operands))


def _polygamma(n: Operand, x: Operand) -> Shape:
    return _broadcast(n, x)


def _zeta(x: Operand, q: Operand = None) -> Shape:
    return _broadcast(x, q)


def _zeta_vjp(back: Pullback, x: object, q: object = None) -> None:
    if q is not None:
        _by_slopes([None, lambda y, x, q: -x * special.zeta(x + 1, q)], back, x, q)


def _lambertw(z: Operand, k: int = 0, tol: float = 1e-8) -> Shape:
    if type(k) is not int:
        abandon("the branch of `lambertw` is no int")
    return dims(z)


def _lambertw_vjp(back: Pullback, z: TracedArray, k: int = 0, tol: float = 1e-8) -> None:
    """The result is complex even for a real `z`. This form of the slope holds at 0 too."""
    slope = xp.exp(-back.y) / (1 + back.y)
    back.through(lambda z: as_type(z * slope, back.y.dtype), z)


def _choices(N: Operand, k: Operand) -> Shape:
    return _broadcast(N, k)


def _counting(formula: Formula) -> Callable[..., None]:
    """The rule of `comb` or `perm`, which are 0 unless `k` of `n` things can be chosen."""
    return partial(_by_equivalent, lambda n, k: xp.where((k >= 0) & (k <= n), formula(n, k), 0))


def _factorial(n: Operand) -> Shape:
    refuse_empty(n)
    return dims(n)


def _multigammaln(a: Operand, d: int) -> Shape:
    if type(d) is not int or d < 1:
        abandon("the dimension of `multigammaln` is no positive int")
    return dims(a)


def _multigammaln_vjp(back: Pullback, a: TracedArray, d: int) -> None:
    _by_slopes([lambda y, a: _psi(a[..., None] - xp.arange(d) / 2).sum(-1)], back, a)


_on_host = partial(scipy_function, "special", demands=_can_broadcast)

RECORDS = (
    *(Function(f"scipy.special.{k}", vjp=partial(_by_slopes, v)) for k, v in _SLOPES.items()),
    *(
        Function(f"scipy.special.{name}", vjp=partial(_by_equivalent, formula))
        for name, formula in _EQUIVALENTS.items()
    ),
    *(Value(f"scipy.special.{name}", proxy=_with_slopes) for name in _FUSED),
    Function(faddeeva_part, vjp=_faddeeva_vjp, demands=any_sizes),
    HostFunction("scipy.special.zeta", result=_zeta, vjp=_zeta_vjp, demands=_can_broadcast),
    _on_host(
        "polygamma",
        _polygamma,
        partial(_by_slopes, [None, lambda y, n, x: special.polygamma(n + 1, x)]),
    ),
    HostFunction(
        "scipy.special.lambertw",
        result=_lambertw,
        vjp=_lambertw_vjp,
        is_holomorphic=True,
        demands=any_sizes,
    ),
    _on_host("comb", _choices, _counting(lambda n, k: special.binom(n, k))),
    _on_host("perm", _choices, _counting(lambda n, k: special.poch(n - k + 1, k))),
    _on_host(
        "factorial",
        _factorial,
        partial(_by_slopes, [lambda y, n: y * _psi(xp.where(n < 0, 0, n) + 1)]),
    ),
    _on_host(
        "multigammaln",
        _multigammaln,
        _multigammaln_vjp,
        model_of=lambda a, d: real_module("special").multigammaln(a, 1),
        demands=lambda a, d: CHECKED,
    ),
)

"""The table of univariate distributions, each in its standard form.

A formula takes a point and the shape parameters, as `float64`. It may assume that the point is in
the support and that the parameters are valid, or else that they are NaN: `distributions.py` sees to
that, and to `loc` and `scale`. The point of a discrete distribution is a whole number.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from anyshape._base.originals import math
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.rules.scipy_tools import special
from anyshape._ops.rules.vjp import xp
from anyshape._ops.statistics.incomplete import log_beta_density, log_gamma_density, log_t_density
from anyshape._tracer.values.array import TracedArray

Formula: TypeAlias = Callable[..., Any]

_INF, _PI = math.inf, math.pi
_LOG_2, _LOG_PI, _LOG_ROOT_2_PI = math.log(2), math.log(_PI), math.log(math.sqrt(2 * _PI))
_POSITIVE, _UNIT = (0, _INF), (0, 1)


@dataclass(frozen=True)
class Family:
    log_density: Formula
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    support: tuple[float, float] | Formula = (-_INF, _INF)
    is_open: bool = False
    """Whether the density is 0 at the ends of the support, whatever the formula says."""
    is_valid: Formula | None = None
    """By default every shape parameter must be positive."""
    density: Formula | None = None
    by_scipy: tuple[str, ...] = ()
    """The methods whose formula loses digits, and so gives only the derivative."""


def _normal(x: TracedArray) -> Any:
    return -(x * x) / 2 - _LOG_ROOT_2_PI


def _like_normal(score: Formula) -> dict[str, Any]:
    """The tails of a distribution whose `score` is normal."""
    return {
        "cdf": lambda *args: special.ndtr(score(*args)),
        "sf": lambda *args: special.ndtr(-score(*args)),
        "logcdf": lambda *args: special.log_ndtr(score(*args)),
        "logsf": lambda *args: special.log_ndtr(-score(*args)),
    }


def _surviving(logsf: Formula) -> dict[str, Any]:
    """The tails of a distribution, given the log of the upper one."""
    return {
        "cdf": lambda *args: -xp.expm1(logsf(*args)),
        "sf": lambda *args: xp.exp(logsf(*args)),
        "logsf": logsf,
    }


def _symmetric(cdf: Formula) -> dict[str, Any]:
    return {"cdf": cdf, "sf": lambda x, *shapes: cdf(-x, *shapes)}


def _laplace_cdf(x: TracedArray) -> Any:
    half = xp.exp(xp.where(x > 0, -x, x)) / 2
    return xp.where(x > 0, 1 - half, half)


def _log_normal_mass(a: TracedArray, b: TracedArray) -> Any:
    """`log(ndtr(b) - ndtr(a))`, from the nearer tail. An infinite end has no slope."""
    is_upper = a > 0
    low, high = xp.where(is_upper, -b, a), xp.where(is_upper, -a, b)
    below = xp.where(low == -_INF, -_INF, special.log_ndtr(low))
    whole = xp.where(high == _INF, 0, special.log_ndtr(high))
    with ErrorState(divide="ignore", invalid="ignore"):
        return whole + xp.log(-xp.expm1(below - whole))


def _f_density(x: TracedArray, m: TracedArray, n: TracedArray) -> Any:
    powers = special.xlogy(m / 2 - 1, x) - (m + n) / 2 * xp.log1p(m * x / n)
    return powers + m / 2 * xp.log(m / n) - special.betaln(m / 2, n / 2)


def _invgauss_cdf(x: TracedArray, mu: TracedArray, sign: int = 1) -> Any:
    root = xp.sqrt(x)
    mirrored = xp.exp(2 / mu + special.log_ndtr(-(x / mu + 1) / root))
    return special.ndtr(sign * (x / mu - 1) / root) + sign * mirrored


def _hazard(x: TracedArray, c: TracedArray) -> Any:
    """`log1p(c * x) / c`, which is smooth where `c` is 0."""
    u = c * xp.where(xp.isinf(x) & (c == 0), 0, x)
    is_small = abs(u) < 1e-2
    small, series = xp.where(is_small, u, 0), 0.0
    for n in range(10, 0, -1):
        series = 1 / n - small * series
    with ErrorState(divide="ignore"):
        return xp.where(is_small, x * series, xp.log1p(u) / xp.where(is_small, 1, c))


def _end(c: TracedArray) -> Any:
    """`1 / c` if that is positive, and else infinity."""
    return xp.where(c > 0, 1 / xp.where(c > 0, c, 1), _INF)


def _log_genpareto(x: TracedArray, c: TracedArray) -> Any:
    hazard = _hazard(x, c)
    return -(1 + c) * xp.where((c == -1) & (x == 1), 0, hazard)


def _log_genextreme(x: TracedArray, c: TracedArray) -> Any:
    hazard = _hazard(x, -c)
    at_end = xp.where((c == 1) & (x == 1), 0, -_INF)
    is_end = xp.isinf(hazard)
    hazard = xp.where(is_end, 0, hazard)
    return xp.where(is_end, at_end, (c - 1) * hazard - xp.exp(-hazard))


def _gennorm_cdf(x: TracedArray, beta: TracedArray) -> Any:
    """In the middle the slopes of the general formula are 0 times infinity."""
    half = special.gammaincc(1 / beta, xp.where(x == 0, 1, abs(x)) ** beta) / 2
    near = xp.where(x == 0, x, 0)
    rise = near - near * xp.where(beta == 2, near * near, abs(near) ** beta) / (beta + 1)
    middle = 0.5 + rise * xp.exp(-special.gammaln(1 + 1 / beta)) / 2
    return xp.where(x == 0, middle, xp.where(x < 0, half, 1 - half))


def _log_choices(n: TracedArray, k: TracedArray) -> Any:
    return special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))


def _log_trials(hits: TracedArray, misses: TracedArray, p: TracedArray) -> Any:
    return special.xlogy(hits, p) + special.xlog1py(misses, -p)


def _mass(log: TracedArray, log_factor: TracedArray, *powers: tuple[TracedArray, Any]) -> Any:
    """`exp(log)`, which is `exp(log_factor)` times some powers, each given by base and exponent.

    Where a base is 0 the log has no slope, but the product has one.
    """
    is_edge = functools.reduce(operator.or_, (base == 0 for base, _ in powers))
    product = xp.exp(xp.where(is_edge & (log_factor < 700), log_factor, 0))
    for base, exponent in powers:
        product = product * xp.where(is_edge, base, 1) ** exponent
    return xp.where(is_edge & ~xp.isnan(log), product, xp.exp(log))


def _log_poisson(k: TracedArray, mu: TracedArray) -> Any:
    return special.xlogy(k, mu) - special.gammaln(k + 1) - mu


def _binom_mass(k: TracedArray, n: TracedArray, p: TracedArray) -> Any:
    orders = _log_choices(n, k)
    return _mass(orders + _log_trials(k, n - k, p), orders, (p, k), (1 - p, n - k))


def _nbinom_mass(k: TracedArray, n: TracedArray, p: TracedArray) -> Any:
    return _mass(_log_nbinom(k, n, p), _log_orders(k, n), (p, n), (1 - p, k))


def _log_orders(k: TracedArray, n: TracedArray) -> Any:
    return special.gammaln(n + k) - special.gammaln(k + 1) - special.gammaln(n)


def _log_nbinom(k: TracedArray, n: TracedArray, p: TracedArray) -> Any:
    return _log_orders(k, n) + _log_trials(n, k, p)


def _log_betabinom(k: TracedArray, n: TracedArray, a: TracedArray, b: TracedArray) -> Any:
    orders = -xp.log(n + 1) - special.betaln(n - k + 1, k + 1)
    return orders + special.betaln(k + a, n - k + b) - special.betaln(a, b)


def _is_count(n: TracedArray) -> Any:
    return (n >= 0) & (xp.floor(n) == n)


def _is_chance(p: TracedArray) -> Any:
    return (p >= 0) & (p <= 1)


CONTINUOUS = {
    "beta": Family(
        lambda x, a, b: log_beta_density(a, b, x),
        lambda x, a, b: special.betainc(a, b, x),
        lambda x, a, b: special.betaincc(a, b, x),
        support=_UNIT,
        by_scipy=("pdf",),
    ),
    "cauchy": Family(
        lambda x: -_LOG_PI - 2 * xp.log(xp.hypot(1, x)),
        **_symmetric(lambda x: xp.arctan2(1, -x) / _PI),
    ),
    "chi": Family(
        lambda x, df: (
            special.xlogy(df - 1, x) - x * x / 2 - (df / 2 - 1) * _LOG_2 - special.gammaln(df / 2)
        ),
        lambda x, df: special.gammainc(df / 2, x * x / 2),
        lambda x, df: special.gammaincc(df / 2, x * x / 2),
        support=_POSITIVE,
    ),
    "chi2": Family(
        lambda x, df: log_gamma_density(df / 2, x / 2) - _LOG_2,
        lambda x, df: special.gammainc(df / 2, x / 2),
        lambda x, df: special.gammaincc(df / 2, x / 2),
        support=_POSITIVE,
    ),
    "expon": Family(lambda x: -x, **_surviving(lambda x: -x), support=_POSITIVE),
    "f": Family(
        _f_density,
        lambda x, m, n: special.fdtr(m, n, x),
        lambda x, m, n: special.fdtrc(m, n, x),
        support=_POSITIVE,
    ),
    "gamma": Family(
        lambda x, a: log_gamma_density(a, x),
        lambda x, a: special.gammainc(a, x),
        lambda x, a: special.gammaincc(a, x),
        support=_POSITIVE,
    ),
    "genextreme": Family(
        _log_genextreme,
        lambda x, c: xp.exp(-xp.exp(-_hazard(x, -c))),
        lambda x, c: -xp.expm1(-xp.exp(-_hazard(x, -c))),
        lambda x, c: -xp.exp(-_hazard(x, -c)),
        support=lambda c: (-_end(-c), _end(c)),
        is_valid=lambda c: xp.isfinite(c),
    ),
    "gennorm": Family(
        lambda x, beta: xp.log(beta / 2) - special.gammaln(1 / beta) - abs(x) ** beta,
        **_symmetric(_gennorm_cdf),
    ),
    "genpareto": Family(
        _log_genpareto,
        **_surviving(lambda x, c: -_hazard(x, c)),
        support=lambda c: (0.0, _end(-c)),
        is_valid=lambda c: xp.isfinite(c),
    ),
    "gompertz": Family(
        lambda x, c: xp.log(c) + x - c * xp.expm1(x),
        lambda x, c: -xp.expm1(-c * xp.expm1(x)),
        lambda x, c: xp.exp(-c * xp.expm1(x)),
        support=_POSITIVE,
    ),
    "gumbel_l": Family(lambda x: x - xp.exp(x), **_surviving(lambda x: -xp.exp(x))),
    "gumbel_r": Family(
        lambda x: -x - xp.exp(-x),
        lambda x: xp.exp(-xp.exp(-x)),
        lambda x: -xp.expm1(-xp.exp(-x)),
        lambda x: -xp.exp(-x),
    ),
    "halfcauchy": Family(
        lambda x: _LOG_2 - _LOG_PI - xp.log1p(x * x),
        lambda x: 2 / _PI * xp.arctan(x),
        lambda x: 2 / _PI * xp.arctan2(1, x),
        support=_POSITIVE,
    ),
    "halfnorm": Family(
        lambda x: _LOG_2 + _normal(x),
        lambda x: special.erf(x / math.sqrt(2)),
        lambda x: 2 * special.ndtr(-x),
        support=_POSITIVE,
    ),
    "invgamma": Family(
        lambda x, a: -(a + 1) * xp.log(x) - special.gammaln(a) - 1 / x,
        lambda x, a: special.gammaincc(a, 1 / x),
        lambda x, a: special.gammainc(a, 1 / x),
        support=_POSITIVE,
        is_open=True,
    ),
    "invgauss": Family(
        lambda x, mu: -_LOG_ROOT_2_PI - 1.5 * xp.log(x) - (x / mu - 1) ** 2 / (2 * x),
        _invgauss_cdf,
        lambda x, mu: _invgauss_cdf(x, mu, -1),
        support=_POSITIVE,
        is_open=True,
        by_scipy=("cdf", "sf", "logcdf", "logsf"),
    ),
    "laplace": Family(lambda x: -abs(x) - _LOG_2, **_symmetric(_laplace_cdf)),
    "logistic": Family(
        lambda x: special.log_expit(x) + special.log_expit(-x),
        **_symmetric(lambda x: special.expit(x)),
        logcdf=lambda x: special.log_expit(x),
        logsf=lambda x: special.log_expit(-x),
    ),
    "lognorm": Family(
        lambda x, s: _normal(xp.log(x) / s) - xp.log(s) - xp.log(x),
        **_like_normal(lambda x, s: xp.log(x) / s),
        support=_POSITIVE,
        is_open=True,
    ),
    "norm": Family(_normal, **_like_normal(lambda x: x)),
    "pareto": Family(
        lambda x, b: xp.log(b) - (b + 1) * xp.log(x),
        lambda x, b: -xp.expm1(-b * xp.log(x)),
        lambda x, b: x**-b,
        support=(1, _INF),
    ),
    "rayleigh": Family(
        lambda x: xp.log(x) - 0.5 * x * x,
        **_surviving(lambda x: -0.5 * x * x),
        support=_POSITIVE,
        is_open=True,
    ),
    "skewnorm": Family(
        lambda x, a: _LOG_2 + _normal(x) + special.log_ndtr(a * xp.where(xp.isinf(x), 0, x)),
        lambda x, a: special.ndtr(x) - 2 * special.owens_t(x, a),
        lambda x, a: special.ndtr(-x) + 2 * special.owens_t(x, a),
        is_valid=lambda a: xp.isfinite(a),
        by_scipy=("cdf", "sf"),
    ),
    "t": Family(
        lambda x, df: log_t_density(df, x), **_symmetric(lambda x, df: special.stdtr(df, x))
    ),
    "truncnorm": Family(
        lambda x, a, b: _normal(x) - _log_normal_mass(a, b),
        lambda x, a, b: xp.exp(_log_normal_mass(a, x) - _log_normal_mass(a, b)),
        lambda x, a, b: xp.exp(_log_normal_mass(x, b) - _log_normal_mass(a, b)),
        lambda x, a, b: _log_normal_mass(a, x) - _log_normal_mass(a, b),
        lambda x, a, b: _log_normal_mass(x, b) - _log_normal_mass(a, b),
        support=lambda a, b: (a, b),
        is_valid=lambda a, b: a < b,
        by_scipy=("cdf", "sf", "logcdf", "logsf"),
    ),
    "uniform": Family(lambda x: x - x, lambda x: x, lambda x: 1 - x, support=_UNIT),
    "vonmises": Family(
        lambda x, kappa: -2 * kappa * xp.sin(x / 2) ** 2 - xp.log(2 * _PI * special.i0e(kappa)),
        is_valid=lambda kappa: kappa >= 0,
    ),
    "weibull_min": Family(
        lambda x, c: xp.log(c) + special.xlogy(c - 1, x) - x**c,
        **_surviving(lambda x, c: -(x**c)),
        support=_POSITIVE,
    ),
}

DISCRETE = {
    "bernoulli": Family(
        lambda k, p: _log_trials(k, 1 - k, p),
        lambda k, p: 1 - p + k,
        lambda k, p: p - k,
        support=_UNIT,
        is_valid=_is_chance,
        density=lambda k, p: k * p + (1 - k) * (1 - p),
    ),
    "betabinom": Family(
        _log_betabinom,
        support=lambda n, a, b: (0, n),
        is_valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    ),
    "binom": Family(
        lambda k, n, p: _log_choices(n, k) + _log_trials(k, n - k, p),
        lambda k, n, p: special.betaincc(k + 1, n - k, p),
        lambda k, n, p: special.betainc(k + 1, n - k, p),
        support=lambda n, p: (0, n),
        is_valid=lambda n, p: _is_count(n) & _is_chance(p),
        density=_binom_mass,
        by_scipy=("pmf",),
    ),
    "geom": Family(
        lambda k, p: special.xlog1py(k - 1, -p) + xp.log(p),
        **_surviving(lambda k, p: k * xp.log1p(-p)),
        support=(1, _INF),
        is_valid=lambda p: (p > 0) & (p <= 1),
        density=lambda k, p: xp.where(xp.isnan(k), k, (1 - p) ** (k - 1) * p),
    ),
    "nbinom": Family(
        _log_nbinom,
        lambda k, n, p: special.betainc(n, k + 1, p),
        lambda k, n, p: special.betaincc(n, k + 1, p),
        support=_POSITIVE,
        is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
        density=_nbinom_mass,
        by_scipy=("pmf",),
    ),
    "poisson": Family(
        _log_poisson,
        lambda k, mu: special.gammaincc(k + 1, mu),
        lambda k, mu: special.gammainc(k + 1, mu),
        support=_POSITIVE,
        is_valid=lambda mu: mu >= 0,
        density=lambda k, mu: _mass(_log_poisson(k, mu), -mu - special.gammaln(k + 1), (mu, k)),
    ),
}

FAMILIES = CONTINUOUS | DISCRETE

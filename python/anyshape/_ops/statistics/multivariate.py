"""`multivariate_normal` and `dirichlet`, frozen or not.

Where the arguments look invalid, the plan passes them to SciPy, which raises its own error.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import squeeze
from anyshape._ops.lowering.arguments import ArrayLike
from anyshape._ops.lowering.host import Result, host_call, host_check
from anyshape._ops.lowering.operands import FLOAT64, as_type
from anyshape._ops.lowering.views import copied
from anyshape._ops.records import Function, in_scipy
from anyshape._ops.rules.demands import CHECKED
from anyshape._ops.rules.scipy_tools import converted_array, real_module, special, vjp_of
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._ops.statistics.distributions import Frozen
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.proxy import describe, real_type

_MODULE = "stats._multivariate"
_CUTOFF = 1e6 * float(np.finfo(np.float64).eps)
"""SciPy takes an eigenvalue for 0 below this share of the largest."""


def _require(value: object, kind: str) -> None:
    if real_type(value) is not getattr(real_module(_MODULE), kind):
        abandon(f"{describe(value)} is of a subclass of a distribution")


def _floats(value: ArrayLike) -> TracedArray:
    return as_type(converted_array(value), FLOAT64)


def _squeezed(values: TracedArray) -> TracedArray:
    values = squeeze(copied(values))
    return values if values.ndim else values[()]


def _density(logpdf: Callable[..., Any], /, *args: object, **kwargs: object) -> object:
    return xp.exp(logpdf(*args, **kwargs))


def _frozen(kind: str, logpdf: Callable[..., Any], distribution: object, *args: object) -> Frozen:
    methods: dict[str, Callable[..., object]] = {"logpdf": logpdf, "pdf": partial(_density, logpdf)}
    return Frozen(getattr(real_module(_MODULE), kind), methods, distribution, args, {})


# The normal distribution.


def covariance_factor(cov: np.ndarray[Any, Any], may_be_singular: bool) -> object:
    """The Cholesky factor of a covariance that SciPy takes for regular."""
    values = np.linalg.eigvalsh(cov) if np.isfinite(cov).all() else np.zeros(1)
    if values[0] <= 2 * _CUTOFF * abs(values).max():
        real = real_module("stats").multivariate_normal(None, cov, may_be_singular)
        if real.cov_object.rank < len(cov):
            raise np.linalg.LinAlgError("a singular `multivariate_normal` has no derivative")
    return np.linalg.cholesky(cov)


def _factor_vjp(back: Pullback, cov: TracedArray, may_be_singular: bool) -> None:
    vjp_of(np.linalg.cholesky)(back, cov)


class _Normal(NamedTuple):
    mean: TracedArray
    whitening: TracedArray
    log_det: TracedArray

    def logpdf(self, x: ArrayLike) -> TracedArray:
        size = self.mean.shape[0]
        scores = (_points(x, size) - self.mean) @ self.whitening
        distances = (scores * scores).sum(-1)
        return _squeezed(-0.5 * (size * math.log(2 * math.pi) + self.log_det + distances))


def _points(x: ArrayLike, size: Size) -> TracedArray:
    """A matrix, or a stack of them, with a point in each row."""
    points = _floats(x)
    if points.ndim == 1 and size == 1:
        return points[:, None]
    return points[(None,) * (2 - points.ndim)] if points.ndim < 2 else points


def _parameters(mean: ArrayLike | None, cov: ArrayLike | None) -> tuple[TracedArray, TracedArray]:
    """A vector and a matrix, from the shorter forms that SciPy allows."""
    matrix = _floats(1.0 if cov is None else cov)
    if mean is None:
        mean = xp.zeros(matrix.shape[0] if matrix.ndim > 1 else 1)
    centre = _floats(mean)
    if centre.size == 1:
        return centre.reshape(1), matrix.reshape(1, 1)
    if matrix.ndim < 2:
        matrix = xp.diag(matrix) if matrix.ndim else matrix * xp.eye(centre.size)
    if centre.ndim != 1 or centre.size == 0 or matrix.shape != (centre.size, centre.size):
        raise ValueError("the sizes of `mean` and `cov` do not fit")
    return centre, matrix


def _normal(mean: TracedArray, cov: TracedArray, may_be_singular: bool = False) -> _Normal:
    (factor,) = host_call(
        covariance_factor, [cov, may_be_singular], {}, [Result(FLOAT64, cov.shape)]
    )
    return _Normal(mean, xp.linalg.inv(factor).T, 2 * xp.log(xp.diagonal(factor)).sum())


def singular_logpdf(points: Any, mean: Any, cov: Any) -> object:
    found = real_module("stats").multivariate_normal.logpdf(points, mean, cov, True)
    return np.reshape(found, points.shape[:-1])


def _singular_vjp(back: Pullback, *arrays: TracedArray) -> None:
    back.through(lambda x, mean, cov: _normal(mean, cov, True).logpdf(x), *arrays)


def _logpdf_of(
    self: object, mean: ArrayLike | None, cov: ArrayLike | None, allow_singular: bool
) -> Callable[..., TracedArray]:
    _require(self, "multivariate_normal_gen")
    centre, matrix = _parameters(mean, cov)
    if not allow_singular:
        return _normal(centre, matrix).logpdf
    matrix = copied(matrix)

    def logpdf(x: ArrayLike) -> TracedArray:
        points = _points(x, centre.shape[0])
        result = Result(FLOAT64, points.shape[:-1])
        return _squeezed(host_call(singular_logpdf, [points, centre, matrix], {}, [result])[0])

    return logpdf


def _normal_logpdf(
    self: object,
    x: ArrayLike,
    mean: ArrayLike | None = None,
    cov: ArrayLike | None = 1,
    allow_singular: bool = False,
) -> TracedArray:
    return _logpdf_of(self, mean, cov, allow_singular)(x)


def _freeze_normal(
    self: object,
    mean: ArrayLike | None = None,
    cov: ArrayLike | None = 1,
    allow_singular: bool = False,
) -> Frozen:
    logpdf = _logpdf_of(self, mean, cov, allow_singular)
    # A later write to the covariance does not reach the distribution.
    kept = None if cov is None else copied(converted_array(cov))
    return _frozen("multivariate_normal_frozen", logpdf, self, mean, kept, allow_singular)


def _frozen_normal_logpdf(self: Any, x: ArrayLike) -> TracedArray:
    """One that was frozen outside has already taken its covariance apart."""
    _require(self, "multivariate_normal_frozen")
    cov = self.cov_object
    if real_type(cov).__name__ != "CovViaPSD" or cov._rank != self.dim:
        abandon("a frozen `multivariate_normal` is singular, or was given a `Covariance`")
    return _Normal(*map(_floats, (self.mean, cov._LP, cov._log_pdet))).logpdf(x)


# Dirichlet's distribution.


def check_dirichlet(is_suspect: np.bool_, alpha: Any, x: Any = None) -> np.bool_:
    if is_suspect:
        real = real_module("stats").dirichlet
        real(alpha) if x is None else real.logpdf(x, alpha)
    return is_suspect


def _concentrations(alpha: ArrayLike) -> TracedArray:
    array = converted_array(alpha)
    if array.ndim != 1 or array.size == 0:
        raise ValueError("`alpha` must be a vector")
    return array


def _dirichlet_logpdf(x: ArrayLike, alpha: ArrayLike) -> TracedArray:
    given, weights = converted_array(x), _concentrations(alpha)
    if given.ndim not in (1, 2) or given.size == 0 or given.dtype != FLOAT64:
        abandon("the points of `dirichlet` are no vector or matrix of `float64`")
    shares, column = given, _floats(weights)[(slice(None), None)[: given.ndim]]
    if given.shape[0] != weights.shape[0]:
        if given.shape[0] + 1 != weights.shape[0]:
            raise ValueError("the sizes of `x` and `alpha` do not fit")
        shares = xp.concatenate([given, 1 - given.sum(0, keepdims=True)])
    is_bad = (column <= 0) | (shares < 0) | (shares > 1) | ((shares == 0) & (column < 1))
    is_suspect = is_bad.any() | (abs(shares.sum(0) - 1) > 1e-10).any()
    host_check(check_dirichlet, is_suspect, weights, given)
    normaliser = special.gammaln(column).sum() - special.gammaln(column.sum())
    return _squeezed(special.xlogy(column - 1, shares).sum(0) - normaliser)


def _unfrozen_dirichlet_logpdf(self: object, x: ArrayLike, alpha: ArrayLike) -> TracedArray:
    _require(self, "dirichlet_gen")
    return _dirichlet_logpdf(x, alpha)


def _freeze_dirichlet(self: object, alpha: ArrayLike) -> Frozen:
    _require(self, "dirichlet_gen")
    weights = _concentrations(alpha)
    host_check(check_dirichlet, (weights <= 0).any(), weights)
    return _frozen("dirichlet_frozen", lambda x: _dirichlet_logpdf(x, weights), self, weights)


def _frozen_dirichlet_logpdf(self: Any, x: ArrayLike) -> TracedArray:
    _require(self, "dirichlet_frozen")
    return _dirichlet_logpdf(x, self.alpha)


def _densities(kind: str, logpdf: Callable[..., TracedArray]) -> list[Function]:
    log_path, path = in_scipy(f"{_MODULE}.{kind}", "logpdf pdf")
    return [Function(log_path, lower=logpdf), Function(path, lower=partial(_density, logpdf))]


RECORDS = (
    *_densities("multivariate_normal_gen", _normal_logpdf),
    *_densities("multivariate_normal_frozen", _frozen_normal_logpdf),
    *_densities("dirichlet_gen", _unfrozen_dirichlet_logpdf),
    *_densities("dirichlet_frozen", _frozen_dirichlet_logpdf),
    Function(f"scipy.{_MODULE}.multivariate_normal_gen.__call__", lower=_freeze_normal),
    Function(f"scipy.{_MODULE}.dirichlet_gen.__call__", lower=_freeze_dirichlet),
    Function(covariance_factor, vjp=_factor_vjp, demands=lambda *args: CHECKED),
    Function(singular_logpdf, vjp=_singular_vjp, demands=lambda *args: CHECKED),
    Function(check_dirichlet, demands=lambda *args: CHECKED),
)

"""The methods of the univariate distributions in `families.py`, frozen or not.

SciPy applies a formula to just those elements that are in the support and have valid parameters.
Here every element goes through it, so that it fuses. A point outside the support is first moved
inside, and its result is replaced afterwards. A point with invalid parameters is made NaN, and so
are its result and its slopes.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from anyshape._base.originals import math, np
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.folding import on_constants
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.operands import FLOAT64, as_array, as_operand, as_type
from anyshape._ops.lowering.views import copied
from anyshape._ops.python.pure import is_constant
from anyshape._ops.records import Function, in_scipy
from anyshape._ops.rules.demands import any_sizes, require_broadcast
from anyshape._ops.rules.scipy_tools import converted_array, real_module
from anyshape._ops.rules.vjp import Pullback, differentiated_as, with_vjp, xp
from anyshape._ops.statistics.families import DISCRETE, FAMILIES
from anyshape._tracer.sandbox.objects import ObjectProxy, source_of, state
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.proxy import Proxy, describe
from anyshape._tracer.values.wrappers import Derivation

_DENSITIES = ("pdf", "logpdf", "pmf", "logpmf")
_BEYOND = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-np.inf, 0.0), "logsf": (0.0, -np.inf)}
"""The value of each tail below the support, and above it."""
_QUANTILES = ("ppf", "isf")
METHODS = (*_DENSITIES, *_BEYOND, *_QUANTILES)


# What the host runs.


def _distribution(name: str, method: str) -> object:
    # A saved graph may give any names.
    if name not in FAMILIES or method not in METHODS:
        raise ValueError(f"`{name}.{method}` is no method of a supported distribution")
    return getattr(real_module("stats"), name)


def standard_method(name: str, method: str, *arrays: Any) -> object:
    """What SciPy computes for the standard form, at the points that are not NaN."""
    point, *shapes = np.broadcast_arrays(*arrays)
    result, is_kept = np.full(point.shape, np.nan), ~np.isnan(point)
    if is_kept.any():
        formula = getattr(_distribution(name, method), f"_{method}")
        result[is_kept] = formula(*(array[is_kept] for array in (point, *shapes)))
    return result


def whole_method(name: str, method: str, *arrays: Any) -> object:
    return np.asarray(getattr(_distribution(name, method), method)(*arrays), np.float64)


def _on_host(function: Callable[..., object], name: str, method: str, *arrays: Any) -> TracedArray:
    result = Result(FLOAT64, broadcast_on_host(*(array.shape for array in arrays)))
    return host_call(function, [name, method, *arrays], {}, [result])[0]


class _Standard:
    """A distribution with its shape parameters, at `loc=0` and `scale=1`."""

    def __init__(self, name: str, shapes: Sequence[TracedArray]) -> None:
        self.name, self.family, self.is_discrete = name, FAMILIES[name], name in DISCRETE
        shapes = [as_type(shape, FLOAT64) for shape in shapes]
        support: Any = self.family.support
        self.low, self.high = support(*shapes) if callable(support) else support
        self.is_valid: Any = True
        if shapes:
            checks = (shape > 0 for shape in shapes)
            is_valid = self.family.is_valid
            self.is_valid = (
                is_valid(*shapes) if is_valid else functools.reduce(operator.and_, checks)
            )
        self.shapes = [_nan_unless(self.is_valid, shape) for shape in shapes]

    def _formula(self, method: str, x: TracedArray, *shapes: TracedArray) -> Any:
        if method in ("logpdf", "logpmf"):
            return self.family.log_density(x, *shapes)
        if method in _DENSITIES and self.family.density:
            return self.family.density(x, *shapes)
        if method in _DENSITIES:
            log = self.family.log_density(x, *shapes)
            # A density that vanishes, as at infinity, has no slope there.
            return where(log == -np.inf, 0, xp.exp(log))
        if formula := getattr(self.family, method):
            return formula(x, *shapes)
        own, other = ("cdf", "sf") if method == "logcdf" else ("sf", "cdf")
        tail, rest = self._inside(own, x, *shapes), self._inside(other, x, *shapes)
        with ErrorState(divide="ignore"):
            return where(tail < 0.5, xp.log(tail), xp.log1p(-rest))

    def _inside(self, method: str, *arrays: TracedArray) -> TracedArray:
        """The method at points that are in the support."""
        formula = partial(self._formula, method)
        if method in self.family.by_scipy:
            value = _on_host(standard_method, self.name, method, *arrays)
            return differentiated_as(value, formula, *arrays)
        value = formula(*arrays)
        if method != "logpdf" or "_logpdf" in vars(type(getattr(real_module("stats"), self.name))):
            return as_operand(value)
        # SciPy takes the log of this density, which may have underflowed.
        with ErrorState(divide="ignore"):
            return with_vjp(xp.log(xp.exp(value)), lambda back, log: back.add(log, back.g), value)

    def _within(self, method: str, x: TracedArray, is_outside: TracedArray) -> TracedArray:
        low, high = self.low, self.high
        if self.is_discrete:
            inner, x = low, xp.floor(x)
        elif callable(self.family.support):
            near = xp.clip(0.0, low, high)
            inner = (xp.maximum(low, near - 1) + xp.minimum(high, near + 1)) / 2
        else:
            inner = max(low, 0) + 0.5
        return self._inside(method, where(is_outside, inner, x), *self.shapes)

    def density(self, method: str, x: TracedArray) -> tuple[TracedArray, TracedArray | None]:
        """The values, and where they are to be replaced since `x` is outside the support."""
        if self.family.support == (-math.inf, math.inf):
            return self._inside(method, x, *self.shapes), None
        below, above = (
            (operator.le, operator.ge) if self.family.is_open else (operator.lt, operator.gt)
        )
        is_outside = below(x, self.low) | above(x, self.high)
        if self.is_discrete:
            is_outside = is_outside | (xp.floor(x) < x)
        elif method == "pdf" and not self.family.is_open and not callable(self.family.support):
            # An end at which the density is 0 counts as outside, since its log has no slope.
            for end in filter(math.isfinite, self.family.support):
                with ErrorState(all="ignore"):
                    log = self.family.log_density(as_array(float(end)), *self.shapes)
                is_outside = is_outside | ((x == end) & (log == -np.inf))
        return self._within(method, x, is_outside), is_outside

    def tail(self, method: str, x: TracedArray) -> TracedArray:
        is_below, is_above = x < self.low if self.is_discrete else x <= self.low, x >= self.high
        inside, (below, above) = self._within(method, x, is_below | is_above), _BEYOND[method]
        return where(is_below, below, where(is_above, above, inside))


def _nan_unless(is_valid: Any, x: TracedArray) -> TracedArray:
    """A product, since a selection would make the slopes 0."""
    return x if is_valid is True else x * where(is_valid, 1.0, np.nan)


def _evaluated(name: str, method: str, x: TracedArray, *parameters: TracedArray) -> TracedArray:
    """The parameters are the shapes, `loc`, and `scale` if the distribution is continuous."""
    scale = None if name in DISCRETE else parameters[-1]
    *shapes, loc = parameters if scale is None else parameters[:-1]
    standard = _Standard(name, shapes)
    shifted = as_type(x - loc if scale is None else (x - loc) / scale, FLOAT64)
    is_valid = standard.is_valid if scale is None else standard.is_valid & (scale > 0)
    point = _nan_unless(is_valid, shifted)
    if method in _BEYOND:
        tail = standard.tail(method, point)
        # Here SciPy looks at the end of the support before it looks at the parameters.
        is_certain = scale is None and method == "logcdf"
        return where(shifted >= standard.high, 0.0, tail) if is_certain else tail
    value, is_outside = standard.density(method, point)
    is_log = method.startswith("log")
    if scale is not None:
        scale = where(scale > 0, scale, 1)
        value = value - xp.log(scale) if is_log else value / scale
    return value if is_outside is None else where(is_outside, -np.inf if is_log else 0.0, value)


def _quantile_vjp(back: Pullback, name: str, method: str, *arrays: TracedArray) -> None:
    """A quantile moves so that the mass below it stays what it is."""
    if method not in _QUANTILES or name in DISCRETE or not FAMILIES[name].cdf:
        return
    q, *shapes, _, scale = arrays
    point = _on_host(whole_method, name, method, q, *shapes, as_array(0.0), as_array(1.0))
    height = _evaluated(name, "pdf", point, *shapes, as_array(0.0), as_array(1.0))
    speed = _nan_unless(scale > 0, scale / height)
    if callable(FAMILIES[name].support):
        # The mass does not tell how an end of the support moves.
        speed = _nan_unless((q > 0) & (q < 1), speed)

    def moved(q: TracedArray, *parameters: TracedArray) -> TracedArray:
        *shapes, loc, scale = parameters
        mass = _Standard(name, shapes).tail("cdf", point)
        return loc + scale * point + speed * ((q if method == "ppf" else -q) - mass)

    back.through(moved, *arrays)


# Finding the distribution, and the arguments.


def _name_of(distribution: object) -> str:
    """The row of the table. All distributions share their methods, so this guards which it is."""
    if type(distribution) is not ObjectProxy:
        abandon(f"a method of a distribution is called on {describe(distribution)}")
    guards, source = state(distribution)
    real, name = source.value, type(source.value).__name__.removesuffix("_gen")
    usual: Any = getattr(real_module("stats"), name) if name in FAMILIES else None
    if real is usual:
        guards.check("is", source, usual)
        return name
    # A frozen distribution has an instance of its own, whose class is already guarded.
    if type(real) is not type(usual):
        abandon(f"the distribution `{name}` is not supported")
    found = {
        key: guards.fetch("attribute", source, getattr(real, key), f"{source.label}.{key}", key)
        for key in ("a", "b", "shapes", "badvalue")
    }
    for key, each in found.items():
        guards.check("is" if key == "badvalue" else "equals", each, each.value)
    is_usual = all(getattr(real, key) == getattr(usual, key) for key in ("a", "b", "shapes"))
    if not (is_usual and np.isnan(real.badvalue)):
        abandon(f"this variant of the distribution `{name}` is not supported")
    return name


@functools.cache
def _signature(name: str, *leading: str) -> Signature:
    shapes = (getattr(real_module("stats"), name).shapes or "").replace(",", " ").split()
    defaults: dict[str, object] = dict.fromkeys([*leading, *shapes], Parameter.empty)
    defaults |= {"loc": 0} if name in DISCRETE else {"loc": 0, "scale": 1}
    kind = Parameter.POSITIONAL_OR_KEYWORD
    return Signature([Parameter(key, kind, default=value) for key, value in defaults.items()])


def _point_of(name: str, method: str) -> str:
    return "q" if method in _QUANTILES else "k" if name in DISCRETE else "x"


def _method(real: Callable[..., object], /, self: Any, *args: object, **kwargs: object) -> object:
    name, method = _name_of(self), real.__name__
    # Other distributions have constants for results, on which a size may depend.
    may_fold = name != "norm" and source_of(self).value is getattr(real_module("stats"), name)
    if may_fold and is_constant([*args, *kwargs.values()]):
        return on_constants(real, self, *args, **kwargs)
    bound = _signature(name, _point_of(name, method)).bind(*args, **kwargs)
    bound.apply_defaults()
    arrays = [*map(converted_array, bound.args)]
    if any(array.dtype.kind == "c" for array in arrays):
        abandon("a distribution is given a complex number")
    if method in _DENSITIES or (method in _BEYOND and FAMILIES[name].cdf):
        result = copied(_evaluated(name, method, *arrays))
    else:
        result = _on_host(whole_method, name, method, *arrays)
    return result if result.ndim else result[()]


def _real_frozen(distribution: Any, args: Sequence[object], kwargs: dict[str, object]) -> object:
    return distribution(*args, **kwargs)


class Frozen(Proxy):
    """A distribution that the function freezes. `methods` has what it can do."""

    __slots__ = ("_call", "_kind", "_methods")

    def __init__(
        self, kind: type, methods: Mapping[str, Callable[..., object]], *call: object
    ) -> None:
        """`call` is the distribution, and the positional and keyword arguments that freeze it."""
        self._kind, self._methods, self._call = kind, methods, call

    def _derivation(self) -> Derivation:
        return _real_frozen, self._call

    def _real_type(self) -> type:
        return self._kind

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        if name not in self._methods:
            abandon(f"`{name}` of a frozen distribution is not supported")
        return self._methods[name]


def _forwarded(
    method: str, distribution: Any, args: Any, kwargs: Any, /, *point: object, **named: object
) -> object:
    if len(point) + len(named) != 1 or not named.keys() <= {"x", "k", "q"}:
        raise TypeError(f"{method}() takes one argument")
    (value,) = (*point, *named.values())
    return getattr(distribution, method)(value, *args, **kwargs)


def _freeze(self: object, /, *args: object, **kwargs: object) -> Frozen:
    name = _name_of(self)
    _signature(name).bind(*args, **kwargs)
    module = real_module("stats._distn_infrastructure")
    kind = module.rv_discrete_frozen if name in DISCRETE else module.rv_continuous_frozen
    call = (self, args, kwargs)
    methods = {each: partial(_forwarded, each, *call) for each in METHODS if hasattr(kind, each)}
    return Frozen(kind, methods, *call)


def _of_frozen(
    real: Callable[..., object], /, self: Any, *args: object, **kwargs: object
) -> object:
    return _forwarded(real.__name__, self.dist, self.args, self.kwds, *args, **kwargs)


_SHARED = " ".join((*_BEYOND, *_QUANTILES))

RECORDS = (
    Function(
        *in_scipy("stats.norm", f"pdf logpdf {_SHARED}"),
        *in_scipy("stats.poisson", f"pmf logpmf {_SHARED}"),
        lower_for=lambda real: partial(_method, real),
    ),
    Function(*in_scipy("stats.norm", "__call__ freeze"), lower=_freeze),
    Function(
        *in_scipy("stats._distn_infrastructure.rv_continuous_frozen", f"pdf logpdf {_SHARED}"),
        *in_scipy("stats._distn_infrastructure.rv_discrete_frozen", "pmf logpmf"),
        lower_for=lambda real: partial(_of_frozen, real),
    ),
    Function(standard_method, demands=any_sizes),
    Function(
        whole_method,
        vjp=_quantile_vjp,
        demands=lambda name, method, *arrays: require_broadcast(*(x.shape for x in arrays)),
    ),
)

"""The draws of `np.random`, `Generator` and `RandomState`."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.effects.generators import (
    GENERATOR,
    LEGACY,
    PYTHON,
    Call,
    Method,
    bits_of,
    draw,
    element_at,
    fill,
    methods,
)
from anyshape._ops.effects.python_draws import shuffle_list
from anyshape._ops.lowering.arguments import ArrayLike, ShapeLike
from anyshape._ops.lowering.host import broadcast_on_host, size_on_host
from anyshape._ops.lowering.host_functions import dims, resized
from anyshape._ops.lowering.operands import as_list, as_operand, shape_of
from anyshape._ops.lowering.probing import dummy
from anyshape._ops.rules.vjp import Pullback, xp
from anyshape._tracer.trace import abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_int, is_weak, pinned
from anyshape._tracer.values.proxy import Proxy, real_class, real_type
from anyshape._tracer.values.symbolic import expect, int_apply
from anyshape._tracer.values.wrappers import is_wrapper

_PARAMETERS: dict[str, dict[str, int]] = {
    "beta": {"a": 1, "b": 1},
    "binomial": {"n": 1, "p": 1},
    "chisquare": {"df": 1},
    "exponential": {"scale": 1},
    "f": {"dfnum": 1, "dfden": 1},
    "gamma": {"shape": 1, "scale": 1},
    "geometric": {"p": 1},
    "gumbel": {"loc": 0, "scale": 1},
    "hypergeometric": {"ngood": 1, "nbad": 1, "nsample": 1},
    "integers": {"low": 0, "high": 1},
    "laplace": {"loc": 0, "scale": 1},
    "logistic": {"loc": 0, "scale": 1},
    "lognormal": {"mean": 0, "sigma": 1},
    "logseries": {"p": 0},
    "negative_binomial": {"n": 1, "p": 1},
    "noncentral_chisquare": {"df": 1, "nonc": 1},
    "noncentral_f": {"dfnum": 1, "dfden": 1, "nonc": 1},
    "normal": {"loc": 0, "scale": 1},
    "pareto": {"a": 1},
    "poisson": {"lam": 1},
    "power": {"a": 1},
    "randint": {"low": 0, "high": 1},
    "random": {},
    "random_sample": {},
    "rayleigh": {"scale": 1},
    "standard_cauchy": {},
    "standard_exponential": {},
    "standard_gamma": {"shape": 1},
    "standard_normal": {},
    "standard_t": {"df": 1},
    "triangular": {"left": 0, "mode": 0, "right": 1},
    "uniform": {"low": 0, "high": 1},
    "vonmises": {"mu": 0, "kappa": 1},
    "wald": {"mean": 1, "scale": 1},
    "weibull": {"a": 1},
    "zipf": {"a": 2},
}
"""For each distribution, the parameters that come before `size`, and a valid value of each."""
_OF_VECTORS = {
    "dirichlet": ["alpha"],
    "multinomial": ["n", "pvals"],
    "multivariate_normal": ["mean", "cov"],
}
"""The same for the distributions whose values are vectors."""


@functools.cache
def _scratch(kind: type) -> object:
    """A generator of our own, whose draws show the types of the results."""
    random = importlib.import_module("numpy.random")
    return random.default_rng(0) if kind is random.Generator else random.RandomState(0)


def _data(value: object) -> TracedArray:
    """A parameter as an array. A generator takes only the values of a memmap or a Series."""
    return as_operand(proxy_of(np.asarray)(value) if is_wrapper(value) else value)


def _sizes(size: ShapeLike) -> list[Size]:
    sizes = shape_of([*map(size_on_host, as_list(size))])
    if not all(expect(each, "ge", 0) for each in sizes):
        raise ValueError("negative dimensions are not allowed")
    return sizes


def _split(
    names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[dict[str, Any], ShapeLike | None, list[object]]:
    """The parameters by name, the `size`, and the positional options that follow it."""
    given = dict(zip([*names, "size"], args, strict=False))
    if repeated := given.keys() & kwargs.keys():
        raise TypeError(f"`{min(repeated)}` is given twice")
    given |= {name: kwargs.pop(name) for name in [*names, "size"] if name in kwargs}
    size = given.pop("size", None)
    for name, value in given.items():
        given[name] = value if value is None or is_weak(value) else _data(value)
    if any(type(x) is TracedArray for x in args[len(names) + 1 :]):
        abandon("a draw is given its `out` by position", "write `out=`")
    kwargs |= {name: real_class(pinned(value)) for name, value in kwargs.items()}
    return given, size, [real_class(pinned(option)) for option in args[len(names) + 1 :]]


def _passed(
    given: Mapping[str, object],
    size: object,
    options: Sequence[object],
    kwargs: Mapping[str, object],
) -> Call:
    """The inverse of `_split`: by position if there are positional options, and else by name."""
    return (
        ([*given.values(), size, *options], kwargs)
        if options
        else ([], {**given, "size": size, **kwargs})
    )


def _elementwise(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    examples = _PARAMETERS[real.__name__]
    out = kwargs.pop("out") if kwargs.get("out") is not None else None
    given, size, options = _split(list(examples), args, kwargs)
    if out is not None:
        call = _passed(given, size if size is None else tuple(_sizes(size)), options, kwargs)
        return fill(real, generator, (call[0], {**call[1], "out": out}), out)
    shape = broadcast_on_host((), *map(dims, given.values())) if size is None else _sizes(size)
    dummy_size = None if size is None and not shape else (1,) * len(shape)
    dummies = _passed(examples, dummy_size, options, kwargs)
    model = real(_scratch(real_type(generator)), *dummies[0], **dummies[1])
    bits = bits_of(given.values()) if type(model) is int and "high" in examples else 64
    call = _passed(given, size if size is None else tuple(shape), options, kwargs)
    return draw(real, generator, call, model, shape, bits)


def _by_sizes(real: Method, generator: Proxy, /, *sizes: Size) -> object:
    """`rand` and `randn`."""
    shape = _sizes(sizes)
    return draw(real, generator, (shape, {}), np.ones(1) if shape else 1.0, shape)


def _vectors(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    given, size, options = _split(_OF_VECTORS[real.__name__], args, kwargs)
    vector = next((given[name] for name in ("alpha", "pvals", "mean") if name in given), None)
    if len(dims(vector)) != 1 or dims(given.get("n")):
        abandon(f"this form of `{real.__name__}` is not supported")
    sizes = None if size is None else tuple(_sizes(size))
    model = np.ones(1, int if "n" in given else float)
    call = _passed(given, sizes, options, kwargs)
    return draw(real, generator, call, model, [*(sizes or ()), *dims(vector)])


def _options(real: Method, names: Sequence[str], args: Sequence[object], kwargs: Any) -> Any:
    """The options that only a `Generator` takes, such as `axis`, by name."""
    given = dict(zip(names, args, strict=False))
    is_taken = real.__qualname__.startswith("Generator") and kwargs.keys() <= {*names} - {*given}
    if len(args) > len(names) or ((args or kwargs) and not is_taken):
        raise TypeError(f"`{real.__name__}` is given an argument that it does not take")
    return {name: pinned(value) for name, value in (given | kwargs).items()}


def _choice(
    real: Method,
    generator: Proxy,
    /,
    a: ArrayLike,
    size: ShapeLike | None = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    *args: object,
    **kwargs: object,
) -> object:
    options = _options(real, ("axis", "shuffle"), args, kwargs)
    pool = a if is_int(a) else _data(a)
    if len(dims(pool)) > 1 and (size is None or not _sizes(size)):
        abandon("`choice` picks a row, which is a view", "give it a `size`")
    sizes = None if size is None else tuple(_sizes(size))
    example = dummy(pool) if dims(pool) else 1
    model = real(_scratch(real_type(generator)), example, sizes and (1,) * len(sizes), **options)
    if current().rolls and size is None and p is None and bool(replace) and not options:
        # A loop can draw a position without Python.
        if is_int(pool):
            return draw(real, generator, ([pool], {}), model, (), bits_of([pool]))
        if type(pool) is TracedArray and pool.ndim == 1 and expect(pool.shape[0], "ge", 1):
            return element_at(pool, draw(real, generator, (pool.shape, {}), np.int64(0), ()))
    arguments = [pool, sizes, bool(replace), None if p is None else _data(p)]
    shape = resized(pool, options.get("axis", 0), *(sizes or ()))
    return draw(real, generator, (arguments, options), model, shape, bits_of([pool]))


def _permutation(
    real: Method, generator: Proxy, /, x: ArrayLike, *args: object, **kwargs: object
) -> object:
    options = _options(real, ("axis",), args, kwargs)
    if is_int(x):
        return draw(real, generator, ([x], options), np.arange(1), [int_apply("max", x, 0)])
    if not (array := _data(x)).ndim:
        abandon("`permutation` is given a NumPy scalar", "convert it with `int`")
    return draw(real, generator, ([array], options), dummy(array), array.shape)


def _permuted(
    real: Method, generator: Proxy, /, x: ArrayLike, *, axis: object = None, out: object = None
) -> object:
    array, options = _data(x), {"axis": pinned(axis)}
    if out is not None:
        return fill(real, generator, ([array], {**options, "out": out}), out)
    return draw(real, generator, ([array], options), np.asarray(dummy(array)), array.shape)


def _shuffle(real: Method, generator: Proxy, /, x: Any, *args: object, **kwargs: object) -> None:
    options = _options(real, ("axis",), args, kwargs)
    if real_type(x) is list and not options:
        shuffle_list(real, generator, x)
    else:
        fill(real, generator, ([x], options), x)


def _global_sample(real: Method, /, *args: object, **kwargs: object) -> object:
    """`np.random.sample` and `ranf`, which unlike the rest of the module are no bound methods."""
    guards, shared = current().journal.guards, sys.modules["numpy.random.mtrand"]._rand
    generator = guards.admit(guards.fetch("constant", None, shared, "np.random", shared))
    return _elementwise(type(shared).random_sample, generator, *args, **kwargs)


_SHIFTED = ("normal", "laplace", "logistic", "gumbel", "lognormal", "uniform")
_SCALED = ("exponential", "rayleigh")


def _vjp(back: Pullback, generator: object, *, size: object, **given: Any) -> None:
    """A draw is `loc + scale * z`, or a function of that, and `z` is a constant."""
    name, y, g = back.function.__name__, back.y, back.g
    defaults = _PARAMETERS[name].items()
    *shift, scale = (given.get(parameter, default) for parameter, default in defaults)
    loc = shift[0] if shift else 0
    if name == "lognormal":
        y, g = xp.log(y), g * y
    if name == "uniform":
        share = g * (y - loc) / (scale - loc)
        back.add(loc, g - share)
    else:
        share = g * (y - loc) / scale
        back.add(loc, g)
    back.add(scale, share)


RECORDS = (
    methods(_elementwise, " ".join((*_SHIFTED, *_SCALED)), GENERATOR, LEGACY, vjp=_vjp),
    methods(
        _elementwise,
        " ".join(sorted(_PARAMETERS.keys() - {*_SHIFTED, *_SCALED})),
        GENERATOR,
        LEGACY,
    ),
    methods(_global_sample, "sample ranf", "numpy.random"),
    methods(_by_sizes, "rand randn", LEGACY),
    methods(_vectors, " ".join(_OF_VECTORS), GENERATOR, LEGACY),
    methods(_choice, "choice", GENERATOR, LEGACY),
    methods(_permutation, "permutation", GENERATOR, LEGACY),
    methods(_permuted, "permuted", GENERATOR),
    methods(_shuffle, "shuffle", GENERATOR, LEGACY, PYTHON),
)

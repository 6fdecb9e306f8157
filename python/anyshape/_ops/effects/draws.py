"""Random draws. The real generator makes them, so the stream is the one that plain Python has."""

from __future__ import annotations

import functools
import importlib
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, ShapeLike
from anyshape._ops.lowering.host import (
    Result,
    broadcast_on_host,
    host_call,
    host_effect_on,
    size_on_host,
)
from anyshape._ops.lowering.host_functions import dims, resized
from anyshape._ops.lowering.operands import as_list, as_operand, is_range, is_sequence, shape_of
from anyshape._ops.lowering.probing import dummy
from anyshape._ops.records import Function, Instances
from anyshape._tracer.sandbox.objects import LibraryObject, bound_to, member_of
from anyshape._tracer.sandbox.rules import viewed
from anyshape._tracer.trace import abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Size,
    TracedNumber,
    is_int,
    is_weak,
    pinned,
    scalar_of,
    weak_type,
)
from anyshape._tracer.values.proxy import Proxy, describe, real_class, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import expect, int_apply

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
_USUAL_BITS = 31
"""The size of a drawn int whose bounds are modest. Products of two then fit in 64 bits."""
_LONGEST_LIST = 32
"""The most numbers in a list that `random` picks from or returns. Each is a value of the graph."""
_USE_AN_ARRAY = "keep the items in an array, or draw their positions"
_PASS_IN = "draw the random numbers before the call, and pass them in"

Method: TypeAlias = Callable[..., Any]
Call: TypeAlias = tuple[Sequence[object], Mapping[str, object]]


class _NewGenerator(Proxy):
    """A generator that the function makes, and that the plan will make on each call."""

    __slots__ = ("_kind",)

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def _real_type(self) -> type:
        return self._kind

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        getattr(self._kind, name)
        return bound_to(self, member_of(self._kind, name), name)


@functools.cache
def _scratch(kind: type) -> object:
    """A generator of our own, whose draws show the types of the results."""
    random = importlib.import_module("numpy.random")
    return random.default_rng(0) if kind is random.Generator else random.RandomState(0)


def _receiver(real: Method, generator: Proxy) -> object:
    """How the draw that is traced next refers to `generator`."""
    if type(generator) not in (LibraryObject, _NewGenerator):
        abandon(f"`{real.__name__}` is called on a subclass of a random generator")
    current().journal.note(f"it draws random numbers with `{real.__name__}`", _PASS_IN)
    current().before_raising_step()
    return current().journal.fetched(generator)


def _draw(
    real: Method,
    generator: Proxy,
    call: Call,
    model: object,
    shape: Sequence[Size],
    bits: int = 64,
) -> object:
    """The result of `real(generator, ...)`.

    `model` is a real value of its type. If that is a Python int, `bits` bounds its magnitude.
    """
    args, kwargs = call
    result = Result(np.asarray(model).dtype, shape, not isinstance(model, np.ndarray))
    (drawn,) = host_call(
        real, [_receiver(real, generator), *args], kwargs, [result], is_effect=True
    )
    if isinstance(model, np.ndarray | np.generic):
        return drawn
    current().has_bools_of_data |= type(model) is bool
    return TracedNumber.of_scalar(drawn, bits=bits)


def _fill(real: Method, generator: Proxy, call: Call, target: object) -> TracedArray:
    """Has `real(generator, ...)` write to `target`, which is one of its arguments."""
    if type(target) is not TracedArray or target.is_scalar:
        abandon(f"`{real.__name__}` changes {describe(target)}, which is no array", _USE_AN_ARRAY)
    host_effect_on(real, [_receiver(real, generator), *call[0]], call[1], target)
    return target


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
        given[name] = value if value is None or is_weak(value) else as_operand(value)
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


def _bits(bounds: Iterable[object]) -> int:
    """How large an int between `bounds` can be."""
    limit = 2**_USUAL_BITS
    are_small = all(x is None or (is_int(x) and -limit <= x <= limit) for x in bounds)
    return _USUAL_BITS if are_small else 64


def _elementwise(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    examples = _PARAMETERS[real.__name__]
    out = kwargs.pop("out") if kwargs.get("out") is not None else None
    given, size, options = _split(list(examples), args, kwargs)
    if out is not None:
        call = _passed(given, size if size is None else tuple(_sizes(size)), options, kwargs)
        return _fill(real, generator, (call[0], {**call[1], "out": out}), out)
    shape = broadcast_on_host((), *map(dims, given.values())) if size is None else _sizes(size)
    dummy_size = None if size is None and not shape else (1,) * len(shape)
    dummies = _passed(examples, dummy_size, options, kwargs)
    model = real(_scratch(real_type(generator)), *dummies[0], **dummies[1])
    bits = _bits(given.values()) if type(model) is int and "high" in examples else 64
    call = _passed(given, size if size is None else tuple(shape), options, kwargs)
    return _draw(real, generator, call, model, shape, bits)


def _by_sizes(real: Method, generator: Proxy, /, *sizes: Size) -> object:
    """`rand` and `randn`."""
    shape = _sizes(sizes)
    return _draw(real, generator, (shape, {}), np.ones(1) if shape else 1.0, shape)


def _vectors(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    given, size, options = _split(_OF_VECTORS[real.__name__], args, kwargs)
    vector = next((given[name] for name in ("alpha", "pvals", "mean") if name in given), None)
    if len(dims(vector)) != 1 or dims(given.get("n")):
        abandon(f"this form of `{real.__name__}` is not supported")
    sizes = None if size is None else tuple(_sizes(size))
    model = np.ones(1, int if "n" in given else float)
    call = _passed(given, sizes, options, kwargs)
    return _draw(real, generator, call, model, [*(sizes or ()), *dims(vector)])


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
    pool = a if is_int(a) else as_operand(a)
    if len(dims(pool)) > 1 and (size is None or not _sizes(size)):
        abandon("`choice` picks a row, which is a view", "give it a `size`")
    sizes = None if size is None else tuple(_sizes(size))
    example = dummy(pool) if dims(pool) else 1
    model = real(_scratch(real_type(generator)), example, sizes and (1,) * len(sizes), **options)
    arguments = [pool, sizes, bool(replace), None if p is None else as_operand(p)]
    shape = resized(pool, options.get("axis", 0), *(sizes or ()))
    return _draw(real, generator, (arguments, options), model, shape, _bits([pool]))


def _permutation(
    real: Method, generator: Proxy, /, x: ArrayLike, *args: object, **kwargs: object
) -> object:
    options = _options(real, ("axis",), args, kwargs)
    if is_int(x):
        return _draw(real, generator, ([x], options), np.arange(1), [int_apply("max", x, 0)])
    if not (array := as_operand(x)).ndim:
        abandon("`permutation` is given a NumPy scalar", "convert it with `int`")
    return _draw(real, generator, ([array], options), dummy(array), array.shape)


def _permuted(
    real: Method, generator: Proxy, /, x: ArrayLike, *, axis: object = None, out: object = None
) -> object:
    array, options = as_operand(x), {"axis": pinned(axis)}
    if out is not None:
        return _fill(real, generator, ([array], {**options, "out": out}), out)
    return _draw(real, generator, ([array], options), np.asarray(dummy(array)), array.shape)


def _shuffle(real: Method, generator: Proxy, /, x: object, *args: object, **kwargs: object) -> None:
    _fill(real, generator, ([x], _options(real, ("axis",), args, kwargs)), x)


# Python's `random` module.


def _python_float(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    numbers = [x for x in (*args, *kwargs.values()) if weak_type(x) not in (int, float)]
    # These take `a + b * draw` with no special case, so a NumPy scalar decides the type.
    is_linear = real.__name__ in ("uniform", "gauss", "normalvariate")
    if not all(is_linear and real_type(x) is np.float64 for x in numbers):
        abandon(f"`{real.__name__}` is given {describe(numbers[0])}", "convert it with `float`")
    return _draw(real, generator, (args, kwargs), np.float64(1) if numbers else 1.0, ())


def _python_int(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    bounds = [*args, *kwargs.values()]
    if not all(map(is_int, bounds)):
        abandon(f"`{real.__name__}` is given a bound that is no Python int known beforehand")
    if not all(-(2**63) <= x < 2**63 - 1 for x in bounds if type(x) is int):
        abandon(f"`{real.__name__}` is given an int of more than 64 bits")
    return _draw(real, generator, (args, kwargs), 1, (), _bits(bounds))


def _like_each(real: Method, items: Any) -> tuple[object, int]:
    """A real number of the type that all `items` have, and how large an int among them can be."""
    if is_range(items):
        return 1, _bits([items.start, items.stop])
    if type(items) is TracedArray and items.ndim == 1:
        return items.dtype.type(), 64
    if is_sequence(items) and len(items) <= _LONGEST_LIST:
        kinds = {weak_type(item) for item in items}
        if kinds == {float}:
            return 1.0, 64
        if kinds == {int} and _bits(items) == _USUAL_BITS:
            return 1, _USUAL_BITS
    reason = f"`{real.__name__}` picks from {describe(items)}, which is not a few ints or floats"
    abandon(reason, _USE_AN_ARRAY)


def _python_choice(real: Method, generator: Proxy, /, seq: object) -> object:
    if type(seq) is TracedRange and seq:
        # This takes the same bits from the stream, and needs no real `range`.
        position = proxy_of(sys.modules["random"].Random.randrange)(generator, seq._length())
        return seq.start + seq.step * position
    model, bits = _like_each(real, seq)
    return _draw(real, generator, ([seq], {}), model, (), bits)


def _python_sample(real: Method, generator: Proxy, /, population: object, k: Size) -> list[object]:
    model, bits = _like_each(real, population)
    if not 0 < (k := pinned(k, "it is the length of a list")) <= _LONGEST_LIST:
        abandon(f"`sample` makes a list of {k} items", "use NumPy's `choice`")
    receiver = _receiver(real, generator)
    if type(population) is TracedRange:
        real, arguments = sample_of_range, [population.start, population.stop, population.step, k]
    else:
        arguments = [population, k]
    results = [Result(np.asarray(model).dtype, (), True)] * k
    drawn = host_call(real, [receiver, *arguments], {}, results, is_packed=True, is_effect=True)
    return [TracedNumber.of_scalar(each, bits=bits) for each in drawn]


def sample_of_range(generator: Any, start: int, stop: int, step: int, k: int) -> object:
    """A host call, by which the ends of the `range` stay symbolic."""
    return generator.sample(range(start, stop, step), k)


# Seeds and new generators.


def _is_seed(value: Any) -> bool:
    """Whether `value` is data, as opposed to an object with a state that seeding would use up."""
    if is_sequence(value):
        return all(map(_is_seed, value))
    is_array = type(scalar_of(value)) is TracedArray
    return is_array or is_weak(value) or type(value) in (type(None), str, bytes)


def _seed(real: Method, args: Sequence[object], kwargs: Any, made: Proxy | None = None) -> None:
    """Has the plan call `real` on seeds. If that makes a generator, it is the one for `made`."""
    seeds = [*args[real.__qualname__.count(".") :], *kwargs.values()]
    for seed in itertools.filterfalse(_is_seed, seeds):
        abandon(f"`{real.__name__}` is given {describe(seed)} as its seed", "give it an int")
    current().journal.note(f"it seeds a generator with `{real.__name__}`", _PASS_IN)
    current().journal.call(real, args, kwargs, name=current().vocabulary.name_of(real), result=made)


def _reseed(real: Method, /, *args: object, **kwargs: object) -> None:
    _seed(real, args, kwargs)


def _construct(kind: type, /, *args: object, **kwargs: object) -> Proxy:
    _seed(kind, args, kwargs, made := _NewGenerator(kind))
    return made


def _default_rng(real: Method, /, seed: Any = None) -> object:
    kind = sys.modules["numpy.random"].Generator
    if issubclass(type(seed), LibraryObject | _NewGenerator) and real_type(seed) is kind:
        return seed
    _seed(real, [seed], {}, made := _NewGenerator(kind))
    return made


def _global_sample(real: Method, /, *args: object, **kwargs: object) -> object:
    """`np.random.sample` and `ranf`, which unlike the rest of the module are no bound methods."""
    guards, shared = current().journal.guards, sys.modules["numpy.random.mtrand"]._rand
    generator = guards.admit(guards.fetch("constant", None, shared, "np.random", shared))
    return _elementwise(type(shared).random_sample, generator, *args, **kwargs)


_GENERATOR, _LEGACY, _PYTHON = "numpy.random.Generator", "numpy.random.RandomState", "random.Random"
_FLOATS = """random uniform gauss normalvariate lognormvariate expovariate betavariate gammavariate
    paretovariate weibullvariate vonmisesvariate"""


def _methods(rule: Callable[..., object], names: str, *classes: str) -> Function:
    paths = (f"{kind}.{name}" for kind in classes for name in names.split())
    return Function(*paths, lower_for=lambda real: partial(rule, real))


RECORDS = (
    Instances(_GENERATOR, admit=viewed(LibraryObject)),
    Instances(_LEGACY, admit=viewed(LibraryObject), construct=_construct),
    Instances(_PYTHON, admit=viewed(LibraryObject), construct=_construct),
    _methods(_elementwise, " ".join(_PARAMETERS), _GENERATOR, _LEGACY),
    _methods(_global_sample, "sample ranf", "numpy.random"),
    _methods(_by_sizes, "rand randn", _LEGACY),
    _methods(_vectors, " ".join(_OF_VECTORS), _GENERATOR, _LEGACY),
    _methods(_choice, "choice", _GENERATOR, _LEGACY),
    _methods(_permutation, "permutation", _GENERATOR, _LEGACY),
    _methods(_permuted, "permuted", _GENERATOR),
    _methods(_shuffle, "shuffle", _GENERATOR, _LEGACY, _PYTHON),
    _methods(_python_float, _FLOATS, _PYTHON),
    _methods(_python_int, "randint randrange", _PYTHON),
    _methods(_python_choice, "choice", _PYTHON),
    _methods(_python_sample, "sample", _PYTHON),
    _methods(_reseed, "seed", _LEGACY, _PYTHON, "numpy.random"),
    _methods(_default_rng, "default_rng", "numpy.random"),
)

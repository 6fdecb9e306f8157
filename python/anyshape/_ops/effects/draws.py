"""Random draws. The real generator makes them, so the stream is the one that plain Python has."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import ArrayLike, ShapeLike
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call, host_effect_on
from anyshape._ops.lowering.host_functions import dims
from anyshape._ops.lowering.operands import as_operand, shape_of
from anyshape._ops.lowering.probing import dummy
from anyshape._ops.records import Function, Instances
from anyshape._tracer.sandbox.objects import LibraryObject, bound_to, member_of
from anyshape._tracer.sandbox.rules import viewed
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, is_int, is_weak, pinned, weak_type
from anyshape._tracer.values.proxy import Proxy, describe, real_class, real_type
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
_USUAL_BITS = 31
_PASS_IN = "draw the random numbers before the call, and pass them in"

Method: TypeAlias = Callable[..., Any]


class _NewGenerator(Proxy):
    """A generator that the function makes, and that the plan will make on each call."""

    __slots__ = ("_kind",)

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def _real_type(self) -> type:
        return self._kind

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
    call: tuple[Sequence[object], Mapping[str, object]],
    model: object,
    shape: Sequence[Size],
    bits: int = 64,
) -> object:
    """The result of `real(generator, ...)`, which is of the type of `model`."""
    args, kwargs = call
    result = Result(np.asarray(model).dtype, shape, not isinstance(model, np.ndarray))
    (drawn,) = host_call(
        real, [_receiver(real, generator), *args], kwargs, [result], is_effect=True
    )
    if isinstance(model, np.ndarray | np.generic):
        return drawn
    current().has_bools_of_data |= type(model) is bool
    return TracedNumber.of_scalar(drawn, bits=bits)


def _sizes(size: ShapeLike) -> list[Size]:
    if not all(expect(each, "ge", 0) for each in shape_of(size)):
        raise ValueError("negative dimensions are not allowed")
    return shape_of(size)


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
    if kwargs.get("out") is not None or any(type(x) is TracedArray for x in args[len(names) + 1 :]):
        abandon("a draw is given an `out`")
    kwargs |= {name: real_class(pinned(value)) for name, value in kwargs.items()}
    return given, size, [real_class(pinned(option)) for option in args[len(names) + 1 :]]


def _passed(
    given: Mapping[str, object],
    size: object,
    options: Sequence[object],
    kwargs: Mapping[str, object],
) -> tuple[Sequence[object], Mapping[str, object]]:
    """The arguments again. Options that came by position follow all of the parameters."""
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
    given, size, options = _split(list(examples), args, kwargs)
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


def _choice(
    real: Method,
    generator: Proxy,
    /,
    a: ArrayLike,
    size: ShapeLike | None = None,
    replace: bool = True,
    p: ArrayLike | None = None,
) -> object:
    pool = a if is_int(a) else as_operand(a)
    if len(dims(pool)) > 1 and (size is None or not _sizes(size)):
        abandon("`choice` picks a row, which is a view", "give it a `size`")
    sizes = None if size is None else tuple(_sizes(size))
    example = dummy(pool) if dims(pool) else 1
    model = real(_scratch(real_type(generator)), example, sizes and (1,) * len(sizes))
    arguments = [pool, sizes, bool(replace), None if p is None else as_operand(p)]
    shape = [*(sizes or ()), *dims(pool)[1:]]
    return _draw(real, generator, (arguments, {}), model, shape, _bits([pool]))


def _permutation(real: Method, generator: Proxy, x: ArrayLike, /) -> object:
    if is_int(x):
        return _draw(real, generator, ([x], {}), np.arange(1), [int_apply("max", x, 0)])
    if not (array := as_operand(x)).ndim:
        abandon("`permutation` is given a NumPy scalar", "convert it with `int`")
    return _draw(real, generator, ([array], {}), dummy(array), array.shape)


def _shuffle(real: Method, generator: Proxy, x: object, /) -> None:
    if type(x) is not TracedArray:
        abandon(f"{describe(x)} is shuffled", "shuffle an array")
    host_effect_on(real, _receiver(real, generator), x)


def _of_python(real: Method, generator: Proxy, /, *numbers: object) -> object:
    """The methods of `random.Random` that take numbers."""
    are_ints = real.__name__ in ("randint", "randrange")
    if not all(is_int(x) if are_ints else weak_type(x) in (int, float) for x in numbers):
        abandon(f"`{real.__name__}` is given other than Python's own numbers")
    bits = _bits(numbers) if are_ints else 64
    if are_ints and bits == 64:
        abandon(f"`{real.__name__}` is given a large int")
    return _draw(real, generator, (numbers, {}), 1 if are_ints else 1.0, (), bits)


def _python_choice(real: Method, generator: Proxy, items: object, /) -> object:
    if type(items) is not TracedArray or items.ndim != 1:
        abandon(f"`choice` is given {describe(items)}", "give it a vector")
    return _draw(real, generator, ([items], {}), items.dtype.type(), ())


def _seeded(real: Method, /, *args: object, **kwargs: object) -> object:
    """`seed` and `default_rng`."""
    seeds = [*args, *kwargs.values()]
    is_new = real.__name__ == "default_rng"
    if is_new and [real_type(x) for x in seeds] == [sys.modules["numpy.random"].Generator]:
        return seeds[0]
    if not all(x is None or is_int(x) for x in seeds[real.__qualname__.count(".") :]):
        abandon(f"`{real.__name__}` is given a seed that is no int")
    made = _NewGenerator(sys.modules["numpy.random"].Generator) if is_new else None
    current().journal.note(f"it seeds a generator with `{real.__name__}`", _PASS_IN)
    current().journal.call(real, args, kwargs, name=current().vocabulary.name_of(real), result=made)
    return made


_GENERATOR, _LEGACY, _PYTHON = "numpy.random.Generator", "numpy.random.RandomState", "random.Random"
_FLOATS = """random uniform gauss normalvariate lognormvariate expovariate betavariate gammavariate
    paretovariate weibullvariate vonmisesvariate"""


def _methods(rule: Callable[..., object], names: str, *classes: str) -> Function:
    paths = (f"{kind}.{name}" for kind in classes for name in names.split())
    return Function(*paths, lower_for=lambda real: partial(rule, real))


RECORDS = (
    *(Instances(kind, admit=viewed(LibraryObject)) for kind in (_GENERATOR, _LEGACY, _PYTHON)),
    _methods(_elementwise, " ".join(_PARAMETERS), _GENERATOR, _LEGACY),
    _methods(_by_sizes, "rand randn", _LEGACY),
    _methods(_vectors, " ".join(_OF_VECTORS), _GENERATOR, _LEGACY),
    _methods(_choice, "choice", _GENERATOR, _LEGACY),
    _methods(_permutation, "permutation", _GENERATOR, _LEGACY),
    _methods(_shuffle, "shuffle", _GENERATOR, _LEGACY, _PYTHON),
    _methods(_of_python, f"{_FLOATS} randint randrange", _PYTHON),
    _methods(_python_choice, "choice", _PYTHON),
    _methods(_seeded, "seed", _LEGACY, _PYTHON),
    _methods(_seeded, "seed default_rng", "numpy.random"),
)

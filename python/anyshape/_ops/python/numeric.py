"""Python's functions of numbers: conversions, `min`, `max`, `sum`, `round`, `math` and `cmath`."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from anyshape._base.names.operands import is_named
from anyshape._base.originals import cmath, math, np
from anyshape._ops.elementwise.ufuncs import SCIPY_UFUNCS, call
from anyshape._ops.lowering.arguments import OPERATORS
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.questions import truth_of
from anyshape._ops.lowering.scalars import (
    complex_on_host,
    float_on_host,
    is_either_float,
    numbers_on_host,
    python_number,
)
from anyshape._ops.python import formulas, run_time
from anyshape._ops.python.arithmetic import extremum, int_result, is_real_scalar, of_ints
from anyshape._ops.python.packed import has_late_length
from anyshape._ops.records import Function, Instances, Value
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.vjp import Pullback, flat_vjp, xp
from anyshape._tracer.sandbox.guards import GuardBuilder, Source, attribute
from anyshape._tracer.speculation import following_data
from anyshape._tracer.trace import current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import (
    Size,
    TracedNumber,
    as_size,
    either_of,
    is_data,
    is_int,
    is_real_number,
    is_symbolic,
    is_symbolic_float,
    is_symbolic_int,
    is_weak,
    lacks_example,
    number_of,
    pinned,
    scalar_of,
    weak_type,
    would_pin,
)
from anyshape._tracer.values.overrides import dispatching_on_names
from anyshape._tracer.values.proxy import Proxy, TypeProxy, real_type
from anyshape._tracer.values.symbolic import (
    expect,
    float_apply,
    int_apply,
    is_data_dependent,
    statement_of,
    truncated,
)
from anyshape._tracer.vocabulary import Lowering


def _has_proxy(numbers: Sequence[object]) -> bool:
    return any(issubclass(type(number), Proxy) for number in numbers)


def _is_of_a_run(number: object) -> bool:
    """Whether `number` is a real one from the data, in a trace that has side exits."""
    scalar = scalar_of(number)
    return current().rolls and is_data(number) and is_real_scalar(scalar) and not either_of(number)


def _int(*args: Any, **kwargs: Any) -> object:
    if len(args) != 1 or kwargs or not _has_proxy(args):
        return int(*args, **kwargs)
    if weak_type(args[0]) is int:
        return args[0]
    if _is_of_a_run(args[0]):
        return run_time.to_int(args[0])
    value = scalar_of(number_of(args[0]))
    if type(value) is TracedArray and not value.ndim and value.dtype.kind in "biu":
        return python_number(value, np.int64 if value.dtype.kind == "b" else None)
    if is_symbolic_float(value):
        return truncated(value)
    return value if is_symbolic_int(value) else int(value)


def _float(value: Any = 0.0, /) -> object:
    is_float = type(scalar_of(value)) is TracedArray and scalar_of(value).dtype.kind == "f"
    if (is_data(value) or (is_float and would_pin(value))) and is_real_scalar(scalar_of(value)):
        return python_number(scalar_of(value), np.float64)
    if is_data_dependent(value):
        return python_number(as_operand(value), np.float64)
    value = number_of(value) if type(value) is TracedArray else value
    return TracedNumber.of_float(statement_of(value)) if is_symbolic(value) else float(value)


def _bool(value: Any = False, /) -> object:
    value = type(value)._length(value) != 0 if has_late_length(value) else value
    is_single = type(scalar_of(value)) is TracedArray and not scalar_of(value).ndim
    if current().rolls and is_data_dependent(value):
        return value != 0
    if current().rolls and lacks_example(value):
        return run_time.compare("ne", value, 0)
    return python_number(scalar_of(value), bool) if is_single and is_data(value) else bool(value)


def _is_number(value: object) -> bool:
    """Whether `complex(value)` is sure to succeed."""
    is_scalar = type(value) is TracedArray and value.is_scalar and value.dtype.kind == "c"
    return is_scalar or is_weak(value) or is_real_scalar(value)


def _complex(*parts: Any, **named: Any) -> object:
    if named.keys() == set(names := ("real", "imag")[len(parts) :]):
        parts, named = (*parts, *map(named.get, names)), {}
    if named or not (_has_proxy(parts) and all(map(_is_number, parts))):
        return complex(*parts, **named)
    if current().rolls and all(map(is_real_scalar, parts)):
        return run_time.complex_of(*parts)
    if current().rolls and len(parts) == 1:
        return run_time.complex_of(*run_time.parts_of(*parts))
    return complex_on_host(complex, *parts)


def _needs_union(values: Sequence[object]) -> bool:
    """Whether the data picks among numbers of several types, or of one that NumPy does not have."""
    is_late = any(is_data(x) or is_data_dependent(x) or lacks_example(x) for x in values)
    if not is_late or any(map(either_of, values)):
        return False
    kinds = set(map(real_type, values))
    are_real = all(issubclass(x, int | float | np.integer | np.floating | np.bool_) for x in kinds)
    return are_real and (len(kinds) > 1 or kinds == {bool})


def _extremum(real: Callable[..., Any], /, *args: Any, **kwargs: object) -> object:
    """`min` or `max`. Among numbers of one kind it needs no branch, and so no guard."""

    def pick(a: Any, b: Any) -> object:
        if is_named(a) and is_named(b) and a.ndim == b.ndim == 0:
            return a._with(pick(a._array, b._array), a._names)
        if is_data(a) or is_data(b):
            speculation = following_data()
            if speculation and (real_type(a) is not real_type(b) or real_type(a) is np.ndarray):
                # The result has the type of the winner.
                wins = as_operand(b < a if real is min else b > a)
                return b if truth_of(speculation, wins.reshape(()), next(pairs)) else a
            return extremum(real.__name__, a, b)
        is_alike = is_real_number(a) and is_real_number(b) and weak_type(a) is weak_type(b)
        if is_alike and trace.rolls and (is_data_dependent(a) or is_data_dependent(b)):
            return run_time.int_extremum(real.__name__, a, b)
        if is_alike and (is_symbolic(a) or is_symbolic(b)):
            return (int_apply if is_int(a) else float_apply)(real.__name__, a, b)
        return real(a, b)

    if len(args) == 1 and has_late_length(args[0]) and not kwargs:
        return type(args[0])._folded(args[0], real)
    trace, pairs = current(), itertools.count()
    may_split = trace.rolls and trace.flow.take_whole_step(proxy_of(real))
    values = list(args[0]) if len(args) == 1 else args
    if may_split and not kwargs and _needs_union(values):
        return functools.reduce(partial(run_time.picked, run_time.BEATS[real.__name__]), values)
    return functools.reduce(pick, values) if values and not kwargs else real(values, **kwargs)


def sum_of(start: Any, *terms: Any) -> Any:
    """The host call of `compensated_sum`."""
    return sum(terms, start)


def compensated_sum(values: Iterable[object], /, start: object = 0) -> Any:
    """`sum` from Python 3.12, which corrects the rounding of its own floats as `+` does not."""
    run: list[Any] = [start]
    rest: Iterator[Any] = iter(values)
    for term in rest:
        if not all(type(x) is bool or is_weak(x) for x in (start, term)):
            rest = itertools.chain([term], rest)
            break
        run.append(term)
    kinds = {weak_type(x) or int for x in run}
    roundings = len(run) - 1 - (type(start) is int and start == 0)
    if roundings < 2 or kinds == {int} or not _has_proxy(run):
        return sum(rest, sum_of(*run))
    on_host: Any = complex_on_host if complex in kinds else float_on_host
    return sum(rest, on_host(sum_of, *run))


def _item(a: TracedArray) -> Any:
    if a.known and not (a.dtype.kind == "f" and would_pin(a)):
        return a.known.number
    if not all(expect(size, "eq", 1) for size in a.shape):
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    number = python_number(a[(0,) * a.ndim])
    return as_size(number) if current().rolls and a.dtype == np.uint64 else number


def _admit_complex(guards: GuardBuilder, source: Source) -> object:
    guards.check("has_type", source, complex)
    parts = [attribute(guards, source, part) for part in ("real", "imag")]
    return complex(*parts) if source.is_static else complex_on_host(complex, *parts)


def _sum(values: Any, /, start: Any = 0) -> object:
    if has_late_length(values) and type(start) is int and not start:
        return type(values)._folded(values, sum)
    return compensated_sum(values, start) if sys.version_info >= (3, 12) else sum(values, start)


def _sum_vjp(back: Pullback, *terms: object) -> None:
    for term in terms:
        back.add(term, back.g)


def _number_type(real: type) -> TypeProxy:
    convert: Any = {bool: _bool, int: _int, float: _float, complex: _complex}[real]
    return TypeProxy(real, dispatching_on_names(real, convert))


# `math` and `cmath`. What the prologue of a plan cannot work out is a host call.

_UNARY = """sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh fabs
    radians degrees"""
_IN_PROLOGUE = dict.fromkeys(_UNARY.split(), 1) | {"pow": 2, "atan2": 2, "copysign": 2}
"""The functions that the prologue has, and how many arguments each takes there."""
_IN_LOOPS = _IN_PROLOGUE | dict.fromkeys("acosh asinh atanh erf erfc exp2".split(), 1)  # noqa: SIM905
"""The same for native code, which needs no derivatives."""
_ON_HOST = "acosh asinh atanh cbrt exp2 fmod gamma hypot lgamma"
_COMPLEX = """exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh rect
    phase polar isfinite isinf isnan"""
_OF_INTS = "comb factorial gcd isqrt lcm perm"
_RESULTS: dict[object, tuple[type, ...]] = {
    math.frexp: (float, int),
    math.modf: (float, float),
    cmath.phase: (float,),
    cmath.polar: (float, float),
    **dict.fromkeys((cmath.isfinite, cmath.isinf, cmath.isnan), (bool,)),
}
"""The types of the results, for the functions that do not give one number like their arguments."""


def _on_host(real: Callable[..., object], kind: type, numbers: Sequence[object]) -> object:
    results = numbers_on_host(real, numbers, *_RESULTS.get(real, (kind,)))
    return tuple(results) if len(results) > 1 else results[0]


def _is_late(*numbers: object) -> bool:
    """Whether the graph should work on these, in a trace that has side exits."""
    trace = current()
    if not trace.rolls or any(map(either_of, numbers)):
        return False
    return trace.flow.is_in_body or any(is_data(x) or is_data_dependent(x) for x in numbers)


def _of_floats(real: Callable[..., float], *args: Any) -> object:
    if not (_has_proxy(args) and all(map(is_real_scalar, args))):
        return real(*args)
    if _is_late(*args) and (formula := formulas.OF_FLOATS.get((real, len(args)))):
        return formula(*map(run_time.in_graph, args))
    if real is math.log and len(args) == 2 and all(map(is_real_number, args)):
        return operator.truediv(*(_of_floats(real, number) for number in args))
    is_in_prologue = _IN_PROLOGUE.get(real.__name__) == len(args)
    is_late = any(is_data(x) or is_data_dependent(x) or would_pin(x) for x in args)
    trace = current()
    # `math` takes a NumPy float as it does a Python one.
    are_floats = all(is_either_float(x) or not either_of(x) for x in args)
    is_native = _IN_LOOPS.get(real.__name__) == len(args)
    if is_native and trace.rolls and (is_late or trace.flow.is_in_body) and are_floats:
        return run_time.math_function(real.__name__, *args)
    if not is_in_prologue or is_late:
        return _on_host(real, float, args)
    numbers = tuple(map(number_of, args))
    return float_apply(real.__name__, *numbers) if _has_proxy(numbers) else real(*numbers)


def _of_data(real: Callable[..., float], *args: Any) -> object:
    """A function whose result often steers Python, and so pins what is known before any array."""
    if any(is_data(x) or is_data_dependent(x) for x in args):
        return _of_floats(real, *args)
    return real(*map(pinned, args))


def _of_complex(real: Callable[..., Any], *args: object) -> object:
    if not (_has_proxy(args) and all(map(_is_number, args))):
        return real(*args)
    if real is cmath.rect and _is_late(*args):
        return _of_floats(real, *args)
    if _is_late(*args) and len(args) == 1:
        x, y = run_time.parts_of(*args)
        if formula := formulas.OF_COMPLEX.get(real):
            return formula(run_time.finite(x), run_time.finite(y))
        if _RESULTS.get(real) == (bool,):
            x, y = (_int_or_bool(getattr(math, real.__name__), part) for part in (x, y))
            return x & y if real is cmath.isfinite else x | y
    return _on_host(real, complex, args)


def _is_close(a: object, b: object, **tolerances: object) -> object:
    numbers = (a, b, *tolerances.values())
    if _has_proxy(numbers) and all(map(is_real_scalar, numbers)) and _is_late(*numbers):
        return formulas.is_close(a, b, **tolerances)
    return math.isclose(a, b, **tolerances)  # type: ignore[arg-type]


def _dist(p: Any, q: Any, /) -> object:
    p, q = tuple(p), tuple(q)
    if len(p) != len(q) or not any(map(is_data, p + q)):
        return math.dist(p, q)
    return _of_floats(math.hypot, *map(operator.sub, map(_float, p), map(_float, q)))


def _fsum(values: Iterable[Any], /) -> object:
    terms = tuple(values)
    is_late = any(map(is_data, terms)) and all(map(is_real_scalar, terms))
    return float_on_host(math.fsum, [*map(_float, terms)]) if is_late else math.fsum(terms)


def _rounded(name: str, x: TracedNumber) -> Size:
    return x if is_int(x) else truncated(x if name == "trunc" else float_apply(name, x))


_ON_SYMBOLIC: dict[str, Callable[[TracedNumber], object]] = {
    **{name: partial(_rounded, name) for name in ("floor", "ceil", "trunc")},
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
}
"""The functions that give an int or a bool."""


def _int_or_bool(real: Callable[[Any], object], x: object, /) -> Any:
    name = real.__name__
    if name.startswith("is") and is_data(x) and is_real_scalar(x):
        return python_number(call(getattr(np, name), scalar_of(x)))
    if name.startswith("is") and current().rolls and is_data_dependent(x):
        return name == "isfinite"
    if _is_of_a_run(x):
        return run_time.to_int(x, name)
    if name in ("floor", "ceil") and issubclass(kind := real_type(x), np.integer):
        # `math` takes a NumPy scalar that has no method for this as a float.
        x = x if hasattr(kind, f"__{name}__") else _float(x)
    number = number_of(x) if _has_proxy((x,)) else x
    return _ON_SYMBOLIC[name](number) if is_symbolic(number) else real(number)


def _inexact(number: object) -> TracedArray:
    array = as_operand(number)
    return array if array.dtype.kind == "c" else array.astype(float)


def _complex_vjp(back: Pullback, real: object, imag: object = 0.0) -> None:
    back.add(real, back.g)
    back.add(imag, back.g * 1j)


def _vjp(back: Pullback, *numbers: object) -> None:
    """The derivative is that of the ufunc."""
    name = back.function.__name__
    name = OPERATORS[name].__name__ if name in OPERATORS else name.replace("lgamma", "gammaln")
    has_scipy = not hasattr(np, name) and importlib.util.find_spec("scipy")
    ufunc = getattr(importlib.import_module(SCIPY_UFUNCS) if has_scipy else np, name, None)
    if back.function is math.log and len(numbers) == 2:
        back.through(lambda x, base: xp.log(x) / xp.log(base), *numbers)
    elif ufunc and ufunc.nin == len(numbers):
        back.through(lambda *xs: call(ufunc, *map(_inexact, xs)), *numbers)


def _erf_vjp(back: Pullback, x: TracedArray) -> None:
    height = (2 if back.function is math.erf else -2) / math.sqrt(math.pi)
    back.add(x, back.g * height * xp.exp(-x * x))


def _lowering(rule: Callable[..., object]) -> Callable[[object], Lowering]:
    return lambda real: partial(rule, real)


RECORDS = (
    Value(bool, int, float, proxy=_number_type),
    Value(complex, proxy=_number_type, vjp=_complex_vjp, is_holomorphic=True),
    Instances(complex, admit=_admit_complex),
    Function(method="item", lower=_item),
    Function(operator.index, lower=lambda value, /: as_size(value)),
    Function(min, max, lower_for=lambda real: partial(_extremum, real)),
    Function(sum, lower=_sum),
    Function(sum_of, vjp=_sum_vjp, demands=any_sizes),
    Value(round, vjp=flat_vjp, demands=any_sizes),
    Function(
        *(getattr(math, name) for name in (*_IN_PROLOGUE, *_ON_HOST.split())),
        lower_for=_lowering(_of_floats),
        vjp=_vjp,
    ),
    Function(math.erf, math.erfc, lower_for=_lowering(_of_floats), vjp=_erf_vjp),
    Function(math.remainder, lower_for=_lowering(_of_floats)),
    Function(
        math.frexp, math.ldexp, math.modf, math.nextafter, math.ulp, lower_for=_lowering(_of_data)
    ),
    Function(math.isclose, lower=_is_close),
    Function(math.dist, lower=_dist),
    Function(math.fsum, lower=_fsum),
    Function(*(getattr(math, name) for name in _OF_INTS.split()), lower_for=_lowering(of_ints)),
    Function(int_result, demands=any_sizes),
    Function(*(getattr(math, name) for name in _ON_SYMBOLIC), lower_for=_lowering(_int_or_bool)),
    Function(
        *(getattr(cmath, name) for name in _COMPLEX.split()),
        lower_for=_lowering(_of_complex),
        vjp=_vjp,
        is_holomorphic=True,
    ),
    Value(
        *(operator.add, operator.sub, operator.mul, operator.truediv),
        *(operator.floordiv, operator.mod, operator.pow),
        vjp=_vjp,
        is_holomorphic=True,
    ),
)

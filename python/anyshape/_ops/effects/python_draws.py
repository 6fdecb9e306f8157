"""The draws of Python's `random` module, and of `random.Random`."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.effects.generators import (
    PYTHON,
    USE_AN_ARRAY,
    USUAL_BITS,
    Call,
    Method,
    bits_of,
    draw,
    element_at,
    methods,
    receiver_of,
)
from anyshape._ops.lowering.host import Result, host_call
from anyshape._ops.lowering.operands import as_operand, is_range, is_sequence
from anyshape._tracer.trace import abandon, current, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, is_int, pinned, weak_type
from anyshape._tracer.values.proxy import Proxy, describe, real_type
from anyshape._tracer.values.ranges import TracedRange

_LONGEST_LIST = 32
"""The most numbers in a list that `random` picks from or returns. Each is a value of the graph."""
_FLOATS = """random uniform gauss normalvariate lognormvariate expovariate betavariate gammavariate
    paretovariate weibullvariate vonmisesvariate"""


def _float(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    numbers = [x for x in (*args, *kwargs.values()) if weak_type(x) not in (int, float)]
    # These take `a + b * draw` with no special case, so a NumPy scalar decides the type.
    is_linear = real.__name__ in ("uniform", "gauss", "normalvariate")
    if not all(is_linear and real_type(x) is np.float64 for x in numbers):
        abandon(f"`{real.__name__}` is given {describe(numbers[0])}", "convert it with `float`")
    return draw(real, generator, (args, kwargs), np.float64(1) if numbers else 1.0, ())


def _int(real: Method, generator: Proxy, /, *args: object, **kwargs: object) -> object:
    bounds = [*args, *kwargs.values()]
    if not all(map(is_int, bounds)):
        abandon(f"`{real.__name__}` is given a bound that is no Python int known beforehand")
    if not all(-(2**63) <= x < 2**63 - 1 for x in bounds if type(x) is int):
        abandon(f"`{real.__name__}` is given an int of more than 64 bits")
    return draw(real, generator, (args, kwargs), 1, (), bits_of(bounds))


def _item_type(real: Method, items: Any) -> tuple[object, int]:
    """An example of the one type that all `items` have, and the bits that an int of them needs."""
    if is_range(items):
        return 1, bits_of([items.start, items.stop])
    if type(items) is TracedArray and items.ndim == 1:
        return items.dtype.type(), 64
    if is_sequence(items) and len(items) <= _LONGEST_LIST:
        kinds = {weak_type(item) for item in items}
        if kinds == {float}:
            return 1.0, 64
        if kinds == {int} and bits_of(items) == USUAL_BITS:
            return 1, USUAL_BITS
    reason = f"`{real.__name__}` is given {describe(items)}, which is not a few ints or floats"
    abandon(reason, USE_AN_ARRAY)


def _choice(real: Method, generator: Proxy, /, seq: object) -> object:
    # This takes the same bits from the stream, needs no real `range`, and in a loop no Python.
    position = partial(proxy_of(sys.modules["random"].Random.randrange), generator)
    if type(seq) is TracedRange and seq:
        return seq.start + seq.step * position(seq._length())
    model, bits = _item_type(real, seq)
    if current().rolls and is_sequence(seq):
        pool = as_operand(seq)
        return TracedNumber.of_scalar(element_at(pool, position(pool.shape[0])), bits=bits)
    return draw(real, generator, ([seq], {}), model, (), bits)


def _numbers(
    function: Method, generator: Proxy, real: Method, items: object, call: Call, count: Size
) -> list[object]:
    """A list of `count` numbers from `items`, which the host call `function(generator, ...)` draws.

    `real` is the method that the user called, which messages name.
    """
    model, bits = _item_type(real, items)
    if not 0 < (length := pinned(count, "it is the length of a list")) <= _LONGEST_LIST:
        abandon(f"`{real.__name__}` makes a list of {length} items", "use NumPy's `choice`")
    results = [Result(np.asarray(model).dtype, (), True)] * length
    args = [receiver_of(real, generator), *call[0]]
    drawn = host_call(function, args, call[1], results, is_packed=True, is_effect=True)
    are_numpys = isinstance(model, np.generic)
    return [each if are_numpys else TracedNumber.of_scalar(each, bits=bits) for each in drawn]


def _sample(real: Method, generator: Proxy, /, population: object, k: Size) -> list[object]:
    if type(population) is TracedRange:
        ends = [population.start, population.stop, population.step]
        return _numbers(sample_of_range, generator, real, population, ([*ends, k], {}), k)
    return _numbers(real, generator, real, population, ([population, k], {}), k)


def _choices(
    real: Method, generator: Proxy, /, population: object, *args: object, **kwargs: Any
) -> list[object]:
    call = [population, *args], kwargs
    return _numbers(real, generator, real, population, call, kwargs.get("k", 1))


def sample_of_range(generator: Any, start: int, stop: int, step: int, k: int) -> object:
    """A host call, by which the ends of the `range` stay symbolic."""
    return generator.sample(range(start, stop, step), k)


def shuffled(generator: Any, items: list[object]) -> list[object]:
    """A host call, which shuffles a copy."""
    generator.shuffle(copy := list(items))
    return copy


def shuffle_list(real: Method, generator: Proxy, items: Any) -> None:
    """`real(generator, items)` for a list of numbers. NumPy's generators take one too."""
    items[:] = _numbers(shuffled, generator, real, items, ([items], {}), len(items))


RECORDS = (
    methods(_float, _FLOATS, PYTHON),
    methods(_int, "randint randrange", PYTHON),
    methods(_choice, "choice", PYTHON),
    methods(_sample, "sample", PYTHON),
    methods(_choices, "choices", PYTHON),
)

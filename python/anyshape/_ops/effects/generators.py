"""Random generators: how a plan refers to one, makes or seeds one, and has it draw.

The real generator makes each draw, so the stream is the one that plain Python has.
"""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, Unpack

from anyshape._base.originals import np
from anyshape._ops.indexing.gathers import gather
from anyshape._ops.lowering.host import Result, host_call, host_effect_on
from anyshape._ops.lowering.notes import note_call
from anyshape._ops.lowering.operands import as_operand, is_sequence
from anyshape._ops.records import Function, Instances
from anyshape._tracer.sandbox.objects import LibraryObject, bound_to, member_of
from anyshape._tracer.sandbox.rules import viewed
from anyshape._tracer.trace import abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, TracedNumber, is_int, is_weak, scalar_of
from anyshape._tracer.values.proxy import Proxy, describe, real_type
from anyshape._tracer.values.symbolic import is_data_dependent
from anyshape._tracer.vocabulary import Rules

GENERATOR, LEGACY, PYTHON = "numpy.random.Generator", "numpy.random.RandomState", "random.Random"
USUAL_BITS = 31
"""The size of a drawn int whose bounds are modest. Products of two then fit in 64 bits."""
USE_AN_ARRAY = "keep the items in an array, or draw their positions"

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


def receiver_of(real: Method, generator: Proxy) -> object:
    """How the draw that is traced next refers to `generator`."""
    if type(generator) not in (LibraryObject, _NewGenerator):
        abandon(f"`{real.__name__}` is called on a subclass of a random generator")
    current().journal.note()
    current().before_raising_step()
    return current().journal.fetched(generator)


def draw(
    real: Method, generator: Proxy, call: Call, model: object, shape: Sequence[Size], bits: int = 64
) -> object:
    """The result of `real(generator, ...)`.

    `model` is a real value of its type. If that is a Python int, `bits` bounds its magnitude.
    """
    args, kwargs = call
    result = Result(np.asarray(model).dtype, shape, not isinstance(model, np.ndarray))
    (drawn,) = host_call(
        real, [receiver_of(real, generator), *args], kwargs, [result], is_effect=True
    )
    if isinstance(model, np.ndarray | np.generic):
        return drawn
    current().has_bools_of_data |= type(model) is bool
    return TracedNumber.of_scalar(drawn, bits=bits)


def fill(real: Method, generator: Proxy, call: Call, target: object) -> TracedArray:
    """Has `real(generator, ...)` write to `target`, which is one of its arguments."""
    if type(target) is not TracedArray or target.is_scalar:
        reason = f"`{real.__name__}` changes {describe(target)}, which is not a plain array"
        abandon(reason, USE_AN_ARRAY)
    host_effect_on(real, [receiver_of(real, generator), *call[0]], call[1], target)
    return target


def element_at(pool: TracedArray, position: object) -> TracedArray:
    """The element of the vector `pool` at a `position` that has been drawn, and so is within it."""
    element = gather(pool, {0: as_operand(position)}, 0)
    element.is_scalar = True
    return note_call(operator.getitem, [pool, (position,)], {}, element)


def _varies(bound: object) -> bool:
    return current().rolls and is_data_dependent(bound)


def bits_of(bounds: Iterable[object]) -> int:
    """How many bits an int between `bounds` may need. Later calls are held to the answer."""
    limit = 2**USUAL_BITS
    # No guard can hold a bound that depends on the turn of a loop.
    are_small = all(
        x is None or (is_int(x) and not _varies(x) and -limit <= x <= limit) for x in bounds
    )
    return USUAL_BITS if are_small else 64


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
    current().journal.note()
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


def methods(
    rule: Callable[..., object], listed: str, *classes: str, **rules: Unpack[Rules]
) -> Function:
    """The record of these methods of each class. `rule` is given the real method first."""
    paths = (f"{kind}.{name}" for kind in classes for name in listed.split())
    return Function(*paths, lower_for=lambda real: partial(rule, real), **rules)


RECORDS = (
    Instances(GENERATOR, admit=viewed(LibraryObject)),
    Instances(LEGACY, admit=viewed(LibraryObject), construct=_construct),
    Instances(PYTHON, admit=viewed(LibraryObject), construct=_construct),
    methods(_reseed, "seed", LEGACY, PYTHON, "numpy.random"),
    methods(_default_rng, "default_rng", "numpy.random"),
)

"""What a `for` runs over.

A loop can be a region if its items can be had by position: those of a `range`, an array or a list
of numbers, and of `enumerate`, `zip`, `reversed` and `np.ndindex` of those. So in the head of a
`for`, these calls are put off, as an `Iteration`.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from anyshape._base.names.operands import is_named
from anyshape._base.originals import math, np
from anyshape._tracer.sandbox.objects import source_of
from anyshape._tracer.sandbox.sequences import ListProxy
from anyshape._tracer.sandbox.special import UserObject
from anyshape._tracer.trace import current, need_values, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import LONG, SHORT, Size, as_size
from anyshape._tracer.values.packed import Packed, is_packed
from anyshape._tracer.values.proxy import Proxy, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import expect, int_apply, to_sym
from anyshape._tracer.values.wrappers import is_wrapper


class Indexed(NamedTuple):
    """Items that can be had by position."""

    length: Size
    item: Callable[[Size], object]


def _called(function: Callable[..., object], args: Sequence[object], kwargs: Any) -> object:
    return function(*args, **kwargs)


class Iteration(Proxy):
    """`real(*args, **kwargs)`, which `traced` does on proxies."""

    __slots__ = ("args", "kwargs", "real", "traced")

    def __init__(
        self, real: Any, traced: Callable[..., Any], /, *args: object, **kwargs: object
    ) -> None:
        self.real, self.traced, self.args, self.kwargs = real, traced, args, kwargs

    def _real_type(self) -> type:
        return Iterator

    def __iter__(self) -> Any:
        return iter(self.traced(*self.args, **self.kwargs))

    def __reversed__(self) -> Any:
        return reversed(self.traced(*self.args, **self.kwargs))

    def _derivation(self) -> tuple[Callable[..., object], Sequence[object]]:
        return partial(_called, self.real), [self.args, self.kwargs]


class Rest(Proxy):
    """The items from `start` on, which a loop that is resumed has still to go over."""

    __slots__ = ("items", "lengths", "start")

    def __init__(self, items: object, start: Size, lengths: list[int] | None = None) -> None:
        """`lengths` are the `list_lengths` of `items` when the loop began, if it is unrolled."""
        self.items, self.start, self.lengths = items, start, lengths

    def _real_type(self) -> type:
        return Iterator

    def parts(self) -> list[object]:
        """What a body could reach. It cannot advance an iterator that only its loop holds."""
        return [] if issubclass(type(self.items), Iterator) else [self.items]

    def _derivation(self) -> tuple[Callable[..., object], Sequence[object]]:
        if self.lengths is not None and list_lengths(self.items) != self.lengths:
            # A new iterator would not be where the old one is, as that of `reversed(items)`.
            need_values("a list changes its length while a loop goes over it")
        return _advanced, [self.items, self.start]


def _advanced(items: Iterable[object], count: int) -> Iterator[object]:
    """An iterator past `count` items. It skips at once, since the turn may yet remove some."""
    rest = iter(items)
    next(itertools.islice(rest, count, count), None)
    return rest


def list_lengths(items: Any) -> list[int]:
    """The length of each list that `items` goes over."""
    if type(items) is Iteration:
        return [length for each in items.args for length in list_lengths(each)]
    return [len(items)] if issubclass(real_type(items), list) else []


def has_packed(items: Any) -> bool:
    """Whether `items` goes over a packed list, which has no iterator to unroll with."""
    return any(map(has_packed, items.args)) if type(items) is Iteration else is_packed(items)


def lazy(function: Any) -> Callable[..., object]:
    """What the head of a `for` calls in place of `function`."""
    real = np.ndindex if function is proxy_of(np.ndindex) else function
    if any(real is each for each in _RULES):
        return partial(Iteration, real, function)

    def call(*args: object, **kwargs: object) -> object:
        made = (
            x.traced(*map(_made, x.args), **x.kwargs) if type(x) is Iteration else x for x in args
        )
        return function(*made, **kwargs)

    return call


def _made(value: object) -> object:
    """`value`, or the iterator that it stands for if that has been put off."""
    return iter(value) if type(value) is Iteration else value


def view(owner: object, name: str) -> object:
    """`owner.items()` or its like."""
    method = operator.methodcaller(name)
    return Iteration(method, method, owner) if issubclass(real_type(owner), dict) else method(owner)


def _range(numbers: range | TracedRange) -> Indexed:
    start, stop, step = numbers.start, numbers.stop, numbers.step

    def item(turn: Size) -> Size:
        number = int_apply("add", start, int_apply("mul", step, turn))
        if type(step) is int and abs(step) > 1:
            current().flow.regions.given(to_sym(number), "lt" if step > 0 else "gt", to_sym(stop))
        return number

    return Indexed(len(numbers) if type(numbers) is range else numbers._length(), item)


def _enumerate(iterable: object, start: object = 0) -> Indexed | None:
    inner, first = indexed(iterable), as_size(start)
    return inner and Indexed(inner.length, lambda turn: (first + turn, inner.item(turn)))


def _zip(*iterables: object, strict: bool = False) -> Indexed | None:
    parts = [part for part in map(indexed, iterables) if part]
    if not parts or len(parts) < len(iterables):
        return None
    if strict and not all(expect(part.length, "eq", parts[0].length) for part in parts):
        return None
    length = functools.reduce(partial(int_apply, "min"), (part.length for part in parts))
    return Indexed(length, lambda turn: tuple(part.item(turn) for part in parts))


def _reversed(sequence: object, /) -> Indexed | None:
    inner = None if type(sequence) is Iteration else indexed(sequence)
    return inner and Indexed(inner.length, lambda turn: inner.item(inner.length - 1 - turn))


def _ndindex(*shape: Any) -> Indexed | None:
    sizes = [*map(as_size, shape[0] if len(shape) == 1 and real_type(shape[0]) is tuple else shape)]
    if not all(expect(size, "ge", 0) for size in sizes):
        return None

    def item(turn: Size) -> tuple[Size, ...]:
        index = []
        for size in reversed(sizes):
            current().flow.regions.given(to_sym(size), "gt", 0)
            turn, position = int_apply("floordiv", turn, size), int_apply("mod", turn, size)
            index.append(position)
        return tuple(reversed(index))

    return Indexed(math.prod(sizes), item)


def _numbers(items: Any) -> Indexed | None:
    """The items of a packed list, or of any long list or tuple of numbers."""
    trace, kind = current(), type(items)
    if is_packed(items):
        table: Packed | None = items
    else:
        length = len(source_of(items).value if kind is ListProxy else items)
        is_long = length > (SHORT if kind is ListProxy and trace.flow.is_in_body else LONG)
        table = trace.vocabulary.table_of(items, is_indexed=False) if is_long else None
    if table is None:
        return None
    count, first = table._length(), [*items] if kind is list else []

    def item(turn: Size) -> object:
        # A body that changes the list is traced again, and then begins with another one.
        is_same = type(items) is kind and table._length() is count
        if kind is list:
            is_same = trace.flow.is_from_before(items) and all(map(operator.is_, items, first))
        if not is_same:
            need_values("a list changes while a loop goes over it")
        return table._item_of_turn(turn)

    return Indexed(count, item)


_RULES: Mapping[object, Callable[..., Indexed | None]] = {
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    np.ndindex: _ndindex,
}


def indexed(items: Any) -> Indexed | None:
    """How many `items` there are and how to get each, if that needs no iterator."""
    kind = type(items)
    if is_wrapper(items) and (array := kind._items(items)) is not None:
        return indexed(array)
    if kind is Iteration:
        return _RULES[items.real](*items.args, **items.kwargs) if items.real in _RULES else None
    if kind in (range, TracedRange):
        return _range(items)
    if kind in (list, tuple, ListProxy) or is_packed(items):
        return _numbers(items)
    is_array = (kind is TracedArray or is_named(items)) and items.ndim
    return Indexed(items.shape[0], items.__getitem__) if is_array else None


def can_look_ahead(items: object) -> bool:
    """Whether taking the next of `items` does nothing that could be seen, as a generator's may."""
    if type(items) is Iteration:
        return all(map(can_look_ahead, items.args))
    return not (issubclass(type(items), UserObject) or issubclass(real_type(items), Iterator))

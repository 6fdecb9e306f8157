"""The types of variables, and how their values pass through a region.

A variable may be of one *kind* on one path and of another on the next: `total = 0.0` is a Python
float before a loop, and a NumPy scalar after its first turn. Its *form* is all the kinds that it
may have. Where there are several, its value is a `Union`, which has a tag and a value of each. A
step that reads one is traced once for each kind.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias, cast

from anyshape._base.names.operands import is_named
from anyshape._base.originals import np
from anyshape._core import SymbolicShape, SymInt, TensorType
from anyshape._tracer.control.resuming import UNBOUND
from anyshape._tracer.effects.overlay import Unsettled
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import build, current, need_values
from anyshape._tracer.values.array import Storage, TracedArray
from anyshape._tracer.values.numbers import TracedNumber, as_size
from anyshape._tracer.values.packed import is_packed
from anyshape._tracer.values.proxy import Proxy, describe, real_type
from anyshape._tracer.values.ranges import TracedRange
from anyshape._tracer.values.symbolic import new_size, to_sym

Symbols: TypeAlias = Set[int | SymInt]
_MOST_KINDS = 6
_NUMBERS: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
_ENDS = ("start", "stop", "step")
_TAKE_NO_UNIONS = (list, dict, range, slice)
_TAG = np.dtype(np.int64)
_FLOAT64, _WIDENED = ("scalar", np.dtype(float)), ((int,), (float,))
"""Inside a derivative or a `vmap`, a Python number that is a `float64` on another path is one."""


class Status(enum.Enum):
    """How the statements so far have ended."""

    NEXT, CONTINUE, BREAK, RETURN = range(4)


class _Absent(Proxy):
    def _real_type(self) -> type:
        need_values("a variable is read that was taken to be dead")


ABSENT = _Absent()
"""The value of a variable that will not be read."""


def chosen(tags: Sequence[int], tag: int, *values: object) -> object:
    return values[tags.index(tag)]


class Union(Unsettled):
    """One of some `values`, by their tags."""

    __slots__ = ("tag", "values")

    def __init__(self, tag: Node, values: dict[int, object]) -> None:
        self.tag, self.values = tag, values

    def _derivation(self) -> tuple[Callable[..., object], Sequence[object]]:
        tag = TracedArray(self.tag, _TAG, is_scalar=True)
        return partial(chosen, [*self.values]), [tag, *self.values.values()]

    def has(self, tag: int) -> Node:
        """The bool that says whether it is the value with this tag."""
        return build().map("equal", [self.tag, build().int_value(tag)], np.dtype(bool))

    def without(self, tag: int) -> object:
        return union_of(self.tag, {each: x for each, x in self.values.items() if each != tag})


def union_of(tag: Node, values: dict[int, object]) -> object:
    return Union(tag, values) if len(values) > 1 else next(iter(values.values()), ABSENT)


def alternatives(value: object) -> Iterable[object]:
    return value.values.values() if type(value) is Union else [value] * (value is not ABSENT)


def _clamped(size: int | SymInt) -> int | SymInt:
    """A size from a body, such as `n - 1`, may be negative on a path where that has not run."""
    return build().int_apply("max", size, 0)


class Slot(NamedTuple):
    """One value of the graph that a kind needs. A size is `None` if it differs between paths."""

    dtype: np.dtype[Any]
    dims: tuple[int | SymInt | None, ...] = ()

    def type(self) -> TensorType:
        shape = SymbolicShape(self.dims)
        return TensorType.get().with_scalar_type(self.dtype).with_symbolic_shapes(shape)

    def fresh_dims(self) -> list[int | SymInt]:
        return [to_sym(new_size()) if size is None else _clamped(size) for size in self.dims]

    def filler(self) -> Node:
        """A value for a path on which the slot is not used."""
        if not self.dims:
            return build().constant(np.zeros((), self.dtype))
        dims = [0 if size is None else _clamped(size) for size in self.dims]
        return build().empty(self.dtype, dims, "C", [])


class Kind(NamedTuple):
    """What two values must share to pass through the same slots, and how to make one again."""

    key: tuple[object, ...]
    make: Callable[..., object]
    """Takes the node of the slot, or the value of each part."""
    slot: Slot | None = None
    parts: tuple[Form, ...] = ()
    arguments: frozenset[Node] = frozenset()
    """For an array: the inputs whose memory it may share."""


Form: TypeAlias = dict[int, Kind]
"""Kinds by their tags."""


def _refuse(value: object) -> NoReturn:
    need_values(f"{describe(value)} cannot be passed out of a branch, or from turn to turn")


def _number(kind: type, node: Node) -> object:
    current().has_bools_of_data |= kind is bool
    number = TracedNumber.of_scalar(TracedArray(node, _NUMBERS[kind], is_scalar=True))
    return as_size(number) if kind is int else number


def _array(array: TracedArray, own: Symbols) -> Kind:
    dtype, is_writable, storage = array.dtype, array.is_writable, array.storage
    if type(storage) is not Storage or not array.ndim:
        _refuse(array)
    dims = [*map(to_sym, array.shape)]
    known = (
        size if isinstance(size, int) or own.isdisjoint(size.symbols()) else None for size in dims
    )
    make = partial(TracedArray, dtype=dtype, is_writable=is_writable)
    key, slot = ("array", dtype, len(dims), is_writable), Slot(dtype, tuple(known))
    return Kind(key, make, slot, arguments=storage.arguments)


def parts_of(value: Any) -> Sequence[object]:
    if is_named(value):
        return [value._array]
    if is_packed(value):
        return value._fields[1:]
    if type(value) in (range, TracedRange, slice):
        return [getattr(value, name) for name in _ENDS if name not in _fixed_ends(value)]
    return [*value.values()] if type(value) is dict else value


def _fixed_ends(value: Any) -> dict[str, object]:
    """What belongs to the kind of a range or a slice: its missing ends, and a constant step."""
    ends = ((name, getattr(value, name)) for name in _ENDS)
    return {name: x for name, x in ends if x is None or (name == "step" and type(x) is int)}


def _from_ends(kind: type, fixed: dict[str, object], *others: object) -> object:
    ends: Any = fixed | dict(zip((x for x in _ENDS if x not in fixed), others, strict=True))
    return (slice if kind is slice else TracedRange)(*(ends[name] for name in _ENDS))


def _dict(keys: Sequence[object], *values: object) -> object:
    return dict(zip(keys, values, strict=True))


def kind_of(value: Any, own: Symbols = frozenset()) -> Kind:
    kind = type(value)
    if kind is TracedArray and not value.is_scalar:
        return _array(value, own)
    if kind is TracedArray or issubclass(kind, np.number | np.bool_):
        make = partial(TracedArray, dtype=value.dtype, is_scalar=True)
        return Kind(("scalar", value.dtype), make, Slot(value.dtype))
    if kind is TracedNumber or (kind in _NUMBERS and (kind is not int or value.bit_length() < 64)):
        python = real_type(value)
        return Kind((python,), partial(_number, python), Slot(_NUMBERS[python]))
    key: Hashable
    remake: Callable[..., object]
    if is_named(value):
        key, remake = value._names, lambda array: value._with(array, value._names)
    elif (
        is_packed(value)
        and real_type(value) is list
        and not current().journal.recipe.has_made(value)
    ):
        key = value._fields[0]
        remake = partial(type(value), key)
    elif kind is dict:
        key = (*value, *map(type, value))
        remake = partial(_dict, [*value])
    elif kind is list:
        key, remake = len(value), lambda *parts: [*parts]
    elif issubclass(kind, tuple):
        key, remake = len(value), lambda *parts: tuple.__new__(kind, parts)
    elif kind in (range, TracedRange, slice):
        fixed = _fixed_ends(value)
        kind, key = real_type(value), (*fixed.items(),)
        remake = partial(_from_ends, kind, fixed)
    elif kind in (str, bytes, int, type(None), Status) or value is UNBOUND:
        return Kind(("constant", value), lambda: value)
    elif current().journal.is_from_outside(value) or id(value) in current().journal.recipe.lasting:
        return Kind(("object", id(value)), lambda: value)
    else:
        _refuse(value)
    parts = tuple(form_of(part, own) for part in parts_of(value))
    if kind in _TAKE_NO_UNIONS and any(len(part) > 1 for part in parts):
        _refuse(value)
    return Kind((kind, key), remake, parts=parts)


def tag_of(key: Hashable) -> int:
    tags = current().flow.tags
    return tags.setdefault(key, len(tags))


def tagged(value: object) -> dict[int, object]:
    """Each value that `value` may be, by its tag."""
    if type(value) is Union:
        return value.values
    return {tag_of(kind_of(each).key): each for each in alternatives(value)}


def form_of(value: object, own: Symbols = frozenset()) -> Form:
    """The form of `value`, as seen from outside a body that has these symbols of its `own`."""
    kinds = (kind_of(each, own) for each in alternatives(value))
    form = {tag_of(kind.key): kind for kind in kinds}
    if type(value) is Union and [*form] != [*value.values]:
        need_values("a list that depends on the path takes another type of item")
    return form


def of_any_size(form: Form) -> Form:
    """The form of a number or an array, with its first size left open."""
    slots = ((tag, kind, cast(Slot, kind.slot)) for tag, kind in form.items())
    return {
        tag: x._replace(slot=Slot(y.dtype, (None,) * len(y.dims[:1]) + y.dims[1:]))
        for tag, x, y in slots
    }


def _same_size(a: int | SymInt | None, b: int | SymInt | None) -> bool:
    if a is None or b is None:
        return False
    builder = build()
    if current().flow.has_exit and builder.example(a) == builder.example(b) is not None:
        # The reverse of a loop is much cheaper if the sizes that it saves never change.
        return builder.decide(a, "eq", b)
    return builder.prove(a, "eq", b) is True


def _joined_slot(a: Slot, b: Slot) -> Slot:
    """`merge` keeps the numbers on which two types agree. Equal symbols need a proof."""
    if not a.dims:
        return a
    merged = a.type().merge(b.type()).symbolic_sizes()
    sizes = zip(merged, a.dims, b.dims, strict=True)
    return a._replace(
        dims=tuple(m if x.is_static() or _same_size(m, n) else None for x, m, n in sizes)
    )


def joined(a: Form, b: Form) -> Form:
    """The form of a value that has either."""
    both = a | b
    for tag in a.keys() & b.keys():
        first, second = a[tag], b[tag]
        both[tag] = first._replace(
            slot=first.slot and second.slot and _joined_slot(first.slot, second.slot),
            parts=tuple(map(joined, first.parts, second.parts)),
            arguments=first.arguments | second.arguments,
        )
        if first.key[0] in _TAKE_NO_UNIONS and any(len(part) > 1 for part in both[tag].parts):
            need_values("the type of an item of a list, a dict or a slice depends on the path")
    if current().flow.has_exit and tag_of(_FLOAT64) in both:
        both = {tag: kind for tag, kind in both.items() if kind.key not in _WIDENED}
    if len(both) > _MOST_KINDS:
        need_values(f"a variable may have more than {_MOST_KINDS} types")
    return both


def summary(form: Form) -> object:
    """All that `joined` can change."""
    return {tag: (x.slot, x.arguments, [*map(summary, x.parts)]) for tag, x in form.items()}


def slots_of(form: Form) -> Iterator[Slot]:
    if len(form) > 1:
        yield Slot(_TAG)
    for kind in form.values():
        yield from filter(None, [kind.slot])
        for part in kind.parts:
            yield from slots_of(part)


def node_of(value: Any, dtype: np.dtype[Any]) -> Node:
    if type(value) is TracedArray:
        # It may now be reached under another name, as if it had been returned.
        value.storage.is_returned = True
        return value.node
    if type(value) is not TracedNumber:
        return build().constant(np.asarray(value, dtype))
    if value.kind is int:
        return build().int_value(to_sym(value))
    held: Any = value.value
    return build().float_value(held) if type(held) is int else cast(Node, held.node)


def _widened(value: Any, form: Form) -> Any:
    """`value`, with a `float64` for each Python number that has no kind of its own in `form`."""
    if not current().flow.has_exit or (wide := tag_of(_FLOAT64)) not in form:
        return value
    values, dtype, builder = dict(tagged(value)), _FLOAT64[1], build()
    tag = value.tag if type(value) is Union else -1
    for key in _WIDENED:
        if (own := tag_of(key)) in values and own not in form:
            node = builder.cast(node_of(values.pop(own), np.dtype(key[0])), dtype, "K")
            if wide in values:
                node = builder.map(
                    "where", [value.has(own), node, node_of(values[wide], dtype)], dtype
                )
            if values:
                tag = builder.map("where", [value.has(own), builder.int_value(wide), tag], _TAG)
            values[wide] = TracedArray(node, dtype, is_scalar=True)
    return union_of(tag, values)


def nodes_of(value: object, form: Form) -> Iterator[Node]:
    """The value of each slot of `form`."""
    values = tagged(value := _widened(value, form))
    if len(form) > 1:
        yield value.tag if type(value) is Union else build().int_value(min(values or form))
    for tag, kind in form.items():
        if kind.slot:
            yield node_of(values[tag], kind.slot.dtype) if tag in values else kind.slot.filler()
        parts = (
            parts_of(values[tag]) if kind.parts and tag in values else [ABSENT] * len(kind.parts)
        )
        for part, part_form in zip(parts, kind.parts, strict=True):
            yield from nodes_of(part, part_form)


def value_of(form: Form, nodes: Iterator[Node]) -> object:
    """The value whose slots are the next of `nodes`."""

    def made(kind: Kind) -> object:
        if not kind.slot:
            return kind.make(*(value_of(part, nodes) for part in kind.parts))
        value = kind.make(next(nodes))
        if type(value) is TracedArray:
            value.storage.aliases, value.storage.is_returned = kind.arguments, True
        return value

    tag = next(nodes) if len(form) > 1 else -1
    return union_of(tag, {each: made(kind) for each, kind in form.items()})

"""The stack on which a body saves values in each of its runs, for its reverse to take off."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.operands import INT64
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current
from anyshape._transforms.replaying.blocks import Sym, mentions
from anyshape._transforms.replaying.replay import (
    Lane,
    Replay,
    Type,
    compared,
    counter,
    inside,
    type_of,
)

_FIRST_ROWS = 4


def combined(op: str, sizes: Iterable[Sym], start: Sym) -> Sym:
    for size in sizes:
        start = current().builder.int_apply(op, start, size)
    return start


def volume(dims: Sequence[Sym]) -> Sym:
    return combined("mul", dims, 1)


def _clamped(dims: Sequence[Sym]) -> list[Sym]:
    """A size in a body may be negative where the body does not run."""
    return [current().builder.int_apply("max", size, 0) for size in dims]


def _grown(buffers: list[Node], used: Sym, wanted: Sym) -> list[Node]:
    """`buffers`, or larger ones with the same `used` rows if they have fewer than `wanted`."""
    builder, arms = current().builder, []
    is_full = compared("greater", wanted, builder.dims(buffers[0])[0])
    rows = [type_of(buffer)[1][1:] for buffer in buffers]
    with inside() as draft:
        length = builder.int_apply("add", builder.int_apply("mul", wanted, 2), _FIRST_ROWS)
        moved = []
        for old, row in zip(buffers, rows, strict=True):
            new = builder.empty(type_of(old)[0], [length, *row], "C", [])
            indices = [(0, 1, axis) for axis in range(1 + len(row))]
            window, contents = (builder.view(x, indices, [used, *row]) for x in (new, old))
            moved.append(builder.update(new, window, contents))
        arms.append((draft, [is_full, *moved]))
    with inside() as draft:
        arms.append((draft, [is_full, *buffers]))
    dims = [[], *([builder.data_dependent_size(), *row] for row in rows)]
    return current().flow.regions.add_branch(is_full, arms, dims)[1:]


class _Place(NamedTuple):
    """Where in each row of a stack something is."""

    buffer: Hashable
    column: int | None


class Stack:
    """Its state is among the `values` of a replay, under keys that begin with the stack itself.

    Each run has a row in some buffers: one for the scalars of each dtype, and one for each array.
    An array whose sizes change from run to run has a flat buffer, and the row says where it starts.
    """

    def __init__(
        self,
        saved: Sequence[Node],
        symbols: Sequence[Sym],
        changing: set[Sym],
        counts: Sequence[Sym | None],
        *,
        is_indexed: bool,
    ) -> None:
        """`counts` are the turns of the loops around it, from the outermost, where known.

        It may be indexed by the turn of its loop, and otherwise counts its rows.
        """
        self.saved, self.symbols, self.is_indexed = saved, symbols, is_indexed
        known = [count for count in counts if count is not None]
        self.rows = volume(_clamped(known)) if len(known) == len(counts) else None
        self.runs_per_turn = volume([count for count in counts[1:] if count is not None])
        self._places: dict[Hashable, _Place] = {}
        self._buffers: dict[Hashable, Type] = {}
        self._flat: list[Node] = []
        scalars: defaultdict[DType, list[Hashable]] = defaultdict(list)
        scalars[INT64] += [("symbol", symbol) for symbol in symbols]
        for node in saved:
            dtype, dims = type_of(node)
            if mentions(dims, changing):
                self._flat.append(node)
                scalars[INT64].append(("start", node))
            elif dims:
                self._places[node] = _Place((self, node), None)
                self._buffers[self, node] = dtype, dims
            else:
                scalars[dtype].append(node)
        for dtype, keys in scalars.items():
            self._places |= {key: _Place((self, dtype.str), i) for i, key in enumerate(keys)}
            self._buffers |= {(self, dtype.str): (dtype, [len(keys)])} if keys else {}

    def row_bytes(self) -> Sym:
        sizes = (volume([dtype.itemsize, *dims]) for dtype, dims in self._buffers.values())
        return combined("add", sizes, 0)

    def _parts(self) -> Iterator[tuple[Hashable, DType, Sym | None, list[Sym]]]:
        """Each buffer: its key, its dtype, its length unless that grows, and its other sizes."""
        for key, (dtype, dims) in self._buffers.items():
            yield key, dtype, self.rows, _clamped(dims)
        yield from (((self, node), type_of(node)[0], None, []) for node in self._flat)

    def _counters(self) -> list[Hashable]:
        return [(self, "top")] * (not self.is_indexed)

    def allocate(self, replay: Replay) -> None:
        builder = replay.builder
        for key, dtype, length, dims in self._parts():
            replay.values[key] = builder.empty(
                dtype, [0 if length is None else length, *dims], "C", []
            )
        for key in (*self._counters(), *((self, "end", node) for node in self._flat)):
            replay.values[key] = builder.int_value(0)

    def pushing_lanes(self, replay: Replay) -> Iterator[Lane]:
        def buffer(dtype: DType, length: Sym | None, dims: list[Sym]) -> Type:
            return dtype, [
                replay.builder.data_dependent_size() if length is None else length,
                *dims,
            ]

        for key, dtype, length, dims in self._parts():
            yield replay.own_lane(key, partial(buffer, dtype, length, dims))
        ends = ((self, "end", node) for node in self._flat)
        yield from (replay.own_lane(key, counter) for key in (*self._counters(), *ends))

    def popping_lanes(self, replay: Replay) -> Iterator[Lane]:
        return (replay.own_lane(key, counter) for key in self._counters())

    def _view(self, replay: Replay, key: Hashable, row: Sym) -> Node:
        buffer, column = self._places[key]
        dims = [] if column is not None else [*self._buffers[buffer][1]]
        inner = [(column, 0, None)] if column is not None else [(0, 1, i) for i in range(len(dims))]
        return replay.builder.view(replay.values[buffer], [(row, 0, None), *inner], dims)

    def _flat_view(self, replay: Replay, node: Node, start: Sym) -> Node:
        builder, dims = replay.builder, [*type_of(node)[1]]
        flat = builder.view(replay.values[self, node], [(start, 1, 0)], [volume(dims)])
        return builder.reshape(flat, dims)

    def _symbol(self, replay: Replay, scalar: Node) -> Sym:
        return replay.trace.flow.regions.item(scalar, "row")

    def add_row(self, replay: Replay, turn: Sym) -> Sym:
        """Makes room for this run, and returns its row."""
        if self.is_indexed:
            return turn
        builder, values = replay.builder, replay.values
        row = self._symbol(replay, values[self, "top"])
        values[self, "top"] = builder.int_value(following := builder.int_apply("add", row, 1))
        if self.rows is None:
            grown = _grown([values[key] for key in self._buffers], row, following)
            values.update(zip(self._buffers, grown, strict=True))
        return row

    def push(self, replay: Replay, key: Hashable, value: Node, row: Sym) -> None:
        """Saves a value under its old node, or an int under `("symbol", symbol)`."""
        builder, values = replay.builder, replay.values
        if type(key) is int and key in self._flat:
            start = self._symbol(replay, values[self, "end", key])
            end = builder.int_apply("add", start, volume(type_of(key)[1]))
            self.push(replay, ("start", key), builder.int_value(start), row)
            (values[self, key],) = _grown([values[self, key]], start, end)
            values[self, "end", key] = builder.int_value(end)
            values[self, key] = builder.update(
                values[self, key], self._flat_view(replay, key, start), value
            )
        else:
            buffer = self._places[key].buffer
            values[buffer] = builder.update(values[buffer], self._view(replay, key, row), value)

    def pop(self, replay: Replay, turn: Sym) -> None:
        """Gives the symbols and the values of the last run that is left their old names again."""
        builder, values, row = replay.builder, replay.values, turn
        if not self.is_indexed:
            row = builder.int_apply("sub", self._symbol(replay, values[self, "top"]), 1)
            values[self, "top"] = builder.int_value(row)
        for symbol in self.symbols:
            replay.replayer.define(symbol, self._view(replay, ("symbol", symbol), row))
        for node in self.saved:
            if node in self._flat:
                start = self._symbol(replay, self._view(replay, ("start", node), row))
                values[node] = self._flat_view(replay, node, start)
            else:
                values[node] = self._view(replay, node, row)

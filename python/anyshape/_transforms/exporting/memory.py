"""Arrays that are written in place, as a tensor for each version of their memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anyshape._transforms.exporting import views
from anyshape._transforms.exporting.net import Int
from anyshape._transforms.exporting.sizes import Sizes, Sym
from anyshape._transforms.exporting.tensors import Value, concat, expand, partwise, unsqueeze
from anyshape._transforms.exporting.views import View


class _Filled(NamedTuple):
    """The pieces that have been written side by side, from the start of one axis up to `end`."""

    contents: Value
    sizes: Sizes
    axis: int
    end: Sym
    pieces: list[Value]


@dataclass(eq=False)
class Buffer:
    contents: Value
    _filled: _Filled | None = None

    def write(self, path: Sequence[View], value: Value) -> None:
        before, self.contents = self.contents, partwise(views.write, self.contents, path, value)
        if len(path) != 1 or not (run := path[0].run):
            return
        # A graph joins arrays by writing each in turn, which is one `Concat`.
        (axis, start, end), sizes = run, path[0].sizes
        pieces = [partwise(unsqueeze, value, [axis] * (before.rank - value.rank))]
        if start != 0:
            filled = self._filled
            if not filled or filled.contents is not before or filled[1:4] != (sizes, axis, start):
                return
            pieces = [*filled.pieces, *pieces]
        if end == path[0].source[axis]:
            self.contents = partwise(lambda *parts: concat(parts, axis), *pieces)
        self._filled = _Filled(self.contents, sizes, axis, end, pieces)


class Reference(NamedTuple):
    """An array: a buffer, whatever that holds when it is read, seen through a chain of views."""

    buffer: Buffer
    path: tuple[View, ...] = ()

    def viewed(self, *path: View) -> Reference:
        return Reference(self.buffer, (*self.path, *path))

    def read(self) -> Value:
        return partwise(views.read, self.buffer.contents, self.path)

    @property
    def repeated(self) -> set[int]:
        return self.path[-1].repeated if self.path else set()

    def read_thin(self) -> Value:
        """The elements, with a size of 1 along each axis that is `repeated`."""
        if not self.path:
            return self.buffer.contents
        return partwise(self.path[-1].read_thin, Reference(self.buffer, self.path[:-1]).read())

    def write(self, value: Value, shape: Sequence[Int] = ()) -> None:
        """`value` has the array's sizes. Given those, it may be a scalar."""
        self.buffer.write(self.path, value if value.rank else partwise(expand, value, shape))


def new(contents: Value) -> Reference:
    return Reference(Buffer(contents))

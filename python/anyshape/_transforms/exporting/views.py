"""Reading and writing through views. ONNX has none, so each gives a new tensor.

An index map is taken apart into what it does to each axis of its source, and then a transpose and a
broadcast. The few that do not come apart, such as a diagonal, go by the position of each element.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anyshape._transforms.exporting.net import GREATEST, Int, Tensor, constant, op, tensor
from anyshape._transforms.exporting.sizes import Sizes, Sym
from anyshape._transforms.exporting.tensors import (
    concat,
    expand,
    flattened,
    iota,
    leading,
    narrow,
    reshape,
    reshape_like,
    squeeze,
    take,
    transpose,
    unsqueeze,
    untranspose,
    vector,
    volume,
)

IndexMap: TypeAlias = Sequence[tuple[Sym, Sym, int | None]]


def _put(x: Tensor, indices: Tensor, value: Tensor) -> Tensor:
    return op("ScatterND", x, indices, value, rank=x.rank)


@dataclass(frozen=True)
class _Cut:
    """What a view takes from one axis of its source. With no `count`, that is one element."""

    axis: int
    start: Sym
    step: Sym
    count: Sym | None
    length: Sym
    sizes: Sizes

    @property
    def is_whole(self) -> bool:
        return (self.start, self.step, self.count) == (0, 1, self.length)

    @property
    def end(self) -> Sym:
        return self.start + (1 if self.count is None else self.step * self.count)

    def indices(self) -> Tensor:
        start = tensor(self.sizes(self.start))
        if self.count is None:
            return start
        return iota(self.sizes(self.count)) * self.sizes(self.step) + start

    def read(self, x: Tensor) -> Tensor:
        if self.count is None or not isinstance(self.step, int):
            return take(x, self.indices(), self.axis)
        if self.step > 0:
            end = GREATEST if self.end == self.length else self.sizes(self.end)
            return narrow(x, self.axis, self.sizes(self.start), end, self.step)
        if (self.start, self.step, self.count) == (self.length - 1, -1, self.length):
            return narrow(x, self.axis, -1, -GREATEST, -1)
        return take(x, self.indices(), self.axis)

    def write(self, x: Tensor, part: Tensor) -> Tensor:
        if self.count is None:
            part = unsqueeze(part, [self.axis])
        elif self.step != 1:
            order, indices = leading([self.axis], x.rank), unsqueeze(self.indices(), [1])
            return untranspose(_put(transpose(x, order), indices, transpose(part, order)), order)
        before = [narrow(x, self.axis, 0, self.sizes(self.start))] if self.start != 0 else []
        after = [narrow(x, self.axis, self.sizes(self.end))] if self.end != self.length else []
        return concat([*before, part, *after], self.axis)


@dataclass(eq=False)
class View:
    index_map: IndexMap | None
    """`None` for a reshape."""
    dims: Sequence[Sym]
    source: Sequence[Sym]
    sizes: Sizes

    def __post_init__(self) -> None:
        entries = [*(self.index_map or ())]
        named = [axis for _, _, axis in entries if axis is not None]
        self.is_diagonal = len(set(named)) < len(named)
        unnamed = [axis for axis in range(len(self.dims)) if axis not in named]
        self.repeated = (
            set() if self.index_map is None else {at for at in unnamed if self.dims[at] != 1}
        )
        """The axes along which it is broadcast."""
        self._cuts: list[_Cut] = []
        self._order: list[int] = []
        """The view's axis for each of the source's that the cuts leave."""
        for at, ((start, step, axis), length) in enumerate(zip(entries, self.source, strict=False)):
            count = None if axis is None else self.dims[axis]
            # An axis of one that is dropped and then made again can stay.
            if axis is None and (start, length) == (0, 1) and at in unnamed:
                axis, step, count = at, 1, 1
            cut = _Cut(len(self._order), start, step, count, length, self.sizes)
            self._cuts += [] if cut.is_whole else [cut]
            self._order += [] if axis is None else [axis]
        self._new = [axis for axis in range(len(self.dims)) if axis not in self._order]
        self._ranks = [sorted(self._order).index(axis) for axis in self._order]

    @property
    def shape(self) -> list[Int]:
        return self.sizes.all(self.dims)

    @property
    def run(self) -> tuple[int, Sym, Sym] | None:
        """The axis, the start and the end, if it is only a run of indices along one axis."""
        if len(self._cuts) != 1 or self._order != sorted(self._order) or self._new:
            return None
        (cut,) = self._cuts
        is_run = (cut.count is None or cut.step == 1) and not (self.is_diagonal or self.repeated)
        return (cut.axis, cut.start, cut.end) if is_run else None

    def _positions(self) -> Tensor:
        """The row-major position in the source of each element, before any broadcast."""
        assert self.index_map is not None
        rank = len(self.dims)
        positions = unsqueeze(constant(0), range(rank))
        for (start, step, axis), length in zip(self.index_map, self.source, strict=True):
            count = None if axis is None else self.dims[axis]
            indices = _Cut(0, start, step, count, length, self.sizes).indices()
            others = [] if axis is None else [at for at in range(rank) if at != axis]
            positions = positions * self.sizes(length) + unsqueeze(indices, others)
        return positions

    def read_thin(self, x: Tensor) -> Tensor:
        """The elements, with a size of 1 along each axis that is `repeated`."""
        if self.index_map is None:
            return x if self.dims == self.source else reshape(x, self.shape)
        if self.is_diagonal:
            return take(flattened(x), self._positions(), 0)
        for cut in self._cuts:
            x = cut.read(x)
        return unsqueeze(untranspose(x, self._ranks), self._new)

    def read(self, x: Tensor) -> Tensor:
        return expand(self.read_thin(x), self.shape) if self.repeated else self.read_thin(x)

    def write(self, x: Tensor, value: Tensor) -> Tensor:
        """`x` with `value` for the elements of this view, which is not diagonal or broadcast."""
        if self.index_map is None:
            return reshape(value, self.sizes.all(self.source))
        return _through(x, self._cuts, transpose(squeeze(value, self._new), self._ranks))


def _through(x: Tensor, cuts: Sequence[_Cut], value: Tensor) -> Tensor:
    if not cuts:
        return value
    if all(cut.count is None and cut.axis == 0 for cut in cuts):
        return _put(x, vector(cut.sizes(cut.start) for cut in cuts), value)
    return cuts[0].write(x, _through(cuts[0].read(x), cuts[1:], value))


def read(x: Tensor, views: Sequence[View]) -> Tensor:
    for view in views:
        x = view.read(x)
    return x


def write(x: Tensor, views: Sequence[View], value: Tensor) -> Tensor:
    """`x` with `value` for the elements that a chain of views picks. It has their sizes."""
    if not views:
        return value
    if any(view.is_diagonal or view.repeated for view in views):
        dims = views[0].sizes.all(views[0].source)
        positions = flattened(read(reshape(iota(volume(dims)), dims), views))
        return reshape_like(_put(flattened(x), unsqueeze(positions, [1]), flattened(value)), x)
    return views[0].write(x, write(views[0].read(x), views[1:], value))

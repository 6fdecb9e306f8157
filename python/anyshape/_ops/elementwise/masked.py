"""Work under a boolean mask: when it may sweep whole arrays, and `x[m]` with no gathering.

`x[m] = x[m] ** 2` can run as `x[...] = np.where(m, x ** 2, x)`. Such a sweep fuses and has no
branches, but costs the same however little the mask selects, while NumPy skips the rest. So a sweep
must be cheap for each element, and must go with a pass over memory that NumPy makes too: the one
that computed the mask or one of the arrays. `x[x < 0] = 0` is a sweep, and `x[m] = 0` on two
arguments is not.

`x[m]` therefore starts as a `DeferredGather`. Ufuncs, reductions and assignment under the same mask
work on its whole array, and any other use gathers the elements.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.emulated import memory_of
from anyshape._ops.lowering.views import copied
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number

MOST_WORK = 12
"""The most that a sweep may cost per element, in additions. One `exp` or `sin` exceeds it."""
_SWEEPS_PER_PASS = 4
_CHEAP_IF_COMPLEX = (np.add, np.subtract, np.multiply, np.square, np.absolute, np.conjugate)


def work_of(ufunc: np.ufunc, loop: Sequence[DType]) -> int:
    """The cost of a fused ufunc per element. A loop that is not vectorized is over the limit."""
    scalar = "e" if ufunc in _CHEAP_IF_COMPLEX else "eFD"
    is_scalar = any(dtype.char in scalar for dtype in loop)
    return MOST_WORK + 1 if is_scalar else _core.ufunc_cost(ufunc.__name__)


def note_no_pass(array: TracedArray) -> None:
    """Notes that NumPy computes what `array` now holds too cheaply to justify a sweep."""
    current().scope.cheap_contents.add(memory_of(array).version)


def passes_of(*arrays: TracedArray) -> list[int]:
    """The passes that NumPy makes in this call to compute `arrays`, as the versions they write."""
    storages = (memory_of(array) for array in arrays if array.ndim)
    versions = (each.version for each in storages if each.version != each.argument)
    return [version for version in versions if version not in current().scope.cheap_contents]


def may_sweep(passes: Iterable[int]) -> bool:
    """Whether one of `passes` has room for another sweep. If so, the sweep is counted."""
    sweeps = current().scope.sweeps
    found = next((each for each in passes if sweeps[each] < _SWEEPS_PER_PASS), None)
    if found is not None:
        sweeps[found] += 1
    return found is not None


@dataclass(eq=False)
class DeferredGather:
    """The value `whole[mask]`, where the two have the same shape."""

    whole: TracedArray
    mask: TracedArray
    """A copy, which later writes to the mask leave alone."""
    mask_node: int
    """The mask as it was given, by which to recognize it."""
    gather: Callable[[], TracedArray]
    passes: list[int]
    """The passes against which a sweep may be counted."""
    work: int = 0
    _gathered: tuple[TracedArray, int] | None = None

    def __call__(self) -> TracedArray:
        """The elements. They are gathered anew if whoever had them last has written to them."""
        if self._gathered is None or self._gathered[0].node != self._gathered[1]:
            elements = self.gather()
            self._gathered = elements, elements.node
        return self._gathered[0]

    def is_under(self, mask_node: int) -> bool:
        return build().is_same(self.mask_node, mask_node)


def deferred_of(value: object) -> DeferredGather | None:
    """The gather behind `value`, if it has not been done yet."""
    pending = value.pending if type(value) is TracedArray else None
    return pending if isinstance(pending, DeferredGather) else None


def defer_gather(
    array: TracedArray, mask: TracedArray, fetch: Callable[[TracedArray, TracedArray], TracedArray]
) -> TracedArray:
    """`array[mask]` for a mask over all axes. `fetch` does the gather, if one is needed."""
    if not (passes := passes_of(mask, array)):
        return fetch(array, mask)
    nodes, copies = (
        (array.node, mask.node, current().epoch),
        (copied(array, "K"), copied(mask, "K")),
    )

    def gather() -> TracedArray:
        is_intact = nodes == (array.node, mask.node, current().epoch)
        return fetch(array, mask) if is_intact else fetch(*copies)

    deferred = DeferredGather(*copies, mask.node, gather, passes)
    return TracedArray.later(deferred, array.dtype, 1)


def map_deferred(
    ufunc: np.ufunc,
    operands: Sequence[Number | TracedArray],
    loop: Sequence[DType],
    compute: Callable[..., TracedArray],
    on_wholes: Callable[[list[Any], TracedArray], TracedArray],
) -> DeferredGather | None:
    """`compute(*operands)`, deferred too, if all the arrays are deferred under one mask."""
    arrays = [x for x in operands if type(x) is TracedArray and not x.is_scalar]
    sources = [deferred for x in arrays if (deferred := deferred_of(x))]
    if not sources or len(sources) != len(arrays):
        return None
    first, work = sources[0], work_of(ufunc, loop) + sum(source.work for source in set(sources))
    if work > MOST_WORK or not all(source.is_under(first.mask_node) for source in sources):
        return None
    held: list[Any] = [deferred_of(x) or x for x in operands]
    gather = current().put_off(
        lambda: compute(*(x() if type(x) is DeferredGather else x for x in held))
    )
    whole = on_wholes([x.whole if type(x) is DeferredGather else x for x in held], first.mask)
    passes = [each for source in set(sources) for each in source.passes]
    return DeferredGather(whole, first.mask, first.mask_node, gather, sorted(set(passes)), work)

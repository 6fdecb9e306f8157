"""Elements picked by a mask, gathered only if they must be.

`x[m] = x[m] ** 2 + y[m]` and `x[m].sum()` need no gathering: the same arithmetic on whole arrays,
and a `where`, give the same answer and fuse. So `x[m]` starts as a `Picked`, which holds a whole
array whose elements under the mask are the wanted ones. It gathers for any other use, and wherever
`sweeps` says that whole arrays could cost too much.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anyshape._base.originals import np
from anyshape._ops.lowering.sweeps import MOST_WORK, passes_of, work_of
from anyshape._ops.lowering.views import copied
from anyshape._tracer.trace import build, current
from anyshape._tracer.values.array import TracedArray


@dataclass(eq=False)
class Picked:
    """The value `whole[mask]`, where the two have the same shape."""

    whole: TracedArray
    mask: TracedArray
    """A copy."""
    mask_node: int
    """The mask as it was given."""
    gather: Callable[[], TracedArray]
    passes: list[int]
    """Those that may pay for a sweep."""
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


def picked_of(value: Any) -> Picked | None:
    """What `value` stands for, if it has not been gathered yet."""
    pending = value.pending if type(value) is TracedArray else None
    return pending if isinstance(pending, Picked) else None


def pick(
    array: TracedArray, mask: TracedArray, fetch: Callable[[TracedArray, TracedArray], TracedArray]
) -> TracedArray:
    """`array[mask]`, for a mask of all the axes, which `fetch` would gather."""
    if not (passes := passes_of(mask, array)) and not current().follows_host_calls:
        return fetch(array, mask)
    nodes, copies = (array.node, mask.node), (copied(array, "K"), copied(mask, "K"))

    def gather() -> TracedArray:
        is_intact = nodes == (array.node, mask.node)
        return fetch(array, mask) if is_intact else fetch(*copies)

    picked = Picked(*copies, mask.node, gather, passes)
    return TracedArray.later(picked, array.dtype, 1)


def mapped(
    ufunc: np.ufunc,
    operands: Sequence[Any],
    loop: Sequence[np.dtype[Any]],
    compute: Callable[..., TracedArray],
    on_wholes: Callable[[list[Any], TracedArray], TracedArray],
) -> Picked | None:
    """`compute(*operands)`, if each is a scalar or is picked by one and the same mask."""
    arrays = [x for x in operands if type(x) is TracedArray and not x.is_scalar]
    sources = [picked for x in arrays if (picked := picked_of(x))]
    if not sources or len(sources) != len(arrays):
        return None
    first, work = sources[0], work_of(ufunc, loop) + sum(source.work for source in set(sources))
    if work > MOST_WORK or not all(source.is_under(first.mask_node) for source in sources):
        return None
    held = [picked_of(x) or x for x in operands]
    gather = current().put_off(lambda: compute(*(x() if type(x) is Picked else x for x in held)))
    whole = on_wholes([x.whole if type(x) is Picked else x for x in held], first.mask)
    passes = [each for source in set(sources) for each in source.passes]
    return Picked(whole, first.mask, first.mask_node, gather, sorted(set(passes)), work)

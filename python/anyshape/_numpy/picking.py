"""Elements picked by a mask, gathered only if they must be.

`x[m] = x[m] ** 2 + y[m]` and `x[m].sum()` need no gathering: the same arithmetic on whole arrays,
and a `where`, give the same answer and fuse. So `x[m]` starts as a `Picked`, which holds a whole
array whose elements under the mask are the wanted ones. Any other use of it gathers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyshape._numpy.windows import copied
from anyshape._trace.array import TracedArray
from anyshape._trace.context import build, current

_LONGEST_CHAIN = 32
_DEAR = {np.floor_divide, np.remainder, np.fmod, np.float_power, np.gcd, np.lcm, np.logaddexp}
"""Not worth computing for elements that may not be wanted, and nor is any with no vector loop."""
_CHEAP_IF_COMPLEX = {np.add, np.subtract, np.multiply, np.square, np.absolute, np.conjugate}


@dataclass(eq=False)
class Picked:
    """The value `whole[mask]`."""

    whole: TracedArray
    mask: TracedArray
    """A copy, with an axis of size 1 for each of `whole`'s that it does not cover."""
    mask_node: int
    """The mask as it was given."""
    rank: int
    gather: Callable[[], TracedArray]
    depth: int = 0
    _gathered: tuple[TracedArray, int] | None = None

    def __call__(self) -> TracedArray:
        """The elements. They are gathered anew if whoever had them last has written to them."""
        if self._gathered is None or self._gathered[0].node != self._gathered[1]:
            elements = self.gather()
            self._gathered = elements, elements.node
        return self._gathered[0]

    @property
    def covered(self) -> int:
        """How many leading axes of `whole` the mask covers."""
        return self.whole.ndim - self.rank + 1

    def is_under(self, mask_node: int, whole_rank: int) -> bool:
        return self.whole.ndim == whole_rank and build().is_same(self.mask_node, mask_node)


def picked_of(value: Any) -> Picked | None:
    """What `value` stands for, if it has not been gathered yet."""
    pending = value.pending if type(value) is TracedArray else None
    return pending if isinstance(pending, Picked) else None


def pick(
    array: TracedArray, mask: TracedArray, fetch: Callable[[TracedArray, TracedArray], TracedArray]
) -> TracedArray:
    """`array[mask]`, for a mask of the leading axes, which `fetch` would gather."""
    nodes, copies = (array.node, mask.node), (copied(array, "K"), copied(mask, "K"))

    def gather() -> TracedArray:
        is_intact = nodes == (array.node, mask.node)
        return fetch(array, mask) if is_intact else fetch(*copies)

    spare = array.ndim - mask.ndim
    lined_up = copies[1][(..., *[None] * spare)]
    return TracedArray.later(
        Picked(copies[0], lined_up, mask.node, spare + 1, gather), array.dtype, spare + 1
    )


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
    slow = "e" if ufunc in _CHEAP_IF_COMPLEX else "eFD"
    is_cheap = ufunc not in _DEAR and all(dtype.char not in slow for dtype in loop)
    if not (is_cheap and sources and len(sources) == len(arrays)):
        return None
    first, depth = sources[0], 1 + max(source.depth for source in sources)
    if depth > _LONGEST_CHAIN or not all(
        x.is_under(first.mask_node, first.whole.ndim) for x in sources
    ):
        return None
    held = [picked_of(x) or x for x in operands]
    gather = current().put_off(lambda: compute(*(x() if type(x) is Picked else x for x in held)))
    whole = on_wholes([x.whole if type(x) is Picked else x for x in held], first.mask)
    return Picked(whole, first.mask, first.mask_node, first.rank, gather, depth)

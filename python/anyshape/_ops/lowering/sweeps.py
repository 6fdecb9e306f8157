"""Whether work under a mask may sweep whole arrays, and keep what the mask picks with a `where`.

A sweep fuses and has no branches, but costs the same however little is picked. NumPy skips what is
not picked, and a plan cannot know how much that is. So a sweep must be cheap for each element, and
must follow a pass that NumPy makes too: the one that computed the mask or one of the arrays. Then
`x[x < 0] = 0` is a sweep, and `x[mask] = 0` on two arguments is not.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from anyshape import _core
from anyshape._base.originals import np
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.emulated import memory_of
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray

MOST_WORK = 12
"""For each element of a sweep, in additions. A transcendental function alone is more."""
_SWEEPS_PER_PASS = 4
_CHEAP_IF_COMPLEX = (np.add, np.subtract, np.multiply, np.square, np.absolute, np.conjugate)


def work_of(ufunc: np.ufunc, loop: Sequence[DType]) -> int:
    """The work of a fused ufunc for one element. It is too much where the loop is scalar."""
    scalar = "e" if ufunc in _CHEAP_IF_COMPLEX else "eFD"
    is_scalar = any(dtype.char in scalar for dtype in loop)
    return MOST_WORK + 1 if is_scalar else _core.ufunc_cost(ufunc.__name__)


def note_no_pass(array: TracedArray) -> None:
    """Notes that NumPy comes by the present contents of `array` at too small a cost to count."""
    current().scope.cheap_contents.add(memory_of(array).version)


def passes_of(*arrays: TracedArray) -> list[int]:
    """The contents, among those of `arrays`, that NumPy would have computed in this call."""
    storages = (memory_of(array) for array in arrays if array.ndim)
    versions = (each.version for each in storages if each.version != each.argument)
    return [version for version in versions if version not in current().scope.cheap_contents]


def may_sweep(passes: Iterable[int]) -> bool:
    """Whether one of `passes` still pays for a sweep, which is then charged to it."""
    trace = current()
    # A gradient is as large as the whole array anyway, and a proof runs nothing.
    if trace.follows_host_calls:
        return True
    charged = trace.scope.sweeps
    payer = next((each for each in passes if charged[each] < _SWEEPS_PER_PASS), None)
    if payer is not None:
        charged[payer] += 1
    return payer is not None

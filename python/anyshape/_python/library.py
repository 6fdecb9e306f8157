"""The rest of the builtins and the standard library that a trace may use."""

from __future__ import annotations

import builtins
import collections
import copy
import functools
import itertools
import operator
import sys
from typing import Any

from anyshape._originals import math
from anyshape._trace.array import TracedArray
from anyshape._trace.containers import OutsideDict, OutsideList
from anyshape._trace.context import abandon
from anyshape._trace.gate import attribute
from anyshape._trace.numbers import pinned
from anyshape._trace.outside import OutsideObject, state
from anyshape._trace.ranges import traced_range
from anyshape._trace.stand_in import TypeStandIn, describe
from anyshape._trace.vocabulary import allow, implements

# These are pure, and reach their arguments only through special methods, which stand-ins answer
# truly or not at all.
_AS_THEY_ARE = {
    builtins: """abs all any dict divmod enumerate filter format frozenset iter list
        map next pow repr reversed round set slice sorted str tuple zip""",
    collections: "OrderedDict defaultdict",
    functools: "partial reduce",
    itertools: """accumulate chain combinations combinations_with_replacement islice pairwise
        permutations product repeat starmap zip_longest""",
    math: "comb dist factorial frexp fsum gcd isclose isqrt lcm ldexp modf perm prod",
    operator: """abs add and_ eq floordiv ge getitem gt iadd imul invert isub itemgetter itruediv
        le lt matmul mod mul ne neg not_ or_ pos pow sub truediv xor""",
    sys: "float_info",
}
for _module, _names in _AS_THEY_ARE.items():
    for _name in _names.split():
        allow(getattr(_module, _name), getattr(_module, _name))


def _deque(iterable: Any = (), maxlen: Any = None) -> collections.deque[Any]:
    return collections.deque(iterable, pinned(maxlen))


allow(range, TypeStandIn(range, traced_range))
allow(collections.deque, TypeStandIn(collections.deque, _deque))


@implements(vars)
def _vars(value: Any, /) -> Any:
    if type(value) is not OutsideObject:
        abandon(f"`vars` is given {describe(value)}")
    return attribute(*state(value), "__dict__")


@implements(copy.deepcopy)
def _copy_of_array(x: Any) -> Any:
    if type(x) is not TracedArray:
        abandon(f"`copy` is given {describe(x)}", "call `.copy()` on each array in it")
    return x.copy("K")


@implements(copy.copy)
def _shallow_copy(x: Any) -> Any:
    is_container = issubclass(type(x), list | dict | OutsideList | OutsideDict)
    return x.copy() if is_container else _copy_of_array(x)

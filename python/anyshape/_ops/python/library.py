"""The rest of the builtins and the standard library that a trace may use."""

from __future__ import annotations

import builtins
import collections
import copy
import dataclasses
import functools
import itertools
import operator
import sys
from typing import Any

from anyshape._base.originals import math
from anyshape._ops.legacy.tables import allow, implements
from anyshape._tracer.sandbox.containers import DictProxy, ListProxy
from anyshape._tracer.sandbox.guards import attribute
from anyshape._tracer.sandbox.instances import Instance, Super, class_proxy
from anyshape._tracer.sandbox.objects import GuardedProxy, ObjectProxy, state
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import pinned
from anyshape._tracer.values.proxy import TypeProxy, describe, real_type
from anyshape._tracer.values.ranges import traced_range

# These are pure, and reach their arguments only through special methods, which proxies answer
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


allow(range, TypeProxy(range, traced_range))
allow(collections.deque, TypeProxy(collections.deque, _deque))


@implements(vars)
def _vars(value: Any, /) -> Any:
    if type(value) is not ObjectProxy:
        abandon(f"`vars` is given {describe(value)}")
    return attribute(*state(value), "__dict__")


@implements(copy.deepcopy)
def _copy_of_array(x: Any) -> Any:
    if type(x) is not TracedArray:
        abandon(f"`copy` is given {describe(x)}", "call `.copy()` on each array in it")
    return x.copy("K")


@implements(copy.copy)
def _shallow_copy(x: Any) -> Any:
    is_container = issubclass(type(x), list | dict | ListProxy | DictProxy)
    return x.copy() if is_container else _copy_of_array(x)


RECORDS = ()


@implements(dataclasses.replace)
def _replace(obj: Any, /, **changes: object) -> object:
    if not issubclass(type(obj), Instance | GuardedProxy):
        raise TypeError("replace() should be called on dataclass instances")
    kind: Any = real_type(obj)
    fields = dataclasses.fields(kind)
    if len(fields) != len(kind.__dataclass_fields__) or not all(field.init for field in fields):
        abandon("`dataclasses.replace` meets a field that `__init__` does not set")
    kept = {field.name: getattr(obj, field.name) for field in fields if field.name not in changes}
    return class_proxy(obj)(**kept, **changes)


implements(super)(Super)

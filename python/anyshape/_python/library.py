"""The rest of the builtins and the standard library that a trace may use."""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import math
import operator

from anyshape._trace.vocabulary import allow

# These are pure, and reach their arguments only through special methods, which stand-ins answer
# truly or not at all.
_AS_THEY_ARE = {
    builtins: """abs all any dict divmod enumerate filter format frozenset iter list
        map next pow range repr reversed round set slice sorted str tuple zip""",
    collections: "OrderedDict",
    functools: "partial reduce",
    itertools: """accumulate chain combinations combinations_with_replacement islice pairwise
        permutations product repeat starmap zip_longest""",
    math: "comb dist factorial frexp fsum gcd isclose isqrt lcm ldexp modf perm prod",
    operator: """abs add and_ eq floordiv ge getitem gt iadd imul invert isub itemgetter itruediv
        le lt matmul mod mul ne neg not_ or_ pos pow sub truediv xor""",
}
for _module, _names in _AS_THEY_ARE.items():
    for _name in _names.split():
        allow(getattr(_module, _name), getattr(_module, _name))

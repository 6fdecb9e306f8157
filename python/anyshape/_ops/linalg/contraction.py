"""The order in which `einsum` with `optimize` contracts its operands, two at a time.

The order is the cheapest at the traced sizes. Guards keep it for as long as no other costs much
less, so a plan serves all sizes of about the same proportions.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from anyshape._base.originals import math
from anyshape._tracer.trace import build
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import is_data_dependent, prefer, to_sym

Order: TypeAlias = list[tuple[int, ...]]
"""The positions of each pair, whose product then goes last. The final pair is left out."""

_MOST_SEARCHED = 4
"""Four operands have 18 orders, and five have 180."""
_SLACK = 2
"""A plan is kept while its order costs at most this many times the best."""
_UNKNOWN_SIZE = 64


def kept_labels(terms: Sequence[str], chosen: tuple[int, ...], output: str) -> str:
    """The labels of the `chosen` terms that another term has, or the result."""
    others = output + "".join(labels for i, labels in enumerate(terms) if i not in chosen)
    return "".join(dict.fromkeys(c for i in chosen for c in terms[i] if c in others))


def _steps(terms: Sequence[str], output: str) -> Iterator[tuple[tuple[int, ...], str, list[str]]]:
    """Each pair, the labels that its product loops over, and the terms that it leaves."""
    for pair in itertools.combinations(range(len(terms)), 2):
        rest = [labels for i, labels in enumerate(terms) if i not in pair]
        looped = "".join(sorted({c for i in pair for c in terms[i]}))
        yield pair, looped, [*rest, kept_labels(terms, pair, output)]


def _orders(terms: Sequence[str], output: str) -> Iterator[tuple[Order, list[str]]]:
    """Each order, and the labels that each of its products loops over."""
    for pair, looped, rest in _steps(terms, output):
        if len(rest) == 1:
            yield [], [looped]
        for order, loops in _orders(rest, output):
            yield [pair, *order], [looped, *loops]


def _cost(loops: Sequence[str], sizes: Mapping[str, Any]) -> Any:
    return sum(math.prod(sizes.get(label, 1) for label in looped) for looped in loops)


def _greedy(terms: Sequence[str], sizes: Mapping[str, int], output: str) -> Order:
    """The order that always leaves the fewest elements."""
    order = []
    while len(terms) > 2:
        pair, _, terms = min(_steps(terms, output), key=lambda step: _cost(step[2], sizes))
        order.append(pair)
    return order


def order_of(
    terms: Sequence[str], sizes: Mapping[str, Size], output: str, *, may_guess: bool
) -> Order | None:
    """A cheap order, or else a guess or `None`. A label with no size has size 1."""
    if len(terms) <= 2:
        return []
    examples = {label: build().example(to_sym(size)) for label, size in sizes.items()}
    guesses = {label: _UNKNOWN_SIZE if n is None else n for label, n in examples.items()}
    if len(terms) > _MOST_SEARCHED or any(map(is_data_dependent, sizes.values())):
        return _greedy(terms, guesses, output) if may_guess else None
    orders = list(_orders(terms, output))
    best, loops = min(orders, key=lambda each: _cost(each[1], guesses))
    if None not in examples.values():
        rivals = {tuple(sorted(others)) for _, others in orders} - {tuple(sorted(loops))}
        for others in sorted(rivals):
            prefer(_cost(loops, sizes), "le", _SLACK * _cost(others, sizes))
    return best

"""The caller's lists and tuples of numbers, which a loop reads as arrays."""

import math

import numpy as np
import pytest
from anyshape import jit
from effect_kit import agrees, attempt, plain
from list_kit import calls_python_in_a_loop, vectors


def lookup(table, x):
    total = 0
    for i in range(len(x)):
        total = total + table[int(x[i])]
    return total


def weighted(items):
    total = 0
    for i, item in enumerate(items):
        total = total + i * item
    return total


def test_one_trace_serves_the_callers_lists_of_any_length():
    def indexing(jit):
        compiled = jit(lookup)
        tables = ([0.5 * i for i in range(n)] for n in (6, 50, 200, 3, 0))
        return [attempt(compiled, table, vectors()[0]) for table in tables]

    def looping(jit):
        compiled = jit(weighted)
        return [compiled([0.5 * i for i in range(n)]) for n in (100, 5000, 2, 0)]

    def looping_over_tuples(jit):
        compiled = jit(weighted)
        return [compiled(tuple(range(n))) for n in (100, 5000, 2, 0)]

    for scenario in (indexing, looping, looping_over_tuples):
        assert not calls_python_in_a_loop(agrees(scenario))


@pytest.mark.parametrize("odd", [1, True, np.float64(2), 2**70, math.nan, 1j, None, [1.0], "a"])
@pytest.mark.parametrize("kind", [list, tuple])
def test_the_type_of_every_item_is_checked_on_each_call(kind, odd):
    by_index, in_order, x = jit(lookup), jit(weighted), np.array([0, 70, 3] * 9)
    for usual in (0.5, 2):
        for items in kind([usual] * 80), kind([usual] * 70 + [odd] + [usual] * 9):
            assert plain(attempt(by_index, items, x)) == plain(attempt(lookup, items, x))
            assert plain(attempt(in_order, items)) == plain(attempt(weighted, items))
    assert by_index.stats().compiled_calls


@pytest.mark.parametrize(
    "use",
    [
        lambda items, x: (items, len(items), type(items) is tuple, sum(items), items[-1]),
        lambda items, x: np.array(items) * x[0],
        lambda items, x: items[:3] + items,
        lambda items, x: x[items],
        lambda items, x: items.index(5) * x,
        lambda items, x: items if x[0] > 0 else None,
    ],
)
def test_a_long_tuple_is_still_a_tuple(use):
    items, x = tuple(range(70)), vectors()[0]
    assert plain(attempt(jit(use), items, x)) == plain(attempt(use, items, x))


def test_a_table_is_read_again_on_each_call():
    compiled, table, x = jit(lookup, strict=True), [1.0] * 7, vectors()[0]
    first = compiled(table, x)
    table[2] = 5.0
    assert (first, compiled(table, x)) == (90.0, lookup(table, x))


def test_a_table_shows_what_the_function_has_added_to_it():
    def grow(table, same, x):
        total = 0.0
        for i in range(len(x)):
            total += table[i]
            same.append(total % 5)
        return total

    compiled = jit(grow)
    for is_one in (False, True):
        results = []
        for function in (grow, compiled):
            table = [1.0] * (3 if is_one else 90)
            results.append((function(table, table if is_one else [], vectors()[0]), table))
        assert results[0] == results[1]


def test_a_search_does_not_convert_a_long_list():
    def bisect(items, x):
        low, high = 0, len(items)
        while low < high:
            middle = (low + high) // 2
            if items[middle] < x[0]:
                low = middle + 1
            else:
                high = middle
        return low

    compiled = jit(bisect)
    assert [compiled([*range(n)], np.array([7.5])) for n in (20, 10_000)] == [8, 8]
    assert compiled.stats().compiled_calls == 1

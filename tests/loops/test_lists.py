"""Lists and tuples of numbers in loops: as arrays where that is exact, and always as in Python."""

import types
import warnings

import numpy as np
import pytest
from anyshape import jit
from effect_kit import agrees, attempt, plain
from list_kit import calls_python_in_a_loop, vectors

PACKED, REAL = [], []
STEPS = (0, 1, -1, 2, 0.5, -2, 3, 0, 1.5, 4, -4, 1)
PRIMES = [2, 3, 5, 7, 11, 13]


def packed(function):
    PACKED.append(pytest.param(function, id=function.__name__))
    return function


def real(function):
    REAL.append(pytest.param(function, id=function.__name__))
    return function


@packed
def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] >= x[i + 1] and (len(found) == 0 or i - found[-1] >= 4):
            found.append(i)
    return np.array(found), found, x[found]


@packed
def each_type_of_item(x):
    floats, bools, numbers, singles, small = [], [], [], [], []
    for value in x:
        floats.append(float(value))
        bools.append(bool(value > 0))
        numbers.append(complex(value, 1.0))
        singles.append(np.float32(value))
        small.append(np.int8(value))
    return floats, bools, numbers, singles, small, np.array(singles), np.array(bools)


@packed
def a_python_float_goes_on_with_numpys(x):
    sums = [0.0]
    for value in x:
        sums.append(sums[-1] * 0.5 + value)
    return sums, np.array(sums), sums[0], sums[-1]


@packed
def a_table_of_ints_is_filled_with_floats(x):
    best = [0] * (len(x) + 2)
    for i in range(len(x)):
        best[i + 1] = best[i] + x[i]
    return best, np.array(best)


@packed
def a_stack_is_pushed_and_popped(x):
    stack, spans = [], [0] * len(x)
    for i in range(len(x)):
        while stack and x[stack[-1]] <= x[i]:
            stack.pop()
        spans[i] = i - stack[-1] if stack else i + 1
        stack.append(i)
    return spans, stack


@packed
def a_stack_is_emptied(x):
    stack, order = [0], []
    push, pop = stack.append, stack.pop
    while stack:
        node = pop()
        order.append(x[node])
        for child in (2 * node + 1, 2 * node + 2):
            if child < len(x):
                push(child)
    return order, stack


@packed
def counts_are_kept_by_data(x):
    counts, weights = [0] * 7, [0.0, 0.0, 0.0]
    for value in x:
        counts[int(value)] += 1
        weights[int(value) % 3] += value
    return counts, weights


@packed
def sums_at_constant_places_change_their_type(x):
    sums = [0, 0.0]
    for value in x:
        sums[0] += value
        sums[1] += value * value
    first, second = sums
    return first, second, sums


@packed
def it_is_made_by_list_and_by_adding(x):
    order, values, ways = list(range(len(x) - 1, -1, -1)), list(x), [1] + [0] * len(x)
    for i in range(1, len(x)):
        if values[i - 1] > values[i]:
            values[i - 1], values[i] = values[i], values[i - 1]
            order[i - 1], order[i] = order[i], order[i - 1]
        ways[i] += ways[i // 2] + ways[i - 1] % 9
    return order + ways, list(values), values


@packed
def numpy_takes_it_for_an_array(x):
    times, heights = [], []
    for i in range(len(x)):
        times.append(i)
        heights.append(x[i])
    x = x.copy()
    x += times
    pairs = np.column_stack((times, heights)), np.array([times, times])
    return pairs, heights - x, np.maximum(times, heights), np.dot(heights, x)


@packed
def rows_swap_names(x):
    previous = [0] * len(x)
    for i in range(len(x) // 9):
        row = [i]
        for j in range(1, len(x)):
            row.append(max(row[j - 1], previous[j]) + int(x[j]))
        previous = row
    return previous


@packed
def one_list_has_two_names(x):
    a = b = []
    holder = {"items": a}
    for value in x:
        a.append(value)
        b[-1] = holder["items"][-1] + len(a)
    return a, b, holder


@packed
def it_is_extended(x):
    items = [1]
    for i in range(len(x)):
        items += [i, -i]
        items.extend((x[i],))
    more = [0.5] * len(x)
    items.extend(more)
    items.extend(x)
    return items


@packed
def it_is_looped_over(x):
    kept, total = [], 0
    for value in x:
        if value > 0:
            kept.append(value)
        else:
            kept.append(0)
    for i, item in enumerate(reversed(kept)):
        total = total * 0.5 + i * item
    for item, value in zip(kept, x, strict=True):
        total += item * value
    return total


@packed
def it_is_folded(x):
    items = []
    for value in x:
        items.append(float(value) / 3)
    return sum(items), min(items), max(items), np.max(items), bool(items), isinstance(items, list)


@packed
def it_is_copied_cut_cleared_and_reversed(x):
    items = []
    for value in x:
        if value == 4:
            items.clear()
        items.append(value)
    copy, part = items.copy(), items[1::2]
    items.reverse()
    copy[0] = np.float64(9)
    return items, copy, part


@packed
def a_helper_appends(x):
    def note(items, value):
        if value > 0:
            items.append(value)

    items = []
    for value in x:
        note(items, value)
    return items


@packed
def literals_and_globals_are_tables(x):
    total, own = 0, [1.0, 2.0, x[0]]
    for i in range(len(x)):
        total = total * 0.5 + own[i % 3] * STEPS[i % 12] + PRIMES[int(x[i])] + (1, 0, -1)[i % 3]
    return total


@pytest.mark.parametrize("function", PACKED)
def test_a_loop_uses_a_list_of_numbers_with_no_python(function):
    def scenario(jit):
        compiled = jit(function)
        return [compiled(x) for x in vectors()]

    compiled = agrees(scenario)
    assert compiled.stats().compiled_calls == 3, compiled.explain()
    assert not calls_python_in_a_loop(compiled)


@real
def it_takes_what_is_no_number(x):
    items = []
    for value in x:
        items.append(value)
    for value in x:
        items.append(None if value > 0 else value)
    return items


@real
def it_is_printed_and_then_changed(x):
    items = []
    for value in x:
        items.append(value)
    print(items)
    for value in x:
        items.append(-value)
    return items


@real
def it_is_handed_out_on_each_turn(x):
    rows, row = [], []
    for value in x:
        row.append(value)
        rows.append(row)
    return rows[:3], len(rows)


@pytest.mark.parametrize("function", REAL)
def test_any_other_use_gets_a_real_list(function):
    def scenario(jit):
        compiled = jit(function)
        return [compiled(x) for x in vectors()]

    assert calls_python_in_a_loop(agrees(scenario))


def test_names_for_one_list_stay_one_object():
    a, b, holder = jit(one_list_has_two_names, strict=True)(vectors()[0])
    assert a is b is holder["items"]


def test_a_stored_list_is_the_one_that_is_returned():
    @jit(strict=True)
    def collect(self, x):
        items = []
        for value in x:
            items.append(value)
        self.items = items
        print(len(items))
        return items

    owner = types.SimpleNamespace()
    assert collect(owner, vectors()[0]) is owner.items
    assert owner.items == [*vectors()[0]]


def test_adding_in_place_changes_the_list_itself():
    def add(x):
        a = b = [0]
        items = []
        for i in range(len(x)):
            items.append(i)
        a += items
        return b, np.int64(2) * items

    assert plain(jit(add)(vectors()[0])) == plain(add(vectors()[0]))


def test_repeating_in_place_changes_the_list_itself():
    def repeat(x):
        a = b = [0]
        a *= len(x)
        for i in range(len(x)):
            a[i] = i
        return b

    assert jit(repeat)(vectors()[0]) == [*range(90)]


def test_a_list_that_grows_under_its_own_loop():
    def search(x):
        queue = []
        for i in range(len(x) // 30):
            queue.append(i)
        for i in queue:
            if i < 40:
                queue.append(i + 7)
        return queue

    assert jit(search)(vectors()[0]) == search(vectors()[0])


@pytest.mark.parametrize("dtype", [None, float, np.float32, np.uint8])
def test_the_dtype_of_an_array_depends_on_the_items(dtype):
    def scenario(jit):
        @jit
        def convert(x):
            ints, mixed = [], []
            for i in range(len(x)):
                if x[i] > 3:
                    ints.append(i)
                mixed.append(0.5 if x[i] < -1 else 1)
            return np.array(ints, dtype), np.array(mixed, dtype)

        return [attempt(convert, x) for x in (*vectors(), np.zeros(5), np.full(5, 4.0))]

    agrees(scenario)


def test_python_goes_on_with_the_list_after_an_exit():
    def scenario(jit):
        @jit
        def powers(n):
            items = same = [1]
            for _ in range(n):
                items.append(items[-1] * 3)
            total = 1
            for item in items:
                total *= item % 1000 + 1
            return same, total

        return [powers(n) for n in (3, 20, 70)]

    assert agrees(scenario).stats().split_calls == 2


def test_errors_are_pythons_and_earlier_writes_stay():
    def scenario(jit):
        @jit
        def walk(x, out, pops):
            items = [0.0] * len(x)
            for i in range(len(x)):
                out[i] = items[int(x[i])]
                items[int(x[i]) + 1] = float(i)
            for _ in range(pops):
                items.pop()
            return items

        calls = [([0, -3, 1], 2), ([0, 3, 1], 0), ([0, -4, 1], 0), ([1, 2, 0], 0), ([0, 1, 1], 4)]
        outs = [np.full(3, 9.0) for _ in calls]
        return [attempt(walk, np.array(x), out, n) for (x, n), out in zip(calls, outs)], outs  # noqa: B905

    agrees(scenario)


def test_an_item_warns_or_not_by_its_type():
    def scenario(jit):
        @jit
        def square(x):
            items = [1e200]
            for value in x:
                items.append(value)
            total = 0.0
            for item in items:
                total = item * item
            return total

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return square(np.ones(4)), len(caught), square(np.full(1, 1e200)), len(caught)

    agrees(scenario)


def test_an_iterator_sees_the_list_change():
    def by_loop(x):
        items, seen = [1, 2, 3], []
        for item in map(abs, items):
            seen.append(item)
            for value in x:
                items[int(value) % 3] += 1
        return seen

    def by_next(x):
        for i in range(len(x)):
            x[i] += 1
        items = [1, 2, 3]
        rest = iter(items)
        items[int(x[0])] = 7
        return [*rest]

    def by_extend(x):
        items = []
        for i in range(len(x)):
            items.append(i)
        items.extend(len(items) for _ in range(3))
        return items

    def by_zip(x):
        items = [1]
        for i, _ in zip(range(4), items, strict=False):
            for _ in range(len(x) // 45):
                items += [i]
        return items

    for function in (by_loop, by_next, by_extend, by_zip):
        assert jit(function)(vectors()[0]) == function(vectors()[0])

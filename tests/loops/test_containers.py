"""Lists, dicts, ranges and slices keep their meaning, and their identity, across regions."""

import math
import types

import numpy as np
import pytest
from anyshape import jit
from effect_kit import agrees, attempt

COMPILED, REFUSED = [], []
TWO_NAMES = "that has two names is assigned"


def compiles(function):
    COMPILED.append(pytest.param(function, id=function.__name__))
    return function


def refused(reason):
    def add(function):
        REFUSED.append(pytest.param(function, reason, id=function.__name__))
        return function

    return add


def vectors():
    """Long enough not to be unrolled. They are positive, negative and mixed."""
    wave = np.arange(90) * 5 % 7 - 2.0
    return [abs(wave[:70]) + 1, -abs(wave[:80]) - 1, wave]


class Point:
    x = 0.0


@compiles
def one_list_is_appended_on_each_turn(x):
    rows, row = [], [0.0]
    for value in x:
        row[0] = float(value)
        rows.append(row)
    return rows


@compiles
def one_dict_is_appended_and_then_changed(x):
    rows, row = [], {"last": 0.0}
    for value in x:
        rows.append(row)
        row["last"] = float(value)
    row["more"] = 1
    return rows


@compiles
def a_dict_is_changed_and_returned_early(x):
    info, seen = {"turns": 0}, []
    for i, value in enumerate(x):
        seen.append(value)
        if value > 3:
            info["turns"] = i
            return value, info, seen
    return None, info, seen


@compiles
def append_is_held_in_a_variable(x):
    items = []
    add = items.append
    for value in x:
        add(value)
    items.reverse()
    return items


@compiles
def lists_are_held_in_a_tuple(x):
    pair = [], []
    for value in x:
        pair[0].append(value)
        pair[1].append(-value)
    return pair


@compiles
def a_list_is_made_in_an_arm(x):
    if x.max() < 0:
        return []
    found = []
    for value in x:
        if value > 1:
            found.append(value)
    return found[::-1]


@compiles
def growing_lists_swap_names(x):
    a, b = [], []
    for value in x:
        a.append(value)
        b.append(1)
    for value in x:
        a.append(value)
        a, b = b, a
    return a, b.copy()


@compiles
def a_window_of_the_history_stops_the_loop(x):
    history = []
    for value in x:
        history.append(value)
        if len(history) > 5 and np.mean(history[-5:]) > 1.5:
            break
    return history


@compiles
def builtins_of_a_growing_list(x):
    found = []
    for value in x:
        if value > 0:
            found.append(value)
    return (sum(found) / len(found), min(found), max(found)) if found else None


@compiles
def a_callee_carries_the_list_that_it_is_given(x):
    def train(weights):
        for value in x:
            weights = [0.5 * each + value for each in weights]
        return weights

    weights = [np.ones(2), np.zeros(2)]
    weights = train(weights)
    return weights


@compiles
def a_range_and_a_slice_come_out_of_a_branch(x):
    order = range(len(x)) if x.sum() > 0 else range(len(x) - 1, -1, -1)
    part = slice(None, 3) if x[0] > 0 else slice(int(x[1]), None, 2)
    total = 0.0
    for i in order:
        total = 0.5 * total + x[i]
    return total, x[part]


@pytest.mark.parametrize("function", COMPILED)
def test_one_trace_serves_every_call(function):
    def scenario(jit):
        compiled = jit(function)
        return [compiled(x) for x in vectors()]

    assert agrees(scenario).stats().compiled_calls == 3


@refused(TWO_NAMES)
def a_list_is_chosen_inside_a_tuple(x):
    a, b = [1.0], [2.0]
    chosen = (a, 1) if x.sum() > 0 else (b, 2)
    chosen[0][0] = 9.0
    return a, b


@refused(TWO_NAMES)
def a_new_list_is_held_twice(x):
    row = [1.0]
    pair = (row, row) if x.sum() > 0 else ([2.0], [3.0])
    pair[0][0] = 9.0
    return pair


@refused(TWO_NAMES)
def only_one_arm_parts_two_names(x):
    a = b = [1.0]
    if x.sum() > 0:
        b = [5.0]
    b[0] = 9.0
    return a, b


@refused(TWO_NAMES)
def the_first_turn_changes_a_shared_list(x):
    a = b = [1.0]
    for value in x:
        b[0] = 3.0
        b = [float(value)]
    return a, b


@refused(TWO_NAMES)
def one_arm_changes_a_list_and_the_other_replaces_it(x):
    items = [1.0]
    if x.sum() > 0:
        items[0] = 2.0
    else:
        items = [5.0]
    return items


@refused("is needed after that turn")
def a_growing_list_outlives_its_turn(x):
    previous, lengths = [], []
    for i in range(len(x)):
        row = []
        for j in range(i % 3):
            row.append((i, j))
        lengths.append(len(previous))
        previous = row
    return lengths, previous


@refused("an int depends on the turn")
def a_list_of_texts_is_indexed_by_the_turn(x):
    table, total = ["a", "bb", "cccc"], 0.0
    for i in range(len(x)):
        total += len(table[i % 3]) * x[i]
    return total


@pytest.mark.parametrize(("function", "reason"), REFUSED)
def test_what_is_no_region_is_right_and_says_why(function, reason):
    compiled = jit(function)
    for x in vectors():
        assert compiled(x) == function(x)
    assert reason in str(compiled.explain())


def test_keys_that_are_equal_keep_their_types():
    @jit(strict=True)
    def choose(x):
        return {1: 2.0} if x.sum() > 0 else {True: 3.0}

    assert [type(key) for x in vectors() for key in choose(x)] == [int, bool, int]


def test_one_object_is_appended_on_each_turn():
    @jit(strict=True)
    def collect(x):
        points, point = [], Point()
        for value in x:
            point.x = float(value)
            points.append(point)
        return points, point

    points, point = collect(vectors()[0])
    assert len(points) == 70
    assert all(each is point for each in points)


def test_a_list_of_the_caller_grows_while_a_loop_goes_over_it():
    def search(queue, x):
        for i in queue:
            if i < 20 and x[i] > 0:
                queue.append(i + 1)

    compiled, queue = jit(search), [0]
    compiled(queue, np.ones(30))
    assert queue == [*range(21)]
    assert "`queue` grows while a loop goes over it" in str(compiled.explain())


def test_a_loop_that_replaces_items_of_the_callers_list_is_unrolled():
    def scenario(jit):
        @jit
        def train(self, x):
            for value in x:
                for i, weight in enumerate(self.weights):
                    self.weights[i] = 0.5 * weight + value

        model = types.SimpleNamespace(weights=[np.ones(2), np.zeros(2)])
        train(model, vectors()[0])
        return model.weights

    agrees(scenario)


@pytest.mark.parametrize(("last", "dtype"), [(300, np.uint8), (math.nan, int), (3, np.float32)])
def test_a_dtype_checks_the_numbers_of_a_growing_list(last, dtype):
    def scenario(jit):
        @jit
        def convert(x, last):
            items = []
            for value in x:
                items.append(last if value > 2 else last * 0)
            return np.array(items, dtype=dtype)

        return attempt(convert, vectors()[0], last)

    agrees(scenario)


@pytest.mark.parametrize("is_early", [False, True])
def test_an_exit_from_a_loop_over_a_list_that_shrinks(is_early):
    def drain(x):
        product, items, seen = 1, [1, 2, 3, 4], []
        for item in reversed(items):
            if is_early:
                items.pop()
            for i in range(1, len(x)):
                product *= int(x[i])
            if not is_early:
                items.pop()
            seen.append(item)
        return seen, product

    compiled, x = jit(drain), np.full(30, 7)
    assert compiled(x) == drain(x)
    assert is_early or "side exits" in str(compiled.explain())

"""A list of arrays that a loop builds can be saved, unless copies of its items would show."""

import numpy as np
import pytest
from agreement import assert_same
from anyshape import GraphExecutor, TraceError, grad, trace
from round_trip import reloaded


def trajectory(x, n):
    states = [x]
    for _ in range(n):
        x = x + 0.1 * np.sin(x[::-1])
        states.append(x)
    return np.array(states)


def from_the_last(x, n):
    states = [x * 2]
    while len(states) < n:
        states.append(states[-1] * 0.9 + states[0][1])
    return np.stack(states, axis=1), len(states)


def copies(x, n):
    y, states = x.copy(), []
    for k in range(n):
        y += 1
        if y[0] % 3 > 1:
            states.append(y.copy() * k)
    return np.concatenate(states)


def pairs(x, n):
    log = []
    for k in range(n):
        x = x * 0.99
        log.append((k, x.sum()))
    return np.array(log)


def one_array(x, n):
    y, states = x.copy(), []
    for _ in range(n):
        y += 1
        states.append(y)
    return np.array(states)


def another_name(x, n):
    u, v, states = x * 2, x * 3, []
    for k in range(n):
        states.append(u if x[0] * k > 9 else v)
    u[0] = -1.0
    return np.array(states)


def written_item(x, n):
    states = [x * 2]
    for _ in range(n):
        states.append(states[-1] + 1)
        states[-2][0] = 0.0
    return np.array(states)


def last_item(x, n):
    states = [x * 2]
    for _ in range(n):
        states.append(states[-1] + 1)
    return states[-1]


def whole_list(x, n):
    states = [x]
    for _ in range(n):
        states.append(states[-1] + 1)
    return states


FIRST, SECOND = (np.arange(1.0, 4.0), 70), (np.linspace(1.0, 2.0, 5), 90)


@pytest.mark.parametrize("function", [trajectory, from_the_last, copies])
def test_a_history_is_saved(function):
    assert_same(GraphExecutor(reloaded(trace(function, *FIRST)))(*SECOND), function(*SECOND))


@pytest.mark.parametrize("function", [one_array, another_name, last_item, whole_list, pairs])
def test_one_whose_items_can_be_told_from_copies_stays_real(function):
    graph = trace(function, *FIRST)
    assert_same(GraphExecutor(graph)(*SECOND), function(*SECOND))
    with pytest.raises(TraceError, match="a list that only Python can hold"):
        reloaded(graph)


def test_a_write_to_an_item():
    assert_same(GraphExecutor(trace(written_item, *FIRST))(*FIRST), written_item(*FIRST))


def test_a_derivative_sees_a_write_under_another_name():
    def loss(x):
        return another_name(x, 70).sum()

    x, step = FIRST[0] + 0.01, 1e-6 * np.eye(3)
    expected = [(loss(x + each) - loss(x - each)) / 2e-6 for each in step]
    np.testing.assert_allclose(grad(loss)(x), expected, 1e-5)

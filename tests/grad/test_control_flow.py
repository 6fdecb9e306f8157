"""Derivatives through loops and branches, in both modes and batched."""

import math

import numpy as np
import pytest
from anyshape import jvp, value_and_grad
from slopes import assert_close, check_gradient, difference, inner


def smoothing(x, a):
    total, level = 0.0, 0.0
    for value in x:
        level = a * level + (1 - a) * np.tanh(value)
        total += level * level
    return total


def garch(x, a):
    variance = np.empty(len(x))
    variance[0] = x.var()
    for t in range(1, len(x)):
        variance[t] = 0.1 + a * x[t - 1] ** 2 + 0.5 * variance[t - 1]
    return np.sum(np.log(variance) + x**2 / variance)


def newton(x, a):
    root = x * x + 1
    while np.abs(root * root - (x * x + a)).max() > 1e-13:
        root = 0.5 * (root + (x * x + a) / root)
    return root


def clipped_walk(x, a):
    position = a
    for i in range(len(x)):
        if x[i] > 0.5:
            position = position * math.cos(x[i])
        elif x[i] < -0.5:
            continue
        else:
            position += math.sqrt(1 + x[i] ** 2) * a
    return position


def early_exit(x, a):
    total = a
    for i in range(len(x)):
        total += np.exp(-total) * abs(x[i])
        if total > 1.5:
            break
    return total * a


def early_return(x, a):
    for i in range(len(x)):
        if x[i] > 0.7:
            return x[: i + 1].sum() * a
    return a * a


def swapped_buffers(x, a):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(len(x)):
        new[1:-1] = old[1:-1] + 0.2 * a * np.sin(old[2:] - 2 * old[1:-1] + old[:-2])
        old, new = new, old
    return old


def in_place_sweeps(x, a):
    u = x * a
    for _ in range(len(x) // 2):
        for i in range(1, len(u) - 1):
            u[i] = 0.5 * (u[i - 1] * u[i + 1]) + 0.3 * np.sin(u[i])
    return u


def cholesky_by_hand(x, a):
    n = len(x)
    matrix, factor = np.outer(x, x) + (1 + a) * np.eye(n), np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = matrix[i, j] - np.sum(factor[i, :j] * factor[j, :j])
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
    return factor


def while_in_for(x, a):
    total = 0.0
    for value in x:
        y = value * value + 3 * a
        while y > 1.0:
            y = y * 0.5 + 0.1 * math.sin(y)
        total += y
    return total


def insertion_sort(x, a):
    y = x * a
    for i in range(1, len(y)):
        key, j = y[i], i - 1
        while j >= 0 and y[j] > key:
            y[j + 1] = y[j]
            j -= 1
        y[j + 1] = key
    return y**3


def appended_numbers(x, a):
    seen = [a]
    for value in x:
        seen.append(np.sin(seen[-1]) * value + a)
    return np.array(seen)


def appended_arrays(x, a):
    states = [x]
    for _ in range(len(x)):
        states.append(states[-1] + 0.1 * a * np.cos(states[-1]))
    return np.array(states)


def kalman(x, a):
    mean, covariance, total = np.zeros(2), np.eye(2), 0.0
    step, noise = np.array([[1.0, a], [0.0, 0.9]]), a * np.eye(2)
    for t in range(len(x) - 1):
        mean, covariance = step @ mean, step @ covariance @ step.T + noise
        error, spread = x[t : t + 2] - mean, covariance + np.eye(2)
        gain = covariance @ np.linalg.inv(spread)
        mean, covariance = mean + gain @ error, covariance - gain @ covariance
        total += error @ np.linalg.solve(spread, error) + np.linalg.slogdet(spread)[1]
    return total


def shrinking(x, a):
    total = 0.0
    while len(x) > 1:
        x = np.tanh(x[1:] * x[:-1] + a)
        total += x.sum()
    return total


def masks_in_a_loop(x, a):
    total = 0.0
    for i in range(len(x)):
        chosen = x[x > x[i] + 0.01]
        total += np.sum(np.sort(chosen * a) ** 2) + np.linalg.norm(x[: i + 1])
    return total


def branch_on_arrays(x, a):
    y = x * a
    if y.sum() > 0:
        y[0] = y[1] * y[2]
        z = np.exp(y)
    else:
        z = y * y
    return z * y


def rows_of_a_table(x, a):
    table = np.zeros((len(x), len(x)))
    table[0] = x
    for t in range(1, len(x)):
        table[t] = np.tanh(np.roll(table[t - 1], 1) * a) + x[t]
    return table


def index_from_data(x, a):
    totals = np.zeros(4)
    for value in x:
        totals[int(abs(value) * 3) % 4] += value * a
    return totals**2


def checked_as_it_goes(x, a):
    total = 0.0
    for value in x:
        if value > 100:
            raise ValueError("too large")
        total = max(total + value * a, -0.3) / (1.0 + a)
    return total


def rotating(x, a):
    z = complex(a, 1.0)
    for value in x:
        z = z * np.exp(1j * value) + a
    return abs(z) + z.imag


PROGRAMS = [
    *(smoothing, garch, newton, clipped_walk, early_exit, early_return, swapped_buffers),
    *(in_place_sweeps, cholesky_by_hand, while_in_for, insertion_sort, appended_numbers),
    *(appended_arrays, kalman, shrinking, masks_in_a_loop, branch_on_arrays, rows_of_a_table),
    *(index_from_data, checked_as_it_goes, rotating),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_both_modes_and_batches_agree_with_differences(program):
    x = np.random.default_rng(1).normal(size=7)
    check_gradient(lambda x, a: np.sin(program(x, a)), x, 0.4, tolerance=1e-6)


@pytest.mark.parametrize("program", PROGRAMS)
def test_one_plan_serves_all_lengths_and_outcomes(program):
    def loss(x, a):
        return np.sum(np.sin(program(x, a)))

    compiled, rng = value_and_grad(loss, (0, 1)), np.random.default_rng(2)
    for size in (6, 3, 13, 40):
        params, direction = (rng.normal(size=size), 0.3), (rng.normal(size=size), 1.0)
        value, slopes = compiled(*params)
        assert_close(value, loss(*params), 1e-12)
        expected = difference(lambda params: loss(*params), params, direction, 1e-6)
        assert_close([inner(slopes, direction)], expected, 1e-6)
        assert_close([jvp(loss, params, direction)[1]], [inner(slopes, direction)], 1e-9)
    assert compiled.stats().traces == 1

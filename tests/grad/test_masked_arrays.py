"""Derivatives of code that holds its data in masked arrays."""

import numpy as np
import pytest
from anyshape import TraceError, grad, jit, value_and_grad
from slopes import check_calls

POINTS = np.array([0.5, 1.5]), np.array([0.7, 1.1])


def samples(rows):
    plain = np.random.default_rng(rows).random((rows, 2)) + 1
    gaps = plain.copy()
    gaps[1, 0] = gaps[2] = np.nan
    return [np.ma.array(plain), np.ma.array(plain, mask=False), np.ma.masked_invalid(gaps)]


def filters(x, seen):
    seen, state = np.ma.atleast_2d(seen), np.zeros((len(seen) + 1, 2))
    for t in range(seen.shape[0]):
        row = seen[t]
        if np.any(np.ma.getmask(row)):
            state[t + 1] = state[t] * x
        else:
            state[t + 1] = state[t] + np.dot(np.diag(x) / 3, row - state[t])
    return (state**2).sum()


def into_plain(x, seen):
    out = np.zeros(seen.shape)
    out[:] = x * seen + x
    return np.nansum(out**2 * ~np.isnan(out))


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, y: np.sum((y - x) ** 2),
        lambda x, y: ((2 - y * x).T[:, ::2] / x[0]).sum(),
        lambda x, y: (x / y).sum(axis=1).filled(0.5) @ np.arange(len(y)),
        lambda x, y: np.sin((y * x).compressed()).sum() + y[0, 1] * x[0],
        lambda x, y: np.where(np.ma.getmaskarray(y), x, y.data * x * x).sum(),
        filters,
    ],
)
def test_losses(loss):
    for seen in (*samples(4), *samples(7)):
        check_calls(lambda x, seen=seen: loss(x, seen), *POINTS)
        np.testing.assert_allclose(jit(loss)(POINTS[0], seen), loss(POINTS[0], seen))


def test_a_plain_array_is_given_a_mask():
    seen = samples(30)[0].data
    check_calls(lambda x: filters(x, seen), *POINTS)


def test_a_plan_reads_the_mask_of_each_call():
    compiled, seen = value_and_grad(filters), samples(6)[2]
    compiled(POINTS[0], seen)
    traces, seen[4, 1] = compiled.stats().traces, np.ma.masked
    np.testing.assert_allclose(compiled(POINTS[0], seen)[0], filters(POINTS[0], seen))
    assert compiled.stats().traces == traces


def test_masked_elements_keep_the_data_that_numpy_gives_them():
    seen = np.ma.array([[2.0, 3.0], [4.0, 5.0]], mask=[[0, 1], [1, 0]])
    check_calls(lambda x: into_plain(x, seen), *POINTS)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, y: y[2, 0] * x[0],
        lambda x, y: np.dot(np.diag(x), y[1]).sum(),
        lambda x, y: ((y - 9 * x) ** 0.5).sum(),
        lambda x, y: (y / (x - x)).sum(),
        lambda x, y: np.log(y * x).sum(),
    ],
)
def test_what_the_mask_would_change_is_refused(loss):
    with np.errstate(all="ignore"), pytest.raises(TraceError):
        grad(loss)(POINTS[0], samples(4)[2])

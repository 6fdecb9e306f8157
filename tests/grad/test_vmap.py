"""`vmap` gives what a Python loop over the rows does."""

import gc

import numpy as np
import pytest
from anyshape import ShapeError, grad, jit, named, vmap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special

W = np.random.default_rng(0).normal(size=(4, 4))


def writes(x):
    out = np.zeros((4, 4))
    out[1:3, 0] = x[:2]
    out.T[3] += x
    out[[0, 0, 2], [1, 1, 1]] = x[:3]
    np.add.at(out, ((x > 0).astype(int), 2), x)
    out.reshape(-1)[5] = 7
    out[out > 1] *= 2
    return out


def branches(x):
    if x[0] > 0:
        return x * 2
    return np.cumsum(x)


def collatz(x):
    n, steps = int(abs(x[0]) * 20) + 1, 0
    while n != 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


def recurs(x):
    state = np.zeros(4)
    for t in range(len(x) * 20):
        state = np.tanh(W @ state + x)
        if t % 3 == 0:
            state[0] = x[t % 4]
    return state


FUNCTIONS = {
    "elementwise": lambda x: np.where(x > 0, np.sin(x), x[0]) * W,
    "reductions": lambda x: (x.sum(), np.outer(x, x).max(0), np.outer(x, x).argmin(), x.std()),
    "products": lambda x: (W @ x, x @ W, x @ x, np.outer(x, x) @ W, W @ np.outer(x, x)),
    "moves": lambda x: (x[::-1], np.roll(x, 1), np.concatenate([x, W[0]]), x.reshape(2, 2).T),
    "indices": lambda x: (x[[3, 0]], W[np.argsort(x)], x[x.argmax()], x[np.argsort(x)]),
    "scans": lambda x: (x.cumsum(), x.cumprod(), np.convolve(x, W[0]), np.convolve(W[0], x)),
    "host calls": lambda x: (np.sort(x), np.median(x), special.spence(x * x), np.fft.rfft(x)),
    "matrices": lambda x: (np.linalg.inv(W + x), np.linalg.solve(W, x), linalg.expm(W * x)),
    "sizes from data": lambda x: x[x > 0].sum() + len(np.unique(x.round())),
    "a constant": lambda x: (W, 2.5, x),
    **{each.__name__: each for each in (writes, branches, collatz, recurs)},
}


def looped(function, *batches):
    rows = [function(*row) for row in zip(*batches, strict=True)]
    is_tuple = type(rows[0]) is tuple
    return tuple(map(np.array, zip(*rows, strict=True))) if is_tuple else np.array(rows)


ONE_CALL = {
    "ufunc": lambda x: (special.spence(x * x), special.beta(W * W, x[0] ** 2), np.modf(x)[0]),
    "shared matrix": lambda x: (
        np.linalg.solve(W, x),
        np.linalg.solve(W, np.outer(x, x[:2])),
        linalg.solve(W, x),
        linalg.solve_triangular(W, np.outer(x, x[:3]), lower=True),
    ),
    "own matrix": lambda x: (
        np.linalg.solve(W + x, x),
        np.linalg.solve(W + x, W[0]),
        np.linalg.solve(W + x, W[:, :3]),
        np.linalg.solve(np.stack([W, W.T]), x),
        np.linalg.solve(W + x, np.stack([W, W * x])),
    ),
    "stacks": lambda x: (np.linalg.inv(W + x), np.linalg.pinv(W[:3] + x), np.linalg.det(W * x)),
    "factors": lambda x: (
        np.linalg.cholesky(np.outer(x, x) + np.eye(4), upper=True),
        *np.linalg.slogdet(W + x),
        *np.linalg.eigh(W + x, "U"),
        *np.linalg.svd(W[:3] + x),
        *np.linalg.qr(W + x),
    ),
    "lines": lambda x: (
        np.sort(W * x, 0),
        (W * x).argsort(),
        np.fft.rfft(W * x, 6, axis=0),
        np.fft.irfft(x),
    ),
}
"""Host calls that take all the rows at once."""
FUNCTIONS |= ONE_CALL


@pytest.mark.parametrize("name", ONE_CALL)
def test_a_host_call_takes_all_rows_at_once(name):
    (mapped := vmap(ONE_CALL[name]))(W + 1)
    assert "call" in (text := str(mapped.state().graph)) and " for" not in text


def test_one_array_is_taken_both_by_rows_and_whole():
    def function(x):
        return special.beta(W, x) + np.linalg.solve(W, x)

    assert_allclose((mapped := vmap(function))(W), looped(function, W))
    assert mapped.stats().compiled_calls == 1


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_plan_agrees_with_a_loop(name):
    function, mapped = FUNCTIONS[name], vmap(FUNCTIONS[name])
    for rows in (3, 1, 17):
        batch = np.random.default_rng(rows).normal(size=(rows, 4))
        found, expected = mapped(batch), looped(function, batch)
        for a, b in zip(*(x if type(x) is tuple else [x] for x in (found, expected)), strict=True):
            assert (a.shape, a.dtype) == (b.shape, b.dtype) and a.flags.writeable
            assert not np.shares_memory(a, batch) and not np.shares_memory(a, W)
            assert_allclose(a, b, atol=1e-11)
    assert (mapped.stats().compiled_calls, mapped.stats().traces) == (3, 1)
    nested = vmap(mapped)(np.stack([batch, -batch]))
    first = nested[0] if type(nested) is tuple else nested
    assert_allclose(first[0], expected[0] if type(nested) is tuple else expected, atol=1e-11)
    mapped(np.zeros((0, 4)))


def untraceable(function):
    return lambda *args, **kwargs: (gc.isenabled(), function(*args, **kwargs))[1]


@pytest.mark.parametrize("wrap", [lambda f: f, untraceable], ids=["compiled", "as a loop"])
def test_axes(wrap):
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    mapped = vmap(wrap(np.multiply), (1, None), -1)
    assert_array_equal(mapped(a, a[:, 0]), a * a[:, :1])
    assert mapped.stats().compiled_calls == (wrap is not untraceable)
    outer = vmap(vmap(wrap(np.multiply), (None, 0)), (0, None))
    assert_array_equal(outer(a[0], b[0]), np.outer(a[0], b[0]))

    def model(params, x, *, shift):
        return {"y": params["w"].sum() * x + shift, "b": params["b"] * 2}

    found = vmap(wrap(model), [{"w": -1, "b": None}, 0], {"y": 1, "b": None})(
        {"w": a, "b": 1.5}, b, shift=np.ones(3)
    )
    assert_array_equal(found["y"], (a.sum(0)[:, None] * b + 1).T)
    assert found["b"] == 3
    assert_array_equal(vmap(wrap(lambda: 1.0), axis_size=2)(), [1, 1])
    assert vmap(wrap(lambda x: x * 2), 1)(named(a, ("row", "column"))).names == ("column", "row")


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda: vmap(lambda a, b: a)(W, W[:3]), ShapeError, "`a` and `b` differ in size: 4 and 3"),
        (lambda: vmap(lambda a: a)(1.0), ShapeError, "`a` has 0 dimensions"),
        (lambda: vmap(lambda a: a, 2)(W), ShapeError, "no axis 2"),
        (lambda: vmap(lambda a: a, None)(W), ValueError, "no argument is mapped"),
        (lambda: vmap(lambda a: a, (0, 0))(W), ValueError, "`in_axes` has 2 entries"),
        (lambda: vmap(lambda a: a, ({"w": 0},))(W), ValueError, "do not match its structure"),
        (lambda: vmap(lambda a: a, 0, None)(W), ValueError, "differs from row to row"),
        (lambda: vmap(lambda a: a[a > 0])(W), ValueError, "same shape"),
        (lambda: vmap(np.sin, "rows"), TypeError, "`in_axes` takes ints"),
        (lambda: vmap(lambda i: W[i])(np.array([1, 9])), IndexError, "out of bounds"),
    ],
)
def test_misuse(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse()


def test_an_error_in_one_row_is_the_functions_own():
    def checked(x):
        if x[0] > 1:
            raise KeyError("too large")
        return x * 2

    mapped = vmap(checked)
    assert_array_equal(mapped(W / 9), W / 4.5)
    with pytest.raises(KeyError, match="too large"):
        mapped(W * 99)


def test_each_row_draws_and_prints_in_turn(capsys):
    def noisy(x, rng):
        print(x[0])
        return x + rng.normal(size=x.shape) * rng.random()

    mapped, rng = vmap(noisy, (0, None)), np.random.default_rng(1)
    found, printed = mapped(W, np.random.default_rng(1)), capsys.readouterr()
    assert_array_equal(found, [noisy(x, rng) for x in W])
    assert printed == capsys.readouterr() and mapped.stats().compiled_calls == 1


def test_gradients_of_each_example_inside_jit():
    def loss(w, x, y):
        return np.logaddexp(0, -y * (x @ w))

    @jit(strict=True)
    def clipped(w, xs, ys):
        slopes = vmap(grad(loss), (None, 0, 0))(w, xs, ys)
        return np.mean(slopes / np.maximum(1, np.linalg.norm(slopes, axis=1))[:, None], 0)

    slopes = np.array([grad(loss)(W[0], x, y) for x, y in zip(W, W[1], strict=True)])
    lengths = np.maximum(1, np.linalg.norm(slopes, axis=1, keepdims=True))
    assert_allclose(clipped(W[0], W, W[1]), np.mean(slopes / lengths, 0))

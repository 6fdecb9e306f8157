"""What libraries put around their numerical code: settings for each thread, and argument checks."""

import contextlib
import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from anyshape import TraceError, grad, jit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

X = np.array([0.5, -1.0, 2.0])
LOCAL = threading.local()


@pytest.fixture(autouse=True)
def no_settings():
    vars(LOCAL).clear()


def settings():
    if not hasattr(LOCAL, "settings"):
        LOCAL.settings = {"scale": 1.0, "checks": True}
    return LOCAL.settings


@contextlib.contextmanager
def setting(**changes):
    old = settings().copy()
    settings().update(changes)
    try:
        yield old
    finally:
        settings().update(old)


def checked(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        if settings()["checks"]:
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            for name, value in bound.arguments.items():
                if sparse.issparse(value) or value is callable:
                    raise TypeError(f"{function.__qualname__} cannot take this `{name}`")
        with setting(checks=False):
            return function(*args, **kwargs)

    return wrapper


@checked
def penalty(x, power=2):
    return np.sum(x**power) * settings()["scale"]


def loss(x):
    total = penalty(x)
    if x[0] > 0:
        with setting(scale=3.0) as old:
            total += penalty(x, power=3) + old["scale"] * x[0]
    return total


@pytest.mark.parametrize("transform", [grad, lambda f: jit(f, strict=True)])
def test_each_thread_has_its_own_settings(transform):
    compiled = transform(loss)

    def check(scale):
        for x in (X, -X, np.linspace(1, 2, 7)):
            found, left = compiled(x), {**LOCAL.settings}
            steps = 1e-6 * np.eye(len(x))
            slopes = [(loss(x + h) - loss(x - h)) / 2e-6 for h in steps]
            assert_allclose(found, slopes if transform is grad else loss(x), rtol=1e-6)
            assert left == LOCAL.settings
            settings()["scale"] += scale

    check(2.0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(check, 5.0).result()
    assert LOCAL.settings == {"scale": 7.0, "checks": True}


def test_attributes_of_a_thread_come_and_go():
    def step(x):
        LOCAL.calls = getattr(LOCAL, "calls", 0) + 1
        if hasattr(LOCAL, "once"):
            x = x * LOCAL.once
            del LOCAL.once
        return np.sum(x**2) * LOCAL.calls

    slope = grad(step)
    assert_array_equal(slope(X), 2 * X)
    LOCAL.once = 3.0
    assert_array_equal([slope(X), slope(X)], [36 * X, 6 * X])
    assert vars(LOCAL) == {"calls": 3}


def inverse_in_a_block(a):
    with setting(scale=3.0):
        return np.linalg.inv(a)


def loop_in_a_block(a):
    with setting(scale=3.0):
        total = 0.0
        while total < 5:
            total += a[int(total), 0]
    return total


@pytest.mark.parametrize("function", [inverse_in_a_block, loop_in_a_block])
def test_an_error_in_a_block_does_not_skip_the_clean_up(function):
    compiled = jit(function)
    for _ in range(3):
        assert_array_equal(compiled(5 * np.eye(2)), function(5 * np.eye(2)))
        with pytest.raises((np.linalg.LinAlgError, IndexError)):
            compiled(np.ones((2, 2)))
        assert settings()["scale"] == 1


def test_a_manager_that_catches_is_refused():
    @contextlib.contextmanager
    def forgiving():
        try:  # noqa: SIM105
            yield
        except np.linalg.LinAlgError:
            pass

    def function(a):
        with forgiving():
            a = np.linalg.inv(a)
        return a.sum()

    with pytest.raises(TraceError, match="may swallow an error"):
        grad(function)(np.eye(2))
    assert jit(function)(np.ones((2, 2))) == 4


def test_a_signature_follows_its_function():
    def target(a, b=2.0, *rest, c=3.0): ...

    def function(x):
        signature = inspect.signature(target)
        bound = signature.bind_partial(x)
        bound.apply_defaults()
        parameters = signature.parameters.values()
        count = sum(p.kind is inspect.Parameter.VAR_POSITIONAL for p in parameters)
        required = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        return bound.args[0] * bound.args[1] * bound.kwargs["c"] * count, required

    compiled = jit(function, strict=True)
    for change in ({}, {"__defaults__": (5.0,)}, {"__wrapped__": lambda p, q=7.0, *, c=1.0: 0}):
        for name, value in change.items():
            setattr(target, name, value)
        np.testing.assert_equal(compiled(X), function(X))


def test_a_sparse_argument_is_known_as_one():
    compiled = jit(lambda x, a: x * (2 if sparse.issparse(a) else 3), strict=True)
    for a in (np.eye(2), sparse.csr_array(np.eye(2)), sparse.eye(2), None):
        assert_array_equal(compiled(X, a), compiled.__wrapped__(X, a))

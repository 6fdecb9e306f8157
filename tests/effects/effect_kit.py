"""Running one scenario with and without `jit`, and comparing all that it returns."""

import collections
import contextlib
import io
import types

import numpy as np
from anyshape import jit


def attempt(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return type(error), str(error)


def plain(value):
    """`value` in a form that `==` compares exactly: types, order and bits."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return type(value), [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [*map(plain, value)]
    if isinstance(value, types.SimpleNamespace):
        return plain(vars(value))
    return type(value), repr(value)


def agrees(scenario, traces=1, strict=True):
    """Checks `scenario(decorator)`, which must compile whole from so many traces."""
    compiled, outcomes = [], []

    def compiling(function):
        compiled.append(jit(function, strict=strict))
        return compiled[-1]

    for decorator in (lambda function: function), compiling:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            outcomes.append((plain(scenario(decorator)), output.getvalue()))
    assert outcomes[1] == outcomes[0]
    (function,) = compiled
    assert function.stats().compiled_calls, function.explain()
    assert function.stats().traces == traces, function.explain()
    return function


def ramp(n, start=0):
    return np.arange(start, start + n, dtype=float)

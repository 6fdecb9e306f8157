"""Running one line of NumPy with and without `jit`, on inputs of every kind.

The names in a line say what it is given: see `arguments`.
"""

import ast
import cmath
import linecache
import math
import re
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.fftpack
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.spatial.distance
import scipy.special
import scipy.stats
from anyshape import jit

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "spaced": lambda a: np.repeat(a, 2, -1)[..., ::2],
}
SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 0.0]
TOLERANCE = {2: 4e-3, 4: 2e-5, 8: 1e-12}


@dataclass(frozen=True)
class Trial:
    dtype: str = "float64"
    layout: str = "C"
    sizes: tuple[int, int, int] = (4, 5, 6)
    is_special: bool = False


def _numbers(rng, shape, trial):
    kind = np.dtype(trial.dtype).kind
    whole = rng.integers(-9, 10, shape)
    values = {"b": whole > 0, "u": abs(whole), "i": whole}.get(kind, whole / 4 + 0.125)
    values = np.array(values + 0.5j * np.flip(whole) if kind == "c" else values, trial.dtype)
    if trial.is_special:
        odd = rng.random(shape) < 0.3
        extremes = SPECIAL if kind in "fc" else [np.iinfo(values.dtype).max, 0]
        values[odd] = rng.choice(np.array(extremes, values.dtype), odd.sum())
    return values


def arguments(names, trial):
    """Fresh arguments for the variables in `names`."""
    rng, (p, m, n) = np.random.default_rng(0), trial.sizes
    makers = {
        **dict.fromkeys("vw", lambda: _numbers(rng, n, trial)),
        **dict.fromkeys("ab", lambda: _numbers(rng, (m, n), trial)),
        "u": lambda: _numbers(rng, m, trial),
        "t": lambda: _numbers(rng, (p, m, n), trial),
        "spd": lambda: (np.eye(n) * 40 + np.add.outer(*[np.arange(n) % 3] * 2)).astype(trial.dtype),
        "rising": lambda: np.arange(1, 2 * n + 1, 2).astype(trial.dtype),
        "i": lambda: rng.integers(0, max(min(m, n), 1), n),
        "mask": lambda: rng.random((m, n)) < 0.5,
        "s": lambda: _numbers(rng, 2, trial)[0],
        "k": lambda: m // 2,
        "x": lambda: n / 8,
    }
    values = [makers[name]() for name in names]
    return [LAYOUTS[trial.layout](v) if type(v) is np.ndarray else v for v in values]


def function_of(line, *, has_source=False):
    """The function that runs `line`, and returns its last statement if that is an expression.

    Only with its source can its branches be regions.
    """
    tree = ast.parse(line.replace("; ", "\n"))
    found = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = sorted(found & {*"vwabutiskx", "spd", "rising", "mask"})
    *steps, last = line.split("; ")
    is_expression = isinstance(tree.body[-1], ast.Expr)
    body = "\n ".join([*steps, "return " * is_expression + last])
    scope = {"np": np, "math": math, "cmath": cmath, "scipy": scipy}
    source, file = f"def line({', '.join(names)}):\n {body}\n", "<string>"
    if has_source:
        file = f"line_{abs(hash(line))}.py"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    return scope["line"], names


def _outcome(function, args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except Exception as error:
            return type(error), None
    # Which step of a decomposition raised a flag is not promised.
    return result, {(w.category, re.sub(" encountered in .*", "", str(w.message))) for w in caught}


def _leaves(value):
    is_nested = isinstance(value, tuple | list)
    return [leaf for item in value for leaf in _leaves(item)] if is_nested else [value]


def _sharing(result, args):
    arrays = [a for a in [*_leaves(result), *args] if isinstance(a, np.ndarray)]
    return [[np.shares_memory(a, b) for a in arrays] for b in arrays]


def assert_same(got, want, *, exact):
    assert type(got) is type(want)
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair, exact=exact)
    elif not isinstance(want, np.ndarray | np.generic | float | complex):
        assert got == want
    else:
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert [got.flags[flag] for flag in "CFW"] == [want.flags[flag] for flag in "CFW"]
        if want.dtype.kind == "c":
            assert_same(*([a.real.copy(), a.imag.copy()] for a in (got, want)), exact=exact)
        elif want.dtype.kind != "f" or exact:
            np.testing.assert_array_equal(got, want)
            assert np.array_equal(*(np.signbit(a[a == 0]) for a in (got, want)))
        else:
            tolerance = TOLERANCE[want.itemsize]
            np.testing.assert_allclose(got, want, tolerance, tolerance)


def assert_agrees(line, run, trial, *, exact, plain=None):
    """`run` does what `line` does. Returns whether the line ran to its end."""
    function, names = plain or function_of(line)
    ours, theirs = arguments(names, trial), arguments(names, trial)
    (got, warned), (want, due) = _outcome(run, ours), _outcome(function, theirs)
    try:
        assert_same(got, want, exact=exact)
        assert_same(ours, theirs, exact=exact)
        assert _sharing(got, ours) == _sharing(want, theirs)
        assert warned == due
    except AssertionError as error:
        error.add_note(f"{line}\n{trial}\ngot {got!r} {warned}\nnot {want!r} {due}")
        raise
    return due is not None


def check(line, trials, *, exact=True):
    """Checks `line` on each trial. Returns its `jit`, and the trials that worked only eagerly."""
    plain = function_of(line)
    compiled, eager = jit(plain[0]), []
    for trial in trials:
        before = compiled.stats().compiled_calls
        has_ended = assert_agrees(line, compiled, trial, exact=exact, plain=plain)
        if compiled.stats().compiled_calls == before and has_ended:
            eager.append(trial)
    return compiled, eager

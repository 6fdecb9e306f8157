"""Each line of `rules.txt`: NumPy's values under the stated names, and the same when compiled."""

import functools
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from anyshape import NamedArray, TraceError, jit, named
from anyshape._ops.records import Function
from anyshape._transforms.vocabulary import VOCABULARY

SIZES = {"N": 2, "C": 3, "H": 4, "W": 5, "K": 6, "B": 7, "T": 8, "row": 5, "col": 5}
NAMES = {
    "x": "N C H W",
    "hw": "H W",
    "c": "C",
    "w": "W",
    "wk": "W K",
    "tokens": "B T",
    "square": "N row col",
}
# An expression says `H` for the name, and plain NumPy gets that dimension's position in `x`.
BY_NAME = {name: name for name in "NCHW"}
BY_POSITION = {name: axis for axis, name in enumerate("NCHW")}


def arrays(*, with_names):
    rng = np.random.default_rng(0)
    made = {
        key: rng.uniform(1, 2, [SIZES[name] for name in names.split()])
        for key, names in NAMES.items()
    }
    made["tokens"] = rng.integers(0, 3, made["tokens"].shape)
    made["square"] = made["square"] @ made["square"].mT + np.eye(5)
    raw = made["x"][::-1].copy()
    return [named(a, NAMES[key]) if with_names else a for key, a in made.items()] + [raw]


def exists(path):
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), np)


def examples():
    family, is_open = [], False
    for line in Path(__file__).with_name("rules.txt").read_text().splitlines():
        if line.startswith("for "):
            family = (family if is_open else []) + line.split()[1:]
        elif line and not line.startswith("#"):
            expression, _, names = line.rpartition(" ->")
            paths = family if "F(" in expression else [None]
            for text in (expression.replace("F(", f"np.{path}(") for path in paths):
                if all(map(exists, re.findall(r"np\.([\w.]+)", text))):
                    yield pytest.param(text, names, id=text)
        is_open = line.startswith("for ")


def function(expression, axes):
    return eval(f"lambda {', '.join(NAMES)}, raw: {expression}", {"np": np, **axes})


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def names_text(result):
    if not isinstance(result, NamedArray):
        return "plain"
    return " ".join(name or "*" for name in result.names)


def assert_agrees(run, expression, names):
    given, plain = arrays(with_names=True), arrays(with_names=False)
    found, expected = run(*given), function(expression, BY_POSITION)(*plain)
    assert "; ".join(map(names_text, parts(found))) == names.strip()
    if isinstance(expected, tuple | list):
        assert type(found) is type(expected)
    for ours, theirs in zip([*parts(found), *given], [*parts(expected), *plain], strict=True):
        if isinstance(theirs, np.ndarray | np.generic):
            np.testing.assert_allclose(np.asarray(ours), theirs, 1e-9, 1e-12, strict=True)
        else:
            assert ours == pytest.approx(theirs)


@pytest.mark.parametrize(("expression", "names"), list(examples()))
def test_eagerly(expression, names):
    assert_agrees(function(expression, BY_NAME), expression, names)


@pytest.mark.parametrize(("expression", "names"), list(examples()))
def test_it_compiles_with_names_if_it_does_without(expression, names):
    try:
        jit(function(expression, BY_POSITION), strict=True)(*arrays(with_names=False))
        compiles = True
    except TraceError:
        compiles = False
    assert_agrees(jit(function(expression, BY_NAME), strict=compiles), expression, names)


def test_scipy_drops_the_names_before_any_rule_is_asked():
    square = named(np.diag([2.0, 3.0]), "row col")
    for det in (scipy.linalg.det, jit(lambda a: scipy.linalg.det(a))):
        assert type(det(square)) is np.float64 and det(square) == 6
        stack = det(named(np.ones((3, 2, 2)), "N row col"))
        assert type(stack) is np.ndarray and stack.shape == (3,)


def test_the_records_name_functions_that_exist():
    assert VOCABULARY.name_rule(np.kron).rule is None
    functions = [value for module in (np, np.linalg, np.fft) for value in vars(module).values()]
    with_rules = [
        each for each in filter(callable, functions) if "names" in VOCABULARY.rules_of(each)
    ]
    assert sum(not isinstance(each, np.ufunc) for each in with_rules) > 100
    assert all(VOCABULARY.name_rule(each).rule for each in with_rules)

    newer = {"unstack", "cumulative_sum", "cumulative_prod", "matvec", "vecmat"}
    for record in VOCABULARY.records:
        for real in (
            record.reals if isinstance(record, Function) and "names" in record.rules else ()
        ):
            if isinstance(real, str) and real.startswith("scipy."):
                real = pkgutil.resolve_name(real)
            elif isinstance(real, str):
                path = real.removeprefix("numpy.")
                assert exists(path) or path in newer
                real = exists(path)
            assert real is None or VOCABULARY.name_rule(real).rule is record.rules["names"]

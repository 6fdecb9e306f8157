"""With no Python in its process, a saved graph gives NumPy's answer, or names what it needs."""

import ast
import copy
import math
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from anyshape import Graph, _core, trace
from saved_programs import CASES, leaves
from workload_checks import assert_close

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not shutil.which("cargo"), reason="needs Rust")


@pytest.fixture(scope="module")
def inspect(tmp_path_factory):
    """Saves functions of no arguments, and gives the lines that Rust prints for each."""
    # With the packages of `make test`, so that nothing is built again.
    packages = ["--workspace", "--exclude", "anyshape-bindings"]
    build = ["cargo", "build", "--locked", "--example", "inspect", "--message-format=json"]
    built = subprocess.run(
        [*build, *packages], cwd=ROOT, check=True, capture_output=True, text=True
    )
    program = re.findall(r'"executable":"(.*?)"', built.stdout)[-1]
    path = tmp_path_factory.mktemp("standalone") / "f"

    def inspect(graph):
        graph.save(path)
        done = subprocess.run([program, path], capture_output=True, text=True)
        assert not done.stderr
        return done.stdout.splitlines()[1:]

    return inspect


def array_of(line):
    dtype, shape, text = re.fullmatch(r"  gives (\w+)(\[.*?\]) = \[(.*)\]", line).groups()
    words = re.findall(r"[^][, ]+", text.replace("true", "1").replace("false", "0"))
    parts = np.array(
        words, np.finfo(dtype).dtype if "complex" in dtype else dtype.replace("bool", "i1")
    )
    return parts.view(dtype).reshape(ast.literal_eval(shape))


def on_copies(function, first, second):
    """The graph of a call on `first`, whose arguments have then been changed to `second`."""

    def call():
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
        return function(*copies), copies

    arguments = first
    graph = trace(call)
    arguments = second
    return graph


def assert_runs(inspect, function, first, second):
    lines = inspect(on_copies(function, first, second))
    arguments = copy.deepcopy(second)
    with np.errstate(all="ignore"):
        expected = leaves((function(*arguments), arguments))
    assert lines[0].startswith("  gives"), lines
    assert_close([*map(array_of, lines)], expected)
    assert [array_of(line).dtype for line in lines] == [np.asarray(x).dtype for x in expected]


def test_the_programs_at_other_sizes(inspect):
    for case in CASES:
        assert_runs(inspect, case.function, case.make(1), case.make(0))


def test_products(inspect):
    def products(*stacks):
        return [
            (a @ a.mT, a[0, ::-2].T @ a[1, ::2], a[0, :, :0] @ a[0, :0], a[0] @ a[0, 0])
            for a in stacks
        ]

    def stacks(*shape):
        values = np.random.default_rng(0).normal(size=(2, *shape))
        real = [
            values[0].astype("f4"),
            values[0],
            *((9 * values[0]).astype(t) for t in ("i4", "i8")),
        ]
        return [*real, values[0] + 1j * values[1]]

    assert_runs(inspect, products, stacks(2, 4, 3), stacks(2, 40, 70))


def test_masks_checks_and_linear_systems(inspect):
    def f(a, x):
        if np.isnan(x).any():
            raise ValueError("not a number")
        mask = x > 0
        found = (
            a[mask],
            np.flatnonzero(a > 0),
            np.nonzero(mask),
            np.zeros(mask.sum()),
            x[mask].mean(),
        )
        solved = np.linalg.inv(a), np.linalg.solve(a, x), np.linalg.solve(a.T, a), np.linalg.det(a)
        a.T[mask], x[mask] = x, np.cumsum(x[mask])
        return found, solved

    def arguments(size):
        rng = np.random.default_rng(size)
        return [rng.normal(size=(size, size)), rng.normal(size=size)]

    assert_runs(inspect, f, arguments(4), arguments(9))
    (a, x), first = arguments(5), arguments(4)
    assert inspect(on_copies(f, first, [a, x * np.nan])) == ["  ValueError: not a number"]
    assert inspect(on_copies(f, first, [a * 0, x])) == ["  LinAlgError: Singular matrix"]


def test_single_elements_and_a_determinant_of_any_scale(inspect):
    def f(a):
        return (
            math.cos(a[2, 2]),
            math.atan2(a[0, 1], a[2, 2]),
            a[:, a[1].argmax()],
            np.linalg.det(a),
        )

    assert_runs(inspect, f, [np.eye(3)], [np.diag([1e200, 1e200, 1e-200, -1e-200])])


def test_the_manual_lists_the_ufuncs_of_floats_that_need_numpy(inspect):
    x = np.array([-np.inf, -3.0, -0.5, 0.0, 0.25, 1.0, 2.0, 30.0, np.inf, np.nan])
    ufuncs = [getattr(sys.modules[module], name, None) for module, name in _core.UFUNCS]
    lacking = set()
    for ufunc in ufuncs:
        if type(ufunc) is np.ufunc and any(
            t.startswith("d" * ufunc.nin + "-") for t in ufunc.types
        ):
            operands = [x[:, None], x][: ufunc.nin]
            if "needs NumPy" in inspect(on_copies(ufunc, operands, operands))[0]:
                lacking.add(ufunc.__name__)
            else:
                assert_runs(inspect, ufunc, operands, operands)
    row = re.search(r"\| Of floats, (.*)", (ROOT / "docs" / "standalone.md").read_text())[1]
    assert lacking == set(re.findall(r"`(\w+)`", row))


def test_all_that_needs_numpy_is_named_with_its_line(inspect):
    def f(x):
        y = np.sort(x)
        return scipy.special.j0(y)

    (words,), line = inspect(trace(f, np.ones(3))), f.__code__.co_firstlineno
    assert words == (
        f"  the graph needs NumPy for `numpy.sort` at test_standalone.py:{line + 1} in f, "
        f"and for `j0` of float64 at test_standalone.py:{line + 2} in f"
    )


def test_parameters_are_in_the_order_of_the_arguments(inspect):
    def f(layers, x, mode, *, scale):
        return (
            layers[1]["a"]
            * layers[1]["b"]
            * layers[-1].low
            * layers[-1].high
            * layers[0]
            * x
            * scale
        )

    ends = types.SimpleNamespace(high=1.0, low=0.0)
    lines = inspect(
        trace(f, [np.ones(2), {"b": 2, "a": 3}, ends], np.float32(1), "fast", scale=2.0)
    )
    names = [line.split()[1] for line in lines]
    items = ["[0]", "[1]['b']", "[1]['a']", "[-1].high", "[-1].low"]
    assert names == [*(f"layers{item}:" for item in items), "x:", "scale:"]


def test_results_are_flat(inspect):
    def f(x):
        total, found = 0, []
        for item in x:
            if item > 1:
                total += item
                found.append(item)
        return (total, [None, 2.5]), np.array(found, float), found

    for x, total in [(np.ones(4), 0), (np.arange(4.0), 5.0)]:
        got = [*map(array_of, inspect(on_copies(f, [np.arange(3.0)], [x])))]
        assert [each.tolist() for each in got] == [total, 2.5, *[x[x > 1].tolist()] * 2, x.tolist()]
        assert got[0].dtype == type(total)


def test_the_example_saves_a_filter_that_rust_can_run(inspect, tmp_path):
    script = shutil.copy(ROOT / "rust" / "standalone" / "examples" / "track.py", tmp_path)
    subprocess.run([sys.executable, script], check=True)
    lines = inspect(Graph.load(tmp_path / "track.anyshape"))
    assert lines == ["  takes positions: float64[n]", "  takes dt: float"]

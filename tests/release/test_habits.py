"""A compiled function behaves as Python's tools expect a function to."""

import inspect
import re
import shutil
import subprocess
import sys
import traceback
from xml.etree import ElementTree

import numpy as np
import pytest
from anyshape import TensorType, jit, trace

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def scaled(x: np.ndarray, factor: float = 2.0, *, shift: int = 0) -> np.ndarray:
    """Scales and shifts."""
    return x * factor + shift


def test_it_keeps_its_name_docstring_and_signature():
    f = jit(scaled)
    for attribute in ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__"):
        assert getattr(f, attribute) == getattr(scaled, attribute)
    assert inspect.signature(f) == inspect.signature(scaled)
    assert inspect.getsource(f) == inspect.getsource(scaled)


def test_it_keeps_its_static_type(tmp_path):
    api = pytest.importorskip("mypy.api")
    source = """
from anyshape import jit
@jit
def plain(x: int) -> str: return ""
@jit(strict=True)
def with_options(x: int) -> str: return ""
class Model:
    @jit
    def method(self, x: int) -> str: return ""
reveal_type((plain(1), with_options(1), Model().method(1), plain.stats().traces))
plain("one")
"""
    report, _, _ = api.run(["--config-file=", f"--cache-dir={tmp_path}", "-c", source])
    assert '"tuple[str, str, str, int]"' in report.replace("builtins.", "")
    assert 'incompatible type "str"; expected "int"' in report
    assert "Found 1 error" in report


def test_a_function_needs_no_source_file():
    namespace = {"np": np}
    exec("def f(x):\n    return np.exp(x) if x.ndim else x.sum() if x > 0 else 0", namespace)
    f = jit(namespace["f"])
    assert f(np.zeros(2)).tolist() == [1, 1]
    assert f(np.array(3.0)) == 3
    assert (f.stats().compiled_calls, f.stats().eager_calls) == (1, 1)
    assert "<string>:2 in f" in f.explain()


def test_ipython_cells_compile_and_are_quoted(run_python, tmp_path):
    cells = [
        "import numpy as np; from anyshape import jit",
        "def helper(x): return x + 1",
        "@jit\ndef f(x):\n    return helper(x) * 2",
        "print(f(np.ones(1)), f.stats().compiled_calls)",
        "def helper(x): return x + 2 if x.tolist() else x",
        "print(f(np.ones(1)), f.explain())",
    ]
    source = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    printed = run_python(source, IPYTHONDIR=str(tmp_path)).stdout
    assert printed.startswith("[4.] 1\n[6.]")
    assert "x + 2 if x.tolist() else x" in printed


@pytest.mark.parametrize("argument", [np.zeros((2, 2)), np.ones((2, 3))])
def test_a_traceback_shows_the_users_line(argument):
    @jit
    def f(a):
        a += 0
        return np.linalg.inv(a * 2)

    f(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError) as caught:
        f(argument)
    assert "return np.linalg.inv(a * 2)" in "".join(traceback.format_exception(caught.value))


def layer(x, w):
    return np.tanh(np.sort(x @ w) + 1).sum(axis=1)


def test_a_drawing_has_types_and_fused_groups():
    dot = trace(
        layer, TensorType.parse("float32[n, 4]"), TensorType.parse("float32[4, k]")
    ).to_dot()
    groups = re.findall(r"subgraph.*?}", dot, re.DOTALL)
    assert "sort" in dot
    assert not any("sort" in group for group in groups)
    assert all(text in groups[-1] for text in ("fused over [n, k]", "tanh", "float32[n]"))


@needs_dot
def test_users_text_stays_text_in_a_drawing():
    key = '"]; x -> y [label=<<b>&amp;\\N'
    graph = trace(lambda table: table[key] + 1, {key: np.ones(2)})
    svg = subprocess.run(["dot", "-Tsvg"], input=graph.to_dot(), capture_output=True, text=True)
    assert repr(key) in "".join(ElementTree.fromstring(svg.stdout).itertext())


@needs_dot
def test_a_notebook_is_given_the_drawing():
    assert "<svg" in trace(layer, np.ones((2, 3)), np.ones((3, 4)))._repr_svg_()


def test_importing_loads_no_tracer_and_no_other_package(run_python):
    source = """
        import sys, numpy
        before = set(sys.modules)
        import anyshape
        print(*set(sys.modules) - before)
    """
    loaded = run_python(source).stdout.split()
    packages = {name.partition(".")[0] for name in loaded}
    assert packages - set(sys.stdlib_module_names) <= {"anyshape", "numpy"}
    assert not [name for name in loaded if name.startswith(("anyshape._tracer", "anyshape._ops"))]

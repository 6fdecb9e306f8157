"""Which source is trusted, and what happens without it."""

import __future__

import ast
import importlib
import linecache
import sys
import warnings

import numpy as np
import pytest
from agreement import assert_same
from anyshape import jit
from unseen import assert_splits, unknown

X = np.arange(4.0)
TEXT = """\
import numpy as np

def f(x):
    def inner(v: Undefined = 1):
        pass

    class Local:
        pass

    y = np.exp(x) * 2
    return y, Local.__qualname__, inner.__qualname__
"""


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Writes and imports a module, and gives it and its path."""

    def write(text):
        (path := tmp_path / "edited.py").write_text(text)
        importlib.invalidate_caches()
        sys.modules.pop("edited", None)
        return importlib.import_module("edited"), path

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    del sys.modules["edited"]


def assert_runs_as_python(function, why):
    compiled = jit(function)
    assert_same(compiled(X), function(X))
    assert (compiled.stats().split_calls, compiled.stats().eager_calls) == (0, 1)
    assert f"is not split because {why}" in compiled.explain()


def test_future_imports_and_qualified_names_are_kept(write_module):
    module, _ = write_module("from __future__ import annotations\n" + TEXT)
    assert_splits(module.f, X)


def test_a_file_that_has_been_edited_is_not_trusted(write_module):
    text = TEXT.replace("Undefined", "int")
    module, path = write_module(text)
    path.write_text(text.replace("* 2", "* 3"))
    assert_runs_as_python(module.f, "its code is not what its source compiles to")


def test_only_the_lines_of_the_function_are_parsed(write_module):
    text = TEXT.replace("Undefined", "int")
    module, path = write_module(text)
    path.write_text(text + "def half_written(\n")
    assert_splits(module.f, X)


def test_a_module_that_has_been_reloaded_is_read_again(write_module):
    text = TEXT.replace("Undefined", "int")
    assert_splits(write_module(text)[0].f, X)
    assert_splits(write_module(text.replace("* 2", "* 30"))[0].f, X)


def test_warnings_about_the_source_are_not_given_again(write_module):
    with pytest.warns(SyntaxWarning):
        module, _ = write_module(TEXT.replace("Undefined", "int").replace("y,", "y, 1 is 1,"))
    with warnings.catch_warnings(action="error"):
        assert_splits(module.f, X)


def test_a_notebook_cell_is_source_too(monkeypatch):
    name, namespace = "<cell 7>", {}
    monkeypatch.setitem(linecache.cache, name, (len(TEXT), None, TEXT.splitlines(True), name))
    # As IPython does, compile each statement by itself, with the flags of earlier cells.
    for statement in ast.parse(TEXT).body:
        flags = __future__.annotations.compiler_flag
        exec(compile(ast.Module([statement], []), name, "exec", flags), namespace)
    assert_splits(namespace["f"], X)


def test_without_source_a_function_runs_as_python():
    function = eval("lambda x: unknown(x * 2 + 1)", {"unknown": unknown})
    assert_runs_as_python(function, "its source is not available")


def test_the_caller_of_a_function_without_source_is_still_split():
    function = eval("lambda x: unknown(x)", {"unknown": unknown})
    assert_splits(lambda x: function(x * 2 + 1), X)


def test_an_assert_that_pytest_has_rewritten_keeps_its_message():
    def f(x):
        assert len(unknown(x * 2 + 1)) == 4

    assert_runs_as_python(f, "its code is not what its source compiles to")
    with pytest.raises(AssertionError, match="assert 2 == 4"):
        jit(f)(X[:2])


def test_lambdas_on_one_line_are_told_apart():
    first, second = (lambda x: unknown(x * 2 + 1)), (lambda x: unknown(x * 3 - 1))
    assert_splits(second, X)
    assert_splits(first, X)


class _Outer:
    __scale = 2.0

    class Inner:
        @jit
        def __private(self, x, __by=3.0):
            __local = x * __by + 1
            return unknown(__local) * __local + _Outer._Outer__scale

    @staticmethod
    def scaled(x):
        return unknown(x * _Outer.__scale + 1)


def test_private_names_are_mangled_as_in_their_class():
    assert_splits(_Outer.scaled, X)
    method = _Outer.Inner()._Inner__private
    assert_same(method(X), (X * 3 + 1) ** 2 + 2)
    assert method.stats().split_calls == 1


def test_a_generator_runs_as_python():
    def rows(x):
        yield unknown(x * 2 + 1)

    compiled = jit(rows)
    assert_same(list(compiled(X)), [X * 2 + 1])
    assert (compiled.stats().split_calls, compiled.stats().eager_calls) == (0, 1)


NOTEBOOK = """
import linecache, subprocess, sys
import cloudpickle
import numpy as np
from anyshape import jit

CELLS = [
    "import zlib\\nSECRET = 'stays here'\\nclass Layer:\\n"
    "    def __call__(self, x):\\n        return zlib.crc32(np.floor(x) * 2) % 1 + x * x - 1",
    "layer = Layer()\\n@jit\\ndef f(x):\\n    return layer(x)",
]
for number, text in enumerate(CELLS):
    name = f"<cell {number}>"
    linecache.cache[name] = (len(text), None, text.splitlines(True), name)
    exec(compile(text, name, "exec"))

sent = cloudpickle.dumps(f)
assert b"stays here" not in sent
worker = "import pickle, sys, numpy; f = pickle.load(sys.stdin.buffer); "
worker += "print(f(numpy.arange(3.0)), f.stats().split_calls)"
subprocess.run([sys.executable, "-c", worker], input=sent, check=True)
"""


def test_a_pickle_takes_the_source_of_notebook_cells_to_a_worker(run_python):
    assert run_python(NOTEBOOK).stdout == "[-1.  0.  3.] 1\n"


def test_every_kind_of_compiled_function_takes_the_source_of_its_loops(run_python):
    done = run_python("""
        import os, subprocess, sys
        import cloudpickle, numpy as np
        from anyshape import grad, jit, vmap

        def energy(x):
            total = 0.0
            for item in x:
                if item > 0:
                    total += item * item
            return total

        (called := jit(energy))(np.ones(100))
        functions = called, jit(energy, strict=True), grad(energy), vmap(energy, in_axes=1)
        pickles = [*map(cloudpickle.dumps, functions)]
        os.remove(__file__)
        for stored, shape in zip(pickles, ["", "", "", "2"]):
            worker = "import pickle, sys, numpy as np; f = pickle.load(sys.stdin.buffer);"
            worker += f"f(np.ones((100, {shape}))); f(-np.ones((120, {shape}))); print(f.stats())"
            subprocess.run([sys.executable, "-c", worker], input=stored, check=True)
    """)
    assert done.stdout == "Stats(compiled_calls=2, eager_calls=0, traces=1)\n" * 4

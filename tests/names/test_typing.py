"""What runs on a `NamedArray` also passes mypy and pyright."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import FunctionType

import anyshape
import pytest
import typed_lines
from anyshape._named import numpy_like


def test_the_lines_run():
    typed_lines.run()


def test_the_lines_pass_mypy(tmp_path, monkeypatch):
    pytest.importorskip("mypy")
    (tmp_path / "anyshape").symlink_to(Path(anyshape.__file__).parent)
    monkeypatch.setenv("MYPYPATH", str(tmp_path))
    options = ["--strict", "--config-file=", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, typed_lines.__file__]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("pyright"), reason="pyright is not on the path")
def test_the_lines_pass_pyright(tmp_path, monkeypatch):
    # Its launcher would otherwise ask PyPI for a newer version.
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")
    settings = {"extraPaths": [str(Path(anyshape.__file__).parents[1])]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    lines = shutil.copy(typed_lines.__file__, tmp_path)
    command = ["pyright", "--warnings", "--pythonpath", sys.executable, lines]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_assigned_method_is_declared_for_pyright():
    stub = ast.parse(Path(numpy_like.__file__).with_name("any_array.pyi").read_text())
    declared = {node.name for node in ast.walk(stub) if isinstance(node, ast.FunctionDef)}
    functions = {x: f for x, f in vars(numpy_like.NumPyLike).items() if isinstance(f, FunctionType)}
    # Those of `_of_array`, such as `__len__`, have the ndarray's types.
    exempt = ("NumPyLike.", "_of_array.")
    assert declared == {x for x, f in functions.items() if not f.__qualname__.startswith(exempt)}

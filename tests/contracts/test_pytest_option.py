"""`pytest --anyshape-packages`, on a small project in a process of its own."""

import subprocess
import sys
from importlib.metadata import entry_points

import pytest

MODEL = """
from __future__ import annotations
import dataclasses, typing
import numpy as np
from anyshape import Float, checked, jit

Vector = Float[np.ndarray, "n"]

def plain(x: Vector, y: Vector): ...
@jit
def compiled(x: Vector, y: Vector): ...
def nested(x, y):
    def inner(x: Vector, y: Vector): ...
    inner(x, y)
class Model:
    def method(self, x: Vector, y: Vector) -> Model: ...
    @staticmethod
    def static(x: Vector, y: Vector): ...
@dataclasses.dataclass
class Record:
    x: Vector
    y: Vector
CHECKED = [plain, compiled, nested, Model().method, Model.static, Record]

def no_arrays(x: int, y: int): ...
@typing.no_type_check
def exempt(x: Vector, y: Vector): ...
@typing.no_type_check
class Exempt:
    def __init__(self, x: Vector, y: Vector): ...
"""
TEST = """
import inspect, os, sys
import numpy as np, pytest
from anyshape import ContractError
from project import model
import project_too

IS_ON = os.environ["IS_ON"] == "True"

@pytest.mark.parametrize("function", model.CHECKED)
def test_checked(function):
    function(np.ones(2), np.ones(2))
    try:
        function(np.ones(2), np.ones(3))
    except ContractError:
        assert IS_ON
    else:
        assert not IS_ON

def test_the_rest_is_untouched():
    for function in (model.no_arrays, model.exempt, model.Exempt.__init__, project_too.plain):
        assert inspect.isfunction(function) and not hasattr(function, "__wrapped__")
    assert IS_ON == any("anyshape" in type(each).__module__ for each in sys.meta_path)
    assert inspect.getsource(model.plain).startswith("def plain")
    with pytest.raises(AssertionError, match="assert 1 == 2"):
        assert len("a") == 2
"""


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    (package := tmp_path / "project").mkdir()
    for name, text in {"__init__": "", "model": MODEL, "test_model": TEST}.items():
        (package / f"{name}.py").write_text(text)
    (tmp_path / "project_too.py").write_text(MODEL)
    is_installed = entry_points(group="pytest11", name="anyshape")
    plugin = ["-p", "anyshape" if is_installed else "anyshape._pytest"]
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)

    def run(*options):
        monkeypatch.setenv("IS_ON", str(bool(options)))
        command = [sys.executable, "-m", "pytest", *plugin, *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def test_only_a_run_with_the_option_is_checked(run_pytest):
    """Neither kind of run may pick up the other's bytecode."""
    for options in ([], ["--anyshape-packages=project"], []):
        done = run_pytest(*options)
        assert "7 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("names", "words"),
    [("project,projcet", "`projcet`, which cannot be found"), ("numpy", "imported too early")],
)
def test_a_package_that_would_go_unchecked_is_an_error(run_pytest, names, words):
    done = run_pytest("--anyshape-packages", names)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and words in done.stderr

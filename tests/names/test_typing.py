"""What runs on a `NamedArray` also passes a type checker."""

import subprocess
import sys
from pathlib import Path

import anyshape
import pytest
import typed_lines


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

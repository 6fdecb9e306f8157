"""`python -m anyshape verify`."""

import os
import subprocess
import sys
from pathlib import Path

import anyshape
import pytest

HEADER = "import numpy as np\nfrom anyshape import Float, checked\n"
RIGHT = """
def plain(x): ...
def right(x: Float[np.ndarray, "n m"]) -> Float[np.ndarray, "n"]:
    return x.sum(axis=1)
class Model:
    @checked
    def method(self, x: Float[np.ndarray, "n m"]) -> Float[np.ndarray, "m n"]:
        return x.T
    @staticmethod
    def static(x: Float[np.ndarray, "n"]): ...
"""
FILES = {
    "package/__init__.py": "from .right import right",
    "package/right.py": HEADER + RIGHT,
    "package/wrong.py": HEADER + "from .right import plain\n" + RIGHT.replace("axis=1", "axis=0"),
    "unsure.py": HEADER + 'def unsure(x: Float[np.ndarray, "n"]):\n    return x.tolist()',
    "malformed.py": HEADER + "def f(x: 'Float[np.ndarray, \"n, m\"]'): ...",
    "bare.py": "def plain(x): ...",
}


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (
            "package.right -v",
            0,
            "assuming every size is at least 1\n3 proved, 0 failed, 0 undecided",
        ),
        ("package", 1, "5 proved, 1 failed"),
        ("package/wrong.py", 1, "failed: right fails for n=2, m=3"),
        ("unsure", 1, "undecided: unsure cannot be verified because `ndarray.tolist`"),
        ("unsure.py package.right --allow-undecided", 0, "3 proved, 0 failed, 1 undecided"),
        ("malformed", 1, "not commas"),
        ("bare", 2, "bare has no function with an array's annotation"),
        ("absent", 2, "absent cannot be imported"),
    ],
)
def test_the_exit_status_and_the_report(tmp_path, arguments, status, words):
    (tmp_path / "package").mkdir()
    for name, source in FILES.items():
        (tmp_path / name).write_text(source)
    done = subprocess.run(
        [sys.executable, "-m", "anyshape", "verify", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(anyshape.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert words in done.stdout + done.stderr
    assert done.returncode == status

"""Adding `@jit` changes no answer. `run.py` runs each case with and without it, in a fork."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.skipif(not hasattr(os, "fork"), reason="each case runs in a fork")
@pytest.mark.parametrize("topic", sorted(path.stem for path in HERE.glob("cases/*.py")))
def test_cases_agree_and_compile(topic):
    # Half of the cases about effects have a part that must stay Python.
    check = "mostly_planned" if topic == "effects" else "mostly_compiled"
    options = ["--jit", "anyshape:jit", "--compiled-check", f"casekit:{check}"]
    run = subprocess.run(
        [sys.executable, HERE / "run.py", *options, "-k", f"{topic}."],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert " 0 skipped" in run.stdout
    assert re.findall(r"^uncompiled (\S+)", run.stdout, re.MULTILINE) == []

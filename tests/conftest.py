import os
import subprocess
import sys
import textwrap

import anyshape
import pytest


@pytest.fixture
def run_python(tmp_path):
    """Runs source text as a script in a new process, which must succeed."""

    def run(source, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        command, env = [sys.executable, script], os.environ | environment
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def set_threads():
    """`set_num_threads`, whose effect ends with the test."""
    before = anyshape.get_num_threads()
    yield anyshape.set_num_threads
    anyshape.set_num_threads(before)


@pytest.fixture(params=anyshape._core.simd_levels())
def simd_level(request):
    anyshape._core.use_simd_level(request.param)
    yield
    anyshape._core.use_simd_level(None)

"""Runs the code of one project in a process of its own."""

import contextlib
import importlib
import os
import pickle
import signal
import tempfile
from pathlib import Path

SHARED = ["scipy.stats", "scipy.signal", "scipy.ndimage", "pandas", "sklearn.datasets"]


def import_shared():
    """Imports what many projects use before the forks, so that each case need not."""
    for name in SHARED:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(name)


def in_own_process(work, limit):
    """Calls `work` in a fork, in an empty directory because some projects write logs."""
    with tempfile.TemporaryDirectory() as directory:
        answer = Path(directory) / "outcome.pickle"
        if (child := os.fork()) == 0:
            try:
                os.chdir(directory)
                signal.alarm(limit)
                answer.write_bytes(pickle.dumps(work()))
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if answer.exists():
            return pickle.loads(answer.read_bytes())
    is_late = status == -signal.SIGALRM
    raise ChildProcessError(f"ran over {limit} s" if is_late else f"died with status {status}")

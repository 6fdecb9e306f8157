"""Checks many more random programs with loops and branches than the tests have time for.

Each runs as plain Python, rolled, unrolled and in the runtime's own loop. Each seed is one program
in each mode. Without `--mode`, even seeds have only what should run as regions, and odd ones have
everything. A program that fails is shrunk and printed.
"""

import sys
from pathlib import Path

from check_effects import main

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "jit"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "loops"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "native"))

from loop_checks import check, count_calls
from loop_programs import generate

if __name__ == "__main__":
    sys.exit(main(__doc__, generate, check, count_calls))

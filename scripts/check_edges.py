"""Checks many more random loops on scalars at the edges of dtypes than the tests have time for.

Each runs as plain Python, as native code and in the runtime's own loop. Each seed is one program
in each mode. Without `--mode`, even seeds have long loops of independent turns, and odd ones have
short loops that carry a variable. A program that fails is shrunk and printed.
"""

import gc
import sys
from pathlib import Path

from check_effects import main

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "native"))

from edge_checks import check, count_calls
from edge_programs import MODES, generate

if __name__ == "__main__":
    # The collector would otherwise take a fifth of the time.
    gc.set_threshold(50_000)
    sys.exit(main(__doc__, generate, check, count_calls, MODES))

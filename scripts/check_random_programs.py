"""Checks many more random programs against NumPy than the tests have time for.

Each seed is one program, so a failure can be run again alone: `--first SEED --count 1`.
"""

import argparse
import random
import sys
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "jit"))

from random_checks import check
from random_programs import Program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    programs = calls = failures = 0
    while programs < options.count and time.monotonic() < deadline:
        seed = options.first + programs
        programs += 1
        try:
            calls += check(seed)
        except Exception:
            failures += 1
            source = Program(random.Random(seed)).source
            print(f"seed {seed}\n{source}{traceback.format_exc(-2)}", flush=True)
    print(f"{programs} programs, {calls} compiled calls, {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())

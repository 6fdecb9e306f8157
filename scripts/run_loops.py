"""Runs a slice of the random loops, and the programs of the benchmark, for Valgrind to watch.

Valgrind has no floating-point flags, so no warning can be compared, and this checks no answers.
"""

import sys
from pathlib import Path

import anyshape

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "effects"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "jit"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "loops"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "native"))

import edge_checks
import edge_programs
import effect_programs
import loop_checks
import loop_programs
import loop_workloads

SLICES = [
    (edge_programs.generate, edge_programs.MODES, edge_checks.check, 200),
    (loop_programs.generate, effect_programs.MODES, loop_checks.check, 16),
]

if __name__ == "__main__":
    for generate, modes, check, count in SLICES:
        for seed in range(count):
            check(generate(seed, modes[seed % 2]), anyshape.jit)
    for program in loop_workloads.PROGRAMS:
        anyshape.jit(program.function, strict=True)(*program.arguments(program.sizes[1]))

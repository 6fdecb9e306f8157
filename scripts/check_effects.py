"""Checks many more random programs with effects against plain Python than the tests have time for.

Each seed is one program in each mode. Without `--mode`, even seeds have only what should compile
whole, and odd ones have everything. A program that fails is shrunk and printed.
"""

import argparse
import collections
import functools
import sys
import time
from pathlib import Path

import anyshape

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "effects"))

from effect_checks import check, shrunk
from effect_programs import MODES, generate

COUNTS = {"whole": "compiled_calls", "split": "split_calls", "eager": "eager_calls"}


def parse_options(description, modes):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--programs", type=int, default=50_000)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="check and explain this one program")
    parser.add_argument("--mode", choices=modes)
    parser.add_argument("--strict", action="store_true", help="fail what does not compile whole")
    parser.add_argument("--failures", type=int, default=10, help="stop after this many")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    return parser.parse_args()


def count_calls(function):
    return {label: getattr(function.stats(), field) for label, field in COUNTS.items()}


def main(
    description=__doc__, generate=generate, check=check, count_calls=count_calls, modes=MODES
) -> int:
    options = parse_options(description, modes)
    jit = functools.partial(anyshape.jit, strict=options.strict)
    seeds = range(options.start, options.start + options.programs)
    calls = collections.defaultdict(collections.Counter)
    start, programs, failures = time.monotonic(), 0, 0
    for seed in seeds if options.seed is None else [options.seed]:
        mode = options.mode or modes[0 if options.strict else seed % 2]
        program = generate(seed, mode)
        try:
            fault, function = check(program, jit)
        except BaseException as error:
            error.add_note(f"--seed {seed} --mode {mode}")
            raise
        programs += 1
        calls[mode].update(count_calls(function))
        if options.seed is not None:
            print(f"{program}\n\n{function.explain()}\n")
        if fault:
            failures += 1
            small = shrunk(program, jit, check)
            print(f"--seed {seed} --mode {mode}, shrunk:\n{small}\n", flush=True)
            print(f"{check(small, jit).fault or fault}\n", flush=True)
        if failures >= options.failures or time.monotonic() - start > options.seconds:
            break
    rate = programs / (time.monotonic() - start)
    print(f"{programs} programs, {rate:.0f} a second, {failures} failures")
    for mode, counts in calls.items():
        shares = (f"{count / max(counts.total(), 1):.1%} {name}" for name, count in counts.items())
        print(f"mode {mode}: {counts.total()} calls, {', '.join(shares)}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())

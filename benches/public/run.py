"""Checks and times hot functions of public NumPy projects under `jit`, unedited.

FOLDER holds a directory for each project, named as in projects.py. Those that are absent are
skipped. The projects need SciPy, pandas, scikit-learn, PyYAML and attrs between them.

Each function is checked against plain NumPy from the same seeds: results, its object, its
arguments, its module's arrays, random streams and output. Integers must be equal. Floats may be
off by 1e-9 of the largest value in their array, or by 1e-4 of it in float32.

Speed-ups are over plain NumPy, once warm and over a whole run from a new `jit`, with tracing
counted. The figure for a function is the first, or the second (*) where sizes change from call to
call. Improve anyshape on the `work` half only, so that `held_out` tells how it does on new code.
"""

import argparse
import contextlib
import logging
import os
import statistics
import sys
import traceback
import warnings
from functools import partial
from pathlib import Path

import anyshape
from cases import HALVES, all_cases
from measure import Outcome, measure
from processes import import_shared, in_own_process
from projects import PROJECTS, make_importable


def in_child(case, options):
    """The outcome, or the name of a module that the project needs and that is absent."""
    make_importable(options.folder, case.project)
    warnings.simplefilter("ignore")
    # pyswarms turns on the root logger, which would then print our notes on each trace.
    logging.getLogger("anyshape").setLevel(logging.WARNING)
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            return measure(case, anyshape.jit, timed=not options.check_only)
    except ModuleNotFoundError as error:
        return error.name
    except Exception:
        return Outcome(wrong=traceback.format_exc(-3))


def outcome_of(case, options):
    try:
        return in_own_process(partial(in_child, case, options), options.limit)
    except ChildProcessError as error:
        return Outcome(wrong=str(error))


def figure(case, outcome):
    return outcome.whole_run if case.varying else outcome.warm


def row(case, half, outcome):
    text = f"  {case.attribute:38}{half:10}{outcome.plans:6}"
    if outcome.seconds is not None:
        text += f"{outcome.seconds * 1e6:11,.1f}{outcome.warm:8.2f}{outcome.whole_run:10.2f}"
        text += "*" * case.varying
    return text.rstrip() + (f"  WRONG: {outcome.wrong}" if outcome.wrong else "")


def summary(label, results):
    wrong = sum(outcome.wrong is not None for _, outcome in results)
    planned = sum(outcome.plans != "no" for _, outcome in results)
    text = f"{label:9}{len(results):3} functions, {wrong} wrong, "
    text += f"{planned} use plans ({planned / len(results):.0%})"
    if figures := {case.name: figure(case, outcome) for case, outcome in results if outcome.warm}:
        worst = min(figures, key=figures.get)
        text += f", geometric mean {statistics.geometric_mean(figures.values()):.2f}"
        text += f", worst {figures[worst]:.2f} ({worst})"
    return text


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="FOLDER", type=lambda text: Path(text).resolve())
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("-k", metavar="WORD", default="", help="only `project:function` with this")
    parser.add_argument("--explain", action="store_true", help="print each `explain()`")
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument("--limit", type=int, default=60, help="the seconds that a case may take")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    import_shared()

    timings = "" if options.check_only else f"{'NumPy, µs':>11}{'warm':>8}{'whole run':>10}"
    print(f"{'':40}{'half':10}{'plans':6}{timings}")
    results, skipped, last = {half: [] for half in HALVES}, {}, None
    for case, half in all_cases():
        if options.half not in (None, half) or options.k.lower() not in case.name.lower():
            continue
        if not (options.folder / case.project).is_dir():
            skipped[case.project] = "is not in the folder"
            continue
        outcome = outcome_of(case, options)
        if isinstance(outcome, str):
            skipped[case.project] = f"needs the module {outcome}"
            continue
        if case.project != last:
            last, project = case.project, PROJECTS[case.project]
            print(f"{project.owner}/{case.project} at {project.commit}")
        print(row(case, half, outcome), flush=True)
        if options.explain:
            print(f"\n{case.program.__doc__}\n{outcome.explanation}\n", flush=True)
        results[half].append((case, outcome))

    print()
    for name, reason in skipped.items():
        print(f"skipped: {PROJECTS[name].owner}/{name} {reason}")
    everything = [result for half in HALVES for result in results[half]]
    for label, chosen in (results | {"all": everything}).items():
        if chosen:
            print(summary(label, chosen))
    return int(not everything or any(outcome.wrong for _, outcome in everything))


if __name__ == "__main__":
    sys.exit(main())

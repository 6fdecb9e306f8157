"""Runs a program as plain Python, as native code and interpreted, and compares the three."""

import functools
import traceback
import warnings
from typing import NamedTuple

import numpy as np
from edge_programs import compiled, defined
from edge_values import Window
from effect_checks import Verdict
from engines import copy_plans, interpreting, steps

ULPS = 4
"""Ours are within 2 ULP of the true value, and so are NumPy's."""
NEEDLESS = {f"underflow encountered in {x}" for x in ("floor_divide", "scalar floor_divide")}
ERROR_STATES = {"ignore": {"all": "ignore"}, "underflow": {"under": "warn"}}


class Outcome(NamedTuple):
    ending: str
    """What was returned or raised. The text of a number has its type and all of its bits."""
    warnings: list
    blocks: dict


def outcomes(function, calls, filename):
    found = []
    with warnings.catch_warnings(record=True) as caught:
        for call in calls:
            warnings.simplefilter("error" if call.setting == "error" else "always")
            arguments, blocks = call.made()
            try:
                with np.errstate(**ERROR_STATES.get(call.setting, {})):
                    ending = f"returns {function(*arguments)!r}"
            except Warning as error:
                ending = f"raises {error!r}"
            except Exception as error:
                frames = traceback.walk_tb(error.__traceback__)
                lines = [line for frame, line in frames if frame.f_code.co_filename == filename]
                ending = f"raises {error!r} at line {lines[-1:]}"
            found.append(Outcome(ending, [(str(x.message), x.lineno) for x in caught], blocks))
            caught.clear()
    return found


def are_alike(want, got, ulps):
    """For each element. The sign and the payload of a NaN are the processor's choice."""
    if want.dtype.kind not in "fc":
        return want == got
    alike = True
    with np.errstate(all="ignore"):
        size = np.fmax(abs(want.real), abs(want.imag))
        for x, y in (want.real, got.real), (want.imag, got.imag):
            is_same = (x == y) & (np.signbit(x) == np.signbit(y)) | np.isnan(x) & np.isnan(y)
            alike &= is_same | (x != y) & (
                abs(x - y) <= ulps * np.spacing(size / 2) * 2 * (ulps > 0)
            )
    return alike


def memory_difference(call, want, got, ulps):
    if all(want[name].tobytes() == got[name].tobytes() for name in want):
        return None
    mended = {name: block.copy() for name, block in got.items()}
    for name, window in call.arguments.items():
        if type(window) is Window:
            theirs, ours = window.on(want), window.on(got)
            if len(wrong := np.argwhere(~are_alike(theirs, ours, ulps))):
                at = tuple(wrong[0].tolist())
                return f"{name}{list(at)} is {ours[at]!r}, not {theirs[at]!r}"
            window.on(mended)[...] = theirs
    if any(want[name].tobytes() != mended[name].tobytes() for name in want):
        return "memory outside the arguments has changed"
    return None


def difference(call, want, got, ulps):
    if want.ending != got.ending:
        return f"it {got.ending}, but should be that it {want.ending}"
    if fault := memory_difference(call, want.blocks, got.blocks, ulps):
        return fault
    # A complex product may give this warning for each of its real products.
    has_complex = any(
        np.dtype(getattr(x, "dtype", type(x))).kind == "c" for x in call.arguments.values()
    )
    if has_complex and call.setting == "underflow":
        want, got = (x._replace(warnings=[*dict.fromkeys(x.warnings)]) for x in (want, got))
    # A kernel may leave out an underflow on the way to a result that is exact.
    want = want._replace(warnings=[x for x in want.warnings if x[0] not in NEEDLESS])
    got = got._replace(warnings=[x for x in got.warnings if x[0] not in NEEDLESS])
    if want.warnings != got.warnings:
        return f"it warns {got.warnings[:6]}, not {want.warnings[:6]}, of {len(want.warnings)}"
    return None


def runs(program, decorate):
    """The function and its outcomes, for plain Python and for each engine."""
    function = defined(compiled(program.source))
    native, interpreted = decorate(function), decorate(function)
    run = functools.partial(outcomes, calls=program.calls, filename=function.__code__.co_filename)
    found = {"Python": (function, run(function)), "native": (native, run(native))}
    with interpreting():
        copy_plans(native, interpreted)
        # With no plan there is no engine to compare.
        found["interpreted"] = (interpreted, run(interpreted)) if native._plans else found["native"]
    return found


def check(program, decorate):
    """The first fault, and the function that may have run as native code."""
    found, allowed = runs(program, decorate), 0 if program.is_exact else ULPS
    pairs = [("Python", "native", allowed), ("Python", "interpreted", allowed)]
    for expected, name, ulps in pairs + [("interpreted", "native", 0)] * (allowed > 0):
        each = zip(program.calls, found[expected][1], found[name][1], strict=True)
        for number, (call, want, got) in enumerate(each):
            if fault := difference(call, want, got, ulps):
                return Verdict(
                    f"{name} against {expected}, call {number}: {fault}", found["native"][0]
                )
    return Verdict(None, found["native"][0])


ENGINES = {
    "parallel": "parallel",
    "vectorised": "vectorised",
    "as vectors": "tried as vectors",
    "native code": "native",
}
"""The words of `explain()` for the ways in which a loop runs as machine code."""


def count_calls(function):
    """How many calls ran in each way. One that Python finished after a side exit counts as run."""
    stats, text = function.stats(), steps(function)
    engine = next((name for word, name in ENGINES.items() if word in text), "interpreted")
    exits = sum(plan.exits for plan in function._plans)
    return {
        engine: stats.compiled_calls,
        f"{engine} until a side exit": exits,
        "split": stats.split_calls - exits,
        "eager": stats.eager_calls,
    }

"""Runs a random program as plain Python, rolled, unrolled and interpreted, and compares them."""

import functools
import linecache
import re
from dataclasses import replace
from types import CodeType

import effect_checks
import numpy as np
from effect_checks import Verdict, compiled_with_source, first_difference
from engines import interpreting, steps
from round_trip import REGIONS, all_nodes


def identity(value):
    """A region passes an array as a window on memory, so two of the same window are one."""
    if type(value) is not np.ndarray:
        return id(value)
    strides = [stride for stride, size in zip(value.strides, value.shape, strict=True) if size > 1]
    return (value.ctypes.data, value.dtype, value.shape, *strides) if value.size else object()


run = functools.partial(effect_checks.run, identity=identity)


def unequal(code):
    """Code that does the same. Equal code would be given the source that has been found already."""
    constants = (unequal(each) if type(each) is CodeType else each for each in code.co_consts)
    return code.replace(co_consts=(*constants, "unused"))


def runs(program, decorate):
    """The worlds after each run, by name. With no source to outline, loops can only be unrolled.

    That takes a trace for each call, so that run stops halfway through the script. So does the one
    in the runtime's own loop, which is made only if the rolled run had native code.
    """
    half = replace(program, script=program.script[: (len(program.script) + 1) // 2])
    with compiled_with_source(program.source) as code:
        worlds = {"plain": run(program, code), "rolled": run(program, code, decorate)}
        rolled = worlds["rolled"].function
        if hasattr(rolled, "stats") and re.search("native code|vector", steps(rolled)):
            with interpreting():
                worlds["interpreted"] = run(half, code, decorate)
        del linecache.cache[code.co_filename]
        return worlds | {"unrolled": run(half, unequal(code), decorate)}


def check(program, decorate):
    """The first fault, and the function that was rolled."""
    worlds = runs(program, decorate)
    plain, function = worlds.pop("plain").events, worlds["rolled"].function
    for name, world in worlds.items():
        # A run ends with an event that names its last line, so it cannot match a part of a call.
        expected = plain if name == "rolled" else plain[: len(world.events)]
        if fault := first_difference(expected, world.events):
            return Verdict(f"{name}: {fault}", function)
    return Verdict(None, function)


def graphs(function):
    """The graph of each plan that `function` has, as it runs."""
    if not function.stats().compiled_calls:
        return []
    return [plan.graph for plan in function.state().execution_plans.values()]


def has_regions(function):
    return any(kind in REGIONS for graph in graphs(function) for kind, _ in all_nodes(graph._ir))


def count_calls(function):
    """How many calls ran in each way."""
    stats = function.stats()
    whole = "with regions" if has_regions(function) else "flat"
    return {whole: stats.compiled_calls, "split": stats.split_calls, "eager": stats.eager_calls}

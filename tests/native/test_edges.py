"""Random loops on scalars at the edges of dtypes do the same in both engines and in Python."""

import collections
import functools
import os
import re
import warnings

import numpy as np
import pytest
from anyshape import jit
from edge_checks import ENGINES, check, count_calls, runs
from edge_programs import MODES, generate
from effect_checks import shrunk
from engines import steps

PROGRAMS = int(os.environ.get("ANYSHAPE_TEST_PROGRAMS", "400"))


@pytest.mark.parametrize("mode", MODES)
def test_native_code_and_the_interpreter_agree_with_python(mode, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_NATIVE", "1")
    calls = collections.Counter()
    for seed in range(MODES.index(mode), PROGRAMS, 2):
        program = generate(seed, mode)
        fault, function = check(program, jit)
        if fault:
            small = shrunk(program, jit, check)
            pytest.fail(f"--seed {seed} --mode {mode}\n{small}\n{check(small, jit).fault}")
        calls.update(count_calls(function))
    assert sum(calls[engine] for engine in ENGINES.values()) > 0.7 * calls.total(), calls


def test_one_trace_serves_both_engines(monkeypatch):
    monkeypatch.setenv("ANYSHAPE_NATIVE", "1")
    found = runs(generate(0, "independent"), jit)
    (native, _), (interpreted, _) = found["native"], found["interpreted"]
    assert re.search("as native code|vectorised|as vectors", steps(native))
    assert "interpreted as ANYSHAPE_NATIVE=0 asks" in steps(interpreted)
    assert interpreted._plans[0].recording is native._plans[0].recording
    assert interpreted.stats() == native.stats()


def flips_a_bit(function, args):
    result = function(*args)
    for out in args:
        if isinstance(out, np.ndarray) and out.dtype == float:
            out[-1:] = np.nextafter(out[-1:], 0)
    return result


def writes_past_the_end(function, args):
    args[0].base[-1] = 1
    return function(*args)


def never_warns(function, args):
    with warnings.catch_warnings(action="ignore"):
        return function(*args)


def never_raises(function, args):
    try:
        return function(*args)
    except ArithmeticError:
        return None


def returns_pythons_numbers(function, args):
    result = function(*args)
    return result.item() if isinstance(result, np.generic) else result


def miscompiled(mistake, function):
    def wrong(*args):
        return mistake(function, args)

    wrong._plans = []
    return wrong


@pytest.mark.parametrize(
    "mistake",
    [flips_a_bit, writes_past_the_end, never_warns, never_raises, returns_pythons_numbers],
)
def test_a_mistake_is_caught_and_its_program_shrunk(mistake):
    wrong = functools.partial(miscompiled, mistake)
    programs = (generate(seed, "carried") for seed in range(1000))
    failing = next(program for program in programs if check(program, wrong).fault)
    small = shrunk(failing, wrong, check)
    assert check(small, wrong).fault
    assert len(small.calls) == 1


def test_no_mistake_is_not_caught():
    right = functools.partial(miscompiled, lambda function, args: function(*args))
    assert not any(check(generate(seed, "carried"), right).fault for seed in range(200))

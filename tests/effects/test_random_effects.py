"""Random programs with effects do under `jit` what they do without it."""

import functools
import inspect
import os
import warnings

import numpy as np
import pytest
from anyshape import jit
from effect_checks import check, shrunk
from effect_programs import MODES, Program, generate

PROGRAMS = int(os.environ.get("ANYSHAPE_TEST_PROGRAMS", "200"))


LEAST_SHARES = {"whole": (0.85, 0.85), "everything": (0.05, 0.9)}
"""Of the calls in each mode, how many must run as one plan, and how many must use some plan.

Most of the rest raise where the trace can see it, and so run as Python.
"""


@pytest.mark.parametrize("mode", MODES)
def test_jit_agrees_with_python(mode):
    whole = split = eager = 0
    for seed in range(MODES.index(mode), PROGRAMS, len(MODES)):
        program = generate(seed, mode)
        fault, function = check(program, jit)
        if fault:
            small = shrunk(program, jit)
            pytest.fail(f"--seed {seed} --mode {mode}\n{small}\n{check(small, jit).fault}")
        stats = function.stats()
        whole += stats.compiled_calls
        split += stats.split_calls
        eager += stats.eager_calls
    least_whole, least_planned = LEAST_SHARES[mode]
    assert whole / (whole + split + eager) >= least_whole
    assert (whole + split) / (whole + split + eager) >= least_planned


def runs_twice(f):
    def wrong(*arguments):
        f(*arguments)
        return f(*arguments)

    return wrong


def then(change):
    """A wrong decorator, which calls `change(self)` after each call."""

    def decorate(f):
        def wrong(self, *arguments):
            result = f(self, *arguments)
            change(self)
            return result

        return wrong

    return functools.wraps(change)(decorate)


@then
def copies_a_stored_array(self):
    self.h = self.h.copy()


@then
def sorts_a_dict(self):
    for key in sorted(self.memo, key=str, reverse=True):
        self.memo[key] = self.memo.pop(key)


@then
def makes_a_numpy_number_a_python_one(self):
    self.steps = np.asarray(self.steps).item()


def copies_a_returned_view(f):
    def wrong(*arguments):
        result = f(*arguments)
        return result if getattr(result, "base", None) is None else result.copy()

    return wrong


def undoes_its_draws(f):
    def wrong(*arguments):
        state = np.random.get_state()
        result = f(*arguments)
        np.random.set_state(state)
        return result

    return wrong


def warns_late(f):
    def wrong(*arguments):
        try:
            with warnings.catch_warnings(record=True) as caught:
                return f(*arguments)
        finally:
            for warning in caught:
                warnings.showwarning(
                    warning.message, warning.category, warning.filename, warning.lineno
                )

    return wrong


def rewords_an_error(f):
    def wrong(*arguments):
        try:
            return f(*arguments)
        except IndexError as error:
            error.args = ("bad index",)
            raise

    return wrong


@pytest.mark.parametrize(
    "decorate",
    [
        runs_twice,
        copies_a_stored_array,
        copies_a_returned_view,
        sorts_a_dict,
        makes_a_numpy_number_a_python_one,
        undoes_its_draws,
        warns_late,
        rewords_an_error,
    ],
)
def test_a_wrong_decorator_is_caught_and_its_program_shrunk(decorate):
    programs = (generate(seed, "whole") for seed in range(400))
    failing = next((program for program in programs if check(program, decorate).fault), None)
    assert failing is not None
    small = shrunk(failing, decorate)
    assert check(small, decorate).fault
    assert len(small.f + small.method + small.helper) <= 3


def test_the_source_of_a_program_can_be_read():
    sources = []

    def read(f):
        sources.append(inspect.getsource(f).split())
        return f

    assert check(Program(("return x",), (), (), (), is_method=True), read).fault is None
    assert sources == [["def", "f(self,", "other,", "x,", "y,", "k):", "return", "x"]]

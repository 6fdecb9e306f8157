"""Checks and times one case, in a process that has its project on the path."""

import contextlib
import functools
import importlib
import io
import random
import time
import warnings
from dataclasses import dataclass

import numpy as np
from state import copied, difference, world

FEWEST_ROUNDS, MOST_ROUNDS = 3, 9
SECONDS = 1.0
"""Once it has had the fewest rounds, a case begins no more after this long."""
# A run is timed in stretches, and each stretch counts at its best over the rounds. On a busy
# machine a stretch is far more likely than a whole run to go undisturbed.
STRETCHES = 50


@dataclass
class Outcome:
    wrong: str | None = None
    """How the case differed from plain NumPy, or failed to finish."""
    plans: str = "no"
    """Whether most calls used plans: "whole", "split" or "no"."""
    seconds: float | None = None
    """The time of a call in plain NumPy."""
    warm: float | None = None
    whole_run: float | None = None
    explanation: str = ""


class Subject:
    """A case's module, in which the function can be swapped for a compiled one."""

    def __init__(self, case):
        self.case = case
        self.module = importlib.import_module(case.module)
        *classes, self.name = case.attribute.split(".")
        self.owner = functools.reduce(getattr, classes, self.module)
        self.plain = getattr(self.owner, self.name)

    def run(self, function, calls):
        """Runs the program from its seeds. Yields each call with its result and its time."""
        setattr(self.owner, self.name, function)
        np.random.seed(0)
        random.seed(0)
        program, result = self.case.program(self.module), None
        for _ in range(calls):
            call = program.send(result)
            start = time.perf_counter()
            result = call()
            yield call, result, time.perf_counter() - start

    def worlds(self, function):
        """Yields the state after each of the calls that are checked."""
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            warnings.catch_warnings(record=True, action="always") as warned,
        ):
            for call, result, _ in self.run(function, self.case.checked):
                output = [printed.getvalue(), *(str(warning.message) for warning in warned)]
                yield world(call, result, self.module, output)

    def fault(self, function, expected):
        with contextlib.closing(self.worlds(function)) as worlds:
            for number, (wanted, found) in enumerate(zip(expected, worlds, strict=True), 1):
                if fault := difference(wanted, found, self.case.single):
                    return f"after call {number}, {fault}"
        return None

    def stretches(self, function):
        times = [seconds for *_, seconds in self.run(function, self.case.calls)]
        return [stretch.sum() for stretch in np.array_split(times, STRETCHES)]


def counts(function):
    stats = function.stats()
    return np.array([stats.compiled_calls, getattr(stats, "split_calls", 0), stats.eager_calls])


def plans_in(whole, split, eager):
    return "no" if whole + split <= eager else "whole" if whole > split else "split"


def measure(case, jit, timed):
    subject, expected = Subject(case), []
    for found in subject.worlds(subject.plain):
        expected.append(copied(found, expected[-1] if expected else []))

    # The first calls trace, or wait until a trace is affordable, so the check is made again once
    # a whole run has gone by.
    compiled = jit(subject.plain)
    wrong = subject.fault(compiled, expected)
    subject.stretches(compiled)
    from_cold = counts(compiled)
    wrong = wrong or subject.fault(compiled, expected)
    plans = plans_in(*(from_cold if case.varying else counts(compiled) - from_cold))
    outcome = Outcome(wrong, plans, explanation=compiled.explain())
    del expected

    if timed:
        rounds, deadline = [], time.monotonic() + SECONDS
        while len(rounds) < (MOST_ROUNDS if time.monotonic() < deadline else FEWEST_ROUNDS):
            contenders = subject.plain, compiled, jit(subject.plain)
            rounds.append([subject.stretches(function) for function in contenders])
        plain, warm, cold = np.min(rounds, axis=0).sum(axis=1).tolist()
        outcome.seconds = plain / case.calls
        outcome.warm, outcome.whole_run = plain / warm, plain / cold
    return outcome

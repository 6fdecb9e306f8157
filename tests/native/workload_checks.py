"""Whole programs with loops: how they are listed, and how their answers are compared."""

import copy
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Program(NamedTuple):
    function: Callable
    kind: str
    """`scalar` loops over elements, `steps` over small arrays, and `arrays` over large ones."""
    sizes: tuple[int, int, int]
    """Two at which plain Python takes moments, and one at which compilers are timed."""
    make: Callable
    """Gives the arguments, as `make(rng, size)`."""
    independent: str | None
    """The index of the outer loop, if its turns could run in any order."""

    @property
    def name(self):
        return self.function.__name__

    def arguments(self, size):
        return self.make(np.random.default_rng(0), size)


class Programs(list):
    def add(self, kind, sizes, make, independent=None):
        def register(function):
            self.append(Program(function, kind, sizes, make, independent))
            return function

        return register


def run(function, arguments):
    """One call on copies: its results followed by its arguments, and the seconds that it took."""
    arguments = copy.deepcopy(arguments)
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    return [*(result if isinstance(result, tuple) else [result]), *arguments], seconds


def assert_close(got, want):
    """The values agree, as far as sums that are taken in another order can."""
    for ours, theirs in zip(got, want, strict=True):
        if isinstance(theirs, np.random.Generator):
            assert ours.bit_generator.state == theirs.bit_generator.state
        elif (dtype := np.asarray(theirs).dtype).kind in "fc":
            assert np.shape(ours) == np.shape(theirs)
            tolerance = 1e-4 if dtype == np.float32 else 1e-7
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_as_python(compiled, program):
    """At both small sizes, the values, types and writes are those of the undecorated function."""
    for arguments in map(program.arguments, program.sizes[:2]):
        (got, _), (want, _) = run(compiled, arguments), run(program.function, arguments)
        assert_close(got, want)
        for ours, theirs in zip(got, want, strict=True):
            assert type(ours) is type(theirs)
            assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None)

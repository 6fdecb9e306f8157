"""The programs that must survive a file, each with arguments at two sizes."""

from typing import NamedTuple

import loop_workloads
import numpy as np
import workloads
from anyshape import value_and_grad


class Case(NamedTuple):
    name: str
    function: object
    make: object
    """Gives the arguments to trace on, as `make(0)`, and others of other sizes, as `make(1)`."""


def _of_workload(workload, function):
    def make(which):
        return workload.make_inputs(("small", "medium")[which], np.random.default_rng(which))

    return Case(workload.name, function, make)


def _of_program(program):
    return Case(program.name, program.function, lambda k: program.arguments(program.sizes[k]))


CASES = [
    *(_of_workload(each, each.fn) for each in workloads.WORKLOADS),
    *(_of_workload(each, value_and_grad(each.fn)) for each in workloads.LOSSES),
    *map(_of_program, loop_workloads.PROGRAMS),
]


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]

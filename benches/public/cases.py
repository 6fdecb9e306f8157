"""What a case is, and the rule that divides the cases into halves."""

import importlib
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

HALVES = ("work", "held_out")


@dataclass(frozen=True)
class Case:
    project: str
    module: str
    attribute: str
    """The function, or `Class.method`, that goes under `jit`."""
    program: Callable[[ModuleType], Generator[partial, object, None]]
    """Uses the module as its user would. It yields each call to measure, and is sent the result.

    Its docstring says where the sizes come from. It draws its data from `np.random`, which is
    seeded before each run.
    """
    calls: int
    """How many calls make a whole run."""
    varying: bool = False
    """Whether sizes change from call to call, so that the figure has tracing counted."""
    checked: int = 8
    """How many calls are compared. They are few, as an iteration may amplify rounding."""
    single: bool = False
    """Whether float32 work feeds float64 results, which then get the tolerance of float32."""

    @property
    def name(self):
        return f"{self.project}:{self.attribute}"


_CASES = []


def cases_of(project):
    """The decorator that adds a program as a case: `@case("module:Class.method", calls=100)`."""

    def case(target, **options):
        def add(program):
            _CASES.append(Case(project, *target.split(":"), program, **options))
            return program

        return add

    return case


def all_cases():
    """Each case with its half. In alphabetical order of their names, the halves alternate."""
    for path in sorted(Path(__file__).parent.glob("fields/*.py")):
        importlib.import_module(f"fields.{path.stem}")
    ordered = sorted(_CASES, key=lambda case: case.name.lower())
    return [(case, HALVES[position % 2]) for position, case in enumerate(ordered)]

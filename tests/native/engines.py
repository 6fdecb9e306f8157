"""Runs what a compiled function has traced in the runtime's own loop, with no second trace."""

import contextlib
import os


@contextlib.contextmanager
def interpreting():
    """Plans that are made meanwhile never make machine code."""
    before = os.environ.get("ANYSHAPE_NATIVE")
    os.environ["ANYSHAPE_NATIVE"] = "0"
    try:
        yield
    finally:
        del os.environ["ANYSHAPE_NATIVE"]
        if before is not None:
            os.environ["ANYSHAPE_NATIVE"] = before


def copy_plans(source, target):
    """Gives `target` new plans from the recordings of `source`, which wraps the same function."""
    for position, plan in enumerate(source._plans):
        target._add_specialization(plan.of(plan.recording), position)


def steps(function):
    """The steps of all plans, as `explain()` gives them."""
    return "\n".join(text for plan in function._plans for text in plan.programs())

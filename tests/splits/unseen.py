"""What the tests of splits share."""

import copy

from agreement import assert_same
from anyshape import jit


def opaque(function):
    """`function`, behind a wrapper written in C, into which no trace or split can see."""
    return function.__call__


unknown = opaque(lambda value=None: value)


def assert_splits(function, *args, calls=3, **kwargs):
    """Each call gives Python's answer, leaves the same arguments, and runs a plan."""
    compiled = jit(function)
    for _ in range(calls):
        ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
        assert_same(compiled(*ours[0], **ours[1]), function(*theirs[0], **theirs[1]))
        for mine, wanted in zip(ours[0], theirs[0], strict=True):
            if hasattr(wanted, "dtype"):
                assert_same(mine, wanted)
    stats = compiled.stats()
    assert (stats.compiled_calls, stats.split_calls, stats.eager_calls) == (0, calls, 0)
    return compiled


def fused(compiled):
    """The operations of each fused step that `explain()` shows."""
    lines = (line for line in compiled.explain().splitlines() if "fused over" in line)
    return [line.partition("]: ")[2].partition(" ->")[0] for line in lines]

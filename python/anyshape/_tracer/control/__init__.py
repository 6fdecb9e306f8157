"""Tracing loops and branches as regions, so that one plan serves every trip count and outcome.

A proxy sees values, but no `for` or `if`. So where those matter, the tracer walks the function's
statements itself (`interpreter`), and has Python run only the steps between them (`program`).

    flow        one trace's stack of frames and bodies, and its side exits
    state       all that a body could change, to compare with or to go back to
    regions     tracing the arms of a branch, or a loop's body until its types settle
    forms       the types of variables, and how values pass through a region
    containers  keeping the identity of lists and dicts across regions
    iteration   what a `for` runs over
    subscripts  items of lists and tuples, at an index that only a run can tell
    resuming    the Python that finishes a call after a side exit
"""

"""The side exit of a transform that cannot start over."""

from __future__ import annotations

from functools import partial
from typing import NoReturn

from anyshape._base.errors import TraceError
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current


def _give_up(why: str) -> NoReturn:
    raise TraceError(
        "a derivative or a `vmap` has come to something that only Python can do, such as an error "
        f"or an int past 64 bits, and {why}"
        "\nhelp: call the plain function on the same arguments to see any error"
    )


def dead_end(why: str = "cannot start over from there") -> Node:
    """A snapshot that raises."""
    return current().journal.snapshot(lambda _: partial(_give_up, why), None)

"""Loading the tracer, which `import anyshape` leaves out so as to be quick.

It is loaded when a function is first decorated, and not when it is first called. A call may come
during shutdown, when nothing can be imported, or on a thread that a fork is about to lose.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import anyshape._base.originals  # noqa: F401

if TYPE_CHECKING:
    from anyshape._tracer.recording import Recording
    from anyshape._tracer.trace import Failure
    from anyshape._transforms.specialization import Specialization
    from anyshape._transforms.splitting.shipping import Excerpts
    from anyshape._transforms.splitting.splitter import Splitter


class Tracer(NamedTuple):
    """What a compiled function needs of the tracer."""

    record: Callable[..., Recording]
    Specialization: type[Specialization]
    new_splitter: type[Splitter]
    pack_sources: Callable[[object, Splitter | None], Excerpts]
    unpack_sources: Callable[[Excerpts], None]
    failure_text: Callable[[Failure], str]
    speculating: ModuleType


@functools.cache
def load_tracer() -> Tracer:
    from anyshape._transforms.derivatives import speculating
    from anyshape._transforms.specialization import Specialization, failure_text
    from anyshape._transforms.splitting.shipping import pack_sources, unpack_sources
    from anyshape._transforms.splitting.splitter import Splitter
    from anyshape._transforms.vocabulary import record

    return Tracer(
        record, Specialization, Splitter, pack_sources, unpack_sources, failure_text, speculating
    )


def _finish_loading() -> None:
    """Waits for a thread that is loading the tracer. A forked child would hang on its locks."""
    if "anyshape._transforms.specialization" in sys.modules:
        load_tracer()
    elif "anyshape._ops" in sys.modules:
        # A `NamedArray` loads the records by themselves.
        import anyshape._ops  # noqa: F401


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_loading)

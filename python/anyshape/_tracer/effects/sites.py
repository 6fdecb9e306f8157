"""Call sites: frames that stand for the user's when a plan calls Python.

A warning, a log record and a traceback all say where they come from by looking up the stack. So a
plan calls through `lambda function, arguments: function(*arguments)`, moved to the user's line.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any, TypeAlias, cast

from anyshape._base.originals import np
from anyshape._tracer.trace import SandboxGlobals, abandon, current, location_of, user_frame

Site: TypeAlias = Callable[[Callable[..., object], tuple[object, ...]], object]

FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}
"""The floating-point flags, by their names in `np.errstate`."""


def error_modes(ignore: int, warn: int) -> dict[str, Any]:
    """The arguments of `np.errstate` that set these flags."""
    return {
        name: "warn" if warn & bit else "ignore"
        for name, bit in FLAGS.items()
        if (ignore | warn) & bit
    }


# On one line, so that moving its first line moves the call.
_CALL = (lambda function, arguments: function(*arguments)).__code__


def call_site(
    location: tuple[str, int, str], error_state: tuple[int, int], namespace: dict[str, object]
) -> Site:
    """`namespace` names the module for warning filters, and remembers the warnings shown."""
    file, line, name = location
    code = _CALL.replace(co_filename=file, co_firstlineno=line, co_name=name)
    # An import from C looks for these in the globals of the calling frame.
    namespace.setdefault("__builtins__", builtins)
    site: Site = FunctionType(code, namespace)
    return np.errstate(**modes)(site) if (modes := error_modes(*error_state)) else site


def _site_of(frame: FrameType | None, error_state: tuple[int, int]) -> Site:
    if frame is None:
        return call_site(("<string>", 1, "<lambda>"), error_state, {"__name__": "<string>"})
    return call_site(location_of(frame), error_state, cast(SandboxGlobals, frame.f_globals).real)


def current_site() -> Site:
    """The site of the line that is being traced, under its `np.errstate`."""
    return _site_of(user_frame(), current().error_state)


def sites_of_stack(depth: int) -> list[Site]:
    """The sites of at most so many of the user's frames, from the innermost out."""
    frames = [user_frame()]
    while len(frames) < depth and frames[-1] and (outer := user_frame(frames[-1].f_back)):
        frames.append(outer)
    if len(frames) < depth and current().is_segment:
        abandon("its `stacklevel` points at the caller of a function that is split")
    return [_site_of(frame, (0, 0)) for frame in frames]

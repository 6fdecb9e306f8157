"""Views that the graph cannot express, such as `z.real` and `a[i]` for an `i` read from an array.

A mirror is a copy that is kept in step with its source: it is fetched again when it is read after
the source has changed, and it is written back when it changes itself. Only the caller could tell
the difference, so the trace is abandoned if the caller would hold both.
"""

from __future__ import annotations

from collections.abc import Callable

from anyshape._trace.array import Storage, TracedArray
from anyshape._trace.context import abandon, current

_DISJOINT = {"real": {"imag"}, "imag": {"real"}}


class _Mirror(Storage):
    def __init__(
        self,
        source: TracedArray,
        fetch: Callable[[], TracedArray],
        write_back: Callable[[TracedArray], None],
    ) -> None:
        self.argument, self.is_returned = None, False
        self._source, self._fetch, self._write_back = source.storage, fetch, write_back
        self.contents, self._seen = fetch(), source.storage.version

    @property
    def version(self) -> int:
        if self._seen != self._source.version:
            self.contents, self._seen = self._fetch(), self._source.version
        return self.contents.node

    @version.setter
    def version(self, version: int) -> None:
        self.contents = TracedArray(version, self.contents.dtype)
        self._write_back(self.contents)
        self._seen = self._source.version


def mirror(
    source: TracedArray,
    part: str,
    fetch: Callable[[], TracedArray],
    write_back: Callable[[TracedArray], None],
) -> TracedArray:
    """The view of `source` whose contents `fetch` copies out and `write_back` copies in.

    `fetch` must be a host call. The strides of its result are unknown while tracing, so nothing
    can come to depend on their being the real view's.
    """
    storage, trace = _Mirror(source, fetch, write_back), current()

    def check() -> None:
        if not storage.is_returned:
            return
        owner = source.storage
        is_held = owner.is_returned or owner.argument is not None
        held = trace.memo.setdefault(("held parts", owner), {"whole"} if is_held else set())
        if held - _DISJOINT.get(part, set()):
            abandon("it returns a view that a plan cannot make", "return a `.copy()` of it")
        held.add(part)
        owner.is_returned = True

    # First, since the checks on the source ask whether it is returned.
    trace.checks_at_end.insert(0, check)
    return TracedArray(
        storage.version, storage.contents.dtype, storage=storage, is_writable=source.is_writable
    )

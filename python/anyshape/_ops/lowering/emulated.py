"""Views that the graph cannot express, such as `z.real` and a sliding window.

An emulated view is a copy that is kept in step with its source: it is fetched again when it is read
after the source has changed, and it is written back when it changes itself. Only the caller could
tell the difference, so one is never returned beside its source.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape._base.originals import math, np
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import Answer, Storage, TracedArray


class EmulatedView(Storage):
    """The view of `source` whose contents `fetch` copies out and `write_back` copies in."""

    def __init__(
        self,
        source: TracedArray,
        fetch: Callable[[], TracedArray],
        write_back: Callable[[TracedArray], None],
    ) -> None:
        self.argument, self.is_returned, self.aliases = None, False, frozenset()
        self.is_working_copy = False
        self.is_followed = source.storage.is_followed = True
        self.source, self._fetch, self._write_back = source, fetch, write_back
        self._contents, self._seen = fetch(), self._stamp()
        # First, since the checks on the source ask whether it is returned.
        current().checks_at_end.appendleft(self._check)

    def _stamp(self) -> tuple[int, int]:
        return self.source.storage.version, current().epoch

    def whole(self) -> TracedArray:
        dtype, is_writable = self._contents.dtype, self.source.is_writable
        return TracedArray(self.version, dtype, storage=self, is_writable=is_writable)

    @property
    def version(self) -> int:
        if self._seen != self._stamp():
            self._contents, self._seen = self._fetch(), self._stamp()
        return self._contents.node

    @version.setter
    def version(self, version: int) -> None:
        self._contents = TracedArray(version, self._contents.dtype)
        self._write_back(self._contents)
        self._seen = self._stamp()

    @property
    def is_held(self) -> bool:
        return self.is_returned or self.source.storage.is_held

    def _check(self) -> None:
        owner = self.source.storage
        if self.is_returned and owner.is_held:
            abandon("it returns a view that a plan cannot make", "return a `.copy()` of it")
        owner.is_returned |= self.is_returned


def memory_of(array: TracedArray) -> Storage:
    """The allocation in which the real `array` lies."""
    storage = array.storage
    return memory_of(storage.source) if isinstance(storage, EmulatedView) else storage


class ComplexPart(EmulatedView):
    """The real or the imaginary parts, whose views are the parts of the source's views.

    `set_part` sets them in a view of the source, so a write costs only what it touches.
    """

    def __init__(
        self,
        source: TracedArray,
        name: str,
        fetch: Callable[[], TracedArray],
        set_part: Callable[[TracedArray, TracedArray], None],
    ) -> None:
        super().__init__(source, fetch, partial(set_part, source))
        self.name, self._set_part = name, set_part

    def write(self, array: TracedArray, value: int) -> None:
        # `z.real += 1` ends by assigning the part to itself.
        if not build().is_same(value, array.node):
            # A copy, since a view would have the whole of its source computed for the host.
            contents = TracedArray(build().cast(value, array.dtype, "K"), array.dtype)
            self._set_part(self.same_view_of_source(array), contents)

    def same_view_of_source(self, array: TracedArray) -> TracedArray:
        return self.source.viewed(build().rebase(array.node, self.version, self.source.node))

    def ask(self, array: TracedArray, question: Any) -> Answer:
        if question not in ("C", "F"):
            return self.same_view_of_source(array).ask(question)

        def guard() -> bool:
            if math.prod(array.shape) < 2:
                abandon("a part of a single complex number is contiguous, as no other is")
            return False

        return Answer(False, guard)

    def derivation(self, array: TracedArray) -> tuple[TracedArray, Callable[[Any], Any]]:
        source = self.same_view_of_source(array)
        source.is_writable = array.is_writable
        return source, getattr(np, self.name)

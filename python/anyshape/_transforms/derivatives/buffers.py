"""Arrays from outside that a differentiated function writes to, such as a scratch buffer.

The passes of a derivative may run a write again, or undo it. So the function is given a *working
copy* of each such array, and the caller's memory is written once, when the whole transform is over.
What the array held before the call is a constant.

Which arrays those are shows only after the call, so the trace then starts over.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from anyshape._tracer.sandbox.aliases import followed, route_to
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import Storage, TracedArray


def _copy(storage: Storage) -> None:
    node = storage.version
    storage.version = build().cast(node, current().replayer.dtype(node), "K")


def _has_second_name(storage: Storage) -> bool:
    """Whether a variable that has come out of a loop or a branch may be the same array."""
    trace = current()
    others = trace.flow.state().versions if trace.rolls and trace.flow.may_alias else ()
    return any(storage.argument in other.aliases for other in others)


class WorkingCopies:
    """The copies for one call on a tape. They are made on that tape, so that it owns them."""

    def __init__(self, parameters: Collection[Storage]) -> None:
        trace = current()
        guards, self._parameters = trace.journal.guards, parameters
        found = (followed(guards, route).storage for _, route in trace.buffers.values())
        self._before = {
            storage: storage.version for storage in (x.storage for _, x in guards.inputs)
        }
        self._written = {*trace.flow.written_inputs} if trace.rolls else set()
        self._copies: dict[Storage, Node] = {}
        for storage in dict.fromkeys(found):
            if storage not in parameters and not _has_second_name(storage):
                trace.transforms[-1].setdefault(storage, (storage.version, storage.is_working_copy))
                storage.is_working_copy = True
                _copy(storage)
                self._copies[storage] = storage.version

    def close(self) -> None:
        """Ends the call. Starts the trace over if it has written an array that has no copy."""
        trace = current()
        written = trace.flow.written_inputs - self._written if trace.rolls else set()
        for source, array in trace.journal.guards.inputs:
            storage = array.storage
            if storage in self._copies or storage in self._parameters:
                continue
            before = self._before.get(storage, storage.argument)
            is_written = storage.version != before or storage.argument in written
            if is_written and (route := route_to(source)) and id(source.value) not in trace.buffers:
                trace.needs_buffers[id(source.value)] = (source.value, route)
        if trace.needs_buffers:
            abandon("it writes to an array that it did not make")
        for storage, first in self._copies.items():
            if storage.version == first:
                storage.version = trace.transforms[-1][storage][0]
            else:
                # The reverse of a loop may undo its writes.
                _copy(storage)


@contextlib.contextmanager
def writing_back() -> Iterator[None]:
    """Puts the working copies that are made inside into the arrays that they stand for."""
    trace = current()
    noted = {*trace.scope.written}
    trace.transforms.append({})
    try:
        yield
    finally:
        originals = trace.transforms.pop()
    for storage, (version, is_working_copy) in originals.items():
        contents, storage.version, storage.is_working_copy = (
            storage.version,
            version,
            is_working_copy,
        )
        if storage not in noted:
            trace.scope.written.pop(storage, None)
        if contents != version:
            TracedArray(version, trace.replayer.dtype(version), storage=storage).assign(contents)

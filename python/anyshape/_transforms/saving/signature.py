"""How a graph is called, as data: what is read from the arguments, and how the result is made.

These mirror a file's manifest, which `rust/file/src/manifest.rs` documents field by field.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from anyshape import _core
from anyshape._base.originals import np
from anyshape._named.array import NamedArray
from anyshape._ops.python.buffers import to_list
from anyshape._ops.python.packed_rows import rows_as_list
from anyshape._tracer.control.forms import chosen
from anyshape._tracer.effects.recipe import Part, either_number, read_only
from anyshape._tracer.sandbox.instances import rebuild

OUTPUTS = ("array", "scalar", "number")
"""The kinds of part that are an output of the graph."""

MAKERS: dict[str, Callable[..., object]] = {
    "ordered_dict": OrderedDict,
    "named_tuple": tuple.__new__,
    "instance": rebuild,
    "named": NamedArray,
    "view": np.ndarray.view,
    "contiguous": np.ascontiguousarray,
    "read_only": read_only,
    "real": np.real,
    "imag": np.imag,
    "choice": chosen,
    "either": either_number,
    "numbers": to_list,
    "rows": rows_as_list,
    "slice": slice,
    "range": range,
}
"""The kinds of part that a recipe makes by a call."""


@dataclass
class Read:
    """One object of a call, and what it must be."""

    label: str
    get: str
    of: int | None = None
    key: Any = None
    checks: dict[str, Any] = field(default_factory=dict)


class Signature(NamedTuple):
    name: str
    reads: list[Read]
    parameters: list[int]
    """The inputs that a caller gives, in the order of the arguments and of their items."""
    result: list[Part]

    def inputs(self) -> dict[int, Read]:
        """The read of each input of the graph."""
        return {read.checks["input"]: read for read in self.reads if "input" in read.checks}


_HOLDERS = {
    **dict.fromkeys(("tuple", "list", "ordered_dict"), slice(None)),
    **dict.fromkeys(("view", "contiguous", "read_only"), slice(None)),
    **dict.fromkeys(("dict", "named_tuple", "instance", "either"), slice(1, None, 2)),
    "named": slice(1),
}
"""The kinds of part that only hold or wrap values, and which of their sources those are."""

Leaf = tuple[str, Any]
"""`("output", k)`, `("input", k)`, `("constant", value)`, or `("object", None)` for a container
among the arguments. Any other is a kind of part, such as `choice`, with each source's leaves."""


class Detached(NamedTuple):
    """A graph that needs nothing of the function that was traced."""

    ir: _core.Ir
    signature: Signature

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def parameters(self) -> list[int]:
        return self.signature.parameters

    @property
    def captured(self) -> dict[int, Any]:
        """The value of each input that no argument gives."""
        inputs = self.signature.inputs().items()
        return {position: read.key for position, read in inputs if read.get == "stored"}

    def _numbers(self) -> Iterator[tuple[Read, int]]:
        """Each read of a NumPy scalar as a Python number, and the input that is the scalar."""
        for read in self.signature.reads:
            if read.get == "number" and read.of is not None:
                yield read, self.signature.reads[read.of].checks["input"]

    @property
    def copies(self) -> dict[int, int]:
        """The remaining inputs: each is a parameter that is a NumPy scalar, as a Python number."""
        return {x.checks["input"]: scalar for x, scalar in self._numbers() if "input" in x.checks}

    @property
    def fixed(self) -> dict[int, object]:
        """The parameters that must have one value, although no guard of the graph says so."""
        return {scalar: x.checks["equals"] for x, scalar in self._numbers() if "equals" in x.checks}

    @property
    def aliases(self) -> list[tuple[str, str]]:
        """The pairs of arguments that must be one object."""
        reads = self.signature.reads
        return [(reads[x.checks["same_as"]].label, x.label) for x in reads if "same_as" in x.checks]

    @property
    def leaves(self) -> list[Leaf]:
        """The arrays, numbers and constants of the result, in order."""
        return self._leaves(-1)

    def _leaves(self, position: int) -> list[Leaf]:
        kind, sources, value = self.signature.result[position]
        if kind in OUTPUTS or kind == "constant":
            return [("output", sources[0]) if sources else (kind, value)]
        if kind == "read":
            checks = self.signature.reads[sources[0]].checks
            return [("input", checks["input"]) if "input" in checks else ("object", None)]
        if kind in _HOLDERS:
            return [leaf for source in sources[_HOLDERS[kind]] for leaf in self._leaves(source)]
        return [(kind, [*map(self._leaves, sources)])]


def class_text(kind: type) -> str:
    """How a user's class is known again in another process, where it may be in another module."""
    fields = getattr(kind, "_fields", None) if issubclass(kind, tuple) else None
    return kind.__name__ if fields is None else f"{kind.__name__}({', '.join(fields)})"

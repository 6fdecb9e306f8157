"""The seam between traced values and operations.

A traced array needs operations (`x + y` is `np.add`), and operations need traced arrays. The tracer
therefore states here what it needs, and each trace is given an object that provides it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict

if TYPE_CHECKING:
    from anyshape._base.names.calls import Rule
    from anyshape._tracer.sandbox.guards import Admission, Source
    from anyshape._tracer.scope import Node
    from anyshape._tracer.values.array import TracedArray
    from anyshape._tracer.values.numbers import Computed, Size
    from anyshape._tracer.values.packed import Packed

Lowering: TypeAlias = Callable[..., Any]
"""The form of a function that takes proxies, and adds its work to the graph."""


class Rules(TypedDict, total=False):
    """What the transforms need to know of a function."""

    vjp: Callable[..., None]
    """Takes a `Pullback` and the call's arguments, and passes the cotangents on. A function that
    is lowered to primitives needs none."""
    is_holomorphic: bool
    """Whether `vjp` is right for complex arguments too."""
    square: Callable[..., TracedArray]
    """Takes the square of its result and its arguments, and gives that square with a derivative of
    its own. The square of a distance is smooth where the distance is not."""
    batch: Callable[..., object]
    """Takes a `Batch` and the arguments of a host call, and makes one call for all the rows.
    Without it, or if it returns `None`, `vmap` makes a loop."""
    reads_lists: bool
    """Whether its results come out of a real list, through which no derivative can be followed."""
    demands: Callable[..., object]
    """Takes the arguments of a host call, and raises unless their sizes will do."""
    names: Rule
    """Gives the names of the result's dimensions."""
    parameters: Callable[..., None]
    """Lends its signature to `names`, since NumPy may not tell that of a function written in C."""


class Vocabulary(Protocol):
    """The functions, methods and operators that traced code may use."""

    def proxy_of(self, real: object) -> Lowering | None:
        """What traced code gets for a library's function or class, if it is known."""

    def admission(self, key: type | CodeType) -> Admission | None:
        """The special rule for instances of a class, or for functions that have this code."""

    def constructor(self, kind: type) -> Lowering | None:
        """What makes an instance of a library's class, such as a random generator."""

    def method(self, name: str) -> Lowering | None:
        """A method of arrays, such as `sum` or `__add__`."""

    def getter(self, name: str) -> Lowering | None:
        """What reads an attribute of arrays, such as `T`."""

    def setter(self, name: str) -> Callable[[TracedArray, Any], None] | None:
        """What assigns to an attribute of arrays, such as `real`."""

    def operate(self, op: str, *numbers: object) -> object:
        """One of Python's operators, such as `add` or `round`, on Python numbers."""

    def branch(self, condition: Computed, frame: FrameType) -> bool:
        """Which way `frame` goes at a test on data, if just one way needs tracing."""

    def truth(self, value: object) -> bool | Node:
        """`bool(value)`, or its node if only a run can tell."""

    def size_of(self, value: Computed) -> Size:
        """An integer of the graph as a Python int, in a trace that has side exits."""

    def run_time_list(self, items: object, example: object) -> object:
        """The proxy that takes the place of a list which is about to grow in a region."""

    def can_pack(self, items: object, added: Sequence[object]) -> bool:
        """Whether `items` is a list of the trace's own that can be packed, and take `added`."""

    def packed_list(self, items: object, added: Sequence[object]) -> Packed:
        """What takes the place of such a list. One that is packed already is widened."""

    def listed(self, items: object) -> Packed | None:
        """`list(items)`, if they are numbers and their count is not constant."""

    def table_of(self, items: object, *, is_indexed: bool) -> Packed | None:
        """A packed copy of a list or a tuple of numbers, to be indexed or else looped over."""

    def packed_tuple(self, source: Source) -> Packed | None:
        """The proxy of a long tuple of numbers from outside, unless it is read item by item."""

    def rules_of(self, real: object) -> Rules:
        """What the transforms need to know of a function."""

    def name_of(self, function: Callable[..., object]) -> str:
        """The qualified name by which a graph calls `function`, such as `numpy.linalg.solve`."""

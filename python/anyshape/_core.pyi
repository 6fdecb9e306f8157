"""The native module. What is public is exported from `anyshape`."""

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CellType, CodeType, EllipsisType
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, final, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import disjoint_base

from anyshape._base.type_forms import MemoryFormat, TypeKind

__all__ = [
    "HEADER_BYTES",
    "MAX_THREADS",
    "NODE_LIMIT",
    "UFUNCS",
    "Account",
    "ArrayPattern",
    "Backward",
    "Batch",
    "Builder",
    "Checked",
    "Condition",
    "Contract",
    "DependsOnData",
    "Device",
    "DimNames",
    "Dimname",
    "Dispatcher",
    "Fetched",
    "HostCall",
    "Ir",
    "LongVaryingShape",
    "NamedTensorMeta",
    "NoGradient",
    "Operand",
    "Point",
    "RegionBuilder",
    "Rejected",
    "Replayer",
    "ShapeSymbol",
    "Site",
    "Specialization",
    "Splitter",
    "Stride",
    "StrideVaryingShape",
    "SymInt",
    "SymbolicShape",
    "Tape",
    "TensorType",
    "TooComplex",
    "TooLong",
    "TraceState",
    "Untraceable",
    "WithNames",
    "__version__",
    "can_map",
    "can_reduce",
    "can_scan",
    "check_header",
    "check_limits",
    "check_stack",
    "find_picked",
    "find_picked_flat",
    "header_of",
    "holds_only",
    "host_calls",
    "input_uses",
    "invert_stack",
    "is_readable",
    "read_dlpack",
    "read_masked",
    "read_saved",
    "replayed",
    "set_thread_count",
    "simd_levels",
    "solve",
    "solve_stack",
    "stack_determinants",
    "thread_count",
    "ufunc_cost",
    "use_simd_level",
    "write_masked",
]

_Size: TypeAlias = SupportsIndex | str
"""An integer, a `SymInt`, a `ShapeSymbol`, or notation such as `"2*n+1"`."""
_Shape: TypeAlias = SymbolicShape | Iterable[_Size | None] | None
_Integers: TypeAlias = Iterable[SupportsIndex]
_Longs: TypeAlias = LongVaryingShape | Iterable[SupportsIndex | None] | None
_Strides: TypeAlias = StrideVaryingShape | Iterable[Stride | None] | None
_Device: TypeAlias = Device | str
_Name: TypeAlias = Dimname | str | None

__version__: str

def read_dlpack(capsule: object) -> tuple[str | None, list[int], list[int], list[int]]:
    """Return the dtype, sizes, strides and device in a DLPack capsule, without consuming it."""

# Settings

MAX_THREADS: int

def thread_count() -> int:
    """Return the most threads that one call uses."""

def set_thread_count(count: int) -> None:
    """Set that number."""

def simd_levels() -> list[str]:
    """Return the names of the SIMD levels that this CPU has."""

def use_simd_level(name: str | None) -> None:
    """Have new plans use the kernels of this level, or of the best."""

# Masks

def find_picked(a: NDArray[Any]) -> tuple[NDArray[Any]]:
    """Return `np.nonzero(a)` for a vector."""

def find_picked_flat(a: NDArray[Any]) -> NDArray[Any]:
    """Return `np.flatnonzero(a)`."""

def read_masked(array: NDArray[Any], key: tuple[NDArray[Any]]) -> NDArray[Any]:
    """Return `array[key]`, where `key` holds one mask."""

def write_masked(array: NDArray[Any], key: tuple[NDArray[Any]], value: object) -> None:
    """Do `array[key] = value`, where `key` holds one mask."""

# Tracing

_Int: TypeAlias = int | SymInt
_Comparison: TypeAlias = str
"""`"eq"`, `"ne"`, `"lt"`, `"le"`, `"gt"` or `"ge"`."""
_Question: TypeAlias = str | Sequence[_Int]
"""Is it contiguous in the order `"C"` or `"F"`, or can it take these sizes with no copy?"""

NODE_LIMIT: int
UFUNCS: list[tuple[str, str]]

class Rejected(Exception):
    """NumPy or Python would raise here."""

class Untraceable(Exception):
    """No graph can stand for this."""

class DependsOnData(Untraceable):
    """Only a host call will know a size."""

class TooComplex(Untraceable):
    """A size's expression has grown too big."""

class TooLong(Untraceable):
    """The graph has too many nodes."""

def ufunc_cost(name: str) -> int:
    """Return roughly how many additions take as long as one element of this ufunc."""

def can_map(name: str, dtypes: Sequence[DTypeLike]) -> bool:
    """Return whether a fused group can run this ufunc on these dtypes, the output's last."""

def can_scan(name: str, dtype: DTypeLike) -> bool:
    """Return whether a graph may scan, or scatter, by the ufunc of this name."""

def solve_stack(a: object, b: object) -> object:
    """Return `np.linalg.solve(a, b)`."""

def invert_stack(a: object) -> object:
    """Return `np.linalg.inv(a)`."""

def stack_determinants(a: object) -> object:
    """Return `np.linalg.det(a)`."""

def can_reduce(name: str, dtype: DTypeLike) -> bool:
    """Return whether a fused group can run this reduction on this dtype."""

def replayed(
    steps: Sequence[tuple[str, int, object, int]], function: object
) -> tuple[list[Any], int | None]:
    """Run steps that fetch no argument. Return the slots, and the position of a failed check."""

def is_readable(object: object) -> bool:
    """Return whether this is an ndarray that a plan can read in place."""

@disjoint_base
class Builder:
    """A graph under construction. Values, floats and origins are known by their numbers."""

    def __new__(cls) -> Self:
        """Start an empty graph."""
    def origin(self, place: tuple[str, int, str], flags: tuple[int, int], step: str | None) -> int:
        """Register a line of the user's, the flags that are set there, and a name for warnings."""
    def set_origin(self, origin: int) -> None:
        """Say where what is added next comes from."""
    def dims(self, x: int) -> tuple[_Int, ...]:
        """Return the sizes of a value, in their simplest form."""
    def node_count(self) -> int:
        """Return the number of values so far."""
    def line(self, x: int) -> tuple[str, int, str]:
        """Return the file, the line and the function that have computed a value."""
    def shaped_at(self, x: int) -> tuple[str, int, str]:
        """Return the line at which a value, or what it was computed from, took its sizes."""
    def is_same(self, a: int, b: int) -> bool:
        """Whether two values are computed alike, and so are equal."""
    def array_input(self, name: str, example: NDArray[Any], fixed: bool) -> int:
        """Add an input like `example`, with a new symbol for each size unless they are fixed."""
    def declared_input(self, name: str, dtype: DTypeLike, shape: Sequence[_Int]) -> int:
        """Add an input of which there is no example."""
    def declare(self, is_row_major: bool, sizes: Sequence[_Int]) -> None:
        """Start a trace from types, which may be taken as row-major, and have these sizes."""
    def unknowns(
        self, sizes: Sequence[_Int], floats: Sequence[int]
    ) -> list[tuple[str, int | None]]:
        """Return the inputs, and the axes of arrays, for want of which these have no example."""
    def int_input(self, name: str, example: int | None) -> _Int:
        """Add a Python int as an input."""
    def float_input(self, name: str, example: float | None) -> int:
        """Add a Python float as an input."""
    def int_apply(self, op: str, a: _Int, b: _Int) -> _Int:
        """Return `add`, `sub`, `mul`, `floordiv`, `mod`, `min` or `max` of two ints."""
    def prove(self, a: _Int, how: _Comparison, b: _Int) -> bool | None:
        """Return the outcome of a comparison if the constraints settle it."""
    def decide(self, a: _Int, how: _Comparison, b: _Int) -> bool:
        """Return the outcome in the traced call, and guard it."""
    def expect(self, a: _Int, how: _Comparison, b: _Int) -> bool:
        """Do as `decide` does, but take the comparison to hold where there is no example."""
    def prefer(self, a: _Int, how: _Comparison, b: _Int) -> bool:
        """Do as `expect` does, for a guard on which only speed depends."""
    def pin(self, size: _Int, why: str) -> int:
        """Return the value in the traced call, and guard it. `why` is for `explain()`."""
    def pins(self) -> list[tuple[str, int, str, tuple[str, int, str]]]:
        """Return each size that has been pinned, its value, why, and the line."""
    def effort(self) -> int:
        """Return a measure of the time that has gone into reasoning about sizes."""
    def work_from(self, first: int) -> tuple[int, int, float]:
        """Return how many array operations, light ones and elements the later nodes have."""
    def example(self, size: _Int) -> int | None:
        """Return the value in the traced call, if there is one. It adds no guard."""
    def samples(self, size: _Int, are_large: bool) -> list[int]:
        """Return its values as the symbols with no example vary over large or positive values."""
    def suppose(self, conditions: Sequence[Condition], examples: dict[str, int]) -> None:
        """Start from conditions that are given, and from sizes that satisfy them."""
    def data_dependent_size(self) -> _Int:
        """Return a new size that a host call will define."""
    def depends_on_data(self, size: _Int) -> bool:
        """Return whether a size is unknown until a host call has run."""
    def broadcast_shapes(self, shapes: Sequence[Sequence[_Int]]) -> tuple[_Int, ...]:
        """Return the shape that these broadcast to."""
    def float_constant(self, constant: float) -> int:
        """Return a known float."""
    def float_from_int(self, size: _Int) -> int:
        """Return `float(size)`."""
    def float_apply(self, op: str, a: int, b: int) -> int:
        """Return an operator or a function of `math`, applied to two floats or to one twice."""
    def float_truncate(self, a: int) -> _Int:
        """Return `int(a)`."""
    def float_decide(self, a: int, how: _Comparison, b: int) -> bool:
        """Return the outcome in the traced call, and guard it."""
    def float_assume(self, a: int, how: _Comparison, b: int, outcome: bool) -> None:
        """Guard that a comparison has this outcome."""
    def float_pin(self, a: int) -> float:
        """Return the value in the traced call, and guard it."""
    def constant(self, array: NDArray[Any]) -> int:
        """Return a value with these elements, which cannot be written."""
    def int_value(self, size: _Int) -> int:
        """Return an int as an `int64` value."""
    def float_value(self, a: int) -> int:
        """Return a float as a `float64` value."""
    def iota(self, length: _Int) -> int:
        """Return `np.arange(length)`."""
    def empty(
        self, dtype: DTypeLike, shape: Sequence[_Int], layout: str, models: Sequence[int]
    ) -> int:
        """Return new memory, in an order that may follow that of `models`."""
    def cast(self, x: int, dtype: DTypeLike, layout: str) -> int:
        """Return `x.astype(dtype, layout)`."""
    def map(self, ufunc: str, inputs: Sequence[int], dtype: DTypeLike) -> int:
        """Return a ufunc of inputs that have the dtypes of one of its loops."""
    def reduce(self, reduction: str, x: int, axes: Sequence[int]) -> int:
        """Return `x` with these axes folded away."""
    def gather(self, table: int, axes: Sequence[int], indices: Sequence[int]) -> int:
        """Return `table` at an `int64` index for each of `axes`. Its other axes come last."""
    def scan(self, reduction: str, x: int, axis: int) -> int:
        """Return the running results of a reduction along an axis."""
    def correlate(self, vectors: tuple[int, int], start: _Int, length: _Int) -> int:
        """Return sliding products of a signal and taps, which begin at `start` for the first."""
    def scatter(
        self,
        target: tuple[int, int],
        axes: Sequence[int],
        indices: Sequence[int],
        values: int,
        combine: str | None,
    ) -> int:
        """Return the next version of a base, whose view is written where `gather` would read."""
    def roll(self, table: int, shifts: Sequence[tuple[int, _Int]]) -> int:
        """Return `table` moved around each of some axes, which ascend, by a shift."""
    def matmul(self, a: int, b: int) -> int:
        """Return the product of two stacks of matrices."""
    def call(
        self,
        function: tuple[str, str | None, Callable[..., object], bool],
        template: tuple[Sequence[object], Sequence[tuple[str, object]]],
        site: Callable[..., object],
        operands: Sequence[int],
        results: Sequence[tuple[DTypeLike, Sequence[_Int]]] | None,
        is_sequence: bool,
    ) -> list[int]:
        """Return a host call's results, or with `None` the next version of its first operand.

        `function` is its qualified name, that of any substitute, what to run, and whether it is an
        effect. `template` is its positional and keyword arguments. It is run as
        `site(function, arguments)`.
        """
    def index(self, x: int, key: Sequence[Any]) -> int:
        """Return `x[key]`, where an item is `None`, an int, or a slice's three parts."""
    def view(
        self, x: int, map: Sequence[tuple[_Int, _Int, int | None]], shape: Sequence[_Int]
    ) -> int:
        """Return the view that has this start, step and axis for each axis of `x`, unchecked."""
    def transpose(self, x: int, axes: Sequence[int]) -> int:
        """Return `x.transpose(axes)`."""
    def broadcast_to(self, x: int, shape: Sequence[_Int]) -> int:
        """Return `np.broadcast_to(x, shape)`."""
    def reshaped_dims(self, x: int, shape: Sequence[_Int]) -> tuple[_Int, ...]:
        """Return the sizes of `x.reshape(shape)`."""
    def reshape_may_copy(self, x: int, shape: Sequence[_Int]) -> bool:
        """Return whether that reshape does more than add and drop axes of size 1."""
    def reshape(self, x: int, shape: Sequence[_Int]) -> int:
        """Return `x` under sizes that are known to hold as many elements."""
    def example_answer(self, x: int, question: _Question) -> bool | None:
        """Return the answer in the traced call, if it is known, with no guard."""
    def guard_layout(self, x: int, question: _Question) -> bool:
        """Return the answer in the traced call, and guard it."""
    def rebase(self, view: int, base: int, version: int) -> int:
        """Return the view of `version` that `view` is of `base`."""
    def update(self, base: int, window: int, x: int) -> int:
        """Return the version of `base` after `window[...] = x`."""
    def store(self, input: int, version: int) -> None:
        """Make `version` the contents of the caller's array."""
    def warn_unless_positive(self, count: _Int, message: str) -> None:
        """Warn on the calls in which `count` is not positive."""
    def name_dims(self, x: int, names: DimNames) -> None:
        """Has a value printed with these names."""
    def output(self, x: int) -> int:
        """Add an output, and return its position."""
    def finish(self) -> Ir:
        """Return the graph."""
    def abandon(self) -> Ir:
        """Return a graph of the inputs and the guards alone."""

class NoGradient(Exception):
    """A line cannot be differentiated. The arguments are the reason, advice, and the line."""

@final
class Point:
    """A moment in the present body, back to which nodes and guards can be retracted."""

    @property
    def nodes(self) -> int:
        """How many there were."""

@final
class Replayer:
    """A view of a builder that reads nodes back, and adds them again in other forms."""

    def __new__(cls, builder: Builder) -> Self: ...
    def describe(self, x: int) -> tuple[str, list[int], bool, int]:
        """Return a node's kind, its operands, whether it writes, and how many results it has.

        A kind is the op's name, or `fixed` (one value throughout a call), `alias` (a view of all of
        an array), `effect`, `stop`, or `ruled` (a primitive whose derivative is a record's). The
        rest are `cheap`, `costly` or `stored`, by what it takes to compute them again.
        """
    def dtype(self, x: int) -> np.dtype[Any]: ...
    def dims(self, x: int) -> tuple[int | SymInt, ...]:
        """Return the sizes of a value as they were when it was made."""
    def is_true(self, x: int) -> bool:
        """Return whether a bool is the constant `True`."""
    def symbols(self, x: int) -> list[int | SymInt]:
        """Return the symbols in a node's sizes and attributes."""
    def nodes_of(self, body: int) -> list[int]:
        """Return the nodes of a body that are not `fixed`."""
    def guards_of(self, body: int) -> list[tuple[int, int | None, list[int | SymInt]]]:
        """Return for each guard of a body the node that it precedes, its bool and its symbols."""
    def symbols_of(self, body: int) -> tuple[int | SymInt | None, list[int | SymInt]]:
        """Return the index of a body, and all the symbols that it defines."""
    def region(
        self, x: int
    ) -> tuple[int | None, list[int], list[int], list[tuple[int, list[int]]]]:
        """Return a region's count or test, initial values, parameters, and bodies with outputs."""
    def resolved(self, x: int) -> int:
        """Return the node that stands in for one that has been retracted, or else that itself."""
    def point(self) -> Point: ...
    def retract(self, point: Point) -> int:
        """Move all that the present body has gained since to a body that no region takes."""
    def detach(self, body: int, outputs: Sequence[int]) -> tuple[Ir, list[int | SymInt], list[int]]:
        """Return a retracted body as a graph, with the ints and values that it takes."""
    def forward(self, pairs: list[tuple[int, int]]) -> None:
        """Have the second of each pair stand in for the first from now on."""
    def open_twin(self, model: int) -> int:
        """Enter a new body for a replay of `model`, with its index and what is given there."""
    def open_after(self, model: int) -> int:
        """Enter a new body in which all holds that did at the end of `model`."""
    def restate(self, model: int) -> None:
        """Guard the equalities of sizes that the present body has from its model."""
    def present_body(self) -> int: ...
    def silence_copies(self, is_silent: bool) -> None:
        """Have each `copy` from here on give no warning, or end that."""
    def leave(self) -> None:
        """Go out to the body around the present one."""
    def make_scratch(self) -> None:
        """Say that no region will take the present body, so that it may use any node."""
    def set_exit(self, call: int | None) -> None:
        """Make a host call the snapshot of every guard from here on, or end that."""
    def credit(self, x: int, is_silent: bool) -> None:
        """Credit the nodes that follow to the line of `x`, perhaps with no warnings."""
    def copy(self, x: int, operands: list[int]) -> int:
        """Add the operation of a node again, on other operands."""
    def copy_guard(self, body: int, position: int, test: int | None) -> None:
        """Add a guard of a body again, on another bool."""
    def define(self, symbol: int | SymInt, x: int) -> int:
        """Define a symbol that another body has made, as an `int64` scalar."""
    def alias(self, x: int) -> int:
        """Return a view of all of `x`, which later views do not bypass."""
    def is_taping(self) -> bool:
        """Return whether any tape is recording."""
    def stop(self, x: int) -> None:
        """Let no derivative pass through a value."""
    def filled_like(self, model: int, x: int | None) -> int:
        """Return new memory that is laid out as `model` is, and holds `x` or else zeros."""
    def tangent(self, x: int, given: list[int | None], varying: set[int]) -> int | None:
        """Add the tangent of a primitive, given those of its operands. `None` is zero."""
    def batch(self, x: int, operands: list[tuple[int, bool]], size: int | SymInt) -> int | None:
        """Add the batched form of a primitive, if it has one. An operand says if it is batched."""

@final
class Tape:
    """What one call of a differentiated function adds to a graph."""

    def __new__(cls, builder: Builder) -> Self:
        """Start to record."""
    @staticmethod
    def over(builder: Builder, ids: list[int], parameters: list[int], live: list[int]) -> Tape:
        """Return a closed tape of some nodes, of which the `live` ones have cotangents."""
    def is_straight(self) -> bool:
        """Return whether a closed tape has no loop or branch."""
    def watch(self, x: int) -> int:
        """Return the next parameter, which is a view of all of `x`."""
    def watch_float(self, a: int) -> int:
        """Return the next parameter, which is equal to a float."""
    def close(self) -> None:
        """Stop recording. Raise `NoGradient` for a write to what the call did not make."""
    def backward(self) -> Backward:
        """Start a backward pass."""

@final
class Backward:
    """A backward pass under construction.

    A level says what the zeros of a cotangent may stand for: nothing (0), elements that are not
    used (1), or elements that were discarded (2).
    """

    def requires_grad(self, x: int) -> bool:
        """Return whether a value depends on a parameter."""
    def has_cotangent(self, x: int) -> bool:
        """Return whether a value has a cotangent that has not been passed on."""
    def add(self, x: int, term: int, level: int, mask: int | None = None) -> None:
        """Add to the cotangent of a value. The bool `mask` says which elements are not used."""
    def take(self, x: int) -> tuple[int, int] | None:
        """Take the cotangent of a value at which the pass has stopped, and its level."""
    def borrow(self, x: int) -> tuple[int, int]:
        """Take the cotangent of a value as memory to write to, and its level."""
    def repay(self, x: int, buffer: int, level: int) -> None:
        """Add a version of borrowed memory to the cotangent of a value."""
    def advance(self, noted: dict[int, Any]) -> int | None:
        """Sweep back to the next host call, region or noted value that has a cotangent."""
    def finish(self) -> list[int]:
        """Return the gradient of each parameter."""

@final
class Operand:
    """The place of an operand in a host call's template: an `array`, a `scalar` or a `number`."""

    def __new__(cls, position: int, form: str, part: str | None) -> Self: ...

@final
class RegionBuilder:
    """A builder's methods for control flow. Once there is one, its graph may have side exits."""

    def __new__(cls, builder: Builder) -> Self: ...
    def guard(self, x: int) -> None:
        """Exit unless the bool `x` is true."""
    def demands(self) -> list[tuple[list[Condition], tuple[str, int, str]]]:
        """Return what is known at each side exit on sizes, its test last, and its line."""
    def guard_fits(self, size: _Int) -> None:
        """Exit unless 64 bits hold `size`."""
    def needs_snapshot(self, is_at_start: bool) -> bool:
        """Return whether a guard lacks one: at the start of the present body, or further on."""
    def has_changed_since(self, count: int) -> bool:
        """Return whether a write, an effect or a region has followed the first `count` nodes."""
    def attach_snapshot(self, call: int, count: int, is_at_start: bool) -> None:
        """Make a host call the snapshot of those guards. It is of the state at `count` nodes."""
    def item(self, x: int, name: str) -> _Int:
        """Return the `int64` scalar `x` as a size expression."""
    def math(self, op: str, operands: Sequence[int]) -> int:
        """Return Python's function of `float64` scalars, or NaN where it has no finite answer."""
    def complex(self, real: int, imag: int) -> int:
        """Return the complex scalar that has these parts."""
    def open_body(self, is_arm: bool) -> int:
        """Enter a new body, and return its number."""
    def enter_body(self, body: int) -> None:
        """Go back into a body of the present one."""
    def leave_body(self) -> None:
        """Go out to the body around the present one."""
    def discard_body(self, body: int) -> None:
        """Drop a try at a loop's body, and the guards that it has given the plan."""
    def start_body(self) -> None:
        """Say that the present body has all its parameters."""
    def loop_index(self, name: str) -> _Int:
        """Return the number of the turn."""
    def parameter(self, dtype: DTypeLike, shape: Sequence[_Int]) -> int:
        """Return a value that the present body is given on each turn."""
    def given(self, a: _Int, how: str, b: _Int) -> None:
        """Note a comparison that holds wherever the present body runs."""
    def add_loop(
        self,
        body: int,
        count: int | None,
        carried: Sequence[tuple[tuple[int, int, int], Sequence[_Int]]],
        go_on: int,
    ) -> list[int]:
        """Add a loop, and return the last `go_on` and what is carried.

        Each of those is its value before, inside and after a turn, and its sizes at the end.
        """
    def add_branch(
        self,
        test: int,
        arms: Sequence[tuple[int, Sequence[int]]],
        shapes: Sequence[Sequence[_Int]],
    ) -> list[int]:
        """Add a branch, given each arm's body and outputs, and return its results."""

@final
class Fetched:
    """Marks the place of an object that each call fetches or makes, or with `None` of them all."""

    def __new__(cls, position: int | None) -> Self: ...

@final
class Batch:
    """A part of a recipe that a plan follows before its end."""

    def __new__(
        cls, parts: Sequence[tuple[str, list[int], object]], kept: Sequence[tuple[int, int]]
    ) -> Self: ...
    def __call__(self, objects: list[object], *operands: NDArray[Any]) -> object:
        """Put the parts that are kept in `objects`, and return the last."""

@final
class HostCall:
    """A host call whose function has been looked up, and whose constants have been made."""

    def callee(self) -> tuple[str, Callable[..., object]]:
        """Return the function that runs, after its qualified name."""
    def summary(self) -> tuple[str, int, bool]:
        """Return the name that was called, how many results it has, and whether it is an effect."""
    def arguments(
        self, operand: Callable[[int, str, str | None], object]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return its template, with `operand(position, form, part)` in the place of each."""
    def __call__(
        self, *operands: NDArray[Any], fetched: list[object] | None = None
    ) -> list[NDArray[Any]]:
        """Return the results for the operands of its node."""

@final
class Ir:
    """A finished graph."""

    @staticmethod
    def parse(text: str) -> Ir:
        """Return the graph of either form of text, with its host calls not yet `linked`."""
    def linked(
        self,
        lookup: Callable[[str], object],
        call_site: Callable[[tuple[str, int, str], tuple[int, int]], Callable[..., object]],
    ) -> Ir:
        """Return it ready to run, given what has each name, and a site for a place and errstate.

        Every snapshot calls what has the name `...`.
        """
    def complete_text(self) -> str:
        """Return the form of text that parses to an equal graph."""
    def equals(self, other: Ir) -> bool:
        """Return whether the two are the same in every part, source locations included."""
    def __len__(self) -> int:
        """Return the number of nodes."""
    def to_dot(self) -> str:
        """Return a drawing in Graphviz's language."""
    def inputs(self) -> list[str]:
        """Return the name and type of each input."""
    def input_kinds(self) -> list[str]:
        """Return whether each input is an `array`, an `int` or a `float`."""
    def input_names(self) -> list[str]:
        """Return the user's name for each input."""
    def input_forms(self) -> list[tuple[np.dtype[Any], tuple[_Int, ...]]]:
        """Return the dtype and the sizes of each input. A Python number has rank 0."""
    def input_types(self) -> list[TensorType]:
        """Return the type of each array input."""
    def input_symbols(self) -> list[SymInt | None]:
        """Return the symbol of each input that is an int."""
    def output_types(self) -> list[TensorType]:
        """Return the type of each output."""
    def guards(self) -> list[str]:
        """Return the guards, in words."""
    def premises(self) -> list[tuple[Condition, tuple[str, int, str]]]:
        """Return what the trace came to assume, in order, each with its file, line and function."""
    def constraints(self) -> list[tuple[tuple[_Int, str, str], tuple[str, int, str] | None]]:
        """Return each one's expression, its comparison with zero and its text, and its line."""
    def prologue(self) -> list[tuple[str, tuple[Any, ...], str, tuple[str, int, str]]]:
        """Return each statement's kind, its parts, what it demands in words, and its line."""
    def layout_guards(self) -> list[tuple[int, str, bool, str]]:
        """Return each one's node, question (`C`, `F` or `reshapes`), answer and text."""
    @staticmethod
    def size_tree(size: _Int) -> Any:
        """Return an int, a symbol, or a tuple of an operation's name and two such trees."""
    def outputs(self) -> list[int]:
        """Return the node of each output."""
    def nodes(
        self,
    ) -> list[tuple[str, Any, list[int], np.dtype[Any], tuple[_Int, ...], tuple[int, int]]]:
        """Return each node's kind, attribute, operands, dtype, sizes and error state."""
    def descriptions(self) -> list[tuple[str, TensorType, tuple[str, int, str]]]:
        """Return each node's name, type, and file, line and function."""
    def verify(self) -> None:
        """Raise `ValueError` if it breaks a rule of the IR."""

# Saving

HEADER_BYTES: int

def check_header(start: bytes, length: int) -> None:
    """Raise `ValueError` unless a saved graph of this length can start so."""

def check_limits(manifest: int, data: int) -> None:
    """Raise `ValueError` unless a file may have parts of these lengths."""

def header_of(json: str, data: bytes) -> bytes:
    """Check the two parts of a file, and return what goes before them."""

def read_saved(bytes: bytes) -> tuple[Ir, str, int]:
    """Check a file. Return its graph, not yet `linked`, its manifest, and where its data starts."""

def host_calls(
    ir: Ir,
) -> list[tuple[str, HostCall | None, bool, str | None, tuple[str, int, str]]]:
    """Return each call's name, linked form, whether it is an effect, live object, and line."""

def input_uses(ir: Ir) -> tuple[list[int], set[int]]:
    """Return the inputs that are written, and those whose strides a guard depends on."""

# Calling

_Function: TypeAlias = Callable[..., Any]

@disjoint_base
class Specialization:
    """The guards of one trace, and its plan if it has a result."""

    def __new__(
        cls,
        ir: Ir,
        steps: Sequence[tuple[str, int, object, int]],
        parts: Sequence[tuple[str, list[int], object]] | None,
        income: int,
        writes: bool,
        made: int,
    ) -> Self:
        """Compile a graph, given the guards' steps, the result's parts and what a call earns."""
    @property
    def calls(self) -> int:
        """How many calls it has served."""
    @property
    def exits(self) -> int:
        """How many calls Python has finished after a side exit. They are not among `calls`."""
    @property
    def last_exit(self) -> tuple[str, int, str] | None:
        """The file, the line and the function of the guard that the last of those failed."""
    def optimized(self) -> Ir | None:
        """Return the plan's graph."""
    def programs(self) -> list[str]:
        """Return the steps of each way of fusing that calls have needed."""
    def scheduled(self) -> tuple[int, int]:
        """Return how many schedules, and how many loop nests, calls have needed."""
    def inputs(
        self, function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any] | None:
        """Return the arrays and the numbers that the graph would be given, if the guards hold."""
    def mismatch(
        self, function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[int | str, Any] | None:
        """Return the step that fails and what it found, or a failed guard's words and line."""
    def run(
        self, function: _Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any] | None:
        """Return the result, if the plan takes the call."""
    def interpret(
        self,
        interpreter: _Function,
        function: _Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> tuple[Any] | None:
        """Return the result if the guards hold, with the outputs that `interpreter` gives."""

def holds_only(items: list[Any], kinds: tuple[type, ...]) -> bool:
    """Return whether a list is a block, nested evenly in lists and tuples, of just these types."""

def check_stack() -> None:
    """Raise `RecursionError` if the C stack is nearly full."""

@disjoint_base
class Account:
    """What a function may spend on tracing, to which the dispatcher adds with each call."""

    def __new__(cls) -> Self:
        """Start with nothing."""
    @property
    def balance(self) -> int:
        """What has been earned and not spent."""
    def deposit(self, amount: int) -> None:
        """Add to the balance, or take from it."""
    def set_terms(self, price: int, per_call: int, per_element: float) -> None:
        """Set the balance that the next trace needs, and what an unknown call earns."""

@disjoint_base
class Dispatcher:
    """A callable that runs the first specialization that serves a call, or else the function."""

    def __new__(cls, function: _Function | None, strict: bool, account: Account) -> Self:
        """Start with no specialization."""
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function, one way or the other."""
    @property
    def _function(self) -> _Function:
        """The real function."""
    @property
    def _specializations(self) -> list[Any]:
        """The specializations, oldest first."""
    @property
    def _budget(self) -> Account:
        """What limits tracing and searching, unless it is strict."""
    @property
    def _strict(self) -> bool:
        """Whether `_refuse` is called before every run of the real function."""
    @property
    def _eager_calls(self) -> int:
        """How many calls have run no plan."""
    @property
    def _split_calls(self) -> int:
        """How many calls have run both plans and Python."""
    @property
    def _unguarded_calls(self) -> int:
        """How many calls have gone straight to the split form, with no look for a plan."""
    @property
    def _site(self) -> Site | None:
        """The way into the function's split form, if it has one."""
    def _split_at(self, site: Site) -> None:
        """Send the calls that no plan takes through `site`, unless there is one already."""
    def _expect_error(self) -> None:
        """Call `_did_not_raise` if the present call returns."""
    def _use_vectorcall(self) -> None:
        """Have CPython call instances of this class with no tuple of arguments."""
    def _add_specialization(self, specialization: Specialization, position: int) -> bool:
        """Add it at `position`, unless another thread has added one. Return whether it did."""
    def _stop_tracing(self) -> None:
        """Do not call `_trace` again."""
    def _resume_tracing(self) -> None:
        """Undo `_stop_tracing`."""

@disjoint_base
class Splitter:
    """Finds the split form of a function, and calls `_split` for one that it does not know."""

    def __new__(cls, account: Account) -> Self:
        """Start with no form. What the plans of the splits save is earned by `account`."""
    @property
    def _forms(self) -> dict[int, tuple[CodeType, tuple[CellType | int, ...], int] | None]:
        """By the id of a function's code: new code, its closure, and what they add to a call.

        An int in the closure stands for the function's own cell at that position.
        """

@disjoint_base
class Site:
    """What split code calls. It calls `_stop` once it has cost more than plans have saved."""

    def __new__(cls, splitter: Splitter) -> Self:
        """Start with a little credit."""
    @property
    def _splitter(self) -> Any:
        """The splitter that it was made with."""
    def run(self, function: _Function, /, *inputs: object) -> tuple[Any, ...] | None:
        """Give `function` the code from `_open`, and return its result if a plan takes the call."""
    def turn(self) -> None:
        """Note that a turn of a loop begins."""
    def enter(self, callee: object) -> Any:
        """Return the split form of what is about to be called, or else `callee`."""
    def leave(self) -> None:
        """Note that the calls of a statement have returned."""
    def _miss(self) -> None:
        """Charge for an attempt that did not get as far as `run`."""
    def _renew(self) -> None:
        """Restore the credit."""

# Contracts

@final
class ArrayPattern:
    """What an annotation asks of an array: a `TensorType`, and the ways in which it may vary."""

    def __new__(
        cls, prefixes: Sequence[str], shape: str, test: Callable[[Any], bool] | None = None
    ) -> Self:
        """Take how a dtype's name may start, or a `test` of it, and a shape in our notation."""
    def allows(self, dtype: str) -> bool:
        """Return whether the dtype of this name is allowed."""
    def dtypes(self) -> list[str]:
        """Return those of our dtypes that are allowed."""
    def labels(self) -> list[str | None]:
        """Return what a named array must call the axis of each entry."""
    def axes(self) -> list[tuple[str | None, SymInt | None, bool, bool]]:
        """Return each entry's name or formula, whether it is a run, and whether it broadcasts."""
    def has_plain_shape(self) -> bool:
        """Return whether `tensor_type` says all that the shape does."""
    def tensor_type(self) -> TensorType:
        """Return a type that every array which fits has, on an unknown device."""

@final
class Contract:
    """The annotations of a function, compiled."""

    def __new__(
        cls,
        parameters: Sequence[tuple[str, int, object, object]],
        result: object,
        formulas: Sequence[tuple[str, list[int], _Function | None]],
        make_error: Callable[..., Exception],
    ) -> Self:
        """Take each parameter's name, kind, default and expectation, and each `{argument}`."""
    def accepts(
        self, args: tuple[Any, ...], tracer: object = None, kwargs: dict[str, Any] | None = None
    ) -> bool:
        """Return whether the arguments fit. They are proxies if there is a tracer."""
    def run(
        self,
        function: _Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tracer: object = None,
    ) -> Any:
        """Check the arguments, call the function, and check its result."""

@disjoint_base
class Checked:
    """A callable that holds a function to the contract which its `_compile` returns."""

    def __new__(cls, function: _Function) -> Self:
        """Wrap the function."""
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Check the arguments, call the function, and check its result."""
    def __get__(self, instance: object, owner: type | None = None, /) -> Any:
        """Bind it as a function is bound."""
    @property
    def _function(self) -> _Function:
        """The real function."""
    def _contract(self) -> Contract:
        """Return the contract, which is compiled on first use."""

@final
class Condition:
    """A comparison of sizes, in normal form."""

    def __new__(cls, text: str) -> Self:
        """Read notation such as `"n % 2 == 0"`."""
    def symbols(self) -> list[str]:
        """Return the names in it."""
    def negated(self) -> Condition:
        """Return the condition that holds just when this one does not."""
    def __eq__(self, other: object, /) -> bool:
        """Compare the normal forms."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

def solve(
    conditions: Sequence[Condition], start: dict[str, int]
) -> tuple[bool, dict[str, int] | None]:
    """Return whether the answer is certain, and sizes near `start` that satisfy the conditions."""

# Types

@final
class SymInt:
    """An integer expression over sizes, such as `2*n+1`, in normal form.

    A symbol stands for a size, so it is never negative. `==` compares the structure; to compare
    values, use `prove`. A result that does not fit in 64 bits raises `OverflowError`.
    """

    def __new__(cls, value: _Size) -> Self:
        """Make a constant from an integer, or read notation such as `"n"` or `"max(n-1, 0)"`."""
    @staticmethod
    def new_symbol() -> SymInt:
        """Return a size that equals no other."""
    def maybe_as_int(self) -> int | None:
        """Return its value if it is a constant."""
    def is_symbolic(self) -> bool:
        """Return whether it is anything but a constant."""
    def symbols(self) -> list[SymInt]:
        """Return the symbols in it, sorted, once each."""
    def min(self, other: _Size) -> SymInt:
        """Return the lesser of the two."""
    def max(self, other: _Size) -> SymInt:
        """Return the greater of the two."""
    def substitute(self, values: Mapping[Any, _Size]) -> SymInt:
        """Replace symbols, given as themselves or by name, all at once."""
    def evaluate(self, values: Mapping[Any, SupportsIndex]) -> int:
        """Return its value. Raises `ValueError` if a symbol has none, or a negative one."""
    def bounds(
        self, *, assuming: str | Iterable[str] | None = None
    ) -> tuple[int | None, int | None]:
        """Return a lower and an upper bound, each `None` if none is known."""
    def simplify(self, *, assuming: str | Iterable[str] | None = None) -> SymInt:
        """Rewrite it by assumptions such as `"n >= 3"` and `"m == n"`."""
    def prove(
        self,
        comparison: Literal["==", "!=", "<", "<=", ">", ">="],
        other: _Size,
        *,
        assuming: str | Iterable[str] | None = None,
    ) -> bool | None:
        """Return whether the comparison always holds or never does; `None` if neither is shown."""
    def __add__(self, other: SupportsIndex, /) -> SymInt:
        """Return `self + other`."""
    def __radd__(self, other: SupportsIndex, /) -> SymInt:
        """Return `other + self`."""
    def __sub__(self, other: SupportsIndex, /) -> SymInt:
        """Return `self - other`."""
    def __rsub__(self, other: SupportsIndex, /) -> SymInt:
        """Return `other - self`."""
    def __mul__(self, other: SupportsIndex, /) -> SymInt:
        """Return `self * other`."""
    def __rmul__(self, other: SupportsIndex, /) -> SymInt:
        """Return `other * self`."""
    def __floordiv__(self, other: SupportsIndex, /) -> SymInt:
        """Return `self // other`. A symbolic divisor is taken not to be zero."""
    def __rfloordiv__(self, other: SupportsIndex, /) -> SymInt:
        """Return `other // self`."""
    def __mod__(self, other: SupportsIndex, /) -> SymInt:
        """Return `self % other`. A symbolic divisor is taken not to be zero."""
    def __rmod__(self, other: SupportsIndex, /) -> SymInt:
        """Return `other % self`."""
    def __neg__(self) -> SymInt:
        """Return `-self`."""
    def __index__(self) -> int:
        """Return the value of a constant. Anything else raises `TypeError`."""
    def __bool__(self) -> bool:
        """Return whether a constant is not zero. Anything else raises `TypeError`."""
    def __eq__(self, other: object, /) -> bool:
        """Compare normal forms. A constant equals its `int`."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class ShapeSymbol:
    """One size of a shape: a number, a symbol or an expression. `str` gives PyTorch's form."""

    def __new__(cls, size: _Size) -> Self:
        """Make a size. One that is known to be negative raises `ValueError`."""
    @staticmethod
    def from_static_size(size: SupportsIndex) -> ShapeSymbol:
        """Return a size that is a plain number."""
    @staticmethod
    def new_symbol() -> ShapeSymbol:
        """Return an unknown size that equals no other."""
    def is_static(self) -> bool:
        """Return whether it is a plain number."""
    def static_size(self) -> int:
        """Return the number that it is. A symbolic size raises `ValueError`."""
    def value(self) -> SymInt:
        """Return it as an expression."""
    def merge(self, other: _Size) -> ShapeSymbol:
        """Return the size itself if both are the same number, and otherwise a new symbol."""
    def __index__(self) -> int:
        """Return the number that it is. A symbolic size raises `TypeError`."""
    def __bool__(self) -> bool:
        """Return whether a static size is not zero. A symbolic size raises `TypeError`."""
    def __eq__(self, other: object, /) -> bool:
        """Compare values, as `SymInt` does."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class SymbolicShape:
    """The sizes of a tensor, whose rank may be unknown and whose sizes may be symbolic.

    Where the rank is unknown, `len`, indexing and iteration raise `ValueError`. `str` gives
    PyTorch's form.
    """

    def __new__(cls, sizes: _Shape = None) -> Self:
        """Make a shape with a new symbol for each `None`; with no sizes, an unranked one."""
    @staticmethod
    def unranked() -> SymbolicShape:
        """Return a shape of unknown rank."""
    @staticmethod
    def from_rank(rank: SupportsIndex | None) -> SymbolicShape:
        """Return a shape of `rank` new symbols."""
    @staticmethod
    def from_sizes(sizes: _Integers) -> SymbolicShape:
        """Return a shape of plain numbers."""
    @staticmethod
    def from_optional_sizes(sizes: Iterable[SupportsIndex | None]) -> SymbolicShape:
        """Return a shape of plain numbers, with a new symbol for each `None`."""
    @staticmethod
    def from_symbols(sizes: Iterable[_Size]) -> SymbolicShape:
        """Return a shape of just these sizes."""
    def rank(self) -> int | None:
        """Return the number of dimensions."""
    def sizes(self) -> list[ShapeSymbol] | None:
        """Return the sizes."""
    def symbolic_dims(self) -> list[bool] | None:
        """Return, for each size, whether it is symbolic."""
    def is_complete(self) -> bool:
        """Return whether it is ranked and every size is a plain number."""
    def at(self, index: SupportsIndex) -> ShapeSymbol:
        """Return one size. A negative index counts from the end."""
    def merge(self, other: _Shape) -> SymbolicShape:
        """Keep the rank and the numbers on which both agree. Every other size is a new symbol."""
    def dump(self) -> None:
        """Print PyTorch's form to `sys.stdout`."""
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> ShapeSymbol:
        """Return one size, as `at` does."""
    @overload
    def __getitem__(self, index: slice, /) -> SymbolicShape:
        """Return a shape of some of the sizes."""
    def __len__(self) -> int:
        """Return the rank."""
    def __iter__(self) -> Iterator[ShapeSymbol]:
        """Iterate over the sizes."""
    def __bool__(self) -> bool:
        """Return true, whatever the rank."""
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Return the sizes of a complete shape as an `int64` array."""
    def __eq__(self, other: object, /) -> bool:
        """Compare size by size, with a shape or a tuple. Two different symbols are unequal."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class Stride:
    """What is known of one dimension's stride. `str` gives PyTorch's form."""

    def __new__(
        cls,
        stride_index: SupportsIndex | None = None,
        contiguous: bool | None = None,
        stride: SupportsIndex | None = None,
    ) -> Self:
        """Make one from its parts, each `None` if unknown."""
    @property
    def stride_index(self) -> int | None:
        """Which dimension it is."""
    @property
    def contiguous(self) -> bool | None:
        """Whether it follows the dimension inside it with no gap."""
    @property
    def stride(self) -> int | None:
        """The step between its elements, counted in elements. It may be negative."""
    def is_complete(self) -> bool:
        """Return whether all three parts are known."""
    def merge(self, other: Stride | None) -> Stride | None:
        """Keep the parts on which both agree; return `None` if there are none."""
    def __eq__(self, other: object, /) -> bool:
        """Compare all three parts."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class LongVaryingShape:
    """A list of integers whose length, or any entry, may be unknown.

    Where the length is unknown, `len`, indexing and iteration raise `ValueError`. `str` gives
    PyTorch's form.
    """

    def __new__(cls, sizes: _Longs = None) -> Self:
        """Make a list of these entries; with none given, one of unknown length."""
    @staticmethod
    def from_rank(rank: SupportsIndex | None) -> LongVaryingShape:
        """Return a list of `rank` unknown entries."""
    def size(self) -> int | None:
        """Return the length."""
    def sizes(self) -> list[int | None] | None:
        """Return the entries."""
    def concrete_sizes(self) -> list[int] | None:
        """Return the entries, if there is no unknown one."""
    def is_complete(self) -> bool:
        """Return whether every entry is known."""
    def merge(self, other: _Longs) -> LongVaryingShape:
        """Keep the length and the entries on which both agree."""
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> int | None:
        """Return one entry. A negative index counts from the end."""
    @overload
    def __getitem__(self, index: slice, /) -> LongVaryingShape:
        """Return a list of some of the entries."""
    def __len__(self) -> int:
        """Return the length."""
    def __iter__(self) -> Iterator[int | None]:
        """Iterate over the entries."""
    def __bool__(self) -> bool:
        """Return true, whatever the length."""
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """Return the entries of a complete list as an `int64` array."""
    def __eq__(self, other: object, /) -> bool:
        """Compare entry by entry, with another of its class or with a tuple."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class StrideVaryingShape:
    """A list of `Stride`s, innermost dimension first, whose length or any entry may be unknown.

    A `Stride` of which nothing is known is stored as `None`. Otherwise it behaves as a
    `LongVaryingShape` does.
    """

    def __new__(cls, sizes: _Strides = None) -> Self:
        """Make a list of these entries; with none given, one of unknown length."""
    @staticmethod
    def from_rank(rank: SupportsIndex | None) -> StrideVaryingShape:
        """Return a list of `rank` unknown entries."""
    def size(self) -> int | None:
        """Return the length."""
    def sizes(self) -> list[Stride | None] | None:
        """Return the entries."""
    def concrete_sizes(self) -> list[Stride] | None:
        """Return the entries, if none is `None`."""
    def is_complete(self) -> bool:
        """Return whether every part of every entry is known."""
    def merge(self, other: _Strides) -> StrideVaryingShape:
        """Merge entry by entry, if the lengths agree."""
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Stride | None:
        """Return one entry. A negative index counts from the end."""
    @overload
    def __getitem__(self, index: slice, /) -> StrideVaryingShape:
        """Return a list of some of the entries."""
    def __len__(self) -> int:
        """Return the length."""
    def __iter__(self) -> Iterator[Stride | None]:
        """Iterate over the entries."""
    def __bool__(self) -> bool:
        """Return true, whatever the length."""
    def __eq__(self, other: object, /) -> bool:
        """Compare entry by entry, with another of its class or with a tuple."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class Device:
    """Where a tensor's memory is. `cuda` and `cuda:0` differ, as in PyTorch."""

    def __new__(cls, device: _Device, index: SupportsIndex | None = None) -> Self:
        """Make a device from text such as `"cuda:1"`, or from a kind and an index."""
    def type(self) -> str:
        """Return its kind, such as `"cuda"`."""
    def index(self) -> int | None:
        """Return which device of its kind it is, if that is said."""
    def __eq__(self, other: object, /) -> bool:
        """Compare with a device, or with its text."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class Dimname:
    """The name of a dimension, or the wildcard of one that has none. `str` gives PyTorch's form."""

    def __new__(cls, name: _Name) -> Self:
        """Make a name. `None` and `"*"` give the wildcard."""
    @staticmethod
    def from_symbol(text: str) -> Dimname:
        """Return the name with this text, or the wildcard for `"*"`."""
    @staticmethod
    def wildcard() -> Dimname:
        """Return the wildcard."""
    @staticmethod
    def is_valid_name(text: str) -> bool:
        """Return whether the text is ASCII letters, digits and `_`, and starts with no digit."""
    @staticmethod
    def unify_from_right(names: Iterable[_Name], other: Iterable[_Name]) -> list[Dimname]:
        """Return the names of a broadcast. A clash or a misaligned name raises `ValueError`."""
    def name(self) -> str | None:
        """Return its text, or `None` for the wildcard."""
    def is_wildcard(self) -> bool:
        """Return whether it is the wildcard."""
    def is_basic(self) -> bool:
        """Return whether it is a real name."""
    def unify(self, other: _Name) -> Dimname | None:
        """Return the name that serves for both, or `None` if they are two different names."""
    def matches(self, other: _Name) -> bool:
        """Return whether the two unify."""
    def __eq__(self, other: object, /) -> bool:
        """Compare with a `Dimname`, or with what `name` returns."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

@final
class NamedTensorMeta:
    """One name for each dimension of a tensor. At least one is no wildcard, and none repeats."""

    __hash__: None  # type: ignore[assignment]

    def __new__(cls, names: Iterable[_Name]) -> Self:
        """Check the names and hold them."""
    def names(self) -> list[Dimname]:
        """Return the names."""
    def set_names(self, names: Iterable[_Name]) -> None:
        """Replace the names by as many others. On failure nothing changes."""
    def slow_dim(self) -> int:
        """Return the number of dimensions."""
    def check_invariants(self) -> None:
        """Check the names again. They can only be set through this check, so it passes."""
    def clone(self) -> NamedTensorMeta:
        """Return an independent copy."""
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Dimname:
        """Return one name. A negative index counts from the end."""
    @overload
    def __getitem__(self, index: slice, /) -> list[Dimname]:
        """Return some of the names."""
    def __len__(self) -> int:
        """Return the number of dimensions."""
    def __iter__(self) -> Iterator[Dimname]:
        """Iterate over the names."""
    def __eq__(self, other: object, /) -> bool:
        """Compare name by name."""

_Axis: TypeAlias = SupportsIndex | str | Dimname
_Pattern: TypeAlias = Iterable[_Name | EllipsisType]

@final
class DimNames:
    """The names of any array, and the rules that pass them on. A clash is a `ShapeError`."""

    @staticmethod
    def unnamed(rank: int) -> DimNames:
        """A wildcard for each dimension."""
    def as_tuple(self) -> tuple[str | None, ...]: ...
    def meta(self) -> NamedTensorMeta | None:
        """A copy of the names, unless all are wildcards."""
    def __contains__(self, name: str, /) -> bool: ...
    def __len__(self) -> int: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def axis(self, dim: _Axis) -> int:
        """The position of a dimension, counted from 0."""
    def axes(self, dims: Iterable[_Axis]) -> list[int]:
        """The positions of some dimensions, of which none may be given twice."""
    def run(self, dims: Iterable[_Axis]) -> tuple[int, int]:
        """The start and the stop of dimensions that follow each other."""
    def moved(self, sources: Sequence[int | None]) -> DimNames:
        """Each dimension is the old one at its source, or else new."""
    def without(self, axes: Sequence[int]) -> DimNames: ...
    def spliced(self, start: int, stop: int, new: Iterable[_Name]) -> DimNames:
        """With `new` in the place of one or more dimensions."""
    def padded(self, rank: int) -> DimNames:
        """With wildcards in front, up to `rank`."""
    def outer(self, other: DimNames) -> DimNames: ...
    def broadcast(self, other: DimNames) -> DimNames: ...
    def joined(self, other: DimNames) -> DimNames:
        """As a broadcast, but between equal ranks."""
    def matmul(self, other: DimNames) -> DimNames: ...
    def indexed(
        self, key: Sequence[int | slice | EllipsisType | tuple[DimNames, bool] | None]
    ) -> DimNames:
        """After indexing. A pair has the names of an array, and whether it is a mask."""
    def renamed(self, names: _Pattern) -> DimNames: ...
    def renamed_by(self, old: Iterable[_Name], new: Iterable[_Name]) -> DimNames: ...
    def refined(self, names: _Pattern) -> DimNames: ...
    def aligned(self, names: _Pattern) -> tuple[DimNames, list[int | None]]:
        """The names in the order given, and for each its old position unless it is new."""

@disjoint_base
class WithNames:
    """The fields of a `NamedArray`. In a trace, the array is a proxy."""

    def __new__(cls, array: Any, names: DimNames) -> Self: ...
    @property
    def _array(self) -> Any: ...
    @property
    def _names(self) -> DimNames: ...
    def _combined(self, function: Callable[[Any, Any], Any], other: object) -> Any:
        """`function` of the two plain operands, under the names of their broadcast."""

@final
class TraceState:
    """The sizes that a trace will meet, in order, and the outputs that it has produced."""

    sym_sizes_index: int
    """The position of the next entry to hand out."""

    def __new__(cls, sym_sizes: Iterable[_Size | None], num_outputs: SupportsIndex) -> Self:
        """Start at the first size, with `num_outputs` outputs that are all `None`."""
    @property
    def sym_sizes(self) -> list[SymInt | None]:
        """One entry for each size, `None` where it is static. Assign it whole."""
    @sym_sizes.setter
    def sym_sizes(self, value: Iterable[_Size | None]) -> None: ...
    @property
    def outputs(self) -> list[Any]:
        """One slot for each output, `None` until it is defined. Assign a slot, or the whole."""
    @outputs.setter
    def outputs(self, value: Iterable[Any]) -> None: ...
    def next_sym_size(self) -> SymInt | None:
        """Return the entry under the cursor, and advance. Past the end, raise `IndexError`."""
    def debug_asserts(self) -> None:
        """Raise `ValueError` unless the cursor is just past the last size."""
    def __setstate__(self, state: tuple[int, list[Any]]) -> None:
        """Restore the cursor and the outputs of a pickle."""

@final
class TensorType:
    """What is known of a tensor: its dtype, device, sizes and strides. `None` means unknown.

    It prints in the notation that `parse` reads. Each `with_` method returns a new type, which
    keeps the other fields and is not inferred.
    """

    @staticmethod
    def create(tensor: object) -> TensorType:
        """Return the most exact type of an array from any library, reading only its header."""
    @staticmethod
    def create_from_sizes_strides(
        scalar_type: DTypeLike | None,
        device: _Device | None,
        sizes: _Longs,
        strides: _Longs,
        requires_grad: bool | None = None,
        *,
        undefined: bool | None = ...,
        tensor_contiguity: bool = False,
    ) -> TensorType:
        """Return a type with the properties of these strides, which count elements.

        An unknown size becomes a new symbol, and one unknown stride leaves all of them unknown.
        `undefined` is false unless given. `tensor_contiguity` marks every dimension contiguous.
        """
    @staticmethod
    def create_from_symbolic(
        scalar_type: DTypeLike | None,
        device: _Device | None,
        sizes: _Shape,
        stride_properties: _Strides = None,
        requires_grad: bool | None = None,
        *,
        undefined: bool | None = ...,
    ) -> TensorType:
        """Return the type with just these fields. `undefined` is false unless given."""
    @staticmethod
    def create_from_dim(
        scalar_type: DTypeLike | None,
        device: _Device | None,
        dim: SupportsIndex | None,
        requires_grad: bool | None = None,
    ) -> TensorType:
        """Return a type with `dim` new symbols for sizes, and unknown strides."""
    @staticmethod
    def create_contiguous(scalar_type: DTypeLike, device: _Device, sizes: _Integers) -> TensorType:
        """Return the type of a dense, row-major tensor."""
    @staticmethod
    def from_number_type(number_type: type) -> TensorType:
        """Return the type of a `bool`, `int`, `float`, `complex` or `Number` held as a tensor."""
    @staticmethod
    def from_annotation(annotation: object) -> TensorType:
        """Return a type that every array has which an annotation takes.

        `Float32[np.ndarray, "n 3"]` is `float32[n, 3]`. What a type cannot say is left unknown: the
        dtype of `Float`, the size of `#n`, the rank of `*batch`. The members of a union are merged.
        """
    @staticmethod
    def from_bool_type() -> TensorType:
        """Return the type of a `bool` held as a tensor."""
    @staticmethod
    def get() -> TensorType:
        """Return the type of every defined tensor."""
    @staticmethod
    def get_inferred() -> TensorType:
        """Return `get()`, marked as assumed for want of an annotation."""
    @staticmethod
    def parse(text: builtins.str) -> TensorType:
        """Read notation such as `"float32[batch, 2*n+1, 3]"`."""
    @staticmethod
    def contiguous_strides_of(
        sizes: _Integers, *, memory_format: MemoryFormat | builtins.str = "contiguous"
    ) -> list[int]:
        """Return the strides, in elements, of a new tensor of these sizes."""
    def scalar_type(self) -> np.dtype[Any] | Literal["bfloat16"] | None:
        """Return the dtype. Without `ml_dtypes` installed, bfloat16 is given by its name."""
    def device(self) -> Device | None:
        """Return the device."""
    def dim(self) -> int | None:
        """Return the rank."""
    def sizes(self) -> LongVaryingShape:
        """Return the sizes, with each symbolic one unknown."""
    def symbolic_sizes(self) -> SymbolicShape:
        """Return the sizes, symbols included."""
    def strides(self) -> LongVaryingShape:
        """Return the stride of each dimension, in elements."""
    def stride_properties(self) -> StrideVaryingShape:
        """Return what is known of each stride, from the innermost dimension to the outermost."""
    def numel(self) -> int | None:
        """Return the number of elements, if every size is static. It must fit in 64 bits."""
    def requires_grad(self) -> bool | None:
        """Return whether gradients are recorded for it."""
    def may_require_grad(self) -> bool:
        """Return `requires_grad()`, or true if that is unknown."""
    def undefined(self) -> bool | None:
        """Return whether it is PyTorch's undefined tensor, which is `None` here."""
    def is_complete(self) -> bool:
        """Return whether the dtype, the device, the sizes and the strides are all known."""
    def is_summarized(self) -> bool:
        """Return whether any field is unknown."""
    def is_inferred_type(self) -> bool:
        """Return whether it is `get_inferred()`."""
    def with_scalar_type(self, scalar_type: DTypeLike | None) -> TensorType:
        """Replace the dtype."""
    def with_device(self, device: _Device | None) -> TensorType:
        """Replace the device."""
    def with_requires_grad(self, requires_grad: bool | None) -> TensorType:
        """Replace `requires_grad`."""
    def with_undefined(self) -> TensorType:
        """Set `undefined` to true."""
    def with_possibly_undefined(self) -> TensorType:
        """Make `undefined` unknown."""
    def with_dim(self, dim: SupportsIndex | None) -> TensorType:
        """Give it `dim` new symbols for sizes, and unknown strides."""
    def with_symbolic_shapes(self, sizes: _Shape) -> TensorType:
        """Replace the sizes, and keep the stride properties."""
    def with_strides(self, stride_properties: _Strides) -> TensorType:
        """Replace the stride properties."""
    def with_sizes(self, sizes: _Integers) -> TensorType:
        """Give it these sizes, dense and row-major."""
    def with_sizes_strides(self, sizes: _Integers, strides: _Integers) -> TensorType:
        """Give it these sizes, and the properties of these strides, which count elements."""
    def dimensioned_only(self) -> TensorType:
        """Forget the sizes and the strides, but not the rank."""
    def contiguous(self) -> TensorType:
        """Make it dense and row-major. Its sizes must be static."""
    def merge(self, other: TensorType, *, merge_sizes: bool = True) -> TensorType:
        """Return the type that knows what both know; without `merge_sizes`, with these sizes."""
    def match_tensor(self, tensor: object, *, grad_enabled: bool = True) -> bool:
        """Return whether an array agrees with all that is known. `None` is the undefined tensor.

        An array counts as requiring gradients only while `grad_enabled`.
        """
    def is_subtype_of(self, other: object) -> bool:
        """Return whether it knows all that `other` does: a type, a class or a `typing` form."""
    def is_subtype_of_ext(self, other: object) -> tuple[bool, str]:
        """Return `is_subtype_of(other)` and, if that is false, which field differs and how."""
    def is_identical(self, other: TensorType) -> bool:
        """Return whether they are the same in every way, symbols and the inferred mark included."""
    @staticmethod
    def kind() -> TypeKind:
        """Return `TypeKind.TensorType`."""
    def annotation_str(self) -> builtins.str:
        """Return `"Tensor"`, as TorchScript annotates any tensor."""
    def str(self) -> builtins.str:
        """Return `"Tensor"`, as PyTorch does. The builtin `str` gives our notation."""
    def repr_str(self) -> builtins.str:
        """Return `"Tensor"` or `"Tensor (inferred)"`."""
    def torch_str(self, *, symbols: bool = False) -> builtins.str:
        """Return PyTorch's form, such as `Float(2, *)`. With `symbols`, each `*` is `SS(..)`."""
    def contained_types(self) -> list[TensorType]:
        """Return an empty list: a tensor type contains no other."""
    def contained_type_size(self) -> int:
        """Return 0."""
    def contained_type(self, index: SupportsIndex) -> TensorType:
        """Raise `IndexError`."""
    def with_contained(self, contained_types: Iterable[object]) -> TensorType:
        """Return this type if there are no contained types, and otherwise raise `ValueError`."""
    def create_with_contained(self, contained_types: Iterable[object]) -> TensorType:
        """Do as `with_contained` does."""
    def has_free_variables(self) -> bool:
        """Return false: a symbolic size is no type variable."""
    def is_union_type(self) -> bool:
        """Return false."""
    def is_module(self) -> bool:
        """Return false."""
    def __eq__(self, other: object, /) -> bool:
        """Compare as PyTorch does: any symbolic size equals any other. See `is_identical`."""
    def __hash__(self) -> int:
        """Hash consistently with `==`."""

"""The model under construction: tensors, the operators that make them, and checks.

Equal operators are made once, and `protos` drops those that no output needs. So a rule may ask for
a value again, or make one that it does not use, at no cost to the model.

ONNX has no assertion. A *check* is a `Gather` whose index is out of bounds unless a condition
holds, and whose name says what was assumed. Its result is a zero, the *token*, on which the next
check depends. So does whatever has passed through `checked`, and no optimiser can drop a check.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, TypeAlias

from anyshape._base.errors import TraceError
from anyshape._base.originals import np
from anyshape._tracer.trace import Location
from anyshape._transforms.specialization import located

Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
Bounds: TypeAlias = tuple[int, int]

LEAST, GREATEST = -(2**63), 2**63 - 1
BOOL, UINT8, INT32, INT64, UINT64 = map(np.dtype, ("?", "u1", "i4", "i8", "u8"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("f2", "f4", "f8"))

_Operator: TypeAlias = Callable[["Tensor", "Tensor | float"], "Tensor"]


def _operator(kind: str, dtype: DType | None = None, *, is_reflected: bool = False) -> _Operator:
    def apply(a: Tensor, b: Tensor | float) -> Tensor:
        operands = a, tensor(b, a.dtype)
        return op(kind, *operands[:: -1 if is_reflected else 1], dtype=dtype)

    return apply


@dataclass(eq=False)
class Tensor:
    """A value of the model. Its operators are ONNX's, so `/` on integers rounds towards zero."""

    name: str
    dtype: DType
    rank: int
    value: Array | None = None
    """The elements of a constant."""
    after: int = 0
    """The serial number of the last check that it depends on."""
    bounds: Bounds = (LEAST, GREATEST)
    """For a size or an int, what it lies between in any run that passes the checks so far."""

    __add__, __radd__ = _operator("Add"), _operator("Add", is_reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", is_reflected=True)
    __lt__, __le__ = _operator("Less", BOOL), _operator("LessOrEqual", BOOL)
    __gt__, __ge__ = _operator("Greater", BOOL), _operator("GreaterOrEqual", BOOL)
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    equals = _operator("Equal", BOOL)

    def within(self, low: int, high: int) -> Tensor:
        """The same tensor with other bounds, which need hold only where the result is used."""
        return replace(self, bounds=(low, high))

    def __neg__(self) -> Tensor:
        return 0 - self if self.dtype.kind == "u" else op("Neg", self)

    def __abs__(self) -> Tensor:
        return op("Abs", self)

    def __invert__(self) -> Tensor:
        return op("Not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError("only a run can tell the value of a tensor")


Int: TypeAlias = int | Tensor
"""A number that is known now, or an `int64` scalar."""


class Operation(NamedTuple):
    kind: str
    name: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    attributes: dict[str, Any]


@dataclass(eq=False)
class Block:
    """The main graph, or a body. A body sees the tensors of the blocks around it."""

    made: ChainMap[Hashable, list[Tensor]] = field(default_factory=ChainMap)
    token: Tensor | None = None
    inputs: list[Tensor] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)


class Net:
    def __init__(self, name: str) -> None:
        self.name, self.block = name, Block()
        self.initializers: dict[str, Array] = {}
        self.constants: dict[Hashable, Tensor] = {}
        self.location: Location | None = None
        """The user's line that is being translated."""
        self.callee: str | None = None
        """The function of NumPy's that this line has called, while its steps are translated."""
        self.serials = itertools.count(1)
        self._names: set[str] = set()

    def unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def new_tensor(self, dtype: DType, rank: int, after: int = 0) -> Tensor:
        return Tensor(self.unique(f"_{next(self.serials)}"), dtype, rank, after=after)

    def move_to(self, location: Location | None) -> None:
        if not self.callee:
            self.location = location

    def label(self, text: str) -> str:
        """A name for an operation, which onnxruntime shows if that fails."""
        place = self.location
        line = f" ({os.path.basename(place.file)}:{place.line})" if place else ""
        return f"{text}{line} #{next(self.serials)}"

    @contextlib.contextmanager
    def inside(self, block: Block | None = None) -> Iterator[Block]:
        """Adds operations to a new body, or to one that was begun here before."""
        outer = self.block
        self.block = block or Block(outer.made.new_child(), outer.token)
        try:
            yield self.block
        finally:
            self.block = outer


_NET: ContextVar[Net] = ContextVar("net")
net = _NET.get


@contextlib.contextmanager
def building(name: str) -> Iterator[Net]:
    previous = _NET.set(Net(name))
    try:
        yield net()
    finally:
        _NET.reset(previous)


def refuse(reason: str, advice: str = "") -> NoReturn:
    within = f", in `{net().callee}`" if net().callee else ""
    text = f"{net().name} cannot be exported to ONNX because {reason}{within}"
    raise TraceError(located(text, net().location, advice))


def constant(value: object, dtype: DType | None = None) -> Tensor:
    with np.errstate(all="ignore"):
        array = np.array(value, dtype)
    key, known = (array.dtype.str, array.shape, array.tobytes()), net().constants
    if key not in known:
        known[key] = made = net().new_tensor(array.dtype, array.ndim)
        made.value = net().initializers[made.name] = array
        if array.dtype == INT64 and not array.ndim:
            made.bounds = int(array), int(array)
    return known[key]


def tensor(value: Tensor | float, dtype: DType = INT64) -> Tensor:
    """`value` itself, or the constant of a Python number."""
    return value if isinstance(value, Tensor) else constant(value, dtype)


def emit(
    kind: str,
    inputs: Sequence[Tensor | None],
    types: Sequence[tuple[DType, int]],
    attributes: dict[str, Any],
    text: str = "",
) -> list[Tensor]:
    """The results of an operator, given the dtype and the rank of each."""
    block = net().block
    names = ("" if x is None else x.name for x in inputs)
    key = (kind, *names, *sorted(attributes.items()))
    if key not in block.made:
        after = max((x.after for x in inputs if x is not None), default=0)
        block.made[key] = outputs = [net().new_tensor(*each, after) for each in types]
        name = net().label(text or kind)
        block.operations.append(Operation(kind, name, inputs, outputs, attributes))
    return block.made[key]


def op(
    kind: str,
    *inputs: Tensor,
    dtype: DType | None = None,
    rank: int | None = None,
    **attributes: Hashable,
) -> Tensor:
    """The one result of an operator. Unless they are given, its dtype and rank are as for `Add`."""
    dtype = inputs[0].dtype if dtype is None else dtype
    rank = max(x.rank for x in inputs) if rank is None else rank
    return emit(kind, inputs, [(dtype, rank)], attributes)[0]


def check(holds: Tensor | bool, assumption: str) -> None:
    """Makes a run fail unless the scalar `holds` is true."""
    holds, block = tensor(holds, BOOL), net().block
    if (holds.value is not None and holds.value) or holds.name in block.made:
        return
    token = constant(0) if block.token is None else block.token
    index = op("Where", holds, token, constant(1), dtype=INT64)
    within = f", in {net().callee}" if net().callee else ""
    text = f"it was assumed that {assumption}{within}"
    block.made[holds.name] = emit("Gather", [constant([0]), index], [(INT64, 0)], {}, text)
    (block.token,) = block.made[holds.name]
    block.token.after = next(net().serials)


def checked(x: Tensor) -> Tensor:
    """`x`, once all the checks so far have passed."""
    token = net().block.token
    if token is None or x.after >= token.after:
        return x
    if x.dtype == INT64 and not x.rank:
        return (x + token).within(*x.bounds)
    shape = op("Shape", x, dtype=INT64, rank=1)
    return op("Reshape", x, shape + token, rank=x.rank, allowzero=1)

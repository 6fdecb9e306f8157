"""The rules of products.

As in a matrix product, the names of dimensions that are summed over are dropped and not compared.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import is_single, listed
from anyshape._core import DimNames
from anyshape._ops.legacy.tables import rule_of
from anyshape._ops.rules.names import NO_NAMES, raveled

Label = str | int
"""A letter of `einsum`, or the place from the end of a dimension that `...` stands for."""


def _without(names: DimNames, *dims: int) -> DimNames:
    return names.without(names.axes(dims))


def _of_two(x1: object, x2: object, /, out: object = None, *, axis: int = -1) -> None:
    """The parameters of the generalised ufuncs."""


def _operands(call: Call) -> tuple[DimNames, DimNames]:
    # `@=` spells out the default, in which each operand's core dimensions are its last.
    for axes in map(listed, call["axes"] or ()):
        if axes != list(range(-len(axes), 0)):
            call.refuse("with `axes`")
    return call.names(0), call.names(1)


@rule_of("matmul linalg.matmul", _of_two)
def _matmul(call: Call) -> DimNames:
    return DimNames.matmul(*_operands(call))


@rule_of("matvec", _of_two)
def _matvec(call: Call) -> DimNames:
    matrices, vectors = _operands(call)
    return _without(matrices.matmul(vectors.moved([*range(len(vectors)), None])), -1)


@rule_of("vecmat", _of_two)
def _vecmat(call: Call) -> DimNames:
    vectors, matrices = _operands(call)
    rows = vectors.moved([*range(len(vectors) - 1), None, vectors.axis(-1)])
    return _without(rows.matmul(matrices), -2)


def _shared_axis(call: Call, a: DimNames, b: DimNames) -> int:
    """The `axis` that NumPy looks for in both operands. A name becomes a place from the end."""
    if isinstance(name := call["axis"], str):
        a.broadcast(b)
        holder = a if name in a else b
        call["axis"] = holder.axis(name) - len(holder)
    return int(call["axis"])


@rule_of("vecdot linalg.vecdot", _of_two)
def _vecdot(call: Call) -> DimNames:
    if call["keepdims"]:
        call.refuse("with `keepdims`")
    a, b = _operands(call)
    axis = _shared_axis(call, a, b)
    return _without(a, axis).broadcast(_without(b, axis))


@rule_of("cross linalg.cross")
def _cross(call: Call) -> DimNames:
    a, b = _operands(call)
    if call["axis"] is None:
        if (call["axisa"], call["axisb"], call["axisc"]) != (-1, -1, -1):
            call.refuse("with `axisa`, `axisb` or `axisc`")
    elif _shared_axis(call, a, b) != -1 and len(a) != len(b):
        call.refuse("along any but the last axis of arrays of two ranks")
    return a.broadcast(b)


@rule_of("dot", lambda a, b, out=None: None)
def _dot(call: Call) -> DimNames:
    a, b = _operands(call)
    return _without(a, -1).outer(_without(b, -min(len(b), 2))) if a and b else a.broadcast(b)


@rule_of("inner", lambda a, b, /: None)
def _inner(call: Call) -> DimNames:
    a, b = _operands(call)
    return _without(a, -1).outer(_without(b, -1)) if a and b else a.broadcast(b)


@rule_of("vdot", lambda a, b, /: None)
def _vdot(call: Call) -> DimNames:
    return NO_NAMES


@rule_of("outer linalg.outer")
def _outer(call: Call) -> DimNames:
    return DimNames.outer(*map(raveled, _operands(call)))


@rule_of("ufunc.outer", lambda a, b, /: None)
def _ufunc_outer(call: Call) -> DimNames:
    return DimNames.outer(*_operands(call))


@rule_of("tensordot linalg.tensordot")
def _tensordot(call: Call) -> DimNames:
    a, b, axes = call.names(0), call.names(1), call["axes"]
    if isinstance(axes, str):
        axes = (axes, axes)
    elif is_single(axes):
        axes = (range(-axes, 0), range(axes))
    left, right = (names.axes(listed(dims)) for names, dims in zip((a, b), axes, strict=True))
    call["axes"] = (left, right)
    return a.without(left).outer(b.without(right))


def _labels(term: str, rank: int) -> list[Label]:
    before, dots, after = term.partition("...")
    return [*before, *range(len(before + after) - rank if dots else 0, 0), *after]


def _name_of(label: Label, each: list[DimNames], terms: list[list[Label]]) -> DimNames:
    """The one name that the operands have for `label`. A diagonal has neither of its two."""
    pairs = zip(each, terms, strict=True)
    given = (names.moved([term.index(label)]) for names, term in pairs if term.count(label) == 1)
    return reduce(DimNames.broadcast, given, DimNames.unnamed(1))


@rule_of("einsum")
def _einsum(call: Call) -> DimNames:
    subscripts, *operands = call.args
    if not isinstance(subscripts, str):
        call.refuse("with lists of subscripts")
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    each = [call.names_of(operand) for operand in operands]
    terms = [_labels(term, len(x)) for term, x in zip(inputs.split(","), each, strict=False)]
    if inputs.count(",") + 1 != len(each) or [*map(len, terms)] != [*map(len, each)]:
        raise ValueError(f"{subscripts!r} does not fit arrays with the names {each}")
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        result = "..." + "".join(sorted(x for x in counts if type(x) is str and counts[x] == 1))
    output = _labels(result, len(result) - 3 + sum(type(x) is int for x in counts))
    return reduce(DimNames.outer, (_name_of(label, each, terms) for label in output), NO_NAMES)

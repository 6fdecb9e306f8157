"""`einsum`: a matrix product where the subscripts spell one, and else a fused sum of products.

`"ij,jk->ik"` is a `matmul`. `"ij,ij->i"` lines both operands up along the labels `ij`, multiplies
them and sums over `j`.

With `optimize`, operands are contracted two at a time, in the cheapest order at the traced sizes.
Guards keep that order while no other costs much less, so a plan serves sizes of like proportions.
"""

from __future__ import annotations

import functools
import itertools
import operator
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from anyshape import _core
from anyshape._base.names.calls import Call
from anyshape._base.originals import math, np
from anyshape._core import DimNames
from anyshape._ops.arrays.shapes import broadcast_to, transpose
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.linalg.products import matmul
from anyshape._ops.lowering.arguments import Out
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.operands import (
    as_array,
    as_type,
    can_broadcast,
    converted,
    dtype_of,
    is_sequence,
)
from anyshape._ops.lowering.out import write_out_exactly
from anyshape._ops.lowering.probing import DOT_FLAGS, dummy, einsum_sums_lone_axes_first
from anyshape._ops.lowering.views import allocated, copied, reshaped, with_axes_at
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import require_broadcast
from anyshape._ops.rules.names import NO_NAMES, UNNAMED_VECTOR
from anyshape._ops.rules.vjp import Pullback, stretched_to
from anyshape._tracer.trace import abandon, build
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import expect, is_data_dependent, prefer, to_sym

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Term(NamedTuple):
    """An array, and one letter for each of its axes."""

    array: TracedArray
    labels: str

    @property
    def sizes(self) -> dict[str, Size]:
        return dict(zip(self.labels, self.array.shape, strict=True))

    def along(self, labels: str) -> TracedArray:
        """The array with its axes in the order of `labels`, and of size 1 for those it lacks."""
        sizes = self.sizes
        places = [labels.index(label) for label in self.labels]
        return with_axes_at(self.array, places, [sizes.get(label, 1) for label in labels])


def _labels(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with one letter for each axis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    pairs = zip(inputs.split(","), ranks, strict=False)
    terms = [
        (term, rank - len(term.replace("...", "")) if "..." in term else 0) for term, rank in pairs
    ]
    # The axes of an ellipsis get Greek letters, which NumPy does not let a user write.
    spare = "".join(chr(0x3B1 + i) for i in range(max((width for _, width in terms), default=0)))
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    labels = [term.replace("...", spare[len(spare) - width :]) for term, width in terms]
    return labels, output.replace("...", spare)


def _parsed(subscripts: str, arrays: Sequence[TracedArray]) -> tuple[list[Term], str]:
    """The terms, and the labels of the result. NumPy has accepted `subscripts`."""
    inputs, output = _labels(subscripts, [a.ndim for a in arrays])
    terms = []
    for a, labels in zip(arrays, inputs, strict=True):
        term = Term(a, labels)
        sizes = term.sizes
        if not all(expect(n, "eq", sizes[c]) for n, c in zip(a.shape, labels, strict=True)):
            raise ValueError("the axes of a diagonal have different sizes")
        terms.append(Term(term.along("".join(sizes)), "".join(sizes)))
    return terms, output


def _all_labels(terms: Sequence[Term], output: str) -> str:
    """The labels of the result, and then those that are summed over."""
    return output + "".join(sorted({c for term in terms for c in term.labels} - set(output)))


def _as_matmul(left: Term, right: Term, output: str) -> Term | None:
    """The contraction as a stack of matrix products, if it is one."""
    shared = [c for c in left.labels if c in right.labels]
    stack, inner = ("".join(c for c in shared if (c in output) == kept) for kept in (True, False))
    rows, columns = ("".join(c for c in side.labels if c not in shared) for side in (left, right))
    if not (inner and rows and columns) or set(rows + columns) - set(output):
        return None
    common = broadcast_on_host(*([side.sizes[c] for c in shared] for side in (left, right)))
    sizes = left.sizes | right.sizes | dict(zip(shared, common, strict=True))

    def matrices(term: Term, *groups: str) -> TracedArray:
        labels = stack + "".join(groups)
        whole = broadcast_to(term.along(labels), [sizes[c] for c in labels])
        return reshaped(whole, [math.prod(sizes[c] for c in g) for g in (*stack, *groups)])

    product = matmul(matrices(left, rows, inner), matrices(right, inner, columns))
    labels = stack + rows + columns
    return Term(reshaped(product, [sizes[c] for c in labels]), labels)


def _contracted(terms: Sequence[Term], output: str, *, any_order: bool = False) -> TracedArray:
    labels = _all_labels(terms, output)
    # Without BLAS a matrix product is slower than a fused sum.
    is_pair_for_blas = len(terms) == 2 and terms[0].array.dtype.kind in "fc"
    if is_pair_for_blas and (product := _as_matmul(terms[0], terms[1], output)):
        found = product.along(output)
        return found if any_order else _in_operand_order(found, [t.along(labels) for t in terms])
    whole = functools.reduce(functools.partial(call, np.multiply), (t.along(labels) for t in terms))
    if summed := list(range(len(output), len(labels))):
        return TracedArray.result(build().reduce("add", whole.node, summed), whole.dtype)
    # NumPy adds each product to a zero, which changes -0.0.
    return call(np.add, whole, 0)


def _in_operand_order(result: TracedArray, operands: Sequence[TracedArray]) -> TracedArray:
    """`result` in the memory order that NumPy's iterator would choose for the lined-up operands."""
    shape = broadcast_on_host(*(each.shape for each in operands))
    # A tiny array over all the labels takes that order, and lends it without the summed axes.
    tiny = allocated(
        [2] * len(shape), result.dtype, "K", [broadcast_to(x, shape) for x in operands]
    )
    model = tiny[(..., *[0] * (len(shape) - result.ndim))]
    ordered = allocated(result.shape, result.dtype, "K", [model])
    ordered.assign(result.node)
    return ordered


# The order of the products, for `optimize`.

Pairs: TypeAlias = list[tuple[int, ...]]
"""An order: the positions of each pair, whose product then goes last. The final one is implied."""

_MOST_SEARCHED = 4
"""Four operands have 18 orders, and five have 180."""
_SLACK = 2
"""A plan is kept while its order costs at most this many times the best."""
_UNKNOWN_SIZE = 64


def _kept_labels(terms: Sequence[str], chosen: tuple[int, ...], output: str) -> str:
    """The labels of the `chosen` terms that another term has, or the result."""
    others = output + "".join(labels for i, labels in enumerate(terms) if i not in chosen)
    return "".join(dict.fromkeys(c for i in chosen for c in terms[i] if c in others))


def _steps(terms: Sequence[str], output: str) -> Iterator[tuple[tuple[int, ...], str, list[str]]]:
    """Each pair, the labels that its product loops over, and the terms that it leaves."""
    for pair in itertools.combinations(range(len(terms)), 2):
        rest = [labels for i, labels in enumerate(terms) if i not in pair]
        looped = "".join(sorted({c for i in pair for c in terms[i]}))
        yield pair, looped, [*rest, _kept_labels(terms, pair, output)]


def _orders(terms: Sequence[str], output: str) -> Iterator[tuple[Pairs, list[str]]]:
    """Each order, and the labels that each of its products loops over."""
    for pair, looped, rest in _steps(terms, output):
        if len(rest) == 1:
            yield [], [looped]
        for order, loops in _orders(rest, output):
            yield [pair, *order], [looped, *loops]


def _cost(loops: Sequence[str], sizes: Mapping[str, Any]) -> Any:
    return sum(math.prod(sizes.get(label, 1) for label in looped) for looped in loops)


def _greedy(terms: Sequence[str], sizes: Mapping[str, int], output: str) -> Pairs:
    """The order that always leaves the fewest elements."""
    order = []
    while len(terms) > 2:
        pair, _, terms = min(_steps(terms, output), key=lambda step: _cost(step[2], sizes))
        order.append(pair)
    return order


def _order_of(
    terms: Sequence[str], sizes: Mapping[str, Size], output: str, *, may_guess: bool
) -> Pairs | None:
    """A cheap order, or else a guess or `None`. A label with no size has size 1."""
    if len(terms) <= 2:
        return []
    examples = {label: build().example(to_sym(size)) for label, size in sizes.items()}
    guesses = {label: _UNKNOWN_SIZE if n is None else n for label, n in examples.items()}
    if len(terms) > _MOST_SEARCHED or any(map(is_data_dependent, sizes.values())):
        return _greedy(terms, guesses, output) if may_guess else None
    orders = list(_orders(terms, output))
    best, loops = min(orders, key=lambda each: _cost(each[1], guesses))
    if None not in examples.values():
        rivals = {tuple(sorted(others)) for _, others in orders} - {tuple(sorted(loops))}
        for others in sorted(rivals):
            prefer(_cost(loops, sizes), "le", _SLACK * _cost(others, sizes))
    return best


def _without_lone_axes(terms: list[Term], output: str) -> list[Term]:
    """The terms, each summed over the axes that neither another nor the result has."""
    labels, summed = [term.labels for term in terms], []
    for position, term in enumerate(terms):
        kept = _kept_labels(labels, (position,), output)
        summed.append(term if kept == term.labels else Term(_contracted([term], kept), kept))
    return summed


def _optimized(terms: list[Term], output: str, *, may_guess: bool = False) -> TracedArray | None:
    """The contraction in a cheap order, or `None` if the host must choose one on each call."""
    if len(terms) > 2 or (len(terms) == 2 and einsum_sums_lone_axes_first()):
        with ErrorState(all="ignore"):
            terms = _without_lone_axes(terms, output)
    labels = _all_labels(terms, output)
    shapes = [term.along(labels).shape for term in terms]
    if can_broadcast(shapes):
        sizes = dict(zip(labels, broadcast_on_host(*shapes), strict=True))
    else:
        sizes = {c: n for term in terms for c, n in term.sizes.items() if is_data_dependent(n)}
    order = _order_of([term.labels for term in terms], sizes, output, may_guess=may_guess)
    if order is None:
        return None
    # NumPy puts the later operand on the left, and BLAS's speed on thin matrices depends on that.
    for pair in order:
        kept = _kept_labels([term.labels for term in terms], pair, output)
        merged = Term(_contracted([terms[i] for i in pair[::-1]], kept, any_order=True), kept)
        terms = [*(term for i, term in enumerate(terms) if i not in pair), merged]
    return _contracted(terms[::-1], output, any_order=len(output) > 1)


def _spelled(axes: Any) -> str:
    """A list of axes as subscripts. Their order is that of the letters, with the capitals first."""
    if not is_sequence(axes):
        abandon("this form of `einsum` is not supported", "give the subscripts as a string")
    labels = [axis if axis is ... else operator.index(axis) for axis in axes]
    if any(label is not ... and not 0 <= label < len(_LETTERS) for label in labels):
        raise ValueError("subscript is not within the valid range [0, 52)")
    return "".join("..." if label is ... else _LETTERS[label] for label in labels)


def _with_subscripts(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, given operands that alternate with lists of their axes."""
    if type(args[0]) is str:
        return args[0], args[1:]
    output = f"->{_spelled(args[-1])}" if len(args) % 2 else ""
    return ",".join(map(_spelled, args[1::2])) + output, args[:-1:2]


def einsum(first: object, /, *rest: object, out: Out = None, optimize: Any = False) -> TracedArray:
    subscripts, operands = _with_subscripts((first, *rest))
    if type(optimize) not in (bool, str):
        abandon("this form of `einsum` is not supported", "give `optimize=True`")
    arrays = [as_array(operand) for operand in operands]
    model = np.einsum(subscripts, *dummy(arrays, 2), optimize=optimize)
    dtype, (terms, output) = dtype_of(model.dtype), _parsed(subscripts, arrays)
    labels = _all_labels(terms, output)
    if len(terms) == 1 and labels == output:
        view = terms[0].along(output)
        return write_out_exactly(view if output else view[()], out)

    def on_host() -> TracedArray:
        shape = broadcast_on_host(*(term.along(labels).shape for term in terms))[: len(output)]
        result = Result(dtype, shape, isinstance(model, np.generic))
        (found,) = host_call(np.einsum, [subscripts, *arrays], {"optimize": optimize}, [result])
        return write_out_exactly(found, out)

    if dtype.kind == "b" or dtype.char == "e" or not _core.can_reduce("add", dtype):
        return on_host()
    # With `optimize`, NumPy contracts each pair in that pair's own dtype, where integers can wrap.
    if optimize and any(a.dtype != dtype and a.dtype.kind in "biu" for a in arrays):
        return on_host()
    typed = [Term(TracedArray(converted(a, dtype), dtype), labels) for a, labels in terms]
    # NumPy's own loops for it look at no floating-point flag, but its matrix products may.
    with ErrorState(all=DOT_FLAGS if optimize else "ignore"):
        found = (_optimized if optimize else _contracted)(typed, output)
    if found is None:
        return on_host()
    if optimize and found.ndim > 1:
        # The order of this result is whatever NumPy's own matrix products leave.
        axes = np.argsort(model.strides)[::-1].tolist()
        found = transpose(copied(transpose(found, axes)), np.argsort(axes).tolist())
    return write_out_exactly(found if isinstance(model, np.generic) else as_array(found), out)


def _einsum_vjp(back: Pullback, subscripts: str, *arrays: TracedArray, optimize: object) -> None:
    def fused(*arrays: TracedArray) -> TracedArray:
        dtype = np.promote_types(back.y.dtype, np.float32)
        terms, output = _parsed(subscripts, [as_array(as_type(a, dtype)) for a in arrays])
        return stretched_to(as_array(_optimized(terms, output, may_guess=True)), back.y.shape)

    back.through(fused, *arrays)


def _einsum_demands(subscripts: str, *arrays: TracedArray, optimize: object) -> None:
    terms, output = _parsed(subscripts, arrays)
    require_broadcast(*(term.along(_all_labels(terms, output)).shape for term in terms))


def _einsum_names(call: Call) -> DimNames:
    subscripts, *operands = call.args
    if not isinstance(subscripts, str):
        call.refuse("with lists of subscripts")
    each = [call.names_of(operand) for operand in operands]
    terms, output = _labels(subscripts, ranks := [*map(len, each)])
    if subscripts.count(",") + 1 != len(each) or [*map(len, terms)] != ranks:
        raise ValueError(f"{subscripts!r} does not fit arrays with the names {each}")

    def name_of(label: str) -> DimNames:
        """The name on which the operands agree. A diagonal has neither of its two."""
        pairs = zip(each, terms, strict=True)
        given = (
            names.moved([term.index(label)]) for names, term in pairs if term.count(label) == 1
        )
        return functools.reduce(DimNames.broadcast, given, UNNAMED_VECTOR)

    return functools.reduce(DimNames.outer, map(name_of, output), NO_NAMES)


RECORDS = (
    Function(
        np.einsum, lower=einsum, vjp=_einsum_vjp, demands=_einsum_demands, names=_einsum_names
    ),
)

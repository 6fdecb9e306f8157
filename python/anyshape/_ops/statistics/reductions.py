"""Reductions: `ufunc.reduce`, the functions that call it, and `mean`, `var` and `std`.

Most become the primitive `reduce`, which fuses with what computes its input. The host runs other
ufuncs, dtypes and options. `mean`, `var` and `std` take NumPy's steps, in NumPy's dtypes.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeGuard

from anyshape import _core
from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import broadcast_to, expand_dims
from anyshape._ops.arrays.sliding import terms_of_windows
from anyshape._ops.elementwise.masked import DeferredGather, deferred_of, may_sweep, passes_of
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, DType, DTypeLike, Out
from anyshape._ops.lowering.host import Result, host_call, host_check, raise_if, warn_if
from anyshape._ops.lowering.host_functions import folded_shape
from anyshape._ops.lowering.operands import (
    BOOL,
    FLOAT64,
    INT64,
    as_operand,
    as_type,
    axes_of,
    converted,
    dtype_of,
    number_as_scalar,
    value_as,
)
from anyshape._ops.lowering.out import write_out_exactly
from anyshape._ops.lowering.probing import EMPTY_MEAN, probe
from anyshape._ops.lowering.scalars import note_count
from anyshape._ops.lowering.views import copied
from anyshape._ops.records import Function
from anyshape._ops.rules.demands import CHECKED, any_sizes, not_empty
from anyshape._ops.rules.names import reduced_names
from anyshape._ops.rules.vjp import DISCARDED, Pullback, differentiated_as, with_vjp, xp
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Number, Size, is_int, pinned, weak_type
from anyshape._tracer.values.symbolic import can_guard, int_apply, is_certain, to_sym
from anyshape._tracer.vocabulary import Lowering

_WITH_IDENTITY = ("add", "multiply", "logical_and", "logical_or")
_PRIMITIVES = (*_WITH_IDENTITY, "maximum", "minimum", "argmax", "argmin")
_ANY_ORDER = ("add", "maximum", "minimum", "logical_and", "logical_or")
"""The reductions that may combine the elements of a sliding window in any order."""


class Folding:
    """One call of a reduction: its array, axes and result dtype, once NumPy has accepted them."""

    def __init__(
        self, real: Lowering, a: ArrayLike, axis: Axes, keepdims: bool, **options: object
    ) -> None:
        self.array = as_operand(a)
        axis = tuple(map(pinned, axis)) if type(axis) is tuple else pinned(axis)
        self.keepdims = bool(keepdims)
        self.dtype = dtype_of(probe(real, self.array, axis=axis, **options).dtype)
        # NumPy lets a scalar be folded along axis 0 or -1.
        self.axes = tuple(sorted(axes_of(axis, self.array.ndim))) if self.array.ndim else ()
        self._real, self._axis = real, axis

    @property
    def count(self) -> Size:
        """How many elements go into each result."""
        return math.prod(self.array.shape[axis] for axis in self.axes)

    def fold(self, name: str, array: TracedArray, dtype: DType) -> TracedArray:
        """The primitive reduction `name` of `array`, computed in `dtype`."""
        current().costs.note_fused(is_scalar=False)
        current().costs.reductions += 1

        def primitive(array: TracedArray) -> TracedArray:
            node = build().reduce(name, converted(array, dtype), list(self.axes))
            return TracedArray.result(node, self.dtype if name.startswith("arg") else dtype)

        if name in _ANY_ORDER and (terms := terms_of_windows(array, self.axes)):
            nodes = [converted(term, dtype) for term in terms]
            # A sum starts from 0, which changes -0.0.
            nodes += [value_as(0, dtype)] * (name == "add")
            while len(nodes) > 1:
                nodes = [*nodes[2:], build("reduce").map(name, nodes[:2], dtype)]
            chain = copied(TracedArray(nodes[0], dtype), "K")
            # Ties share the gradient of an extremum evenly, as those in a chain would not.
            return chain if name == "add" else differentiated_as(chain, primitive, array)
        is_count = name.startswith("arg") or (name == "add" and array.dtype.kind == "b")
        return note_count(primitive(array)) if is_count else primitive(array)

    def is_primitive(self, name: str, dtype: DType) -> bool:
        if name not in _PRIMITIVES or not _core.can_reduce(name, dtype):
            return False
        # Whether a size that comes from the data is 0, and NumPy raises, is not known in advance.
        return name in _WITH_IDENTITY or can_guard(self.count)

    def deferred(self, name: str) -> DeferredGather | None:
        """The array, if it is `x[mask]` and can be reduced with no gathering."""
        deferred = deferred_of(self.array)
        if not (deferred and _core.can_reduce(name, self.dtype)) or self.keepdims:
            return None
        is_widened = self.dtype == np.promote_types(self.dtype, self.array.dtype)
        is_simple = self.axes and self.dtype.kind != "b" and is_widened
        return deferred if is_simple and may_sweep(deferred.passes) else None

    def kept(self, folded: TracedArray) -> TracedArray:
        """`folded` with an axis of size 1 for each that was folded away."""
        return expand_dims(folded, self.axes) if self.axes else folded

    def finish(self, folded: TracedArray) -> TracedArray:
        if not (self.keepdims and self.axes):
            return folded
        # A copy, so that the result is an array of its own as NumPy's is. Fusion drops it.
        return copied(self.kept(folded), "K")

    def on_host(self, **options: object) -> TracedArray:
        shape = folded_shape(self.array, self.axes, self.keepdims)
        options = {"axis": self._axis, "keepdims": self.keepdims, **options}
        result = Result(self.dtype, shape, not shape)
        return host_call(self._real, [self.array], options, [result])[0]


_MOST_SIZES = 64
_NEUTRAL: dict[str, Callable[[DType], float]] = {
    "add": lambda dtype: 0,
    "maximum": lambda dtype: -np.inf if dtype.kind == "f" else np.iinfo(dtype).min,
    "minimum": lambda dtype: np.inf if dtype.kind == "f" else np.iinfo(dtype).max,
}
"""For each of these reductions, the value that leaves its result unchanged."""


def _fold_deferred(name: str, deferred: DeferredGather, folding: Folding) -> TracedArray:
    dtype = folding.dtype
    if name != "add":
        message = f"zero-size array to reduction operation {name} which has no identity"
        host_check(raise_if, ~any_true(deferred.mask), ValueError, message)
    terms = where(deferred.mask, as_type(deferred.whole, dtype), dtype.type(_NEUTRAL[name](dtype)))
    return TracedArray.result(build().reduce(name, terms.node, list(range(terms.ndim))), dtype)


_OF_SIZES: dict[np.ufunc, Callable[[Size, Size], Size]] = {
    np.add: operator.add,
    np.multiply: operator.mul,
    np.maximum: partial(int_apply, "max"),
    np.minimum: partial(int_apply, "min"),
}
"""The reductions that keep a few ints symbolic, so that `np.prod(x.shape)` is still a size."""


def _are_sizes(items: Any) -> TypeGuard[Sequence[Size]]:
    is_short = type(items) in (tuple, list) and 0 < len(items) <= _MOST_SIZES
    return is_short and all(weak_type(item) is int and is_int(item) for item in items)


def reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    **extras: ArrayLike,
) -> TracedArray:
    if unknown := extras.keys() - {"initial", "where"}:
        raise TypeError(f"a reduction takes no `{min(unknown)}`")
    is_plain = axis is None and dtype is None and out is None and not (keepdims or extras)
    if is_plain and ufunc in _OF_SIZES and _are_sizes(array):
        return number_as_scalar(functools.reduce(_OF_SIZES[ufunc], array), INT64)
    folding, name = Folding(ufunc.reduce, array, axis, keepdims, dtype=dtype), ufunc.__name__
    if out is not None and dtype is None and getattr(out, "dtype", None) != folding.dtype:
        abandon("the `out` of a reduction is not of the result's dtype")
    if not extras and name in _NEUTRAL and (deferred := folding.deferred(name)):
        return write_out_exactly(_fold_deferred(name, deferred, folding), out)
    terms = folding.array
    if extras.keys() == {"where"} and name in _WITH_IDENTITY:
        mask = broadcast_to(extras["where"], terms.shape)
        is_usual = mask.dtype == bool and folding.is_primitive(name, folding.dtype)
        if is_usual and (extras["where"] is True or may_sweep(passes_of(mask, terms))):
            terms, extras = where(mask, terms, terms.dtype.type(ufunc.identity)), {}
    if extras or not folding.is_primitive(name, folding.dtype):
        return write_out_exactly(folding.on_host(dtype=dtype, **extras), out)
    return write_out_exactly(folding.finish(folding.fold(name, terms, folding.dtype)), out)


def _in_dtype(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    **extras: ArrayLike,
) -> TracedArray:
    return reduce(ufunc, a, axis, dtype, out, keepdims, **extras)


def _plain(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    **extras: ArrayLike,
) -> TracedArray:
    return reduce(ufunc, a, axis, None, out, keepdims, **extras)


total, product = partial(_in_dtype, np.add), partial(_in_dtype, np.multiply)
largest, smallest = partial(_plain, np.maximum), partial(_plain, np.minimum)
all_true, any_true = partial(_plain, np.logical_and), partial(_plain, np.logical_or)


def _position(
    real: Lowering,
    a: ArrayLike,
    axis: Axis | None = None,
    out: Out = None,
    *,
    keepdims: bool = False,
) -> TracedArray:
    """`argmax` or `argmin`."""
    folding = Folding(real, a, axis, keepdims)
    array, name = folding.array, real.__name__
    # In each row of a mask NumPy stops at the first hit, where the primitive would read it all.
    stops_early = array.dtype.kind == "b" and 0 < len(folding.axes) < array.ndim
    is_fused = folding.axes and folding.is_primitive(name, array.dtype)
    if not is_fused or (stops_early and array.storage.argument is not None):
        return write_out_exactly(folding.on_host(), out)
    return write_out_exactly(folding.finish(folding.fold(name, array, array.dtype)), out)


def _average(folding: Folding, terms: TracedArray, count: Size) -> TracedArray:
    """The sum of `terms` over `count`, which NumPy takes as an `intp` and not a Python int."""
    total = folding.fold("add", terms, folding.dtype)
    wide = np.result_type(total.dtype, FLOAT64)
    is_of_scalars = total.is_scalar and total.dtype == wide and not folding.keepdims
    dividend = TracedArray.result(converted(total, wide), wide)
    quotient = call(np.divide, dividend, count, scalar_op="divide" if is_of_scalars else None)
    return TracedArray.result(converted(quotient, total.dtype), total.dtype)


def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> TracedArray:
    folding = Folding(np.mean, a, axis, keepdims, dtype=dtype)
    if where is not True:
        return write_out_exactly(folding.on_host(dtype=dtype, where=where), out)
    if folding.dtype.char not in "fdFD":
        return write_out_exactly(folding.on_host(dtype=dtype), out)
    if deferred := folding.deferred("add"):
        host_check(warn_if, (count := total(deferred.mask)) == 0, EMPTY_MEAN)
        quotient = _fold_deferred("add", deferred, folding) / count
        return write_out_exactly(as_type(quotient, folding.dtype), out)
    build().warn_unless_positive(to_sym(folding.count), EMPTY_MEAN)
    return write_out_exactly(folding.finish(_average(folding, folding.array, folding.count)), out)


def _spread(
    real: Lowering,
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: Number = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> TracedArray:
    """`var` or `std`."""
    folding = Folding(real, a, axis, keepdims, dtype=dtype)
    if where is not True:
        return write_out_exactly(folding.on_host(dtype=dtype, ddof=ddof, where=where), out)
    if folding.dtype.char not in "fd" or folding.array.dtype.kind == "c" or not is_int(ddof):
        return write_out_exactly(folding.on_host(dtype=dtype, ddof=ddof), out)
    freedom = folding.count - ddof
    build().warn_unless_positive(to_sym(freedom), "Degrees of freedom <= 0 for slice")
    deviations = folding.array - folding.kept(_average(folding, folding.array, folding.count))
    variance = _average(folding, call(np.square, deviations), int_apply("max", freedom, 0))
    return write_out_exactly(folding.finish(root_of(variance) if real is np.std else variance), out)


var, std = partial(_spread, np.var), partial(_spread, np.std)


def root_of(powers: TracedArray, degree: float = 2) -> TracedArray:
    """A length, from a sum of powers. Like `abs`, it has the derivative 0 at zero."""
    root = call(np.sqrt, powers) if degree == 2 else call(np.power, powers, 1 / degree)
    return with_vjp(root, _root_vjp, powers, degree)


def _root_vjp(back: Pullback, powers: TracedArray, degree: float) -> None:
    back.add(powers, _root_share(back.g, back.y, degree, back.level))


def _root_share(g: TracedArray, root: TracedArray, degree: float, level: int) -> TracedArray:
    term = g / where(root == 0, np.inf, degree * _lowered(root, degree))
    term = where((g == 0) & (term != term), 0, term) if level else term
    return with_vjp(term, _root_share_vjp, g, root, degree, level)


def _lowered(root: TracedArray, degree: float) -> TracedArray:
    return root if degree == 2 else root ** (degree - 1)


def _root_share_vjp(
    back: Pullback, g: TracedArray, root: TracedArray, degree: float, level: int
) -> None:
    """A second derivative at zero is NaN unless it is masked: 0 would be wrong for `r * r`."""
    if not back.wants(root):
        return back.add(g, _root_share(back.g, root, degree, back.level))
    slope = where(root == 0, np.nan, 1 / (degree * _lowered(root, degree)))
    bend = (1 - degree) * g * slope / root
    is_masked = (g == 0) & (slope != slope)
    back.add(g, back.g * (where(is_masked, 0, slope) if level == DISCARDED else slope))
    back.level = max(back.level, level)
    back.add(root, back.g * (where(is_masked, 0, bend) if level else bend))


def as_square_of(root: TracedArray, square: TracedArray) -> TracedArray:
    """`square`, which is that of `root`. The square of a length is smooth even at zero."""
    note = current().scope.calls.get(root.node)
    if (
        note
        and not note.rules
        and (rule := current().vocabulary.rules_of(note.function).get("square"))
    ):
        return rule(square, *note.args, **note.kwargs)
    if note is None or note.function is not _root_vjp or note.args[1] != 2:
        return square
    return with_vjp(square, lambda back, powers: back.add(powers, back.g), note.args[0])


# The derivatives of the forms that the host runs.


def _fold_vjp(
    back: Pullback,
    a: TracedArray,
    axis: Axes,
    initial: object = None,
    where: object = True,
    **_: object,
) -> None:
    ufunc = np.add if back.function == np.add.reduce else np.multiply

    def fold(a: TracedArray, initial: object) -> object:
        terms = xp.where(where, a.astype(np.float64), ufunc.identity)
        return call(ufunc, reduce(ufunc, terms, axis), initial)

    back.through(fold, a, ufunc.identity if initial is None else initial)


def _kept(folded: TracedArray, a: TracedArray, axis: Axes) -> Any:
    """The result of a reduction of `a`, with an axis of size 1 for each that was folded."""
    return folded if folded.ndim == a.ndim else xp.expand_dims(folded, axes_of(axis, a.ndim))


def extremum_vjp(
    back: Pullback,
    a: TracedArray,
    axis: Axes = None,
    initial: object = None,
    where: object = True,
    **_: object,
) -> None:
    """Elements that tie for the extremum share its cotangent evenly."""
    best = _kept(back.y, a, axis)
    wins = ((a == best) | (best != best)) & where
    ties = wins.sum(axis, keepdims=True) + (initial is not None and initial == best)
    share = _kept(back.g, a, axis) / ties
    back.discards()
    back.add(a, xp.where(wins, share, 0))
    if back.wants(initial):
        back.add(initial, xp.where(initial == best, share, 0))


def _logaddexp_vjp(
    back: Pullback, a: TracedArray, axis: Axes, keepdims: bool, dtype: object
) -> None:
    # The result is no measure of the shares, since a large one has rounded away their logarithms.
    top = xp.max(a, axis, keepdims=True, initial=-np.inf)
    powers = xp.exp(where((a == top) & call(np.isinf, top), 0, a - top))
    back.add(a, _kept(back.g, a, axis) / powers.sum(axis, keepdims=True) * powers)


def _mean_where(a: TracedArray, mask: ArrayLike, axis: Axes, ddof: Number = 0) -> Any:
    """The mean of the elements under `mask`, with the axes kept."""
    values, ones = (
        (a, xp.ones_like(a))
        if mask is True
        else (xp.where(mask, x, 0) for x in (a, xp.ones_like(a)))
    )
    total, count = (x.sum(axis, np.float64, keepdims=True) for x in (values, ones))
    return total / (count - ddof)


def _mean_vjp(
    back: Pullback,
    a: TracedArray,
    axis: Axes,
    keepdims: bool,
    dtype: object,
    where: ArrayLike = True,
) -> None:
    back.through(lambda a: _mean_where(a, where, axis), a)


def _spread_vjp(
    back: Pullback,
    a: TracedArray,
    axis: Axes,
    keepdims: bool,
    dtype: object,
    ddof: Number,
    where: ArrayLike = True,
) -> None:
    def spread(a: TracedArray) -> object:
        variance = _mean_where((a - _mean_where(a, where, axis)) ** 2, where, axis, ddof)
        return variance if back.function is np.var else root_of(variance)

    back.through(spread, a)


def _reduce_demands(a: TracedArray, axis: Axes, **_: object) -> str:
    """Whether `x[mask]` is empty is up to the data, unless `x` itself is."""
    for mask, count in current().scope.mask_counts if a.ndim == 1 else ():
        if is_certain(count, "eq", a.shape[0]):
            not_empty(TracedArray(mask, BOOL))
            return CHECKED
    not_empty(a, axis)
    return ""


_reduction = partial(Function, demands=any_sizes, names=reduced_names)
_of_nonempty = partial(_reduction, demands=not_empty)

RECORDS = (
    _reduction(
        np.ufunc.reduce,
        demands=_reduce_demands,
        lower_for=lambda method: partial(reduce, method.__self__),
        parameters=lambda array, axis=0, dtype=None, out=None, keepdims=0, initial=0, where=1: None,
    ),
    Function(np.add.reduce, np.multiply.reduce, vjp=_fold_vjp),
    Function(
        np.maximum.reduce,
        np.minimum.reduce,
        np.fmax.reduce,
        np.fmin.reduce,
        vjp=extremum_vjp,
        is_holomorphic=True,
    ),
    Function(np.logaddexp.reduce, vjp=_logaddexp_vjp),
    _reduction(np.sum, lower=total, method="sum"),
    _reduction(np.prod, lower=product, method="prod"),
    _reduction(np.all, lower=all_true, method="all"),
    _reduction(np.any, lower=any_true, method="any"),
    _reduction(np.mean, lower=mean, method="mean", vjp=_mean_vjp),
    _reduction(np.var, lower=var, method="var", vjp=_spread_vjp),
    _reduction(np.std, lower=std, method="std", vjp=_spread_vjp),
    _of_nonempty(np.max, np.amax, lower=largest, method="max"),
    _of_nonempty(np.min, np.amin, lower=smallest, method="min"),
    _of_nonempty(np.argmax, lower=partial(_position, np.argmax), method="argmax"),
    _of_nonempty(np.argmin, lower=partial(_position, np.argmin), method="argmin"),
)

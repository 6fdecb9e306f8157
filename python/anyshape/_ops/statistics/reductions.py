"""Reductions. `mean`, `var` and `std` take the same steps, in the same dtypes, as NumPy's do."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from anyshape import _core
from anyshape._base.originals import math, np
from anyshape._ops.arrays.shapes import broadcast_to, expand_dims
from anyshape._ops.arrays.sliding import terms_of_windows
from anyshape._ops.elementwise.masked import Picked, picked_of
from anyshape._ops.elementwise.selection import where
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.legacy.tables import UFUNC_METHODS, implements
from anyshape._ops.lowering.arguments import DType
from anyshape._ops.lowering.dummies import probe
from anyshape._ops.lowering.host import Result, host_call, host_check, raise_if, short_name, warn_if
from anyshape._ops.lowering.operands import (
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
from anyshape._ops.lowering.releases import EMPTY_MEAN
from anyshape._ops.lowering.scalars import note_count
from anyshape._ops.lowering.sweeps import may_sweep, passes_of
from anyshape._ops.lowering.views import copied
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_int, pinned
from anyshape._tracer.values.symbolic import int_apply, to_sym

_WITH_IDENTITY = ("add", "multiply", "logical_and", "logical_or")
_PRIMITIVES = (*_WITH_IDENTITY, "maximum", "minimum", "argmax", "argmin")
_JOINED = ("add", "maximum", "minimum", "logical_and", "logical_or")
"""The reductions of a sliding window that may join its elements in any order."""


class Folding:
    """The arguments that all reductions share, once NumPy has accepted them."""

    def __init__(
        self, real: Callable[..., Any], a: Any, axis: Any, keepdims: Any, **options: Any
    ) -> None:
        self.array = as_operand(a)
        axis = tuple(map(pinned, axis)) if type(axis) is tuple else pinned(axis)
        self.keepdims = bool(keepdims)
        self.dtype = dtype_of(probe(real, self.array, axis=axis, **options).dtype)
        # NumPy lets a scalar be folded along axis 0 or -1.
        self.axes = tuple(sorted(axes_of(axis, self.array.ndim))) if self.array.ndim else ()
        self._real = partial(real, axis=axis, keepdims=self.keepdims)
        self._real.__name__ = short_name(real)  # type: ignore[attr-defined]

    @property
    def count(self) -> Size:
        """How many elements go into each result."""
        return math.prod(self.array.shape[axis] for axis in self.axes)

    def fold(self, name: str, array: TracedArray, dtype: DType) -> TracedArray:
        """The primitive reduction `name` of `array`, computed in `dtype`."""
        current().costs.note_fused(is_scalar=False)
        # The gradient of an extremum is shared among ties, which a chain of ufuncs would not do.
        if (
            name in _JOINED
            and not current().order
            and (terms := terms_of_windows(array, self.axes))
        ):
            nodes = [converted(term, dtype) for term in terms]
            # A sum starts from 0, which changes -0.0.
            nodes += [value_as(0, dtype)] * (name == "add")
            while len(nodes) > 1:
                nodes = [*nodes[2:], build("reduce").map(name, nodes[:2], dtype)]
            return copied(TracedArray(nodes[0], dtype), "K")
        node = build().reduce(name, converted(array, dtype), list(self.axes))
        if name.startswith("arg"):
            return note_count(TracedArray.result(node, self.dtype))
        result = TracedArray.result(node, dtype)
        return note_count(result) if name == "add" and array.dtype.kind == "b" else result

    def is_primitive(self, name: str, dtype: DType) -> bool:
        if name not in _PRIMITIVES or not _core.can_reduce(name, dtype):
            return False
        # Whether a size that comes from the data is 0, and NumPy raises, is not known in advance.
        return name in _WITH_IDENTITY or not build().depends_on_data(to_sym(self.count))

    def picked(self, name: str) -> Picked | None:
        """The array, if it is picked by a mask and can be folded with no gathering."""
        picked = picked_of(self.array)
        if not (picked and _core.can_reduce(name, self.dtype)) or self.keepdims:
            return None
        is_widened = self.dtype == np.promote_types(self.dtype, self.array.dtype)
        is_simple = self.axes and self.dtype.kind != "b" and is_widened
        return picked if is_simple and may_sweep(picked.passes) else None

    def kept(self, folded: TracedArray) -> TracedArray:
        """`folded` with an axis of size 1 for each that was folded away."""
        return expand_dims(folded, self.axes) if self.axes else folded

    def finish(self, folded: TracedArray) -> TracedArray:
        if not (self.keepdims and self.axes):
            return folded
        # A copy, so that the result is an array of its own as NumPy's is. Fusion drops it.
        return TracedArray(build().cast(self.kept(folded).node, folded.dtype, "K"), folded.dtype)

    def on_host(self, **options: Any) -> TracedArray:
        sizes = [
            (1 if axis in self.axes else size, axis) for axis, size in enumerate(self.array.shape)
        ]
        shape = [size for size, axis in sizes if self.keepdims or axis not in self.axes]
        result = Result(self.dtype, shape, not shape)
        return host_call(self._real, [self.array], options, [result])[0]


_BLANKS: dict[str, Callable[[DType], Any]] = {
    "add": lambda dtype: 0,
    "maximum": lambda dtype: -np.inf if dtype.kind == "f" else np.iinfo(dtype).min,
    "minimum": lambda dtype: np.inf if dtype.kind == "f" else np.iinfo(dtype).max,
}
"""What leaves each of these reductions unchanged."""


def _fold_picked(name: str, picked: Picked, folding: Folding) -> TracedArray:
    dtype = folding.dtype
    if name != "add":
        message = f"zero-size array to reduction operation {name} which has no identity"
        host_check(raise_if, ~any_true(picked.mask), ValueError, message)
    terms = where(picked.mask, as_type(picked.whole, dtype), dtype.type(_BLANKS[name](dtype)))
    return TracedArray.result(build().reduce(name, terms.node, list(range(terms.ndim))), dtype)


def _mean_of_picked(picked: Picked, folding: Folding) -> TracedArray:
    count = total(picked.mask)
    host_check(warn_if, count == 0, EMPTY_MEAN)
    return as_type(_fold_picked("add", picked, folding) / count, folding.dtype)


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    **extras: Any,
) -> TracedArray:
    if unknown := extras.keys() - {"initial", "where"}:
        raise TypeError(f"a reduction takes no `{min(unknown)}`")
    folding, name = Folding(ufunc.reduce, array, axis, keepdims, dtype=dtype), ufunc.__name__
    if out is not None and dtype is None and getattr(out, "dtype", None) != folding.dtype:
        abandon("the `out` of a reduction is not of the result's dtype")
    if not extras and name in _BLANKS and (picked := folding.picked(name)):
        return write_out_exactly(_fold_picked(name, picked, folding), out)
    terms = folding.array
    if extras.keys() == {"where"} and name in _WITH_IDENTITY:
        mask = broadcast_to(extras["where"], terms.shape)
        is_usual = mask.dtype == bool and folding.is_primitive(name, folding.dtype)
        if is_usual and (extras["where"] is True or may_sweep(passes_of(mask, terms))):
            terms, extras = where(mask, terms, terms.dtype.type(ufunc.identity)), {}
    if extras or not folding.is_primitive(name, folding.dtype):
        return write_out_exactly(folding.on_host(dtype=dtype, **extras), out)
    return write_out_exactly(folding.finish(folding.fold(name, terms, folding.dtype)), out)


UFUNC_METHODS["reduce"] = lambda ufunc: partial(reduce, ufunc)


def _define_accumulating(ufunc: np.ufunc, real: Any) -> Callable[..., TracedArray]:
    @implements(real, method=real.__name__)
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        **extras: Any,
    ) -> TracedArray:
        is_plain = axis is dtype is out is None and not (keepdims or extras)
        if is_plain and ufunc is np.multiply and type(a) is tuple and a and all(map(is_int, a)):
            # `np.prod(x.shape)` stays a size.
            return number_as_scalar(math.prod(a), INT64)
        return reduce(ufunc, a, axis, dtype, out, keepdims, **extras)

    return function


def _define_plain(ufunc: np.ufunc, *reals: Any) -> Callable[..., TracedArray]:
    @implements(*reals, method=reals[0].__name__)
    def function(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, **extras: Any
    ) -> TracedArray:
        return reduce(ufunc, a, axis, None, out, keepdims, **extras)

    return function


def _define_position(real: Any) -> Callable[..., TracedArray]:
    @implements(real, method=real.__name__)
    def function(
        a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
    ) -> TracedArray:
        folding = Folding(real, a, axis, keepdims)
        array = folding.array
        # NumPy stops at the first hit in each row of a mask, so it hardly reads a given one.
        is_glanced_at = array.dtype.kind == "b" and 0 < len(folding.axes) < array.ndim
        is_fused = folding.axes and folding.is_primitive(real.__name__, array.dtype)
        if not is_fused or (is_glanced_at and array.storage.argument is not None):
            return write_out_exactly(folding.on_host(), out)
        return write_out_exactly(
            folding.finish(folding.fold(real.__name__, array, array.dtype)), out
        )

    return function


total = _define_accumulating(np.add, np.sum)
product = _define_accumulating(np.multiply, np.prod)
largest = _define_plain(np.maximum, np.max, np.amax)
smallest = _define_plain(np.minimum, np.min, np.amin)
all_true = _define_plain(np.logical_and, np.all)
any_true = _define_plain(np.logical_or, np.any)
argmax = _define_position(np.argmax)
argmin = _define_position(np.argmin)


def _average(folding: Folding, terms: TracedArray, count: Size) -> TracedArray:
    """The sum of `terms` over `count`, which NumPy takes as an `intp` and not a Python int."""
    total = folding.fold("add", terms, folding.dtype)
    wide = np.result_type(total.dtype, FLOAT64)
    is_of_scalars = total.is_scalar and total.dtype == wide and not folding.keepdims
    dividend = TracedArray.result(converted(total, wide), wide)
    quotient = call(np.divide, dividend, count, scalar_op="divide" if is_of_scalars else None)
    return TracedArray.result(converted(quotient, total.dtype), total.dtype)


@implements(np.mean, method="mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> TracedArray:
    folding = Folding(np.mean, a, axis, keepdims, dtype=dtype)
    if where is not True:
        return write_out_exactly(folding.on_host(dtype=dtype, where=where), out)
    if folding.dtype.char not in "fdFD":
        return write_out_exactly(folding.on_host(dtype=dtype), out)
    if picked := folding.picked("add"):
        return write_out_exactly(_mean_of_picked(picked, folding), out)
    build().warn_unless_positive(to_sym(folding.count), EMPTY_MEAN)
    return write_out_exactly(folding.finish(_average(folding, folding.array, folding.count)), out)


def _define_spread(
    real: Any, finish: Callable[[TracedArray], TracedArray]
) -> Callable[..., TracedArray]:
    @implements(real, method=real.__name__)
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> TracedArray:
        folding = Folding(real, a, axis, keepdims, dtype=dtype)
        if where is not True:
            return write_out_exactly(folding.on_host(dtype=dtype, ddof=ddof, where=where), out)
        if folding.dtype.char not in "fd" or folding.array.dtype.kind == "c" or not is_int(ddof):
            return write_out_exactly(folding.on_host(dtype=dtype, ddof=ddof), out)
        freedom = folding.count - ddof
        build().warn_unless_positive(to_sym(freedom), "Degrees of freedom <= 0 for slice")
        deviations = folding.array - folding.kept(_average(folding, folding.array, folding.count))
        variance = _average(folding, call(np.square, deviations), int_apply("max", freedom, 0))
        return write_out_exactly(folding.finish(finish(variance)), out)

    return function


def length(powers: TracedArray, degree: Any = 2) -> TracedArray:
    """The root of a sum of powers. Like `abs`, it has the slope 0 at its kink.

    A second derivative there stays NaN, since 0 would be wrong for the square of a length.
    """

    def root(x: TracedArray) -> TracedArray:
        return call(np.sqrt, x) if degree == 2 else call(np.power, x, 1 / degree)

    if current().order != 1:
        return root(powers)
    # A `where` would put a test for zero into every product of the backward pass.
    return call(np.multiply, root(powers + (powers == 0)), powers != 0)


var = _define_spread(np.var, lambda variance: variance)
std = _define_spread(np.std, length)


RECORDS = ()

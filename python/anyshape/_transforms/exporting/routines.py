"""The host calls that have a rule of their own.

A rule has the parameters of the real function, as far as it supports them, and is given tensors for
arrays and numbers. That of a function which writes to its first argument gives the new contents.
"""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any

from anyshape._base.originals import np
from anyshape._transforms.exporting import (
    filters,
    fourier,
    indexing,
    integers,
    reductions,
    sorting,
    subscripts,
    ufuncs,
)
from anyshape._transforms.exporting.control import branch
from anyshape._transforms.exporting.net import (
    BOOL,
    INT64,
    DType,
    Int,
    Tensor,
    check,
    checked,
    constant,
    op,
    refuse,
    tensor,
)
from anyshape._transforms.exporting.subscripts import as_index, assigned, broadcast_to, getitem
from anyshape._transforms.exporting.tensors import (
    Pair,
    Value,
    as_real,
    as_value,
    cast,
    converted,
    expand,
    expand_like,
    flattened,
    iota,
    literal,
    maximum,
    minimum,
    parts_of,
    partwise,
    reshape_like,
    size,
    sizes,
    unsqueeze,
    volume,
    where,
)

# Checks, and the calls whose results are empty arrays that are there for their sizes


def _having_sizes(*dims: Int) -> Tensor:
    return expand(constant(False), [checked(tensor(dim)) for dim in dims])


def _raise_if(is_due: Tensor, kind: type, *message: str) -> Tensor:
    check(~is_due, f"nothing raises {kind.__name__}({', '.join(map(repr, message))})")
    return is_due


def _empty_of_size(count: Tensor) -> Tensor:
    check(as_index(count) >= 0, "a size is not negative")
    return _having_sizes(0, as_index(count))


def _bins(highest: Tensor, least: Any) -> Tensor:
    top, least = cast(highest, INT64), as_index(least)
    check((top >= 0) & (least >= 0), "nothing that is counted is negative")
    return _having_sizes(0, maximum(top + 1, least))


def _checked_index(index: Any, length: Int, axis: int) -> Tensor:
    inside = indexing.in_bounds(as_index(index), length, axis)
    return _having_sizes(0, indexing.from_the_start(inside, length))


def _slice_bounds(length: Int, *ends: Any) -> Tensor:
    start, _, count = subscripts.slice_bounds(length, *ends)
    return _having_sizes(0, maximum(start, 0), count)


def _start_if_it_fits(line: Value, dims: list[Int]) -> Tensor:
    fits = size(parts_of(line)[0], 0).equals(volume(dims))
    check(fits, "an array has as many elements as the shape that it is given")
    return _having_sizes(0)


# Indexing


def _store(rule: Callable[..., Tensor]) -> Callable[..., Value]:
    def store(x: Value, key: Any, value: Any) -> Value:
        return partwise(rule, x, key, assigned(as_value(value), x.dtype))

    return store


def _at(combine: str, x: Tensor, key: Any, value: Any) -> Tensor:
    if not np.can_cast((value := as_real(value)).dtype, as_real(x).dtype):
        refuse(f"`{combine}.at` would not compute in `{x.dtype}`, the dtype of its array")
    return subscripts.setitem(x, key, cast(value, x.dtype), combine)


def _along(a: Any, axis: int | None) -> tuple[Value, int]:
    a = as_value(a)
    return (partwise(flattened, a), 0) if axis is None or not a.rank else (a, axis % a.rank)


def _take(
    a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Value:
    (table, axis), index = _along(a, axis), as_index(indices)
    length = size(parts_of(table)[0], axis)
    if mode == "wrap":
        index = integers.remainder(index, length)
    elif mode == "clip":
        index = maximum(minimum(index, length - 1), 0)
    return partwise(getitem, table, (*[slice(None)] * axis, index))


def _compress(condition: Any, a: Any, axis: int | None = None) -> Value:
    return _take(a, subscripts.nonzero(partwise(flattened, as_value(condition)))[0], axis)


def _key_along(table: Value, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    axes, dims = range(table.rank), sizes(parts_of(table)[0])
    key = [unsqueeze(iota(dims[at]), (x for x in axes if x != at)) for at in axes]
    key[axis] = indices
    return tuple(key)


def _take_along_axis(arr: Any, indices: Tensor, axis: int | None = -1) -> Value:
    table, axis = _along(arr, axis)
    return partwise(getitem, table, _key_along(table, indices, axis))


def _put_along_axis(arr: Value, indices: Tensor, values: Any, axis: int | None) -> Value:
    table, axis = _along(arr, axis)
    written = _store(subscripts.setitem)(table, _key_along(table, indices, axis), values)
    return partwise(reshape_like, written, arr)


def _roll(a: Value, shift: Any, axis: int) -> Value:
    if not isinstance(axis, int) or as_value(shift).rank:
        refuse("`roll` is given several shifts, of which one comes from an array")
    return partwise(indexing.roll, a, axis % a.rank, as_index(shift))


def _unravel_index(indices: Any, shape: tuple[Int, ...]) -> list[Tensor]:
    flat, found = as_index(indices), list[Tensor]()
    indexing.in_bounds(where(flat < 0, tensor(volume(shape)), flat), volume(shape), 0)
    for length in map(tensor, reversed(shape)):
        found.insert(0, integers.remainder(flat, length))
        flat = integers.floor_divide(flat, length)
    return found


def masked(target: Value, mask: Any, value: Value) -> Value:
    """`target` after `np.copyto(target, value, where=mask)`."""
    spread = partwise(broadcast_to, converted(value, target.dtype), target)
    if mask is True:
        return spread
    return partwise(
        where, broadcast_to(cast(as_real(mask), BOOL), parts_of(target)[0]), spread, target
    )


def _copyto(dst: Value, src: Any, casting: object = None, where: Any = True) -> Value:
    return masked(dst, where, assigned(as_value(src), dst.dtype))


def _set_part(z: Value, name: str, part: Any) -> Pair:
    if not isinstance(z, Pair) or name not in z._fields:
        refuse(f"it assigns to the `{name}` of an array")
    return z._replace(**{name: as_real(masked(z.real, True, as_value(part)))})


# Arithmetic


def _arange(start: Any, stop: Any, step: Any, dtype: DType) -> Tensor:
    ends = [*map(as_real, (start, stop, step))]
    if any(end.dtype.kind == "f" for end in ends) or dtype != INT64:
        refuse("an `arange` whose ends come from arrays is not of `int64`")
    return op("Range", *map(as_index, ends), rank=1)


def _reduce(
    name: str,
    a: Value,
    axis: Any = 0,
    dtype: DType | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Value:
    given = range(a.rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
    axes, ufunc = sorted(at % a.rank for at in given if a.rank), getattr(np, name)
    dtype = np.dtype(ufunc.reduce(np.zeros(1, a.dtype), dtype=dtype).dtype)
    terms = converted(a, dtype)
    if ufunc.identity is None and initial is None:
        _require_elements(name, a, axes)
    start = None if initial is None else assigned(as_value(initial), dtype)
    if where is not True:
        neutral = start if ufunc.identity is None else literal(np.array(ufunc.identity, dtype))
        terms = masked(partwise(expand_like, neutral, terms), where, terms)
    found = reductions.reduce(name, partwise(checked, terms), axes, dtype)
    if start is not None:
        found = ufuncs.apply(name, dtype, start, found)
        found = ufuncs.apply("where", dtype, _count(a, axes) > 0, found, start)
    return partwise(unsqueeze, found, axes if keepdims else ())


def _count(a: Value, axes: Sequence[int]) -> Tensor:
    return tensor(volume([size(parts_of(a)[0], at) for at in axes]))


def _require_elements(name: str, a: Value, axes: Sequence[int]) -> None:
    check(_count(a, axes) > 0, f"`{name}` is not taken of nothing")


def _accumulate(
    name: str, array: Value, axis: int = 0, dtype: DType | None = None, out: None = None
) -> Value:
    result = getattr(np, name).accumulate(np.zeros(1, array.dtype), dtype=dtype).dtype
    return reductions.scan(name, array, axis % array.rank, result)


def _cumulative(
    name: str, a: Value, axis: int | None = None, dtype: DType | None = None, out: None = None
) -> Value:
    return _accumulate(name, *_along(a, axis), dtype)


def _argextreme(name: str, a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Value:
    axes = range(a.rank) if axis is None or not a.rank else [axis % a.rank]
    _require_elements(name, a, axes)
    found = reductions.reduce(name, checked(a), axes, INT64)
    return partwise(unsqueeze, found, axes if keepdims else ())


def _explicit(equation: str, ranks: Sequence[int]) -> str:
    """The same equation with a letter for each axis, and with those of the result."""
    inputs, arrow, output = equation.partition("->")
    terms = inputs.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(sorted(set(string.ascii_letters) - set(equation)))[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    pairs = zip(terms, hidden, strict=True)
    named = (term.replace("...", spare[len(spare) - count :]) for term, count in pairs)
    return f"{','.join(named)}->{output.replace('...', spare)}"


def _einsum(subscripts: Any, *operands: Any, optimize: object = False) -> Tensor:
    if not isinstance(subscripts, str):
        refuse("an `einsum` that NumPy runs has lists for subscripts")
    factors = [*map(as_real, operands)]
    dtype = np.result_type(*(x.dtype for x in factors))
    equation = _explicit(subscripts.replace(" ", ""), [x.rank for x in factors])
    return reductions.einsum(equation, [cast(x, dtype) for x in factors])


def _sum_to(array: Tensor, shape: tuple[Int, ...]) -> Tensor:
    """The reverse of a broadcast whose axes only a run can tell."""

    def summed(x: Tensor, axes: Sequence[int]) -> Tensor:
        return as_real(reductions.reduce("add", x, axes, x.dtype))

    def fitted(x: Tensor, axis: int) -> Tensor:
        is_one = tensor(shape[axis]).equals(1)
        return branch(is_one, lambda: [unsqueeze(summed(x, [axis]), [axis])], lambda: [x])[0]

    return functools.reduce(
        fitted, range(len(shape)), summed(array, range(array.rank - len(shape)))
    )


ROUTINES: dict[str, Callable[..., Any]] = {
    "anyshape.bins": _bins,
    "anyshape.checked_index": _checked_index,
    "anyshape.empty_of_size": _empty_of_size,
    "anyshape.get_flat": lambda x, key: partwise(getitem, partwise(flattened, x), key),
    "anyshape.raise_if": _raise_if,
    "anyshape.set_flat": _store(subscripts.set_flat),
    "anyshape.slice_bounds": _slice_bounds,
    "anyshape.start_if_it_fits": _start_if_it_fits,
    "anyshape.stretch_to": lambda array, shape: partwise(expand, array, shape),
    "anyshape.sum_to": lambda array, shape: partwise(_sum_to, array, shape),
    "anyshape.warn_if": lambda is_due, message: is_due,
    "builtins.setattr": _set_part,
    "operator.getitem": lambda x, key: partwise(getitem, as_value(x), key),
    "operator.setitem": _store(subscripts.setitem),
    "numpy.arange": _arange,
    "numpy.argsort": sorting.argsort,
    "numpy.compress": _compress,
    "numpy.copyto": _copyto,
    "numpy.cumprod": functools.partial(_cumulative, "multiply"),
    "numpy.cumsum": functools.partial(_cumulative, "add"),
    "numpy.einsum": _einsum,
    "numpy.extract": lambda condition, arr: _compress(condition, arr),
    "numpy.fix": lambda x: ufuncs.apply("trunc", as_value(x).dtype, as_value(x)),
    "numpy.nonzero": subscripts.nonzero,
    "numpy.put": lambda a, ind, v: _store(subscripts.set_flat)(a, as_index(ind), v),
    "numpy.put_along_axis": _put_along_axis,
    "numpy.roll": _roll,
    "numpy.take": _take,
    "numpy.take_along_axis": _take_along_axis,
    "numpy.unravel_index": _unravel_index,
    "numpy.sort": sorting.sort,
    "numpy.ndarray.sort": sorting.sort,
    "scipy.signal.lfilter": filters.lfilter,
    "scipy.signal.sosfilt": filters.sosfilt,
    **{
        f"{home}.fft.{name}": rule
        for home in ("numpy", "scipy")
        for name, rule in fourier.TRANSFORMS.items()
    },
    **{f"numpy.{name}": functools.partial(_argextreme, name) for name in ("argmax", "argmin")},
    **{
        f"numpy.{name}.{method}": functools.partial(rule, name)
        for name in ("add", "multiply", "maximum", "minimum")
        for method, rule in (("reduce", _reduce), ("accumulate", _accumulate), ("at", _at))
    },
    **{f"numpy.{x}.reduce": functools.partial(_reduce, x) for x in ("logical_and", "logical_or")},
}

"""How the `result` rule of a `HostFunction` becomes a function that traced code can call.

The rule's signature lists the arguments that are permitted, in NumPy's order. It returns the sizes
of the result, or a list of them for several results:

    def _convolve(a: Operand, v: Operand, mode: str = "full") -> Shape: ...

The dtypes, and whether a result is a scalar, are those that NumPy gives for dummies. A rule need
not check its arguments, since NumPy will. Each annotation says how its argument is passed:

- `Operand` is data. A list is made an array, and the plan supplies it on each call.
- `Size`, `Number` or `ArrayLike`, alone or in a sequence, is passed as it is, and stays symbolic.
- Any other is an option, such as `axis`, whose value is guarded.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from anyshape._base.originals import math, np
from anyshape._ops.lowering.arguments import ArrayLike, Axes, Axis, Shape
from anyshape._ops.lowering.host import (
    Regroup,
    Result,
    can_write_into,
    host_call,
    host_call_into,
    host_write,
)
from anyshape._ops.lowering.operands import (
    FLOAT64,
    as_operand,
    axes_of,
    axis_of,
    dtype_of,
    is_sequence,
)
from anyshape._ops.lowering.out import write_out_exactly
from anyshape._ops.lowering.probing import dummy
from anyshape._ops.lowering.views import spliced
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size, is_weak, pinned
from anyshape._tracer.values.proxy import describe

Operand: TypeAlias = "ArrayLike | None"


def dims(operand: Operand) -> Shape:
    """The sizes of an operand, which may be a Python number."""
    return operand.shape if type(operand) is TracedArray else ()


def _operand(value: object) -> object:
    is_plain = value is None or is_weak(value) or type(value) is str
    return value if is_plain else as_operand(value)


def _option(value: Any) -> object:
    if type(value) is TracedArray:
        abandon("an option of a NumPy function depends on the contents of an array")
    if is_sequence(value):
        return (tuple if isinstance(value, tuple) else list)(map(_option, value))
    return pinned(value)


def _smallest(count: Any) -> object:
    if is_sequence(count):
        return [_smallest(item) for item in count]
    return 1 if type(count) is int else count


_signature = functools.cache(inspect.signature)


def _is_symbolic(rule: Callable[..., object], parameter: str) -> bool:
    annotation = rule.__annotations__[parameter]
    return any(kind in annotation for kind in ("Size", "Number", "ArrayLike"))


def _bound(
    rule: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]
) -> inspect.BoundArguments:
    bound = _signature(rule).bind(*args, **kwargs)
    for name, value in bound.arguments.items():
        if not _is_symbolic(rule, name) and name != "out":
            is_operand = rule.__annotations__[name] == "Operand"
            bound.arguments[name] = _operand(value) if is_operand else _option(value)
    return bound


def on_host(
    real: Callable[..., Any],
    rule: Callable[..., Any],
    extent: int = 1,
    model_of: Callable[..., Any] | None = None,
    regroup: Regroup | None = None,
    shortcut_for: Callable[..., Callable[..., object] | None] | None = None,
) -> Callable[..., Any]:
    """The traced form of `real`, which returns new arrays or its arguments, but never views.

    Dummies are `extent` long on each axis. `model_of` takes them if `real` would warn of them.
    `regroup` turns the arguments that `rule` takes into those that `real` does.
    """

    @functools.wraps(rule)
    def function(*args: object, **kwargs: object) -> object:
        bound = _bound(rule, args, kwargs)
        if can_write_into(out := bound.arguments.get("out")):
            del bound.arguments["out"]
            host_call_into(real, bound.args, bound.kwargs, out)
            return out
        if out is not None:
            bound.arguments["out"] = None
        shapes, args, kwargs = rule(*bound.args, **bound.kwargs), bound.args, bound.kwargs
        originals: dict[int, Any] = {}
        for name, value in bound.arguments.items():
            is_count = _is_symbolic(rule, name)
            bound.arguments[name] = model = dummy(_smallest(value) if is_count else value, extent)
            pairs = zip(model, value, strict=True) if is_sequence(value) else [(model, value)]
            originals |= {id(copy): x for copy, x in pairs if type(copy) is np.ndarray}
        given = regroup(*bound.args, **bound.kwargs) if regroup else (bound.args, bound.kwargs)
        with np.errstate(all="ignore"):
            found = (model_of or real)(*given[0], **given[1])
        is_single = isinstance(shapes, tuple)
        models, results = [found] if is_single else found, []
        for model, shape in zip(models, [shapes] if is_single else shapes, strict=True):
            if not isinstance(model, np.ndarray | np.generic):
                abandon(f"`{real.__name__}` returns {describe(model)} that depends on an array")
            is_scalar = isinstance(model, np.generic) and not shape
            results.append(Result(dtype_of(model.dtype), shape, is_scalar))
        shortcut = shortcut_for(*args, **kwargs) if shortcut_for else None
        arrays = host_call(
            real, args, kwargs, results, shortcut, is_packed=not is_single, regroup=regroup
        )
        arrays = [originals.get(id(model), a) for model, a in zip(models, arrays, strict=True)]
        if is_single:
            return write_out_exactly(arrays[0], out)
        return getattr(type(found), "_make", type(found))(arrays)

    return function


def writing_on_host(real: Callable[..., Any], rule: Callable[..., None]) -> Callable[..., None]:
    """The traced form of `real`, which changes its first argument and returns nothing."""

    @functools.wraps(rule)
    def function(*args: object, **kwargs: object) -> None:
        bound = _bound(rule, args, kwargs)
        if type(args[0] if args else None) is not TracedArray:
            abandon(f"`{real.__name__}` is not given an array to write to")
        host_write(real, *bound.args, **bound.kwargs)

    return function


# What the rules share: arithmetic on shapes, and refusals.


def volume(a: Operand) -> Size:
    return math.prod(dims(a))


def _is_flattened(a: Operand, axis: Axes) -> bool:
    """Some functions take a 0-d array for a vector. The rest raise when given a dummy."""
    return axis is None or not dims(a)


def length(a: Operand, axis: Axis | None) -> Size:
    """The size of one axis. With none, `a` is flattened first."""
    return volume(a) if _is_flattened(a, axis) else dims(a)[axis_of(axis, len(dims(a)))]


def resized(a: Operand, axis: Axis | None, *sizes: Size) -> Shape:
    """The sizes of `a` with others in place of one axis. With none, `a` is flattened first."""
    if _is_flattened(a, axis):
        return sizes
    return spliced(dims(a), axis_of(axis, len(dims(a))), *sizes)


def folded_shape(a: Operand, axis: Axes, keepdims: bool) -> Shape:
    """The sizes that a reduction of `a` leaves."""
    folded = axes_of(None if _is_flattened(a, axis) else axis, len(dims(a)))
    sizes = enumerate(dims(a))
    return tuple(1 if i in folded else size for i, size in sizes if keepdims or i not in folded)


def refuse_empty(a: Operand) -> None:
    if volume(a) == 0:
        abandon("the type of NumPy's result for an empty array is a special case")


def require_plain(*operands: Operand) -> None:
    """Refuses all operands but those for which SciPy's dtypes and shapes have no special case."""
    for operand in operands:
        refuse_empty(operand)
        if as_operand(operand).dtype != FLOAT64 or len(dims(operand)) not in (1, 2, 3):
            reason = "a function of SciPy is given other than `float64` of one to three dimensions"
            if as_operand(operand).dtype.kind == "c":
                advice = "for `a + 1j * b`, a function of matrices can take `[[a, -b], [b, a]]`"
                abandon("this function of SciPy is compiled only for real values", advice)
            abandon(reason, "convert its operands with `astype(np.float64)`")


def matrix_sizes(a: Operand) -> tuple[Shape, Size, Size]:
    """The sizes of the stack, and the rows and the columns of each matrix."""
    if len(dims(a)) < 2:
        raise np.linalg.LinAlgError("an array of matrices needs two dimensions")
    return dims(a)[:-2], dims(a)[-2], dims(a)[-1]


def one_matrix(a: Operand) -> Shape:
    """The sizes of a matrix for SciPy, whose treatment of stacks depends on its version."""
    require_plain(a)
    if len(dims(a)) != 2:
        abandon("a solver of SciPy is given a stack of matrices")
    return dims(a)

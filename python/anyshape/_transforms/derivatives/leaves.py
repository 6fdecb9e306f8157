"""The leaves of trees of parameters, results and derivatives, as values of the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._base.errors import ShapeError
from anyshape._base.names.operands import with_names
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._named import NamedArray
from anyshape._ops.kinds.series import Labelled
from anyshape._ops.lowering.operands import BOOL, as_operand, converted, require_shape
from anyshape._ops.rules.vjp import stretched_to
from anyshape._tracer.control.forms import Union
from anyshape._tracer.sandbox.objects import GuardedProxy
from anyshape._tracer.scope import Node
from anyshape._tracer.trace import abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import TracedNumber, is_in_graph, is_weak
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import to_sym

COTANGENT = "cotangent"
"""What messages call the argument of a pullback."""


def _merged(union: Union) -> TracedArray | None:
    """A value whose type depends on the path, such as `total = 0.0` after a loop, as one array."""
    values = {tag: as_value(each) for tag, each in union.values.items()}
    arrays = {tag: array for tag, array in values.items() if array is not None}
    if not arrays:
        return None
    for tag in values.keys() - arrays.keys():
        current().flow.regions.guard(build().map("logical_not", [union.has(tag)], BOOL))
    # A Python number takes the dtype of the rest, as it would in arithmetic.
    dtype = np.result_type(
        *(
            real_type(x)() if is_weak(x) else arrays[tag].dtype
            for tag, x in union.values.items()
            if tag in arrays
        )
    )
    node = converted(arrays.popitem()[1], dtype)
    for tag, array in arrays.items():
        node = build().map("where", [union.has(tag), converted(array, dtype), node], dtype)
    return TracedArray.result(node, dtype)


def as_value(leaf: object) -> TracedArray | None:
    """`leaf` as an array or a NumPy scalar, if it is a number or an array."""
    if type(leaf) is NamedArray:
        return as_value(leaf._array)
    if type(leaf) is Union:
        return _merged(leaf)
    if type(leaf) is Labelled:
        return leaf._items()
    if is_in_graph(leaf):
        return as_value(leaf.value)
    if issubclass(type(leaf), GuardedProxy):
        return None
    is_data = issubclass(real_type(leaf), np.ndarray | np.generic | int | float | complex)
    return as_operand(leaf) if is_data else None


def kind_of(leaf: object) -> str:
    """`leaf` as a message names it."""
    if type(leaf) is NamedArray:
        return kind_of(leaf._array)
    if type(leaf) is Union:
        return " or ".join(map(kind_of, leaf.values.values()))
    if type(leaf) is TracedArray and not leaf.is_scalar:
        return f"a {leaf.ndim}-d {leaf.dtype} array"
    name = real_type(leaf).__name__
    return "None" if leaf is None else f"{'an' if name[0].lower() in 'aeio' else 'a'} `{name}`"


def result_value(label: str, leaf: object) -> TracedArray:
    """A leaf of a result as it is now, since the caller may go on to write to it."""
    if (array := as_value(leaf)) is None:
        abandon(f"`{label}` is {kind_of(leaf)}, and only arrays and numbers have derivatives")
    return TracedArray(array.node, array.dtype)


def like(model: Any, value: Node) -> Any:
    """`value`, which has the dtype of the leaf `model`, in its form."""
    if type(model) is NamedArray:
        return with_names(NamedArray, like(model._array, value), model._names)
    if is_weak(model):
        return TracedNumber.of_scalar(TracedArray.result(value, np.dtype(real_type(model))))
    array = as_value(model)
    assert array is not None
    return TracedArray(value, array.dtype, is_scalar=array.is_scalar)


def names_of(leaf: object) -> DimNames | None:
    return leaf._names if type(leaf) is NamedArray else None


def check_names(label: str, names: DimNames | None, given: object) -> None:
    """Raises `ShapeError` if `given` has other names than it should."""
    if names is not None and type(given) is NamedArray and names.as_tuple() != given.names:
        raise ShapeError(f"`{label}` must have the names {names.as_tuple()}, not {given.names}")


def matching(label: str, model: TracedArray, given: object) -> Node:
    """The tangent or cotangent that the user has `given` for `model`, with its sizes and dtype."""
    array = as_value(given)
    if array is None or (array.dtype.kind == "c" and model.dtype.kind != "c"):
        raise TypeError(
            f"`{label}` must be real" if model.dtype.kind != "c" else f"`{label}` must be a number"
        )
    if any(build().depends_on_data(to_sym(size)) for size in model.shape):
        array = stretched_to(array, model.shape)
    require_shape(array, model.shape, ShapeError(f"`{label}` has the wrong shape"))
    return converted(array, model.dtype)


def parameter_value(label: str, leaf: Any) -> TracedArray:
    if issubclass(type(leaf), GuardedProxy) and real_type(leaf) is np.ndarray:
        GuardedProxy._refuse(leaf)
    value = as_value(leaf)
    if value is None or value.dtype.kind not in "fc":
        abandon(
            f"the parameter `{label}` is {kind_of(leaf)}, and only floats have gradients",
            "pass arrays and floats, in tuples, lists, plain or ordered dicts, or dataclasses"
            if value is None
            else "convert it to floats, or keep it apart from the parameters",
        )
    return value


def watched(leaf: Any, value: TracedArray, watch: Callable[[Node], Node]) -> object:
    """An alias of the parameter `leaf`, whose `value` this is."""
    if type(leaf) is NamedArray:
        return with_names(NamedArray, watched(leaf._array, value, watch), leaf._names)
    alias = watch(value.node)
    return (
        like(leaf, alias)
        if type(leaf) is not TracedArray or value.is_scalar
        else value.viewed(alias)
    )


def is_setting(leaf: object) -> bool:
    """Whether a field of a dataclass is no parameter, as a count or a name is not."""
    if type(leaf) is Union:
        return all(map(is_setting, leaf.values.values()))
    if type(leaf) in (NamedArray, TracedArray, np.ndarray):
        return leaf.dtype.kind not in "fc"  # type: ignore[attr-defined]
    return not issubclass(real_type(leaf), float | complex | np.inexact | np.ndarray)

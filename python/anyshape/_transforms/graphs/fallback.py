"""The fallback: a graph as it was traced, run op by op through NumPy.

It shares no code with the optimised plan, and so is what every plan is tested against.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.lib.stride_tricks import as_strided

from anyshape._base.originals import np
from anyshape._core import Ir, SymInt
from anyshape._tracer.effects.sites import error_modes

Array: TypeAlias = np.ndarray[Any, Any]
Sizes: TypeAlias = Sequence[int | SymInt]
IndexMap: TypeAlias = Sequence[tuple[int | SymInt, int | SymInt, int | None]]
"""For each axis of a view's source: the start, the step, and the view's axis that runs along it."""


@dataclass
class Operation:
    """One node, with the values of its operands."""

    attribute: Any
    operands: list[Any]
    dtype: np.dtype[Any]
    dims: Sizes
    inputs: Sequence[Array | None]
    symbols: dict[SymInt, int]
    floats: Sequence[float]

    def size(self, size: int | SymInt) -> int:
        return size if isinstance(size, int) else size.evaluate(self.symbols)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(self.size, self.dims))


def _view(step: Operation, source: Array, index_map: IndexMap | None, dims: Sizes) -> Array:
    shape = tuple(map(step.size, dims))
    if index_map is None:
        return source.reshape(shape)
    strides = [0] * len(shape)
    for (_, by, axis), stride in zip(index_map, source.strides, strict=True):
        if axis is not None and shape[axis] > 1:
            strides[axis] += step.size(by) * stride
    corner = (slice(None if 0 in shape else step.size(start), None) for start, _, _ in index_map)
    return as_strided(source[(*corner, ...)], shape, strides)


def _update(step: Operation) -> Array:
    # No older version is read again, so the new one can take its place.
    window = base = step.operands[0]
    for view in step.attribute:
        window = _view(step, window, *view)
    window[...] = step.operands[1].copy()
    return base  # type: ignore[no-any-return]


def _empty(step: Operation) -> Array:
    if len(step.operands) > 1:
        # With several operands, take the memory order that a ufunc would choose for them.
        corners = [each[(slice(0, 2),) * each.ndim] for each in step.operands]
        models = [corner for corner in corners if corner.size] or corners[:1]
        ufunc = np.nditer([*models, None], ["zerosize_ok"], op_dtypes=[None] * len(models) + ["?"])
        axes = np.argsort([-stride for stride in ufunc.operands[-1].strides], kind="stable")
        return np.empty([step.shape[axis] for axis in axes], step.dtype).transpose(axes.argsort())
    if step.operands:
        return np.empty_like(step.operands[0], step.dtype, step.attribute, shape=step.shape)
    return np.empty(step.shape, step.dtype, "F" if step.attribute == "F" else "C")


_NO_UFUNCS: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "clip": np.clip,
    "imag": lambda z: z.imag.copy("K"),
    "scalar_add": lambda a, b: a[()] + b[()],
    "scalar_subtract": lambda a, b: a[()] - b[()],
    "scalar_multiply": lambda a, b: a[()] * b[()],
}


def _map(step: Operation) -> Any:
    module, name = step.attribute
    if name in _NO_UFUNCS:
        return _NO_UFUNCS[name](*step.operands)
    function = getattr(np if module == "numpy" else importlib.import_module(module), name)
    return function(*step.operands, signature=(*(x.dtype for x in step.operands), step.dtype))


def _reduce(step: Operation) -> Any:
    (name, axes), (array,) = step.attribute, step.operands
    if name in ("argmax", "argmin"):
        return getattr(np, name)(array, axis=axes[0] if len(axes) == 1 else None)
    return getattr(np, name).reduce(array, axis=tuple(axes), dtype=step.dtype)


def _gather(step: Operation) -> Any:
    (table, *indices), axes = step.operands, step.attribute
    kept = table.ndim - len(axes)
    # The indices are repeated along the axes that the table keeps.
    indices = [index[(..., *[0] * kept)] if index.ndim else index for index in indices]
    return np.moveaxis(table, axes, range(len(axes)))[tuple(indices)].copy("K")


def _roll(step: Operation) -> Any:
    axes, shifts = [axis for axis, _ in step.attribute], [by for _, by in step.attribute]
    return np.roll(step.operands[0], list(map(step.size, shifts)), axes)


_RULES: dict[str, Callable[[Operation], Any]] = {
    "input": lambda step: step.inputs[step.attribute],
    "constant": lambda step: np.frombuffer(step.attribute, step.dtype).reshape(step.shape).copy(),
    "int": lambda step: np.int64(step.size(step.attribute)),
    "float": lambda step: step.floats[step.attribute],
    "iota": lambda step: np.arange(*step.shape, dtype=step.dtype),
    "empty": _empty,
    "map": _map,
    "cast": lambda step: step.operands[0].astype(step.dtype, step.attribute),
    "reduce": _reduce,
    "gather": _gather,
    "roll": _roll,
    "view": lambda step: _view(step, step.operands[0], *step.attribute),
    "update": _update,
    "store": lambda step: step.operands[0],
    "matmul": lambda step: np.matmul(*step.operands),
}


def interpret(
    ir: Ir,
    inputs: Sequence[Array | None],
    known: Sequence[tuple[SymInt, int]],
    floats: Sequence[float],
    fetched: list[object],
) -> list[Array]:
    """The outputs of `ir`, given its inputs and the values of its symbols and its prologue."""
    nodes, outputs, symbols = ir.nodes(), ir.outputs(), dict(known)
    last_uses = {operand: position for position, node in enumerate(nodes) for operand in node[2]}
    last_uses |= dict.fromkeys(outputs, len(nodes))
    values: dict[int, Array] = {}
    results: Sequence[Array] = ()
    for position, (kind, attribute, operands, dtype, dims, error_state) in enumerate(nodes):
        arrays = [values[operand] for operand in operands]
        step = Operation(attribute, arrays, dtype, dims, inputs, symbols, floats)
        if kind == "call":
            results = attribute(*step.operands, fetched=fetched) or step.operands
        if kind in ("call", "result"):
            value = results[attribute if kind == "result" else 0]
            if value.base is not None and not any(value is given for given in step.operands):
                # A view, as `a[i]` is, must not follow later writes to its source.
                value = value.copy("K")
            symbols |= {
                dim: size
                for dim, size in zip(dims, value.shape, strict=True)
                if isinstance(dim, SymInt) and dim.symbols() == [dim]
            }
        else:
            with np.errstate(**error_modes(*error_state)):
                value = np.asarray(_RULES[kind](step))
        values[position] = value
        for operand in set(operands):
            if last_uses[operand] == position and nodes[operand][0] != "call":
                del values[operand]
    # An output is never the very object that the caller passed.
    return [values[output].view() for output in outputs]

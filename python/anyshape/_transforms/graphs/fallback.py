"""The fallback: a graph as it was traced, run op by op through NumPy.

It shares no code with the optimised plan, and so is what every plan is tested against.
"""

from __future__ import annotations

import builtins
import importlib
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from numpy.lib.stride_tricks import as_strided

from anyshape._base.originals import math, np
from anyshape._core import Ir, SymInt
from anyshape._tracer.effects.sites import error_modes
from anyshape._transforms.specialization import stopped_at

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
    for (start, by, axis), size, stride in zip(
        index_map, source.shape, source.strides, strict=True
    ):
        first, steps = step.size(start), 0 if axis is None else shape[axis] - 1
        # Only text or a file can have such a graph, and `as_strided` checks nothing.
        if 0 not in shape and not (0 <= first < size and 0 <= first + steps * step.size(by) < size):
            raise RuntimeError("the graph reaches outside an array")
        if axis is not None and shape[axis] > 1:
            strides[axis] += step.size(by) * stride
    corner = (slice(None if 0 in shape else step.size(start), None) for start, _, _ in index_map)
    return as_strided(source[(*corner, ...)], shape, strides)


def _window(step: Operation, path: Sequence[tuple[IndexMap | None, Sizes]]) -> Array:
    """The part of its base that a write is to. No older version is read again."""
    window: Array = step.operands[0]
    for view in path:
        window = _view(step, window, *view)
    return window


def _update(step: Operation) -> Any:
    _window(step, step.attribute)[...] = step.operands[1].copy()
    return step.operands[0]


def _scatter(step: Operation) -> Any:
    (base, value, *indices), (path, axes, combine) = step.operands, step.attribute
    table = np.moveaxis(_window(step, path), axes, range(len(axes)))
    # The indices are repeated along the axes that the table keeps.
    key = tuple(index[(..., *[0] * (index.ndim - 1))].copy() for index in indices)
    if combine:
        getattr(np, combine).at(table, key, value.copy())
    else:
        table[key] = value.copy()
    return base


def _scan(step: Operation) -> Any:
    return getattr(np, step.attribute[0]).accumulate(*step.operands, step.attribute[1], step.dtype)


def _correlate(step: Operation) -> Any:
    signal, taps = step.operands
    first = step.size(step.attribute) + len(taps) - 1
    return np.correlate(signal, taps, "full")[first : first + step.shape[0]].copy()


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


def _cast(step: Operation) -> Any:
    (source,) = step.operands
    return (source if step.dtype.kind in "cb" else source.real).astype(step.dtype, step.attribute)


def _math(step: Operation) -> float:
    name = step.attribute
    function = getattr(operator, name, None) or getattr(math, name, None) or getattr(builtins, name)
    try:
        result = function(*map(float, step.operands))
    except (ArithmeticError, ValueError):
        return math.nan
    return math.nan if type(result) is complex else float(result)


_RULES: dict[str, Callable[[Operation], Any]] = {
    "input": lambda step: step.inputs[step.attribute],
    "constant": lambda step: np.frombuffer(step.attribute, step.dtype).reshape(step.shape).copy(),
    "int": lambda step: np.int64(step.size(step.attribute)),
    "float": lambda step: step.floats[step.attribute],
    "iota": lambda step: np.arange(*step.shape, dtype=step.dtype),
    "empty": _empty,
    "map": _map,
    "cast": _cast,
    "reduce": _reduce,
    "scan": _scan,
    "correlate": _correlate,
    "gather": _gather,
    "roll": _roll,
    "view": lambda step: _view(step, step.operands[0], *step.attribute),
    "update": _update,
    "scatter": _scatter,
    "store": lambda step: step.operands[0],
    "math": _math,
    "complex": lambda step: complex(*map(float, step.operands)),
    "matmul": lambda step: np.matmul(*step.operands),
}


class _Exit(Exception):
    """A guard has failed, and its snapshot has left the rest of the call among the objects."""


@dataclass
class _Run:
    """One call. Symbols have one name in every body, so all bodies share their values."""

    symbols: dict[SymInt, int]
    floats: Sequence[float]
    fetched: list[object]

    def graph(self, ir: Ir, inputs: Sequence[Array | None]) -> list[Array]:
        nodes, outputs = ir.nodes(), ir.outputs()
        last_uses = {operand: at for at, node in enumerate(nodes) for operand in node[2]}
        last_uses |= dict.fromkeys(outputs, len(nodes))
        values: dict[int, Any] = {}
        results: Sequence[Array] = ()
        for position, (kind, attribute, operands, dtype, dims, error_state) in enumerate(nodes):
            arrays = [values[operand] for operand in operands]
            step = Operation(attribute, arrays, dtype, dims, inputs, self.symbols, self.floats)
            if kind in _CONTROL:
                results = _CONTROL[kind](self, step)
            if kind == "guard" and not results[0]:
                raise _Exit if self.fetched[-1] else stopped_at(ir.descriptions()[position][2])
            if kind in _CONTROL or kind == "result":
                value = results[attribute if kind == "result" else 0]
            else:
                with np.errstate(**error_modes(*error_state)):
                    value = np.asarray(_RULES[kind](step))
            if kind in ("input", "call", "result", "for", "while", "if"):
                self.symbols |= {
                    dim: size
                    for dim, size in zip(dims, value.shape, strict=True)
                    if isinstance(dim, SymInt) and dim.symbols() == [dim]
                }
            values[position] = value
            for operand in set(operands):
                if last_uses[operand] == position:
                    del values[operand]
        return [values[output] for output in outputs]

    def body(self, ir: Ir, inputs: Sequence[Array]) -> list[Array]:
        pairs = zip(ir.input_symbols(), inputs, strict=True)
        self.symbols |= {symbol: int(value) for symbol, value in pairs if symbol is not None}
        return [value if value.ndim else value.copy() for value in self.graph(ir, inputs)]

    def call(self, step: Operation) -> Sequence[Array]:
        def is_view(value: Array) -> bool:
            return any(np.may_share_memory(value, operand) for operand in step.operands)

        # A view, as `a[i]` is, must not follow later writes to its source.
        results = step.attribute(*step.operands, fetched=self.fetched)
        return [x.copy("K") if is_view(x) else x for x in results] or step.operands

    def loop(self, body: Ir, indices: Iterable[list[Array]], operands: list[Array]) -> list[Array]:
        count = len(body.outputs()) - 1
        results = [np.asarray(True), *operands[:count]]
        for index in indices:
            results = self.body(body, [*index, *results[1:], *operands[count:]])
            if not results[0]:
                break
        return results

    def for_(self, step: Operation) -> list[Array]:
        indices = ([np.asarray(turn)] for turn in range(int(step.operands[0])))
        return self.loop(step.attribute[0], indices, step.operands[1:])

    def while_(self, step: Operation) -> list[Array]:
        return self.loop(step.attribute[0], itertools.repeat([]), step.operands)

    def if_(self, step: Operation) -> list[Array]:
        (then, otherwise), (test, *captured) = step.attribute, step.operands
        count = len(then.input_symbols())
        return self.body(then, captured[:count]) if test else self.body(otherwise, captured[count:])

    def item(self, step: Operation) -> list[Array]:
        self.symbols[step.attribute] = int(step.operands[0])
        return step.operands

    def snapshot(self, step: Operation) -> list[Any]:
        return [partial(step.attribute, *step.operands, fetched=self.fetched)]

    def guard(self, step: Operation) -> list[Any]:
        try:
            holds = _holds(step)
        except ArithmeticError:
            holds = False
        if not holds:
            step.operands[0]()
        return [holds]


def _holds(guard: Operation) -> bool:
    if guard.attribute is None:
        return bool(guard.operands[1])
    size, comparison = guard.size(guard.attribute[0]), guard.attribute[1]
    return comparison is None or bool(getattr(operator, comparison)(size, 0))


_CONTROL: dict[str, Callable[[_Run, Operation], Sequence[Any]]] = {
    kind.rstrip("_"): getattr(_Run, kind)
    for kind in ("call", "for_", "while_", "if_", "item", "snapshot", "guard")
}


def interpret(
    ir: Ir,
    inputs: Sequence[Array | None],
    known: Sequence[tuple[SymInt, int]],
    floats: Sequence[float],
    fetched: list[object],
) -> list[Array] | None:
    """The outputs of `ir`, or `None` after a side exit, given its inputs, symbols and prologue."""
    try:
        outputs = _Run(dict(known), floats, fetched).graph(ir, inputs)
    except _Exit:
        return None
    # In a flat graph, an output is never the very object that the caller passed.
    is_flat = not any(node[0] in ("for", "while", "if") for node in ir.nodes())
    return [output.view() for output in outputs] if is_flat else outputs

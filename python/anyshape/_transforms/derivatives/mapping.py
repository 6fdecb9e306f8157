"""`vmap`: its axes and the trees of its arguments and results, in a trace and as a plain loop."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from anyshape._base.errors import ShapeError
from anyshape._base.names.operands import with_names
from anyshape._base.originals import np
from anyshape._named import NamedArray
from anyshape._ops.lowering.operands import as_operand
from anyshape._ops.lowering.views import copied
from anyshape._ops.rules.vjp import xp
from anyshape._tracer.control.forms import Union
from anyshape._tracer.scope import Node
from anyshape._tracer.speculation import for_all_rows
from anyshape._tracer.trace import CURRENT, abandon, build, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_in_graph, pinned
from anyshape._tracer.values.proxy import real_type
from anyshape._tracer.values.symbolic import expect, to_sym
from anyshape._transforms.derivatives.calling import call_user, commit
from anyshape._transforms.derivatives.leaves import as_value, kind_of, names_of
from anyshape._transforms.derivatives.requests import Mapping
from anyshape._transforms.derivatives.trees import flatten, map_leaves, map_prefixed
from anyshape._transforms.replaying.batching import mapped, stretched
from anyshape._transforms.replaying.blocks import VIEWS


def argument_name(function: Any, position: int) -> str:
    """The name of a positional argument of a function, which may be unknown."""
    with contextlib.suppress(TypeError, ValueError, IndexError):
        parameter = list(inspect.signature(function).parameters.values())[position]
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            return parameter.name
    return f"args[{position}]"


def _axis(label: str, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"`{label}` has {rank} dimension{'s' * (rank != 1)}, and no axis {axis}")
    return axis % rank


def _map_data(
    on_data: Callable[[str, Any], object],
    on_setting: Callable[[str, Any], object],
    label: str,
    tree: object,
) -> Any:
    """As `map_leaves`. Of the settings of a dataclass, only NumPy's ints and bools have rows."""
    parameters = set(flatten(tree, label)[1].labels)

    def apply(label: str, leaf: object) -> object:
        is_data = label in parameters or type(leaf) is Union
        is_data = is_data or issubclass(real_type(leaf), np.ndarray | np.generic | NamedArray)
        return (on_data if is_data else on_setting)(label, leaf)

    return map_leaves(apply, label, tree)


class _Arguments:
    """Those of one call, with the leaves that are mapped."""

    def __init__(
        self,
        how: Mapping,
        real: object,
        call: tuple[Sequence[object], dict[str, object]],
        as_array: Callable[[Any], Any],
    ) -> None:
        (args, kwargs), axes = call, how.in_axes
        if isinstance(axes, tuple) and len(axes) != len(args):
            counts = f"{len(axes)} entries, and the call has {len(args)} positional arguments"
            raise ValueError(f"`in_axes` has {counts}")
        each = [axis for _, axis in axes] if isinstance(axes, tuple) else [axes] * len(args)
        self._given = [(argument_name(real, i), args[i], each[i]) for i in range(len(args))]
        self._given += [(name, value, 0) for name, value in kwargs.items()]
        self._keywords, self._how = [*kwargs], how
        self.arrays: list[tuple[Any, int]] = []
        self.name: str | None = None
        """That of the mapped dimension, if it has one."""
        self._sizes = [("axis_size", how.axis_size)] * (how.axis_size is not None)

        def collect(label: str, leaf: Any, axis: int) -> None:
            array = as_array(leaf._array if type(leaf) is NamedArray else leaf)
            self.arrays.append((array, axis := _axis(label, axis, array.ndim)))
            self._sizes.append((label, array.shape[axis]))
            self.name = self.name or (leaf.names[axis] if type(leaf) is NamedArray else None)

        self._with_leaves(collect)

    def _with_leaves(self, function: Callable[[str, Any, int], object]) -> list[object]:
        def apply(label: str, branch: object, axis: int | None) -> object:
            if axis is None:
                return branch
            return _map_data(
                lambda at, leaf: function(at, leaf, axis), lambda _, x: x, label, branch
            )

        return [map_prefixed(apply, *each) for each in self._given]

    def size(self, are_equal: Callable[[Any, Any], bool]) -> Any:
        if not self._sizes:
            raise ValueError("no argument is mapped: give one an axis, or pass `axis_size`")
        (first, size), *others = self._sizes
        for label, other in others:
            if not are_equal(size, other):
                sizes = f": {size} and {other}" if type(size) is type(other) is int else ""
                raise ShapeError(
                    f"the mapped axes of `{first}` and `{label}` differ in size{sizes}"
                )
        return size

    def call(self, fn: Callable[..., Any], rows: Iterable[Any]) -> Any:
        """The result of `fn` with one row in place of each mapped leaf."""
        rest = zip(rows, self.arrays, strict=True)

        def row(label: str, leaf: object, _: int) -> object:
            array, (_, axis), names = *next(rest), names_of(leaf)
            if names is None or not array.ndim:
                return array
            return with_names(NamedArray, array, names.spliced(axis, axis + 1, []))

        values = self._with_leaves(row)
        count = len(values) - len(self._keywords)
        return fn(*values[:count], **dict(zip(self._keywords, values[count:], strict=True)))

    def results(
        self,
        function: Callable[[str, Any, int | None], object],
        result: object,
        on_setting: Callable[[str, Any], object] = lambda _, leaf: leaf,
    ) -> Any:
        """`result` with `function(label, leaf, axis)` for each leaf that is no setting."""

        def apply(label: str, branch: object, axis: int | None) -> object:
            return _map_data(lambda at, leaf: function(at, leaf, axis), on_setting, label, branch)

        return map_prefixed(apply, "result", result, self._how.out_axes)

    def named(self, model: object, stack: Any, axis: int) -> object:
        """The `stack` of results like `model`."""
        if (names := names_of(model)) is None:
            return stack
        sources: list[int | None] = [*range(len(names))]
        sources.insert(axis, None)
        return with_names(
            NamedArray, stack, names.moved(sources).spliced(axis, axis + 1, [self.name])
        )


def _refuse_unmapped(label: str) -> NoReturn:
    raise ValueError(f"`{label}` differs from row to row, and `out_axes` gives it no axis")


def _refuse_setting(label: str) -> NoReturn:
    advice = "to stack a number, make it a NumPy scalar"
    raise ValueError(f"the setting `{label}` differs from row to row: {advice}")


@contextlib.contextmanager
def _rows_at(arrays: Sequence[tuple[Any, int]], index: int) -> Iterator[list[Any]]:
    """One contiguous row of each array. A write to it reaches the array, or a trace refuses it."""
    if CURRENT.get(None):
        taken = (xp.take(x, index, axis) for x, axis in arrays)
        yield [
            TracedArray(x.node, x.dtype, is_scalar=x.is_scalar, is_writable=False) for x in taken
        ]
        return
    views = [np.moveaxis(x, axis, 0)[index] for x, axis in arrays]
    pairs = zip(views, arrays, strict=True)
    rows = [np.ascontiguousarray(view) if x.ndim > 1 else view for view, (x, _) in pairs]
    copies = [
        (view, row, row.tobytes()) for view, row in zip(views, rows, strict=True) if row is not view
    ]
    try:
        yield rows
    finally:
        for view, row, before in copies:
            if row.tobytes() != before:
                view[...] = row


def looped(
    how: Mapping, fn: Any, real: object, args: Sequence[object], kwargs: dict[str, object]
) -> Any:
    """`vmap` as a Python loop. In a trace it is unrolled."""
    lib = xp if CURRENT.get(None) else np
    arguments = _Arguments(how, real, (args, kwargs), lib.asarray)
    if not (size := pinned(arguments.size(lambda a, b: a == b))):
        raise ValueError("a function that cannot be compiled cannot be mapped over no rows")
    rows: list[list[object]] = []
    settings: dict[str, object] = {}

    def compare(label: str, leaf: object) -> None:
        if (first := settings.setdefault(label, leaf)) is not leaf and first != leaf:
            _refuse_setting(label)

    for index in range(size):
        with _rows_at(arguments.arrays, index) as given:
            result = arguments.call(fn, given)
        rows.append([])
        arguments.results(lambda _, leaf, __: rows[-1].append(lib.array(leaf)), result, compare)
    columns = zip(*rows, strict=True)

    def stacked(label: str, leaf: Any, axis: int | None) -> object:
        column: Any = next(columns)
        if axis is None:
            is_same = all(
                lib.array_equal(x, column[0], column[0].dtype.kind in "fc") for x in column
            )
            return leaf if is_same else _refuse_unmapped(label)
        axis = _axis(label, axis, column[0].ndim + 1)
        return arguments.named(leaf, lib.stack(column, axis), axis)

    return arguments.results(stacked, result)


def batched(
    how: Mapping, fn: Any, real: object, args: Sequence[object], kwargs: dict[str, object]
) -> Any:
    """`vmap` in a trace."""
    if current().is_unrolled:
        return looped(how, fn, real, args, kwargs)
    trace, arguments = current(), _Arguments(how, real, (args, kwargs), as_operand)
    size = to_sym(arguments.size(lambda a, b: expect(a, "eq", b)))
    batches = [xp.moveaxis(x, axis, 0) if axis else x for x, axis in arguments.arrays]
    leaves: list[TracedArray] = []
    result: list[object] = []

    def output(label: str, leaf: object, axis: int | None) -> object:
        if (array := as_value(leaf)) is None:
            abandon(f"`{label}` is {kind_of(leaf)}, and only arrays and numbers can be stacked")
        leaves.append(array)
        return leaf

    def setting(label: str, leaf: object) -> object:
        """A number that the data decides may differ by row."""
        if is_in_graph(leaf) or (real_type(leaf) is int and build().depends_on_data(to_sym(leaf))):
            abandon(f"the setting `{label}` may differ from row to row", "make it a NumPy scalar")
        return leaf

    def work(*nodes: Node) -> list[Node]:
        rows = (
            TracedArray(node, batch.dtype, is_scalar=batch.ndim == 1, is_writable=False)
            for node, batch in zip(nodes, batches, strict=True)
        )
        with trace.journal.refusing_writes(), for_all_rows():
            made = arguments.call(lambda *args, **kwargs: call_user(fn, *args, **kwargs), rows)
        result.append(arguments.results(output, made, setting))
        outputs = [leaf.node for leaf in leaves]
        commit()
        return outputs

    nodes = [(batch.node, True) for batch in batches]
    commit()
    first, seen = build().node_count(), set[Node]()
    stacks = zip(mapped(work, nodes, size, repeats_effects=True), leaves, strict=True)

    def stacked(label: str, leaf: Any, axis: int | None) -> object:
        (node, is_batched), model = next(stacks)
        if axis is None:
            return _refuse_unmapped(label) if is_batched else leaf
        array = TracedArray(node if is_batched else stretched(node, size), model.dtype)
        is_shared = node < first or node in seen or trace.replayer.describe(array.node)[0] in VIEWS
        seen.add(node)
        axis = _axis(label, axis, array.ndim)
        array = copied(xp.moveaxis(array, 0, axis)) if axis or is_shared else array
        return arguments.named(leaf, array, axis)

    return arguments.results(stacked, result[0])

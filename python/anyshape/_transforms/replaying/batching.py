"""`vmap`: a replay in which some values have one more axis in front, with a row for each call.

A step that has no batching rule becomes a loop over the rows. So does the whole function, if its
rows would differ in their sizes, their indices or their effects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from anyshape._ops.rules.batching import Batch
from anyshape._ops.rules.demands import any_sizes
from anyshape._ops.rules.vjp import Pullback, pulled
from anyshape._tracer.scope import Node, NotedCall
from anyshape._tracer.trace import Location, abandon, current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.symbolic import from_sym, is_certain, prefer
from anyshape._tracer.vocabulary import Rules
from anyshape._transforms.replaying.blocks import (
    VIEWS,
    Block,
    Step,
    Sym,
    mentions,
    nodes_in,
    with_nodes,
)
from anyshape._transforms.replaying.dependence import deciders, edges_of, reached
from anyshape._transforms.replaying.ownership import Ownership
from anyshape._transforms.replaying.replay import (
    Lane,
    Replay,
    Type,
    add_loop,
    renamed,
    require_regions,
    true,
    type_of,
)
from anyshape._transforms.replaying.retracted import Retractable

_NEEDS_LOOP = "`vmap` needs a loop over the rows for it"


def _row(batch: Node, index: Sym) -> Node:
    dims = current().builder.dims(batch)[1:]
    indices = [(index, 0, None), *((0, 1, axis) for axis in range(len(dims)))]
    return current().builder.view(batch, indices, [*dims])


def stretched(node: Node, size: Sym) -> Node:
    """A view of `node` for each of `size` rows."""
    dims = current().builder.dims(node)
    indices = [(0, 1, axis + 1) for axis in range(len(dims))]
    return current().builder.view(node, indices, [size, *dims])


def _by_rows(size: Sym, types: Sequence[Type], work: Callable[[Sym], Iterable[Node]]) -> list[Node]:
    """The stacks of what `work` gives for each index."""
    require_regions(_NEEDS_LOOP)
    builder = current().builder

    def turn(index: Sym, stacks: list[Node]) -> list[Node]:
        rows = zip(stacks, [*work(index)], strict=True)
        return [true(), *(builder.update(stack, _row(stack, index), row) for stack, row in rows)]

    stacks = [builder.empty(dtype, [size, *dims], "C", []) for dtype, dims in types]
    return stacks if is_certain(from_sym(size), "eq", 0) else add_loop(size, stacks, turn)[1:]


class _Batches(Replay):
    """A copy for all the rows at once. `rows` has the batch that each placeholder is a row of."""

    def __init__(self, block: Block, rows: Mapping[Node, Node], size: Sym) -> None:
        super().__init__(dict(rows.items()))
        self._size, self._ownership = size, Ownership(block)
        self._views = {step.node: step for step in block.walk() if step.kind in VIEWS}
        self._looped: set[Step] = set()
        """The regions that run once for each row."""
        self.batched: set[Node] = set()
        edges = [*edges_of(block, deciders)]
        # All the results of such a region are batched, which may put others in loops too.
        while True:
            looped = [result for step in self._looped for result in step.results]
            self.batched, count = reached(edges, [*rows, *looped]), len(self._looped)
            self.is_possible = self._fits(block)
            if len(self._looped) == count:
                break

    def _fits(self, block: Block) -> bool:
        """Whether all rows can go through `block` together, but for some steps in loops."""
        known = set(block.symbols) - {block.index, *_sizes(block.parameters)}
        for step in block.steps:
            defined = known & _sizes(step.results)
            known -= defined
            if step.guard or self.batched.isdisjoint(step.reads):
                continue
            if step.blocks and self.batched.isdisjoint(deciders(step)):
                if all(map(self._fits, step.blocks)):
                    continue
            elif step.kind in ("item", "effect"):
                return False
            self._looped.update([step] if step.blocks else [])
            if defined or any(inner.has_effects for inner in step.blocks):
                return False
        return True

    def stacked(self, old: Node) -> Node:
        """A value with the batch axis, even if all its rows are the same."""
        return self[old] if old in self.batched else stretched(self[old], self._size)

    def _writable(self, old: Node) -> Node:
        if old in self.batched:
            return self[old]
        return self.builder.cast(self.stacked(old), type_of(old)[0], "C")

    def _type(self, old: Node) -> Type:
        dtype, dims = type_of(old)
        return dtype, (self._size, *dims)

    def lends_order(self, old: Node) -> bool:
        return old not in self.batched

    def test(self, old: Node) -> Node:
        return (
            self.builder.reduce("logical_and", self[old], [0]) if old in self.batched else self[old]
        )

    def lanes(self, step: Step) -> list[Lane]:
        lanes = super().lanes(step)
        batched = partial(Lane._replace, get=self._writable, type=self._type)
        return [batched(x) if step.results[x.slot] in self.batched else x for x in lanes]

    def step(self, step: Step) -> None:
        if step in self._looped:
            self._loop_over(step)
        else:
            super().step(step)

    def operation(self, step: Step) -> None:
        if step.node not in self.batched:
            super().operation(step)
        elif step.kind == "call":
            if not self._call_once(step):
                self._loop_over(step)
        elif (new := self._primitive(step)) is None:
            self._loop_over(step)
        else:
            is_view = step.kind not in VIEWS and self.replayer.describe(new)[0] in VIEWS
            if is_view and (step.note or self._ownership.is_written(step.node)):
                new = self.builder.cast(new, type_of(new)[0], "C")
            self.values[step.node] = new
            if step.note and self.replayer.is_taping():
                self._note(step)

    def _primitive(self, step: Step) -> Node | None:
        operands = [(self[x], x in self.batched) for x in step.operands]
        if step.is_write:
            operands[0] = self._writable(step.operands[0]), True
        elif not any(is_batched for _, is_batched in operands):
            operands[0] = self.stacked(step.operands[0]), True
        return self.replayer.batch(step.node, operands, self._size)

    def _call_once(self, step: Step) -> bool:
        """Makes one host call for all the rows, if its record says how."""
        call = step.note
        rule = (
            call
            and not step.is_write
            and self.trace.vocabulary.rules_of(call.function).get("batch")
        )
        # Several functions treat an empty stack in a way of their own.
        if not call or not rule or not prefer(from_sym(self._size), "gt", 0):
            return False
        batched = {self[x] for x in self.batched & step.reads}
        if not batched.isdisjoint(self[x] for x in step.reads - self.batched):
            # One array is both taken by rows and whole, which a rule could not tell apart.
            return False
        self.replayer.credit(step.node, is_silent=False)
        batch = Batch(call.function, from_sym(self._size), batched)
        args, kwargs = with_nodes([call.args, [*call.kwargs.items()]], self.__getitem__)
        if (made := rule(batch, *args, **dict(kwargs))) is None:
            return False
        arrays: Any = made if isinstance(made, tuple | list) else [made]
        for old, array in zip(step.results, arrays, strict=True):
            self.values[old] = self.builder.cast(array.node, type_of(old)[0], "K")
        return True

    def _loop_over(self, step: Step) -> None:
        def work(index: Sym) -> list[Node]:
            row = Replay()

            def take(old: Node) -> Node:
                """What is written is copied, and so the views of that are taken again."""
                if old in row.values:
                    return row[old]
                if self._ownership.is_written(old) and (view := self._views.get(old)):
                    take(view.operands[0])
                    row.step(view)
                    return row[old]
                new = _row(self[old], index) if old in self.batched else self[old]
                if self._ownership.is_written(old) and (step.is_write or step.blocks):
                    new = self.builder.cast(new, type_of(old)[0], "K")
                return row.values.setdefault(old, new)

            for old in sorted(step.reads):
                take(old)
            row.step(step)
            return [row[result] for result in step.results]

        self.replayer.credit(step.node, is_silent=False)
        stacks = _by_rows(self._size, [*map(type_of, step.results)], work)
        self.values.update(zip(step.results, stacks, strict=True))

    def _note(self, step: Step) -> None:
        """Gives a batched value the batched form of its rule."""
        call, size = step.note, self._size
        assert call
        olds = [*step.arguments, step.node]
        flags = [old in self.batched for old in olds]
        wanted = nodes_in(call.args)

        def rule(back: Pullback, *arrays: TracedArray, saved: list[TracedArray]) -> None:
            served = [i for i, array in enumerate(arrays) if back.wants(array)]

            def of_row(*rows: Node) -> list[Node]:
                names = dict(zip(map(current().replayer.resolved, olds), rows, strict=False))
                note = renamed(call, lambda old: names.get(old, old))
                wanted = [rows[i] for i in served]
                terms = pulled(
                    note.base, note, wanted, rows[-1:], back.level, is_transposed=back.is_transposed
                )
                back.level = max([back.level, *(term[1] for term in terms if term)])
                zeros = partial(current().replayer.filled_like, x=None)
                return [x[0] if x else zeros(y) for x, y in zip(terms, wanted, strict=True)]

            values = [*(array.node for array in (*arrays, *saved)), back.y.node, back.g.node]
            terms = mapped(of_row, [*zip(values, [*flags, True], strict=True)], size)
            for i, (term, is_batched) in zip(served, terms, strict=True):
                whole = TracedArray(term if is_batched else stretched(term, size), arrays[i].dtype)
                back.add(arrays[i], whole if flags[i] else whole.sum(0))
            back.ignores(saved)

        arrays = [TracedArray(self[old], type_of(old)[0], is_writable=False) for old in olds]
        new, rules = self[step.node], Rules(vjp=rule, demands=any_sizes, is_holomorphic=True)
        args, kwargs = arrays[: len(wanted)], {"saved": arrays[len(wanted) : -1]}
        self.trace.ruled[new] = NotedCall(
            rule, args, kwargs, [(new, arrays[-1].dtype)], new, 0, rules
        )


def _sizes(nodes: Iterable[Node]) -> set[Sym]:
    return {size for node in nodes for size in type_of(node)[1]}


def mapped(
    work: Callable[..., Sequence[Node]],
    values: Sequence[tuple[Node, bool]],
    size: Sym,
    *,
    repeats_effects: bool = False,
) -> list[tuple[Node, bool]]:
    """The results of `work` for each row of those `values` that are batched.

    Each value and each result comes with whether it is batched. Unless it `repeats_effects`, those
    that no row decides happen once.
    """
    trace = current()
    builder, rows, given = trace.builder, dict[Node, Node](), []
    for node, is_batched in values:
        if is_batched:
            dtype, dims = type_of(node)
            rows[builder.empty(dtype, [*dims[1:]], "C", [])] = node
        given.append(next(reversed(rows)) if is_batched else node)
    call = Retractable()
    with trace.scope.forgetting():
        outputs = work(*given)
    block = call.retract(outputs)
    batches = _Batches(block, rows, size)
    has_effects = block.has_effects
    if not (repeats_effects and has_effects) and batches.is_possible:
        results = zip(batches.run(block), block.outputs, strict=True)
        call.replace(batches, batches.batched)
        return [(node, old in batches.batched) for node, old in results]
    if mentions(_sizes(block.outputs), block.symbols):
        line = Location(*builder.line(block.outputs[0]))
        abandon("the sizes of a result depend on the data, so its rows cannot be stacked", "", line)
    if has_effects and not repeats_effects:
        abandon("an effect would have to be repeated for each row of the Jacobian")

    def turn(index: Sym) -> list[Node]:
        given = {row: _row(batch, index) for row, batch in rows.items()}
        if any(step.is_write for step in block.walk()):
            # The trace took a row to be contiguous, which decides what a reshape shares.
            given |= {
                x: builder.cast(y, type_of(y)[0], "C")
                for x, y in given.items()
                if type_of(y)[1][1:]
            }
        return Replay(dict(given.items())).run(block)

    return [(node, True) for node in _by_rows(size, [*map(type_of, block.outputs)], turn)]

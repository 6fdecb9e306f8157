"""The effects of one trace, in order."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from anyshape import _core
from anyshape._base.originals import np
from anyshape._tracer.effects import overlay, recipe
from anyshape._tracer.effects.overlay import Overlay, Write
from anyshape._tracer.effects.recipe import Part, Recipe
from anyshape._tracer.effects.sites import Site, current_site, sites_of_stack
from anyshape._tracer.sandbox.guards import MISSING, GuardBuilder
from anyshape._tracer.scope import Node
from anyshape._tracer.speculation import following_data, logged
from anyshape._tracer.trace import Location, abandon, build, current, here
from anyshape._tracer.values.array import Storage
from anyshape._tracer.values.proxy import Proxy, describe

_STORE = "return what has changed, and store it outside the function"
_NO_RESULT = np.empty(0, bool)
"""What the host call of a batch returns, since every node has a value."""


class Saved(NamedTuple):
    """A journal at one moment."""

    pending: list[Write]
    stores: dict[tuple[int, object], int]
    overlay: overlay.Saved
    recipe: recipe.Saved


class Journal:
    """Keeps each write until it must be committed, and emits the commits."""

    def __init__(self, guards: GuardBuilder) -> None:
        self.overlay = Overlay(guards)
        self.has_effects = False
        self.first_store: tuple[str, Location | None] | None = None
        """The label and the line of the first write to an object of the caller's."""
        self._refusals = 0
        self.variables: list[Callable[[], None]] = []
        """Functions that look for assignments to globals and cells, which no proxy sees."""
        self.guards, self.recipe = guards, Recipe(guards)
        self._pending: list[Write] = []
        self._stores: dict[tuple[int, object], int] = {}
        """The position in `_pending` of the store under each key, which a later one replaces."""

    def note(self) -> None:
        """Notes that there is an effect."""
        self.has_effects = True

    @contextlib.contextmanager
    def refusing_writes(self) -> Iterator[None]:
        """Has any write of the code inside to the caller's objects abandon the trace."""
        self.poll()
        self._refusals += 1
        yield
        self.poll()
        self._refusals -= 1

    def write(
        self,
        label: str,
        write: Write,
        place: tuple[int, object] | None = None,
        location: Location | None = None,
    ) -> None:
        """Notes a write to what the user calls `label`. Of several to a `place`, one is enough."""
        for value in write.arguments:
            if not self.recipe.can_make(value):
                reason = f"it stores {describe(value)} in `{label}`"
                abandon(reason, "store arrays and numbers, in tuples, lists or dicts", location)
        self.note_write(label, location)
        current().costs.writes += place not in self._stores
        if place in self._stores:
            self._pending[self._stores[place]] = write
            return
        if place is not None:
            self._stores[place] = len(self._pending)
        self._pending.append(write)

    def note_write(self, label: str, location: Location | None = None) -> None:
        if self._refusals:
            abandon(f"it changes `{label}`, which belongs to the caller", _STORE, location)
        self.has_effects = True
        self.first_store = self.first_store or (label, location or here())

    @property
    def has_written(self) -> bool:
        return self.first_store is not None

    def keep_order(self) -> None:
        """Stops later stores from replacing earlier ones, as after a key is deleted."""
        self._stores.clear()

    def poll(self) -> None:
        """Brings the journal up to date with the function's globals and cells."""
        for look in self.variables:
            look()

    def saved(self) -> Saved:
        self.poll()
        return Saved([*self._pending], {**self._stores}, self.overlay.saved(), self.recipe.saved())

    def restore(self, saved: Saved) -> None:
        self._pending, self._stores = [*saved.pending], {**saved.stores}
        self.overlay.restore(saved.overlay)
        self.recipe.restore(saved.recipe)

    def held(self) -> Iterator[object]:
        """All that has been stored, and the variables of enclosing functions."""
        yield from self.overlay.held()
        yield from (cell.copy for cell in self.guards.cells.values())
        yield from self.recipe.containers()

    def is_from_outside(self, value: object) -> bool:
        return id(value) in self.guards.slots or value is MISSING

    def _begin(self, output: Callable[[Node], int]) -> Recipe:
        """The recipe, with a new batch that does the writes so far."""
        recipe = self.recipe
        recipe.begin(output)
        for how, arguments in self._pending:
            sources = [*map(recipe.add, arguments)]
            recipe.append(
                Part(how, sources) if isinstance(how, str) else Part("call", sources, how)
            )
        self._pending.clear()
        self._stores.clear()
        return recipe

    def commit(self) -> None:
        """Has the plan do the writes so far, at this point."""
        self.poll()
        if self._pending or (self.has_effects and self.recipe.is_stale):
            self._run_batch("anyshape.commit", current_site())

    def call(
        self,
        function: Callable[..., object],
        args: Sequence[object],
        kwargs: Mapping[str, object],
        *,
        name: str,
        frames: int = 1,
        result: Proxy | None = None,
    ) -> None:
        """Has the plan run `function(*args, **kwargs)` for its output, at this point.

        The function sees that many of the user's `frames` above it, as a warning needs to.
        What it returns is kept, as the real object of `result`. The caller notes the effect.
        """
        for value in (*args, *kwargs.values()):
            if not self.recipe.can_make(value):
                abandon(f"{describe(value)} is given to `{name.rpartition('.')[2]}`")
        *inner, outermost = sites_of_stack(frames)
        if speculation := current().speculation:
            # A call that makes an object, such as a generator, does nothing else.
            speculation.has_effects |= result is None
        if following_data():
            inner = [*inner, logged(outermost)]

        def add_call(recipe: Recipe) -> None:
            recipe.is_for_call = True
            callee = recipe.append(Part("constant", [], function))
            if kwargs:
                callee = recipe.append(Part("call", [callee, recipe.add(dict(kwargs))], _bound))
            sources = [callee, recipe.add(tuple(args))]
            recipe.is_for_call = False
            for site in inner:
                pair = recipe.append(Part("tuple", sources))
                sources = [recipe.append(Part("constant", [], site)), pair]
            made = recipe.append(Part("apply", sources))
            if result is not None:
                recipe.register(result, made)

        self.poll()
        current().before_raising_step(commits=False)
        self._run_batch(name, outermost, add_call)

    def share(self, container: object, result: Proxy | None = None) -> None:
        """Has the plan make the real `container` here, so that later batches all use that one."""
        self.call(_same, [container], {}, name="anyshape.share", result=result)

    def snapshot(self, function: Callable[..., object], value: object) -> Node:
        """A host call that does the writes so far, and keeps `function(value)` for an exit."""

        def add_call(recipe: Recipe) -> list[tuple[int, int]]:
            recipe.makes_functions = True
            try:
                return [(recipe.append(Part("call", [recipe.add(value)], function)), 0)]
            finally:
                recipe.makes_functions = False

        return self._run_batch("anyshape.resume", current_site(), add_call)

    def fetched(self, proxy: Proxy) -> _core.Fetched:
        """How the next host call refers to the real object of `proxy`."""
        return _core.Fetched(self.recipe.place_of(proxy))

    def _run_batch(
        self,
        name: str,
        site: Site,
        add_more: Callable[[Recipe], list[tuple[int, int]] | None] | None = None,
    ) -> Node:
        """`add_more` adds parts. If it says which to keep, the batch is a snapshot."""
        operands: list[Node] = []

        def output(node: Node) -> int:
            operands.append(node)
            return len(operands) - 1

        if self._pending and (speculation := current().speculation):
            speculation.has_stored = True
        recipe = self._begin(output)
        kept = add_more and add_more(recipe)
        recipe.append(Part("constant", [], _NO_RESULT))
        # An array that was handed out must show each write to it that has come since.
        for storage, seen in recipe.exposed.items():
            if type(storage) is not Storage:
                abandon("it stores a view that a plan cannot make", "store a `.copy()` of it")
            if storage.version != seen:
                recipe.exposed[storage] = storage.version
                output(storage.version)
        arguments = [
            _core.Fetched(None),
            *(_core.Operand(i, "array", None) for i in range(len(operands))),
        ]
        callee = (
            name,
            "anyshape.follow_recipe",
            _core.Batch(recipe.end(), kept or recipe.keep()),
            not kept,
        )
        current().costs.host_calls += 1
        return build().call(callee, (arguments, []), site, operands, [(bool, [0])], False)[0]

    def finish(self, result: object) -> list[Part]:
        """The last batch: the remaining writes, and then the result."""
        self.poll()
        builder = current().builder
        # As outputs they are never merged with other arrays, and get their last contents.
        for storage in self.recipe.exposed:
            if storage.argument is None:
                builder.output(storage.version)
        recipe = self._begin(builder.output)
        if (position := recipe.add(result)) != len(recipe.end()) - 1:
            recipe.append(Part("again", [position]))
        self.overlay.guard_aliases()
        return recipe.end()


def _same(value: object) -> object:
    return value


def _bound(function: Callable[..., object], keywords: dict[str, object]) -> Callable[..., object]:
    return partial(function, **keywords)

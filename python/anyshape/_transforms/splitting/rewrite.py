"""The code of a split function.

It is the function's own statements, in one frame, with a *site* before each run of them that might
compile. For `h = x @ w` and `y = tanh(h)`, where only `y` is used later:

    result = None
    if on[0]:
        result = sites[0].run(x, w)     # None, unless a plan has run
    if result is not None:
        (y,) = result
    elif on[1]:
        ...                             # the same again, for each half of the run
    else:
        h = x @ w
        y = tanh(h)

So whatever does not run as a plan is plain Python, with its own tracebacks and variables, and a
site can be switched on or off at any time. That lets a running call work round an obstacle that it
has only just met, by switching from a run to its halves.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from anyshape._tracer.outlining.function import Function
from anyshape._tracer.outlining.lifting import Lifted, doubtful_calls, has_work
from anyshape._tracer.outlining.syntax import (
    DEFINITIONS,
    Span,
    mapped,
    parsed,
    replaced,
    span,
    walk,
)
from anyshape._tracer.outlining.variables import Liveness, Names

_RUN = """
{result} = None
if {on}:
    try:
        {result} = {site}.run(lambda: ({cells}), {inputs})
    except:
        if not {site}.recover():
            raise
if {result} is not None:
    ({outputs}) = {result}
    {cleared} = None
    del {deleted}
"""
_DOUBTFUL = "    if {0} is {1}.unbound: del {0}\n"
"""After a side exit, an output may have no value."""


@dataclass
class Hook:
    """A place in the code that calls a site. One that is no `Run` is for a loop or for calls."""

    switch: int
    """Its position in the lists `on` and `sites`."""


@dataclass
class Run(Hook):
    """A run of statements that may compile."""

    steps: Sequence[ast.stmt]
    inputs: list[str]
    outputs: list[str]
    inner: list[Hook] | None
    """The sites to use if it does not, or `None` if it was taken to be free of obstacles.

    The switch after its own lets them be reached.
    """


class Place(NamedTuple):
    """What is known of the variables around some statements."""

    assigned: Names
    """Those that may have a value before them."""
    live: Liveness


def _binds_last(step: ast.stmt) -> bool:
    """Whether `step` assigns nothing but names, and so cannot raise once it has begun to."""
    if isinstance(step, ast.Assign):
        return all(isinstance(x, ast.Name | ast.Tuple | ast.Store) for x in walk(step.targets))
    return isinstance(step, ast.AugAssign)


class Rewrite:
    """The split code of a function, and the places in it that need sites."""

    def __init__(self, function: Function, lifted: Lifted, cleared: Set[Span]) -> None:
        """`cleared` are the steps that have been traced with no obstacle."""
        self._cleared = cleared
        self._function, self._lifted, self._usage = function, lifted, function.usages.of
        self.on, self.sites, self._result = map(function.fresh, ("_on_", "_sites_", "_result_"))
        self._has_work = functools.cache(has_work)
        self.switches = 0
        self.hooks: list[Hook] = []
        """The outermost ones, whose sites begin switched on."""
        self._is_inner = False
        self._loops = 0
        """How many loops are around the present statement."""
        body = self._block(lifted.steps, Place(function.parameters, Liveness()))
        self.code = function.with_body(body, (self.on, self.sites))

    def _new_switch(self, count: int = 1) -> int:
        self.switches += count
        return self.switches - count

    def _choice(self, switch: int, on: list[ast.stmt], off: Sequence[ast.stmt]) -> ast.stmt:
        (choice,) = parsed(off[0], f"if {self.on}[{switch}]: pass")
        return replaced(choice, body=on, orelse=list(off))

    def _places(self, steps: Sequence[ast.stmt], place: Place) -> list[Place]:
        """The place of each of `steps`, given that of them all."""
        usages = [self._usage(step) for step in steps]
        writes = (usage.writes for usage in usages[:-1])
        assigned = itertools.accumulate(writes, frozenset.union, initial=place.assigned)
        live = [*itertools.accumulate(usages[:0:-1], Liveness.before, initial=place.live)]
        return list(map(Place, assigned, reversed(live)))

    def _block(self, steps: Sequence[ast.stmt], place: Place) -> list[ast.stmt]:
        """`steps`, as the longest runs that they allow and the Python between those."""
        code: list[ast.stmt] = []
        places, start = self._places(steps, place), 0
        for position, step in enumerate(steps):
            # A plan that raises hands over no variable. So one that a handler may read must be
            # assigned by the last thing that the plan does.
            usage = self._usage(step)
            exposed = usage.writes & self._locals & place.live.on_error
            is_safe = not exposed or (
                _binds_last(step) and exposed.isdisjoint(self._function.named)
            )
            in_python = step in self._lifted.in_python or bool(usage.exits) or not is_safe
            if in_python or exposed or position == len(steps) - 1:
                end = position + (not in_python)
                code += self._run(steps[start:end], places[start:end])
                code += self._in_python(step, places[position]) if in_python else ()
                start = position + 1
        return code

    @property
    def _locals(self) -> Names:
        return self._function.locals

    def _run(self, steps: Sequence[ast.stmt], places: Sequence[Place]) -> list[ast.stmt]:
        end = max((i + 1 for i, step in enumerate(steps) if self._has_work(step)), default=0)
        if not end:
            return list(steps)
        steps, rest, usage = steps[:end], steps[end:], self._usage(*steps[:end])
        outputs = usage.writes & self._locals & (places[end - 1].live.after | self._function.quoted)
        inputs = (usage.reads | (outputs - usage.binds)) & self._locals & places[0].assigned
        used_up = usage.writes.intersection(self._function.temporaries)
        dead = sorted(((usage.binds & self._locals) | used_up) - outputs)
        is_clear = all(span(step) in self._cleared for step in steps if self._has_work(step))
        run = Run(
            self._new_switch(2), steps, sorted(inputs), sorted(outputs), None if is_clear else []
        )
        self.hooks.append(run)
        text = _RUN.format(
            result=self._result,
            on=f"{self.on}[{run.switch}]",
            site=f"{self.sites}[{run.switch}]",
            cells="".join(f"{name}," for name in self._function.cells_of(steps)),
            inputs=", ".join(run.inputs),
            outputs="".join(f"{name}," for name in run.outputs),
            # The values that the run would have replaced must not outlive it.
            cleared=" = ".join([self._result, *dead]),
            deleted=", ".join([self._result, *dead]),
        )
        for name in sorted(outputs - usage.binds):
            text += _DOUBTFUL.format(name, f"{self.sites}[{run.switch}]")
        *attempt, outcome = parsed(steps[0], text)
        return [*attempt, replaced(outcome, orelse=self._instead_of(run, places[:end])), *rest]

    def _instead_of(self, run: Run, places: Sequence[Place]) -> list[ast.stmt]:
        """What runs when no plan for `run` has."""
        if run.inner is None:
            return list(run.steps)
        outer = self.hooks, self._is_inner
        self.hooks, self._is_inner = run.inner, True
        if half := len(run.steps) // 2:
            parts = self._run(run.steps[:half], places[:half])
            parts += self._run(run.steps[half:], places[half:])
        else:
            parts = self._inside(run.steps[0], places[0])
        self.hooks, self._is_inner = outer
        # One test then skips all the inner sites, for as long as they are not wanted.
        return parts if self._is_inner else [self._choice(run.switch + 1, parts, run.steps)]

    def _inside(self, step: ast.stmt, place: Place) -> list[ast.stmt]:
        """The sites for a single statement, in case it turns out to hold an obstacle."""
        is_simple = isinstance(step, ast.Assign | ast.AugAssign | ast.Expr)
        if not (self._loops and is_simple and (calls := doubtful_calls(step))):
            return self._in_python(step, place)
        # The next rewrite will know the obstacle, but this loop may last. So guess.
        guess = Lifted(self._function, [step], calls)
        self._lifted.in_python |= guess.in_python
        loops, self._loops = self._loops, 0
        parts = self._block(guess.steps, place)
        self._loops = loops
        return parts

    def _in_python(self, step: ast.stmt, place: Place) -> list[ast.stmt]:
        """A statement that runs as Python, with sites for its blocks or for what it calls."""
        if isinstance(step, DEFINITIONS):
            return [step]
        if isinstance(step, ast.For | ast.While):
            return [self._loop(step, place)]
        if isinstance(step, ast.If | ast.With | ast.Try | ast.TryStar | ast.Match):
            return [self._compound(step, place)]
        has_calls = any(isinstance(node, ast.Call) for node in walk([step], (ast.Lambda,)))
        if not (has_calls and isinstance(step, ast.Assign | ast.AugAssign | ast.Expr)):
            return [step]
        self.hooks.append(hook := Hook(self._new_switch()))
        site = f"{self.sites}[{hook.switch}]"
        entering = mapped(step, lambda child: self._entering(child, site))
        return [self._choice(hook.switch, [entering, *parsed(step, f"{site}.leave()")], [step])]

    def _entering(self, node: ast.AST, site: str) -> ast.AST:
        """`node`, with `site.enter(f)(x)` for each `f(x)`, which calls the split form of `f`."""
        if isinstance(node, ast.Lambda):
            return node
        node = mapped(node, lambda child: self._entering(child, site))
        if not isinstance(node, ast.Call):
            return node
        (enter,) = ast.iter_child_nodes(parsed(node, f"{site}.enter()")[0])
        return replaced(node, func=replaced(enter, args=[node.func]))

    def _loop(self, loop: ast.For | ast.While, place: Place) -> ast.stmt:
        """A loop whose turns go back to its plain body if its sites do not pay their way."""
        usage, count = self._usage(loop), len(self.hooks)
        assigned = place.assigned | usage.writes
        self._loops += 1
        body = self._block(loop.body, Place(assigned, place.live.in_loop(usage)))
        self._loops -= 1
        has_sites = len(self.hooks) > count
        orelse = self._block(loop.orelse, Place(assigned, place.live))
        plain = replaced(loop, body=self._lifted.plain_bodies.get(loop, loop.body), orelse=orelse)
        if not has_sites:
            return plain
        self.hooks.append(hook := Hook(self._new_switch()))
        turn = parsed(loop, f"{self.sites}[{hook.switch}].turn()")
        watched = replaced(plain, body=[self._choice(hook.switch, [*turn, *body], plain.body)])
        return self._choice(hook.switch, [watched], [plain])

    def _compound(self, step: ast.stmt, place: Place) -> ast.stmt:
        def block(steps: Sequence[ast.stmt], live: Liveness) -> list[ast.stmt]:
            return self._block(steps, Place(place.assigned | usage.writes, live))

        usage, live = self._usage(step), place.live
        match step:
            case ast.If(_, body, orelse):
                before = place._replace(assigned=place.assigned | self._usage(step.test).writes)
                arms = {"body": self._block(body, before), "orelse": self._block(orelse, before)}
                return replaced(step, **arms)
            case ast.With(items, body):
                assigned = place.assigned | self._usage(*items).writes
                return replaced(step, body=self._block(body, Place(assigned, live.protected())))
            case ast.Match(_, cases):
                return replaced(step, cases=[replaced(x, body=block(x.body, live)) for x in cases])
        assert isinstance(step, ast.Try | ast.TryStar)
        final = self._usage(*step.finalbody)
        later = live.protected([final]) if step.finalbody else live
        tried = live.protected([final, *map(self._usage, step.handlers)])
        tried = tried._replace(after=tried.after | self._usage(*step.orelse).reads)
        # Each handler of an `except*` may be followed by another.
        handling = tried if isinstance(step, ast.TryStar) else later
        return replaced(
            step,
            body=self._block(step.body, Place(place.assigned, tried)),
            handlers=[replaced(x, body=block(x.body, handling)) for x in step.handlers],
            orelse=block(step.orelse, later),
            # A `finally` may be on its way to a `break`, or to an outer handler.
            finalbody=block(step.finalbody, live._replace(after=live.protected().after)),
        )

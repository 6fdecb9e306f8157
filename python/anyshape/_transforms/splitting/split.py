"""What has been learnt of one function's obstacles, and its code as rewritten around them."""

from __future__ import annotations

import ast
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING

from anyshape._tracer.outlining.function import Function
from anyshape._tracer.outlining.lifting import Lifted
from anyshape._tracer.outlining.obstacles import culprits
from anyshape._tracer.outlining.source import CannotOutline, source_of
from anyshape._tracer.outlining.syntax import Located, Span, span
from anyshape._tracer.trace import Failure, Instruction, Location
from anyshape._transforms.splitting.rewrite import Rewrite, Run
from anyshape._transforms.splitting.segment import Segment
from anyshape._transforms.splitting.sites import Switchboard

if TYPE_CHECKING:
    from anyshape._transforms.splitting.splitter import Splitter

Form = tuple[CodeType, tuple[CellType | int, ...], int]
"""Split code, its closure, and what it adds to a call, as `_core.Splitter` takes them."""

# What rewriting costs, in the nanoseconds of the budget.
_LINE_OF_FILE = 15_000
_BYTE_OF_CODE = 5_000
_SWITCH = 200_000
_OUTLINE = 400_000
# What split code adds to each call, and to that for each site.
_CALL = 200
_SITE = 25


class Split:
    def __init__(self, splitter: Splitter, code: CodeType) -> None:
        self.splitter, self.code = splitter, code
        self.package, self.spent = "", 0
        self.function: Function | None = None
        self.form: Form | None = None
        self.board: Switchboard | None = None
        self.refusal: str | None = None
        """Why it is not split, if it has been called and is not."""
        self.is_inspected = False
        """Whether something that it calls looks at its frame."""
        self.segments: dict[CodeType, Segment] = {}
        """By their code, so that a run which a rewrite leaves alone keeps its plans."""
        self._obstacles: set[tuple[Instruction, bool]] = set()
        self._cleared: set[Span] = set()
        """The steps that have been traced with no obstacle."""
        self._distrusted: set[Span] = set()
        """The steps of runs that have failed in spite of that."""

    @property
    def compiled_segments(self) -> int:
        return sum(bool(segment.plans) for segment in [*self.segments.values()])

    @property
    def likely_cost(self) -> int:
        return len(self.code.co_code) * _BYTE_OF_CODE

    def _pay(self, cost: int) -> None:
        self.spent += cost
        self.splitter.budget.pay(cost)

    def add_obstacle(self, instruction: Instruction, *, blames_loop: bool) -> None:
        if (obstacle := (instruction, blames_loop)) not in self._obstacles:
            self._obstacles.add(obstacle)
            self.splitter.forget_form(self)

    def distrust(self, run: Run) -> None:
        """Has the next rewrite give `run` the inner sites that this one did not."""
        self._distrusted.update(map(span, run.steps))
        self.splitter.forget_form(self)

    def rewrite(self, real: FunctionType) -> None:
        """Brings `form` up to date with the obstacles."""
        try:
            self.form, self.refusal = self._rewritten(real), None
        except CannotOutline as refusal:
            self.form, self.refusal = None, str(refusal)
        except SyntaxError as error:
            # Python limits how deeply blocks nest, and a site adds one.
            self.form, self.refusal = None, f"it cannot be rewritten: {error.msg}"

    def _rewritten(self, real: FunctionType) -> Form | None:
        if self.is_inspected:
            raise CannotOutline("a function that it calls may look at its variables")
        if self.function is None:
            source = source_of(real)
            self._pay(len(source.lines) * _LINE_OF_FILE)
            self.function = Function(source)
        function, body = self.function, self.function.body
        for site in self.board.runs() if self.board else ():
            self._cleared.update(map(span, site.hook.steps))
        obstacles = {node for known in [*self._obstacles] for node in culprits(body, *known)}
        lifted = Lifted(function, body, obstacles)
        rewrite = Rewrite(function, lifted, self._cleared - self._distrusted)
        self._pay(rewrite.switches * _SWITCH)
        if not rewrite.hooks:
            return None
        board = self.board = Switchboard(self, rewrite.switches, rewrite.hooks)
        ours = {rewrite.on: CellType(board.on), rewrite.sites: CellType(board.sites)}
        own = {name: position for position, name in enumerate(self.code.co_freevars)}
        closure = tuple(ours.get(name) or own[name] for name in rewrite.code.co_freevars)
        return rewrite.code, closure, _CALL + _SITE * len(rewrite.hooks)

    def segment_of(self, run: Run) -> Segment:
        assert self.function
        self._pay(_OUTLINE)
        code = self.function.outline(run.steps, run.inputs, run.outputs)
        return self.segments.setdefault(code, Segment(code, self.splitter.budget))

    def note_failure(self, failure: Failure, run: Run) -> Located | None:
        """Learns from the failure of a run. Returns the obstacle in it, if that can be told."""
        assert self.function
        own = self._own_instruction(failure)
        if not (nodes := culprits(self.function.body, own, failure.is_too_long)):
            if len(run.steps) > 1:
                # Its halves will say more.
                return None
            (step,) = run.steps
            nodes = [step.value if isinstance(step, ast.Assign) else step]
            own = own._replace(name="", positions=span(nodes[0]))
        line = Location(self.code.co_filename, nodes[0].lineno, self.code.co_name)
        reason, stack = self.function.in_users_terms(failure.reason), (own, *failure.stack[1:])
        self.splitter.note(
            failure._replace(reason=reason, location=failure.location or line, stack=stack)
        )
        return nodes[-1]

    def _own_instruction(self, failure: Failure) -> Instruction:
        """Where a segment of this function stood when it failed, as nearly as is known."""
        if failure.stack:
            return failure.stack[0]._replace(code=self.code)
        file, line, name = failure.location or (None, None, None)
        line = line if (file, name) == (self.code.co_filename, self.code.co_name) else None
        return Instruction(self.code, "", (line, line, None, None))

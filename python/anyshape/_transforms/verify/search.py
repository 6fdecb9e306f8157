"""The search through every path of every case.

It ends in a `Proof`, in a fault (a `ShapeError` with a counterexample), or in a doubt (a
`TraceError` that says what could not be decided).
"""

from __future__ import annotations

import itertools
import linecache
from collections import deque
from collections.abc import Sequence

from anyshape._base.errors import TraceError
from anyshape._core import Condition, SymInt, solve
from anyshape._tracer.trace import Failure, Location
from anyshape._transforms.specialization import failure_text
from anyshape._transforms.verify import Proof
from anyshape._transforms.verify.attempt import attempt, doubt_of_rounding
from anyshape._transforms.verify.cases import Array, Case, Cases, Number, leaves
from anyshape._transforms.verify.fault import Fault, arguments_text, ruling_out, way_around
from anyshape._transforms.verify.target import Target

PATH_LIMIT = 64
"""The most paths through one case."""


def _sizes(case: Case) -> list[SymInt]:
    """Every axis and every int of a case."""
    axes = [size for array in leaves(case, Array) for size in array.sizes]
    return axes + [number.symbol for number in leaves(case, Number) if number.symbol is not None]


def _names(case: Case) -> list[str]:
    return list(dict.fromkeys(str(symbol) for size in _sizes(case) for symbol in size.symbols()))


def _has_float16(case: Case) -> bool:
    """`Float` allows it, but much of NumPy, such as `linalg`, does not."""
    return any(array.dtypes == ("float16",) for array in leaves(case, Array))


def _quoted(location: Location | None) -> str:
    if location is None:
        return "a line"
    source = linecache.getline(location.file, location.line).strip()
    return f"line {location.line} in {location.function}" + f" (`{source}`)" * bool(source)


class _Search:
    def __init__(self, target: Target, assuming: Sequence[str], least: int) -> None:
        self.cases, self.least = Cases(target), least
        self.assuming = [Condition(text) for text in assuming]
        known = {name for layout in self.cases.layouts for name in _names(layout)}
        if unknown := {name for each in self.assuming for name in each.symbols()} - known:
            names = ", ".join(sorted(known))
            raise ValueError(f"`assuming` names `{min(unknown)}`, but the sizes are: {names}")
        self.assumptions = dict.fromkeys([f"every size is at least {least}"] * least + [*assuming])
        for number in leaves(self.cases.layouts, Number):
            if number.symbol is not None:
                self.assumptions[f"`{number.label}` is at least {least}"] = None
        self.proved: list[Case] = []
        self.doubt: Failure | None = None
        self.refusal: Fault | None = None
        """A failed precondition, which is a fault if no call gets past it."""

    def _region(self, case: Case, start: dict[str, int]) -> list[Condition]:
        """The conditions that the sizes of a case are assumed to meet."""
        region = [Condition(f"{name} >= {self.least}") for name in start]
        region += [each for each in self.assuming if set(each.symbols()) <= start.keys()]
        for size in _sizes(case) + self.cases.result_sizes():
            names = set(map(str, size.symbols()))
            if names and names <= start.keys():
                condition = Condition(f"{size} >= {self.least}")
                if solve([*region, condition.negated()], start) != (True, None):
                    region.append(condition)
                    self.assumptions[f"{condition}, since an axis is `{size}`"] = None
        return region

    def _doubt(self, reason: str, location: Location | None = None, advice: str = "") -> None:
        self.doubt = self.doubt or Failure(reason, location, advice)

    def explore(self, case: Case) -> None:
        """Follows every path through `case`. Raises the first fault."""
        # Sizes that all differ show most faults on the first path.
        start = {name: size for size, name in enumerate(_names(case), 2)}
        pending: deque[tuple[list[Condition], dict[str, int], Location | None]]
        pending = deque([(self._region(case, start), start, None)])
        paths, has_passed = 0, False
        while pending:
            region, near, fork = pending.popleft()
            is_certain, found = solve(region, near)
            if not is_certain and set(region[-1].symbols()) - start.keys():
                self.doubt = self.doubt or doubt_of_rounding(fork)
            elif not is_certain:
                advice = f"if it cannot, {ruling_out(region[-1])}"
                self._doubt(f"it is not known whether {region[-1]} can hold", fork, advice)
            if found is None:
                continue
            sizes = {name: found[name] for name in start}
            if (paths := paths + 1) > PATH_LIMIT:
                names = " and ".join(region[-1].symbols())
                advice = f'bound it, as in `assuming="{region[-1].symbols()[0]} <= 8"`'
                self._doubt(
                    f"it takes over {PATH_LIMIT} paths, by the value of {names}", fork, advice
                )
                break
            outcome = attempt(self.cases, case, region, sizes)
            fault = Fault(self.cases, case, sizes, outcome)
            has_passed |= self._judge(fault, region[-1] if has_passed else None)
            for premise, location in outcome.premises:
                pending.append(([*region, premise.negated()], sizes, location))
                region = [*region, premise]
        if has_passed:
            self.proved.append(case)

    def _judge(self, fault: Fault, cause: Condition | None) -> bool:
        """Whether the path passes. `cause` is the condition that tells it from one that passed."""
        outcome, failure = fault.outcome, fault.outcome.failure
        self.doubt = self.doubt or outcome.doubt
        self.assumptions.update(dict.fromkeys(outcome.notes))
        if failure is None:
            return True
        if failure.raises in (None, TypeError) and self.proved and _has_float16(fault.case):
            self.assumptions[f"that no float16 reaches {_quoted(failure.location)}"] = None
        elif failure.raises is None:
            self._doubt(failure.reason, failure.location, failure.advice or way_around(cause))
        elif outcome.is_precondition:
            self.refusal = self.refusal or fault
            self.assumptions[f"that {_quoted(failure.location)} does not raise"] = None
        elif failure.raises is OverflowError:
            self.assumptions[f"that the ints at {_quoted(failure.location)} fit their dtype"] = None
        elif outcome.is_entered or not outcome.violation:
            doubt = fault.confirm(cause)
            self.doubt = self.doubt or doubt
        return False

    def run(self) -> Proof:
        rounds = [self.cases.typed(layout) for layout in self.cases.layouts]
        for cases in rounds:
            self.explore(next(cases))
        # After a doubt there can be no proof, and other dtypes seldom have other faults.
        for case in () if self.doubt else itertools.chain(*rounds):
            self.explore(case)
            if self.doubt:
                types = ", ".join(arguments_text(case, {}))
                advice = f"this is for {types}; annotations such as `Float64` can leave that out"
                self.doubt = self.doubt._replace(advice=advice)
                break
        if not (self.proved or self.doubt):
            self.doubt = self.refusal.confirm(None) if self.refusal else None
            self._doubt("no call fits both its annotations and what is assumed")
        if self.doubt:
            raise TraceError(failure_text(self.doubt))
        return self._proof()

    def _proof(self) -> Proof:
        dtypes: dict[str, dict[str, None]] = {}
        ranks: dict[str, set[int]] = {}
        for array in leaves(self.proved, Array):
            dtypes.setdefault(array.label, {})[array.dtypes[0]] = None
            ranks.setdefault(array.label, set()).add(len(array.sizes))
        return Proof(
            self.cases.target.annotated.name,
            tuple(", ".join(arguments_text(case, {})) for case in self.proved),
            {label: tuple(each) for label, each in dtypes.items()},
            {label: tuple(sorted(each)) for label, each in ranks.items()},
            (*self.assumptions, *self.cases.limits),
        )


def prove(target: Target, assuming: Sequence[str], least: int) -> Proof:
    """The proof for all sizes from `least` up that satisfy the conditions of `assuming`."""
    try:
        if not target.annotated.checks:
            raise TraceError("none of its annotations is that of an array")
        return _Search(target, assuming, least).run()
    except TraceError as error:
        raise TraceError(f"{target.annotated.name} cannot be verified because {error}") from None

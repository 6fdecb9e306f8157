"""A path that ends in an exception: its counterexample, and the words that report it."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from inspect import BoundArguments

from anyshape._base.contracts.errors import array_text, path_text
from anyshape._base.errors import ShapeError
from anyshape._base.originals import math, np
from anyshape._core import Condition, SymInt
from anyshape._named import named
from anyshape._tracer.trace import Failure
from anyshape._transforms.specialization import located
from anyshape._transforms.verify.attempt import Outcome
from anyshape._transforms.verify.cases import Array, Case, Cases, Fixed, Number, leaves, mapped

LARGEST_RUN = 10**7
"""The most that all the sizes of a counterexample may multiply to, if it is to be run."""


def arguments_text(case: Case, sizes: dict[str, int]) -> list[str]:
    """The type of each argument that varies, with the value of each size if there are `sizes`."""

    def size_text(size: SymInt) -> str:
        return f"{size}={size.evaluate(sizes)}" if sizes and size.is_symbolic() else str(size)

    lines = []
    for name, value in case.items():
        for leaf in leaves(value, Array | Number):
            if isinstance(leaf, Array):
                text = array_text(leaf.dtypes[0], list(map(size_text, leaf.sizes)))
            else:
                text = "float" if leaf.symbol is None else str(sizes.get(str(leaf.symbol), "int"))
            lines.append(f"{leaf.label}: {text}")
        if not leaves(value, object) and value not in ((), {}):
            lines.append(f"{name}: {value!r}")
    return lines


def ruling_out(condition: Condition) -> str:
    return f'say `assuming="{condition.negated()}"`'


def way_around(cause: Condition | None) -> str:
    """Advice for a path that fails only where `cause` holds, if there is any to give."""
    # To say that a size has the one value which has passed so far would be no help.
    if not cause or re.fullmatch(r"\w+ != \d+", str(cause)):
        return ""
    return f"other sizes pass; if {cause} cannot occur, {ruling_out(cause)}"


@dataclass
class Fault:
    """The failure of a case at some sizes."""

    cases: Cases
    case: Case
    sizes: dict[str, int]
    outcome: Outcome

    def confirm(self, cause: Condition | None) -> Failure:
        """Raises the fault as a `ShapeError`, unless the real function does not fail.

        The trace has shown that the function has no effect up to the fault, so it is safe to run.
        """
        failure = self.outcome.failure
        assert failure, "only a failure is a fault"
        is_small = math.prod(max(size, 1) for size in self.sizes.values()) <= LARGEST_RUN
        is_run = is_small and not (self.outcome.writes_outside or self.outcome.may_not_end)
        raised = self._run() if is_run else None
        if is_run and raised is None:
            reason = f"NumPy does not fail{self._where()}, where the trace does: {failure.reason}"
            return Failure(reason, failure.location)
        error = ShapeError(self._text(failure, cause))
        error.counterexample = self._arguments(is_small)
        raise error from raised

    def _arguments(self, is_small: bool) -> BoundArguments:
        def real(leaf: object) -> object:
            if isinstance(leaf, Array):
                shape = [size.evaluate(self.sizes) for size in leaf.sizes]
                # Zeros are valid indices, and take no memory until they are used.
                is_zero = not is_small or np.dtype(leaf.dtypes[0]).kind in "iu"
                array = (np.zeros if is_zero else np.ones)(shape, leaf.dtypes[0])
                return array if leaf.names is None else named(array, leaf.names)
            if isinstance(leaf, Number):
                return 1.0 if leaf.symbol is None else leaf.symbol.evaluate(self.sizes)
            return self.cases.fixed[leaf.label] if isinstance(leaf, Fixed) else None

        return self.cases.target.bind(mapped(self.case, real))

    def _run(self) -> Exception | None:
        call = self._arguments(is_small=True)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                self.cases.target.checked(*call.args, **call.kwargs)
        except Exception as error:
            return error
        return None

    def _where(self) -> str:
        sizes = ", ".join(f"{name}={size}" for name, size in self.sizes.items())
        return f" for {sizes}" if sizes else ""

    def _text(self, failure: Failure, cause: Condition | None) -> str:
        violation, shaped_at = self.outcome.violation, self.outcome.shaped_at
        reason, _, details = failure.reason.partition("\n")
        reason = reason.removeprefix("it raises ValueError: ")
        if violation:
            reason = f"{path_text(violation.path)} breaks the contract: {reason}"
        headline = f"{self.cases.target.annotated.name} fails{self._where()}: {reason}"
        lines = [located(headline, failure.location)]
        lines += [f"  {line}" for line in arguments_text(self.case, self.sizes)]
        if details:
            lines += ["in that call:", details]
        if violation:
            lines += violation.types()
            if shaped_at and shaped_at != failure.location:
                lines.append(located("that shape comes from", shaped_at))
            lines += violation.advice()
        if advice := way_around(cause):
            lines.append(f"help: {advice}")
        return "\n".join(lines)

"""The text of `explain()`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent

from anyshape._case import Case, failure_text, located

_MOST_GUARDS = 12


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _abridged(guards: Sequence[str]) -> str:
    """An unrolled loop may leave a guard for each turn."""
    shown = list(dict.fromkeys(guards))[:_MOST_GUARDS]
    hidden = len(guards) - len(shown)
    return ", ".join(shown) + f", and {hidden} more" * (hidden > 0)


def _case_lines(case: Case) -> Iterator[str]:
    recording = case.recording
    if case.cause:
        yield located(f"retraced because {case.cause.text}", case.cause.location, case.cause.advice)
    if recording.failure:
        yield f"abandoned because {failure_text(recording.failure)}"
        return
    yield f"inputs: {', '.join(recording.ir.inputs()) or 'none'}"
    yield f"guards: {_abridged(recording.ir.guards()) or 'none on sizes'}"
    for position, steps in enumerate(case.programs()):
        yield "steps at other sizes:" if position else "steps:"
        yield indent(steps or "none", "  ")


def explanation(
    heading: str, cases: Sequence[Case], refusals: Mapping[str, int], notes: Sequence[str]
) -> str:
    """Each trace, each other reason for which calls ran as plain Python, and `notes`."""
    sections = [heading]
    for number, case in enumerate(cases, 1):
        outcome = "runs as plain Python" if case.recording.failure else "compiled"
        body = indent("\n".join(_case_lines(case)), "  ")
        sections.append(f"trace {number}: {outcome}, {counted(case.calls, 'call')}\n{body}")
    sections += [
        f"{counted(count, 'call')} ran as plain Python because {why}"
        for why, count in refusals.items()
    ]
    return "\n\n".join([*sections, *notes])

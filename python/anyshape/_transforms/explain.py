"""The text of `explain()`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from textwrap import indent

from anyshape._tracer.recording import Recording
from anyshape._tracer.trace import Location
from anyshape._transforms.specialization import Specialization, failure_text, located

_MOST_GUARDS = 12
_MOST_PINNING_LINES = 6


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _abridged(guards: Sequence[str]) -> str:
    """An unrolled loop may leave a guard for each turn."""
    shown = list(dict.fromkeys(guards))[:_MOST_GUARDS]
    hidden = len(guards) - len(shown)
    return ", ".join(shown) + f", and {hidden} more" * (hidden > 0)


def _pin_lines(recording: Recording) -> Iterator[str]:
    """What the plan holds to one value, by line and reason."""
    if fixed := recording.fixed:
        yield located(f"pinned: every size and int, because {fixed.reason}", fixed.location)
    groups: dict[tuple[str, Location | None], list[str]] = {}
    for pin in recording.pins:
        groups.setdefault((pin.why, pin.location), []).append(f"{pin.size} to {pin.value}")
    for (why, location), pins in islice(groups.items(), _MOST_PINNING_LINES):
        yield located(f"pinned: {_abridged(pins)}, because {why}", location)
    if len(groups) > _MOST_PINNING_LINES:
        yield f"pinned: more, at {counted(len(groups) - _MOST_PINNING_LINES, 'other line')}"


def trace_lines(specialization: Specialization) -> Iterator[str]:
    recording = specialization.recording
    if specialization.cause:
        yield located(
            f"retraced because {specialization.cause.text}",
            specialization.cause.location,
            specialization.cause.advice,
        )
    if recording.failure:
        yield f"abandoned because {failure_text(recording.failure)}"
        return
    yield f"inputs: {', '.join(recording.ir.inputs()) or 'none'}"
    yield f"guards: {_abridged(recording.ir.guards()) or 'none on sizes'}"
    yield from _pin_lines(recording)
    if why := recording.unrolled:
        yield located(f"unrolled, because {why.reason}", why.location)
    if place := specialization.last_exit:
        exits = counted(specialization.exits, "call")
        yield located(f"side exits: Python finished {exits}, the last from", Location(*place))
    for position, steps in enumerate(specialization.programs()):
        yield "steps at other sizes:" if position else "steps:"
        yield indent(steps or "none", "  ")


def explanation(
    heading: str,
    specializations: Sequence[Specialization],
    refusals: Mapping[str, int],
    notes: Sequence[str],
    *,
    is_split: bool,
) -> str:
    """Each trace, each other reason for which calls ran as plain Python, and `notes`."""
    sections, in_python = [heading], "runs split" if is_split else "runs as plain Python"
    for number, specialization in enumerate(specializations, 1):
        outcome = in_python if specialization.recording.failure else "compiled"
        body = indent("\n".join(trace_lines(specialization)), "  ")
        sections.append(
            f"trace {number}: {outcome}, {counted(specialization.calls, 'call')}\n{body}"
        )
    sections += [
        f"{counted(count, 'call')} ran as plain Python because {why}"
        for why, count in refusals.items()
    ]
    return "\n\n".join([*sections, *notes])

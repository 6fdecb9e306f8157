"""The values of data that a speculating trace needs in Python."""

from __future__ import annotations

from typing import Any

from anyshape._core import Operand
from anyshape._tracer.effects.sites import current_site
from anyshape._tracer.speculation import (
    UNKNOWN,
    Speculation,
    Unanswered,
    check_answer,
    following_data,
)
from anyshape._tracer.trace import abandon, build, current, need_values, user_frame
from anyshape._tracer.values.array import TracedArray


def answer_of(speculation: Speculation, scalar: TracedArray, guess: object = UNKNOWN) -> Any:
    """The Python bool or int that `scalar` holds, to which the plan is then held."""
    node = scalar.node
    position, answer = speculation.ask(guess)
    callee = ("anyshape.check_answer", None, check_answer, False)
    template = [Operand(0, "array", None), position, answer]
    build().call(callee, (template, []), current_site(), [node], [(scalar.dtype, [])], False)
    if answer is UNKNOWN:
        raise Unanswered
    return answer


def truth_of(speculation: Speculation, condition: TracedArray, detail: object = None) -> bool:
    """The way that a branch goes. `detail` tells apart several at one instruction."""
    frame = user_frame()
    place = frame and (frame.f_code, frame.f_lasti, detail)
    speculation.latest[place] = answer_of(speculation, condition, speculation.likeliest(place))
    return bool(speculation.latest[place])


def assume(holds: TracedArray, otherwise: str) -> None:
    """Goes on as if the bool `holds` were true. A run in which it is not leaves the plan."""
    if current().rolls:
        node = holds.node
        build()
        current().flow.regions.guard(node)
    elif not (speculation := following_data()):
        need_values(f"only a run can rule out that {otherwise}")
    elif not answer_of(speculation, holds, True):
        abandon(otherwise)

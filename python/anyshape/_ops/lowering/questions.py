"""The values of data that a speculating trace needs in Python."""

from __future__ import annotations

from typing import Any

from anyshape._core import Operand
from anyshape._tracer.effects.sites import current_site
from anyshape._tracer.speculation import UNKNOWN, Speculation, Unanswered, check_answer
from anyshape._tracer.trace import build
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

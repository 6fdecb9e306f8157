"""`verify`: the proof that a function keeps its contract at all sizes.

- `cases` lists the kinds of call that the annotations allow: dtypes, ranks, members of unions.
- `attempt` traces one case with symbols for its sizes. At a branch on sizes it goes the way that
  example values go, and notes the condition as a premise, such as `n > 2`.
- `search` negates each premise in turn (`n <= 2`), solves for new example values, and traces again.
  The paths cover all sizes between them, so if each one passes, that is a proof.
- `fault` turns a path that fails into a counterexample, and checks it by running the function.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from anyshape._transforms.loading import load_tracer


@dataclass(frozen=True, repr=False)
class Proof:
    """What `verify` has covered. Printing it gives a summary."""

    function: str
    cases: tuple[str, ...]
    """The types of the arguments in each kind of call that was traced."""
    dtypes: Mapping[str, tuple[str, ...]]
    """Those of each array argument."""
    ranks: Mapping[str, tuple[int, ...]]
    """Those of each array argument."""
    assumptions: tuple[str, ...]
    """All that was taken for granted, in words."""

    def __repr__(self) -> str:
        count = f"{len(self.cases)} case{'s' * (len(self.cases) != 1)}"
        lines = [f"{self.function} keeps its contract at all sizes, in {count}"]
        for name, dtypes in self.dtypes.items():
            ranks = ", ".join(map(str, self.ranks[name]))
            lines.append(f"  {name}: {', '.join(dtypes)}; rank {ranks}")
        return "\n".join(lines + [f"  assuming {each}" for each in self.assumptions])


def verify(
    fn: Callable[..., Any],
    /,
    *,
    assuming: str | Iterable[str] = (),
    given: Mapping[str, object] | None = None,
    allow_empty: bool = False,
) -> Proof:
    """Proves from its annotations that a function is well shaped, and keeps its contract.

    It needs no data, and the function need not be `checked`.

    Args:
        fn: A function or a bound method, with at least one annotation of an array.
        assuming: Conditions on the sizes and the int parameters, such as `"d % heads == 0"`.
        given: Values for parameters, such as those that no annotation describes.
        allow_empty: Cover axes of size 0 as well.

    Raises:
        ShapeError: It fails at some sizes. The error's `counterexample` has such arguments.
        TraceError: Neither a proof nor a fault was found.
    """
    load_tracer()
    from anyshape._transforms.verify.search import prove
    from anyshape._transforms.verify.target import Target, conditions_in

    target = Target(fn, given or {}, sys._getframe(1))
    return prove(target, conditions_in(assuming), least=0 if allow_empty else 1)

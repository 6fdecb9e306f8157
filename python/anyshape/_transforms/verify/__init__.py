"""`verify`: the proof that a function keeps its contract at all sizes.

- `cases` lists the kinds of call that the annotations allow: dtypes, ranks, members of unions.
- `attempt` traces one case. Its sizes are symbols, and it follows the branches of some example.
- `search` turns each premise of that trace around, and so finds the examples of every other path.
  The paths partition the sizes, so if all of them end well, that is a proof.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from anyshape._transforms.loading import load_tracer

if TYPE_CHECKING:
    from anyshape._transforms.verify.proof import Proof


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
    from anyshape._transforms.verify.assuming import conditions_in
    from anyshape._transforms.verify.search import prove
    from anyshape._transforms.verify.subject import Subject

    subject = Subject(fn, given or {}, sys._getframe(1))
    return prove(subject, conditions_in(assuming), least=0 if allow_empty else 1)

"""What the tests of lists and tables share."""

import numpy as np
from round_trip import all_nodes


def vectors():
    """The longest makes a buffer move twice."""
    return [np.arange(n) * 5 % 7 - 2.0 for n in (90, 700, 9)]


def calls_python_in_a_loop(compiled):
    loops = (x for kind, x in all_nodes(compiled.state().graph._ir) if kind in ("for", "while"))
    return any(kind == "call" for bodies in loops for x in bodies for kind, _ in all_nodes(x))

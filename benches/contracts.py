"""The cost of a call under `checked`, beside jaxtyping with beartype and the bare function.

Build in release mode, then run `python benches/contracts.py`.
"""

import timeit

import anyshape
import jaxtyping
import numpy as np
from beartype import beartype

ROUNDS, SECONDS = 25, 0.01
Array = np.ndarray


def functions(Float):
    """Functions that do no work, so that a call costs what its contract does."""

    def arguments(x: Float[Array, "n d"], w: Float[Array, "d k"], b: Float[Array, "k"]):
        return x

    def result(
        x: Float[Array, "n d"], w: Float[Array, "d k"], b: Float[Array, "k"]
    ) -> Float[Array, "n d"]:
        return x

    def rich(
        x: Float[Array, "*batch d"], w: Float[Array, "d k"] | None, b: Float[Array, "#d-4"]
    ) -> Float[Array, "*batch d"]:
        return x

    return {"3 arguments": arguments, "and the result": result, "runs, union, formula": rich}


def seconds_a_call(candidates, args):
    """The best time of each. They take turns, so that a slow spell falls on all alike."""
    scope = dict(zip("xwb", args, strict=True))
    timers = [timeit.Timer("f(x, w, b)", globals=scope | {"f": each}) for each in candidates]
    calls = [int(SECONDS / (timer.timeit(200) / 200)) + 1 for timer in timers]
    turns = list(zip(timers, calls, strict=True))
    return np.min([[timer.timeit(n) / n for timer, n in turns] for _ in range(ROUNDS)], axis=0)


def main():
    x, w, b = np.ones((32, 8)), np.ones((8, 4)), np.ones(4)
    print(f"{'':22}{'unchecked':>12}{'checked':>12}{'jaxtyping':>12}{'ratio':>8}")
    for name, bare in functions(anyshape.Float).items():
        ours = anyshape.checked(bare)
        theirs = jaxtyping.jaxtyped(typechecker=beartype)(functions(jaxtyping.Float)[name])
        for function in (ours, theirs):
            try:
                function(x, w.T, b)
            except TypeError:
                continue
            raise AssertionError(f"{function} checks nothing")
        times = seconds_a_call([bare, ours, theirs], (x, w, b))
        columns = "".join(f"{time * 1e9:9.0f} ns" for time in times)
        print(f"{name:22}{columns}{times[2] / times[1]:7.0f}x")


if __name__ == "__main__":
    main()

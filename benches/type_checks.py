"""The cost of `TensorType.create` and `match_tensor`, beside NumPy's `a + a` on 4 elements.

Build in release mode, then run `python benches/type_checks.py`.
"""

import timeit

import numpy as np
from anyshape import TensorType

CALLS, ROUNDS = 20_000, 25

ARRAYS = {
    "vector": (np.ones(4, "f4"), "float32[n]"),
    "matrix": (np.ones((32, 32), "f4"), "float32[n, n]"),
    "strided, rank 4": (np.ones((8, 6, 32, 32), "f4")[::-1, ::2].mT, "float32[batch, 3, n, n]"),
}
STATEMENTS = {
    "a + a": "a + a",
    "create": "TensorType.create(x)",
    "match (exact type)": "exact.match_tensor(x)",
    "match (symbolic)": "symbolic.match_tensor(x)",
}


def main():
    print(f"{'':16}" + "".join(f"{name:>20}" for name in STATEMENTS))
    for name, (x, pattern) in ARRAYS.items():
        scope = {"a": np.ones(4), "x": x, "TensorType": TensorType}
        scope |= {"exact": TensorType.create(x), "symbolic": TensorType.parse(pattern)}
        assert scope["exact"].match_tensor(x) and scope["symbolic"].match_tensor(x)
        timers = [timeit.Timer(statement, globals=scope) for statement in STATEMENTS.values()]
        # Interleaved, so that a slow spell of the machine falls on all of them alike.
        rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
        best = np.min(rounds, axis=0) / CALLS * 1e9
        print(f"{name:16}" + "".join(f"{ns:9.0f} ns ({ns / best[0]:.2f}x)" for ns in best))


if __name__ == "__main__":
    main()

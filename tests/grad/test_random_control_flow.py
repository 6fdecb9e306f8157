"""Random programs with loops, branches, writes and aliases: both modes agree with differences.

`ANYSHAPE_TEST_PROGRAMS` sets how many there are.
"""

import collections
import os
import random
import runpy

import numpy as np
from anyshape import TraceError, grad, jvp, value_and_grad, vmap
from slopes import assert_close, difference, inner

PROGRAMS = int(os.environ.get("ANYSHAPE_TEST_PROGRAMS", "20"))
FIRST = int(os.environ.get("ANYSHAPE_TEST_SEED", "0"))
START = """import math
import numpy as np
def program(x, a):
    n, u, v, m, s, t, seen, rows = len(x), x * a, np.cos(x), np.outer(x, x), 0.0, a, [a], [x]
"""
END = "    return np.sin(s + t) + np.cos(u) @ v + np.sin(m).sum() + sum(seen) + np.sum(rows)"
INDICES = ("0", "-1", "n // 2", "1")
SCALARS = (
    *("s", "t", "a", "0.7", "x[{i}]", "u[{i}]", "v[{i}]", "m[{i}, {i}]", "seen[-1]"),
    *("np.sin({s})", "math.cos({s})", "np.tanh({s} * {s})", "({s} - 0.5 * {s})", "np.mean({v})"),
    *("max({s}, 0.1)", "np.tanh({v} @ {v})", "np.sin(u[:{i}].sum())", "np.max({v})"),
    *("({s} if {c} else {s})", "np.linalg.norm({v} + 2) / n", "float({s})"),
)
VECTORS = (
    *("x", "u", "v", "m[{i}]", "m[:, {i}]", "u[::-1]", "rows[-1]", "np.sin({v})"),
    *("np.tanh({v} * {s})", "({v} - 0.5 * {v})", "np.tanh(m @ {v})", "np.roll({v}, 1)"),
    *("np.where({v} > 0.13, {v}, {s})", "np.sin(np.cumsum({v}))", "np.sort({v} + x)"),
    *("{v}[np.arange(n) // 2]", "np.full(n, {s})"),
)
TESTS = ("{s} > 0.31", "x[{i}] < -0.2", "{i} % 2 == 0", "np.sum({v}) > 0.17")
STEPS = (
    *("s = {s}", "t = {s}", "s += {s}", "t = np.sin(t * {s})", "s, t = t, s"),
    *("u = {v} * 0.9", "v = np.cos({v})", "u, v = v, u", "u = v", "u = u[::-1]", "v = {v}.copy()"),
    *("u[{i}] = {s}", "v[{i}] *= np.cos({s})", "u += 0.1 * {v}", "v[:] = {v}", "u[1:] = u[:-1]"),
    *("m[{i}] = 1.0 * {v}", "m[:, {i}] += 0.1 * {v}", "m[{i}, {i}] = {s}", "m = np.sin(m.T)"),
    *("u[:{i}] *= np.cos({s})", "v[v > 0.23] = {s}", "u[[0, 1, 0]] = {v}[:3]"),
    *("m.reshape(-1)[{i}] = {s}", "seen.append({s})", "rows.append({v} * 0.5)"),
)


class Writer:
    def __init__(self, seed):
        self.rng, self.turns = random.Random(seed), []

    def filled(self, choices, depth=0):
        if depth > 2:
            choices = [text for text in choices if "{s}" not in text and "{v}" not in text]
        text = self.rng.choice(choices)
        kinds = {"{i}": (*INDICES, *self.turns * 4), "{s}": SCALARS, "{v}": VECTORS, "{c}": TESTS}
        for hole, options in kinds.items():
            while hole in text:
                text = text.replace(hole, self.filled(options, depth + 1), 1)
        return text

    def block(self, depth):
        lines = [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth)]
        return [f"    {line}" for line in lines]

    def statement(self, depth):
        kind = self.rng.choice(["step"] * (1 + 2 * depth) + ["for", "while", "if"] * (depth < 3))
        if self.turns and self.rng.random() < 0.1:
            return [f"if {self.filled(TESTS)}:", f"    {self.rng.choice(['break', 'continue'])}"]
        if kind == "step":
            return [self.filled(STEPS)]
        if kind == "if":
            other = ["else:", *self.block(depth + 1)] * (self.rng.random() < 0.5)
            return [f"if {self.filled(TESTS)}:", *self.block(depth + 1), *other]
        turn, ends = f"i{depth}", ["n", "1, n", "n - 1, 0, -1", *self.turns]
        head = [f"for {turn} in range({self.rng.choice(ends)}):"]
        if kind == "while":
            test = f"while {turn} < n - 1 and {self.filled(SCALARS)} < 0.93:"
            head = [f"{turn} = 0", test, f"    {turn} += 1"]
        self.turns.append(turn)
        body = self.block(depth + 1)
        self.turns.pop()
        return head + body


def check(program, rng):
    """Returns how it has gone, unless it fails."""
    compiled = value_and_grad(program, (0, 1))
    for size in (5, 4):
        params, direction = (rng.normal(size=size), 0.6), (rng.normal(size=size), 1.0)
        try:
            value, slopes = compiled(*params)
        except TraceError:
            return "refused"
        assert_close(value, program(*params), 1e-10)
        slope = [inner(slopes, direction)]
        near, far = (difference(lambda x: program(*x), params, direction, h) for h in (1e-6, 1e-5))
        # Differences mean nothing across a jump.
        if np.isclose(near, far, rtol=1e-6, atol=1e-6):
            assert_close(slope, near, 1e-5)
        assert_close([jvp(program, params, direction)[1]], slope, 1e-8)
    batch = np.stack([params[0], direction[0]])
    expected = [compiled(x, 0.6)[1][0] for x in batch]
    assert_close([*vmap(grad(program), (0, None))(batch, 0.6)], expected, 1e-8)
    forward = jvp(grad(program, (0, 1)), params, direction)[1]
    backward = grad(lambda x, a: inner(grad(program, (0, 1))(x, a), direction), (0, 1))(*params)
    assert_close(forward, backward, 1e-7)
    return "one plan" if compiled.stats().traces == 1 else "unrolled"


def test_the_modes_agree(tmp_path):
    outcomes = collections.Counter()
    for seed in range(FIRST, FIRST + PROGRAMS):
        writer = Writer(seed)
        source = START + "\n".join([*writer.block(0), *writer.block(1), END])
        (path := tmp_path / f"program_{seed}.py").write_text(source)
        try:
            outcomes[check(runpy.run_path(path)["program"], np.random.default_rng(seed))] += 1
        except Exception as error:
            error.add_note(f"seed {seed}\n{source}")
            raise
    assert outcomes["one plan"] > 0.6 * PROGRAMS, outcomes

"""Random runs of statements that read and write through masks, parts and rows picked by data."""

import random

import pytest
from trials import Trial, check

START = "z = a + 1j * b; own = a - b; keep = b > 0; got = []; row = own[i[1]]; part = z.imag"
MASKS = ["mask", "~mask", "keep", "(own > 0)", "(mask & keep)"]
ARRAYS = ["a", "b", "own", "z.real", "part", "a[::-1]"]
STATEMENTS = [
    "{A}[{M}] = 2",
    "{A}[{M}] += 0.5",
    "{A}[{M}] = {B}[{M}] * 2 - {A}[{M}]",
    "{A}[{M}] = np.floor(np.hypot({B}[{M}], 1))",
    "old = {A}[{M}]; {A}[0] = 7; got.append(old + 1)",
    "m = {M}; old = {A}[m]; {A}[m] = {B}[m]; {B}[m] = old",
    "{A}[{M}[:, 0]] = {B}[0] + 1",
    "{A}[:, {M}[0]] *= 2",
    "np.add({B}, 1, out={A}, where={M})",
    "np.fmod({B}, 3, out={A}, where={M})",
    "np.copyto({A}, {B} * 2, where={M})",
    "got.append({A}[{M}].sum() + {B}.sum(where={M}))",
    "{A}[i[0]] += {B}[i[2]] + 1",
    "{A}[1:] = {B}[:-1]",
    "{A}[i] = 3",
    "row[1:] = {A}[0, :-1]",
    "got.append({A}.T.flat[i] + {A}[i, i] + row)",
    "np.cumsum({B} > 0, 1, out={A})",
    "z *= 2",
    "keep[0] = True",
]


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_numpy(seed):
    rng = random.Random(seed)
    steps = [
        statement.format(A=rng.choice(ARRAYS), B=rng.choice(ARRAYS), M=rng.choice(MASKS))
        for statement in rng.choices(STATEMENTS, k=6)
    ]
    line = "; ".join([START, *steps, "z, own, got"])
    compiled, _ = check(line, [Trial(), Trial(layout="F", sizes=(1, 9, 17))])
    assert compiled.stats().compiled_calls == 2, compiled.explain()

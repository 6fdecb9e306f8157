"""`explain()` lists every obstacle and every split, in the user's terms."""

import re
import zlib

import numpy as np
from anyshape import jit
from unseen import unknown

X = np.arange(4.0)


def checked(x):
    y = x * x + 1
    return y * zlib.adler32(y) + x


def many(x):
    """Has five obstacles."""
    y = x * 2 + 1
    unknown(y)
    if (y * y).sum() < 0:
        return y
    try:
        y = y / 3 + x
    finally:
        del x
    return checked(y * y + 1)


def test_the_first_call_lists_every_obstacle_with_its_line():
    compiled = jit(many)
    compiled(X)
    obstacles = re.findall(r"obstacle \d+: (.*)\n  (\S+) in (\w+)\n    (.*)", compiled.explain())
    assert [(function, line) for _, _, function, line in obstacles] == [
        ("checked", "return y * zlib.adler32(y) + x"),
        ("many", "unknown(y)"),
        ("many", "if (y * y).sum() < 0:"),
        ("many", "try:"),
        ("many", "del x"),
    ]
    assert obstacles[0][:2] == (
        "`zlib.adler32` is not a function that can be compiled",
        f"test_explain.py:{checked.__code__.co_firstlineno + 2}",
    )


def test_each_function_says_how_much_of_it_runs_as_plans():
    compiled, first = jit(many), many.__code__.co_firstlineno
    for _ in range(3):
        compiled(X)
    text = compiled.explain()
    assert text.startswith("many: 0 compiled calls, 3 split calls, 0 eager calls, 1 trace\n")
    heading = f"many (test_explain.py:{first}) is split: plans run all or part of 4 of its 8"
    assert f"{heading} statements\n  line {first + 2}: compiled, 3 calls\n" in text
    assert "is split: plans run all or part of 2 of its 2 statements" in text


def test_a_part_of_a_statement_is_called_by_its_source():
    compiled = jit(lambda x: np.exp(unknown(x * 2)) + 1)
    compiled(X)
    assert "inputs: unknown(x * 2): float64[" in compiled.explain()
    assert not re.search(r"part\d", compiled.explain())

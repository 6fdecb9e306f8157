"""Seeded random programs that mix array work with what a trace cannot follow.

Run this file to try many: `python tests/splits/generated.py FIRST LAST`.
"""

import linecache
import random
import sys
import traceback
import types

import numpy as np
from anyshape import jit

ARRAYS = ("a", "b", "c", "d")
PRELUDE = """\
import numpy as np

class Guard:
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        return note(1)
    def __exit__(self, kind, error, trace):
        note(kind is None)
        return self.swallows and kind is not None

class Box:
    def __call__(self, v):
        self.__last = v * 2 - 1
        return note(self.__last + v) - v * 3

def helper(v, k=2):
    w = v * k + 1
    if (w % 5).max() > 3:
        return note(w) * w - v
    return w * w - 2
"""


class Writer:
    """Writes one function. Its arrays hold ints, so that every answer is exact."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []

    def pick(self, *forms):
        """One of `forms`, in which a capital in braces stands for a random part of that kind."""
        return self.random.choice(forms).format_map(self)

    def __getitem__(self, kind):
        return {"V": self.variable, "A": self.array, "T": self.test, "K": self.number}[kind]()

    def variable(self):
        return self.random.choice([*ARRAYS, *ARRAYS, "a", "b", "late", "shared", "G"])

    def number(self):
        return self.pick("1", "2", "3", "n", "i")

    def array(self):
        if self.random.random() < 0.55:
            return self.variable()
        if self.random.random() < 0.7:
            return self.pick(
                *("({A} + {A})", "({A} * {K} - {A})", "np.maximum({A}, {A})", "(-{A} + {K})"),
                *("{A}[::-1]", "({A} * {A} % 7)", "({A} + {A}.sum())", "{A}[picks]"),
            )
        return self.pick(
            *("note({A})", "note({A} * 2, other={A})", "helper({A})", "helper({A}, k={K})"),
            *("box({A})", "({A} if {T} else {A})", "({V} + bump({V}))", "peek()"),
            *("(c := {A} + 1)", "[v * 2 + a for v in (b, note(d))][1]", "state.x"),
        )

    def test(self):
        if self.random.random() < 0.25:
            return self.pick("({T} and {T})", "({T} or {T})", "not {T}")
        return self.pick("{A}.sum() % 2 == 0", "np.any({A} % 4 == 1)", "n > 1", "i == 1", "a is b")

    def block(self, depth, in_loop, count=None):
        for _ in range(count or self.random.randint(1, 3)):
            is_compound = depth < 4 and self.random.random() < 0.45 / depth
            (self.compound if is_compound else self.simple)(depth, in_loop)

    def add(self, depth, *forms):
        self.lines.append("    " * depth + self.pick(*forms))

    def simple(self, depth, in_loop):
        roll = self.random.random()
        if roll < 0.65:
            self.add(depth, "{V} = {A} * 2 + {A}", "{V} = {A}", "{V} = ({A} - 1) * {A} % 11")
        elif roll < 0.92 or depth == 1:
            self.add(
                depth,
                *("{V} += {A}", "{V}[1:] = {A}[:-1] + 1", "{V}[picks] += {A}", "note({A})"),
                *("{V}, {V} = {A}, {A}", "state.x = {A}", "state.x += {A}", "bump({V})"),
                *("log.append({A} + 1)", "late = {V} = {A} + 1", "d: int = {A} * 3"),
            )
        else:
            jumps = ("break", "continue") * 2 * in_loop
            self.add(depth, "return {A} * 2, a", "raise IndexError", "del late", *jumps)

    def compound(self, depth, in_loop):
        def clause(*headings, loops=in_loop, chance=1.0):
            if self.random.random() < chance:
                self.add(depth, *headings)
                self.block(depth + 1, loops)

        match self.random.randrange(6):
            case 0 | 1:
                clause("if {T}:")
                clause("elif {T}:", chance=0.2)
                clause("else:", chance=0.5)
            case 2:
                clause("for i in range({K}):", "for i, d in enumerate([{A}, {A}]):", loops=True)
                clause("else:", chance=0.2)
            case 3:
                clause("while next(fuel, 0) and {T}:", loops=True)
                clause("else:", chance=0.2)
            case 4:
                clause("with Guard(True):", "with Guard(False) as i:", "with np.errstate():")
            case 5:
                clause("try:")
                clause("except (IndexError, NameError):", "except IndexError as error:")
                clause("else:", chance=0.3)
                clause("finally:", loops=False, chance=0.3)

    def program(self):
        self.lines = [
            "def program(a, b, n, picks):",
            "    global G",
            "    c, d, i, shared = a + b, a * 2, 0, b - 1",
            "    peek = lambda: shared + 1",
            "    if n: late = a - 2",
        ]
        self.block(1, False, self.random.randint(2, 7))
        self.add(1, "return {A} + {A}, {V}, {V}")
        return PRELUDE + "\n".join(self.lines) + "\n"


def described(value, arguments):
    """`value` as data that also says which of its arrays share memory."""
    items = [*(value if isinstance(value, tuple) else ()), *arguments]
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    sharing = [(x is y, np.shares_memory(x, y)) for x in arrays for y in arrays]
    return repr(items), sharing


def history(source, file, decorate):
    """All that can be seen of some calls of the program in `source`."""
    events = []

    def note(value, other=None):
        frame = sys._getframe(1)
        callers = frame.f_code.co_name, frame.f_lineno, frame.f_back.f_code.co_name
        events.append((repr(value), repr(other), callers))
        return value

    def bump(value):
        value += 1
        return 2

    # A trace cannot see into these wrappers, which are written in C.
    module = {"__name__": "generated", "note": note.__call__, "bump": bump.__call__}
    exec(compile(source, file, "exec"), module)
    module |= {"G": np.arange(4), "state": types.SimpleNamespace(x=np.arange(4)), "log": []}
    module["box"] = module["Box"]()
    program = decorate(module["program"])
    for call, (n, last) in enumerate([(2, 0), (2, 1), (2, 9), (2, 3), (0, 0), (3, -7), (2, 2)]):
        module["fuel"] = iter([1] * 5)
        arguments = np.arange(4) * (call + 1) - 3, np.arange(4)[::-1] + call
        try:
            result = program(*arguments, n, np.array([2, 1, 3, last]))
        except IndexError as error:
            # Of two lookups in one plan that would both raise, either may.
            result = ("picks" in traceback.extract_tb(error.__traceback__)[-1].line,)
        except NameError as error:
            result = (type(error),)
        events.append(described(result, (*arguments, module["G"], module["state"].x)))
        events.append(repr(module["log"]))
    return events, program


def check(seed):
    """Compares one program with plain Python. Returns its compiled form."""
    source, file = Writer(seed).program(), f"<generated {seed}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    try:
        expected, _ = history(source, file, lambda function: function)
        events, compiled = history(source, file, jit)
        assert events == expected, f"seed {seed}:\n{source}"
        assert "cannot be rewritten" not in compiled.explain()
    finally:
        del linecache.cache[file]
    return compiled


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        check(seed)

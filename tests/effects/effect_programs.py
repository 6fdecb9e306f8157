"""Seeded random programs with effects: their statements, their source, and smaller versions.

A program is a function `f`, which may call a `helper` and a `method` that are random too, and a
script that calls it several times. effect_world.py has the state that they share.
"""

import random
import re
import string
from dataclasses import dataclass, replace
from typing import ClassVar

from effect_grammar import (
    BETWEEN,
    EXPRESSIONS,
    OTHER_BLOCKS,
    UNKNOWN,
    WHOLE,
    WHOLE_BLOCKS,
    lines,
)

MODES = ("whole", "everything")
"""The first has only what should compile as one plan."""
SIZES = [(1, 2, 3, 4, 5), (3, 4, 5, 8, 17), (4, 6, 9, 33, 70), (300, 700, 701), (5, 3000, 5000)]
PARAMETERS = "self, other, x, y, k"
# A function starts with those of these lines whose names it uses.
OPENING = {
    "count": "global count",
    "kept": "global kept",
    "history": "global history",
    "cell": "nonlocal cell",
    "ticks": "nonlocal ticks",
    "a": "a = x + 1",
    "b": "b = y * 2",
    "s": "s = k",
    "t": "t = 1",
}


@dataclass(frozen=True)
class Block:
    """A compound statement. Any other statement is a line of text."""

    headers: tuple[str, ...]
    bodies: tuple[tuple, ...]


@dataclass(frozen=True)
class Program:
    f: tuple
    method: tuple
    helper: tuple
    script: tuple[str, ...]
    is_method: bool
    """Whether `f` is defined in the class, or beside it and then set on it."""
    opening: ClassVar = OPENING

    @property
    def source(self):
        """A module whose `build` returns the class that has `f`, and a reader of its cells."""
        outer, inner, used = [], [], ""
        for name in "f", "method", "helper":
            if name == "f" or f"{name}(" in used:
                text = function_lines(name, getattr(self, name), self.opening)
                used += "".join(text)
                is_inner = name == "method" or (name == "f" and self.is_method)
                (inner if is_inner else outer).extend(text)
        body = [*outer, "class Model(Plain):", *indented(inner or ["pass"])]
        body += ["Model.f = f"] * (not self.is_method) + ["return Model, lambda: (cell, ticks)"]
        return "\n".join(["def build(cell, ticks):", *indented(body), ""])

    def __str__(self):
        return "\n".join([self.source, *self.script])

    def smaller(self):
        """Yields each program that has one statement, or one level of nesting, fewer."""
        for part in "script", "f", "method", "helper":
            for body in smaller_bodies(getattr(self, part)):
                yield replace(self, **{part: body})


def indented(text):
    return [f"    {line}" for line in text]


def body_lines(body):
    text = []
    for statement in body:
        if isinstance(statement, str):
            text.append(statement)
            continue
        for header, inner in zip(statement.headers, statement.bodies, strict=True):
            text += [*header.splitlines(), *indented(body_lines(inner))]
    return text or ["pass"]


def function_lines(name, body, opening):
    text = body_lines(body)
    words = set(re.findall(r"\w+", " ".join(text)))
    first = [line for word, line in opening.items() if word in words]
    return [f"def {name}({PARAMETERS}):", *indented(first + text)]


def smaller_bodies(body):
    for position, statement in enumerate(body):
        before, after = body[:position], body[position + 1 :]
        yield before + after
        if isinstance(statement, Block):
            for clause, inner in enumerate(statement.bodies):
                yield before + inner + after
                for less in smaller_bodies(inner):
                    bodies = (*statement.bodies[:clause], less, *statement.bodies[clause + 1 :])
                    yield (*before, Block(statement.headers, bodies), *after)


def choices(kinds):
    """The templates of `kinds` with their weights."""
    rules = [(weight, lines(text)) for weight, text in kinds.values()]
    templates = [template for _, rule in rules for template in rule]
    return templates, [weight / len(rule) for weight, rule in rules for _ in rule]


STATEMENTS = {"whole": choices(WHOLE), "everything": choices(WHOLE | UNKNOWN)}
BLOCKS = {"whole": WHOLE_BLOCKS, "everything": WHOLE_BLOCKS + OTHER_BLOCKS}
CALLS = {"helper": "helper(self, other, {}, {}, k)", "method": "other.method(self, {}, {}, k)"}
SHALLOW = {"vector": "V", "scalar": "S"}


class Writer:
    """Makes the random choices for one program."""

    rules: ClassVar = EXPRESSIONS
    shallow: ClassVar = SHALLOW
    """The rules that take the place of others, deep in an expression."""

    def __init__(self, seed, mode):
        self.rng, self.mode = random.Random(seed), mode

    def expand(self, template, depth=0):
        """Fills in a template. Each `{stored}` in it is the same array."""
        text, stored = "", self.rng.choice(self.rules["array"])
        for literal, rule, *_ in string.Formatter().parse(template):
            text += literal
            if rule == "stored":
                text += stored
            elif rule:
                rule = self.shallow.get(rule, rule) if depth > 1 else rule
                text += self.expand(self.rng.choice(self.rules[rule]), depth + 1)
        return text

    def statements(self, most, callees, around=()):
        """`around` holds the headers of the clauses that these statements are in."""
        body = []
        for _ in range(self.rng.randint(1 + most // 3, most)):
            luck = self.rng.random()
            if luck < (0.06 if self.mode == "whole" else 0.22) and len(around) < 2:
                body.append(self.block(callees, around))
            elif luck > 0.92 and callees:
                call = CALLS[self.rng.choice(callees)].format("{vector}", "{V}")
                body.append(self.expand(self.rng.choice(["{local} = ", "{array} = ", ""]) + call))
            else:
                (template,) = self.rng.choices(*STATEMENTS[self.mode])
                body += self.expand(template).split("; ")
        return tuple(body)

    def block(self, callees, around):
        headers = tuple(map(self.expand, self.rng.choice(BLOCKS[self.mode])))
        bodies = []
        for header in headers:
            inside = (*around, header)
            body = self.statements(2, callees, inside)
            if header == "try:" or "suppress" in header:
                failure = self.expand(self.rng.choice(lines(WHOLE["failure"][1])))
                body = (*body, failure, *self.statements(1, callees, inside))
            if header.endswith("as error:"):
                body = ("print(repr(error))", *body)
            bodies.append(body + self.jump(inside))
        return Block(headers, tuple(bodies))

    def jump(self, around):
        """Sometimes, a statement that leaves the clause early."""
        # Python 3.14 warns of a jump out of `finally`.
        if self.mode == "whole" or "finally:" in around or self.rng.random() < 0.75:
            return ()
        jumps = ["return {vector}"]
        jumps += ["break", "continue"] * any(h.startswith(("for", "while")) for h in around)
        jumps += ["raise", "raise RuntimeError(k)"] * around[-1].startswith("except")
        return (self.expand(self.rng.choice(jumps)),)

    def function(self, most, callees, result):
        return (*self.statements(most, callees), self.expand(f"return {result}"))

    def script(self):
        rng, script = self.rng, []
        sizes = rng.choices(SIZES, [3, 3, 3, 2, 1])[0]
        # Most calls of a program are of one kind, so that its plans are used again.
        seconds = ["vector({size}, {seed} + 1)"] * 6 + ["first"]
        seconds += ["first[::-1]"] * (self.mode == "everything")
        kinds = [(rng.choice(["model", "second", "second"]), rng.choice(seconds)) for _ in range(2)]
        for _ in range(5):
            if rng.random() < 0.2:
                script.append(rng.choice(BETWEEN))
            size, seed, k = rng.choice(sizes), rng.randrange(100), rng.choice([0, 1, 1, 2, 2, 3])
            other, second = kinds[rng.random() < 0.15]
            first = f"vector({size}, {seed})"
            if second.startswith("first"):
                first = f"first := {first}"
            if rng.random() < 0.05:
                first = f"model.h = {first.removeprefix('first := ')}"
                script.append(f"first = {first}")
                first = "first"
            script.append(f"call({other}, {first}, {second.format(size=size, seed=seed)}, {k})")
        return tuple(script)


def generate(seed, mode):
    writer = Writer(seed, mode)
    results = ["{vector}", "a, b", "{vector}, {scalar}", "{array}, {V}", "[a, s], {list}", "None"]
    results += ["{V}[::2]"]
    return Program(
        f=writer.function(7, list(CALLS), writer.rng.choice(results)),
        method=writer.function(3, ["helper"], "{vector}"),
        helper=writer.function(3, [], "{vector}"),
        script=writer.script(),
        is_method=writer.rng.random() < 0.5,
    )

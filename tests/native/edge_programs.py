"""Seeded random loops over scalars at the edges of their dtypes, with the calls to make of them.

In the mode `independent`, a loop is long and its turns mostly are what that says, as vectors and
threads need. Its numbers are quiet but for a few. In the mode `carried`, a loop is short, returns a
variable, and meets an edge on most turns.

A few seeds in a row share their text, so that it is parsed once. Each has its own dtypes, strides
and numbers, and is traced and compiled by itself.
"""

import ast
import cmath
import contextlib
import functools
import math
import random
import re
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import edge_grammar as grammar
import numpy as np
from edge_values import INTEGERS, Window, edges, laid_out, quiet
from effect_checks import compiled_with_source

MODES = ("independent", "carried")
CALLS = 3
SEEDS_PER_TEXT = 8
"""Half of these are of each mode, when the modes take turns."""
WRITTEN = ("out", "extra")
SETTINGS = ["warn"] * 25 + ["ignore"] * 3 + ["error", "underflow"]
"""What a call does about floating-point errors."""
PYTHON_DTYPES = {"int": "l", "float": "d", "complex": "D"}
KINDS = ["INT", "FLOAT", "FLOAT", "FLOAT", "int", "float", "float", "COMPLEX", "complex"]
EVERY_DTYPE = "".join(grammar.DTYPES.values())
HOLE = re.compile(r"\{(.*?)\}")

LEAVES, WORDS, EXPRESSIONS, CHOICES = (
    {name: grammar.each(text) for name, text in rules.items()}
    for rules in (grammar.LEAVES, grammar.WORDS, grammar.EXPRESSIONS, grammar.CHOICES)
)


class Source:
    """The code of some text, which `inspect` can read for as long as this lives."""

    def __init__(self, text):
        self._file = compiled_with_source(text)
        self.code = self._file.__enter__()


compiled = functools.lru_cache(4)(Source)


def defined(source):
    names = {"np": np, "math": math, "cmath": cmath}
    exec(source.code, names)
    return names["f"]


class Call(NamedTuple):
    arguments: dict
    """A number or a `Window` for each parameter."""
    blocks: dict
    setting: str

    def made(self):
        """Fresh arguments, and the memory that they are in."""
        blocks = {name: block.copy() for name, block in self.blocks.items()}
        return [x.on(blocks) if type(x) is Window else x for x in self.arguments.values()], blocks

    def turns(self, start, stop):
        def cut(x):
            offset = x.offset + start * x.strides[0]
            return x._replace(shape=(stop - start, *x.shape[1:]), offset=offset)

        arguments = {name: cut(x) if type(x) is Window else x for name, x in self.arguments.items()}
        return self._replace(arguments=arguments)

    def __str__(self):
        lines = [f"# floating-point errors: {self.setting}"]
        for (name, given), value in zip(self.arguments.items(), self.made()[0], strict=True):
            if type(given) is Window:
                place = f"at {given.offset} in the block of {given.block}, strides {given.strides}"
                lines.append(f"{name} = np.array({value.tolist()}, '{value.dtype}')  # {place}")
            else:
                lines.append(f"{name} = {value!r}")
        return "\n".join(lines)


@dataclass(frozen=True)
class EdgeProgram:
    source: str
    calls: tuple[Call, ...]
    is_exact: bool = True
    """Whether every bit of the results must be NumPy's."""

    def __str__(self):
        return "\n".join([self.source, *map(str, self.calls)])

    def smaller(self):
        """Yields programs with a call, some turns or an operation fewer."""
        for position, call in enumerate(self.calls):
            before, after = self.calls[:position], self.calls[position + 1 :]
            yield replace(self, calls=before + after)
            (n,) = call.arguments["out"].shape
            for start, stop in [(0, n // 2), (n // 2, n), (0, n - 1), (1, n)] * (n > 1):
                yield replace(self, calls=(*before, call.turns(start, stop), *after))
        for source in simpler_sources(self.source) if self.is_exact else ():
            yield replace(self, source=source)


def simpler_sources(source):
    """Each way to put an operand in the place of its operation, with every variable still used."""
    tree, lines = ast.parse(source), source.splitlines(keepends=True)

    def variables(node):
        return {x.id for x in ast.walk(node) if type(x) is ast.Name} & {"s", "t", "j", "pair"}

    operations = ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp, ast.Call
    for node in (node for node in ast.walk(tree) if type(node) in operations):
        line = lines[node.lineno - 1]
        for part in node.args if type(node) is ast.Call else ast.iter_child_nodes(node):
            if isinstance(part, ast.expr) and variables(part) == variables(node):
                new = f"{line[: node.col_offset]}({ast.unparse(part)}){line[node.end_col_offset :]}"
                text = "".join([*lines[: node.lineno - 1], new, *lines[node.lineno :]])
                if "range" not in line and line[node.end_col_offset] != "[":
                    yield ast.unparse(ast.parse(text)) + "\n"


class Writer:
    """Makes the random choices for the text of a program."""

    def __init__(self, seed, mode):
        self.rng = random.Random(f"text {mode} {seed}")
        self.kind = self.rng.choice(KINDS)
        self.arrays, self.scalars = {}, {}
        """The kind of number that each parameter is or holds."""
        loops = grammar.CARRIED if mode == "carried" else grammar.INDEPENDENT
        ((_, template),) = self.rng.choices(loops, [weight for weight, _ in loops])
        self.source, self.is_exact = self.function(template), "{inexact}" not in template

    def parameter(self, known, prefix, kind):
        """An earlier parameter of this kind, or a new one."""
        fitting = [name for name in known if known[name] == kind]
        if self.rng.random() < 0.3 * len(fitting):
            return self.rng.choice(fitting)
        known[name := f"{prefix}{len(known)}"] = kind
        return name

    def fill(self, hole, depth):
        rng = self.rng
        name = rng.choice(hole.split("|"))
        name = {"T": self.kind, "@T": f"@{self.kind.upper()}"}.get(name, name)
        if name[0] == "@":
            return f"{self.parameter(self.arrays, 'a', name[1:])}[i]"
        if name[0] == "$":
            return self.parameter(self.scalars, "k", name[1:])
        if name in WORDS:
            word = rng.choice(WORDS[name])
            return f"({word})" if "**" in word and word[0] != "(" else word
        if name in CHOICES:
            return self.expand(rng.choice(CHOICES[name]), depth)
        if rng.random() < (0.95, 0.25, 0.05, 0)[depth]:
            text = self.expand(rng.choice(EXPRESSIONS[name]), depth + 1)
            return text if text.endswith((")", "]")) and "**" not in text else f"({text})"
        return self.expand(rng.choice(LEAVES[name]), depth)

    def expand(self, template, depth=0):
        return HOLE.sub(lambda hole: self.fill(hole[1], depth), template)

    def function(self, template):
        body = self.expand(template)
        words = set(re.findall(r"\w+", body))
        for name in "grid", "source":
            if name in words:
                self.arrays[name] = self.kind.upper()
        self.arrays |= {name: "INT" for name in ("index", "extra") if name in words} | {
            "out": "INT"
        }
        lines = [f"for i in {self.rng.choice(grammar.HEADERS)}:"]
        lines += [f"    {line}" for line in body.splitlines()]
        if "s" in words:
            lines = [f"s = {self.expand(self.rng.choice(grammar.STARTS))}", *lines, "return s"]
        helpers = [text for name, text in grammar.HELPERS.items() if name in words]
        header = f"def f({', '.join(self.arrays | self.scalars)}):\n"
        return "".join([*helpers, header, *(f"    {line}\n" for line in lines)])


class Caller:
    """Makes the random choices for the calls of a text."""

    def __init__(self, text, seed, mode):
        self.rng, self.is_carried = random.Random(f"calls {mode} {seed}"), mode == "carried"
        self.numbers = np.random.default_rng(seed)
        usual = {kind: self.rng.choice(codes) for kind, codes in grammar.DTYPES.items()}

        def dtype(kind):
            if kind in PYTHON_DTYPES:
                return kind
            return usual[kind] if self.rng.random() < 0.7 else self.rng.choice(grammar.DTYPES[kind])

        self.arrays = {
            name: "l" if name == "index" else dtype(x) for name, x in text.arrays.items()
        }
        self.scalars = {name: dtype(kind) for name, kind in text.scalars.items()}
        for name, code in self.result_dtypes(text.source).items():
            # NumPy warns of a complex number that is stored as a real one, and that never compiles.
            casts = "FD" if code in "FD" else EVERY_DTYPE
            is_cast = text.is_exact and self.rng.random() < 0.2
            self.arrays[name] = self.rng.choice(casts) if is_cast else code

    def values(self, code, count, share, is_signed=False):
        """Quiet numbers, of which about this share have been replaced by edges."""
        dtype = np.dtype(PYTHON_DTYPES.get(code, code))
        pool, start = quiet(dtype, is_signed), self.rng.randrange(700)
        values = pool[start : start + count].copy() if count < 299 else np.resize(pool, count)
        for _ in range(int(count * share + self.rng.random()) if count else 0):
            values[self.rng.randrange(count)] = self.rng.choice(edges(dtype))
        return values

    def scalar(self, code, share):
        if code == "int" and self.rng.random() < share / 4:
            return self.rng.choice(INTEGERS)
        value = self.values(code, 1, share)[0]
        return value.item() if code in PYTHON_DTYPES else value

    def result_dtypes(self, source):
        """The dtypes that hold what the program stores, as a trial on quiet numbers finds them."""
        given = {name: self.values(code, 4, 0) for name, code in self.arrays.items()}
        given |= {name: np.full(4, False, object) for name in WRITTEN if name in given}
        given |= {name: given[name][:, None] for name in ["grid"] if name in given}
        given |= {name: np.arange(4) for name in ["index"] if name in given}
        given |= {name: self.scalar(code, 0) for name, code in self.scalars.items()}
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
            defined(compiled(source))(**given)
        kinds = {name: {type(x) for x in given[name]} for name in WRITTEN if name in given}
        return {name: np.result_type(*found).char for name, found in kinds.items()}

    def call(self, is_exact):
        rng = self.rng
        if self.is_carried:
            turns, share = rng.choice([0, 1, 2, 3, 5, 8, 8, 13, 13, 20]), rng.choice([0.2, 0.5, 2])
        else:
            # Only a long loop is shared among threads.
            turns = rng.randrange(*(40, 200) if rng.random() < 0.996 else (50_000, 100_000))
            share = rng.choice([0, 0.5, 1, 1, 3]) / turns
        is_signed, arguments, blocks = rng.random() < 0.4, {}, {}
        for name, code in self.arrays.items():
            shape = (turns, rng.randrange(1, 6)) if name == "grid" else (turns,)
            window, blocks[name] = laid_out(name, np.dtype(code), shape, rng)
            values = self.values(code, math.prod(shape), share, is_signed)
            if name == "index":
                anywhere = self.numbers.integers(-turns, turns or 1, turns)
                values = np.where((values >= -9) & (values <= 9), anywhere, values)
            window.on(blocks)[...] = values.reshape(shape)
            arguments[name] = window
        out = arguments["out"]
        alike = [x for x in arguments.values() if x is not out and x[1:3] == out[1:3]]
        if is_exact and alike and rng.random() < 0.08:
            other = rng.choice(alike)
            shift = rng.choice([0, 0, 1, -1, 2, -3, 7]) * other.strides[0]
            arguments["out"] = other._replace(offset=other.offset + shift)
        share = 0.5 if self.is_carried else 0.1
        arguments |= {name: self.scalar(code, share) for name, code in self.scalars.items()}
        # Whether a transcendental flags an underflow is its library's choice.
        return Call(arguments, blocks, rng.choice(SETTINGS if is_exact else SETTINGS[:-1]))


_text = functools.lru_cache(4)(Writer)


def generate(seed, mode):
    text = _text(seed // SEEDS_PER_TEXT, mode)
    caller = Caller(text, seed, mode)
    calls = tuple(caller.call(text.is_exact) for _ in range(CALLS))
    return EdgeProgram(text.source, calls, text.is_exact)

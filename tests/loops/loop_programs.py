"""Seeded random programs with nested loops and branches, which act on effect_world.py."""

import re

from effect_programs import Block, Program, Writer, body_lines, choices
from loop_grammar import (
    AWKWARD,
    AWKWARD_BLOCKS,
    AWKWARD_LOOPS,
    BRANCHES,
    CALLS,
    EXPRESSIONS,
    LOOPS,
    OPENING,
    RESULTS,
    USES,
    WHOLE,
)

STATEMENTS = {"whole": choices(WHOLE), "everything": choices(WHOLE | AWKWARD)}
SIZES = [(1, 2, 3, 4), (3, 4, 5), (2, 4, 7)]
BLOCK_SHARE = 0.4
MOST_DEPTH = 3
MOST_LOOPS = 2
"""How deep loops nest in one function. With the loops of its callees, there are enough turns."""


class LoopProgram(Program):
    opening = OPENING


class LoopWriter(Writer):
    rules, templates = EXPRESSIONS, STATEMENTS
    shallow = Writer.shallow | {"scalar": "number", "int": "small", "test": "simple_test"}

    def function(self, name, budget, callees):
        """Once `budget` statements have been begun, each open block gets only one more.

        Tracing is nearly all the cost of a check, and small programs find more in the same time.
        """
        self.name, self.budget, self.callees = name, budget, callees
        self.is_awkward = self.mode == "everything"
        body = [self.loop(0, 0) if self.rng.random() < 0.8 else self.branch(0, 0)]
        while self.budget > 0 and self.rng.random() < 0.6:
            position = self.rng.randint(0, len(body))
            body[position:position] = self.statement(0, 0)
        return (*body, self.last_return(body))

    def last_return(self, body):
        """That of `f` mostly gives all that it has assigned, so that no wrong value is missed."""
        if self.name != "f" or self.rng.random() < 0.15:
            return self.early_return()
        words = set(re.findall(r"\w+", " ".join(body_lines(body))))
        names = [name for name in OPENING if name in words]
        names += ["z"] * ("z" in words and self.rng.random() < 0.5)
        return f"return {', '.join(names) or 'x'}"

    def early_return(self):
        return self.expand(f"return {self.rng.choice(RESULTS[self.name])}")

    def statement(self, depth, loops):
        """The lines of one choice, inside so many blocks, of which so many are loops."""
        self.budget -= 1
        luck = self.rng.uniform(0 if self.budget > 0 else BLOCK_SHARE, 1)
        if luck < 0.15 and depth < MOST_DEPTH and loops < MOST_LOOPS:
            return [self.loop(depth, loops)]
        if luck < BLOCK_SHARE and depth < MOST_DEPTH:
            return [self.branch(depth, loops)]
        if luck > 0.96 and self.callees and loops < MOST_LOOPS:
            callee = self.rng.choice(self.callees)
            return [self.expand(self.rng.choice(USES[callee]).replace("CALL", CALLS[callee]))]
        (template,) = self.rng.choices(*self.templates[self.mode])
        return self.expand(template).split("; ")

    def body(self, most, depth, loops):
        body = self.statement(depth, loops)
        for _ in range(self.rng.randrange(most)):
            body += self.statement(depth, loops) if self.budget > 0 else []
        return tuple(body)

    def loop(self, depth, loops):
        header = self.rng.choice(LOOPS + AWKWARD_LOOPS * self.is_awkward)
        headers = [self.expand(header).replace("W", f"turns{loops}")]
        bodies = [self.body(3, depth + 1, loops + 1)]
        if self.rng.random() < 0.15:
            headers.append("else:")
            bodies.append(self.body(1, depth + 1, loops) + self.jump(loops))
        return Block(tuple(headers), tuple(bodies))

    def branch(self, depth, loops):
        is_awkward = self.is_awkward and self.rng.random() < 0.15
        headers = self.rng.choice(AWKWARD_BLOCKS if is_awkward else BRANCHES)
        bodies = [self.body(2, depth + 1, loops) + self.jump(loops) for _ in headers]
        return Block(tuple(map(self.expand, headers)), tuple(bodies))

    def jump(self, loops):
        luck = self.rng.random()
        if luck < 0.08:
            return (self.early_return(),)
        return (self.rng.choice(["break", "continue"]),) if loops and luck < 0.4 else ()

    def script(self):
        rng, script = self.rng, []
        sizes = rng.choice(SIZES) + (0,) * self.is_awkward
        # Most calls of a program are of one kind, so that its plans are used again.
        seconds = ["vector({size}, {seed} + 9)"] * 8 + ["first", "first[::-1]"] * self.is_awkward
        other, second = rng.choice(["model", "second"]), rng.choice(seconds)
        if self.is_awkward and rng.random() < 0.1:
            script.append("warnings.simplefilter('error')")
        for _ in range(4):
            size, seed, k = rng.choice(sizes), rng.randrange(100), rng.choice([0, 1, 2, 2, 3])
            arguments = f"first := vector({size}, {seed}), {second.format(size=size, seed=seed)}"
            script.append(f"call({other}, {arguments}, {k})")
        return tuple(script)


def generate(seed, mode):
    writer = LoopWriter(seed, mode)
    return LoopProgram(
        f=writer.function("f", writer.rng.choice([3, 3, 4, 4, 8]), list(CALLS)),
        method=writer.function("method", 1, []),
        helper=writer.function("helper", 2, []),
        script=writer.script(),
        is_method=writer.rng.random() < 0.5,
    )

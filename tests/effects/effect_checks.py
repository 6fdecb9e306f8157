"""Runs a random program with and without a decorator, compares the two, and shrinks a failure."""

import contextlib
import itertools
import linecache
import re
from typing import NamedTuple

import numpy as np
from effect_world import World

_FILE_NUMBERS = itertools.count()


class Verdict(NamedTuple):
    fault: str | None
    """The first way in which the decorated run differed."""
    function: object
    """The decorated function, after its calls."""


@contextlib.contextmanager
def compiled_with_source(source):
    """Gives the code of `source`, which `inspect` can read meanwhile as it can a notebook's."""
    name = f"random_program_{next(_FILE_NUMBERS)}.py"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    try:
        yield compile(source, name, "exec")
    finally:
        linecache.cache.pop(name, None)


def run(program, code, decorate=lambda function: function, identity=id):
    """The world that is left by the script of `program`, whose source has compiled to `code`."""
    world = World(code, set(re.findall(r"(?<![.\w])\w+", str(program))), decorate, identity)
    world.run(program.script)
    return world


def check(program, decorate):
    with compiled_with_source(program.source) as code:
        plain, decorated = run(program, code), run(program, code, decorate)
    return Verdict(first_difference(plain.events, decorated.events), decorated.function)


def first_difference(expected, actual):
    for wanted, got in itertools.zip_longest(expected, actual, fillvalue=("nothing more",)):
        if wanted == got:
            continue
        if not (isinstance(wanted[-1], list) and wanted[:-1] == got[:-1]):
            return f"Python: {headline(wanted)}\ndecorated: {headline(got)}"
        pairs = itertools.zip_longest(wanted[-1], got[-1], fillvalue=("nothing more", ("", "")))
        one, other = next(pair for pair in pairs if pair[0] != pair[1])
        return f"{headline(wanted)}\nPython: {shown(*one)}\ndecorated: {shown(*other)}"
    return None


def headline(event):
    """An event without its snapshot."""
    fields = event[:-1] if isinstance(event[-1], list) else event
    return " ".join(
        ", ".join(shown(*entry) for entry in field) if isinstance(field, list) else str(field)
        for field in fields
    )


def shown(path, entry):
    kind, contents = entry
    if kind is np.ndarray:
        dtype, shape, is_writeable, data = contents
        contents = repr(np.frombuffer(data, dtype).reshape(shape)) + " read-only" * (
            not is_writeable
        )
    return f"{path}: {getattr(kind, '__name__', kind)} {contents}"


def shrunk(program, decorate, check=check):
    """A failing program from which no one statement can be taken without mending it."""

    def fails(candidate):
        try:
            return check(candidate, decorate).fault is not None
        except SyntaxError:  # A `break` has lost its loop.
            return False

    while less := next(filter(fails, program.smaller()), None):
        program = less
    return program

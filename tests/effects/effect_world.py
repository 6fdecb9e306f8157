"""The state that a random program acts on, and a record of all that it does to it."""

import collections
import contextlib
import functools
import heapq
import io
import itertools
import logging
import math
import operator
import random
import struct
import warnings
import zlib

import numpy as np

MODULES = [contextlib, heapq, logging, math, operator, random, struct, warnings, zlib]
ALWAYS_WATCHED = {"model", "second", "history", "arrays", "kept", "count", "cache"}
VALUES = np.random.default_rng(0).integers(-2, 6, 6000).astype(float)


def vector(size, seed):
    return VALUES[seed : seed + size].copy()


def opaque(function):
    """`function` behind a wrapper that is written in C, and that caches nothing."""
    return functools.lru_cache(maxsize=0)(function)


class Plain:
    def __init__(self, inner=None):
        self.steps, self.lazy, self.inner = 0, None, inner
        self.log, self.memo = [3, 1, 4, 1, 5, 2], {"p": 2}
        self.h, self.quotients = vector(3, 0), []
        # A private name is another attribute inside a class than outside it.
        vars(self).update({"__h": vector(3, 1), "_Model__h": vector(3, 2)})


class Slots:
    __slots__ = ("h", "steps")

    def __init__(self):
        self.h, self.steps = vector(4, 3), 0


class Gauge:
    """Has properties that count their reads, change what is stored, and raise."""

    def __init__(self):
        self._h, self._steps, self._limit, self.reads = vector(2, 4), 0, 0, 0

    @property
    def h(self):
        self.reads += 1
        return self._h

    @h.setter
    def h(self, value):
        self._h = value % 7

    @property
    def steps(self):
        return self._steps - 1

    @steps.setter
    def steps(self, value):
        self._steps = value + 1

    @property
    def limit(self):
        return self._limit

    @limit.setter
    def limit(self, value):
        if value > 12:
            raise ValueError(f"the limit {value} is over 12")
        self._limit = value


class Watched:
    def __init__(self):
        vars(self).update(stores=[], h=vector(3, 5), steps=0)

    def __setattr__(self, name, value):
        self.stores.append(name)
        super().__setattr__(name, value)


class Span:
    def __init__(self, owner):
        self.owner = owner

    def __enter__(self):
        self.owner.steps += 1
        return len(self.owner.log)

    def __exit__(self, kind, error, traceback):
        print("left with", repr(error))
        return kind is IndexError


def countdown(owner, start):
    for number in range(start, 0, -1):
        owner.log.append(number)
        yield owner.steps % 5


class World(logging.Handler):
    """One run of a program. It is also that run's standard output and log handler."""

    def __init__(self, code, words, decorate, identity):
        super().__init__()
        self.identity = identity
        self.events = []
        """Output, log records, warnings, callbacks and exceptions, in the order they came."""
        self.calls = collections.deque(maxlen=3)
        """The last calls' arguments and results, which a later call must leave as Python does."""
        np.random.seed(1)
        random.seed(2)
        logger = logging.getLogger("random_program")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

        names = self.names = {module.__name__: module for module in MODULES}
        names |= {"__name__": "random_program", "np": np, "logger": logger, "call": self.call}
        names |= {"Plain": Plain, "Span": Span, "countdown": countdown, "vector": vector}
        names |= {"look": opaque(self.look), "meddle": opaque(self.meddle)}
        names["through"] = opaque(lambda value: value)
        exec(code, names)
        model, self.cells = names["build"](vector(3, 6), 0)
        self.function = model.f = decorate(model.f)

        shared, history = vector(3, 7), [2, 7, 1, 8, 2, 8]
        state = {
            "model": model(Plain()),
            "second": model(Plain()),
            "slots": Slots(),
            "gauge": Gauge(),
            "watched": Watched(),
            "history": history,
            "arrays": [shared, vector(2, 8)],
            "table": {"steps": 0, "h": vector(5, 9), "log": history},
            "cache": {"q": 1, "p": 4},
            "recent": collections.deque([1, 2], maxlen=3),
            "count": 0,
            "kept": shared,
            "buffer": np.zeros(2),
            # Each turn of a `while` takes one, so that every program ends.
            "tickets": iter(range(1, 25)),
            "file": io.StringIO(),
            "rng": np.random.default_rng(3),
            "state": np.random.RandomState(np.random.PCG64(4)),
            "dice": random.Random(5),
        }
        names |= state
        # Snapshots are most of the cost of a check, so they leave out what is never named.
        self.watched = [name for name in [*state, "random"] if name in words | ALWAYS_WATCHED]

    def call(self, *arguments):
        self.calls.append(record := [arguments])
        record.append(self.names["model"].f(*arguments))

    def note(self, *event):
        """Records an event with the state at that moment, since whoever sees it could look."""
        self.events.append((*event, self.snapshot()))

    def look(self, *values):
        self.note("look", flattened({"values": values}, self.identity))
        return 1

    def meddle(self, owner, array):
        """Changes something of each kind that the function may have read already."""
        self.note("meddle")
        array[0] = np.random.randint(4)
        owner.steps += 2
        owner.h = owner.h + 1
        self.names["count"] += 1
        self.names["history"].append(6)
        self.names["cache"]["r"] = owner.steps % 9
        return 2

    def write(self, text):
        if text.endswith("\n"):
            self.note("print", text)
        else:
            self.events.append(("print", text))

    def emit(self, record):
        self.note("log", record.levelname, record.getMessage(), record.funcName, record.lineno)

    def show_warning(self, message, category, filename, line, *_):
        event = "warning", category.__name__, str(message), filename, line
        # A plan learns of a floating-point error only when its step is over.
        if category is RuntimeWarning:
            self.events.append(event)
        else:
            self.note(*event)

    def snapshot(self):
        roots = {name: self.names[name] for name in self.watched}
        roots["cell"], roots["ticks"] = self.cells()
        roots |= {"calls": self.calls, "np.random": np.random}
        return flattened(roots, self.identity)

    def run(self, script):
        with contextlib.redirect_stdout(self), warnings.catch_warnings(action="always"):
            warnings.showwarning = self.show_warning
            for line in script:
                try:
                    exec(line, self.names)
                except Exception as error:
                    chain = repr(error.__cause__), repr(error.__context__)
                    self.events.append(("raise", type(error).__name__, str(error), *chain))
                self.note("after", line)


def legacy_state(stream):
    state = stream.get_state(legacy=False)
    if "key" in state["state"]:
        state["state"]["key"] = zlib.crc32(state["state"]["key"])
    return state


def python_state(stream):
    return hash(stream.getstate())


# What stands for the contents of each type that is not taken apart.
SUMMARIES = {
    np.ndarray: lambda a: (a.dtype.str, a.shape, a.flags.writeable, a.tobytes()),
    np.random.Generator: lambda stream: stream.bit_generator.state,
    np.random.RandomState: legacy_state,
    random.Random: python_state,
    type(random): lambda module: (python_state if module is random else legacy_state)(module),
    io.StringIO: io.StringIO.getvalue,
    type(iter(range(0))): operator.length_hint,
}
NUMBERS = {int, float, bool, str, type(None), complex, *np.sctypeDict.values()}


def flattened(roots, identity):
    """Maps the path of each object under `roots` to its type and contents.

    An object that was met before maps to its first path, and there is an entry for each pair of
    arrays that share memory. The order of a dict shows in the order of the paths.
    """
    found, seen, arrays = {}, {}, []

    def visit(path, value):
        kind = type(value)
        if kind in NUMBERS:
            found[path] = kind, repr(value)
        elif kind is not tuple and seen.setdefault(identity(value), path) != path:
            found[path] = "the object at", seen[identity(value)]
        elif kind in SUMMARIES:
            found[path] = kind, SUMMARIES[kind](value)
            if kind is np.ndarray:
                arrays.append((path, value))
        elif kind in (list, tuple, collections.deque) and NUMBERS.issuperset(map(type, value)):
            found[path] = kind, repr(value)
        else:
            found[path] = kind.__name__, None
            for key, part in parts(value):
                visit(f"{path}.{key}", part)

    for name, root in roots.items():
        visit(name, root)
    views = [(path, array) for path, array in arrays if array.base is not None]
    pairs = {
        " and ".join(sorted([path, other_path]))
        for (path, view), (other_path, other) in itertools.product(views, arrays)
        if view is not other and np.shares_memory(view, other)
    }
    return [*found.items(), *((pair, ("share", "memory")) for pair in sorted(pairs))]


def parts(value):
    if isinstance(value, dict):
        return [(repr(key), part) for key, part in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return enumerate(value)
    if isinstance(value, Slots):
        return [(name, getattr(value, name)) for name in Slots.__slots__]
    if isinstance(value, Plain | Gauge | Watched):
        return vars(value).items()
    return [("repr", repr(value))]

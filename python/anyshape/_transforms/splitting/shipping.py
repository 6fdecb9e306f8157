"""Sending source with a pickle, so that a worker has that of a script's or a notebook's functions.

Such a function travels by value, and the worker may have no file to read. What arrives is checked
like any other source, by compiling it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from anyshape import _core
from anyshape._tracer.outlining.source import EXCERPTS, CannotOutline, inner_codes, source_of
from anyshape._transforms.splitting.splitter import Splitter

Excerpts = list[tuple[str, int, str]]
"""The name, the first line and the source of each function."""


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*map(_global_names, inner_codes(code)))


def _parts(value: Any) -> Iterator[object]:
    """What `value` may call, as far as that belongs to the main module."""
    # `isinstance` would run the user's code, if `value` is a lazy proxy or a mock.
    kind = type(value)
    if kind is FunctionType:
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
        if _is_main(value):
            yield from map(value.__globals__.get, _global_names(value.__code__))
    elif issubclass(kind, _core.Dispatcher | _core.Checked | staticmethod | classmethod):
        yield value.__wrapped__
    elif kind is MethodType:
        yield from (value.__func__, value.__self__)
    elif kind is functools.partial:
        yield value.func
    elif not issubclass(kind, type):
        yield kind
    elif value.__module__ == "__main__":
        yield from (*vars(value).values(), *value.__bases__)


def _is_main(function: FunctionType) -> bool:
    return function.__globals__.get("__name__") == "__main__"


def pack_sources(root: object, splitter: Splitter | None) -> Excerpts:
    """The source of what `root` names in the main module, and of what it has been seen to call."""
    found, seen = [root], {id(root)}
    for value in found:
        new = {id(part): part for part in _parts(value) if id(part) not in seen}
        found += new.values()
        seen.update(new)
    splits = splitter.splits if splitter else ()
    sources = [
        split.function.source for split in splits if split.function and split.package == "__main__"
    ]
    for function in found:
        if type(function) is FunctionType and _is_main(function):
            with contextlib.suppress(CannotOutline):
                sources.append(source_of(function))
    return sorted({(x.code.co_name, x.code.co_firstlineno, x.excerpt()) for x in sources})


def unpack_sources(excerpts: Excerpts) -> None:
    for name, line, text in excerpts:
        EXCERPTS.setdefault((name, line), set()).add(text)

"""Writing and reading the file of a detached graph. `rust/file` checks it both ways."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from anyshape import _core
from anyshape._tracer.effects.recipe import Part
from anyshape._tracer.trace import Location
from anyshape._transforms.saving import functions, values
from anyshape._transforms.saving.detaching import refuse
from anyshape._transforms.saving.signature import Detached, Read, Signature
from anyshape._transforms.saving.values import Json

_FOLDERS = re.compile(r'^( *@\d+ = ")(?:[^"\\]|\\.)*(?:/|\\\\)', re.MULTILINE)
"""Those of a source location. They say more of the author's machine than of the graph."""
_CHECKS_OF_VALUES = ("equals", "has_type", "keys")
_KEYLESS = ("length", "type", "number", "array", "keys")


def _checks(checks: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return {name: convert(x) if name in _CHECKS_OF_VALUES else x for name, x in checks.items()}


def _refuse_unknown_calls(ir: _core.Ir) -> None:
    for name, call, _, live, place in _core.host_calls(ir):
        if live:
            advice = "raise one of Python's own errors" if name == "anyshape.raise_if" else ""
            refuse(f"it uses the live `{live}`", Location(*place), advice)
        if not (call and functions.is_known(*call.callee())):
            refuse(f"it calls Python code, through `{name}`", Location(*place))


def _manifest(detached: Detached, write: Callable[[object], Json]) -> Json:
    ir, signature = detached
    reads = [
        {"label": read.label, "get": read.get}
        | ({} if read.of is None else {"of": read.of})
        | ({} if read.get in _KEYLESS else {"key": write(read.key)})
        | {"checks": _checks(read.checks, write)}
        for read in signature.reads
    ]
    result = [
        {"kind": kind, "of": sources} | ({"value": write(value)} if kind == "constant" else {})
        for kind, sources, value in signature.result
    ]
    return {
        "name": signature.name,
        "reads": reads,
        "parameters": signature.parameters,
        "result": result,
        "graph": _FOLDERS.sub(r"\1", ir.complete_text()),
    }


def to_pieces(detached: Detached) -> list[bytes]:
    """The bytes of the file. It is a `TraceError` if no file can hold the graph."""
    _refuse_unknown_calls(detached.ir)
    writer = values.Writer()
    try:
        manifest = json.dumps(_manifest(detached, writer.write), separators=(",", ":"))
    except TypeError as error:
        refuse(f"it holds {error}")
    try:
        _core.check_limits(len(manifest), writer.size)
    except ValueError as error:
        refuse(f"its file {error}")
    try:
        return [_core.header_of(manifest, data := writer.data()), manifest.encode(), data]
    except ValueError as error:
        reason = str(error).removeprefix("is damaged: ")
        refuse(f"no file can describe how it is called ({reason})", None, "pass plain arrays")


def _refuse_special(path: str) -> None:
    if os.path.isdir(path) or path.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(errno.EINVAL, "Not a regular file", path)


def write(path: str, pieces: Iterable[bytes]) -> None:
    """Replaces the file whole, or else leaves it as it was."""
    _refuse_special(path)
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".anyshape-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def read(path: str) -> bytes:
    """The whole file, unless its header is enough to refuse it."""
    _refuse_special(path)
    with open(path, "rb") as file:
        _core.check_header(file.read(_core.HEADER_BYTES), os.fstat(file.fileno()).st_size)
        file.seek(0)
        return file.read()


def from_bytes(content: bytes) -> Detached:
    """The words of its `ValueError` complete "the file ..."."""
    ir, text, start = _core.read_saved(content)
    manifest, value = json.loads(text), partial(values.read, data=memoryview(content)[start:])
    try:
        reads = [
            Read(
                read["label"],
                read["get"],
                read.get("of"),
                read.get("key") and value(read["key"]),
                _checks({name: x for name, x in read["checks"].items() if x is not None}, value),
            )
            for read in manifest["reads"]
        ]
        result = [
            Part(part["kind"], part["of"], part.get("value") and value(part["value"]))
            for part in manifest["result"]
        ]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"is damaged: one of its values is not valid ({error})") from None
    return Detached(ir, Signature(manifest["name"], reads, manifest["parameters"], result))

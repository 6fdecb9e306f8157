"""The command line: `python -m anyshape verify MODULE ...`."""

from __future__ import annotations

import argparse
import importlib
import inspect
import os
import pkgutil
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from anyshape import ShapeError, TraceError, verify
from anyshape._transforms.verify.target import Target

_STATUS = """exit status:
  0  every annotated function is proved
  1  some function has a fault, or is undecided
  2  a module cannot be imported, or has no annotated function"""


def _imported(target: str) -> ModuleType:
    """The module of a dotted name, or of the path of a file or a package."""
    if not (target.endswith(".py") or os.sep in target):
        return importlib.import_module(target)
    path = Path(target).resolve(strict=True)
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").exists():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    if not Path(module.__file__ or path).resolve().is_relative_to(path):
        raise ImportError(f"the name `{module.__name__}` is taken by {module.__file__}")
    return module


def _modules(module: ModuleType) -> Iterator[ModuleType]:
    """`module`, and all that are in it if it is a package."""
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if found.name != "__main__":
            yield from _modules(importlib.import_module(f"{module.__name__}.{found.name}"))


def _functions(owner: ModuleType | type, module: str) -> Iterator[Callable[..., Any]]:
    """The functions that `module` defines in `owner`, and in the classes there."""
    scope = getattr(owner, "__qualname__", "")
    for name, member in list(vars(owner).items()):
        if isinstance(member, staticmethod | classmethod):
            member = getattr(owner, name)
        if not callable(member) or getattr(member, "__module__", None) != module:
            continue
        if isinstance(member, type):
            is_defined_here = member.__qualname__.rpartition(".")[0] == scope
            yield from _functions(member, module) if is_defined_here else ()
        elif inspect.isroutine(inspect.unwrap(member)) and name != "__init__":
            yield member


def _check(function: Callable[..., Any], options: argparse.Namespace) -> str | None:
    """Prints and returns the verdict on a function, if it has a contract."""
    try:
        if not Target(function, {}, None).annotated.checks:
            return None
        proof = verify(function, allow_empty=options.allow_empty)
        verdict, text = "proved", str(proof) if options.verbose else proof.function
    except TraceError as error:
        verdict, text = "undecided", str(error)
    except ShapeError as error:
        verdict, text = "failed", str(error)
    except Exception as error:
        verdict, text = "failed", "".join(traceback.format_exception_only(error)).rstrip()
    print(f"{verdict}: {text}")
    return verdict


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m anyshape")
    summary = "prove that every annotated function keeps its shape contract"
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "verify",
        help=summary,
        description=summary,
        epilog=_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = command.add_argument
    add("modules", nargs="+", metavar="MODULE", help="a module or a package, by name or by path")
    add("-v", "--verbose", action="store_true", help="say what each proof covers and assumes")
    add("--allow-empty", action="store_true", help="cover axes of size 0 as well")
    add("--allow-undecided", action="store_true", help="exit with 1 only for a fault")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit status."""
    options = _parser().parse_args(arguments)
    verdicts: Counter[str | None] = Counter()
    for target in options.modules:
        try:
            modules = list(_modules(_imported(target)))
        except (Exception, SystemExit) as error:
            reason = "".join(traceback.format_exception_only(error)).rstrip()
            print(f"{target} cannot be imported: {reason}", file=sys.stderr)
            return 2
        functions = dict.fromkeys(f for each in modules for f in _functions(each, each.__name__))
        found = [verdict for function in functions if (verdict := _check(function, options))]
        if not found:
            print(f"{target} has no function with an array's annotation", file=sys.stderr)
            return 2
        verdicts.update(found)
    print(", ".join(f"{verdicts[each]} {each}" for each in ("proved", "failed", "undecided")))
    return int(bool(verdicts["failed"] or (verdicts["undecided"] and not options.allow_undecided)))


if __name__ == "__main__":
    sys.exit(main())

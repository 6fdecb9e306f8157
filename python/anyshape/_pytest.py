"""The pytest option `--anyshape-packages`, which puts `@checked` on all of a package's functions.

It does so in the syntax tree, so that nested functions are checked, and those that a decorator or a
table keeps. Such a module's bytecode is neither read from the cache nor written to it.
"""

from __future__ import annotations

import ast
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

_DECORATOR = f"__import__({__name__!r}, fromlist=['_']).checked_if_annotated"


def checked_if_annotated(function: object) -> object:
    from anyshape._transforms.checked import checked_if_annotated

    return checked_if_annotated(function, sys._getframe(1))


def _add_checks(node: ast.AST) -> None:
    written = (ast.unparse(each).partition("(")[0] for each in getattr(node, "decorator_list", ()))
    decorators = {name.rpartition(".")[2] for name in written}
    if "no_type_check" in decorators:
        return
    for child in ast.iter_child_nodes(node):
        _add_checks(child)
    if "checked" in decorators:
        return
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        node.decorator_list.append(_decorator_at(node))
    elif isinstance(node, ast.ClassDef) and "dataclass" in decorators:
        # Outermost, since `dataclass` has yet to write `__init__`.
        node.decorator_list.insert(0, _decorator_at(node.decorator_list[0]))


def _decorator_at(place: ast.AST) -> ast.expr:
    decorator = ast.parse(_DECORATOR, mode="eval").body
    for part in ast.walk(decorator):
        ast.copy_location(part, place)
    return decorator


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        _add_checks(tree)
        return compile(tree, self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self, packages: Sequence[str]) -> None:
        self._prefixes = tuple(f"{name}." for name in packages)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not f"{name}.".startswith(self._prefixes):
            return None
        # The others include pytest's own, which keeps the test modules that lie in a package.
        others = (x for x in sys.meta_path if x is not self and hasattr(x, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
        return spec


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--anyshape-packages",
        default=[],
        type=lambda names: names.replace(",", " ").split(),
        metavar="NAMES",
        help="Check the shape contracts of all functions in these packages, separated by commas.",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    import pytest

    packages = early_config.known_args_namespace.anyshape_packages
    if loaded := [name for name in packages if name in sys.modules]:
        raise pytest.UsageError(f"`{loaded[0]}` was imported too early to be checked")
    if packages:
        sys.meta_path.insert(0, finder := _Finder(packages))
        early_config.add_cleanup(lambda: sys.meta_path.remove(finder))


def pytest_collection_finish(session: pytest.Session) -> None:
    """Refuses a misspelt name, which would check nothing. Only now is `sys.path` complete."""
    import pytest

    for name in session.config.option.anyshape_packages:
        try:
            is_found = name in sys.modules or importlib.util.find_spec(name) is not None
        except ModuleNotFoundError:
            is_found = False
        if not is_found:
            raise pytest.UsageError(f"--anyshape-packages names `{name}`, which cannot be found")

"""`PyTree`, and taking apart a value whose parts only Python can find: a tree, or a record.

The nodes of a tree are JAX's, and dataclasses. Its *structure* is the tree without its leaves.
"""

from __future__ import annotations

import copyreg
import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeAlias

from anyshape import _pickle

TypeOf: TypeAlias = Callable[[object], type]
"""`type`, or what sees through the proxies of a trace."""
_LONGEST_SHOWN = 120
"""Past this many characters, a message has only the difference of two structures."""


class Attribute(str):
    """A key that is read as `value.key`."""


class Route(tuple[Hashable, ...]):
    """The keys that lead from a value to one of its parts."""


class Part(NamedTuple):
    key: Hashable
    """That of a field, or the `Route` to a leaf."""
    value: object
    expectation: int
    """Its position among the parts of the annotation."""
    scope: int = 0
    """Leaves with the same number share their `?names`."""


class Structure(NamedTuple):
    """A leaf has no `kind`."""

    kind: type | None = None
    keys: tuple[Hashable, ...] = ()
    children: tuple[Structure, ...] = ()

    def __str__(self) -> str:
        if self.kind is None or self.kind is type(None):
            return "None" if self.kind else "*"
        pairs = list(zip(self.keys, self.children, strict=True))
        if issubclass(self.kind, dict):
            parts = "{" + ", ".join(f"{key!r}: {x}" for key, x in pairs) + "}"
            return parts if self.kind is dict else f"{self.kind.__name__}({parts})"
        parts = ", ".join(str(x) if type(key) is int else f"{key}={x}" for key, x in pairs)
        if self.kind is tuple:
            return f"({parts}{',' * (len(pairs) == 1)})"
        return f"[{parts}]" if self.kind is list else f"{self.kind.__name__}({parts})"

    def with_leaves(self, inner: Structure) -> Structure:
        children = tuple(child.with_leaves(inner) for child in self.children)
        return self._replace(children=children) if self.kind else inner

    def begins_with(self, top: Structure) -> bool:
        pairs = zip(self.children, top.children, strict=False)
        return not top.kind or (self[:2] == top[:2] and all(a.begins_with(b) for a, b in pairs))

    def ends_with(self, bottom: Structure) -> bool:
        return self == bottom or bool(self.kind and all(x.ends_with(bottom) for x in self.children))


Structures: TypeAlias = Mapping[str, Structure]
"""What the names of structures stand for so far in a call."""
Split: TypeAlias = Callable[[Any, TypeOf, Structures], "tuple[list[Part], Structures] | str"]
"""Gives the parts of a value and the structures then known, or else what is wrong with it."""


class TreeAnnotation(type):
    """The class of `PyTree`, and of `PyTree[leaf, "structure"]`. It has jaxtyping's attributes."""

    leaftype: object
    structure: str | None

    def __getitem__(cls, item: object) -> TreeAnnotation:
        match item if type(item) is tuple else (item, None):
            case (leaf, None | str() as structure) if cls is PyTree:
                return _annotation(leaf, structure and " ".join(structure.split()))
        raise TypeError('PyTree takes the type of a leaf, and perhaps a name: `PyTree[leaf, "T"]`')

    def __instancecheck__(cls, value: object) -> bool:
        from anyshape._base.contracts.functions import is_instance

        return is_instance(value, cls)

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"{cls!r} is an annotation, and makes no tree")

    def __repr__(cls) -> str:
        return cls.__name__


PyTree = TreeAnnotation(
    "PyTree", (), {"leaftype": Any, "structure": None, "__module__": "anyshape"}
)


@functools.lru_cache(maxsize=1024)
def _annotation(leaf: object, structure: str | None) -> TreeAnnotation:
    names = (structure or "").removeprefix("... ").removesuffix(" ...").split()
    is_valid = names and all(map(str.isidentifier, names)) and (structure or "").count("...") < 2
    if structure is not None and not is_valid:
        raise ValueError(
            f'a structure is written "T", "S T", "T ..." or "... T", not {structure!r}'
        )
    text = (leaf.__name__ if type(leaf) is type else repr(leaf)) + f', "{structure}"' * bool(names)
    fields = {"leaftype": leaf, "structure": structure, "__module__": "builtins"}
    return TreeAnnotation(f"PyTree[{text}]", (), fields)


def _reduce(annotation: TreeAnnotation) -> str | _pickle.Reduced:
    subscript = annotation.leaftype, annotation.structure
    return "PyTree" if annotation is PyTree else _pickle.reduce(PyTree, "__getitem__", (subscript,))


copyreg.pickle(TreeAnnotation, _reduce)


def is_registered(kind: type) -> bool:
    """Whether `kind` is a node only because JAX has been told how to take it apart."""
    jax = sys.modules.get("jax")
    if jax is None or issubclass(kind, tuple | list | dict | None):
        return False
    if hasattr(jax.tree_util, "is_tree_node"):
        return bool(jax.tree_util.is_tree_node(kind))
    return kind in jax._src.tree_util._registry  # Older releases have no public way to ask.


def _key(entry: Any) -> Hashable:
    """Our form of one step in a path of JAX's."""
    if hasattr(entry, "name"):
        return Attribute(entry.name)
    key: Hashable = getattr(entry, "key", getattr(entry, "idx", entry))
    return key


def children_of(value: Any, kind: type) -> list[tuple[Hashable, object]] | None:
    """The keys and the children of a node, or `None` for a leaf."""
    if value is None:
        return []
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return [*zip(map(Attribute, kind._fields), value, strict=True)]
    if issubclass(kind, tuple | list):
        return [*enumerate(value)]
    if issubclass(kind, dict):
        # As in JAX, the order of the keys is no part of the structure.
        return [(key, value[key]) for key in sorted(value, key=repr)]
    if is_registered(kind):
        flatten = sys.modules["jax"].tree_util.tree_flatten_with_path
        found, _ = flatten(value, lambda child: child is not value)
        return [(_key(path[0]), child) for path, child in found]
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return [(Attribute(name), getattr(value, name)) for name in names if hasattr(value, name)]
    return None


def _mismatch(found: Structure, text: str, known: Structures) -> str | None:
    names = [name for name in text.split() if name != "..."]
    if unknown := [name for name in names if name not in known]:
        return f"no earlier tree has the structure `{unknown[0]}` alone"
    wanted = functools.reduce(Structure.with_leaves, (known[name] for name in names))
    if text.startswith("..."):
        fits, how = found.ends_with(wanted), "end with"
    elif text.endswith("..."):
        fits, how = found.begins_with(wanted), "begin with"
    else:
        fits, how = found == wanted, "be"
    if fits:
        return None
    name = " ".join(names)
    if how == "be" and len(f"{found}{wanted}") > _LONGEST_SHOWN:
        return f"its structure is not `{name}`: {_difference(found, wanted, ())}"
    return f"its structure is {found}, but must {how} `{name}`, {wanted}"


def _difference(found: Structure, wanted: Structure, route: tuple[Hashable, ...]) -> str:
    """The first place at which two structures differ, and how."""
    if found[:2] == wanted[:2]:
        triples = zip(found.keys, found.children, wanted.children, strict=True)
        return next(_difference(a, b, (*route, key)) for key, a, b in triples if a != b)
    place = f"`{route_text(route)}`" if route else "it"
    if found.kind is not wanted.kind:
        kinds = [f"a `{x.kind.__name__}`" if x.kind else "a leaf" for x in (found, wanted)]
        return f"{place} is {kinds[0]}, not {kinds[1]}"
    for these, those, verb in ((wanted, found, "lacks"), (found, wanted, "has an extra")):
        if keys := [key for key in these.keys if key not in those.keys]:
            return f"{place} {verb} `{route_text(keys[:1])}`"
    return f"{place} has its keys in another order"


def flattened(
    tree: object, is_leaf: Callable[[object, TypeOf], bool], type_of: TypeOf
) -> tuple[list[tuple[Route, object]], Structure]:
    leaves: list[tuple[Route, object]] = []

    def walk(route: Route, value: object) -> Structure:
        if is_leaf(value, type_of) or (children := children_of(value, type_of(value))) is None:
            leaves.append((route, value))
            return Structure()
        inner = tuple(walk(Route((*route, key)), child) for key, child in children)
        return Structure(type_of(value), tuple(key for key, _ in children), inner)

    return leaves, walk(Route(), tree)


def split_tree(
    text: str | None,
    is_leaf: Callable[[object, TypeOf], bool],
    tree: object,
    type_of: TypeOf,
    known: Structures,
) -> tuple[list[Part], Structures] | str:
    """The `Split` of a tree whose structure is written as `text`."""
    leaves, found = flattened(tree, is_leaf, type_of)
    if text is None or tree is None:
        return [Part(*leaf, 0) for leaf in leaves], known
    if text.isidentifier() or not _mismatch(found, text, known):
        known = {**known, text: known.get(text, found)}
    if problem := _mismatch(found, text, known):
        return problem
    first = ([*known].index(text) + 1) << 32
    return [Part(*leaf, 0, first + number) for number, leaf in enumerate(leaves)], known


def split_record(
    keys: list[str], required: set[str], record: Any, type_of: TypeOf, known: Structures
) -> tuple[list[Part], Structures] | str:
    """The `Split` of a dataclass, a named tuple or a `TypedDict`, which may lack some `keys`."""
    parts = []
    for position, key in enumerate(keys):
        if type(key) is Attribute:
            if hasattr(record, str(key)):
                parts.append(Part(key, getattr(record, str(key)), position))
        elif key in record:
            parts.append(Part(key, record[key], position))
        elif key in required:
            return f"it lacks the key {key!r}"
    return parts, known


def _steps(path: Iterable[Hashable]) -> list[Hashable]:
    """The keys of `path`, with those of each `Route` in its place."""
    return [key for step in path for key in (step if type(step) is Route else [step])]


def route_text(path: Iterable[Hashable]) -> str:
    return "".join(f".{key}" if type(key) is Attribute else f"[{key!r}]" for key in _steps(path))


def part_at(value: Any, path: Iterable[Hashable]) -> object:
    for key in _steps(path):
        value = getattr(value, str(key)) if type(key) is Attribute else value[key]
    return value

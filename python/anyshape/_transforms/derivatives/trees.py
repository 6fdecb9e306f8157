"""Trees of parameters: nested tuples, lists, dicts and dataclasses, whether real or proxies."""

from __future__ import annotations

import copy
import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from anyshape._base.originals import np
from anyshape._named import NamedArray
from anyshape._tracer.control.forms import Union
from anyshape._tracer.sandbox.guards import attribute
from anyshape._tracer.sandbox.instances import Instance, class_proxy, fields_of, rebuild
from anyshape._tracer.sandbox.objects import ObjectProxy, state
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.proxy import Proxy, real_type
from anyshape._transforms.derivatives.leaves import is_setting
from anyshape._transforms.derivatives.requests import Axes

T = TypeVar("T")


def _own_attributes(instance: object) -> set[str]:
    """The names that are set on the proxy of an instance."""
    if type(instance) is ObjectProxy and real_type(instance).__dictoffset__:
        return set(attribute(*state(instance), "__dict__"))
    return set(fields_of(instance)) if type(instance) is Instance else set()


def _kind(tree: object) -> type:
    return Union if type(tree) is Union else real_type(tree)


def children_of(tree: Any) -> dict[Any, Any] | None:
    """What `tree` holds, by position, key or field, unless it is a leaf."""
    kind = _kind(tree)
    if kind in (dict, OrderedDict):
        return {key: tree[key] for key in tree}
    if kind is list or issubclass(type(tree), tuple):
        return dict(enumerate(tree))
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        if others := _own_attributes(tree) - set(names):
            reason = f"`{min(others)}` is set on a `{kind.__name__}`, but is not one of its fields"
            abandon(reason, "make it a field, or a property")
        return {name: getattr(tree, name) for name in names}
    return {} if tree is None else None


def _rebuilt(model: Any, children: dict[Any, Any]) -> Any:
    """A tree like `model`. A dataclass's `__init__` is skipped, as it may reject a gradient."""
    kind = real_type(model)
    if model is None:
        return None
    if kind in (dict, OrderedDict):
        return kind(children)
    if kind is list:
        return list(children.values())
    if issubclass(kind, tuple):
        return tuple.__new__(kind, children.values())
    if not issubclass(type(model), Proxy):
        return rebuild(kind, getattr(model, "__dict__", {}) | children)
    instance = Instance(class_proxy(model))
    fields_of(instance).update(children)
    return instance


def _suffix(kind: type, key: object) -> str:
    """What picks the child at `key` out of a `kind`, in source."""
    if dataclasses.is_dataclass(kind):
        return f".{key}"
    return f".{kind._fields[key]}" if hasattr(kind, "_fields") else f"[{key!r}]"


def map_leaves(
    function: Callable[..., Any],
    label: str,
    tree: object,
    *others: object,
    skips_settings: bool = False,
    is_in_dataclass: bool = False,
) -> Any:
    """`tree` with `function(label, leaf, *matching)` in place of each leaf.

    `matching` are the leaves at the same place in `others`, and labels read as `params['w']`.
    `None` is a tree with no leaf. It is a `ValueError` if one of `others` has another structure.
    """
    kind, children = _kind(tree), children_of(tree)
    if children is None:
        is_skipped = skips_settings and is_in_dataclass and is_setting(tree)
        return tree if is_skipped else function(label, tree, *others)
    inner = partial(map_leaves, function, skips_settings=skips_settings)
    is_in_dataclass |= dataclasses.is_dataclass(kind)
    branches = [children_of(other) for other in others]
    if any(other is None or other.keys() != children.keys() for other in branches):
        raise ValueError(f"`{label}` must be a {kind.__name__} of {len(children)}")
    for key, child in children.items():
        beside = [other[key] for other in branches if other]
        children[key] = inner(
            label + _suffix(kind, key), child, *beside, is_in_dataclass=is_in_dataclass
        )
    return _rebuilt(tree, children)


map_parameters = partial(map_leaves, skips_settings=True)
"""The same, but what a dataclass holds other than floats, such as a count or a name, stays."""


def leaves_of(
    function: Callable[[str, Any], T],
    label: str,
    tree: object,
    walk: Callable[..., Any] = map_leaves,
) -> list[T]:
    """`function(label, leaf)` for each leaf of `tree`, in order."""
    found: list[T] = []
    walk(lambda label, leaf: found.append(function(label, leaf)), label, tree)
    return found


class _Hole:
    """The place of a leaf that `flatten` has taken out."""


class TreeDef(NamedTuple):
    """What `flatten` leaves of a tree: its containers and its settings."""

    skeleton: Any
    labels: list[str]
    """One for each leaf that it lacks."""

    def unflatten(self, leaves: Iterable[object]) -> Any:
        """A new tree with these leaves."""
        rest = iter(leaves)
        return map_leaves(lambda _, x: next(rest) if type(x) is _Hole else x, "", self.skeleton)

    def matched(self, label: str, tree: object) -> list[tuple[str, Any]]:
        """What `tree` has in place of each leaf, with its label. It must have this structure."""
        found = list[tuple[str, Any]]()

        def take(label: str, own: object, leaf: object) -> None:
            found.extend([(label, leaf)] if type(own) is _Hole else [])

        map_leaves(take, label, self.skeleton, tree)
        return found


def flatten(
    tree: object, label: str = "", picks: Callable[[Any], bool] | None = None
) -> tuple[list[Any], TreeDef]:
    """The leaves of `tree` in order, and the rest of it.

    The settings of a dataclass are part of the rest. With `picks`, all that it rejects is instead.
    """
    leaves, labels = list[Any](), list[str]()

    def take(label: str, leaf: object) -> object:
        if picks and not picks(leaf):
            return leaf
        leaves.append(leaf)
        labels.append(label)
        return _Hole()

    return leaves, TreeDef(map_leaves(take, label, tree, skips_settings=not picks), labels)


def map_prefixed(function: Callable[..., Any], label: str, tree: object, axes: Axes) -> Any:
    """`tree` with `function(label, branch, axis)` for each branch that `axes` gives one."""
    if not isinstance(axes, tuple):
        return function(label, tree, axes)
    kind, children, each = _kind(tree), children_of(tree), dict(axes)
    if children is None or children.keys() != each.keys():
        raise ValueError(f"the axes for `{label}` do not match its structure")
    for key, child in children.items():
        children[key] = map_prefixed(function, label + _suffix(kind, key), child, each[key])
    return _rebuilt(tree, children)


def copy_of(tree: object) -> Any:
    """A new tree with the same leaves."""
    return map_leaves(lambda _, leaf: leaf, "", tree)


def with_copied_floats(tree: object) -> Any:
    """A new real tree with a copy of each array that could have a derivative."""

    def copied(_: str, leaf: object) -> object:
        is_array = type(leaf) in (np.ndarray, NamedArray)
        return copy.copy(leaf) if is_array and not is_setting(leaf) else leaf

    return map_leaves(copied, "", tree)

"""Trees of parameters: nested tuples, lists, dicts and dataclasses, whether real or proxies."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from anyshape._tracer.sandbox.guards import attribute
from anyshape._tracer.sandbox.instances import Instance, class_proxy, fields_of, rebuild
from anyshape._tracer.sandbox.objects import ObjectProxy, state
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.proxy import Proxy, real_type


def _own_attributes(instance: object) -> set[str]:
    """The names that are set on the proxy of an instance."""
    if type(instance) is ObjectProxy and real_type(instance).__dictoffset__:
        return set(attribute(*state(instance), "__dict__"))
    return set(fields_of(instance)) if type(instance) is Instance else set()


def _children(tree: Any) -> dict[Any, Any] | None:
    """What `tree` holds, by position, key or field, unless it is a leaf."""
    kind = real_type(tree)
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
        return rebuild(kind, children)
    instance = Instance(class_proxy(model))
    fields_of(instance).update(children)
    return instance


def _suffix(kind: type, key: object) -> str:
    """What picks the child at `key` out of a `kind`, in source."""
    if dataclasses.is_dataclass(kind):
        return f".{key}"
    return f".{kind._fields[key]}" if hasattr(kind, "_fields") else f"[{key!r}]"


def map_leaves(function: Callable[..., Any], label: str, tree: object, *others: object) -> Any:
    """`tree` with `function(label, leaf, *matching)` in place of each leaf.

    `matching` are the leaves at the same place in `others`, and labels read as `params['w']`.
    `None` is a tree with no leaf. It is a `ValueError` if one of `others` has another structure.
    """
    kind, children = real_type(tree), _children(tree)
    if children is None:
        return function(label, tree, *others)
    branches = [_children(other) for other in others]
    if any(other is None or other.keys() != children.keys() for other in branches):
        raise ValueError(f"`{label}` must be a {kind.__name__} of {len(children)}")
    for key, child in children.items():
        beside = [other[key] for other in branches if other]
        children[key] = map_leaves(function, label + _suffix(kind, key), child, *beside)
    return _rebuilt(tree, children)


def copy_of(tree: object) -> Any:
    """A new tree with the same leaves."""
    return map_leaves(lambda _, leaf: leaf, "", tree)

"""Tuples, lists and dicts of values, real or from outside a trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anyshape._trace.containers import OutsideDict, OutsideList
from anyshape._trace.stand_in import real_type


def _children(tree: Any) -> dict[Any, Any] | None:
    """What `tree` holds, by position or by key, unless it is a leaf."""
    kind = type(tree)
    if kind in (dict, OutsideDict):
        return {key: tree[key] for key in tree}
    if kind in (list, OutsideList) or issubclass(kind, tuple):
        return dict(enumerate(tree))
    return {} if tree is None else None


def _rebuilt(model: Any, children: dict[Any, Any]) -> Any:
    kind = real_type(model)
    if model is None or kind is dict:
        return None if model is None else children
    return list(children.values()) if kind is list else tuple.__new__(kind, children.values())


def map_leaves(function: Callable[..., Any], label: str, tree: Any, *others: Any) -> Any:
    """`tree` with `function(label, leaf, *counterparts)` in place of each leaf.

    `None` is a tree with no leaf. It is a `ValueError` if one of `others` has another structure.
    """
    children = _children(tree)
    if children is None:
        return function(label, tree, *others)
    counterparts = [_children(other) for other in others]
    if any(other is None or other.keys() != children.keys() for other in counterparts):
        raise ValueError(f"`{label}` must be a {real_type(tree).__name__} of {len(children)}")
    fields = getattr(real_type(tree), "_fields", None)
    return _rebuilt(
        tree,
        {
            key: map_leaves(
                function,
                f"{label}.{fields[key]}" if fields else f"{label}[{key!r}]",
                child,
                *(other[key] for other in counterparts if other),
            )
            for key, child in children.items()
        },
    )


def copy_of(tree: Any) -> Any:
    """A new tree with the same leaves."""
    return map_leaves(lambda _, leaf: leaf, "", tree)
